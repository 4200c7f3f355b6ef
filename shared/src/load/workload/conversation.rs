//! A conversation, and the turn of it that is to be sent next. A single request has one turn.

use std::sync::Arc;
use std::time::Duration;

use rand::Rng;

use super::TurnGraph;
use crate::base::draw::{Key, Purpose};
use crate::log::check::RequestKind;
use crate::log::record::{HangUp, Record};
use crate::log::tokens::Tokens;

/// The length of a tool result that comes before a recorded message, unless the class gives one.
const DEFAULT_RESULT_TOKENS: u32 = 16;
/// A conversation is compacted before a prompt and its reply take more than this share of the context window.
const COMPACTION_SHARE: f64 = 0.9;
/// A summary is this many times shorter than the history that it replaces, as in the coding agent's published trace.
const SUMMARY_DIVISOR: u32 = 8;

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

/// The size of a request whose work is not measured in tokens.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Quantity {
    /// The number of texts to embed or to rerank.
    Items(u32),
    /// The milliseconds of audio to transcribe.
    AudioMs(u32),
}

impl Quantity {
    /// The size of a request with audio of this `length`.
    pub fn of_audio(length: Duration) -> Self {
        Self::AudioMs((length.as_secs_f64() * 1e3).round() as u32)
    }

    /// The number of texts, if the request has a list of them.
    pub fn items(self) -> Option<u32> {
        if let Self::Items(items) = self { Some(items) } else { None }
    }

    /// The length of the audio, if the request has any.
    pub fn audio(self) -> Option<Duration> {
        if let Self::AudioMs(ms) = self { Some(Duration::from_millis(ms.into())) } else { None }
    }
}

/// What one turn adds to its conversation.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Part {
    /// The new prompt tokens, and the length of the reply.
    pub new: Turn,
    /// The size of the request, in an API that takes a list of texts or audio.
    pub quantity: Option<Quantity>,
    /// The think time after the reply.
    pub think: Duration,
    /// Where the text of the prompt comes from.
    pub origin: Origin,
    /// Whether the turn is a question of a graded class.
    pub is_question: bool,
    /// What comes before the new tokens in the prompt.
    pub history: History,
    /// The new tokens are tool results, whatever the last reply was.
    pub is_tool_result: bool,
    /// The length of each result, if the last reply turns out to call tools.
    pub tool_tokens: Option<u32>,
    /// The wait before this turn, if the last reply turns out to call tools.
    pub tool_time: Duration,
    /// For a trace's entry, the tokens at the start of its prompt that earlier entries had.
    pub reusable: u32,
    /// The agent that sends the turn. 0 is the main agent.
    pub agent: u32,
    /// When the user gives up on the turn.
    pub leaving: Leaving,
}

impl Part {
    /// Whether the results of live tool calls are all that the turn adds. A recorded message follows them.
    pub fn is_replaced_by_results(&self) -> bool {
        self.origin == Origin::Words
    }

    /// The length of each result, after a reply that made this many `calls`.
    pub fn result_tokens(&self, calls: u32) -> u32 {
        let default = match self.is_replaced_by_results() {
            true => self.new.input_tokens.div_ceil(calls.max(1)),
            false => DEFAULT_RESULT_TOKENS,
        };
        self.tool_tokens.unwrap_or(default)
    }

    /// The tokens that the turn adds after a reply that made this many `calls`.
    fn tokens_after(&self, calls: u32) -> u32 {
        let message = if calls > 0 && self.is_replaced_by_results() { 0 } else { self.new.input_tokens };
        self.result_tokens(calls).saturating_mul(calls).saturating_add(message)
    }
}

/// What a turn's prompt holds of the turns before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum History {
    /// The prompt begins with the last prompt and the server's reply to it.
    #[default]
    Live,
    /// The prompt begins with the last prompt. The new tokens hold the recorded reply, in place of the server's.
    Recorded,
    /// The new tokens are the whole prompt, apart from any shared prefix.
    Included,
}

/// When the user of one request hangs up, counted from the start of an attempt.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Leaving {
    /// The user hangs up after this time, whatever has come.
    pub cancel_after: Option<Duration>,
    /// The user hangs up after this time if no token has come.
    pub patience: Option<Duration>,
}

impl Leaving {
    /// The times at which the user may hang up, in order.
    pub fn moments(self) -> impl Iterator<Item = (Duration, HangUp)> {
        let mut moments = [
            self.patience.map(|time| (time, HangUp::Patience)),
            self.cancel_after.map(|time| (time, HangUp::Cancel)),
        ];
        moments.sort_by_key(|moment| moment.map(|(time, _)| time));
        moments.into_iter().flatten()
    }
}

/// What the next turn of a conversation depends on in a reply.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct ReplySize {
    /// The tokens of the reply that the next prompt repeats.
    pub tokens: u32,
    /// The number of tools that the reply calls.
    pub calls: u32,
    /// The tokens of the reply's prompt, if the server counted them.
    pub prompt_tokens: Option<u32>,
}

