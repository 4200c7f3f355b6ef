//! How a run's successful replies differed from what was asked for, and from a smooth stream.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::setup::{ClassSetup, MAX_TEMPLATE_TOKENS};
use crate::base::stats::ratio;
use crate::load::workload::SALT_WORDS;
use crate::log::check::RequestKind;
use crate::log::record::{AT_ONCE, Record, TokenSource};
use crate::log::timing::LateReads;

/// A canary's code and question may take this many tokens fewer than the words that they replace.
const CANARY_SLACK_TOKENS: u32 = 16;

/// Two token totals over some replies: the tokens that they were expected to have, and the tokens that they had.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
pub struct Sums {
    /// The number of replies.
    pub replies: u64,
    /// The tokens that were expected.
    pub expected: u64,
    /// The tokens that were found.
    pub found: u64,
}

impl Sums {
    /// `found / expected`.
    pub fn ratio(self) -> Option<f64> {
        ratio(self.found as f64, self.expected as f64)
    }

    /// The mean tokens of a reply: first as expected, and then as found.
    pub fn means(self) -> [f64; 2] {
        [self.expected, self.found].map(|sum| sum as f64 / self.replies as f64)
    }

    pub(super) fn add(&mut self, expected: u32, found: u32) {
        self.replies += 1;
        self.expected += u64::from(expected);
        self.found += u64::from(found);
    }
}

/// Totals over all the successes of a run.
#[derive(Debug, Clone, PartialEq, Eq, Default, Serialize, Deserialize)]
pub struct Replies {
    /// The number of successes.
    pub count: u64,
    /// The replies whose length is known: the length that was asked for, and the length that came.
    pub lengths: Sums,
    /// The part of `lengths` that was shorter than asked for.
    pub short: Sums,
    /// The number of short replies that the server said it had cut at a limit.
    pub short_at_a_limit: u64,
    /// The part of `lengths` that was longer than asked for.
    pub long: Sums,
    /// The replies for which the server counted fewer prompt tokens than were sent.
    pub cut_prompts: Sums,
    /// The prompt tokens that were meant to be new to the server, and how many of them it had cached.
    pub cache: Sums,
    /// The prompt tokens that were meant to be shared, and were not cached. A request that overtakes the first one
    /// with the same prefix counts both here and as an unexpected hit, so the two cancel out.
    pub cache_misses: u64,
    /// Some prompt began with more of an earlier prompt than its salt.
    pub shares_prompts: bool,
    /// The streams whose tokens the server counted: their chunks as `expected`, and their tokens as `found`.
    pub chunks: Sums,
    /// The number of streams that were long enough to show buffering.
    pub long_streams: u64,
    /// The number of streams that showed buffering.
    pub buffered: u64,
    /// The number of replies that had output but no chunk.
    pub whole: u64,
    /// The number of replies that were all reasoning, whether streamed or hidden.
    pub unanswered: u64,
    /// The number of replies whose tokens neither the server nor a tokenizer counted.
    pub uncounted: u64,
    /// The number of requests that were written twice.
    pub resent: u64,
    /// The number of replies in which the generator read some chunks too late to time them.
    pub read_late: u64,
    /// The worst lateness of any such read.
    pub longest_read_lag: Duration,
    /// The number of replies whose first chunk was read so late that it was given the second chunk's time.
    pub first_read_late: u64,
}

impl Replies {
    /// `some` as a share of all the successes.
    pub fn share(&self, some: u64) -> Option<f64> {
        ratio(some as f64, self.count as f64)
    }

    pub(super) fn add(&mut self, success: &Record, class: &ClassSetup) {
        self.count += 1;
        self.resent += u64::from(success.resent);
        self.uncounted += u64::from(success.token_source.is_none_or(|source| source == TokenSource::Chunks));
        // These replies are meant to end before their limit.
        let ends_by_itself = class.is_graded || success.kind == RequestKind::Canary;
        self.add_length(success, ends_by_itself);
        self.shares_prompts |= success.reusable_tokens > SALT_WORDS;
        self.add_prompt(success, !class.has_data || success.kind == RequestKind::Canary);
        self.add_stream(success);
    }

