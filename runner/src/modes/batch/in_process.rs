//! An engine in a Python process. It gets the bodies that a server would, and its times become records.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use loadline_shared::base::text::excerpt;
use loadline_shared::base::units::Time;
use loadline_shared::control::conductor::{Counters, Order};
use loadline_shared::load::shard::Shard;
use loadline_shared::load::step::Traffic;
use loadline_shared::load::workload::Conversation;
use loadline_shared::log::batch::{EngineState, Timed};
use loadline_shared::log::record::{ErrorKind, Failure, Record};
use loadline_shared::log::timing::{Ending, Timing};
use loadline_shared::plan::{EngineTarget, Plan, RunKind, Variant};
use serde::Deserialize;
use serde_json::{Value, json};

use super::python::{Process, Python};
use super::{Common, is_for};
use crate::drive::{Sender, Ticker};
use crate::input::prompt::Renderer;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Answer {
    Loaded {
        description: String,
        settings: BTreeMap<String, Value>,
    },
    /// With the seconds from the submission to this answer.
    Done {
        replies: Vec<Timed>,
        seconds: f64,
    },
    Error(String),
}

pub struct InProcess<'a> {
    common: &'a Common,
    plan: Plan,
    label: String,
    /// The texts among its options that may be credentials.
    secrets: Vec<String>,
    /// `None` once it has ended.
    process: Option<Process>,
    state: EngineState,
    /// The batch that it is working on, and that batch's records once it has ended.
    flying: Vec<Record>,
    ended: Vec<Record>,
    counted: Counters,
}

impl<'a> InProcess<'a> {
    /// It begins to load the model.
    pub fn start(python: Python, plan: Plan, variant: &Variant, common: &'a Common, folder: &Path) -> Self {
        let EngineTarget::InProcess(library, model) = &variant.target else {
            unreachable!("a server has no Python")
        };
        let load = json!({
            "library": library,
            "model": model,
            "options": variant.options,
            "longest": common.sources.workload.mix.classes.iter().map(|class| class.longest).max(),
            "largest_batch": if let RunKind::Batch(batch) = &plan.kind { batch.sizes.iter().max() } else { None },
        });
        let mut process = python.spawn(folder);
        process.iter_mut().for_each(|process| process.ask(&load));
        let problem = process.as_ref().err().map(|error| format!("its Python cannot be started: {error}"));
        Self {
            common,
            secrets: plan.without_secrets().1.into_iter().map(|secret| secret.value).collect(),
            plan,
            label: variant.label.clone(),
            process: process.ok(),
            state: EngineState { problem, ..EngineState::default() },
            flying: Vec::new(),
            ended: Vec::new(),
            counted: Counters::default(),
        }
    }

    /// Plays `next` and those that follow, for as long as they are for this engine, the `nth`.
    pub async fn measure(&mut self, ticker: &mut Ticker, next: &mut Option<Traffic>, nth: usize) {
        ticker.conductor.note_engine(nth, self.state.clone());
        ticker.progress.iter_mut().for_each(|progress| progress.set_loading(Some(&self.label)));
        while self.process.is_some() && self.state.description.is_none() && !ticker.conductor.is_ending() {
            ticker.tick(self).await;
        }
        ticker.progress.iter_mut().for_each(|progress| progress.set_loading(None));
        ticker.conductor.note_engine(nth, self.state.clone());
        if self.process.is_none() || ticker.conductor.is_ending() {
            *next = ticker.conductor.next_traffic();
        }
        while let Some(traffic) = next.filter(|traffic| is_for(traffic, nth)) {
            self.submit(ticker, &traffic);
            ticker.play(self).await;
            if self.state.problem.is_some() {
                ticker.conductor.note_engine(nth, self.state.clone());
            }
            *next = ticker.conductor.next_traffic();
        }
        ticker.retire(self);
    }

