//! The scheduler of [`Speed::Batched`](super::Speed::Batched), whose passes give each running request a token.

use std::time::Duration;

use loadline_shared::base::units::Time;
use loadline_shared::load::workload::Turn;

use super::queue::{Queue, Running};
use super::{Model, Refusal, Scheduler, Token};

/// The parts of the time of a pass.
#[derive(Debug, Clone, Copy)]
pub(super) struct PassTimes {
    pub fixed: Duration,
    /// The time that each running request adds.
    pub per_sequence: Duration,
    /// The time that each newly admitted request adds.
    pub prefill: Duration,
}

#[derive(Debug)]
pub(super) struct Batch {
    queue: Queue,
    times: PassTimes,
    running: Vec<Running>,
    /// When the current pass ends, if one is under way.
    pass_ends: Option<Time>,
}

impl Batch {
    pub fn new(model: Model, times: PassTimes) -> Self {
        Self { queue: Queue::new(model), times, running: Vec::new(), pass_ends: None }
    }

    /// Admits waiting requests and starts a pass, unless one is under way.
    fn start_pass(&mut self, now: Time) {
        if self.pass_ends.is_some() {
            return;
        }
        let mut work = self.times.fixed;
        while let Some((running, prompt)) = self.queue.pop(now, self.running.len()) {
            work += self.times.prefill + prompt;
            self.running.push(running);
        }
        if !self.running.is_empty() {
            work += self.times.per_sequence * self.running.len() as u32;
            self.pass_ends = Some(now + self.queue.vary(now, work));
        }
    }
}

impl Scheduler for Batch {
    fn submit(&mut self, now: Time, request: u64, turn: Turn) -> Result<(), Refusal> {
        self.queue.push(now, self.running.len(), request, turn)?;
        self.start_pass(now);
        Ok(())
    }

    fn cancel(&mut self, now: Time, request: u64) {
        self.queue.remove(request);
        self.running.retain(|running| running.request != request);
        self.start_pass(now);
    }

    fn next_at(&self) -> Option<Time> {
        self.pass_ends
    }

    fn advance(&mut self, now: Time, emitted: &mut Vec<Token>) {
        while let Some(at) = self.pass_ends.take_if(|&mut at| at <= now) {
            self.running.retain_mut(|running| running.emit(at, emitted));
            self.start_pass(at);
        }
    }

    fn waiting(&self) -> usize {
        self.queue.len()
    }

    fn running(&self) -> usize {
        self.running.len()
    }
}
