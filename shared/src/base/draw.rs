//! Random draws that depend on their key alone: never on order, threads or machines.

use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use serde::{Deserialize, Serialize};

/// What a draw is for, so that no two uses share a stream.
#[derive(Debug, Clone, Copy)]
pub enum Purpose {
    Arrival,
    InputLength,
    OutputLength,
    Text,
    Salt,
    Class,
    Turns,
    Prefix,
    Think,
    Shuffle,
    Image,
    Retry,
    Deal,
}

/// A seed, narrowed by a step, a class and so on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Key(u64);

impl Key {
    pub fn new(seed: u64) -> Self {
        Self(0).with(seed)
    }

    pub fn with(self, part: u64) -> Self {
        Self(Pcg64Mcg::seed_from_u64(self.0 ^ part).random())
    }

    pub fn with_text(self, text: &str) -> Self {
        text.bytes().fold(self, |key, byte| key.with(byte.into()))
    }

    pub fn rng(self, purpose: Purpose, index: u64) -> Pcg64Mcg {
        Pcg64Mcg::seed_from_u64(self.with(purpose as u64).0 ^ index)
    }
}
