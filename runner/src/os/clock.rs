//! The run's clock: `shared` is handed times that count from its start.

use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use loadline_shared::base::units::Time;
use loadline_shared::log::event::Event;

#[derive(Debug, Clone, Copy)]
pub struct RunClock(Instant);

impl RunClock {
    pub fn start() -> Self {
        Self(Instant::now())
    }

    pub fn now(self) -> Time {
        self.0.elapsed()
    }

    pub fn time_of(self, instant: Instant) -> Time {
        instant.saturating_duration_since(self.0)
    }

    /// The time of day at which it read zero.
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

/// The time of day.
pub fn since_epoch() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
}

/// When the run started, by the time of day. Viewers tell from that whether its last tick is recent.
pub struct TimeOfDay(pub Duration);

impl TimeOfDay {
    /// An event if the time of day and the run's clock have drifted apart since the last one.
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
    fn a_jump_in_the_time_of_day_is_noted_once() {
        let (seconds, mut day) = (Duration::from_secs, TimeOfDay(Duration::from_secs(1000)));
        let jumps =
            [(1006, 5), (1100, 6), (1101, 7)].map(|(time, now)| day.jump(seconds(time), seconds(now)));
        assert_eq!(jumps, [None, Some(Event::Clock { since_epoch: seconds(1094) }), None]);
    }
}
