//! The APIs, one file each. To add one, implement [`Dialect`] in a new file, and name it in [`dialect`].
//!
//! A dialect only says what a message holds. Times, token counts and failures are worked out alike for all APIs.

mod chat;
mod choices;
mod completions;
mod embeddings;
mod items;
mod messages;
mod rerank;
mod responses;
mod speech;
mod transcriptions;

use loadline_shared::log::record::{ErrorKind, Failure};
use loadline_shared::log::timing::{Output, Usage};
use loadline_shared::plan::endpoint::Api;
use loadline_shared::plan::{Class, Target};
use serde_json::{Map, Value, json};

use crate::counts::Counts;
use crate::json::Any;
use crate::prompt::CacheMarks;
use crate::reply_text::ReplyText;
use crate::tools::ToolChoice;
use crate::wav::Layout;

/// The table of APIs.
pub(crate) fn dialect(api: Api) -> &'static dyn Dialect {
    match api {
        Api::Chat => &chat::Chat,
        Api::Completions => &completions::Completions,
        Api::Responses => &responses::Responses,
        Api::Messages => &messages::Messages,
        Api::Embeddings => &embeddings::Embeddings,
        Api::Rerank => &rerank::Rerank,
        Api::Transcriptions => &transcriptions::Transcriptions,
        Api::Speech => &speech::Speech,
    }
}

/// A name and a value in a request's body.
pub type Field = (&'static str, Value);

/// How one API writes requests and replies.
pub(crate) trait Dialect: Sync {
    /// The body fields that carry the prompt. `messages` are in the chat API's form.
    fn prompt(&self, messages: Vec<Value>, target: &Target) -> Vec<Field>;

    /// The field that limits a reply's length; `None` if nothing is generated.
    fn length_field(&self, _: &Target) -> Option<&'static str> {
        None
    }

    /// The lowest output limit that the API accepts.
    fn min_output_tokens(&self) -> u32 {
        1
    }

    /// A tool that calls a function. `definition` has the function's `name`, and its schema as `parameters`.
    fn function_tool(&self, definition: Map<String, Value>) -> Map<String, Value> {
        Map::from_iter([("type".into(), "function".into()), ("function".into(), definition.into())])
    }

    /// The value of `tool_choice`.
    fn tool_choice(&self, choice: ToolChoice<'_>) -> Value {
        choice.of_openai(|name| json!({"type": "function", "function": {"name": name}}))
    }

    /// Marks what later requests will repeat, if this API caches only what is marked.
    fn mark_for_cache(&self, _: &mut [Value], _: &CacheMarks) {}

    /// An extra body field that this API needs.
    fn option(&self, _: &Target) -> Option<Field> {
        None
    }

    /// The body fields that depend on the class.
    fn class_fields(&self, _: &Class) -> Vec<Field> {
        Vec::new()
    }

    /// Reads one event of a stream. `name` is empty unless the stream gave one.
    fn event<'a>(&self, _name: &str, data: &'a str) -> Result<Message<'a>, Failure> {
        self.whole(data)?;
        Err(Failure::new(ErrorKind::Malformed, "the reply is a stream, and this API's replies come whole"))
    }

    /// Reads a reply that was not streamed.
    fn whole<'a>(&self, text: &'a str) -> Result<Message<'a>, Failure>;

    /// Appends the text of an event, or of a whole reply, that had output or is needed later.
    fn transcribe(&self, _json: &Value, _: &mut ReplyText) {}

    /// Whether a reply that ends without a finish reason was aborted.
    fn needs_finish_reason(&self) -> bool {
        false
    }

    /// The counts in loadline's terms: cached tokens are part of the input, and reasoning is part of the output.
    fn usage(&self, counts: Counts) -> Usage {
        counts.with_all_reasoning()
    }

    /// Writes the simulated server's whole reply.
    fn simulated_whole(&self, reply: &SimulatedReply) -> Value;

    /// Writes the event with which the simulated server streams one token.
    fn simulated_token(&self, _: &SimulatedReply, _text: &str) -> String {
        String::new()
    }

    /// Writes the events that end the simulated server's stream.
    fn simulated_end(&self, _: &SimulatedReply) -> String {
        String::new()
    }

    /// The content type of the simulated server's stream, and the bytes before its first token.
    fn simulated_start(&self) -> (&'static str, Vec<u8>) {
        ("text/event-stream", Vec::new())
    }
}

