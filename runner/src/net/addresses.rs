//! The addresses of a name. Connections take them in turn.

use std::io;
use std::net::SocketAddr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::net::{TcpStream, lookup_host};
use tokio::time::{Instant, timeout, timeout_at};

use super::Obstacle;
use super::socket::Socket;

/// How long a server that has never answered gets to accept a connection.
pub const FIRST_CONTACT: Duration = Duration::from_secs(5);
/// How much longer than the first address the others get.
const STRAGGLING: Duration = Duration::from_millis(1500);

#[derive(Debug)]
pub struct Addresses {
    used: Vec<SocketAddr>,
    /// Those that did not answer at the start, though another did.
    pub left_out: Vec<SocketAddr>,
    next: AtomicUsize,
}

impl Addresses {
    pub async fn resolve(host: &str, port: u16) -> Result<Self, Obstacle> {
        let why = match timeout(FIRST_CONTACT, lookup_host((host, port))).await {
            Ok(Ok(addresses)) => return Ok(Self::among(addresses.collect()).await),
            Ok(Err(error)) => error.to_string(),
            Err(_) => "the name server did not answer".into(),
        };
        Err(Obstacle::not_ready(format!("cannot find the host {host}: {why}"), "Check the name in the URL"))
    }

    /// Several are each tried now, so that no measured request waits for one that is silent.
    async fn among(mut all: Vec<SocketAddr>) -> Self {
        all.sort();
        all.dedup();
        let answering = if all.len() > 1 { answering(&all).await } else { Vec::new() };
        let (used, left_out) =
            all.iter().partition(|address| answering.is_empty() || answering.contains(address));
        Self { used, left_out, next: AtomicUsize::new(0) }
    }

    pub fn count(&self) -> usize {
        self.used.len()
    }

    /// As any client would, it goes on to the next address if one refuses.
    pub async fn connect(&self) -> io::Result<Socket> {
        let first = self.next.fetch_add(1, Relaxed);
        let mut result = Err(io::ErrorKind::NotFound.into());
        for nth in first..first + self.used.len() {
            result = Socket::connect(self.used[nth % self.used.len()]).await;
            if result.is_ok() {
                break;
            }
        }
        result
    }
}

async fn answering(all: &[SocketAddr]) -> Vec<SocketAddr> {
    let attempt = async |&address: &SocketAddr| TcpStream::connect(address).await.map(|_| address);
    let mut attempts: FuturesUnordered<_> = all.iter().map(attempt).collect();
    let (mut found, mut deadline) = (Vec::new(), Instant::now() + FIRST_CONTACT);
    while let Ok(Some(result)) = timeout_at(deadline, attempts.next()).await {
        if let Ok(address) = result {
            found.push(address);
            deadline = deadline.min(Instant::now() + STRAGGLING);
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn connections_are_spread_over_the_addresses_that_answer() {
        let [a, b, closed] = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let all = [&a, &b, &closed, &a].map(|listener| listener.local_addr().unwrap());
        drop(closed);
        let addresses = Addresses::among(all.into()).await;
        assert_eq!(addresses.left_out, [all[2]]);
        for _ in 0..10 {
            addresses.connect().await.unwrap();
        }
        for listener in [&a, &b] {
            listener.set_nonblocking(true).unwrap();
            assert_eq!(listener.incoming().map_while(Result::ok).count(), 1 + 5);
        }
        drop(a);
        for _ in 0..2 {
            addresses.connect().await.unwrap();
        }
    }
}
