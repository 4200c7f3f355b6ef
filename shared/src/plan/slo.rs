//! Objectives, as they are written: `ttft=450ms,tpot=40ms,e2el.p95=10s,errors=0.1%,correct=90%`.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::str::FromStr;
use std::time::Duration;

use super::metric::Metric;
use crate::base::text::Invalid;
use crate::base::units::{Share, Span};

/// The SLO of each class that has one, by the class's name.
pub type Objectives = BTreeMap<String, Slo>;

/// The percentile of a latency objective that names none.
pub const DEFAULT_PERCENTILE: Share = Share::percent(99);
/// The share of requests that may fail if an SLO does not say.
pub const DEFAULT_ERRORS: Share = Share::percent(1);
const EXAMPLE: &str = "Write objectives such as ttft=450ms,tpot=40ms,e2el.p95=10s,errors=0.1%";
const MAX_OBJECTIVES: usize = 32;

/// The objectives that `classes` are held to. If any class has an SLO, a class without one is held to the default
/// limit on errors.
pub(crate) fn in_effect<'a>(objectives: &Objectives, classes: impl Iterator<Item = &'a str>) -> Objectives {
    let classes = classes.filter(|_| !objectives.is_empty());
    classes.map(|name| (name.into(), objectives.get(name).cloned().unwrap_or_else(Slo::lenient))).collect()
}

/// An SLO with a name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Preset {
    /// What a user types in place of objectives.
    pub name: &'static str,
    /// The name that the app shows.
    pub title: &'static str,
    /// The objectives, as a user would type them.
    pub objectives: &'static str,
}

/// The limits that MLPerf Inference sets for its own runs (`loadgen/mlperf.conf`). They are not advice.
pub const PRESETS: [Preset; 11] = {
    const fn preset(name: &'static str, title: &'static str, objectives: &'static str) -> Preset {
        Preset { name, title, objectives }
    }
    [
        preset("mlperf:llama2-70b-interactive", "MLPerf Llama 2 70B, interactive", "ttft=450ms,tpot=40ms"),
        preset("mlperf:llama2-70b-server", "MLPerf Llama 2 70B, server", "ttft=2000ms,tpot=200ms"),
        preset("mlperf:llama3.1-8b-interactive", "MLPerf Llama 3.1 8B, interactive", "ttft=500ms,tpot=30ms"),
        preset("mlperf:llama3.1-8b-server", "MLPerf Llama 3.1 8B, server", "ttft=2000ms,tpot=100ms"),
        preset(
            "mlperf:llama3.1-405b-interactive",
            "MLPerf Llama 3.1 405B, interactive",
            "ttft=4500ms,tpot=80ms",
        ),
        preset("mlperf:llama3.1-405b-server", "MLPerf Llama 3.1 405B, server", "ttft=6000ms,tpot=175ms"),
        preset("mlperf:mixtral-8x7b-server", "MLPerf Mixtral 8x7B, server", "ttft=2000ms,tpot=200ms"),
        preset("mlperf:deepseek-r1-interactive", "MLPerf DeepSeek-R1, interactive", "ttft=1500ms,tpot=15ms"),
        preset("mlperf:deepseek-r1-server", "MLPerf DeepSeek-R1, server", "ttft=2000ms,tpot=80ms"),
        preset(
            "mlperf:gpt-oss-120b-interactive",
            "MLPerf gpt-oss-120b, interactive",
            "ttft=2000ms,tpot=15ms",
        ),
        preset("mlperf:gpt-oss-120b-server", "MLPerf gpt-oss-120b, server", "ttft=3000ms,tpot=80ms"),
    ]
};

/// The objectives of the preset that `text` names, or `text` itself if it names none.
fn spelled_out(text: &str) -> Result<&str, Invalid> {
    let name = text.trim().to_lowercase();
    if !name.starts_with("mlperf") {
        return Ok(text);
    }
    PRESETS.iter().find(|preset| preset.name == name).map(|preset| preset.objectives).ok_or_else(|| {
        Invalid::value(
            text,
            "a preset",
            format!("Use one of: {}", PRESETS.map(|preset| preset.name).join(", ")),
        )
    })
}

