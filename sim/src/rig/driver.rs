//! Drives the conductor and a schedule against the engine model, in virtual time.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use loadline_shared::FORMAT;
use loadline_shared::analysis::StepReport;
use loadline_shared::base::units::{Time, to_ms};
use loadline_shared::control::conductor::{Conductor, Counters, Order, TICK};
use loadline_shared::load::limiter::Limiter;
use loadline_shared::load::retry::Retries;
use loadline_shared::load::schedule::{Completion, Schedule, Start, Timetable};
use loadline_shared::load::shard::Shard;
use loadline_shared::load::step::Traffic;
use loadline_shared::load::workload::{Conversation, ReplySize, Script, Workload};
use loadline_shared::log::event::Event;
use loadline_shared::log::metrics::Series;
use loadline_shared::log::record::{ErrorKind, Failure, HangUp, Record};
use loadline_shared::log::step::StepKind;
use loadline_shared::log::timing::{Ending, Output, Timing};
use loadline_shared::log::workload_info::WorkloadInfo;
use loadline_shared::plan::stage::{PREFILL, QUEUE};
use loadline_shared::plan::{Plan, Target};
use loadline_shared::report::Report;
use loadline_shared::summary::Summary;
use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;

use super::{Periods, Server};
use crate::engine::{Engine, Refusal, Token};

/// A run that lasts this long in virtual time is taken to be stuck, and panics.
const MAX_RUN_SECONDS: u64 = 50_000;
/// A run that starts this many requests is taken to be out of control, and panics.
const MAX_REQUESTS: u64 = 20_000_000;

/// The result of a simulated run.
pub struct Run {
    /// The summary of the events and records.
    pub summary: Summary,
    /// The report, under the plan's objectives.
    pub report: Report,
    /// The record of every attempt. Empty after [`play_without_records`].
    pub records: Vec<Record>,
    /// The run's events.
    pub events: Vec<Event>,
    /// The virtual time at which the run ended.
    pub time: Time,
    /// The highest number of requests that were in flight at once.
    pub max_in_flight: usize,
}

impl Run {
    /// Applies `edit` to every record, and then makes the summary and the report again.
    pub fn edited(mut self, plan: &Plan, edit: impl FnMut(&mut Record)) -> Self {
        self.records.iter_mut().for_each(edit);
        self.read_back(plan)
    }

    /// Makes the summary and the report as `loadline report` does: from all the events, and then the records.
    fn read_back(self, plan: &Plan) -> Self {
        let mut summary = Summary::new(plan);
        self.events.iter().for_each(|event| summary.add_event(event).unwrap());
        self.records.iter().for_each(|record| summary.add_record(record).unwrap());
        Self { report: Report::new(&summary, &plan.objectives()), summary, ..self }
    }

    /// The report's steps of one kind.
    pub fn steps(&self, kind: StepKind) -> Vec<&StepReport> {
        self.report.steps.iter().filter(|step| step.kind == kind).collect()
    }
}

/// A request that has started and not yet ended, including one that waits to be retried.
struct InFlight {
    record: Record,
    timing: Timing,
    user: Option<u64>,
    conversation: Conversation,
}

/// The generator and the server together, on one virtual clock.
struct Simulation {
    server: Server,
    classes: Vec<String>,
    /// The names of the plan's replicas. They only label the records, since one engine serves them all.
    replicas: Vec<String>,
    engine: Engine,
    now: Time,
    rng: Pcg64Mcg,
    /// The requests from id `oldest` on, with `None` for each that has ended.
    requests: VecDeque<Option<Box<InFlight>>>,
    oldest: u64,
    in_flight: usize,
    tokens: Vec<Token>,
    ended: Vec<Record>,
    counters: Counters,
    max_in_flight: usize,
    limiter: Arc<Limiter>,
    retries: Retries,
    /// The time-out of an attempt. `None` if the plan leaves it at the default.
    timeout: Option<Time>,
    /// The time and the request id of each pending retry.
    retries_due: BTreeSet<(Time, u64)>,
    /// When each attempt times out, with its request id and attempt number.
    deadlines: VecDeque<(Time, u64, u32)>,
    /// When users may hang up, each with its request id, attempt number and reason.
    hang_ups: BTreeSet<(Time, u64, u32, HangUp)>,
    /// The total time that the engine has stood still. The engine's clock is `now - frozen_for`.
    frozen_for: Time,
    /// The events that the runner would write, as opposed to the conductor.
    events: Vec<Event>,
}

