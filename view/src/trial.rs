//! The timing of the trial request that checks a server before a run.

use std::time::Duration;

use loadline_shared::base::format::milliseconds;
use loadline_shared::base::units::to_ms;
use loadline_shared::load::workload::Mix;
use loadline_shared::log::record::Record;
use serde::{Deserialize, Serialize};

/// The timing of one request on an idle server.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
pub struct Trial {
    pub ttft: Option<Duration>,
    pub tpot: Option<Duration>,
    pub e2el: Duration,
    pub output_tokens: u32,
}

impl Trial {
    pub fn of(success: &Record) -> Self {
        let Record { ttft, tpot, e2el, .. } = *success;
        Self { ttft, tpot, e2el: e2el.unwrap_or_default(), output_tokens: success.useful_tokens() }
    }

    /// A guess at the unloaded latency of a mix's requests. It does not know the cost of a longer prompt.
    pub(crate) fn latency_of(self, mix: &Mix) -> Duration {
        let tokens = mix.output_tokens();
        match self.ttft.zip(self.tpot) {
            Some((ttft, tpot)) => ttft + tpot.mul_f64((tokens - 1.0).max(0.0)),
            None => self.e2el.mul_f64(tokens / f64::from(self.output_tokens.max(1))),
        }
    }

    pub fn in_words(self) -> String {
        let ms = |time: Option<Duration>| milliseconds(time.map(to_ms));
        match self.ttft {
            Some(_) => format!("TTFT {}, TPOT {}", ms(self.ttft), ms(self.tpot)),
            None => format!("E2EL {}", ms(Some(self.e2el))),
        }
    }
}
