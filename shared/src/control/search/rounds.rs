//! The steps of `loadline batch`: each engine's batches, one after another.

use std::collections::VecDeque;
use std::time::Duration;

use super::Search;
use crate::load::arrivals::Pace;
use crate::load::rounds::batch_rounds;
use crate::load::step::{Load, Step, Window};
use crate::log::batch::Round;
use crate::log::step::StepKind;
use crate::plan::Plan;
use crate::plan::arrival::Arrival;
use crate::summary::{StepSummary, Summary};

pub struct Rounds(VecDeque<Round>);

impl Rounds {
    pub fn new(plan: &Plan) -> Self {
        Self(batch_rounds(plan).collect())
    }
}

/// Whether a batch is skipped, because its engine has a problem or served nothing of a batch of the same size or
/// smaller.
fn is_hopeless(round: Round, summary: &Summary) -> bool {
    let has_failed = |step: &StepSummary| {
        let is_like = |earlier: Round| {
            (earlier.engine, earlier.class) == (round.engine, round.class) && earlier.size <= round.size
        };
        step.round.is_some_and(is_like) && step.totals.served == 0 && step.totals.failed > 0
    };
    summary.engines.get(&round.engine).is_some_and(|state| state.problem.is_some())
        || summary.steps.iter().any(has_failed)
}

impl Search for Rounds {
    fn next_step(&mut self, summary: &Summary) -> Option<Step> {
        let round = std::iter::from_fn(|| self.0.pop_front()).find(|&round| !is_hopeless(round, summary))?;
        Some(Step {
            prompt_scale: None,
            kind: StepKind::Batch,
            load: Load::Open(Pace::Steady { rate: f64::INFINITY, arrival: Arrival::Constant }),
            window: Window::Counted { warmup: Duration::ZERO, requests: round.size },
            refines: false,
            round: Some(round),
        })
    }

    fn time_left(&self) -> Option<Duration> {
        None
    }
}
