//! The fallback for systems without Linux's timestamps and timers.

use std::io::{Read, self};
use std::time::Duration;

use loadline_shared::base::units::Time;
use socket2::SockRef;
use tokio::net::TcpStream;

use crate::os::clock::RunClock;

/// Does nothing, because there is no portable way to timestamp packets.
pub fn ask_for_timestamps(_: &TcpStream) {}

/// Reads into `into`. The age of the bytes is always unknown.
pub fn receive(stream: &TcpStream, into: &mut [u8]) -> io::Result<(usize, Option<Duration>)> {
    Ok(((&*SockRef::from(stream)).read(into)?, None))
}

/// Tokio's own timer. Its lateness is counted as the generator's lag.
pub struct Alarm(RunClock);

impl Alarm {
    pub fn new(clock: RunClock) -> io::Result<Self> {
        Ok(Self(clock))
    }

    pub async fn sleep_until(&mut self, time: Option<Time>) {
        self.0.sleep_until(time).await;
    }
}

/// Does nothing, because only Linux is known to stall when the table grows.
pub fn grow_descriptor_table(_: u64) {}
