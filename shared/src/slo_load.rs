//! The highest rate that meets the objectives, fitted to all rate steps together.
//!
//! For each class and objective, the share of requests that miss is modelled as
//! `logit(share) = logit(allowed) + slope × ln(rate / load)`. The least `load` is the answer.

use crate::judgement::Judgement;
use crate::slo::Objective;
use crate::summary::StepSummary;
use crate::verdict::{Tally, Verdict};

/// Only steps within this much of the estimate, in ln(rate), follow the model closely enough.
const NEAR: f64 = 0.4;
/// The grid of loads, in ln(rate).
const GRAIN: f64 = 0.005;
const SLOPES: [f64; 15] =
    [2.0, 2.6, 3.5, 4.6, 6.0, 8.0, 11.0, 14.0, 19.0, 25.0, 33.0, 43.0, 57.0, 75.0, 100.0];
/// How often the estimate may move and pick its steps anew.
const PASSES: usize = 4;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct SloLoad {
    /// What the fit says. It may lie above every step that passed, so it only guides the search.
    pub fitted: f64,
    /// The answer: the fit, but no more than a rate that was seen to pass.
    pub rate: f64,
}

/// A step's rate, if it says something about the server at that rate. One that was cut short can
/// show a failure, but not a pass.
fn telling_rate(step: &StepSummary, judgement: &Judgement) -> Option<f64> {
    let verdict = judgement.verdict?;
    step.rate.filter(|&rate| {
        rate > 0.0 && (verdict == Verdict::Fail || (verdict == Verdict::Pass && step.is_whole()))
    })
}

/// From the steps and the judgement of each. `None` unless some rate step passed.
pub fn estimate(steps: &[StepSummary], judgements: &[Judgement]) -> Option<SloLoad> {
    let telling =
        steps.iter().zip(judgements).filter_map(|(step, judged)| Some((telling_rate(step, judged)?, judged)));
    let steps: Vec<(f64, &Judgement)> = telling.collect();
    let passes = steps.iter().filter(|step| step.1.verdict == Some(Verdict::Pass));
    let passed = passes.map(|step| step.0).reduce(f64::max)?;
    let mut fitted = f64::INFINITY;
    for (nth, found) in steps[0].1.objectives.iter().enumerate() {
        let point = |(rate, judged): &(f64, &Judgement)| Point {
            ln_rate: rate.ln(),
            tally: judged.objectives[nth].tally(),
        };
        let points: Vec<Point> = steps.iter().map(point).collect();
        fitted = fitted.min(fit(&points, found.objective, passed.ln()).exp());
    }
    Some(SloLoad { fitted, rate: fitted.min(passed) })
}

#[derive(Debug, Clone, Copy)]
struct Point {
    ln_rate: f64,
    tally: Tally,
}

/// The logarithm of the load at which `objective` is just met, starting from `ln_load`.
fn fit(points: &[Point], objective: Objective, mut ln_load: f64) -> f64 {
    if points.iter().all(|point| point.tally.meets(objective) != Some(false)) {
        return f64::INFINITY;
    }
    // An objective that allows no miss has no logit; one in ten thousand stands in for it.
    let allowed = objective.allowed().fraction().max(1e-4);
    let offset = (allowed / (1.0 - allowed)).ln();
    let reach = (NEAR / GRAIN) as i32;
    for _ in 0..PASSES {
        let near: Vec<Point> =
            points.iter().copied().filter(|point| (point.ln_rate - ln_load).abs() < NEAR).collect();
        if near.iter().all(|point| point.tally.missed == 0) {
            break;
        }
        let best_fit = |ln_load: f64| {
            let at = |slope: f64| {
                near.iter().map(|point| point.likelihood(offset + slope * (point.ln_rate - ln_load))).sum()
            };
            SLOPES.into_iter().map(at).fold(f64::NEG_INFINITY, f64::max)
        };
        let grid =
            (-reach..=reach).map(|i| ln_load + f64::from(i) * GRAIN).map(|load| (load, best_fit(load)));
        ln_load = grid
            .reduce(|best, next| if next.1 > best.1 { next } else { best })
            .map_or(ln_load, |best| best.0);
    }
    ln_load
}

impl Point {
    /// The binomial log-likelihood of its tally, if the log-odds of a miss are `logit`.
    fn likelihood(&self, logit: f64) -> f64 {
        self.tally.missed as f64 * logit - self.tally.determined() as f64 * logit.exp().ln_1p()
    }
}
