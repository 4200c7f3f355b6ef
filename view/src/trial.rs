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
    /// The time to first token. `None` if the reply was not streamed.
    pub ttft: Option<Duration>,
    /// The time per output token. `None` if the reply was not streamed or had one token.
    pub tpot: Option<Duration>,
    /// The end-to-end latency.
    pub e2el: Duration,
    /// The number of tokens in the reply.
    pub output_tokens: u32,
}

impl Trial {
    /// Takes the timing from the record of a successful request.
    pub fn of(success: &Record) -> Self {
        let Record { ttft, tpot, e2el, .. } = *success;
        Self { ttft, tpot, e2el: e2el.unwrap_or_default(), output_tokens: success.useful_tokens() }
    }

    /// Estimates the unloaded latency of a request of `mix`, as TTFT + TPOT × (tokens − 1), or else by scaling E2EL.
    /// The cost of a longer prompt is unknown, and left out.
    pub(crate) fn latency_of(self, mix: &Mix) -> Duration {
        let tokens = mix.output_tokens();
        match self.ttft.zip(self.tpot) {
            Some((ttft, tpot)) => ttft + tpot.mul_f64((tokens - 1.0).max(0.0)),
            None => self.e2el.mul_f64(tokens / f64::from(self.output_tokens.max(1))),
        }
    }

    /// Writes the TTFT and TPOT, or the E2EL if the reply was not streamed.
    pub fn in_words(self) -> String {
        let ms = |time: Option<Duration>| milliseconds(time.map(to_ms));
        match self.ttft {
            Some(_) => format!("TTFT {}, TPOT {}", ms(self.ttft), ms(self.tpot)),
            None => format!("E2EL {}", ms(Some(self.e2el))),
        }
    }
}
