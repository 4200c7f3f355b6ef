//! HTTP/2, with one stream at a time on each connection.

use std::future::poll_fn;
use std::ops::ControlFlow;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use futures_util::FutureExt;
use http::{Request, Response};

use super::{BreakKind, Broken, MAX_HEAD_BYTES};
use crate::net::root_cause;
use crate::net::transport::Stream;

/// The flow-control window, which is large enough never to delay a reply.
const WINDOW_BYTES: u32 = 32 << 20;

/// The client's side of an HTTP/2 connection.
pub struct Http2 {
    sender: h2::client::SendRequest<Bytes>,
    body: Option<h2::RecvStream>,
    driver: ConnectionDriver,
}

/// The future that does the connection's I/O. It has no task: the request polls it whenever the request has nothing to
/// read.
struct ConnectionDriver(Option<Pin<Box<dyn Future<Output = ()>>>>);

impl From<h2::Error> for Broken {
    fn from(error: h2::Error) -> Self {
        let kind = match error.reason() {
            Some(h2::Reason::REFUSED_STREAM) => BreakKind::Declined,
            Some(h2::Reason::NO_ERROR) if error.is_go_away() => BreakKind::Declined,
            Some(h2::Reason::NO_ERROR) => BreakKind::Reset,
            None => error.get_io().map_or(BreakKind::Closed, BreakKind::from),
            Some(_) if error.is_library() => BreakKind::Malformed,
            Some(_) => BreakKind::Reset,
        };
        Self { reason: root_cause(&error), kind }
    }
}

impl ConnectionDriver {
    /// Drives the connection until `wanted` is ready.
    async fn drive_until<T>(&mut self, wanted: impl Future<Output = T>) -> T {
        let mut wanted = pin!(wanted);
        let mut poll_both = |cx: &mut Context<'_>| {
            let early = wanted.as_mut().poll(cx);
            if early.is_ready() {
                return early;
            }
            // The connection's errors need no handling here, because `wanted` fails with them too.
            self.0.take_if(|driver| driver.as_mut().poll(cx).is_ready());
            wanted.as_mut().poll(cx)
        };
        let mut was_woken = false;
        poll_fn(|cx| {
            // Passing a chunk from the connection to `wanted` would wake this same task, and send it through the run
            // queue for nothing. So after a wake-up, when a chunk is likely, the first poll uses a waker that does
            // nothing.
            if std::mem::replace(&mut was_woken, true)
                && let ready @ Poll::Ready(_) = poll_both(&mut Context::from_waker(Waker::noop()))
            {
                return ready;
            }
            poll_both(cx)
        })
        .await
    }
}

impl Http2 {
    /// Does the HTTP/2 handshake on `stream`.
    pub async fn handshake(stream: Stream) -> Result<Self, Broken> {
        let mut settings = h2::client::Builder::new();
        settings
            .initial_window_size(WINDOW_BYTES)
            .initial_connection_window_size(WINDOW_BYTES)
            .enable_push(false);
        let (sender, driver) = settings.max_header_list_size(MAX_HEAD_BYTES).handshake(stream).await?;
        Ok(Self { sender, body: None, driver: ConnectionDriver(Some(driver.map(drop).boxed_local())) })
    }

    /// Sends a request, and waits for the head of the reply.
    pub async fn send(&mut self, head: Request<()>, body: Bytes) -> Result<Response<()>, Broken> {
        let (response, mut stream) = self.sender.send_request(head, body.is_empty())?;
        if !body.is_empty() {
            stream.send_data(body, true)?;
        }
        Ok(self.driver.drive_until(response).await?.map(|body| self.body = Some(body)))
    }

    /// Passes the body to `take` piece by piece, until `take` breaks or the body ends.
    pub async fn read<B>(
        &mut self,
        mut take: impl FnMut(&[u8]) -> ControlFlow<B>,
    ) -> Result<ControlFlow<B>, Broken> {
        while let Some(body) = &mut self.body
            && let Some(bytes) = self.driver.drive_until(body.data()).await.transpose()?
        {
            body.flow_control().release_capacity(bytes.len())?;
            if let stop @ ControlFlow::Break(_) = take(&bytes) {
                return Ok(stop);
            }
        }
        self.body = None;
        Ok(ControlFlow::Continue(()))
    }

    /// Whether the connection can be reused.
    pub async fn finish(&mut self) -> bool {
        self.driver.drive_until(poll_fn(|cx| self.sender.poll_ready(cx))).await.is_ok()
    }
}
