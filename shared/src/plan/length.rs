//! A number of tokens or turns, which is either fixed or drawn from a distribution.

mod weighted;

use std::fmt::{self, Display};
use std::str::FromStr;

pub use self::weighted::{Histogram, Weighted};
use crate::base::stats::{lognormal, normal};
use crate::base::text::Invalid;

/// The number of evenly spaced quantiles by which a distribution is integrated.
const SLICES: u32 = 4096;
const LOGNORMAL_PREFIX: &str = "lognormal:";

/// A length, written as `512`, `32..96`, `512~64`, `lognormal:512~400` or `128:70,1000..2000:30`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Length {
    /// Always this length.
    Fixed(u32),
    /// Uniform over a range that includes both its ends.
    Uniform {
        /// The shortest length.
        low: u32,
        /// The longest length.
        high: u32,
    },
    /// Normal, but rounded and kept between 1 and [`Length::MAX`].
    Normal {
        /// The mean before clamping.
        mean: u32,
        /// The standard deviation.
        deviation: u32,
    },
    /// Lognormal, which has the long tail of real traffic. It is rounded and clamped as `Normal` is.
    Lognormal {
        /// The mean of the lengths themselves, and not of their logarithms.
        mean: u32,
        /// The standard deviation of the lengths.
        deviation: u32,
    },
    /// One of several lengths or ranges, each as likely as its weight says.
    Weighted(Weighted),
}

/// The whole length that is nearest to `length`.
fn rounded(length: f64) -> u32 {
    (length.round() as u32).clamp(1, Length::MAX)
}

impl Length {
    /// The largest length.
    pub const MAX: u32 = 10_000_000;

    /// The length at a quantile from 0 to 1.
    pub fn at(&self, quantile: f64) -> u32 {
        let quantile = quantile.clamp(1e-9, 1.0 - 1e-9);
        match *self {
            Self::Fixed(length) => length,
            Self::Uniform { low, high } => low + (quantile * f64::from(high - low + 1)) as u32,
            Self::Normal { mean, deviation } => {
                rounded(f64::from(mean) + normal(quantile) * f64::from(deviation))
            }
            Self::Lognormal { mean, deviation } => {
                rounded(lognormal(mean.into(), deviation.into(), quantile))
            }
            Self::Weighted(ref weighted) => weighted.at(quantile),
        }
    }

    /// The mean of the lengths that are drawn.
    pub fn mean(&self) -> f64 {
        match *self {
            Self::Fixed(length) | Self::Lognormal { mean: length, .. } => f64::from(length),
            Self::Uniform { low, high } => f64::from(low + high) / 2.0,
            // The clamp at one token raises the mean of a wide distribution, so the mean is integrated.
            Self::Normal { .. } => self.slices().map(f64::from).sum::<f64>() / f64::from(SLICES),
            Self::Weighted(ref weighted) => weighted.mean(),
        }
    }

    /// The share of draws that are longer than `length`.
    pub(crate) fn share_above(&self, length: u32) -> f64 {
        self.slices().filter(|&slice| slice > length).count() as f64 / f64::from(SLICES)
    }

    /// The longest length. For a distribution that has no end, this is the 99.9th percentile.
    pub fn longest(&self) -> u32 {
        match self {
            Self::Fixed(_) | Self::Uniform { .. } => self.at(1.0),
            Self::Normal { .. } | Self::Lognormal { .. } => self.at(0.999),
            Self::Weighted(weighted) => weighted.longest(),
        }
    }

    /// The same distribution, with every length `factor` times as long.
    pub fn scaled(&self, factor: f64) -> Self {
        let scale = |length: u32| rounded(f64::from(length) * factor);
        let scale_spread = |deviation: u32| if deviation == 0 { 0 } else { scale(deviation) };
        match *self {
            Self::Fixed(length) => Self::Fixed(scale(length)),
            Self::Uniform { low, high } => Self::Uniform { low: scale(low), high: scale(high) },
            Self::Normal { mean, deviation } => {
                Self::Normal { mean: scale(mean), deviation: scale_spread(deviation) }
            }
            Self::Lognormal { mean, deviation } => {
                Self::Lognormal { mean: scale(mean), deviation: scale_spread(deviation) }
            }
            Self::Weighted(ref weighted) => Self::Weighted(weighted.scaled(factor)),
        }
    }

