//! Keeps a sweep's model up to date as its steps come in.

use std::sync::Arc;

use statrs::statistics::Statistics;

use super::aim::{Choice, Goal};
use super::curve;
use super::fit::{self, Baseline, Candidate, Target};
use super::forecast::Forecast;
use super::request::Request;
use super::segment::{Segment, UnexplainedStall};
use crate::base::stats::average;
use crate::base::units::to_ms;
use crate::load::arrivals::Pace;
use crate::load::step::{Load, Step, Traffic};
use crate::load::workload::Workload;
use crate::log::model::{CurvePoint, EngineModel, Fallback, Fit, Pauses};
use crate::log::step::StepKind;
use crate::plan::slo::Objective;
use crate::summary::{Served, StepSummary, Summary};

/// A model with a higher loss than this does not explain the server.
const MAX_LOSS: f64 = 0.2;
/// The most requests of the sync phase that are fitted.
const MAX_ALONE: usize = 16;
/// The full server is fitted for this many times its requests in flight, or for `MIN_FULL` requests if that is more.
const FULL_ROUNDS: usize = 4;
const MIN_FULL: usize = 600;
/// A fit to more requests than this would take too long.
const MAX_FITTED: usize = 6000;
/// More replies without the times of their tokens than this share leave too little to fit.
const MAX_UNTIMED_SHARE: f64 = 0.05;
/// The draws of the long run that the curve is simulated with. No step of a sweep has them.
const LONG_RUN_DRAWS: u32 = u32::MAX - 1;
/// The shares of the model's capacity at which its curve is simulated.
const CURVE_SHARES: [f64; 20] = [
    0.01, 0.03, 0.07, 0.12, 0.17, 0.23, 0.29, 0.35, 0.41, 0.47, 0.53, 0.59, 0.65, 0.71, 0.77, 0.82, 0.87,
    0.91, 0.95, 0.98,
];
/// The requests that are simulated for the capacity.
const CAPACITY_REQUESTS: usize = 20_000;
/// The rates around the SLO load are simulated until their error is `SLO_LOAD_ERROR`, within this range of requests.
const SLO_LOAD_REQUESTS: (f64, f64) = (100_000.0, 600_000.0);
const SLO_LOAD_ERROR: f64 = 0.012;
/// On a server that runs fewer requests at once than this, misses rise slowly with the load, and chance matters more.
const FEW_SEQUENCES: f64 = 16.0;
/// The rates around the SLO load, as multiples of it. They replace the curve's other rates within `SLO_LOAD_REACH`. They
/// are close together because latency bends sharply near capacity, where interpolating gives too low a load.
const SLO_LOAD_SHARES: [f64; 3] = [0.97, 1.0, 1.03];
const SLO_LOAD_REACH: f64 = 0.06;
/// Each stretch of traffic is split into this many parts, to see how the server's speed wanders.
const WANDER_PARTS: usize = 3;
/// A part with fewer requests than this shows more chance than speed.
const MIN_PART: usize = 8;

/// How exactly a curve is simulated.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Detail {
    /// Well enough to aim a check.
    Draft,
    /// Well enough for the answer.
    Final,
}

impl Detail {
    fn requests_per_rate(self, baseline: &Baseline) -> usize {
        match self {
            Self::Draft => 8000,
            Self::Final if baseline.most.sequences < FEW_SEQUENCES => 80_000,
            Self::Final => 30_000,
        }
    }
}

#[derive(Debug)]
pub(crate) struct Fitter {
    baseline: Baseline,
    /// The requests that were sent one at a time, and those that filled the server.
    alone: Target,
    full: Target,
    /// The judged steps that were last fitted.
    steps: Vec<Target>,
    /// The candidates, with the best first. There is at least one.
    candidates: Vec<Candidate>,
    workload: Arc<Workload>,
    forecast: Forecast,
    long_run: Traffic,
}

