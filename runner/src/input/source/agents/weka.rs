//! Reads WEKA's traces of coding agents, in which each JSON object is one session.

use loadline_shared::base::draw::Key;
use serde::Deserialize;

use super::{BlockSize, Reader, RecordedRequest, Recording, lengths, parse, timeline};
use crate::input::source::row::{Position, Row};
use crate::input::source::{Notes, Result};

#[derive(Deserialize)]
struct Session {
    block_size: u32,
    hash_id_scope: Option<String>,
    requests: Vec<Item>,
}

/// A request, or a sub-agent with its requests. Times are in seconds, unless their names say otherwise.
#[derive(Deserialize)]
#[serde(tag = "type")]
enum Item {
    #[serde(rename = "n", alias = "s")]
    Request(Request),
    #[serde(rename = "subagent")]
    SubAgent { t: f64, duration_ms: Option<f64>, status: Option<String>, requests: Vec<Request> },
}

#[derive(Deserialize)]
struct Request {
    t: f64,
    r#in: u32,
    out: u32,
    #[serde(default)]
    hash_ids: Vec<u64>,
    api_time: Option<f64>,
    stop: Option<String>,
}

#[derive(Default)]
pub struct Weka {
    requests: Vec<RecordedRequest>,
    block_size: BlockSize,
    sessions: u64,
}

impl Weka {
    /// Adds the requests of one agent, whose times count from `origin`. `id_mask` sets the session's blocks apart.
    fn add_agent(
        &mut self,
        mut requests: Vec<Request>,
        origin: f64,
        (position, id_mask): (Position, u64),
    ) -> Result<Vec<(usize, f64)>> {
        requests.sort_by(|a, b| a.t.total_cmp(&b.t));
        let (mut agent, name, mut called_tools) = (Vec::new(), self.requests.len().to_string(), false);
        for Request { t, r#in, out, hash_ids, api_time, stop } in requests {
            agent.push((self.requests.len(), origin + t + api_time.unwrap_or(0.0)));
            self.requests.push(RecordedRequest {
                blocks: hash_ids.into_iter().map(|id| id ^ id_mask).collect(),
                session: Some(self.sessions.to_string()),
                agent: name.clone(),
                is_tool_result: std::mem::replace(&mut called_tools, stop.as_deref() == Some("tool_use")),
                ..RecordedRequest::new(position, origin + t, lengths(r#in, out)?)
            });
        }
        timeline::chain(&mut self.requests, &agent);
        Ok(agent)
    }
}

impl Reader for Weka {
    fn add(&mut self, row: Row, _: &mut Notes) -> Result<()> {
        let position = row.position;
        let Session { block_size, hash_id_scope, requests } = parse(row, "WEKA’s")?;
        self.block_size.set(block_size)?;
        self.sessions += 1;
        let is_global = hash_id_scope.as_deref() == Some("global");
        let id_mask = if is_global { 0 } else { Key::new(self.sessions).number() };
        let (mut own, mut children) = (Vec::new(), Vec::new());
        for item in requests {
            match item {
                Item::Request(request) => own.push(request),
                Item::SubAgent { t, duration_ms, status, requests } => {
                    let parent_began = own.last().map_or(0.0, |parent: &Request| parent.t);
                    let is_background = status.as_deref() == Some("async_launched");
                    let duration = duration_ms.filter(|_| !is_background).unwrap_or(0.0) / 1e3;
                    children.push((
                        origin_of_child(t, duration, parent_began, &requests),
                        requests,
                        is_background,
                    ));
                }
            }
        }
        let main = self.add_agent(own, 0.0, (position, id_mask))?;
        for (origin, requests, is_background) in children {
            let child = self.add_agent(requests, origin, (position, id_mask))?;
            timeline::attach(&mut self.requests, &main, &child, is_background);
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<Recording> {
        Ok(Recording { block_tokens: self.block_size.get(), requests: self.requests })
    }
}

/// The time from which a sub-agent's `requests` count theirs. Newer captures count from the start of the session.
/// The older ones count from the start of the sub-agent, and give the time of its end as its `t`.
fn origin_of_child(t: f64, duration: f64, parent_began: f64, requests: &[Request]) -> f64 {
    match requests.iter().all(|request| request.t + timeline::TOLERANCE_S >= t) {
        true => 0.0,
        false if t - duration >= parent_began => t - duration,
        false => t,
    }
}
