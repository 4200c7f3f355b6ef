//! The tokens that requests may be billed for.

use std::iter::Sum;
use std::ops::AddAssign;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::plan::ApiPrices;

/// The tokens of some requests, by the kinds that have their own prices.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize, JsonSchema)]
pub struct Tokens {
    /// The tokens of the prompts.
    pub input: u64,
    /// The part of `input` that the server said it had cached.
    pub cached: u64,
    /// The tokens of the replies, including any reasoning.
    pub output: u64,
}

impl Tokens {
    /// The tokens of the prompts and the replies together.
    pub fn total(self) -> u64 {
        self.input.saturating_add(self.output)
    }

    /// What the tokens cost at these prices.
    pub fn cost(self, prices: ApiPrices) -> f64 {
        prices.of_request(self.input as f64, self.cached as f64, self.output as f64)
    }
}

impl AddAssign for Tokens {
    fn add_assign(&mut self, other: Self) {
        self.input = self.input.saturating_add(other.input);
        self.cached = self.cached.saturating_add(other.cached);
        self.output = self.output.saturating_add(other.output);
    }
}

impl Sum for Tokens {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        let mut sum = Self::default();
        parts.for_each(|part| sum += part);
        sum
    }
}
