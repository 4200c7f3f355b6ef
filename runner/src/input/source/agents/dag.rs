//! Reads AIPerf's `dag_jsonl`, in which each row is a conversation whose turns may start other rows as children.

use std::collections::{BTreeMap, HashSet};

use loadline_shared::base::text::Invalid;
use loadline_shared::load::workload::{BLOCK_TOKENS, Turn};
use loadline_wire::prompt;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::link::Wait;
use super::{Reader, RecordedRequest, Recording, lengths, parse, unknown_request};
use crate::input::source::row::{Position, Row};
use crate::input::source::{Notes, Result};

const DEFAULT_OUTPUT_TOKENS: u32 = 128;
const MAX_DEPTH: usize = 32;
/// Each request holds its whole history, and a child may be started many times, so a small file could fill the memory.
const MAX_EXPANDED_BYTES: usize = 256 << 20;
/// The word that stands for each token of an earlier reply.
const REPLY_WORD: &str = " word";

#[derive(Deserialize)]
struct Conversation {
    session_id: String,
    turns: Vec<DagTurn>,
    #[serde(default)]
    pre_session_spawns: Vec<String>,
}

#[derive(Deserialize)]
struct DagTurn {
    messages: Vec<Value>,
    max_tokens: Option<u32>,
    /// The milliseconds to wait before the turn.
    delay: Option<f64>,
    #[serde(default)]
    forks: Vec<Fork>,
    #[serde(default)]
    spawns: Vec<Spawn>,
    /// The request's other fields, such as `tools` and `extra`.
    #[serde(flatten)]
    settings: Map<String, Value>,
}

/// A child that goes on from its parent's history, and that nothing waits for.
#[derive(Deserialize)]
#[serde(untagged)]
enum Fork {
    Named(String),
    Described { child: String },
}

/// Children that start afresh. The parent's turn `join_at` waits for them, or else its next turn.
#[derive(Deserialize)]
#[serde(untagged)]
enum Spawn {
    Named(String),
    Described { children: Vec<String>, join_at: Option<usize> },
}

impl DagTurn {
    fn forked(&self) -> impl Iterator<Item = &String> {
        self.forks.iter().map(|(Fork::Named(child) | Fork::Described { child })| child)
    }

    /// Each spawned child, with the turn that waits for it if that is named.
    fn spawned(&self) -> impl Iterator<Item = (&String, Option<usize>)> {
        self.spawns.iter().flat_map(|spawn| {
            let (children, join_at) = match spawn {
                Spawn::Named(child) => (std::slice::from_ref(child), None),
                Spawn::Described { children, join_at } => (&children[..], *join_at),
            };
            children.iter().map(move |child| (child, join_at))
        })
    }
}

#[derive(Default)]
pub struct Dag(Vec<(Position, Conversation)>);

impl Reader for Dag {
    fn add(&mut self, row: Row, _: &mut Notes) -> Result<()> {
        let (position, conversation): (_, Conversation) = (row.position, parse(row, "AIPerf’s dag_jsonl")?);
        if conversation.turns.is_empty() {
            return Err(Invalid::new("the conversation has no turns", "Give it a turn, or remove it"));
        }
        self.0.push((position, conversation));
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<Recording> {
        let children = self.0.iter().flat_map(|(_, conversation)| {
            let of_turns = conversation
                .turns
                .iter()
                .flat_map(|turn| turn.forked().chain(turn.spawned().map(|(child, _)| child)));
            of_turns.chain(&conversation.pre_session_spawns)
        });
        let children: HashSet<&String> = children.collect();
        let rows = self.0.iter().map(|row| (row.1.session_id.as_str(), row)).collect();
        let mut expansion = Expansion { rows, requests: Vec::new(), bytes: 0, session: String::new() };
        for (position, root) in self.0.iter().filter(|(_, row)| !children.contains(&row.session_id)) {
            expansion.session.clone_from(&root.session_id);
            expansion.add(
                &root.session_id,
                Start { position: *position, after: None, history: Vec::new(), depth: 0 },
            )?;
        }
        let started: HashSet<Position> = expansion.requests.iter().map(|request| request.position).collect();
        if let Some((position, _)) = self.0.iter().find(|(position, _)| !started.contains(position)) {
            let cause = "the conversation would never start, because children start each other in a circle, or two rows have the same session_id";
            return Err(Invalid::new(cause, "Remove a fork or a spawn, or rename the row").at(position));
        }
        Ok(Recording { requests: expansion.requests, block_tokens: BLOCK_TOKENS })
    }
}

/// How a conversation is started: by the row at `position`, and `after` the request with this index.
struct Start {
    position: Position,
    after: Option<usize>,
    history: Vec<Value>,
    depth: usize,
}

/// The requests of all the conversations, each with its whole prompt.
struct Expansion<'a> {
    rows: BTreeMap<&'a str, &'a (Position, Conversation)>,
    requests: Vec<RecordedRequest>,
    bytes: usize,
    session: String,
}

