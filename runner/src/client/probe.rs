//! The trial requests: one of each class's own, so that whatever is wrong shows before the run.

mod calibration;
mod concession;

use bytes::Bytes;
use http::HeaderMap;
use loadline_shared::event::Cause;
use loadline_shared::gate::Gate;
use loadline_shared::plan::Plan;
use loadline_shared::record::{Failure, Record, TokenSource};
use loadline_shared::shard::Shard;
use loadline_shared::step::Traffic;
use loadline_shared::workload::Turn;

use self::concession::{Concession, with};
use super::{Clues, Exchange, Label, Obstacle, Pool, Server, models};
use crate::clock::RunClock;
use crate::exit::Error;
use crate::prompt::{Material, Renderer, RunSalt};

#[derive(Debug, Default)]
pub struct Probed {
    /// For each class.
    pub trials: Vec<Record>,
    pub server_name: Option<String>,
    /// What the plan now does differently.
    pub notes: Vec<&'static str>,
}

impl Probed {
    /// Whether the server has shown that it counts the tokens of its replies.
    pub fn has_usage(&self) -> bool {
        !self.trials.is_empty()
            && self.trials.iter().all(|trial| trial.token_source == Some(TokenSource::Usage))
    }
}

/// Each try counts against the limits like any request.
pub struct Probe<'a> {
    pub server: &'a Server,
    pub gate: &'a Gate,
    pub salt: RunSalt,
    pub clues: &'a mut Clues,
    /// By all its tries so far.
    pub used_tokens: u64,
}

impl Probe<'_> {
    /// If it succeeds, `plan` has what the server takes.
    pub async fn run(&mut self, plan: &mut Plan, material: &Material) -> Result<Probed, Obstacle> {
        let (mut notes, mut records) = (Vec::new(), Vec::new());
        for class in 0..plan.classes.len() {
            let tried = self.try_class(plan, material, class, &mut notes).await;
            records.push(tried.map_err(|obstacle| match plan.classes.len() {
                1 => obstacle,
                _ => Obstacle {
                    error: obstacle.error.at(format_args!("class {}", plan.classes[class].name)),
                    ..obstacle
                },
            })?);
        }
        if self.clues.engine().is_none() {
            // Some say who they are only in their list.
            models::consult(self.server, self.clues).await;
        }
        Ok(Probed { trials: records, server_name: self.clues.name(|words| self.server.quote(words)), notes })
    }

    async fn try_class(
        &mut self,
        plan: &mut Plan,
        material: &Material,
        class: usize,
        notes: &mut Vec<&'static str>,
    ) -> Result<Record, Obstacle> {
        let mut attempt = async |plan: &Plan| {
            let renderer = Renderer::new(plan, material, self.salt, Traffic::TRIAL);
            let prepared = renderer.openings(Shard::WHOLE).nth(class).expect("conversations never run out");
            self.send(prepared.body, prepared.conversation.class, prepared.conversation.asked).await
        };
        let mut result = attempt(plan).await.map_err(|limit| {
            Error::bad_input(
                format!("--{} leaves no room for the trial request", limit.to_string().replace('_', "-")),
                "Raise it, or use --no-probe",
            )
        })?;
        let (asked, mut made) = (plan.clone(), Vec::<&Concession>::new());
        let mut is_guessed = false;
        let record = loop {
            let refusal = match result {
                Ok(record) => break record,
                Err(refusal) => refusal,
            };
            let next = Concession::answering(&refusal, &with(&asked, &made), class)
                .filter(|next| made.iter().all(|earlier| earlier.field != next.field))
                .ok_or_else(|| failed(&refusal))?;
            is_guessed |= made.is_empty() && !next.is_named_in(&refusal);
            made.push(next);
            result = attempt(&with(&asked, &made)).await.map_err(|_| failed(&refusal))?;
        };
        // A guess may have been needless: a later one mended it, or the refusal has passed.
        if is_guessed && let Ok(Ok(_)) = attempt(&with(&asked, &made[1..])).await {
            made.remove(0);
        }
        *plan = with(&asked, &made);
        notes.extend(made.iter().map(|concession| concession.note));
        Ok(record)
    }

    /// The outer error is the limit that leaves no room for it.
    async fn send(
        &mut self,
        body: Bytes,
        class: usize,
        asked: Turn,
    ) -> Result<Result<Record, Failure>, Cause> {
        self.gate.admit(asked, 0)?;
        let mut exchange = Exchange::new(self.server, RunClock::start(), HeaderMap::new());
        let label = Label { class, conversation: class as u64, ..Label::BEFORE_THE_RUN };
        exchange.run(self.server, &Pool::default(), body, label, None).await;
        self.clues.headers.extend(exchange.listener().drain());
        self.clues.fingerprint = exchange.fingerprint().or(self.clues.fingerprint.take());
        let planned = Record {
            planned_input_tokens: asked.input_tokens,
            max_tokens: asked.output_tokens,
            ..Record::default()
        };
        let record = exchange.conclude(planned);
        self.gate.settle(&record);
        self.used_tokens += record.used_tokens();
        Ok(record.error.clone().map_or(Ok(record), Err))
    }
}

fn failed(failure: &Failure) -> Obstacle {
    Obstacle::new(format!("the trial request failed: {}", failure.message), failure)
}
