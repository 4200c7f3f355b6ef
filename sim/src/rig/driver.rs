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
use loadline_shared::load::workload::{Conversation, Script, Workload};
use loadline_shared::log::event::Event;
use loadline_shared::log::metrics::Series;
use loadline_shared::log::record::{ErrorKind, Failure, Record};
use loadline_shared::log::step::StepKind;
use loadline_shared::log::timing::{Ending, Output, Timing};
use loadline_shared::log::workload_info::WorkloadInfo;
use loadline_shared::plan::stage::{PREFILL, QUEUE};
use loadline_shared::plan::{Plan, Target};
use loadline_shared::report::Report;
use loadline_shared::summary::Summary;
use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;

use super::{Server, Spells};
use crate::engine::{Engine, Refusal, Token};

pub struct Run {
    pub summary: Summary,
    pub report: Report,
    pub records: Vec<Record>,
    pub events: Vec<Event>,
    pub time: Time,
    pub most_in_flight: usize,
}

impl Run {
    /// The same run, had each record been changed so.
    pub fn edited(mut self, plan: &Plan, edit: impl FnMut(&mut Record)) -> Self {
        self.records.iter_mut().for_each(edit);
        self.read_back(plan)
    }

    /// As `loadline report` does it: all the events, and then the records.
    fn read_back(self, plan: &Plan) -> Self {
        let mut summary = Summary::new(plan);
        self.events.iter().for_each(|event| summary.add_event(event).unwrap());
        self.records.iter().for_each(|record| summary.add_record(record).unwrap());
        Self { report: Report::new(&summary, &plan.objectives()), summary, ..self }
    }

    pub fn steps(&self, kind: StepKind) -> Vec<&StepReport> {
        self.report.steps.iter().filter(|step| step.kind == kind).collect()
    }
}

struct Flight {
    record: Record,
    timing: Timing,
    user: Option<u64>,
    conversation: Conversation,
}

struct World {
    server: Server,
    classes: Vec<String>,
    engine: Engine,
    now: Time,
    rng: Pcg64Mcg,
    /// The requests from number `oldest` on, with a gap for each that has ended.
    flights: VecDeque<Option<Box<Flight>>>,
    oldest: u64,
    in_flight: usize,
    tokens: Vec<Token>,
    ended: Vec<Record>,
    counters: Counters,
    most_in_flight: usize,
    limiter: Arc<Limiter>,
    retries: Retries,
    /// Only that of a plan which sets one.
    timeout: Option<Time>,
    /// When each request is to be retried, and when each attempt runs out of time.
    waiting: BTreeSet<(Time, u64)>,
    deadlines: VecDeque<(Time, u64, u32)>,
    /// For how long the engine's clock has stood still.
    frozen_for: Time,
    /// Those that the runner writes, and not the conductor.
    events: Vec<Event>,
}

/// The plan's seed also fixes the server's own chance.
pub fn play(plan: &Plan, server: impl Into<Server>) -> Run {
    play_with(plan, Workload::synthetic(plan), server)
}

/// The same, with the plan's datasets or trace.
pub fn play_with(plan: &Plan, workload: Workload, server: impl Into<Server>) -> Run {
    let mut records = Vec::new();
    let run = drive(plan, workload, server.into(), |ended| records.append(ended));
    Run { records, ..run }.read_back(plan)
}

/// The same without the records, in half the time.
pub fn play_lightly(plan: &Plan, server: impl Into<Server>) -> Run {
    drive(plan, Workload::synthetic(plan), server.into(), Vec::clear)
}

