//! The bytes of a dataset or a trace, decompressed. They are checked as they are read, so that a file
//! which never ends is refused early, and without filling the memory.

use std::fs::File;
use std::io::{self, Cursor, Read, Seek, Write};
use std::path::Path;

use flate2::read::MultiGzDecoder;
use loadline_shared::base::format::number;
use loadline_shared::base::text::Invalid;
use loadline_shared::plan::{LARGEST_DATA, check_data_size, not_unicode};
use tempfile::SpooledTempFile;

use super::row::Position;
use super::{MOST_LINES, Result, SAVE_AS, check_size};

/// The limit for a pipe or a device. It is lower than a file's, since only reading that far shows it to be too long.
const LARGEST_STREAM: u64 = 512 << 20;
/// Contents of unknown size wait in a temporary file once they are larger than this.
const LARGEST_IN_MEMORY: usize = 32 << 20;
const CHUNK_BYTES: u64 = 1 << 20;

const GZIP: &[u8] = b"\x1f\x8b";
const ZSTANDARD: &[u8] = b"\x28\xb5\x2f\xfd";
const PARQUET: &[u8] = b"PAR1";
const UNPACK: &str = "Unpack it, and name the file inside. Only gzip and Zstandard are decompressed";
/// Formats that are not read: the offset of each one's signature, the signature, its name, and the remedy.
const UNREAD: [(usize, &[u8], &str, &str); 6] = [
    (0, b"PK\x03\x04", "a ZIP archive or an Excel workbook", "Unpack it, or save the sheet as CSV"),
    (257, b"ustar\0", "a tar archive", UNPACK),
    (257, b"ustar  \0", "a tar archive", UNPACK),
    (0, b"\xfd7zXZ\0", "compressed with xz", UNPACK),
    (4, b"1AY&SY", "compressed with bzip2", UNPACK),
    (0, b"ARROW1", "an Arrow file", SAVE_AS),
];

pub enum Contents {
    Text(Vec<u8>),
    Parquet(Vec<u8>),
}

pub fn read(path: &Path) -> Result<Contents> {
    let unreadable = |error: io::Error| Invalid::new(error.to_string(), "Check the path");
    let mut file = File::open(path).map_err(unreadable)?;
    let metadata = file.metadata().map_err(unreadable)?;
    check_data_size(metadata.len())?;
    let mut signature = Vec::new();
    (&mut file).take(ZSTANDARD.len() as u64).read_to_end(&mut signature).map_err(unreadable)?;

    let (is_gzip, is_zstandard) = (signature.starts_with(GZIP), signature == ZSTANDARD);
    let mut check =
        Check { is_stream: !metadata.is_file(), is_compressed: is_gzip || is_zstandard, ..Check::default() };
    let raw = Cursor::new(signature).chain(file).take(check.largest() + 1);
    let reader: Box<dyn Read> = if is_gzip {
        Box::new(MultiGzDecoder::new(raw))
    } else if is_zstandard {
        Box::new(zstd::Decoder::new(raw).map_err(unreadable)?)
    } else {
        Box::new(raw)
    };

    let mut bytes = Vec::new();
    if check.is_stream || check.is_compressed {
        let mut spool = SpooledTempFile::new(LARGEST_IN_MEMORY);
        check.copy(reader, &mut spool)?;
        bytes.try_reserve_exact(check.bytes as usize).map_err(|error| no_room(error.into()))?;
        spool.rewind().and_then(|()| spool.read_to_end(&mut bytes)).map_err(no_room)?;
    } else {
        bytes.try_reserve_exact(metadata.len() as usize).map_err(|error| no_room(error.into()))?;
        check.copy(reader, &mut bytes)?;
    }
    Ok(if bytes.starts_with(PARQUET) { Contents::Parquet(bytes) } else { Contents::Text(bytes) })
}

fn no_room(error: io::Error) -> Invalid {
    let remedy = "Use a part of it, or set TMPDIR to a folder with free space";
    Invalid::new(format!("there is no room to read it: {error}"), remedy)
}

