//! Reads the text files that users name: plans, certificates, datasets, traces and tokenizers.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use loadline_shared::base::text::Invalid;
use loadline_shared::plan;

/// Reads a file of at most `max_mib` MiB, in UTF-8 or in the encoding of its byte-order mark. `remedy` goes into any
/// error about its size or its encoding.
pub fn read(path: &Path, max_mib: u64, remedy: &str) -> Result<String, Invalid> {
    let max_bytes = max_mib << 20;
    let read = || -> io::Result<Option<Vec<u8>>> {
        let (file, mut bytes) = (File::open(path)?, Vec::new());
        // A pipe reports a length of zero, so the limit is checked again while reading.
        let length = file.metadata()?.len();
        if length > max_bytes {
            return Ok(None);
        }
        bytes.try_reserve_exact(length as usize)?;
        Ok((file.take(max_bytes + 1).read_to_end(&mut bytes)? as u64 <= max_bytes).then_some(bytes))
    };
    let bytes = read().map_err(|error| Invalid::new(error.to_string(), "Check the path"))?;
    let bytes = bytes.ok_or_else(|| Invalid::new(format!("it is over {max_mib} MiB"), remedy))?;
    decoded(&bytes, remedy).map(Cow::into_owned)
}

/// Refuses the short pointer that a clone without Git LFS leaves in place of a large file.
pub fn refuse_lfs_pointer(text: &str) -> Result<(), Invalid> {
    if text.starts_with("version https://git-lfs.github.com/spec/") {
        let remedy = "Run `git lfs pull` in its repository, or download the file itself";
        return Err(Invalid::new("it is a Git LFS pointer, and not the file that it stands for", remedy));
    }
    Ok(())
}

/// Decodes `bytes` as text, and refuses binary data. UTF-8 is not copied.
pub fn decoded<'a>(bytes: &'a [u8], remedy: &str) -> Result<Cow<'a, str>, Invalid> {
    decoded_from(bytes, 1, remedy)
}

/// Like [`decoded`], for the part of a file that begins on the line `first_line`.
pub fn decoded_from<'a>(bytes: &'a [u8], first_line: u64, remedy: &str) -> Result<Cow<'a, str>, Invalid> {
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(bytes);
    match if is_damaged { text.find(char::REPLACEMENT_CHARACTER) } else { text.find('\0') } {
        Some(at) => Err(Invalid::new(plan::not_unicode().cause, remedy)
            .at(format_args!("line {}", Lines::from_line(&text, first_line).at(at)))),
        None => Ok(text),
    }
}

/// Finds the line numbers of an increasing series of byte offsets. LF, CRLF and CR each end a line.
pub struct Lines<'a> {
    text: &'a [u8],
    offset: usize,
    line: u64,
}

impl<'a> Lines<'a> {
    pub fn new(text: &'a str) -> Self {
        Self::from_line(text, 1)
    }

    /// The lines of a part of a file, whose first line has the number `line`.
    pub fn from_line(text: &'a str, line: u64) -> Self {
        Self { text: text.as_bytes(), offset: 0, line }
    }

    /// The line number at `offset`, which must not be before the previous one.
    pub fn at(&mut self, offset: usize) -> u64 {
        let (rest, length) = (&self.text[self.offset..], offset.saturating_sub(self.offset));
        let ends = memchr::memchr2_iter(b'\n', b'\r', &rest[..length]);
        self.line += ends.filter(|&at| !rest[at..].starts_with(b"\r\n")).count() as u64;
        self.offset += length;
        self.line
    }

    /// The line on which `slice` begins. It must be a part of the text.
    pub fn of(&mut self, slice: &str) -> u64 {
        self.at(slice.as_ptr().addr() - self.text.as_ptr().addr())
    }
}
