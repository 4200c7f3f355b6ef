//! The queue in front of the two simple schedulers, and a request that has left that queue.

use std::collections::VecDeque;
use std::time::Duration;

use loadline_shared::base::units::Time;
use loadline_shared::load::workload::Turn;

use super::quirks::QuirkState;
use super::{Model, Refusal, Token};

/// A request that has a slot, with the number of tokens that are still to come.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Running {
    pub request: u64,
    left: u32,
    admitted: Time,
}

impl Running {
    /// Leaves out all the tokens that are still to come but the last, and returns how many times between tokens remain.
    pub fn skip_to_last(&mut self) -> u32 {
        std::mem::replace(&mut self.left, 1)
    }

    /// Produces one token, and returns whether more are to come.
    pub fn emit(&mut self, at: Time, emitted: &mut Vec<Token>) -> bool {
        self.left -= 1;
        let Self { request, admitted, left } = *self;
        emitted.push(Token { request, at, admitted, count: 1, last: left == 0 });
        left > 0
    }
}

#[derive(Debug)]
pub(super) struct Queue {
    model: Model,
    pub quirks: QuirkState,
    waiting: VecDeque<(u64, Turn)>,
}

impl Queue {
    pub fn new(model: Model) -> Self {
        Self { model, quirks: QuirkState::new(model.quirks), waiting: VecDeque::new() }
    }

    /// Adds a request to a server that has this many `running`, or refuses it.
    pub fn push(&mut self, now: Time, running: usize, request: u64, turn: Turn) -> Result<(), Refusal> {
        let room =
            self.model.slots.zip(self.model.max_queue).map(|(slots, queue)| slots.saturating_add(queue));
        if room.is_some_and(|room| running + self.waiting.len() >= room) {
            return Err(Refusal::QueueFull);
        }
        if !self.quirks.allows(now, turn.tokens()) {
            return Err(Refusal::RateLimit);
        }
        self.waiting.push_back((request, turn));
        Ok(())
    }

    /// Takes the next request if a slot is free, with the time that its prompt adds.
    pub fn pop(&mut self, now: Time, running: usize) -> Option<(Running, Duration)> {
        let has_room = running < self.model.slots.unwrap_or(usize::MAX);
        let (request, turn) = self.waiting.pop_front_if(|_| has_room)?;
        let admitted = Running { request, left: turn.output_tokens.max(1), admitted: now };
        Some((admitted, self.model.per_prompt_token * turn.input_tokens))
    }

    pub fn remove(&mut self, request: u64) {
        self.waiting.retain(|&(waiting, _)| waiting != request);
    }

    pub fn len(&self) -> usize {
        self.waiting.len()
    }

    /// The time that `work` takes once the quirks are applied.
    pub fn vary(&mut self, now: Time, work: Duration) -> Duration {
        let queued_per_slot = self.waiting.len() as f64 / self.model.slots.unwrap_or(usize::MAX) as f64;
        self.quirks.vary(now, work, queued_per_slot)
    }
}