    /// A batch that a limit has no room for in full is not begun.
    fn submit(&mut self, ticker: &mut Ticker, traffic: &Traffic) {
        let Common { sources, gate, salt, clock } = self.common;
        let renderer = Renderer::new(&self.plan, sources, *salt, *traffic);
        let prepared: Vec<_> =
            renderer.first_turns(Shard::WHOLE).take(traffic.step.opening_burst() as usize).collect();
        let due = clock.now();
        ticker.conductor.begin(traffic, due);
        if prepared.iter().any(|own| gate.admit(own.conversation.asked, 0).is_err()) {
            return;
        }
        let bodies: Vec<_> = prepared.iter().map(|own| String::from_utf8_lossy(&own.body)).collect();
        self.process.iter_mut().for_each(|process| process.ask(&json!(bodies)));
        let class = |nth: usize| &self.plan.classes[nth].name;
        let record = |own: &Conversation| Record {
            id: gate.next_id(),
            due,
            sent: Some(due),
            ..own.record(class(own.class))
        };
        self.flying = prepared.iter().map(|own| record(&own.conversation)).collect();
        self.counted.sent += self.flying.len() as u64;
    }

    fn take_answer(&mut self, at: Instant, answer: Answer) {
        match answer {
            Answer::Loaded { description, settings } => {
                (self.state.description, self.state.settings) = (Some(excerpt(&description, 300)), settings);
            }
            Answer::Done { replies, seconds } if replies.len() == self.flying.len() => {
                // Only durations cross from one process's clock to the other's.
                let took = Duration::try_from_secs_f64(seconds).unwrap_or_default();
                let submitted = self.common.clock.time_of(at).saturating_sub(took);
                let record =
                    |(record, timed): (Record, Timed)| timed.complete(submitted.max(record.due), record);
                self.ended = self.flying.drain(..).zip(replies).map(record).collect();
                self.counted.tokens +=
                    self.ended.iter().map(|record| i64::from(record.useful_tokens())).sum::<i64>();
            }
            Answer::Done { .. } => self.give_up(ErrorKind::Malformed, "it did not answer every prompt"),
            // What is left of a failed batch in the engine's queue would slow the next.
            Answer::Error(why) => self.give_up(ErrorKind::Stream, &why),
        }
    }

    fn quoted(&self, text: &str) -> String {
        excerpt(
            &self.secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "[withheld]")),
            500,
        )
    }

    fn end_batch(&mut self, ending: Ending) {
        let now = self.common.clock.now();
        self.ended.extend(
            self.flying.drain(..).map(|record| Timing::default().finish(record, now, ending.clone())),
        );
    }

    fn give_up(&mut self, kind: ErrorKind, why: &str) {
        self.end_batch(Ending::Failed(Failure::new(kind, self.quoted(why))));
        (self.state.problem, self.process) = (Some(self.quoted(why)), None);
    }

    fn is_overdue(&self, now: Time) -> bool {
        self.flying.first().is_some_and(|record| now > record.due + self.plan.target.timeout.0)
    }
}

impl Sender for InProcess<'_> {
    fn take_records(&mut self) -> Vec<Record> {
        match self.process.as_mut().and_then(Process::answer) {
            Some(Ok((at, answer))) => self.take_answer(at, answer),
            Some(Err(why)) => self.give_up(ErrorKind::Truncated, &why),
            None if self.is_overdue(self.common.clock.now()) => self.give_up(
                ErrorKind::Timeout,
                &format!("a batch took longer than the --timeout of {}", self.plan.target.timeout),
            ),
            None => {}
        }
        self.ended.iter().for_each(|record| self.common.gate.settle(record));
        std::mem::take(&mut self.ended)
    }

    fn counters(&self) -> Counters {
        Counters { started: self.common.gate.started(), spent: self.common.gate.spent(), ..self.counted }
    }

    fn obey(&mut self, order: Order) {
        if order == Order::Cancel {
            self.end_batch(Ending::Cancelled);
            self.process = None;
        }
    }
}
