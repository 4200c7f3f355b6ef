//! A reply as an in-process engine times it.

use std::time::Duration;

use serde::Deserialize;

use crate::base::units::{Span, Time};
use crate::log::record::{ErrorKind, Failure, Record};
use crate::log::timing::{Ending, Output, Timing};

/// The counts and times of one reply, as an in-process engine reports them.
#[derive(Debug, Clone, PartialEq, Deserialize)]
pub struct Timed {
    /// The tokens of the prompt.
    pub input_tokens: u32,
    /// The tokens that were generated.
    pub output_tokens: u32,
    /// The prompt tokens that the engine found in its cache, if it says.
    pub cached_tokens: Option<u32>,
    /// The seconds from the batch's submission to each token, or else only to the first token and the last.
    pub times: Vec<f64>,
}

impl Timed {
    /// Completes `record`, which holds what was known before the batch was `submitted`.
    pub fn complete(self, submitted: Time, record: Record) -> Record {
        let at = |&seconds: &f64| {
            submitted + Duration::try_from_secs_f64(seconds).unwrap_or_default().min(Span::MAX)
        };
        let (record, mut timing) = (Record { sent: Some(submitted), ..record }, Timing::default());
        let Some((first, last)) = self.times.first().map(at).zip(self.times.last().map(at)) else {
            return timing.finish(
                record,
                submitted,
                Ending::Failed(Failure::new(ErrorKind::Empty, "it gave no token")),
            );
        };
        timing.usage.input = Some(self.input_tokens);
        (timing.usage.output, timing.usage.cached) = (Some(self.output_tokens), self.cached_tokens);
        self.times.iter().for_each(|time| timing.chunk(at(time), Output::Answer));
        let record = timing.finish(record, last, Ending::Completed);
        match self.times.len() == self.output_tokens as usize {
            true => record,
            false => record.with_tokens_between(first, last, self.output_tokens),
        }
    }
}
