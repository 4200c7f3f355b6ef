//! One HTTP/1.1 connection, in the clear or under TLS.

use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use loadline_shared::record::{ErrorKind, Failure};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsConnector;

use super::server::{FIRST_CONTACT, Server};
use super::socket::Socket;

/// ENFILE and EMFILE, which are the same on every Unix and have no `io::ErrorKind`.
const NO_DESCRIPTORS: [i32; 2] = [23, 24];

pub struct Connection {
    pub socket: Socket,
    sender: SendRequest<Full<Bytes>>,
    driver: Driver,
}

/// hyper's side of a connection. It runs in the request's own task, and only while that has
/// nothing to take, so the socket's latest arrival is always that of the bytes in hand.
struct Driver(Option<Pin<Box<dyn Future<Output = hyper::Result<()>>>>>);

impl Driver {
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

impl Connection {
    pub async fn open(server: &Server) -> Result<Self, Failure> {
        Self::connect(server).await.map_err(|error| {
            let has_no_ports =
                error.kind() == io::ErrorKind::AddrNotAvailable && server.reached.get().is_some();
            let is_ours = has_no_ports
                || error.kind() == io::ErrorKind::OutOfMemory
                || error.raw_os_error().is_some_and(|code| NO_DESCRIPTORS.contains(&code));
            let kind = if is_ours { ErrorKind::Client } else { ErrorKind::Connect };
            Failure::new(kind, format!("cannot connect to {}: {error}", server.authority))
        })
    }

    async fn connect(server: &Server) -> io::Result<Self> {
        loop {
            if let Some(&address) = server.reached.get() {
                return Self::start(server, Socket::connect(address).await?).await;
            }
            match Self::first_contact(server).await {
                // Another request got through meanwhile, so the server is only slow to accept.
                Err(error) if error.kind() == io::ErrorKind::TimedOut && server.reached.get().is_some() => {}
                result => return result,
            }
        }
    }

    /// Tries each address in turn, since `localhost` may be `::1` first. It gives up early, while
    /// a server that is known to be there may be slow to accept under load.
    async fn first_contact(server: &Server) -> io::Result<Self> {
        let silence = || io::Error::new(io::ErrorKind::TimedOut, "it does not answer");
        let patience = FIRST_CONTACT / server.addresses.len().clamp(1, 4) as u32;
        let attempts = async {
            let mut error = silence();
            for &address in &server.addresses {
                match tokio::time::timeout(patience, Socket::connect(address)).await {
                    Ok(Ok(socket)) => return Ok((address, Self::start(server, socket).await?)),
                    Ok(Err(refused)) => error = refused,
                    Err(_) => {}
                }
            }
            Err(error)
        };
        let (address, connection) =
            tokio::time::timeout(FIRST_CONTACT, attempts).await.map_err(|_| silence())??;
        let _ = server.reached.set(address);
        Ok(connection)
    }

    async fn start(server: &Server, socket: Socket) -> io::Result<Self> {
        let Some(name) = server.tls_name.clone() else { return Self::speak(socket.clone(), socket).await };
        let secured = TlsConnector::from(server.tls.clone()).connect(name, socket.clone()).await;
        let stream = secured.map_err(|error| io::Error::other(format!("TLS failed: {error}")))?;
        Self::speak(stream, socket).await
    }

    async fn speak(
        stream: impl AsyncRead + AsyncWrite + Unpin + 'static,
        socket: Socket,
    ) -> io::Result<Self> {
        let (sender, driver) = http1::handshake(TokioIo::new(stream)).await.map_err(io::Error::other)?;
        Ok(Self { socket, sender, driver: Driver(Some(Box::pin(driver))) })
    }

    /// Sends a request, and waits for the head of the reply.
    pub async fn send(&mut self, request: Request<Full<Bytes>>) -> hyper::Result<Response<Incoming>> {
        self.socket.reset();
        self.driver.beside(self.sender.send_request(request)).await
    }

    /// The next bytes of `body`, or `None` at its end.
    pub async fn next(&mut self, body: &mut Incoming) -> hyper::Result<Option<Bytes>> {
        let frame = self.driver.beside(http_body_util::BodyExt::frame(body)).await.transpose()?;
        Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
    }

    /// Reads what is left of `body`. It fails if the connection cannot take another request.
    pub async fn finish(&mut self, mut body: Incoming) -> hyper::Result<()> {
        while self.next(&mut body).await?.is_some() {}
        self.driver.beside(self.sender.ready()).await
    }
}
