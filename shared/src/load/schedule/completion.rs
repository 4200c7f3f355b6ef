//! What a schedule needs to know about the end of a request.

use std::time::Duration;

use crate::base::units::Time;
use crate::load::workload::Conversation;
use crate::log::record::{ErrorKind, Outcome, Record};

/// The end of a request, to be passed to `Schedule::release`.
#[derive(Debug, Clone)]
pub struct Completion<T> {
    pub(super) user: Option<u64>,
    /// The index of the conversation, and the turn of it that has ended.
    pub(super) conversation: u64,
    pub(super) turn: u32,
    /// Whether the conversation's graph decides which turns come next.
    pub(super) has_graph: bool,
    pub(super) outcome: Outcome,
    pub(super) lets_session_go_on: bool,
    pub(super) at: Time,
    pub(super) think: Duration,
    pub(super) was_refused: bool,
    pub(super) turns_left: u32,
    /// The conversation's next turn. The driver sets it if the conversation [goes on](Self::goes_on).
    pub next: Option<T>,
}

impl<T> Completion<T> {
    /// The completion of the request that `record` describes.
    pub fn new(user: Option<u64>, conversation: &Conversation, record: &Record) -> Self {
        Self {
            user,
            conversation: conversation.index,
            turn: conversation.turn,
            has_graph: conversation.graph.is_some(),
            outcome: record.outcome,
            lets_session_go_on: record.lets_session_go_on(),
            at: record.ended,
            think: conversation.part().think,
            was_refused: record.failed_with(ErrorKind::Overload),
            turns_left: conversation.turns_left(),
            next: None,
        }
    }

    /// Whether the driver must make the conversation's next turn.
    pub fn goes_on(&self) -> bool {
        self.turns_left > 0 && self.lets_session_go_on && !self.has_graph
    }
}
