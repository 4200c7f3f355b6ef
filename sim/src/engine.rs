//! A model of an LLM server: slots, a queue and continuous batching.
//!
//! Tests drive it in virtual time and `loadline sim` over HTTP. No search may look at it.

mod quirks;

use std::cmp::Reverse;
use std::collections::binary_heap::PeekMut;
use std::collections::{BinaryHeap, VecDeque};
use std::time::Duration;

use loadline_shared::base::units::Time;
use loadline_shared::load::workload::Turn;

use self::quirks::Mood;
pub use self::quirks::{Bucket, Quirks};

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Model {
    /// Requests served at once. The rest queue.
    pub slots: Option<usize>,
    /// With this many waiting, a request is refused.
    pub max_queue: Option<usize>,
    pub speed: Speed,
    /// What each token of a prompt adds to the work on the first token.
    pub per_prompt_token: Duration,
    pub quirks: Quirks,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Speed {
    /// A running request is as fast as if it were alone.
    Independent { ttft: Duration, itl: Duration },
    /// One pass gives each running request a token, and takes
    /// `itl + per_sequence × running + prefill × newly admitted`.
    Batched { itl: Duration, per_sequence: Duration, prefill: Duration },
}

impl Model {
    /// What `sim` runs unless told otherwise. Decoding slows from 14 to 50 ms a token as the batch
    /// fills, and then requests queue, so that a short sweep shows a knee.
    pub const DEMO: Self = Self::new(
        Some(48),
        Speed::Batched {
            itl: Duration::from_millis(13),
            per_sequence: Duration::from_micros(600),
            prefill: Duration::from_millis(3),
        },
    );

    /// With an endless queue and no quirks.
    pub const fn new(slots: Option<usize>, speed: Speed) -> Self {
        Self { slots, max_queue: None, speed, per_prompt_token: Duration::ZERO, quirks: Quirks::NONE }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("the queue is full")]
    QueueFull,
    #[error("the rate limit is reached")]
    RateLimit,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Token {
    pub request: u64,
    pub at: Time,
    /// When its request left the queue.
    pub admitted: Time,
    pub last: bool,
}

/// A request that runs, with the tokens still to come.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Running {
    request: u64,
    left: u32,
    admitted: Time,
}

impl Running {
    /// Makes a token, and says whether more are to come.
    fn emit(&mut self, at: Time, made: &mut Vec<Token>) -> bool {
        self.left -= 1;
        made.push(Token { request: self.request, at, admitted: self.admitted, last: self.left == 0 });
        self.left > 0
    }
}

#[derive(Debug)]
pub struct Engine {
    model: Model,
    mood: Mood,
    waiting: VecDeque<(u64, Turn)>,
    /// Independent requests, by the time of their next token.
    apart: BinaryHeap<Reverse<(Time, Running)>>,
    batch: Vec<Running>,
    pass_ends: Option<Time>,
}

impl Engine {
    pub fn new(model: Model) -> Self {
        Self {
            model,
            mood: Mood::new(model.quirks),
            waiting: VecDeque::new(),
            apart: BinaryHeap::new(),
            batch: Vec::new(),
            pass_ends: None,
        }
    }

    /// The engine must have been advanced to `now`.
    pub fn submit(&mut self, now: Time, request: u64, turn: Turn) -> Result<(), Refusal> {
        let room =
            self.model.slots.zip(self.model.max_queue).map(|(slots, queue)| slots.saturating_add(queue));
        if room.is_some_and(|room| self.running() + self.waiting.len() >= room) {
            return Err(Refusal::QueueFull);
        }
        if !self.mood.allows(now, turn.tokens()) {
            return Err(Refusal::RateLimit);
        }
        self.waiting.push_back((request, turn));
        self.admit(now);
        Ok(())
    }

    /// The client hung up.
    pub fn cancel(&mut self, now: Time, request: u64) {
        self.waiting.retain(|waiting| waiting.0 != request);
        self.apart.retain(|Reverse((_, running))| running.request != request);
        self.batch.retain(|running| running.request != request);
        self.admit(now);
    }

    /// When the engine next has something to do.
    pub fn next_at(&self) -> Option<Time> {
        self.pass_ends.or(self.apart.peek().map(|Reverse((at, _))| *at))
    }

    /// Does all work up to `now`, and adds the tokens that it made to `made`.
    pub fn advance(&mut self, now: Time, made: &mut Vec<Token>) {
        while let Some(at) = self.next_at().filter(|&at| at <= now) {
            match self.model.speed {
                Speed::Independent { itl, .. } => {
                    let next = at + self.vary(at, itl);
                    let Some(mut first) = self.apart.peek_mut() else { return };
                    if first.0.1.emit(at, made) {
                        first.0.0 = next;
                        continue;
                    }
                    PeekMut::pop(first);
                }
                Speed::Batched { .. } => {
                    self.pass_ends = None;
                    self.batch.retain_mut(|running| running.emit(at, made));
                }
            }
            self.admit(at);
        }
    }

    pub fn waiting(&self) -> usize {
        self.waiting.len()
    }

    pub fn running(&self) -> usize {
        self.apart.len() + self.batch.len()
    }

    fn vary(&mut self, now: Time, work: Duration) -> Duration {
        self.mood.vary(now, work, self.waiting.len() as f64 / self.model.slots.unwrap_or(usize::MAX) as f64)
    }

    /// Starts waiting requests. A batching engine does so only between two passes.
    fn admit(&mut self, now: Time) {
        if self.pass_ends.is_some() {
            return;
        }
        let mut prefills = Duration::ZERO;
        while self.running() < self.model.slots.unwrap_or(usize::MAX)
            && let Some((request, turn)) = self.waiting.pop_front()
        {
            let running = Running { request, left: turn.output_tokens.max(1), admitted: now };
            let prompt = self.model.per_prompt_token * turn.input_tokens;
            match self.model.speed {
                Speed::Independent { ttft, .. } => {
                    let first = now + self.vary(now, ttft + prompt);
                    self.apart.push(Reverse((first, running)));
                }
                Speed::Batched { prefill, .. } => {
                    prefills += prefill + prompt;
                    self.batch.push(running);
                }
            }
        }
        if let Speed::Batched { itl, per_sequence, .. } = self.model.speed
            && !self.batch.is_empty()
        {
            self.pass_ends =
                Some(now + self.vary(now, itl + per_sequence * self.batch.len() as u32 + prefills));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ms(millis: u64) -> Duration {
        Duration::from_millis(millis)
    }

    fn tokens(engine: &mut Engine) -> Vec<(u64, u128)> {
        let mut made = Vec::new();
        engine.advance(ms(10_000), &mut made);
        made.iter().map(|token| (token.request, token.at.as_millis())).collect()
    }

    fn reply(output_tokens: u32) -> Turn {
        Turn { input_tokens: 10, output_tokens }
    }

    fn one_slot(quirks: Quirks) -> Engine {
        let speed = Speed::Independent { ttft: ms(50), itl: ms(10) };
        Engine::new(Model { max_queue: Some(1), quirks, ..Model::new(Some(1), speed) })
    }

    #[test]
    fn requests_wait_for_a_slot_and_are_refused_past_the_queue() {
        let mut engine = one_slot(Quirks::NONE);
        assert_eq!(
            [0, 1, 2].map(|request| engine.submit(ms(0), request, reply(2))),
            [Ok(()), Ok(()), Err(Refusal::QueueFull)]
        );
        assert_eq!(tokens(&mut engine), [(0, 50), (0, 60), (1, 110), (1, 120)]);
    }

    #[test]
    fn a_hang_up_frees_its_slot() {
        let mut engine = one_slot(Quirks::NONE);
        engine.submit(ms(0), 0, reply(100)).unwrap();
        engine.submit(ms(0), 1, reply(1)).unwrap();
        engine.cancel(ms(20), 0);
        assert_eq!(tokens(&mut engine), [(1, 70)]);
    }

    #[test]
    fn a_request_joins_the_batch_between_passes_and_slows_it() {
        let speed = Speed::Batched { itl: ms(10), per_sequence: ms(1), prefill: ms(5) };
        let mut engine = Engine::new(Model::new(Some(8), speed));
        engine.submit(ms(0), 0, reply(3)).unwrap();
        engine.submit(ms(1), 1, reply(1)).unwrap();
        assert_eq!(tokens(&mut engine), [(0, 16), (0, 33), (1, 33), (0, 44)]);
    }

    #[test]
    fn only_the_first_work_is_cold_and_a_queue_slows_a_crowded_server() {
        let mut engine = one_slot(Quirks { cold: ms(1000), crowding: 1.0, ..Quirks::NONE });
        (0..2).for_each(|request| engine.submit(ms(0), request, reply(2)).unwrap());
        assert_eq!(tokens(&mut engine), [(0, 1050), (0, 1070), (1, 1120), (1, 1130)]);
    }

    #[test]
    fn a_bucket_gives_its_burst_and_then_its_refill() {
        let bucket = Some(Bucket { tokens_a_second: 10.0, burst: ms(2000) });
        let mut engine = one_slot(Quirks { bucket, ..Quirks::NONE });
        let taken = [0, 100, 1900, 2000].map(|at| {
            engine.advance(ms(at), &mut Vec::new());
            engine.submit(ms(at), at, reply(10)).is_ok()
        });
        assert_eq!(taken, [true, false, false, true]);
    }
}
