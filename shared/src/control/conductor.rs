//! The main loop of every run, as a state machine. It takes steps from a search, opens and closes their measuring
//! windows, drains the server between steps, and enforces the limits.
//!
//! A driver, in real or virtual time, uses it like this:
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

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use self::event_log::EventLog;
use self::generator_pause::GeneratorPauses;
use self::liveness::InFlight;
use self::watchdog::Watchdog;
use super::cutoff::Cutoff;
use super::search::{self, Decision, Search, Tick};
use crate::base::units::Time;
use crate::control::search::ReadAt;
use crate::load::step::{Load, Step, Traffic, Users};
use crate::load::workload::Workload;
use crate::log::batch::EngineState;
use crate::log::event::{Bound, Capacity, Cause, Event};
use crate::log::job::Loss;
use crate::log::record::Record;
use crate::log::workload_info::WorkloadInfo;
use crate::plan::Plan;
use crate::plan::slo::Objectives;
use crate::summary::Summary;

/// The interval at which a driver calls [`Conductor::tick`].
pub const TICK: Duration = Duration::from_millis(100);
/// A drain may last max(`MIN_DRAIN`, `DRAIN_REPLIES` × the fastest reply). Requests that are still in flight then are
/// cancelled.
const MIN_DRAIN: Duration = Duration::from_secs(30);
const DRAIN_REPLIES: u32 = 4;
/// The time that a server gets to notice cancelled requests before the next step.
const QUIET_AFTER_CANCEL: Duration = Duration::from_secs(1);

/// An open load stays on for its sessions only while the requests in flight stay below `QUEUE_GROWTH` times those of
/// the window, plus `QUEUE_MARGIN`. In a queue that keeps growing, each turn would take longer than the last.
const QUEUE_GROWTH: u64 = 2;
const QUEUE_MARGIN: u64 = 20;
/// A step waits for its sessions for at most this many times its own length, or `MIN_SESSION_WAIT` if that is longer.
/// A recorded session may pause for hours.
const SESSION_WAIT_FACTOR: u32 = 10;
const MIN_SESSION_WAIT: Duration = Duration::from_secs(120);

/// The driver's totals since the start of the run. The driver reads them after it has collected the ended records.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Counters {
    /// The requests that have fallen due and that the limits have admitted.
    pub started: u64,
    /// The requests that have been written to a connection.
    pub sent: u64,
    /// The attempts in flight that have had their first chunk.
    pub streaming: u64,
    /// The sum of [`Record::useful_tokens`], plus one token for each chunk of a reply that is still streaming.
    pub tokens: i64,
    /// When the next request falls due, or `None` if no more are scheduled.
    pub next_due: Option<Time>,
    /// The limit that has refused a request, if any has.
    pub spent: Option<Cause>,
    /// When the totals were read. `None` means at the time of the tick.
    pub read: Option<ReadAt>,
}

impl Counters {
    fn read_by(&self, now: Time) -> ReadAt {
        self.read.unwrap_or(ReadAt::once(now))
    }
}

/// An instruction from the conductor to the driver, about the traffic that is running.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    /// Change the number of users of a closed loop.
    SetUsers {
        /// When the change takes effect.
        at: Time,
        /// The new users.
        users: Users,
    },
    /// Stop sending. Requests that are still waiting for `max_concurrency` are cancelled.
    Stop {
        /// No request falls due from this time on.
        at: Time,
    },
    /// Stop sending, and cancel every request in flight.
    Cancel,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// The step is warming up, or its window is open.
    Measuring,
    /// The window closed at this time, but a late thread may still start a request that fell due in it.
    Closed(Time),
    /// The load stays on until `left` more of the requests with an id under `below` have ended, and until the measured
    /// sessions have.
    Finishing {
        below: u64,
        left: u64,
    },
    /// Nothing more is sent, and the requests in flight have until `deadline` to end.
    Draining {
        deadline: Time,
    },
    /// The requests in flight were cancelled. The next step may begin at `quiet_from`.
    Cancelling {
        quiet_from: Time,
    },
    Drained,
}

/// The part of a step that is running.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Activity {
    /// The load is on, and the window has not opened yet.
    WarmingUp,
    /// The window is open.
    Measuring,
    /// The window has closed, and the load stays on until its requests and sessions have ended.
    Finishing,
    /// Nothing more is sent, and the last requests are ending.
    Draining,
}

