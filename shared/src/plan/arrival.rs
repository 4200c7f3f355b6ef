//! The distribution of the gaps between requests.

use std::fmt::{self, Display};
use std::str::FromStr;

use rand::Rng;
use rand_distr::{Exp1, Gamma};

use crate::base::text::Invalid;

const MAX_SHAPE: f64 = 1000.0;

/// How the gaps between requests vary.
#[derive(Debug, Clone, Copy, PartialEq, Default)]
pub enum Arrival {
    /// Exponential gaps, as from many independent users.
    #[default]
    Poisson,
    /// Equal gaps.
    Constant,
    /// Gamma-distributed gaps of this shape. A shape below 1 is burstier than Poisson, and one above 1 is more even.
    Gamma(f64),
}

impl Arrival {
    /// The variance of a gap, divided by the square of the mean gap.
    pub fn variance(self) -> f64 {
        match self {
            Self::Poisson => 1.0,
            Self::Constant => 0.0,
            Self::Gamma(shape) => 1.0 / shape,
        }
    }

    /// The arrivals of every `nth` request, which is what one of `nth` replicas gets in turn.
    pub fn of_every(self, nth: u32) -> Self {
        match self {
            Self::Poisson | Self::Gamma(_) if nth > 1 => {
                Self::Gamma((f64::from(nth) / self.variance()).min(MAX_SHAPE))
            }
            _ => self,
        }
    }

    /// Draws a gap, as a multiple of the mean gap.
    pub(crate) fn gap(self, mut rng: impl Rng) -> f64 {
        match self {
            Self::Poisson => rng.sample(Exp1),
            Self::Constant => 1.0,
            Self::Gamma(shape) => Gamma::new(shape, 1.0 / shape).map_or(1.0, |gamma| rng.sample(gamma)),
        }
    }
}

impl FromStr for Arrival {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let word = text.trim().to_lowercase();
        let shape = word.strip_prefix("gamma:").and_then(|shape| shape.trim().parse().ok());
        match (word.as_str(), shape) {
            ("poisson", _) => Ok(Self::Poisson),
            ("constant", _) => Ok(Self::Constant),
            (_, Some(shape @ 0.01..=MAX_SHAPE)) => Ok(Self::Gamma(shape)),
            _ => Err(Invalid::value(
                text,
                "a kind of arrival",
                "Use poisson, constant or gamma:SHAPE, with a shape from 0.01 to 1000",
            )),
        }
    }
}

impl Display for Arrival {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Poisson => f.write_str("poisson"),
            Self::Constant => f.write_str("constant"),
            Self::Gamma(shape) => write!(f, "gamma:{shape}"),
        }
    }
}

stored_as_text!(Arrival);
