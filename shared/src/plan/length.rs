//! A number of tokens or turns, which is either fixed or drawn from a distribution.

use std::fmt::{self, Display};
use std::str::FromStr;

use statrs::distribution::{ContinuousCDF, Normal};

use crate::base::text::Invalid;

/// The number of evenly spaced quantiles by which a distribution is integrated.
const SLICES: u32 = 4096;

/// A length, written as `512`, `32..96` or `512~64`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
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
}

impl Length {
    /// The largest length.
    pub const MAX: u32 = 10_000_000;

    /// The length at a quantile from 0 to 1.
    pub fn at(self, quantile: f64) -> u32 {
        let quantile = quantile.clamp(1e-9, 1.0 - 1e-9);
        match self {
            Self::Fixed(length) => length,
            Self::Uniform { low, high } => low + (quantile * f64::from(high - low + 1)) as u32,
            Self::Normal { mean, deviation } => {
                let z = Normal::standard().inverse_cdf(quantile);
                ((f64::from(mean) + z * f64::from(deviation)).round() as u32).clamp(1, Self::MAX)
            }
        }
    }

    /// The mean of the lengths that are drawn.
    pub fn mean(self) -> f64 {
        match self {
            Self::Fixed(length) => f64::from(length),
            Self::Uniform { low, high } => f64::from(low + high) / 2.0,
            // The clamp at one token raises the mean of a wide distribution, so the mean is integrated.
            Self::Normal { .. } => self.slices().map(f64::from).sum::<f64>() / f64::from(SLICES),
        }
    }

    /// The share of draws that are longer than `length`.
    pub(crate) fn share_above(self, length: u32) -> f64 {
        self.slices().filter(|&slice| slice > length).count() as f64 / f64::from(SLICES)
    }

    /// The longest length. For a normal distribution, this is the 99.9th percentile.
    pub fn longest(self) -> u32 {
        self.at(if matches!(self, Self::Normal { .. }) { 0.999 } else { 1.0 })
    }

    fn slices(self) -> impl Iterator<Item = u32> {
        (0..SLICES).map(move |nth| self.at((f64::from(nth) + 0.5) / f64::from(SLICES)))
    }
}

impl FromStr for Length {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let number = |part: &str, min: u32| {
            part.trim().replace('_', "").parse().ok().filter(|n| (min..=Self::MAX).contains(n))
        };
        let parsed = if let Some((low, high)) = text.split_once("..") {
            let ends = number(low, 1).zip(number(high, 1)).filter(|(low, high)| low <= high);
            ends.map(|(low, high)| Self::Uniform { low, high })
        } else if let Some((mean, deviation)) = text.split_once('~') {
            let shape = number(mean, 1).zip(number(deviation, 0));
            shape.map(|(mean, deviation)| Self::Normal { mean, deviation })
        } else {
            number(text, 1).map(Self::Fixed)
        };
        parsed.ok_or_else(|| {
            let remedy = "Write 512, a rising range such as 32..96, or a mean and deviation \
                          such as 512~64, with numbers from 1 to 10000000";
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
        }
    }
}

stored_as_text!(Length, {"type": ["integer", "string"], "examples": [512, "32..96", "512~64"]});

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
    fn nonsense_is_refused() {
        for text in ["", "0", "96..32", "0..4", "1..", "~4", "1.5", "-3", "10000001"] {
            assert!(text.parse::<Length>().is_err(), "{text}");
        }
    }
}
