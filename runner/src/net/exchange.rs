//! One attempt at a request: send it, read the reply, and fill in its record.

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
use loadline_shared::load::workload::Leaving;
use loadline_shared::log::record::{ErrorKind, Failure, HangUp, Record};
use loadline_shared::log::timing::Ending;
use loadline_shared::plan::file_name;
use loadline_wire::{Bounds, Reply, Transcript};
use tokio::time::timeout;

use super::body_reader::{BodyReader, Listener, Milestone};
use super::close_race::{CloseRace, Delay};
use super::connection::Connection;
use super::echo::without_echo;
use super::headers::RequestId;
use super::pool::{Pool, UsedConnection};
use super::protocol::{BreakKind, Broken};
use super::read_priority::LowPriorityQueue;
use super::socket::{Arrival, Socket};
use super::{RequestLabel, Server};
use crate::os::clock::RunClock;

/// One attempt at a request. The state outlives [`run`](Self::run), so that a cancelled attempt keeps what it has
/// measured.
pub struct Exchange<L> {
    socket: Option<Socket>,
    reader: Rc<RefCell<BodyReader<L>>>,
    id: Option<RequestId>,
    /// The number of texts that the reply must have a vector or a score for.
    items: Option<u32>,
    /// The reply's headers that the plan asks to record.
    recorded_headers: BTreeMap<String, String>,
    /// Whether the request lost a keep-alive race, and was sent again on a new connection.
    was_resent: bool,
    /// The connection, if the reply ended while the connection stayed open.
    used: Option<UsedConnection>,
    /// When and how the attempt ended. It is `None` while the attempt is going, and if it is cancelled.
    ending: Option<(Arrival, Ending)>,
}

impl<L: Listener> Exchange<L> {
    pub fn new(server: &Server, clock: RunClock, listener: L) -> Self {
        Self {
            socket: None,
            reader: Rc::new(RefCell::new(BodyReader { reply: Reply::new(server.api), listener, clock })),
            id: server.sends_ids.then(RequestId::new),
            items: None,
            recorded_headers: BTreeMap::new(),
            was_resent: false,
            used: None,
            ending: None,
        }
    }

