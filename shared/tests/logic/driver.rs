//! Drives the conductor and a schedule against the engine model, in virtual time.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use loadline_shared::conductor::{Conductor, Counters, Order, TICK};
use loadline_shared::engine::{Engine, Model, Speed};
use loadline_shared::event::Event;
use loadline_shared::gate::Gate;
use loadline_shared::plan::Plan;
use loadline_shared::record::{ErrorKind, Failure, Record};
use loadline_shared::report::{Report, StepReport};
use loadline_shared::schedule::{Schedule, Start, Timetable};
use loadline_shared::shard::Shard;
use loadline_shared::step::StepKind;
use loadline_shared::summary::Summary;
use loadline_shared::timing::{Ending, Output, Timing};
use loadline_shared::units::Time;
use loadline_shared::workload::{Conversation, Workload};

pub fn ms(millis: f64) -> Duration {
    Duration::from_secs_f64(millis / 1e3)
}

pub fn slots(slots: usize, ttft: f64, itl: f64) -> Model {
    Model { slots: Some(slots), max_queue: None, speed: Speed::Independent { ttft: ms(ttft), itl: ms(itl) } }
}

pub fn batch(size: usize, itl: f64, per_sequence: f64, prefill: f64) -> Model {
    let speed = Speed::Batched { itl: ms(itl), per_sequence: ms(per_sequence), prefill: ms(prefill) };
    Model { slots: Some(size), max_queue: None, speed }
}

/// A plan from dotted TOML keys and the keys of its one class, each list split by `;`.
pub fn plan(keys: &str, class: &str) -> Plan {
    let text = format!("target.url = 'test:1'\n{keys}\n[[class]]\n{class}").replace(';', "\n");
    Plan::from_toml(&text).unwrap().resolve().unwrap()
}

#[track_caller]
pub fn assert_near(found: f64, truth: f64, tolerance: f64) {
    assert!((found / truth - 1.0).abs() <= tolerance, "{found} is not within {tolerance} of {truth}");
}

/// The engine, and the faults around it.
#[derive(Clone, Copy)]
pub struct Server {
    pub model: Model,
    /// It ends every reply here, whatever was asked.
    pub longest_reply: u32,
    /// From this time on, every request fails so.
    pub breaks: Option<(Time, ErrorKind)>,
    /// The generator sends each request this late.
    pub lag: Duration,
    pub trial: Option<Duration>,
    pub streams: bool,
    /// Connections are accepted even when it is dead.
    pub is_behind_proxy: bool,
}

impl From<Model> for Server {
    fn from(model: Model) -> Self {
        Self {
            model,
            longest_reply: u32::MAX,
            breaks: None,
            lag: Duration::ZERO,
            trial: None,
            streams: true,
            is_behind_proxy: false,
        }
    }
}

pub struct Run {
    pub summary: Summary,
    pub report: Report,
    pub records: Vec<Record>,
    pub events: Vec<Event>,
    pub time: Time,
    pub most_in_flight: usize,
}

impl Run {
    pub fn steps(&self, kind: StepKind) -> Vec<&StepReport> {
        self.report.steps.iter().filter(|step| step.kind == kind).collect()
    }

    pub fn warns(&self, code: &str) -> bool {
        self.report.warnings.iter().any(|warning| warning.code == code)
    }
}

struct Flight {
    record: Record,
    timing: Timing,
    user: Option<u64>,
}

struct World {
    server: Server,
    engine: Engine,
    now: Time,
    flights: BTreeMap<u64, Flight>,
    ended: Vec<Record>,
    counters: Counters,
    most_in_flight: usize,
}

