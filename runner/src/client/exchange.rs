//! One request and its reply.

use std::time::{Duration, Instant};

use bytes::Bytes;
use hyper::Response;
use hyper::body::Incoming;
use hyper::header::{CONTENT_LENGTH, TRANSFER_ENCODING};
use loadline_shared::record::{ErrorKind, Failure, Record};
use loadline_shared::timing::Ending;

use super::connection::Connection;
use super::echo::without_echo;
use super::pool::{Pool, Used};
use super::reply::Reply;
use super::root_cause;
use super::server::{Label, Server};
use super::socket::Socket;
use crate::clock::RunClock;

/// A close that crossed our request shows within a round trip. A later one hit a request that the
/// server had taken, and is a failure.
const STALE_WITHIN: Duration = Duration::from_secs(1);

/// What an exchange tells its caller as it goes.
#[derive(Debug, Clone, Copy)]
pub enum Sign {
    /// There is a connection, and the request is about to be written.
    Connected,
    /// This many chunks with output were read, which arrived at this moment.
    Output(u32, Instant),
}

/// Its state outlives [`run`](Self::run), so that a cancelled request keeps what it had measured.
pub struct Exchange {
    clock: RunClock,
    socket: Option<Socket>,
    reply: Reply,
    /// `None` until it has ended by itself.
    ending: Option<(Instant, Result<(), Failure>)>,
}

impl Exchange {
    pub fn new(clock: RunClock) -> Self {
        Self { clock, socket: None, reply: Reply::default(), ending: None }
    }

    /// Returns the connection if it may be fit for another request.
    pub async fn run(
        &mut self,
        server: &Server,
        pool: &Pool,
        body: Bytes,
        label: Label,
        tell: impl FnMut(Sign),
    ) -> Option<Used> {
        let timed =
            tokio::time::timeout(server.timeout, self.converse(server, pool, body.clone(), label, tell))
                .await;
        let result = timed.unwrap_or_else(|_| {
            Err(Failure::new(
                ErrorKind::Timeout,
                format!("the reply had not ended after {:?}", server.timeout),
            ))
        });
        let (at, verdict, used) = match result {
            Ok((verdict, Some(used))) => {
                (used.0.socket.arrival().map(|arrival| arrival.at), verdict, Some(used))
            }
            // A close has no timestamp, and may come long after the last bytes.
            Ok((verdict, None)) => (None, verdict, None),
            Err(failure) => (None, Err(failure), None),
        };
        let verdict = verdict.map_err(|failure| {
            Failure::new(failure.kind, without_echo(&server.quote(&failure.message), &body))
        });
        self.ending = Some((at.unwrap_or_else(Instant::now), verdict));
        self.reply.finish_reason = self.reply.finish_reason.take().map(|reason| server.quote(&reason));
        self.reply.server = self.reply.server.take().map(|name| server.quote(&name));
        used
    }

    /// What the reply's `Server` header said.
    pub fn server_name(&self) -> Option<String> {
        self.reply.server.clone()
    }

    /// Completes `record`. If the exchange has not ended, it is cancelled.
    pub fn conclude(&mut self, record: Record) -> Record {
        let (ended, ending) = match self.ending.take() {
            Some((at, Ok(()))) => (at, Ending::Completed),
            Some((at, Err(failure))) => (at, Ending::Failed(failure)),
            None => (Instant::now(), Ending::Cancelled),
        };
        let socket = self.socket.take();
        let Reply { timing, finish_reason, .. } = std::mem::take(&mut self.reply);
        let record = Record {
            sent: socket.as_ref().and_then(Socket::written).map(|at| self.clock.time_of(at)),
            clock: socket.as_ref().and_then(Socket::arrival).map(|arrival| arrival.clock),
            finish_reason,
            ..record
        };
        timing.finish(record, self.clock.time_of(ended), ending)
    }

    /// The inner result is that of a reply that was read to its end. It comes with the connection,
    /// unless the end was that connection's.
    async fn converse(
        &mut self,
        server: &Server,
        pool: &Pool,
        body: Bytes,
        label: Label,
        mut tell: impl FnMut(Sign),
    ) -> Result<(Result<(), Failure>, Option<Used>), Failure> {
        let (mut connection, response) = self.send(server, pool, body, label, &mut tell).await?;
        let (head, mut body) = response.into_parts();
        self.reply.begin(&head);
        let mut broke = None;
        while !self.reply.is_done() {
            match connection.next(&mut body).await {
                Ok(Some(bytes)) => {
                    let at = connection.socket.arrival().map_or_else(Instant::now, |arrival| arrival.at);
                    let before = self.reply.timing.chunks();
                    let fed = self.reply.feed(&bytes, self.clock.time_of(at));
                    if let chunks @ 1.. = self.reply.timing.chunks() - before {
                        tell(Sign::Output(chunks, at));
                    }
                    fed?;
                }
                end => {
                    broke = end.err().map(|error| root_cause(&error));
                    break;
                }
            }
        }
        let has_length =
            [CONTENT_LENGTH, TRANSFER_ENCODING].iter().any(|name| head.headers.contains_key(name));
        let is_open = self.reply.is_done() || (has_length && broke.is_none());
        Ok((self.reply.end(broke), is_open.then_some(Used(connection, body))))
    }

    async fn send(
        &mut self,
        server: &Server,
        pool: &Pool,
        body: Bytes,
        label: Label,
        tell: &mut impl FnMut(Sign),
    ) -> Result<(Connection, Response<Incoming>), Failure> {
        let mut idle = pool.take();
        loop {
            let is_reused = idle.is_some();
            let mut connection = match idle.take() {
                Some(connection) => connection,
                // Boxed, or every request would carry room for a TLS handshake.
                None => Box::pin(Connection::open(server)).await?,
            };
            self.socket = Some(connection.socket.clone());
            tell(Sign::Connected);
            let result = connection.send(server.request(body.clone(), label)).await;
            // The server closed a kept connection as we wrote to it. That is no fault of this
            // request, which starts anew on a fresh one; the time lost shows in its `delay`.
            let is_stale = is_reused
                && result.as_ref().is_err_and(|error| !error.is_parse())
                && connection.socket.written().is_none_or(|at| at.elapsed() < STALE_WITHIN);
            if is_reused {
                pool.note_reuse(!is_stale);
            }
            match result {
                Ok(response) => return Ok((connection, response)),
                Err(_) if is_stale => self.socket = None,
                Err(error) if error.is_parse() => {
                    let message = format!("the reply is not HTTP/1.1 ({error}); does this port want https?");
                    return Err(Failure::new(ErrorKind::Malformed, message));
                }
                Err(error) => {
                    let message =
                        format!("{} hung up without a reply: {}", server.authority, root_cause(&error));
                    return Err(Failure::new(ErrorKind::Connect, message));
                }
            }
        }
    }
}
