//! `--peak hold`: ramp until requests pile up, then keep a fixed number in flight, raise it while
//! token throughput gains, and stay at the best.

mod level;

use std::time::Duration;

use self::level::{Level, Measured, SHORTEST_ROUND};
use super::effort::Times;
use super::meter::{Finder, Throughput};
use super::ramp::Ramp;
use super::{Decision, Tick};
use crate::event::Bound;
use crate::plan::{Limits, MOST_IN_FLIGHT};
use crate::record::ErrorKind;
use crate::step::{Step, StepKind, Users};

/// A doubling that gains less than this has reached the plateau.
const PLATEAU_GAIN: f64 = 1.05;
/// A gain this large is plain after one round.
const PLAIN_GAIN: f64 = 1.15;
/// A level that beats another by this much is really the better one.
const PEAK_GAIN: f64 = 1.10;
/// The factors by which the search closes in on a peak.
const FACTORS: [f64; 3] = [1.41, 1.19, 1.09];
/// Levels this close to the best are as good, and the lowest of them has the shortest rounds.
const AS_GOOD: f64 = 0.995;
const MOST_PEAK_LEVELS: usize = 12;
const MOST_STAYS: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Stage {
    Climb,
    Between { upper: usize },
    Peak { levels_left: usize },
    Stay,
    Done,
}

#[derive(Debug)]
pub struct Hold {
    times: Times,
    most_users: u64,
    ramp: Ramp,
    stage: Stage,
    /// `None` during the ramp.
    level: Option<Level>,
    measured: Vec<Measured>,
    /// Sync, as a level of one user. Some servers are at their best there.
    alone: Measured,
    /// The throughput of each stay.
    stays: Vec<f64>,
    bound: Option<Bound>,
}

impl Hold {
    /// `reply_length` is the mean, in tokens.
    pub fn new(times: Times, limits: &Limits, reply_length: f64) -> Self {
        let tps = reply_length * times.sync_rate();
        Self {
            times,
            most_users: limits.most_concurrency().min(MOST_IN_FLIGHT / 2),
            ramp: Ramp::new(times, limits),
            stage: Stage::Climb,
            level: None,
            measured: Vec::new(),
            alone: Measured { users: 1, tps, latency: times.latency, generator_is_behind: false },
            stays: Vec::new(),
            bound: None,
        }
    }

    fn ramp(&mut self, tick: &Tick<'_>) -> Decision {
        let is_new = self.ramp.is_new();
        self.ramp.observe(tick);
        let refused = tick.ended.iter().any(|record| record.failed_with(ErrorKind::Overload));
        if is_new {
            Decision::Measure { from: tick.began }
        } else if refused || self.ramp.has_piled_up(tick) || self.ramp.limit(tick).is_some() {
            // The climb meets any limit again, and then knows whether it hid anything.
            self.begin(tick, Stage::Climb, tick.in_flight.min(self.most_users) / 2)
        } else {
            Decision::GoOn
        }
    }

    fn begin(&mut self, tick: &Tick<'_>, stage: Stage, count: u64) -> Decision {
        let count = count.max(1);
        let spread = self.measured.last().map_or(self.times.latency, |level| level.latency);
        self.level = Some(Level::new(tick, count, spread));
        self.stage = stage;
        Decision::SetLoad { kind: StepKind::Hold, users: Users { count, spread, pause: self.times.latency } }
    }

    /// Whether the level has been measured for long enough.
    fn is_enough(&self, level: &Level, so_far: &Measured) -> bool {
        let stay = &self.times.stay;
        match self.stage {
            Stage::Stay => {
                let is_precise = level.uncertainty().is_some_and(|relative| relative <= stay.precision);
                level.rounds() >= stay.rounds
                    && level.length() >= stay.shortest
                    && (is_precise || level.length() >= stay.longest)
            }
            Stage::Climb if self.measured.last().is_none_or(|last| so_far.tps > last.tps * PLAIN_GAIN) => {
                true
            }
            _ => level.rounds() >= self.times.level_rounds,
        }
    }

    /// The next level, now that `level` has been measured and added; `None` to stay at the best.
    fn next_level(&mut self, level: Measured) -> Option<(Stage, u64)> {
        match self.stage {
            _ if self.bound.is_some() => None,
            Stage::Climb => self.climb(level),
            Stage::Between { upper } if self.best()?.tps > self.measured[upper].tps * PEAK_GAIN => {
                self.close_in(MOST_PEAK_LEVELS)
            }
            Stage::Peak { levels_left } => self.close_in(levels_left),
            Stage::Between { .. } | Stage::Stay | Stage::Done => None,
        }
    }

    fn climb(&mut self, level: Measured) -> Option<(Stage, u64)> {
        let upper = self.measured.len() - 1;
        // A rise that the cap cut short of a doubling says nothing about a plateau.
        if let Some(lower) = self.measured[..upper].last()
            && level.users >= lower.users * 2
            && level.tps < lower.tps * PLATEAU_GAIN
        {
            let between = (lower.users as f64 * FACTORS[0]).round() as u64;
            return (between > lower.users).then_some((Stage::Between { upper }, between));
        }
        if level.users >= self.most_users {
            self.bound = Some(Bound::MaxConcurrency);
        } else if level.latency > (self.times.latency * 16).max(Duration::from_secs(2)) {
            self.bound = Some(Bound::Latency);
        }
        self.bound.is_none().then(|| (Stage::Climb, (level.users * 2).min(self.most_users)))
    }

