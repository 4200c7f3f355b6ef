//! A model of an LLM server: slots, a queue and continuous batching.
//!
//! Tests drive the model in virtual time, and `loadline sim` drives it over HTTP. loadline's searches never read the
//! model, and see only its replies.

mod quirks;

use std::cmp::Reverse;
use std::collections::binary_heap::PeekMut;
use std::collections::{BinaryHeap, VecDeque};
use std::time::Duration;

use loadline_shared::base::units::Time;
use loadline_shared::load::workload::Turn;

use self::quirks::QuirkState;
pub use self::quirks::{Bucket, Quirks};

/// The size and speed of a simulated server.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Model {
    /// The most requests that are served at once; the rest queue. `None` is no limit.
    pub slots: Option<usize>,
    /// The most requests that may queue; more are refused. `None` is no limit.
    pub max_queue: Option<usize>,
    /// How fast tokens are produced.
    pub speed: Speed,
    /// The time that each prompt token adds to the first token.
    pub per_prompt_token: Duration,
    /// How the server departs from its steady speed.
    pub quirks: Quirks,
}

/// How the requests that run together affect each other's speed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Speed {
    /// A running request is as fast as if it were alone.
    Independent {
        /// The time from admission to the first token.
        ttft: Duration,
        /// The time between two tokens.
        itl: Duration,
    },
    /// Continuous batching. One pass gives each running request a token, and takes `itl + per_sequence × running +
    /// prefill × newly admitted`.
    Batched {
        /// The fixed time of a pass.
        itl: Duration,
        /// The time that each running request adds to a pass.
        per_sequence: Duration,
        /// The time that a request adds to its first pass.
        prefill: Duration,
    },
}

impl Model {
    /// The default model of `loadline sim`. Decoding slows from 14 to 50 ms a token as the batch fills, and then
    /// requests queue, so that a short sweep shows a knee.
    pub const DEMO: Self = Self::new(
        Some(48),
        Speed::Batched {
            itl: Duration::from_millis(13),
            per_sequence: Duration::from_micros(600),
            prefill: Duration::from_millis(3),
        },
    );

    /// A model with an unlimited queue and no quirks.
    pub const fn new(slots: Option<usize>, speed: Speed) -> Self {
        Self { slots, max_queue: None, speed, per_prompt_token: Duration::ZERO, quirks: Quirks::NONE }
    }
}

/// Why the engine did not accept a request.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// Every slot is busy, and the queue is at its limit.
    #[error("the queue is full")]
    QueueFull,
    /// The token bucket has too few tokens for the request.
    #[error("the rate limit is reached")]
    RateLimit,
}

/// One output token that the engine has produced.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Token {
    /// The id of the token's request.
    pub request: u64,
    /// When the token was produced.
    pub at: Time,
    /// When the request left the queue.
    pub admitted: Time,
    /// Whether the token ends the reply.
    pub last: bool,
}

/// A request that has a slot, with the number of tokens that are still to come.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Running {
    request: u64,
    left: u32,
    admitted: Time,
}

impl Running {
    /// Produces one token, and returns whether more are to come.
    fn emit(&mut self, at: Time, emitted: &mut Vec<Token>) -> bool {
        self.left -= 1;
        emitted.push(Token { request: self.request, at, admitted: self.admitted, last: self.left == 0 });
        self.left > 0
    }
}

/// A running [`Model`]. The engine has no clock, so the caller passes the time to each method.
#[derive(Debug)]
pub struct Engine {
    model: Model,
    quirks: QuirkState,
    waiting: VecDeque<(u64, Turn)>,
    /// The running requests under [`Speed::Independent`], by the time of their next token.
    independent: BinaryHeap<Reverse<(Time, Running)>>,
    /// The running requests under [`Speed::Batched`].
    batch: Vec<Running>,
    /// When the batch's current pass ends, if one is under way.
    pass_ends: Option<Time>,
}

impl Engine {
    /// An idle engine.
    pub fn new(model: Model) -> Self {
        Self {
            model,
            quirks: QuirkState::new(model.quirks),
            waiting: VecDeque::new(),
            independent: BinaryHeap::new(),
            batch: Vec::new(),
            pass_ends: None,
        }
    }

    /// Queues a request, or refuses it. The engine must have been advanced to `now`.
    pub fn submit(&mut self, now: Time, request: u64, turn: Turn) -> Result<(), Refusal> {
        let room =
            self.model.slots.zip(self.model.max_queue).map(|(slots, queue)| slots.saturating_add(queue));
        if room.is_some_and(|room| self.running() + self.waiting.len() >= room) {
            return Err(Refusal::QueueFull);
        }
        if !self.quirks.allows(now, turn.tokens()) {
            return Err(Refusal::RateLimit);
        }
        self.waiting.push_back((request, turn));
        self.admit(now);
        Ok(())
    }

