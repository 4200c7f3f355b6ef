//! What the check of a reply's text found. `docs/reference/quality.md` has the rules.

mod defect;

use serde::{Deserialize, Serialize};

pub use self::defect::Defect;

keywords! {
    /// What a request is for, besides making load.
    #[derive(Default)]
    pub enum RequestKind: "a kind of request" {
        /// The request only makes load.
        #[default]
        Ordinary = "ordinary",
        /// The request is the workload's own, and its reply is graded.
        Question = "question",
        /// The request asks for a code that is hidden in its prompt.
        Canary = "canary",
        /// The prompt is the same in every run, so that replies at temperature 0 can be compared. A server may have
        /// it cached from an earlier run.
        Reference = "reference",
    }
}

impl RequestKind {
    /// Whether the request only makes load.
    pub fn is_ordinary(&self) -> bool {
        *self == Self::Ordinary
    }

    /// Whether the right answer is known.
    pub fn has_answer(self) -> bool {
        matches!(self, Self::Question | Self::Canary)
    }
}

keywords! {
    /// How a reply compares with its answer or its schema.
    pub enum Grade: "a grade" {
        /// The reply is right.
        Correct = "correct",
        /// The reply is wrong.
        Wrong = "wrong",
        /// The reply reached its limit on tokens before it had given an answer.
        OutOfTokens = "out_of_tokens",
    }
}

/// What was found in the text of one reply.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Check {
    /// How the text is degenerate, if it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub degenerate: Option<Defect>,
    /// The grade, if the request had an answer or a schema.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grade: Option<Grade>,
    /// The text holds the code of another request.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub leaked: bool,
    /// How a transcript differs from the text that was spoken, if that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub words: Option<WordErrors>,
}

/// How far a transcript is from the text that was spoken.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct WordErrors {
    /// The number of words that were spoken.
    pub spoken: u32,
    /// The fewest words that must be replaced, added or removed to make the transcript right.
    pub errors: u32,
}

/// The digests of a prompt and of its reply, from which neither text can be recovered. Each has 48 bits, so that any
/// reader of JSON keeps it exact.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Digests {
    /// The digest of the prompt and of its limit on tokens.
    pub prompt: u64,
    /// The digest of the prompt and the reply together. A digest of a short reply alone could be guessed.
    pub reply: u64,
}

/// The text of one request and its reply, which only `--save-replies` keeps.
#[derive(Debug, Clone, PartialEq, Eq, Default, Serialize, Deserialize)]
pub struct Texts {
    /// The text of all the request's messages.
    pub prompt: String,
    /// The right answer, if it is known.
    pub expected: Option<String>,
    /// The reply, with the name and the arguments of any tool call.
    pub reply: String,
    /// The reasoning that the server showed.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reasoning: String,
}

/// A line of `replies.jsonl`. Its keys mean the same as in `requests.jsonl`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SavedReply {
    /// The number of the request.
    pub id: u64,
    /// The number of the step in which the request fell due.
    pub step: u32,
    /// The name of the request's class.
    pub class: String,
    /// What the request was for.
    pub kind: RequestKind,
    /// The index of the request's row among those that were read from the dataset.
    pub row: Option<u32>,
    /// The model that the reply named.
    pub model: Option<String>,
    /// Why the server ended the reply.
    pub finish_reason: Option<String>,
    /// What was found in the reply.
    pub check: Check,
    /// The prompt, the answer and the reply.
    #[serde(flatten)]
    pub texts: Texts,
}
