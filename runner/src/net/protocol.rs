//! The two versions of HTTP, and the ways in which a connection can break.

mod http1;
mod http2;

use std::io;

pub use self::http1::Http1;
pub use self::http2::Http2;

const LARGEST_HEAD: u32 = 256 << 10;

/// Why a connection is of no more use.
#[derive(Debug)]
pub struct Broken {
    pub why: String,
    pub how: How,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum How {
    /// The server may never have seen the request.
    Closed,
    /// A TCP reset came with no close before it. The server may or may not have read the request.
    Aborted,
    /// It said, in HTTP/2, that it had not taken the request.
    Declined,
    /// It took the request, and gave it up.
    Reset,
    /// Its bytes were not this version of HTTP.
    Garbled,
}

impl From<&io::Error> for How {
    fn from(error: &io::Error) -> Self {
        if error.kind() == io::ErrorKind::ConnectionReset { Self::Aborted } else { Self::Closed }
    }
}
