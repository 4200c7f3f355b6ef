//! When each request is due, for every kind of load.
//!
//! Each thread has a [`Schedule`] of the same traffic. They claim conversations from one source,
//! and since an index fixes its due time, it does not matter which thread sends it.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use crate::arrival::Arrivals;
use crate::draw::Key;
use crate::gate::{Gate, Permits};
use crate::record::{ErrorKind, Record};
use crate::shard::Shard;
use crate::step::{Load, Step, Users, Window};
use crate::units::Time;
use crate::workload::Conversation;

/// What the threads of a shard have in common for one traffic.
#[derive(Debug)]
pub struct Timetable {
    start: Time,
    load: Load,
    key: Key,
    gate: Arc<Gate>,
    quota: Option<Quota>,
    /// A refused user asks the same again, or a limit on tokens would let only short requests through.
    repeats_refused: bool,
}

/// The end of a counted step.
#[derive(Debug)]
struct Quota {
    from: Time,
    requests: u64,
    /// A closed load has no fixed order of due times, so its threads take permits.
    permits: Permits,
}

impl Timetable {
    pub fn new(step: &Step, key: Key, start: Time, gate: Arc<Gate>, shard: Shard) -> Self {
        let quota = match step.window {
            Window::Counted { warmup, requests } => {
                Some(Quota { from: start + warmup, requests, permits: Permits::new(shard.share(requests)) })
            }
            Window::Timed { .. } | Window::Steered => None,
        };
        Self { start, load: step.load, key, gate, quota, repeats_refused: step.kind.evens_out_lengths() }
    }
}

/// A request that has fallen due and been admitted. It must end in a record.
#[derive(Debug)]
pub struct Start<T> {
    pub id: u64,
    pub due: Time,
    /// In a closed load, the user to [`Schedule::release`] when the request ends.
    pub user: Option<u64>,
    pub conversation: T,
}

/// The end of a user's request, after which the user is free again.
#[derive(Debug, Clone, Copy)]
pub struct Landing {
    user: u64,
    at: Time,
    succeeded: bool,
    was_refused: bool,
}

impl Landing {
    pub fn new(user: u64, record: &Record) -> Self {
        let was_refused = record.failed_with(ErrorKind::Overload);
        Self { user, at: record.ended, succeeded: record.is_ok(), was_refused }
    }
}

#[derive(Debug, Clone, Copy)]
struct Slot {
    due: Time,
    user: Option<u64>,
}

/// The open part of a load, read as far as the last index claimed.
#[derive(Debug)]
struct Open {
    arrivals: Arrivals,
    next_index: u64,
    /// The arrivals so far that count against the quota.
    counted: u64,
    last_due: Time,
    until: Time,
}

/// `T` is a conversation with whatever the driver has prepared for it.
#[derive(Debug)]
pub struct Schedule<T> {
    timetable: Arc<Timetable>,
    /// The users that this thread looks after.
    own: Shard,
    open: Option<Open>,
    users: Users,
    /// Users that are free or in flight. One above the count leaves when it next is free.
    present: HashSet<u64>,
    free: BinaryHeap<Reverse<(Time, u64)>>,
    /// What each user has asked for, while that may have to be asked again.
    asked: HashMap<u64, T>,
    slot: Option<Slot>,
    claimed: Option<T>,
    until: Time,
}

impl<T: AsRef<Conversation> + Clone> Schedule<T> {
    pub fn new(timetable: Arc<Timetable>, own: Shard) -> Self {
        let Timetable { start, load, key, .. } = *timetable;
        let mut schedule = Self {
            timetable,
            own,
            open: None,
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
            Load::Open(pace) => {
                let arrivals = pace.arrivals(key);
                schedule.open =
                    Some(Open { arrivals, next_index: 0, counted: 0, last_due: start, until: Time::MAX });
            }
        }
        schedule
    }

    /// From `at` on, the load is these users. Requests in flight are left alone.
    pub fn set_users(&mut self, at: Time, users: Users) {
        if let Some(open) = &mut self.open {
            open.until = open.until.min(at);
        }
        let before = self.users.count;
        for user in before..users.count {
            if self.own.owns(user) && self.present.insert(user) {
                let share = (user - before) as f64 / (users.count - before) as f64;
                self.free.push(Reverse((at + users.spread.mul_f64(share), user)));
            }
        }
        self.users = users;
        self.drop_late_slot();
    }

