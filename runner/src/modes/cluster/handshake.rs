//! The first messages on a channel, by which a task and rank 0 see that they are of one job and one version.
//!
//! Unlike all that follows, the greeting is JSON and never changes, so that two versions can tell each other
//! that they differ.

use loadline_shared::base::text::{Invalid, excerpt};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::channel::{Channel, Fault};
use super::placement::Placement;

/// Who a task says it is.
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
        let (job, host, version) =
            (placement.job.clone(), placement.host.clone(), env!("CARGO_PKG_VERSION").into());
        Self { version, job, rank: placement.shard.rank, count: placement.shard.count, host, fingerprint }
    }

    /// `task 3 on n2`.
    pub fn name(&self) -> String {
        format!("task {} on {}", self.rank, excerpt(&self.host, 80))
    }

    /// Why a task cannot work with rank 0, whose identity is `own`.
    fn misfit(&self, own: &Self) -> Option<Invalid> {
        let other = own.fingerprint.iter().find(|&part| !self.fingerprint.contains(part));
        let (cause, remedy) = if self.version != own.version {
            let cause =
                format!("has loadline {}, and rank 0 has {}", excerpt(&self.version, 40), own.version);
            (cause, "Run one version on every machine")
        } else if self.count != own.count || !(1..own.count).contains(&self.rank) {
            (
                format!("counts {} tasks, and rank 0 counts {}", self.count, own.count),
                "Give every task the same number",
            )
        } else {
            let remedy = "Give every task the same command, and the same files where it can read them";
            (format!("has another {} than rank 0", other?.0), remedy)
        };
        Some(Invalid::new(format!("{} {cause}", self.name()), remedy))
    }
}

/// Rank 0's answer to a task: nothing, or why it is refused.
type Refusal = Option<Invalid>;

/// How a greeting ends for rank 0.
pub enum Visitor {
    Task(Identity),
    /// It has proved the secret, and will never do.
    Misfit(Identity, Invalid),
    /// Anyone may be one, so it decides nothing.
    Stranger(Invalid),
}

async fn say(channel: &mut Channel, message: &impl Serialize) -> Result<(), Fault> {
    channel.sender.send(&serde_json::to_vec(message).expect("a greeting has only text keys")).await
}

async fn hear<T: DeserializeOwned>(channel: &mut Channel) -> Result<T, Fault> {
    serde_json::from_slice(&channel.receiver.receive().await?).map_err(|_| Fault::Closed)
}

/// Rank 0's side.
pub async fn receive(channel: &mut Channel, own: &Identity) -> Result<Visitor, Fault> {
    let identity: Identity = hear(channel).await?;
    let visitor = if identity.job != own.job {
        let cause = format!("{} is of another job than the rank 0 at this port", identity.name());
        Visitor::Stranger(Invalid::new(cause, "Give each job a MASTER_PORT of its own"))
    } else {
        match identity.misfit(own) {
            Some(misfit) => Visitor::Misfit(identity, misfit),
            None => Visitor::Task(identity),
        }
    };
    let refusal: Refusal = match &visitor {
        Visitor::Task(_) => None,
        Visitor::Misfit(_, why) | Visitor::Stranger(why) => Some(why.clone()),
    };
    say(channel, &refusal).await.map(|()| visitor)
}

/// A task's side.
pub async fn present(channel: &mut Channel, identity: &Identity) -> Result<Refusal, Fault> {
    say(channel, identity).await?;
    let refusal: Refusal = hear(channel).await?;
    Ok(refusal.map(|Invalid { cause, remedy }| Invalid::new(excerpt(&cause, 400), excerpt(&remedy, 400))))
}

#[cfg(test)]
mod tests {
    use super::super::channel::tests::pair;
    use super::*;

    fn identity(rank: u64) -> Identity {
        Identity { version: "1.0".into(), rank, count: 2, host: "n".into(), ..Identity::default() }
    }

    #[tokio::test]
    async fn a_task_of_another_version_job_or_size_is_refused_and_told_why() {
        let own = identity(0);
        for (task, cause, ends_the_job) in [
            (Identity { version: "1.1".into(), ..identity(1) }, "has loadline 1.1, and rank 0 has 1.0", true),
            (Identity { count: 3, ..identity(1) }, "counts 3 tasks", true),
            (Identity { job: "7.0".into(), ..identity(1) }, "of another job", false),
        ] {
            let (mut a, mut b) = pair().await;
            let (visitor, told) = tokio::join!(receive(&mut a, &own), present(&mut b, &task));
            assert!(told.unwrap().unwrap().cause.contains(cause));
            assert_eq!(matches!(visitor, Ok(Visitor::Misfit(..))), ends_the_job);
        }
    }
}
