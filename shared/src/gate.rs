//! The limits that hold for each single request. Threads take their permits from atomics.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crate::event::Cause;
use crate::plan::Limits;
use crate::shard::Shard;
use crate::units::{Count, Time, to_nanos};

/// A number of permits that threads share.
#[derive(Debug)]
pub struct Permits(AtomicU64);

impl Permits {
    pub fn new(count: u64) -> Self {
        Self(AtomicU64::new(count))
    }

    pub fn take(&self, count: u64) -> bool {
        self.0.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(count)).is_ok()
    }
}

#[derive(Debug)]
pub struct Gate {
    requests: Permits,
    tokens: Permits,
    spent: OnceLock<Cause>,
    /// The least time between two sends of a closed load, under `max_rate`.
    spacing: Option<Duration>,
    most_rate: f64,
    next_slot_ns: AtomicU64,
    started: AtomicU64,
}

impl Gate {
    pub fn new(limits: &Limits, shard: Shard) -> Self {
        let share = |limit: Option<Count>| Permits::new(limit.map_or(u64::MAX, |n| shard.share(n.get())));
        Self {
            requests: share(limits.max_requests),
            tokens: share(limits.max_total_tokens),
            spent: OnceLock::new(),
            spacing: limits.max_rate.map(|rate| Duration::from_secs_f64(shard.count as f64 / rate.get())),
            most_rate: limits.most_rate(),
            next_slot_ns: AtomicU64::new(0),
            started: AtomicU64::new(0),
        }
    }

    /// Reserves one request and its tokens. After one refusal all are refused, or only the short
    /// requests would get through.
    pub fn admit(&self, tokens: u64) -> Result<(), Cause> {
        let cause = if let Some(cause) = self.spent() {
            cause
        } else if !self.requests.take(1) {
            Cause::MaxRequests
        } else if !self.tokens.take(tokens) {
            Cause::MaxTotalTokens
        } else {
            return Ok(());
        };
        Err(*self.spent.get_or_init(|| cause))
    }

    /// Refuses every request from now on.
    pub fn close(&self, cause: Cause) {
        self.spent.get_or_init(|| cause);
    }

    /// The limit that has refused a request, if any.
    pub fn spent(&self) -> Option<Cause> {
        self.spent.get().copied()
    }

    /// When a user who is ready at `ready` may send.
    pub(crate) fn pace(&self, ready: Time) -> Time {
        let Some(spacing) = self.spacing else { return ready };
        let slot = |next_ns: u64| ready.max(Duration::from_nanos(next_ns));
        let advance = |next_ns: u64| Some((slot(next_ns) + spacing).as_nanos() as u64);
        self.next_slot_ns.fetch_update(Relaxed, Relaxed, advance).map_or(ready, slot)
    }

    /// When a retry that is called for at `now` has room under `max_rate`, beside first attempts at
    /// `rate`; `None` if not by `latest`. Users leave it room by themselves, since it takes one of their slots.
    pub(crate) fn pace_retry(&self, now: Time, latest: Time, rate: f64) -> Option<Time> {
        let Some(spacing) = self.spacing else { return Some(now) };
        let spacing =
            Duration::try_from_secs_f64(spacing.as_secs_f64() / (1.0 - rate / self.most_rate)).ok()?;
        let slot = |next_ns: u64| now.max(Duration::from_nanos(next_ns));
        let advance =
            |next_ns: u64| (slot(next_ns) <= latest).then(|| to_nanos(slot(next_ns).saturating_add(spacing)));
        self.next_slot_ns.fetch_update(Relaxed, Relaxed, advance).ok().map(slot)
    }

    /// Numbers a request as it starts.
    pub fn next_id(&self) -> u64 {
        self.started.fetch_add(1, Relaxed)
    }

    pub fn started(&self) -> u64 {
        self.started.load(Relaxed)
    }
}