/// What the first bytes show the contents to be.
#[derive(Default, Clone, Copy, PartialEq)]
enum Kind {
    /// Text in UTF-8 with a row on each line.
    #[default]
    Lines,
    /// JSON in UTF-8, which may have all its rows on one line.
    Json,
    /// Parquet or UTF-16, in which any byte may occur.
    Binary,
}

/// The limits that are checked while the contents are read.
#[derive(Default)]
struct Check {
    is_stream: bool,
    is_compressed: bool,
    kind: Kind,
    bytes: u64,
    line_feeds: u64,
    /// The bytes since the last line end.
    open_line: usize,
}

impl Check {
    fn largest(&self) -> u64 {
        if self.is_stream { LARGEST_STREAM } else { LARGEST_DATA }
    }

    fn copy(&mut self, mut from: impl Read, to: &mut impl Write) -> Result<()> {
        let mut chunk = Vec::with_capacity(CHUNK_BYTES as usize);
        loop {
            chunk.clear();
            (&mut from).take(CHUNK_BYTES).read_to_end(&mut chunk).map_err(|error| {
                match self.is_compressed {
                    true => Invalid::new(
                        format!("it is damaged or cut short: {error}"),
                        "Download or compress it again",
                    ),
                    false => Invalid::new(error.to_string(), "Check the path"),
                }
            })?;
            if chunk.is_empty() {
                return Ok(());
            }
            self.add(&chunk)?;
            to.write_all(&chunk).map_err(no_room)?;
        }
    }

    fn add(&mut self, chunk: &[u8]) -> Result<()> {
        if self.bytes == 0 {
            self.kind = kind_of(chunk)?;
        }
        self.bytes += chunk.len() as u64;
        if self.bytes > self.largest() {
            return Err(match self.is_stream {
                true => Invalid::new(
                    "it is a pipe or a device, and has not ended after 512 MiB",
                    "Cut it short, or save it to a file, which may have 2 GiB",
                ),
                false => Invalid::new("it is over 2 GiB once decompressed", "Use a part of it"),
            });
        }
        if self.kind == Kind::Binary { Ok(()) } else { self.add_text(chunk) }
    }

    fn add_text(&mut self, chunk: &[u8]) -> Result<()> {
        let nul = memchr::memchr(0, chunk);
        self.line_feeds += memchr::memchr_iter(b'\n', &chunk[..nul.unwrap_or(chunk.len())]).count() as u64;
        let position = Position::Line(self.line_feeds + 1);
        if nul.is_some() {
            return Err(Invalid::new(not_unicode().cause, SAVE_AS).at(position));
        }
        if self.line_feeds > MOST_LINES {
            return Err(Invalid::new(
                format!("it has over {} lines", number(MOST_LINES as f64)),
                "Use a part of it",
            ));
        }
        self.open_line = match memchr::memrchr2(b'\n', b'\r', chunk) {
            Some(end) => chunk.len() - end - 1,
            None => self.open_line + chunk.len(),
        };
        if self.kind == Kind::Lines { check_size(self.open_line, position) } else { Ok(()) }
    }
}

fn kind_of(start: &[u8]) -> Result<Kind> {
    let has =
        |offset: usize, signature: &[u8]| start.get(offset..).is_some_and(|rest| rest.starts_with(signature));
    if let Some(&(.., format, remedy)) = UNREAD.iter().find(|(offset, signature, ..)| has(*offset, signature))
    {
        return Err(Invalid::new(format!("it is {format}"), remedy));
    }
    let (encoding, mark) = encoding_rs::Encoding::for_bom(start).unwrap_or((encoding_rs::UTF_8, 0));
    Ok(match start[mark..].trim_ascii_start().first() {
        _ if start.starts_with(PARQUET) || encoding != encoding_rs::UTF_8 => Kind::Binary,
        Some(b'[' | b'{') => Kind::Json,
        _ => Kind::Lines,
    })
}