    pub fn listener(&self) -> RefMut<'_, L> {
        RefMut::map(self.reader.borrow_mut(), |reader| &mut reader.listener)
    }

    fn reply(&self) -> RefMut<'_, Reply> {
        RefMut::map(self.reader.borrow_mut(), |reader| &mut reader.reply)
    }

    /// Keeps the text of the reply, for [`transcript`](Self::transcript).
    pub fn keep_text(&mut self, server: &Server) {
        self.reply().transcript = Some(Transcript::new(server.api));
    }

    /// Makes the attempt fail unless its reply has a vector or a score for so many texts.
    pub fn expect_items(&mut self, items: Option<u32>) {
        self.items = items;
    }

    /// Ends the attempt with a `failure` before anything is sent.
    pub fn fail(&mut self, failure: Failure) {
        self.ending = Some((Arrival::now(), Ending::Failed(failure)));
    }

    /// Takes the text of the reply, if [`keep_text`](Self::keep_text) was called.
    pub fn transcript(&mut self) -> Option<Transcript> {
        self.reply().transcript.take()
    }

    /// Sends `body` and reads the reply, unless the user hangs up first. Returns the connection if it may be reusable.
    pub async fn run(
        &mut self,
        server: &Server,
        pool: &Pool,
        body: Bytes,
        label: RequestLabel,
        leaving: Leaving,
        low_priority: Option<&LowPriorityQueue>,
    ) -> Option<UsedConnection> {
        let user_hangs_up = hang_up(self.reader.clone(), leaving, low_priority);
        let reason = tokio::select! {
            biased;
            used = self.run_to_end(server, pool, body, label, low_priority) => return used,
            reason = user_hangs_up => reason,
        };
        self.ending = Some((Arrival::now(), Ending::Abandoned(reason)));
        None
    }

    /// Sends `body` and reads the reply, within the server's time-out.
    async fn run_to_end(
        &mut self,
        server: &Server,
        pool: &Pool,
        body: Bytes,
        label: RequestLabel,
        low_priority: Option<&LowPriorityQueue>,
    ) -> Option<UsedConnection> {
        self.reply().bounds = Bounds::of_request(body.clone()).with_items(self.items);
        let result_in_time = {
            let mut exchanging = pin!(self.send_and_read(server, pool, body.clone(), label, low_priority));
            match (timeout(server.timeout, &mut exchanging).await, low_priority) {
                // The end of the reply may have arrived in time, and only be waiting to be read.
                (Err(_), Some(queue)) => {
                    queue.yield_to_readers().await;
                    exchanging.now_or_never()
                }
                (ended, _) => ended.ok(),
            }
        };
        let result = result_in_time.unwrap_or_else(|| {
            let message = format!("the reply had not ended within the time-out of {}", Span(server.timeout));
            Err(Failure::new(ErrorKind::Timeout, message))
        });
        let result = result.map_err(|failure| Failure {
            message: without_echo(&server.sanitize(&failure.message), &body),
            ..failure
        });
        // The end is the arrival of the last bytes, because a close has no timestamp and may come much later.
        let end = self.used.as_ref().and_then(|used| used.0.socket.arrival()).unwrap_or_else(Arrival::now);
        self.ending = Some((end, result.map_or_else(Ending::Failed, |()| Ending::Completed)));
        self.reply().finish_reason.iter_mut().for_each(|reason| *reason = server.sanitize(reason));
        // llama.cpp names its model by the path of its file, and a page must not show the server's folders.
        let without_folders =
            |model: &str| if model.starts_with('/') { file_name(model) } else { model }.to_owned();
        self.reply().model.iter_mut().for_each(|model| *model = server.sanitize(&without_folders(model)));
        self.used.take()
    }

    /// The reply's `system_fingerprint`. It has not been cleaned by [`Server::sanitize`].
    pub fn fingerprint(&self) -> Option<String> {
        self.reply().fingerprint.clone()
    }

    /// When the attempt ended and by which clock, or `None` if it has not ended by itself.
    pub fn end(&self) -> Option<Arrival> {
        self.ending.as_ref().map(|(end, _)| *end)
    }

    /// Fills in the measured fields of `record`. An attempt that has not ended is recorded as cancelled.
    pub fn conclude(&mut self, record: Record) -> Record {
        let BodyReader { reply, clock, .. } = &mut *self.reader.borrow_mut();
        let (ended, ending) = match self.ending.take() {
            Some((end, ending)) => (end.at, ending),
            None => (Instant::now(), Ending::Cancelled),
        };
        // The server's words are cleaned only when an attempt ends by itself.
        let is_cleaned = matches!(ending, Ending::Completed | Ending::Failed(_));
        let socket = self.socket.take();
        let sent = socket.as_ref().and_then(Socket::written).map(|at| clock.time_of(at));
        let record = Record {
            sent,
            request_id: sent.and(self.id).map(|id| id.to_string()),
            server_ms: std::mem::take(&mut reply.stages),
            headers: std::mem::take(&mut self.recorded_headers),
            clock: socket.as_ref().and_then(Socket::arrival).map(|arrival| arrival.clock),
            finish_reason: reply.finish_reason.take().filter(|_| is_cleaned),
            model: reply.model.take().filter(|_| is_cleaned),
            resent: self.was_resent,
            ..record
        };
        std::mem::take(&mut reply.timing).finish(record, clock.time_of(ended), ending)
    }

    async fn send_and_read(
        &mut self,
        server: &Server,
        pool: &Pool,
        body: Bytes,
        label: RequestLabel,
        low_priority: Option<&LowPriorityQueue>,
    ) -> Result<(), Failure> {
        let (connection, response) = self.send(server, pool, body, label).await?;
        let (head, ()) = response.into_parts();
        self.listener().reached(Milestone::Head(&head.headers));
        self.recorded_headers = server.headers_to_record(&head.headers);
        self.reply().begin(&head)?;
        drop(head);
        let (connection, read) = BodyReader::read_to_end(&self.reader, connection, low_priority).await;
        match read {
            Ok(ControlFlow::Break(fed)) => fed?,
            Ok(_) if connection.ends_with_close() => return self.reply().end(None),
            Ok(_) => {}
            Err(broken) => return self.reply().end(Some(&broken.reason)),
        }
        self.used = Some(UsedConnection(connection));
        self.reply().end(None)
    }

    /// Sends the request on an idle connection or on a new one, and waits for the head of the reply.
    async fn send(
        &mut self,
        server: &Server,
        pool: &Pool,
        body: Bytes,
        label: RequestLabel,
    ) -> Result<(Connection, Response<()>), Failure> {
        let mut idle = pool.take();
        loop {
            let (mut connection, race) = match idle.take() {
                Some((connection, race)) => (connection, Some(race)),
                // The future is boxed, or every request would reserve memory for a TLS handshake.
                None => (Box::pin(Connection::open(&server.route)).await?, None),
            };
            self.socket = Some(connection.socket.clone());
            self.listener()
                .reached(Milestone::Connected { handshake_wait: connection.socket.handshake_wait().take() });
            let mut request = server.request(body.clone(), label);
            self.id.inspect(|id| id.add_to(request.headers_mut()));
            let (result, lost_race) = match race {
                Some(race) => send_on_reused(pool, &mut connection, race, request).await,
                None => (connection.send(request).await, false),
            };
            if !lost_race {
                let response = result.map_err(|broken| broken.unanswered(&server.route))?;
                connection.last_reply_was_ok = response.status().is_success();
                return Ok((connection, response));
            }
            // A keep-alive race is not this request's fault, so it starts again on a new connection. The lost time
            // shows in the record's `delay`.
            self.was_resent = true;
            self.socket = None;
        }
    }
}

