//! A model of an LLM server: fixed slots, simple batching, or the scheduler of a GPU server.
//!
//! Tests drive the model in virtual time, and `loadline sim` drives it over HTTP. loadline's searches never read the
//! model, and see only its replies.

mod batch;
mod gpu;
mod queue;
mod quirks;
mod replica;
mod replicas;
mod slots;

use std::fmt::Debug;
use std::time::Duration;

use loadline_shared::base::units::Time;
use loadline_shared::load::workload::Turn;

use self::batch::{Batch, PassTimes};
pub use self::gpu::{Balancer, Gpu, Prefill};
pub use self::quirks::{Bucket, Quirks, Stalls};
use self::replicas::Replicas;
use self::slots::Slots;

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
#[derive(Debug, Clone, Copy, PartialEq)]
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
    /// A server with GPUs. The model's `slots` and `max_queue` then apply to each replica.
    Gpu(Gpu),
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

    /// The model of `loadline sim --gpu`: [`Gpu::LARGE`], with vLLM's usual cap on sequences.
    pub const GPU: Self =
        Self { per_prompt_token: Duration::from_micros(25), ..Self::new(Some(256), Speed::Gpu(Gpu::LARGE)) };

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

/// One output token that the engine has produced, or several that one speculative pass has produced.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Token {
    /// The id of the token's request.
    pub request: u64,
    /// When the token was produced.
    pub at: Time,
    /// When the request left the queue.
    pub admitted: Time,
    /// The number of tokens.
    pub count: u32,
    /// Whether the token ends the reply.
    pub last: bool,
}

/// The part of an engine that decides when each token is produced.
trait Scheduler: Debug + Send {
    /// Queues a request, or refuses it if the queue is full or the rate limit is reached.
    fn submit(&mut self, now: Time, request: u64, turn: Turn) -> Result<(), Refusal>;
    fn cancel(&mut self, now: Time, request: u64);
    fn next_at(&self) -> Option<Time>;
    fn advance(&mut self, now: Time, emitted: &mut Vec<Token>);
    fn waiting(&self) -> usize;
    fn running(&self) -> usize;
    /// Allows the scheduler to leave out every token but the first and the last of a reply.
    fn skip_middle_tokens(&mut self) {}
}

/// A running [`Model`]. The engine has no clock, so the caller passes the time to each method.
#[derive(Debug)]
pub struct Engine(Box<dyn Scheduler>);

impl Engine {
    /// An idle engine.
    pub fn new(model: Model) -> Self {
        Self(match model.speed {
            Speed::Independent { ttft, itl } => Box::new(Slots::new(model, ttft, itl)),
            Speed::Batched { itl, per_sequence, prefill } => {
                Box::new(Batch::new(model, PassTimes { fixed: itl, per_sequence, prefill }))
            }
            Speed::Gpu(gpu) => Box::new(Replicas::new(model, gpu)),
        })
    }

    /// An idle engine for long runs, which may emit only the first and the last token of each reply.
    pub fn without_middle_tokens(model: Model) -> Self {
        let mut engine = Self::new(model);
        engine.0.skip_middle_tokens();
        engine
    }

    /// Queues a request, or refuses it. The engine must have been advanced to `now`.
    pub fn submit(&mut self, now: Time, request: u64, turn: Turn) -> Result<(), Refusal> {
        self.0.submit(now, request, turn)
    }

    /// Drops a request, as a server does when the client disconnects.
    pub fn cancel(&mut self, now: Time, request: u64) {
        self.0.cancel(now, request);
    }

    /// When the engine next has work to do. `None` if it is idle.
    pub fn next_at(&self) -> Option<Time> {
        self.0.next_at()
    }

    /// Does all work up to `now`, and appends the tokens that result to `emitted`.
    pub fn advance(&mut self, now: Time, emitted: &mut Vec<Token>) {
        self.0.advance(now, emitted);
    }

    /// The number of requests in the queue.
    pub fn waiting(&self) -> usize {
        self.0.waiting()
    }

    /// The number of requests that have a slot.
    pub fn running(&self) -> usize {
        self.0.running()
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
        let bucket = Some(Bucket::new(10.0, ms(2000)));
        let mut engine = one_slot(Quirks { bucket, ..Quirks::NONE });
        let taken = [0, 100, 1900, 2000].map(|at| {
            engine.advance(ms(at), &mut Vec::new());
            engine.submit(ms(at), at, reply(10)).is_ok()
        });
        assert_eq!(taken, [true, false, false, true]);
    }
}
