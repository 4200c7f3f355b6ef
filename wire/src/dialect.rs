//! The APIs, a file each behind one interface. Each parses only the fields that we need.

mod chat;
mod choices;
mod completions;
mod embeddings;
mod messages;
mod responses;

use loadline_shared::log::record::Failure;
use loadline_shared::log::timing::{Output, Usage};
use loadline_shared::plan::Target;
use loadline_shared::plan::endpoint::Api;
use serde_json::Value;

use crate::counts::Counts;
use crate::json::Any;
use crate::transcript::ReplyText;

/// A name and a value in a request's body.
pub type Field = (&'static str, Value);

pub trait Dialect: Sync {
    /// `messages` are as the chat API has them.
    fn prompt(&self, messages: Vec<Value>) -> Vec<Field>;

    /// The field that limits a reply's length; `None` if nothing is generated.
    fn length_field(&self, target: &Target) -> Option<&'static str>;

    /// A field that only this API has.
    fn option(&self, _: &Target) -> Option<Field> {
        None
    }

    /// One event of a stream. `name` is blank unless the stream gave one.
    fn event<'a>(&self, name: &str, data: &'a str) -> Result<Message<'a>, Failure>;

    /// A reply that was not streamed.
    fn whole<'a>(&self, text: &'a str) -> Result<Message<'a>, Failure>;

    /// Adds the text of an event or a whole reply that had output.
    fn transcribe(&self, said: &Value, spoken: &mut ReplyText);

    /// Whether a reply that ends without a finish reason was aborted.
    fn needs_finish_reason(&self) -> bool {
        false
    }

    /// The counts in our terms: cached tokens are part of the input, and reasoning part of the output.
    fn usage(&self, counts: Counts) -> Usage {
        counts.with_all_reasoning()
    }
}

pub fn of(api: Api) -> &'static dyn Dialect {
    match api {
        Api::Chat => &chat::Chat,
        Api::Completions => &completions::Completions,
        Api::Responses => &responses::Responses,
        Api::Messages => &messages::Messages,
        Api::Embeddings => &embeddings::Embeddings,
    }
}

/// What one event or one whole reply says.
#[derive(Debug, Default)]
pub struct Message<'a> {
    pub output: Option<Output>,
    /// A string in it that could be any other but the empty one, and leave all the rest of this the same.
    pub text: Option<Any<'a>>,
    /// It stands where a token would, and its text is empty.
    pub is_blank: bool,
    pub finish_reason: Option<&'a str>,
    pub counts: Counts,
    /// The server's name for its own build.
    pub fingerprint: Option<&'a str>,
    /// Where its own stage times may be.
    pub times: Any<'a>,
    /// It is the stream's terminator.
    pub is_last: bool,
}

/// OpenAI's terminator, which gateways also append to streams that have one of their own.
const DONE: &str = "[DONE]";

/// Those of these fields that are strings.
fn strings<'a>(object: &'a Value, names: &'static [&'static str]) -> impl Iterator<Item = &'a str> {
    names.iter().filter_map(|&name| object[name].as_str())
}

/// What several parts of one message hold together.
fn together(parts: impl IntoIterator<Item = Option<Output>>) -> Option<Output> {
    parts.into_iter().flatten().reduce(|a, b| match (a, b) {
        (Output::Summary, other) | (other, Output::Summary) => other,
        _ if a == b => a,
        _ => Output::Both,
    })
}