    /// Nothing falls due from `at` on. What fell due earlier is still sent.
    pub fn stop(&mut self, at: Time) {
        self.until = self.until.min(at);
        self.drop_late_slot();
    }

    pub fn release(&mut self, Landing { user, at, succeeded, was_refused }: Landing) {
        if !was_refused {
            self.asked.remove(&user);
        }
        let pause = if succeeded { Duration::ZERO } else { self.users.pause };
        self.free.push(Reverse((at + pause, user)));
    }

    /// When to [`poll`](Self::poll) next; `None` if nothing is to come until a user is released.
    /// Right after a poll, a time in the past means that the source had nothing ready.
    pub fn next_due(&self) -> Option<Time> {
        let open = self.open.as_ref().map(|open| open.last_due);
        let user = self.free.peek().map(|Reverse((ready, _))| *ready);
        self.slot.map(|slot| slot.due).or(open).or(user).filter(|&due| due < self.until)
    }

    /// The next request that is due by `now`. `claim` gives the shard's next conversation.
    pub fn poll(&mut self, now: Time, mut claim: impl FnMut() -> Option<T>) -> Option<Start<T>> {
        while self.slot.is_none() {
            if self.open.is_some() {
                // An arrival's time follows from its index, so it is claimed ahead.
                let conversation = claim()?;
                self.slot = self.arrival(conversation.as_ref().index);
                self.claimed = Some(conversation);
            } else {
                self.slot = Some(self.free_user(now)?);
            }
            self.drop_late_slot();
        }
        let Slot { due, user } = self.slot.filter(|slot| slot.due <= now)?;
        let refused = user.and_then(|user| self.asked.remove(&user));
        let conversation = refused.or_else(|| self.claimed.take()).or_else(claim)?;
        self.slot = None;
        self.asked
            .extend(user.filter(|_| self.timetable.repeats_refused).map(|user| (user, conversation.clone())));
        let gate = &self.timetable.gate;
        if gate.admit(conversation.as_ref().opening.tokens()).is_err() {
            self.open = None;
            self.stop(Time::ZERO);
            return None;
        }
        Some(Start { id: gate.next_id(), due, user, conversation })
    }

    /// The slot of the arrival with this index, or `None` past the quota.
    fn arrival(&mut self, index: u64) -> Option<Slot> {
        let mut open = self.open.take()?;
        while open.next_index <= index {
            open.last_due = self.timetable.start + open.arrivals.next()?;
            open.next_index += 1;
            if let Some(quota) = self.timetable.quota.as_ref().filter(|quota| open.last_due >= quota.from) {
                open.counted += 1;
                if open.counted > quota.requests {
                    return None;
                }
            }
        }
        let slot = Slot { due: open.last_due, user: None };
        self.open = Some(open);
        Some(slot)
    }

    fn free_user(&mut self, now: Time) -> Option<Slot> {
        while self.free.peek()?.0.0 <= now {
            let Reverse((ready, user)) = self.free.pop()?;
            if user < self.users.count && ready < self.until {
                let due = self.timetable.gate.pace(ready);
                let quota = self.timetable.quota.as_ref();
                if quota.is_none_or(|quota| due < quota.from || quota.permits.take(1)) {
                    return Some(Slot { due, user: Some(user) });
                }
            }
            self.present.remove(&user);
        }
        None
    }

    /// Gives up a slot that lies past the end of its load.
    fn drop_late_slot(&mut self) {
        let until = self.open.as_ref().map_or(self.until, |open| open.until.min(self.until));
        match self.slot.take_if(|slot| slot.due >= until) {
            Some(Slot { user: None, .. }) => self.open = None,
            // The users behind it would be later still, and each would use up a turn of the pacer.
            Some(Slot { user: Some(_), .. }) => self.users.count = 0,
            None => {}
        }
    }
}

impl AsRef<Conversation> for Conversation {
    fn as_ref(&self) -> &Conversation {
        self
    }
}
