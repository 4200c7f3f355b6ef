//! What Linux does better than the portable calls: the times of reads, exact timers and the descriptor table.
//!
//! Other systems get `portable`. So does Linux without the default feature, which is how that is tested.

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

/// Every request in flight is a file descriptor, so this raises their limit as far as it goes. If that
/// fails, records will say when they run out. To be called before any thread is started.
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
    async fn it_never_rings_early_whatever_it_was_set_for_before() {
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
