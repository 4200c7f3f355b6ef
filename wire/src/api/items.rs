//! The envelope that embeddings and reranking share: a list with an item for each text of the request.

use loadline_shared::log::record::Failure;
use loadline_shared::log::timing::Output;
use serde::Deserialize;

use super::Message;
use crate::counts::Counts;
use crate::error;
use crate::json::{self, Any};

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Envelope<'a> {
    #[serde(alias = "results")]
    data: Option<Vec<Item<'a>>>,
    usage: Any<'a>,
    meta: Any<'a>,
    model: Any<'a>,
    r#type: Any<'a>,
    object: Any<'a>,
    error: Any<'a>,
}

/// Where Cohere has its counts.
#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct Meta<'a> {
    tokens: Any<'a>,
}

/// What a reply says of one text.
#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub struct Item<'a> {
    pub embedding: Any<'a>,
    pub relevance_score: Any<'a>,
    pub score: Any<'a>,
}

/// Reads a reply, which TEI, SGLang and some routes of llama.cpp write as a bare list. `has_value` says whether an item
/// has its vector or its score, and fails if that is not a number.
pub fn read<'a>(
    text: &'a str,
    has_value: fn(&Item<'_>) -> Result<bool, Failure>,
) -> Result<Message<'a>, Failure> {
    let envelope: Envelope<'a> = match text.starts_with('[') {
        true => Envelope { data: Some(json::parse(text)?), ..Envelope::default() },
        false => json::parse(text)?,
    };
    error::check(text, envelope.error, [envelope.r#type.as_str(), envelope.object.as_str()])?;
    let mut items = 0;
    for item in envelope.data.iter().flatten() {
        items += usize::from(has_value(item)?);
    }
    let of_cohere = envelope.meta.read::<Meta<'_>>().map(|meta| meta.tokens).unwrap_or_default();
    Ok(Message {
        output: (items > 0).then_some(Output::Answer),
        items: (items > 0).then_some(items),
        counts: Counts::of(envelope.usage.or(of_cohere)),
        model: envelope.model.as_str(),
        ..Message::default()
    })
}