/// Runs `plan` against `server` with synthetic prompts. The plan's seed also seeds the server's randomness.
pub fn play(plan: &Plan, server: impl Into<Server>) -> Run {
    play_with(plan, Workload::synthetic(plan), server)
}

/// Like [`play`], with a workload that holds the plan's datasets or trace.
pub fn play_with(plan: &Plan, workload: Workload, server: impl Into<Server>) -> Run {
    let mut records = Vec::new();
    let run = drive(plan, workload, server.into(), |ended| records.append(ended));
    Run { records, ..run }.read_back(plan)
}

/// Like [`play`], but keeps no records, which halves the time.
pub fn play_without_records(plan: &Plan, server: impl Into<Server>) -> Run {
    drive(plan, Workload::synthetic(plan), server.into(), Vec::clear)
}

/// Runs the conductor's loop. `take` empties the records that ended in each tick.
fn drive(plan: &Plan, workload: Workload, mut server: Server, mut take: impl FnMut(&mut Vec<Record>)) -> Run {
    server.model.quirks.seed = server.seed.unwrap_or(plan.seed);
    let limiter = Arc::new(Limiter::new(plan));
    let trials: Vec<Time> = plan.classes.iter().filter_map(|_| server.trial).collect();
    let workload_info = WorkloadInfo {
        rate_limits: server.stated_limit.into_iter().collect(),
        context_window: server.context_window,
        ..WorkloadInfo::default()
    };
    let workload = Arc::new(workload);
    let mut conductor = Conductor::new(plan, &workload, &trials, &workload_info);
    server.cutoff.into_iter().for_each(|cutoff| conductor.cut_off_at(cutoff, plan.objectives()));
    let mut simulation = Simulation::new(plan, server, limiter.clone());
    simulation.events.push(Event::Start {
        format: FORMAT,
        version: String::new(),
        since_epoch: Time::ZERO,
        server: None,
        withheld: Vec::new(),
        workload: Box::new(workload_info),
    });
    let trials = Script::new(&workload, Traffic::TRIAL).conversations(Shard::WHOLE).zip(&plan.classes);
    let trials = trials
        .filter(|_| server.gets_trial_requests)
        .map(|(conversation, class)| server.unloaded_record(&conversation, &class.name));
    simulation.events.extend(trials.map(|record| Event::Trial(Box::new(record))));
    let (mut stop, mut is_killed) = (server.stop, false);
    while !is_killed && let Some(traffic) = conductor.next_traffic() {
        conductor.begin(&traffic, simulation.now);
        simulation.retries = Retries::new(plan, &traffic);
        let script = Script::new(&workload, traffic).within(server.context_window);
        let timetable = Timetable::new(&script, limiter.clone(), Shard::WHOLE).later_by(simulation.now);
        let mut schedule = Schedule::new(Arc::new(timetable), Shard::WHOLE);
        let mut source = script.conversations(Shard::WHOLE);
        while !conductor.is_drained() {
            assert!(simulation.now.as_secs() < MAX_RUN_SECONDS, "the run never ends");
            assert!(limiter.started() < MAX_REQUESTS, "the run floods the server");
            simulation.run_until(simulation.now + TICK, &mut schedule, &mut source);
            if Periods::covers(server.generator_pauses, simulation.now) {
                continue;
            }
            conductor.add_events(simulation.scrape());
            let counters = Counters {
                started: limiter.started(),
                next_due: schedule.next_due(),
                spent: limiter.spent(),
                ..simulation.counters
            };
            let order = match stop.take_if(|&mut (at, _)| at <= simulation.now) {
                Some((_, Some(cause))) => conductor.halt(simulation.now, cause),
                Some((_, None)) => {
                    is_killed = true;
                    break;
                }
                None => {
                    let order = conductor.tick(simulation.now, counters, &mut simulation.ended);
                    take(&mut simulation.ended);
                    order
                }
            };
            match order {
                Some(Order::SetUsers { at, users }) => schedule.set_users(at, users),
                Some(Order::Stop { at }) => schedule.stop(at),
                Some(Order::Cancel) => {
                    schedule.stop(Time::ZERO);
                    simulation.end_all(&Ending::Cancelled, &mut schedule);
                }
                None => {}
            }
        }
    }
    if !is_killed {
        conductor.finish(simulation.now, &mut []);
    }
    let (events, summary) = ([conductor.take_events(), simulation.events].concat(), conductor.into_summary());
    assert!(is_killed || summary.requests == limiter.started(), "every request that fell due has a record");
    let report = Report::new(&summary, &plan.objectives());
    Run {
        summary,
        report,
        records: Vec::new(),
        events,
        time: simulation.now,
        max_in_flight: simulation.max_in_flight,
    }
}

