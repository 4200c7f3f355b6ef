//! The throughput of a step in units other than output tokens.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::stats::ratio;
use crate::plan::endpoint::{Api, ApiOutput};
use crate::summary::{Completed, NamedClass};

/// The work a second in the successes that ended in a window.
#[derive(Debug, Clone, Copy, PartialEq, Default, Serialize, Deserialize, JsonSchema)]
pub struct Throughput {
    /// The texts a second that were embedded, or the documents a second that were reranked.
    pub items_per_second: Option<f64>,
    /// The seconds of audio a second that were transcribed or spoken.
    pub audio_seconds_per_second: Option<f64>,
    /// The prompt tokens a second. It is null unless the server counted them.
    pub input_tps: Option<f64>,
}

impl Throughput {
    /// The throughput of `classes` in a window of so many `seconds`.
    pub(super) fn new(api: Api, classes: &[NamedClass<'_>], seconds: f64) -> Self {
        let per_second = |amount: fn(Completed) -> Option<f64>| {
            ratio(classes.iter().map(|(_, class)| amount(class.completed)).sum::<Option<f64>>()?, seconds)
        };
        Self {
            items_per_second: per_second(|work| Some(work.items? as f64)).filter(|_| api.has_items()),
            audio_seconds_per_second: per_second(|work| Some(work.audio?.as_secs_f64()))
                .filter(|_| api.has_audio()),
            input_tps: per_second(|work| Some(work.input_tokens? as f64)).filter(|&tps| tps > 0.0),
        }
    }

    /// The throughput in the API's own unit, given the output tokens a second if it has any.
    pub fn or_tokens(self, output_tps: Option<f64>) -> Option<f64> {
        self.items_per_second.or(self.audio_seconds_per_second).or(output_tps)
    }

    /// The unit of [`or_tokens`](Self::or_tokens) in `api`.
    pub fn unit(api: Api) -> &'static str {
        match api.output() {
            ApiOutput::Tokens => "tokens/s",
            ApiOutput::Items if api.has_query() => "documents/s",
            ApiOutput::Items => "texts/s",
            ApiOutput::Transcript | ApiOutput::Audio => "audio s/s",
        }
    }
}
