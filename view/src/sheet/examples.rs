//! Examples of replies that failed their checks. They hold text, so only the person who controls the app sees them.

use loadline_shared::base::text::excerpt;
use loadline_shared::log::check::{Check, Grade, SavedReply, Texts};

use super::{Entry, Head, Line, Sheet, Standing};
use crate::words::{self, capitalised};

/// The most characters that are shown of each text.
const MAX_CHARS: usize = 400;
/// The most examples of each way to fail.
const MAX_OF_A_KIND: usize = 4;

/// Why a reply failed its check, or `None` if it did not.
fn failure(check: Check) -> Option<&'static str> {
    match check {
        Check { leaked: true, .. } => Some("holds another request’s code"),
        Check { degenerate: Some(defect), .. } => Some(words::defect(defect)),
        Check { grade: Some(Grade::Wrong), .. } => Some("wrong"),
        Check { grade: Some(Grade::OutOfTokens), .. } => Some("out of tokens"),
        _ => None,
    }
}

/// The first few of `replies` that failed in each way, with leaks first, and with their texts cut short.
pub fn failing(replies: impl Iterator<Item = SavedReply>) -> Vec<SavedReply> {
    let mut examples: Vec<SavedReply> = Vec::new();
    for reply in replies.filter(|reply| failure(reply.check).is_some()) {
        if examples.iter().filter(|other| failure(other.check) == failure(reply.check)).count()
            < MAX_OF_A_KIND
        {
            let Texts { prompt, expected, reply: text, .. } = &reply.texts;
            let texts = Texts {
                prompt: end_of(prompt),
                expected: expected.as_deref().map(end_of),
                reply: excerpt(text, MAX_CHARS),
                reasoning: String::new(),
            };
            examples.push(SavedReply { texts, ..reply });
        }
    }
    examples.sort_by_key(|example| !example.check.leaked);
    examples
}

/// The end of a text, which is where a prompt has its question and a worked answer its result.
fn end_of(text: &str) -> String {
    match text.char_indices().nth_back(MAX_CHARS) {
        Some((start, _)) => format!("…{}", &text[start..]),
        None => text.into(),
    }
}

/// The sheet of the `examples` that [`failing`] chose.
pub fn sheet(examples: &[SavedReply]) -> Sheet {
    let line = |example: &SavedReply| Line {
        name: example.id.to_string(),
        is_total: false,
        cells: vec![
            Entry::Mark(capitalised(failure(example.check).unwrap_or_default()), Standing::Over),
            Entry::Aside(example.texts.prompt.clone()),
            Entry::Words(example.texts.expected.clone().unwrap_or_default()),
            Entry::Words(example.texts.reply.clone()),
        ],
    };
    Sheet::new(
        "Replies that failed their checks".into(),
        "The first few of each kind, from replies.jsonl. They are never part of a saved or shared page.",
        ["Request", "Found", "Prompt", "Expected", "Reply"].map(Head::words).into(),
        examples.iter().map(line).collect(),
    )
}
