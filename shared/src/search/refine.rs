//! Refine: the rates to try near the limit of the SLO.

use crate::judgement::Judgement;
use crate::slo::Objectives;
use crate::slo_load;
use crate::summary::Summary;
use crate::verdict::Verdict;

const BISECTIONS: usize = 4;
/// Far below capacity, the bisections leave a bracket wider than this, which small steps cannot cross.
const WIDE: f64 = 1.25;
/// Later steps lie this far below and above the estimate, in turn.
const SIDES: [f64; 2] = [0.96, 1.04];

#[derive(Debug)]
pub struct Refine {
    /// The bracket of the bisection.
    low: f64,
    high: f64,
    /// Capacity, or the lowest rate that the generator could not deliver.
    ceiling: f64,
    /// If no rate above this passes, the server is too slow even when idle.
    floor: f64,
    most_steps: usize,
    tried: Vec<f64>,
}

impl Refine {
    pub fn new(capacity: f64, floor: f64, most_steps: usize) -> Self {
        Self { low: 0.0, high: capacity, ceiling: capacity, floor, most_steps, tried: Vec::new() }
    }

    pub fn steps_left(&self) -> usize {
        self.most_steps - self.tried.len()
    }

    /// `summary` ends with the step at the rate that this last gave.
    pub fn next_rate(&mut self, summary: &Summary, objectives: &Objectives) -> Option<f64> {
        if let Some(&last) = self.tried.last() {
            let step = summary.steps.last()?;
            match Judgement::of_step(step, objectives).verdict {
                Some(Verdict::Pass) => self.low = self.low.max(last),
                Some(Verdict::Fail) => self.high = self.high.min(last),
                Some(Verdict::Invalid) => {
                    (self.high, self.ceiling) = (self.high.min(last), self.ceiling.min(last))
                }
                None if step.samples().next().is_none() => {}
                // Its requests could not be judged, and no later step's could be either.
                None => return None,
            }
        }
        if self.steps_left() == 0 {
            return None;
        }
        let judgements =
            || summary.steps.iter().map(|step| Judgement::of_step(step, objectives)).collect::<Vec<_>>();
        let middle = self.low.midpoint(self.high);
        let rate = match self.tried.len().checked_sub(BISECTIONS) {
            None => middle,
            Some(_) if self.low > 0.0 && self.high > self.low * WIDE => (self.low * self.high).sqrt(),
            Some(nth) => match slo_load::estimate(&summary.steps, &judgements()) {
                // Nothing has passed yet, so go down in longer strides.
                None => Some(middle / 2.0).filter(|&rate| rate >= self.floor)?,
                Some(load) if load.fitted < self.ceiling => (load.fitted * SIDES[nth % 2]).min(self.ceiling),
                Some(_) => Some(self.ceiling).filter(|ceiling| !self.tried.contains(ceiling))?,
            },
        };
        self.tried.push(rate);
        Some(rate)
    }
}
