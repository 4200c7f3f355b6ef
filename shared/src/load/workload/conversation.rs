//! A conversation, and the turn of it that is to be sent next. A single request has one turn.

use std::sync::Arc;
use std::time::Duration;

use crate::base::draw::Key;
use crate::log::record::Record;

/// The lengths of one request.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Turn {
    pub input_tokens: u32,
    pub output_tokens: u32,
}

impl Turn {
    /// The lengths that the request of `record` asked for.
    pub(crate) fn of(record: &Record) -> Self {
        Self { input_tokens: record.planned_input_tokens, output_tokens: record.max_tokens }
    }

    /// What sending it reserves of `max_total_tokens`.
    pub fn tokens(self) -> u64 {
        u64::from(self.input_tokens) + u64::from(self.output_tokens)
    }
}

/// What one turn adds to its conversation.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Part {
    pub new: Turn,
    /// The wait after its reply.
    pub think: Duration,
    pub origin: Origin,
}

/// Where the text of a turn comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Words,
    /// A turn of a row of the class's dataset.
    Row {
        row: usize,
        turn: usize,
    },
    /// An entry of the trace.
    Entry(usize),
}

/// Text that opens many conversations.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Prefix {
    pub number: u64,
    pub tokens: u32,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Conversation {
    /// Its place in its traffic.
    pub index: u64,
    /// Its class's place in the plan.
    pub class: usize,
    /// Keys the draws of its class's text.
    pub key: Key,
    /// How often its dataset or trace has been gone through before.
    pub pass: u64,
    pub prefix: Option<Prefix>,
    pub parts: Arc<[Part]>,
    /// The turn to be sent, from zero.
    pub turn: u32,
    /// Its lengths, with the prefix and the earlier turns.
    pub asked: Turn,
    /// How many tokens at the start of its prompt the traffic has sent before.
    pub reusable: u32,
}

impl Conversation {
    pub fn part(&self) -> Part {
        self.parts[self.turn as usize]
    }

    pub fn turns_left(&self) -> u32 {
        self.parts.len() as u32 - self.turn - 1
    }

    /// The next turn, which carries a reply of so many tokens.
    pub fn after(&self, reply_tokens: u32) -> Option<Self> {
        let new = self.parts.get(self.turn as usize + 1)?.new;
        let reusable = self.asked.input_tokens.saturating_add(reply_tokens);
        let asked = Turn { input_tokens: reusable.saturating_add(new.input_tokens), ..new };
        Some(Self { turn: self.turn + 1, asked, reusable, ..self.clone() })
    }

    /// What is known of this turn before it is sent.
    pub fn record(&self, class: &str) -> Record {
        Record {
            class: class.into(),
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
