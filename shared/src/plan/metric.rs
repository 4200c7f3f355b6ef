//! The table of latency metrics. Objectives, summaries, reports, tables and exports all iterate over it.
//!
//! A new metric needs a row here, and its value in the conversion of a record to a `summary::Sample`.

use std::ops::{Index, IndexMut};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The part of a request that a metric times.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Scope {
    /// The metric runs from the sending of the request, so a wait before sending adds to it.
    FromSend,
    /// The metric lies within the stream of a reply, and each request has one value.
    WithinStream,
    /// The metric has many values in each reply, and they are pooled over a step.
    Pooled,
    /// The metric covers a whole conversation, so no single request has a value.
    Session,
}

/// What the table says of one metric.
struct Definition {
    short_name: &'static str,
    long_name: &'static str,
    covers: &'static str,
    scope: Scope,
}

/// Declares [`Metric`] and [`PerMetric`] from rows of the form `Variant(field, "word", "JSON key") { definition }`.
macro_rules! metrics {
    ($($(#[$doc:meta])+ $variant:ident($field:ident, $word:literal, $key:literal) { $($definition:tt)+ })+) => {
        keywords! {
            /// A latency that an objective can limit.
            pub enum Metric: "a metric with objectives" {
                $($(#[$doc])+ $variant = $word,)+
            }
        }

        impl Metric {
    /// The metric that times a reply's first output: TTFT or TTFA if `is_measured` accepts it, and otherwise E2EL.
    pub fn of_first_output(is_measured: impl Fn(Self) -> bool) -> Self {
        [Self::Ttft, Self::Ttfa].into_iter().find(|&metric| is_measured(metric)).unwrap_or(Self::E2el)
    }

            #[inline]
            fn definition(self) -> Definition {
                match self {
                    $(Self::$variant => Definition { $($definition)+ },)+
                }
            }
        }

        /// One value for each metric. A [`Metric`] indexes it.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize, JsonSchema)]
        pub struct PerMetric<T> {
            $($(#[$doc])+ #[serde(rename = $key)] pub $field: T,)+
        }

        impl<T> PerMetric<T> {
            /// Calls `value` once for each metric.
            #[inline(always)]
            pub fn from_fn(mut value: impl FnMut(Metric) -> T) -> Self {
                Self { $($field: value(Metric::$variant),)+ }
            }
        }

        impl<T> Index<Metric> for PerMetric<T> {
            type Output = T;

            #[inline(always)]
            fn index(&self, metric: Metric) -> &T {
                match metric {
                    $(Metric::$variant => &self.$field,)+
                }
            }
        }

        impl<T> IndexMut<Metric> for PerMetric<T> {
            fn index_mut(&mut self, metric: Metric) -> &mut T {
                match metric {
                    $(Metric::$variant => &mut self.$field,)+
                }
            }
        }
    };
}

metrics! {
    /// The time from writing a request to its first output.
    Ttft(ttft, "ttft", "ttft_ms") {
        short_name: "TTFT",
        long_name: "Time to first token",
        covers: "Request to first token",
        scope: Scope::FromSend,
    }
    /// The time from writing a request to its first output that is not reasoning.
    Answer(answer, "answer", "answer_ms") {
        short_name: "Answer",
        long_name: "Time to the answer",
        covers: "Request to the first token past reasoning",
        scope: Scope::FromSend,
    }
    /// The time per output token: (last token − first token) / (output tokens − 1).
    Tpot(tpot, "tpot", "tpot_ms") {
        short_name: "TPOT",
        long_name: "Time per output token",
        covers: "Each token after the first, as it arrived",
        scope: Scope::WithinStream,
    }
    /// The gaps between chunks with output. They are pooled over a step, so no single request has one.
    Itl(itl, "itl", "itl_ms") {
        short_name: "ITL",
        long_name: "Gap between chunks",
        covers: "Each gap between chunks",
        scope: Scope::Pooled,
    }
    /// The longest gap between two chunks of a reply.
    Stall(stall, "stall", "stall_ms") {
        short_name: "Stall",
        long_name: "Longest gap in a reply",
        covers: "The longest gap in a reply",
        scope: Scope::WithinStream,
    }
    /// The time from writing a request for speech to its first audio.
    Ttfa(ttfa, "ttfa", "ttfa_ms") {
        short_name: "TTFA",
        long_name: "Time to first audio",
        covers: "Request to the first audio",
        scope: Scope::FromSend,
    }
    /// The time for which a player that starts at the first audio has nothing to play, in total for a reply.
    Underrun(underrun, "underrun", "underrun_ms") {
        short_name: "Underrun",
        long_name: "Gaps in playback",
        covers: "The silence while a listener waits for more audio",
        scope: Scope::WithinStream,
    }
    /// The time from writing a request to the end of its reply.
    E2el(e2el, "e2el", "e2el_ms") {
        short_name: "E2EL",
        long_name: "End-to-end latency",
        covers: "Request to the end of the reply",
        scope: Scope::FromSend,
    }
    /// The time from when a conversation fell due to the end of its last reply, with the waits between its turns.
    Session(session, "session", "session_ms") {
        short_name: "Session",
        long_name: "Time of a whole session",
        covers: "The first request to the last reply, with tools and think time",
        scope: Scope::Session,
    }
}

impl Metric {
    /// The name in a sentence or a column heading, such as `TTFT`.
    pub fn short_name(self) -> &'static str {
        self.definition().short_name
    }

    /// The name in a chart's title, such as `Time to first token`.
    pub fn long_name(self) -> &'static str {
        self.definition().long_name
    }

    /// What the metric times, for a worksheet.
    pub fn covers(self) -> &'static str {
        self.definition().covers
    }

    /// Whether the metric runs from the sending of the request, so that a wait before sending adds to it.
    #[inline]
    pub fn starts_at_send(self) -> bool {
        self.definition().scope == Scope::FromSend
    }

    /// Whether the metric's values are pooled over a step, so that no single request has one.
    pub fn is_pooled(self) -> bool {
        self.definition().scope == Scope::Pooled
    }

    /// Whether the metric lies within the stream of a reply.
    pub fn is_within_stream(self) -> bool {
        matches!(self.definition().scope, Scope::WithinStream | Scope::Pooled)
    }

    /// Whether each request has a value of its own.
    pub fn is_per_request(self) -> bool {
        matches!(self.definition().scope, Scope::FromSend | Scope::WithinStream)
    }

    /// The metric by which a single request is compared with a limit on this one. For pooled gaps, that is the longest.
    pub(crate) fn per_request(self) -> Self {
        if self.is_pooled() { Self::Stall } else { self }
    }
}
