//! `--peak fixed`: measures the throughput at one large, fixed concurrency.

use std::time::Duration;

use super::effort::PhaseTimes;
use super::throughput::{
    CapacityEstimate, CapacityFinder, Replies, Throughput, TokenReading, error_of, length_of,
};
use super::{Decision, Tick};
use crate::base::units::Count;
use crate::load::step::{Load, Step, Users};
use crate::log::event::{Bound, Cause};
use crate::log::step::StepKind;
use crate::plan::Limits;

/// The concurrency if `max_concurrency` is not set.
const DEFAULT_USERS: u64 = 512;

#[derive(Debug)]
pub struct Fixed {
    times: PhaseTimes,
    users: u64,
    /// A reading of the token counter at each tick of the window in which a request succeeded.
    readings: Vec<TokenReading>,
    replies: Replies,
    ended: u64,
    is_streamed: bool,
    is_cut_short: bool,
}

impl Fixed {
    pub fn new(times: PhaseTimes, limits: &Limits) -> Self {
        Self {
            times,
            users: limits.max_concurrency.map_or(DEFAULT_USERS, Count::get),
            readings: Vec::new(),
            replies: Replies::default(),
            ended: 0,
            is_streamed: false,
            is_cut_short: false,
        }
    }

    /// Replies that are not streamed may end in waves, so the window must then hold one reply for each user. With
    /// conversations it must hold a whole conversation for each user, so that every turn is in it.
    fn is_done(&self) -> bool {
        let turns = self.times.mix.turns;
        let has_enough = (self.is_streamed && turns == 1.0) || self.ended as f64 >= self.users as f64 * turns;
        self.is_cut_short || (self.time_left().is_zero() && has_enough)
    }

    fn bound(&self) -> Option<Bound> {
        // A single level cannot show a plateau. Only refusals or much slower replies show that the server is full.
        let is_full = self.replies.refusals > 0
            || self.replies.latency().is_none_or(|latency| latency >= self.times.latency * 2);
        if self.replies.generator_is_behind() {
            Some(Bound::Generator)
        } else {
            (!is_full).then_some(Bound::FixedConcurrency)
        }
    }
}

impl CapacityFinder for Fixed {
    fn first_step(&self) -> Step {
        let users = Users { count: self.users, spread: self.times.latency, pause: self.times.latency };
        Step::steered(StepKind::Throughput, Load::Closed(users))
    }

    fn tick(&mut self, tick: &Tick<'_>) -> Decision {
        let has_success = tick.successes().next().is_some();
        if self.readings.is_empty() && tick.elapsed() >= self.times.step_warmup && has_success {
            self.readings.push(TokenReading::of(tick));
            return Decision::Measure { from: tick.now };
        }
        if !self.readings.is_empty() && !self.is_done() {
            self.readings.extend(has_success.then(|| TokenReading::of(tick)));
            self.replies.add(tick.ended);
            self.ended += tick.ended.len() as u64;
            self.is_streamed |= tick.successes().any(|record| record.token_chunks() > 1);
        }
        if self.is_done() { Decision::EndStep(Cause::Done) } else { Decision::GoOn }
    }

    fn estimate(&self) -> Option<CapacityEstimate> {
        let (first, last) = (*self.readings.first()?, *self.readings.last()?);
        let throughput = Throughput::Tokens(first.rate_until(last));
        let so_far = CapacityEstimate::unfinished(throughput, self.users);
        let min_error = if self.is_cut_short { so_far.error } else { 0.0 };
        (length_of(&self.readings) >= self.times.latency * 2).then(|| match self.is_done() {
            true => CapacityEstimate {
                error: error_of(&self.readings).max(min_error),
                bound: self.bound(),
                ..so_far
            },
            false => so_far,
        })
    }

    fn cut_short(&mut self, _: Bound) {
        self.is_cut_short = true;
    }

    fn time_left(&self) -> Duration {
        self.times.stay.shortest.max(self.times.step).saturating_sub(length_of(&self.readings))
    }
}
