//! The one loop of every run, as a state machine: it takes steps from a search, opens and closes
//! their windows, keeps the load on and drains the server, and enforces the limits.
//!
//! A driver, real or virtual, does this:
//!
//! ```text
//! while let Some(traffic) = conductor.next_traffic() {
//!     conductor.begin(&traffic, now);  start sending
//!     until conductor.is_drained(), every TICK:
//!         obey conductor.tick(now, counters, ended records)
//!         save conductor.take_events() and the records
//! }
//! conductor.finish(now, any last records)
//! ```

mod event_log;
mod generator_pause;
mod liveness;
mod streak;
mod watchdog;

use std::time::Duration;

use serde::{Deserialize, Serialize};

use self::event_log::EventLog;
use self::generator_pause::GeneratorPauses;
use self::liveness::InFlight;
use self::watchdog::Watchdog;
use super::search::{self, Decision, Search, Tick};
use crate::base::units::Time;
use crate::control::search::ReadAt;
use crate::load::step::{Load, Step, Traffic, Users};
use crate::load::workload::Mix;
use crate::log::batch::EngineState;
use crate::log::event::{Bound, Capacity, Cause, Event};
use crate::log::job::Loss;
use crate::log::record::Record;
use crate::log::workload_info::WorkloadInfo;
use crate::plan::Plan;
use crate::summary::Summary;

pub const TICK: Duration = Duration::from_millis(100);
/// A drain is given this long, or four of the fastest replies. What is left then is a backlog.
const LEAST_DRAIN: Duration = Duration::from_secs(30);
/// The time that a server gets to notice cancelled requests before the next step.
const QUIET: Duration = Duration::from_secs(1);

/// Totals since the start of the run, read after the ended records were collected.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Counters {
    /// Requests that have fallen due and been admitted.
    pub started: u64,
    /// Requests that have been written.
    pub sent: u64,
    /// The sum of [`Record::useful_tokens`], with a token for each chunk of a reply under way.
    pub tokens: i64,
    /// The earliest `next_due` of any schedule.
    pub next_due: Option<Time>,
    /// The limit that has refused a request.
    pub spent: Option<Cause>,
    /// `None` if they were read at the tick.
    pub read: Option<ReadAt>,
}

impl Counters {
    fn read_by(&self, now: Time) -> ReadAt {
        self.read.unwrap_or(ReadAt::once(now))
    }
}

/// What the driver is to do to the traffic.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    SetUsers {
        at: Time,
        users: Users,
    },
    /// Nothing falls due from `at` on, and requests that still wait for `max_concurrency` are cancelled.
    Stop {
        at: Time,
    },
    /// Stop, and cancel everything in flight.
    Cancel,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// The warm-up and the window.
    Measuring,
    /// The window closed at this time, but a late thread may yet start a request that fell due in it.
    Closed(Time),
    /// The load stays on until `left` more of the requests numbered below `below` have ended.
    Finishing {
        below: u64,
        left: u64,
    },
    Draining {
        deadline: Time,
    },
    Cancelling {
        quiet_from: Time,
    },
    Drained,
}

/// How the run stands, for a progress line.
#[derive(Debug, Clone, Copy)]
pub struct Progress {
    pub step: Step,
    /// How long its load has been on.
    pub elapsed: Duration,
    pub activity: &'static str,
    pub in_flight: u64,
    pub time_left: Option<Duration>,
}

pub struct Conductor {
    search: Box<dyn Search>,
    event_log: EventLog,
    watchdog: Watchdog,
    phase: Phase,
    /// Why the run is to end once the traffic has.
    ending: Option<Cause>,
    /// When the search took the server to be saturated.
    saturated_at: Option<Time>,
    last_tick: Time,
    generator_pauses: GeneratorPauses,
}

impl Conductor {
    /// `trials` are the latencies of each class's trial request, if those were sent.
    pub fn new(plan: &Plan, mix: &Mix, trials: &[Duration], workload_info: &WorkloadInfo) -> Self {
        Self {
            search: search::for_plan(plan, mix, trials, workload_info),
            event_log: EventLog::new(plan),
            watchdog: Watchdog::new(plan, trials.iter().max().copied()),
            phase: Phase::Drained,
            ending: None,
            saturated_at: None,
            last_tick: Time::ZERO,
            generator_pauses: GeneratorPauses::default(),
        }
    }

    pub fn is_drained(&self) -> bool {
        self.phase == Phase::Drained
    }

    /// What to send now that the server has drained, or `None` if the run is over.
    pub fn next_traffic(&mut self) -> Option<Traffic> {
        let summary = self.event_log.summary();
        let step = self.ending.is_none().then(|| self.search.next_step(summary))??;
        let number = summary.steps.len() as u32;
        Some(Traffic { number, draws: self.search.draws().unwrap_or(number), step })
    }

    /// Whether a limit, a failure or an interrupt is ending the run.
    pub fn is_ending(&self) -> bool {
        self.ending.is_some()
    }

