//! `--peak ramp`: raises the rate until completions fall short of what was sent, and takes the highest completion rate
//! as capacity.

use std::time::Duration;

use super::effort::PhaseTimes;
use super::ramp::Ramp;
use super::throughput::{CapacityEstimate, CapacityFinder, Throughput};
use super::{Decision, Tick};
use crate::base::stats::ratio;
use crate::base::units::{Share, Time, mean};
use crate::load::step::Step;
use crate::log::event::{Bound, Cause};
use crate::log::record::Outcome;
use crate::plan::Limits;

pub const DEFAULT_SHORTFALL: Share = Share::percent(25);
/// Fewer requests than this do not show a rate.
const MIN_SAMPLE: usize = 20;
const MIN_WINDOW: Duration = Duration::from_secs(1);
/// A shortfall must also exceed `NOISE_DEVIATIONS` × √(expected count), or replies of uneven length would cause one by
/// chance.
const NOISE_DEVIATIONS: f64 = 2.5;
/// The relative error of this method, taken from the accuracy table in the docs. One ramp cannot show its own error:
/// the best of a few windows is partly luck, and a batch speeds up as it empties.
const ERROR: f64 = 0.2;

/// Detects saturation. While a server keeps up, the completions in a window match the requests sent one latency
/// earlier.
#[derive(Debug)]
struct ShortfallRule {
    shortfall: f64,
    unloaded: Duration,
    /// The count of started requests at each tick.
    started: Vec<(Time, u64)>,
    /// The due time of each cancelled request. Cancellations are not a sign of saturation.
    cancelled: Vec<Time>,
    /// The end and the latency of each success, in order.
    completions: Vec<(Time, Duration)>,
}

impl ShortfallRule {
    fn new(shortfall: Share, unloaded: Duration) -> Self {
        let shortfall = shortfall.fraction();
        Self { shortfall, unloaded, started: Vec::new(), cancelled: Vec::new(), completions: Vec::new() }
    }

    fn observe(&mut self, tick: &Tick<'_>) {
        self.started.push((tick.read.mean, tick.started));
        let cancelled = tick.ended.iter().filter(|record| record.outcome == Outcome::Cancelled);
        self.cancelled.extend(cancelled.map(|record| record.due));
        self.completions.extend(tick.successes().filter_map(|record| Some((record.ended, record.e2el?))));
        self.completions.sort();
    }

    /// The mean latency of recent replies. A batching server slows down long before it falls behind.
    fn latency(&self) -> Duration {
        let latest = self.completions.last().map_or(Time::ZERO, |last| last.0);
        let recent = self.completions.len() - self.completed_by(latest.saturating_sub(self.unloaded));
        let latencies =
            self.completions.iter().rev().take(recent.max(MIN_SAMPLE)).map(|&(_, latency)| latency);
        mean(latencies).unwrap_or_default().max(self.unloaded)
    }

    fn completed_by(&self, at: Time) -> usize {
        self.completions.partition_point(|&(ended, _)| ended <= at)
    }

    /// Whether completions have fallen short. Every request that completed by `now` must have been observed.
    fn fires(&self, now: Time) -> bool {
        let latency = self.latency();
        let sent = &self.started[..self.started.partition_point(|&(at, _)| at + latency <= now)];
        let Some(&(until, sent_until)) = sent.last() else { return false };
        // The shortest window that is long enough and holds enough requests is used.
        let long_enough = sent.iter().rev().filter(|&&(from, _)| until - from >= latency.max(MIN_WINDOW));
        let mut windows = long_enough.map(|&(from, sent_from)| {
            let cancelled = self.cancelled.iter().filter(|&&due| from < due && due <= until).count();
            (from, ((sent_until - sent_from) as usize).saturating_sub(cancelled))
        });
        windows.find(|&(_, expected)| expected >= MIN_SAMPLE).is_some_and(|(from, expected)| {
            let completed = self.completed_by(until + latency) - self.completed_by(from + latency);
            let (missing, expected) = (expected.saturating_sub(completed) as f64, expected as f64);
            missing > (self.shortfall * expected).max(NOISE_DEVIATIONS * expected.sqrt())
        })
    }

    /// The highest rate over any series of completions that spans `window` and has at least `MIN_SAMPLE` of them.
    fn highest_rate(&self, window: Duration) -> Option<f64> {
        let rates = self.completions.iter().enumerate().filter_map(|(first, &(from, _))| {
            let last = self.completed_by(from + window).max(first + MIN_SAMPLE);
            ratio((last - first) as f64, (self.completions.get(last)?.0 - from).as_secs_f64())
        });
        rates.reduce(f64::max)
    }
}

