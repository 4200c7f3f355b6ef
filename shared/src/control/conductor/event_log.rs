//! Writes the events of a run, assigns each record to its step, and keeps the summary so far.

use std::time::Duration;

use super::Counters;
use crate::base::units::{Span, Time};
use crate::load::step::{Load, Step, Window};
use crate::log::batch::Round;
use crate::log::event::{Capacity, Cause, Event};
use crate::log::record::Record;
use crate::log::step::StepKind;
use crate::plan::Plan;
use crate::summary::{Sessions, StepSummary, Summary};

const TICK_EVENT_EVERY: Duration = Duration::from_secs(1);
/// Why adding an event or a record to the summary cannot fail here.
const CONSISTENT: &str = "the event log numbers the steps, and the driver takes classes from the plan";

pub struct EventLog {
    summary: Summary,
    events: Vec<Event>,
    current: Option<Step>,
    /// The number of measured requests of the current step that have ended.
    measured: u64,
    /// When the first measured request of the current step was sent.
    first_sent: Option<Time>,
    last_ended: Time,
    fastest_reply: Option<Duration>,
    started: u64,
    ended: u64,
    /// The largest send lag since the last tick event.
    worst_lag: Duration,
    next_tick_event: Time,
}

impl EventLog {
    pub fn new(plan: &Plan) -> Self {
        Self {
            summary: Summary::new(plan),
            events: Vec::new(),
            current: None,
            measured: 0,
            first_sent: None,
            last_ended: Time::ZERO,
            fastest_reply: None,
            started: 0,
            ended: 0,
            worst_lag: Duration::ZERO,
            next_tick_event: Time::ZERO,
        }
    }

    pub fn emit(&mut self, event: Event) {
        self.summary.add_event(&event).expect(CONSISTENT);
        self.events.push(event);
    }

