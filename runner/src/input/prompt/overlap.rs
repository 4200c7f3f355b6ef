//! Estimates how much of a dataset's prompt is a prefix of an earlier prompt, and so could come from a prefix cache.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hasher};

/// Prefixes are compared in steps of this many bytes. That is about eight tokens, which is finer than the blocks of
/// most caches.
const STEP_BYTES: usize = 32;

/// The hash of every prefix of every text so far.
#[derive(Debug, Default)]
pub struct Overlap(HashSet<u64>);

impl Overlap {
    /// Adds `text`, and returns the fraction of it that is a prefix of an earlier text with the same `shared_prefix`.
    pub fn share(&mut self, shared_prefix: impl std::hash::Hash, text: &str) -> f64 {
        let mut hasher = DefaultHasher::new();
        shared_prefix.hash(&mut hasher);
        let is_shared = |piece: &&[u8]| {
            hasher.write(piece);
            !self.0.insert(hasher.finish())
        };
        let shared_bytes: usize = text.as_bytes().chunks(STEP_BYTES).filter(is_shared).map(<[u8]>::len).sum();
        shared_bytes as f64 / text.len().max(1) as f64
    }
}
