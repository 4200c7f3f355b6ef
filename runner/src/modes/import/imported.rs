//! One load that another tool has measured, in loadline's terms, and the conversions that all importers share.

use std::time::Duration;

use loadline_shared::analysis::warning::import::{ImportWarning, Tool};
use loadline_shared::base::stats::average;
use loadline_shared::base::text::{Invalid, excerpt};
use loadline_shared::base::units::{Span, Time};
use loadline_shared::log::import::Given;
use loadline_shared::log::record::{ErrorKind, Failure, Outcome, Record};
use loadline_shared::log::step::StepKind;
use loadline_shared::plan::arrival::Arrival;
use loadline_shared::plan::endpoint::{Address, Api};

const MAX_ERROR_CHARS: usize = 300;

/// The year 2200 in Unix time. A later date is taken for a damaged file.
const MAX_UNIX_SECONDS: f64 = 7.26e9;

/// What a file has of one load.
pub enum Measured {
    /// A record for each request, with times counted from `began`.
    Requests(Vec<Record>),
    /// Only the tool's own figures, and the duration that they cover.
    Figures(Box<Given>, Duration),
}

/// One load that another tool has measured. It becomes one step of the imported run.
pub struct ImportedStep {
    pub tool: Tool,
    pub version: Option<String>,
    pub model: Option<String>,
    pub target: Option<Address>,
    pub api: Option<Api>,
    /// When the load began, in Unix time.
    pub began: Duration,
    /// The kind of load. `Trace` means that it is unknown.
    pub kind: StepKind,
    pub rate: Option<f64>,
    pub concurrency: Option<u64>,
    pub arrival: Option<Arrival>,
    /// The limit on the requests in flight, for a load at a rate.
    pub max_concurrency: Option<u64>,
    /// The measured window, if the tool states one.
    pub window: Option<(Time, Time)>,
    pub measured: Measured,
    /// Whether the file says when each request was due, as well as when it was sent.
    pub has_delays: bool,
    pub was_cancelled: bool,
    pub warnings: Vec<ImportWarning>,
}

impl ImportedStep {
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
            max_concurrency: None,
            window: None,
            measured,
            has_delays: false,
            was_cancelled: false,
            warnings: Vec::new(),
        }
    }

    /// Sets the kind of load. A limit on the requests in flight without a rate is a fixed concurrency. With neither,
    /// all the requests were sent at once.
    pub fn set_load(&mut self, rate: Option<f64>, in_flight: Option<u64>) {
        (self.kind, self.rate, self.concurrency, self.max_concurrency) =
            match (rate.filter(|rate| (1e-6..=1e9).contains(rate)), in_flight) {
                (None, Some(users @ 1..)) => (StepKind::Concurrency, None, Some(users), None),
                (rate, cap) => (StepKind::Rate, rate, None, cap),
            };
    }

    /// The measured window. By default it runs from the first send to the last end.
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

    /// The mean input length and the mean output length. The input excludes the chat template where that is known.
    pub fn mean_lengths(&self) -> [Option<f64>; 2] {
        let records = match &self.measured {
            Measured::Figures(given, _) => return given.mean_lengths(),
            Measured::Requests(records) => records,
        };
        let mean = |of: fn(&Record) -> Option<u32>| {
            average(records.iter().filter(|record| record.is_ok()).filter_map(of).map(f64::from))
        };
        [
            mean(|record| {
                Some(record.planned_input_tokens).filter(|&planned| planned > 0).or(record.input_tokens)
            }),
            mean(|record| record.output_tokens),
        ]
    }
}

/// The arrival process whose gaps have a gamma distribution of this `shape`. A very large shape means constant gaps.
pub fn gamma(shape: f64) -> Option<Arrival> {
    match shape {
        1.0 => Some(Arrival::Poisson),
        1000.0.. => Some(Arrival::Constant),
        _ => format!("gamma:{shape}").parse().ok(),
    }
}

/// The error for a file that the tool cannot have written.
pub fn altered(cause: impl Into<String>) -> Invalid {
    Invalid::new(cause, "Use the file as it was written")
}

/// A duration from a number of seconds, which must be plausible.
pub fn seconds(value: f64) -> Result<Duration, Invalid> {
    let time = Duration::try_from_secs_f64(value).ok().filter(|&time| time <= Span::MAX);
    time.ok_or_else(|| altered(format!("it has a time of {value:e} s")))
}

/// A Unix time from a number of seconds, which must be plausible.
pub fn date(value: f64) -> Result<Duration, Invalid> {
    let time = Duration::try_from_secs_f64(value).ok().filter(|_| value <= MAX_UNIX_SECONDS);
    time.ok_or_else(|| altered(format!("it has a date of {value:e} s")))
}

/// The Unix time of a date that has no time zone. UTC is assumed.
pub fn civil_date(parsed: Result<jiff::civil::DateTime, jiff::Error>) -> Option<Duration> {
    let stamp = jiff::tz::Offset::UTC.to_timestamp(parsed.ok()?).ok()?;
    date(stamp.as_duration().as_secs_f64()).ok()
}

/// The record of a successful, measured request, still without its tokens.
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

/// Marks a record as failed. Without a status, the kind of error is guessed from the tool's message.
pub fn failed(record: Record, message: &str, status: Option<u16>) -> Record {
    let (words, status) = (message.to_lowercase(), status.filter(|status| (100..600).contains(status)));
    let mentions = |any: &[&str]| any.iter().any(|word| words.contains(word));
    let kind = match status {
        Some(429 | 503 | 529) => ErrorKind::Overload,
        Some(_) => ErrorKind::Http,
        None if mentions(&["too many requests", "service unavailable"]) => ErrorKind::Overload,
        None if mentions(&["timeout", "timed out"]) => ErrorKind::Timeout,
        None if mentions(&["connect", "error sending request"]) => ErrorKind::Connect,
        None => ErrorKind::Http,
    };
    let error = Some(Failure { status, ..Failure::new(kind, excerpt(message, MAX_ERROR_CHARS)) });
    Record { outcome: Outcome::Error, error, e2el: None, tpot: None, ..record }
}
