//! Detects that loadline itself did not run for a while, as when it is suspended or its machine stalls.

use std::time::Duration;

use super::TICK;
use crate::base::units::Time;
use crate::log::event::Pause;
use crate::log::record::Record;

/// A tick that is late by less than this is ordinary lag.
const MIN_PAUSE: Duration = Duration::from_millis(500);

/// A late tick alone may be caused by a slow disk, while the load threads run on. So a gap between two ticks counts as
/// a pause only if a request that was due or in flight during it was also sent or read late.
#[derive(Debug, Default)]
pub struct GeneratorPauses {
    unconfirmed: Vec<Pause>,
}

impl GeneratorPauses {
    /// Takes in the times of two consecutive ticks, and returns whether the generator may have paused between them.
    pub fn note_ticks(&mut self, previous: Time, now: Time) -> bool {
        let gap = Pause { from: previous + TICK, until: now };
        let is_long = gap.length() >= MIN_PAUSE;
        self.unconfirmed.extend(is_long.then_some(gap));
        is_long
    }

    /// The gaps between ticks that these records show to be pauses.
    pub fn confirmed_by(&mut self, ended: &[Record]) -> Vec<Pause> {
        let made_late = |gap: &mut Pause| {
            ended.iter().any(|record| {
                record.lag.max(record.read_lag) >= MIN_PAUSE / 2 && gap.overlaps(record.due, record.ended)
            })
        };
        self.unconfirmed.extract_if(.., made_late).collect()
    }

    /// Forgets the unconfirmed gaps. Call it when the server has drained, since no later request can confirm them.
    pub fn clear(&mut self) {
        self.unconfirmed.clear();
    }
}