fn drive(plan: &Plan, workload: Workload, mut server: Server, mut take: impl FnMut(&mut Vec<Record>)) -> Run {
    server.model.quirks.seed = plan.seed;
    let limiter = Arc::new(Limiter::new(&plan.limits));
    let trials: Vec<Time> = plan.classes.iter().filter_map(|_| server.trial).collect();
    let workload_info =
        WorkloadInfo { rate_limits: server.stated_limit.into_iter().collect(), ..WorkloadInfo::default() };
    let (mut conductor, workload) =
        (Conductor::new(plan, &workload.mix, &trials, &workload_info), Arc::new(workload));
    let mut world = World {
        server,
        classes: plan.classes.iter().map(|class| class.name.clone()).collect(),
        engine: Engine::new(server.model),
        now: Time::ZERO,
        rng: Pcg64Mcg::seed_from_u64(!plan.seed),
        flights: VecDeque::new(),
        oldest: 0,
        in_flight: 0,
        tokens: Vec::new(),
        ended: Vec::new(),
        counters: Counters::default(),
        most_in_flight: 0,
        limiter: limiter.clone(),
        retries: Retries::new(plan, &Traffic::TRIAL),
        timeout: (plan.target.timeout != Target::default().timeout).then_some(plan.target.timeout.0),
        waiting: BTreeSet::new(),
        deadlines: VecDeque::new(),
        frozen_for: Time::ZERO,
        events: Vec::new(),
    };
    world.events.extend(server.stated_limit.map(|_| Event::Start {
        format: FORMAT,
        version: String::new(),
        since_epoch: Time::ZERO,
        server: None,
        withheld: Vec::new(),
        workload: Box::new(workload_info),
    }));
    let trials = Script::new(&workload, Traffic::TRIAL).conversations(Shard::WHOLE).zip(&plan.classes);
    let trials = trials.filter(|_| server.is_probed).map(|(own, class)| server.alone(&own, &class.name));
    world.events.extend(trials.map(|record| Event::Trial(Box::new(record))));
    let (mut stop, mut is_killed) = (server.stop, false);
    while !is_killed && let Some(traffic) = conductor.next_traffic() {
        conductor.begin(&traffic, world.now);
        world.retries = Retries::new(plan, &traffic);
        let script = Script::new(&workload, traffic);
        let timetable = Timetable::new(&script, limiter.clone(), Shard::WHOLE).later_by(world.now);
        let mut schedule = Schedule::new(Arc::new(timetable), Shard::WHOLE);
        let mut source = script.conversations(Shard::WHOLE);
        while !conductor.is_drained() {
            assert!(world.now.as_secs() < 50_000, "the run never ends");
            assert!(limiter.started() < 20_000_000, "the run floods the server");
            world.run_until(world.now + TICK, &mut schedule, &mut source);
            if Spells::contain(server.generator_pauses, world.now) {
                continue;
            }
            world.scrape();
            let counters = Counters {
                started: limiter.started(),
                next_due: schedule.next_due(),
                spent: limiter.spent(),
                ..world.counters
            };
            let order = match stop.take_if(|&mut (at, _)| at <= world.now) {
                Some((_, Some(cause))) => conductor.halt(world.now, cause),
                Some((_, None)) => {
                    is_killed = true;
                    break;
                }
                None => {
                    let order = conductor.tick(world.now, counters, &mut world.ended);
                    take(&mut world.ended);
                    order
                }
            };
            match order {
                Some(Order::SetUsers { at, users }) => schedule.set_users(at, users),
                Some(Order::Stop { at }) => schedule.stop(at),
                Some(Order::Cancel) => {
                    schedule.stop(Time::ZERO);
                    world.end_all(&Ending::Cancelled, &mut schedule);
                }
                None => {}
            }
        }
    }
    if !is_killed {
        conductor.finish(world.now, &mut []);
    }
    let (events, summary) = ([conductor.take_events(), world.events].concat(), conductor.into_summary());
    assert!(is_killed || summary.requests == limiter.started(), "every request that fell due has a record");
    let report = Report::new(&summary, &plan.objectives());
    Run {
        summary,
        report,
        records: Vec::new(),
        events,
        time: world.now,
        most_in_flight: world.most_in_flight,
    }
}

impl World {
    fn run_until(
        &mut self,
        until: Time,
        schedule: &mut Schedule<Conversation>,
        source: &mut impl Iterator<Item = Conversation>,
    ) {
        let mut tokens = std::mem::take(&mut self.tokens);
        loop {
            let is_frozen = self.server.is_frozen(self.now);
            let is_suspended = Spells::contain(self.server.generator_pauses, self.now);
            if Spells::contain(self.server.restarts, self.now) {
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
                    && self.flight(id).as_ref().is_some_and(|own| own.record.attempt == attempt)
                {
                    self.engine.cancel(self.now - self.frozen_for, id);
                    self.end(id, Ending::Failed(Failure::new(ErrorKind::Timeout, "late")), schedule);
                }
            }
            while let Some(&(at, id)) = self.waiting.first().filter(|retry| retry.0 <= self.now) {
                self.waiting.remove(&(at, id));
                self.attempt(id, schedule);
            }
            while !is_suspended
                && let Some(start) =
                    self.now.checked_sub(self.server.lag).and_then(|now| schedule.poll(now, || source.next()))
            {
                self.send(start, schedule);
            }
            if self.now == until {
                self.tokens = tokens;
                return;
            }
            let next_send = schedule.next_due().filter(|_| !is_suspended).map(|due| due + self.server.lag);
            let next_token = self.engine.next_at().filter(|_| !is_frozen).map(|at| at + self.frozen_for);
            let timers = [self.waiting.first().map(|own| own.0), self.deadlines.front().map(|own| own.0)];
            let next = [next_token, next_send].into_iter().chain(timers).flatten().fold(until, Time::min);
            self.frozen_for += if is_frozen { next - self.now } else { Time::ZERO };
            self.now = next;
        }
    }