    fn add_length(&mut self, record: &Record, ends_by_itself: bool) {
        let is_counted = record.has_usage();
        let is_at_a_limit = record.is_at_a_limit();
        // A chunk may hold several tokens, so few chunks prove a short reply only if the model chose to stop.
        let Some(tokens) = record.output_tokens.filter(|_| is_counted || is_at_a_limit == Some(false)) else {
            return;
        };
        if ends_by_itself && tokens <= record.max_tokens {
            return;
        }
        self.lengths.add(record.max_tokens, tokens);
        if tokens < record.max_tokens {
            self.short.add(record.max_tokens, tokens);
            self.short_at_a_limit += u64::from(is_at_a_limit == Some(true));
        } else if tokens > record.max_tokens {
            self.long.add(record.max_tokens, tokens);
        }
    }

    fn add_prompt(&mut self, record: &Record, has_known_lengths: bool) {
        let (planned, Some(counted)) = (record.planned_input_tokens, record.input_tokens) else { return };
        // A synthetic prompt is as long as planned, to within 2 tokens and 2%. A file's text may be as little as half
        // as long, and so may earlier replies once they are sent back as text.
        let is_exact = has_known_lengths && record.turn == 0;
        let slack = if record.kind == RequestKind::Canary { CANARY_SLACK_TOKENS } else { 2 };
        if counted < planned.saturating_sub(slack + planned / if is_exact { 50 } else { 2 }) {
            self.cut_prompts.add(planned, counted);
        }
        if let Some(cached) =
            record.cached_tokens.filter(|_| record.turn == 0 && record.kind != RequestKind::Reference)
        {
            let (template, reusable) = match has_known_lengths {
                true => (counted.saturating_sub(planned).min(MAX_TEMPLATE_TOKENS), record.reusable_tokens),
                false => {
                    let share = ratio(record.reusable_tokens.into(), planned.into()).unwrap_or(0.0);
                    (MAX_TEMPLATE_TOKENS, (share * f64::from(counted)) as u32)
                }
            };
            // By chance, a word or two after the shared part may equal those of an earlier prompt.
            let shared = template.saturating_add(reusable.max(SALT_WORDS)).saturating_add(2);
            self.cache.add(counted.saturating_sub(shared), cached.min(counted).saturating_sub(shared));
            self.cache_misses += u64::from(reusable.saturating_sub(cached.max(SALT_WORDS)));
        }
    }

    fn add_stream(&mut self, record: &Record) {
        let shown =
            record.output_tokens.map(|tokens| tokens.saturating_sub(record.reasoning_tokens.unwrap_or(0)));
        let was_all_hidden = record.reasoning_tokens > Some(0) && shown.is_some_and(|tokens| tokens <= 1);
        self.unanswered += u64::from(record.answer.is_none() && (record.chunks > 0 || was_all_hidden));
        if record.chunks == 0 {
            // A stream may have nothing to show: hidden reasoning, or an end-of-text token alone.
            self.whole += u64::from(record.ttft.is_none() && shown.is_none_or(|tokens| tokens > 1));
        } else if let Some(shown) = shown.filter(|_| record.has_usage()) {
            // Reasoning may be hidden or summarised, so if there is any, only the answer's chunks are compared with
            // its tokens.
            let chunks =
                if record.reasoning_tokens > Some(0) { answer_chunks(record) } else { record.chunks };
            self.chunks.add(chunks, if chunks == 0 { 0 } else { shown.max(chunks) });
        }
        if !record.read_lag.is_zero() {
            self.read_late += 1;
            self.first_read_late += u64::from(
                record.gaps.first().is_some_and(Duration::is_zero) && record.lag > LateReads::TOLERANCE,
            );
            self.longest_read_lag = self.longest_read_lag.max(record.read_lag);
        } else if let Some(is_buffered) = record.is_buffered() {
            self.long_streams += 1;
            self.buffered += u64::from(is_buffered);
        }
    }
}

/// The number of chunks from the first answer on. Adding `AT_ONCE` allows for the rounding of the gaps.
fn answer_chunks(record: &Record) -> u32 {
    let Some((sent, answer)) = record.sent.zip(record.answer) else { return 0 };
    record.chunk_times().filter(|&at| at + AT_ONCE >= sent + answer).count() as u32
}
