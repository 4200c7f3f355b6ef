//! A digest of what was read from a file, by which comparisons match files whatever their names and formats.

use ring::digest::{Context, SHA256};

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

    /// The length goes first, so that two texts never pass for one.
    pub fn add_text(&mut self, text: &str) {
        self.add_number(text.len() as u64);
        self.0.update(text.as_bytes());
    }

    pub fn into_hex(self) -> String {
        self.0.finish().as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
    }
}
