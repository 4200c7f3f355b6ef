//! Being woken costs more than reading a chunk. So a thread that has run out of work in a flood of chunks
//! sleeps for a moment, and then finds a dozen. The kernel has noted when each of them came.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Duration;

use loadline_shared::base::units::Time;

/// What is asked for, and about what it takes. Two chunks of one stream that come within it get one time.
const ASKED: Duration = Duration::from_micros(150);
const TAKEN: Duration = Duration::from_micros(200);
/// If so many streams each had their chunks that close together, the thread would never run out of work.
const FEWEST_STREAMS: usize = 200;
/// With fewer chunks in a nap, it saves nothing.
const FEWEST_CHUNKS: u32 = 2;

/// It belongs to one thread. Its fields are atomic only because the runtime's hook must be `Sync`.
#[derive(Debug, Default)]
pub struct Nap {
    streams: AtomicUsize,
    /// When the thread last ran out of work, in nanoseconds, and the chunks since.
    since: AtomicU64,
    stamped: AtomicU64,
}

impl Nap {
    pub fn set_streams(&self, streams: usize) {
        self.streams.store(streams, Relaxed);
    }

    /// Chunks that the kernel has timed. Any others would be timed late.
    pub fn add_stamped(&self, chunks: u32) {
        self.stamped.fetch_add(chunks.into(), Relaxed);
    }

    /// How long to sleep, if at all, for a thread that has just run out of work.
    pub fn length(&self, now: Time, next_due: Option<Time>) -> Option<Duration> {
        let passed = now.saturating_sub(Time::from_nanos(self.since.swap(now.as_nanos() as u64, Relaxed)));
        let pays = TAKEN * self.stamped.swap(0, Relaxed) as u32 >= passed * FEWEST_CHUNKS;
        let is_safe =
            self.streams.load(Relaxed) >= FEWEST_STREAMS && next_due.is_none_or(|due| due > now + TAKEN);
        (pays && is_safe).then_some(ASKED)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_flood_of_stamped_chunks_from_many_streams_is_napped_through_and_never_past_a_due_time() {
        let naps = |streams, stamped, due: Option<u64>| {
            let nap = Nap::default();
            nap.set_streams(streams);
            nap.add_stamped(stamped);
            nap.length(Time::from_micros(1000), due.map(Time::from_micros)).is_some()
        };
        assert!(naps(1000, 50, None) && naps(1000, 50, Some(2000)));
        assert!(!naps(1000, 50, Some(1100)) && !naps(1000, 50, Some(900)));
        assert!(!naps(8, 50, None) && !naps(1000, 3, None) && !naps(1000, 0, None));
    }
}
