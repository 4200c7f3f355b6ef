//! Random draws that depend only on their key, and never on the order of drawing, the thread or the machine.

use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use serde::{Deserialize, Serialize};

/// What a draw is for. Each purpose has a random stream of its own.
#[derive(Debug, Clone, Copy)]
pub enum Purpose {
    /// The gap before a request.
    Arrival,
    /// The length of a prompt.
    InputLength,
    /// The length of a reply.
    OutputLength,
    /// The words of a synthetic prompt.
    Text,
    /// The words that open a prompt and keep it out of caches.
    Salt,
    /// The class of a conversation.
    Class,
    /// The number of turns in a conversation.
    Turns,
    /// The shared prefix that opens a conversation.
    Prefix,
    /// The think time after a reply.
    Think,
    /// The order of a dataset's rows, or of a sample.
    Shuffle,
    /// The pixels of a synthetic image.
    Image,
    /// The jitter of a retry.
    Retry,
    /// The shard that sends a conversation.
    Shard,
    /// Whether a request is a canary.
    Canary,
    /// Where a canary's code stands in its prompt.
    Depth,
    /// The digits of a canary's code.
    Code,
    /// Whether a reply is in the sample that is checked.
    Check,
    /// The length of a tool result.
    ToolLength,
    /// The words of a tool result.
    ToolText,
    /// Whether a user hangs up on a request, and when.
    Cancel,
    /// The number of texts in a request.
    Inputs,
    /// The length and the sound of synthetic audio.
    Audio,
    /// The replica that a conversation is sent to.
    Replica,
}

/// A seed combined with the parts that identify a draw, such as its step and its class.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Key(u64);

impl Key {
    /// The key of a whole run.
    pub fn new(seed: u64) -> Self {
        Self(0).with(seed)
    }

    /// Derives the key of one part, such as a step or a class, from its number.
    pub fn with(self, part: u64) -> Self {
        Self(Pcg64Mcg::seed_from_u64(self.0 ^ part).random())
    }

    /// Derives a key from a text.
    pub fn with_text(self, text: &str) -> Self {
        text.bytes().fold(self, |key, byte| key.with(byte.into()))
    }

    /// The key as a random number.
    pub fn number(self) -> u64 {
        self.0
    }

    /// The random generator for draw number `index` of a purpose.
    pub fn rng(self, purpose: Purpose, index: u64) -> Pcg64Mcg {
        Pcg64Mcg::seed_from_u64(self.with(purpose as u64).0 ^ index)
    }
}
