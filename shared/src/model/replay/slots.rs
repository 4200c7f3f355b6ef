//! The replay of an engine with fixed slots, whose requests do not slow each other.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{Refusals, Server};
use crate::log::model::EngineModel;
use crate::model::request::{Latency, Request};

/// Times that lie ahead, with the earliest first. They are never negative, so their bits sort as the times do.
#[derive(Default)]
struct Times(BinaryHeap<Reverse<u64>>);

impl Times {
    fn push(&mut self, ms: f64) {
        self.0.push(Reverse(ms.max(0.0).to_bits()));
    }

    fn pop(&mut self) -> Option<f64> {
        self.0.pop().map(|Reverse(bits)| f64::from_bits(bits))
    }

    /// Forgets the times up to `now_ms`, and returns the number of later ones.
    fn count_after(&mut self, now_ms: f64) -> usize {
        while self.0.peek().is_some_and(|&Reverse(bits)| f64::from_bits(bits) <= now_ms) {
            self.0.pop();
        }
        self.0.len()
    }
}

pub(super) struct Slots<'a> {
    engine: &'a EngineModel,
    requests: &'a [Request],
    refusals: Refusals,
    slots_free: Times,
    /// Whether `first_tokens` and `ends` are kept. Only a limit on the queue and a balancer need them.
    counts_requests: bool,
    first_tokens: Times,
    ends: Times,
}

impl<'a> Slots<'a> {
    pub fn new(
        engine: &'a EngineModel,
        requests: &'a [Request],
        refusals: Refusals,
        has_balancer: bool,
    ) -> Self {
        Self {
            engine,
            requests,
            refusals,
            slots_free: Times::default(),
            counts_requests: has_balancer || engine.queue_limit.is_some(),
            first_tokens: Times::default(),
            ends: Times::default(),
        }
    }
}

impl Server for Slots<'_> {
    fn in_flight(&mut self, at_ms: f64, _: &mut [Latency]) -> usize {
        self.ends.count_after(at_ms)
    }

    fn submit(&mut self, index: usize, at_ms: f64, latencies: &mut [Latency]) {
        let (engine, costs, request) = (self.engine, &self.engine.costs, &self.requests[index]);
        if self.refusals.apply(
            engine,
            request,
            self.first_tokens.count_after(at_ms),
            self.ends.count_after(at_ms),
        ) {
            return;
        }
        let is_full = self.slots_free.count_after(at_ms) >= engine.max_sequences.unwrap_or(u32::MAX) as usize;
        let starts_ms = if is_full { self.slots_free.pop().unwrap_or(at_ms) } else { at_ms };
        let first_ms = starts_ms + engine.prefill_alone_ms(request);
        let context = f64::from(request.input) + f64::from(request.output) / 2.0;
        let pass_ms = costs.pass_ms + costs.context_token_ms * context;
        let decode_ms = pass_ms * f64::from(request.decode_passes(engine));
        self.slots_free.push(first_ms + decode_ms);
        if self.counts_requests {
            self.first_tokens.push(first_ms);
            self.ends.push(first_ms + decode_ms);
        }
        let ttft = first_ms - at_ms + costs.overhead_ms;
        latencies[index] = Latency {
            ttft: ttft as f32,
            tpot: (decode_ms / request.later_tokens()) as f32,
            stall: pass_ms.min(decode_ms) as f32,
            e2el: (ttft + decode_ms) as f32,
        };
    }

    fn finish(&mut self, _: &mut [Latency]) {}
}
