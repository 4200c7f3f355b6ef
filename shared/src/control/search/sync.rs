//! The sync phase of a sweep, which sends one request at a time to measure the unloaded latency.

use std::time::Duration;

use super::{Decision, Tick};
use crate::base::units::{Time, mean};
use crate::load::workload::Mix;
use crate::log::event::Cause;
use crate::plan::Plan;

const MIN_REQUESTS: usize = 3;
const MIN_DURATION: Duration = Duration::from_secs(2);
/// A floor on the latency, which keeps the ramp from starting above 1,000 requests a second.
const MIN_LATENCY: Duration = Duration::from_millis(1);

#[derive(Debug)]
pub struct Sync {
    /// When the first reply ended. That reply is not measured, since a cold server is slow once.
    from: Option<Time>,
    classes: Vec<ClassLatencies>,
    /// After this many successes, the phase stops waiting for a class that has had none.
    enough: usize,
    /// After this many requests, the phase no longer has to last `MIN_DURATION`.
    max_requests: f64,
}

/// The latencies that one class has had so far.
#[derive(Debug)]
struct ClassLatencies {
    name: String,
    /// The class's share of the requests.
    share: f64,
    latencies: Vec<Duration>,
}

/// The unloaded latency of a mean request, and of each class.
#[derive(Debug, Clone)]
pub struct Latencies {
    pub mean: Duration,
    pub classes: Vec<Duration>,
}

impl Sync {
    pub fn new(plan: &Plan, mix: &Mix, max_requests: f64) -> Self {
        let classes = plan.classes.iter().zip(&mix.classes);
        Self {
            from: None,
            max_requests,
            classes: classes
                .map(|(class, in_mix)| ClassLatencies {
                    name: class.name.clone(),
                    share: in_mix.share,
                    latencies: Vec::new(),
                })
                .collect(),
            enough: mix.classes.iter().map(|class| 2 * class.depth as usize).sum(),
        }
    }

    /// How long the phase takes on a server of this `latency`, and the latencies that it then finds.
    pub fn expected(mix: &Mix, latency: Duration) -> (Duration, Latencies) {
        let mean = latency.max(MIN_LATENCY);
        let time = latency * 2 + MIN_DURATION.max(latency * MIN_REQUESTS as u32);
        (time, Latencies { mean, classes: vec![mean; mix.classes.len()] })
    }

    pub fn tick(&mut self, tick: &Tick<'_>) -> Decision {
        let was_open = self.from.is_some();
        for record in tick.successes() {
            match (self.from, self.classes.iter_mut().find(|class| class.name == record.class)) {
                (Some(_), Some(class)) => class.latencies.extend(record.e2el),
                _ => self.from = self.from.or(Some(record.ended)),
            }
        }
        let has_spent_its_share = tick.started as f64 >= self.max_requests;
        match self.from {
            Some(from) if !was_open => Decision::Measure { from },
            Some(from)
                if self.has_seen_enough() && (tick.now >= from + MIN_DURATION || has_spent_its_share) =>
            {
                Decision::EndStep(Cause::Done)
            }
            _ => Decision::GoOn,
        }
    }

    fn has_seen_enough(&self) -> bool {
        let counts = || self.classes.iter().map(|class| class.latencies.len());
        let all: usize = counts().sum();
        all >= MIN_REQUESTS && (all >= self.enough || counts().all(|count| count > 0))
    }

    pub fn latencies(&self) -> Option<Latencies> {
        let each = || self.classes.iter().map(|class| (class.share, mean(class.latencies.iter().copied())));
        let measured_share: f64 = each().filter(|class| class.1.is_some()).map(|class| class.0).sum();
        let parts = each().filter_map(|(share, latency)| Some(latency?.mul_f64(share / measured_share)));
        let mean = parts.reduce(|a, b| a + b)?.max(MIN_LATENCY);
        Some(Latencies { mean, classes: each().map(|class| class.1.unwrap_or(mean)).collect() })
    }
}
