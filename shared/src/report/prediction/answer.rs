//! Answers a question, by putting together the simulations that it needs.

use std::collections::BTreeMap;

use super::extrapolation::Extrapolation;
use super::hours::{Hour, HourlySizing};
use super::predictor::Predictor;
use super::question::{Precision, Question};
use super::simulator::Simulator;
use super::steady::SteadyAnswer;
use super::{Answer, Prediction};
use crate::analysis::slo_load::{Estimate, SloLoad};
use crate::base::text::Invalid;
use crate::model::LongRun;
use crate::plan::RunKind;
use crate::report::CapacityReport;
use crate::report::sizing::{ReplicaCount, RequestTokens, Sizing, Supply, replicas_for};

/// The SLO load of each replica, in fleets of the sizes that have been simulated.
struct FleetLoads<'a> {
    simulator: &'a Simulator<'a>,
    by_size: BTreeMap<u32, Option<Estimate>>,
}

impl FleetLoads<'_> {
    async fn in_fleet_of(&mut self, servers: u64, pause: &impl AsyncFn()) -> Option<Estimate> {
        let size =
            LongRun::simulated(u32::try_from(servers).unwrap_or(u32::MAX), self.simulator.question.balancer);
        if !self.by_size.contains_key(&size) {
            let slo_load = self.simulator.steady(size, pause).await.slo_load;
            self.by_size.insert(size, slo_load.map(|slo_load| slo_load.load));
        }
        self.by_size[&size]
    }

    /// The fewest replicas that serve `demand`, if each takes the load that `pick` takes from its interval. A larger fleet
    /// evens out the traffic more, so the count is worked out again until it is that of the fleet it was worked out for.
    async fn fewest(
        &mut self,
        demand: f64,
        pick: fn(Estimate) -> f64,
        pause: &impl AsyncFn(),
    ) -> Option<u64> {
        let (mut servers, mut enough) = (self.simulator.question.replicas.get().into(), None::<u64>);
        let mut too_few = 0;
        loop {
            let needed = replicas_for(demand, self.in_fleet_of(servers, pause).await.map_or(0.0, pick));
            match needed {
                Some(needed) if needed <= servers => enough = Some(servers),
                _ => too_few = servers,
            }
            let Some(next) = needed.map(|needed| needed.max(too_few + 1)) else { return enough };
            if enough.is_some_and(|enough| next >= enough) {
                return enough;
            }
            servers = next;
        }
    }

    async fn count_for(&mut self, demand: f64, pause: &impl AsyncFn()) -> ReplicaCount {
        let safe = self.fewest(demand, |load| load.low, pause).await;
        let likely = match safe {
            Some(safe) => {
                self.in_fleet_of(safe, pause).await.and_then(|load| replicas_for(demand, load.value))
            }
            None => self.fewest(demand, |load| load.value, pause).await,
        };
        ReplicaCount { safe, likely }
    }
}

impl Predictor {
    /// Answers `question` at once.
    pub fn predict(&self, question: &Question) -> Result<Prediction, Invalid> {
        pollster::block_on(self.predict_with_pauses(question, Precision::Final, &async || ()))
    }

