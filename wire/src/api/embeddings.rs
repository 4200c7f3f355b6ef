//! OpenAI's embeddings. A reply has a vector for each text of the request.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use loadline_shared::log::record::{ErrorKind, Failure};
use loadline_shared::log::timing::Usage;
use loadline_shared::plan::Target;
use serde_json::{Value, json};

use super::{Dialect, Field, Message, SimulatedReply, items};
use crate::counts::Counts;
use crate::json::Any;
use crate::prompt::each_text;

pub struct Embeddings;

impl Dialect for Embeddings {
    fn prompt(&self, messages: Vec<Value>, _: &Target) -> Vec<Field> {
        let mut texts: Vec<String> = each_text(&messages).collect();
        vec![("input", if texts.len() == 1 { texts.remove(0).into() } else { texts.into() })]
    }

    fn whole<'a>(&self, text: &'a str) -> Result<Message<'a>, Failure> {
        items::read(text, |item| match item.embedding {
            vector if !vector.is_filled() => Ok(false),
            vector if has_only_numbers(vector) => Ok(true),
            _ => Err(Failure::new(ErrorKind::Malformed, "an embedding has values that are not numbers")),
        })
    }

    fn usage(&self, counts: Counts) -> Usage {
        counts.of_input_alone()
    }

    fn simulated_whole(&self, reply: &SimulatedReply) -> Value {
        let vectors = (0..reply.items).map(|index| json!({"index": index, "embedding": [1.0, 0.0]}));
        json!({"data": Value::from_iter(vectors), "usage": reply.input_usage()})
    }
}

/// Whether a vector has no NaN and no infinity. It is a list, in which servers write null for those, or else Base64.
fn has_only_numbers(vector: Any<'_>) -> bool {
    let Ok(encoded) = serde_json::from_str::<String>(vector.json()) else {
        let is_of_a_number =
            |byte: u8| matches!(byte, b'0'..=b'9' | b'+'..=b'.' | b'e' | b'E' | b'[' | b']' | ..=b' ');
        // A fold has no early exit, so the compiler can check many bytes at once.
        return vector.json().bytes().fold(true, |all, byte| all & is_of_a_number(byte));
    };
    let is_finite = |bytes: &[u8; 4]| f32::from_le_bytes(*bytes).is_finite();
    BASE64.decode(encoded).is_ok_and(|bytes| bytes.as_chunks().0.iter().all(is_finite))
}
