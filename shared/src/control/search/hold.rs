//! `--peak hold`, the default way to find capacity. It ramps the rate until requests queue. Then it keeps a fixed
//! number of requests in flight (a level), doubles that number while token throughput rises, and measures the best
//! level for longer (the stay).

mod level;

use std::time::Duration;

use self::level::{Level, MIN_ROUND, Measured};
use super::effort::PhaseTimes;
use super::ramp::Ramp;
use super::throughput::{BRIEF_ERROR, CapacityEstimate, CapacityFinder, Throughput};
use super::{Decision, Tick};
use crate::base::units::Time;
use crate::load::step::{Step, Users};
use crate::log::event::{Bound, Cause};
use crate::log::record::ErrorKind;
use crate::log::step::StepKind;
use crate::plan::Limits;

/// If doubling the level multiplies throughput by less than this, throughput has reached its plateau.
const PLATEAU_GAIN: f64 = 1.05;
/// If the upper half of a doubling still multiplies throughput by this much, another doubling is tried.
const RISING_GAIN: f64 = 1.015;
/// A level that multiplies throughput by this much is clearly better after one round.
const CLEAR_GAIN: f64 = 1.15;
/// A level whose throughput is this many times another's is really the better one.
const PEAK_GAIN: f64 = 1.10;
/// The factors by which the levels around a peak differ from the best level: 2^(1/2), 2^(1/4) and 2^(1/8).
const PEAK_FACTORS: [f64; 3] = [1.41, 1.19, 1.09];
/// A level with this share of the best throughput is as good as the best. The lowest such level is chosen, since its
/// rounds are shortest.
const AS_GOOD_SHARE: f64 = 0.995;
/// A level that was measured for one short round may have caught a wave of replies, so its throughput is discounted by
/// this factor.
const ONE_ROUND_DISCOUNT: f64 = 0.98;
const MAX_PEAK_LEVELS: usize = 12;
const MAX_STAYS: usize = 3;
/// With this many users, random differences average out, so fewer rounds are enough.
const MANY_USERS: u64 = 200;
/// The climb ends when replies take this many times the unloaded latency.
const MAX_SLOWDOWN: u32 = 16;
/// The ratio between the gain of all later doublings and that of the last doubling's upper half.
const TAIL_GAIN: f64 = 2.4;
/// The margin by which the expected gain of higher levels is multiplied.
const HEADROOM_MARGIN: f64 = 1.5;
/// A level within 1 / `SAME_LEVEL_DIVISOR` of a measured one counts as tried.
const SAME_LEVEL_DIVISOR: u64 = 25;
/// However short of time the search is, a stay has this many rounds.
const MIN_STAY_ROUNDS: usize = 3;
/// The rounds that two more levels and a stay need.
const ROUNDS_FOR_TWO_LEVELS: u32 = 12;
/// The rounds that one more level and a stay need.
const ROUNDS_FOR_ONE_LEVEL: u32 = 7;
/// With time for fewer rounds than this, no stay is begun.
const ROUNDS_TO_BEGIN_STAY: u32 = 2;
/// If two rounds agree within this share, no third round is measured.
const ROUND_AGREEMENT: f64 = 0.01;
/// The share by which an untried level may beat the best one, after the levels around a peak were tried.
const HEADROOM_AT_PEAK: f64 = 0.03;
/// The share by which an untried level may beat the best one, if only doublings were tried.
const HEADROOM_BETWEEN_DOUBLINGS: f64 = 0.25;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// The level doubles.
    Climb,
    /// A level between the last two doublings is measured. `upper` is the index of the last doubling.
    Between {
        upper: usize,
    },
    /// Throughput fell at higher levels, so the levels around the best one are measured.
    Peak {
        levels_left: usize,
    },
    /// The best level is measured for longer.
    Stay,
    Done,
}

