//! The figures that can be compared, by the names that `--gate` takes, such as `capacity`, `tpot` or `ttft.p95`.

use std::fmt::{self, Display};
use std::str::FromStr;

use crate::base::stats::Distribution;
use crate::base::text::Invalid;
use crate::plan::metric::Metric;
use crate::plan::slo::Objective;

keywords! {
    /// What a compared figure measures.
    pub enum Subject: "a figure to compare" {
        /// A sweep's capacity.
        Capacity = "capacity",
        /// A sweep's SLO load.
        SloLoad = "slo_load",
        /// The cost of a million output tokens at the SLO load.
        Cost = "cost",
        /// The output tokens a second for each GPU at the SLO load.
        PerGpu = "output_tps_per_gpu",
        /// The output tokens, texts or seconds of audio a second, at a fixed concurrency or in a batch.
        Throughput = "throughput",
        /// The time to the first token.
        Ttft = "ttft",
        /// The time per output token.
        Tpot = "tpot",
        /// The time to the first audio.
        Ttfa = "ttfa",
        /// The end-to-end latency.
        E2el = "e2el",
        /// The time of a whole session.
        Session = "session",
        /// The share of requests that failed.
        Errors = "errors",
        /// The share of the checked replies that were degenerate.
        Degenerate = "degenerate",
        /// The share of the graded replies that were correct.
        Correct = "correct",
        /// The share of the replies of speech that had a gap in playback.
        Underruns = "underruns",
        /// The word error rate of transcripts.
        WordErrors = "word_error_rate",
        /// The share of the questions whose replies ran out of tokens.
        OutOfTokens = "out_of_tokens",
        /// The share of the replies that held another request's code.
        Leaked = "leaked",
        /// The share of the replies at temperature 0 that are the same as the base's.
        Agreement = "agreement",
    }
}

keywords! {
    /// A statistic of a latency.
    pub enum Statistic: "a statistic" {
        /// The mean.
        Mean = "mean",
        /// The median.
        P50 = "p50",
        /// The 90th percentile.
        P90 = "p90",
        /// The 95th percentile.
        P95 = "p95",
        /// The 99th percentile.
        P99 = "p99",
    }
}

/// A figure to compare, such as `ttft.p95`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Figure {
    /// What the figure measures.
    pub subject: Subject,
    /// The statistic, which only a latency has. In a gate, a latency without one stands for all five.
    pub statistic: Option<Statistic>,
}

impl Subject {
    /// The latency metric, if the subject is one.
    pub fn metric(self) -> Option<Metric> {
        match self {
            Self::Ttft => Some(Metric::Ttft),
            Self::Tpot => Some(Metric::Tpot),
            Self::Ttfa => Some(Metric::Ttfa),
            Self::E2el => Some(Metric::E2el),
            Self::Session => Some(Metric::Session),
            _ => None,
        }
    }

    /// Whether a higher value is better.
    pub fn is_better_high(self) -> bool {
        matches!(
            self,
            Self::Capacity
                | Self::SloLoad
                | Self::PerGpu
                | Self::Throughput
                | Self::Correct
                | Self::Agreement
        )
    }

    /// Whether the subject is about the text or the sound of the replies.
    pub fn is_quality(self) -> bool {
        matches!(
            self,
            Self::Degenerate
                | Self::Correct
                | Self::Underruns
                | Self::WordErrors
                | Self::OutOfTokens
                | Self::Leaked
                | Self::Agreement
        )
    }

    /// Whether the subject is a share of the requests, whose change is given in percentage points.
    pub fn is_share(self) -> bool {
        self == Self::Errors || self.is_quality()
    }

    /// Whether the subject is a share that is normally zero.
    pub fn is_share_of_failures(self) -> bool {
        self.is_share() && !self.is_better_high()
    }
}

impl Statistic {
    pub(super) fn of(self, spread: Distribution) -> Option<f64> {
        match self {
            Self::Mean => Some(spread.mean),
            Self::P50 => Some(spread.p50),
            Self::P90 => spread.p90,
            Self::P95 => spread.p95,
            Self::P99 => spread.p99,
        }
    }
}

impl From<Subject> for Figure {
    fn from(subject: Subject) -> Self {
        Self { subject, statistic: None }
    }
}

impl Figure {
    /// Whether this figure, as a gate, includes `other`.
    pub fn covers(self, other: Self) -> bool {
        self.subject == other.subject
            && self.statistic.is_none_or(|statistic| Some(statistic) == other.statistic)
    }

    /// Whether the objective is on this metric, at this percentile.
    pub(super) fn is_limited_by(self, objective: Objective) -> bool {
        let Objective::Latency { metric, percentile, .. } = objective else { return false };
        let statistic = format!("p{}", percentile.as_percent()).parse().ok();
        self.subject.metric() == Some(metric) && statistic.is_some() && self.statistic == statistic
    }

    /// Whether the figure is robust, so that a few slow requests cannot move it much.
    pub(super) fn is_central(self) -> bool {
        self.subject == Subject::Throughput
            || matches!(self.statistic, Some(Statistic::Mean | Statistic::P50 | Statistic::P90))
    }

    /// Whether a table always shows the figure.
    pub fn is_usual(self) -> bool {
        matches!(self.statistic, None | Some(Statistic::P50 | Statistic::P99))
    }
}

impl FromStr for Figure {
    type Err = Invalid;

    /// Also accepts the keys of `report.json`, such as `ttft_ms`.
    fn from_str(text: &str) -> Result<Self, Invalid> {
        let text = text.trim().to_lowercase().replace('-', "_");
        let (subject, statistic) =
            text.split_once('.').map_or((&*text, None), |(subject, rest)| (subject, Some(rest)));
        let subject: Subject = match subject.trim_end_matches("_ms") {
            "tps" | "output_tps" | "items_per_second" | "audio_seconds_per_second" => Subject::Throughput,
            "cost_per_million_output_tokens" => Subject::Cost,
            other => other.parse()?,
        };
        if statistic.is_some() && subject.metric().is_none() {
            return Err(Invalid::new(
                format!("{subject} has no percentiles"),
                format!("Write {subject} alone"),
            ));
        }
        Ok(Self { subject, statistic: statistic.map(str::parse).transpose()? })
    }
}

impl Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.subject.fmt(f)?;
        self.statistic.iter().try_for_each(|statistic| write!(f, ".{statistic}"))
    }
}

stored_as_text!(Figure);
