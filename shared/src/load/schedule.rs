//! When each request is due, for every kind of load.
//!
//! Each load thread has its own [`Schedule`] of the same traffic. The threads claim conversations from one source. A
//! conversation's index fixes its due time, so it does not matter which thread sends it. The later turns of a
//! conversation stay with the thread that began it.

mod completion;
mod sessions;
mod timetable;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

pub use self::completion::Completion;
pub use self::sessions::ReadyTurn;
use self::sessions::{EndedSession, Sessions};
pub use self::timetable::Timetable;
use super::shard::Shard;
use super::step::{Load, Users};
use super::workload::{Conversation, Starts};
use crate::base::units::Time;
use crate::log::record::{Outcome, Record};
use crate::log::session::SessionTurn;

/// A request that has fallen due and been admitted. It must end in a record and a [`Completion`].
#[derive(Debug)]
pub struct Start<T> {
    /// The request's id.
    pub id: u64,
    /// When the request fell due.
    pub due: Time,
    /// The user who sends the request, in a closed load.
    pub user: Option<u64>,
    /// The conversation, at the turn that is to be sent.
    pub conversation: T,
    session: Option<SessionTurn>,
}

impl<T: AsRef<Conversation>> Start<T> {
    /// Begins the record of the request, whose class has the name `class`.
    pub fn record(&self, class: &str) -> Record {
        Record {
            id: self.id,
            due: self.due,
            session: self.session,
            ..self.conversation.as_ref().record(class)
        }
    }
}

/// The time at which the next conversation may start.
#[derive(Debug, Clone, Copy)]
struct Slot {
    due: Time,
    user: Option<u64>,
    /// The slot lies past the step's quota of requests. It is used only to make up for turns that a failure has cost.
    is_spare: bool,
}

/// The arrivals of an open load, read as far as the last index that this thread has claimed.
#[derive(Debug)]
struct Open {
    starts: Starts,
    next_index: u64,
    /// The number of turns in the shard's conversations so far that count against the quota.
    counted: u64,
    last_due: Time,
}

/// One thread's schedule of a traffic. `T` is a conversation with whatever the driver has prepared for its next turn.
#[derive(Debug)]
pub struct Schedule<T> {
    timetable: Arc<Timetable>,
    /// The users that this thread looks after.
    thread_shard: Shard,
    open: Option<Open>,
    /// No arrival or later turn of the open load falls due from this time on.
    open_until: Time,
    /// The later turns that wait for their time, keyed by due time, conversation index and turn. In a closed load they
    /// are only those of graphs.
    thinking: BTreeMap<(Time, u64, u32), T>,
    sessions: Sessions,
    /// The number of turns that failures have cost, and the time of the last such failure.
    lost_turns: (u64, Time),
    users: Users,
    /// The users that are free or have a request in flight. A user whose number is beyond the present count leaves
    /// when it is next free.
    present: HashSet<u64>,
    /// The users without a request in flight, by the time at which each is ready.
    free: BinaryHeap<Reverse<(Time, u64)>>,
    /// What each user is to send next, or may have to send again after a refusal.
    asked: HashMap<u64, T>,
    slot: Option<Slot>,
    /// A conversation that was claimed ahead, to learn its arrival time.
    claimed: Option<T>,
    /// Nothing at all falls due from this time on.
    until: Time,
}

impl<T: AsRef<Conversation> + Clone> Schedule<T> {
    /// Makes the schedule of one thread, which looks after the users in `thread_shard`.
    pub fn new(timetable: Arc<Timetable>, thread_shard: Shard) -> Self {
        let Timetable { start, load, shard, .. } = *timetable;
        let open = timetable.starts.clone().map(|starts| Open {
            starts,
            next_index: 0,
            counted: 0,
            last_due: start,
        });
        let mut schedule = Self {
            timetable,
            thread_shard,
            open,
            open_until: Time::MAX,
            thinking: BTreeMap::new(),
            sessions: Sessions::default(),
            lost_turns: (0, start),
            users: Users::default(),
            present: HashSet::new(),
            free: BinaryHeap::new(),
            asked: HashMap::new(),
            slot: None,
            claimed: None,
            until: Time::MAX,
        };
        match load {
            Load::Closed(users) => schedule.set_users(start, users),
            Load::Open(_) => schedule.timetable.limiter.share_rate(start, shard, load),
        }
        schedule
    }

