//! Finds the format and the length of a file of audio.

use std::time::Duration;

use loadline_shared::base::text::Invalid;
use loadline_wire::wav::Layout;
use symphonia::core::errors::Error;
use symphonia::core::formats::probe::Hint;
use symphonia::core::formats::{FormatId, FormatReader, MediaInfo, TrackType, well_known};
use symphonia::core::io::{MediaSource, MediaSourceStream};
use symphonia::core::units::{Duration as Ticks, TimeBase};

use super::Result;
use super::caught::catch_panic;

/// The extensions by which the files of audio in a folder are found. The last few are found only to be refused.
pub const EXTENSIONS: [&str; 17] = [
    "wav", "wave", "mpeg", "flac", "mp3", "mpga", "ogg", "oga", "opus", "m4a", "mp4", "webm", "aac", "aif",
    "aiff", "amr", "wma",
];
/// The most silence that a lossy encoder adds to a recording, and that a player leaves out. AAC-LC adds up to 2,112 samples
/// at the start and 1,024 at the end, which is 392 ms at 8 kHz.
const MAX_PADDING: Duration = Duration::from_millis(392);
const CONVERT: &str = "Convert it to WAV, FLAC, MP3, Ogg, M4A or WebM, or remove it";

/// Each format with its extension and its media type.
const FORMATS: [(FormatId, &str, &str); 6] = [
    (well_known::FORMAT_ID_WAVE, "wav", "audio/wav"),
    (well_known::FORMAT_ID_FLAC, "flac", "audio/flac"),
    (well_known::FORMAT_ID_MP3, "mp3", "audio/mpeg"),
    (well_known::FORMAT_ID_OGG, "ogg", "audio/ogg"),
    (well_known::FORMAT_ID_ISOMP4, "m4a", "audio/mp4"),
    (well_known::FORMAT_ID_MKV, "webm", "audio/webm"),
];

/// What a file of audio is.
pub struct Recording {
    pub extension: &'static str,
    pub media_type: &'static str,
    pub length: Duration,
}

/// Reads a file to its end. The length in its header is not trusted alone, because a recorder that streams leaves that
/// blank, and a file that was cut short has too long a one. `start` is the file's first bytes.
pub fn inspect(file: impl MediaSource + 'static, start: &[u8]) -> Result<Recording> {
    let recording = catch_panic(|| {
        let stream = MediaSourceStream::new(Box::new(file), Default::default());
        let probe = symphonia::default::get_probe();
        let mut reader = probe.probe(&Hint::new(), stream, Default::default(), Default::default()).ok()?;
        let (_, extension, media_type) =
            *FORMATS.iter().find(|format| format.0 == reader.format_info().format)?;
        Some(Recording { extension, media_type, length: length(&mut *reader, Layout::of_header(start))? })
    });
    match recording.flatten() {
        None => Err(Invalid::new("it is damaged, or is not audio in a format that loadline reads", CONVERT)),
        Some(recording) if recording.length.is_zero() => Err(Invalid::new("it has no sound", "Remove it")),
        Some(recording) => Ok(recording),
    }
}

/// The last packet of a WAV file claims a full length even if it is short, so such a file is measured by its `layout`.
fn length(reader: &mut dyn FormatReader, layout: Option<Layout>) -> Option<Duration> {
    let track = reader.default_track(TrackType::Audio)?;
    let (id, time_base) = (track.id, track.time_base?);
    let (mut first, mut end, mut bytes) = (None, 0, 0);
    loop {
        match reader.next_packet() {
            Ok(Some(packet)) if packet.track_id == id && !packet.data.is_empty() => {
                let start = packet.pts.get().saturating_add_unsigned(packet.trim_start.get());
                bytes += packet.data.len() as u64;
                first = first.or(Some(start.max(0)));
                end = end.max(start.saturating_add_unsigned(packet.dur.get()));
            }
            Ok(Some(_)) => {}
            Ok(None) => break,
            Err(Error::IoError(error)) if error.kind() == std::io::ErrorKind::UnexpectedEof => break,
            Err(_) => return None,
        }
    }
    if let Some(layout) = layout {
        return Some(layout.length(layout.header_bytes + bytes));
    }
    let ticks = Ticks::new(end.saturating_sub(first.unwrap_or(0)).max(0).unsigned_abs());
    let of_packets = duration(time_base, ticks)?;
    let MediaInfo { time_base, duration: ticks, .. } = *reader.media_info();
    let stated = time_base.zip(ticks).and_then(|(time_base, ticks)| duration(time_base, ticks));
    let lacks_only_padding = |stated: &Duration| {
        !stated.is_zero() && of_packets.checked_sub(*stated).is_some_and(|rest| rest <= MAX_PADDING)
    };
    Some(stated.filter(lacks_only_padding).unwrap_or(of_packets))
}

fn duration(time_base: TimeBase, ticks: Ticks) -> Option<Duration> {
    Duration::try_from_secs_f64(time_base.calc_duration(ticks)?.as_secs_f64()).ok()
}
