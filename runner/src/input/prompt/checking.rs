//! Decides which replies of a traffic are checked, and against what.

use loadline_shared::load::workload::{Codes, Conversation, Origin, Script};
use loadline_shared::log::check::RequestKind;
use loadline_shared::plan::endpoint::{Api, ApiOutput};
use loadline_shared::plan::{Class, Plan};
use loadline_wire::BodyShape;
use loadline_wire::prompt::{self, Prompt};
use serde_json::{Map, Value};

use super::PromptSources;
use super::canary::Canary;
use crate::input::digest::Digest;
use crate::input::expectation::{Answer, Expectation};

/// One in this many conversations may be a reference. References are kept rare, because a server that has them cached
/// does less work.
const REFERENCE_SPACING: u64 = 10;
/// The most references in one traffic.
const MAX_REFERENCES: u64 = 30;

/// The rules for checking the replies of one traffic.
pub struct Checking {
    script: Script,
    codes: Codes,
    api: Api,
    /// Every reply is checked if replies are saved or judged, and if there are canaries, whose codes any reply may hold.
    checks_all: bool,
    saves_replies: bool,
    has_fixed_salt: bool,
    /// With several shared prefixes or a trace, references would bring a second set of prefixes into the server's cache.
    allows_references: bool,
}

impl Checking {
    pub fn new(plan: &Plan, script: Script) -> Self {
        let needs_all = |class: &Class| {
            class.is_graded()
                || class.canaries.is_some()
                || class.slo.iter().any(|slo| slo.on_correctness().is_some())
        };
        Self {
            script,
            codes: Codes::new(plan.seed),
            api: plan.api(),
            checks_all: plan.save_replies || plan.classes.iter().any(needs_all),
            saves_replies: plan.save_replies,
            has_fixed_salt: plan.salt.is_some(),
            allows_references: plan.api().generates()
                && plan.salt.is_none()
                && plan.kind.trace().is_none()
                && plan.classes.iter().all(|class| class.prefix_length() == 0 || class.prefix_count() == 1),
        }
    }

    /// The canary that the current turn of `conversation` is, if it is one.
    pub fn canary(&self, conversation: &Conversation) -> Option<Canary> {
        let Origin::Canary { depth, .. } = conversation.part().origin else { return None };
        Some(Canary {
            code: self.codes.of(self.script.traffic.number, conversation.index),
            depth,
            api: self.api,
        })
    }

    /// Whether a conversation that is about to begin gets the same salt in every run. `settings` gives the settings of
    /// the conversation's first request, such as the temperature.
    pub fn is_reference(
        &self,
        conversation: &Conversation,
        settings: impl FnOnce() -> Map<String, Value>,
    ) -> bool {
        let is_due = conversation.index % REFERENCE_SPACING == REFERENCE_SPACING / 2
            && conversation.index < REFERENCE_SPACING * MAX_REFERENCES;
        let is_wanted = self.allows_references && self.script.traffic.step.kind.is_judged();
        is_due && is_wanted && conversation.kind() == RequestKind::Ordinary && is_greedy(&settings())
    }

    /// What the reply to `request_prompt` is checked against, or `None` if it is not checked.
    pub fn expectation(
        &self,
        conversation: &Conversation,
        request_prompt: &Prompt,
        shape: &BodyShape,
        sources: &PromptSources,
    ) -> Option<Expectation> {
        let is_checked =
            self.checks_all || conversation.is_reference || self.script.is_sampled(conversation.index);
        let spoken = sources.spoken(conversation);
        let is_checked = match self.api.output() {
            ApiOutput::Tokens => is_checked,
            ApiOutput::Transcript => spoken.is_some() || self.saves_replies,
            ApiOutput::Items | ApiOutput::Audio => false,
        };
        if !is_checked {
            return None;
        }
        let (kind, settings) = (conversation.kind(), shape.settings(request_prompt));
        let answer = match kind {
            RequestKind::Canary => self.canary(conversation).map(|canary| Answer::Code(canary.code)),
            RequestKind::Question => {
                Some(sources.answer(conversation).cloned().unwrap_or(Answer::Json(None)))
            }
            RequestKind::Ordinary | RequestKind::Reference => None,
        };
        let is_repeatable = self.api.generates()
            && conversation.turn == 0
            && (self.has_fixed_salt || conversation.is_reference);
        let prompt_digest = (is_repeatable && answer.is_none() && is_greedy(&settings)).then(|| {
            let mut digest = Digest::default();
            request_prompt.messages.iter().for_each(|message| digest.add_text(&message.to_string()));
            digest.add_number(conversation.asked.output_tokens.into());
            digest
        });
        let prompt = self.saves_replies.then(|| prompt::flattened(&request_prompt.messages));
        Some(Expectation { answer, spoken, settings, prompt_digest, prompt })
    }
}

/// Whether the request asks for temperature 0, so that the same prompt should get the same reply.
fn is_greedy(settings: &Map<String, Value>) -> bool {
    settings.get("temperature").and_then(Value::as_f64) == Some(0.0)
}
