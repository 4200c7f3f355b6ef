//! The latencies of a step's successes, grouped by turn, by length or by the pause before them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::stats::{Distribution, ratio};
use crate::plan::metric::Metric;
use crate::summary::{Row, Sample, Samples, samples};

/// This turn and all later ones form a single slice.
const LAST_TURN_SLICE: u32 = 15;
/// The pauses, in milliseconds, at which a new slice begins. Hosted caches keep a prompt for 5 minutes or an hour.
const PAUSE_EDGES_MS: [u32; 9] = [100, 300, 1000, 3000, 10_000, 30_000, 100_000, 300_000, 3_600_000];
/// The number of slices of equal width into which a narrow range of lengths is divided.
const EVEN_SLICES: u32 = 6;
/// If the longest length is this many times the shortest, the slices end at powers of two.
const WIDE_RANGE_FACTOR: u32 = 16;

/// The figure by which successes are grouped into slices.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SliceBy {
    /// The turn within the conversation.
    Turn,
    /// The length of the prompt.
    InputTokens,
    /// The length of the reply.
    OutputTokens,
    /// The milliseconds since the conversation's last reply.
    Pause,
}

/// The successes whose turn, length or pause lies from `low` to `high`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Slice {
    /// The lowest turn, length or pause in the slice.
    pub low: u32,
    /// The highest turn, length or pause in the slice.
    pub high: u32,
    /// The number of successes in the slice.
    pub requests: u64,
    /// The latencies of those successes.
    #[serde(flatten)]
    pub latencies: Latencies,
}

/// The main latencies of some of a step's successes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Latencies {
    /// The time to the first token.
    pub ttft_ms: Option<Distribution>,
    /// The time per output token.
    pub tpot_ms: Option<Distribution>,
    /// The time to the first audio of speech.
    pub ttfa_ms: Option<Distribution>,
    /// The end-to-end latency.
    pub e2el_ms: Option<Distribution>,
    /// The share of prompt tokens that the server says it had cached.
    pub cache_hit_rate: Option<f64>,
    /// The hit rate of a cache that forgets nothing.
    pub best_cache_hit_rate: Option<f64>,
}

impl Latencies {
    pub(crate) fn of(successes: impl Samples) -> Self {
        let of =
            |metric: Metric| Distribution::of(successes.clone().filter_map(|sample| sample.figure(metric)));
        Self {
            ttft_ms: of(Metric::Ttft),
            tpot_ms: of(Metric::Tpot),
            ttfa_ms: of(Metric::Ttfa),
            e2el_ms: of(Metric::E2el),
            cache_hit_rate: cache_hit_rate(successes.clone()),
            best_cache_hit_rate: best_cache_hit_rate(successes),
        }
    }
}

impl SliceBy {
    /// The value by which a sample is grouped.
    pub fn of(self, sample: &Sample) -> Option<u32> {
        match self {
            Self::Turn => Some(sample.turn),
            Self::InputTokens => sample.input_tokens,
            Self::OutputTokens => sample.reply_length(),
            Self::Pause => sample.pause?.as_millis().try_into().ok(),
        }
    }

    /// Groups `rows` in rising order, and gives each group with its lowest and highest value. No group is empty.
    pub fn groups<'a>(self, rows: impl Iterator<Item = Row<'a>> + Clone) -> Vec<((u32, u32), Vec<Row<'a>>)> {
        let valued = || rows.clone().filter_map(|row| Some((self.of(&row.sample())?, row)));
        let (least, most) =
            valued().fold((u32::MAX, 0), |(least, most), (value, _)| (least.min(value), most.max(value)));
        let group_of = |value: u32| match self {
            Self::Turn => value.min(LAST_TURN_SLICE),
            Self::Pause => PAUSE_EDGES_MS.partition_point(|&edge| edge <= value) as u32,
            _ if are_alike(least, most) => 0,
            _ if most / least.max(1) >= WIDE_RANGE_FACTOR => value.max(1).ilog2(),
            _ => (u64::from(value - least) * u64::from(EVEN_SLICES) / (u64::from(most - least) + 1)) as u32,
        };
        let mut groups = vec![((u32::MAX, 0), Vec::new()); u32::BITS as usize];
        for (value, row) in valued() {
            let ((low, high), members) = &mut groups[group_of(value) as usize];
            (*low, *high) = (value.min(*low), value.max(*high));
            members.push(row);
        }
        groups.retain(|group| !group.1.is_empty());
        groups
    }

    pub(crate) fn slices<'a>(self, successes: impl Iterator<Item = Row<'a>> + Clone) -> Vec<Slice> {
        let slice = |((low, high), members): ((u32, u32), Vec<Row<'_>>)| Slice {
            low,
            high,
            requests: members.len() as u64,
            latencies: Latencies::of(samples(&members)),
        };
        self.groups(successes).into_iter().map(slice).collect()
    }
}

/// Lengths that differ by at most 5% form a single slice.
fn are_alike(least: u32, most: u32) -> bool {
    most - least <= most / 20
}

/// The share of prompt tokens that were cached, among the successes whose server reported that.
pub fn cache_hit_rate(successes: impl Samples) -> Option<f64> {
    share_of_prompts(successes.filter_map(|sample| sample.cached_tokens.zip(sample.input_tokens)))
}

/// The share of prompt tokens that an earlier request had too. Returns `None` unless that is known for every success.
pub fn best_cache_hit_rate(successes: impl Samples) -> Option<f64> {
    let new_and_all = successes.map(|sample| sample.new_tokens.zip(sample.input_tokens));
    let is_known = new_and_all.clone().all(|tokens| tokens.is_some());
    share_of_prompts(new_and_all.flatten()).filter(|_| is_known).map(|new| 1.0 - new)
}

/// The sum of the first counts, divided by the sum of the prompts' lengths.
fn share_of_prompts(counts: impl Iterator<Item = (u32, u32)>) -> Option<f64> {
    let (part, all) =
        counts.fold((0.0, 0.0), |sums, (part, all)| (sums.0 + f64::from(part), sums.1 + f64::from(all)));
    ratio(part, all)
}