    /// When to [`halt`](Self::halt) for `max_time`, if a tick has not done so.
    pub fn overdue(&self) -> Option<Time> {
        let is_sending = !matches!(self.phase, Phase::Cancelling { .. } | Phase::Drained);
        self.watchdog.deadline.checked_add(TICK * 2).filter(|_| is_sending)
    }

    /// An engine that has a problem is sent no more batches.
    pub fn note_engine(&mut self, engine: usize, state: EngineState) {
        self.event_log.emit(Event::Engine { engine, state });
    }

    pub fn begin(&mut self, traffic: &Traffic, at: Time) {
        self.event_log.begin(traffic.step, at);
        (self.phase, self.last_tick) = (Phase::Measuring, at);
        self.generator_pauses.clear();
    }

    /// Also fills in the `step` and `measured` of each attempt that has ended.
    pub fn tick(&mut self, now: Time, counters: Counters, attempts: &mut [Record]) -> Option<Order> {
        let previous = std::mem::replace(&mut self.last_tick, now);
        let is_late = self.generator_pauses.note_ticks(previous, now);
        // A request that is to be retried is still in flight.
        attempts.sort_by_key(Record::is_last);
        let retried = attempts.partition_point(|record| !record.is_last());
        let ended = &attempts[retried..];
        let left = self.progress(now).and_then(|progress| progress.time_left);
        let in_flight = self.event_log.count(now, &counters, ended, left);
        self.ending = self.ending.or(counters.spent);
        let decision = match self.ending {
            None => {
                let Counters { started, tokens, .. } = counters;
                let (began, read) = (self.event_log.began(), counters.read_by(now));
                self.search.tick(&Tick { now, is_late, began, started, in_flight, tokens, read, ended })
            }
            Some(_) => Decision::GoOn,
        };
        let capacity = self.search.capacity();
        self.saturated_at =
            self.saturated_at.or(capacity.is_some_and(|found| found.bound.is_none()).then_some(now));
        self.event_log.note_capacity(capacity, decision != Decision::GoOn);
        let is_load_on = !matches!(self.phase, Phase::Draining { .. } | Phase::Cancelling { .. })
            && !self.event_log.has_sent_its_count();
        let alarm = self.watchdog.check(now, &counters, InFlight { count: in_flight, is_load_on }, attempts);

        // Windows move before the records are filed, since they say which were measured.
        let order = match (alarm, decision) {
            (Some(cause), _) | (None, Decision::Finish(cause)) => self.halt(now, cause),
            _ if self.phase == Phase::Measuring => self.steer(now, decision),
            (None, Decision::StopSending) if matches!(self.phase, Phase::Finishing { .. }) => self.stop(now),
            _ => None,
        };
        self.file(attempts);
        order.or_else(|| self.advance(now, &counters, in_flight, &attempts[retried..]))
    }

    /// Ends the run early. The ticks go on until all that was in flight is accounted for.
    pub fn halt(&mut self, now: Time, cause: Cause) -> Option<Order> {
        if self.phase == Phase::Measuring {
            self.follow_pattern(now);
            self.event_log.close(now, cause);
        }
        if self.ending.is_none_or(|earlier| earlier.status() < cause.status()) {
            self.ending = Some(cause);
        }
        if matches!(self.phase, Phase::Cancelling { .. } | Phase::Drained) {
            return None;
        }
        self.phase = Phase::Cancelling { quiet_from: now };
        Some(Order::Cancel)
    }

    /// Ends the run at the last tick, which was the last to see the whole load.
    pub fn lose(&mut self, loss: Loss) -> Option<Order> {
        let order = self.halt(self.last_tick.max(self.event_log.began()), Cause::TaskLost);
        self.event_log.emit(Event::TaskLost(loss));
        order
    }

    /// Files any last records and ends the run.
    pub fn finish(&mut self, now: Time, ended: &mut [Record]) -> Cause {
        self.file(ended);
        if self.watchdog.liveness.streak.is_gone() {
            self.halt(now, Cause::Unreachable);
        } else if self.watchdog.liveness.ended_in_silence() {
            self.halt(now, Cause::Silent);
        }
        let mut capacity = self.search.capacity();
        // To a search, a server that has died looks just like a full one.
        if self.saturated_at.is_some_and(|at| self.watchdog.liveness.was_dead_by(at)) {
            // A run that was ended from outside may not have waited for the next reply.
            let has_died = self.ending.get_or_insert(Cause::NothingSucceeds).is_death();
            let bound = Some(if has_died { Bound::Died } else { Bound::Unfinished });
            capacity = capacity.map(|found| Capacity { high: None, bound, ..found });
        }
        let cause = self.ending.unwrap_or(Cause::Done);
        self.event_log.note_capacity(capacity, true);
        if self.search.is_hurried() {
            self.event_log.emit(Event::Hurried);
        }
        self.event_log.emit(Event::End { at: now, cause, records: Some(self.event_log.summary().records) });
        cause
    }

