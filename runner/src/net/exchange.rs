//! One request and its reply.

use std::cell::{RefCell, RefMut};
use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::pin::pin;
use std::rc::Rc;
use std::time::Instant;

use bytes::Bytes;
use futures_util::FutureExt;
use http::{Request, Response, StatusCode};
use loadline_shared::base::units::Span;
use loadline_shared::log::record::{ErrorKind, Failure, Record};
use loadline_shared::log::timing::Ending;
use loadline_wire::{Bounds, Reply, Transcript};
use tokio::time::timeout;

use super::body_reader::{Listener, Milestone, Reading};
use super::close_race::{Crossing, Promptness};
use super::connection::Connection;
use super::echo::without_echo;
use super::headers::RequestId;
use super::pool::{Pool, Used};
use super::protocol::{Broken, How};
use super::read_priority::SlowLane;
use super::socket::{Arrival, Socket};
use super::{Label, Server};
use crate::os::clock::RunClock;

/// Its state outlives [`run`](Self::run), so that a cancelled request keeps what it had measured.
pub struct Exchange<L> {
    socket: Option<Socket>,
    reading: Rc<RefCell<Reading<L>>>,
    id: Option<RequestId>,
    recorded: BTreeMap<String, String>,
    was_resent: bool,
    /// The connection, once the reply has been read to an end that was not the connection's own.
    used: Option<Used>,
    /// `None` until it has ended by itself.
    ending: Option<(Arrival, Result<(), Failure>)>,
}

impl<L: Listener> Exchange<L> {
    pub fn new(server: &Server, clock: RunClock, listener: L) -> Self {
        Self {
            socket: None,
            reading: Rc::new(RefCell::new(Reading { reply: Reply::new(server.api), listener, clock })),
            id: server.sends_ids.then(RequestId::new),
            recorded: BTreeMap::new(),
            was_resent: false,
            used: None,
            ending: None,
        }
    }