    /// Drops a request, as a server does when the client disconnects.
    pub fn cancel(&mut self, now: Time, request: u64) {
        self.waiting.retain(|&(waiting, _)| waiting != request);
        self.independent.retain(|Reverse((_, running))| running.request != request);
        self.batch.retain(|running| running.request != request);
        self.admit(now);
    }

    /// When the next token is due. `None` if the engine is idle.
    pub fn next_at(&self) -> Option<Time> {
        self.pass_ends.or(self.independent.peek().map(|Reverse((at, _))| *at))
    }

    /// Does all work up to `now`, and appends the tokens that result to `emitted`.
    pub fn advance(&mut self, now: Time, emitted: &mut Vec<Token>) {
        while let Some(at) = self.next_at().filter(|&at| at <= now) {
            match self.model.speed {
                Speed::Independent { itl, .. } => {
                    let next = at + self.vary(at, itl);
                    let Some(mut first) = self.independent.peek_mut() else { return };
                    let Reverse((next_token_at, running)) = &mut *first;
                    if running.emit(at, emitted) {
                        *next_token_at = next;
                        continue;
                    }
                    PeekMut::pop(first);
                }
                Speed::Batched { .. } => {
                    self.pass_ends = None;
                    self.batch.retain_mut(|running| running.emit(at, emitted));
                }
            }
            self.admit(at);
        }
    }

    /// The number of requests in the queue.
    pub fn waiting(&self) -> usize {
        self.waiting.len()
    }

    /// The number of requests that have a slot.
    pub fn running(&self) -> usize {
        self.independent.len() + self.batch.len()
    }

    /// The time that `work` takes once the quirks are applied.
    fn vary(&mut self, now: Time, work: Duration) -> Duration {
        let queued_per_slot = self.waiting.len() as f64 / self.model.slots.unwrap_or(usize::MAX) as f64;
        self.quirks.vary(now, work, queued_per_slot)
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
                    self.independent.push(Reverse((first, running)));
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
        let mut emitted = Vec::new();
        engine.advance(ms(10_000), &mut emitted);
        emitted.iter().map(|token| (token.request, token.at.as_millis())).collect()
    }

    fn reply(output_tokens: u32) -> Turn {
        Turn { input_tokens: 10, output_tokens }
    }

    fn one_slot(quirks: Quirks) -> Engine {
        let speed = Speed::Independent { ttft: ms(50), itl: ms(10) };
        Engine::new(Model { max_queue: Some(1), quirks, ..Model::new(Some(1), speed) })
    }

    #[test]
    fn a_request_waits_for_a_slot() {
        let mut engine = one_slot(Quirks::NONE);
        (0..2).for_each(|request| engine.submit(ms(0), request, reply(2)).unwrap());
        assert_eq!(tokens(&mut engine), [(0, 50), (0, 60), (1, 110), (1, 120)]);
    }

    #[test]
    fn a_full_queue_refuses_a_request() {
        let mut engine = one_slot(Quirks::NONE);
        let results = [0, 1, 2].map(|request| engine.submit(ms(0), request, reply(2)));
        assert_eq!(results, [Ok(()), Ok(()), Err(Refusal::QueueFull)]);
        assert!(tokens(&mut engine).iter().all(|&(request, _)| request != 2));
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
    fn only_the_first_token_is_cold() {
        let mut engine = one_slot(Quirks { cold: ms(1000), ..Quirks::NONE });
        (0..2).for_each(|request| engine.submit(ms(0), request, reply(2)).unwrap());
        assert_eq!(tokens(&mut engine), [(0, 1050), (0, 1060), (1, 1110), (1, 1120)]);
    }

    #[test]
    fn a_queue_slows_a_crowded_server() {
        let mut engine = one_slot(Quirks { crowding: 1.0, ..Quirks::NONE });
        (0..2).for_each(|request| engine.submit(ms(0), request, reply(2)).unwrap());
        assert_eq!(tokens(&mut engine), [(0, 50), (0, 70), (1, 120), (1, 130)]);
    }

    #[test]
    fn a_bucket_gives_its_burst_and_then_its_refill() {
        let bucket = Some(Bucket { tokens_per_second: 10.0, burst: ms(2000) });
        let mut engine = one_slot(Quirks { bucket, ..Quirks::NONE });
        let taken = [0, 100, 1900, 2000].map(|at| {
            engine.advance(ms(at), &mut Vec::new());
            engine.submit(ms(at), at, reply(10)).is_ok()
        });
        assert_eq!(taken, [true, false, false, true]);
    }
}
