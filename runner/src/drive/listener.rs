//! Follows an attempt, to update the thread's counters and to measure the generator's own share of the latency.

use std::rc::Rc;
use std::time::{Duration, Instant};

use loadline_shared::base::units::Time;
use loadline_shared::log::event::Cause;
use loadline_shared::log::record::{Clock, ErrorKind, Failure, Record};
use loadline_shared::log::timing::LateReads;

use super::state::ThreadState;
use crate::net::{Arrival, Listener, Milestone, is_metered};

/// A time-out is blamed on the generator if its lag is more than the time-out divided by this.
const STALL_TIMEOUT_DIVISOR: u32 = 10;

/// Measures the generator's lag in one attempt: `lag = send_lag + read_lag`.
pub struct AttemptListener {
    thread_state: Rc<ThreadState>,
    reads: LateReads,
    /// When the attempt began, and how long after its due time that was.
    began: Option<(Instant, Duration)>,
    /// How much the generator delayed the sending.
    send_lag: Duration,
    /// When the attempt first had a connection.
    connected: Option<Instant>,
    /// How much the generator delayed reading the first token, or the first token of the answer. It is `None` until
    /// the reply has begun to stream.
    read_lag: Option<Duration>,
}

impl AttemptListener {
    pub fn new(thread_state: Rc<ThreadState>) -> Self {
        Self {
            thread_state,
            reads: LateReads::default(),
            began: None,
            send_lag: Duration::ZERO,
            connected: None,
            read_lag: None,
        }
    }

    /// Notes that an attempt which was due at `due` begins now.
    pub fn begin(&mut self, due: Time) {
        let now = Instant::now();
        self.send_lag = self.thread_state.context.clock.time_of(now).saturating_sub(due);
        self.began = Some((now, self.send_lag));
    }

    /// Writes the generator's lag into `record`. `end` is when the attempt ended, unless it was cancelled.
    pub fn mark(&self, record: &mut Record, end: Option<Arrival>) {
        // A stall at the end also counts in two cases: the reply was not streamed, so that its end is its first
        // output; or the end has no kernel timestamp, so that it was timed when it was read.
        let at_end = (self.read_lag.is_none() || end.is_none_or(|end| end.clock != Clock::Kernel))
            .then(|| read_lag(&self.thread_state, self.connected, Instant::now()));
        record.lag = self.send_lag + self.read_lag.max(at_end).unwrap_or_default();
        self.reads.mark(record);
        if record.failed_with(ErrorKind::Timeout)
            && record.lag * STALL_TIMEOUT_DIVISOR > self.thread_state.context.plan.target.timeout.0
        {
            let message = "the time-out ran out while the generator itself was stalled";
            record.error = Some(Failure::new(ErrorKind::Client, message));
        }
    }
}

impl Drop for AttemptListener {
    fn drop(&mut self) {
        if self.read_lag.is_some() {
            self.thread_state.counters.end_stream();
        }
    }
}

impl Listener for AttemptListener {
    fn reached(&mut self, milestone: Milestone<'_>) {
        let ThreadState { context, counters, heartbeat, idle_sleep, .. } = &*self.thread_state;
        match milestone {
            Milestone::Connected { handshake_wait } => {
                // The thread may also have stalled while the request waited for a permit or for a connection.
                let lag_so_far = |(began, late): (Instant, Duration)| {
                    late + (handshake_wait + heartbeat.stall()).min(began.elapsed())
                };
                self.send_lag = self.began.map(lag_so_far).unwrap_or_default();
                if self.connected.replace(Instant::now()).is_none() {
                    counters.add_sent();
                }
            }
            Milestone::Head(headers) => {
                let is_exempt = context.sources.workload_info.is_private_engine;
                if !is_exempt && context.plan.is_unbounded() && is_metered(headers) {
                    context.limiter.close(Cause::PaidApi);
                }
            }
            Milestone::Output { chunks, arrival, is_first } => {
                if context.servers[0].api.generates() {
                    counters.add_tokens(chunks.into());
                }
                if arrival.clock == Clock::Kernel {
                    idle_sleep.add_stamped(chunks);
                }
                let lateness = || read_lag(&self.thread_state, self.connected, arrival.at);
                if is_first {
                    if self.read_lag.is_none() {
                        counters.begin_stream();
                    }
                    self.read_lag = self.read_lag.max(Some(lateness()));
                }
                self.reads.note(chunks, context.clock.time_of(arrival.at), arrival.clock, lateness);
            }
        }
    }
}

/// How late a read was. The thread's stall counts as well as the age of the bytes, because a read of several packets
/// has only the last packet's timestamp.
fn read_lag(thread_state: &ThreadState, connected: Option<Instant>, arrived: Instant) -> Duration {
    connected.map_or(Duration::ZERO, |connected| {
        thread_state.heartbeat.stall().max(arrived.elapsed()).min(connected.elapsed())
    })
}
