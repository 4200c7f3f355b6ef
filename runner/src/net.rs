//! The HTTP client: sockets, TLS, proxies, connection pools and single exchanges. It knows nothing of prompts.
//!
//! The client owns its sockets, so that a request's clock starts when the request is written and stops when the kernel
//! received the reply.

mod addresses;
mod body_reader;
mod close_race;
mod connection;
mod echo;
mod exchange;
mod handshake_limiter;
mod headers;
pub mod models;
mod pool;
mod protocol;
mod proxy;
mod read_priority;
mod route;
pub mod scrape;
mod secrets;
mod server;
mod server_info;
mod setup_error;
mod socket;
mod tls;
mod transport;

use std::net::IpAddr;

pub use self::body_reader::{Listener, Milestone};
pub use self::exchange::Exchange;
pub use self::headers::RequestLabel;
pub use self::pool::Pool;
pub use self::read_priority::LowPriorityQueue;
pub use self::secrets::Secrets;
pub use self::server::Server;
pub use self::server_info::{ServerInfo, is_metered};
pub use self::setup_error::{SetupError, SetupErrorKind};
pub use self::socket::Arrival;
pub use self::tls::provider as crypto_provider;

/// The loopback address that `host` stands for, if `host` is `localhost` or a loopback IP address.
pub fn loopback(host: &str) -> Option<IpAddr> {
    let address =
        if host.eq_ignore_ascii_case("localhost") { "127.0.0.1" } else { host.trim_matches(['[', ']']) };
    address.parse().ok().filter(IpAddr::is_loopback)
}

/// The message of an error's innermost cause, which is the most specific one.
fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}
