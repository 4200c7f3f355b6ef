//! Ends a step that has clearly failed its SLO, since the rest of the step would show nothing new.

use std::time::Duration;

use super::{Decision, Tick};
use crate::load::step::{Step, Window};
use crate::log::event::Cause;
use crate::plan::slo::{Objectives, Slo};
use crate::summary::Sample;
use crate::verdict::{Judge, Tally};

/// Misses among fewer requests than this may come from one unlucky burst.
const MIN_REQUESTS: u64 = 20;

#[derive(Debug)]
pub struct EarlyStop {
    judge: Judge,
    warmup: Duration,
    length: Duration,
    /// A window is never ended before it is this long, so that its figures are still usable.
    shortest: Duration,
    /// How long the load may stay on after the window.
    overtime: Duration,
    /// One tally for each objective of each class, in order.
    tallies: Vec<Tally>,
}

impl EarlyStop {
    /// Returns `None` for a step whose window is not timed, since such a step must measure all of its requests.
    pub fn new(step: &Step, shortest: Duration, objectives: &Objectives) -> Option<Self> {
        let Window::Timed { warmup, length } = step.window else { return None };
        let tallies =
            objectives.values().flat_map(|slo| slo.objectives()).map(|_| Tally::default()).collect();
        // Once the limit on sessions has passed, every session that is still open has missed it. Without such a limit,
        // the wait is as long as the warm-up, which has room for the longest conversation, or an agent's mean one.
        let overtime =
            shortest * 2 + objectives.values().filter_map(Slo::session_limit).fold(warmup, Duration::max);
        Some(Self { judge: Judge::new(step.kind).excusing(), warmup, length, shortest, overtime, tallies })
    }

    pub fn tick(&mut self, tick: &Tick<'_>, objectives: &Objectives) -> Decision {
        let open_for = tick.elapsed().saturating_sub(self.warmup);
        if open_for < self.length {
            if !self.has_failed(tick, open_for, objectives) || open_for < self.shortest {
                return Decision::GoOn;
            }
            (self.length, self.overtime) = (open_for, self.shortest * 2);
            return Decision::EndStep(Cause::PlainlyFailed);
        }
        // A server that slows as its queue grows may never finish the window's requests under load.
        if open_for > self.length + self.overtime { Decision::StopSending } else { Decision::GoOn }
    }

    /// Whether most requests have missed some objective, and so many that the step would fail even if no further
    /// request missed it.
    fn has_failed(&mut self, tick: &Tick<'_>, open_for: Duration, objectives: &Objectives) -> bool {
        let from = tick.began + self.warmup;
        let each = objectives
            .iter()
            .flat_map(|(class, slo)| slo.objectives().iter().map(move |&each| (class, each)));
        let mut has_failed = false;
        for ((class, objective), tally) in each.zip(&mut self.tallies) {
            let of_class = tick.ended.iter().filter(|record| record.due >= from && record.class == *class);
            *tally = tally.plus(self.judge.tally(of_class.map(Sample::from), objective));
            let expected =
                (tally.determined() + tick.in_flight) as f64 * self.length.div_duration_f64(open_for);
            has_failed |= tally.determined() >= MIN_REQUESTS
                && tally.missed > tally.within
                && tally.missed as f64 > expected * objective.allowed().fraction();
        }
        has_failed
    }
}