#[derive(Debug)]
pub struct Hold {
    times: PhaseTimes,
    max_users: u64,
    ramp: Ramp,
    stage: Stage,
    /// The level that is being measured. It is `None` during the ramp.
    level: Option<Level>,
    measured: Vec<Measured>,
    /// The sync phase as a level of one user, since some servers are fastest there.
    alone: Measured,
    stays: Vec<Measured>,
    /// The share by which an untried level may beat the best one.
    headroom: f64,
    bound: Option<Bound>,
    is_hurried: bool,
}

impl Hold {
    /// `reply_length` is the mean length of a reply, in tokens.
    pub fn new(times: PhaseTimes, limits: &Limits, reply_length: f64) -> Self {
        let tps = reply_length * times.sync_rate();
        Self {
            times,
            max_users: limits.user_cap(),
            ramp: Ramp::new(times, limits),
            stage: Stage::Climb,
            level: None,
            measured: Vec::new(),
            alone: Measured {
                users: 1,
                rounds: times.level_rounds,
                tps,
                error: BRIEF_ERROR,
                latency: times.latency,
                refusals_per_success: 0.0,
                generator_is_behind: false,
            },
            stays: Vec::new(),
            headroom: HEADROOM_BETWEEN_DOUBLINGS,
            bound: None,
            is_hurried: false,
        }
    }

    fn ramp(&mut self, tick: &Tick<'_>) -> Decision {
        let is_new = self.ramp.is_new();
        self.ramp.observe(tick);
        let refused = tick.ended.iter().any(|record| record.failed_with(ErrorKind::Overload));
        if is_new {
            Decision::Measure { from: tick.began }
        } else if refused || self.ramp.is_queueing(tick) || self.ramp.limit(tick).is_some() {
            // If a limit ended the ramp, the climb meets it again and finds out whether it hides more capacity.
            self.begin(tick, Stage::Climb, tick.in_flight.min(self.max_users) / 2)
        } else {
            Decision::GoOn
        }
    }

    fn begin(&mut self, tick: &Tick<'_>, stage: Stage, count: u64) -> Decision {
        let count = count.max(1);
        let spread = self.measured.last().map_or(self.times.latency, |level| level.latency);
        self.level = Some(Level::new(tick, count, self.times.mix.turns, spread));
        self.stage = stage;
        Decision::SetLoad { kind: StepKind::Hold, users: Users { count, spread, pause: self.times.latency } }
    }

    /// Starts a new stay at the level `last`. All earlier levels are forgotten, since the burst of a rate limit may
    /// have made them too high.
    fn restart_stay(&mut self, tick: &Tick<'_>, last: Measured) -> Decision {
        (self.measured, self.stays) = (vec![last], Vec::new());
        self.alone.tps = 0.0;
        self.begin(tick, Stage::Stay, last.users)
    }

    /// Whether the level has been measured for long enough.
    fn is_enough(&self, level: &Level, so_far: &Measured) -> bool {
        let (stay, has_many_users) = (&self.times.stay, so_far.users >= MANY_USERS);
        match self.stage {
            Stage::Stay => {
                level.rounds() >= if has_many_users { stay.rounds.div_ceil(2) } else { stay.rounds }
                    && level.length() >= stay.shortest
                    && (so_far.error <= stay.precision || level.length() >= stay.longest)
            }
            Stage::Climb if self.measured.last().is_none_or(|last| so_far.tps > last.tps * CLEAR_GAIN) => {
                true
            }
            _ if has_many_users && level.length() >= self.times.level * 2 => true,
            _ => {
                level.length() >= self.times.level
                    && (level.rounds() >= self.times.level_rounds || level.rounds_agree(ROUND_AGREEMENT))
            }
        }
    }

    /// Whether capacity would be overdue after so many more `rounds` at `latency`, plus the drain.
    fn lacks_time(&self, now: Time, latency: Duration, rounds: u32) -> bool {
        now + self.round_at(latency) * rounds + latency * 2 > self.times.capacity_due
    }

    fn round_at(&self, latency: Duration) -> Duration {
        latency.mul_f64(self.times.mix.turns).max(MIN_ROUND)
    }

