//! Counts the seconds of audio in a reply as its bytes arrive. Only the header is kept.

use std::time::Duration;

use http::HeaderMap;
use http::header::CONTENT_TYPE;
use loadline_shared::log::record::{ErrorKind, Failure};

use crate::wav::{self, Layout};

/// A WAV header with all its tags is far shorter than this.
const MAX_HEADER_BYTES: usize = 64 << 10;

/// The audio of one reply so far.
#[derive(Debug, Default)]
pub struct AudioStream {
    /// The layout that the server states for samples without a header.
    pub stated: Option<Layout>,
    layout: Option<Layout>,
    /// The first bytes, until they have shown the layout.
    start: Vec<u8>,
    bytes: u64,
}

impl AudioStream {
    /// The stream of a reply with these `headers`. llama.cpp states a sample rate in the content type, and vLLM-Omni in
    /// a header of its own.
    pub fn new(headers: &HeaderMap) -> Self {
        let header = |name: &str| headers.get(name)?.to_str().ok();
        let stated = |parameter: &str, name: &str| {
            let mut parameters = header(CONTENT_TYPE.as_str()).unwrap_or_default().split(';').map(str::trim);
            parameters.find_map(|each| each.strip_prefix(parameter)).or(header(name))?.parse().ok()
        };
        let channels = stated("channels=", "x-audio-channels").unwrap_or(1);
        let is_compressed = header(CONTENT_TYPE.as_str()).is_some_and(|kind| {
            ["mpeg", "mp3", "ogg", "opus", "aac", "flac"].iter().any(|name| kind.contains(name))
        });
        let sample_rate = stated("rate=", "x-audio-sample-rate").filter(|_| !is_compressed);
        Self { stated: sample_rate.and_then(|rate| Layout::of_samples(rate, channels)), ..Self::default() }
    }

    /// Takes more `bytes`. Returns the length of all the audio so far, or `None` if these bytes added no samples.
    pub fn feed(&mut self, bytes: &[u8]) -> Result<Option<Duration>, Failure> {
        self.bytes += bytes.len() as u64;
        if self.layout.is_none() {
            self.start.extend_from_slice(&bytes[..bytes.len().min(MAX_HEADER_BYTES)]);
            let is_wav = wav::may_be_wav(&self.start);
            self.layout = if is_wav { Layout::of_header(&self.start) } else { self.stated };
            if self.layout.is_some() {
                self.start = Vec::new();
            } else if !is_wav || self.start.len() >= MAX_HEADER_BYTES {
                let message = "the reply is neither WAV nor samples with a stated rate, so its length is unknown. Ask for the response_format wav";
                return Err(Failure::new(ErrorKind::Malformed, message));
            }
        }
        Ok(self
            .layout
            .map(|layout| layout.length(self.bytes))
            .filter(|length| !bytes.is_empty() && !length.is_zero()))
    }
}
