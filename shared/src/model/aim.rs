//! Chooses the arrivals and the rate of a step that checks the model.
//!
//! A short step at the SLO load often comes nowhere near its limits, and then shows little of the tail. So the model
//! plays several possible steps first, and the sweep sends one that should only just fail, or only just pass.

use super::forecast::Forecast;
use super::replay::{Refusals, replay};
use super::request::Request;
use crate::base::units::to_ms;
use crate::load::step::{Step, Traffic, Window};
use crate::log::model::EngineModel;
use crate::plan::slo::Objective;

/// A check that should fail has this share of misses beyond the allowed one, or twice the allowed one if that is less.
const EXTRA_MISSES: f64 = 0.01;
/// A check that should fail has no fewer misses than this.
const MIN_MISSES: f64 = 3.0;
/// A check that should pass does so even on a server that is this many times slower than the model.
const PASSING_MARGIN: f64 = 1.02;
/// The load stays on after a window. That is played for this share of the time up to the window's end.
const AFTER_WINDOW: f64 = 0.25;
const BISECTIONS: usize = 6;
/// A longer step has enough misses without aiming, so only this many of its requests are played.
const MAX_REQUESTS: usize = 4000;

/// The verdict that a check should have.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Aim {
    Fail,
    Pass,
}

impl Aim {
    /// The lowest, the best and the highest rate of such a check, as multiples of the SLO load.
    fn rates(self) -> [f64; 3] {
        match self {
            Self::Fail => [0.8, 1.04, 1.6],
            Self::Pass => [0.5, 0.96, 0.99],
        }
    }
}

/// What a check is about.
pub(crate) struct Goal<'a> {
    pub aim: Aim,
    /// Each objective, with the index of its class.
    pub objectives: &'a [(usize, Objective)],
    /// The SLO load by the model, and the highest rate that a check may have.
    pub slo_rps: f64,
    pub max_rps: f64,
    /// Makes the step of a rate.
    pub step_at: &'a dyn Fn(f64) -> Step,
}

/// A possible check.
pub(crate) struct Choice {
    /// The key of the step's random draws.
    pub draws: u32,
    pub rps: f64,
    /// Whether the model expects another verdict than the aim.
    pub misses_aim: bool,
    /// How far `rps` is from the aim's best rate, as the size of the logarithm of their ratio.
    distance: f64,
}

/// The requests of `traffic`, each with whether it falls in the window.
fn requests_of(forecast: &Forecast, traffic: Traffic) -> (Vec<Request>, Vec<bool>) {
    let all = forecast.requests(traffic).take(MAX_REQUESTS);
    match traffic.step.window {
        Window::Timed { warmup, length } => {
            let window_ms = to_ms(warmup)..to_ms(warmup + length);
            let sent = all.take_while(|request| request.at_ms < window_ms.end * (1.0 + AFTER_WINDOW));
            sent.map(|request| (request, window_ms.contains(&request.at_ms))).unzip()
        }
        Window::Counted { warmup, requests } => {
            let (mut left, each) =
                (0..requests, all.map(|request| (request, request.at_ms >= to_ms(warmup))));
            each.take_while(|&(_, is_measured)| !is_measured || left.next().is_some()).unzip()
        }
        Window::Sessions { .. } | Window::Steered => Default::default(),
    }
}

impl Goal<'_> {
    /// Whether the step with these `draws` has more misses at `rps` than the aim calls for.
    fn is_too_high(&self, engine: &EngineModel, forecast: &Forecast, draws: u32, rps: f64) -> bool {
        let (requests, is_measured) =
            requests_of(forecast, Traffic { number: 0, draws, step: (self.step_at)(rps) });
        let engine = engine.slowed(if self.aim == Aim::Pass { PASSING_MARGIN } else { 1.0 });
        let latencies = replay(&engine, &requests, 1.0, Refusals::ByModel);
        self.objectives.iter().any(|&(class, objective)| {
            let judged = || {
                (0..requests.len())
                    .filter(|&nth| is_measured[nth] && usize::from(requests[nth].class) == class)
            };
            let (count, allowed) = (judged().count() as f64, objective.allowed().fraction());
            let misses = judged().filter(|&nth| latencies[nth].misses(objective)).count() as f64;
            let margin = allowed.min(EXTRA_MISSES);
            match self.aim {
                Aim::Fail => misses >= (count * (allowed + margin)).max(MIN_MISSES),
                Aim::Pass => misses > count * (allowed - margin / 2.0),
            }
        })
    }

    /// The step with one of these `draws` that has the aim's verdict and is nearest to its best rate. If no step has that
    /// verdict within the allowed rates, only the rate counts.
    pub(super) fn choose(
        &self,
        engine: &EngineModel,
        forecast: &Forecast,
        draws: impl Iterator<Item = u32>,
    ) -> Option<Choice> {
        let [lowest, best, highest] =
            self.aim.rates().map(|factor| (self.slo_rps * factor).min(self.max_rps));
        let step_of = |draws: u32| {
            let (mut low, mut high) = (lowest, highest);
            for _ in 0..BISECTIONS {
                let middle = (low * high).sqrt();
                *(if self.is_too_high(engine, forecast, draws, middle) { &mut high } else { &mut low }) =
                    middle;
            }
            let rps = if self.aim == Aim::Pass { low } else { high };
            let misses_aim = self.is_too_high(engine, forecast, draws, rps) == (self.aim == Aim::Pass);
            Choice { draws, rps, misses_aim, distance: (rps / best).ln().abs() }
        };
        let by_merit =
            |a: &Choice, b: &Choice| a.misses_aim.cmp(&b.misses_aim).then(a.distance.total_cmp(&b.distance));
        draws.map(step_of).min_by(by_merit)
    }
}
