//! Prepares a question for simulation: its requests, the engines that may serve them, and the errors to allow for.

use std::sync::Arc;

use super::extrapolation::Extrapolation;
use super::lengths::LengthProfile;
use super::predictor::Predictor;
use super::question::{Precision, Question};
use crate::analysis::slo_load::modelled::{CheckedModel, objectives_by_class};
use crate::base::text::Invalid;
use crate::load::workload::Workload;
use crate::log::model::EngineModel;
use crate::model::correction::Slowdown;
use crate::model::{Forecast, Request, curve};
use crate::plan::Class;
use crate::plan::slo::Objective;

/// An alternative that differs only in its limits is left out if it changes the capacity by less than this share.
const NEGLIGIBLE: f64 = 0.002;
/// An alternative is mentioned if it changes the capacity by more than this share.
const NOTABLE: f64 = 0.02;
/// The relative error that a prediction has beyond that of a measured answer, however little the question changes.
const MIN_ERROR: f64 = 0.02;
/// The error of a load for each factor of e in the variance of the gaps between requests.
const ARRIVAL_ERROR: f64 = 0.05;
/// The variance of even gaps counts as this, so that its logarithm is finite.
const MIN_VARIANCE: f64 = 0.1;
/// Pauses are taken to cause this part of the misses that they might, since the correction already has some of them.
const PAUSE_WEIGHT: f64 = 0.7;
/// The slowdown of an objective that the steps have too few requests to show.
const UNKNOWN_SLOWDOWN: Slowdown = Slowdown { value: 1.0, low: 0.9, high: 1.1, requests: 0 };

/// The numbers of requests that are simulated.
#[derive(Debug, Clone, Copy)]
pub(super) struct Sizes {
    pub for_capacity: usize,
    /// For each rate of a curve.
    pub coarse: usize,
    /// For each rate near the SLO load, and for a rate that the question names.
    pub fine: usize,
}

impl Sizes {
    fn of(precision: Precision) -> Self {
        match precision {
            Precision::Draft => Self { for_capacity: 4000, coarse: 2500, fine: 10_000 },
            Precision::Final => Self { for_capacity: 20_000, coarse: 8000, fine: 100_000 },
        }
    }
}

/// An engine, with the requests a second that one server completes.
#[derive(Debug, Clone, Copy)]
pub(super) struct RatedEngine {
    pub engine: EngineModel,
    pub capacity: f64,
}

/// One objective of one class, with what the measured steps show about the model's error in it.
#[derive(Debug, Clone, Copy)]
pub(super) struct Goal {
    pub class: usize,
    pub objective: Objective,
    /// How much slower than the model the server is. The interval allows for the question's lengths too.
    pub slowdown: Slowdown,
    /// The objective, with only the misses that the server's pauses leave over. The model has no pauses.
    pub beside_pauses: Objective,
    /// How much lower the load may be because the server pauses, or its speed wanders.
    pub unsteadiness: f64,
}

pub(super) struct Simulator<'a> {
    pub predictor: &'a Predictor,
    pub question: &'a Question,
    pub model: CheckedModel<'a>,
    pub sizes: Sizes,
    pub workload: Arc<Workload>,
    pub forecast: Forecast,
    /// The requests of a long run.
    pub requests: Vec<Request>,
    pub profile: LengthProfile,
    pub likely: RatedEngine,
    pub alternatives: Vec<RatedEngine>,
    pub goals: Vec<Goal>,
    /// The measured capacity, divided by the capacity of the likely engine under the measured workload.
    pub capacity_correction: f64,
    /// The relative error of the model's speed that the question's lengths bring, at 95%.
    pub speed_error: f64,
    /// The relative error of a load that has other causes than the speed, at 95%.
    pub load_error: f64,
    pub extrapolations: Vec<Extrapolation>,
}

impl<'a> Simulator<'a> {
    /// Prepares `question`. `pause` is awaited between the longer computations.
    pub async fn new(
        predictor: &'a Predictor,
        question: &'a Question,
        precision: Precision,
        pause: &impl AsyncFn(),
    ) -> Result<Self, Invalid> {
        let (run, sizes, arrival) = (&predictor.run, Sizes::of(precision), question.plan.kind.arrival());
        let unchecked =
            |_| Invalid::new("the run’s steps do not agree with its model", "Sweep the server again");
        let model = run.checked_model().map_err(unchecked)?;
        let (workload, forecast) = predictor.forecast_of(question)?;
        let measured: Vec<Request> = predictor.forecast.long_run(arrival).take(sizes.for_capacity).collect();
        let capacity_correction =
            run.answer.capacity.rps / curve::capacity(&predictor.ensemble.likely, &measured);
        pause().await;
        let requests: Vec<Request> = forecast.long_run(arrival).take(sizes.fine).collect();
        pause().await;
        let profile = LengthProfile::of_requests(&requests[..sizes.for_capacity]);
        let nearest = profile.nearest(&predictor.profiles);
        let window = run.summary.setup.workload_info.context_window;
        let variances =
            [arrival, run.summary.setup.arrival].map(|arrival| arrival.variance().max(MIN_VARIANCE));
        let load_error =
            model.common_error().hypot(MIN_ERROR).hypot((variances[0] / variances[1]).ln() * ARRIVAL_ERROR);
        let mut simulator = Self {
            likely: RatedEngine { engine: predictor.ensemble.likely, capacity: 0.0 },
            alternatives: Vec::new(),
            goals: Vec::new(),
            speed_error: profile.speed_error(nearest, predictor.seen, &predictor.ensemble),
            extrapolations: Extrapolation::of_lengths(profile, nearest, predictor.seen, window).collect(),
            predictor,
            question,
            model,
            sizes,
            workload,
            forecast,
            requests,
            profile,
            capacity_correction,
            load_error,
        };
        simulator.goals = simulator.goals()?;
        simulator.choose_engines(pause).await;
        simulator.note_other_changes();
        Ok(simulator)
    }

