//! HTTP/1.1, as `ureq-proto` writes and reads it.
//!
//! Among thousands of streams, the one that is read next has left the processor's cache, and a chunk costs
//! about as much as the objects that it passes through. So this protocol has no task, channel or buffer of its
//! own, as hyper's has: a body's bytes pass through the thread's.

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

use super::{Broken, How, LARGEST_HEAD};
use crate::net::root_cause;
use crate::net::transport::Stream;

const BUFFER: usize = 64 << 10;
const IN_ORDER: &str = "the call has come this far";

thread_local! {
    /// What was read, and the same without its framing.
    static BUFFERS: RefCell<[Box<[u8]>; 2]> = RefCell::new([(); 2].map(|()| vec![0; BUFFER].into()));
}

pub struct Http1 {
    stream: Stream,
    /// What is left to write of the request. A server may answer before it has read all of that.
    unsent: Option<Box<Chain<Bytes, Bytes>>>,
    /// What was read and not yet used.
    unread: Vec<u8>,
    body: Option<Call<RecvBody>>,
    must_close: bool,
}

impl From<ureq_proto::Error> for Broken {
    fn from(error: ureq_proto::Error) -> Self {
        Self { why: error.to_string(), how: How::Garbled }
    }
}

impl From<io::Error> for Broken {
    fn from(error: io::Error) -> Self {
        Self { why: root_cause(&error), how: How::from(&error) }
    }
}

fn closed() -> Broken {
    Broken { why: "the connection closed too soon".into(), how: How::Closed }
}

impl Http1 {
    pub fn new(stream: Stream) -> Self {
        Self { stream, unsent: None, unread: Vec::new(), body: None, must_close: false }
    }