    /// Changes the load to `users` from `at` on. Requests in flight are left alone.
    pub fn set_users(&mut self, at: Time, users: Users) {
        self.timetable.limiter.share_rate(at, self.timetable.shard, Load::Closed(users));
        let before = self.users.count;
        for user in before..users.count {
            if self.thread_shard.owns(user) && self.present.insert(user) {
                let share = (user - before) as f64 / (users.count - before) as f64;
                self.free.push(Reverse((at + users.spread.mul_f64(share), user)));
            }
        }
        self.users = users;
        self.end_open_load(at);
    }

    /// Nothing falls due from `at` on. What fell due earlier is still sent.
    pub fn stop(&mut self, at: Time) {
        self.until = self.until.min(at);
        self.end_open_load(at);
    }

    fn end_open_load(&mut self, at: Time) {
        self.open_until = self.open_until.min(at);
        let has_user = |index: u64| self.sessions.user_of(index).is_some();
        self.thinking.retain(|&(due, index, _), _| due < if has_user(index) { self.until } else { at });
        self.drop_late_slot();
    }

    /// Takes note that a request has ended, which frees its user or schedules its conversation's next turn.
    pub fn release(&mut self, completion: Completion<T>) {
        let Completion {
            user,
            conversation,
            turn,
            has_graph,
            outcome,
            lets_session_go_on,
            at,
            think,
            was_refused,
            turns_left,
            next,
        } = completion;
        let ended_session = match lets_session_go_on {
            true => self.sessions.end_turn(conversation, turn, at),
            false => self.sessions.close(conversation),
        };
        let wait = next.as_ref().map_or(think, |next| next.as_ref().wait);
        let has_failed = matches!(outcome, Outcome::Error | Outcome::Cancelled);
        if has_graph {
            let pause = if has_failed {
                self.users.pause
            } else if turns_left == 0 {
                wait
            } else {
                Duration::ZERO
            };
            return ended_session
                .into_iter()
                .for_each(|ended| self.end_graph(conversation, ended, at + pause));
        }
        match (user, next) {
            (Some(user), next) => {
                if !was_refused {
                    self.asked.remove(&user);
                }
                self.asked.extend(next.map(|next| (user, next)));
                let pause = if has_failed { wait.max(self.users.pause) } else { wait };
                self.free.push(Reverse((at + pause, user)));
            }
            (None, Some(next)) if at + wait < self.open_until => {
                self.thinking.insert((at + wait, conversation, turn + 1), next);
            }
            (None, None) if turns_left > 0 => {
                self.lost_turns = (self.lost_turns.0 + u64::from(turns_left), at)
            }
            (None, _) => {}
        }
    }

    /// Drops the waiting turns of a session with a graph, and frees its user from the time `at`.
    fn end_graph(&mut self, index: u64, EndedSession { user, lost_turns }: EndedSession, at: Time) {
        if lost_turns > 0 {
            self.thinking.retain(|&(_, conversation, _), _| conversation != index);
        }
        match user {
            Some(user) => self.free.push(Reverse((at, user))),
            None if lost_turns > 0 => self.lost_turns = (self.lost_turns.0 + u64::from(lost_turns), at),
            None => {}
        }
    }

    /// The turns of graphs whose dependencies have been met since the last call. The driver prepares each, and gives
    /// it back to [`add_turn`](Self::add_turn).
    pub fn take_ready_turns(&mut self) -> Vec<ReadyTurn<Conversation>> {
        std::mem::take(&mut self.sessions.ready)
    }

    /// Schedules a turn that [`take_ready_turns`](Self::take_ready_turns) gave, unless its session or its load is over.
    pub fn add_turn(&mut self, ReadyTurn { due, conversation }: ReadyTurn<T>) {
        let Conversation { index, turn, .. } = *conversation.as_ref();
        let (due, until) = match self.sessions.user_of(index) {
            Some(user) if user >= self.users.count => {
                return self
                    .sessions
                    .close(index)
                    .into_iter()
                    .for_each(|ended| self.end_graph(index, ended, due));
            }
            Some(_) => (self.timetable.limiter.pace(due), self.until),
            None => (due, self.open_until),
        };
        if due < until && self.sessions.is_open(index) {
            self.thinking.insert((due, index, turn), conversation);
        }
    }

    /// When to [`poll`](Self::poll) next, or `None` if nothing can fall due until a request ends. Right after a poll,
    /// a time in the past means that the source had no conversation ready.
    pub fn next_due(&self) -> Option<Time> {
        let open = self.open.as_ref().map(|open| open.last_due);
        let user = self.free.peek().map(|Reverse((ready, _))| *ready);
        let first = if self.slot.is_some() { self.usable_slot().map(|slot| slot.due) } else { open.or(user) };
        let later = self.thinking.first_key_value().map(|(&(due, ..), _)| due);
        first.into_iter().chain(later).min().filter(|&due| due < self.until)
    }

