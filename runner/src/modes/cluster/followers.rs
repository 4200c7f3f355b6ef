//! Rank 0's links to the other tasks, and what it does with them before the run.

use std::time::Duration;

use loadline_shared::analysis::warning::setup::SetupWarning;
use loadline_shared::base::text::excerpt;
use loadline_shared::base::units::Span;
use loadline_shared::load::shard::Shard;
use loadline_shared::log::job::Task;
use loadline_shared::plan::Plan;
use loadline_shared::plan::endpoint::Endpoint;
use loadline_view::words;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::time::{Instant, timeout_at};

use super::channel::MIN_SECRET_LENGTH;
use super::handshake::{Identity, MAX_QUOTED_HOST_CHARS, MAX_REASON_CHARS};
use super::link::{self, Link, Received};
use super::message::{LeaderMessage, TaskMessage};
use super::placement::{Placement, SECRET_VARIABLE};
use super::probe_results::ProbeResults;
use super::{fingerprint, join};
use crate::drive::Context;
use crate::error::{Error, Result};
use crate::net::loopback;
use crate::os::runtime::block_on;
use crate::os::signal::Interrupts;
use crate::session::connect::Connector;
use crate::session::probe::ProbeReport;
use crate::session::{Caller, Notice};

/// The tasks of the job, as rank 0 sees them.
pub struct Followers {
    pub(super) shard: Shard,
    /// Every task, by rank. Rank 0 has no link, and neither has a task that was lost.
    pub(super) members: Vec<Member>,
    inbox: UnboundedReceiver<Received<TaskMessage>>,
    /// How long a task may take to get ready.
    pub(super) wait: Duration,
}

pub(super) struct Member {
    pub link: Option<Link<LeaderMessage>>,
    pub task: Task,
    /// The Unix time at which the task's clock read zero.
    pub since_epoch: Duration,
}

impl Followers {
    /// Blocks until every task has joined. Returns `None` if an interrupt comes first.
    pub fn gather(
        placement: Placement,
        plan: &Plan,
        api_key: Option<&str>,
        interrupts: &mut Interrupts,
        caller: &Caller,
    ) -> Result<Option<Self>> {
        let shard = placement.shard;
        let wait = placement.wait;
        let leader = Identity::new(&placement, fingerprint::of(plan, api_key));
        if placement.secret.is_short {
            caller.observer.notify(Notice::ShortClusterSecret {
                variable: SECRET_VARIABLE,
                min_length: MIN_SECRET_LENGTH,
            });
        }
        caller.observer.notify(Notice::WaitingForTasks { tasks: shard.count - 1, port: placement.port });
        let (sender, inbox) = unbounded_channel();
        let admit = join::admit(placement, leader.clone(), sender, caller.observer.clone());
        let admitting = link::thread().map_err(Error::out_of_resources)?.spawn(admit);
        let admitted = block_on(async {
            tokio::select! {
                admitted = admitting => admitted.expect("joining does not panic").map(Some),
                () = interrupts.next() => Ok(None),
            }
        });
        let Some(others) = admitted? else { return Ok(None) };
        let member = |(identity, link): (Identity, Option<Link<LeaderMessage>>)| Member {
            link,
            task: Task {
                rank: identity.rank as u32,
                host: excerpt(&identity.host, MAX_QUOTED_HOST_CHARS),
                ..Task::default()
            },
            since_epoch: Duration::ZERO,
        };
        let all = [(leader, None)]
            .into_iter()
            .chain(others.into_iter().map(|(identity, link)| (identity, Some(link))));
        Ok(Some(Self { shard, members: all.map(member).collect(), inbox, wait }))
    }

    /// Connects to the server and probes it from rank 0 alone, and then sends the results to the other tasks.
    pub async fn connect(&mut self, connector: Connector<'_>) -> Result<(Context, ProbeReport)> {
        let mut sources = connector.sources.clone();
        sources.workload_info.warnings.extend(
            self.has_own_servers(connector.endpoint)
                .then(|| words::warning::setup::text(SetupWarning::ServerOnEachHost)),
        );
        let connector = Connector { sources: &sources, ..connector };
        let (context, probe_report) = tokio::select! {
            connected = connector.connect() => connected?,
            received = self.next_message() => return Err(self.failed(received)),
        };
        self.brief(&ProbeResults::of(connector.plan, &context)).await?;
        Ok((Context { shard: self.shard, ..context }, probe_report))
    }

    /// Whether the URL is loopback while the tasks are on several hosts, so that each host would load a different
    /// server.
    fn has_own_servers(&self, endpoint: &Endpoint) -> bool {
        let is_spread = self.members.iter().any(|member| member.task.host != self.members[0].task.host);
        is_spread && endpoint.models_url().host_str().is_some_and(|host| loopback(host).is_some())
    }

    /// Sends the probe's results to every task, and waits until each has reached the server.
    async fn brief(&mut self, probe_results: &ProbeResults) -> Result<()> {
        self.send_to_each(|_| LeaderMessage::Brief(probe_results.clone()));
        let deadline = Instant::now() + self.wait;
        while let Some(late) = self.members.iter().skip(1).find(|member| member.task.threads == 0) {
            let Task { rank, host, .. } = late.task.clone();
            let Ok(received) = timeout_at(deadline, self.next_message()).await else {
                let cause =
                    format!("task {rank} on {host} joined, but was not ready within {}", Span(self.wait));
                let remedy = "Look at its output. If it is slow to read its files, raise --join-timeout";
                return Err(Error::could_not_measure(cause, remedy));
            };
            match received {
                Received { rank, message: Ok(TaskMessage::Ready { threads, since_epoch }), .. } => {
                    let member = &mut self.members[rank];
                    (member.task.threads, member.since_epoch) = (threads, since_epoch);
                }
                other => return Err(self.failed(other)),
            }
        }
        Ok(())
    }

    pub(super) fn send_to_each(&self, mut call: impl FnMut(usize) -> LeaderMessage) {
        for (rank, member) in self.members.iter().enumerate() {
            member.link.iter().for_each(|link| link.send(call(rank)));
        }
    }

    pub(super) async fn next_message(&mut self) -> Received<TaskMessage> {
        match self.inbox.recv().await {
            Some(received) => received,
            None => std::future::pending().await,
        }
    }

    fn failed(&self, Received { rank, message, .. }: Received<TaskMessage>) -> Error {
        let cause = format!(
            "task {rank} on {} left before the run: {}",
            self.members[rank].task.host,
            reason_for_leaving(message)
        );
        Error::could_not_measure(cause, "Look at that task’s output")
    }
}

/// The reason that a task has left, judging by a message that was not expected.
pub(super) fn reason_for_leaving(message: Result<TaskMessage, String>) -> String {
    match message {
        Ok(TaskMessage::Leaving(reason)) | Err(reason) => excerpt(&reason, MAX_REASON_CHARS),
        Ok(_) => "it sent an unexpected message".into(),
    }
}