    /// The request is written while its reply is waited for. A URI with a host is one for a proxy.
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
        let awaited = match call.proceed()?.expect(IN_ORDER) {
            SendRequestResult::RecvResponse(call) => call,
            SendRequestResult::SendBody(call) => sent(call)?,
            SendRequestResult::Await100(call) => match call.proceed()? {
                Await100Result::SendBody(call) => sent(call)?,
                Await100Result::RecvResponse(call) => call,
            },
        };
        self.unsent = Some(Box::new(Buf::chain(Bytes::from(head), body)));
        Ok(awaited)
    }

    /// `awaited` is what `send` returned, and is taken once the head has come.
    pub fn poll_head(
        &mut self,
        cx: &mut Context<'_>,
        awaited: &mut Option<Call<RecvResponse>>,
    ) -> Poll<Result<Response<()>, Broken>> {
        loop {
            let (used, head) = awaited.as_mut().expect(IN_ORDER).try_response(&self.unread, false)?;
            self.unread.drain(..used);
            if let Some(head) = head {
                match awaited.take().and_then(Call::<RecvResponse>::proceed).expect(IN_ORDER) {
                    RecvResponseResult::RecvBody(mut body) => {
                        // Or one bad chunk would lose the good ones that were read with it.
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
                    Poll::Ready(read.map(|read| self.unread.extend_from_slice(read)))
                }))?;
            }
        }
    }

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

    /// After a proxy has agreed to CONNECT. An HTTP/2 server speaks first, and its bytes may have come with the proxy's.
    pub fn into_tunnel(self) -> Stream {
        let (reader, writer) = split(self.stream);
        Stream::Right(Box::new(join(AsyncReadExt::chain(Cursor::new(self.unread), reader), writer)))
    }

    pub fn ends_with_close(&self) -> bool {
        self.body.as_ref().is_some_and(|body| body.body_mode() == BodyMode::CloseDelimited)
    }

    /// Whether it can take another request, now that the body has been read.
    pub fn finish(&mut self) -> bool {
        self.must_close |= match self.body.take().and_then(Call::<RecvBody>::proceed) {
            Some(RecvBodyResult::Cleanup(call)) => call.must_close_connection(),
            Some(RecvBodyResult::Redirect(call)) => call.must_close_connection(),
            None => false,
        };
        !self.must_close && self.unsent.is_none() && self.unread.is_empty()
    }

    fn expects_more(&self) -> bool {
        self.ends_with_close() || self.body.as_ref().is_some_and(|body| !body.can_proceed())
    }

    /// Hands on the body that is in the unread bytes and in those just `read`, by way of `piece`.
    fn unframe<B>(
        &mut self,
        read: &[u8],
        piece: &mut [u8],
        take: &mut impl FnMut(&[u8]) -> ControlFlow<B>,
    ) -> Result<ControlFlow<B>, Broken> {
        let mut earlier = std::mem::take(&mut self.unread);
        let mut rest = read;
        if !earlier.is_empty() {
            earlier.extend_from_slice(read);
            rest = &earlier;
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
        self.unread = rest.into();
        Ok(flow)
    }

    /// `None` once the server has closed.
    fn poll_read<'a>(
        &mut self,
        cx: &mut Context<'_>,
        buffer: &'a mut [u8],
    ) -> Poll<Result<Option<&'a [u8]>, Broken>> {
        if let Poll::Ready(written) = self.poll_write(cx) {
            // If the server has stopped reading, its reply may yet say why.
            self.must_close |= written.is_err();
            self.unsent = None;
        }
        if self.unread.len() > LARGEST_HEAD as usize {
            return Poll::Ready(Err(Broken { why: "its head is over 256 KiB".into(), how: How::Garbled }));
        }
        let mut filling = ReadBuf::new(buffer);
        ready!(Pin::new(&mut self.stream).poll_read(cx, &mut filling))?;
        let length = filling.filled().len();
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

    /// The status, the body and how it ended, from a server that reads so much of a request of 5,000 bytes and
    /// more, and then writes `reply`. At most `size` bytes pass at a time.
    async fn outcome(reply: &str, reads: usize, size: usize) -> String {
        let (ours, mut theirs) = duplex(size);
        let server = async move {
            theirs.read_exact(&mut vec![0; reads]).await.unwrap();
            let _ = theirs.write_all(reply.as_bytes()).await;
            theirs.shutdown().await.unwrap();
            std::future::pending().await
        };
        let client = async {
            let mut protocol = Http1::new(Stream::Right(Box::new(ours)));
            let head =
                Request::post("/").header("host", "h").header("content-length", 5000).body(()).unwrap();
            let mut awaited = Some(protocol.send(head, vec![0; 5000].into()).unwrap());
            let status = match poll_fn(|cx| protocol.poll_head(cx, &mut awaited)).await {
                Ok(head) => head.status().as_u16(),
                Err(broken) => return format!("{:?}", broken.how),
            };
            let mut body = Vec::new();
            let mut keep = |bytes: &[u8]| {
                body.extend_from_slice(bytes);
                ControlFlow::<()>::Continue(())
            };
            let end = match poll_fn(|cx| protocol.poll_body(cx, &mut keep)).await {
                Ok(_) => if protocol.finish() { "reusable" } else { "spent" }.into(),
                Err(broken) => format!("{:?}", broken.how),
            };
            format!("{status} {} {end}", String::from_utf8(body).unwrap())
        };
        tokio::select! { outcome = client => outcome, never = server => never }
    }

    const WHOLE: usize = "POST / HTTP/1.1\r\nhost: h\r\ncontent-length: 5000\r\n\r\n".len() + 5000;

    #[tokio::test]
    async fn each_way_to_frame_a_reply_reads_the_same_however_its_bytes_are_split() {
        let cases = [
            (format!("{CHUNKED}2\r\nab\r\nA;x=y\r\n0123456789\r\n0\r\n\r\n"), "200 ab0123456789 reusable"),
            (format!("{CHUNKED}2 \r\nab\r\n000\r\ntrailer: t\r\n\r\n"), "200 ab reusable"),
            (format!("HTTP/1.1 103 Early\r\nlink: l\r\n\r\n{CHUNKED}1\r\na\r\n0\r\n\r\n"), "200 a reusable"),
            (format!("{CHUNKED}2\r\nab\r\n5\r\ncd"), "200 abcd Closed"),
            (format!("{CHUNKED}2\r\nab\r\nno size\r\n"), "200 ab Garbled"),
            ("HTTP/1.1 429 -\r\ncontent-length: 2\r\n\r\nab".into(), "429 ab reusable"),
            ("HTTP/1.1 200 -\r\ncontent-length: 3\r\n\r\nab".into(), "200 ab Closed"),
            ("HTTP/1.1 200 -\r\nconnection: close\r\ncontent-length: 2\r\n\r\nab".into(), "200 ab spent"),
            ("HTTP/1.0 200 OK\r\n\r\nab".into(), "200 ab spent"),
            ("HTTP/1.1 204 -\r\n\r\n".into(), "204  reusable"),
            ("HTTP/1.1 307 -\r\nlocation: /\r\ncontent-length: 0\r\n\r\n".into(), "307  reusable"),
            ("HTTP/1.1 101 -\r\n\r\n".into(), "101  spent"),
            ("HTTP/1.1 200 OK\r\n".into(), "Closed"),
            ("SSH-2.0\r\n".into(), "Garbled"),
        ];
        for (reply, expected) in cases {
            for size in [1, 2, 7, 1 << 20] {
                assert_eq!(outcome(&reply, WHOLE, size).await, expected, "{reply:?} in parts of {size}");
            }
        }
    }

    #[tokio::test]
    async fn a_reply_is_read_though_the_server_has_not_read_the_request_and_its_connection_is_spent() {
        assert_eq!(outcome("HTTP/1.1 413 -\r\ncontent-length: 2\r\n\r\nno", 10, 64).await, "413 no spent");
    }

    #[tokio::test]
    async fn a_chunk_may_be_larger_than_the_buffers_and_a_head_may_not_be_endless() {
        let long = "x".repeat(LARGEST_HEAD as usize * 2);
        let chunk = format!("{CHUNKED}{:x}\r\n{long}\r\n0\r\n\r\n", long.len());
        assert!(outcome(&chunk, WHOLE, 1 << 20).await == format!("200 {long} reusable"));
        assert_eq!(
            outcome(&format!("HTTP/1.1 200 OK\r\nx: {long}\r\n\r\n"), WHOLE, 1 << 20).await,
            "Garbled"
        );
    }
}
