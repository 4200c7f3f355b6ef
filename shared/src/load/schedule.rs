//! When each request is due, for every kind of load.
//!
//! Each load thread has its own [`Schedule`] of the same traffic. The threads claim conversations from one source. A
//! conversation's index fixes its due time, so it does not matter which thread sends it. The later turns of a
//! conversation stay with the thread that began it.

mod completion;
mod timetable;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, HashMap, HashSet};
use std::sync::Arc;

pub use self::completion::Completion;
pub use self::timetable::Timetable;
use super::shard::Shard;
use super::step::{Load, Users};
use super::workload::{Conversation, Starts};
use crate::base::units::Time;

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
    /// The next turns of an open load that wait for their think time, keyed by due time and conversation index.
    thinking: BTreeMap<(Time, u64), T>,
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
        self.thinking.retain(|&(due, _), _| due < at);
        self.drop_late_slot();
    }

    /// Takes note that a request has ended, which frees its user or schedules its conversation's next turn.
    pub fn release(&mut self, completion: Completion<T>) {
        let Completion { user, at, think, has_failed, was_refused, turns_left, next } = completion;
        match (user, next) {
            (Some(user), next) => {
                if !was_refused {
                    self.asked.remove(&user);
                }
                self.asked.extend(next.map(|next| (user, next)));
                let pause = if has_failed { think.max(self.users.pause) } else { think };
                self.free.push(Reverse((at + pause, user)));
            }
            (None, Some(next)) if at + think < self.open_until => {
                self.thinking.insert((at + think, next.as_ref().index), next);
            }
            (None, None) if turns_left > 0 => {
                self.lost_turns = (self.lost_turns.0 + u64::from(turns_left), at)
            }
            (None, _) => {}
        }
    }

    /// When to [`poll`](Self::poll) next, or `None` if nothing can fall due until a request ends. Right after a poll,
    /// a time in the past means that the source had no conversation ready.
    pub fn next_due(&self) -> Option<Time> {
        let open = self.open.as_ref().map(|open| open.last_due);
        let user = self.free.peek().map(|Reverse((ready, _))| *ready);
        let first = if self.slot.is_some() { self.usable_slot().map(|slot| slot.due) } else { open.or(user) };
        let later = self.thinking.first_key_value().map(|(&(due, _), _)| due);
        first.into_iter().chain(later).min().filter(|&due| due < self.until)
    }

    /// Returns the next request that is due by `now`, if there is one. `claim` gives the shard's next conversation.
    pub fn poll(&mut self, now: Time, mut claim: impl FnMut() -> Option<T>) -> Option<Start<T>> {
        self.fill_slot(now, &mut claim);
        let slot = self.usable_slot().filter(|slot| slot.due <= now);
        if let Some(turn) = self.thinking.first_entry()
            && turn.key().0 <= slot.map_or(now, |slot| slot.due)
        {
            let ((due, _), conversation) = turn.remove_entry();
            return self.start(due, None, conversation);
        }
        let Slot { due, user, is_spare } = slot?;
        let users_next = user.and_then(|user| self.asked.remove(&user));
        let conversation = users_next.or_else(|| self.claimed.take()).or_else(claim)?;
        self.slot = None;
        if is_spare {
            self.lost_turns.0 = self.lost_turns.0.saturating_sub(conversation.as_ref().parts.len() as u64);
        }
        self.asked
            .extend(user.filter(|_| self.timetable.repeats_refused).map(|user| (user, conversation.clone())));
        self.start(due, user, conversation)
    }

    fn start(&mut self, due: Time, user: Option<u64>, conversation: T) -> Option<Start<T>> {
        let limiter = &self.timetable.limiter;
        // In a closed load, the permit was already taken when the user got its slot.
        let has_permit = user.is_some() || self.timetable.permits(due);
        let Conversation { asked, turn, .. } = *conversation.as_ref();
        if !has_permit || limiter.admit(asked, turn).is_err() {
            self.open = None;
            self.stop(Time::ZERO);
            return None;
        }
        Some(Start { id: limiter.next_id(), due, user, conversation })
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
