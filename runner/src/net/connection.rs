//! One connection, which carries one request at a time.
//!
//! That holds for HTTP/2 too. Streams that shared a socket would share its timestamps, and would
//! queue unseen behind the server's limit on streams.

use std::future::poll_fn;
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::CONTENT_LENGTH;
use http::{Request, Response};
use loadline_shared::log::record::{ErrorKind, Failure};

use super::protocol::{Broken, How, Http1, Http2};
use super::route::Route;
use super::socket::{Arrival, Socket};

pub struct Connection {
    pub socket: Socket,
    /// At least a round trip to the server.
    pub took_to_open: Duration,
    /// Whether its latest reply had the status of a success.
    pub has_served: bool,
    protocol: Protocol,
}

#[expect(clippy::large_enum_variant, reason = "a box would cost each chunk a miss of the cache")]
enum Protocol {
    Http1(Http1),
    Http2(Http2),
}

impl Broken {
    /// The failure of a request that had no reply.
    pub fn unanswered(self, route: &Route) -> Failure {
        let Self { why, how } = self;
        let (version, hint) = if route.http2 {
            ("2", "try it without --http2")
        } else {
            ("1.1", "does this port want https, or --http2?")
        };
        match how == How::Garbled {
            true => {
                Failure::new(ErrorKind::Malformed, format!("the reply is not HTTP/{version} ({why}); {hint}"))
            }
            false => Failure::new(
                ErrorKind::Connect,
                format!("{route} hung up without a reply in HTTP/{version}: {why}"),
            ),
        }
    }
}

impl Connection {
    pub async fn open(route: &Route) -> Result<Self, Failure> {
        let began = Instant::now();
        let (socket, stream) = route.open().await.map_err(|unreached| unreached.failure)?;
        let protocol = match route.http2 {
            true => Protocol::Http2(Http2::greet(stream).await.map_err(|broken| broken.unanswered(route))?),
            false => Protocol::Http1(Http1::new(stream)),
        };
        Ok(Self {
            took_to_open: began.elapsed().saturating_sub(socket.held_up().get()),
            socket,
            has_served: false,
            protocol,
        })
    }

    /// Sends a request, and waits for the head of the reply.
    pub async fn send(&mut self, request: Request<Bytes>) -> Result<Response<()>, Broken> {
        self.socket.reset();
        let (mut head, body) = request.into_parts();
        if !body.is_empty() {
            head.headers.insert(CONTENT_LENGTH, body.len().into());
        }
        let head = Request::from_parts(head, ());
        match &mut self.protocol {
            Protocol::Http1(protocol) => {
                let mut awaited = Some(protocol.send(head, body)?);
                poll_fn(|cx| protocol.poll_head(cx, &mut awaited)).await
            }
            Protocol::Http2(protocol) => protocol.send(head, body).await,
        }
    }

    /// Hands the reply's body to `take`, piece by piece, until that breaks off or the body ends.
    pub async fn read<B>(
        &mut self,
        mut take: impl FnMut(&[u8], Arrival) -> ControlFlow<B>,
    ) -> Result<ControlFlow<B>, Broken> {
        let Self { socket, protocol, .. } = self;
        // The socket is read only when nothing is left to hand on, so its latest arrival is that of these bytes.
        let mut take = |bytes: &[u8]| take(bytes, socket.arrival().unwrap_or_else(Arrival::now));
        match protocol {
            Protocol::Http1(protocol) => poll_fn(|cx| protocol.poll_body(cx, &mut take)).await,
            Protocol::Http2(protocol) => protocol.read(take).await,
        }
    }

    /// Whether only the server's close can end the reply's body.
    pub fn ends_with_close(&self) -> bool {
        matches!(&self.protocol, Protocol::Http1(protocol) if protocol.ends_with_close())
    }

    /// Reads what is left of the reply, and says whether the connection can take another request.
    pub async fn finish(&mut self) -> bool {
        self.read(|_, _| ControlFlow::<()>::Continue(())).await.is_ok()
            && match &mut self.protocol {
                Protocol::Http1(protocol) => protocol.finish(),
                Protocol::Http2(protocol) => protocol.finish().await,
            }
    }
}
