//! Checks the text of replies: for defects, for other requests' codes, and against answers and schemas.
//!
//! This runs on the main thread. A load thread only copies the bytes of the replies that are to be checked.

mod grader;
mod schema;
mod word_errors;

use loadline_shared::load::workload::Codes;
use loadline_shared::log::check::{Check, Defect, Digests, Grade, Texts};
use loadline_shared::log::record::Record;
use loadline_shared::plan::Plan;
use loadline_wire::{Formats, ReplyText};

use self::grader::Reply;
use self::schema::Schemas;
use crate::input::digest::Digest;
use crate::input::expectation::{Answer, Expectation};

/// The tags around the reasoning of a model whose server does not set it apart.
const THINKING_START: &str = "<think>";
const THINKING_END: &str = "</think>";

/// Checks the replies of one run.
pub struct Checker {
    /// The canaries' codes, if the run has canaries.
    codes: Option<Codes>,
    schemas: Schemas,
}

impl Checker {
    pub fn new(plan: &Plan) -> Self {
        let has_canaries = plan.classes.iter().any(|class| class.canaries.is_some());
        Self { codes: has_canaries.then(|| Codes::new(plan.seed)), schemas: Schemas::default() }
    }

    /// Writes into the `record` of a success what its `text` shows. `hide_secrets` is applied to any text that is kept.
    pub fn check(
        &mut self,
        record: &mut Record,
        text: &ReplyText,
        expectation: &Expectation,
        hide_secrets: impl Fn(&str) -> String,
    ) {
        let answer = without_thinking(&text.answer);
        let has_reasoned = answer.len() < text.answer.len()
            || !text.reasoning.is_empty()
            || record.reasoning_tokens > Some(0);
        let reply = Reply {
            answer: answer.trim(),
            calls: &text.calls,
            is_cut: record.is_at_a_limit() == Some(true),
            has_reasoned,
        };
        // Reasoning may use up all the tokens, and a server may hide it.
        let defect = match Defect::of(&text.answer) {
            Some(Defect::Empty) if has_reasoned => {
                Defect::of(&text.reasoning).filter(|&defect| defect != Defect::Empty)
            }
            defect => defect,
        };
        let by_answer = expectation.answer.as_ref().map(|expected| grader::grade(expected, &reply));
        let by_schema = self.schemas.grade(&Formats::of(&expectation.settings), &reply);
        let grade = [Grade::Wrong, Grade::OutOfTokens, Grade::Correct]
            .into_iter()
            .find(|&grade| [by_answer, by_schema].contains(&Some(grade)));
        record.check = Some(Check {
            // A right answer may be "1111".
            degenerate: defect.filter(|&defect| defect != Defect::Repeated || grade != Some(Grade::Correct)),
            // More tokens would not have saved a degenerate reply.
            grade: grade.map(|grade| {
                if grade == Grade::OutOfTokens && defect.is_some() { Grade::Wrong } else { grade }
            }),
            words: expectation.spoken.as_deref().and_then(|spoken| word_errors::count(spoken, &text.answer)),
            leaked: self.has_other_code(text, expectation),
        });
        record.digests = expectation.prompt_digest.clone().map(|of_prompt| digests(of_prompt, text));
        record.texts = expectation.prompt.as_ref().map(|prompt| {
            Box::new(Texts {
                prompt: hide_secrets(prompt),
                expected: expectation
                    .answer
                    .as_ref()
                    .and_then(Answer::text)
                    .or(expectation.spoken.clone())
                    .map(|text| hide_secrets(&text)),
                reply: hide_secrets(&text.answer),
                reasoning: hide_secrets(&text.reasoning),
            })
        });
    }

    fn has_other_code(&self, text: &ReplyText, expectation: &Expectation) -> bool {
        let Some(codes) = self.codes else { return false };
        let is_own = |code: u64| matches!(expectation.answer, Some(Answer::Code(own)) if own == code);
        !codes.in_text(&text.answer).chain(codes.in_text(&text.reasoning)).all(is_own)
    }
}

/// The part of a reply that follows its reasoning. It is empty if the reasoning has not ended.
fn without_thinking(text: &str) -> &str {
    match text.rsplit_once(THINKING_END) {
        Some((_, answer)) => answer,
        None if text.trim_start().starts_with(THINKING_START) => "",
        None => text,
    }
}

fn digests(of_prompt: Digest, text: &ReplyText) -> Digests {
    let mut of_both = of_prompt.clone();
    of_both.add_text(text.reasoning.trim());
    of_both.add_text(text.answer.trim());
    Digests { prompt: of_prompt.into_number(), reply: of_both.into_number() }
}
