use std::io::{Read, self};
use std::time::Duration;

use loadline_shared::base::units::Time;
use socket2::SockRef;
use tokio::net::TcpStream;

use crate::os::clock::RunClock;

pub fn ask_for_timestamps(_: &TcpStream) {}

/// Reads, and cannot say how long ago the bytes arrived.
pub fn receive(stream: &TcpStream, into: &mut [u8]) -> io::Result<(usize, Option<Duration>)> {
    Ok(((&*SockRef::from(stream)).read(into)?, None))
}

/// The runtime's own timer. How late it is counts as the generator's lag.
pub struct Alarm(RunClock);

impl Alarm {
    pub fn new(clock: RunClock) -> io::Result<Self> {
        Ok(Self(clock))
    }

    pub async fn sleep_until(&mut self, time: Option<Time>) {
        self.0.sleep_until(time).await;
    }
}

pub fn grow_descriptor_table(_: u64) {}