    pub fn listener(&self) -> RefMut<'_, L> {
        RefMut::map(self.reading.borrow_mut(), |reading| &mut reading.listener)
    }

    fn reply(&self) -> RefMut<'_, Reply> {
        RefMut::map(self.reading.borrow_mut(), |reading| &mut reading.reply)
    }

    /// Has the reply's text kept, for [`transcript`](Self::transcript).
    pub fn keep_text(&mut self, server: &Server) {
        self.reply().transcript = Some(Transcript::new(server.api));
    }

    pub fn transcript(&mut self) -> Option<Transcript> {
        self.reply().transcript.take()
    }

    /// Returns the connection if it may be fit for another request.
    pub async fn run(
        &mut self,
        server: &Server,
        pool: &Pool,
        body: Bytes,
        label: Label,
        slow_lane: Option<&SlowLane>,
    ) -> Option<Used> {
        self.reply().bounds = Bounds::of_request(body.clone());
        let in_time = {
            let mut conversing = pin!(self.converse(server, pool, body.clone(), label, slow_lane));
            match (timeout(server.timeout, &mut conversing).await, slow_lane) {
                // The reply's end may have come, and be waiting to be read.
                (Err(_), Some(lane)) => {
                    lane.give_way().await;
                    conversing.now_or_never()
                }
                (ended, _) => ended.ok(),
            }
        };
        let result = in_time.unwrap_or_else(|| {
            let message = format!("the reply had not ended within the time-out of {}", Span(server.timeout));
            Err(Failure::new(ErrorKind::Timeout, message))
        });
        let result = result.map_err(|failure| Failure {
            message: without_echo(&server.quote(&failure.message), &body),
            ..failure
        });
        // A close has no timestamp, and may come long after the last bytes.
        let end = self.used.as_ref().and_then(|used| used.0.socket.arrival()).unwrap_or_else(Arrival::now);
        self.ending = Some((end, result));
        self.reply().finish_reason.iter_mut().for_each(|reason| *reason = server.quote(reason));
        self.used.take()
    }

    /// The server's own words.
    pub fn fingerprint(&self) -> Option<String> {
        self.reply().fingerprint.clone()
    }

    /// When it ended by itself, and by which clock.
    pub fn end(&self) -> Option<Arrival> {
        self.ending.as_ref().map(|(end, _)| *end)
    }

    /// Completes `record`. If the exchange has not ended, it is cancelled.
    pub fn conclude(&mut self, record: Record) -> Record {
        let Reading { reply, clock, .. } = &mut *self.reading.borrow_mut();
        let (ended, ending, finish_reason) = match self.ending.take() {
            Some((end, result)) => (
                end.at,
                result.map_or_else(Ending::Failed, |()| Ending::Completed),
                reply.finish_reason.take(),
            ),
            None => (Instant::now(), Ending::Cancelled, None),
        };
        let socket = self.socket.take();
        let sent = socket.as_ref().and_then(Socket::written).map(|at| clock.time_of(at));
        let record = Record {
            sent,
            request_id: sent.and(self.id).map(|id| id.to_string()),
            server_ms: std::mem::take(&mut reply.stages),
            headers: std::mem::take(&mut self.recorded),
            clock: socket.as_ref().and_then(Socket::arrival).map(|arrival| arrival.clock),
            finish_reason,
            resent: self.was_resent,
            ..record
        };
        std::mem::take(&mut reply.timing).finish(record, clock.time_of(ended), ending)
    }

    async fn converse(
        &mut self,
        server: &Server,
        pool: &Pool,
        body: Bytes,
        label: Label,
        slow_lane: Option<&SlowLane>,
    ) -> Result<(), Failure> {
        let (connection, response) = self.send(server, pool, body, label).await?;
        let (head, ()) = response.into_parts();
        self.listener().reached(Milestone::Head(&head.headers));
        self.recorded = server.recorded(&head.headers);
        self.reply().begin(&head)?;
        drop(head);
        let (connection, read) = Reading::to_its_end(&self.reading, connection, slow_lane).await;
        match read {
            Ok(ControlFlow::Break(fed)) => fed?,
            Ok(_) if connection.ends_with_close() => return self.reply().end(None),
            Ok(_) => {}
            Err(broken) => return self.reply().end(Some(&broken.why)),
        }
        self.used = Some(Used(connection));
        self.reply().end(None)
    }

    async fn send(
        &mut self,
        server: &Server,
        pool: &Pool,
        body: Bytes,
        label: Label,
    ) -> Result<(Connection, Response<()>), Failure> {
        let mut idle = pool.take();
        loop {
            let (mut connection, crossing) = match idle.take() {
                Some((connection, crossing)) => (connection, Some(crossing)),
                // Boxed, or every request would carry room for a TLS handshake.
                None => (Box::pin(Connection::open(&server.route)).await?, None),
            };
            self.socket = Some(connection.socket.clone());
            self.listener().reached(Milestone::Connected { held_up: connection.socket.held_up().take() });
            let mut request = server.request(body.clone(), label);
            self.id.inspect(|id| id.add_to(request.headers_mut()));
            let (result, has_crossed) = match crossing {
                Some(crossing) => send_on_kept(pool, &mut connection, crossing, request).await,
                None => (connection.send(request).await, false),
            };
            if !has_crossed {
                let response = result.map_err(|broken| broken.unanswered(&server.route))?;
                connection.has_served = response.status().is_success();
                return Ok((connection, response));
            }
            // That is no fault of this request, which starts anew on a fresh connection. The time lost shows in its `delay`.
            self.was_resent = true;
            self.socket = None;
        }
    }
}

/// Also says whether the server closed the connection as the request went out, and so never took the request.
async fn send_on_kept(
    pool: &Pool,
    connection: &mut Connection,
    crossing: Crossing,
    request: Request<Bytes>,
) -> (Result<Response<()>, Broken>, bool) {
    let (result, promptness) = crossing.time(connection.send(request)).await;
    let is_parting = |response: &Response<()>| response.status() == StatusCode::REQUEST_TIMEOUT;
    let has_crossed = match &result {
        Ok(response) => is_parting(response) && promptness != Promptness::Late,
        Err(Broken { how: How::Declined, .. }) => promptness != Promptness::Late,
        Err(Broken { how: How::Closed, .. }) => crossing.explains_close(promptness, &connection.socket).await,
        Err(Broken { how: How::Aborted, .. }) => crossing.explains_reset(promptness),
        Err(_) => false,
    };
    pool.note_reuse(connection, result.as_ref().is_ok_and(|response| !is_parting(response)));
    (result, has_crossed)
}