/// One limit that a step must meet.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[expect(missing_docs, reason = "the comment of each variant describes its fields")]
pub enum Objective {
    /// The `metric` must be within `limit` for the share `percentile` of the requests.
    Latency { metric: Metric, percentile: Share, limit: Duration },
    /// At most this share of the requests may fail.
    Errors(Share),
    /// At least this share of the graded requests must get a correct reply.
    Correct(Share),
}

impl Objective {
    /// The share of requests that may miss the objective.
    pub fn allowed(self) -> Share {
        match self {
            Self::Latency { percentile, .. } => percentile.rest(),
            Self::Errors(share) => share,
            Self::Correct(share) => share.rest(),
        }
    }

    /// The metric that the objective limits, or `None` for an objective on errors or on correct replies.
    pub fn metric(self) -> Option<Metric> {
        self.latency().map(|(metric, _)| metric)
    }

    /// Whether this is the limit on failed requests.
    pub fn is_on_errors(self) -> bool {
        matches!(self, Self::Errors(_))
    }

    /// Whether this is the objective on correct replies.
    pub fn is_on_correctness(self) -> bool {
        matches!(self, Self::Correct(_))
    }

    /// Whether this is an objective on whole sessions.
    pub fn is_on_sessions(self) -> bool {
        self.metric() == Some(Metric::Session)
    }

    /// The noun for the samples among which misses are counted.
    pub fn counts(self) -> &'static str {
        match self {
            Self::Latency { metric: Metric::Itl, .. } => "chunk gap",
            Self::Latency { metric: Metric::Session, .. } => "session",
            Self::Latency { .. } | Self::Errors(_) => "request",
            Self::Correct(_) => "graded request",
        }
    }

    /// Whether both objectives limit the same figure. An SLO may have only one objective on each figure.
    fn has_figure_of(self, other: Self) -> bool {
        std::mem::discriminant(&self) == std::mem::discriminant(&other) && self.latency() == other.latency()
    }

    /// The metric and the percentile of an objective on a latency.
    fn latency(self) -> Option<(Metric, Share)> {
        match self {
            Self::Latency { metric, percentile, .. } => Some((metric, percentile)),
            Self::Errors(_) | Self::Correct(_) => None,
        }
    }
}

impl FromStr for Objective {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let (name, limit) =
            text.split_once('=').ok_or_else(|| Invalid::value(text, "an objective", EXAMPLE))?;
        let name = name.trim().to_lowercase();
        if name == "errors" {
            return limit.parse().map(Self::Errors);
        }
        if name == "correct" {
            return Share::up_to_all(limit).map(Self::Correct);
        }
        let (metric, percentile) = match name.split_once('.') {
            None => (name.as_str(), DEFAULT_PERCENTILE),
            Some((share @ ("errors" | "correct"), _)) => {
                let cause = format!("{share} is a share of the requests, and has no percentile");
                return Err(Invalid::new(cause, format!("Write {share}={}", limit.trim())));
            }
            Some((metric, percentile)) => {
                let share =
                    percentile.strip_prefix('p').and_then(Share::from_percent).filter(|&p| p > Share::NONE);
                let remedy = "Write one above p0 and below p100, such as p95 or p99.9";
                (metric, share.ok_or_else(|| Invalid::value(percentile, "a percentile", remedy))?)
            }
        };
        let (metric, Span(limit)) = (metric.parse()?, limit.parse()?);
        if limit.is_zero() {
            return Err(Invalid::new(
                format!("no request can meet a {metric} of zero"),
                "Give a limit above zero",
            ));
        }
        Ok(Self::Latency { metric, percentile, limit })
    }
}

impl Display for Objective {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Latency { metric, percentile, limit } => {
                write!(f, "{metric}.p{}={}", percentile.as_percent(), Span(limit))
            }
            Self::Errors(share) => write!(f, "errors={share}"),
            Self::Correct(share) => write!(f, "correct={share}"),
        }
    }
}

stored_as_text!(Objective);

/// One or more objectives. One of them is always the limit on errors.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Slo(Vec<Objective>);

impl Slo {
    /// An SLO that has only the default limit on errors.
    pub(crate) fn lenient() -> Self {
        Self(vec![Objective::Errors(DEFAULT_ERRORS)])
    }

    /// All objectives, including an implied limit on errors.
    pub fn objectives(&self) -> &[Objective] {
        &self.0
    }

