//! One replica of an engine with continuous batching. It jumps over the passes in which no request starts or ends, so
//! a replay costs about the same for long replies as for short ones.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use crate::log::model::{EngineModel, Scheduling};
use crate::model::request::{Latency, Request};

/// A request that has had its first token.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Running {
    /// The count of decode passes at which the reply ends.
    last_pass: u64,
    /// The count of decode passes at which the request was admitted, or admitted again.
    first_pass: u64,
    index: usize,
}

/// A request that is not running.
#[derive(Debug, Clone, Copy)]
struct Queued {
    index: usize,
    /// When the request can be scheduled. For a preempted one, that is when it had its last token.
    ready_ms: f64,
    /// The decode passes that a preempted request will have behind it, once its tokens have been processed again.
    resumes_at: Option<u32>,
}

/// The prompts that one pass works on.
#[derive(Debug, Default)]
struct Prefill {
    tokens: f64,
    attention_pairs: f64,
    /// The number of requests, from the front of the queue, whose prompt the pass finishes.
    finished: usize,
}

pub(super) struct Replica<'a> {
    engine: &'a EngineModel,
    requests: &'a [Request],
    stretch: f64,
    /// When the last pass ended.
    clock_ms: f64,
    last_pass_ms: f64,
    decode_passes: u64,
    /// When the last decode pass ended, or when replies began to run after a time without any.
    last_decode_ms: f64,
    queue: VecDeque<Queued>,
    /// The tokens of the queue's first prompt that earlier passes have processed.
    prefilled: f64,
    running: BinaryHeap<Reverse<Running>>,
    /// The tokens of the running requests, and how many each decode pass adds to them.
    context: f64,
    context_growth: f64,
    /// The part of `context` that is shared prefixes, which take no memory of their own.
    shared: f64,
    /// The numbers of requests that got their first token, and that ended, in the last pass.
    just_started: usize,
    just_ended: usize,
    /// Gaps between tokens, each with the count of decode passes at its end. Each gap is longer than all later ones, so
    /// the first that follows a pass is the longest since that pass.
    longest_gaps: Vec<(u64, f32)>,
}

impl<'a> Replica<'a> {
    pub fn new(engine: &'a EngineModel, requests: &'a [Request], stretch: f64) -> Self {
        Self {
            engine,
            requests,
            stretch,
            clock_ms: 0.0,
            last_pass_ms: 0.0,
            decode_passes: 0,
            last_decode_ms: 0.0,
            queue: VecDeque::new(),
            prefilled: 0.0,
            running: BinaryHeap::new(),
            context: 0.0,
            context_growth: 0.0,
            shared: 0.0,
            just_started: 0,
            just_ended: 0,
            longest_gaps: Vec::new(),
        }
    }

    /// The requests without a first token at `now_ms`, to which the replica must have been advanced.
    pub fn waiting(&self, now_ms: f64) -> usize {
        self.queue.len() + if self.clock_ms > now_ms { self.just_started } else { 0 }
    }

    /// The requests in flight at `now_ms`, to which the replica must have been advanced.
    pub fn in_flight(&self, now_ms: f64) -> usize {
        self.queue.len() + self.running.len() + if self.clock_ms > now_ms { self.just_ended } else { 0 }
    }

    pub fn enqueue(&mut self, index: usize, ready_ms: f64) {
        let later = self.queue.iter().rev().take_while(|other| other.ready_ms > ready_ms).count();
        self.queue.insert(self.queue.len() - later, Queued { index, ready_ms, resumes_at: None });
    }

    /// Runs every pass that starts before `until_ms`, and fills in the `latencies` of the requests that start or end.
    pub fn advance(&mut self, until_ms: f64, latencies: &mut [Latency]) {
        while self.clock_ms < until_ms {
            if self.running.is_empty() {
                let Some(next) = self.queue.front().filter(|next| next.ready_ms < until_ms) else { return };
                (self.clock_ms, self.last_pass_ms) = (self.clock_ms.max(next.ready_ms), 0.0);
            }
            self.preempt(latencies);
            let (prefill, next_ready_ms) = self.schedule();
            self.run(&prefill, next_ready_ms.min(until_ms));
            self.start_replies(prefill.finished, latencies);
            self.end_replies(latencies);
        }
    }

    /// The tokens by which the running replies can grow before one must be preempted.
    fn free_tokens(&self) -> f64 {
        let size = self.engine.kv_tokens.filter(|_| self.engine.preempts && self.running.len() > 1);
        size.map_or(f64::INFINITY, |size| size - (self.context - self.shared))
    }

