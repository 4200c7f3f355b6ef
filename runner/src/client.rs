//! Talking to the server: HTTP on sockets of our own, so that a request's clock starts when it is
//! written and stops when the kernel received the reply.

mod addresses;
mod clues;
mod connection;
mod crossing;
mod echo;
mod exchange;
mod headers;
pub mod models;
mod obstacle;
mod pool;
pub mod probe;
mod proxy;
mod reading;
mod route;
pub mod scrape;
mod secrets;
mod server;
mod slow_lane;
mod socket;
mod tls;
mod turnstile;

use std::net::IpAddr;

pub use self::clues::{Clues, is_metered};
pub use self::exchange::Exchange;
pub use self::headers::Label;
pub use self::obstacle::{Nature, Obstacle};
pub use self::pool::Pool;
pub use self::reading::{Listener, Milestone};
pub use self::server::Server;
pub use self::slow_lane::SlowLane;
pub use self::socket::Arrival;
pub use self::tls::provider as crypto_provider;

/// The address, if `host` is loopback to every machine.
pub fn loopback(host: &str) -> Option<IpAddr> {
    let address =
        if host.eq_ignore_ascii_case("localhost") { "127.0.0.1" } else { host.trim_matches(['[', ']']) };
    address.parse().ok().filter(IpAddr::is_loopback)
}

/// The innermost cause of an error, which is the one that says something.
fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}
