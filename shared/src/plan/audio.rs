//! The length of synthetic audio.

use std::fmt::{self, Display};
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use crate::base::text::Invalid;
use crate::base::units::Span;

/// The longest clip takes 115 MB, and must be in memory while it is sent.
const SECONDS: RangeInclusive<f64> = 0.1..=3600.0;

/// The seconds of audio in a request, written as `10` or `5..30`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct AudioSeconds {
    low: Duration,
    high: Duration,
}

impl AudioSeconds {
    /// The length of the audio if a class gives none.
    pub const DEFAULT: Self = Self::fixed(Duration::from_secs(10));

    pub(super) const fn fixed(length: Duration) -> Self {
        Self { low: length, high: length }
    }

    /// The length at a quantile from 0 to 1.
    pub fn at(self, quantile: f64) -> Duration {
        self.low + (self.high - self.low).mul_f64(quantile)
    }
}

impl FromStr for AudioSeconds {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let length = |text: &str| {
            let with_unit = || text.parse().ok().map(|Span(length)| length.as_secs_f64());
            let seconds = text.trim().parse().ok().or_else(with_unit)?;
            SECONDS.contains(&seconds).then(|| Duration::from_millis((seconds * 1e3).round() as u64))
        };
        let (low, high) = text.split_once("..").unwrap_or((text, text));
        let range = length(low).zip(length(high)).filter(|(low, high)| low <= high);
        range.map(|(low, high)| Self { low, high }).ok_or_else(|| {
            let remedy = "Write seconds from 0.1 to 3600, such as 10, or a rising range, such as 5..30";
            Invalid::value(text, "a length of audio", remedy)
        })
    }
}

impl Display for AudioSeconds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [low, high] = [self.low, self.high].map(|length| length.as_millis() as f64 / 1e3);
        if low == high { low.fmt(f) } else { write!(f, "{low}..{high}") }
    }
}

stored_as_text!(AudioSeconds);