#[derive(Debug)]
pub struct Shortfall {
    times: PhaseTimes,
    ramp: Ramp,
    rule: ShortfallRule,
    /// When the ramp reached `max_rate`.
    at_ceiling: Option<Time>,
    stopped: Option<Stopped>,
    highest: Option<f64>,
}

#[derive(Debug, Clone, Copy)]
struct Stopped {
    at: Time,
    latency: Duration,
    bound: Option<Bound>,
}

impl Shortfall {
    pub fn new(times: PhaseTimes, limits: &Limits, shortfall: Share) -> Self {
        let (ramp, rule) = (Ramp::new(times, limits), ShortfallRule::new(shortfall, times.latency));
        Self { times, ramp, rule, at_ceiling: None, stopped: None, highest: None }
    }

    /// Whether the ramp has stayed at `max_rate` for long enough to measure it.
    fn has_measured_ceiling(&mut self, now: Time) -> bool {
        let since = *self.at_ceiling.get_or_insert(now);
        let completed = self.rule.completions.len() - self.rule.completed_by(since + self.times.latency);
        completed > MIN_SAMPLE && now >= since + self.times.step
    }

    fn stop(&mut self, tick: &Tick<'_>) -> Option<Stopped> {
        let bound = match self.ramp.limit(tick) {
            Some(bound @ (Bound::Generator | Bound::MaxConcurrency)) => Some(bound),
            _ if self.rule.fires(tick.read.first) => None,
            Some(bound) if self.has_measured_ceiling(tick.now) => Some(bound),
            _ => return None,
        };
        Some(Stopped { at: tick.now, latency: self.rule.latency(), bound })
    }
}

impl CapacityFinder for Shortfall {
    fn first_step(&self) -> Step {
        self.ramp.step()
    }

    fn tick(&mut self, tick: &Tick<'_>) -> Decision {
        if let Some(Stopped { at, latency, .. }) = self.stopped {
            if tick.now <= at + latency * 3 {
                self.rule.observe(tick);
                // The window is longer than one latency, or a single wave of replies could fill it.
                self.highest = self.rule.highest_rate((latency * 3 / 2).max(MIN_WINDOW));
            }
            return Decision::EndStep(Cause::Done);
        }
        let is_new = self.ramp.is_new();
        self.ramp.observe(tick);
        self.rule.observe(tick);
        if is_new {
            return Decision::Measure { from: tick.began };
        }
        self.stopped = self.stop(tick);
        if self.stopped.is_some() { Decision::EndStep(Cause::Done) } else { Decision::GoOn }
    }

    fn estimate(&self) -> Option<CapacityEstimate> {
        let throughput = self.highest.map(Throughput::Requests).or(self.ramp.best.map(Throughput::Tokens))?;
        let Some(Stopped { latency, bound, .. }) = self.stopped else {
            return Some(CapacityEstimate::unfinished(throughput, 1));
        };
        let users = (self.highest.unwrap_or(0.0) * latency.as_secs_f64()).ceil().max(1.0) as u64;
        Some(CapacityEstimate { throughput, error: ERROR, headroom: 0.0, users, bound })
    }

    fn cut_short(&mut self, bound: Bound) {
        let at = self.rule.started.last().map_or(Time::ZERO, |last| last.0);
        self.stopped = Some(Stopped { at, latency: self.rule.latency(), bound: Some(bound) });
    }

