//! Rank 0's books on the tasks: it makes one sender of them all, with one clock and one series of ids.

use std::collections::BTreeMap;

use super::{Offset, TaskStatus};
use crate::base::units::{Time, mean};
use crate::control::conductor::{Counters, Order};
use crate::control::search::ReadAt;
use crate::load::limiter::Allowance;
use crate::load::shard::Shard;
use crate::load::step::Load;
use crate::log::event::Cause;
use crate::log::job::Loss;
use crate::log::record::Record;

#[derive(Debug)]
pub struct TaskSync {
    members: Vec<Member>,
    next_id: u64,
}

#[derive(Debug, Default)]
struct Member {
    offset: Offset,
    /// Its latest.
    account: TaskStatus,
    /// Those that still lack a record, by the task's own id of their first request.
    blocks: BTreeMap<u64, Block>,
    is_lost: bool,
}

/// The requests that a task started between two accounts.
#[derive(Debug)]
struct Block {
    first_id: u64,
    length: u64,
    in_flight: u64,
    /// None of them fell due earlier.
    since: Time,
}

impl Member {
    /// What it has not yet told of falls due from then on.
    fn horizon(&self) -> Time {
        let TaskStatus { at, counters, .. } = self.account;
        self.offset.here(counters.next_due.map_or(at, |due| due.min(at)))
    }

    fn in_flight(&self) -> u64 {
        self.blocks.values().map(|block| block.in_flight).sum()
    }
}

impl TaskSync {
    pub fn new(tasks: u64) -> Self {
        Self { members: (0..tasks).map(|_| Member::default()).collect(), next_id: 0 }
    }

    /// That of rank 0 is never added to, and stays exactly zero.
    pub fn offset(&mut self, rank: usize) -> &mut Offset {
        &mut self.members[rank].offset
    }

    /// The order as the task is to get it.
    pub fn order_for(&self, rank: usize, order: Order) -> Order {
        let offset = &self.members[rank].offset;
        match order {
            Order::SetUsers { at, users } => Order::SetUsers { at: offset.there(at), users },
            Order::Stop { at } => Order::Stop { at: offset.there(at) },
            Order::Cancel => Order::Cancel,
        }
    }

    /// What is left of the limits, shared out anew as `load` will use it. Nothing may be in flight.
    pub fn allowances(&self, load: Load) -> impl Iterator<Item = Allowance> + use<> {
        let left =
            self.members.iter().map(|member| member.account.left).fold(Allowance::default(), Allowance::plus);
        let count = self.members.len() as u64;
        (0..count).map(move |rank| left.part(Shard { rank, count }, load))
    }

    /// Comes before the records that were collected with it.
    pub fn add_status(&mut self, rank: usize, account: TaskStatus) {
        let member = &mut self.members[rank];
        let known = member.account.counters.started;
        if let length @ 1.. = account.counters.started.saturating_sub(known) {
            let block = Block { first_id: self.next_id, length, in_flight: length, since: member.horizon() };
            member.blocks.insert(known, block);
            self.next_id += length;
        }
        member.account = account;
    }

    /// Gives a record the run's id and times. Its latencies are the task's own, and stay as they are.
    /// `None` if the task has told of no such request.
    pub fn add_record(&mut self, rank: usize, record: Record) -> Option<Record> {
        let Member { offset, blocks, .. } = &mut self.members[rank];
        let (&first, block) = blocks.range_mut(..=record.id).next_back()?;
        let id = block.first_id + Some(record.id - first).filter(|&nth| nth < block.length)?;
        block.in_flight -= u64::from(record.is_last());
        if block.in_flight == 0 {
            blocks.remove(&first);
        }
        Some(Record {
            id,
            task: Some(rank as u32),
            due: offset.here(record.due),
            sent: record.sent.map(|sent| offset.here(sent)),
            ended: offset.here(record.ended),
            ..record
        })
    }

    /// From now on, nothing of it is waited for.
    pub fn lose(&mut self, rank: usize, why: String) -> Loss {
        let member = &mut self.members[rank];
        let since = member.blocks.values().map(|block| block.since).fold(member.horizon(), Time::min);
        let unrecorded = member.in_flight();
        member.blocks.clear();
        member.is_lost = true;
        member.account.counters.started -= unrecorded;
        Loss { rank: rank as u32, why, since, unrecorded }
    }

    /// The limit that has refused a request of any task. The others are then to refuse theirs.
    pub fn spent(&self) -> Option<Cause> {
        self.members.iter().filter_map(|member| member.account.counters.spent).max_by_key(|own| own.status())
    }

    pub fn counters(&self) -> Counters {
        let each = || self.members.iter().map(|member| member.account.counters);
        let present = || self.members.iter().filter(|member| !member.is_lost);
        let times = || present().map(|own| own.offset.here(own.account.at));
        Counters {
            started: each().map(|own| own.started).sum(),
            sent: each().map(|own| own.sent).sum(),
            tokens: each().map(|own| own.tokens).sum(),
            next_due: present().filter_map(|own| Some(own.offset.here(own.account.counters.next_due?))).min(),
            spent: self.spent(),
            read: times().min().zip(mean(times())).map(|(first, mean)| ReadAt { first, mean }),
        }
    }
}