    /// Returns the next request that is due by `now`, if there is one. `claim` gives the shard's next conversation.
    pub fn poll(&mut self, now: Time, mut claim: impl FnMut() -> Option<T>) -> Option<Start<T>> {
        self.fill_slot(now, &mut claim);
        let slot = self.usable_slot().filter(|slot| slot.due <= now);
        if let Some(turn) = self.thinking.first_entry()
            && turn.key().0 <= slot.map_or(now, |slot| slot.due)
        {
            let ((due, ..), conversation) = turn.remove_entry();
            return self.start(due, None, conversation);
        }
        let Slot { due, user, is_spare } = slot?;
        let users_next = user.and_then(|user| self.asked.remove(&user));
        let conversation = users_next.or_else(|| self.claimed.take()).or_else(claim)?;
        self.slot = None;
        if is_spare {
            self.lost_turns.0 = self.lost_turns.0.saturating_sub(conversation.as_ref().parts.len() as u64);
        }
        let may_repeat = self.timetable.repeats_refused && conversation.as_ref().graph.is_none();
        self.asked.extend(user.filter(|_| may_repeat).map(|user| (user, conversation.clone())));
        self.start(due, user, conversation)
    }

    fn start(&mut self, due: Time, user: Option<u64>, conversation: T) -> Option<Start<T>> {
        let limiter = &self.timetable.limiter;
        // In a closed load, the permit was already taken when the user got its slot.
        let has_permit = user.is_some() || self.timetable.permits(due);
        let Conversation { asked, turn, .. } = *conversation.as_ref();
        if !has_permit && self.slot.is_some_and(|slot| slot.user.is_some()) {
            // A user has taken the last permit for another session, and must still send.
            self.thinking.clear();
            return None;
        }
        if !has_permit || limiter.admit(asked, turn).is_err() {
            self.open = None;
            self.stop(Time::ZERO);
            return None;
        }
        let session = self.sessions.start_turn(due, user, conversation.as_ref());
        Some(Start { id: limiter.next_id(), due, user, conversation, session })
    }

    fn fill_slot(&mut self, now: Time, claim: &mut impl FnMut() -> Option<T>) -> Option<()> {
        while self.slot.is_none() {
            if self.open.is_some() {
                // An arrival's time follows from its index, so the conversation is claimed before it is due.
                let conversation = claim()?;
                self.slot = self.arrival(conversation.as_ref().index);
                self.claimed = Some(conversation);
            } else {
                self.slot = Some(self.free_user(now)?);
            }
            self.drop_late_slot();
        }
        Some(())
    }

    fn usable_slot(&self) -> Option<Slot> {
        match (self.slot?, self.lost_turns) {
            (slot @ Slot { is_spare: false, .. }, _) => Some(slot),
            (_, (0, _)) => None,
            (slot, (_, since)) => {
                Some(Slot { due: slot.due.max(since), ..slot }).filter(|slot| slot.due < self.until)
            }
        }
    }

    /// The slot of the arrival with this index, or `None` past the end of a trace.
    fn arrival(&mut self, index: u64) -> Option<Slot> {
        let (mut open, timetable, mut is_spare) = (self.open.take()?, &self.timetable, false);
        while open.next_index <= index {
            let (after, turns) = open.starts.next()?;
            open.last_due = timetable.start.saturating_add(after);
            if let Some(quota) = timetable.quota.as_ref().filter(|quota| open.last_due >= quota.from) {
                is_spare = open.counted >= quota.requests;
                open.counted += if timetable.shard.owns(open.next_index) { turns.into() } else { 0 };
            }
            open.next_index += 1;
        }
        let slot = Slot { due: open.last_due, user: None, is_spare };
        self.open = Some(open);
        Some(slot)
    }

    fn free_user(&mut self, now: Time) -> Option<Slot> {
        while self.free.peek()?.0.0 <= now {
            let Reverse((ready, user)) = self.free.pop()?;
            if user < self.users.count && ready < self.until {
                let due = self.timetable.limiter.pace(ready);
                if self.timetable.permits(due) {
                    return Some(Slot { due, user: Some(user), is_spare: false });
                }
            }
            self.present.remove(&user);
        }
        None
    }

    /// Gives up a slot that lies past the end of its load.
    fn drop_late_slot(&mut self) {
        let until = if self.open.is_some() { self.open_until } else { self.until };
        match self.slot.take_if(|slot| slot.due >= until) {
            Some(Slot { user: None, .. }) => self.open = None,
            // The other users would be later still, and each would take a slot of `max_rate` for nothing.
            Some(Slot { user: Some(_), .. }) => self.users.count = 0,
            None => {}
        }
    }
}
