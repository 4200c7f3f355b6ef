//! The way to the server: its addresses, any proxy, and TLS. Everything that is sent goes this way.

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

use super::Obstacle;
use super::addresses::{Addresses, FIRST_CONTACT};
use super::handshake_limiter::step_by_step;
use super::proxy::{self, Proxy};
use super::socket::Socket;
use super::tls::Tls;
use super::transport::{HostPort, Stream, Unreached};
use crate::error::Error;

/// What this machine can run out of, beside ports.
#[cfg(unix)]
const SHORTAGES: [i32; 4] = [libc::ENFILE, libc::EMFILE, libc::ENOBUFS, libc::ENOMEM];
/// `WSAEMFILE` and `WSAENOBUFS`.
#[cfg(windows)]
const SHORTAGES: [i32; 2] = [10024, 10055];

#[derive(Debug)]
pub struct Route {
    server: HostPort,
    tls: Option<Tls>,
    proxy: Option<(Proxy, Option<Tls>)>,
    /// The proxy's, if there is one.
    addresses: Addresses,
    pub http2: bool,
    was_reached: AtomicBool,
}

impl Route {
    pub async fn new(target: &Target, url: &Uri) -> Result<Self, Obstacle> {
        // The system's roots are loaded only for HTTPS: that takes time, and a container may have none.
        let tls = |place: &HostPort, http2: bool| {
            place.is_secure.then(|| Tls::new(target, &place.host, http2)).transpose()
        };
        let server = HostPort::of(url);
        let proxy = if target.url == Some(Address::Sim) { None } else { Proxy::for_server(url)? };
        let first = proxy.as_ref().map_or(&server, |proxy| &proxy.address);
        let (own_tls, proxy_tls) =
            (tls(&server, target.http2)?, proxy.as_ref().map(|_| tls(first, false)).transpose()?);
        let addresses = Addresses::resolve(&first.host, first.port).await.map_err(|mut obstacle| {
            if proxy.is_some() {
                obstacle.error.problem.remedy = proxy::REMEDY.into();
            }
            obstacle
        })?;
        let (proxy, was_reached) = (proxy.zip(proxy_tls), AtomicBool::new(false));
        Ok(Self { server, tls: own_tls, proxy, addresses, http2: target.http2, was_reached })
    }

    /// Makes one connection, if there is more to that than a socket, so that a wrong setting gets its remedy.
    pub async fn check(&self) -> Result<(), Obstacle> {
        if self.tls.is_none() && self.proxy.is_none() {
            return Ok(());
        }
        self.touch().await
    }

    pub async fn touch(&self) -> Result<(), Obstacle> {
        self.open().await.map(drop).map_err(|Unreached { failure, remedy }| match remedy {
            Some(remedy) => Error::could_not_measure(failure.message, remedy).into(),
            None if self.proxy.is_some() => Obstacle::not_ready(failure.message, proxy::REMEDY),
            None => Obstacle::new(failure.message.clone(), &failure),
        })
    }

    /// The proxy that reads each request and passes it on, where there is no tunnel.
    pub fn relay(&self) -> Option<&Proxy> {
        self.proxy.as_ref().map(|(proxy, _)| proxy).filter(|_| self.tls.is_none() && !self.http2)
    }

    pub fn proxy_credentials(&self) -> Option<&HeaderValue> {
        self.proxy.as_ref()?.0.credentials.as_ref()
    }

    /// What a user should know of it.
    pub fn notes(&self) -> Vec<String> {
        let Addresses { left_out, .. } = &self.addresses;
        // `localhost` is also `::1`, where few servers listen.
        let silent: Vec<String> = left_out
            .iter()
            .filter(|address| !address.ip().is_loopback())
            .map(|address| address.to_string())
            .collect();
        let notes = [
            self.proxy.as_ref().map(|(proxy, _)| {
                format!(
                    "The load goes through the proxy {}, whose time counts. NO_PROXY goes around it.",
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

    /// It gives up early on a server that has never answered. One that has may be slow to accept under load.
    pub async fn open(&self) -> Result<(Socket, Stream), Unreached> {
        let mut dialling = pin!(self.dial());
        let result = match tokio::time::timeout(FIRST_CONTACT, &mut dialling).await {
            Ok(result) => result,
            Err(_) if self.was_reached.load(Relaxed) => dialling.await,
            Err(_) => Err(Unreached::new("it does not answer", None)),
        };
        result.inspect(|_| self.was_reached.store(true, Relaxed)).map_err(|mut unreached| {
            unreached.failure.message = format!("cannot connect to {self}: {}", unreached.failure.message);
            unreached
        })
    }

    async fn dial(&self) -> Result<(Socket, Stream), Unreached> {
        let socket = self.addresses.connect().await.map_err(|error| self.explain(&error))?;
        let mut stream = Stream::Left(socket.clone());
        if let Some((proxy, tls)) = &self.proxy {
            if let Some(tls) = tls {
                stream = step_by_step(tls.secure(stream), socket.held_up()).await?;
            }
            if self.relay().is_none() {
                stream = proxy.tunnel(stream, &self.server).await?;
            }
        }
        if let Some(tls) = &self.tls {
            stream = step_by_step(tls.secure(stream), socket.held_up()).await?;
        }
        Ok((socket, stream))
    }

    fn explain(&self, error: &io::Error) -> Unreached {
        // Before any connection has worked, these mean that the address is of a kind that this machine lacks.
        let has_no_ports = matches!(error.kind(), io::ErrorKind::AddrNotAvailable | io::ErrorKind::AddrInUse)
            && self.was_reached.load(Relaxed);
        let is_ours = has_no_ports || error.raw_os_error().is_some_and(|code| SHORTAGES.contains(&code));
        let kind = if is_ours { ErrorKind::Client } else { ErrorKind::Connect };
        Unreached { failure: Failure::new(kind, error.to_string()), remedy: None }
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
