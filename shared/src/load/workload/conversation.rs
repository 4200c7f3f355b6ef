//! A conversation, and the turn of it that is to be sent next. A single request has one turn.

use std::sync::Arc;
use std::time::Duration;

use crate::base::draw::Key;
use crate::log::check::RequestKind;
use crate::log::record::Record;
use crate::log::tokens::Tokens;

/// The lengths of one request.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Turn {
    /// The tokens of the prompt.
    pub input_tokens: u32,
    /// The output tokens that are asked for.
    pub output_tokens: u32,
}

impl Turn {
    /// The lengths that the request of `record` asked for.
    pub(crate) fn of(record: &Record) -> Self {
        Self { input_tokens: record.planned_input_tokens, output_tokens: record.max_tokens }
    }

    /// The tokens of the prompt and the reply together.
    pub fn tokens(self) -> u64 {
        Tokens::from(self).total()
    }
}

impl From<Turn> for Tokens {
    fn from(turn: Turn) -> Self {
        Self { input: turn.input_tokens.into(), cached: 0, output: turn.output_tokens.into() }
    }
}

/// What one turn adds to its conversation.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Part {
    /// The new prompt tokens, and the length of the reply.
    pub new: Turn,
    /// The think time after the reply.
    pub think: Duration,
    /// Where the text of the prompt comes from.
    pub origin: Origin,
    /// Whether the turn is a question of a graded class.
    pub is_question: bool,
}

/// Where the text of a turn comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[expect(missing_docs, reason = "the comment of each variant describes its fields")]
pub enum Origin {
    /// The text is synthetic.
    Words,
    /// The text is a turn of a row of the class's dataset.
    Row { row: usize, turn: usize },
    /// The text belongs to the trace's entry with this index.
    Entry(usize),
    /// The text is synthetic, and has a code after `depth` percent of its words. It `replaces_recorded` text if the turn
    /// would have come from a dataset or a trace.
    Canary { depth: u8, replaces_recorded: bool },
}

/// A text that opens many conversations, as a system prompt does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Prefix {
    /// Which of the class's prefixes this is.
    pub number: u64,
    /// The length of the prefix.
    pub tokens: u32,
}

/// A conversation, at the turn that is to be sent next.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Conversation {
    /// The conversation's number within its traffic.
    pub index: u64,
    /// The index of its class in the plan.
    pub class: usize,
    /// The key for drawing the text of its class.
    pub key: Key,
    /// The number of times that its dataset or trace has been gone through before.
    pub pass: u64,
    /// The shared prefix that opens it, if its class has any.
    pub prefix: Option<Prefix>,
    /// What each of its turns adds.
    pub parts: Arc<[Part]>,
    /// The turn to be sent, counted from zero.
    pub turn: u32,
    /// The lengths of the request to be sent, including the prefix and the earlier turns.
    pub asked: Turn,
    /// The number of tokens at the start of the prompt that the traffic has sent before.
    pub reusable: u32,
    /// The conversation has the same salt in every run. See [`RequestKind::Reference`].
    pub is_reference: bool,
}

impl Conversation {
    /// What the present turn adds.
    pub fn part(&self) -> Part {
        self.parts[self.turn as usize]
    }

    /// What the present turn is for.
    pub fn kind(&self) -> RequestKind {
        match self.part() {
            Part { origin: Origin::Canary { .. }, .. } => RequestKind::Canary,
            Part { is_question: true, .. } => RequestKind::Question,
            _ if self.is_reference => RequestKind::Reference,
            _ => RequestKind::Ordinary,
        }
    }

    /// The number of turns after the present one.
    pub fn turns_left(&self) -> u32 {
        self.parts.len() as u32 - self.turn - 1
    }

    /// The conversation at its next turn, whose prompt includes the last reply of `reply_tokens`. Returns `None` after
    /// the last turn.
    pub fn after(&self, reply_tokens: u32) -> Option<Self> {
        let new = self.parts.get(self.turn as usize + 1)?.new;
        let reusable = self.asked.input_tokens.saturating_add(reply_tokens);
        let asked = Turn { input_tokens: reusable.saturating_add(new.input_tokens), ..new };
        Some(Self { turn: self.turn + 1, asked, reusable, ..self.clone() })
    }

    /// Begins the record of the present turn, with what is known before it is sent.
    pub fn record(&self, class: &str) -> Record {
        let origin = self.part().origin;
        Record {
            class: class.into(),
            kind: self.kind(),
            row: if let Origin::Row { row, .. } = origin { u32::try_from(row).ok() } else { None },
            depth: if let Origin::Canary { depth, .. } = origin { Some(depth) } else { None },
            replaces_recorded: matches!(origin, Origin::Canary { replaces_recorded: true, .. }),
            conversation: self.index,
            turn: self.turn,
            planned_input_tokens: self.asked.input_tokens,
            reusable_tokens: self.reusable,
            max_tokens: self.asked.output_tokens,
            ..Record::default()
        }
    }
}

impl AsRef<Conversation> for Conversation {
    fn as_ref(&self) -> &Conversation {
        self
    }
}
