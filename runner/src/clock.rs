//! The run's clock: `shared` is handed times that count from its start.

use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use loadline_shared::units::Time;

use crate::exit::{Error, Result};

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

    /// Sleeps until `time`, or for ever if there is none.
    pub async fn sleep_until(self, time: Option<Time>) {
        match time {
            Some(time) => tokio::time::sleep_until((self.0 + time).into()).await,
            None => std::future::pending().await,
        }
    }
}

/// Every runtime in loadline has one thread.
pub fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}

/// Runs `work` on a runtime of its own, on this thread.
pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = runtime().map_err(Error::out_of_resources)?;
    let result = runtime.block_on(work);
    // A name lookup that has hung must not hold up the caller.
    runtime.shutdown_background();
    result
}

/// The time of day.
pub fn since_epoch() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
}
