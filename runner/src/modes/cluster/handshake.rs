//! The first messages on a channel, which check that a task and rank 0 belong to the same job and run the same
//! version.
//!
//! Unlike the later messages, the greeting is JSON and its format never changes, so that two versions can tell each
//! other that they differ.

use loadline_shared::base::text::{Invalid, excerpt};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::channel::{Channel, ChannelError};
use super::placement::Placement;

pub const MAX_QUOTED_HOST_CHARS: usize = 80;
pub const MAX_REASON_CHARS: usize = 400;
const MAX_VERSION_CHARS: usize = 40;

/// What a task says about itself.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Identity {
    pub version: String,
    pub job: String,
    pub rank: u64,
    pub count: u64,
    pub host: String,
    pub fingerprint: Vec<(String, String)>,
}

impl Identity {
    pub fn new(placement: &Placement, fingerprint: Vec<(String, String)>) -> Self {
        let job = placement.job.clone();
        let host = placement.host.clone();
        let version = env!("CARGO_PKG_VERSION").into();
        Self { version, job, rank: placement.shard.rank, count: placement.shard.count, host, fingerprint }
    }

    /// A name for messages, such as `task 3 on n2`.
    pub fn name(&self) -> String {
        format!("task {} on {}", self.rank, excerpt(&self.host, MAX_QUOTED_HOST_CHARS))
    }

    /// Why this task cannot work with rank 0, whose identity is `leader`.
    fn mismatch(&self, leader: &Self) -> Option<Invalid> {
        let different_part = leader.fingerprint.iter().find(|&part| !self.fingerprint.contains(part));
        let (cause, remedy) = if self.version != leader.version {
            let cause = format!(
                "has loadline {}, and rank 0 has {}",
                excerpt(&self.version, MAX_VERSION_CHARS),
                leader.version
            );
            (cause, "Run one version on every machine")
        } else if self.count != leader.count || !(1..leader.count).contains(&self.rank) {
            (
                format!("counts {} tasks, and rank 0 counts {}", self.count, leader.count),
                "Give every task the same number",
            )
        } else {
            let remedy = "Give every task the same command, and the same files where it can read them";
            (format!("has another {} than rank 0", different_part?.0), remedy)
        };
        Some(Invalid::new(format!("{} {cause}", self.name()), remedy))
    }
}

/// Rank 0's answer to a task: `None` if the task is accepted, or else the reason for refusing it.
type Refusal = Option<Invalid>;

/// What rank 0 makes of a process that has connected.
pub enum Peer {
    /// A task of this job that has been accepted.
    Task(Identity),
    /// A task of this job with another version, size, plan or file. The job cannot run.
    Mismatched(Identity, Invalid),
    /// A process that is not of this job. Anyone could be one, so it does not end the job.
    Stranger(Invalid),
}

async fn send_json(channel: &mut Channel, message: &impl Serialize) -> Result<(), ChannelError> {
    channel.sender.send(&serde_json::to_vec(message).expect("a greeting has only text keys")).await
}

async fn receive_json<T: DeserializeOwned>(channel: &mut Channel) -> Result<T, ChannelError> {
    serde_json::from_slice(&channel.receiver.receive().await?).map_err(|_| ChannelError::Closed)
}

/// Rank 0's side: reads a task's identity, and answers it.
pub async fn receive(channel: &mut Channel, leader: &Identity) -> Result<Peer, ChannelError> {
    let identity: Identity = receive_json(channel).await?;
    let peer = if identity.job != leader.job {
        let cause = format!("{} is of another job than the rank 0 at this port", identity.name());
        Peer::Stranger(Invalid::new(cause, "Give each job a MASTER_PORT of its own"))
    } else {
        match identity.mismatch(leader) {
            Some(mismatch) => Peer::Mismatched(identity, mismatch),
            None => Peer::Task(identity),
        }
    };
    let refusal: Refusal = match &peer {
        Peer::Task(_) => None,
        Peer::Mismatched(_, reason) | Peer::Stranger(reason) => Some(reason.clone()),
    };
    send_json(channel, &refusal).await.map(|()| peer)
}

/// A task's side: sends its identity, and reads rank 0's answer.
pub async fn present(channel: &mut Channel, identity: &Identity) -> Result<Refusal, ChannelError> {
    send_json(channel, identity).await?;
    let refusal: Refusal = receive_json(channel).await?;
    Ok(refusal.map(|Invalid { cause, remedy }| {
        Invalid::new(excerpt(&cause, MAX_REASON_CHARS), excerpt(&remedy, MAX_REASON_CHARS))
    }))
}

#[cfg(test)]
mod tests {
    use super::super::channel::tests::pair;
    use super::*;

    fn identity(rank: u64) -> Identity {
        Identity { version: "1.0".into(), rank, count: 2, host: "n".into(), ..Identity::default() }
    }

    #[tokio::test]
    async fn a_task_of_another_version_job_or_size_is_refused() {
        let leader = identity(0);
        for (task, cause, ends_the_job) in [
            (Identity { version: "1.1".into(), ..identity(1) }, "has loadline 1.1, and rank 0 has 1.0", true),
            (Identity { count: 3, ..identity(1) }, "counts 3 tasks", true),
            (Identity { job: "7.0".into(), ..identity(1) }, "of another job", false),
        ] {
            let (mut leader_end, mut task_end) = pair().await;
            let (peer, refusal) =
                tokio::join!(receive(&mut leader_end, &leader), present(&mut task_end, &task));
            assert!(refusal.unwrap().unwrap().cause.contains(cause));
            assert_eq!(matches!(peer, Ok(Peer::Mismatched(..))), ends_the_job);
        }
    }
}