    pub fn take_events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.events)
    }

    pub fn begin(&mut self, step: Step, at: Time) {
        let (rate, concurrency) = (step.load.rate(), step.load.concurrency());
        self.emit(Event::Step {
            step: self.summary.steps.len() as u32,
            at,
            kind: step.kind,
            rate,
            concurrency,
            refines: step.refines,
            round: step.round,
        });
        (self.current, self.measured, self.first_sent) = (Some(step), 0, None);
        if let Some(warmup) = step.window.warmup() {
            self.open(at + warmup);
        }
    }

    /// Notes that the current step's load has changed, for the progress line. The step's event keeps its first load.
    pub fn set_load(&mut self, load: Load) {
        self.current = self.current.map(|step| Step { load, ..step });
    }

    pub fn open(&mut self, from: Time) {
        self.emit(Event::Window { step: self.number(), from });
    }

    pub fn close(&mut self, until: Time, cause: Cause) {
        self.close_from(self.from(), until, cause);
    }

    /// Closes the window when the last request ended. A window of a fixed number of requests starts at its first send.
    pub fn close_at_last_end(&mut self, cause: Cause) {
        let first_sent = self.first_sent.filter(|_| self.count_wanted().is_some());
        self.close_from(first_sent.or(self.from()), self.last_ended, cause);
    }

    fn close_from(&mut self, from: Option<Time>, until: Time, cause: Cause) {
        let from = from.unwrap_or(until).min(until);
        self.emit(Event::StepEnd { step: self.number(), from, until, cause });
    }

    /// Takes in a tick's counters, writes a tick event once a second, and returns how many requests are in flight.
    pub fn count(&mut self, now: Time, counters: &Counters, ended: &[Record], left: Option<Duration>) -> u64 {
        self.started = counters.started;
        self.ended += ended.len() as u64;
        self.worst_lag = ended.iter().map(|record| record.lag).fold(self.worst_lag, Duration::max);
        let in_flight = self.in_flight();
        if now >= self.next_tick_event {
            self.next_tick_event = Duration::from_secs(now.as_secs()) + TICK_EVENT_EVERY;
            let (Counters { sent, tokens, .. }, lag) = (*counters, std::mem::take(&mut self.worst_lag));
            // The estimate of the time left may be too large for the log to read back, and is then left out.
            let left = left.filter(|&left| left <= Span::MAX);
            self.emit(Event::Tick { at: now, sent, ended: self.ended, in_flight, tokens, lag, left });
        }
        in_flight
    }

    /// Saves the capacity found so far if it has changed. That happens with a tick event, or immediately if `at_once`.
    pub fn note_capacity(&mut self, capacity: Option<Capacity>, at_once: bool) {
        let is_time = at_once || matches!(self.events.last(), Some(Event::Tick { .. }));
        if let Some(capacity) =
            capacity.filter(|&capacity| is_time && self.summary.capacity != Some(capacity))
        {
            self.emit(Event::Capacity(capacity));
        }
    }

    /// Adds records to the summary. A request belongs to the step in which it fell due, and is measured if it fell due
    /// in that step's window.
    pub fn add_records(&mut self, ended: &mut [Record]) {
        for record in ended {
            let steps = &self.summary.steps;
            let number = steps.iter().rposition(|step| step.began <= record.due).unwrap_or(0);
            let StepSummary { from, end, round, .. } = steps[number];
            record.step = number as u32;
            let is_within = from.is_some_and(|from| from <= record.due)
                && end.is_none_or(|(until, _)| record.due < until);
            record.measured = is_within && !round.is_some_and(Round::is_warm_up);
            if is_within && record.step == self.number() {
                self.measured += u64::from(record.is_last());
                self.first_sent = self.first_sent.into_iter().chain(record.sent).min();
            }
            self.last_ended = self.last_ended.max(record.ended);
            self.fastest_reply = self.fastest_reply.into_iter().chain(record.e2el).min();
            self.summary.add_record(record).expect(CONSISTENT);
        }
    }

    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    pub fn into_summary(self) -> Summary {
        self.summary
    }

    pub fn step(&self) -> Option<Step> {
        self.current
    }

    pub fn began(&self) -> Time {
        self.summary.steps.last().map_or(Time::ZERO, |step| step.began)
    }

    pub fn in_flight(&self) -> u64 {
        self.started.saturating_sub(self.ended)
    }

    pub fn fastest_reply(&self) -> Option<Duration> {
        self.fastest_reply
    }

    pub fn is_open(&self, now: Time) -> bool {
        self.from().is_some_and(|from| from <= now)
    }

    /// When the current window closes, if it is a timed one.
    pub fn planned_end(&self) -> Option<Time> {
        let Window::Timed { length, .. } = self.current?.window else { return None };
        Some(self.from()? + length)
    }

    /// Whether all the requests of a counted window have ended, or all those of a window of sessions.
    pub fn has_all_requests(&self) -> bool {
        if let Some(Window::Sessions { sessions, .. }) = self.current.map(|step| step.window) {
            let ended: u64 = self.sessions_of_traffic().map(|sessions| sessions.ended_count).sum();
            return ended >= sessions && self.in_flight() == 0;
        }
        self.count_wanted().is_some_and(|wanted| self.measured >= wanted)
    }

    /// Whether a session that began in a window of the current traffic still has turns to come.
    pub fn has_unfinished_sessions(&self) -> bool {
        self.sessions_of_traffic().any(Sessions::has_unfinished)
    }

    /// The sessions of each class in the last step, and in the segments of a pattern that led up to it.
    fn sessions_of_traffic(&self) -> impl Iterator<Item = &Sessions> {
        let steps = &self.summary.steps;
        let segments = steps.iter().rev().take_while(|step| step.kind == StepKind::Pattern).count();
        steps
            .iter()
            .rev()
            .take(segments.max(1))
            .flat_map(|step| step.classes.values())
            .map(|class| &class.sessions)
    }

    /// Whether all the requests of a counted window have ended or are in flight.
    pub fn has_sent_all_requests(&self) -> bool {
        self.count_wanted().is_some_and(|wanted| self.measured + self.in_flight() >= wanted)
    }

    /// How much longer the window lasts. It is zero for a steered window, whose time the search estimates.
    pub fn time_left(&self, now: Time) -> Option<Duration> {
        let wanted = match self.current?.window {
            Window::Sessions { entries, .. } => Some(entries),
            _ => self.count_wanted(),
        };
        let Some(wanted) = wanted else {
            return Some(self.planned_end().unwrap_or(now).saturating_sub(now));
        };
        let so_far = now.saturating_sub(self.from()?).as_secs_f64();
        Duration::try_from_secs_f64(
            so_far * wanted.saturating_sub(self.measured) as f64 / self.measured as f64,
        )
        .ok()
        .map(|left| left.min(Span::MAX))
    }

    fn count_wanted(&self) -> Option<u64> {
        let Window::Counted { requests, .. } = self.current?.window else { return None };
        Some(requests)
    }

    fn from(&self) -> Option<Time> {
        self.summary.steps.last()?.from
    }

    fn number(&self) -> u32 {
        self.summary.steps.len().saturating_sub(1) as u32
    }
}
