//! What a record says about the session that its request is a turn of.

use std::ops::Not;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::base::units::{Time, millis};

/// A request's place in its session. A session is a conversation, together with those of its sub-agents.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
pub struct SessionTurn {
    /// When the session's first turn fell due.
    #[serde(rename = "due_ms", with = "millis")]
    pub due: Time,
    /// The number of turns that the session is to send.
    pub turns: u32,
    /// The agent that sent the request: 0 is the main agent, and its sub-agents count from 1.
    #[serde(default)]
    pub agent: u32,
    /// The time from the end of the same agent's last reply until this request fell due.
    #[serde(
        rename = "pause_ms",
        with = "millis::optional",
        default,
        skip_serializing_if = "Option::is_none"
    )]
    pub pause: Option<Duration>,
    /// The request carries tool results.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub has_tool_results: bool,
    /// A summary replaced the session's history just before this request.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub is_compacted: bool,
    /// The session's turns wait for each other as a trace says, so several may be in flight at once.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub may_overlap: bool,
    /// The recorded session has further turns, which lie past the part of the trace that is replayed.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub is_partial: bool,
}
