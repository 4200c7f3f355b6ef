//! A pattern: rates that follow each other without a drain, as in `20:10s,200:5s,20:30s`.

use std::fmt::{self, Display};
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use super::bounds::MAX_STEPS;
use crate::base::text::Invalid;
use crate::base::units::{Rate, Span};

const EXAMPLE: &str = "Write RATE:TIME for each, as in 20:10s,200:5s,20:30s; a rate of 0 is a pause";
const SHORTEST: Duration = Duration::from_millis(100);

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Segment {
    /// Requests a second. Zero is a pause.
    pub rate: f64,
    pub length: Duration,
}

/// At least one of its segments has a rate above zero.
#[derive(Debug, Clone, PartialEq)]
pub struct Pattern(Arc<[Segment]>);

impl Pattern {
    pub fn segments(&self) -> &[Segment] {
        &self.0
    }

    pub fn length(&self) -> Duration {
        self.0.iter().map(|segment| segment.length).sum()
    }

    /// The warm-up is at the first segment's rate.
    pub(crate) fn cursor(&self, warmup: Duration) -> Cursor {
        Cursor { pattern: self.clone(), nth: 0, began: Duration::ZERO, warmup, before: 0.0 }
    }
}

/// Turns arrivals at one request a second into the pattern's, so that they keep their kind across segments.
#[derive(Debug, Clone)]
pub(crate) struct Cursor {
    pattern: Pattern,
    nth: usize,
    began: Duration,
    warmup: Duration,
    /// The requests that the earlier segments are to have.
    before: f64,
}

impl Cursor {
    /// When so many `requests` are to have fallen due. They may only rise. The last segment has no end.
    pub fn time_of(&mut self, requests: f64) -> Option<Duration> {
        loop {
            let Segment { rate, length } = self.pattern.0[self.nth];
            let length = length + if self.nth == 0 { self.warmup } else { Duration::ZERO };
            let by_its_end = self.before + rate * length.as_secs_f64();
            if requests < by_its_end || self.nth + 1 == self.pattern.0.len() {
                return self
                    .began
                    .checked_add(Duration::try_from_secs_f64((requests - self.before) / rate).ok()?);
            }
            (self.nth, self.began, self.before) = (self.nth + 1, self.began + length, by_its_end);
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
        if rate.is_infinite() || length < SHORTEST {
            let remedy = format!("Give it a finite rate, for {} or more", Span(SHORTEST));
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
        } else if pattern.0.len() > MAX_STEPS as usize || pattern.length() > Span::LONGEST {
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