    /// Sends the requests that were admitted last back to the queue, until the others can take another pass.
    fn preempt(&mut self, latencies: &mut [Latency]) {
        while self.free_tokens() < self.context_growth {
            let all = self.running.iter().map(|&Reverse(running)| running);
            let Some(newest) = all.max_by_key(|running| (running.first_pass, running.index)) else { return };
            self.running.retain(|Reverse(running)| running.index != newest.index);
            let passes_done = self.release(newest, latencies);
            let (index, ready_ms) = (newest.index, self.last_decode_ms);
            self.queue.push_front(Queued { index, ready_ms, resumes_at: Some(passes_done + 1) });
            self.prefilled = 0.0;
        }
    }

    /// Chooses the prompts of the next pass. Also returns when the next request that is not ready yet will be.
    fn schedule(&mut self) -> (Prefill, f64) {
        let (engine, mut prefill) = (self.engine, Prefill::default());
        let is_apart = engine.scheduling == Scheduling::PrefillApart;
        let decided_ms = self.clock_ms - if is_apart { 0.0 } else { engine.lookahead * self.last_pass_ms };
        let for_replies =
            if engine.scheduling == Scheduling::ChunkedPrefill { self.running.len() } else { 0 };
        let mut budget = (engine.token_budget - for_replies as f64).max(EngineModel::MIN_TOKEN_BUDGET);
        let mut memory = self.context - self.shared;
        for &Queued { index, ready_ms, resumes_at } in &self.queue {
            let (request, sequences) = (&self.requests[index], self.running.len() + prefill.finished);
            let skipped = request.skipped(engine);
            let tokens = self.tokens_of(request, resumes_at.unwrap_or(0)) - skipped;
            memory += tokens;
            let has_begun = self.prefilled > 0.0;
            let lacks_memory = engine.kv_tokens.is_some_and(|size| memory + self.context_growth > size)
                && sequences > 0
                && !has_begun;
            if lacks_memory || engine.max_sequences.is_some_and(|most| sequences >= most as usize) {
                break;
            }
            if ready_ms > decided_ms && !has_begun {
                return (prefill, ready_ms);
            }
            if !is_apart {
                let (left, done) = (tokens - self.prefilled, skipped + self.prefilled);
                let taken = left.min(budget);
                prefill.tokens += taken;
                prefill.attention_pairs += taken * (done + taken / 2.0);
                if left > budget {
                    self.prefilled += taken;
                    break;
                }
                (budget, self.prefilled) = (budget - taken, 0.0);
            }
            prefill.finished += 1;
        }
        (prefill, f64::INFINITY)
    }

    /// Runs one pass. If that only decodes, also runs those after it, until a reply ends or `until_ms` has passed.
    fn run(&mut self, prefill: &Prefill, until_ms: f64) {
        let (engine, costs) = (self.engine, &self.engine.costs);
        let stops_replies = engine.scheduling == Scheduling::PrefillFirst && prefill.tokens > 0.0;
        let decoding = if stops_replies { 0.0 } else { self.running.len() as f64 };
        let fill = (self.context / engine.full_context).min(1.0);
        let per_context_token = costs.context_token_ms + costs.context_bend_ms * (1.0 - fill);
        let mut pass_ms = costs.pass_ms;
        if decoding > 0.0 {
            pass_ms += costs.sequence_ms * decoding + per_context_token * self.context;
        }
        if prefill.tokens > 0.0 {
            let per_token_ms = costs.prompt_token_ms * (prefill.tokens + decoding);
            let per_prompt_ms = costs.prompt_ms * prefill.finished as f64;
            pass_ms += (costs.prefill_pass_ms + per_prompt_ms + per_token_ms).max(0.0)
                + costs.attention_pair_ms * prefill.attention_pairs;
        }
        let mut passes = 1;
        if let Some(Reverse(next)) =
            self.running.peek().filter(|_| prefill.tokens == 0.0 && prefill.finished == 0)
        {
            // Each pass is `growth_ms` longer than the one before, because the context grows.
            let bend = if fill < 1.0 { costs.context_bend_ms * fill } else { 0.0 };
            let growth_ms = (per_context_token - bend).max(0.0) * self.context_growth;
            let (to_next_end, time_ms) = (next.last_pass - self.decode_passes, until_ms - self.clock_ms);
            let roughly = (time_ms / pass_ms).clamp(1.0, to_next_end as f64);
            let by_time = time_ms / (pass_ms + growth_ms * (roughly - 1.0) / 2.0) + 1.0;
            let by_memory = self.free_tokens() / self.context_growth;
            passes = (by_time.min(by_memory) as u64).clamp(1, to_next_end);
            pass_ms += growth_ms * (passes - 1) as f64 / 2.0;
        }
        if decoding > 0.0 {
            self.note_gap(self.decode_passes + 1, self.clock_ms + pass_ms - self.last_decode_ms);
            self.decode_passes += passes;
            self.note_gap(self.decode_passes, pass_ms);
            self.context += self.context_growth * passes as f64;
        }
        (self.clock_ms, self.last_pass_ms) = (self.clock_ms + pass_ms * passes as f64, pass_ms);
        if decoding > 0.0 || self.running.is_empty() {
            self.last_decode_ms = self.clock_ms;
        }
    }

