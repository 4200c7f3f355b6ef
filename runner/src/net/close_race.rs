//! Decides why a reused connection closed without a reply: a keep-alive race, or a dropped request.
//!
//! In a race, the server was already closing the connection as the request went out. The server never saw the request,
//! so the request is sent again. A dropped request is a failure.
//!
//! There are two signs of a race: the close comes soon, and the server has not read the request. When a request is
//! unread, the server's kernel follows the close with a TCP reset. A reset with no close before it may mean either.

use std::pin::pin;
use std::time::Duration;

use tokio::task::yield_now;
use tokio::time::{Instant, sleep, sleep_until};

use super::socket::Socket;

/// The longest delay of a close from a server that closes the connection after each reply.
pub const MAX_CLOSE_DELAY_AFTER_REPLY: Duration = Duration::from_millis(500);
/// The longest delay of a close from a server that normally keeps connections alive.
const MAX_CLOSE_DELAY_WHEN_IDLE: Duration = Duration::from_millis(100);
/// No server has a shorter keep-alive time-out than this.
const MIN_KEEP_ALIVE_TIMEOUT: Duration = Duration::from_millis(900);
/// How long after a close its reset may arrive, in addition to the round trips.
const MAX_RESET_DELAY: Duration = Duration::from_millis(50);
/// How often the socket is checked for a reset.
const RESET_POLL_INTERVAL: Duration = Duration::from_millis(1);

/// What a thread has seen the server do with a connection after a reply.
#[derive(Debug, Clone, Copy)]
pub enum KeepAlive {
    Unknown,
    Closes,
    KeepsAlive,
}

/// How soon after a request a close must arrive to count as a race.
#[derive(Debug, Clone, Copy)]
pub struct CloseRace {
    /// The limit if the request was read, or `None` if a read request is never a race. A TCP proxy or a lingering
    /// close can read a request that the server never sees.
    if_read: Option<Duration>,
    /// The limit if the request was not read.
    if_unread: Duration,
    /// An allowance for two round trips to the server.
    round_trips: Duration,
    /// Whether the server has a known reason to close now. If so, a reset with no close before it counts as a race.
    is_close_due: bool,
}

/// How soon a close or the head of a reply arrived, compared with the limits of a [`CloseRace`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Delay {
    /// Soon enough to be a race.
    Race,
    /// Soon enough to be a race, but only if the server had not read the request.
    RaceIfUnread,
    /// Too late to be a race.
    Late,
}

impl CloseRace {
    /// The limits for a connection that has been unused for `idle`. `connect_time` is at least one round trip.
    pub fn new(keep_alive: KeepAlive, idle: Duration, connect_time: Duration) -> Self {
        let round_trips = (connect_time * 2).min(MAX_CLOSE_DELAY_AFTER_REPLY);
        let may_time_out = idle >= MIN_KEEP_ALIVE_TIMEOUT;
        let if_unread = round_trips
            + match keep_alive {
                KeepAlive::Unknown | KeepAlive::Closes => MAX_CLOSE_DELAY_AFTER_REPLY,
                KeepAlive::KeepsAlive => MAX_CLOSE_DELAY_WHEN_IDLE,
            };
        let if_read = match keep_alive {
            _ if may_time_out => Some(round_trips),
            KeepAlive::Unknown => Some(if_unread),
            KeepAlive::Closes | KeepAlive::KeepsAlive => None,
        };
        let is_close_due = may_time_out || !matches!(keep_alive, KeepAlive::KeepsAlive);
        Self { if_read, if_unread, round_trips, is_close_due }
    }

    /// Runs `sending`, and classifies how soon it ended.
    pub async fn time<T>(self, sending: impl Future<Output = T>) -> (T, Delay) {
        let (began, mut sending) = (Instant::now(), pin!(sending));
        let limits = [(self.if_read, Delay::Race), (Some(self.if_unread), Delay::RaceIfUnread)];
        for (limit, delay) in limits {
            let Some(limit) = limit else { continue };
            tokio::select! {
                biased;
                result = &mut sending => return (result, delay),
                // The yield polls the sockets once more, so that a stall of this thread does not make a close look
                // late.
                () = async { sleep_until(began + limit).await; yield_now().await } => {}
            }
        }
        (sending.await, Delay::Late)
    }

    /// Whether a reset with no close before it was a race.
    pub fn explains_reset(self, delay: Delay) -> bool {
        self.is_close_due && delay != Delay::Late
    }

    /// Whether the close of `socket` was a race. This may wait a moment for the reset that shows an unread request.
    pub async fn explains_close(self, delay: Delay, socket: &Socket) -> bool {
        if delay != Delay::RaceIfUnread {
            return delay == Delay::Race;
        }
        let deadline = Instant::now() + self.round_trips + MAX_RESET_DELAY;
        while socket.written().is_some() && !socket.was_reset() {
            if Instant::now() >= deadline {
                return false;
            }
            sleep(RESET_POLL_INTERVAL).await;
        }
        true
    }
}
