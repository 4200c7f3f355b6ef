//! The scheduler of [`Speed::Gpu`](super::Speed::Gpu): a frontend that spreads requests over replicas.

use std::time::Duration;

use loadline_shared::base::units::Time;
use loadline_shared::load::workload::Turn;

use super::gpu::{Balancer, Gpu, Prefill, Work};
use super::quirks::QuirkState;
use super::replica::{Job, Replica};
use super::{Model, Refusal, Scheduler, Token};

/// The frontend takes from one to two times this long for a request, besides tokenizing its prompt.
const FRONTEND: Duration = Duration::from_micros(1500);
const TOKENIZE_PER_TOKEN: Duration = Duration::from_micros(2);
/// The time to send the KV cache of one token from a prefill worker to the replica.
const TRANSFER_PER_TOKEN: Duration = Duration::from_micros(8);
/// The lowest chance that a request's drafted tokens are accepted, and the range above it.
const ACCEPTANCE: (f64, f64) = (0.55, 0.25);

#[derive(Debug)]
pub(super) struct Replicas {
    model: Model,
    gpu: Gpu,
    quirks: QuirkState,
    replicas: Vec<Replica>,
    /// When each worker of [`Prefill::Apart`] is next free.
    prefill_workers: Vec<Time>,
    submitted: usize,
}

impl Replicas {
    pub fn new(model: Model, gpu: Gpu) -> Self {
        let workers = if let Prefill::Apart(workers) = gpu.prefill { workers } else { 0 };
        Self {
            model,
            gpu,
            quirks: QuirkState::new(model.quirks),
            replicas: (0..gpu.replicas).map(|_| Replica::new(model, gpu)).collect(),
            prefill_workers: vec![Time::ZERO; workers],
            submitted: 0,
        }
    }

    /// The index of the replica that gets the next request.
    fn route(&self) -> usize {
        let count = self.replicas.len();
        let in_turn = (self.submitted..self.submitted + count).map(|turn| turn % count);
        let load = |&index: &usize| match self.gpu.balancer {
            Balancer::RoundRobin => 0,
            Balancer::LeastLoaded => self.replicas[index].waiting.len() + self.replicas[index].running.len(),
        };
        in_turn.min_by_key(load).unwrap_or(0)
    }

    /// Has a prefill worker, if there are any, process all of the job's prompt but its last token.
    fn prefill_apart(&mut self, job: &mut Job) {
        let Some(worker) = self.submitted.checked_rem(self.prefill_workers.len()) else { return };
        let tokens = job.to_prefill;
        let work = Work { prompt_tokens: tokens, pairs: f64::from(tokens).powi(2) / 2.0, ..Work::default() };
        let seconds = self.gpu.pass_seconds(work, self.model.per_prompt_token.as_secs_f64());
        let starts = job.ready.max(self.prefill_workers[worker]);
        self.prefill_workers[worker] =
            starts + self.quirks.vary(job.ready, Duration::from_secs_f64(seconds), 0.0);
        job.ready = self.prefill_workers[worker] + TRANSFER_PER_TOKEN * tokens;
        (job.held, job.to_prefill) = (tokens - 1, 1);
    }
}

impl Scheduler for Replicas {
    fn submit(&mut self, now: Time, request: u64, turn: Turn) -> Result<(), Refusal> {
        self.submitted += 1;
        let index = self.route();
        let (replica, Model { slots, max_queue, .. }) = (&self.replicas[index], self.model);
        let has_free_slot = replica.running.len() + replica.waiting.len() < slots.unwrap_or(usize::MAX);
        if !has_free_slot && max_queue.is_some_and(|most| replica.waiting.len() >= most) {
            return Err(Refusal::QueueFull);
        }
        if !self.quirks.allows(now, turn.tokens()) {
            return Err(Refusal::RateLimit);
        }
        let frontend = FRONTEND.mul_f64(1.0 + self.quirks.uniform()) + TOKENIZE_PER_TOKEN * turn.input_tokens;
        let mut job = Job {
            request,
            ready: now + frontend,
            to_prefill: turn.input_tokens.max(1),
            held: 0,
            left: turn.output_tokens.max(1),
            acceptance: ACCEPTANCE.0 + ACCEPTANCE.1 * self.quirks.uniform(),
            admitted: None,
            has_output: false,
            scheduled: 0,
        };
        self.prefill_apart(&mut job);
        let waiting = &mut self.replicas[index].waiting;
        let later = waiting.iter().rev().take_while(|other| other.ready > job.ready).count();
        waiting.insert(waiting.len() - later, job);
        Ok(())
    }

    fn cancel(&mut self, _: Time, request: u64) {
        for replica in &mut self.replicas {
            replica.waiting.retain(|job| job.request != request);
            replica.running.retain(|job| job.request != request);
        }
    }

    fn next_at(&self) -> Option<Time> {
        self.replicas.iter().filter_map(Replica::next_at).min()
    }

