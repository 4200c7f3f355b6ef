//! Kernel timestamps and exact timers on Linux.

use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use loadline_shared::base::units::Time;
use nix::fcntl::{FcntlArg, fcntl};
use nix::sys::socket::{ControlMessageOwned, MsgFlags, recvmsg, setsockopt, sockopt};
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
use tokio::net::TcpStream;
use tokio::net::unix::pipe::Receiver;

use crate::os::clock::RunClock;

/// A buffer for one timestamp, aligned as a control message must be.
#[repr(align(8))]
struct ControlBuffer([u8; 64]);

/// Asks the kernel to timestamp incoming packets. If it declines, reads have no timestamp, and the records say so.
pub fn ask_for_timestamps(stream: &TcpStream) {
    let _ = setsockopt(stream, sockopt::ReceiveTimestampns, &true);
}

/// Reads into `into`. Returns the number of bytes, and how long ago they arrived by the kernel's wall-clock timestamp.
pub fn receive(stream: &TcpStream, into: &mut [u8]) -> io::Result<(usize, Option<Duration>)> {
    let (mut slices, mut control) = ([io::IoSliceMut::new(into)], ControlBuffer([0; 64]));
    let message =
        recvmsg::<()>(stream.as_raw_fd(), &mut slices, Some(&mut control.0), MsgFlags::empty())?;
    let age = message.cmsgs()?.find_map(|control| match control {
        ControlMessageOwned::ScmTimestampns(stamp) => {
            SystemTime::now().duration_since(UNIX_EPOCH + Duration::from(stamp)).ok()
        }
        _ => None,
    });
    Ok((message.bytes, age))
}

/// Wakes a thread when a request is due. It uses a `timerfd`, because Tokio's timers are up to 2 ms late.
pub struct Alarm {
    clock: RunClock,
    timer: TimerFd,
    /// The timer's file descriptor, registered with the runtime.
    expiry: Receiver,
    set_for: Option<Time>,
}

impl Alarm {
    /// Creates an alarm on the current runtime.
    pub fn new(clock: RunClock) -> io::Result<Self> {
        let timer = TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_CLOEXEC)?;
        let expiry = Receiver::from_owned_fd_unchecked(timer.as_fd().try_clone_to_owned()?)?;
        Ok(Self { clock, timer, expiry, set_for: None })
    }

    /// Sleeps until `time`, or for ever if there is none.
    pub async fn sleep_until(&mut self, time: Option<Time>) {
        let Some(time) = time else { return std::future::pending().await };
        while let Some(left) = time.checked_sub(self.clock.now()).filter(|left| !left.is_zero()) {
            // Setting the timer also clears any earlier expiry, so the timer never has to be read.
            if self.set_for.replace(time) != Some(time) {
                let once = Expiration::OneShot(left.into());
                self.timer.set(once, TimerSetTimeFlags::empty()).expect("the time is valid");
            }
            self.expiry.readable().await.expect("the runtime outlives its tasks");
            let _ = self.expiry.try_io(|| Err::<(), _>(io::ErrorKind::WouldBlock.into()));
            self.set_for = None;
        }
    }
}

/// Grows the process's table of file descriptors once, by opening a high descriptor.
///
/// Linux doubles the table whenever it fills. In a process with threads, each doubling stalls the caller for 10 to 20
/// ms.
pub fn grow_descriptor_table(limit: u64) {
    /// The number of descriptors that fill a table of 1 MiB.
    const MAX_TABLE_SIZE: u64 = 1 << 17;
    let highest = limit.min(MAX_TABLE_SIZE).saturating_sub(1) as i32;
    let _ = fcntl(io::stderr(), FcntlArg::F_DUPFD_CLOEXEC(highest)).and_then(nix::unistd::close);
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_table_is_grown_before_it_is_needed() {
        crate::os::kernel::make_room_for_sockets();
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let size: u64 =
            status.lines().find_map(|line| line.strip_prefix("FDSize:")).unwrap().trim().parse().unwrap();
        let (limit, hard_limit) = rlimit::Resource::NOFILE.get().unwrap();
        assert!(size >= limit.min(1 << 17) && limit >= hard_limit.min(1 << 17), "{size} of {limit} of {hard_limit}");
    }
}
