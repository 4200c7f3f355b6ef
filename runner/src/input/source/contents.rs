//! Reads and decompresses the bytes of a dataset or a trace. Limits are checked while reading, so that an endless file
//! is refused early and does not fill the memory.

use std::fs::File;
use std::io::{self, Cursor, Read, Seek, Write};
use std::path::Path;

use flate2::read::MultiGzDecoder;
use loadline_shared::base::format::number;
use loadline_shared::base::text::Invalid;
use loadline_shared::plan::{MAX_DATA_BYTES, check_data_size, not_unicode};
use tempfile::{SpooledData, SpooledTempFile};

use super::row::Position;
use super::{MAX_LINES, Result, SAVE_AS, check_size};

/// The size limit for a pipe or a device. It is lower than a file's, because a stream shows its size only by being
/// read.
const MAX_STREAM_BYTES: u64 = 512 << 20;
/// Contents of unknown size go to a temporary file once they exceed this size.
pub const MAX_IN_MEMORY_BYTES: usize = 32 << 20;
const CHUNK_BYTES: u64 = 1 << 20;

const GZIP: &[u8] = b"\x1f\x8b";
const ZSTANDARD: &[u8] = b"\x28\xb5\x2f\xfd";
const PARQUET: &[u8] = b"PAR1";
const UNPACK: &str = "Unpack it, and name the file inside. Only gzip and Zstandard are decompressed";
/// A format that is recognised only to be refused.
struct Unsupported {
    /// Where in the file the signature is.
    offset: usize,
    signature: &'static [u8],
    name: &'static str,
    remedy: &'static str,
}

const UNSUPPORTED: [Unsupported; 6] = [
    Unsupported {
        offset: 0,
        signature: b"PK\x03\x04",
        name: "a ZIP archive or an Excel workbook",
        remedy: "Unpack it, or save the sheet as CSV",
    },
    Unsupported { offset: 257, signature: b"ustar\0", name: "a tar archive", remedy: UNPACK },
    Unsupported { offset: 257, signature: b"ustar  \0", name: "a tar archive", remedy: UNPACK },
    Unsupported { offset: 0, signature: b"\xfd7zXZ\0", name: "compressed with xz", remedy: UNPACK },
    Unsupported { offset: 4, signature: b"1AY&SY", name: "compressed with bzip2", remedy: UNPACK },
    Unsupported { offset: 0, signature: b"ARROW1", name: "an Arrow file", remedy: SAVE_AS },
];

/// The decompressed bytes of a file, which have passed the limits.
pub struct Contents {
    pub bytes: SpooledData,
    pub is_parquet: bool,
}

/// Reads a file. Compression and Parquet are recognised by their signatures, not by the file's name.
pub fn read(path: &Path) -> Result<Contents> {
    let unreadable = |error: io::Error| Invalid::new(error.to_string(), "Check the path");
    let mut file = File::open(path).map_err(unreadable)?;
    let metadata = file.metadata().map_err(unreadable)?;
    check_data_size(metadata.len())?;
    let mut signature = Vec::new();
    (&mut file).take(ZSTANDARD.len() as u64).read_to_end(&mut signature).map_err(unreadable)?;

    let (is_gzip, is_zstandard) = (signature.starts_with(GZIP), signature == ZSTANDARD);
    let mut checker = LimitChecker {
        is_stream: !metadata.is_file(),
        is_compressed: is_gzip || is_zstandard,
        ..LimitChecker::default()
    };
    let raw = Cursor::new(signature).chain(&file).take(checker.max_bytes() + 1);
    let reader: Box<dyn Read + '_> = if is_gzip {
        Box::new(MultiGzDecoder::new(raw))
    } else if is_zstandard {
        Box::new(zstd::Decoder::new(raw).map_err(unreadable)?)
    } else {
        Box::new(raw)
    };

    let bytes = if checker.is_stream || checker.is_compressed {
        let mut spool = SpooledTempFile::new(MAX_IN_MEMORY_BYTES);
        checker.copy(reader, &mut spool)?;
        spool.rewind().map_err(no_room)?;
        spool.into_inner()
    } else {
        checker.copy(reader, &mut io::sink())?;
        file.rewind().map_err(unreadable)?;
        SpooledData::OnDisk(file)
    };
    Ok(Contents { bytes, is_parquet: checker.kind == Kind::Parquet })
}