    /// The level to measure after `level`, or `None` if it is time to stay at the best one.
    fn next_level(&mut self, level: Measured) -> Option<(Stage, u64)> {
        match self.stage {
            _ if self.bound.is_some() => None,
            Stage::Climb => self.climb(level),
            Stage::Between { upper } => self.look_between(level, self.measured[upper]),
            Stage::Peak { levels_left } => self.close_in(levels_left),
            Stage::Stay | Stage::Done => None,
        }
    }

    /// Decides how to go on after the level `between` the last two doublings was measured.
    fn look_between(&mut self, between: Measured, upper: Measured) -> Option<(Stage, u64)> {
        if self.best()?.tps > upper.tps * PEAK_GAIN {
            return self.close_in(MAX_PEAK_LEVELS);
        }
        let lower = *self.measured.iter().rfind(|level| level.users < between.users)?;
        let has_room =
            upper.users * 2 <= self.highest_useful_level() && upper.latency * 2 <= self.max_reply_time();
        if has_room && upper.tps > between.tps * RISING_GAIN && upper.tps > lower.tps {
            self.measured.pop();
            return Some((Stage::Climb, upper.users * 2));
        }
        // If throughput is approaching a limit, all later doublings together gain about as much as the last one did,
        // or `TAIL_GAIN` times as much as its upper half. If it has reached a hard cap, the upper half gains nothing.
        let gain = (upper.tps / lower.tps - 1.0).min((upper.tps / between.tps - 1.0) * TAIL_GAIN);
        // If throughput fell a little in the upper half, a level near the best one may be higher by as much.
        self.headroom = (HEADROOM_MARGIN * gain).max(between.tps / upper.tps - 1.0).max(0.0);
        None
    }

    fn climb(&mut self, level: Measured) -> Option<(Stage, u64)> {
        let upper = self.measured.len() - 1;
        // Only a full doubling can show a plateau, so a rise that `max_concurrency` cut short does not count. Nor does
        // the rise from one user to two, who may take turns and never share a batch.
        let is_plateau_with =
            |lower: &Measured| level.users >= lower.users.max(2) * 2 && level.tps < lower.tps * PLATEAU_GAIN;
        if let Some(lower) = self.measured[..upper].last()
            && (is_plateau_with(lower) || level.is_mostly_refused(self.times.latency))
        {
            let between = (lower.users as f64 * PEAK_FACTORS[0]).round() as u64;
            return Some((Stage::Between { upper }, between));
        }
        if level.users >= self.max_users {
            self.bound = Some(Bound::MaxConcurrency);
        } else if level.latency > self.max_reply_time() {
            self.bound = Some(Bound::Latency);
        }
        self.bound.is_none().then(|| (Stage::Climb, (level.users * 2).min(self.max_users)))
    }

    /// No level above a mostly refused one is tried, even if throughput still rises. A rate limit on tokens would pick
    /// ever shorter prompts from the extra requests, so the rise would belong to another workload.
    fn highest_useful_level(&self) -> u64 {
        let mostly_refused = self.measured.iter().filter(|level| level.is_mostly_refused(self.times.latency));
        mostly_refused.map(|level| level.users).fold(self.max_users, u64::min)
    }

    fn max_reply_time(&self) -> Duration {
        self.times.slow_reply(MAX_SLOWDOWN)
    }

    /// The next untried level near the best one, starting with the farthest.
    fn close_in(&mut self, levels_left: usize) -> Option<(Stage, u64)> {
        let stage = Stage::Peak { levels_left: levels_left.checked_sub(1)? };
        let best = self.best()?.users as f64;
        let is_tried = |users: u64| {
            self.measured.iter().any(|level| level.users.abs_diff(users) * SAME_LEVEL_DIVISOR <= users)
        };
        let neighbours = PEAK_FACTORS.into_iter().flat_map(|factor| [best / factor, best * factor]);
        let mut untried =
            neighbours.map(|users| (users.round() as u64).clamp(1, self.highest_useful_level()));
        let next = untried.find(|&users| !is_tried(users));
        if next.is_none() {
            self.headroom = HEADROOM_AT_PEAK;
        }
        next.map(|users| (stage, users))
    }

