//! OpenAI's embeddings. A reply is one vector, so it has an E2EL and no tokens.

use loadline_shared::log::record::{ErrorKind, Failure};
use loadline_shared::log::timing::{Output, Usage};
use loadline_shared::plan::Target;
use serde::Deserialize;
use serde_json::Value;

use super::{Dialect, Field, Message};
use crate::counts::Counts;
use crate::error;
use crate::json::{self, Any};
use crate::prompt::flattened;
use crate::transcript::ReplyText;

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
        // JSON has no NaN, so that is how one is written.
        if list
            .data
            .iter()
            .flatten()
            .any(|entry| entry.embedding.json().starts_with('[') && entry.embedding.json().contains("null"))
        {
            return Err(Failure::new(ErrorKind::Malformed, "the embedding has values that are not numbers"));
        }
        let has_vector = list.data.iter().flatten().any(|entry| entry.embedding.is_filled());
        Ok(Message {
            output: has_vector.then_some(Output::Answer),
            counts: Counts::of(list.usage),
            ..Message::default()
        })
    }

    fn transcribe(&self, _: &Value, _: &mut ReplyText) {}

    fn usage(&self, Counts { usage, total, .. }: Counts) -> Usage {
        Usage { input: usage.input.or(total), cached: usage.cached, ..Usage::default() }
    }
}