    pub fn classes(&self) -> usize {
        self.question.plan.classes.len()
    }

    /// Whether the question's requests are those that were measured, however they arrive.
    pub fn has_measured_requests(&self) -> bool {
        let (asked, measured) = (&self.question.plan, self.predictor.plan());
        let traffic = |class: &Class| Class { slo: None, budget: Default::default(), ..class.clone() };
        asked.classes.iter().map(traffic).eq(measured.classes.iter().map(traffic))
            && asked.kind.trace().is_none()
    }

    /// Whether the question has the very traffic that was measured.
    pub fn has_measured_traffic(&self) -> bool {
        self.has_measured_requests()
            && self.question.plan.kind.arrival() == self.predictor.plan().kind.arrival()
    }

    /// Whether nothing bounds the question's loads from below.
    pub fn is_open_below(&self) -> bool {
        self.extrapolations.iter().any(|extrapolation| extrapolation.open_side().is_some())
    }

    fn goals(&self) -> Result<Vec<Goal>, Invalid> {
        let (summary, engine) = (&self.predictor.run.summary, &self.predictor.ensemble.likely);
        let all =
            objectives_by_class(summary, &self.question.plan.objectives(), engine.queue_limit.is_some());
        let goal = |(class, objective): (usize, Objective)| {
            if !self.model.supports(objective) {
                let remedy = "Limit ttft, tpot, stall or e2el, at p99.9 or below";
                return Err(Invalid::new(
                    format!("the model cannot predict the objective {objective}"),
                    remedy,
                ));
            }
            let measured = self.model.slowdown_of(engine, class, objective).unwrap_or(UNKNOWN_SLOWDOWN);
            let margin = |bound: f64| (bound / measured.value).ln().hypot(self.speed_error).exp();
            let (low, high) = (measured.value / margin(measured.low), measured.value * margin(measured.high));
            let slowdown = Slowdown { low, high, ..measured };
            let mut beside_pauses = objective;
            if let Objective::Latency { percentile, .. } = &mut beside_pauses {
                *percentile =
                    percentile.rest().times(1.0 - self.model.used_by_pauses(objective) * PAUSE_WEIGHT).rest();
            }
            Ok(Goal {
                class,
                objective,
                slowdown,
                beside_pauses,
                unsteadiness: self.model.unsteadiness(objective),
            })
        };
        all.into_iter().map(goal).collect()
    }

    async fn rated(&self, engine: EngineModel, pause: &impl AsyncFn()) -> RatedEngine {
        pause().await;
        RatedEngine { engine, capacity: curve::capacity(&engine, &self.requests[..self.sizes.for_capacity]) }
    }

    /// Rates the ensemble's engines, and keeps the alternatives that make a difference to this question.
    async fn choose_engines(&mut self, pause: &impl AsyncFn()) {
        let ensemble = &self.predictor.ensemble;
        // Nothing shows how much of the question's prefixes the server would keep, so none are counted on.
        let changes = self.predictor.changes(&self.question.plan);
        let has_new_prefixes = self.profile.cached > 0.0 && changes.iter().any(|change| change.prefixes);
        let adapted = |engine: EngineModel| EngineModel {
            caches_prefixes: engine.caches_prefixes && !has_new_prefixes,
            ..engine
        };
        self.likely = self.rated(adapted(ensemble.likely), pause).await;
        let likely = self.likely.engine;
        let with_cache = has_new_prefixes.then_some(EngineModel { caches_prefixes: true, ..likely });
        for engine in ensemble.alternatives.iter().copied().map(adapted).chain(with_cache) {
            let rated = self.rated(engine, pause).await;
            let change = (rated.capacity / self.likely.capacity).ln().abs();
            let EngineModel { max_sequences, kv_tokens, preempts, .. } = engine;
            let differs_in_limits = engine == EngineModel { max_sequences, kv_tokens, preempts, ..likely };
            let decoders = engine.decoders();
            let extrapolation = match (kv_tokens, max_sequences) {
                _ if Some(engine) == with_cache => Extrapolation::PrefixCache,
                (Some(tokens), _) if differs_in_limits && kv_tokens != likely.kv_tokens && preempts => {
                    Extrapolation::KvCache { tokens: tokens as u64 * u64::from(decoders) }
                }
                (_, Some(most)) if differs_in_limits && likely.max_sequences.is_none() => {
                    Extrapolation::Sequences { sequences: most.saturating_mul(decoders) }
                }
                _ => Extrapolation::RivalModel,
            };
            if change > NOTABLE
                && !self.has_measured_traffic()
                && !self.extrapolations.contains(&extrapolation)
            {
                self.extrapolations.push(extrapolation);
            }
            if change > NEGLIGIBLE || !differs_in_limits {
                self.alternatives.push(rated);
            }
        }
    }

    fn note_other_changes(&mut self) {
        let (run, Question { plan, replicas, .. }) = (&self.predictor.run, self.question);
        let mut changes = self.predictor.changes(plan).into_iter().enumerate();
        let measured = run.summary.setup.arrival;
        let noted = [
            (
                changes.any(|(class, change)| change.reply_lengths && run.ends_replies_early(class)),
                Extrapolation::WholeReplies,
            ),
            (
                plan.kind.arrival() != measured && plan.kind.trace().is_none(),
                Extrapolation::Arrivals { measured },
            ),
            (replicas.get() > 1, Extrapolation::Replicas),
        ];
        self.extrapolations.extend(noted.into_iter().filter_map(|(applies, noted)| applies.then_some(noted)));
    }
}
