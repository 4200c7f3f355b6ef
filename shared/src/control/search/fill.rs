//! Fills the server quickly, to get the requests that a model is fitted to.
//!
//! The number of users follows the number of replies that are streaming, so the server always has a queue but is never
//! flooded. When the streams stop growing in number, two holds count the tokens: one with a longer queue, and one with
//! a shorter.

use std::time::Duration;

use super::effort::PhaseTimes;
use super::ramp::Ramp;
use super::throughput::{CapacityEstimate, Replies, Throughput, TokenReading, error_of};
use super::{Decision, Tick};
use crate::base::units::Time;
use crate::load::step::{Step, Users};
use crate::log::event::Cause;
use crate::log::model::Fallback;
use crate::log::record::{ErrorKind, Outcome};
use crate::log::step::StepKind;
use crate::plan::Limits;

/// The users exceed the streams by this many, and by this share of them, besides those whose prompts are processed.
const EXTRA_USERS: f64 = 3.0;
const EXTRA_SHARE: f64 = 0.1;
/// The margin on the requests that are expected to be in prefill.
const PREFILL_MARGIN: f64 = 1.5;
/// When the ramp's arrivals end, this share of the requests in flight become users.
const FIRST_USERS_SHARE: f64 = 0.7;
/// The server is full once the users have grown by less than this factor in `times.modelling.doubling`, or in
/// `SETTLING_SHARE` of a reply's latency if that is longer.
const NOTABLE_GROWTH: f64 = 1.04;
const SETTLING_SHARE: f64 = 0.3;
/// The first hold has this many times the users that fill the server.
const LONG_QUEUE_FACTOR: f64 = 1.25;
/// In each hold, at least this many requests end for each user.
const HOLD_ROUNDS: f64 = 0.5;
/// If the longer queue keeps turning into more streams, the first hold is begun at most this many times.
const MAX_LONG_HOLDS: u32 = 4;
/// The throughput falls with the queue if the shorter queue raises it by this share, beyond the error of counting.
const MAX_GAIN_OF_SHORT_QUEUE: f64 = 0.04;
/// The throughput has reached its plateau if the two holds differ by at most this share.
const PLATEAU_TOLERANCE: f64 = 0.015;
/// Without such a plateau, another number of users may beat the counted throughput by this share.
const HEADROOM: f64 = 0.05;
/// The fill gives up at this many users, or when replies take this many times the unloaded latency.
const MAX_USERS: f64 = 1200.0;
const MAX_SLOWDOWN: u32 = 32;
/// The fill gives up when requests start at this share of `max_rate`, since that limit may soon hold them back.
const NEAR_MAX_RATE: f64 = 0.9;
/// The fill may use these shares of what is left of the limits on time and on requests. The rest is for the checks, or
/// for the search by steps.
const TIME_SHARE: f64 = 0.5;
const REQUESTS_SHARE: f64 = 0.25;
/// With fewer requests left than this, the fill is not begun.
const MIN_REQUESTS: f64 = 1000.0;
/// The ramp is expected to last for this many doublings, and the drain for this many unloaded latencies.
const USUAL_DOUBLINGS: u32 = 9;
const USUAL_DRAIN: u32 = 5;

/// The throughput of the full server.
#[derive(Debug, Clone, Copy)]
pub struct Counted {
    /// The output tokens a second.
    pub tps: f64,
    /// The relative error of `tps`.
    pub error: f64,
    pub users: u64,
    /// Whether the length of the queue made no difference, and no request was refused. `tps` is then the capacity.
    pub is_plateau: bool,
}