impl Expansion<'_> {
    /// Adds a conversation and its children. Returns the index of its last request.
    fn add(
        &mut self,
        name: &str,
        Start { position, mut after, mut history, depth }: Start,
    ) -> Result<Option<usize>> {
        if depth > MAX_DEPTH {
            let cause =
                format!("children are nested over {MAX_DEPTH} levels deep, or start each other in a circle");
            return Err(Invalid::new(cause, "Remove a fork or a spawn").at(position));
        }
        let &&(position, ref conversation) =
            self.rows.get(name).ok_or_else(|| unknown_request(name, position))?;
        let child =
            |after: Option<usize>, history: Vec<Value>| Start { position, after, history, depth: depth + 1 };
        let (agent, started_after, mut joins) = (self.requests.len().to_string(), after, Vec::new());
        for (nth, turn) in conversation.turns.iter().enumerate() {
            let asked = lengths(1, turn.max_tokens.unwrap_or(DEFAULT_OUTPUT_TOKENS))
                .map_err(|invalid| invalid.at(position))?;
            history.extend(turn.messages.iter().cloned());
            let joined = joins.iter().filter(|&&(join_at, _)| join_at == nth).map(|&(_, last)| last);
            let seconds = turn.delay.unwrap_or(0.0) / 1e3;
            let request = RecordedRequest {
                session: Some(self.session.clone()),
                agent: agent.clone(),
                waits: after.into_iter().chain(joined).map(|on| Wait::after(on, seconds)).collect(),
                prompt: Some(self.prompt(position, &history, turn, asked)?),
                ..RecordedRequest::new(position, 0.0, asked)
            };
            after = Some(self.requests.len());
            self.requests.push(request);
            history.push(prompt::message("assistant", REPLY_WORD.repeat(asked.output_tokens as usize)));
            for name in turn.forked() {
                self.add(name, child(after, history.clone()))?;
            }
            for (name, join_at) in turn.spawned() {
                joins.extend(
                    self.add(name, child(after, Vec::new()))?.map(|last| (join_at.unwrap_or(nth + 1), last)),
                );
            }
        }
        for name in &conversation.pre_session_spawns {
            self.add(name, child(started_after, Vec::new()))?;
        }
        Ok(after)
    }

    /// A turn as a dataset's row.
    fn prompt(&mut self, position: Position, history: &[Value], turn: &DagTurn, asked: Turn) -> Result<Row> {
        let mut fields = turn.settings.clone();
        fields
            .extend([("messages".into(), history.into()), ("max_tokens".into(), asked.output_tokens.into())]);
        let row = Value::from(fields);
        self.bytes += size_of::<RecordedRequest>() + row.to_string().len();
        if self.bytes > MAX_EXPANDED_BYTES {
            return Err(Invalid::new(
                "the prompts come to over 256 MiB with their histories",
                "Use a part of it",
            )
            .at(position));
        }
        Row::of(position, row)
    }
}
