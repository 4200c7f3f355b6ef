//! All the tasks of a job as one [`Sender`], at rank 0.
//!
//! Each tick waits for the state of every task. The search therefore never sees only a part of the load, and a task
//! that is slow to answer is never mistaken for a server that has slowed.

use std::time::Duration;

use futures_util::future::join_all;
use loadline_shared::base::units::{Time, to_ms};
use loadline_shared::control::conductor::{Conductor, Counters, Order};
use loadline_shared::control::job::TaskSync;
use loadline_shared::load::step::Traffic;
use loadline_shared::log::event::Event;
use loadline_shared::log::job::Loss;
use loadline_shared::log::record::Record;

use super::followers::{Followers, reason_for_leaving};
use super::link::{Received, SILENCE_TIMEOUT};
use super::message::{LeaderMessage, TaskMessage};
use crate::drive::{Driver, Sender, Ticker};
use crate::error::Result;
use crate::os::clock::RunClock;

/// How long a task with a live link may take to answer under load. The load is not steered in the meantime.
pub const ANSWER_TIMEOUT: Duration = SILENCE_TIMEOUT.saturating_add(Duration::from_secs(1));
/// How many times the tasks' clocks are compared before each traffic, while no load is being sent.
const CLOCK_SAMPLES: usize = 4;
/// The time that the tasks get to start a traffic, in addition to two round trips.
const HEAD_START: Duration = Duration::from_millis(20);

pub struct JobSender {
    followers: Followers,
    driver: Driver,
    task_sync: TaskSync,
    clock: RunClock,
    /// When rank 0 last asked every task for its status. It is `None` once all have answered.
    asked: Option<Time>,
    /// What each task has yet to send in this round, by rank.
    owed: Vec<Owed>,
    /// The number of tasks that have yet to send something.
    owing: usize,
    records: Vec<Record>,
    losses: Vec<Loss>,
    events: Vec<Event>,
}

/// What a task has yet to send in a round: its state, or this many more records.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Owed {
    TaskStatus,
    Records(usize),
}

const NOTHING: Owed = Owed::Records(0);

impl JobSender {
    /// `followers` must have reached the server. `driver` sends rank 0's share of the load.
    pub fn new(mut followers: Followers, driver: Driver, clock: RunClock) -> Self {
        let leader = &mut followers.members[0];
        (leader.task.threads, leader.since_epoch) = (driver.threads(), clock.since_epoch());
        let (task_sync, owed) =
            (TaskSync::new(followers.shard.count), vec![NOTHING; followers.members.len()]);
        let (records, losses, events) = Default::default();
        Self { followers, driver, task_sync, clock, asked: None, owed, owing: 0, records, losses, events }
    }

    /// Sends every traffic, releases the tasks, and returns the last records.
    pub async fn play(mut self, ticker: &mut Ticker) -> Result<Vec<Record>> {
        while let Some(traffic) = ticker.conductor.next_traffic() {
            self.begin(&mut ticker.conductor, &traffic).await?;
            ticker.play(&mut self).await;
        }
        self.gather().await;
        self.note_clocks();
        ticker.folder.append(&self.events, &[]);
        self.followers.send_to_each(|_| LeaderMessage::End);
        join_all(self.followers.members.into_iter().filter_map(|member| Some(member.link?.close()))).await;
        // The last traffic has drained, so rank 0 has no record left.
        self.driver.stop();
        Ok(self.records)
    }

    /// Has every task prepare a traffic, compares the clocks, and starts all the tasks at the same moment.
    async fn begin(&mut self, conductor: &mut Conductor, traffic: &Traffic) -> Result<()> {
        self.gather().await;
        let allowances: Vec<_> = self.task_sync.allowances(traffic.step.load).collect();
        self.followers
            .send_to_each(|rank| LeaderMessage::Prepare { traffic: *traffic, allowance: allowances[rank] });
        self.driver.limiter().allow(allowances[0]);
        let prepared = self.driver.prepare(traffic)?;
        let mut round_trip = Duration::MAX;
        for _ in 0..CLOCK_SAMPLES {
            let asked = self.clock.now();
            self.receive_round(self.followers.wait.max(ANSWER_TIMEOUT)).await;
            round_trip = round_trip.min(self.clock.now() - asked);
        }
        (0..self.owed.len()).for_each(|rank| self.task_sync.offset(rank).adopt());
        self.note_clocks();
        let start = self.clock.now() + HEAD_START + round_trip * 2;
        conductor.begin(traffic, start);
        // If a task has been lost, nothing is sent, and the first tick ends the run.
        if self.losses.is_empty() {
            self.followers.send_to_each(|rank| LeaderMessage::Begin {
                start: self.task_sync.offset(rank).there(start),
            });
            self.driver.launch(prepared, start);
        }
        self.clock.sleep_until(Some(start)).await;
        Ok(())
    }

