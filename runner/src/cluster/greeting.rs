//! How a task and rank 0 prove the secret to each other, and see that they are of one job and one version.
//!
//! Each sends a random challenge, and answers with an HMAC of both. Unlike all that follows, the greeting
//! is JSON and never changes, so that any two versions can tell each other that they differ.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use futures_util::{SinkExt, StreamExt};
use loadline_shared::text::{Invalid, excerpt};
use ring::hmac;
use serde::{Deserialize, Serialize};
use tokio_tungstenite::tungstenite::Message;

use super::link::Socket;
use super::placement::{Placement, SECRET};

/// A shorter secret could be guessed from a greeting that was overheard.
pub const SHORTEST_SAFE: usize = 16;

#[derive(Clone)]
pub struct Secret {
    key: hmac::Key,
    pub is_short: bool,
}

impl Secret {
    pub fn new(text: &str) -> Self {
        Self { key: hmac::Key::new(hmac::HMAC_SHA256, text.as_bytes()), is_short: text.len() < SHORTEST_SAFE }
    }

    /// The parts are framed, so that no two lists give the same bytes.
    fn prove(&self, parts: &[&str]) -> String {
        BASE64.encode(hmac::sign(&self.key, json(&parts).as_bytes()))
    }

    fn verifies(&self, parts: &[&str], proof: &str) -> bool {
        BASE64.decode(proof).is_ok_and(|tag| hmac::verify(&self.key, json(&parts).as_bytes(), &tag).is_ok())
    }
}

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

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Word {
    Challenge(String),
    Hello { challenge: String, identity: String, proof: String },
    Welcome { proof: String },
    Refusal(Invalid),
}

/// How a greeting ends for rank 0.
pub enum Visitor {
    Task(Identity),
    /// It has proved the secret, and will never do.
    Misfit(Identity, Invalid),
    /// Anyone may be one, so it decides nothing.
    Stranger(Invalid),
}

fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("a greeting has only text keys")
}

fn challenge() -> String {
    BASE64.encode(rand::random::<[u8; 32]>())
}

async fn say(socket: &mut Socket, word: &Word) -> Option<()> {
    socket.send(Message::text(json(word))).await.ok()
}

async fn hear(socket: &mut Socket) -> Option<Word> {
    serde_json::from_str(socket.next().await?.ok()?.to_text().ok()?).ok()
}

/// Rank 0's side. `None` if the other end is no loadline.
pub async fn receive(socket: &mut Socket, secret: &Secret, own: &Identity) -> Option<Visitor> {
    let ours = challenge();
    say(socket, &Word::Challenge(ours.clone())).await?;
    let Word::Hello { challenge: theirs, identity: text, proof } = hear(socket).await? else {
        return None;
    };
    let identity: Identity = serde_json::from_str(&text).ok()?;
    let visitor = if !secret.verifies(&["task", &ours, &theirs, &text], &proof) {
        let cause = format!("{} has another {SECRET} than rank 0", identity.name());
        Visitor::Stranger(Invalid::new(cause, "Give every task the same"))
    } else if identity.job != own.job {
        let cause = format!("{} is of another job than the rank 0 at this port", identity.name());
        Visitor::Stranger(Invalid::new(cause, "Give each job a MASTER_PORT of its own"))
    } else {
        match identity.misfit(own) {
            Some(misfit) => Visitor::Misfit(identity, misfit),
            None => Visitor::Task(identity),
        }
    };
    let word = match &visitor {
        Visitor::Task(_) => Word::Welcome { proof: secret.prove(&["rank 0", &ours, &theirs]) },
        Visitor::Misfit(_, why) | Visitor::Stranger(why) => Word::Refusal(why.clone()),
    };
    say(socket, &word).await.map(|()| visitor)
}

/// A task's side. `None` if the other end is no loadline, or hung up.
pub async fn present(
    socket: &mut Socket,
    secret: &Secret,
    identity: &Identity,
) -> Option<Result<(), Invalid>> {
    let Word::Challenge(theirs) = hear(socket).await? else { return None };
    let (ours, identity) = (challenge(), json(identity));
    let proof = secret.prove(&["task", &theirs, &ours, &identity]);
    say(socket, &Word::Hello { challenge: ours.clone(), identity, proof }).await?;
    Some(match hear(socket).await? {
        Word::Welcome { proof } if secret.verifies(&["rank 0", &theirs, &ours], &proof) => Ok(()),
        Word::Refusal(Invalid { cause, remedy }) => {
            Err(Invalid::new(excerpt(&cause, 400), excerpt(&remedy, 400)))
        }
        _ => Err(Invalid::new(
            format!("what answers as rank 0 cannot prove {SECRET}"),
            "Check MASTER_ADDR and MASTER_PORT",
        )),
    })
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpListener;

    use super::super::link;
    use super::*;

    async fn pair() -> (Socket, Socket) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let accept = async { link::accept(listener.accept().await.unwrap().0).await.unwrap() };
        let (lead, task) = tokio::join!(accept, link::connect("127.0.0.1", port));
        (lead, task.unwrap())
    }

    fn identity(rank: u64) -> Identity {
        Identity { version: "1.0".into(), rank, count: 2, host: "n".into(), ..Identity::default() }
    }

    #[tokio::test]
    async fn a_task_of_another_version_job_or_size_is_refused_and_told_why() {
        let (secret, own) = (Secret::new("s"), identity(0));
        for (task, cause, ends_the_job) in [
            (Identity { version: "1.1".into(), ..identity(1) }, "has loadline 1.1, and rank 0 has 1.0", true),
            (Identity { count: 3, ..identity(1) }, "counts 3 tasks", true),
            (Identity { job: "7.0".into(), ..identity(1) }, "of another job", false),
        ] {
            let (mut a, mut b) = pair().await;
            let (visitor, told) =
                tokio::join!(receive(&mut a, &secret, &own), present(&mut b, &secret, &task));
            assert!(told.unwrap().unwrap_err().cause.contains(cause));
            assert_eq!(matches!(visitor, Some(Visitor::Misfit(..))), ends_the_job);
        }
    }

    #[tokio::test]
    async fn a_proof_is_good_once_and_only_one_way() {
        let (secret, own, task) = (Secret::new("s"), identity(0), identity(1));
        let (mut impostor, mut b) = pair().await;
        let reflect = async {
            say(&mut impostor, &Word::Challenge(challenge())).await;
            let hello = hear(&mut impostor).await.unwrap();
            let Word::Hello { proof, .. } = &hello else { panic!() };
            say(&mut impostor, &Word::Welcome { proof: proof.clone() }).await;
            hello
        };
        let (overheard, told) = tokio::join!(reflect, present(&mut b, &secret, &task));
        assert!(told.unwrap().unwrap_err().cause.contains("cannot prove"));

        let (mut a, mut impostor) = pair().await;
        let (visitor, _) = tokio::join!(receive(&mut a, &secret, &own), say(&mut impostor, &overheard));
        assert!(matches!(visitor, Some(Visitor::Stranger(_))));
    }
}
