//! How far one clock is ahead of another, from questions and their answers.

use std::time::Duration;

use crate::base::units::{Time, to_nanos};

/// Two quartz clocks drift apart by less than one part in this many.
const DRIFT: i64 = 10_000;

/// The other clock was read after the question left and before the answer came. That bounds the
/// offset however the delays fell, and each further answer can only narrow the bounds.
#[derive(Debug, Clone, Copy, Default)]
pub struct Offset {
    /// In nanoseconds, with when they last held.
    bounds: Option<(i64, i64, Time)>,
    /// The one in use, and the most by which any in use may have been wrong.
    adopted: Option<i64>,
    worst: u64,
}

fn signed(time: Time) -> i64 {
    to_nanos(time).try_into().unwrap_or(i64::MAX)
}

fn moved(time: Time, nanos: i64) -> Time {
    Duration::from_nanos(to_nanos(time).saturating_add_signed(nanos))
}

impl Offset {
    /// `said` is by the other clock, and `asked` and `heard` by this one.
    pub fn add(&mut self, asked: Time, said: Time, heard: Time) {
        let (mut low, mut high) = (signed(said) - signed(heard), signed(said) - signed(asked));
        if let Some((known_low, known_high, at)) = self.bounds {
            let drift = signed(heard.saturating_sub(at)) / DRIFT;
            let both = (low.max(known_low - drift), high.min(known_high + drift));
            // If they do not meet, a machine has slept or its clock is being slewed.
            if both.0 <= both.1 {
                (low, high) = both;
            }
        }
        self.bounds = Some((low, high, heard));
        if let Some(adopted) = self.adopted {
            self.worst = self.worst.max(adopted.abs_diff(low)).max(adopted.abs_diff(high));
        }
    }

    /// Times are translated by the present estimate until the next call, so that a time comes back
    /// just as it went out. Nothing may be in flight.
    pub fn adopt(&mut self) {
        if let Some((low, high, _)) = self.bounds {
            self.adopted = Some(low.midpoint(high));
            self.worst = self.worst.max(low.abs_diff(high).div_ceil(2));
        }
    }

    pub fn there(&self, here: Time) -> Time {
        moved(here, self.adopted.unwrap_or(0))
    }

    pub fn here(&self, there: Time) -> Time {
        moved(there, -self.adopted.unwrap_or(0))
    }

    pub fn ahead_ms(&self) -> f64 {
        self.adopted.unwrap_or(0) as f64 / 1e6
    }

    pub fn uncertainty(&self) -> Duration {
        Duration::from_nanos(self.worst)
    }
}
