//! The IP addresses of a host name. New connections use them in round-robin order.

use std::io;
use std::net::SocketAddr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::net::{TcpStream, lookup_host};
use tokio::time::{Instant, timeout, timeout_at};

use super::SetupError;
use super::socket::Socket;

/// The time allowed for a DNS lookup, and for connecting to a server that has never answered.
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Once one address has answered, the others get this much longer to answer too.
const SLOW_ADDRESS_GRACE: Duration = Duration::from_millis(1500);

/// The addresses of one host that receive load.
#[derive(Debug)]
pub struct Addresses {
    used: Vec<SocketAddr>,
    /// The addresses that did not answer at the start although another address did. They get no load.
    pub unreachable: Vec<SocketAddr>,
    next: AtomicUsize,
}

impl Addresses {
    /// Looks up `host`, and keeps the addresses that accept a connection.
    pub async fn resolve(host: &str, port: u16) -> Result<Self, SetupError> {
        let reason = match timeout(CONNECT_TIMEOUT, lookup_host((host, port))).await {
            Ok(Ok(addresses)) => return Ok(Self::keep_reachable(addresses.collect()).await),
            Ok(Err(error)) => error.to_string(),
            Err(_) => "the name server did not answer".into(),
        };
        Err(SetupError::not_ready(
            format!("cannot find the host {host}: {reason}"),
            "Check the name in the URL",
        ))
    }

    /// Tries every address now if there are several, so that no measured request waits for a silent one.
    async fn keep_reachable(mut all: Vec<SocketAddr>) -> Self {
        all.sort();
        all.dedup();
        let reachable = if all.len() > 1 { reachable(&all).await } else { Vec::new() };
        let (used, unreachable) =
            all.iter().partition(|address| reachable.is_empty() || reachable.contains(address));
        Self { used, unreachable, next: AtomicUsize::new(0) }
    }

    pub fn count(&self) -> usize {
        self.used.len()
    }

    /// Connects to the next address in turn. If that address refuses, the following ones are tried.
    pub async fn connect(&self) -> io::Result<Socket> {
        let first = self.next.fetch_add(1, Relaxed);
        let mut result = Err(io::ErrorKind::NotFound.into());
        for index in first..first + self.used.len() {
            result = Socket::connect(self.used[index % self.used.len()]).await;
            if result.is_ok() {
                break;
            }
        }
        result
    }
}

/// The addresses that accept a TCP connection in time.
async fn reachable(all: &[SocketAddr]) -> Vec<SocketAddr> {
    let attempt = async |&address: &SocketAddr| TcpStream::connect(address).await.map(|_| address);
    let mut attempts: FuturesUnordered<_> = all.iter().map(attempt).collect();
    let (mut accepted, mut deadline) = (Vec::new(), Instant::now() + CONNECT_TIMEOUT);
    while let Ok(Some(result)) = timeout_at(deadline, attempts.next()).await {
        if let Ok(address) = result {
            accepted.push(address);
            deadline = deadline.min(Instant::now() + SLOW_ADDRESS_GRACE);
        }
    }
    accepted
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;

    /// Two listeners, and the addresses made from theirs, a duplicate, and the closed address that is returned last.
    async fn two_open_and_one_closed() -> ([TcpListener; 2], Addresses, SocketAddr) {
        let [first, second, closed] = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let all = [&first, &second, &closed, &first].map(|listener| listener.local_addr().unwrap());
        drop(closed);
        ([first, second], Addresses::keep_reachable(all.into()).await, all[2])
    }

    #[tokio::test]
    async fn an_address_that_does_not_answer_is_left_out() {
        let (_listeners, addresses, closed) = two_open_and_one_closed().await;
        assert_eq!(addresses.unreachable, [closed]);
    }

    #[tokio::test]
    async fn connections_are_spread_evenly() {
        let (listeners, addresses, _) = two_open_and_one_closed().await;
        for _ in 0..10 {
            addresses.connect().await.unwrap();
        }
        for listener in listeners {
            listener.set_nonblocking(true).unwrap();
            // One connection is the test that was made at the start.
            assert_eq!(listener.incoming().map_while(Result::ok).count(), 1 + 5);
        }
    }

    #[tokio::test]
    async fn a_refused_connection_goes_on_to_the_next_address() {
        let ([first, _second], addresses, _) = two_open_and_one_closed().await;
        drop(first);
        for _ in 0..2 {
            addresses.connect().await.unwrap();
        }
    }
}
