//! Lets a busy thread read its chunks in batches.
//!
//! Being woken costs more than reading a chunk. So a thread that runs out of work while chunks are arriving fast
//! sleeps for a moment, and then finds a dozen of them. No accuracy is lost, because the kernel has timestamped each
//! one.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Duration;

use loadline_shared::base::units::Time;

/// The sleep that is requested.
const REQUESTED_SLEEP: Duration = Duration::from_micros(150);
/// About how long that sleep really takes. Two chunks of one stream that arrive within this time get one timestamp.
const ACTUAL_SLEEP: Duration = Duration::from_micros(200);
/// The thread sleeps only with at least this many streams. If so many each sent chunks less than a sleep apart, the
/// thread would never run out of work.
const MIN_STREAMS: usize = 200;
/// The thread sleeps only if this many chunks are expected during the sleep. With fewer, sleeping saves nothing.
const MIN_CHUNKS_PER_SLEEP: u32 = 2;

/// Decides when one thread sleeps. The fields are atomic only because the runtime's hook must be `Sync`.
#[derive(Debug, Default)]
pub struct IdleSleep {
    streams: AtomicUsize,
    /// When the thread last ran out of work, in nanoseconds.
    last_idle_nanos: AtomicU64,
    /// The timestamped chunks that were read since then.
    stamped: AtomicU64,
}

impl IdleSleep {
    pub fn set_streams(&self, streams: usize) {
        self.streams.store(streams, Relaxed);
    }

    /// Counts chunks that have a kernel timestamp. Chunks without one are not counted, because a sleep would make
    /// their times late.
    pub fn add_stamped(&self, chunks: u32) {
        self.stamped.fetch_add(chunks.into(), Relaxed);
    }

    /// How long a thread that has just run out of work should sleep, if at all.
    pub fn length(&self, now: Time, next_due: Option<Time>) -> Option<Duration> {
        let elapsed =
            now.saturating_sub(Time::from_nanos(self.last_idle_nanos.swap(now.as_nanos() as u64, Relaxed)));
        // Expected chunks in one sleep = chunks / elapsed × TAKEN.
        let is_worthwhile =
            ACTUAL_SLEEP * self.stamped.swap(0, Relaxed) as u32 >= elapsed * MIN_CHUNKS_PER_SLEEP;
        let is_safe =
            self.streams.load(Relaxed) >= MIN_STREAMS && next_due.is_none_or(|due| due > now + ACTUAL_SLEEP);
        (is_worthwhile && is_safe).then_some(REQUESTED_SLEEP)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether a thread sleeps after it has read `stamped` chunks in the first millisecond.
    fn sleeps(streams: usize, stamped: u32, next_due_micros: Option<u64>) -> bool {
        let idle_sleep = IdleSleep::default();
        idle_sleep.set_streams(streams);
        idle_sleep.add_stamped(stamped);
        idle_sleep.length(Time::from_micros(1000), next_due_micros.map(Time::from_micros)).is_some()
    }

    #[test]
    fn a_thread_with_many_fast_streams_sleeps() {
        assert!(sleeps(1000, 50, None));
        assert!(sleeps(1000, 50, Some(2000)));
    }

    #[test]
    fn a_thread_never_sleeps_past_a_due_time() {
        assert!(!sleeps(1000, 50, Some(1100)));
        assert!(!sleeps(1000, 50, Some(900)));
    }

    #[test]
    fn a_thread_with_few_streams_does_not_sleep() {
        assert!(!sleeps(8, 50, None));
    }

    #[test]
    fn a_thread_with_few_timestamped_chunks_does_not_sleep() {
        assert!(!sleeps(1000, 3, None));
        assert!(!sleeps(1000, 0, None));
    }
}