pub fn play(plan: &Plan, server: impl Into<Server>) -> Run {
    let server = server.into();
    let gate = Arc::new(Gate::new(&plan.limits, Shard::WHOLE));
    let mut conductor = Conductor::new(plan, server.trial);
    let mut world = World {
        server,
        engine: Engine::new(server.model),
        now: Time::ZERO,
        flights: BTreeMap::new(),
        ended: Vec::new(),
        counters: Counters::default(),
        most_in_flight: 0,
    };
    let mut records = Vec::new();
    while let Some(traffic) = conductor.next_traffic() {
        conductor.begin(&traffic, world.now);
        let timetable =
            Timetable::new(&traffic.step, plan.key(&traffic), world.now, gate.clone(), Shard::WHOLE);
        let mut schedule = Schedule::new(Arc::new(timetable), Shard::WHOLE);
        let workload = Workload::new(plan, &traffic);
        let mut source = Shard::WHOLE.indexes().map(|index| workload.conversation(index));
        while !conductor.is_drained() {
            assert!(world.now.as_secs() < 20_000, "the run never ends");
            world.run_until(world.now + TICK, &mut schedule, &mut source);
            let counters = Counters {
                started: gate.started(),
                next_due: schedule.next_due(),
                spent: gate.spent(),
                ..world.counters
            };
            let order = conductor.tick(world.now, counters, &mut world.ended);
            records.append(&mut world.ended);
            match order {
                Some(Order::SetUsers { at, users }) => schedule.set_users(at, users),
                Some(Order::Stop { at }) => schedule.stop(at),
                Some(Order::Cancel) => {
                    schedule.stop(Time::ZERO);
                    while let Some(&id) = world.flights.keys().next_back() {
                        world.engine.cancel(world.now, id);
                        world.end(id, Ending::Cancelled, &mut schedule);
                    }
                }
                None => {}
            }
        }
    }
    conductor.finish(world.now, &mut []);
    assert_eq!(records.len() as u64, gate.started(), "every request that fell due has a record");

    // As `loadline report` does it: all the events, and then the records.
    let events = conductor.take_events();
    let mut summary = Summary::new(plan);
    events.iter().for_each(|event| summary.add_event(event).unwrap());
    records.iter().for_each(|record| summary.add_record(record).unwrap());
    let report = Report::new(&summary, &plan.objectives());
    Run { summary, report, records, events, time: world.now, most_in_flight: world.most_in_flight }
}

impl World {
    fn run_until(
        &mut self,
        until: Time,
        schedule: &mut Schedule<Conversation>,
        source: &mut impl Iterator<Item = Conversation>,
    ) {
        let mut tokens = Vec::new();
        loop {
            self.engine.advance(self.now, &mut tokens);
            for token in tokens.drain(..) {
                let timing = &mut self.flights.get_mut(&token.request).unwrap().timing;
                *timing.usage.output.get_or_insert(0) += 1;
                if self.server.streams {
                    timing.chunk(token.at, Output::Answer);
                    self.counters.tokens += 1;
                }
                if token.last {
                    self.end(token.request, Ending::Completed, schedule);
                }
            }
            while let Some(start) =
                self.now.checked_sub(self.server.lag).and_then(|now| schedule.poll(now, || source.next()))
            {
                self.send(start, schedule);
            }
            if self.now == until {
                return;
            }
            let next_send = schedule.next_due().map(|due| due + self.server.lag);
            self.now = self.engine.next_at().into_iter().chain(next_send).fold(until, Time::min);
        }
    }

    fn send(&mut self, start: Start<Conversation>, schedule: &mut Schedule<Conversation>) {
        let Start { id, due, user, conversation } = start;
        let fault = self.server.breaks.filter(|&(from, _)| self.now >= from).map(|(_, kind)| kind);
        let record = Record {
            id,
            due,
            class: "default".into(),
            conversation: conversation.index,
            sent: (fault != Some(ErrorKind::Connect) || self.server.is_behind_proxy).then_some(self.now),
            lag: self.now - due,
            max_tokens: conversation.opening.output_tokens,
            ..Record::default()
        };
        self.counters.sent += u64::from(record.sent.is_some());
        let tokens = record.max_tokens.min(self.server.longest_reply);
        self.flights.insert(id, Flight { record, timing: Timing::default(), user });
        self.most_in_flight = self.most_in_flight.max(self.flights.len());
        let refusal =
            fault.or_else(|| self.engine.submit(self.now, id, tokens).err().map(|_| ErrorKind::Overload));
        if let Some(kind) = refusal {
            self.end(id, Ending::Failed(Failure::new(kind, "refused")), schedule);
        }
    }

    fn end(&mut self, id: u64, ending: Ending, schedule: &mut Schedule<Conversation>) {
        let Flight { record, timing, user } = self.flights.remove(&id).unwrap();
        let record = timing.finish(record, self.now, ending);
        self.counters.tokens += record.uncounted_tokens();
        if let Some(user) = user {
            schedule.release(user, self.now, record.is_ok());
        }
        self.ended.push(record);
    }
}