/// The error for a file whose contents do not fit into the memory or into a temporary file.
pub fn no_room(error: io::Error) -> Invalid {
    let remedy = "Use a part of it, or set TMPDIR to a folder with free space";
    Invalid::new(format!("there is no room to read it: {error}"), remedy)
}

/// The kind of the contents, as their first bytes show it.
#[derive(Default, Clone, Copy, PartialEq)]
enum Kind {
    /// UTF-8 text with one row on each line.
    #[default]
    Lines,
    /// UTF-8 JSON, which may have all its rows on one line.
    Json,
    /// UTF-16, in which any byte may occur.
    Utf16,
    Parquet,
}

/// Checks the limits on the contents while they are read.
#[derive(Default)]
struct LimitChecker {
    is_stream: bool,
    is_compressed: bool,
    kind: Kind,
    bytes: u64,
    line_feeds: u64,
    /// The number of bytes since the last line ending.
    current_line_bytes: usize,
}

impl LimitChecker {
    fn max_bytes(&self) -> u64 {
        if self.is_stream { MAX_STREAM_BYTES } else { MAX_DATA_BYTES }
    }

    /// Copies all the bytes, and checks each chunk.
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
        if self.bytes > self.max_bytes() {
            return Err(match self.is_stream {
                true => Invalid::new(
                    "it is a pipe or a device, and has not ended after 512 MiB",
                    "Cut it short, or save it to a file, which may have 2 GiB",
                ),
                false => Invalid::new("it is over 2 GiB once decompressed", "Use a part of it"),
            });
        }
        if matches!(self.kind, Kind::Utf16 | Kind::Parquet) { Ok(()) } else { self.add_text(chunk) }
    }

    fn add_text(&mut self, chunk: &[u8]) -> Result<()> {
        let nul = memchr::memchr(0, chunk);
        self.line_feeds += memchr::memchr_iter(b'\n', &chunk[..nul.unwrap_or(chunk.len())]).count() as u64;
        let position = Position::Line(self.line_feeds + 1);
        if nul.is_some() {
            return Err(Invalid::new(not_unicode().cause, SAVE_AS).at(position));
        }
        if self.line_feeds > MAX_LINES {
            return Err(Invalid::new(
                format!("it has over {} lines", number(MAX_LINES as f64)),
                "Use a part of it",
            ));
        }
        self.current_line_bytes = match memchr::memrchr2(b'\n', b'\r', chunk) {
            Some(end) => chunk.len() - end - 1,
            None => self.current_line_bytes + chunk.len(),
        };
        if self.kind == Kind::Lines { check_size(self.current_line_bytes, position) } else { Ok(()) }
    }
}

/// Classifies the contents by their first bytes, and refuses unsupported formats.
fn kind_of(start: &[u8]) -> Result<Kind> {
    let has =
        |offset: usize, signature: &[u8]| start.get(offset..).is_some_and(|rest| rest.starts_with(signature));
    if let Some(format) = UNSUPPORTED.iter().find(|format| has(format.offset, format.signature)) {
        return Err(Invalid::new(format!("it is {}", format.name), format.remedy));
    }
    let (encoding, bom_length) = encoding_rs::Encoding::for_bom(start).unwrap_or((encoding_rs::UTF_8, 0));
    Ok(match start[bom_length..].trim_ascii_start().first() {
        _ if start.starts_with(PARQUET) => Kind::Parquet,
        _ if encoding != encoding_rs::UTF_8 => Kind::Utf16,
        Some(b'[' | b'{') => Kind::Json,
        _ => Kind::Lines,
    })
}
