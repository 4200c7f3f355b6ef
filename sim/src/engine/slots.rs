//! The scheduler of [`Speed::Independent`](super::Speed::Independent), whose requests do not slow each other.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::time::Duration;

use loadline_shared::base::units::Time;
use loadline_shared::load::workload::Turn;

use super::queue::{Queue, Running};
use super::{Model, Refusal, Scheduler, Token};

#[derive(Debug)]
pub(super) struct Slots {
    queue: Queue,
    ttft: Duration,
    itl: Duration,
    /// Whether the engine's speed never changes, so that the time of a whole reply is known at its start.
    is_steady: bool,
    skips_middle_tokens: bool,
    /// The running requests by the time of their next token, each with its own time between tokens.
    running: BinaryHeap<Reverse<(Time, Running, Duration)>>,
}

impl Slots {
    pub fn new(model: Model, ttft: Duration, itl: Duration) -> Self {
        Self {
            queue: Queue::new(model),
            ttft,
            itl,
            is_steady: model.quirks.is_steady(),
            skips_middle_tokens: false,
            running: BinaryHeap::new(),
        }
    }

    fn admit(&mut self, now: Time) {
        while let Some((running, prompt)) = self.queue.pop(now, self.running.len()) {
            let [ttft, itl] =
                [self.ttft + prompt, self.itl].map(|time| time.mul_f64(self.queue.quirks.variation()));
            let first = now + self.queue.vary(now, ttft);
            self.running.push(Reverse((first, running, itl)));
        }
    }
}

impl Scheduler for Slots {
    fn submit(&mut self, now: Time, request: u64, turn: Turn) -> Result<(), Refusal> {
        self.queue.push(now, self.running.len(), request, turn)?;
        self.admit(now);
        Ok(())
    }

    fn cancel(&mut self, now: Time, request: u64) {
        self.queue.remove(request);
        self.running.retain(|Reverse((_, running, _))| running.request != request);
        self.admit(now);
    }

    fn next_at(&self) -> Option<Time> {
        self.running.peek().map(|Reverse((at, ..))| *at)
    }

    fn advance(&mut self, now: Time, emitted: &mut Vec<Token>) {
        while let Some(at) = self.next_at().filter(|&at| at <= now) {
            let Some(mut first) = self.running.peek_mut() else { return };
            let Reverse((next_token_at, running, itl)) = &mut *first;
            let next = at + self.queue.vary(at, *itl);
            if running.emit(at, emitted) {
                *next_token_at = next;
                if self.skips_middle_tokens {
                    // The jitter of n tokens adds up to that of one piece of work that is √n tokens long.
                    let more = f64::from(running.skip_to_last() - 1);
                    *next_token_at +=
                        itl.mul_f64(more - more.sqrt()) + self.queue.vary(at, itl.mul_f64(more.sqrt()));
                }
                continue;
            }
            PeekMut::pop(first);
            self.admit(at);
        }
    }

    fn waiting(&self) -> usize {
        self.queue.len()
    }

    fn running(&self) -> usize {
        self.running.len()
    }

    fn skip_middle_tokens(&mut self) {
        self.skips_middle_tokens = self.is_steady;
    }
}
