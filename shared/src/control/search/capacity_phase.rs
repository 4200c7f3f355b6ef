//! The phase of a sweep that finds capacity. It runs a [`CapacityFinder`] within a share of the sweep's limits.

use std::time::Duration;

use super::effort::PhaseTimes;
use super::fixed::Fixed;
use super::hold::Hold;
use super::shortfall::{DEFAULT_SHORTFALL, Shortfall};
use super::throughput::CapacityFinder;
use crate::base::units::Time;
use crate::log::event::Bound;
use crate::plan::{Peak, Plan, SweepOptions};

/// The shares of a limit, of what is left after the sync phase, that finding capacity may use. The later phases have
/// the rest.
#[derive(Clone, Copy)]
struct Shares {
    /// The share that the phase aims for.
    planned: f64,
    /// The share that it may use if it would otherwise end with only a lower bound.
    max: f64,
}

const SHARES_WITH_SLO: Shares = Shares { planned: 0.4, max: 0.6 };
const SHARES_WITHOUT_SLO: Shares = Shares { planned: 0.7, max: 1.0 };
/// The later phases offer about this share of capacity, on average.
const LATER_LOAD: f64 = 0.7;
/// After the capacity is found, the load may stay on for this long, or for the longest stay if that is more.
const MIN_FINISHING_TIME: Duration = Duration::from_secs(60);

pub struct CapacityPhase {
    pub times: PhaseTimes,
    pub finder: Box<dyn CapacityFinder>,
    /// The expected time of the phases that follow.
    pub later: Duration,
    /// Whether the phase must start again, because a pause has spoiled a finder that cannot measure again by itself.
    pub is_spoiled: bool,
    /// When the finder's estimate became final.
    found_at: Option<Time>,
    /// The time at which the finder must end with what it has.
    cutoff: Time,
    /// The requests that are left for the later phases if this one uses its planned share.
    planned_reserve: f64,
    /// The requests that are left for the later phases if this one uses its maximum share.
    min_reserve: f64,
}

impl CapacityPhase {
    /// The phase begins at `now`, when the limits allow `requests_left` more requests. `reply_length` is the mean
    /// length of a reply, in tokens.
    pub fn new(
        plan: &Plan,
        options: &SweepOptions,
        mut times: PhaseTimes,
        later: Duration,
        (now, requests_left): (Time, f64),
        reply_length: f64,
    ) -> Self {
        let limits = &plan.limits;
        let shares = if plan.objectives().is_empty() { SHARES_WITHOUT_SLO } else { SHARES_WITH_SLO };
        let mut cutoff = Time::MAX;
        if let Some(max_time) = limits.max_time {
            let left = max_time.0.saturating_sub(now + times.latency);
            let end_with = |share: f64| now + left.mul_f64(share).max(left.saturating_sub(later));
            times = times.within(now, end_with(shares.planned));
            cutoff = end_with(shares.max);
        }
        times.doubling = options.doubling.unwrap_or(times.doubling);
        let finder: Box<dyn CapacityFinder> = match options.peak {
            Peak::Hold => Box::new(Hold::new(times, limits, reply_length)),
            Peak::Ramp => {
                Box::new(Shortfall::new(times, limits, options.shortfall.unwrap_or(DEFAULT_SHORTFALL)))
            }
            Peak::Fixed => Box::new(Fixed::new(times, limits)),
        };
        let kept = |share: f64| if requests_left.is_finite() { requests_left * (1.0 - share) } else { 0.0 };
        Self {
            times,
            finder,
            later,
            is_spoiled: false,
            found_at: None,
            cutoff,
            planned_reserve: kept(shares.planned),
            min_reserve: kept(shares.max),
        }
    }

    /// Whether the load has stayed on for long enough since the capacity was found. A server that serves short prompts
    /// first may never finish the last measured requests under load.
    pub fn has_waited_enough(&mut self, now: Time) -> bool {
        now >= *self.found_at.get_or_insert(now) + self.times.stay.longest.max(MIN_FINISHING_TIME)
    }

    /// Tells the finder when its planned share of the requests will be spent, at `rps`.
    pub fn pace(&mut self, now: Time, requests_left: f64, rps: f64) {
        let seconds = self.spare(self.planned_reserve, requests_left, rps) / rps;
        let due = Duration::try_from_secs_f64(seconds).map_or(Time::MAX, |time| now.saturating_add(time));
        self.finder.set_due(due.min(self.times.capacity_due));
    }

    /// The limit, if any, whose maximum share does not allow `seconds` more at `rps`.
    pub fn limit_within(&self, now: Time, seconds: f64, requests_left: f64, rps: f64) -> Option<Bound> {
        if now.as_secs_f64() + seconds >= self.cutoff.as_secs_f64() {
            Some(Bound::MaxTime)
        } else {
            (self.spare(self.min_reserve, requests_left, rps) <= seconds * rps).then_some(Bound::Allowance)
        }
    }

    /// The requests that this phase may still use. It leaves `reserve` to the later phases, or what they need if that
    /// is less.
    fn spare(&self, reserve: f64, requests_left: f64, rps: f64) -> f64 {
        (requests_left - reserve.min(self.later.as_secs_f64() * rps * LATER_LOAD)).max(0.0)
    }
}
