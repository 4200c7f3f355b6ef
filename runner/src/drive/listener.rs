//! Listening to an attempt: for the thread's counters, and for the generator's own part in its latency.

use std::rc::Rc;
use std::time::{Duration, Instant};

use loadline_shared::base::units::Time;
use loadline_shared::log::event::Cause;
use loadline_shared::log::record::{Clock, ErrorKind, Failure, Record};
use loadline_shared::log::timing::LateReads;

use super::state::Local;
use crate::net::{Arrival, Listener, Milestone, is_metered};

pub struct AttemptListener {
    local: Rc<Local>,
    reads: LateReads,
    /// When the attempt began, and how long after it was due.
    woke: Option<(Instant, Duration)>,
    to_send: Duration,
    /// When there was first a connection.
    connected: Option<Instant>,
    /// The stall of the thread before it read the first output, or the first answer.
    to_read: Option<Duration>,
}

impl AttemptListener {
    pub fn new(local: Rc<Local>) -> Self {
        Self {
            local,
            reads: LateReads::default(),
            woke: None,
            to_send: Duration::ZERO,
            connected: None,
            to_read: None,
        }
    }

    pub fn begin(&mut self, due: Time) {
        let now = Instant::now();
        self.to_send = self.local.context.clock.time_of(now).saturating_sub(due);
        self.woke = Some((now, self.to_send));
    }

    /// `end` is when the attempt ended, if it did so by itself.
    pub fn mark(&self, record: &mut Record, end: Option<Arrival>) {
        // A whole reply's first output is its end, and an end that has no stamp is timed as it is read.
        let at_end = (self.to_read.is_none() || end.is_none_or(|end| end.clock != Clock::Kernel))
            .then(|| to_read(&self.local, self.connected, Instant::now()));
        record.lag = self.to_send + self.to_read.max(at_end).unwrap_or_default();
        self.reads.mark(record);
        if record.failed_with(ErrorKind::Timeout)
            && record.lag * 10 > self.local.context.plan.target.timeout.0
        {
            let message = "the time-out ran out while the generator itself was stalled";
            record.error = Some(Failure::new(ErrorKind::Client, message));
        }
    }
}

impl Listener for AttemptListener {
    fn reached(&mut self, milestone: Milestone<'_>) {
        let Local { context, gauge, heartbeat, nap, .. } = &*self.local;
        match milestone {
            Milestone::Connected { handshake_wait } => {
                // The thread may also have stalled while the request waited for a permit or a connection.
                let since = |(woke, late): (Instant, Duration)| {
                    late + (handshake_wait + heartbeat.stall()).min(woke.elapsed())
                };
                self.to_send = self.woke.map(since).unwrap_or_default();
                if self.connected.replace(Instant::now()).is_none() {
                    gauge.add_sent();
                }
            }
            Milestone::Head(headers) => {
                let is_exempt = context.sources.briefing.is_private_engine;
                if !is_exempt && context.plan.is_unbounded() && is_metered(headers) {
                    context.gate.close(Cause::PaidApi);
                }
            }
            Milestone::Output { chunks, arrival, is_first } => {
                gauge.add_tokens(chunks.into());
                if arrival.clock == Clock::Kernel {
                    nap.add_stamped(chunks);
                }
                let lateness = || to_read(&self.local, self.connected, arrival.at);
                if is_first {
                    self.to_read = self.to_read.max(Some(lateness()));
                }
                self.reads.note(chunks, context.clock.time_of(arrival.at), arrival.clock, lateness);
            }
        }
    }
}

/// A read that holds several packets has the last one's stamp, so its age alone would miss a stall.
fn to_read(local: &Local, connected: Option<Instant>, arrived: Instant) -> Duration {
    connected.map_or(Duration::ZERO, |connected| {
        local.heartbeat.stall().max(arrived.elapsed()).min(connected.elapsed())
    })
}
