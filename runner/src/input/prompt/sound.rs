//! Synthetic audio. It is a hum whose pitch and loudness change as often as syllables do, and is never in a server's cache.

use std::ops::Range;
use std::time::Duration;

use loadline_wire::prompt::Upload;
use loadline_wire::wav;
use rand::Rng;

/// The rate at which speech models take their audio, so that the server need not convert it.
const SAMPLE_RATE: u32 = 16_000;
const SYLLABLE_SAMPLES: usize = 3200;
const PITCH_HZ: Range<f32> = 90.0..260.0;
const LOUDNESS: Range<f32> = 1000.0..8000.0;

/// A random WAV file of the given `length`.
pub fn sound(length: Duration, mut rng: impl Rng) -> Upload {
    let samples = (length.as_secs_f64() * f64::from(SAMPLE_RATE)).round() as usize;
    let data_bytes = samples * size_of::<i16>();
    let mut bytes = wav::header(SAMPLE_RATE, data_bytes as u32);
    bytes.reserve_exact(data_bytes);
    for start in (0..samples).step_by(SYLLABLE_SAMPLES) {
        let (pitch, loudness) = (rng.random_range(PITCH_HZ), rng.random_range(LOUDNESS));
        for nth in 0..SYLLABLE_SAMPLES.min(samples - start) {
            let sawtooth = (nth as f32 * pitch / SAMPLE_RATE as f32).fract() * 2.0 - 1.0;
            let envelope = 1.0 - (2.0 * nth as f32 / SYLLABLE_SAMPLES as f32 - 1.0).abs();
            bytes.extend(((sawtooth * envelope * loudness) as i16).to_le_bytes());
        }
    }
    Upload { extension: "wav", media_type: "audio/wav", bytes }
}