    fn time_left(&self) -> Duration {
        if self.stopped.is_some() { Duration::ZERO } else { self.times.doubling * 3 }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use rand::Rng;

    use super::*;
    use crate::base::draw::{Key, Purpose};
    use crate::control::search::ReadAt;
    use crate::load::arrivals::Pace;
    use crate::log::record::Record;
    use crate::plan::Effort;

    /// Runs six doublings against `server`, which maps a request's number and due time to its outcome and end. Returns
    /// the rate at which the rule fired.
    fn fired_at(latency: Duration, mut server: impl FnMut(u64, Time) -> (Outcome, Time)) -> Option<f64> {
        let every = (latency * 4).max(Duration::from_secs(2));
        let pace = Pace::Doubling { from: 1.0 / latency.as_secs_f64(), every, ceiling: f64::INFINITY };
        let dues: Vec<Time> = pace.arrivals(Key::new(0)).take_while(|&due| due < every * 6).collect();
        let record = |(&due, number)| {
            let (outcome, ended) = server(number, due);
            Record {
                due,
                ended,
                outcome,
                e2el: (outcome == Outcome::Ok).then(|| ended - due),
                ..Record::default()
            }
        };
        let mut records: Vec<Record> = dues.iter().zip(0..).map(record).collect();
        let mut rule = ShortfallRule::new(DEFAULT_SHORTFALL, latency);
        let mut ticks = (1..).map(|n| Duration::from_millis(100 * n)).take_while(|&now| now < every * 6);
        let fired = ticks.find(|&now| {
            let ended: Vec<Record> = records.extract_if(.., |record| record.ended <= now).collect();
            let started = dues.partition_point(|&due| due <= now) as u64;
            rule.observe(&Tick {
                streaming: 0,
                now,
                is_late: false,
                began: Time::ZERO,
                started,
                in_flight: 0,
                tokens: 0,
                read: ReadAt::once(now),
                ended: &ended,
            });
            rule.fires(now)
        });
        fired.map(|now| pace.rate_at(now))
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn the_rule_never_fires_while_the_server_keeps_up(millis in 100..5000u64, unevenness in 0.0..0.9f64, seed: u64) {
            let latency = Duration::from_millis(millis);
            let server = |number, due| {
                let draw: f64 = Key::new(seed).rng(Purpose::OutputLength, number).random_range(-1.0..1.0);
                (Outcome::Ok, due + latency.mul_f64(1.0 + unevenness * draw))
            };
            prop_assert_eq!(fired_at(latency, server), None);
        }

        #[test]
        fn the_rule_fires_past_capacity(millis in 100..5000u64, slots in 1..16usize) {
            let latency = Duration::from_millis(millis);
            let mut free_at = vec![Time::ZERO; slots];
            let server = |number: u64, due: Time| {
                let slot = &mut free_at[number as usize % slots];
                *slot = due.max(*slot) + latency;
                (Outcome::Ok, *slot)
            };
            let capacity = slots as f64 / latency.as_secs_f64();
            let rate = fired_at(latency, server);
            prop_assert!(rate.is_some_and(|rate| rate > capacity), "{rate:?} against {capacity}");
        }
    }

    #[test]
    fn a_task_that_is_slow_to_answer_does_not_read_as_saturation() {
        let (latency, ms) = (Duration::from_millis(200), Duration::from_millis);
        let times = PhaseTimes::new(Effort::Normal, latency);
        let mut finder = Shortfall::new(times, &Limits::default(), DEFAULT_SHORTFALL);
        // The load is 100 req/s. The tick after 5 s comes 3 s late, with counters that are 3 s old.
        let ticks = (1..=51).chain(82..=100).map(|n| (if n == 51 { 8100 } else { 100 * n }, 100 * n));
        let mut told = 0;
        for (now, read) in ticks {
            let reply = |index| Record {
                ended: ms(10 * index) + latency,
                e2el: Some(latency),
                outcome: Outcome::Ok,
                ..Record::default()
            };
            let ended: Vec<Record> = (told..(read / 10u64).saturating_sub(20)).map(reply).collect();
            told += ended.len() as u64;
            let (now, started, read) = (ms(now), read / 10, ReadAt::once(ms(read)));
            finder.tick(&Tick {
                streaming: 0,
                now,
                is_late: false,
                began: Time::ZERO,
                started,
                in_flight: 20,
                tokens: 0,
                read,
                ended: &ended,
            });
        }
        assert!(finder.stopped.is_none() && finder.rule.completions.len() == 980);
    }

    #[test]
    fn requests_cancelled_by_a_limit_do_not_read_as_saturation() {
        let latency = Duration::from_millis(500);
        let every_other = |outcome| {
            move |number: u64, due| {
                if number % 2 == 1 { (outcome, due + latency / 2) } else { (Outcome::Ok, due + latency) }
            }
        };
        assert_eq!(fired_at(latency, every_other(Outcome::Cancelled)), None);
        assert!(fired_at(latency, every_other(Outcome::Error)).is_some());
    }

    #[test]
    fn the_peak_is_the_highest_rate_of_completions_and_not_the_latest() {
        // The completions come at 100 a second for 2 s, and then at 40 a second.
        let ends = (0..200).map(|index| 10 * index).chain((0..100).map(|index| 2000 + 25 * index));
        let mut rule = ShortfallRule::new(DEFAULT_SHORTFALL, Duration::ZERO);
        rule.completions = ends.map(|end| (Duration::from_millis(end), Duration::ZERO)).collect();
        assert!((rule.highest_rate(MIN_WINDOW).unwrap() - 100.0).abs() < 1e-9);
    }
}
