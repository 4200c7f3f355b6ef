//! The limits that hold for each single request. Threads take their permits from atomics.

mod token_budget;

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use self::token_budget::TokenBudget;
use super::shard::Shard;
use super::step::Load;
use super::workload::Turn;
use crate::base::units::{Count, Span, Time, to_nanos};
use crate::log::event::Cause;
use crate::log::record::Record;
use crate::plan::Limits;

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

/// What may still be sent under `max_requests` and `max_total_tokens`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
pub struct Allowance {
    requests: u64,
    tokens: u64,
    /// What the server has been seen to add to a turn.
    template_overhead: u64,
}

impl Allowance {
    pub fn whole(limits: &Limits) -> Self {
        Limiter::new(limits).left()
    }

    pub(crate) fn plus(self, other: Self) -> Self {
        Self {
            requests: self.requests.saturating_add(other.requests),
            tokens: self.tokens.saturating_add(other.tokens),
            template_overhead: self.template_overhead.max(other.template_overhead),
        }
    }

    pub fn part(self, shard: Shard, load: Load) -> Self {
        Self { requests: shard.part(self.requests, load), tokens: shard.part(self.tokens, load), ..self }
    }
}

#[derive(Debug)]
pub struct Limiter {
    requests: Permits,
    tokens: TokenBudget,
    spent: OnceLock<Cause>,
    most_rate: f64,
    /// The least time between two of the shard's sends, under `max_rate`.
    spacing_ns: AtomicU64,
    next_slot_ns: AtomicU64,
    started: AtomicU64,
}

/// The time of so many sends at `rate`.
fn slots(count: f64, rate: f64) -> Duration {
    Duration::try_from_secs_f64(count / rate).unwrap_or(Span::LONGEST)
}

impl Limiter {
    /// It allows the whole of each limit.
    pub fn new(limits: &Limits) -> Self {
        let (most, tokens) =
            (|limit: Option<Count>| limit.map_or(u64::MAX, Count::get), TokenBudget::default());
        tokens.fill(most(limits.max_total_tokens), 0);
        Self {
            requests: Permits::new(most(limits.max_requests)),
            tokens,
            spent: OnceLock::new(),
            most_rate: limits.rate_cap(),
            spacing_ns: AtomicU64::new(to_nanos(slots(1.0, limits.rate_cap()))),
            next_slot_ns: AtomicU64::new(0),
            started: AtomicU64::new(0),
        }
    }

    pub fn left(&self) -> Allowance {
        Allowance {
            requests: self.requests.0.load(Relaxed),
            tokens: self.tokens.left(),
            template_overhead: self.tokens.template_overhead(),
        }
    }

    /// In place of what was left. Nothing may be sending.
    pub fn allow(&self, allowance: Allowance) {
        self.requests.0.store(allowance.requests, Relaxed);
        self.tokens.fill(allowance.tokens, allowance.template_overhead);
    }

    /// From `at` on, `shard` has the part of `max_rate` that it has of `load`. Shards begin in turn.
    pub(crate) fn share_rate(&self, at: Time, shard: Shard, load: Load) {
        let whole = load.concurrency().unwrap_or(shard.count);
        let spacing = slots(whole as f64 / shard.share(whole).max(1) as f64, self.most_rate);
        self.spacing_ns.store(to_nanos(spacing), Relaxed);
        self.next_slot_ns.fetch_max(to_nanos(at + slots(shard.rank as f64, self.most_rate)), Relaxed);
    }

    fn spacing(&self) -> Option<Duration> {
        self.most_rate.is_finite().then(|| Duration::from_nanos(self.spacing_ns.load(Relaxed)))
    }

    /// Reserves one request and its tokens, until it is [settled](Self::settle). After one refusal all are
    /// refused, or only the short requests would get through.
    pub fn admit(&self, asked: Turn, turn: u32) -> Result<(), Cause> {
        let cause = if let Some(cause) = self.spent() {
            cause
        } else if !self.requests.take(1) {
            Cause::MaxRequests
        } else if !self.tokens.reserve(asked.tokens(), turn) {
            Cause::MaxTotalTokens
        } else {
            return Ok(());
        };
        Err(*self.spent.get_or_init(|| cause))
    }

    /// Puts what an attempt used in place of what it reserved.
    pub fn settle(&self, ended: &Record) {
        self.tokens.settle(ended);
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
    pub fn pace(&self, ready: Time) -> Time {
        let Some(spacing) = self.spacing() else { return ready };
        let slot = |next_ns: u64| ready.max(Duration::from_nanos(next_ns));
        let advance = |next_ns: u64| Some((slot(next_ns) + spacing).as_nanos() as u64);
        self.next_slot_ns.fetch_update(Relaxed, Relaxed, advance).map_or(ready, slot)
    }

    /// When a retry that is called for at `now` has room under `max_rate`, beside first attempts at
    /// `rate`; `None` if not by `latest`. Users leave it room by themselves, since it takes one of their slots.
    pub(crate) fn pace_retry(&self, now: Time, latest: Time, rate: f64) -> Option<Time> {
        let Some(spacing) = self.spacing() else { return Some(now) };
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
