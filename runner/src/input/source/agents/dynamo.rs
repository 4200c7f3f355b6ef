//! Reads NVIDIA Dynamo's traces: those that its frontend records, and the agentic Mooncake files that it makes of them.

use std::collections::{BTreeMap, HashMap};

use loadline_shared::base::text::Invalid;
use loadline_shared::load::workload::Trigger;
use serde::Deserialize;
use serde_json::Value;

use super::link::Wait;
use super::{BlockSize, Reader, RecordedRequest, Recording, lengths, parse, timeline, unknown_request};
use crate::input::source::row::Row;
use crate::input::source::{Notes, Result};

pub const AGENTIC_SCHEMA: &str = "dynamo.agentic_mooncake";
const AGENTIC_VERSION: u32 = 2;

#[derive(Deserialize)]
struct Header {
    version: u32,
    block_size: u32,
}

#[derive(Deserialize)]
struct AgenticRow {
    request_id: String,
    play_id: Option<String>,
    session_id: Option<String>,
    input_length: u32,
    output_length: u32,
    #[serde(default)]
    hash_ids: Box<[u64]>,
    #[serde(default)]
    not_before_ms: f64,
    #[serde(default)]
    dependencies: Vec<Edge>,
}

#[derive(Deserialize)]
struct Edge {
    request_id: String,
    trigger: EdgeTrigger,
    #[serde(default)]
    delay_ms: f64,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum EdgeTrigger {
    Dispatch,
    Completion,
}

/// A header, and then a row for each request with the requests that it depends on.
#[derive(Default)]
pub struct AgenticMooncake {
    requests: Vec<RecordedRequest>,
    edges: Vec<Vec<Edge>>,
    indexes: HashMap<String, usize>,
    block_size: BlockSize,
}

impl Reader for AgenticMooncake {
    fn add(&mut self, row: Row, _: &mut Notes) -> Result<()> {
        const NAME: &str = "Dynamo’s agentic Mooncake";
        let position = row.position;
        if row.has(&["schema"]) {
            let Header { version, block_size } = parse(row, NAME)?;
            if version != AGENTIC_VERSION {
                let remedy = format!("Convert it to version {AGENTIC_VERSION}, or upgrade loadline");
                return Err(Invalid::new(format!("it has version {version} of {NAME} format"), remedy));
            }
            return self.block_size.set(block_size);
        }
        let row: AgenticRow = parse(row, NAME)?;
        if self.indexes.insert(row.request_id.clone(), self.requests.len()).is_some() {
            return Err(Invalid::value(
                &row.request_id,
                "a new request_id",
                "Give each request an id of its own",
            ));
        }
        self.requests.push(RecordedRequest {
            keeps_its_time: true,
            blocks: row.hash_ids,
            session: row.play_id,
            agent: row.session_id.unwrap_or_default(),
            ..RecordedRequest::new(
                position,
                row.not_before_ms / 1e3,
                lengths(row.input_length, row.output_length)?,
            )
        });
        self.edges.push(row.dependencies);
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<Recording> {
        for (request, edges) in self.requests.iter_mut().zip(&self.edges) {
            for Edge { request_id, trigger, delay_ms } in edges {
                let on = *self
                    .indexes
                    .get(request_id)
                    .ok_or_else(|| unknown_request(request_id, request.position))?;
                let trigger = if *trigger == EdgeTrigger::Dispatch { Trigger::Start } else { Trigger::End };
                request.waits.push(Wait { on, trigger, seconds: delay_ms / 1e3 });
            }
        }
        Ok(Recording { block_tokens: self.block_size.get(), requests: self.requests })
    }
}

#[derive(Deserialize)]
struct RequestEnd {
    event_time_unix_ms: f64,
    agent_context: Option<AgentContext>,
    request: EndedRequest,
}

#[derive(Deserialize)]
struct AgentContext {
    session_id: String,
    parent_session_id: Option<String>,
}

#[derive(Deserialize)]
struct EndedRequest {
    request_received_ms: Option<f64>,
    total_time_ms: Option<f64>,
    output_tokens: Option<u32>,
    replay: ReplayFields,
}

#[derive(Deserialize)]
struct ReplayFields {
    trace_block_size: u32,
    input_length: u32,
    input_sequence_hashes: Box<[u64]>,
}

/// The requests of one agent with the times of their ends, and the name of its parent.
#[derive(Default)]
struct RecordedAgent {
    requests: Vec<(usize, f64)>,
    parent: Option<String>,
}

/// A row for each event of the frontend, of which only the ends of requests are replayed.
#[derive(Default)]
pub struct RequestTrace {
    requests: Vec<RecordedRequest>,
    agents: BTreeMap<String, RecordedAgent>,
    block_size: BlockSize,
}

impl Reader for RequestTrace {
    fn add(&mut self, mut row: Row, _: &mut Notes) -> Result<()> {
        let position = row.position;
        if let Some(event) = row.take_if(&["event"], Value::is_object)? {
            row = Row::of(position, event)?;
        }
        if row.take(&["event_type"])?.is_none_or(|(_, kind)| kind != "request_end") {
            return Ok(());
        }
        let RequestEnd { event_time_unix_ms, agent_context, request } = parse(row, "Dynamo’s request trace")?;
        let EndedRequest { request_received_ms, total_time_ms, output_tokens, replay } = request;
        self.block_size.set(replay.trace_block_size)?;
        let began_ms = request_received_ms.unwrap_or(event_time_unix_ms - total_time_ms.unwrap_or(0.0));
        let ended_ms = total_time_ms.map_or(event_time_unix_ms, |total| began_ms + total);
        let asked = lengths(replay.input_length, output_tokens.unwrap_or(0))?;
        let mut recorded = RecordedRequest::new(position, began_ms / 1e3, asked);
        recorded.blocks = replay.input_sequence_hashes;
        if let Some(AgentContext { session_id, parent_session_id }) = agent_context {
            recorded.agent.clone_from(&session_id);
            let agent = self.agents.entry(session_id).or_default();
            agent.requests.push((self.requests.len(), ended_ms / 1e3));
            agent.parent = agent.parent.take().or(parent_session_id);
        }
        self.requests.push(recorded);
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<Recording> {
        let Self { mut requests, mut agents, block_size } = *self;
        for agent in agents.values_mut() {
            agent.requests.sort_by(|a, b| requests[a.0].at.total_cmp(&requests[b.0].at));
            timeline::chain(&mut requests, &agent.requests);
        }
        for (name, child) in &agents {
            if let Some(parent) =
                child.parent.as_ref().filter(|&parent| parent != name).and_then(|parent| agents.get(parent))
            {
                timeline::attach(&mut requests, &parent.requests, &child.requests, false);
            }
        }
        Ok(Recording { requests, block_tokens: block_size.get() })
    }
}
