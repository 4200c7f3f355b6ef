//! Counts of what the checks found in the text of replies.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::stats::ratio;
use crate::log::check::{Check, Defect, Grade};
use crate::log::record::Record;

/// The most canaries whose depths a run keeps, and the most digests.
const MAX_KEPT: usize = 20_000;

/// What the checks found in some replies, as counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize, JsonSchema)]
pub struct Quality {
    /// The replies whose text was checked.
    pub checked: u64,
    /// The checked replies that were empty, one short piece repeated, or broken characters.
    pub degenerate: u64,
    /// The replies that were found right or wrong by an answer or a schema.
    pub graded: u64,
    /// The graded replies that were right.
    pub correct: u64,
    /// The replies that reached their limit on tokens before an answer. They do not count as graded.
    pub out_of_tokens: u64,
    /// The replies that held the code of another request's canary.
    pub leaked: u64,
    /// The words that were spoken in the audio whose text is known.
    pub spoken_words: u64,
    /// The words that the transcripts of that audio replaced, added or left out.
    pub word_errors: u64,
}

impl Quality {
    /// The number of graded replies that were not correct.
    pub fn wrong(self) -> u64 {
        self.graded - self.correct
    }

    /// Counts `checks`. Returns `None` if there are none.
    pub fn of(checks: impl IntoIterator<Item = Check>) -> Option<Self> {
        let mut quality = Self::default();
        checks.into_iter().for_each(|check| quality.add(check));
        (quality.checked > 0).then_some(quality)
    }

    fn add(&mut self, check: Check) {
        self.checked += 1;
        self.degenerate += u64::from(check.degenerate.is_some());
        self.graded += u64::from(matches!(check.grade, Some(Grade::Correct | Grade::Wrong)));
        self.correct += u64::from(check.grade == Some(Grade::Correct));
        self.out_of_tokens += u64::from(check.grade == Some(Grade::OutOfTokens));
        self.leaked += u64::from(check.leaked);
        if let Some(words) = check.words {
            self.spoken_words += u64::from(words.spoken);
            self.word_errors += u64::from(words.errors);
        }
    }

    /// `word_errors / spoken_words`, which may be above 1.
    pub fn word_error_rate(self) -> Option<f64> {
        ratio(self.word_errors as f64, self.spoken_words as f64)
    }

    /// `correct / graded`.
    pub fn correct_share(self) -> Option<f64> {
        ratio(self.correct as f64, self.graded as f64)
    }

    /// `degenerate / checked`.
    pub fn degenerate_share(self) -> Option<f64> {
        ratio(self.degenerate as f64, self.checked as f64)
    }
}

/// One canary that was graded.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct GradedCanary {
    /// Where the code stood, in percent of the turn's text.
    pub depth: u8,
    /// About how many tokens of the prompt followed the code.
    pub tokens_after: u32,
    /// Whether the reply had the code.
    pub is_found: bool,
}

/// What the checks found in a whole run, including warm-ups and drains.
#[derive(Debug, Clone, PartialEq, Eq, Default, Serialize, Deserialize)]
pub struct Checks {
    /// The counts of all the checked replies.
    pub quality: Quality,
    /// The number of degenerate replies with each defect.
    pub defects: BTreeMap<Defect, u64>,
    /// The id of the first request whose reply leaked.
    pub first_leak: Option<u64>,
    /// The first canaries that were graded.
    pub canaries: Vec<GradedCanary>,
    /// The digest of the first reply to each prompt, by the prompt's digest.
    pub digests: BTreeMap<u64, u64>,
}

impl Checks {
    pub(super) fn add(&mut self, record: &Record) {
        let Some(check) = record.check else { return };
        self.quality.add(check);
        if let Some(defect) = check.degenerate {
            *self.defects.entry(defect).or_default() += 1;
        }
        self.first_leak = self.first_leak.or(check.leaked.then_some(record.id));
        if let (Some(depth @ ..=100), Some(grade @ (Grade::Correct | Grade::Wrong))) =
            (record.depth, check.grade)
            && self.canaries.len() < MAX_KEPT
        {
            let own_tokens = record.planned_input_tokens.saturating_sub(record.reusable_tokens);
            let tokens_after = (u64::from(own_tokens) * u64::from(100 - depth) / 100) as u32;
            self.canaries.push(GradedCanary { depth, tokens_after, is_found: grade == Grade::Correct });
        }
        if let Some(digests) = record.digests.filter(|_| self.digests.len() < MAX_KEPT) {
            self.digests.entry(digests.prompt).or_insert(digests.reply);
        }
    }
}