    /// Records how far each task's wall clock is from rank 0's.
    fn note_clocks(&mut self) {
        let leader_start_ms = to_ms(self.followers.members[0].since_epoch);
        let to_micros = |ms: f64| (ms * 1e3).round() / 1e3;
        for (rank, member) in self.followers.members.iter_mut().enumerate() {
            let offset = self.task_sync.offset(rank);
            member.task.clock_offset_ms =
                to_micros(to_ms(member.since_epoch) - leader_start_ms + offset.ahead_ms());
            member.task.clock_uncertainty_ms = to_micros(to_ms(offset.uncertainty()));
            self.events.push(Event::Task(member.task.clone()));
        }
    }

    /// Asks every task for its state, and waits for the answers. If this is cancelled, the next call finishes the same
    /// round.
    async fn receive_round(&mut self, timeout: Duration) {
        let asked = self.asked.unwrap_or_else(|| self.ask_all());
        self.asked = Some(asked);
        while self.owing > 0 {
            tokio::select! {
                biased;
                received = self.followers.next_message() => self.take(asked, received),
                () = self.clock.sleep_until(Some(asked + timeout)) => {
                    for rank in 0..self.owed.len() {
                        if self.owed[rank] != NOTHING {
                            self.lose(rank, format!("it did not answer for {} s", timeout.as_secs()));
                        }
                    }
                }
            }
        }
        self.asked = None;
    }

    /// Starts a round, and returns its time.
    fn ask_all(&mut self) -> Time {
        let (asked, spent) = (self.clock.now(), self.task_sync.spent());
        self.followers.send_to_each(|rank| {
            self.owed[rank] = Owed::TaskStatus;
            self.owing += 1;
            LeaderMessage::Ask { spent }
        });
        let (account, records) = self.driver.account(spent);
        self.task_sync.add_status(0, account);
        self.records.extend(records.into_iter().filter_map(|record| self.task_sync.add_record(0, record)));
        asked
    }

    fn take(&mut self, asked: Time, Received { rank, at, message }: Received<TaskMessage>) {
        match (message, self.owed[rank]) {
            (Ok(TaskMessage::TaskStatus { account, records }), Owed::TaskStatus) => {
                self.task_sync.offset(rank).add(asked, account.at, self.clock.time_of(at));
                self.task_sync.add_status(rank, account);
                self.owe(rank, Owed::Records(records));
            }
            (Ok(TaskMessage::Records(records)), Owed::Records(owed)) if records.len() <= owed => {
                self.owe(rank, Owed::Records(owed - records.len()));
                for (due, texts, record) in records {
                    match self.task_sync.add_record(rank, Record { due, texts, ..record }) {
                        Some(record) => self.records.push(record),
                        None => {
                            return self
                                .lose(rank, "it sent the record of a request that it never made".into());
                        }
                    }
                }
            }
            (message, _) => self.lose(rank, reason_for_leaving(message)),
        }
    }

    fn owe(&mut self, rank: usize, owed: Owed) {
        let before = std::mem::replace(&mut self.owed[rank], owed);
        self.owing -= usize::from(before != NOTHING && owed == NOTHING);
    }

    /// Gives up on a task. Its link closes, which makes the task stop sending if it is still alive.
    fn lose(&mut self, rank: usize, reason: String) {
        if self.followers.members[rank].link.take().is_some() {
            self.owe(rank, NOTHING);
            self.losses.push(self.task_sync.lose(rank, reason));
        }
    }
}

impl Sender for JobSender {
    async fn gather(&mut self) {
        self.receive_round(ANSWER_TIMEOUT).await;
    }

    fn take_losses(&mut self) -> Vec<Loss> {
        std::mem::take(&mut self.losses)
    }

    fn take_records(&mut self) -> Vec<Record> {
        std::mem::take(&mut self.records)
    }

    fn take_events(&mut self) -> Vec<Event> {
        [std::mem::take(&mut self.events), self.driver.take_events()].concat()
    }

    fn counters(&self) -> Counters {
        self.task_sync.counters()
    }

    fn obey(&mut self, order: Order) {
        self.followers.send_to_each(|rank| LeaderMessage::Obey(self.task_sync.order_for(rank, order)));
        self.driver.obey(order);
    }
}
