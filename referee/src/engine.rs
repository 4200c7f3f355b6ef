//! The scheduler, which decides when each token is due. It has no sockets and no clock.
//!
//! Each piece of work is timed from when the one before it was due, and not from when that one was done. A
//! late wake-up therefore costs no capacity.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, VecDeque};
use std::mem;

use crate::flags::Flags;
use crate::request::{Nanos, Params, Request};
use crate::truth::Truth;

/// The engine's way to the outside.
pub trait Output {
    fn now(&self) -> Nanos;
    /// Sends the token that `request.sent_tokens` has just counted.
    fn send_token(&mut self, request: &Request);
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    /// The request with this ID has passed authentication and routing.
    Enqueue(u64),
    /// The request with this ID is due a token.
    Token(u64),
    /// A batching engine's step ends, and gives each running request a token.
    Step,
}

pub struct Engine<'a> {
    flags: &'a Flags,
    jitter: Jitter,
    timers: BinaryHeap<Reverse<(Nanos, Timer)>>,
    /// The unfinished requests by ID. A timer or the batch may still name a cancelled one.
    requests: HashMap<u64, Request>,
    last_id: u64,
    queue: VecDeque<u64>,
    running: usize,
    batch: Vec<u64>,
    in_step: bool,
    truth: Truth,
}

impl<'a> Engine<'a> {
    pub fn new(flags: &'a Flags) -> Self {
        Self {
            flags,
            jitter: Jitter { fraction: flags.jitter, cold_start: flags.cold_start, state: 0 },
            timers: BinaryHeap::new(),
            requests: HashMap::new(),
            last_id: 0,
            queue: VecDeque::new(),
            running: 0,
            batch: Vec::new(),
            in_step: false,
            truth: Truth::default(),
        }
    }

    /// Accepts a request and returns its ID, unless the queue is full.
    pub fn submit(&mut self, connection: usize, params: Params, arrived: Nanos) -> Option<u64> {
        if self.running >= self.flags.max_running() && self.queue.len() >= self.flags.max_queue() {
            self.truth.rejected += 1;
            return None;
        }
        self.last_id += 1;
        let id = self.last_id;
        let queued = arrived + self.flags.auth + self.flags.route;
        self.requests.insert(id, Request { id, connection, params, arrived, queued, ..Request::default() });
        if queued == arrived {
            self.enqueue(id, queued);
        } else {
            self.timers.push(Reverse((queued, Timer::Enqueue(id))));
        }
        Some(id)
    }

    /// Drops a request and frees its slot. A finished request is left as it is.
    pub fn cancel(&mut self, id: u64, now: Nanos) {
        let Some(request) = self.requests.remove(&id) else { return };
        self.truth.cancelled += 1;
        self.queue.retain(|queued| *queued != id);
        if request.started.is_some() {
            self.running -= 1;
            self.admit(now);
        }
    }

    /// When `fire_next` is next due.
    pub fn next_due(&self) -> Option<Nanos> {
        self.timers.peek().map(|Reverse((due, _))| *due)
    }

    /// Does the work of the earliest timer.
    pub fn fire_next(&mut self, output: &mut impl Output) {
        let Some(Reverse((due, timer))) = self.timers.pop() else { return };
        match timer {
            Timer::Enqueue(id) => self.enqueue(id, due),
            Timer::Token(id) => {
                if self.emit(id, output) {
                    self.set_timer(timer, due, self.flags.itl);
                } else {
                    self.admit(due);
                }
            }
            Timer::Step => {
                let mut batch = mem::take(&mut self.batch);
                batch.retain(|id| self.emit(*id, output));
                self.batch = batch;
                self.in_step = false;
                self.admit(due);
            }
        }
    }

    /// Returns the record of all that has happened since the last call.
    pub fn take_truth(&mut self) -> Truth {
        mem::take(&mut self.truth)
    }

    fn set_timer(&mut self, timer: Timer, start: Nanos, mean_duration: Nanos) {
        self.timers.push(Reverse((start + self.jitter.apply(mean_duration), timer)));
    }

    fn enqueue(&mut self, id: u64, now: Nanos) {
        if self.requests.contains_key(&id) {
            self.queue.push_back(id);
            self.admit(now);
            self.truth.peak_queue = self.truth.peak_queue.max(self.queue.len());
        }
    }

