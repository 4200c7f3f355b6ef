//! The types that every layer of a connection shares: its byte stream, its address, and the failure to open it.

use std::fmt::{self, Display};

use http::Uri;
use loadline_shared::log::record::{ErrorKind, Failure};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::either::Either;

use super::socket::Socket;

pub trait Duplex: AsyncRead + AsyncWrite + Unpin {}
impl<T: AsyncRead + AsyncWrite + Unpin> Duplex for T {}

/// A bare socket, or one under whatever has been laid over it.
pub type Stream = Either<Socket, Box<dyn Duplex>>;

#[derive(Debug)]
pub struct HostPort {
    /// An IPv6 address is without its brackets.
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

/// Why there is no connection.
#[derive(Debug)]
pub struct Unreached {
    pub failure: Failure,
    /// What to change, if trying again would not help.
    pub remedy: Option<&'static str>,
}

impl Unreached {
    pub fn new(why: impl Into<String>, remedy: Option<&'static str>) -> Self {
        Self { failure: Failure::new(ErrorKind::Connect, why), remedy }
    }
}
