//! The route to the server: its addresses, any proxy, and TLS. Every connection is opened here.

use std::fmt::{self, Display};
use std::io;
use std::pin::pin;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use http::Uri;
use http::header::HeaderValue;
use loadline_shared::log::record::{ErrorKind, Failure};
use loadline_shared::plan::Target;
use loadline_shared::plan::endpoint::Address;

use super::SetupError;
use super::addresses::{Addresses, CONNECT_TIMEOUT};
use super::handshake_limiter::limit_handshake;
use super::proxy::{self, Proxy};
use super::socket::Socket;
use super::tls::Tls;
use super::transport::{ConnectError, HostPort, Stream};
use crate::error::Error;

/// The OS errors that mean that this machine has run out of file descriptors or memory.
#[cfg(unix)]
const RESOURCE_ERRORS: [i32; 4] = [libc::ENFILE, libc::EMFILE, libc::ENOBUFS, libc::ENOMEM];
/// The same errors on Windows: `WSAEMFILE` and `WSAENOBUFS`.
#[cfg(windows)]
const RESOURCE_ERRORS: [i32; 2] = [10024, 10055];

/// How to open a connection to one server.
#[derive(Debug)]
pub struct Route {
    server: HostPort,
    tls: Option<Tls>,
    proxy: Option<(Proxy, Option<Tls>)>,
    /// The addresses of the first hop: the proxy if there is one, or else the server.
    addresses: Addresses,
    pub http2: bool,
    /// Whether any connection has succeeded.
    has_connected: AtomicBool,
}

impl Route {
    /// Chooses the proxy, sets up TLS, and resolves the first hop.
    pub async fn new(target: &Target, url: &Uri) -> Result<Self, SetupError> {
        // Root certificates are loaded only for HTTPS, because loading takes time and a container may have none.
        let tls = |address: &HostPort, http2: bool| {
            address.is_secure.then(|| Tls::new(target, &address.host, http2)).transpose()
        };
        let server = HostPort::of(url);
        let proxy = if target.url == Some(Address::Sim) { None } else { Proxy::for_server(url)? };
        let first_hop = proxy.as_ref().map_or(&server, |proxy| &proxy.address);
        let server_tls = tls(&server, target.http2)?;
        let proxy_tls = proxy.as_ref().map(|_| tls(first_hop, false)).transpose()?;
        let addresses =
            Addresses::resolve(&first_hop.host, first_hop.port).await.map_err(|mut setup_error| {
                if proxy.is_some() {
                    setup_error.error.problem.remedy = proxy::REMEDY.into();
                }
                setup_error
            })?;
        let (proxy, has_connected) = (proxy.zip(proxy_tls), AtomicBool::new(false));
        Ok(Self { server, tls: server_tls, proxy, addresses, http2: target.http2, has_connected })
    }

    /// Opens a test connection if the route has TLS or a proxy, so that a wrong setting is reported with its remedy.
    pub async fn check(&self) -> Result<(), SetupError> {
        if self.tls.is_none() && self.proxy.is_none() {
            return Ok(());
        }
        self.test_connection().await
    }

    /// Opens one connection and closes it.
    pub async fn test_connection(&self) -> Result<(), SetupError> {
        self.open().await.map(drop).map_err(|ConnectError { failure, remedy }| match remedy {
            Some(remedy) => Error::could_not_measure(failure.message, remedy).into(),
            None if self.proxy.is_some() => SetupError::not_ready(failure.message, proxy::REMEDY),
            None => SetupError::new(failure.message.clone(), &failure),
        })
    }

    /// The proxy, if requests are sent to it in plain HTTP/1.1 and not through a tunnel.
    pub fn forwarding_proxy(&self) -> Option<&Proxy> {
        self.proxy.as_ref().map(|(proxy, _)| proxy).filter(|_| self.tls.is_none() && !self.http2)
    }

    pub fn proxy_credentials(&self) -> Option<&HeaderValue> {
        self.proxy.as_ref()?.0.credentials.as_ref()
    }

    /// Sentences about the route that the user should see before the run.
    pub fn notes(&self) -> Vec<String> {
        let Addresses { unreachable, .. } = &self.addresses;
        // Loopback addresses are not reported, because `localhost` also resolves to `::1`, where few servers listen.
        let silent: Vec<String> = unreachable
            .iter()
            .filter(|address| !address.ip().is_loopback())
            .map(|address| address.to_string())
            .collect();
        let notes = [
            self.proxy.as_ref().map(|(proxy, _)| {
                format!(
                    "Requests go through the proxy {}, which adds to their latency. To bypass it, add the server to NO_PROXY.",
                    proxy.address
                )
            }),
            (self.addresses.count() > 1)
                .then(|| format!("Connections are spread over {} addresses.", self.addresses.count())),
            (!silent.is_empty())
                .then(|| format!("No load goes to {}, which did not answer.", silent.join(", "))),
        ];
        notes.into_iter().flatten().collect()
    }

    /// Opens a connection. The connect time-out applies only until the server has answered once, because a server
    /// under load may be slow to accept.
    pub async fn open(&self) -> Result<(Socket, Stream), ConnectError> {
        let mut connecting = pin!(self.dial());
        let result = match tokio::time::timeout(CONNECT_TIMEOUT, &mut connecting).await {
            Ok(result) => result,
            Err(_) if self.has_connected.load(Relaxed) => connecting.await,
            Err(_) => Err(ConnectError::new("it does not answer", None)),
        };
        result.inspect(|_| self.has_connected.store(true, Relaxed)).map_err(|mut error| {
            error.failure.message = format!("cannot connect to {self}: {}", error.failure.message);
            error
        })
    }

    /// Connects to the first hop, and adds the tunnel and the TLS layers.
    async fn dial(&self) -> Result<(Socket, Stream), ConnectError> {
        let socket = self.addresses.connect().await.map_err(|error| self.classify(&error))?;
        let mut stream = Stream::Left(socket.clone());
        if let Some((proxy, tls)) = &self.proxy {
            if let Some(tls) = tls {
                stream = limit_handshake(tls.secure(stream), socket.handshake_wait()).await?;
            }
            if self.forwarding_proxy().is_none() {
                stream = proxy.tunnel(stream, &self.server).await?;
            }
        }
        if let Some(tls) = &self.tls {
            stream = limit_handshake(tls.secure(stream), socket.handshake_wait()).await?;
        }
        Ok((socket, stream))
    }

    /// Decides whether a failure to connect is the fault of this machine or of the server.
    fn classify(&self, error: &io::Error) -> ConnectError {
        // These errors mean that ports have run out, but only after a connection has worked. Before that, they mean
        // that this machine lacks the address family.
        let has_no_ports = matches!(error.kind(), io::ErrorKind::AddrNotAvailable | io::ErrorKind::AddrInUse)
            && self.has_connected.load(Relaxed);
        let is_client_fault =
            has_no_ports || error.raw_os_error().is_some_and(|code| RESOURCE_ERRORS.contains(&code));
        let kind = if is_client_fault { ErrorKind::Client } else { ErrorKind::Connect };
        ConnectError { failure: Failure::new(kind, error.to_string()), remedy: None }
    }
}

impl Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.proxy {
            Some((proxy, _)) => write!(f, "{} through the proxy {}", self.server, proxy.address),
            None => self.server.fmt(f),
        }
    }
}
