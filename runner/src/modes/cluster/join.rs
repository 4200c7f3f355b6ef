//! How the tasks find each other: rank 0 listens until all have joined, and the others retry until it answers.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use loadline_shared::base::text::Invalid;
use loadline_shared::base::units::Span;
use loadline_shared::plan::MAX_TASKS;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::channel::{Channel, ChannelError};
use super::handshake::{self, Identity, Peer};
use super::link::{Link, Received, SILENCE_TIMEOUT};
use super::message::{LeaderMessage, TaskMessage};
use super::placement::{ADDRESS_VARIABLE, PORT_VARIABLE, Placement, SECRET_VARIABLE};
use crate::error::{Error, Result};
use crate::net::loopback;
use crate::session::{Notice, Observer};

const RETRY_INTERVAL: Duration = Duration::from_millis(250);
const MAX_PENDING_GREETINGS: usize = 2 * MAX_TASKS as usize;

/// Rank 0's side: accepts connections until every task has joined. Returns the other tasks in order of rank.
pub async fn admit(
    placement: Placement,
    leader: Identity,
    inbox: UnboundedSender<Received<TaskMessage>>,
    observer: Arc<dyn Observer>,
) -> Result<Vec<(Identity, Link<LeaderMessage>)>> {
    let listener = listen(&placement).map_err(|error| {
        let remedy = format!("Set {PORT_VARIABLE} to a free port, and give only one task rank 0");
        Error::could_not_measure(format!("rank 0 cannot listen on port {}: {error}", placement.port), &remedy)
    })?;
    let greet = async |stream: TcpStream, address: SocketAddr| {
        let greeted = async {
            let mut channel = Channel::respond(stream, &placement.secret).await?;
            Ok((handshake::receive(&mut channel, &leader).await?, Some(channel)))
        };
        match greeted.await {
            Ok(greeted) => Some(greeted),
            Err(ChannelError::Closed) => None,
            Err(ChannelError::AuthenticationFailed) => {
                let name = format!("a process at {}", address.ip().to_canonical());
                Some((Peer::Stranger(wrong_secret(&name)), None))
            }
        }
    };
    let (deadline, mut greetings) = (Instant::now() + placement.wait, FuturesUnordered::new());
    // After a mismatch the other tasks are still admitted, so that they end together with rank 0 and do not wait for
    // their time-outs.
    let (mut joined, mut mismatch, mut stranger) = (BTreeMap::new(), None::<Invalid>, None::<Invalid>);
    let missing = |joined: &BTreeMap<u64, _>| {
        (1..leader.count).filter(|rank| !joined.contains_key(rank)).collect::<Vec<_>>()
    };
    while !missing(&joined).is_empty() {
        let greeted = tokio::select! {
            accepted = listener.accept(), if greetings.len() < MAX_PENDING_GREETINGS => {
                match accepted {
                    Ok((stream, address)) => greetings.push(timeout(SILENCE_TIMEOUT, greet(stream, address))),
                    Err(_) => sleep(RETRY_INTERVAL).await,
                }
                continue;
            }
            Some(greeted) = greetings.next() => greeted,
            () = sleep_until(deadline) => break,
        };
        match greeted.ok().flatten() {
            Some((Peer::Task(identity), _)) if joined.contains_key(&identity.rank) => {
                mismatch.get_or_insert(Invalid::new(
                    format!("{} has the rank of another", identity.name()),
                    "Give each its own",
                ));
            }
            Some((Peer::Task(identity), channel)) => {
                let link = channel.map(|channel| Link::open(channel, identity.rank as usize, inbox.clone()));
                joined.insert(identity.rank, (identity, link));
            }
            Some((Peer::Mismatched(identity, reason), _)) => {
                joined.insert(identity.rank, (identity, None));
                mismatch.get_or_insert(reason);
            }
            Some((Peer::Stranger(reason), _)) if stranger.is_none() => {
                observer.notify(Notice::ProcessRefused(&reason));
                stranger = Some(reason);
            }
            Some((Peer::Stranger(_), _)) | None => {}
        }
    }
    if let Some(mismatch) = mismatch {
        return Err(mismatch.into());
    }
    if let ranks @ [_, ..] = &missing(&joined)[..] {
        let hosts: Vec<&str> = joined.values().map(|(identity, _)| identity.host.as_str()).collect();
        let cause =
            format!("{} never joined within {}", placement.name_missing(ranks, &hosts), Span(placement.wait));
        return Err(match stranger {
            Some(reason) => Error::could_not_measure(format!("{cause}; {}", reason.cause), &reason.remedy),
            None => Error::could_not_measure(
                cause,
                &format!(
                    "Look at its output, and check that it was started and can reach {} at port {}. If it is slow to start, raise --join-timeout",
                    placement.address, placement.port
                ),
            ),
        });
    }
    Ok(joined.into_values().filter_map(|(identity, link)| Some((identity, link?))).collect())
}