impl Simulation {
    fn new(plan: &Plan, server: Server, limiter: Arc<Limiter>) -> Self {
        Self {
            server,
            classes: plan.classes.iter().map(|class| class.name.clone()).collect(),
            replicas: plan.target.replica_names(),
            engine: Engine::new(server.model),
            now: Time::ZERO,
            rng: Pcg64Mcg::seed_from_u64(!plan.seed),
            requests: VecDeque::new(),
            oldest: 0,
            in_flight: 0,
            tokens: Vec::new(),
            ended: Vec::new(),
            counters: Counters::default(),
            max_in_flight: 0,
            limiter,
            retries: Retries::new(plan, &Traffic::TRIAL),
            timeout: (plan.target.timeout != Target::default().timeout).then_some(plan.target.timeout.0),
            retries_due: BTreeSet::new(),
            deadlines: VecDeque::new(),
            hang_ups: BTreeSet::new(),
            frozen_for: Time::ZERO,
            events: Vec::new(),
        }
    }

    /// Advances the clock to `until`, handling each token, time-out, retry and new request when it is due.
    fn run_until(
        &mut self,
        until: Time,
        schedule: &mut Schedule<Conversation>,
        source: &mut impl Iterator<Item = Conversation>,
    ) {
        let mut tokens = std::mem::take(&mut self.tokens);
        loop {
            let is_frozen = self.server.is_frozen(self.now);
            let is_suspended = Periods::covers(self.server.generator_pauses, self.now);
            if Periods::covers(self.server.restarts, self.now) {
                self.end_all(&Ending::Failed(Failure::new(ErrorKind::Truncated, "gone")), schedule);
            }
            if !is_frozen {
                self.engine.advance(self.now - self.frozen_for, &mut tokens);
            }
            for token in tokens.drain(..) {
                self.receive(token, schedule);
            }
            while let Some((_, id, attempt)) = self.deadlines.pop_front_if(|deadline| deadline.0 <= self.now)
            {
                if id >= self.oldest
                    && self.request(id).as_ref().is_some_and(|request| request.record.attempt == attempt)
                {
                    self.engine.cancel(self.now - self.frozen_for, id);
                    self.end(id, Ending::Failed(Failure::new(ErrorKind::Timeout, "late")), schedule);
                }
            }
            while let Some(&(at, id)) = self.retries_due.first().filter(|retry| retry.0 <= self.now) {
                self.retries_due.remove(&(at, id));
                self.attempt(id, schedule);
            }
            while let Some((_, id, attempt, reason)) =
                self.hang_ups.first().copied().filter(|next| next.0 <= self.now)
            {
                self.hang_ups.pop_first();
                self.hang_up(id, attempt, reason, schedule);
            }
            loop {
                schedule.take_ready_turns().into_iter().for_each(|turn| schedule.add_turn(turn));
                let now = self.now.checked_sub(self.server.lag).filter(|_| !is_suspended);
                let Some(start) = now.and_then(|now| schedule.poll(now, || source.next())) else { break };
                self.send(start, schedule);
            }
            if self.now == until {
                self.tokens = tokens;
                return;
            }
            let next_send = schedule.next_due().filter(|_| !is_suspended).map(|due| due + self.server.lag);
            let next_token = self.engine.next_at().filter(|_| !is_frozen).map(|at| at + self.frozen_for);
            let timers = [
                self.retries_due.first().map(|&(at, _)| at),
                self.deadlines.front().map(|&(at, ..)| at),
                self.hang_ups.first().map(|&(at, ..)| at),
            ];
            let next = [next_token, next_send].into_iter().chain(timers).flatten().fold(until, Time::min);
            self.frozen_for += if is_frozen { next - self.now } else { Time::ZERO };
            self.now = next;
        }
    }

