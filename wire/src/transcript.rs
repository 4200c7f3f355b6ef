//! A reply's text. Its events are only copied as they arrive, and are read later, off the load's path.

use loadline_shared::plan::endpoint::Api;
use serde_json::Value;

use crate::dialect;

/// Room for the events of about a million tokens.
const MOST_BYTES: usize = 256 << 20;

#[derive(Debug, Clone)]
pub struct Transcript {
    api: Api,
    /// Those that had output. Each is JSON, so a NUL can end it.
    events: Vec<u8>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ReplyText {
    /// With the name and the arguments of any tool call.
    pub answer: String,
    pub reasoning: String,
}

impl Transcript {
    pub fn new(api: Api) -> Self {
        Self { api, events: Vec::new() }
    }

    pub(crate) fn keep(&mut self, event: &[u8]) {
        if self.events.len() < MOST_BYTES {
            self.events.extend_from_slice(event);
            self.events.push(0);
        }
    }

    pub fn read(&self) -> ReplyText {
        let mut spoken = ReplyText::default();
        let events = self
            .events
            .split(|&byte| byte == 0)
            .filter_map(|event| serde_json::from_slice::<Value>(event).ok());
        events.for_each(|event| dialect::of(self.api).transcribe(&event, &mut spoken));
        spoken
    }
}
