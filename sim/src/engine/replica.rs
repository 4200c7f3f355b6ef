//! One replica of a simulated GPU server: continuous batching within a token budget and a KV cache.

use std::collections::VecDeque;
use std::time::Duration;

use loadline_shared::base::units::Time;

use super::gpu::{Gpu, Prefill, Work};
use super::quirks::QuirkState;
use super::{Model, Token};

/// The most decode passes that are taken together when their tokens need not be emitted.
const MAX_MERGED_PASSES: u32 = 32;

/// A request in a replica.
#[derive(Debug, Clone, Copy)]
pub(super) struct Job {
    pub request: u64,
    /// When the frontend hands the request to the scheduler.
    pub ready: Time,
    /// The prompt tokens that are still to be processed. After a preemption they include the reply so far.
    pub to_prefill: u32,
    /// The tokens that the request holds in the KV cache.
    pub held: u32,
    /// The output tokens that are still to come.
    pub left: u32,
    /// The chance that a drafted token is accepted.
    pub acceptance: f64,
    /// When the request first left the queue.
    pub admitted: Option<Time>,
    pub has_output: bool,
    /// The prompt tokens in the pass that is under way.
    pub scheduled: u32,
}

impl Job {
    fn size(&self) -> u64 {
        u64::from(self.held) + u64::from(self.to_prefill)
    }

    /// Puts as much of the prompt into `work` as `budget` allows.
    fn schedule(&mut self, budget: &mut u32, work: &mut Work) {
        self.scheduled = self.to_prefill.min(*budget);
        *budget -= self.scheduled;
        work.prompt_tokens += self.scheduled;
        work.pairs += f64::from(self.scheduled) * (f64::from(self.held) + f64::from(self.scheduled) / 2.0);
    }
}

#[derive(Debug, Clone, Copy)]
struct Pass {
    ends: Time,
    /// The number of decode passes that this one stands for. It is zero if running replies stand still.
    decodes: u32,
}

#[derive(Debug)]
pub(super) struct Replica {
    gpu: Gpu,
    max_sequences: usize,
    seconds_per_token: f64,
    pub waiting: VecDeque<Job>,
    pub running: Vec<Job>,
    pass: Option<Pass>,
    /// The length of the last pass, if the next one follows it directly.
    last_pass: Duration,
    /// The decode passes since a request was last admitted.
    passes_since_admission: u32,
    /// The time up to which the replica has done its work.
    clock: Time,
    pub skips_middle_tokens: bool,
}

impl Replica {
    pub fn new(model: Model, gpu: Gpu) -> Self {
        Self {
            gpu,
            max_sequences: model.slots.unwrap_or(usize::MAX),
            seconds_per_token: model.per_prompt_token.as_secs_f64(),
            waiting: VecDeque::new(),
            running: Vec::new(),
            pass: None,
            last_pass: Duration::ZERO,
            passes_since_admission: 0,
            clock: Time::ZERO,
            skips_middle_tokens: false,
        }
    }

    /// When the pass that is under way ends, or else when the next one can start.
    pub fn next_at(&self) -> Option<Time> {
        self.pass.map(|pass| pass.ends).or_else(|| Some(self.waiting.front()?.ready.max(self.clock)))
    }

    /// Does the work that is due at [`next_at`](Self::next_at). No request will be submitted before `now`.
    pub fn step(&mut self, at: Time, now: Time, quirks: &mut QuirkState, emitted: &mut Vec<Token>) {
        self.clock = at;
        if let Some(pass) = self.pass.take() {
            self.end_pass(pass, quirks, emitted);
        }
        if self.running.is_empty() {
            self.last_pass = Duration::ZERO;
        }
        self.start_pass(now, quirks);
    }

    fn end_pass(&mut self, Pass { ends, decodes }: Pass, quirks: &mut QuirkState, emitted: &mut Vec<Token>) {
        let (drafts, skips_middle_tokens) = (self.gpu.drafts, self.skips_middle_tokens);
        self.running.retain_mut(|job| {
            let count = if job.to_prefill > 0 {
                (job.held, job.to_prefill) = (job.held + job.scheduled, job.to_prefill - job.scheduled);
                u32::from(job.to_prefill == 0)
            } else {
                let accepted =
                    |_| (0..drafts).take_while(|_| quirks.uniform() < job.acceptance).count() as u32;
                (decodes + if drafts > 0 { (0..decodes).map(accepted).sum() } else { 0 }).min(job.left)
            };
            (job.held, job.left) = (job.held + count, job.left - count);
            if count > 0 && !(skips_middle_tokens && job.has_output && job.left > 0) {
                let admitted = job.admitted.unwrap_or(ends);
                emitted.push(Token { request: job.request, at: ends, admitted, count, last: job.left == 0 });
                job.has_output = true;
            }
            job.left > 0
        });
    }

