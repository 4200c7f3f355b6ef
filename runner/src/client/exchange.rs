//! One request and its reply.

use std::collections::BTreeMap;
use std::pin::pin;
use std::time::Instant;

use bytes::Bytes;
use hyper::{HeaderMap, Response, StatusCode};
use loadline_shared::record::{ErrorKind, Failure, Record};
use loadline_shared::timing::Ending;
use loadline_shared::units::Span;
use loadline_wire::{Reply, Transcript};
use tokio::task::yield_now;
use tokio::time::sleep;

use super::connection::{Body, Connection, How};
use super::echo::without_echo;
use super::headers::RequestId;
use super::pool::{Pool, Used};
use super::socket::{Arrival, Socket};
use super::{Label, Server};
use crate::clock::RunClock;

/// What an exchange tells its caller as it goes.
#[derive(Debug, Clone, Copy)]
pub enum Sign<'a> {
    /// There is a connection, and the request is about to be written.
    Connected,
    Head(&'a HeaderMap),
    /// Chunks with output were read. `is_first` if the first output or the first answer was among them.
    Output {
        chunks: u32,
        arrival: Arrival,
        is_first: bool,
    },
}

/// Its state outlives [`run`](Self::run), so that a cancelled request keeps what it had measured.
pub struct Exchange {
    clock: RunClock,
    socket: Option<Socket>,
    reply: Reply,
    id: Option<RequestId>,
    recorded: BTreeMap<String, String>,
    was_resent: bool,
    /// The connection, once the reply has been read to an end that was not the connection's own.
    used: Option<Used>,
    /// `None` until it has ended by itself.
    ending: Option<(Arrival, Result<(), Failure>)>,
}

impl Exchange {
    pub fn new(server: &Server, clock: RunClock) -> Self {
        Self {
            clock,
            socket: None,
            reply: Reply::new(server.api),
            id: server.sends_ids.then(RequestId::new),
            recorded: BTreeMap::new(),
            was_resent: false,
            used: None,
            ending: None,
        }
    }

    /// Has the reply's text kept, for [`transcript`](Self::transcript).
    pub fn keep_text(&mut self, server: &Server) {
        self.reply.transcript = Some(Transcript::new(server.api));
    }

    pub fn transcript(&mut self) -> Option<Transcript> {
        self.reply.transcript.take()
    }

