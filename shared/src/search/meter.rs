//! The measurements that the ways of finding capacity have in common.

use std::time::Duration;

use super::{Decision, Tick};
use crate::event::Bound;
use crate::record::{ErrorKind, Record};
use crate::stats::ratio;
use crate::step::Step;
use crate::units::Time;

/// A way to find capacity. It runs one traffic, between sync and the rate steps.
pub trait Finder {
    fn first_step(&self) -> Step;
    fn tick(&mut self, tick: &Tick<'_>) -> Decision;
    /// The most that the server has been seen to do, and why that may not be all.
    fn finding(&self) -> Option<(Throughput, Option<Bound>)>;
    /// A guess, since nobody knows how far the ramp will go.
    fn time_left(&self) -> Duration;
}

/// A second.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Throughput {
    Tokens(f64),
    Requests(f64),
}

/// A reading of the token counter.
#[derive(Debug, Clone, Copy)]
pub struct Mark {
    pub at: Time,
    tokens: i64,
}

impl Mark {
    pub fn of(tick: &Tick<'_>) -> Self {
        Self { at: tick.now, tokens: tick.tokens }
    }

    /// Tokens a second from this reading to a later one.
    pub fn rate_until(self, later: Self) -> f64 {
        let seconds = later.at.saturating_sub(self.at).as_secs_f64();
        ratio((later.tokens - self.tokens).max(0) as f64, seconds).unwrap_or(0.0)
    }
}

/// The replies of some stretch of time.
#[derive(Debug, Clone, Copy, Default)]
pub struct Replies {
    successes: u32,
    latency: Duration,
    lag: Duration,
    client_faults: bool,
    pub refused: bool,
}

impl Replies {
    pub fn add(&mut self, ended: &[Record]) {
        for record in ended {
            if let Some(e2el) = record.e2el {
                self.successes += 1;
                self.latency += e2el;
                self.lag += record.lag;
            }
            self.client_faults |= record.failed_with(ErrorKind::Client);
            self.refused |= record.failed_with(ErrorKind::Overload);
        }
    }

    pub fn latency(&self) -> Option<Duration> {
        self.latency.checked_div(self.successes)
    }

    /// Whether the generator, and not the server, may have set the pace.
    pub fn generator_is_behind(&self) -> bool {
        self.client_faults || self.lag * 10 > self.latency
    }
}

/// The mean length of a reply, which turns tokens a second into requests a second.
///
/// Counting requests of random length would be noisy, so it is the planned mean, scaled by how
/// much of what was asked for the server really sent.
#[derive(Debug, Clone, Copy)]
pub struct ReplyLength {
    planned: f64,
    asked: u64,
    sent: u64,
    /// Every reply's tokens were counted, by the server or as chunks.
    pub is_counted: bool,
}

impl ReplyLength {
    pub fn new(planned: f64) -> Self {
        Self { planned, asked: 0, sent: 0, is_counted: true }
    }

    pub fn add(&mut self, success: &Record) {
        self.asked += u64::from(success.max_tokens);
        self.sent += u64::from(success.useful_tokens());
        self.is_counted &= success.output_tokens.is_some();
    }

    pub fn mean(&self) -> f64 {
        self.planned * ratio(self.sent as f64, self.asked as f64).unwrap_or(1.0)
    }
}

/// How fast requests have started since the load was last set.
#[derive(Debug, Clone, Copy, Default)]
pub struct Sends {
    began: Time,
    started_before: u64,
    started: u64,
    /// Rounded up by one request, since a slow load has only a few.
    pub rate: f64,
}

impl Sends {
    pub fn observe(&mut self, tick: &Tick<'_>) {
        if tick.began != self.began {
            (self.began, self.started_before) = (tick.began, self.started);
        }
        self.started = tick.started;
        self.rate = ratio((self.started - self.started_before + 1) as f64, tick.elapsed().as_secs_f64())
            .unwrap_or(0.0);
    }
}
