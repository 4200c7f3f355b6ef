//! The run's clock. Every time that is passed to `shared` counts from the start of this clock.

use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use loadline_shared::base::units::Time;
use loadline_shared::log::event::Event;

/// A monotonic clock that reads zero at the start of a run.
#[derive(Debug, Clone, Copy)]
pub struct RunClock(Instant);

impl RunClock {
    pub fn start() -> Self {
        Self(Instant::now())
    }

    pub fn now(self) -> Time {
        self.0.elapsed()
    }

    /// The reading of this clock at `instant`.
    pub fn time_of(self, instant: Instant) -> Time {
        instant.saturating_duration_since(self.0)
    }

    /// The Unix time at which this clock read zero.
    pub fn since_epoch(self) -> Duration {
        since_epoch().saturating_sub(self.now())
    }

    /// Sleeps until `time`, or for ever if there is none.
    pub async fn sleep_until(self, time: Option<Time>) {
        match time {
            Some(time) => tokio::time::sleep_until((self.0 + time).into()).await,
            None => std::future::pending().await,
        }
    }
}

/// The current Unix time.
pub fn since_epoch() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
}

/// The Unix time at which the run's clock read zero, as last written to the folder. Viewers need it to tell whether
/// the last tick is recent.
pub struct WallClockStart(pub Duration);

impl WallClockStart {
    /// Returns an event if the wall clock has jumped against the run's clock since the last such event.
    pub fn jump(&mut self, since_epoch: Duration, now: Time) -> Option<Event> {
        const TOLERANCE: Duration = Duration::from_secs(2);
        let start = since_epoch.saturating_sub(now);
        (start.abs_diff(self.0) > TOLERANCE).then(|| {
            self.0 = start;
            Event::Clock { since_epoch: start }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jump_of_the_wall_clock_is_noted_once() {
        let (seconds, mut wall_clock) = (Duration::from_secs, WallClockStart(Duration::from_secs(1000)));
        let jumps =
            [(1006, 5), (1100, 6), (1101, 7)].map(|(time, now)| wall_clock.jump(seconds(time), seconds(now)));
        assert_eq!(jumps, [None, Some(Event::Clock { since_epoch: seconds(1094) }), None]);
    }
}
