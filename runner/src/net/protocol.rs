//! The two versions of HTTP, and the ways in which a connection can break.

mod http1;
mod http2;

use std::io;

pub use self::http1::Http1;
pub use self::http2::Http2;

/// The size limit for the status line and the headers of a reply.
const MAX_HEAD_BYTES: u32 = 256 << 10;

/// Why a connection can no longer be used.
#[derive(Debug)]
pub struct Broken {
    pub reason: String,
    pub kind: BreakKind,
}

/// The way in which a connection broke, which decides whether its request may be sent again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BreakKind {
    /// The connection was closed. The server may never have seen the request.
    Closed,
    /// A TCP reset came with no close before it. The server may or may not have read the request.
    Aborted,
    /// The server said, in HTTP/2, that it had not accepted the request.
    Declined,
    /// The server accepted the request, and then reset its HTTP/2 stream.
    Reset,
    /// The server's bytes were not valid in this version of HTTP.
    Malformed,
}

impl From<&io::Error> for BreakKind {
    fn from(error: &io::Error) -> Self {
        if error.kind() == io::ErrorKind::ConnectionReset { Self::Aborted } else { Self::Closed }
    }
}