    fn receive(&mut self, token: Token, schedule: &mut Schedule<Conversation>) {
        let (Server { streams, times_stages, is_buffered, .. }, frozen_for) = (self.server, self.frozen_for);
        // A server that ignores hang-ups makes tokens for requests that have ended.
        let request = (token.request >= self.oldest).then(|| self.request(token.request).as_deref_mut());
        let Some(InFlight { record, timing, .. }) = request.flatten() else { return };
        let tokens = timing.usage.output.unwrap_or(0) + token.count;
        timing.usage.output = Some(tokens);
        if tokens == token.count && times_stages {
            let queue = (token.admitted + frozen_for).saturating_sub(record.sent.unwrap());
            record.server_ms =
                [(QUEUE.into(), to_ms(queue)), (PREFILL.into(), to_ms(token.at - token.admitted))].into();
        }
        let chunks = match (streams, is_buffered) {
            (true, false) => 1,
            (true, true) if token.last => tokens,
            _ => 0,
        };
        let begins_to_stream = chunks > 0 && timing.chunks() == 0;
        (0..chunks).for_each(|_| timing.chunk(token.at + frozen_for, Output::Answer));
        self.counters.tokens += i64::from(chunks);
        self.counters.streaming += u64::from(begins_to_stream);
        if token.last {
            self.end(token.request, Ending::Completed, schedule);
        }
    }

    /// Reads the server's metrics once a second, if the server has any.
    fn scrape(&self) -> Option<Event> {
        let cache_requests = self.server.kv_cache_requests.filter(|_| self.now.subsec_millis() / 100 == 5)?;
        let (running, waiting) = (self.engine.running() as f64, self.engine.waiting() as f64);
        let values = [
            (Series::Running, running),
            (Series::Waiting, waiting),
            (Series::KvUse, running / cache_requests as f64),
        ];
        Some(Event::Metrics { source: 0, at: self.now, values: values.into() })
    }

    fn request(&mut self, id: u64) -> &mut Option<Box<InFlight>> {
        &mut self.requests[(id - self.oldest) as usize]
    }

    fn send(&mut self, start: Start<Conversation>, schedule: &mut Schedule<Conversation>) {
        let replica = self.replicas.get(start.conversation.replica(self.replicas.len())).cloned();
        let record = Record {
            lag: self.now - start.due,
            replica,
            ..start.record(&self.classes[start.conversation.class])
        };
        let Start { id, user, conversation, .. } = start;
        self.requests.push_back(Some(Box::new(InFlight {
            record,
            timing: Timing::default(),
            user,
            conversation,
        })));
        self.in_flight += 1;
        self.max_in_flight = self.max_in_flight.max(self.in_flight);
        self.attempt(id, schedule);
    }