    /// Starts waiting requests. A batching engine does so only between two steps.
    fn admit(&mut self, now: Nanos) {
        if self.in_step {
            return;
        }
        let flags = self.flags;
        let batching = flags.batch > 0;
        let mut admitted = 0;
        while self.running < flags.max_running() {
            let Some(id) = self.queue.pop_front() else { break };
            let Some(request) = self.requests.get_mut(&id) else { continue };
            let started = now.max(request.queued);
            request.started = Some(started);
            self.running += 1;
            admitted += 1;
            if batching {
                self.batch.push(id);
            } else {
                self.set_timer(Timer::Token(id), started, flags.ttft);
            }
        }
        if batching && self.running > 0 {
            self.in_step = true;
            let cost = flags.itl + flags.per_sequence * self.running as u64 + flags.prefill * admitted;
            self.set_timer(Timer::Step, now, cost);
        }
    }

    /// Sends one token, and returns whether more are to come.
    fn emit(&mut self, id: u64, output: &mut impl Output) -> bool {
        let Some(request) = self.requests.get_mut(&id) else { return false };
        request.sent_tokens += 1;
        request.last_token = output.now();
        if request.sent_tokens == 1 {
            request.first_token = request.last_token;
        }
        output.send_token(request);
        if !request.is_finished() {
            return true;
        }
        self.running -= 1;
        self.truth.completed.extend(self.requests.remove(&id));
        false
    }
}

/// Varies the duration of each piece of work evenly about its mean, and slows the very first piece.
struct Jitter {
    fraction: f64,
    cold_start: Nanos,
    /// The state of a linear congruential generator, so that every start of the server draws alike.
    state: u64,
}

impl Jitter {
    const MULTIPLIER: u64 = 6364136223846793005;
    const INCREMENT: u64 = 1442695040888963407;

    fn apply(&mut self, mean: Nanos) -> Nanos {
        self.state = self.state.wrapping_mul(Self::MULTIPLIER).wrapping_add(Self::INCREMENT);
        // The top 53 bits give a number from -1 to 1.
        let draw = (self.state >> 11) as f64 / (1u64 << 52) as f64 - 1.0;
        (mean as f64 * (1.0 + self.fraction * draw)) as Nanos + mem::take(&mut self.cold_start)
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;
    use crate::request::to_ms;

    struct VirtualTime(Nanos);

    impl Output for VirtualTime {
        fn now(&self) -> Nanos {
            self.0
        }

        fn send_token(&mut self, _: &Request) {}
    }

    /// Submits `count` requests of three tokens at time 0, cancels the given IDs, and runs to the end.
    fn play(flags: &str, count: usize, cancelled: &[u64]) -> Truth {
        let flags = Flags::parse_from(format!("referee {flags}").split(' '));
        let mut engine = Engine::new(&flags);
        for connection in 0..count {
            engine.submit(connection, Params { max_tokens: 3, ..Params::default() }, 0);
        }
        for id in cancelled {
            engine.cancel(*id, 0);
        }
        while let Some(due) = engine.next_due() {
            engine.fire_next(&mut VirtualTime(due));
        }
        engine.take_truth()
    }

    fn ends_ms(truth: &Truth) -> Vec<f64> {
        truth.completed.iter().map(|request| to_ms(request.last_token)).collect()
    }

    #[test]
    fn requests_beyond_the_slots_wait() {
        assert_eq!(ends_ms(&play("--slots 2", 3, &[])), [70.0, 70.0, 140.0]);
    }

    #[test]
    fn a_full_queue_rejects() {
        let truth = play("--slots 1 --max-queue 2", 5, &[]);
        assert_eq!((truth.completed.len(), truth.rejected, truth.peak_queue), (3, 2, 2));
    }

    #[test]
    fn a_cancelled_request_frees_its_slot() {
        let truth = play("--slots 1", 2, &[1]);
        assert_eq!((ends_ms(&truth), truth.cancelled), (vec![70.0], 1));
    }

    #[test]
    fn a_step_costs_more_for_each_running_and_each_admitted_request() {
        // The steps take 10 + 1 + 5, then 10 + 2 + 5, then 10 + 2, and then 10 + 1 ms.
        assert_eq!(ends_ms(&play("--batch 2 --per-seq-ms 1 --prefill-ms 5", 2, &[])), [45.0, 56.0]);
    }

    #[test]
    fn authentication_and_routing_are_not_queue_time() {
        let truth = play("--auth-ms 3 --route-ms 4", 1, &[]);
        assert_eq!((ends_ms(&truth), truth.completed[0].queue_time()), (vec![77.0], 0));
    }

    #[test]
    fn only_the_first_piece_of_work_is_cold() {
        assert_eq!(ends_ms(&play("--slots 1 --cold-ms 1000", 2, &[])), [1070.0, 1140.0]);
    }

    #[test]
    fn jitter_does_not_change_capacity() {
        let mean_ms = ends_ms(&play("--slots 1 --jitter 0.5", 5000, &[]))[4999] / 5000.0;
        assert!(mean_ms != 70.0 && (mean_ms - 70.0).abs() < 0.7, "{mean_ms}");
    }
}