impl Fitter {
    /// Fits a model to the sync phase, and to the last ramp and the holds that followed it.
    pub fn new(summary: &Summary, workload: &Arc<Workload>) -> Result<Self, Fallback> {
        let ramp =
            summary.steps.iter().rposition(|step| step.kind == StepKind::Ramp).ok_or(Fallback::Unchecked)?;
        let filling: Vec<&StepSummary> = summary.steps[ramp..].iter().collect();
        let [ramp, first_hold, .., last_hold] = filling[..] else { return Err(Fallback::Unchecked) };
        let count =
            |served: Served| filling.iter().map(|step| step.observations.count(served)).sum::<usize>() as f64;
        if count(Served::Untimed) > count(Served::Streamed) * MAX_UNTIMED_SHARE {
            return Err(Fallback::NotStreamed);
        }
        let while_full = (first_hold.concurrency.unwrap_or(1) as usize * FULL_ROUNDS).max(MIN_FULL);
        let fitted = ramp.observations.attempts.len() + while_full;
        if fitted > MAX_FITTED {
            return Err(Fallback::TooLarge);
        }
        let alone = Segment::new(&[&summary.steps[0]], MAX_ALONE).without_first();
        let full = Segment::new(&filling, fitted);
        let kv_use = summary.metrics.over(first_hold.began, summary.bounds(last_hold).1).kv_use;
        // A rate limit may begin to refuse after the part that is fitted, once its burst is spent.
        let queue_limit = fit::queue_limit(&Segment::new(&filling, usize::MAX))?;
        let baseline = Baseline::new(&alone, &full, to_ms(first_hold.began), kv_use, queue_limit)
            .ok_or(Fallback::PoorFit)?;
        let targets = [Target::new(alone, 1.0), Target::new(full, 1.0)];
        let candidates = fit::first(&baseline, &targets);
        require_a_good_fit(&candidates)?;
        let ([alone, full], pace) = (targets, Pace::Steady { rate: 1.0, arrival: summary.setup.arrival });
        Ok(Self {
            baseline,
            alone,
            full,
            steps: Vec::new(),
            candidates,
            workload: workload.clone(),
            forecast: forecast(summary, workload).ok_or(Fallback::PoorFit)?,
            long_run: Traffic {
                number: 0,
                draws: LONG_RUN_DRAWS,
                step: Step::steered(StepKind::Rate, Load::Open(pace)),
            },
        })
    }

    fn engine(&self) -> &EngineModel {
        &self.candidates[0].engine
    }

    /// How badly the model fits. [`Candidate::loss`] defines the figure.
    pub fn loss(&self) -> f64 {
        self.candidates[0].loss
    }

    /// Fits the model to the judged `steps` as well. Each check weighs at least as much as the traffic that filled the
    /// server, and so do the other steps together.
    pub fn refit(&mut self, summary: &Summary, steps: &[&StepSummary]) -> Result<(), Fallback> {
        let most = (MAX_FITTED / steps.len().max(1)).max(self.baseline.most.sequences as usize * FULL_ROUNDS);
        let segments: Vec<(bool, Segment)> =
            steps.iter().map(|step| (step.refines, Segment::new(&[step], most))).collect();
        let in_even_steps: usize =
            segments.iter().filter(|(is_check, _)| !is_check).map(|(_, step)| step.attempts.len()).sum();
        let weighted = segments.into_iter().map(|(is_check, segment)| {
            let requests = if is_check { segment.attempts.len() } else { in_even_steps };
            Target::new(segment, (self.full.segment.attempts.len() as f32 / requests.max(1) as f32).max(1.0))
        });
        self.steps = weighted.collect();
        let targets = [&[self.alone.clone(), self.full.clone()], &self.steps[..]].concat();
        fit::again(&mut self.candidates, &self.baseline, &targets);
        if let Some(forecast) = forecast(summary, &self.workload) {
            self.forecast = forecast;
        }
        require_a_good_fit(&self.candidates)
    }

    /// The model's capacity, in requests a second.
    pub fn capacity(&self) -> f64 {
        let requests: Vec<Request> = self.forecast.requests(self.long_run).take(CAPACITY_REQUESTS).collect();
        curve::capacity(self.engine(), &requests)
    }

