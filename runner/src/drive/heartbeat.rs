//! Noticing that a thread has stalled, whether it was busy or had no core.

use std::cell::Cell;
use std::time::{Duration, Instant};

const BEAT: Duration = Duration::from_millis(5);
/// The runtime's timers are this late by themselves. Windows ticks every 15.6 ms.
const TOLERANCE: Duration = Duration::from_millis(if cfg!(windows) { 17 } else { 2 });

#[derive(Debug)]
pub struct Heartbeat {
    next: Cell<Instant>,
    last_lateness: Cell<Duration>,
}

impl Heartbeat {
    pub fn new() -> Self {
        Self { next: Cell::new(Instant::now() + BEAT), last_lateness: Cell::default() }
    }

    pub async fn beat(&self) {
        loop {
            tokio::time::sleep_until(self.next.get().into()).await;
            self.last_lateness.set(self.next.get().elapsed());
            self.next.set(Instant::now() + BEAT);
        }
    }

    /// The stall that this thread is just coming out of, if any. The beat may or may not have
    /// had its turn yet.
    pub fn stall(&self) -> Duration {
        let lateness = self.next.get().elapsed().max(self.last_lateness.get());
        if lateness > TOLERANCE { lateness } else { Duration::ZERO }
    }
}
