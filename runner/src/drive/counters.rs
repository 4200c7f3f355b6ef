//! The counters of one load thread, which other threads may read.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI64, AtomicU64};
use std::time::Duration;

use loadline_shared::base::units::Time;

/// One thread's counters. They are aligned so that no two threads share a cache line.
#[derive(Debug, Default)]
#[repr(align(128))]
pub struct ThreadCounters {
    sent: AtomicU64,
    /// The attempts in flight that have had their first chunk.
    streaming: AtomicU64,
    tokens: AtomicI64,
    /// The next due time in nanoseconds plus one, or zero if nothing is due.
    next_due: AtomicU64,
}

impl ThreadCounters {
    pub fn add_sent(&self) {
        self.sent.fetch_add(1, Relaxed);
    }

    pub fn begin_stream(&self) {
        self.streaming.fetch_add(1, Relaxed);
    }

    pub fn end_stream(&self) {
        self.streaming.fetch_sub(1, Relaxed);
    }

    pub fn add_tokens(&self, tokens: i64) {
        self.tokens.fetch_add(tokens, Relaxed);
    }

    pub fn set_next_due(&self, due: Option<Time>) {
        self.next_due.store(due.map_or(0, |due| due.as_nanos() as u64 + 1), Release);
    }

    pub fn sent(&self) -> u64 {
        self.sent.load(Relaxed)
    }

    pub fn streaming(&self) -> u64 {
        self.streaming.load(Relaxed)
    }

    pub fn tokens(&self) -> i64 {
        self.tokens.load(Relaxed)
    }

    pub fn next_due(&self) -> Option<Time> {
        self.next_due.load(Acquire).checked_sub(1).map(Duration::from_nanos)
    }
}
