//! The header of a WAV file. It is read here and not by a library, because the header of a stream gives no true length,
//! and the libraries for whole files refuse that.

use std::time::Duration;

/// The bytes of one sample of 16-bit mono audio.
const SAMPLE_BYTES: u16 = 2;
/// The bytes before the first chunk: `RIFF`, a length and `WAVE`.
const FIRST_CHUNK: usize = 12;
/// The bytes of a chunk's name and length.
const CHUNK_HEAD_BYTES: usize = 8;
/// Where the bytes a second stand in the chunk `fmt `.
const BYTE_RATE_OFFSET: usize = 8;
/// The length that a stream's header gives.
pub const UNKNOWN_LENGTH: u32 = u32::MAX;

/// Where the samples of some audio begin, and how fast they are played.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Layout {
    /// The number of bytes before the first sample.
    pub header_bytes: u64,
    /// The bytes of samples in a second of audio. It is never zero.
    pub bytes_per_second: u32,
}

impl Layout {
    /// The layout of 16-bit samples without a header.
    pub fn of_samples(sample_rate: u32, channels: u32) -> Option<Self> {
        let bytes_per_second = sample_rate.checked_mul(channels)?.checked_mul(SAMPLE_BYTES.into())?;
        (bytes_per_second > 0).then_some(Self { header_bytes: 0, bytes_per_second })
    }

    /// Reads the header at the `start` of a WAV file. Returns `None` if `start` does not hold a whole header.
    pub fn of_header(start: &[u8]) -> Option<Self> {
        let number = |at: usize| Some(u32::from_le_bytes(*start.get(at..)?.first_chunk()?));
        let (mut at, mut bytes_per_second) = (FIRST_CHUNK, None);
        while may_be_wav(start) {
            let (length, contents) = (number(at.checked_add(4)?)? as usize, at + CHUNK_HEAD_BYTES);
            match &start[at..at + 4] {
                b"fmt " => bytes_per_second = number(contents + BYTE_RATE_OFFSET).filter(|&rate| rate > 0),
                b"data" => {
                    return Some(Self { header_bytes: contents as u64, bytes_per_second: bytes_per_second? });
                }
                _ => {}
            }
            at = contents.checked_add(length.checked_next_multiple_of(2)?)?;
        }
        None
    }

    /// The length of the audio in the first `bytes` of the file.
    pub fn length(self, bytes: u64) -> Duration {
        Duration::from_secs(bytes.saturating_sub(self.header_bytes)) / self.bytes_per_second
    }
}

/// Whether `start` is the start of a WAV file, as far as it goes.
pub fn may_be_wav(start: &[u8]) -> bool {
    start.iter().zip(b"RIFF").all(|(byte, expected)| byte == expected)
}

/// The header of 16-bit mono audio whose samples take `data_bytes`.
pub fn header(sample_rate: u32, data_bytes: u32) -> Vec<u8> {
    const FORMAT_BYTES: u32 = 16;
    const UNCOMPRESSED: u16 = 1;
    const CHANNELS: u16 = 1;
    let format: [&[u8]; 6] = [
        &UNCOMPRESSED.to_le_bytes(),
        &CHANNELS.to_le_bytes(),
        &sample_rate.to_le_bytes(),
        &(sample_rate * u32::from(SAMPLE_BYTES)).to_le_bytes(),
        &SAMPLE_BYTES.to_le_bytes(),
        &(SAMPLE_BYTES * 8).to_le_bytes(),
    ];
    let chunks =
        [b"WAVEfmt ", &FORMAT_BYTES.to_le_bytes()[..], &format.concat(), b"data", &data_bytes.to_le_bytes()]
            .concat();
    [b"RIFF", &data_bytes.saturating_add(chunks.len() as u32).to_le_bytes()[..], &chunks].concat()
}