/// What one event or one whole reply says.
#[derive(Debug, Default)]
pub struct Message<'a> {
    pub output: Option<Output>,
    /// The string that holds the output, if any other non-empty string in its place would give the same `Message`.
    pub text: Option<Any<'a>>,
    /// Whether the event stands where a token would, but has empty text.
    pub is_blank: bool,
    /// Whether the event has something besides output that a later turn sends back, such as a signature.
    pub is_needed_later: bool,
    pub finish_reason: Option<&'a str>,
    pub counts: Counts,
    /// The server's name for its own build.
    pub fingerprint: Option<&'a str>,
    /// The model that answered.
    pub model: Option<&'a str>,
    /// The object that may hold the server's stage times.
    pub times: Any<'a>,
    /// The number of vectors or scores in a reply that has a list of them.
    pub items: Option<usize>,
    /// The bytes of audio in an event, and the layout of its samples if the event states that.
    pub audio: Option<(Vec<u8>, Option<Layout>)>,
    /// Whether the event is not JSON, but the output's text itself.
    pub is_plain_text: bool,
    /// Whether the event belongs to a kind of audio stream that always ends with a terminator.
    pub needs_terminator: bool,
    /// Whether the event is the stream's terminator.
    pub is_last: bool,
}

/// A reply of the simulated server. It has only the fields that a benchmark reads.
pub struct SimulatedReply {
    /// The API to answer in.
    pub api: Api,
    /// The number of the request.
    pub id: u64,
    /// The model's name.
    pub model: &'static str,
    /// The length of the prompt.
    pub input_tokens: u32,
    /// The length of the reply.
    pub output_tokens: u32,
    /// The number of texts to embed or to rerank.
    pub items: usize,
    /// The text of the first token, if the reply answers a question.
    pub answer: Option<String>,
}

impl SimulatedReply {
    /// The tokens of every reply, again and again. The sentence is too long for the reply to count as degenerate.
    const TOKENS: [&str; 12] = [
        " This",
        " reply",
        " comes",
        " from",
        " a",
        " simulated",
        " server",
        " that",
        " only",
        " keeps",
        " the",
        " time.",
    ];

    /// The body of the reply when it is not streamed.
    pub fn whole(&self) -> Value {
        dialect(self.api).simulated_whole(self)
    }

    /// The content type of a stream, and the bytes before its first token.
    pub fn stream_start(&self) -> (&'static str, Vec<u8>) {
        dialect(self.api).simulated_start()
    }

    /// The events of a stream's first tokens. A longer reply repeats them.
    pub fn token_events(&self) -> Vec<String> {
        self.tokens()
            .take(Self::TOKENS.len())
            .map(|text| dialect(self.api).simulated_token(self, text))
            .collect()
    }

    /// The events that end a stream.
    pub fn end_events(&self) -> String {
        dialect(self.api).simulated_end(self)
    }

    fn text(&self) -> String {
        self.tokens().collect()
    }

    fn tokens(&self) -> impl Iterator<Item = &str> {
        let first = self.answer.as_deref().unwrap_or(Self::TOKENS[0]);
        [first].into_iter().chain(Self::TOKENS[1..].iter().copied()).cycle().take(self.output_tokens as usize)
    }

    /// The `usage` object of a reply that has no output tokens.
    fn input_usage(&self) -> Value {
        json!({"prompt_tokens": self.input_tokens, "total_tokens": self.input_tokens})
    }

    /// The `usage` object of the Responses and Messages APIs.
    fn input_output_usage(&self) -> Value {
        json!({"input_tokens": self.input_tokens, "output_tokens": self.output_tokens})
    }
}

/// An event that has its type both as its name and in its data.
fn typed_event(kind: &str, mut fields: Value) -> String {
    fields["type"] = kind.into();
    format!("event: {kind}\ndata: {fields}\n\n")
}

/// OpenAI's terminator, which gateways also append to streams that have one of their own.
const DONE: &str = "[DONE]";

/// The values of the named fields that are strings.
fn strings<'a>(object: &'a Value, names: &'static [&'static str]) -> impl Iterator<Item = &'a str> {
    names.iter().filter_map(|&name| object[name].as_str())
}

/// A call's arguments as text. Most servers send them as text, and some as an object. An empty object only opens a
/// streamed call.
fn json_text(arguments: &Value) -> String {
    match arguments {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        _ if *arguments == json!({}) => String::new(),
        _ => arguments.to_string(),
    }
}

/// Whether the parts of one message hold reasoning, an answer or both. A summary of reasoning counts only if there is
/// no other output.
fn combined_output(parts: impl IntoIterator<Item = Option<Output>>) -> Option<Output> {
    parts.into_iter().flatten().reduce(|a, b| match (a, b) {
        (Output::Summary, other) | (other, Output::Summary) => other,
        _ if a == b => a,
        _ => Output::Both,
    })
}
