//! The text of a reply. Events are only copied as they arrive, and are parsed later, off the load threads.

use loadline_shared::log::timing::Output;
use loadline_shared::plan::endpoint::Api;
use serde_json::Value;

use crate::api::dialect;
use crate::json::Any;
use crate::reply_text::ReplyText;

/// Room for the events of about a million tokens.
const MAX_BYTES: usize = 256 << 20;

/// The bytes that mark an entry as a bare JSON string of the answer, or of the reasoning. JSON cannot begin with them.
const ANSWER: u8 = 1;
const REASONING: u8 = 2;

/// The raw events of one reply, kept so that the reply can be checked, or repeated in a later turn.
#[derive(Debug, Clone)]
pub struct Transcript {
    api: Api,
    /// The events that had output or a signature, each followed by a NUL, which JSON cannot contain.
    events: Vec<u8>,
}

impl Transcript {
    /// An empty transcript of a reply in `api`.
    pub fn new(api: Api) -> Self {
        Self { api, events: Vec::new() }
    }

    pub(crate) fn keep(&mut self, event: &[u8]) {
        self.push(None, event);
    }

    /// Keeps an event that is not JSON, but a piece of the answer itself.
    pub(crate) fn keep_plain(&mut self, text: &str) {
        self.push(Some(ANSWER), Value::from(text).to_string().as_bytes());
    }

    /// Keeps an `event` that is known to hold nothing of note but `text`. The text alone is much faster to read again.
    pub(crate) fn keep_piece(&mut self, output: Output, text: Any<'_>, event: &[u8]) {
        match output {
            Output::Answer => self.push(Some(ANSWER), text.json().as_bytes()),
            Output::Reasoning => self.push(Some(REASONING), text.json().as_bytes()),
            Output::Summary | Output::Both => self.keep(event),
        }
    }

    fn push(&mut self, mark: Option<u8>, event: &[u8]) {
        if self.events.len() < MAX_BYTES {
            self.events.extend(mark);
            self.events.extend_from_slice(event);
            self.events.push(0);
        }
    }

    /// Parses the events.
    pub fn read(&self) -> ReplyText {
        let mut text = ReplyText::default();
        for entry in self.events.split(|&byte| byte == 0) {
            match entry {
                [ANSWER, piece @ ..] => text.answer.extend(serde_json::from_slice::<String>(piece)),
                [REASONING, piece @ ..] => text.reasoning.extend(serde_json::from_slice::<String>(piece)),
                event => {
                    let event = serde_json::from_slice::<Value>(event);
                    event.iter().for_each(|event| dialect(self.api).transcribe(event, &mut text));
                }
            }
        }
        text
    }
}
