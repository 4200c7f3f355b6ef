//! Reads Applied Compute's workloads, in which each row is a session with the lengths and the times of its tool calls.

use loadline_shared::base::text::Invalid;
use loadline_shared::load::workload::History;
use serde::Deserialize;
use serde_json::Value;

use super::link::Wait;
use super::{Reader, RecordedRequest, Recording, blocks_of, lengths, parse};
use crate::input::source::row::Row;
use crate::input::source::{Notes, Result};

/// A shared prefix is rounded down to whole blocks of this many tokens.
const BLOCK_TOKENS: u32 = 16;

#[derive(Deserialize)]
struct Session {
    input_prompt_length: u32,
    assistant_response_length: Vec<u32>,
    tool_call_output_length: Vec<u32>,
    /// The seconds that each tool call takes.
    tool_call_latency: Vec<f64>,
    final_assistant_response_length: u32,
    shared_prefix_length: Option<u32>,
    #[serde(default)]
    shared_prefix_id: Value,
}

#[derive(Default)]
pub struct AppliedCompute(Vec<RecordedRequest>);

impl Reader for AppliedCompute {
    fn add(&mut self, row: Row, _: &mut Notes) -> Result<()> {
        let position = row.position;
        let session: Session = parse(row, "Applied Compute’s")?;
        let calls = session.assistant_response_length.len();
        if [session.tool_call_output_length.len(), session.tool_call_latency.len()] != [calls; 2] {
            let remedy = "Give each tool call a reply length, an output length and a latency";
            return Err(Invalid::new("the row’s lists have different lengths", remedy));
        }
        let inputs = [session.input_prompt_length].into_iter().chain(session.tool_call_output_length);
        let outputs =
            session.assistant_response_length.into_iter().chain([session.final_assistant_response_length]);
        for (turn, (input, output)) in inputs.zip(outputs).enumerate() {
            let mut request = RecordedRequest::new(position, 0.0, lengths(input, output)?);
            (request.history, request.is_tool_result) = (History::Live, turn > 0);
            match turn.checked_sub(1) {
                Some(call) => {
                    request.waits.push(Wait::after(self.0.len() - 1, session.tool_call_latency[call]))
                }
                None => {
                    let shared = session.shared_prefix_length.unwrap_or(0).min(input);
                    request.blocks = blocks_of(&session.shared_prefix_id.to_string(), shared / BLOCK_TOKENS);
                }
            }
            self.0.push(request);
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<Recording> {
        Ok(Recording { requests: self.0, block_tokens: BLOCK_TOKENS })
    }
}
