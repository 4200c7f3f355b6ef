//! The interface of the ways to find capacity, and the measurements that they share.

use std::time::Duration;

use statrs::statistics::Statistics;

use super::{Decision, Tick};
use crate::base::stats::{ratio, student};
use crate::base::units::Time;
use crate::load::step::Step;
use crate::log::event::{Bound, Cause};
use crate::log::record::{ErrorKind, Record};

/// A way to find capacity. It runs one traffic, after the sync phase and before the judged steps.
pub trait CapacityFinder {
    fn first_step(&self) -> Step;
    fn tick(&mut self, tick: &Tick<'_>) -> Decision;
    /// The highest throughput seen so far, and why it may be only a lower bound.
    fn estimate(&self) -> Option<CapacityEstimate>;
    /// Tells the finder that its share of a limit is spent. Its estimate is then final, and may have this `bound`.
    fn cut_short(&mut self, bound: Bound);
    /// Tells the finder to aim to finish by `due`.
    fn set_due(&mut self, _due: Time) {}
    /// Discards the measurement that a pause has just interrupted. Returns `None` if nothing was being measured. If a
    /// finder ends its step here, the sweep replaces it with a new one.
    fn measure_again(&mut self, _tick: &Tick<'_>) -> Option<Decision> {
        Some(Decision::EndStep(Cause::Done))
    }
    /// Continues the step that the finder has just ended, and measures its best load again. `None` if it cannot.
    fn stay_again(&mut self, _tick: &Tick<'_>) -> Option<Decision> {
        None
    }
    /// Whether the finder has skipped a measurement in order to finish when it is due.
    fn is_hurried(&self) -> bool {
        false
    }
    /// A rough estimate of the time still needed, since the end of a ramp cannot be known ahead.
    fn time_left(&self) -> Duration;
}

/// The relative error of a throughput that was measured too briefly for its error to be estimated.
pub const BRIEF_ERROR: f64 = 0.1;
/// The number of groups into which a measurement is split to estimate its error.
const GROUPS: usize = 5;

/// A finder's estimate of capacity.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct CapacityEstimate {
    pub throughput: Throughput,
    /// The relative error of `throughput` that comes from chance.
    pub error: f64,
    /// The share by which an untried load may beat `throughput`.
    pub headroom: f64,
    /// The number of requests in flight at which `throughput` was measured.
    pub users: u64,
    pub bound: Option<Bound>,
}

impl CapacityEstimate {
    pub fn unfinished(throughput: Throughput, users: u64) -> Self {
        Self { throughput, error: BRIEF_ERROR, headroom: 0.0, users, bound: Some(Bound::Unfinished) }
    }
}

/// The time from the first reading to the last.
pub fn length_of(readings: &[TokenReading]) -> Duration {
    readings
        .first()
        .zip(readings.last())
        .map_or(Duration::ZERO, |(first, last)| last.at.saturating_sub(first.at))
}

/// The relative error of the throughput from the first reading to the last, by the method of batch means: error = t ×
/// (standard deviation / mean of the groups' rates) / √groups. Neighbouring groups are correlated, so t is Student's
/// 0.99 quantile, which gives about 95% coverage.
pub fn error_of(readings: &[TokenReading]) -> f64 {
    let stretches = readings.len().saturating_sub(1);
    let groups = GROUPS.min(stretches);
    if groups < 3 {
        return BRIEF_ERROR;
    }
    let edge = |group: usize| readings[group * stretches / groups];
    let rates = || (0..groups).map(|group| edge(group).rate_until(edge(group + 1)));
    let spread = ratio(rates().std_dev(), rates().mean()).unwrap_or(1.0);
    student(0.99, groups - 1) * spread / (groups as f64).sqrt()
}

/// A throughput, in output tokens or requests a second.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Throughput {
    Tokens(f64),
    Requests(f64),
}

/// A reading of the token counter.
#[derive(Debug, Clone, Copy)]
pub struct TokenReading {
    pub at: Time,
    tokens: i64,
}

impl TokenReading {
    pub fn of(tick: &Tick<'_>) -> Self {
        // Replies that are not streamed move the counter only when they end, and that time is more exact than the
        // tick's.
        let are_whole = tick.successes().all(|record| record.chunks == 0 || record.max_tokens == 1);
        let last_end = tick.successes().map(|record| record.ended).max().filter(|_| are_whole);
        Self { at: last_end.unwrap_or(tick.read.mean), tokens: tick.tokens }
    }

