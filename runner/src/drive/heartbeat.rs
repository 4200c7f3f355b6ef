//! Detects that a load thread has stalled, because it was busy or because it had no core.

use std::cell::Cell;
use std::time::{Duration, Instant};

const INTERVAL: Duration = Duration::from_millis(5);
/// The normal lateness of Tokio's timers, which is no stall. Windows ticks every 15.6 ms.
const TOLERANCE: Duration = Duration::from_millis(if cfg!(windows) { 17 } else { 2 });

/// A timer that fires every few milliseconds, and measures how late it is.
#[derive(Debug)]
pub struct Heartbeat {
    next: Cell<Instant>,
    last_lateness: Cell<Duration>,
}

impl Heartbeat {
    pub fn new() -> Self {
        Self { next: Cell::new(Instant::now() + INTERVAL), last_lateness: Cell::default() }
    }

    /// Fires for as long as the thread runs.
    pub async fn beat(&self) {
        loop {
            tokio::time::sleep_until(self.next.get().into()).await;
            self.last_lateness.set(self.next.get().elapsed());
            self.next.set(Instant::now() + INTERVAL);
        }
    }

    /// The length of the stall that this thread has just come out of, or zero. The overdue timer may not have fired
    /// yet, so both its current and its previous lateness count.
    pub fn stall(&self) -> Duration {
        let lateness = self.next.get().elapsed().max(self.last_lateness.get());
        if lateness > TOLERANCE { lateness } else { Duration::ZERO }
    }
}