    fn note_gap(&mut self, decode_passes: u64, gap_ms: f64) {
        while self.longest_gaps.pop_if(|&mut (_, earlier)| earlier <= gap_ms as f32).is_some() {}
        self.longest_gaps.push((decode_passes, gap_ms as f32));
    }

    /// The tokens that one decode pass adds to a request.
    fn growth_of(&self, request: &Request) -> f64 {
        match self.engine.has_pass_per_chunk {
            true => f64::from(request.output - 1) / f64::from(request.chunks.max(2) - 1),
            false => 1.0,
        }
    }

    /// The time from a request's arrival to the end of the last pass, as the client sees it.
    fn age_ms(&self, request: &Request) -> f64 {
        self.clock_ms - request.at_ms * self.stretch + self.engine.costs.overhead_ms
    }

    /// The tokens of a request's prompt, and of its reply after so many decode `passes`.
    fn tokens_of(&self, request: &Request, passes: u32) -> f64 {
        f64::from(request.input) + if passes > 0 { self.growth_of(request) * f64::from(passes) } else { 0.0 }
    }

    fn start_replies(&mut self, count: usize, latencies: &mut [Latency]) {
        self.just_started = count;
        for _ in 0..count {
            let Some(Queued { index, ready_ms, resumes_at }) = self.queue.pop_front() else { break };
            let (request, latency) = (&self.requests[index], &mut latencies[index]);
            match resumes_at {
                None => (latency.ttft, latency.stall) = (self.age_ms(request) as f32, 0.0),
                Some(_) => latency.stall = latency.stall.max((self.clock_ms - ready_ms) as f32),
            }
            let (passes_done, first_pass) = (resumes_at.unwrap_or(0), self.decode_passes);
            let last_pass = first_pass + u64::from(request.decode_passes(self.engine) - passes_done);
            self.running.push(Reverse(Running { last_pass, first_pass, index }));
            self.context += self.tokens_of(request, passes_done);
            self.shared += request.skipped(self.engine);
            self.context_growth += self.growth_of(request);
        }
    }

    fn end_replies(&mut self, latencies: &mut [Latency]) {
        self.just_ended = 0;
        while let Some(&Reverse(running)) = self.running.peek()
            && running.last_pass <= self.decode_passes
        {
            self.running.pop();
            self.release(running, latencies);
            let (request, latency) = (&self.requests[running.index], &mut latencies[running.index]);
            let e2el = self.age_ms(request);
            latency.e2el = e2el as f32;
            latency.tpot = ((e2el - f64::from(latency.ttft)).max(0.0) / request.later_tokens()) as f32;
            self.just_ended += 1;
        }
    }

    /// Frees the memory of a request that has stopped running, and notes its longest gap. Returns its decode passes so far.
    fn release(
        &mut self,
        Running { last_pass, first_pass, index }: Running,
        latencies: &mut [Latency],
    ) -> u32 {
        let (request, stall) = (&self.requests[index], &mut latencies[index].stall);
        let since_first = self.longest_gaps.partition_point(|&(pass, _)| pass <= first_pass);
        *stall = self.longest_gaps.get(since_first).map_or(*stall, |&(_, gap_ms)| gap_ms.max(*stall));
        let passes_done = request.decode_passes(self.engine) - (last_pass - self.decode_passes) as u32;
        self.context -= self.tokens_of(request, passes_done);
        self.shared -= request.skipped(self.engine);
        self.context_growth -= self.growth_of(request);
        passes_done
    }
}