/// The state of the run, for a progress line.
#[derive(Debug, Clone, Copy)]
pub struct Progress {
    /// The step that is running.
    pub step: Step,
    /// How long the step's load has been on.
    pub elapsed: Duration,
    /// What the step is doing now.
    pub activity: Activity,
    /// The requests that have started and not ended.
    pub in_flight: u64,
    /// An estimate of the time until the run ends, if one can be made.
    pub time_left: Option<Duration>,
}

/// Runs the steps of one run. The module's documentation shows how to drive it.
pub struct Conductor {
    search: Box<dyn Search>,
    event_log: EventLog,
    watchdog: Watchdog,
    phase: Phase,
    /// Why the run will end once its traffic has drained.
    ending: Option<Cause>,
    /// When the search first concluded that the server was saturated.
    saturated_at: Option<Time>,
    last_tick: Time,
    /// The most requests that have been in flight in the current traffic, up to the end of its window.
    peak_in_flight: u64,
    generator_pauses: GeneratorPauses,
    /// When a sweep may end early, and the objectives that decide it.
    cutoff: Option<(Cutoff, Objectives)>,
}

impl Conductor {
    /// `trials` holds the latency of each class's trial request. It is empty if no trials were sent.
    pub fn new(
        plan: &Plan,
        workload: &Arc<Workload>,
        trials: &[Duration],
        workload_info: &WorkloadInfo,
    ) -> Self {
        Self {
            search: search::for_plan(plan, workload, trials, workload_info),
            event_log: EventLog::new(plan),
            watchdog: Watchdog::new(plan, trials.iter().max().copied()),
            phase: Phase::Drained,
            ending: None,
            saturated_at: None,
            last_tick: Time::ZERO,
            peak_in_flight: 0,
            generator_pauses: GeneratorPauses::default(),
            cutoff: None,
        }
    }

    /// Lets a sweep with these `objectives` end as soon as it has reached `cutoff`.
    pub fn cut_off_at(&mut self, cutoff: Cutoff, objectives: Objectives) {
        self.cutoff = Some((cutoff, objectives));
    }

    /// Whether the last traffic has ended, so that the next one may begin.
    pub fn is_drained(&self) -> bool {
        self.phase == Phase::Drained
    }

    /// What to send now that the server has drained, or `None` if the run is over. A sweep may take a second or two here
    /// to fit its model.
    pub fn next_traffic(&mut self) -> Option<Traffic> {
        let step = self.ending.is_none().then(|| self.search.next_step(self.event_log.summary()))?;
        if let Some(state) = self.search.take_model() {
            self.event_log.note_capacity(self.search.capacity(), true);
            self.event_log.emit(Event::Model { state });
        }
        let summary = self.event_log.summary();
        let is_reached = |(cutoff, objectives): &(Cutoff, Objectives)| cutoff.is_reached(summary, objectives);
        if step.is_some() && self.cutoff.as_ref().is_some_and(is_reached) {
            self.ending = Some(Cause::Decided);
            return None;
        }
        let number = summary.steps.len() as u32;
        Some(Traffic { number, draws: self.search.draws().unwrap_or(number), step: step? })
    }

    /// Whether a limit, a failure or an interrupt is ending the run.
    pub fn is_ending(&self) -> bool {
        self.ending.is_some()
    }

    /// The time at which the driver must call [`halt`](Self::halt) for `max_time`, if no tick has done so by then.
    /// `None` if nothing is being sent.
    pub fn overdue(&self) -> Option<Time> {
        let is_sending = !matches!(self.phase, Phase::Cancelling { .. } | Phase::Drained);
        self.watchdog.deadline.checked_add(TICK * 2).filter(|_| is_sending)
    }

    /// Records the state of a batch engine. An engine that has a problem is sent no more batches.
    pub fn note_engine(&mut self, engine: usize, state: EngineState) {
        self.event_log.emit(Event::Engine { engine, state });
    }

    /// Records events that the driver has made, such as scraped metrics, so that the search can use them too.
    pub fn add_events(&mut self, events: impl IntoIterator<Item = Event>) {
        events.into_iter().for_each(|event| self.event_log.emit(event));
    }

    /// Records that the driver started to send `traffic` at the time `at`.
    pub fn begin(&mut self, traffic: &Traffic, at: Time) {
        self.event_log.begin(traffic.step, at);
        (self.phase, self.last_tick, self.peak_in_flight) = (Phase::Measuring, at, 0);
        self.generator_pauses.clear();
    }

