//! A task other than rank 0. It sends its share of the load when told to, and answers with its records.

use std::time::Duration;

use loadline_shared::control::conductor::Order;
use loadline_shared::log::event::Cause;
use loadline_shared::plan::Plan;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::handshake::Identity;
use super::link::{self, Link, Received};
use super::message::{LeaderMessage, TaskMessage};
use super::placement::Placement;
use super::sender::ANSWER_TIMEOUT;
use super::{fingerprint, join};
use crate::drive::{Driver, Sender};
use crate::error::{Error, Result};
use crate::input::prompt::PromptSources;
use crate::os::clock::RunClock;
use crate::os::runtime::block_on;
use crate::os::signal::Interrupts;
use crate::session::{self, Caller};

/// After a signal, rank 0 gets this long to end the run in good order. A signal usually goes to the whole job.
const SIGNAL_GRACE: Duration = Duration::from_secs(2);
/// A task that is sending stops if rank 0 asks nothing for this long. A hung rank 0 enforces no limit, and a ramp
/// would go on doubling.
const LEADER_TIMEOUT: Duration = ANSWER_TIMEOUT.saturating_mul(2);
const RECORDS_PER_MESSAGE: usize = 64;

struct Follower {
    link: Link<TaskMessage>,
    inbox: UnboundedReceiver<Received<LeaderMessage>>,
    interrupts: Interrupts,
    clock: RunClock,
}

/// Joins rank 0, and sends this task's share of the load. Blocks until the run has ended.
pub fn follow(
    placement: Placement,
    plan: Plan,
    api_key: Option<&str>,
    mut interrupts: Interrupts,
    caller: &Caller,
) -> Result<()> {
    let (shard, identity) = (placement.shard, Identity::new(&placement, fingerprint::of(&plan, api_key)));
    let (name, (sender, inbox)) = (identity.name(), unbounded_channel());
    let joining = link::thread()
        .map_err(Error::out_of_resources)?
        .spawn(join::connect_to_leader(placement, identity, sender));
    block_on(async {
        let link = tokio::select! {
            joined = joining => joined.expect("joining does not panic")?,
            () = interrupts.next() => return Err(signalled().at(name)),
        };
        let mut follower = Follower { link, inbox, interrupts, clock: RunClock::start() };
        let work = async {
            let sources = PromptSources::load(&plan)?;
            let LeaderMessage::Brief(probe_results) = follower.next_message().await?.ok_or_else(signalled)?
            else {
                return Err(out_of_turn());
            };
            let endpoint = session::endpoint(&plan, caller.start_sim)?;
            let context =
                probe_results.context(plan, sources, &endpoint, api_key, shard, follower.clock).await?;
            let mut driver = Driver::start(context, None)?;
            let result = follower.obey(&mut driver).await;
            driver.stop();
            result
        };
        let result = work.await;
        if let Err(error) = &result {
            follower.link.send(TaskMessage::Leaving(error.problem.cause.clone()));
        }
        follower.link.close().await;
        result.map_err(|error| error.at(name))
    })
}

impl Follower {
    /// Waits for the next message from rank 0. Returns `None` if a signal comes first.
    async fn next_message(&mut self) -> Result<Option<LeaderMessage>> {
        let received = tokio::select! {
            received = self.inbox.recv() => received,
            () = self.interrupts.next() => return Ok(None),
        };
        received.map_or(Err(String::new()), |received| received.message).map(Some).map_err(|reason| {
            Error::could_not_measure(
                format!("rank 0 has gone: {reason}"),
                "Its output says why, and its folder has what was measured",
            )
        })
    }

    /// Carries out rank 0's messages until the run ends.
    async fn obey(&mut self, driver: &mut Driver) -> Result<()> {
        self.link
            .send(TaskMessage::Ready { threads: driver.threads(), since_epoch: self.clock.since_epoch() });
        let (clock, mut prepared, mut leaves_at, mut is_sending) = (self.clock, None, None, false);
        loop {
            let message = tokio::select! {
                message = self.next_message() => message?,
                () = tokio::time::sleep(LEADER_TIMEOUT), if is_sending => {
                    let cause = format!("rank 0 has not responded for {} s", LEADER_TIMEOUT.as_secs());
                    return Err(Error::could_not_measure(cause, "Look at its disk, and at its machine"));
                }
            };
            let Some(message) = message else {
                leaves_at = Some(clock.now() + SIGNAL_GRACE);
                continue;
            };
            is_sending = match message {
                LeaderMessage::Begin { .. } => true,
                LeaderMessage::Obey(Order::Stop { .. } | Order::Cancel) => false,
                _ => is_sending,
            };
            match message {
                LeaderMessage::Ask { spent } if leaves_at.is_some_and(|at| clock.now() >= at) => {
                    self.answer(driver, spent);
                    return Err(signalled());
                }
                LeaderMessage::Ask { spent } => self.answer(driver, spent),
                LeaderMessage::Prepare { traffic, allowance } => {
                    driver.limiter().allow(allowance);
                    prepared = Some(driver.prepare(&traffic)?);
                }
                LeaderMessage::Begin { start } => {
                    driver.launch(prepared.take().ok_or_else(out_of_turn)?, start)
                }
                LeaderMessage::Obey(order) => driver.obey(order),
                LeaderMessage::End => return Ok(()),
                LeaderMessage::Brief(_) => return Err(out_of_turn()),
            }
        }
    }

    /// Sends this task's state, and then its new records.
    fn answer(&self, driver: &mut Driver, spent: Option<Cause>) {
        let (account, records) = driver.account(spent);
        self.link.send(TaskMessage::TaskStatus { account, records: records.len() });
        let mut records = records.into_iter().map(|mut record| (record.due, record.texts.take(), record));
        while records.len() > 0 {
            self.link.send(TaskMessage::Records(records.by_ref().take(RECORDS_PER_MESSAGE).collect()));
        }
    }
}

/// The error for a follower that got a signal. It does not count as an interrupt, because `srun` exits with the
/// highest status of its tasks, and that must be rank 0's.
fn signalled() -> Error {
    Error::could_not_measure("it was stopped by a signal", "Rank 0 ends the run")
}

fn out_of_turn() -> Error {
    Error::could_not_measure(
        "rank 0 sent an unexpected message",
        "Run one build of loadline on every machine",
    )
}
