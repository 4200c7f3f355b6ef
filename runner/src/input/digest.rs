//! Digests of files, prompts and replies. Comparisons use them to match those without their text.

use ring::digest::{Context, SHA256};

/// A SHA-256 digest that is being computed.
#[derive(Clone)]
pub struct Digest(Context);

impl Default for Digest {
    fn default() -> Self {
        Self(Context::new(&SHA256))
    }
}

impl Digest {
    pub fn add_number(&mut self, number: u64) {
        self.0.update(&number.to_le_bytes());
    }

    /// Adds the length and then the text, so that the boundary between two texts affects the digest.
    pub fn add_text(&mut self, text: &str) {
        self.add_number(text.len() as u64);
        self.0.update(text.as_bytes());
    }

    /// The first 48 bits of the digest.
    pub fn into_number(self) -> u64 {
        self.0.finish().as_ref()[..6].iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
    }

    pub fn into_hex(self) -> String {
        self.0.finish().as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
    }
}
