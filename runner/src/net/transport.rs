//! The types that every layer of a connection shares: its byte stream, its address, and the failure to open it.

use std::fmt::{self, Display};

use http::Uri;
use loadline_shared::log::record::{ErrorKind, Failure};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::either::Either;

use super::socket::Socket;

/// Any stream that can be read and written.
pub trait Duplex: AsyncRead + AsyncWrite + Unpin {}
impl<T: AsyncRead + AsyncWrite + Unpin> Duplex for T {}

/// A plain socket, or a socket wrapped in TLS or a tunnel.
pub type Stream = Either<Socket, Box<dyn Duplex>>;

/// The address of a server or a proxy, and whether it speaks TLS.
#[derive(Debug)]
pub struct HostPort {
    /// The host name or the IP address. An IPv6 address has no brackets here.
    pub host: String,
    pub port: u16,
    pub is_secure: bool,
}

impl HostPort {
    pub fn of(url: &Uri) -> Self {
        let is_secure = url.scheme_str() == Some("https");
        let port = url.port_u16().unwrap_or(if is_secure { 443 } else { 80 });
        Self { host: url.host().unwrap_or_default().trim_matches(['[', ']']).into(), port, is_secure }
    }
}

impl Display for HostPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port, .. } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

/// Why a connection could not be opened.
#[derive(Debug)]
pub struct ConnectError {
    pub failure: Failure,
    /// What the user should change. It is `None` if trying again may help.
    pub remedy: Option<&'static str>,
}

impl ConnectError {
    pub fn new(why: impl Into<String>, remedy: Option<&'static str>) -> Self {
        Self { failure: Failure::new(ErrorKind::Connect, why), remedy }
    }
}
