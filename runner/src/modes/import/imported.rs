//! One load that another tool has measured, in our terms.

use std::time::Duration;

use loadline_shared::base::stats::average;
use loadline_shared::base::text::{Invalid, excerpt};
use loadline_shared::base::units::{Span, Time};
use loadline_shared::log::import::Given;
use loadline_shared::log::record::{ErrorKind, Failure, Outcome, Record};
use loadline_shared::log::step::StepKind;
use loadline_shared::log::warning::Warning;
use loadline_shared::plan::arrival::Arrival;
use loadline_shared::plan::endpoint::{Address, Api};

/// The year 2200, in seconds.
const LATEST_DATE: f64 = 7.26e9;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tool {
    Vllm,
    Guidellm,
    Aiperf,
}

impl Tool {
    pub fn name(self) -> &'static str {
        match self {
            Self::Vllm => "vLLM’s bench",
            Self::Guidellm => "GuideLLM",
            Self::Aiperf => "AIPerf",
        }
    }
}

pub enum Measured {
    /// Their times count from `began`.
    Requests(Vec<Record>),
    /// With the time that they are over.
    Figures(Box<Given>, Duration),
}

pub struct Foreign {
    pub tool: Tool,
    pub version: Option<String>,
    pub model: Option<String>,
    pub target: Option<Address>,
    pub api: Option<Api>,
    /// Since the Unix epoch.
    pub began: Duration,
    /// `Trace` stands for a load that is not known.
    pub kind: StepKind,
    pub rate: Option<f64>,
    pub concurrency: Option<u64>,
    pub arrival: Option<Arrival>,
    /// On the requests in flight at a rate.
    pub cap: Option<u64>,
    /// Unless it runs from the first send to the last end.
    pub window: Option<(Time, Time)>,
    pub measured: Measured,
    pub has_delays: bool,
    pub was_cancelled: bool,
    pub warnings: Vec<Warning>,
}

impl Foreign {
    pub fn new(tool: Tool, began: Duration, measured: Measured) -> Self {
        Self {
            tool,
            version: None,
            model: None,
            target: None,
            api: None,
            began,
            kind: StepKind::Trace,
            rate: None,
            concurrency: None,
            arrival: None,
            cap: None,
            window: None,
            measured,
            has_delays: false,
            was_cancelled: false,
            warnings: Vec::new(),
        }
    }

    /// Without a rate, a limit on the requests in flight is a fixed concurrency. With neither, all are sent at once.
    pub fn set_load(&mut self, rate: Option<f64>, in_flight: Option<u64>) {
        (self.kind, self.rate, self.concurrency, self.cap) =
            match (rate.filter(|rate| (1e-6..=1e9).contains(rate)), in_flight) {
                (None, Some(users @ 1..)) => (StepKind::Concurrency, None, Some(users), None),
                (rate, cap) => (StepKind::Rate, rate, None, cap),
            };
    }

    pub fn window(&self) -> (Time, Time) {
        self.window.unwrap_or_else(|| match &self.measured {
            Measured::Figures(_, length) => (Time::ZERO, *length),
            Measured::Requests(records) => {
                let measured = || records.iter().filter(|record| record.measured);
                let from = measured().filter_map(|record| record.sent).min().unwrap_or_default();
                (from, measured().map(|record| record.ended).fold(from, Time::max))
            }
        })
    }

    pub fn is_streamed(&self) -> bool {
        match &self.measured {
            Measured::Figures(given, _) => given.ttft_ms.is_some(),
            Measured::Requests(records) => records.iter().any(|record| record.ttft.is_some()),
        }
    }

    /// Of prompts, without a chat template where that is known, and of replies.
    pub fn mean_lengths(&self) -> [Option<f64>; 2] {
        let records = match &self.measured {
            Measured::Figures(given, _) => return given.mean_lengths(),
            Measured::Requests(records) => records,
        };
        let mean = |of: fn(&Record) -> Option<u32>| {
            average(records.iter().filter(|own| own.is_ok()).filter_map(of).map(f64::from))
        };
        [
            mean(|own| Some(own.planned_input_tokens).filter(|&planned| planned > 0).or(own.input_tokens)),
            mean(|own| own.output_tokens),
        ]
    }

    /// Says that the file has no single requests, and how to get them.
    pub fn lacks_requests(&mut self, remedy: &str) {
        let seen = "The file has the tool’s own figures and not every request, so they stand unconverted, and there is no verdict, goodput or interval.";
        self.warnings.push(Warning::new("no_requests", seen, remedy));
    }
}

/// Gaps of a gamma distribution, which are even at an infinite `shape`.
pub fn gamma(shape: f64) -> Option<Arrival> {
    match shape {
        1.0 => Some(Arrival::Poisson),
        1000.0.. => Some(Arrival::Constant),
        _ => format!("gamma:{shape}").parse().ok(),
    }
}

pub fn seconds(value: f64) -> Result<Duration, Invalid> {
    let time = Duration::try_from_secs_f64(value).ok().filter(|&time| time <= Span::LONGEST);
    time.ok_or_else(|| {
        Invalid::new(format!("it has a time of {value:e} s"), "Use the file as it was written")
    })
}

/// From seconds since the Unix epoch.
pub fn date(value: f64) -> Result<Duration, Invalid> {
    let time = Duration::try_from_secs_f64(value).ok().filter(|_| value <= LATEST_DATE);
    time.ok_or_else(|| {
        Invalid::new(format!("it has a date of {value:e} s"), "Use the file as it was written")
    })
}

/// A time of day with no zone, which is taken for UTC.
pub fn civil_date(parsed: Result<jiff::civil::DateTime, jiff::Error>) -> Option<Duration> {
    let stamp = jiff::tz::Offset::UTC.to_timestamp(parsed.ok()?).ok()?;
    date(stamp.as_duration().as_secs_f64()).ok()
}

/// A measured success, so far without its tokens.
pub fn request(due: Time, sent: Time, e2el: Duration) -> Record {
    Record {
        measured: true,
        outcome: Outcome::Ok,
        due: due.min(sent),
        sent: Some(sent),
        ended: sent + e2el,
        e2el: Some(e2el),
        ..Record::default()
    }
}

/// Its kind is a guess from the tool's words.
pub fn failed(record: Record, message: &str, status: Option<u16>) -> Record {
    let (words, status) = (message.to_lowercase(), status.filter(|status| (100..600).contains(status)));
    let says = |any: &[&str]| any.iter().any(|word| words.contains(word));
    let kind = match status {
        Some(429 | 503 | 529) => ErrorKind::Overload,
        Some(_) => ErrorKind::Http,
        None if says(&["too many requests", "service unavailable"]) => ErrorKind::Overload,
        None if says(&["timeout", "timed out"]) => ErrorKind::Timeout,
        None if says(&["connect", "error sending request"]) => ErrorKind::Connect,
        None => ErrorKind::Http,
    };
    let error = Some(Failure { status, ..Failure::new(kind, excerpt(message, 300)) });
    Record { outcome: Outcome::Error, error, e2el: None, tpot: None, ..record }
}