    /// An untried neighbour of the best level, the farthest first.
    fn close_in(&self, levels_left: usize) -> Option<(Stage, u64)> {
        let stage = Stage::Peak { levels_left: levels_left.checked_sub(1)? };
        let best = self.best()?.users as f64;
        let is_tried =
            |users: u64| self.measured.iter().any(|level| level.users.abs_diff(users) * 25 <= users);
        let neighbours = FACTORS.into_iter().flat_map(|factor| [best / factor, best * factor]);
        let mut untried = neighbours.map(|users| (users.round() as u64).clamp(1, self.most_users));
        untried.find(|&users| !is_tried(users)).map(|users| (stage, users))
    }

    fn best(&self) -> Option<&Measured> {
        let alone = self.measured.iter().all(|level| level.users > 1).then_some(&self.alone);
        let levels = || self.measured.iter().chain(alone);
        let most = levels().map(|level| level.tps).reduce(f64::max)?;
        levels().filter(|level| level.tps >= most * AS_GOOD).min_by_key(|level| level.users)
    }
}

impl Finder for Hold {
    fn first_step(&self) -> Step {
        self.ramp.step()
    }

    fn tick(&mut self, tick: &Tick<'_>) -> Decision {
        let Some(level) = &mut self.level else { return self.ramp(tick) };
        if self.stage == Stage::Done || !level.ends_round(tick) {
            return Decision::GoOn;
        }
        let Some(measured) = level.measured() else { return Decision::Measure { from: tick.now } };
        if self.level.as_ref().is_some_and(|level| !self.is_enough(level, &measured)) {
            return Decision::GoOn;
        }
        // A stay corrects the brief measurement that chose its level.
        self.measured.retain(|earlier| earlier.users != measured.users);
        self.measured.push(measured);
        if measured.generator_is_behind {
            self.bound = Some(Bound::Generator);
        }
        if self.stage == Stage::Stay {
            self.stays.push(measured.tps);
            let is_beaten =
                self.best().is_some_and(|best| self.stays.iter().all(|stay| best.tps > stay * PEAK_GAIN));
            if !is_beaten || self.bound.is_some() || self.stays.len() == MOST_STAYS {
                self.stage = Stage::Done;
                return Decision::EndStep;
            }
        }
        let stay = (Stage::Stay, self.best().map_or(measured.users, |best| best.users));
        let (stage, users) = self.next_level(measured).unwrap_or(stay);
        self.begin(tick, stage, users)
    }

    fn finding(&self) -> Option<(Throughput, Option<Bound>)> {
        let (tps, bound) = match self.stage {
            Stage::Done => (self.stays.iter().copied().reduce(f64::max)?, self.bound),
            _ => (self.best()?.tps.max(self.ramp.best.unwrap_or(0.0)), Some(Bound::Unfinished)),
        };
        Some((Throughput::Tokens(tps), bound))
    }

    fn time_left(&self) -> Duration {
        let latency = self.measured.last().map_or(self.times.latency * 2, |level| level.latency);
        let round = latency.max(SHORTEST_ROUND);
        let level = round * (self.times.level_rounds as u32 + 1);
        let stay = (round * self.times.stay.rounds as u32).max(self.times.stay.shortest);
        match (&self.level, self.stage) {
            (None, _) => self.times.doubling * 3 + level * 7 + stay,
            (_, Stage::Climb) => level * 2 + stay,
            (_, Stage::Between { .. } | Stage::Peak { .. }) => level + stay,
            (Some(level), Stage::Stay) => stay.saturating_sub(level.length()),
            (_, Stage::Done) => Duration::ZERO,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::Effort;
    use crate::record::{Outcome, Record};

    /// The engine model has no peak, so this plays a server that is only a curve: it completes
    /// `rate(users, now)` one-token requests a second, and ten a second for one user.
    fn capacity_of(rate: impl Fn(f64, Duration) -> f64, piled_up: u64) -> f64 {
        let mut hold =
            Hold::new(Times::new(Effort::Normal, Duration::from_millis(100)), &Limits::default(), 1.0);
        let (mut users, mut done) = (piled_up, 0.0);
        for now in (1..10_000).map(|n| Duration::from_millis(100 * n)) {
            let (rate, before) = (rate(users as f64, now), done as usize);
            done += rate / 10.0;
            let e2el = Some(Duration::from_secs_f64(users as f64 / rate));
            let ended =
                vec![Record { outcome: Outcome::Ok, e2el, ..Record::default() }; done as usize - before];
            let (began, tokens) = (Duration::ZERO, done as i64);
            match hold.tick(&Tick { now, began, started: 0, in_flight: users, tokens, ended: &ended }) {
                Decision::SetLoad { users: level, .. } => users = level.count,
                Decision::EndStep => break,
                _ => {}
            }
        }
        let Some((Throughput::Tokens(capacity), None)) = hold.finding() else { panic!("no saturation") };
        capacity
    }

    #[test]
    fn a_server_that_is_fastest_alone_is_not_reported_below_its_sync_rate() {
        for lucky_start in [7.0, 14.0] {
            let rate = |users: f64, now: Duration| match users {
                1.0 => 10.0,
                _ if now.as_secs() < 3 => lucky_start,
                _ => 7.0,
            };
            assert!((capacity_of(rate, 4) - 10.0).abs() < 0.2);
        }
    }

    #[test]
    fn where_throughput_falls_past_the_knee_the_peak_is_found_from_any_start() {
        let peaked = |users: f64, _| if users <= 100.0 { 10.0 * users } else { 100_000.0 / users };
        for piled_up in (20..600).step_by(17) {
            let capacity = capacity_of(peaked, piled_up);
            assert!((900.0..=1001.0).contains(&capacity), "{capacity} from {piled_up}");
        }
    }
}
