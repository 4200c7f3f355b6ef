//! A pattern: rates that follow each other without a drain, as in `20:10s,200:5s,20:30s`.

use std::fmt::{self, Display};
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use super::bounds::MAX_STEPS;
use crate::base::text::Invalid;
use crate::base::units::{Rate, Span};

const EXAMPLE: &str = "Write RATE:TIME for each, as in 20:10s,200:5s,20:30s; a rate of 0 is a pause";
const MIN_SEGMENT_LENGTH: Duration = Duration::from_millis(100);

/// One rate of a pattern.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Segment {
    /// The rate in requests a second. A rate of zero is a pause.
    pub rate: f64,
    /// How long the rate lasts.
    pub length: Duration,
}

/// A series of segments, at least one of which has a rate above zero.
#[derive(Debug, Clone, PartialEq)]
pub struct Pattern(Arc<[Segment]>);

impl Pattern {
    /// The segments in their order.
    pub fn segments(&self) -> &[Segment] {
        &self.0
    }

    /// The total length of the segments.
    pub fn length(&self) -> Duration {
        self.0.iter().map(|segment| segment.length).sum()
    }

    /// A cursor at the start of the pattern. The warm-up runs at the first segment's rate.
    pub(crate) fn cursor(&self, warmup: Duration) -> Cursor {
        Cursor {
            pattern: self.clone(),
            segment: 0,
            segment_start: Duration::ZERO,
            warmup,
            earlier_requests: 0.0,
        }
    }
}

/// Maps arrival times at one request a second to times in the pattern, so that one arrival process runs on across the
/// segments.
#[derive(Debug, Clone)]
pub(crate) struct Cursor {
    pattern: Pattern,
    segment: usize,
    segment_start: Duration,
    warmup: Duration,
    /// The expected number of requests in the earlier segments.
    earlier_requests: f64,
}

impl Cursor {
    /// The time by which `requests` are expected to have fallen due. `requests` must not fall from one call to the
    /// next. The last segment goes on without end.
    pub fn time_of(&mut self, requests: f64) -> Option<Duration> {
        loop {
            let Segment { rate, length } = self.pattern.0[self.segment];
            let length = length + if self.segment == 0 { self.warmup } else { Duration::ZERO };
            let by_its_end = self.earlier_requests + rate * length.as_secs_f64();
            if requests < by_its_end || self.segment + 1 == self.pattern.0.len() {
                return self.segment_start.checked_add(
                    Duration::try_from_secs_f64((requests - self.earlier_requests) / rate).ok()?,
                );
            }
            (self.segment, self.segment_start, self.earlier_requests) =
                (self.segment + 1, self.segment_start + length, by_its_end);
        }
    }
}

impl FromStr for Segment {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let (rate, length) =
            text.split_once(':').ok_or_else(|| Invalid::value(text, "a segment", EXAMPLE))?;
        let rate = if rate.trim().parse() == Ok(0.0) { 0.0 } else { rate.parse::<Rate>()?.get() };
        let Span(length) = length.parse()?;
        if rate.is_infinite() || length < MIN_SEGMENT_LENGTH {
            let remedy = format!("Give it a finite rate, for {} or more", Span(MIN_SEGMENT_LENGTH));
            return Err(Invalid::value(text, "a segment", remedy));
        }
        Ok(Self { rate, length })
    }
}

impl FromStr for Pattern {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let parts = text.split([',', ';']).filter(|part| !part.trim().is_empty());
        let pattern = Self(parts.take(MAX_STEPS as usize + 1).map(str::parse).collect::<Result<_, _>>()?);
        if pattern.0.iter().all(|segment| segment.rate == 0.0) {
            Err(Invalid::new("the pattern sends nothing", EXAMPLE))
        } else if pattern.0.len() > MAX_STEPS as usize || pattern.length() > Span::MAX {
            let remedy = format!("Keep to {MAX_STEPS} segments and 30 days");
            Err(Invalid::new("the pattern is too long", remedy))
        } else {
            Ok(pattern)
        }
    }
}

impl Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let each = self.0.iter().map(|segment| format!("{}:{}", segment.rate, Span(segment.length)));
        f.write_str(&each.collect::<Vec<_>>().join(","))
    }
}

stored_as_text!(Pattern);
