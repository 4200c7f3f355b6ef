//! A thread's idle connections. There is no cap: a request that finds none opens its own.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::close_race::{CLOSE_AFTER_A_REPLY, Crossing, Habit};
use super::connection::Connection;

/// How long a connection must stay open after a close was seen, if the server has kept others alive.
const SETTLED: Duration = Duration::from_millis(100);
/// How long the end of a body may follow the end of its reply.
const LINGER: Duration = Duration::from_secs(1);
/// A firewall may forget a connection without a word, and a request on that would hang.
const LONGEST_IDLE: Duration = Duration::from_secs(50);

#[derive(Default)]
pub struct Pool {
    /// The longest idle first.
    idle: RefCell<VecDeque<(Instant, Connection)>>,
    /// The last connection that was to be reused turned out closed. llama.cpp closes after each
    /// stream whatever its headers say, and its close may still be on the way; so until a reuse
    /// succeeds, a connection must first stay open for a while.
    is_wary: Cell<bool>,
    /// A reuse has worked, so the server is not one of those.
    keeps_alive: Cell<bool>,
}

/// A connection whose reply has been understood, though its last bytes may be yet to come.
pub struct Used(pub(super) Connection);

impl Pool {
    /// An idle connection that the server has not closed, and how a close may yet cross a request on it.
    pub(super) fn take(&self) -> Option<(Connection, Crossing)> {
        let mut idle = self.idle.borrow_mut();
        while idle.pop_front_if(|(since, _)| since.elapsed() > LONGEST_IDLE).is_some() {}
        let settled = if self.keeps_alive.get() { SETTLED } else { CLOSE_AFTER_A_REPLY };
        loop {
            let (since, connection) = match self.is_wary.get() {
                true => idle.pop_front_if(|(since, _)| since.elapsed() >= settled)?,
                false => idle.pop_back()?,
            };
            if connection.socket.is_quiet() {
                let habit = match (self.keeps_alive.get(), self.is_wary.get()) {
                    (true, _) => Habit::KeepsAlive,
                    (false, true) => Habit::Closes,
                    (false, false) => Habit::Unknown,
                };
                let crossing = Crossing::new(habit, since.elapsed(), connection.took_to_open);
                return Some((connection, crossing));
            }
            self.note_reuse(&connection, false);
        }
    }

    /// llama.cpp keeps a connection after a refusal, so only a reuse after a success shows a server's habit.
    pub(super) fn note_reuse(&self, connection: &Connection, worked: bool) {
        if connection.has_served || !worked {
            self.is_wary.set(!worked);
            self.keeps_alive.set(self.keeps_alive.get() || worked);
        }
    }

    pub async fn give_back(&self, Used(mut connection): Used) {
        if tokio::time::timeout(LINGER, connection.finish()).await == Ok(true) {
            self.idle.borrow_mut().push_back((Instant::now(), connection));
        }
    }
}