    /// The events since the last call. They are to be saved before the records of the same tick.
    pub fn take_events(&mut self) -> Vec<Event> {
        self.event_log.take_events()
    }

    /// All that it has seen, for when the run folder cannot be read back.
    pub fn into_summary(self) -> Summary {
        self.event_log.into_summary()
    }

    /// The name of the present step, if that is a batch.
    pub fn batch_name(&self) -> Option<String> {
        Some(self.event_log.summary().setup.round_name(self.event_log.step()?.round?))
    }

    pub fn progress(&self, now: Time) -> Option<Progress> {
        let (activity, in_step) = match self.phase {
            Phase::Measuring if self.event_log.is_open(now) => ("measuring", self.event_log.time_left(now)),
            Phase::Measuring => ("warming up", self.event_log.time_left(now)),
            Phase::Closed(_) | Phase::Finishing { .. } => ("finishing", Some(Duration::ZERO)),
            _ => ("draining", Some(Duration::ZERO)),
        };
        let planned = in_step.zip(self.search.time_left()).map(|(in_step, later)| in_step + later);
        Some(Progress {
            step: self.event_log.step()?,
            elapsed: now.saturating_sub(self.event_log.began()),
            activity,
            in_flight: self.event_log.in_flight(),
            time_left: planned.map(|planned| planned.min(self.watchdog.time_left(now))),
        })
    }

    /// Files the pauses that have come to light, and then the records.
    fn file(&mut self, attempts: &mut [Record]) {
        let of_generator =
            self.generator_pauses.confirmed_by(attempts).into_iter().map(Event::GeneratorPause);
        let of_server = self.search.take_server_pauses().into_iter().map(Event::ServerPause);
        of_generator.chain(of_server).for_each(|event| self.event_log.emit(event));
        self.event_log.file(attempts);
    }

    fn steer(&mut self, now: Time, decision: Decision) -> Option<Order> {
        let (until, cause) = match decision {
            Decision::Measure { from } => {
                self.event_log.open(from);
                return None;
            }
            Decision::SetLoad { kind, users } => {
                self.event_log.close(now, Cause::Done);
                self.event_log.begin(Step::steered(kind, Load::Closed(users)), now);
                return Some(Order::SetUsers { at: now, users });
            }
            Decision::EndStep(cause) => (now, cause),
            Decision::GoOn | Decision::StopSending | Decision::Finish(_) => {
                self.follow_pattern(now);
                (self.event_log.planned_end().filter(|&until| until <= now)?, Cause::Done)
            }
        };
        self.event_log.close(until, self.ending.unwrap_or(cause));
        self.phase = Phase::Closed(until);
        if self.event_log.step()?.kind.keeps_load_on() { None } else { self.stop(now) }
    }

    /// The schedule goes from one segment to the next by itself; only the windows have to follow.
    fn follow_pattern(&mut self, now: Time) {
        while let Some(until) =
            self.event_log.planned_end().filter(|&until| until <= now && self.ending.is_none())
            && let Some(segment) = self.search.next_segment()
        {
            self.event_log.close(until, Cause::Done);
            self.event_log.begin(segment, until);
        }
    }

    fn advance(&mut self, now: Time, counters: &Counters, in_flight: u64, ended: &[Record]) -> Option<Order> {
        // Once a limit is spent, the gate refuses whatever else falls due.
        let is_empty = in_flight == 0 && (counters.next_due.is_none() || counters.spent.is_some());
        match self.phase {
            Phase::Measuring if self.event_log.has_its_count() || (is_empty && counters.spent.is_some()) => {
                self.event_log.close_at_last_end(self.ending.unwrap_or(Cause::Done));
                return self.stop(now);
            }
            Phase::Closed(until) if is_empty || counters.next_due.is_none_or(|due| due >= until) => {
                self.phase = Phase::Finishing { below: counters.started, left: in_flight };
                return self.advance(now, counters, in_flight, &[]);
            }
            Phase::Finishing { below, left } => {
                match left.saturating_sub(ended.iter().filter(|record| record.id < below).count() as u64) {
                    0 => return self.stop(now),
                    left => self.phase = Phase::Finishing { below, left },
                }
            }
            Phase::Draining { .. } if is_empty => self.phase = Phase::Drained,
            Phase::Draining { deadline } if now >= deadline => {
                self.phase = Phase::Cancelling { quiet_from: now + QUIET };
                return Some(Order::Cancel);
            }
            Phase::Cancelling { quiet_from } if is_empty && now >= quiet_from => self.phase = Phase::Drained,
            _ => {}
        }
        None
    }

    fn stop(&mut self, now: Time) -> Option<Order> {
        let patience =
            self.event_log.fastest_reply().map_or(LEAST_DRAIN, |fastest| LEAST_DRAIN.max(fastest * 4));
        self.phase = Phase::Draining { deadline: now + patience };
        Some(Order::Stop { at: now })
    }
}
