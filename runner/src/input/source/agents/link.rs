//! Puts recorded requests into sessions, in an order in which each request comes after all that it waits for.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::time::Duration;

use loadline_shared::base::text::Invalid;
use loadline_shared::base::units::Span;
use loadline_shared::load::workload::{Dependency, History, SessionLink, TraceEntry, Trigger, Turn};

use crate::input::source::Result;
use crate::input::source::row::{Position, Row};

/// A request of a trace, with what it waits for. Times are in seconds.
#[derive(Debug)]
pub struct RecordedRequest {
    pub position: Position,
    /// When the request was recorded. It decides when a session begins, and the order of the trace.
    pub at: f64,
    /// The request is never due before `at`, counted from the start of its session.
    pub keeps_its_time: bool,
    pub asked: Turn,
    pub blocks: Box<[u64]>,
    pub class: Option<u8>,
    /// The name of the session. Requests that wait for each other are in one session whatever their names.
    pub session: Option<String>,
    /// The name of the agent within the session.
    pub agent: String,
    pub waits: Vec<Wait>,
    pub is_tool_result: bool,
    pub history: History,
    /// The tokens at the start of the request's text that those which it waits for had too.
    pub repeated_tokens: u32,
    /// The request's text, if the trace has it in place of its lengths.
    pub prompt: Option<Row>,
}

/// One thing that a request waits for: a moment of the request at the index `on`, and `seconds` after it.
#[derive(Debug, Clone, Copy)]
pub struct Wait {
    pub on: usize,
    pub trigger: Trigger,
    pub seconds: f64,
}

impl Wait {
    /// A wait for the end of a request, and `seconds` after it.
    pub fn after(on: usize, seconds: f64) -> Self {
        Self { on, trigger: Trigger::End, seconds }
    }
}

impl RecordedRequest {
    /// A request that gives its whole prompt, and waits for nothing.
    pub fn new(position: Position, at: f64, asked: Turn) -> Self {
        Self {
            position,
            at,
            keeps_its_time: false,
            asked,
            blocks: Box::default(),
            class: None,
            session: None,
            agent: String::new(),
            waits: Vec::new(),
            is_tool_result: false,
            history: History::Included,
            repeated_tokens: 0,
            prompt: None,
        }
    }
}

/// A negative time is zero. One of over 60 days is cut to that, which is still too long to be replayed.
fn duration(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds.max(0.0)).unwrap_or(Duration::MAX).min(Span::MAX * 2)
}

/// What is known of a session while its entries are made.
struct Session {
    began: Duration,
    turns: u32,
    agents: HashMap<String, u32>,
}

/// The entries of the trace in order of time, each with the index of its request.
pub fn link(requests: &mut [RecordedRequest]) -> Result<Vec<(usize, TraceEntry)>> {
    let (order, session_of) = (order_of(requests)?, sessions_of(requests));
    let (mut sessions, mut turn_of) = (HashMap::<usize, Session>::new(), vec![0; requests.len()]);
    let earliest = requests.iter().map(|request| request.at).fold(f64::INFINITY, f64::min);
    let entry = |(at, index): (Duration, usize)| {
        let request = &mut requests[index];
        let session = sessions.entry(session_of[index]).or_insert_with(|| Session {
            began: at,
            turns: 0,
            agents: HashMap::new(),
        });
        let dependency = |wait: &Wait| Dependency {
            turn: turn_of[wait.on],
            trigger: wait.trigger,
            delay: duration(wait.seconds),
        };
        let mut dependencies: Vec<Dependency> = request.waits.iter().map(dependency).collect();
        if session.turns > 0 && (dependencies.is_empty() || request.keeps_its_time) {
            let delay = duration(request.at - earliest).saturating_sub(session.began);
            dependencies.push(Dependency { turn: 0, trigger: Trigger::Start, delay });
        }
        (turn_of[index], session.turns) = (session.turns, session.turns + 1);
        let new_agent = session.agents.len() as u32;
        let link = SessionLink {
            session: session_of[index] as u64,
            agent: *session.agents.entry(std::mem::take(&mut request.agent)).or_insert(new_agent),
            dependencies,
            is_tool_result: request.is_tool_result,
            history: request.history,
            repeated_tokens: request.repeated_tokens,
        };
        let blocks = std::mem::take(&mut request.blocks);
        (
            index,
            TraceEntry { at, asked: request.asked, class: request.class, blocks, link: Some(Box::new(link)) },
        )
    };
    Ok(order.into_iter().map(entry).collect())
}

/// The index of each request with its time from the start of the trace, in order. No request's time is before the
/// times of those that it waits for, plus its waits.
fn order_of(requests: &[RecordedRequest]) -> Result<Vec<(Duration, usize)>> {
    let earliest = requests.iter().map(|request| request.at).fold(f64::INFINITY, f64::min);
    let mut times: Vec<Duration> = requests.iter().map(|request| duration(request.at - earliest)).collect();
    let mut open: Vec<usize> = requests.iter().map(|request| request.waits.len()).collect();
    let mut followers = vec![Vec::new(); requests.len()];
    for (index, request) in requests.iter().enumerate() {
        request.waits.iter().for_each(|wait| followers[wait.on].push((index, duration(wait.seconds))));
    }
    let free = (0..requests.len()).filter(|&index| open[index] == 0);
    let mut ready: BinaryHeap<_> = free.map(|index| Reverse((times[index], index))).collect();
    let mut order = Vec::new();
    while let Some(Reverse((at, index))) = ready.pop() {
        order.push((at, index));
        for &(follower, wait) in &followers[index] {
            (times[follower], open[follower]) = (times[follower].max(at + wait), open[follower] - 1);
            ready.extend((open[follower] == 0).then_some(Reverse((times[follower], follower))));
        }
    }
    match open.iter().position(|&waits| waits > 0) {
        None => Ok(order),
        Some(stuck) => Err(Invalid::new(
            "the request could never be sent, because some requests wait for each other in a circle",
            "Remove one of those waits",
        )
        .at(requests[stuck].position)),
    }
}

/// For each request, the lowest index among the requests of its session.
fn sessions_of(requests: &[RecordedRequest]) -> Vec<usize> {
    fn root(parents: &mut [usize], mut index: usize) -> usize {
        while parents[index] != index {
            (parents[index], index) = (parents[parents[index]], parents[index]);
        }
        index
    }
    let (mut parents, mut first_of_name) = (Vec::from_iter(0..requests.len()), HashMap::new());
    for (index, request) in requests.iter().enumerate() {
        let namesake = request.session.as_ref().map(|name| *first_of_name.entry(name).or_insert(index));
        for other in request.waits.iter().map(|wait| wait.on).chain(namesake) {
            let (a, b) = (root(&mut parents, index), root(&mut parents, other));
            parents[a.max(b)] = a.min(b);
        }
    }
    (0..requests.len()).map(|index| root(&mut parents, index)).collect()
}
