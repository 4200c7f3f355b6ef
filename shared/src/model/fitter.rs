//! Keeps a sweep's model up to date as its steps come in.

use std::sync::Arc;

use statrs::statistics::Statistics;

use super::aim::{Choice, Goal};
use super::curve;
use super::fit::{self, Baseline, Candidate, Target, Targets};
use super::forecast::Forecast;
use super::replay::{Refusals, replay};
use super::request::Request;
use super::segment::UnexplainedStall;
use crate::base::stats::average;
use crate::load::step::Traffic;
use crate::load::workload::Workload;
use crate::log::model::{CurvePoint, EngineModel, Ensemble, Fallback, Fit, Pauses};
use crate::plan::arrival::Arrival;
use crate::plan::slo::Objective;
use crate::summary::{StepSummary, Summary};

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
    targets: Targets,
    /// The candidates, with the best first. There is at least one.
    candidates: Vec<Candidate>,
    workload: Arc<Workload>,
    forecast: Forecast,
    arrival: Arrival,
}

impl Fitter {
    /// Fits a model to the sync phase, and to the last ramp and the holds that followed it.
    pub fn new(summary: &Summary, workload: &Arc<Workload>) -> Result<Self, Fallback> {
        let targets = Targets::of_fill(summary)?;
        let candidates = fit::first(&targets.baseline, &targets.all());
        fit::require_a_good_fit(&candidates)?;
        let forecast = Forecast::new(workload, summary).ok_or(Fallback::PoorFit)?;
        Ok(Self { targets, candidates, workload: workload.clone(), forecast, arrival: summary.setup.arrival })
    }

    fn engine(&self) -> &EngineModel {
        &self.candidates[0].engine
    }

    /// How badly the model fits. [`Candidate::loss`] defines the figure.
    pub fn loss(&self) -> f64 {
        self.candidates[0].loss
    }

    /// Fits the model to the judged `steps` as well.
    pub fn refit(&mut self, summary: &Summary, steps: &[&StepSummary]) -> Result<(), Fallback> {
        self.targets.set_steps(steps, fit::MAX_FITTED);
        fit::again(&mut self.candidates, &self.targets.baseline, &self.targets.all());
        if let Some(forecast) = Forecast::new(&self.workload, summary) {
            self.forecast = forecast;
        }
        fit::require_a_good_fit(&self.candidates)
    }

    /// The model's capacity, in requests a second.
    pub fn capacity(&self) -> f64 {
        let requests: Vec<Request> = self.forecast.long_run(self.arrival).take(CAPACITY_REQUESTS).collect();
        curve::capacity(self.engine(), &requests)
    }

    /// How much the server's speed has wandered about the model's. [`Fit::wander`] defines the figure.
    pub fn wander(&self) -> f64 {
        let each = self.targets.under_load().flat_map(|Target { segment, .. }| {
            segment.tpot_errors(self.engine(), (segment.attempts.len() / MIN_PART).clamp(1, WANDER_PARTS))
        });
        Some(each.std_dev()).filter(|wander| wander.is_finite()).unwrap_or(0.0)
    }

    fn pauses(&self) -> Pauses {
        let all = self.targets.under_load();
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
        let per_rate = detail.requests_per_rate(&self.targets.baseline);
        let mut long_run = self.forecast.long_run(self.arrival);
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
            findings: fit::findings(&self.candidates, &self.targets.baseline, &self.targets.full.segment),
            wander: self.wander(),
            pauses: self.pauses(),
            length_error: self.forecast.length_error(),
            curve,
            ensemble: None,
        }
    }

    /// The engines that predict other workloads, fitted to the whole run. `steps` are the judged steps that count.
    pub fn ensemble(&self, summary: &Summary, steps: &[usize]) -> Result<Ensemble, Fallback> {
        let rivals: Vec<EngineModel> = fit::rivals(&self.candidates).map(|rival| rival.engine).collect();
        fit::ensemble(&rivals, &[(summary, steps)])
    }

    /// The most replies that ran at once while the server was full.
    pub fn most_sequences(&self) -> f64 {
        self.targets.baseline.most.sequences
    }

    /// Whether a full KV cache explains the server better than a cap on sequences does.
    pub fn is_kv_limited(&self) -> bool {
        self.engine().kv_tokens.is_some()
    }

    /// The seconds in which the server would serve the first `count` requests of `traffic`, on the safe side. It is
    /// infinite if the server would refuse one.
    pub fn seconds_to_serve(&self, traffic: Traffic, count: usize) -> f64 {
        let requests: Vec<Request> = self.forecast.requests(traffic).take(count).collect();
        let engine = fit::cautious(*self.engine(), &self.targets.baseline);
        let ends = requests.iter().zip(replay(&engine, &requests, 1.0, Refusals::ByModel));
        ends.map(|(request, latency)| (request.at_ms + f64::from(latency.e2el)) / 1e3).fold(0.0, f64::max)
    }

    /// The step with one of these `draws` that suits `goal` best.
    pub fn aim(&self, goal: &Goal<'_>, draws: impl Iterator<Item = u32>) -> Option<Choice> {
        goal.choose(self.engine(), &self.forecast, draws)
    }
}
