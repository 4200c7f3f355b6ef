//! The idle connections of one thread. The pool has no size limit, and a request that finds it empty opens a new
//! connection.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::close_race::{CloseRace, KeepAlive, MAX_CLOSE_DELAY_AFTER_REPLY};
use super::connection::Connection;

/// After a failed reuse, a connection must stay open this long before it is reused, if the server normally keeps
/// connections alive.
const SETTLE_TIME: Duration = Duration::from_millis(100);
/// How long to wait for the last bytes of a body after its reply is complete.
const BODY_END_TIMEOUT: Duration = Duration::from_secs(1);
/// An older connection is dropped. A firewall may have silently forgotten it, and a request on it would hang.
const MAX_IDLE_TIME: Duration = Duration::from_secs(50);

/// One thread's idle connections, and what the thread has learnt about reusing them.
#[derive(Default)]
pub struct Pool {
    /// The connections, with the time since which each is idle. The oldest is first.
    idle: RefCell<VecDeque<(Instant, Connection)>>,
    /// Whether the last connection that was picked for reuse turned out to be closed.
    ///
    /// llama.cpp closes the connection after each stream, whatever its headers say, and the close may still be on its
    /// way. So until a reuse succeeds, a connection must stay open for a while before it is reused.
    last_reuse_failed: Cell<bool>,
    /// Whether any reuse has worked, which shows that the server keeps connections alive.
    keeps_alive: Cell<bool>,
}

/// A connection whose reply is complete, although the last bytes of the body may not have arrived.
pub struct UsedConnection(pub(super) Connection);

impl Pool {
    /// Takes an idle connection that is still open, with the limits for telling a keep-alive race on it.
    pub(super) fn take(&self) -> Option<(Connection, CloseRace)> {
        let mut idle = self.idle.borrow_mut();
        while idle.pop_front_if(|(since, _)| since.elapsed() > MAX_IDLE_TIME).is_some() {}
        let settle_time = if self.keeps_alive.get() { SETTLE_TIME } else { MAX_CLOSE_DELAY_AFTER_REPLY };
        loop {
            let (since, connection) = match self.last_reuse_failed.get() {
                true => idle.pop_front_if(|(since, _)| since.elapsed() >= settle_time)?,
                false => idle.pop_back()?,
            };
            if connection.socket.is_idle_and_open() {
                let keep_alive = match (self.keeps_alive.get(), self.last_reuse_failed.get()) {
                    (true, _) => KeepAlive::KeepsAlive,
                    (false, true) => KeepAlive::Closes,
                    (false, false) => KeepAlive::Unknown,
                };
                let race = CloseRace::new(keep_alive, since.elapsed(), connection.connect_time);
                return Some((connection, race));
            }
            self.note_reuse(&connection, false);
        }
    }

    /// Records whether reusing `connection` worked. A reuse after an error reply proves nothing, because llama.cpp
    /// keeps the connection alive only in that case.
    pub(super) fn note_reuse(&self, connection: &Connection, worked: bool) {
        if connection.last_reply_was_ok || !worked {
            self.last_reuse_failed.set(!worked);
            self.keeps_alive.set(self.keeps_alive.get() || worked);
        }
    }

    /// Reads the rest of the body, and keeps the connection if it can be reused.
    pub async fn give_back(&self, UsedConnection(mut connection): UsedConnection) {
        if tokio::time::timeout(BODY_END_TIMEOUT, connection.finish()).await == Ok(true) {
            self.idle.borrow_mut().push_back((Instant::now(), connection));
        }
    }
}
