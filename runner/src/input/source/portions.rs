//! Reads a text file a portion at a time, so that a large file is never in memory as a whole.

use std::io::Read;

use loadline_shared::base::text::Invalid;

use super::contents::no_room;
use super::{Result, SAVE_AS};
use crate::os::text_file::{self, Lines};

/// The part of a file's text that has been read and not yet used.
pub struct Portions {
    reader: Box<dyn Read>,
    portion_bytes: usize,
    text: String,
    /// The bytes after `text`, which may be a part of a character or of a line ending.
    held_back: Vec<u8>,
    /// The number of the line on which `text` begins.
    line: u64,
    is_last: bool,
}

impl Portions {
    /// Reads the first portion, of about `portion_bytes`. A file in UTF-16 is one portion, whatever its size.
    pub fn new(mut reader: Box<dyn Read>, portion_bytes: usize) -> Result<Self> {
        let mut start = Vec::new();
        (&mut reader).take(2).read_to_end(&mut start).map_err(no_room)?;
        let portion_bytes =
            if encoding_rs::Encoding::for_bom(&start).is_some() { usize::MAX } else { portion_bytes };
        let mut portions =
            Self { reader, portion_bytes, text: String::new(), held_back: start, line: 1, is_last: false };
        portions.advance(0)?;
        Ok(portions)
    }

    /// A text that is in memory already, as a single portion.
    pub fn of_whole(text: String) -> Self {
        Self {
            reader: Box::new(std::io::empty()),
            portion_bytes: 0,
            text,
            held_back: Vec::new(),
            line: 1,
            is_last: true,
        }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// The text up to the end of its last line that is complete.
    pub fn whole_lines(&self) -> &str {
        let end =
            if self.is_last { self.text.len() } else { self.text.rfind(['\n', '\r']).map_or(0, |at| at + 1) };
        &self.text[..end]
    }

    /// Finds the file's line numbers in `text`, which must begin where the portion begins.
    pub fn lines<'a>(&self, text: &'a str) -> Lines<'a> {
        Lines::from_line(text, self.line)
    }

    /// Whether the text reaches the end of the file.
    pub fn is_last(&self) -> bool {
        self.is_last
    }

    /// Drops the first `used` bytes of the text, and reads more. A text of which nothing was used doubles in length.
    pub fn advance(&mut self, used: usize) -> Result<()> {
        self.line = self.lines(&self.text).at(used);
        self.text.drain(..used);
        let (mut bytes, wanted) =
            (std::mem::take(&mut self.held_back), self.portion_bytes.max(self.text.len()));
        let read = (&mut self.reader).take(wanted as u64).read_to_end(&mut bytes);
        self.is_last = read.map_err(|error| Invalid::new(error.to_string(), "Check the file"))? < wanted;
        if !self.is_last {
            // The next bytes must not begin inside a character or a line ending, or with what may be a byte-order mark.
            let is_safe_start = |byte: &u8| !matches!(byte, b'\n' | 0x80..=0xBF | 0xEF);
            self.held_back = bytes.split_off(bytes.iter().rposition(is_safe_start).unwrap_or(0));
        }
        let first_line = self.lines(&self.text).at(self.text.len());
        let more = text_file::decoded_from(&bytes, first_line, SAVE_AS)?;
        self.text.try_reserve_exact(more.len()).map_err(|error| no_room(error.into()))?;
        self.text += &more;
        Ok(())
    }
}
