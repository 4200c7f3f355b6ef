//! The trial requests: one of each class's own, so that whatever is wrong shows before the run.

mod calibration;
mod fallback;

use bytes::Bytes;
use http::HeaderMap;
use loadline_shared::load::gate::Gate;
use loadline_shared::load::shard::Shard;
use loadline_shared::load::step::Traffic;
use loadline_shared::load::workload::Turn;
use loadline_shared::log::event::Cause;
use loadline_shared::log::record::{ErrorKind, Failure, Record, TokenSource};
use loadline_shared::plan::Plan;

use self::fallback::{Concession, with};
use crate::error::Error;
use crate::input::prompt::{PromptSources, Renderer, RunSalt};
use crate::net::{Exchange, Pool, RequestLabel, Server, ServerInfo, SetupError, models};
use crate::os::clock::RunClock;

/// If the server refuses a class's first request, the shortest of this many is tried.
const CANDIDATES: usize = 256;
const TOOK_A_SHORTER: &str = "The server refused the first request and took a shorter one. Requests that do not fit its context will count as errors.";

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
    pub server_info: &'a mut ServerInfo,
    /// By all its tries so far.
    pub used_tokens: u64,
}

impl Probe<'_> {
    /// If it succeeds, `plan` has what the server takes.
    pub async fn run(&mut self, plan: &mut Plan, sources: &PromptSources) -> Result<Probed, SetupError> {
        let (mut notes, mut records) = (Vec::new(), Vec::new());
        for class in 0..plan.classes.len() {
            let tried = self.try_class(plan, sources, class, &mut notes).await;
            records.push(tried.map_err(|setup_error| match plan.classes.len() {
                1 => setup_error,
                _ => SetupError {
                    error: setup_error.error.at(format_args!("class {}", plan.classes[class].name)),
                    ..setup_error
                },
            })?);
        }
        if self.server_info.engine().is_none() {
            // Some say who they are only in their list.
            models::inspect_once(self.server, self.server_info).await;
        }
        Ok(Probed {
            trials: records,
            server_name: self.server_info.name(|words| self.server.quote(words)),
            notes,
        })
    }

    async fn try_class(
        &mut self,
        plan: &mut Plan,
        sources: &PromptSources,
        class: usize,
        notes: &mut Vec<&'static str>,
    ) -> Result<Record, SetupError> {
        let no_room = |limit: Cause| {
            Error::bad_input(
                format!("--{} leaves no room for the trial request", limit.to_string().replace('_', "-")),
                "Raise it, or use --no-probe",
            )
        };
        // The trial's first conversations are one of each class.
        let refusal =
            match self.try_conversation(plan, sources, class, class, notes).await.map_err(no_room)? {
                Ok(record) => return Ok(record),
                Err(refusal) => refusal,
            };
        let renderer = Renderer::new(plan, sources, self.salt, Traffic::TRIAL);
        let conversations = renderer.script.conversations(Shard::WHOLE).enumerate();
        let candidates =
            conversations.filter(|(_, conversation)| conversation.class == class).take(CANDIDATES);
        let shortest =
            candidates.min_by_key(|(_, conversation)| conversation.asked.tokens()).map(|(nth, _)| nth);
        let Some(nth) = shortest.filter(|&nth| nth != class && may_be_too_long(&refusal)) else {
            return Err(failed(&refusal));
        };
        let tried = self.try_conversation(plan, sources, class, nth, notes).await;
        let record = tried.unwrap_or(Err(refusal)).map_err(|refusal| failed(&refusal))?;
        if !notes.contains(&TOOK_A_SHORTER) {
            notes.push(TOOK_A_SHORTER);
        }
        Ok(record)
    }

    /// Sends the trial's `nth` conversation, and leaves out of `plan` what the server refuses.
    /// The outer error is the limit that leaves no room for it.
    async fn try_conversation(
        &mut self,
        plan: &mut Plan,
        sources: &PromptSources,
        class: usize,
        nth: usize,
        notes: &mut Vec<&'static str>,
    ) -> Result<Result<Record, Failure>, Cause> {
        let mut attempt = async |plan: &Plan| {
            let renderer = Renderer::new(plan, sources, self.salt, Traffic::TRIAL);
            let prepared = renderer.first_turns(Shard::WHOLE).nth(nth).expect("conversations never run out");
            self.send(prepared.body, prepared.conversation.class, prepared.conversation.asked).await
        };
        let mut result = attempt(plan).await?;
        let (asked, mut made) = (plan.clone(), Vec::<&Concession>::new());
        let mut is_guessed = false;
        let record = loop {
            let refusal = match result {
                Ok(record) => break record,
                Err(refusal) => refusal,
            };
            let next = Concession::answering(&refusal, &with(&asked, &made), class)
                .filter(|next| made.iter().all(|earlier| earlier.field != next.field));
            let Some(next) = next else { return Ok(Err(refusal)) };
            is_guessed |= made.is_empty() && !next.is_named_in(&refusal);
            made.push(next);
            let Ok(tried) = attempt(&with(&asked, &made)).await else { return Ok(Err(refusal)) };
            result = tried;
        };
        // A guess may have been needless: a later one mended it, or the refusal has passed.
        if is_guessed && let Ok(Ok(_)) = attempt(&with(&asked, &made[1..])).await {
            made.remove(0);
        }
        *plan = with(&asked, &made);
        notes.extend(made.iter().map(|concession| concession.note));
        Ok(Ok(record))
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
        let label = RequestLabel { class, conversation: class as u64, ..RequestLabel::OUTSIDE_THE_LOAD };
        exchange.run(self.server, &Pool::default(), body, label, None).await;
        self.server_info.headers.extend(exchange.listener().drain());
        self.server_info.fingerprint = exchange.fingerprint().or(self.server_info.fingerprint.take());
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

/// Servers word this in many ways, so only the kind of the refusal is looked at.
fn may_be_too_long(refusal: &Failure) -> bool {
    matches!(refusal.status, Some(400 | 413 | 422 | 500))
        || matches!(refusal.kind, ErrorKind::Stream | ErrorKind::Empty)
}

fn failed(failure: &Failure) -> SetupError {
    SetupError::new(format!("the trial request failed: {}", failure.message), failure)
}
