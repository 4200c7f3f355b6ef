//! The server's counts of tokens, under all the names that servers give them.

use loadline_shared::timing::Usage;
use serde::Deserialize;

use crate::json::Any;

/// As the server said them. APIs differ in what each includes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Counts {
    pub usage: Usage,
    pub written_to_cache: Option<u32>,
    pub total: Option<u32>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Wire<'a> {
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

/// A server may send zeros under one name beside its count under another.
fn most<'a>(names: impl IntoIterator<Item = Any<'a>>) -> Option<u32> {
    names.into_iter().filter_map(Any::count).max()
}

impl Counts {
    /// From a `usage` object.
    pub fn of(usage: Any<'_>) -> Self {
        let Some(top) = usage.read::<Wire<'_>>() else { return Self::default() };
        let details = [
            top.prompt_tokens_details,
            top.input_tokens_details,
            top.completion_tokens_details,
            top.output_tokens_details,
        ];
        let details: Vec<Wire<'_>> = details.into_iter().filter_map(Any::read).collect();
        let places = || details.iter().chain([&top]);
        let usage = Usage {
            input: most([top.prompt_tokens, top.input_tokens]),
            output: most([top.completion_tokens, top.output_tokens]),
            reasoning: most(places().flat_map(|place| [place.reasoning_tokens, place.thinking_tokens])),
            cached: most(places().flat_map(|place| {
                [place.cached_tokens, place.prompt_cache_hit_tokens, place.cache_read_input_tokens]
            })),
        };
        Self {
            usage,
            written_to_cache: top.cache_creation_input_tokens.count(),
            total: top.total_tokens.count(),
        }
    }

    /// Counts are running totals, so each replaces the one before. A zero is a placeholder, which
    /// replaces nothing, unless the input has just moved to the cache's count.
    pub fn then(self, later: Self) -> Self {
        let next = |earlier: Option<u32>, later: Option<u32>| later.filter(|&n| n > 0).or(earlier).or(later);
        let (old, new) = (self.usage, later.usage);
        let usage = Usage {
            input: if new.cached > old.cached.or(Some(0)) {
                new.input.or(old.input)
            } else {
                next(old.input, new.input)
            },
            output: next(old.output, new.output),
            reasoning: next(old.reasoning, new.reasoning),
            cached: next(old.cached, new.cached),
        };
        Self {
            usage,
            written_to_cache: next(self.written_to_cache, later.written_to_cache),
            total: next(self.total, later.total),
        }
    }
}
