//! Reranking, in the shape that Cohere, Jina, vLLM, SGLang and llama.cpp share, and in TEI's. A reply has a score for
//! each document.

use loadline_shared::log::record::{ErrorKind, Failure};
use loadline_shared::log::timing::Usage;
use loadline_shared::plan::Target;
use serde_json::{Value, json};

use super::{Dialect, Field, Message, SimulatedReply, items};
use crate::counts::Counts;
use crate::prompt::each_text;

pub struct Rerank;

impl Dialect for Rerank {
    /// The first message is the query.
    fn prompt(&self, messages: Vec<Value>, target: &Target) -> Vec<Field> {
        let mut texts = each_text(&messages);
        vec![
            ("query", texts.next().into()),
            (if target.use_texts { "texts" } else { "documents" }, texts.collect()),
        ]
    }

    fn whole<'a>(&self, text: &'a str) -> Result<Message<'a>, Failure> {
        items::read(text, |item| match item.relevance_score.or(item.score).json().parse() {
            Ok(score) if f64::is_finite(score) => Ok(true),
            _ => Err(Failure::new(ErrorKind::Malformed, "a document has a score that is not a number")),
        })
    }

    fn usage(&self, counts: Counts) -> Usage {
        counts.of_input_alone()
    }

    fn simulated_whole(&self, reply: &SimulatedReply) -> Value {
        let scores = (0..reply.items)
            .map(|index| json!({"index": index, "relevance_score": 1.0 / (index + 1) as f64}));
        json!({"results": Value::from_iter(scores), "usage": reply.input_usage()})
    }
}