    fn advance(&mut self, now: Time, emitted: &mut Vec<Token>) {
        loop {
            let due = self.replicas.iter_mut().filter_map(|replica| Some((replica.next_at()?, replica)));
            let Some((at, replica)) = due.min_by_key(|(at, _)| *at).filter(|(at, _)| *at <= now) else {
                return;
            };
            replica.step(at, now, &mut self.quirks, emitted);
        }
    }

    fn waiting(&self) -> usize {
        self.replicas.iter().map(|replica| replica.waiting.len()).sum()
    }

    fn running(&self) -> usize {
        self.replicas.iter().map(|replica| replica.running.len()).sum()
    }

    fn skip_middle_tokens(&mut self) {
        self.replicas.iter_mut().for_each(|replica| replica.skips_middle_tokens = true);
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Engine, Speed};
    use super::*;

    /// The tokens of requests that all arrive at once, each with a prompt and a reply of these lengths.
    fn tokens(gpu: Gpu, requests: &[(u32, u32)]) -> Vec<Token> {
        let (mut engine, mut emitted) =
            (Engine::new(Model { speed: Speed::Gpu(gpu), ..Model::GPU }), Vec::new());
        for (&(input_tokens, output_tokens), request) in requests.iter().zip(0..) {
            engine.submit(Time::ZERO, request, Turn { input_tokens, output_tokens }).unwrap();
        }
        engine.advance(Time::from_secs(1000), &mut emitted);
        emitted
    }

    fn times_of(tokens: &[Token], request: u64) -> Vec<Time> {
        tokens.iter().filter(|token| token.request == request).map(|token| token.at).collect()
    }

    fn longest_gap(tokens: &[Token], request: u64) -> Duration {
        times_of(tokens, request).windows(2).map(|pair| pair[1] - pair[0]).max().unwrap()
    }

    #[test]
    fn a_longer_prompt_has_a_later_first_token() {
        let [short, long] = [1000, 4000].map(|prompt| tokens(Gpu::LARGE, &[(prompt, 1)])[0].at);
        assert!((3.5..4.5).contains(&long.div_duration_f64(short)), "{short:?}, {long:?}");
    }

    #[test]
    fn chunked_prefill_stalls_a_reply_for_less_time_than_prefill_first() {
        let [chunked, first] = [Prefill::Chunked, Prefill::First]
            .map(|prefill| longest_gap(&tokens(Gpu { prefill, ..Gpu::LARGE }, &[(10, 50), (8000, 1)]), 0));
        assert!(first > chunked * 3, "{chunked:?}, {first:?}");
    }

    #[test]
    fn a_full_kv_cache_preempts_the_newest_request_and_loses_none_of_its_tokens() {
        let tokens = tokens(Gpu { kv_tokens: Some(500), ..Gpu::LARGE }, &[(100, 300), (110, 300)]);
        let ends_first = tokens.iter().find(|token| token.last).unwrap().request;
        assert!(longest_gap(&tokens, 1 - ends_first) > longest_gap(&tokens, ends_first) * 20);
        assert_eq!([0, 1].map(|request| times_of(&tokens, request).len()), [300, 300]);
    }

    #[test]
    fn two_replicas_halve_the_time_of_many_prompts() {
        let [one, two] = [1, 2]
            .map(|replicas| tokens(Gpu { replicas, ..Gpu::LARGE }, &[(2000, 1); 40]).last().unwrap().at);
        assert!((1.9..2.1).contains(&one.div_duration_f64(two)), "{one:?}, {two:?}");
    }

    #[test]
    fn speculative_decoding_sends_a_whole_reply_in_fewer_chunks() {
        let tokens = tokens(Gpu { drafts: 3, ..Gpu::LARGE }, &[(100, 200)]);
        assert_eq!(tokens.iter().map(|token| token.count).sum::<u32>(), 200);
        assert!(tokens.len() < 130, "{}", tokens.len());
    }

    #[test]
    fn skipping_the_middle_tokens_leaves_the_end_of_each_reply_in_place() {
        let ends = [Engine::new(Model::GPU), Engine::without_middle_tokens(Model::GPU)].map(|mut engine| {
            let mut emitted = Vec::new();
            for request in 0..20 {
                let now = Duration::from_millis(300 * request);
                engine.advance(now, &mut emitted);
                engine.submit(now, request, Turn { input_tokens: 1000, output_tokens: 200 }).unwrap();
            }
            engine.advance(Time::from_secs(1000), &mut emitted);
            emitted.into_iter().filter(|token| token.last).map(|token| token.at).collect::<Vec<Time>>()
        });
        assert_eq!(ends[1].len(), 20);
        assert!(
            ends[0].iter().zip(&ends[1]).all(|(a, b)| a.abs_diff(*b) < Duration::from_micros(10)),
            "{ends:?}"
        );
    }
}
