//! What can be compared, by the names that `--gate` takes: `capacity`, `tpot`, `ttft.p95`.

use std::fmt::{self, Display};
use std::str::FromStr;

use crate::base::stats::Distribution;
use crate::base::text::Invalid;
use crate::plan::metric::Metric;
use crate::plan::slo::Objective;

keywords! {
    pub enum Subject: "a figure to compare" {
        Capacity = "capacity",
        SloLoad = "slo_load",
        Cost = "cost",
        PerGpu = "output_tps_per_gpu",
        Throughput = "throughput",
        Ttft = "ttft",
        Tpot = "tpot",
        E2el = "e2el",
        Errors = "errors",
    }
}

keywords! {
    pub enum Statistic: "a statistic" {
        Mean = "mean",
        P50 = "p50",
        P90 = "p90",
        P95 = "p95",
        P99 = "p99",
    }
}

/// Only a latency has a statistic. A gate without one stands for all five.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Figure {
    pub subject: Subject,
    pub statistic: Option<Statistic>,
}

impl Subject {
    pub fn metric(self) -> Option<Metric> {
        match self {
            Self::Ttft => Some(Metric::Ttft),
            Self::Tpot => Some(Metric::Tpot),
            Self::E2el => Some(Metric::E2el),
            _ => None,
        }
    }

    pub fn is_better_high(self) -> bool {
        matches!(self, Self::Capacity | Self::SloLoad | Self::PerGpu | Self::Throughput)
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
    pub fn covers(self, other: Self) -> bool {
        self.subject == other.subject && self.statistic.is_none_or(|own| Some(own) == other.statistic)
    }

    /// Whether the objective is on this metric, at this percentile.
    pub(super) fn is_limited_by(self, objective: Objective) -> bool {
        let Objective::Latency { metric, percentile, .. } = objective else { return false };
        let statistic = format!("p{}", percentile.as_percent()).parse().ok();
        self.subject.metric() == Some(metric) && statistic.is_some() && self.statistic == statistic
    }

    /// Whether a few slow requests cannot move it much.
    pub(super) fn is_central(self) -> bool {
        self.subject == Subject::Throughput
            || matches!(self.statistic, Some(Statistic::Mean | Statistic::P50 | Statistic::P90))
    }

    /// Whether it is among those that a table always shows.
    pub fn is_usual(self) -> bool {
        matches!(self.statistic, None | Some(Statistic::P50 | Statistic::P99))
    }
}

impl FromStr for Figure {
    type Err = Invalid;

    /// The report's own keys are taken too.
    fn from_str(text: &str) -> Result<Self, Invalid> {
        let text = text.trim().to_lowercase().replace('-', "_");
        let (subject, statistic) =
            text.split_once('.').map_or((&*text, None), |(own, rest)| (own, Some(rest)));
        let subject: Subject = match subject.trim_end_matches("_ms") {
            "tps" | "output_tps" => Subject::Throughput,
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
