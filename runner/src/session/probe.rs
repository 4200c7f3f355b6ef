//! The probe: one trial request for each class, so that any problem shows before the run.

mod calibration;
mod fallback;

use bytes::Bytes;
use http::HeaderMap;
use loadline_shared::load::limiter::Limiter;
use loadline_shared::load::shard::Shard;
use loadline_shared::load::step::Traffic;
use loadline_shared::load::workload::{Conversation, Leaving, Quantity, Turn};
use loadline_shared::log::event::Cause;
use loadline_shared::log::record::{ErrorKind, Failure, Record, TokenSource};
use loadline_shared::log::tokens::Tokens;
use loadline_shared::plan::Plan;

use self::fallback::{Fallback, with_fallbacks};
use crate::error::Error;
use crate::input::prompt::{PromptSources, Renderer, RunSalt};
use crate::net::{Exchange, Pool, RequestLabel, Server, ServerInfo, SetupError, models};
use crate::os::clock::RunClock;

/// If the server refuses a class's first request, the shortest of this many requests is tried.
const MAX_CANDIDATES: usize = 256;
const SHORTER_REQUEST_NOTE: &str = "The server refused the first request and took a shorter one. Requests that do not fit its context will count as errors.";

/// What the probe found.
#[derive(Debug, Default)]
pub struct ProbeReport {
    /// The record of each class's successful trial.
    pub trials: Vec<Record>,
    pub server_name: Option<String>,
    /// A sentence for each change that the probe made.
    pub notes: Vec<&'static str>,
}

impl ProbeReport {
    /// Whether every trial's reply had usage, which shows that the server counts its tokens.
    pub fn has_usage(&self) -> bool {
        !self.trials.is_empty()
            && self.trials.iter().all(|trial| trial.token_source == Some(TokenSource::Usage))
    }
}

/// Sends trial requests. Each counts against the run's limits, like any request.
pub struct Probe<'a> {
    pub server: &'a Server,
    pub limiter: &'a Limiter,
    pub salt: RunSalt,
    pub server_info: &'a mut ServerInfo,
    /// The tokens that all the trial requests have used.
    pub used_tokens: Tokens,
}

impl Probe<'_> {
    /// Tries each class. On success, `plan` has been changed to what the server accepts.
    pub async fn run(&mut self, plan: &mut Plan, sources: &PromptSources) -> Result<ProbeReport, SetupError> {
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
            // Some servers identify themselves only in their list of models.
            models::inspect_once(self.server, self.server_info).await;
        }
        Ok(ProbeReport {
            trials: records,
            server_name: self.server_info.name(|words| self.server.sanitize(words)),
            notes,
        })
    }

    /// Tries the class's first request, and then a shorter one if the first may have been too long.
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
        // The trial's first conversations are one of each class, so the class's index is also its conversation's.
        let refusal =
            match self.try_conversation(plan, sources, class, class, notes).await.map_err(no_room)? {
                Ok(record) => return Ok(record),
                Err(refusal) => refusal,
            };
        let renderer = Renderer::new(plan, sources, self.salt, Traffic::TRIAL);
        let conversations = renderer.script.conversations(Shard::WHOLE).enumerate();
        let candidates =
            conversations.filter(|(_, conversation)| conversation.class == class).take(MAX_CANDIDATES);
        let shortest =
            candidates.min_by_key(|(_, conversation)| conversation.asked.tokens()).map(|(index, _)| index);
        let Some(index) = shortest.filter(|&index| index != class && may_be_too_long(&refusal)) else {
            return Err(failed(&refusal));
        };
        let tried = self.try_conversation(plan, sources, class, index, notes).await;
        let record = tried.unwrap_or(Err(refusal)).map_err(|refusal| failed(&refusal))?;
        if !notes.contains(&SHORTER_REQUEST_NOTE) {
            notes.push(SHORTER_REQUEST_NOTE);
        }
        Ok(record)
    }

    /// Sends the trial's conversation with this `index`, and removes from `plan` whatever the server refuses. The
    /// outer error is a limit that leaves no room for the request.
    async fn try_conversation(
        &mut self,
        plan: &mut Plan,
        sources: &PromptSources,
        class: usize,
        index: usize,
        notes: &mut Vec<&'static str>,
    ) -> Result<Result<Record, Failure>, Cause> {
        let mut attempt = async |plan: &Plan| {
            let renderer = Renderer::new(plan, sources, self.salt, Traffic::TRIAL);
            let prepared =
                renderer.first_turns(Shard::WHOLE).nth(index).expect("conversations never run out");
            let Conversation { class, asked, .. } = prepared.conversation;
            self.send(prepared.body, class, asked, prepared.conversation.part().quantity).await
        };
        let mut result = attempt(plan).await?;
        let (asked, mut applied) = (plan.clone(), Vec::<&Fallback>::new());
        let mut is_guessed = false;
        let record = loop {
            let refusal = match result {
                Ok(record) => break record,
                Err(refusal) => refusal,
            };
            let next = Fallback::for_refusal(&refusal, &with_fallbacks(&asked, &applied), class)
                .filter(|next| applied.iter().all(|earlier| earlier.field != next.field));
            let Some(next) = next else { return Ok(Err(refusal)) };
            is_guessed |= applied.is_empty() && !next.is_named_in(&refusal);
            applied.push(next);
            let Ok(tried) = attempt(&with_fallbacks(&asked, &applied)).await else { return Ok(Err(refusal)) };
            result = tried;
        };
        // A guessed fallback may have been needless, if a later fallback was the real fix or the refusal was
        // temporary.
        if is_guessed && let Ok(Ok(_)) = attempt(&with_fallbacks(&asked, &applied[1..])).await {
            applied.remove(0);
        }
        *plan = with_fallbacks(&asked, &applied);
        notes.extend(applied.iter().map(|fallback| fallback.note));
        Ok(Ok(record))
    }

    /// Sends one trial request. The outer error is a limit that leaves no room for the request.
    async fn send(
        &mut self,
        body: Bytes,
        class: usize,
        asked: Turn,
        quantity: Option<Quantity>,
    ) -> Result<Result<Record, Failure>, Cause> {
        self.limiter.admit(asked, 0)?;
        let mut exchange = Exchange::new(self.server, RunClock::start(), HeaderMap::new());
        let label = RequestLabel { class, conversation: class as u64, ..RequestLabel::OUTSIDE_THE_LOAD };
        let items = quantity.and_then(Quantity::items);
        exchange.expect_items(items);
        exchange.run(self.server, &Pool::default(), body, label, Leaving::default(), None).await;
        self.server_info.headers.extend(exchange.listener().drain());
        self.server_info.fingerprint = exchange.fingerprint().or(self.server_info.fingerprint.take());
        let planned = Record {
            planned_input_tokens: asked.input_tokens,
            max_tokens: asked.output_tokens,
            items,
            audio: quantity.and_then(Quantity::audio),
            ..Record::default()
        };
        let record = exchange.conclude(planned);
        self.limiter.settle(&record);
        self.used_tokens += record.billed_tokens();
        Ok(record.error.clone().map_or(Ok(record), Err))
    }
}

/// Whether a refusal may mean that the prompt is too long. Servers word that in many ways, so only the status and the
/// kind of error are checked.
fn may_be_too_long(refusal: &Failure) -> bool {
    matches!(refusal.status, Some(400 | 413 | 422 | 500))
        || matches!(refusal.kind, ErrorKind::Stream | ErrorKind::Empty)
}

fn failed(failure: &Failure) -> SetupError {
    SetupError::new(format!("the trial request failed: {}", failure.message), failure)
}
