//! The totals of one round of a batch.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::base::units::Time;
use crate::log::record::{Outcome, Record};

/// The earliest and the latest of some times, if there are any.
type Stretch = Option<(Time, Time)>;

/// The token counts and the times of one round of a batch.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct BatchTotals {
    /// The number of requests that succeeded.
    pub served: u64,
    /// The number of requests that failed.
    pub failed: u64,
    sends: Stretch,
    first_tokens: Stretch,
    last_token: Time,
    input_tokens: u64,
    output_tokens: u64,
    /// Some reply had no count of its prompt tokens.
    lacks_input: bool,
    /// Some reply had no count of its output tokens.
    lacks_output: bool,
    /// Some reply had no time for its first token.
    lacks_first: bool,
}

fn widen(stretch: &mut Stretch, at: Time) {
    *stretch = Some(stretch.map_or((at, at), |(first, last)| (first.min(at), last.max(at))));
}

fn seconds(from: Time, until: Time) -> f64 {
    until.saturating_sub(from).as_secs_f64()
}

impl BatchTotals {
    /// Adds a record of this round.
    pub fn add(&mut self, record: &Record) {
        self.failed += u64::from(record.outcome == Outcome::Error);
        let Some(sent) = record.sent.filter(|_| record.is_ok()) else { return };
        self.served += 1;
        widen(&mut self.sends, sent);
        widen(&mut self.first_tokens, record.first_token());
        self.last_token = self.last_token.max(record.last_token());
        self.input_tokens += u64::from(record.input_tokens.unwrap_or(0));
        self.output_tokens += u64::from(record.output_tokens.unwrap_or(0));
        self.lacks_input |= record.input_tokens.is_none();
        self.lacks_output |= record.output_tokens.is_none();
        self.lacks_first |= record.ttft.is_none();
    }

    /// The tokens of all the prompts, if every reply counted its own.
    pub fn input_tokens(&self) -> Option<f64> {
        (!self.lacks_input).then_some(self.input_tokens as f64)
    }

    /// All the output tokens, and the seconds from the submission to the last token.
    pub fn whole(&self) -> Option<(f64, f64)> {
        let (submitted, _) = self.sends.filter(|_| !self.lacks_output)?;
        Some((self.output_tokens as f64, seconds(submitted, self.last_token)))
    }

    /// All the prompt tokens, and the seconds from the submission until every reply had its first token.
    pub fn prefill(&self) -> Option<(f64, f64)> {
        let (_, last_first) = self.first_tokens.filter(|_| !self.lacks_first)?;
        Some((self.input_tokens()?, seconds(self.sends?.0, last_first)))
    }

    /// The tokens after each reply's first, and the seconds from the earliest first token to the last token.
    pub fn decode(&self) -> Option<(f64, f64)> {
        let (earliest, _) = self.first_tokens.filter(|_| !self.lacks_first && !self.lacks_output)?;
        let later = self.output_tokens.checked_sub(self.served).filter(|&later| later > 0)?;
        Some((later as f64, seconds(earliest, self.last_token)))
    }

    /// The time from writing the first request to writing the last.
    pub fn submission(&self) -> Duration {
        self.sends.map_or(Duration::ZERO, |(first, last)| last - first)
    }
}