/// Waits until the user of a request hangs up, which may be never.
async fn hang_up<L>(
    reader: Rc<RefCell<BodyReader<L>>>,
    leaving: Leaving,
    low_priority: Option<&LowPriorityQueue>,
) -> HangUp {
    let began = tokio::time::Instant::now();
    for (after, reason) in leaving.moments() {
        tokio::time::sleep_until(began + after).await;
        // A token, or the end of the reply, may have arrived in time and only be waiting to be read.
        if let Some(queue) = low_priority {
            queue.yield_to_readers().await;
        }
        if reason == HangUp::Cancel || !reader.borrow().reply.timing.has_begun() {
            return reason;
        }
    }
    std::future::pending().await
}

/// Sends a request on a reused connection. The flag is true if the request lost a race with the server's close, so
/// that the server never took it.
async fn send_on_reused(
    pool: &Pool,
    connection: &mut Connection,
    race: CloseRace,
    request: Request<Bytes>,
) -> (Result<Response<()>, Broken>, bool) {
    let (result, delay) = race.time(connection.send(request)).await;
    let is_idle_timeout = |response: &Response<()>| response.status() == StatusCode::REQUEST_TIMEOUT;
    let lost_race = match &result {
        Ok(response) => is_idle_timeout(response) && delay != Delay::Late,
        Err(Broken { kind: BreakKind::Declined, .. }) => delay != Delay::Late,
        Err(Broken { kind: BreakKind::Closed, .. }) => race.explains_close(delay, &connection.socket).await,
        Err(Broken { kind: BreakKind::Aborted, .. }) => race.explains_reset(delay),
        Err(_) => false,
    };
    pool.note_reuse(connection, result.as_ref().is_ok_and(|response| !is_idle_timeout(response)));
    (result, lost_race)
}
