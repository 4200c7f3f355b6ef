//! Talking to the server: hyper's HTTP/1.1 on sockets of our own, so that a request's clock starts
//! when it is written and stops when the kernel received the reply.

pub mod api;
mod connection;
mod echo;
mod exchange;
pub mod models;
mod pool;
pub mod probe;
mod reply;
mod server;
mod socket;
mod sse;

pub use self::exchange::{Exchange, Sign};
pub use self::pool::Pool;
pub use self::server::{Label, Server};

/// The innermost cause of an error, which is the one that says something.
fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}