    /// The objectives, without the limit on errors if that is only the default.
    pub fn stated(&self) -> impl Iterator<Item = Objective> {
        let implied = matches!(self.0[..], [_, .., Objective::Errors(DEFAULT_ERRORS)]);
        self.0[..self.0.len() - usize::from(implied)].iter().copied()
    }

    pub(crate) fn is_implied(&self, objective: Objective) -> bool {
        self.stated().all(|stated| stated != objective)
    }

    /// The SLO as a person would type it, such as `ttft=450ms,e2el.p95=10s`.
    pub fn brief(&self) -> String {
        self.stated()
            .map(|objective| objective.to_string().replace(".p99=", "="))
            .collect::<Vec<_>>()
            .join(",")
    }

    /// The highest percentile at which `metric` has a limit, and that limit.
    pub fn limit_on(&self, metric: Metric) -> Option<(Share, Duration)> {
        let limits = self.0.iter().filter_map(|&objective| match objective {
            Objective::Latency { metric: limited, percentile, limit } if limited == metric => {
                Some((percentile, limit))
            }
            _ => None,
        });
        limits.max()
    }

    /// The longest of the limits on a whole session, if there is any.
    pub fn session_limit(&self) -> Option<Duration> {
        let limits = self.0.iter().filter_map(|&objective| match objective {
            Objective::Latency { metric: Metric::Session, limit, .. } => Some(limit),
            _ => None,
        });
        limits.max()
    }

    /// The objective on correct replies, if there is one.
    pub fn on_correctness(&self) -> Option<Objective> {
        self.0.iter().copied().find(|objective| objective.is_on_correctness())
    }

    /// The limits that a single request is held to: for each metric, that of its highest percentile.
    pub fn request_limits(&self) -> Vec<Objective> {
        let is_highest = |(metric, percentile): (Metric, Share)| {
            metric.is_per_request() && self.limit_on(metric).is_some_and(|limit| limit.0 == percentile)
        };
        self.0.iter().copied().filter(|objective| objective.latency().is_none_or(is_highest)).collect()
    }
}

impl FromStr for Slo {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let mut objectives: Vec<Objective> = Vec::new();
        let parts: Vec<&str> = text.split([',', ';']).map(spelled_out).collect::<Result<_, _>>()?;
        for part in parts.iter().flat_map(|part| part.split(',')).filter(|part| !part.trim().is_empty()) {
            let objective: Objective = part.parse()?;
            if objectives.iter().any(|other| other.has_figure_of(objective)) {
                return Err(Invalid::new(
                    format!("{objective} repeats an earlier objective"),
                    "Keep one of the two",
                ));
            }
            objectives.push(objective);
            if objectives.iter().filter_map(|objective| objective.latency()).count() > MAX_OBJECTIVES {
                return Err(Invalid::new(
                    "the SLO has too many objectives",
                    format!("Keep at most {MAX_OBJECTIVES}"),
                ));
            }
        }
        if objectives.is_empty() {
            return Err(Invalid::new("the SLO has no objective", EXAMPLE));
        }
        if !objectives.iter().copied().any(Objective::is_on_errors) {
            objectives.push(Objective::Errors(DEFAULT_ERRORS));
        }
        Ok(Self(objectives))
    }
}

impl Display for Slo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(Objective::to_string).collect::<Vec<_>>().join(","))
    }
}

stored_as_text!(Slo);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn p99_and_one_percent_of_errors_are_the_defaults() {
        let slo: Slo = " TTFT = 450 ms; e2el.P99.9=10s,".parse().unwrap();
        assert_eq!(slo.to_string(), "ttft.p99=450ms,e2el.p99.9=10s,errors=1%");
        assert_eq!(slo.to_string().parse(), Ok(slo));
    }

    #[test]
    fn each_mistake_is_named() {
        for (text, says) in [
            ("", "no objective"),
            ("ttft", "not an objective"),
            ("ttft=450", "unit"),
            ("ttft=0ms", "above zero"),
            ("ttft=-1ms", "not a duration"),
            ("ttfb=1s", "ttft, answer"),
            ("ttft.p100=1s", "percentile"),
            ("ttft.mean=1s", "percentile"),
            ("errors=0.1", "percentage"),
            ("ttft=1s,ttft.p99=2s", "repeats"),
        ] {
            let message = text.parse::<Slo>().unwrap_err().to_string();
            assert!(message.contains(says), "{text}: {message}");
        }
    }
}