    fn best(&self) -> Option<&Measured> {
        let alone = self.measured.iter().all(|level| level.users > 1).then_some(&self.alone);
        let levels = || self.measured.iter().chain(alone);
        let merit = |level: &Measured| {
            level.tps
                * if level.rounds == 1 && level.latency < self.times.level * 2 {
                    ONE_ROUND_DISCOUNT
                } else {
                    1.0
                }
        };
        let most = levels().map(merit).reduce(f64::max)?;
        levels().filter(|level| merit(level) >= most * AS_GOOD_SHARE).min_by_key(|level| level.users)
    }
}

impl CapacityFinder for Hold {
    fn first_step(&self) -> Step {
        self.ramp.step()
    }

    fn tick(&mut self, tick: &Tick<'_>) -> Decision {
        if self.stage == Stage::Done {
            return Decision::GoOn;
        }
        let Some(level) = &mut self.level else { return self.ramp(tick) };
        if !level.ends_round(tick) {
            return Decision::GoOn;
        }
        let Some(measured) = level.measured() else { return Decision::Measure { from: tick.now } };
        if self.level.as_ref().is_some_and(|level| !self.is_enough(level, &measured)) {
            // When time is short, a level is cut so as to leave time for two more levels and a stay. A stay uses all
            // the time that is left.
            let (min_rounds, to_come) =
                if self.stage == Stage::Stay { (MIN_STAY_ROUNDS, 1) } else { (1, ROUNDS_FOR_TWO_LEVELS) };
            if measured.rounds < min_rounds || !self.lacks_time(tick.now, measured.latency, to_come) {
                return Decision::GoOn;
            }
            self.is_hurried = true;
        }
        // If a load was served before and is refused now, the burst of a rate limit has been used up.
        let was_served = |earlier: &Measured| earlier.users >= measured.users && !earlier.has_refusals();
        if self.stage == Stage::Stay && measured.has_refusals() && self.measured.iter().any(was_served) {
            // Refusals show that the server is full, whichever limit ended the climb.
            self.bound = self.bound.filter(|&bound| bound == Bound::Generator);
            return self.restart_stay(tick, measured);
        }
        // A new measurement of a level replaces the earlier, shorter one.
        self.measured.retain(|earlier| earlier.users != measured.users);
        self.measured.push(measured);
        if measured.generator_is_behind {
            self.bound = Some(Bound::Generator);
        }
        let is_late = self.lacks_time(tick.now, measured.latency, ROUNDS_FOR_ONE_LEVEL);
        if self.stage == Stage::Stay {
            self.stays.push(measured);
            let is_beaten =
                self.best().is_some_and(|best| self.stays.iter().all(|stay| best.tps > stay.tps * PEAK_GAIN));
            if !is_beaten || is_late || self.bound.is_some() || self.stays.len() == MAX_STAYS {
                self.stage = Stage::Done;
                return Decision::EndStep(Cause::Done);
            }
        }
        let stay = (Stage::Stay, self.best().map_or(measured.users, |best| best.users));
        let wanted = self.next_level(measured);
        let next = wanted.filter(|&(stage, _)| stage == Stage::Climb || !is_late);
        self.is_hurried |= next != wanted;
        if next.is_none() && self.lacks_time(tick.now, measured.latency, ROUNDS_TO_BEGIN_STAY) {
            (self.stage, self.is_hurried) = (Stage::Done, true);
            return Decision::EndStep(Cause::Done);
        }
        let (stage, users) = next.unwrap_or(stay);
        self.begin(tick, stage, users)
    }

    fn estimate(&self) -> Option<CapacityEstimate> {
        let best = self.best()?;
        if self.stage != Stage::Done {
            let tps = best.tps.max(self.ramp.best.unwrap_or(0.0));
            return Some(CapacityEstimate::unfinished(Throughput::Tokens(tps), best.users));
        }
        let stay = self.stays.iter().max_by(|a, b| a.tps.total_cmp(&b.tps));
        let Measured { users, tps, error, .. } = *stay.unwrap_or(best);
        // Without a stay, the answer is the best of several short measurements, which is partly luck.
        let error = if stay.is_some() { error } else { error.max(BRIEF_ERROR) };
        Some(CapacityEstimate {
            throughput: Throughput::Tokens(tps),
            error,
            headroom: self.headroom,
            users,
            bound: self.bound,
        })
    }

