//! A model of an LLM server: slots, a queue and continuous batching.
//!
//! Tests drive it in virtual time and `loadline sim` over HTTP. No search may look at it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};
use std::time::Duration;

use crate::units::Time;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Model {
    /// Requests served at once. The rest queue.
    pub slots: Option<usize>,
    /// With this many waiting, a request is refused.
    pub max_queue: Option<usize>,
    pub speed: Speed,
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
    pub const DEMO: Self = Self {
        slots: Some(48),
        max_queue: None,
        speed: Speed::Batched {
            itl: Duration::from_millis(13),
            per_sequence: Duration::from_micros(600),
            prefill: Duration::from_millis(3),
        },
    };
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the queue is full")]
pub struct QueueFull;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Token {
    pub request: u64,
    pub at: Time,
    pub last: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Work {
    Token(u64),
    Pass,
}

#[derive(Debug)]
pub struct Engine {
    model: Model,
    /// Requests, with the tokens still to come.
    waiting: VecDeque<(u64, u32)>,
    running: BTreeMap<u64, u32>,
    work: BinaryHeap<Reverse<(Time, Work)>>,
}

impl Engine {
    pub fn new(model: Model) -> Self {
        Self { model, waiting: VecDeque::new(), running: BTreeMap::new(), work: BinaryHeap::new() }
    }

    /// Takes a request for `tokens` tokens. The engine must have been advanced to `now`.
    pub fn submit(&mut self, now: Time, request: u64, tokens: u32) -> Result<(), QueueFull> {
        let room =
            self.model.slots.zip(self.model.max_queue).map(|(slots, queue)| slots.saturating_add(queue));
        if room.is_some_and(|room| self.running.len() + self.waiting.len() >= room) {
            return Err(QueueFull);
        }
        self.waiting.push_back((request, tokens.max(1)));
        self.admit(now);
        Ok(())
    }

    /// The client hung up.
    pub fn cancel(&mut self, now: Time, request: u64) {
        if self.running.remove(&request).is_none() {
            self.waiting.retain(|&(waiting, _)| waiting != request);
        }
        self.admit(now);
    }

    /// When the engine next has something to do.
    pub fn next_at(&self) -> Option<Time> {
        self.work.peek().map(|Reverse((at, _))| *at)
    }

    /// Does all work up to `now`, and adds the tokens that it made to `made`.
    pub fn advance(&mut self, now: Time, made: &mut Vec<Token>) {
        while let Some(&Reverse((at, work))) = self.work.peek().filter(|next| next.0.0 <= now) {
            self.work.pop();
            let mut emit = |request: u64, left: &mut u32| {
                *left -= 1;
                made.push(Token { request, at, last: *left == 0 });
                *left > 0
            };
            match (work, self.model.speed) {
                (Work::Token(request), Speed::Independent { itl, .. }) => {
                    if self.running.get_mut(&request).is_some_and(|left| emit(request, left)) {
                        self.work.push(Reverse((at + itl, work)));
                    } else {
                        self.running.remove(&request);
                    }
                }
                _ => self.running.retain(|&request, left| emit(request, left)),
            }
            self.admit(at);
        }
    }

    /// Starts waiting requests. A batching engine does so only between two passes.
    fn admit(&mut self, now: Time) {
        if matches!(self.model.speed, Speed::Batched { .. }) && !self.work.is_empty() {
            return;
        }
        let free = self.model.slots.unwrap_or(usize::MAX) - self.running.len();
        let admitted = free.min(self.waiting.len());
        for (request, tokens) in self.waiting.drain(..admitted) {
            self.running.insert(request, tokens);
            if let Speed::Independent { ttft, .. } = self.model.speed {
                self.work.push(Reverse((now + ttft, Work::Token(request))));
            }
        }
        if let Speed::Batched { itl, per_sequence, prefill } = self.model.speed
            && !self.running.is_empty()
        {
            let cost = itl + per_sequence * self.running.len() as u32 + prefill * admitted as u32;
            self.work.push(Reverse((now + cost, Work::Pass)));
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

    fn one_slot() -> Engine {
        Engine::new(Model {
            slots: Some(1),
            max_queue: Some(1),
            speed: Speed::Independent { ttft: ms(50), itl: ms(10) },
        })
    }

    #[test]
    fn requests_wait_for_a_slot_and_are_refused_past_the_queue() {
        let mut engine = one_slot();
        assert_eq!(
            [0, 1, 2].map(|request| engine.submit(ms(0), request, 2)),
            [Ok(()), Ok(()), Err(QueueFull)]
        );
        assert_eq!(tokens(&mut engine), [(0, 50), (0, 60), (1, 110), (1, 120)]);
    }

    #[test]
    fn a_hang_up_frees_its_slot() {
        let mut engine = one_slot();
        engine.submit(ms(0), 0, 100).unwrap();
        engine.submit(ms(0), 1, 1).unwrap();
        engine.cancel(ms(20), 0);
        assert_eq!(tokens(&mut engine), [(1, 70)]);
    }

    #[test]
    fn a_request_joins_the_batch_between_passes_and_slows_it() {
        let speed = Speed::Batched { itl: ms(10), per_sequence: ms(1), prefill: ms(5) };
        let mut engine = Engine::new(Model { slots: Some(8), max_queue: None, speed });
        engine.submit(ms(0), 0, 3).unwrap();
        engine.submit(ms(1), 1, 1).unwrap();
        assert_eq!(tokens(&mut engine), [(0, 16), (0, 33), (1, 33), (0, 44)]);
    }
}