/// Where the text of a turn comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[expect(missing_docs, reason = "the comment of each variant describes its fields")]
pub enum Origin {
    /// The text is synthetic.
    Words,
    /// The text is a turn of a row of the class's dataset.
    Row { row: usize, turn: usize },
    /// Each text is a row of the class's dataset. The rows follow each other from this `place` in the order of sending.
    Rows { place: u64 },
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
    /// The wait before the turn to be sent, unless `graph` decides it.
    pub wait: Duration,
    /// Whether the class has conversations of several turns, so that each counts as a session.
    pub is_session: bool,
    /// The recorded session has further turns, which are not sent.
    pub is_partial: bool,
    /// Which turns wait for which. Without it, each turn follows the one before.
    pub graph: Option<Arc<TurnGraph>>,
    /// The context window that the conversation is compacted to stay within.
    pub context_window: Option<u32>,
    /// The number of tool calls that the turn to be sent answers.
    pub answered_calls: u32,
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

    /// The index of the replica, among `replicas`, that all the turns are sent to. Conversations take turns among the
    /// replicas. Each round begins at a random one, or a replica might get only every nth row of a file.
    pub fn replica(&self, replicas: usize) -> usize {
        let replicas = replicas as u64;
        let first = || Key::new(0).rng(Purpose::Replica, self.index / replicas).random_range(0..replicas);
        if replicas > 1 { ((self.index + first()) % replicas) as usize } else { 0 }
    }

    /// The number of turns after the present one.
    pub fn turns_left(&self) -> u32 {
        self.parts.len() as u32 - self.turn - 1
    }

    /// Whether the next turn's prompt repeats the reply to the present one.
    pub fn needs_reply(&self) -> bool {
        self.parts.get(self.turn as usize + 1).is_some_and(|next| next.history == History::Live)
    }

    /// Whether a summary replaced the history just before the present turn.
    pub fn is_compacted(&self) -> bool {
        self.graph.is_none() && self.turn > 0 && self.part().history == History::Included
    }

    /// The conversation at the turn that follows `reply`. Returns `None` after the last turn.
    pub fn after(&self, reply: ReplySize) -> Option<Self> {
        let turn = self.turn + 1;
        if self.graph.is_some() {
            return (self.turns_left() > 0).then(|| self.at_recorded_turn(turn));
        }
        let next = self.parts.get(turn as usize)?;
        let ReplySize { tokens, calls, .. } = if self.needs_reply() { reply } else { ReplySize::default() };
        let reusable = self.asked.input_tokens.saturating_add(tokens);
        let asked = Turn { input_tokens: reusable.saturating_add(next.tokens_after(calls)), ..next.new };
        let wait = if calls > 0 { next.tool_time } else { self.part().think };
        let next = Self { turn, asked, reusable, wait, answered_calls: calls, ..self.clone() };
        let template_tokens = reply.prompt_tokens.unwrap_or(0).saturating_sub(self.asked.input_tokens);
        let max_tokens = self.context_window.map(|window| (f64::from(window) * COMPACTION_SHARE) as u32);
        Some(match max_tokens {
            Some(max) if asked.tokens() + u64::from(template_tokens) > max.into() => next.compacted(max),
            _ => next,
        })
    }

    /// The same turn with a summary in place of its history, and cut so that it takes at most `max_tokens`.
    fn compacted(self, max_tokens: u32) -> Self {
        let prefix = self.prefix.map_or(0, |prefix| prefix.tokens);
        let summary = self.reusable.saturating_sub(prefix) / SUMMARY_DIVISOR;
        let room = max_tokens.saturating_sub(prefix.saturating_add(self.asked.output_tokens));
        let input_tokens = (summary + (self.asked.input_tokens - self.reusable)).min(room).max(1);
        let mut parts = self.parts.to_vec();
        let part = &mut parts[self.turn as usize];
        (part.new.input_tokens, part.history) = (input_tokens, History::Included);
        part.is_tool_result |= self.answered_calls > 0;
        let asked = Turn { input_tokens: prefix + input_tokens, ..self.asked };
        Self { parts: parts.into(), asked, reusable: prefix, answered_calls: 0, ..self }
    }

    /// The conversation at any turn of its graph. Each such turn holds its whole prompt.
    pub(in crate::load) fn at_recorded_turn(&self, turn: u32) -> Self {
        let Part { new, reusable, .. } = self.parts[turn as usize];
        Self { turn, asked: new, reusable, ..self.clone() }
    }

    /// Begins the record of the present turn, with what is known before it is sent.
    pub fn record(&self, class: &str) -> Record {
        let Part { origin, quantity, .. } = self.part();
        Record {
            items: quantity.and_then(Quantity::items),
            audio: quantity.and_then(Quantity::audio),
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