    fn cut_short(&mut self, bound: Bound) {
        if self.stage == Stage::Climb {
            self.bound = self.bound.or(Some(bound));
            // If the ramp was cut short, no level was measured, so the ramp's best throughput is used.
            self.alone.tps =
                self.alone.tps.max(self.ramp.best.filter(|_| self.measured.is_empty()).unwrap_or(0.0));
        }
        let so_far = self.level.as_ref().and_then(Level::measured);
        if self.stage == Stage::Stay { &mut self.stays } else { &mut self.measured }.extend(so_far);
        self.stage = Stage::Done;
    }

    fn set_due(&mut self, due: Time) {
        self.times.capacity_due = due;
    }

    fn measure_again(&mut self, tick: &Tick<'_>) -> Option<Decision> {
        // A pause during the ramp only ends the ramp early, and the climb makes up for that.
        let users = self.level.as_ref().filter(|_| self.stage != Stage::Done)?.users;
        Some(self.begin(tick, self.stage, users))
    }

    fn stay_again(&mut self, tick: &Tick<'_>) -> Option<Decision> {
        let last = *self.stays.last()?;
        Some(self.restart_stay(tick, last))
    }

    fn is_hurried(&self) -> bool {
        self.is_hurried
    }

    fn time_left(&self) -> Duration {
        let latency = self.measured.last().map_or(self.times.latency * 2, |level| level.latency);
        let round = self.round_at(latency);
        let level = round * (self.times.level_rounds as u32 + 1);
        let stay = (round * self.times.stay.rounds as u32).max(self.times.stay.shortest);
        match (&self.level, self.stage) {
            (_, Stage::Done) => Duration::ZERO,
            (None, _) => self.times.doubling * 3 + level * 7 + stay,
            (_, Stage::Climb) => level * 2 + stay,
            (_, Stage::Between { .. } | Stage::Peak { .. }) => level + stay,
            (Some(level), Stage::Stay) if level.length() < stay => stay - level.length(),
            (Some(level), Stage::Stay) => self.times.stay.longest.saturating_sub(level.length()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::log::record::{Outcome, Record};
    use crate::plan::Effort;

    /// The capacity that the hold finds for a server that completes `rate(users, now)` one-token requests a second.
    /// Its unloaded latency is 100 ms.
    fn capacity_of(rate: impl Fn(f64, Duration) -> f64, piled_up: u64) -> f64 {
        let mut hold =
            Hold::new(PhaseTimes::new(Effort::Normal, Duration::from_millis(100)), &Limits::default(), 1.0);
        let (mut users, mut done) = (piled_up, 0.0);
        for now in (1..10_000).map(|n| Duration::from_millis(100 * n)) {
            let (rate, before) = (rate(users as f64, now), done as usize);
            done += rate / 10.0;
            let e2el = Some(Duration::from_secs_f64(users as f64 / rate));
            let ended = vec![
                Record { outcome: Outcome::Ok, e2el, ended: now, ..Record::default() };
                done as usize - before
            ];
            let (began, tokens) = (Duration::ZERO, done as i64);
            match hold.tick(&Tick {
                now,
                is_late: false,
                began,
                started: 0,
                in_flight: users,
                streaming: users,
                tokens,
                read: crate::control::search::ReadAt::once(now),
                ended: &ended,
            }) {
                Decision::SetLoad { users: level, .. } => users = level.count,
                Decision::EndStep(_) => break,
                _ => {}
            }
        }
        let Some(CapacityEstimate { throughput: Throughput::Tokens(capacity), bound: None, .. }) =
            hold.estimate()
        else {
            panic!("no saturation")
        };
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
