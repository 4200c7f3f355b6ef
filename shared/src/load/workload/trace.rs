//! Recorded traffic: when each request arrived, its lengths, and which of its text other requests share.

use std::collections::HashMap;
use std::time::Duration;

use super::{Mix, Replay, Turn};
use crate::base::format::number;
use crate::base::text::Invalid;
use crate::base::units::Span;
use crate::plan::Plan;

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
}

/// The requests of a trace, in order of time. There is at least one.
#[derive(Debug)]
pub struct Trace {
    entries: Vec<TraceEntry>,
    /// For each entry, the number of tokens at the start of its prompt that an earlier entry also had.
    reusable: Vec<u32>,
    block_tokens: u32,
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
        Some(Self { entries, reusable, block_tokens })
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

    /// Puts the trace's lengths and steps into `mix`.
    pub(super) fn describe(&self, plan: &Plan, mix: &mut Mix) -> Result<(), Invalid> {
        let asked = || self.entries.iter().map(|entry| entry.asked);
        let mean =
            |of: fn(Turn) -> u32| asked().map(of).map(f64::from).sum::<f64>() / self.entries.len() as f64;
        let (input, output) = (mean(|turn| turn.input_tokens), mean(|turn| turn.output_tokens));
        for (class, nth) in mix.classes.iter_mut().zip(0..) {
            let of_class = self.entries.iter().filter(|entry| entry.class.is_none_or(|named| named == nth));
            class.longest = of_class.map(|entry| entry.asked.tokens()).max().unwrap_or(0);
            (class.input_tokens, class.output_tokens) = (input, output);
        }
        let replays = plan.kind.speeds().into_iter().map(|speed| self.replay(plan, speed));
        mix.replays = replays.collect::<Result<_, _>>()?;
        Ok(())
    }

    fn replay(&self, Plan { kind, limits, .. }: &Plan, speed: f64) -> Result<Replay, Invalid> {
        let timing = kind.timing();
        let warmup = timing.warmup.unwrap_or_default();
        let longest = timing.duration().unwrap_or(Duration::MAX);
        let after_warmup =
            (0..).map_while(|entry| self.due(entry, speed)).filter_map(|due| due.checked_sub(warmup));
        let within = after_warmup.take(timing.requests().map_or(usize::MAX, |most| most.get() as usize));
        let (requests, last) =
            within.take_while(|&due| due < longest).fold((0, Duration::ZERO), |(n, _), due| (n + 1, due));
        let goes_on = self.due(self.entries.len() - 1, speed) >= Some(longest.saturating_add(warmup));
        let replay = Replay { speed, warmup, requests, length: if goes_on { longest } else { last } };
        let refusal = |what: String, remedy: &str| {
            Err(Invalid::new(format!("at speed {speed} the trace {what}"), remedy))
        };
        if requests == 0 {
            refusal(
                "has no request in the time that is measured".into(),
                "Shorten --warmup, or lengthen --duration",
            )
        } else if replay.length > Span::MAX {
            refusal(
                "lasts over 30 days".into(),
                "Raise --speed, or replay its start with --duration or --requests",
            )
        } else if replay.rate() > limits.rate_cap() {
            let what = format!("averages more than the rate limit of {} req/s", number(limits.rate_cap()));
            refusal(what, "Lower --speed, or raise --max-rate")
        } else {
            Ok(replay)
        }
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
    reusable
}
