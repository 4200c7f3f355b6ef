//! An amount of time and requests, which is what a step costs and what a sweep's limits allow.

use std::time::Duration;

/// The time and the requests that steps use, or may use.
#[derive(Debug, Clone, Copy, PartialEq, Default)]
pub struct Resources {
    pub time: Duration,
    /// It is infinite if neither requests nor tokens are limited.
    pub requests: f64,
}

impl Resources {
    pub const UNLIMITED: Self = Self { time: Duration::MAX, requests: f64::INFINITY };

    pub fn plus(self, other: Self) -> Self {
        Self { time: self.time.saturating_add(other.time), requests: self.requests + other.requests }
    }

    /// One of so many equal `parts`.
    pub fn part(self, parts: u32) -> Self {
        Self { time: self.time / parts, requests: self.requests / f64::from(parts) }
    }

    /// What is left after `other` is subtracted, but at least `least`.
    pub fn beyond(self, other: Self, least: Self) -> Self {
        Self {
            time: self.time.saturating_sub(other.time).max(least.time),
            requests: (self.requests - other.requests).max(least.requests),
        }
    }

    /// The share of `wanted` that fits in this amount, from 0 to 1.
    pub fn share_of(self, wanted: Self) -> f64 {
        self.time.div_duration_f64(wanted.time).min(self.requests / wanted.requests).min(1.0)
    }

    /// How long a step at `rate` may last within this amount.
    pub fn time_at(self, rate: f64) -> Duration {
        Duration::try_from_secs_f64(self.requests / rate).map_or(self.time, |time| time.min(self.time))
    }
}
