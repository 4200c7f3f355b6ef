//! The event loop, which joins the engine to sockets and to the clock.

use std::io::{self, ErrorKind, IoSliceMut, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::fd::{AsFd, AsRawFd};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use nix::errno::Errno;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use nix::sys::socket::{Backlog, ControlMessageOwned, MsgFlags, listen, recvmsg, setsockopt, sockopt};
use nix::sys::time::TimeSpec;
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};

use crate::engine::{Engine, Output};
use crate::flags::Flags;
use crate::http::{self, HttpRequest, json_response};
use crate::openai;
use crate::request::{Nanos, Request};

/// How many timers, or how many sockets, one pass of the loop serves. The limit keeps either from starving.
const MAX_PER_PASS: usize = 256;
const READ_BUFFER_BYTES: usize = 64 << 10;

/// Prints the server's URL, and serves until the process is ended.
pub fn serve(flags: &Flags) -> io::Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, flags.port))?;
    listener.set_nonblocking(true)?;
    listen(&listener, Backlog::MAXALLOWABLE)?;
    // Accepted sockets inherit this option.
    setsockopt(&listener, sockopt::ReceiveTimestampns, &true)?;
    // A timerfd wakes the loop to the microsecond, and epoll's own timeout only to the millisecond.
    let timer = TimerFd::new(ClockId::CLOCK_REALTIME, TimerFlags::empty())?;
    let epoll = Epoll::new(EpollCreateFlags::empty())?;
    epoll.add(&listener, interest(&listener, EpollFlags::EPOLLIN))?;
    epoll.add(&timer, interest(&timer, EpollFlags::EPOLLIN))?;
    println!("http://{}", listener.local_addr()?);

    let mut engine = Engine::new(flags);
    let mut connections = Connections { flags, epoll, by_descriptor: Vec::new() };
    let mut events = [EpollEvent::empty(); MAX_PER_PASS];
    let mut buffer = vec![0; READ_BUFFER_BYTES];
    loop {
        for _ in 0..MAX_PER_PASS {
            if engine.next_due().is_none_or(|due| due > now()) {
                break;
            }
            engine.fire_next(&mut connections);
        }
        // A time of zero turns the timer off.
        let wake = Duration::from_nanos(engine.next_due().unwrap_or(0));
        timer.set(Expiration::OneShot(wake.into()), TimerSetTimeFlags::TFD_TIMER_ABSTIME)?;
        let ready = match connections.epoll.wait(&mut events, EpollTimeout::NONE) {
            // Pausing and resuming the process interrupts the wait.
            Err(Errno::EINTR) => continue,
            ready => ready?,
        };
        for event in &events[..ready] {
            let descriptor = event.data() as usize;
            if descriptor == descriptor_of(&listener) {
                connections.accept(&listener)?;
            } else if descriptor != descriptor_of(&timer) {
                if event.events().contains(EpollFlags::EPOLLOUT) {
                    connections.send(descriptor, "");
                }
                if event.events() != EpollFlags::EPOLLOUT {
                    connections.read(descriptor, &mut buffer, &mut engine);
                }
            }
        }
    }
}

/// The time by the clock that the kernel's receive timestamps use.
fn now() -> Nanos {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as Nanos
}

fn descriptor_of(file: &impl AsFd) -> usize {
    file.as_fd().as_raw_fd() as usize
}

fn interest(file: &impl AsFd, events: EpollFlags) -> EpollEvent {
    EpollEvent::new(events, descriptor_of(file) as u64)
}

struct Connection {
    socket: TcpStream,
    /// The bytes of a request that has not fully arrived.
    input: Vec<u8>,
    /// The bytes that the socket has not yet taken.
    output: Vec<u8>,
    /// The ID of the connection's latest request, which is cancelled if the client hangs up.
    request_id: Option<u64>,
}

struct Connections<'a> {
    flags: &'a Flags,
    epoll: Epoll,
    by_descriptor: Vec<Option<Connection>>,
}