    fn start_pass(&mut self, now: Time, quirks: &mut QuirkState) {
        let has_preempted = self.preempt();
        let mut work = Work::default();
        for job in self.running.iter().filter(|job| job.to_prefill == 0) {
            (work.sequences, work.context) = (work.sequences + 1, work.context + f64::from(job.held));
        }
        let stops_replies = matches!(self.gpu.prefill, Prefill::First | Prefill::InBursts(_));
        let for_replies = if stops_replies { 0 } else { work.sequences * (1 + self.gpu.drafts) };
        let mut budget = self.gpu.token_budget.saturating_sub(for_replies);
        for job in self.running.iter_mut().filter(|job| job.to_prefill > 0) {
            job.schedule(&mut budget, &mut work);
        }
        if !has_preempted {
            self.admit(&mut budget, &mut work);
        }
        if self.running.is_empty() {
            return;
        }
        let decodes = !stops_replies || work.prompt_tokens == 0;
        if !decodes {
            (work.sequences, work.context) = (0, 0.0);
        }
        let passes = if self.skips_middle_tokens { self.uneventful_passes(work, now) } else { 1 };
        work.context += f64::from(work.sequences * (passes - 1)) / 2.0;
        self.last_pass = Duration::from_secs_f64(self.gpu.pass_seconds(work, self.seconds_per_token));
        let queued_per_slot = self.waiting.len() as f64 / self.max_sequences as f64;
        // Jitter averages out over several passes, so only one of them gets it.
        let steady = quirks.without_jitter(self.clock, self.last_pass * (passes - 1), queued_per_slot);
        let ends = self.clock + steady + quirks.vary(self.clock + steady, self.last_pass, queued_per_slot);
        self.pass = Some(Pass { ends, decodes: if decodes { passes } else { 0 } });
        self.passes_since_admission += if decodes { passes } else { 0 };
    }

    /// The tokens that the KV cache has left once each running reply has grown by one pass. It may be negative.
    fn free_tokens(&self) -> i64 {
        let Some(size) = self.gpu.kv_tokens else { return i64::MAX };
        let growth = u64::from(1 + self.gpu.drafts);
        i64::from(size) - self.running.iter().map(|job| job.size() + growth).sum::<u64>() as i64
    }

    /// Sends the newest requests back to the queue until the rest fit. Returns whether it sent any.
    fn preempt(&mut self) -> bool {
        let before = self.running.len();
        while self.running.len() > 1
            && self.free_tokens() < 0
            && let Some(job) = self.running.pop()
        {
            self.waiting.push_front(Job { to_prefill: job.to_prefill + job.held, held: 0, ..job });
        }
        self.running.len() < before
    }

    fn admit(&mut self, budget: &mut u32, work: &mut Work) {
        let decided_at = self.clock.saturating_sub(self.last_pass * u32::from(self.gpu.schedules_ahead));
        if self.waiting.front().is_none_or(|job| job.ready > decided_at) {
            return;
        }
        if let Prefill::InBursts(passes) = self.gpu.prefill {
            if work.sequences > 0 && (1..passes).contains(&self.passes_since_admission) {
                return;
            }
            let arrived = self.waiting.iter().take_while(|job| job.ready <= decided_at).count();
            self.waiting.make_contiguous()[..arrived].sort_by_key(|job| job.to_prefill);
        }
        let mut free = self.free_tokens();
        while *budget > 0 && self.running.len() < self.max_sequences {
            let is_alone = self.running.is_empty();
            let fits = |job: &mut Job| job.ready <= decided_at && (is_alone || job.size() as i64 <= free);
            let Some(mut job) = self.waiting.pop_front_if(fits) else { break };
            free -= job.size() as i64;
            job.admitted.get_or_insert(self.clock);
            job.schedule(budget, work);
            self.running.push(job);
            self.passes_since_admission = 0;
        }
    }

    /// How many passes of `work` can run before `now`, without a request that ends, is preempted or could be admitted.
    fn uneventful_passes(&self, work: Work, now: Time) -> u32 {
        let is_full = self.running.len() >= self.max_sequences;
        let until = self.waiting.front().filter(|_| !is_full).map_or(now, |job| job.ready.min(now));
        if work.prompt_tokens > 0 || until <= self.clock {
            return 1;
        }
        let most_per_pass = 1 + self.gpu.drafts;
        // Drift and the growing context make the passes longer than this one, so a margin is left.
        let by_time =
            (until - self.clock).as_secs_f64() / self.gpu.pass_seconds(work, self.seconds_per_token) * 0.8;
        let by_length = self.running.iter().map(|job| job.left).min().unwrap_or(1) / most_per_pass;
        let by_memory = self.free_tokens() / i64::from(work.sequences * most_per_pass);
        (by_time as u32).min(by_length).min(by_memory.clamp(1, MAX_MERGED_PASSES.into()) as u32).max(1)
    }
}
