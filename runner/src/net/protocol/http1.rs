//! HTTP/1.1, written and parsed by `ureq-proto`.
//!
//! With thousands of streams, the next stream to be read has left the CPU's cache, so a chunk costs about one cache
//! miss for each object that it passes through. Unlike hyper, this client therefore has no task, channel or buffer for
//! each connection. The bytes of every body pass through two buffers that belong to the thread.

use std::cell::RefCell;
use std::io::{self, Cursor, IoSlice};
use std::ops::ControlFlow;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::buf::Chain;
use bytes::{Buf, Bytes};
use http::{Request, Response};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf, join, split};
use ureq_proto::BodyMode;
use ureq_proto::client::state::{RecvBody, RecvResponse, SendBody};
use ureq_proto::client::{Await100Result, Call, RecvBodyResult, RecvResponseResult, SendRequestResult};

use super::{BreakKind, Broken, MAX_HEAD_BYTES};
use crate::net::root_cause;
use crate::net::transport::Stream;

const BUFFER_BYTES: usize = 64 << 10;
/// The panic message for a step of `ureq-proto`'s state machine that cannot be out of order.
const IN_ORDER: &str = "the call has come this far";

thread_local! {
    /// The bytes as they were read, and the body's bytes without the chunked framing.
    static BUFFERS: RefCell<[Box<[u8]>; 2]> = RefCell::new([(); 2].map(|()| vec![0; BUFFER_BYTES].into()));
}

/// The client's side of an HTTP/1.1 connection.
pub struct Http1 {
    stream: Stream,
    /// The part of the request that is not yet written. A server may answer before it has read the whole request.
    unsent: Option<Box<Chain<Bytes, Bytes>>>,
    /// The bytes that were read and are not yet parsed.
    unparsed: Vec<u8>,
    body: Option<Call<RecvBody>>,
    must_close: bool,
}

impl From<ureq_proto::Error> for Broken {
    fn from(error: ureq_proto::Error) -> Self {
        Self { reason: error.to_string(), kind: BreakKind::Malformed }
    }
}

impl From<io::Error> for Broken {
    fn from(error: io::Error) -> Self {
        Self { reason: root_cause(&error), kind: BreakKind::from(&error) }
    }
}

fn closed() -> Broken {
    Broken { reason: "the connection closed too soon".into(), kind: BreakKind::Closed }
}

impl Http1 {
    pub fn new(stream: Stream) -> Self {
        Self { stream, unsent: None, unparsed: Vec::new(), body: None, must_close: false }
    }

    /// Queues a request, which [`poll_head`](Self::poll_head) then writes while it waits for the reply. A URI with a
    /// host is written in absolute form, for a proxy.
    pub fn send(&mut self, head: Request<()>, body: Bytes) -> Result<Call<RecvResponse>, Broken> {
        let is_absolute = head.uri().host().is_some();
        let mut call = Call::new(head)?;
        call.absolute_form(is_absolute);
        let (mut call, mut head) = (call.proceed(), Vec::new());
        while !call.can_proceed() {
            BUFFERS.with_borrow_mut(|[buffer, _]| {
                call.write(buffer).map(|length| head.extend_from_slice(&buffer[..length]))
            })?;
        }
        let sent = |mut call: Call<SendBody>| {
            call.consume_direct_write(body.len()).map(|()| call.proceed().expect(IN_ORDER))
        };
        let pending_reply = match call.proceed()?.expect(IN_ORDER) {
            SendRequestResult::RecvResponse(call) => call,
            SendRequestResult::SendBody(call) => sent(call)?,
            SendRequestResult::Await100(call) => match call.proceed()? {
                Await100Result::SendBody(call) => sent(call)?,
                Await100Result::RecvResponse(call) => call,
            },
        };
        self.unsent = Some(Box::new(Buf::chain(Bytes::from(head), body)));
        Ok(pending_reply)
    }

    /// Waits for the head of the reply. `pending_reply` holds the result of [`send`](Self::send), and is taken when the head
    /// arrives.
    pub fn poll_head(
        &mut self,
        cx: &mut Context<'_>,
        pending_reply: &mut Option<Call<RecvResponse>>,
    ) -> Poll<Result<Response<()>, Broken>> {
        loop {
            let (used, head) = pending_reply.as_mut().expect(IN_ORDER).try_response(&self.unparsed, false)?;
            self.unparsed.drain(..used);
            if let Some(head) = head {
                match pending_reply.take().and_then(Call::<RecvResponse>::proceed).expect(IN_ORDER) {
                    RecvResponseResult::RecvBody(mut body) => {
                        // Otherwise one malformed chunk would lose the good chunks of the same read.
                        body.stop_on_chunk_boundary(true);
                        self.body = Some(body);
                    }
                    RecvResponseResult::Cleanup(call) => self.must_close |= call.must_close_connection(),
                    RecvResponseResult::Redirect(call) => self.must_close |= call.must_close_connection(),
                }
                return Poll::Ready(Ok(head));
            }
            if used == 0 {
                ready!(BUFFERS.with_borrow_mut(|[buffer, _]| {
                    let read = ready!(self.poll_read(cx, buffer))?.ok_or_else(closed);
                    Poll::Ready(read.map(|read| self.unparsed.extend_from_slice(read)))
                }))?;
            }
        }
    }

