//! HTTP/2, one stream at a time.

use std::future::poll_fn;
use std::ops::ControlFlow;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use futures_util::FutureExt;
use http::{Request, Response};

use super::{Broken, How, LARGEST_HEAD};
use crate::net::root_cause;
use crate::net::transport::Stream;

/// Large enough that flow control never holds a reply back.
const WINDOW: u32 = 32 << 20;

pub struct Http2 {
    sender: h2::client::SendRequest<Bytes>,
    body: Option<h2::RecvStream>,
    driver: H2Connection,
}

/// The protocol's side of a connection. It runs in the request's own task, and only while that has nothing to take.
struct H2Connection(Option<Pin<Box<dyn Future<Output = ()>>>>);

impl From<h2::Error> for Broken {
    fn from(error: h2::Error) -> Self {
        let how = match error.reason() {
            Some(h2::Reason::REFUSED_STREAM) => How::Declined,
            Some(h2::Reason::NO_ERROR) if error.is_go_away() => How::Declined,
            Some(h2::Reason::NO_ERROR) => How::Reset,
            None => error.get_io().map_or(How::Closed, How::from),
            Some(_) if error.is_library() => How::Garbled,
            Some(_) => How::Reset,
        };
        Self { why: root_cause(&error), how }
    }
}

impl H2Connection {
    async fn beside<T>(&mut self, wanted: impl Future<Output = T>) -> T {
        let mut wanted = pin!(wanted);
        let mut turn = |cx: &mut Context<'_>| {
            let early = wanted.as_mut().poll(cx);
            if early.is_ready() {
                return early;
            }
            // Its errors reach `wanted`.
            self.0.take_if(|driver| driver.as_mut().poll(cx).is_ready());
            wanted.as_mut().poll(cx)
        };
        let mut was_woken = false;
        poll_fn(|cx| {
            // Handing a chunk from the one to the other would wake this very task, and send it
            // round the run queue again for nothing. So the turn that is likely to bring a chunk
            // is taken with a waker that does nothing.
            if std::mem::replace(&mut was_woken, true)
                && let ready @ Poll::Ready(_) = turn(&mut Context::from_waker(Waker::noop()))
            {
                return ready;
            }
            turn(cx)
        })
        .await
    }
}

impl Http2 {
    pub async fn greet(stream: Stream) -> Result<Self, Broken> {
        let mut settings = h2::client::Builder::new();
        settings.initial_window_size(WINDOW).initial_connection_window_size(WINDOW).enable_push(false);
        let (sender, driver) = settings.max_header_list_size(LARGEST_HEAD).handshake(stream).await?;
        Ok(Self { sender, body: None, driver: H2Connection(Some(driver.map(drop).boxed_local())) })
    }

    pub async fn send(&mut self, head: Request<()>, body: Bytes) -> Result<Response<()>, Broken> {
        let (response, mut stream) = self.sender.send_request(head, body.is_empty())?;
        if !body.is_empty() {
            stream.send_data(body, true)?;
        }
        Ok(self.driver.beside(response).await?.map(|body| self.body = Some(body)))
    }

    pub async fn read<B>(
        &mut self,
        mut take: impl FnMut(&[u8]) -> ControlFlow<B>,
    ) -> Result<ControlFlow<B>, Broken> {
        while let Some(body) = &mut self.body
            && let Some(bytes) = self.driver.beside(body.data()).await.transpose()?
        {
            body.flow_control().release_capacity(bytes.len())?;
            if let enough @ ControlFlow::Break(_) = take(&bytes) {
                return Ok(enough);
            }
        }
        self.body = None;
        Ok(ControlFlow::Continue(()))
    }

    pub async fn finish(&mut self) -> bool {
        self.driver.beside(poll_fn(|cx| self.sender.poll_ready(cx))).await.is_ok()
    }
}