impl Connections<'_> {
    fn accept(&mut self, listener: &TcpListener) -> io::Result<()> {
        while let Ok((socket, _)) = listener.accept() {
            socket.set_nonblocking(true)?;
            socket.set_nodelay(true)?;
            self.epoll.add(&socket, interest(&socket, EpollFlags::EPOLLIN))?;
            let descriptor = descriptor_of(&socket);
            if descriptor >= self.by_descriptor.len() {
                self.by_descriptor.resize_with(descriptor + 1, || None);
            }
            self.by_descriptor[descriptor] =
                Some(Connection { socket, input: Vec::new(), output: Vec::new(), request_id: None });
        }
        Ok(())
    }

    /// Writes as much as the socket takes, and keeps the rest until the socket is writable.
    fn send(&mut self, descriptor: usize, text: &str) {
        let Some(Connection { socket, output, .. }) = &mut self.by_descriptor[descriptor] else { return };
        let was_blocked = !output.is_empty();
        output.extend_from_slice(text.as_bytes());
        match socket.write(output) {
            Ok(written) => drop(output.drain(..written)),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            // The next read sees the hang-up, and cancels the request.
            Err(_) => output.clear(),
        }
        let blocked = !output.is_empty();
        if blocked != was_blocked {
            let mut events = EpollFlags::EPOLLIN;
            events.set(EpollFlags::EPOLLOUT, blocked);
            self.epoll.modify(&*socket, &mut interest(socket, events)).expect("an open socket is registered");
        }
    }

    fn read(&mut self, descriptor: usize, buffer: &mut [u8], engine: &mut Engine) {
        let Some(connection) = &mut self.by_descriptor[descriptor] else { return };
        let (length, arrived) = match receive(&connection.socket, buffer) {
            Err(Errno::EAGAIN) => return,
            Err(_) | Ok((0, _)) => {
                if let Some(id) = connection.request_id {
                    engine.cancel(id, now());
                }
                self.by_descriptor[descriptor] = None;
                return;
            }
            Ok(received) => received,
        };
        connection.input.extend_from_slice(&buffer[..length]);
        let Some(HttpRequest { path, body }) = http::take_request(&mut connection.input) else { return };
        let response = match path.as_str() {
            "/v1/chat/completions" | "/v1/completions" => {
                let params = openai::params(path.contains("chat"), &body);
                if let Some(id) = engine.submit(descriptor, params, arrived) {
                    connection.request_id = Some(id);
                    return;
                }
                let error = r#"{"error":{"message":"queue is full"}}"#;
                json_response("429 Too Many Requests", "retry-after: 1\r\n", error)
            }
            "/v1/models" => json_response("200 OK", "", openai::MODELS),
            "/health" => json_response("200 OK", "", "{}"),
            "/truth" => json_response("200 OK", "", &engine.take_truth().to_json()),
            _ => json_response("404 Not Found", "", r#"{"error":{"message":"no such route"}}"#),
        };
        self.send(descriptor, &response);
    }
}

impl Output for Connections<'_> {
    fn now(&self) -> Nanos {
        now()
    }

    fn send_token(&mut self, request: &Request) {
        if let Some(bytes) = openai::token_bytes(request, self.flags) {
            self.send(request.connection, &bytes);
        }
    }
}

/// Reads once, and returns the number of bytes and the time at which the kernel received them.
fn receive(socket: &TcpStream, buffer: &mut [u8]) -> nix::Result<(usize, Nanos)> {
    let mut control = nix::cmsg_space!(TimeSpec);
    let mut slices = [IoSliceMut::new(buffer)];
    let message = recvmsg::<()>(socket.as_raw_fd(), &mut slices, Some(&mut control), MsgFlags::empty())?;
    let arrived = match message.cmsgs()?.next() {
        Some(ControlMessageOwned::ScmTimestampns(time)) => Duration::from(time).as_nanos() as Nanos,
        _ => now(),
    };
    Ok((message.bytes, arrived))
}
