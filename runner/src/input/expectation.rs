//! What the reply to one request is checked against.

use regex::Regex;
use serde_json::{Map, Value};

use super::digest::Digest;

/// The right answer to a question, in the form that its grader needs.
#[derive(Debug, Clone)]
pub enum Answer {
    /// The reply must be one of these texts.
    Exact(Vec<String>),
    /// The reply must have one of these texts in it.
    Contains(Vec<String>),
    Number(f64),
    /// The reply must pick the choice at the index `right`. A choice's text is empty if the row does not give it.
    Choice {
        right: usize,
        choices: Vec<String>,
    },
    Regex(Regex),
    /// The reply must be JSON, and equal this value if there is one.
    Json(Option<Value>),
    /// The reply must hold a canary's code.
    Code(u64),
}

/// The letter of the choice at `index`, which must be below 26.
pub fn letter(index: usize) -> char {
    char::from(b'A' + index as u8)
}

/// The index that `text` stands for, if it is the letter of one of the first `choices`, in either case.
pub fn index_of_letter(text: &str, choices: usize) -> Option<usize> {
    (0..choices).find(|&index| text.eq_ignore_ascii_case(&letter(index).to_string()))
}

impl Answer {
    /// The answer as a person would write it. Returns `None` if any JSON will do.
    pub fn text(&self) -> Option<String> {
        Some(match self {
            Self::Exact(texts) | Self::Contains(texts) => texts.join(" | "),
            Self::Number(number) => number.to_string(),
            Self::Choice { right, .. } => letter(*right).into(),
            Self::Regex(pattern) => pattern.as_str().into(),
            Self::Json(value) => value.as_ref()?.to_string(),
            Self::Code(code) => code.to_string(),
        })
    }
}

/// What is known of a request whose reply will be checked.
pub struct Expectation {
    pub answer: Option<Answer>,
    /// The words in the audio that is transcribed, if they are known.
    pub spoken: Option<String>,
    /// The request's own settings, which may include a schema or tools.
    pub settings: Map<String, Value>,
    /// The digest of a prompt at temperature 0 that another run may send too.
    pub prompt_digest: Option<Digest>,
    /// The text of the prompt, if the replies are saved.
    pub prompt: Option<String>,
}
