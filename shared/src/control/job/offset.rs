//! Estimates how far another task's clock is ahead of this one, from round trips of messages.

use std::time::Duration;

use crate::base::units::{Time, to_nanos};

/// Two quartz clocks drift apart by less than 1 / `DRIFT_DIVISOR` of the time that passes.
const DRIFT_DIVISOR: i64 = 10_000;

/// The offset of another clock. The other clock is read after a question is sent and before its answer arrives, so
/// each round trip bounds the offset whatever the network's delays were. Further round trips narrow the bounds.
#[derive(Debug, Clone, Copy, Default)]
pub struct Offset {
    /// The lower and upper bound in nanoseconds, and when they were last updated.
    bounds: Option<(i64, i64, Time)>,
    /// The offset that is used to translate times, in nanoseconds.
    adopted: Option<i64>,
    /// The largest error that any adopted offset may have had, in nanoseconds.
    worst: u64,
}

fn signed(time: Time) -> i64 {
    to_nanos(time).try_into().unwrap_or(i64::MAX)
}

fn moved(time: Time, nanos: i64) -> Time {
    Duration::from_nanos(to_nanos(time).saturating_add_signed(nanos))
}

impl Offset {
    /// Adds one round trip. `asked` and `answered` are on this clock, and `remote` is the other clock's reading
    /// between them.
    pub fn add(&mut self, asked: Time, remote: Time, answered: Time) {
        let (mut low, mut high) = (signed(remote) - signed(answered), signed(remote) - signed(asked));
        if let Some((known_low, known_high, at)) = self.bounds {
            let drift = signed(answered.saturating_sub(at)) / DRIFT_DIVISOR;
            let both = (low.max(known_low - drift), high.min(known_high + drift));
            // If the old and the new bounds do not overlap, a machine has slept or its clock is being adjusted, and
            // only the new bounds hold.
            if both.0 <= both.1 {
                (low, high) = both;
            }
        }
        self.bounds = Some((low, high, answered));
        if let Some(adopted) = self.adopted {
            self.worst = self.worst.max(adopted.abs_diff(low)).max(adopted.abs_diff(high));
        }
    }

    /// Uses the current estimate for all translations until the next call, so that a time translated there and back is
    /// unchanged. Call it only when no request is in flight.
    pub fn adopt(&mut self) {
        if let Some((low, high, _)) = self.bounds {
            self.adopted = Some(low.midpoint(high));
            self.worst = self.worst.max(low.abs_diff(high).div_ceil(2));
        }
    }

    /// Translates a time on this clock to the other clock.
    pub fn there(&self, here: Time) -> Time {
        moved(here, self.adopted.unwrap_or(0))
    }

    /// Translates a time on the other clock to this clock.
    pub fn here(&self, there: Time) -> Time {
        moved(there, -self.adopted.unwrap_or(0))
    }

    /// How far the other clock is ahead, in milliseconds.
    pub fn ahead_ms(&self) -> f64 {
        self.adopted.unwrap_or(0) as f64 / 1e6
    }

    /// The largest error that a translated time may have had.
    pub fn uncertainty(&self) -> Duration {
        Duration::from_nanos(self.worst)
    }
}
