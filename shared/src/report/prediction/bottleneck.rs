//! Predicts what limits a server first, by simulating it with each possible cause taken away.

use super::simulator::Simulator;
use super::steady::{SteadyAnswer, TOP_SHARE};
use crate::analysis::diagnosis::Bottleneck;
use crate::log::model::{Costs, EngineModel};
use crate::plan::metric::Metric;
use crate::plan::slo::{DEFAULT_PERCENTILE, Objective};

/// The server is simulated at this multiple of the load at which its first objective fails.
const BEYOND_THE_LOAD: f64 = 1.1;
/// The share of the capacity at which the server counts as idle.
const IDLE_SHARE: f64 = 0.01;
/// A limit is the cause if lifting it takes away this share of what the load adds to the latency.
const MIN_EXPLAINED: f64 = 0.5;

impl Simulator<'_> {
    /// What makes the first objective fail. If none does, it is what first tokens wait for near the capacity.
    pub async fn bottleneck(&self, steady: &SteadyAnswer, pause: &impl AsyncFn()) -> Option<Bottleneck> {
        let (engine, top) = (self.likely.engine, self.likely.capacity * TOP_SHARE);
        let (class, metric, percentile, rps) = match steady.first_to_fail {
            None => (0, Metric::Ttft, DEFAULT_PERCENTILE, top),
            Some((goal, crossing)) => match goal.objective {
                Objective::Errors(_) | Objective::Correct(_) => return Some(Bottleneck::Shedding),
                Objective::Latency { metric, percentile, .. } => {
                    (goal.class, metric, percentile, (crossing.rps * BEYOND_THE_LOAD).min(top))
                }
            },
        };
        let idle_rps = self.likely.capacity * IDLE_SHARE;
        let latency = async |engine: EngineModel, rps: f64| {
            pause().await;
            let point = steady.run.at(&engine, self.coarse_requests(&steady.run), rps.max(idle_rps));
            point.classes[class].exceeded_by(metric, percentile.rest().fraction())
        };
        let (loaded_ms, idle_ms) = (latency(engine, rps).await?, latency(engine, idle_rps).await?);
        let lifted = [
            (EngineModel { kv_tokens: None, ..engine }, Bottleneck::KvPressure),
            (EngineModel { kv_tokens: None, max_sequences: None, ..engine }, Bottleneck::Queueing),
        ];
        for (unlimited, cause) in lifted {
            if unlimited != engine
                && loaded_ms - latency(unlimited, rps).await? > (loaded_ms - idle_ms) * MIN_EXPLAINED
            {
                return Some(cause);
            }
        }
        if let Some(measured) = self.measured_phase(metric) {
            return Some(measured);
        }
        let Costs { pass_ms, sequence_ms, context_token_ms, context_bend_ms, overhead_ms, .. } = engine.costs;
        let only_decode = Costs {
            pass_ms,
            sequence_ms,
            context_token_ms,
            context_bend_ms,
            overhead_ms,
            ..Costs::default()
        };
        let only_prefill =
            Costs { sequence_ms: 0.0, context_token_ms: 0.0, context_bend_ms: 0.0, ..engine.costs };
        let is_prefill = match metric {
            Metric::Ttft | Metric::Answer => true,
            _ if rps == 0.0 => metric == Metric::Stall,
            _ => {
                let without_prefill = latency(EngineModel { costs: only_decode, ..engine }, rps).await?;
                without_prefill < latency(EngineModel { costs: only_prefill, ..engine }, rps).await?
            }
        };
        Some(if is_prefill { Bottleneck::Prefill } else { Bottleneck::Decode })
    }

    /// Prefill or decode, if the run found that it makes this `metric` fail first, and the question has the same requests.
    /// Each of the two slows the other, so a simulation may name the other one where nothing has changed.
    fn measured_phase(&self, metric: Metric) -> Option<Bottleneck> {
        let measured = &self.predictor.run.answer;
        let first_to_fail = measured.slo_load.as_ref()?.objectives.first()?.objective;
        let is_alike = self.has_measured_requests()
            && matches!(first_to_fail, Objective::Latency { metric: failed, .. } if failed == metric);
        measured
            .bottleneck
            .filter(|cause| is_alike && matches!(cause, Bottleneck::Prefill | Bottleneck::Decode))
    }
}