impl Counted {
    /// The capacity by the count alone.
    pub fn capacity(self) -> CapacityEstimate {
        let headroom = if self.is_plateau { PLATEAU_TOLERANCE } else { HEADROOM };
        CapacityEstimate {
            throughput: Throughput::Tokens(self.tps),
            error: self.error,
            headroom,
            users: self.users,
            bound: None,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Stage {
    /// Requests arrive at a rate that doubles.
    Arrivals,
    /// The users grow with the streams. They were last seen to have grown notably at this time, and to this number.
    Growing { since: Time, users: f64 },
    /// A hold runs. `first_reading` is the index of its first reading, and `ended` counts its requests.
    Holding { has_long_queue: bool, first_reading: usize, ended: u64 },
}

/// The replies of a recent period, and the start of that period.
#[derive(Debug, Clone, Copy, Default)]
struct Period {
    from: Time,
    started_before: u64,
    replies: Replies,
}

#[derive(Debug)]
pub struct Fill {
    pub times: PhaseTimes,
    limits: Limits,
    prefill_to_decode: f64,
    /// The fill gives up at this time, or when no more than this many requests are left.
    deadline: Time,
    requests_to_keep: f64,
    ramp: Ramp,
    stage: Stage,
    users: f64,
    most_streams: u64,
    last_tick: Time,
    last_refusal: Option<Time>,
    period: Option<Period>,
    /// The mean latency in the last period that had replies.
    latency: Duration,
    long_holds: u32,
    /// A reading of the token counter at each tick of the holds.
    readings: Vec<TokenReading>,
    /// The most tokens a second in any period.
    pub best_tps: f64,
    period_reading: Option<TokenReading>,
    /// How the fill ended, once it has.
    pub result: Option<Result<Counted, Fallback>>,
}

impl Fill {
    /// A fill that begins at `now`, when the `limits` allow `requests_left` more requests.
    pub fn new(
        times: PhaseTimes,
        limits: &Limits,
        prefill_to_decode: f64,
        (now, requests_left): (Time, f64),
    ) -> Result<Self, Fallback> {
        let time = limits.max_time.map(|max_time| max_time.0.saturating_sub(now).mul_f64(TIME_SHARE));
        let fill = Self {
            times,
            limits: limits.clone(),
            prefill_to_decode,
            deadline: time.map_or(Time::MAX, |time| now + time),
            requests_to_keep: if requests_left.is_finite() {
                requests_left * (1.0 - REQUESTS_SHARE)
            } else {
                0.0
            },
            ramp: Ramp::new(PhaseTimes { doubling: times.modelling.doubling, ..times }, limits),
            stage: Stage::Arrivals,
            users: 1.0,
            most_streams: 0,
            last_tick: now,
            last_refusal: None,
            period: None,
            latency: times.latency,
            long_holds: 0,
            readings: Vec::new(),
            best_tps: 0.0,
            period_reading: None,
            result: None,
        };
        let is_affordable = requests_left >= MIN_REQUESTS && time.is_none_or(|time| time >= fill.time_left());
        if is_affordable { Ok(fill) } else { Err(Fallback::Limits) }
    }

    pub fn first_step(&self) -> Step {
        self.ramp.step()
    }

    pub fn users(&self) -> u64 {
        self.users.round().max(1.0) as u64
    }

    pub fn tick(&mut self, tick: &Tick<'_>, requests_left: f64) -> Decision {
        if self.result.is_some() {
            return Decision::StopSending;
        }
        let decision = self.observe(tick, requests_left).and_then(|()| self.steer(tick));
        self.last_tick = tick.now;
        decision.unwrap_or_else(|fallback| self.end(Err(fallback)))
    }

    /// Ends the fill's step with this result.
    pub fn end(&mut self, result: Result<Counted, Fallback>) -> Decision {
        self.result = Some(result);
        Decision::EndStep(Cause::Done)
    }

    /// Takes in a tick, and returns any reason to give up that it shows.
    fn observe(&mut self, tick: &Tick<'_>, requests_left: f64) -> Result<(), Fallback> {
        self.most_streams = self.most_streams.max(tick.streaming);
        for record in tick.ended {
            match record.outcome {
                _ if record.attempt > 0 => return Err(Fallback::Errors),
                Outcome::Error if record.failed_with(ErrorKind::Overload) => {
                    self.last_refusal = Some(tick.now)
                }
                Outcome::Error if record.failed_with(ErrorKind::Client) => return Err(Fallback::Generator),
                Outcome::Error => return Err(Fallback::Errors),
                Outcome::Ok | Outcome::Cancelled | Outcome::Abandoned => {}
            }
        }
        let is_spent = tick.now >= self.deadline || requests_left <= self.requests_to_keep;
        if is_spent || tick.in_flight >= self.limits.user_cap() {
            return Err(Fallback::Limits);
        }
        let next_period =
            Period { from: tick.now, started_before: tick.started, replies: Replies::default() };
        let period = self.period.get_or_insert(next_period);
        let from = *self.period_reading.get_or_insert(TokenReading::of(tick));
        period.replies.add(tick.ended);
        if tick.now < period.from + self.times.modelling.doubling {
            return Ok(());
        }
        let Period { from: began, started_before, replies } = std::mem::replace(period, next_period);
        self.period_reading = Some(TokenReading::of(tick));
        self.best_tps = self.best_tps.max(from.rate_until(TokenReading::of(tick)));
        self.latency = replies.latency().unwrap_or(self.latency);
        let send_rate = (tick.started - started_before) as f64 / (tick.now - began).as_secs_f64();
        let obstacles = [
            (replies.generator_is_behind(), Fallback::Generator),
            (send_rate >= self.limits.rate_cap() * NEAR_MAX_RATE, Fallback::Limits),
            (self.latency > self.times.slow_reply(MAX_SLOWDOWN), Fallback::NeverFull),
            (self.users > MAX_USERS, Fallback::TooLarge),
        ];
        obstacles.into_iter().find(|&(applies, _)| applies).map_or(Ok(()), |(_, fallback)| Err(fallback))
    }

    /// The users that keep a short queue in front of the most streams that have been seen.
    fn filling_users(&self) -> f64 {
        EXTRA_USERS + self.most_streams as f64 * (1.0 + EXTRA_SHARE + self.prefill_to_decode * PREFILL_MARGIN)
    }

    fn load(&self, spread: Duration) -> Users {
        Users { count: self.users().min(self.limits.user_cap()), spread, pause: self.times.latency }
    }

    fn steer(&mut self, tick: &Tick<'_>) -> Result<Decision, Fallback> {
        match self.stage {
            Stage::Arrivals if self.ramp.is_new() => {
                self.ramp.observe(tick);
                Ok(Decision::Measure { from: tick.began })
            }
            Stage::Arrivals if self.last_refusal.is_some() || self.ramp.is_queueing(tick) => {
                self.users = (tick.in_flight as f64 * FIRST_USERS_SHARE).max(1.0);
                self.stage = Stage::Growing { since: tick.now, users: self.users };
                Ok(Decision::SetUsers(self.load(self.times.latency)))
            }
            Stage::Arrivals => {
                self.users = tick.in_flight as f64;
                Ok(Decision::GoOn)
            }
            Stage::Growing { since, users } => Ok(self.grow(tick, since, users)),
            Stage::Holding { has_long_queue, first_reading, ended } => {
                self.hold(tick, has_long_queue, first_reading, ended)
            }
        }
    }

    fn grow(&mut self, tick: &Tick<'_>, since: Time, users_then: f64) -> Decision {
        let (doubling, before) = (self.times.modelling.doubling, self.users());
        let elapsed = tick.now.saturating_sub(self.last_tick);
        let is_refusing = self.last_refusal.is_some_and(|at| tick.now < at + self.times.latency);
        if !is_refusing {
            self.users = (self.users * elapsed.div_duration_f64(doubling).exp2())
                .min(self.filling_users())
                .max(self.users);
        }
        if self.users >= users_then * NOTABLE_GROWTH {
            self.stage = Stage::Growing { since: tick.now, users: self.users };
        } else if tick.now >= since + doubling.max(self.latency.mul_f64(SETTLING_SHARE)) {
            return self.begin_hold(tick, true);
        }
        if self.users() == before { Decision::GoOn } else { Decision::SetUsers(self.load(elapsed)) }
    }

    fn begin_hold(&mut self, tick: &Tick<'_>, has_long_queue: bool) -> Decision {
        if has_long_queue {
            (self.long_holds, self.readings) = (self.long_holds + 1, Vec::new());
        }
        self.users = self.filling_users() * if has_long_queue { LONG_QUEUE_FACTOR } else { 1.0 };
        self.stage = Stage::Holding { has_long_queue, first_reading: self.readings.len(), ended: 0 };
        self.readings.push(TokenReading::of(tick));
        Decision::SetLoad { kind: StepKind::Hold, users: self.load(self.times.latency) }
    }

    fn hold(
        &mut self,
        tick: &Tick<'_>,
        has_long_queue: bool,
        first_reading: usize,
        ended: u64,
    ) -> Result<Decision, Fallback> {
        let ended = ended + tick.successes().count() as u64;
        self.stage = Stage::Holding { has_long_queue, first_reading, ended };
        self.readings.push(TokenReading::of(tick));
        if self.readings.len() == first_reading + 2 {
            return Ok(Decision::Measure { from: tick.began });
        }
        if has_long_queue && self.filling_users() >= self.users {
            return if self.long_holds < MAX_LONG_HOLDS {
                Ok(self.begin_hold(tick, true))
            } else {
                Err(Fallback::NeverFull)
            };
        }
        if tick.elapsed() < self.times.modelling.hold
            || (ended as f64) < self.most_streams as f64 * HOLD_ROUNDS
        {
            return Ok(Decision::GoOn);
        }
        if has_long_queue {
            return Ok(self.begin_hold(tick, false));
        }
        let count = |readings: &[TokenReading]| {
            (readings[0].rate_until(readings[readings.len() - 1]), error_of(readings))
        };
        let [(long_tps, long_error), (short_tps, short_error), (tps, error)] =
            [&self.readings[..first_reading], &self.readings[first_reading..], &self.readings].map(count);
        let gain_of_short_queue = short_tps / long_tps - 1.0;
        if gain_of_short_queue > MAX_GAIN_OF_SHORT_QUEUE + long_error.hypot(short_error) {
            return Err(Fallback::SlowsWithQueue);
        }
        let is_plateau = gain_of_short_queue.abs() <= PLATEAU_TOLERANCE && self.last_refusal.is_none();
        Ok(self.end(Ok(Counted { tps, error, users: self.users(), is_plateau })))
    }

    /// A rough estimate of the time still needed.
    pub fn time_left(&self) -> Duration {
        let (hold, drain) = (self.times.modelling.hold, self.times.latency * USUAL_DRAIN);
        let held_since = |first: usize| self.last_tick.saturating_sub(self.readings[first].at);
        match self.stage {
            _ if self.result.is_some() => Duration::ZERO,
            Stage::Arrivals => self.times.modelling.doubling * USUAL_DOUBLINGS + hold * 2 + drain,
            Stage::Growing { .. } => self.times.modelling.doubling * (USUAL_DOUBLINGS / 2) + hold * 2 + drain,
            Stage::Holding { has_long_queue, first_reading, .. } => {
                hold.saturating_sub(held_since(first_reading)) + hold * u32::from(has_long_queue) + drain
            }
        }
    }
}
