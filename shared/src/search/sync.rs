//! Sync: one request at a time gives the unloaded latency.

use std::time::Duration;

use super::{Decision, Tick};
use crate::event::Cause;
use crate::units::{Time, mean};

const LEAST_REQUESTS: usize = 3;
const LEAST_TIME: Duration = Duration::from_secs(2);
/// Keeps the ramp from starting above 1,000 requests a second.
const LEAST_LATENCY: Duration = Duration::from_millis(1);

#[derive(Debug, Default)]
pub struct Sync {
    /// The end of the first reply, which is discarded: a cold server is slow once.
    from: Option<Time>,
    latencies: Vec<Duration>,
}

impl Sync {
    /// How long it takes on a server of this latency, and the latency that it then finds.
    pub fn expected(latency: Duration) -> (Duration, Duration) {
        (latency * 2 + LEAST_TIME.max(latency * LEAST_REQUESTS as u32), latency.max(LEAST_LATENCY))
    }

    pub fn tick(&mut self, tick: &Tick<'_>) -> Decision {
        let was_open = self.from.is_some();
        for record in tick.successes() {
            match self.from {
                None => self.from = Some(record.ended),
                Some(_) => self.latencies.extend(record.e2el),
            }
        }
        match self.from {
            Some(from) if !was_open => Decision::Measure { from },
            Some(from) if self.latencies.len() >= LEAST_REQUESTS && tick.now >= from + LEAST_TIME => {
                Decision::EndStep(Cause::Done)
            }
            _ => Decision::GoOn,
        }
    }

    pub fn latency(&self) -> Option<Duration> {
        mean(self.latencies.iter().copied()).map(|latency| latency.max(LEAST_LATENCY))
    }
}
