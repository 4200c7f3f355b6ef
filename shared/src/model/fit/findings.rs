//! Picks out the properties of the best model that the measurements tell apart from others.

use super::baseline::Baseline;
use super::least_squares::Candidate;
use super::ranking::rivals;
use crate::log::model::{EngineModel, Findings, QueueLimit, Scheduling};
use crate::model::segment::Segment;

/// A limit is real if the mean TTFT of the full server would fall to this share without it.
const RELIEF: f64 = 0.6;
/// How prompts are scheduled shows only if a prompt takes at least this share of an unloaded pass.
const VISIBLE_PREFILL: f64 = 0.25;

/// What `candidates` show together. The best must be first, and `full` must be traffic that filled the server.
pub(in crate::model) fn findings(candidates: &[Candidate], baseline: &Baseline, full: &Segment) -> Findings {
    let Some(&Candidate { engine: best, .. }) = candidates.first() else { return Findings::default() };
    let all_agree = |property: &dyn Fn(&EngineModel) -> u32| {
        rivals(candidates).all(|other| property(&other.engine) == property(&best))
    };
    let mean_ttft = |engine: &EngineModel| -> f32 {
        full.replayed(engine).iter().filter(|latency| !latency.is_refused()).map(|latency| latency.ttft).sum()
    };
    let unlimited = EngineModel { max_sequences: None, kv_tokens: None, ..best };
    let knows_limit = f64::from(mean_ttft(&unlimited) / mean_ttft(&best)) <= RELIEF
        && all_agree(&|engine| engine.max_sequences.unwrap_or(0) * engine.decoders());
    let decoders = best.decoders();
    let knows_replicas = all_agree(&EngineModel::decoders);
    let knows_routing = knows_replicas && decoders > 1 && all_agree(&|engine| engine.routing as u32);
    let (refuses_at_in_flight, refuses_at_waiting) = match best.queue_limit {
        Some(QueueLimit::InFlight(count)) => (Some(count), None),
        Some(QueueLimit::Waiting(count)) => (None, Some(count)),
        None => (None, None),
    };
    let shows_scheduling = best.scheduling == Scheduling::Slots
        || baseline.prefill_ms(&best.costs) >= baseline.unloaded_pass_ms * VISIBLE_PREFILL;
    Findings {
        // Only one kind of scheduling is tried with several replicas, so the fit cannot tell theirs.
        scheduling: (decoders == 1 && shows_scheduling && all_agree(&|engine| engine.scheduling as u32))
            .then_some(best.scheduling),
        // Slots do not affect each other, so it makes no difference how many replicas they are in.
        replicas: (knows_replicas && best.scheduling != Scheduling::Slots).then_some(decoders),
        routing: knows_routing.then_some(best.routing),
        max_sequences: best.max_sequences.filter(|_| knows_limit).map(|most| most * decoders),
        kv_tokens: best
            .kv_tokens
            .filter(|_| knows_limit && baseline.can_tell_kv_from_cap)
            .map(|tokens| tokens as u64 * u64::from(decoders)),
        refuses_at_in_flight,
        refuses_at_waiting,
        tokens_per_chunk: baseline.has_pass_per_chunk().then_some(baseline.tokens_per_chunk),
    }
}