    fn slices(&self) -> impl Iterator<Item = u32> {
        (0..SLICES).map(move |nth| self.at((f64::from(nth) + 0.5) / f64::from(SLICES)))
    }
}

/// Parses a whole number from `least` to [`Length::MAX`].
fn number(text: &str, least: u32) -> Option<u32> {
    text.trim().replace('_', "").parse().ok().filter(|number| (least..=Length::MAX).contains(number))
}

/// Parses `32..96`, or `32` as a range of one length.
fn range(text: &str) -> Option<(u32, u32)> {
    let (low, high) = text.split_once("..").unwrap_or((text, text));
    number(low, 1).zip(number(high, 1)).filter(|(low, high)| low <= high)
}

fn mean_and_deviation(text: &str) -> Option<(u32, u32)> {
    let (mean, deviation) = text.split_once('~')?;
    number(mean, 1).zip(number(deviation, 0))
}

impl FromStr for Length {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let parsed = if let Some(shape) = text.trim().to_lowercase().strip_prefix(LOGNORMAL_PREFIX) {
            mean_and_deviation(shape).map(|(mean, deviation)| Self::Lognormal { mean, deviation })
        } else if text.contains(':') {
            return text.parse().map(Self::Weighted);
        } else if text.contains("..") {
            range(text).map(|(low, high)| Self::Uniform { low, high })
        } else if text.contains('~') {
            mean_and_deviation(text).map(|(mean, deviation)| Self::Normal { mean, deviation })
        } else {
            number(text, 1).map(Self::Fixed)
        };
        parsed.ok_or_else(|| {
            let remedy = "Write 512, a rising range such as 32..96, a mean and deviation such as 512~64 or \
                          lognormal:512~400, or lengths with weights such as 128:70,1024:30, with numbers from 1 to 10000000";
            Invalid::value(text, "a length", remedy)
        })
    }
}

impl Display for Length {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(length) => write!(f, "{length}"),
            Self::Uniform { low, high } => write!(f, "{low}..{high}"),
            Self::Normal { mean, deviation } => write!(f, "{mean}~{deviation}"),
            Self::Lognormal { mean, deviation } => write!(f, "{LOGNORMAL_PREFIX}{mean}~{deviation}"),
            Self::Weighted(weighted) => weighted.fmt(f),
        }
    }
}

stored_as_text!(Length, {
    "type": ["integer", "string"],
    "examples": [512, "32..96", "512~64", "lognormal:512~400", "128:70,1000..2000:30"]
});

#[cfg(test)]
mod tests {
    use super::*;

    fn length(text: &str) -> Length {
        text.parse().unwrap()
    }

    #[test]
    fn a_range_includes_both_ends() {
        let range = length("32 .. 96");
        assert_eq!((range.at(0.0), range.at(1.0), range.mean()), (32, 96, 64.0));
    }

    #[test]
    fn a_normal_length_has_its_mean_and_deviation() {
        assert_eq!(length("512~64").at(0.841_345), 576);
        assert!((length("512~64").mean() - 512.0).abs() < 0.1);
    }

    #[test]
    fn a_wide_normal_length_is_clamped_at_one() {
        assert_eq!(length("10~100").at(0.01), 1);
        assert!((length("10~100").mean() - 45.6).abs() < 0.2);
    }

    #[test]
    fn a_lognormal_length_has_its_mean_and_a_long_tail() {
        let lognormal = length("LogNormal:1000~1000");
        let drawn_mean = lognormal.slices().map(f64::from).sum::<f64>() / f64::from(SLICES);
        assert!((drawn_mean - lognormal.mean()).abs() < 3.0);
        assert_eq!([0.5, 0.99].map(|quantile| lognormal.at(quantile)), [707, 4905]);
    }

    #[test]
    fn every_kind_of_length_scales_and_reads_back() {
        let kinds = ["10", "10..20", "10~0", "lognormal:10~4", "10:1,20..30:2"];
        let doubled = kinds.map(|text| length(&length(text).scaled(2.0).to_string()));
        assert_eq!(doubled, ["20", "20..40", "20~0", "lognormal:20~8", "20:1,40..60:2"].map(length));
    }

    #[test]
    fn nonsense_is_refused() {
        for text in ["", "0", "96..32", "0..4", "1..", "~4", "1.5", "-3", "10000001", "lognormal:5"] {
            assert!(text.parse::<Length>().is_err(), "{text}");
        }
    }
}