    /// Answers `question`, and awaits `pause` between simulations, so that a page can draw and take input meanwhile.
    pub async fn predict_with_pauses(
        &self,
        question: &Question,
        precision: Precision,
        pause: &impl AsyncFn(),
    ) -> Result<Prediction, Invalid> {
        let simulator = Simulator::new(self, question, precision, pause).await?;
        let (replicas, cost) = (question.replicas.get(), question.plan.cost);
        let size = LongRun::simulated(replicas, question.balancer);
        let steady = simulator.steady(size, pause).await;
        let mut prediction = Prediction {
            replicas,
            balancer: question.balancer,
            answer: simulator.answer(&steady, pause).await,
            measured: self.run.answer.clone(),
            extrapolations: simulator.extrapolations.clone(),
            curves: steady.curves.clone(),
            loads: Vec::new(),
            recovery: None,
            cost,
            supply: None,
            sizing: None,
            hours: None,
        };
        let mut hours = simulator.add_loads(&steady, &mut prediction)?;
        let each_replica = steady.slo_load.as_ref().map(|slo_load| slo_load.load);
        let mut fleets = FleetLoads { simulator: &simulator, by_size: [(size, each_replica)].into() };
        for hour in &question.hours {
            hours.push(Hour::new(
                hour.name.clone(),
                hour.rps,
                1.0,
                fleets.count_for(hour.rps, pause).await,
                cost,
            ));
        }
        let tokens = simulator.request_tokens();
        let hours = (!hours.is_empty()).then(|| HourlySizing::new(hours, cost, tokens.api_price(cost)));
        let count = match (&hours, cost.demand) {
            (Some(hours), _) => {
                let likely: Option<Vec<u64>> = hours.each.iter().map(|hour| hour.likely_replicas).collect();
                ReplicaCount { safe: hours.peak_replicas, likely: likely.into_iter().flatten().max() }
            }
            (None, Some(demand)) => fleets.count_for(demand.get(), pause).await.with_spares(cost),
            (None, None) => ReplicaCount::default(),
        };
        let in_use =
            count.safe.or(count.likely).map(|all| all.saturating_sub(cost.spare.unwrap_or(0).into()));
        if in_use > Some(1) && !prediction.extrapolations.contains(&Extrapolation::Replicas) {
            prediction.extrapolations.push(Extrapolation::Replicas);
        }
        let load = fleets.in_fleet_of(in_use.unwrap_or(replicas.into()), pause).await;
        prediction.supply = load.map(|load| Supply {
            rps: load.value,
            least_rps: load.low,
            output_tps: Some(load.value * tokens.output),
            tokens: Some(tokens),
            measured_replicas: 1,
        });
        let is_sized = !cost.is_empty() || hours.is_some();
        prediction.sizing =
            prediction.supply.filter(|_| is_sized).map(|supply| Sizing::of_replicas(count, cost, supply));
        Ok(Prediction { hours, ..prediction })
    }
}

impl Simulator<'_> {
    /// The figures of all the question's replicas together.
    async fn answer(&self, steady: &SteadyAnswer, pause: &impl AsyncFn()) -> Answer {
        let (replicas, capacity) = (f64::from(self.question.replicas.get()), self.capacity());
        let in_all = |figure: Option<f64>| figure.map(|figure| figure * replicas);
        let slo_load = steady.slo_load.clone().map(|mut slo_load| {
            slo_load
                .objectives
                .iter_mut()
                .for_each(|objective| objective.load = objective.load.scaled(replicas));
            SloLoad { load: slo_load.load.scaled(replicas), ..slo_load }
        });
        let (low, high, output_tps) =
            (in_all(capacity.low), in_all(capacity.high), in_all(capacity.output_tps));
        let (measured, plan) = (&self.predictor.run.answer, &self.question.plan);
        let is_as_measured = self.has_measured_traffic()
            && replicas == 1.0
            && plan.objectives() == self.predictor.plan().objectives();
        Answer {
            capacity: CapacityReport { rps: capacity.rps * replicas, low, high, output_tps, ..capacity },
            slo_load,
            bottleneck: if is_as_measured {
                measured.bottleneck
            } else {
                self.bottleneck(steady, pause).await
            },
        }
    }

    /// Adds the loads that the question's plan lists. Returns the hours of a trace that is replayed at one speed.
    fn add_loads(&self, steady: &SteadyAnswer, prediction: &mut Prediction) -> Result<Vec<Hour>, Invalid> {
        let (kind, mut hours) = (&self.question.plan.kind, Vec::new());
        match kind {
            RunKind::Sweep(_) => {}
            RunKind::Rates { rates, .. } if rates.0.iter().all(|rate| rate.get().is_finite()) => {
                prediction.loads = rates.0.iter().map(|rate| self.at_rate(steady, rate.get())).collect();
            }
            RunKind::Pattern { pattern, .. } => {
                (prediction.loads, prediction.recovery) = self.in_pattern(steady, pattern)?
            }
            RunKind::Trace { .. } => {
                for speed in kind.speeds() {
                    let requests = self.trace_requests(speed)?;
                    prediction.loads.push(self.in_trace(steady, &requests));
                    if kind.speeds().len() == 1 && !self.goals.is_empty() {
                        hours = self.hours_of_trace(steady, &requests)?;
                    }
                }
            }
            RunKind::Rates { .. } | RunKind::Users { .. } | RunKind::Batch(_) => {
                return Err(Invalid::new(
                    "the model covers only requests that arrive at a finite rate",
                    "Give such a rate",
                ));
            }
        }
        Ok(hours)
    }

    fn request_tokens(&self) -> RequestTokens {
        RequestTokens {
            input: self.profile.input.mean,
            cached: self.profile.cached,
            output: self.profile.output.mean,
        }
    }
}
