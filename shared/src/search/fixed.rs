//! `--peak fixed`: the throughput at one large, fixed concurrency.

use std::time::Duration;

use super::effort::Times;
use super::meter::{Finder, Mark, Replies, Throughput};
use super::{Decision, Tick};
use crate::event::Bound;
use crate::plan::Limits;
use crate::step::{Load, Step, StepKind, Users, Window};
use crate::units::Count;

const USERS: u64 = 512;

#[derive(Debug)]
pub struct Fixed {
    times: Times,
    users: u64,
    /// The first and the latest reading in the window.
    marks: Option<(Mark, Mark)>,
    replies: Replies,
    ended: u64,
    is_streamed: bool,
}

impl Fixed {
    pub fn new(times: Times, limits: &Limits) -> Self {
        Self {
            times,
            users: limits.max_concurrency.map_or(USERS, Count::get),
            marks: None,
            replies: Replies::default(),
            ended: 0,
            is_streamed: false,
        }
    }

    fn measured(&self) -> Duration {
        self.marks.map_or(Duration::ZERO, |(first, last)| last.at - first.at)
    }

    /// Whole replies may come in waves, so for those the window must hold a reply for each user.
    fn is_done(&self) -> bool {
        self.time_left().is_zero() && (self.is_streamed || self.ended >= self.users)
    }

    fn bound(&self) -> Option<Bound> {
        // One level cannot show a plateau. Only refusals or much slower replies show a full server.
        let is_full = self.replies.refused
            || self.replies.latency().is_none_or(|latency| latency >= self.times.latency * 2);
        if !self.is_done() {
            Some(Bound::Unfinished)
        } else if self.replies.generator_is_behind() {
            Some(Bound::Generator)
        } else {
            (!is_full).then_some(Bound::FixedConcurrency)
        }
    }
}

impl Finder for Fixed {
    fn first_step(&self) -> Step {
        let users = Users { count: self.users, spread: self.times.latency, pause: self.times.latency };
        Step { kind: StepKind::Throughput, load: Load::Closed(users), window: Window::Steered }
    }

    fn tick(&mut self, tick: &Tick<'_>) -> Decision {
        match self.marks {
            None if tick.elapsed() >= self.times.step_warmup && tick.successes().next().is_some() => {
                self.marks = Some((Mark::of(tick), Mark::of(tick)));
                return Decision::Measure { from: tick.now };
            }
            Some((first, _)) if !self.is_done() => {
                self.marks = Some((first, Mark::of(tick)));
                self.replies.add(tick.ended);
                self.ended += tick.ended.len() as u64;
                self.is_streamed |= tick.successes().any(|record| record.chunks > 1);
            }
            _ => {}
        }
        if self.is_done() { Decision::EndStep } else { Decision::GoOn }
    }

    fn finding(&self) -> Option<(Throughput, Option<Bound>)> {
        let (first, last) = self.marks.filter(|_| self.measured() >= self.times.latency * 2)?;
        Some((Throughput::Tokens(first.rate_until(last)), self.bound()))
    }

    fn time_left(&self) -> Duration {
        self.times.stay.shortest.max(self.times.step).saturating_sub(self.measured())
    }
}
