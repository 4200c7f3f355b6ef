//! The address at which a run serves its live metrics.

use std::fmt::{self, Display};
use std::net::{Ipv4Addr, SocketAddr};
use std::str::FromStr;

use crate::base::text::Invalid;

/// An IP address and a port to listen on. A port alone stands for that port on loopback.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ListenAddress(pub SocketAddr);

impl FromStr for ListenAddress {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let written = text.trim().to_lowercase();
        let port = written.strip_prefix("localhost:").unwrap_or(&written).parse::<u16>();
        let address = port.map(|port| (Ipv4Addr::LOCALHOST, port).into()).or(written.parse::<SocketAddr>());
        address.ok().filter(|address| address.port() > 0).map(Self).ok_or_else(|| {
            let remedy = "Write a port, such as 9464, or 0.0.0.0:9464 to let other machines connect";
            Invalid::value(text, "an address to listen on", remedy)
        })
    }
}

impl Display for ListenAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

stored_as_text!(ListenAddress);
