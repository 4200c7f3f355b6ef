//! How many tokens or turns: a fixed number or a distribution.

use std::fmt::{self, Display};
use std::str::FromStr;

use statrs::distribution::{ContinuousCDF, Normal};

use crate::base::text::Invalid;

const SLICES: u32 = 4096;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Length {
    Fixed(u32),
    /// Both ends included.
    Uniform {
        low: u32,
        high: u32,
    },
    /// Rounded, and kept within 1 and [`Length::MAX`].
    Normal {
        mean: u32,
        deviation: u32,
    },
}

impl Length {
    pub const MAX: u32 = 10_000_000;

    /// The length that a share `quantile` of all draws lies below.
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

    pub fn mean(self) -> f64 {
        match self {
            Self::Fixed(length) => f64::from(length),
            Self::Uniform { low, high } => f64::from(low + high) / 2.0,
            // Cutting off at one token moves the mean of a wide distribution.
            Self::Normal { .. } => self.slices().map(f64::from).sum::<f64>() / f64::from(SLICES),
        }
    }

    /// The share of all draws that lie above `length`.
    pub(crate) fn share_above(self, length: u32) -> f64 {
        self.slices().filter(|&slice| slice > length).count() as f64 / f64::from(SLICES)
    }

    /// The longest, but for the last thousandth of a normal length.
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
        let number = |part: &str, least: u32| {
            part.trim().replace('_', "").parse().ok().filter(|n| (least..=Self::MAX).contains(n))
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
    fn a_normal_length_has_its_deviation_and_never_reaches_zero() {
        assert_eq!(length("512~64").at(0.841_345), 576);
        assert_eq!(length("10~100").at(0.01), 1);
        assert!((length("512~64").mean() - 512.0).abs() < 0.1);
        assert!((length("10~100").mean() - 45.6).abs() < 0.2);
    }

    #[test]
    fn nonsense_is_refused() {
        for text in ["", "0", "96..32", "0..4", "1..", "~4", "1.5", "-3", "10000001"] {
            assert!(text.parse::<Length>().is_err(), "{text}");
        }
    }
}
