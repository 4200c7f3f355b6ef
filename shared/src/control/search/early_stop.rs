//! Ends a step that has plainly failed, since the rest of it would tell nothing new.

use std::time::Duration;

use super::{Decision, Tick};
use crate::load::step::{Step, Window};
use crate::log::event::Cause;
use crate::plan::slo::Objectives;
use crate::summary::Sample;
use crate::verdict::{Judge, Tally};

/// Fewer requests than this may be one unlucky burst.
const LEAST_REQUESTS: u64 = 20;

#[derive(Debug)]
pub struct EarlyStop {
    judge: Judge,
    warmup: Duration,
    length: Duration,
    /// A window is never ended before it is this long, so that its figures still mean something.
    shortest: Duration,
    /// For each objective of each class, in order.
    tallies: Vec<Tally>,
}

impl EarlyStop {
    /// `None` for a step that has to measure all of its requests.
    pub fn new(step: &Step, shortest: Duration, objectives: &Objectives) -> Option<Self> {
        let Window::Timed { warmup, length } = step.window else { return None };
        let tallies =
            objectives.values().flat_map(|slo| slo.objectives()).map(|_| Tally::default()).collect();
        Some(Self { judge: Judge::new(step.kind).excusing(), warmup, length, shortest, tallies })
    }

    pub fn tick(&mut self, tick: &Tick<'_>, objectives: &Objectives) -> Decision {
        let open_for = tick.elapsed().saturating_sub(self.warmup);
        if open_for < self.length {
            if !self.has_failed(tick, open_for, objectives) || open_for < self.shortest {
                return Decision::GoOn;
            }
            self.length = open_for;
            return Decision::EndStep(Cause::PlainlyFailed);
        }
        // A server that slows as its queue grows may never finish the window's requests under load.
        if open_for > self.length + self.shortest * 2 { Decision::StopSending } else { Decision::GoOn }
    }

    /// Whether most requests have missed some objective: so many that the step would fail even if
    /// no further one did.
    fn has_failed(&mut self, tick: &Tick<'_>, open_for: Duration, objectives: &Objectives) -> bool {
        let from = tick.began + self.warmup;
        let each = objectives
            .iter()
            .flat_map(|(class, slo)| slo.objectives().iter().map(move |&each| (class, each)));
        let mut has_failed = false;
        for ((class, objective), tally) in each.zip(&mut self.tallies) {
            let own = tick.ended.iter().filter(|record| record.due >= from && record.class == *class);
            *tally = tally.plus(self.judge.tally(own.map(Sample::from), objective));
            let expected =
                (tally.determined() + tick.in_flight) as f64 * self.length.div_duration_f64(open_for);
            has_failed |= tally.determined() >= LEAST_REQUESTS
                && tally.missed > tally.within
                && tally.missed as f64 > expected * objective.allowed().fraction();
        }
        has_failed
    }
}