    fn receive(&mut self, token: Token, schedule: &mut Schedule<Conversation>) {
        let (Server { streams, times_stages, is_buffered, .. }, frozen_for) = (self.server, self.frozen_for);
        let Flight { record, timing, .. } = &mut **self.flight(token.request).as_mut().unwrap();
        let made = timing.usage.output.unwrap_or(0) + 1;
        timing.usage.output = Some(made);
        if made == 1 && times_stages {
            let queue = (token.admitted + frozen_for).saturating_sub(record.sent.unwrap());
            record.server_ms =
                [(QUEUE.into(), to_ms(queue)), (PREFILL.into(), to_ms(token.at - token.admitted))].into();
        }
        let chunks = match (streams, is_buffered) {
            (true, false) => 1,
            (true, true) if token.last => made,
            _ => 0,
        };
        (0..chunks).for_each(|_| timing.chunk(token.at + frozen_for, Output::Answer));
        self.counters.tokens += i64::from(chunks);
        if token.last {
            self.end(token.request, Ending::Completed, schedule);
        }
    }

    fn scrape(&mut self) {
        if let Some(room) = self.server.cache_holds.filter(|_| self.now.subsec_millis() / 100 == 5) {
            let (running, waiting) = (self.engine.running() as f64, self.engine.waiting() as f64);
            let values = [
                (Series::Running, running),
                (Series::Waiting, waiting),
                (Series::KvUse, running / room as f64),
            ];
            self.events.push(Event::Metrics { source: 0, at: self.now, values: values.into() });
        }
    }

    fn flight(&mut self, id: u64) -> &mut Option<Box<Flight>> {
        &mut self.flights[(id - self.oldest) as usize]
    }

    fn send(&mut self, start: Start<Conversation>, schedule: &mut Schedule<Conversation>) {
        let Start { id, due, user, conversation } = start;
        let record =
            Record { id, due, lag: self.now - due, ..conversation.record(&self.classes[conversation.class]) };
        self.flights.push_back(Some(Box::new(Flight {
            record,
            timing: Timing::default(),
            user,
            conversation,
        })));
        self.in_flight += 1;
        self.most_in_flight = self.most_in_flight.max(self.in_flight);
        self.attempt(id, schedule);
    }

    fn attempt(&mut self, id: u64, schedule: &mut Schedule<Conversation>) {
        let (server, now) = (self.server, self.now);
        let fault = server.fault(now);
        let Flight { record, conversation, .. } = &mut **self.flight(id).as_mut().unwrap();
        record.sent = (fault != Some(ErrorKind::Connect) || server.is_behind_proxy).then_some(now);
        let (asked, attempt, is_sent) = (conversation.asked, record.attempt, record.sent.is_some());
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

    fn end_all(&mut self, ending: &Ending, schedule: &mut Schedule<Conversation>) {
        self.waiting.clear();
        for id in self.flights.iter().rev().flatten().map(|flight| flight.record.id).collect::<Vec<u64>>() {
            self.engine.cancel(self.now - self.frozen_for, id);
            self.end(id, ending.clone(), schedule);
        }
    }

    fn end(&mut self, id: u64, ending: Ending, schedule: &mut Schedule<Conversation>) {
        let Flight { record, timing, user, conversation } = *self.flight(id).take().unwrap();
        let mut record = timing.finish(record, self.now, ending);
        self.counters.tokens += record.uncounted_tokens();
        self.limiter.settle(&record);
        if let Some(next) = self.retries.after(&mut record, &conversation, &self.limiter) {
            self.waiting.insert((self.now + record.retry_in.unwrap(), id));
            *self.flight(id) =
                Some(Box::new(Flight { record: next, timing: Timing::default(), user, conversation }));
            return self.ended.push(record);
        }
        self.in_flight -= 1;
        while self.flights.pop_front_if(|flight| flight.is_none()).is_some() {
            self.oldest += 1;
        }
        let mut completion = Completion::new(user, &conversation, &record);
        completion.next = conversation.after(record.useful_tokens()).filter(|_| completion.goes_on());
        schedule.release(completion);
        self.ended.push(record);
    }
}
