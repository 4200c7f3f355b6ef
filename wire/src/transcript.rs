//! The text of a reply. Events are only copied as they arrive, and are parsed later, off the load threads.

use loadline_shared::plan::endpoint::Api;
use serde_json::Value;

use crate::api::{ReplyText, dialect};

/// Room for the events of about a million tokens.
const MAX_BYTES: usize = 256 << 20;

/// The raw events of one reply, kept so that a later turn can repeat the reply.
#[derive(Debug, Clone)]
pub struct Transcript {
    api: Api,
    /// The events that had output, each followed by a NUL, which JSON cannot contain.
    events: Vec<u8>,
}

impl Transcript {
    /// An empty transcript of a reply in `api`.
    pub fn new(api: Api) -> Self {
        Self { api, events: Vec::new() }
    }

    pub(crate) fn keep(&mut self, event: &[u8]) {
        if self.events.len() < MAX_BYTES {
            self.events.extend_from_slice(event);
            self.events.push(0);
        }
    }

    /// Parses the events.
    pub fn read(&self) -> ReplyText {
        let mut text = ReplyText::default();
        let events = self.events.split(|&byte| byte == 0);
        for event in events.filter_map(|event| serde_json::from_slice::<Value>(event).ok()) {
            dialect(self.api).transcribe(&event, &mut text);
        }
        text
    }
}
