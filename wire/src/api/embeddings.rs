//! OpenAI's embeddings. A reply is one vector, so it has an E2EL and no tokens.

use loadline_shared::log::record::{ErrorKind, Failure};
use loadline_shared::log::timing::{Output, Usage};
use loadline_shared::plan::Target;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Dialect, Field, Message, ReplyText, SimulatedReply};
use crate::counts::Counts;
use crate::error;
use crate::json::{self, Any};
use crate::prompt::flattened;

pub struct Embeddings;

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct List<'a> {
    data: Option<Vec<Entry<'a>>>,
    usage: Any<'a>,
    r#type: Any<'a>,
    object: Any<'a>,
    error: Any<'a>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct Entry<'a> {
    /// A list of numbers, or Base64.
    embedding: Any<'a>,
}

impl Dialect for Embeddings {
    fn prompt(&self, messages: Vec<Value>) -> Vec<Field> {
        vec![("input", flattened(&messages).into())]
    }

    fn length_field(&self, _: &Target) -> Option<&'static str> {
        None
    }

    fn event<'a>(&self, _: &str, data: &'a str) -> Result<Message<'a>, Failure> {
        self.whole(data)?;
        Err(Failure::new(ErrorKind::Malformed, "the reply is a stream, and embeddings come whole"))
    }

    fn whole<'a>(&self, text: &'a str) -> Result<Message<'a>, Failure> {
        let list: List<'a> = json::parse(text)?;
        error::check(text, list.error, [list.r#type.as_str(), list.object.as_str()])?;
        let mut vectors = list.data.iter().flatten().map(|entry| entry.embedding);
        // JSON has no NaN, so servers write null in its place.
        if vectors.clone().any(|vector| vector.json().starts_with('[') && vector.json().contains("null")) {
            return Err(Failure::new(ErrorKind::Malformed, "the embedding has values that are not numbers"));
        }
        Ok(Message {
            output: vectors.any(Any::is_filled).then_some(Output::Answer),
            counts: Counts::of(list.usage),
            ..Message::default()
        })
    }

    fn transcribe(&self, _: &Value, _: &mut ReplyText) {}

    fn usage(&self, Counts { usage, total, .. }: Counts) -> Usage {
        Usage { input: usage.input.or(total), cached: usage.cached, ..Usage::default() }
    }

    fn simulated_whole(&self, reply: &SimulatedReply) -> Value {
        let usage = json!({"prompt_tokens": reply.input_tokens, "total_tokens": reply.input_tokens});
        json!({"data": [{"index": 0, "embedding": [1.0, 0.0]}], "usage": usage})
    }

    /// Embeddings are never streamed.
    fn simulated_token(&self, _: &SimulatedReply, _: &str) -> String {
        String::new()
    }

    fn simulated_end(&self, _: &SimulatedReply) -> String {
        String::new()
    }
}