    fn attempt(&mut self, id: u64, schedule: &mut Schedule<Conversation>) {
        let (server, now, in_flight) = (self.server, self.now, self.in_flight as u64);
        let fault = server.fault(now);
        let InFlight { record, conversation, .. } = &mut **self.request(id).as_mut().unwrap();
        record.sent = (fault != Some(ErrorKind::Connect) || server.is_behind_proxy).then_some(now);
        record.check = server.check(record.kind, in_flight);
        let (asked, attempt, is_sent) = (conversation.asked, record.attempt, record.sent.is_some());
        let leaving = conversation.part().leaving;
        self.hang_ups.extend(leaving.moments().map(|(after, reason)| (now + after, id, attempt, reason)));
        self.counters.sent += u64::from(is_sent);
        self.deadlines.extend(self.timeout.map(|timeout| (now + timeout, id, attempt)));
        let turn = server.answer(asked, &mut self.rng);
        let broken =
            |kind: ErrorKind| Failure { status: server.status_when_broken, ..Failure::new(kind, "broken") };
        let refusal = fault.map(broken).or_else(|| {
            let status = match self.engine.submit(now - self.frozen_for, id, turn).err()? {
                Refusal::QueueFull => 503,
                Refusal::RateLimit => 429,
            };
            Some(Failure { status: Some(status), ..Failure::new(ErrorKind::Overload, "refused") })
        });
        if let Some(failure) = refusal {
            self.end(id, Ending::Failed(failure), schedule);
        }
    }

    /// Abandons an attempt, unless it has ended or a user who is only impatient has had a token.
    fn hang_up(&mut self, id: u64, attempt: u32, reason: HangUp, schedule: &mut Schedule<Conversation>) {
        let is_left = |request: &InFlight| {
            request.record.attempt == attempt && (reason == HangUp::Cancel || request.timing.chunks() == 0)
        };
        if id >= self.oldest && self.request(id).as_deref().is_some_and(is_left) {
            if !self.server.ignores_hang_ups {
                self.engine.cancel(self.now - self.frozen_for, id);
            }
            self.end(id, Ending::Abandoned(reason), schedule);
        }
    }

    fn end_all(&mut self, ending: &Ending, schedule: &mut Schedule<Conversation>) {
        self.retries_due.clear();
        for id in self.requests.iter().rev().flatten().map(|request| request.record.id).collect::<Vec<u64>>()
        {
            self.engine.cancel(self.now - self.frozen_for, id);
            self.end(id, ending.clone(), schedule);
        }
    }

    /// Ends a request's current attempt, and schedules a retry if the plan allows one.
    fn end(&mut self, id: u64, ending: Ending, schedule: &mut Schedule<Conversation>) {
        let InFlight { record, timing, user, conversation } = *self.request(id).take().unwrap();
        self.counters.streaming -= u64::from(timing.chunks() > 0);
        let mut record = timing.finish(record, self.now, ending);
        self.counters.tokens += record.uncounted_tokens();
        self.limiter.settle(&record);
        if let Some(next) = self.retries.schedule(&mut record, &conversation, &self.limiter) {
            self.retries_due.insert((self.now + record.retry_in.unwrap(), id));
            *self.request(id) =
                Some(Box::new(InFlight { record: next, timing: Timing::default(), user, conversation }));
            return self.ended.push(record);
        }
        self.in_flight -= 1;
        while self.requests.pop_front_if(|request| request.is_none()).is_some() {
            self.oldest += 1;
        }
        let reply = ReplySize { tokens: record.useful_tokens(), ..ReplySize::default() };
        let mut completion = Completion::new(user, &conversation, &record);
        completion.next = conversation.after(reply).filter(|_| completion.goes_on());
        schedule.release(completion);
        self.ended.push(record);
    }
}
