//! Combines the reports of a job's tasks on rank 0, so that the conductor sees one sender with one clock and one
//! series of request ids.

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
use crate::log::session::SessionTurn;

/// What rank 0 knows about all tasks of a job.
#[derive(Debug)]
pub struct TaskSync {
    tasks: Vec<Task>,
    next_id: u64,
}

#[derive(Debug, Default)]
struct Task {
    offset: Offset,
    /// The task's latest report.
    status: TaskStatus,
    /// The blocks that still have a request in flight, keyed by the task's id of their first request.
    blocks: BTreeMap<u64, Block>,
    is_lost: bool,
}

/// The requests that a task started between two of its reports.
#[derive(Debug)]
struct Block {
    /// The run's id of the first request.
    first_id: u64,
    length: u64,
    in_flight: u64,
    /// No request of the block fell due before this time.
    since: Time,
}

impl Task {
    /// Every request that the task has not yet reported falls due at this time or later.
    fn horizon(&self) -> Time {
        let TaskStatus { at, counters, .. } = self.status;
        self.offset.here(counters.next_due.map_or(at, |due| due.min(at)))
    }

    fn in_flight(&self) -> u64 {
        self.blocks.values().map(|block| block.in_flight).sum()
    }
}

impl TaskSync {
    /// Starts with nothing known about a job of `count` tasks.
    pub fn new(count: u64) -> Self {
        Self { tasks: (0..count).map(|_| Task::default()).collect(), next_id: 0 }
    }

    /// The offset of a task's clock. Rank 0's own offset gets no round trips, and stays exactly zero.
    pub fn offset(&mut self, rank: usize) -> &mut Offset {
        &mut self.tasks[rank].offset
    }

    /// `order` with its times translated to the clock of the task `rank`.
    pub fn order_for(&self, rank: usize, order: Order) -> Order {
        let offset = &self.tasks[rank].offset;
        match order {
            Order::SetUsers { at, users } => Order::SetUsers { at: offset.there(at), users },
            Order::Stop { at } => Order::Stop { at: offset.there(at) },
            Order::Cancel => Order::Cancel,
        }
    }

    /// Shares what is left of the limits among the tasks again, in proportion to their parts of `load`. Call it only
    /// when no request is in flight.
    pub fn allowances(&self, load: Load) -> impl Iterator<Item = Allowance> + use<> {
        let left = self.tasks.iter().map(|task| task.status.left).fold(Allowance::default(), Allowance::plus);
        let count = self.tasks.len() as u64;
        (0..count).map(move |rank| left.part(Shard { rank, count }, load))
    }

    /// Takes in a task's report. Call it before adding the records that came with that report.
    pub fn add_status(&mut self, rank: usize, status: TaskStatus) {
        let task = &mut self.tasks[rank];
        let known = task.status.counters.started;
        if let length @ 1.. = status.counters.started.saturating_sub(known) {
            let block = Block { first_id: self.next_id, length, in_flight: length, since: task.horizon() };
            task.blocks.insert(known, block);
            self.next_id += length;
        }
        task.status = status;
    }

    /// Translates a record's id and times to the run's. Its latencies were measured on one clock, and stay as they
    /// are. Returns `None` if the task has not reported such a request.
    pub fn add_record(&mut self, rank: usize, record: Record) -> Option<Record> {
        let Task { offset, blocks, .. } = &mut self.tasks[rank];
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
            session: record.session.map(|turn| SessionTurn { due: offset.here(turn.due), ..turn }),
            ..record
        })
    }

    /// Marks a task as lost, so that its requests are no longer waited for.
    pub fn lose(&mut self, rank: usize, why: String) -> Loss {
        let task = &mut self.tasks[rank];
        let since = task.blocks.values().map(|block| block.since).fold(task.horizon(), Time::min);
        let unrecorded = task.in_flight();
        task.blocks.clear();
        task.is_lost = true;
        task.status.counters.started -= unrecorded;
        Loss { rank: rank as u32, why, since, unrecorded }
    }

    /// The limit that has refused a request in any task. The other tasks must then stop sending too.
    pub fn spent(&self) -> Option<Cause> {
        self.tasks.iter().filter_map(|task| task.status.counters.spent).max_by_key(|cause| cause.status())
    }

    /// The totals of all tasks, with times on rank 0's clock.
    pub fn counters(&self) -> Counters {
        let each = || self.tasks.iter().map(|task| task.status.counters);
        let present = || self.tasks.iter().filter(|task| !task.is_lost);
        let times = || present().map(|task| task.offset.here(task.status.at));
        Counters {
            started: each().map(|task| task.started).sum(),
            sent: each().map(|task| task.sent).sum(),
            streaming: present().map(|task| task.status.counters.streaming).sum(),
            tokens: each().map(|task| task.tokens).sum(),
            next_due: present()
                .filter_map(|task| Some(task.offset.here(task.status.counters.next_due?)))
                .min(),
            spent: self.spent(),
            read: times().min().zip(mean(times())).map(|(first, mean)| ReadAt { first, mean }),
        }
    }
}
