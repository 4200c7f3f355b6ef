//! How much of a dataset's prompt an earlier one began with.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hasher};

/// In bytes: about eight tokens, which is finer than the blocks of most caches.
const GRAIN: usize = 32;

/// A hash of each start of each text so far.
#[derive(Debug, Default)]
pub struct Overlap(HashSet<u64>);

impl Overlap {
    /// The share of `text`, from its start, that was seen after the same `opening`.
    pub fn share(&mut self, opening: impl std::hash::Hash, text: &str) -> f64 {
        let mut hasher = DefaultHasher::new();
        opening.hash(&mut hasher);
        let is_known = |piece: &&[u8]| {
            hasher.write(piece);
            !self.0.insert(hasher.finish())
        };
        let known: usize = text.as_bytes().chunks(GRAIN).filter(is_known).map(<[u8]>::len).sum();
        known as f64 / text.len().max(1) as f64
    }
}