    /// Tokens a second from this reading to a later one.
    pub fn rate_until(self, later: Self) -> f64 {
        let seconds = later.at.saturating_sub(self.at).as_secs_f64();
        ratio((later.tokens - self.tokens).max(0) as f64, seconds).unwrap_or(0.0)
    }
}

/// Totals over the replies that ended in some period.
#[derive(Debug, Clone, Copy, Default)]
pub struct Replies {
    successes: u32,
    latency: Duration,
    lag: Duration,
    client_faults: bool,
    pub refusals: u32,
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
            self.refusals += u32::from(record.failed_with(ErrorKind::Overload));
        }
    }

    pub fn latency(&self) -> Option<Duration> {
        self.latency.checked_div(self.successes)
    }

    pub fn refusals_per_success(&self) -> Option<f64> {
        ratio(self.refusals.into(), self.successes.into())
    }

    /// Whether the generator may have set the pace: it had errors of its own, or its lag was over a tenth of the
    /// latency.
    pub fn generator_is_behind(&self) -> bool {
        self.client_faults || self.lag * 10 > self.latency
    }
}

/// The mean length of a reply, which converts tokens a second into requests a second.
///
/// A plain mean of random lengths would be noisy, so mean = planned mean × tokens sent / tokens asked for. With a
/// dataset, only some rows may have been sent, so the plain mean of their replies is used.
#[derive(Debug, Clone, Copy)]
pub struct ReplyLength {
    planned: f64,
    is_of_a_file: bool,
    asked: f64,
    sent: f64,
    /// The sums of asked², asked × sent and sent².
    squares: [f64; 3],
    replies: usize,
    /// Whether every reply's tokens were counted, by the server or as chunks.
    pub is_counted: bool,
}

impl ReplyLength {
    pub fn new(planned: f64, is_of_a_file: bool) -> Self {
        Self { planned, is_of_a_file, asked: 0.0, sent: 0.0, squares: [0.0; 3], replies: 0, is_counted: true }
    }

    pub fn add(&mut self, success: &Record) {
        let asked = if self.is_of_a_file { self.planned } else { success.max_tokens.into() };
        let sent = f64::from(success.useful_tokens());
        (self.asked, self.sent) = (self.asked + asked, self.sent + sent);
        self.squares
            .iter_mut()
            .zip([asked * asked, asked * sent, sent * sent])
            .for_each(|(sum, more)| *sum += more);
        self.replies += 1;
        self.is_counted &= success.output_tokens.is_some();
    }

    pub fn mean(&self) -> f64 {
        self.planned * self.share_sent()
    }

    /// The relative error of the mean, at 95%. It is zero unless the server or a dataset chooses the lengths.
    pub fn error(&self) -> f64 {
        let ([asked, both, sent], share) = (self.squares, self.share_sent());
        let scatter = (sent - 2.0 * share * both + share * share * asked).max(0.0);
        if scatter == 0.0 {
            return 0.0;
        }
        student(0.975, self.replies.max(2) - 1) * scatter.sqrt() / self.sent
    }

    fn share_sent(&self) -> f64 {
        ratio(self.sent, self.asked).unwrap_or(1.0)
    }
}

/// How fast requests have started since the load was last set.
#[derive(Debug, Clone, Copy, Default)]
pub struct SendRate {
    began: Time,
    started_before: u64,
    started: u64,
    /// In requests a second. It counts one extra request, so that it is not too low for a slow load.
    pub rate: f64,
}

impl SendRate {
    pub fn observe(&mut self, tick: &Tick<'_>) {
        if tick.began != self.began {
            (self.began, self.started_before) = (tick.began, self.started);
        }
        self.started = tick.started;
        self.rate = ratio((self.started - self.started_before + 1) as f64, tick.elapsed().as_secs_f64())
            .unwrap_or(0.0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_error_of_a_stay_is_that_of_five_stretches_at_students_099_quantile() {
        // Rates of 98 to 102 a second have a standard error of √0.5, and the quantile is 3.747.
        let readings = [0, 98, 197, 297, 398, 500].into_iter().zip(0..);
        let readings: Vec<TokenReading> =
            readings.map(|(tokens, second)| TokenReading { at: Time::from_secs(second), tokens }).collect();
        assert!((error_of(&readings) - 0.026_495).abs() < 1e-5, "{}", error_of(&readings));
    }
}
