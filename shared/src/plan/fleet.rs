//! Copies of the measured server behind a balancer.

use std::fmt::{self, Display};
use std::str::FromStr;

use serde::Serialize;

use crate::base::text::Invalid;

keywords! {
    /// How a balancer picks the replica for each request.
    #[derive(Default)]
    pub enum Balancer: "a balancer" {
        /// Each replica gets a request in turn.
        #[default]
        RoundRobin = "round-robin",
        /// The replica with the fewest requests in flight gets the next one.
        LeastLoaded = "least-loaded",
    }
}

/// A number of copies of the measured server, from 1 to [`Replicas::MAX`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Replicas(u32);

impl Replicas {
    /// The measured server alone.
    pub const ONE: Self = Self(1);
    /// The most replicas that a prediction covers.
    pub const MAX: u32 = 100_000;

    /// The bare number.
    pub fn get(self) -> u32 {
        self.0
    }
}

impl Default for Replicas {
    fn default() -> Self {
        Self::ONE
    }
}

impl FromStr for Replicas {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let count = text.trim().parse().ok().filter(|count| (1..=Self::MAX).contains(count));
        let remedy = || format!("Give a whole number from 1 to {}", Self::MAX);
        count.map(Self).ok_or_else(|| Invalid::value(text, "a number of replicas", remedy()))
    }
}

impl Display for Replicas {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
