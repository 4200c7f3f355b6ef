//! The ramp: evenly spaced arrivals at a rate that keeps doubling.

use std::collections::VecDeque;
use std::time::Duration;

use super::Tick;
use super::effort::PhaseTimes;
use super::throughput::{Replies, TokenReading};
use crate::base::stats::ratio;
use crate::base::units::Time;
use crate::load::arrivals::Pace;
use crate::load::step::{Load, Step};
use crate::log::event::Bound;
use crate::log::step::StepKind;
use crate::plan::Limits;

/// Requests are queueing when this many times more are in flight than an unloaded server would hold.
const QUEUE_FACTOR: f64 = 4.0 / 3.0;

#[derive(Debug)]
pub struct Ramp {
    pace: Pace,
    times: PhaseTimes,
    max_rate: f64,
    max_concurrency: u64,
    /// The reading at the start of the period that is being measured, and the replies since.
    stretch: Option<(TokenReading, Replies)>,
    generator_is_behind: bool,
    /// The time and the number of started requests at each tick of the last period.
    starts: VecDeque<(Time, u64)>,
    /// The most tokens a second in any period so far.
    pub best: Option<f64>,
}

impl Ramp {
    pub fn new(times: PhaseTimes, limits: &Limits) -> Self {
        let max_rate = limits.rate_cap();
        Self {
            // Arrivals are even, since the bursts of Poisson arrivals would nearly always end the ramp early.
            pace: Pace::Doubling { from: times.sync_rate(), every: times.doubling, ceiling: max_rate },
            times,
            max_rate,
            max_concurrency: limits.concurrency_cap(),
            stretch: None,
            generator_is_behind: false,
            starts: VecDeque::new(),
            best: None,
        }
    }

    pub fn step(&self) -> Step {
        Step::steered(StepKind::Ramp, Load::Open(self.pace))
    }

    /// Whether the ramp has had no tick yet. Its window opens at its first tick.
    pub fn is_new(&self) -> bool {
        self.stretch.is_none()
    }

    pub fn observe(&mut self, tick: &Tick<'_>) {
        let period = (self.times.latency * 2).max(Duration::from_secs(1));
        self.starts.push_back((tick.now, tick.started));
        while self.starts.pop_front_if(|&mut (at, _)| at + period < tick.now).is_some() {}
        let (from, replies) = self.stretch.get_or_insert((TokenReading::of(tick), Replies::default()));
        replies.add(tick.ended);
        if tick.now >= from.at + period {
            self.best = Some(from.rate_until(TokenReading::of(tick)).max(self.best.unwrap_or(0.0)));
            self.generator_is_behind = replies.generator_is_behind();
            self.stretch = Some((TokenReading::of(tick), Replies::default()));
        }
    }

    /// Whether more requests are in flight than a server that keeps up would hold.
    pub fn is_queueing(&self, tick: &Tick<'_>) -> bool {
        // A server that keeps up holds the requests of the last latency, which were sent at about the rate of half a
        // latency ago.
        let planned = self.pace.rate_at(tick.elapsed().saturating_sub(self.times.latency / 2));
        // Later turns wait for earlier ones, so conversations send far less than the planned rate to a full server.
        let actual = self.starts.front().filter(|_| self.times.mix.turns > 1.0).and_then(|&(at, started)| {
            ratio(tick.started.saturating_sub(started) as f64, tick.now.saturating_sub(at).as_secs_f64())
        });
        let rate = actual.map_or(planned, |actual| actual.min(planned));
        tick.in_flight as f64 > QUEUE_FACTOR * rate * self.times.latency.as_secs_f64() + 1.0
    }

    /// The limit, other than the server, that keeps the ramp from going higher.
    pub fn limit(&self, tick: &Tick<'_>) -> Option<Bound> {
        if self.generator_is_behind {
            Some(Bound::Generator)
        } else if tick.in_flight >= self.max_concurrency {
            Some(Bound::MaxConcurrency)
        } else {
            (self.pace.rate_at(tick.elapsed()) >= self.max_rate).then_some(Bound::MaxRate)
        }
    }
}
