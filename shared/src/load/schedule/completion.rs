//! What a schedule needs to know about the end of a request.

use std::time::Duration;

use crate::base::units::Time;
use crate::load::workload::Conversation;
use crate::log::record::{ErrorKind, Record};

/// The end of a request, to be passed to `Schedule::release`.
#[derive(Debug, Clone)]
pub struct Completion<T> {
    pub(super) user: Option<u64>,
    pub(super) at: Time,
    pub(super) think: Duration,
    pub(super) has_failed: bool,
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
            at: record.ended,
            think: conversation.part().think,
            has_failed: !record.is_ok(),
            was_refused: record.failed_with(ErrorKind::Overload),
            turns_left: conversation.turns_left(),
            next: None,
        }
    }

    /// Whether the conversation has another turn. A failed turn ends its conversation.
    pub fn goes_on(&self) -> bool {
        self.turns_left > 0 && !self.has_failed
    }
}
