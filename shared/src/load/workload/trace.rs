//! Recorded traffic: when each request arrived, its lengths, and which of its text other requests share.

use std::collections::HashMap;
use std::time::Duration;

use super::{Dependency, History, Turn};
use crate::plan::{Class, WaitTime};

/// The tokens in a block of Mooncake's traces. Other traces are taken to have the same unless they say otherwise.
pub const BLOCK_TOKENS: u32 = 512;

/// One request of a trace.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TraceEntry {
    /// The time after the trace's first request.
    pub at: Duration,
    /// The lengths of the prompt and the reply.
    pub asked: Turn,
    /// The index of the request's class in the plan, if the trace names one.
    pub class: Option<u8>,
    /// The ids of the first blocks of the prompt. Equal ids stand for equal text.
    pub blocks: Box<[u64]>,
    /// The request's place in its session, if the trace has sessions.
    pub link: Option<Box<SessionLink>>,
}

/// What ties an entry of a trace to the others of its session.
#[derive(Debug, Clone, PartialEq, Eq, Default)]
pub struct SessionLink {
    /// The same number for all the entries of a session.
    pub session: u64,
    /// The agent that sent the request. 0 is the main agent.
    pub agent: u32,
    /// What the request waits for. Only a session's first entry waits for nothing, and an entry waits only for those
    /// of its session that come before it in the trace.
    pub dependencies: Vec<Dependency>,
    /// The request carries tool results.
    pub is_tool_result: bool,
    /// Whether the entry gives its whole prompt, or only what it adds to the entry before it and the reply.
    pub history: History,
    /// If the entry has its own text, the tokens at its start that the entries which it waits for had too.
    pub repeated_tokens: u32,
}

impl SessionLink {
    /// The class's own wait before such a request, which replaces the recorded one. A sub-agent never waits for a person.
    pub(super) fn chosen_wait(&self, class: &Class) -> Option<WaitTime> {
        if self.is_tool_result || self.agent > 0 { class.tool_time } else { class.think }
    }

    /// The recorded wait after the last thing that the request depends on.
    pub(super) fn recorded_wait(&self) -> Duration {
        self.dependencies.iter().map(|dependency| dependency.delay).min().unwrap_or_default()
    }
}

/// The requests of a trace, in order of time. There is at least one.
#[derive(Debug)]
pub struct Trace {
    entries: Vec<TraceEntry>,
    /// For each entry, the number of tokens at the start of its prompt that an earlier entry also had.
    reusable: Vec<u32>,
    block_tokens: u32,
    /// The indexes of each session's entries, in the order of the sessions' starts. It is empty if no entry has a link.
    sessions: Vec<Vec<usize>>,
}

impl Trace {
    /// Makes a trace with blocks of [`BLOCK_TOKENS`]. Returns `None` if there are no entries.
    pub fn new(entries: Vec<TraceEntry>) -> Option<Self> {
        Self::with_block_size(entries, BLOCK_TOKENS)
    }

    /// Sorts the entries by time, keeping the order of equal times. Returns `None` if there are no entries.
    pub fn with_block_size(mut entries: Vec<TraceEntry>, block_tokens: u32) -> Option<Self> {
        entries.sort_by_key(|entry| entry.at);
        let first = entries.first()?.at;
        entries.iter_mut().for_each(|entry| entry.at -= first);
        let mut seen = HashMap::new();
        let reusable = entries.iter().map(|entry| reusable(entry, block_tokens, &mut seen)).collect();
        let (mut sessions, mut places) = (Vec::<Vec<usize>>::new(), HashMap::new());
        if entries.iter().any(|entry| entry.link.is_some()) {
            for (index, entry) in entries.iter().enumerate() {
                let place = match &entry.link {
                    Some(link) => *places.entry(link.session).or_insert(sessions.len()),
                    None => sessions.len(),
                };
                sessions.resize(sessions.len().max(place + 1), Vec::new());
                sessions[place].push(index);
            }
        }
        Some(Self { entries, reusable, block_tokens, sessions })
    }

    /// Whether any request waits for another.
    pub fn has_sessions(&self) -> bool {
        self.session_count() < self.entries.len()
    }

    /// The number of sessions. A request that stands alone counts as one.
    pub fn session_count(&self) -> usize {
        if self.sessions.is_empty() { self.entries.len() } else { self.sessions.len() }
    }

    /// The index of the entry that is this `turn` of a `session`.
    pub(super) fn entry_of(&self, session: usize, turn: u32) -> usize {
        self.sessions.get(session).map_or(session, |entries| entries[turn as usize])
    }

    /// The number of a session's turns that lie among the trace's first `entries`.
    pub(super) fn turns_within(&self, session: usize, entries: u64) -> u32 {
        match self.sessions.get(session) {
            Some(all) => all.partition_point(|&entry| (entry as u64) < entries) as u32,
            None => u32::from(session < self.session_count() && (session as u64) < entries),
        }
    }

    /// The number of sessions that begin among the trace's first `entries`.
    pub(super) fn sessions_within(&self, entries: u64) -> u64 {
        self.sessions.partition_point(|session| (session[0] as u64) < entries) as u64
    }

    /// The lengths of each entry's whole prompt and of its reply, if every reply is as long as the recorded one.
    pub fn whole_lengths(&self) -> Vec<Turn> {
        let mut lengths: Vec<Turn> = self.entries.iter().map(|entry| entry.asked).collect();
        for &[before, entry] in self.sessions.iter().flat_map(|session| session.array_windows()) {
            if self.entries[entry].link.as_ref().is_some_and(|link| link.history == History::Live) {
                let history = u32::try_from(lengths[before].tokens()).unwrap_or(u32::MAX);
                lengths[entry].input_tokens = lengths[entry].input_tokens.saturating_add(history);
            }
        }
        lengths
    }

    /// The number of tokens that each of an entry's blocks stands for.
    pub fn block_tokens(&self) -> u32 {
        self.block_tokens
    }

    /// The requests, in order of time.
    pub fn entries(&self) -> &[TraceEntry] {
        &self.entries
    }

    pub(super) fn reusable(&self, entry: usize) -> u32 {
        self.reusable[entry]
    }

    pub(super) fn due(&self, entry: usize, speed: f64) -> Option<Duration> {
        let seconds = self.entries.get(entry)?.at.as_secs_f64() / speed;
        Some(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
    }
}

/// The number of tokens at the start of the entry's prompt that earlier entries had. `seen` holds the greatest length
/// of each block so far, keyed by the id of the block before it and its own.
fn reusable(entry: &TraceEntry, block_tokens: u32, seen: &mut HashMap<(Option<u64>, u64), u32>) -> u32 {
    let (mut start, mut reusable, mut before) = (0, 0, None);
    for &block in &entry.blocks {
        let tokens = entry.asked.input_tokens.saturating_sub(start).min(block_tokens);
        let longest = seen.entry((before.replace(block), block)).or_default();
        if reusable == start {
            reusable += tokens.min(*longest);
        }
        *longest = tokens.max(*longest);
        start += tokens;
    }
    reusable.max(entry.link.as_ref().map_or(0, |link| link.repeated_tokens))
}