    /// Advances the run to `now`, and returns what the driver must do, if anything. `attempts` are the records that
    /// have ended since the last tick; this fills in their `step` and `measured`.
    pub fn tick(&mut self, now: Time, counters: Counters, attempts: &mut [Record]) -> Option<Order> {
        let previous = std::mem::replace(&mut self.last_tick, now);
        let is_late = self.generator_pauses.note_ticks(previous, now);
        // An attempt that will be retried does not end its request, which is still in flight.
        attempts.sort_by_key(Record::is_last);
        let retried = attempts.partition_point(|record| !record.is_last());
        let ended = &attempts[retried..];
        let left = self.progress(now).and_then(|progress| progress.time_left);
        let in_flight = self.event_log.count(now, &counters, ended, left);
        if self.phase == Phase::Measuring {
            self.peak_in_flight = self.peak_in_flight.max(in_flight);
        }
        self.ending = self.ending.or(counters.spent);
        let decision = match self.ending {
            None => {
                let Counters { started, streaming, tokens, .. } = counters;
                let (began, read) = (self.event_log.began(), counters.read_by(now));
                self.search.tick(&Tick {
                    now,
                    is_late,
                    began,
                    started,
                    in_flight,
                    streaming,
                    tokens,
                    read,
                    ended,
                })
            }
            Some(_) => Decision::GoOn,
        };
        let capacity = self.search.capacity();
        self.saturated_at =
            self.saturated_at.or(capacity.is_some_and(|capacity| capacity.bound.is_none()).then_some(now));
        self.event_log.note_capacity(capacity, decision != Decision::GoOn);
        let is_load_on = !matches!(self.phase, Phase::Draining { .. } | Phase::Cancelling { .. })
            && !self.event_log.has_sent_all_requests();
        let alarm = self.watchdog.check(now, &counters, InFlight { count: in_flight, is_load_on }, attempts);

        // Windows open and close before the records are added, since the windows decide which records are measured.
        let order = match (alarm, decision) {
            (Some(cause), _) | (None, Decision::Finish(cause)) => self.halt(now, cause),
            _ if self.phase == Phase::Measuring => self.apply(now, decision),
            (None, Decision::StopSending) if matches!(self.phase, Phase::Finishing { .. }) => self.stop(now),
            _ => None,
        };
        self.add_records(attempts);
        order.or_else(|| self.advance(now, &counters, in_flight, &attempts[retried..]))
    }

    /// Ends the run early. The driver must go on ticking until every request in flight has a record.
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

    /// Ends the run because a task of the job was lost. It ends at the last tick, which was the last time that the
    /// whole load was known.
    pub fn lose(&mut self, loss: Loss) -> Option<Order> {
        let order = self.halt(self.last_tick.max(self.event_log.began()), Cause::TaskLost);
        self.event_log.emit(Event::TaskLost(loss));
        order
    }

    /// Adds any last records, ends the run, and returns why it ended.
    pub fn finish(&mut self, now: Time, ended: &mut [Record]) -> Cause {
        self.add_records(ended);
        if self.watchdog.liveness.streak.is_gone() {
            self.halt(now, Cause::Unreachable);
        } else if self.watchdog.liveness.ended_in_silence() {
            self.halt(now, Cause::Silent);
        }
        let mut capacity = self.search.capacity();
        // A search cannot tell a dead server from a saturated one, so its answer is corrected here.
        if self.saturated_at.is_some_and(|at| self.watchdog.liveness.was_dead_by(at)) {
            // If the run was interrupted, the server may only have been slow to send its next reply.
            let has_died = self.ending.get_or_insert(Cause::NothingSucceeds).is_death();
            let bound = Some(if has_died { Bound::Died } else { Bound::Unfinished });
            capacity = capacity.map(|capacity| Capacity { high: None, bound, ..capacity });
        }
        let cause = self.ending.unwrap_or(Cause::Done);
        self.event_log.note_capacity(capacity, true);
        if self.search.is_hurried() {
            self.event_log.emit(Event::Hurried);
        }
        self.event_log.emit(Event::End { at: now, cause, records: Some(self.event_log.summary().records) });
        cause
    }

    /// The events since the last call. The driver must save them before the records of the same tick.
    pub fn take_events(&mut self) -> Vec<Event> {
        self.event_log.take_events()
    }

    /// The summary of the run so far, for use when the run folder cannot be read back.
    pub fn into_summary(self) -> Summary {
        self.event_log.into_summary()
    }

    /// The name of the current step, if that step is a batch.
    pub fn batch_name(&self) -> Option<String> {
        Some(self.event_log.summary().setup.round_name(self.event_log.step()?.round?))
    }

