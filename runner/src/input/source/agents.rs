//! Reads the traces of agents, whose requests belong to sessions and wait for each other.
//!
//! Each format's reader gives [`RecordedRequest`]s, and [`link`] puts them into sessions.

mod applied_compute;
mod dag;
mod dynamo;
mod link;
pub mod mooncake;
mod timeline;
mod weka;

use loadline_shared::base::draw::{Key, Purpose};
use loadline_shared::base::text::Invalid;
use loadline_shared::load::workload::{BLOCK_TOKENS, Turn};
use rand::Rng;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use self::link::{RecordedRequest, link};
use super::row::{Position, Row};
use super::{Notes, Result};

/// A reader of one format. It is given every row, and then gives the requests.
pub trait Reader {
    fn add(&mut self, row: Row, notes: &mut Notes) -> Result<()>;

    fn finish(self: Box<Self>) -> Result<Recording>;
}

/// The requests of a trace.
pub struct Recording {
    pub requests: Vec<RecordedRequest>,
    /// The tokens that each of a request's blocks stands for.
    pub block_tokens: u32,
}

/// The reader of a trace that begins with this `row`. Returns `None` if the trace has a plain row for each request.
pub fn reader_for(row: &Row) -> Option<Box<dyn Reader>> {
    let field = |name: &str| {
        row.fields.iter().find(|(known, _)| **known == *name).map_or(&Value::Null, |(_, value)| value)
    };
    let schema = field("schema").as_str().or(field("event")["schema"].as_str()).unwrap_or_default();
    Some(if field("requests").is_array() {
        Box::new(weka::Weka::default())
    } else if schema == dynamo::AGENTIC_SCHEMA {
        Box::new(dynamo::AgenticMooncake::default())
    } else if schema.starts_with("dynamo.") {
        Box::new(dynamo::RequestTrace::default())
    } else if field("assistant_response_length").is_array() {
        Box::new(applied_compute::AppliedCompute::default())
    } else if field("turns").is_array() && row.has(&["session_id"]) {
        Box::new(dag::Dag::default())
    } else {
        return None;
    })
}

/// Reads a row that a program wrote in the format with this `name`.
fn parse<T: DeserializeOwned>(row: Row, name: &str) -> Result<T> {
    let object = row.fields.into_iter().map(|(name, value)| (name.to_string(), value)).collect();
    serde_json::from_value(object).map_err(|error| {
        Invalid::new(format!("the row is not in {name} format: {error}"), "Use the file as its tool wrote it")
    })
}

/// The lengths of a request. A recorded request without output is sent for one token, because others wait for it.
fn lengths(input_tokens: u32, output_tokens: u32) -> Result<Turn> {
    let [input_tokens, output_tokens] =
        [input_tokens, output_tokens].map(|tokens| super::row::token_count(&tokens.max(1).into()));
    Ok(Turn { input_tokens: input_tokens?, output_tokens: output_tokens? })
}

/// Block ids that all prompts with the same `owner` begin with, and no others.
pub fn blocks_of(owner: &str, blocks: u32) -> Box<[u64]> {
    Key::new(0).with_text(owner).rng(Purpose::Text, 0).random_iter().take(blocks as usize).collect()
}

/// The size of the blocks of a trace, which all its rows must agree on.
#[derive(Default)]
struct BlockSize(Option<u32>);

impl BlockSize {
    fn set(&mut self, tokens: u32) -> Result<()> {
        match *self.0.get_or_insert(tokens) {
            0 => {
                Err(Invalid::new("the size of a block is 0", "Give the tokens that each hash id stands for"))
            }
            first if first != tokens => Err(Invalid::new(
                format!("its blocks have {tokens} tokens, and those of an earlier row have {first}"),
                "Replay traces with different block sizes in separate runs",
            )),
            _ => Ok(()),
        }
    }

    fn get(&self) -> u32 {
        self.0.unwrap_or(BLOCK_TOKENS)
    }
}

/// The error for a request that names another which the trace lacks.
fn unknown_request(name: &str, position: Position) -> Invalid {
    Invalid::value(name, "a request or a session of this trace", "Add it, or remove what waits for it")
        .at(position)
}
