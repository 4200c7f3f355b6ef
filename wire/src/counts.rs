//! The server's counts of tokens, under all the names that servers give them.

use loadline_shared::log::timing::Usage;
use loadline_shared::plan::length::Length;
use serde::Deserialize;

use crate::json::Any;

/// Token counts as the server gave them. APIs differ in what each count includes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Counts {
    pub usage: Usage,
    pub written_to_cache: Option<u32>,
    pub total: Option<u32>,
}

/// A `usage` object, or one of the objects of details within it.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct UsageFields<'a> {
    prompt_tokens: Any<'a>,
    input_tokens: Any<'a>,
    completion_tokens: Any<'a>,
    output_tokens: Any<'a>,
    total_tokens: Any<'a>,
    prompt_tokens_details: Any<'a>,
    input_tokens_details: Any<'a>,
    completion_tokens_details: Any<'a>,
    output_tokens_details: Any<'a>,
    cached_tokens: Any<'a>,
    prompt_cache_hit_tokens: Any<'a>,
    cache_read_input_tokens: Any<'a>,
    cache_creation_input_tokens: Any<'a>,
    reasoning_tokens: Any<'a>,
    thinking_tokens: Any<'a>,
}

/// The largest of the counts. A server may send zero under one name and the real count under another.
fn largest<'a>(names: impl IntoIterator<Item = Any<'a>>) -> Option<u32> {
    names.into_iter().filter_map(Any::count).max()
}

impl Counts {
    /// Reads a `usage` object.
    pub fn of(usage: Any<'_>) -> Self {
        let Some(top) = usage.read::<UsageFields<'_>>() else { return Self::default() };
        let details = [
            top.prompt_tokens_details,
            top.input_tokens_details,
            top.completion_tokens_details,
            top.output_tokens_details,
        ];
        let details: Vec<UsageFields<'_>> = details.into_iter().filter_map(Any::read).collect();
        let places = || details.iter().chain([&top]);
        let usage = Usage {
            input: largest([top.prompt_tokens, top.input_tokens]),
            output: largest([top.completion_tokens, top.output_tokens]),
            reasoning: largest(places().flat_map(|place| [place.reasoning_tokens, place.thinking_tokens])),
            cached: largest(places().flat_map(|place| {
                [place.cached_tokens, place.prompt_cache_hit_tokens, place.cache_read_input_tokens]
            })),
        };
        Self {
            usage,
            written_to_cache: top.cache_creation_input_tokens.count(),
            total: top.total_tokens.count(),
        }
    }

    /// The counts of a reply that has no output tokens, so that its total is its input.
    pub fn of_input_alone(self) -> Usage {
        Usage { input: self.usage.input.or(self.total), cached: self.usage.cached, ..Usage::default() }
    }

    /// Combines these counts with later ones. Counts are running totals, so each replaces the one before. A zero is a
    /// placeholder and replaces nothing, unless the prompt's tokens have moved between the input and the cache.
    pub fn then(self, later: Self) -> Self {
        let next = |earlier: Option<u32>, later: Option<u32>| later.filter(|&n| n > 0).or(earlier).or(later);
        let (old, new) = (self.prompt_parts(), later.prompt_parts());
        let stated = [0, 1, 2].map(|part| new[part].or(old[part]));
        let sum = |parts: [Option<u32>; 3]| parts.into_iter().flatten().map(u64::from).sum::<u64>();
        let has_cache_grown = [1, 2].into_iter().any(|part| new[part] > old[part].or(Some(0)));
        let [input, cached, written_to_cache] = match has_cache_grown || sum(stated) >= sum(old) {
            true => stated,
            false => [0, 1, 2].map(|part| next(old[part], new[part])),
        };
        let usage = Usage {
            input,
            output: next(self.usage.output, later.usage.output),
            reasoning: next(self.usage.reasoning, later.usage.reasoning),
            cached,
        };
        Self { usage, written_to_cache, total: next(self.total, later.total) }
    }

    /// The input's count, the tokens read from the cache, and those written to it.
    fn prompt_parts(self) -> [Option<u32>; 3] {
        [self.usage.input, self.usage.cached, self.written_to_cache]
    }

    /// The usage with all reasoning included in the output. xAI counts reasoning beside the output, and Gemini only in
    /// the total. For both, reasoning = total − input − output.
    pub fn with_all_reasoning(self) -> Usage {
        let Self { usage, total, written_to_cache } = self;
        let input = usage.input.filter(|&input| input > 0);
        let Some(generated) = total.zip(input).and_then(|(total, input)| total.checked_sub(input)) else {
            return usage;
        };
        let surplus = generated.saturating_sub(usage.output.unwrap_or(0));
        let is_reasoning = match usage.reasoning {
            Some(reasoning @ 1..) => surplus == reasoning,
            // A gateway before the Messages API may count cached tokens beside the input.
            _ => {
                surplus > 0
                    && surplus != usage.cached.unwrap_or(0).saturating_add(written_to_cache.unwrap_or(0))
            }
        };
        if !is_reasoning || generated > Length::MAX {
            return usage;
        }
        // Without a count of the output, the total does not say how much of it was reasoning.
        let reasoning = usage.output.map(|_| surplus).or(usage.reasoning);
        Usage { output: Some(generated), reasoning, ..usage }
    }
}
