//! Enforces the limits that apply to each single request: `max_requests`, `max_total_tokens`, `max_cost` and
//! `max_rate`. All the state is in atomics, so that load threads share it without locks.

mod token_budget;

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use self::token_budget::{PARTS_OF_CURRENCY, TokenBudget};
use super::shard::Shard;
use super::step::Load;
use super::workload::Turn;
use crate::base::units::{Count, Span, Time, to_nanos};
use crate::log::event::Cause;
use crate::log::record::Record;
use crate::plan::Plan;

/// A number of permits that threads share.
#[derive(Debug)]
pub struct Permits(AtomicU64);

impl Permits {
    /// Makes `count` permits.
    pub fn new(count: u64) -> Self {
        Self(AtomicU64::new(count))
    }

    /// Takes `count` permits. If fewer are left, it takes none and returns false.
    pub fn take(&self, count: u64) -> bool {
        self.0.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(count)).is_ok()
    }
}

/// What may still be sent under `max_requests`, `max_total_tokens` and `max_cost`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
pub struct Allowance {
    requests: u64,
    tokens: u64,
    /// The most tokens that the server has been seen to add to a turn, as its chat template does.
    template_overhead: u64,
    money: u64,
    /// The most money that the server has been seen to add to a turn.
    template_cost: u64,
}

impl Allowance {
    /// The whole of each limit.
    pub fn whole(plan: &Plan) -> Self {
        Limiter::new(plan).left()
    }

    pub(crate) fn plus(self, other: Self) -> Self {
        Self {
            requests: self.requests.saturating_add(other.requests),
            tokens: self.tokens.saturating_add(other.tokens),
            template_overhead: self.template_overhead.max(other.template_overhead),
            money: self.money.saturating_add(other.money),
            template_cost: self.template_cost.max(other.template_cost),
        }
    }

    /// The part of this allowance that `shard` gets for `load`.
    pub fn part(self, shard: Shard, load: Load) -> Self {
        let [requests, tokens, money] =
            [self.requests, self.tokens, self.money].map(|all| shard.part(all, load));
        Self { requests, tokens, money, ..self }
    }
}

/// Admits or refuses each request under the run's limits, and gives it its id.
#[derive(Debug)]
pub struct Limiter {
    requests: Permits,
    tokens: TokenBudget,
    money: TokenBudget,
    /// The first limit that refused a request.
    spent: OnceLock<Cause>,
    max_rate: f64,
    /// The least time between two of the shard's sends, under `max_rate`.
    spacing_ns: AtomicU64,
    /// The earliest time at which `max_rate` allows the next send.
    next_slot_ns: AtomicU64,
    /// The number of requests that have started, which is also the next id.
    started: AtomicU64,
}

/// The time that `count` sends take at `rate`.
fn slots(count: f64, rate: f64) -> Duration {
    Duration::try_from_secs_f64(count / rate).unwrap_or(Span::MAX)
}

impl Limiter {
    /// Makes a limiter that allows the whole of each limit.
    pub fn new(Plan { limits, cost, .. }: &Plan) -> Self {
        let (count_or_max, tokens) =
            (|limit: Option<Count>| limit.map_or(u64::MAX, Count::get), TokenBudget::default());
        tokens.fill(count_or_max(limits.max_total_tokens), 0);
        let money = TokenBudget::at_prices(limits.max_cost.and(cost.price));
        money.fill(limits.max_cost.map_or(u64::MAX, |max| (max.get() * PARTS_OF_CURRENCY) as u64), 0);
        Self {
            requests: Permits::new(count_or_max(limits.max_requests)),
            tokens,
            money,
            spent: OnceLock::new(),
            max_rate: limits.rate_cap(),
            spacing_ns: AtomicU64::new(to_nanos(slots(1.0, limits.rate_cap()))),
            next_slot_ns: AtomicU64::new(0),
            started: AtomicU64::new(0),
        }
    }

    /// What may still be sent.
    pub fn left(&self) -> Allowance {
        Allowance {
            requests: self.requests.0.load(Relaxed),
            tokens: self.tokens.left(),
            template_overhead: self.tokens.template_overhead(),
            money: self.money.left(),
            template_cost: self.money.template_overhead(),
        }
    }

