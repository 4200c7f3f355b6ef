//! Plays requests through a model of an engine, from an empty server.

mod frontend;
mod replica;
mod slots;

use self::frontend::Frontend;
use self::slots::Slots;
use super::request::{Latency, Request};
use crate::log::model::{Costs, EngineModel, QueueLimit, Scheduling};

/// Which requests a replay refuses.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Refusals {
    /// The replay refuses the requests that the real server refused.
    AsMeasured,
    /// The replay refuses by the model's limit on its queue.
    ByModel,
}

impl Refusals {
    /// Whether `request` is refused by a server that has this many requests `waiting` for a first token and `in_flight`.
    fn apply(self, engine: &EngineModel, request: &Request, waiting: usize, in_flight: usize) -> bool {
        match (self, engine.queue_limit) {
            (Self::AsMeasured, _) => request.was_refused,
            (Self::ByModel, None) => false,
            (Self::ByModel, Some(QueueLimit::InFlight(most))) => in_flight >= most as usize,
            (Self::ByModel, Some(QueueLimit::Waiting(most))) => waiting >= most as usize,
        }
    }
}

impl EngineModel {
    /// The same engine, with all its work taking `factor` times as long.
    pub(crate) fn slowed(&self, factor: f64) -> Self {
        let costs = Costs {
            pass_ms: self.costs.pass_ms * factor,
            sequence_ms: self.costs.sequence_ms * factor,
            context_token_ms: self.costs.context_token_ms * factor,
            context_bend_ms: self.costs.context_bend_ms * factor,
            prefill_pass_ms: self.costs.prefill_pass_ms * factor,
            prompt_ms: self.costs.prompt_ms * factor,
            prompt_token_ms: self.costs.prompt_token_ms * factor,
            attention_pair_ms: self.costs.attention_pair_ms * factor,
            overhead_ms: self.costs.overhead_ms * factor,
        };
        Self { costs, ..*self }
    }

    /// The time to process a request's prompt by itself, outside a batch.
    fn prefill_alone_ms(&self, request: &Request) -> f64 {
        let (input, skipped, costs) = (f64::from(request.input), request.skipped(self), &self.costs);
        let per_token = costs.prompt_token_ms + costs.attention_pair_ms * (input + skipped) / 2.0;
        (costs.prefill_pass_ms + costs.prompt_ms + (input - skipped) * per_token).max(0.0)
    }
}

/// A model of one server, which is given requests in the order of their arrival. It writes each request's latencies to
/// that request's index in `latencies`.
trait Server {
    /// The requests in flight at `at_ms`.
    fn in_flight(&mut self, at_ms: f64, latencies: &mut [Latency]) -> usize;
    /// Takes or refuses the request at `index`, which arrives at `at_ms`.
    fn submit(&mut self, index: usize, at_ms: f64, latencies: &mut [Latency]);
    /// Serves the requests that are left.
    fn finish(&mut self, latencies: &mut [Latency]);
}

/// The index of the server or replica with the least `load`. Among equals, it is the first from `turn` on.
fn least_loaded(count: usize, turn: usize, mut load: impl FnMut(usize) -> usize) -> usize {
    (turn..turn + count).map(|turn| turn % count).min_by_key(|&nth| load(nth)).unwrap_or(0)
}

/// The latencies of `requests` on `engine`. Each request arrives at its `at_ms` times `stretch`.
pub(super) fn replay(
    engine: &EngineModel,
    requests: &[Request],
    stretch: f64,
    refusals: Refusals,
) -> Vec<Latency> {
    replay_pool(engine, 1, requests, stretch, refusals)
}

/// Like [`replay`], on so many `servers` behind a balancer that picks the one with the fewest requests in flight.
pub(super) fn replay_pool(
    engine: &EngineModel,
    servers: usize,
    requests: &[Request],
    stretch: f64,
    refusals: Refusals,
) -> Vec<Latency> {
    if engine.scheduling == Scheduling::Slots {
        let pool = (0..servers).map(|_| Slots::new(engine, requests, refusals, servers > 1));
        balance(pool.collect(), requests, stretch)
    } else {
        let pool = (0..servers).map(|_| Frontend::new(engine, requests, stretch, refusals));
        balance(pool.collect(), requests, stretch)
    }
}

