//! Telling a close that only crossed a request on a kept connection from one that dropped the request.
//!
//! A request that crossed a close never reached the server, and is sent again. A dropped one is a failure.
//! There are two signs: how soon the close came, and whether the server had read the request. If it had not,
//! its kernel follows the close with a reset. A reset without a close before it may mean either.

use std::pin::pin;
use std::time::Duration;

use tokio::task::yield_now;
use tokio::time::{Instant, sleep, sleep_until};

use super::socket::Socket;

/// How long a server may take to close a connection after each reply, and to close one at any other time.
pub const CLOSE_AFTER_A_REPLY: Duration = Duration::from_millis(500);
const CLOSE_AT_ANY_TIME: Duration = Duration::from_millis(100);
/// No server's keep-alive time-out is shorter.
const SHORTEST_KEEP_ALIVE: Duration = Duration::from_millis(900);
/// How long a reset may follow a close, beyond the round trips, and how often it is looked for.
const RESET_DELAY: Duration = Duration::from_millis(50);
const RESET_POLL: Duration = Duration::from_millis(1);

/// What a thread has seen the server do with a connection after a reply.
#[derive(Debug, Clone, Copy)]
pub enum Habit {
    Unknown,
    Closes,
    KeepsAlive,
}

/// How soon after a request a close must show, if the two only crossed.
#[derive(Debug, Clone, Copy)]
pub struct Crossing {
    /// For a request that was read. A TCP proxy and a lingering close read one that the server never sees.
    if_read: Option<Duration>,
    if_unread: Duration,
    round_trips: Duration,
    /// Whether the server has a known reason to close now, which a bare reset is then put down to.
    is_close_due: bool,
}

/// When a reply's head or a close came, against the times of a [`Crossing`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Promptness {
    Crossed,
    CrossedIfUnread,
    Late,
}

impl Crossing {
    /// The connection has been `idle` for so long, and `took_to_open` at least one round trip.
    pub fn new(habit: Habit, idle: Duration, took_to_open: Duration) -> Self {
        let round_trips = (took_to_open * 2).min(CLOSE_AFTER_A_REPLY);
        let may_time_out = idle >= SHORTEST_KEEP_ALIVE;
        let if_unread = round_trips
            + match habit {
                Habit::Unknown | Habit::Closes => CLOSE_AFTER_A_REPLY,
                Habit::KeepsAlive => CLOSE_AT_ANY_TIME,
            };
        let if_read = match habit {
            _ if may_time_out => Some(round_trips),
            Habit::Unknown => Some(if_unread),
            Habit::Closes | Habit::KeepsAlive => None,
        };
        let is_close_due = may_time_out || !matches!(habit, Habit::KeepsAlive);
        Self { if_read, if_unread, round_trips, is_close_due }
    }

    /// Runs `sending`, and says how soon it ended.
    pub async fn time<T>(self, sending: impl Future<Output = T>) -> (T, Promptness) {
        let (began, mut sending) = (Instant::now(), pin!(sending));
        let limits =
            [(self.if_read, Promptness::Crossed), (Some(self.if_unread), Promptness::CrossedIfUnread)];
        for (limit, promptness) in limits {
            let Some(limit) = limit else { continue };
            tokio::select! {
                biased;
                result = &mut sending => return (result, promptness),
                // After a stall, the sockets are looked at once more before the time is up.
                () = async { sleep_until(began + limit).await; yield_now().await } => {}
            }
        }
        (sending.await, Promptness::Late)
    }

    /// Whether a reset that no close came before only crossed the request.
    pub fn explains_reset(self, promptness: Promptness) -> bool {
        self.is_close_due && promptness != Promptness::Late
    }

    /// Whether the close of `socket` only crossed the request.
    pub async fn explains_close(self, promptness: Promptness, socket: &Socket) -> bool {
        if promptness != Promptness::CrossedIfUnread {
            return promptness == Promptness::Crossed;
        }
        let deadline = Instant::now() + self.round_trips + RESET_DELAY;
        while socket.written().is_some() && !socket.was_reset() {
            if Instant::now() >= deadline {
                return false;
            }
            sleep(RESET_POLL).await;
        }
        true
    }
}