    /// Replaces what may still be sent with `allowance`. Call this only while nothing is being sent.
    pub fn allow(&self, allowance: Allowance) {
        self.requests.0.store(allowance.requests, Relaxed);
        self.tokens.fill(allowance.tokens, allowance.template_overhead);
        self.money.fill(allowance.money, allowance.template_cost);
    }

    /// From `at` on, gives `shard` the same share of `max_rate` as it has of `load`. The shards' first sends are
    /// staggered by rank.
    pub(crate) fn share_rate(&self, at: Time, shard: Shard, load: Load) {
        let whole = load.concurrency().unwrap_or(shard.count);
        let spacing = slots(whole as f64 / shard.share(whole).max(1) as f64, self.max_rate);
        self.spacing_ns.store(to_nanos(spacing), Relaxed);
        self.next_slot_ns.fetch_max(to_nanos(at + slots(shard.rank as f64, self.max_rate)), Relaxed);
    }

    fn spacing(&self) -> Option<Duration> {
        self.max_rate.is_finite().then(|| Duration::from_nanos(self.spacing_ns.load(Relaxed)))
    }

    /// Reserves one request and its tokens, until it is [settled](Self::settle). After one refusal every request is
    /// refused; otherwise only the short requests would get through.
    pub fn admit(&self, asked: Turn, turn: u32) -> Result<(), Cause> {
        let cause = if let Some(cause) = self.spent() {
            cause
        } else if !self.requests.take(1) {
            Cause::MaxRequests
        } else if !self.tokens.reserve(asked, turn) {
            Cause::MaxTotalTokens
        } else if !self.money.reserve(asked, turn) {
            Cause::MaxCost
        } else {
            return Ok(());
        };
        Err(*self.spent.get_or_init(|| cause))
    }

    /// Replaces the tokens that an attempt reserved with the tokens that it used.
    pub fn settle(&self, ended: &Record) {
        self.tokens.settle(ended);
        self.money.settle(ended);
    }

    /// Refuses every request from now on.
    pub fn close(&self, cause: Cause) {
        self.spent.get_or_init(|| cause);
    }

    /// The limit that has refused a request, if any.
    pub fn spent(&self) -> Option<Cause> {
        self.spent.get().copied()
    }

    /// The time at which `max_rate` lets a user send who is ready at `ready`. The call takes that slot.
    pub fn pace(&self, ready: Time) -> Time {
        let Some(spacing) = self.spacing() else { return ready };
        let slot = |next_ns: u64| ready.max(Duration::from_nanos(next_ns));
        let advance = |next_ns: u64| Some((slot(next_ns) + spacing).as_nanos() as u64);
        self.next_slot_ns.fetch_update(Relaxed, Relaxed, advance).map_or(ready, slot)
    }

    /// The time at which `max_rate` has room for a retry that is wanted at `now`, or `None` if that is after `latest`.
    /// `rate` is the rate of first attempts. It is zero in a closed load, where a retry takes one of the users' slots.
    pub(crate) fn pace_retry(&self, now: Time, latest: Time, rate: f64) -> Option<Time> {
        let Some(spacing) = self.spacing() else { return Some(now) };
        let spacing =
            Duration::try_from_secs_f64(spacing.as_secs_f64() / (1.0 - rate / self.max_rate)).ok()?;
        let slot = |next_ns: u64| now.max(Duration::from_nanos(next_ns));
        let advance =
            |next_ns: u64| (slot(next_ns) <= latest).then(|| to_nanos(slot(next_ns).saturating_add(spacing)));
        self.next_slot_ns.fetch_update(Relaxed, Relaxed, advance).ok().map(slot)
    }

    /// Gives the next id to a request that starts.
    pub fn next_id(&self) -> u64 {
        self.started.fetch_add(1, Relaxed)
    }

    /// The number of requests that have started.
    pub fn started(&self) -> u64 {
        self.started.load(Relaxed)
    }
}
