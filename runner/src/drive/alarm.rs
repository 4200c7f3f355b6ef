//! Waking when a request is due. The runtime's own timers are up to two milliseconds late.

#[cfg(target_os = "linux")]
pub use self::fine::Alarm;

#[cfg(target_os = "linux")]
mod fine {
    use std::io;
    use std::os::fd::AsFd;

    use loadline_shared::units::Time;
    use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
    use tokio::net::unix::pipe::Receiver;

    use crate::clock::RunClock;

    pub struct Alarm {
        clock: RunClock,
        timer: TimerFd,
        /// The same timer, as the runtime watches it.
        bell: Receiver,
        set_for: Option<Time>,
    }

    impl Alarm {
        /// For the present runtime.
        pub fn new(clock: RunClock) -> io::Result<Self> {
            let timer = TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_CLOEXEC)?;
            let bell = Receiver::from_owned_fd_unchecked(timer.as_fd().try_clone_to_owned()?)?;
            Ok(Self { clock, timer, bell, set_for: None })
        }

        /// Sleeps until `time`, or for ever if there is none.
        pub async fn sleep_until(&mut self, time: Option<Time>) {
            let Some(time) = time else { return std::future::pending().await };
            while let Some(left) = time.checked_sub(self.clock.now()).filter(|left| !left.is_zero()) {
                // Setting it also forgets that it has rung, so it is never read.
                if self.set_for.replace(time) != Some(time) {
                    let once = Expiration::OneShot(left.into());
                    self.timer.set(once, TimerSetTimeFlags::empty()).expect("the time is valid");
                }
                self.bell.readable().await.expect("the runtime outlives its tasks");
                let _ = self.bell.try_io(|| Err::<(), _>(io::ErrorKind::WouldBlock.into()));
                self.set_for = None;
            }
        }
    }
}

#[cfg(not(target_os = "linux"))]
pub struct Alarm(crate::clock::RunClock);

#[cfg(not(target_os = "linux"))]
impl Alarm {
    pub fn new(clock: crate::clock::RunClock) -> std::io::Result<Self> {
        Ok(Self(clock))
    }

    pub async fn sleep_until(&mut self, time: Option<loadline_shared::units::Time>) {
        self.0.sleep_until(time).await;
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::clock::RunClock;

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