fn balance(mut servers: Vec<impl Server>, requests: &[Request], stretch: f64) -> Vec<Latency> {
    let mut latencies = vec![Latency::REFUSED; requests.len()];
    for (index, request) in requests.iter().enumerate() {
        let at_ms = request.at_ms * stretch;
        let chosen = match servers.len() {
            1 => 0,
            count => least_loaded(count, index, |nth| servers[nth].in_flight(at_ms, &mut latencies)),
        };
        servers[chosen].submit(index, at_ms, &mut latencies);
    }
    servers.iter_mut().for_each(|server| server.finish(&mut latencies));
    latencies
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use crate::log::model::Routing;

    /// An engine whose pass takes 10 ms, plus 1 ms for each running reply and 0.1 ms for each token beside a prompt.
    pub fn engine(scheduling: Scheduling) -> EngineModel {
        EngineModel {
            scheduling,
            replicas: 1,
            routing: Routing::RoundRobin,
            max_sequences: None,
            kv_tokens: None,
            preempts: false,
            queue_limit: None,
            token_budget: 1e6,
            lookahead: 0.0,
            full_context: 1e6,
            has_pass_per_chunk: false,
            caches_prefixes: true,
            costs: Costs { pass_ms: 10.0, sequence_ms: 1.0, prompt_token_ms: 0.1, ..Costs::default() },
        }
    }

    pub fn request(at_ms: f64, input: u32, output: u32) -> Request {
        Request { at_ms, input, cached: 0, output, chunks: output, class: 0, was_refused: false }
    }

    fn ttfts(engine: EngineModel, requests: &[Request]) -> Vec<f32> {
        replay(&engine, requests, 1.0, Refusals::ByModel).iter().map(|latency| latency.ttft.round()).collect()
    }

    #[test]
    fn a_request_alone_takes_one_prefill_pass_and_then_a_pass_for_each_token() {
        let latencies =
            replay(&engine(Scheduling::ChunkedPrefill), &[request(0.0, 100, 5)], 1.0, Refusals::ByModel);
        assert_eq!(latencies, [Latency { ttft: 20.0, tpot: 11.0, stall: 11.0, e2el: 64.0 }]);
    }

    #[test]
    fn a_prompt_stalls_a_running_reply_for_one_chunk_or_for_its_whole_prefill_or_not_at_all() {
        let stall = |scheduling| {
            let engine = EngineModel { token_budget: 501.0, ..engine(scheduling) };
            let requests = [request(0.0, 10, 100), request(30.0, 1000, 1)];
            replay(&engine, &requests, 1.0, Refusals::ByModel)[0].stall.round()
        };
        let kinds = [Scheduling::ChunkedPrefill, Scheduling::PrefillFirst, Scheduling::PrefillApart];
        assert_eq!(kinds.map(stall), [61.0, 131.0, 11.0]);
    }

    #[test]
    fn a_request_waits_for_a_free_sequence_or_for_kv_memory() {
        let (plain, requests) = (engine(Scheduling::ChunkedPrefill), [request(0.0, 100, 5); 2]);
        assert_eq!(ttfts(plain, &requests), [30.0, 30.0]);
        assert_eq!(ttfts(EngineModel { max_sequences: Some(1), ..plain }, &requests), [20.0, 84.0]);
        assert_eq!(ttfts(EngineModel { kv_tokens: Some(150.0), ..plain }, &requests), [20.0, 84.0]);
    }

    #[test]
    fn a_preempted_request_stalls_until_the_other_has_ended() {
        let engine =
            EngineModel { kv_tokens: Some(250.0), preempts: true, ..engine(Scheduling::ChunkedPrefill) };
        let latencies = replay(&engine, &[request(0.0, 100, 101); 2], 1.0, Refusals::ByModel);
        // Both run for 25 passes. The first then needs 75 more, and the second must process its 126 tokens again.
        assert_eq!(
            [latencies[0].stall, latencies[1].stall].map(f32::round),
            [12.0, (75.0 * 11.0 + 22.6_f32).round()]
        );
    }

    #[test]
    fn a_full_queue_refuses_a_request() {
        for scheduling in [Scheduling::ChunkedPrefill, Scheduling::Slots] {
            let engine = EngineModel { queue_limit: Some(QueueLimit::InFlight(2)), ..engine(scheduling) };
            let ttfts = ttfts(engine, &[0.0, 1.0, 2.0, 500.0].map(|at| request(at, 100, 5)));
            assert_eq!(
                ttfts.iter().map(|ttft| ttft.is_infinite()).collect::<Vec<_>>(),
                [false, false, true, false]
            );
        }
    }

    #[test]
    fn the_least_loaded_replica_gets_a_request_that_would_wait_its_turn() {
        let two = EngineModel { replicas: 2, max_sequences: Some(1), ..engine(Scheduling::ChunkedPrefill) };
        let requests = [request(0.0, 100, 50), request(1.0, 100, 1), request(100.0, 100, 1)];
        assert_eq!(ttfts(two, &requests)[2], 479.0);
        assert_eq!(ttfts(EngineModel { routing: Routing::LeastLoaded, ..two }, &requests)[2], 20.0);
    }

    #[test]
    fn a_cached_prefix_is_not_prefilled() {
        let (caching, shared) =
            (engine(Scheduling::ChunkedPrefill), Request { cached: 900, ..request(0.0, 1000, 1) });
        assert_eq!(ttfts(caching, &[shared]), [20.0]);
        assert_eq!(ttfts(EngineModel { caches_prefixes: false, ..caching }, &[shared]), [110.0]);
    }
}