    /// Returns the connection if it may be fit for another request.
    pub async fn run(
        &mut self,
        server: &Server,
        pool: &Pool,
        body: Bytes,
        label: Label,
        tell: impl FnMut(Sign<'_>),
    ) -> Option<Used> {
        let conversing = self.converse(server, pool, body.clone(), label, tell);
        let verdict = tokio::time::timeout(server.timeout, conversing).await.unwrap_or_else(|_| {
            let message = format!("the reply had not ended within the time-out of {}", Span(server.timeout));
            Err(Failure::new(ErrorKind::Timeout, message))
        });
        let verdict = verdict.map_err(|failure| Failure {
            message: without_echo(&server.quote(&failure.message), &body),
            ..failure
        });
        // A close has no timestamp, and may come long after the last bytes.
        let end = self.used.as_ref().and_then(|used| used.0.socket.arrival()).unwrap_or_else(Arrival::now);
        self.ending = Some((end, verdict));
        self.reply.finish_reason = self.reply.finish_reason.take().map(|reason| server.quote(&reason));
        self.used.take()
    }

    /// The server's own words.
    pub(super) fn fingerprint(&self) -> Option<String> {
        self.reply.fingerprint.clone()
    }

    /// When it ended by itself, and by which clock.
    pub fn end(&self) -> Option<Arrival> {
        self.ending.as_ref().map(|(end, _)| *end)
    }

    /// Completes `record`. If the exchange has not ended, it is cancelled.
    pub fn conclude(&mut self, record: Record) -> Record {
        let (ended, ending, finish_reason) = match self.ending.take() {
            Some((end, verdict)) => (
                end.at,
                verdict.map_or_else(Ending::Failed, |()| Ending::Completed),
                self.reply.finish_reason.take(),
            ),
            None => (Instant::now(), Ending::Cancelled, None),
        };
        let socket = self.socket.take();
        let sent = socket.as_ref().and_then(Socket::written).map(|at| self.clock.time_of(at));
        let record = Record {
            sent,
            request_id: sent.and(self.id).map(|id| id.to_string()),
            server_ms: std::mem::take(&mut self.reply.stages),
            headers: std::mem::take(&mut self.recorded),
            clock: socket.as_ref().and_then(Socket::arrival).map(|arrival| arrival.clock),
            finish_reason,
            resent: self.was_resent,
            ..record
        };
        std::mem::take(&mut self.reply.timing).finish(record, self.clock.time_of(ended), ending)
    }

    async fn converse(
        &mut self,
        server: &Server,
        pool: &Pool,
        body: Bytes,
        label: Label,
        mut tell: impl FnMut(Sign<'_>),
    ) -> Result<(), Failure> {
        let (mut connection, response) = self.send(server, pool, body, label, &mut tell).await?;
        let (head, mut body) = response.into_parts();
        tell(Sign::Head(&head.headers));
        self.recorded = server.recorded(&head.headers);
        self.reply.begin(&head)?;
        drop(head);
        while !self.reply.is_done() {
            let bytes = match connection.next(&mut body).await {
                Ok(Some(bytes)) => bytes,
                Ok(None) if body.ends_with_connection() => return self.reply.end(None),
                Ok(None) => break,
                Err(broken) => return self.reply.end(Some(&broken.why)),
            };
            let arrival = connection.socket.arrival().unwrap_or_else(Arrival::now);
            let (before, firsts) = (self.reply.timing.chunks(), self.reply.timing.firsts());
            let fed = self.reply.feed(&bytes, self.clock.time_of(arrival.at));
            if let chunks @ 1.. = self.reply.timing.chunks() - before {
                tell(Sign::Output { chunks, arrival, is_first: self.reply.timing.firsts() > firsts });
            }
            fed?;
        }
        self.used = Some(Used(connection, body));
        self.reply.end(None)
    }

    async fn send(
        &mut self,
        server: &Server,
        pool: &Pool,
        body: Bytes,
        label: Label,
        tell: &mut impl FnMut(Sign<'_>),
    ) -> Result<(Connection, Response<Body>), Failure> {
        let mut idle = pool.take();
        loop {
            let is_reused = idle.is_some();
            let mut connection = match idle.take() {
                Some(connection) => connection,
                // Boxed, or every request would carry room for a TLS handshake.
                None => Box::pin(Connection::open(&server.route)).await?,
            };
            self.socket = Some(connection.socket.clone());
            tell(Sign::Connected);
            let race = pool.race_of(&connection);
            let (result, is_soon) = {
                let mut request = server.request(body.clone(), label);
                self.id.inspect(|id| id.add_to(request.headers_mut()));
                let mut sending = pin!(connection.send(request));
                tokio::select! {
                    biased;
                    result = &mut sending => (result, true),
                    // After a stall, the sockets are looked at once more before the time is up.
                    () = async { sleep(race).await; yield_now().await }, if is_reused => (sending.await, false),
                }
            };
            // The server closed a kept connection as we wrote to it, perhaps with a parting 408. That is
            // no fault of this request, which starts anew on a fresh one; the time lost shows in its `delay`.
            let was_closed = match &result {
                Ok(response) => response.status() == StatusCode::REQUEST_TIMEOUT,
                Err(broken) => broken.how == How::Closed,
            };
            if is_reused {
                pool.note_reuse(!was_closed);
            }
            if !(is_reused && was_closed && is_soon) {
                return Ok((connection, result.map_err(|broken| broken.unanswered(&server.route))?));
            }
            self.was_resent = true;
            self.socket = None;
        }
    }
}
