//! One level of the hold, measured in rounds.

use std::time::Duration;

use crate::base::units::Time;
use crate::control::search::Tick;
use crate::control::search::throughput::{Replies, TokenReading, error_of, length_of};
use crate::log::record::Outcome;

/// The token counter is read ten times a second, which is too coarse for a shorter round: it would show a false
/// plateau.
pub const MIN_ROUND: Duration = Duration::from_secs(1);

/// A fixed number of users, measured in rounds. In a round each user finishes one conversation, so that it has every
/// turn. The first round is not measured, since the load is still settling.
#[derive(Debug)]
pub struct Level {
    pub users: u64,
    /// The number of requests in a round.
    round: u64,
    /// The earliest time at which the current round may end.
    earliest_end: Time,
    ended_in_round: u64,
    /// A reading of the token counter at the end of each round.
    readings: Vec<TokenReading>,
    replies: Replies,
}

/// The result of a level.
#[derive(Debug, Clone, Copy)]
pub struct Measured {
    pub users: u64,
    pub rounds: usize,
    /// The output tokens a second.
    pub tps: f64,
    /// The relative error of `tps`.
    pub error: f64,
    pub latency: Duration,
    pub refusals_per_success: f64,
    pub generator_is_behind: bool,
}

impl Measured {
    pub fn has_refusals(&self) -> bool {
        self.refusals_per_success > 0.0
    }

    /// Whether the users spent more time in the `pause` that follows a refusal than in waiting for replies.
    pub fn is_mostly_refused(&self, pause: Duration) -> bool {
        pause.mul_f64(self.refusals_per_success) > self.latency
    }
}

impl Level {
    pub fn new(tick: &Tick<'_>, users: u64, turns: f64, settle: Duration) -> Self {
        let earliest_end = tick.now + settle.max(MIN_ROUND);
        let round = (users as f64 * turns).ceil() as u64;
        Self {
            users,
            round,
            earliest_end,
            ended_in_round: 0,
            readings: Vec::new(),
            replies: Replies::default(),
        }
    }

    /// Takes in a tick, and returns whether it ended a round. A round ends only at a tick with a success.
    pub fn ends_round(&mut self, tick: &Tick<'_>) -> bool {
        self.ended_in_round +=
            tick.ended.iter().filter(|record| record.outcome != Outcome::Cancelled).count() as u64;
        if !self.readings.is_empty() {
            self.replies.add(tick.ended);
        }
        // Requests left in flight by the ramp or by a higher level must end first, or they would inflate this level's
        // throughput.
        let has_settled = !self.readings.is_empty() || tick.in_flight <= self.users + self.users / 10;
        let is_over = has_settled
            && self.ended_in_round >= self.round
            && tick.now >= self.earliest_end
            && tick.successes().next().is_some();
        if is_over {
            self.readings.push(TokenReading::of(tick));
            (self.ended_in_round, self.earliest_end) = (0, tick.now + MIN_ROUND);
        }
        is_over
    }

    /// The number of rounds measured so far.
    pub fn rounds(&self) -> usize {
        self.readings.len().saturating_sub(1)
    }

    pub fn length(&self) -> Duration {
        length_of(&self.readings)
    }

    /// Whether exactly two rounds were measured, and their throughputs are within `share` of each other.
    pub fn rounds_agree(&self, share: f64) -> bool {
        matches!(self.readings[..], [a, b, c] if (b.rate_until(c) - a.rate_until(b)).abs() <= share * a.rate_until(c))
    }

    /// The result so far, or `None` until a round has been measured.
    pub fn measured(&self) -> Option<Measured> {
        let [first, .., last] = self.readings[..] else { return None };
        Some(Measured {
            users: self.users,
            rounds: self.rounds(),
            tps: first.rate_until(last),
            error: error_of(&self.readings),
            latency: self.replies.latency()?,
            refusals_per_success: self.replies.refusals_per_success()?,
            generator_is_behind: self.replies.generator_is_behind(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::control::search::ReadAt;
    use crate::log::record::Record;

    #[test]
    fn a_level_is_not_measured_until_what_an_earlier_one_left_in_flight_has_ended() {
        let ended = vec![Record { outcome: Outcome::Ok, ..Record::default() }; 10];
        let tick = |second: u64, in_flight: u64| {
            let now = Duration::from_secs(second);
            Tick {
                now,
                is_late: false,
                began: Time::ZERO,
                started: 0,
                in_flight,
                streaming: in_flight,
                tokens: 0,
                read: ReadAt::once(now),
                ended: &ended,
            }
        };
        let mut level = Level::new(&tick(0, 40), 10, 1.0, Duration::ZERO);
        assert_eq!(
            [tick(1, 30), tick(2, 20), tick(3, 10)].map(|tick| level.ends_round(&tick)),
            [false, false, true]
        );
    }
}
