//! An engine in a Python process. It gets the same bodies as a server would, and its times become records.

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

const MAX_DESCRIPTION_CHARS: usize = 300;
const MAX_ERROR_CHARS: usize = 500;

/// A message from `driver.py`.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Answer {
    Loaded {
        description: String,
        settings: BTreeMap<String, Value>,
    },
    /// A finished batch. `seconds` is the time from its submission to this message.
    Done {
        replies: Vec<Timed>,
        seconds: f64,
    },
    Error(String),
}

/// The [`Sender`] for an in-process engine.
pub struct InProcess<'a> {
    common: &'a Common,
    plan: Plan,
    label: String,
    /// The values of the engine's options that may be credentials.
    secrets: Vec<String>,
    /// The Python process, until it ends.
    process: Option<Process>,
    state: EngineState,
    /// The records of the batch that the engine is working on.
    in_flight: Vec<Record>,
    /// The finished records that the run loop has not yet taken.
    ended: Vec<Record>,
    counted: Counters,
}

impl<'a> InProcess<'a> {
    /// Starts the process, which begins to load the model.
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
            in_flight: Vec::new(),
            ended: Vec::new(),
            counted: Counters::default(),
        }
    }

    /// Waits for the model to load. Then sends `next` and the following traffics, for as long as they are for the
    /// engine with the index `index`.
    pub async fn measure(&mut self, ticker: &mut Ticker, next: &mut Option<Traffic>, index: usize) {
        ticker.conductor.note_engine(index, self.state.clone());
        ticker.progress.iter_mut().for_each(|progress| progress.set_loading(Some(&self.label)));
        while self.process.is_some() && self.state.description.is_none() && !ticker.conductor.is_ending() {
            ticker.tick(self).await;
        }
        ticker.progress.iter_mut().for_each(|progress| progress.set_loading(None));
        ticker.conductor.note_engine(index, self.state.clone());
        if self.process.is_none() || ticker.conductor.is_ending() {
            *next = ticker.conductor.next_traffic();
        }
        while let Some(traffic) = next.filter(|traffic| is_for(traffic, index)) {
            self.submit(ticker, &traffic);
            ticker.play(self).await;
            if self.state.problem.is_some() {
                ticker.conductor.note_engine(index, self.state.clone());
            }
            *next = ticker.conductor.next_traffic();
        }
        ticker.retire(self);
    }

    /// Submits one batch, unless a limit leaves no room for all of it.
    fn submit(&mut self, ticker: &mut Ticker, traffic: &Traffic) {
        let Common { sources, limiter, salt, clock } = self.common;
        let renderer = Renderer::new(&self.plan, sources, *salt, *traffic);
        let requests: Vec<_> =
            renderer.first_turns(Shard::WHOLE).take(traffic.step.opening_burst() as usize).collect();
        let due = clock.now();
        ticker.conductor.begin(traffic, due);
        if requests.iter().any(|request| limiter.admit(request.conversation.asked, 0).is_err()) {
            return;
        }
        let bodies: Vec<_> = requests.iter().map(|request| String::from_utf8_lossy(&request.body)).collect();
        self.process.iter_mut().for_each(|process| process.ask(&json!(bodies)));
        let class = |index: usize| &self.plan.classes[index].name;
        let record = |conversation: &Conversation| Record {
            id: limiter.next_id(),
            due,
            sent: Some(due),
            ..conversation.record(class(conversation.class))
        };
        self.in_flight = requests.iter().map(|request| record(&request.conversation)).collect();
        self.counted.sent += self.in_flight.len() as u64;
    }

    fn take_answer(&mut self, at: Instant, answer: Answer) {
        match answer {
            Answer::Loaded { description, settings } => {
                (self.state.description, self.state.settings) =
                    (Some(excerpt(&description, MAX_DESCRIPTION_CHARS)), settings);
            }
            Answer::Done { replies, seconds } if replies.len() == self.in_flight.len() => {
                // Only durations are passed between the processes, because their clocks differ.
                let took = Duration::try_from_secs_f64(seconds).unwrap_or_default();
                let submitted = self.common.clock.time_of(at).saturating_sub(took);
                let record =
                    |(record, timed): (Record, Timed)| timed.complete(submitted.max(record.due), record);
                self.ended = self.in_flight.drain(..).zip(replies).map(record).collect();
                self.counted.tokens +=
                    self.ended.iter().map(|record| i64::from(record.useful_tokens())).sum::<i64>();
            }
            Answer::Done { .. } => self.give_up(ErrorKind::Malformed, "it did not answer every prompt"),
            // The engine is stopped, because the rest of a failed batch in its queue would slow the next batch.
            Answer::Error(reason) => self.give_up(ErrorKind::Stream, &reason),
        }
    }

    /// Makes text from the engine safe to save: short, and without credentials.
    fn quoted(&self, text: &str) -> String {
        let blanked =
            self.secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "[withheld]"));
        excerpt(&blanked, MAX_ERROR_CHARS)
    }

    fn end_batch(&mut self, ending: Ending) {
        let now = self.common.clock.now();
        self.ended.extend(
            self.in_flight.drain(..).map(|record| Timing::default().finish(record, now, ending.clone())),
        );
    }

    /// Fails the current batch, and ends the process.
    fn give_up(&mut self, kind: ErrorKind, reason: &str) {
        self.end_batch(Ending::Failed(Failure::new(kind, self.quoted(reason))));
        (self.state.problem, self.process) = (Some(self.quoted(reason)), None);
    }

    fn is_overdue(&self, now: Time) -> bool {
        self.in_flight.first().is_some_and(|record| now > record.due + self.plan.target.timeout.0)
    }
}

impl Sender for InProcess<'_> {
    fn take_records(&mut self) -> Vec<Record> {
        match self.process.as_mut().and_then(Process::answer) {
            Some(Ok((at, answer))) => self.take_answer(at, answer),
            Some(Err(reason)) => self.give_up(ErrorKind::Truncated, &reason),
            None if self.is_overdue(self.common.clock.now()) => self.give_up(
                ErrorKind::Timeout,
                &format!("a batch took longer than the --timeout of {}", self.plan.target.timeout),
            ),
            None => {}
        }
        self.ended.iter().for_each(|record| self.common.limiter.settle(record));
        std::mem::take(&mut self.ended)
    }

    fn counters(&self) -> Counters {
        Counters {
            started: self.common.limiter.started(),
            spent: self.common.limiter.spent(),
            ..self.counted
        }
    }

    fn obey(&mut self, order: Order) {
        if order == Order::Cancel {
            self.end_batch(Ending::Cancelled);
            self.process = None;
        }
    }
}
