//! One connection, which carries one request at a time.
//!
//! The limit of one request also applies to HTTP/2. Streams that shared a socket would share its timestamps, and could
//! queue unseen behind the server's limit on concurrent streams.

use std::future::poll_fn;
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::CONTENT_LENGTH;
use http::{Request, Response};
use loadline_shared::log::record::{ErrorKind, Failure};

use super::protocol::{BreakKind, Broken, Http1, Http2};
use super::route::Route;
use super::socket::{Arrival, Socket};

/// An open connection to the server, in HTTP/1.1 or HTTP/2.
pub struct Connection {
    pub socket: Socket,
    /// The time that connecting took, which is at least one round trip to the server.
    pub connect_time: Duration,
    /// Whether the latest reply on this connection had a 2xx status.
    pub last_reply_was_ok: bool,
    protocol: Protocol,
}

#[expect(clippy::large_enum_variant, reason = "a box would cost each chunk a miss of the cache")]
enum Protocol {
    Http1(Http1),
    Http2(Http2),
}

impl Broken {
    /// The failure to record for a request whose connection broke before any reply.
    pub fn unanswered(self, route: &Route) -> Failure {
        let Self { reason, kind } = self;
        let (version, hint) = if route.http2 {
            ("2", "the server may not support HTTP/2")
        } else {
            ("1.1", "this port may need https, or HTTP/2")
        };
        match kind == BreakKind::Malformed {
            true => Failure::new(
                ErrorKind::Malformed,
                format!("the reply is not HTTP/{version} ({reason}); {hint}"),
            ),
            false => Failure::new(
                ErrorKind::Connect,
                format!("{route} hung up without a reply in HTTP/{version}: {reason}"),
            ),
        }
    }
}

impl Connection {
    /// Connects by `route`, and completes any TLS and HTTP/2 handshakes.
    pub async fn open(route: &Route) -> Result<Self, Failure> {
        let began = Instant::now();
        let (socket, stream) = route.open().await.map_err(|error| error.failure)?;
        let protocol = match route.http2 {
            true => {
                Protocol::Http2(Http2::handshake(stream).await.map_err(|broken| broken.unanswered(route))?)
            }
            false => Protocol::Http1(Http1::new(stream)),
        };
        Ok(Self {
            connect_time: began.elapsed().saturating_sub(socket.handshake_wait().get()),
            socket,
            last_reply_was_ok: false,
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
                let mut pending_reply = Some(protocol.send(head, body)?);
                poll_fn(|cx| protocol.poll_head(cx, &mut pending_reply)).await
            }
            Protocol::Http2(protocol) => protocol.send(head, body).await,
        }
    }

    /// Passes the reply's body to `consume` piece by piece, until `consume` breaks or the body ends.
    pub async fn read<B>(
        &mut self,
        mut consume: impl FnMut(&[u8], Arrival) -> ControlFlow<B>,
    ) -> Result<ControlFlow<B>, Broken> {
        let Self { socket, protocol, .. } = self;
        // The socket is read only when no bytes are left over, so its latest arrival time belongs to these bytes.
        let mut consume = |bytes: &[u8]| consume(bytes, socket.arrival().unwrap_or_else(Arrival::now));
        match protocol {
            Protocol::Http1(protocol) => poll_fn(|cx| protocol.poll_body(cx, &mut consume)).await,
            Protocol::Http2(protocol) => protocol.read(consume).await,
        }
    }

    /// Whether the body has no length and no chunking, so that only the server's close can end it.
    pub fn ends_with_close(&self) -> bool {
        matches!(&self.protocol, Protocol::Http1(protocol) if protocol.ends_with_close())
    }

    /// Reads the rest of the reply, and returns whether the connection can be reused.
    pub async fn finish(&mut self) -> bool {
        self.read(|_, _| ControlFlow::<()>::Continue(())).await.is_ok()
            && match &mut self.protocol {
                Protocol::Http1(protocol) => protocol.finish(),
                Protocol::Http2(protocol) => protocol.finish().await,
            }
    }
}