    /// How much the server's speed has wandered about the model's. [`Fit::wander`] defines the figure.
    pub fn wander(&self) -> f64 {
        let each = [&self.full].into_iter().chain(&self.steps).flat_map(|Target { segment, .. }| {
            segment.tpot_errors(self.engine(), (segment.attempts.len() / MIN_PART).clamp(1, WANDER_PARTS))
        });
        Some(each.std_dev()).filter(|wander| wander.is_finite()).unwrap_or(0.0)
    }

    fn pauses(&self) -> Pauses {
        let all = [&self.full].into_iter().chain(&self.steps);
        let stalls: Vec<UnexplainedStall> =
            all.flat_map(|target| target.segment.unexplained_stalls(self.engine())).collect();
        Pauses {
            share: average(stalls.iter().map(|stall| stall.share)).unwrap_or(0.0),
            ms: average(stalls.iter().map(|stall| stall.ms).filter(|&ms| ms > 0.0)).unwrap_or(0.0),
        }
    }

    /// The model as it is saved. A final curve is most exact where the first of the `objectives` fails, each of which is
    /// given with the index of its class.
    pub fn fit(&self, objectives: &[(usize, Objective)], detail: Detail) -> Fit {
        let per_rate = detail.requests_per_rate(&self.baseline);
        let mut long_run = self.forecast.requests(self.long_run);
        let mut requests: Vec<Request> = long_run.by_ref().take(per_rate.max(CAPACITY_REQUESTS)).collect();
        let capacity = curve::capacity(self.engine(), &requests[..CAPACITY_REQUESTS]);
        let simulate = |requests: &[Request], rps: f64| {
            curve::simulate(self.engine(), requests, self.workload.mix.classes.len(), rps)
        };
        let mut curve: Vec<CurvePoint> =
            CURVE_SHARES.iter().map(|share| simulate(&requests[..per_rate], capacity * share)).collect();
        let crossings =
            objectives.iter().map(|&(class, objective)| curve::crossing(&curve, class, objective, 1.0));
        let first = crossings.filter(|crossing| crossing.gives_way).min_by(|a, b| a.rps.total_cmp(&b.rps));
        if let Some(first) = first.filter(|first| detail == Detail::Final && first.rps > 0.0) {
            let needed = per_rate as f64 * (first.error / SLO_LOAD_ERROR).powi(2);
            requests.extend(
                long_run.take(needed.clamp(SLO_LOAD_REQUESTS.0, SLO_LOAD_REQUESTS.1) as usize - per_rate),
            );
            let highest = capacity * CURVE_SHARES[CURVE_SHARES.len() - 1];
            let mut around = SLO_LOAD_SHARES.map(|share| (first.rps * share).min(highest)).to_vec();
            around.dedup();
            curve.retain(|point| (point.rps / first.rps).ln().abs() > SLO_LOAD_REACH);
            curve.extend(around.into_iter().map(|rps| simulate(&requests, rps)));
            curve.sort_by(|a, b| a.rps.total_cmp(&b.rps));
        }
        Fit {
            engine: *self.engine(),
            findings: fit::findings(&self.candidates, &self.baseline, &self.full.segment),
            wander: self.wander(),
            pauses: self.pauses(),
            length_error: self.forecast.length_error(),
            curve,
        }
    }

    /// The step with one of these `draws` that suits `goal` best.
    pub fn aim(&self, goal: &Goal<'_>, draws: impl Iterator<Item = u32>) -> Option<Choice> {
        goal.choose(self.engine(), &self.forecast, draws)
    }
}

fn require_a_good_fit(candidates: &[Candidate]) -> Result<(), Fallback> {
    let is_good = |best: &Candidate| best.loss <= MAX_LOSS && best.engine.is_possible();
    if candidates.first().is_some_and(is_good) { Ok(()) } else { Err(Fallback::PoorFit) }
}

/// A forecast from all the replies of the run so far.
fn forecast(summary: &Summary, workload: &Arc<Workload>) -> Option<Forecast> {
    let attempts = summary.steps.iter().flat_map(|step| &step.observations.attempts);
    Forecast::new(workload, attempts.filter(|attempt| attempt.served == Served::Streamed))
}
