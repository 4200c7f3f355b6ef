//! The calls that are more exact on Linux: timestamps of reads, timers, and growing the descriptor table.
//!
//! Other systems use `portable`. So does Linux without the `linux-timing` feature, which is how `portable` is tested.

cfg_select! {
    all(target_os = "linux", feature = "linux-timing") => {
        mod linux;
        pub use self::linux::*;
    }
    _ => {
        mod portable;
        pub use self::portable::*;
    }
}

/// Raises the limit on open files as far as possible, because each request in flight needs a socket. If that fails,
/// the records will show when sockets run out. Call this before any thread is started.
pub fn make_room_for_sockets() {
    if let Ok(limit) = rlimit::increase_nofile_limit(u64::MAX) {
        grow_descriptor_table(limit);
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::os::clock::RunClock;

    #[tokio::test]
    async fn an_alarm_never_wakes_early_after_an_abandoned_sleep() {
        let (clock, ms) = (RunClock::start(), Duration::from_millis);
        let mut alarm = Alarm::new(clock).unwrap();
        for abandoned in [Some(ms(5)), Some(ms(3_600_000)), None] {
            let _ = tokio::time::timeout(ms(1), alarm.sleep_until(abandoned.map(|wait| clock.now() + wait)))
                .await;
            tokio::time::sleep(ms(10)).await;
            let time = clock.now() + ms(20);
            tokio::time::timeout(ms(30_000), alarm.sleep_until(Some(time))).await.unwrap();
            assert!(clock.now() >= time);
        }
    }
}
