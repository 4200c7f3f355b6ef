//! Works out what a listener hears of streamed speech, from the times at which its audio arrived.

use std::time::Duration;

use crate::base::units::Time;

/// A player that starts at the first audio, and pauses whenever it has played all that has arrived.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Playback {
    /// When the first audio arrived.
    pub first: Time,
    /// The length of all the audio that has arrived.
    pub audio: Duration,
    /// The time for which the player has had nothing to play.
    pub underrun: Duration,
}

impl Playback {
    /// The player before it is given the first audio, which arrived at `first`.
    pub fn starting_at(first: Time) -> Self {
        Self { first, audio: Duration::ZERO, underrun: Duration::ZERO }
    }

    /// Notes that more audio arrived at `at`, which brings the length of all the audio to `total`.
    pub fn arrive(&mut self, at: Time, total: Duration) {
        let played_out = self.first + self.audio + self.underrun;
        self.underrun += at.saturating_sub(played_out);
        self.audio = total;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The underrun of pieces of audio, each given as its time of arrival and its length, in milliseconds.
    fn underrun(pieces: &[(u64, u64)]) -> u128 {
        let mut playback = Playback::starting_at(Duration::from_millis(pieces[0].0));
        for &(at, length) in pieces {
            playback.arrive(Duration::from_millis(at), playback.audio + Duration::from_millis(length));
        }
        playback.underrun.as_millis()
    }

    #[test]
    fn a_long_wait_is_not_heard_while_earlier_audio_plays() {
        assert_eq!(underrun(&[(100, 1000), (200, 1000), (2100, 1000)]), 0);
    }

    #[test]
    fn each_pause_is_counted_once() {
        assert_eq!(underrun(&[(100, 100), (250, 100), (350, 100), (480, 100)]), 50 + 30);
    }
}