    /// Passes the body to `take` piece by piece, until `take` breaks or the body ends.
    pub fn poll_body<B>(
        &mut self,
        cx: &mut Context<'_>,
        take: &mut impl FnMut(&[u8]) -> ControlFlow<B>,
    ) -> Poll<Result<ControlFlow<B>, Broken>> {
        BUFFERS.with_borrow_mut(|[buffer, piece]| {
            let mut flow = self.unframe(&[], piece, take)?;
            while flow.is_continue() && self.expects_more() {
                match ready!(self.poll_read(cx, buffer))? {
                    Some(read) => flow = self.unframe(read, piece, take)?,
                    None if self.ends_with_close() => break,
                    None => return Poll::Ready(Err(closed())),
                }
            }
            Poll::Ready(Ok(flow))
        })
    }

    /// The tunnel, after a proxy has accepted CONNECT. Unparsed bytes are kept, because an HTTP/2 server speaks first
    /// and its bytes may have arrived with the proxy's reply.
    pub fn into_tunnel(self) -> Stream {
        let (reader, writer) = split(self.stream);
        Stream::Right(Box::new(join(AsyncReadExt::chain(Cursor::new(self.unparsed), reader), writer)))
    }

    pub fn ends_with_close(&self) -> bool {
        self.body.as_ref().is_some_and(|body| body.body_mode() == BodyMode::CloseDelimited)
    }

    /// Whether the connection can be reused. The body must have been read.
    pub fn finish(&mut self) -> bool {
        self.must_close |= match self.body.take().and_then(Call::<RecvBody>::proceed) {
            Some(RecvBodyResult::Cleanup(call)) => call.must_close_connection(),
            Some(RecvBodyResult::Redirect(call)) => call.must_close_connection(),
            None => false,
        };
        !self.must_close && self.unsent.is_none() && self.unparsed.is_empty()
    }

    fn expects_more(&self) -> bool {
        self.ends_with_close() || self.body.as_ref().is_some_and(|body| !body.can_proceed())
    }

    /// Removes the framing from the unparsed bytes and the bytes just `read`, and passes the body to `take`. `piece`
    /// is the buffer for the result.
    fn unframe<B>(
        &mut self,
        read: &[u8],
        piece: &mut [u8],
        take: &mut impl FnMut(&[u8]) -> ControlFlow<B>,
    ) -> Result<ControlFlow<B>, Broken> {
        let mut leftover = std::mem::take(&mut self.unparsed);
        let mut rest = read;
        if !leftover.is_empty() {
            leftover.extend_from_slice(read);
            rest = &leftover;
        }
        let mut flow = ControlFlow::Continue(());
        while let Some(body) = self.body.as_mut().filter(|_| flow.is_continue() && !rest.is_empty())
            && let (used @ 1.., length) = body.read(rest, piece)?
        {
            rest = &rest[used..];
            if length > 0 {
                flow = take(&piece[..length]);
            }
        }
        self.unparsed = rest.into();
        Ok(flow)
    }

