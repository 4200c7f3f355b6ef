//! A TCP socket that notes when a request was written and when the reply's bytes arrived.

use std::cell::{Cell, RefCell};
use std::io::{self, IoSlice, Read};
use std::net::SocketAddr;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use loadline_shared::log::record::Clock;
use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite, Interest, ReadBuf};
use tokio::net::TcpStream;

use crate::os::kernel;

/// A kernel timestamp that is this much earlier than a previous event means that the wall clock was stepped, and is
/// ignored.
const CLOCK_STEP: Duration = Duration::from_millis(100);

thread_local! {
    /// Reads go here first, so that the unused part of the caller's buffer never has to be initialised.
    static SCRATCH: RefCell<Box<[u8]>> = RefCell::new(vec![0; 64 << 10].into());
}

/// When some bytes arrived, and which clock measured that.
#[derive(Debug, Clone, Copy)]
pub struct Arrival {
    pub at: Instant,
    pub clock: Clock,
}

impl Arrival {
    /// The present time by the process's clock, for an event that has no kernel timestamp.
    pub fn now() -> Self {
        Self { at: Instant::now(), clock: Clock::Process }
    }
}

/// A TCP socket with timestamps. Clones share the socket: the protocol does I/O through one, and the request reads the
/// times through another.
#[derive(Debug, Clone)]
pub struct Socket(Rc<Shared>);

#[derive(Debug)]
struct Shared {
    stream: TcpStream,
    written: Cell<Option<Instant>>,
    arrival: Cell<Option<Arrival>>,
    handshake_wait: Cell<Duration>,
}

impl Socket {
    pub async fn connect(address: SocketAddr) -> io::Result<Self> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        kernel::ask_for_timestamps(&stream);
        Ok(Self(Rc::new(Shared {
            stream,
            written: Cell::new(None),
            arrival: Cell::new(None),
            handshake_wait: Cell::default(),
        })))
    }

    /// How long the TLS handshakes waited for this thread, as opposed to waiting for the server.
    pub fn handshake_wait(&self) -> &Cell<Duration> {
        &self.0.handshake_wait
    }

    /// Clears the times, before a new request.
    pub fn reset(&self) {
        self.0.written.set(None);
        self.0.arrival.set(None);
    }

    /// When the first bytes since [`reset`](Self::reset) were written.
    pub fn written(&self) -> Option<Instant> {
        self.0.written.get()
    }

    /// When the bytes of the latest read arrived. A read of several packets has the time of the last packet.
    pub fn arrival(&self) -> Option<Arrival> {
        self.0.arrival.get()
    }

    /// Whether an idle connection is still open and has no stray bytes. This asks the kernel, because the runtime may
    /// not have seen a close yet. Consuming a stray byte does no harm, since such a connection is dropped.
    pub fn is_idle_and_open(&self) -> bool {
        (&*SockRef::from(&self.0.stream))
            .read(&mut [0])
            .is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
    }

    /// Whether the peer has reset the connection. A kernel sends a reset when bytes arrive for a closed socket, and
    /// when a socket is closed with bytes unread.
    pub fn was_reset(&self) -> bool {
        let stream = &self.0.stream;
        stream.peer_addr().is_err() || stream.take_error().is_ok_and(|error| error.is_some())
    }

    /// Reads once, and records when the bytes arrived.
    fn receive(&self, into: &mut [u8]) -> io::Result<usize> {
        let (length, age) = kernel::receive(&self.0.stream, into)?;
        if length > 0 {
            let now = Instant::now();
            // Kernel timestamps use the wall clock, which can be stepped. A read must never appear to precede an
            // earlier event.
            let earliest = self.arrival().map(|arrival| arrival.at).max(self.written());
            let is_credible = |at: &Instant| earliest.is_none_or(|earliest| *at + CLOCK_STEP > earliest);
            let stamped = age.and_then(|age| now.checked_sub(age)).filter(is_credible);
            self.0.arrival.set(Some(match stamped {
                Some(at) => {
                    Arrival { at: earliest.map_or(at, |earliest| at.max(earliest)), clock: Clock::Kernel }
                }
                None => Arrival { at: now, clock: Clock::Process },
            }));
        }
        Ok(length)
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        loop {
            ready!(self.0.stream.poll_read_ready(cx))?;
            let before = buffer.filled().len();
            let result = self.0.stream.try_io(Interest::READABLE, || {
                SCRATCH.with_borrow_mut(|scratch| {
                    let room = buffer.remaining().min(scratch.len());
                    let length = self.receive(&mut scratch[..room])?;
                    buffer.put_slice(&scratch[..length]);
                    // A short read has drained the socket. Reporting `WouldBlock` now saves the system call that would
                    // find that out.
                    if (1..room).contains(&length) { Err(io::ErrorKind::WouldBlock.into()) } else { Ok(()) }
                })
            });
            match result {
                Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Poll::Ready(Err(error)),
                Err(_) if buffer.filled().len() == before => {}
                _ => return Poll::Ready(Ok(())),
            }
        }
    }
}

impl AsyncWrite for Socket {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        loop {
            ready!(self.0.stream.poll_write_ready(cx))?;
            // The time is taken before the write, because the write may hand this thread's core to the receiver.
            self.0.written.set(self.written().or_else(|| Some(Instant::now())));
            match self.0.stream.try_write_vectored(slices) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                result => return Poll::Ready(result),
            }
        }
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    /// Does nothing, because dropping the last clone closes the socket.
    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::net::TcpListener;
    use std::thread::sleep;

    use tokio::io::AsyncReadExt;

    use super::*;

    async fn pair() -> (Socket, std::net::TcpStream) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let socket = Socket::connect(listener.local_addr().unwrap()).await.unwrap();
        (socket, listener.accept().unwrap().0)
    }

    #[tokio::test]
    async fn a_late_read_has_the_kernels_timestamp_where_there_is_one() {
        let (mut socket, mut server) = pair().await;
        // The kernel takes a moment to begin stamping packets.
        sleep(Duration::from_millis(200));
        server.write_all(b"token").unwrap();
        sleep(Duration::from_millis(400));
        let read_from = Instant::now();
        assert_eq!(socket.read(&mut [0; 16]).await.unwrap(), 5);
        let arrival = socket.arrival().unwrap();
        if cfg!(all(target_os = "linux", feature = "linux-timing")) {
            assert_eq!(arrival.clock, Clock::Kernel);
            assert!(arrival.at.elapsed() > Duration::from_millis(300));
        } else {
            assert!(arrival.clock == Clock::Process && arrival.at >= read_from);
        }
    }

    #[tokio::test]
    async fn a_close_is_seen_without_the_runtime_and_after_a_short_read() {
        let (mut socket, mut server) = pair().await;
        assert!(socket.is_idle_and_open());
        server.write_all(b"last").unwrap();
        drop(server);
        sleep(Duration::from_millis(200));
        assert_eq!(socket.read(&mut [0; 16]).await.unwrap(), 4);
        assert!(!socket.is_idle_and_open());
        assert_eq!(socket.read(&mut [0; 16]).await.unwrap(), 0);
    }
}