    /// The state of the run at `now`, or `None` before its first step.
    pub fn progress(&self, now: Time) -> Option<Progress> {
        let (activity, in_step) = match self.phase {
            Phase::Measuring if self.event_log.is_open(now) => {
                (Activity::Measuring, self.event_log.time_left(now))
            }
            Phase::Measuring => (Activity::WarmingUp, self.event_log.time_left(now)),
            Phase::Closed(_) | Phase::Finishing { .. } => {
                (Activity::Finishing, (!self.event_log.has_unfinished_sessions()).then_some(Duration::ZERO))
            }
            _ => (Activity::Draining, Some(Duration::ZERO)),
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

    /// Adds the newly detected pauses to the log, and then the records.
    fn add_records(&mut self, attempts: &mut [Record]) {
        let of_generator =
            self.generator_pauses.confirmed_by(attempts).into_iter().map(Event::GeneratorPause);
        let of_server = self.search.take_server_pauses().into_iter().map(Event::ServerPause);
        of_generator.chain(of_server).for_each(|event| self.event_log.emit(event));
        self.event_log.add_records(attempts);
    }

    /// Applies the search's decision to the current step, and closes a timed window that has run out.
    fn apply(&mut self, now: Time, decision: Decision) -> Option<Order> {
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
            Decision::SetUsers(users) => {
                self.event_log.set_load(Load::Closed(users));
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

    /// Moves the windows on to the pattern's current segment. The driver's schedule changes segments by itself.
    fn follow_pattern(&mut self, now: Time) {
        while let Some(until) =
            self.event_log.planned_end().filter(|&until| until <= now && self.ending.is_none())
            && let Some(segment) = self.search.next_segment()
        {
            self.event_log.close(until, Cause::Done);
            self.event_log.begin(segment, until);
        }
    }

    /// Moves on to the next phase if the current one is complete.
    fn advance(&mut self, now: Time, counters: &Counters, in_flight: u64, ended: &[Record]) -> Option<Order> {
        // Once a limit is spent, the limiter refuses every further request, so the schedule no longer matters.
        let is_empty = in_flight == 0 && (counters.next_due.is_none() || counters.spent.is_some());
        match self.phase {
            Phase::Measuring
                if self.event_log.has_all_requests() || (is_empty && counters.spent.is_some()) =>
            {
                self.event_log.close_at_last_end(self.ending.unwrap_or(Cause::Done));
                return self.stop(now);
            }
            Phase::Closed(until) if is_empty || counters.next_due.is_none_or(|due| due >= until) => {
                self.phase = Phase::Finishing { below: counters.started, left: in_flight };
                return self.advance(now, counters, in_flight, &[]);
            }
            Phase::Finishing { below, left } => {
                match left.saturating_sub(ended.iter().filter(|record| record.id < below).count() as u64) {
                    0 if !self.awaits_sessions(now, in_flight) => return self.stop(now),
                    left => self.phase = Phase::Finishing { below, left },
                }
            }
            Phase::Draining { .. } if is_empty => self.phase = Phase::Drained,
            Phase::Draining { deadline } if now >= deadline => {
                self.phase = Phase::Cancelling { quiet_from: now + QUIET_AFTER_CANCEL };
                return Some(Order::Cancel);
            }
            Phase::Cancelling { quiet_from } if is_empty && now >= quiet_from => self.phase = Phase::Drained,
            _ => {}
        }
        None
    }

    /// Whether the load must stay on for sessions that began in the window.
    fn awaits_sessions(&self, now: Time, in_flight: u64) -> bool {
        let is_open = self.event_log.step().is_some_and(|step| step.kind.is_open());
        let is_overloaded = is_open && in_flight > self.peak_in_flight * QUEUE_GROWTH + QUEUE_MARGIN;
        let has_time = self.event_log.planned_end().is_none_or(|end| {
            now < end
                + (end.saturating_sub(self.event_log.began()) * SESSION_WAIT_FACTOR).max(MIN_SESSION_WAIT)
        });
        self.ending.is_none() && has_time && !is_overloaded && self.event_log.has_unfinished_sessions()
    }

    fn stop(&mut self, now: Time) -> Option<Order> {
        let patience = self
            .event_log
            .fastest_reply()
            .map_or(MIN_DRAIN, |fastest| MIN_DRAIN.max(fastest * DRAIN_REPLIES));
        self.phase = Phase::Draining { deadline: now + patience };
        Some(Order::Stop { at: now })
    }
}