    /// Writes any rest of the request, and reads into `buffer`. Returns `None` once the server has closed.
    fn poll_read<'a>(
        &mut self,
        cx: &mut Context<'_>,
        buffer: &'a mut [u8],
    ) -> Poll<Result<Option<&'a [u8]>, Broken>> {
        if let Poll::Ready(written) = self.poll_write(cx) {
            // A failed write is not yet an error: a server that has stopped reading may still reply with the reason.
            self.must_close |= written.is_err();
            self.unsent = None;
        }
        if self.unparsed.len() > MAX_HEAD_BYTES as usize {
            return Poll::Ready(Err(Broken {
                reason: "its head is over 256 KiB".into(),
                kind: BreakKind::Malformed,
            }));
        }
        let mut read_buffer = ReadBuf::new(buffer);
        ready!(Pin::new(&mut self.stream).poll_read(cx, &mut read_buffer))?;
        let length = read_buffer.filled().len();
        Poll::Ready(Ok((length > 0).then(|| &buffer[..length])))
    }

    fn poll_write(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Some(unsent) = &mut self.unsent else { return Poll::Ready(Ok(())) };
        while unsent.has_remaining() {
            let parts = [unsent.first_ref(), unsent.last_ref()].map(|part| IoSlice::new(part));
            match ready!(Pin::new(&mut self.stream).poll_write_vectored(cx, &parts))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                length => unsent.advance(length),
            }
        }
        Pin::new(&mut self.stream).poll_flush(cx)
    }
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;

    use tokio::io::{AsyncWriteExt, duplex};

    use super::*;

    const CHUNKED: &str = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n";

    /// Describes the status, the body and the ending of an exchange. The server reads `bytes_read` bytes of the request,
    /// and then writes `reply`. At most `size` bytes pass at a time.
    async fn outcome(reply: &str, bytes_read: usize, size: usize) -> String {
        let (client_end, mut server_end) = duplex(size);
        let server = async move {
            server_end.read_exact(&mut vec![0; bytes_read]).await.unwrap();
            let _ = server_end.write_all(reply.as_bytes()).await;
            server_end.shutdown().await.unwrap();
            std::future::pending().await
        };
        let client = async {
            let mut protocol = Http1::new(Stream::Right(Box::new(client_end)));
            let head =
                Request::post("/").header("host", "h").header("content-length", 5000).body(()).unwrap();
            let mut pending_reply = Some(protocol.send(head, vec![0; 5000].into()).unwrap());
            let status = match poll_fn(|cx| protocol.poll_head(cx, &mut pending_reply)).await {
                Ok(head) => head.status().as_u16(),
                Err(broken) => return format!("{:?}", broken.kind),
            };
            let mut body = Vec::new();
            let mut keep = |bytes: &[u8]| {
                body.extend_from_slice(bytes);
                ControlFlow::<()>::Continue(())
            };
            let end = match poll_fn(|cx| protocol.poll_body(cx, &mut keep)).await {
                Ok(_) => if protocol.finish() { "reusable" } else { "spent" }.into(),
                Err(broken) => format!("{:?}", broken.kind),
            };
            format!("{status} {} {end}", String::from_utf8(body).unwrap())
        };
        tokio::select! { outcome = client => outcome, never = server => never }
    }

    /// The length of the test's request, with its head.
    const REQUEST_BYTES: usize = "POST / HTTP/1.1\r\nhost: h\r\ncontent-length: 5000\r\n\r\n".len() + 5000;

    #[tokio::test]
    async fn every_framing_reads_the_same_however_the_bytes_are_split() {
        let cases = [
            (format!("{CHUNKED}2\r\nab\r\nA;x=y\r\n0123456789\r\n0\r\n\r\n"), "200 ab0123456789 reusable"),
            (format!("{CHUNKED}2 \r\nab\r\n000\r\ntrailer: t\r\n\r\n"), "200 ab reusable"),
            (format!("HTTP/1.1 103 Early\r\nlink: l\r\n\r\n{CHUNKED}1\r\na\r\n0\r\n\r\n"), "200 a reusable"),
            (format!("{CHUNKED}2\r\nab\r\n5\r\ncd"), "200 abcd Closed"),
            (format!("{CHUNKED}2\r\nab\r\nno size\r\n"), "200 ab Malformed"),
            ("HTTP/1.1 429 -\r\ncontent-length: 2\r\n\r\nab".into(), "429 ab reusable"),
            ("HTTP/1.1 200 -\r\ncontent-length: 3\r\n\r\nab".into(), "200 ab Closed"),
            ("HTTP/1.1 200 -\r\nconnection: close\r\ncontent-length: 2\r\n\r\nab".into(), "200 ab spent"),
            ("HTTP/1.0 200 OK\r\n\r\nab".into(), "200 ab spent"),
            ("HTTP/1.1 204 -\r\n\r\n".into(), "204  reusable"),
            ("HTTP/1.1 307 -\r\nlocation: /\r\ncontent-length: 0\r\n\r\n".into(), "307  reusable"),
            ("HTTP/1.1 101 -\r\n\r\n".into(), "101  spent"),
            ("HTTP/1.1 200 OK\r\n".into(), "Closed"),
            ("SSH-2.0\r\n".into(), "Malformed"),
        ];
        for (reply, expected) in cases {
            for size in [1, 2, 7, 1 << 20] {
                assert_eq!(
                    outcome(&reply, REQUEST_BYTES, size).await,
                    expected,
                    "{reply:?} in parts of {size}"
                );
            }
        }
    }

    #[tokio::test]
    async fn a_reply_may_come_before_the_whole_request_is_read() {
        assert_eq!(outcome("HTTP/1.1 413 -\r\ncontent-length: 2\r\n\r\nno", 10, 64).await, "413 no spent");
    }

    #[tokio::test]
    async fn a_chunk_may_be_larger_than_the_buffers() {
        let long = "x".repeat(MAX_HEAD_BYTES as usize * 2);
        let chunk = format!("{CHUNKED}{:x}\r\n{long}\r\n0\r\n\r\n", long.len());
        assert!(outcome(&chunk, REQUEST_BYTES, 1 << 20).await == format!("200 {long} reusable"));
    }

    #[tokio::test]
    async fn an_oversized_head_is_refused() {
        let long = "x".repeat(MAX_HEAD_BYTES as usize * 2);
        assert_eq!(
            outcome(&format!("HTTP/1.1 200 OK\r\nx: {long}\r\n\r\n"), REQUEST_BYTES, 1 << 20).await,
            "Malformed"
        );
    }
}
