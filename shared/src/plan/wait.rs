//! Times that a client waits: before its next turn, and before it gives a request up.

use std::fmt::{self, Display};
use std::str::FromStr;
use std::time::Duration;

use crate::base::stats::lognormal;
use crate::base::text::Invalid;
use crate::base::units::{Share, Span};

const MAX_WAIT: Duration = Duration::from_secs(3600);
/// A lognormal wait is cut at this quantile, so that one draw cannot hold up a whole step.
const MAX_QUANTILE: f64 = 0.999;
const LOGNORMAL_PREFIX: &str = "lognormal:";

/// A wait, written as `2s`, `1s..5s` or `lognormal:3s~5s`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[expect(missing_docs, reason = "the comment of each variant describes its fields")]
pub enum WaitTime {
    /// The wait is uniform from `low` to `high`.
    Uniform { low: Duration, high: Duration },
    /// The wait has a long tail, with this `mean` and standard `deviation`.
    Lognormal { mean: Duration, deviation: Duration },
}

impl WaitTime {
    /// A wait that is always `time`.
    pub const fn fixed(time: Duration) -> Self {
        Self::Uniform { low: time, high: time }
    }

    /// The wait at a quantile from 0 to 1.
    pub fn at(self, quantile: f64) -> Duration {
        match self {
            Self::Uniform { low, high } => low + (high - low).mul_f64(quantile),
            Self::Lognormal { mean, deviation } => {
                let seconds =
                    lognormal(mean.as_secs_f64(), deviation.as_secs_f64(), quantile.min(MAX_QUANTILE));
                Duration::from_secs_f64(seconds).min(MAX_WAIT)
            }
        }
    }

    /// The mean wait.
    pub fn mean(self) -> Duration {
        match self {
            Self::Uniform { .. } => self.at(0.5),
            Self::Lognormal { mean, .. } => mean,
        }
    }

    /// The longest that the mean of several waits in a row is likely to be.
    pub fn longest_mean(self) -> Duration {
        match self {
            Self::Uniform { high, .. } => high,
            Self::Lognormal { mean, .. } => mean,
        }
    }
}

impl Default for WaitTime {
    fn default() -> Self {
        Self::fixed(Duration::ZERO)
    }
}

impl FromStr for WaitTime {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let time = |text: &str| text.parse().ok().map(|Span(time)| time).filter(|&time| time <= MAX_WAIT);
        let times = |(first, second): (&str, &str)| time(first).zip(time(second));
        let parsed = match text.trim().to_lowercase().strip_prefix(LOGNORMAL_PREFIX) {
            Some(shape) => (shape.split_once('~').and_then(times))
                .filter(|(mean, _)| !mean.is_zero())
                .map(|(mean, deviation)| Self::Lognormal { mean, deviation }),
            None => times(text.split_once("..").unwrap_or((text, text)))
                .filter(|(low, high)| low <= high)
                .map(|(low, high)| Self::Uniform { low, high }),
        };
        let remedy = "Write 2s, a rising range with both units, such as 1s..5s, or a mean and deviation, such as \
                      lognormal:3s~5s. Each time may be at most an hour";
        parsed.ok_or_else(|| Invalid::value(text, "a time to wait", remedy))
    }
}

impl Display for WaitTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Uniform { low, high } if low == high => Span(low).fmt(f),
            Self::Uniform { low, high } => write!(f, "{}..{}", Span(low), Span(high)),
            Self::Lognormal { mean, deviation } => {
                write!(f, "{LOGNORMAL_PREFIX}{}~{}", Span(mean), Span(deviation))
            }
        }
    }
}

stored_as_text!(WaitTime);

/// The requests whose users hang up, written as `10%:2s` or `10%:1s..5s`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Cancel {
    /// The share of the requests.
    pub share: Share,
    /// The time from the start of a request until its user hangs up.
    pub after: WaitTime,
}

impl FromStr for Cancel {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let remedy = "Write a share of the requests and a time above zero, such as 10%:2s or 10%:1s..5s";
        let invalid = || Invalid::value(text, "a share and a time", remedy);
        let (share, after) = text.split_once(':').ok_or_else(invalid)?;
        let cancel = Self { share: Share::up_to_all(share)?, after: after.parse()? };
        if cancel.after.mean().is_zero() { Err(invalid()) } else { Ok(cancel) }
    }
}

impl Display for Cancel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.share, self.after)
    }
}

stored_as_text!(Cancel);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_reads_back_as_it_is_written() {
        for text in ["2s", "1s..5s", "lognormal:3s~5s"] {
            assert_eq!(text.parse::<WaitTime>().unwrap().to_string(), text);
        }
        for text in ["5s..1s", "1..5s", "2h", "lognormal:0s~1s", "lognormal:3s"] {
            assert!(text.parse::<WaitTime>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_lognormal_wait_has_about_its_mean() {
        let wait: WaitTime = "lognormal:3s~5s".parse().unwrap();
        let mean = (0..10_000).map(|nth| wait.at(f64::from(nth) / 1e4).as_secs_f64()).sum::<f64>() / 1e4;
        assert!((2.9..3.0).contains(&mean), "{mean}");
    }

    #[test]
    fn a_cancellation_needs_a_share_and_a_time() {
        for text in ["10%:2s", "100%:1s..5s", "5%:lognormal:3s~5s"] {
            assert_eq!(text.parse::<Cancel>().unwrap().to_string(), text);
        }
        for text in ["10%", "2s", "10%:0s", "101%:2s", "10%:2"] {
            assert!(text.parse::<Cancel>().is_err(), "{text}");
        }
    }
}