fn wrong_secret(name: &str) -> Invalid {
    let cause =
        format!("{name} has another {SECRET_VARIABLE} than rank 0, or its handshake was altered in transit");
    Invalid::new(cause, "Give every task the same")
}

/// Listens on every interface, unless the address is literally loopback. A machine often resolves its own name to
/// loopback, and a pod's address is not known until it runs.
fn listen(placement: &Placement) -> io::Result<TcpListener> {
    let at = |address: IpAddr| {
        let socket = if address.is_ipv6() { TcpSocket::new_v6() } else { TcpSocket::new_v4() }?;
        if address.is_ipv6() {
            socket2::SockRef::from(&socket).set_only_v6(false)?;
        }
        socket.set_reuseaddr(cfg!(unix))?;
        socket.bind(SocketAddr::new(address, placement.port))?;
        socket.listen(MAX_PENDING_GREETINGS as u32)
    };
    match loopback(&placement.address) {
        Some(loopback) => at(loopback),
        None => at(Ipv6Addr::UNSPECIFIED.into()).or_else(|_| at(Ipv4Addr::UNSPECIFIED.into())),
    }
}

/// A follower's side: connects to rank 0, retrying until the join time-out.
pub async fn connect_to_leader(
    placement: Placement,
    identity: Identity,
    inbox: UnboundedSender<Received<LeaderMessage>>,
) -> Result<Link<TaskMessage>> {
    let attempt = async || {
        let stream = TcpStream::connect((&*placement.address, placement.port))
            .await
            .map_err(|error| error.to_string())?;
        let greeted = async {
            let mut channel = Channel::initiate(stream, &placement.secret).await?;
            Ok(handshake::present(&mut channel, &identity).await?.map_or(Ok(channel), Err))
        };
        match greeted.await {
            Ok(greeted) => Ok(greeted),
            Err(ChannelError::AuthenticationFailed) => Ok(Err(wrong_secret(&identity.name()))),
            Err(ChannelError::Closed) => Err("it hung up, or is not this version of loadline".to_owned()),
        }
    };
    let deadline = Instant::now() + placement.wait;
    loop {
        let reason = match timeout(SILENCE_TIMEOUT, attempt()).await {
            Ok(Ok(greeted)) => return Ok(Link::open(greeted?, 0, inbox)),
            Ok(Err(reason)) => reason,
            Err(_) => "no answer".into(),
        };
        if Instant::now() >= deadline {
            let (name, wait) = (identity.name(), Span(placement.wait));
            let cause = format!(
                "{name} found no rank 0 at {}, port {}, within {wait}: {reason}",
                placement.address, placement.port
            );
            let remedy = format!(
                "Look at rank 0’s output, check {ADDRESS_VARIABLE} and any firewall, or raise --join-timeout"
            );
            return Err(Error::could_not_measure(cause, &remedy));
        }
        sleep(RETRY_INTERVAL).await;
    }
}
