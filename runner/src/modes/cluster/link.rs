//! The messages between rank 0 and a task. Links have a thread of their own, so that they stay alive,
//! and notice a silence, whatever the main thread is doing.

use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::runtime::Handle;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::channel::{Channel, Fault};

/// Each end sends an empty message this often, and gives the other up after that long a silence.
const PING: Duration = Duration::from_secs(1);
pub const SILENCE: Duration = Duration::from_secs(5);

/// Starts the thread, which lasts as long as the process.
pub fn thread() -> std::io::Result<Handle> {
    let runtime = crate::os::runtime::one_thread()?;
    let handle = runtime.handle().clone();
    std::thread::Builder::new()
        .name("links".into())
        .spawn(move || runtime.block_on(std::future::pending::<()>()))?;
    Ok(handle)
}

/// A message, or why no more will come.
pub struct Heard<In> {
    /// Of the other end.
    pub rank: usize,
    pub at: Instant,
    pub said: Result<In, String>,
}

pub struct Link<Out> {
    outbox: UnboundedSender<Out>,
    carrier: JoinHandle<()>,
}

impl<Out: Serialize + Send + 'static> Link<Out> {
    /// To be called on the links' thread, after the greeting.
    pub fn open<In: DeserializeOwned + Send + 'static>(
        Channel { mut sender, mut receiver }: Channel,
        rank: usize,
        inbox: UnboundedSender<Heard<In>>,
    ) -> Self {
        let (outbox, mut pending) = unbounded_channel::<Out>();
        let write = async move {
            let mut pings = tokio::time::interval(PING);
            pings.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
            loop {
                let message = tokio::select! {
                    next = pending.recv() => next.map(|message| encoded(&message)),
                    _ = pings.tick() => Some(Vec::new()),
                };
                let Some(message) = message else { break };
                if sender.send(&message).await.is_err() {
                    break;
                }
            }
            // That closes this direction. The other end's last words may still be there to read.
            drop(sender);
            std::future::pending::<()>().await;
        };
        let read = async move {
            loop {
                let (next, at) = (timeout(SILENCE, receiver.receive()).await, Instant::now());
                let said = match next {
                    Ok(Ok(ping)) if ping.is_empty() => continue,
                    Ok(Ok(bytes)) => ciborium::from_reader(&*bytes).map_err(|_| {
                        "its message cannot be read, so it may be another build of loadline".into()
                    }),
                    Ok(Err(Fault::Closed)) => Err("its connection closed".into()),
                    Ok(Err(Fault::Unauthentic)) => Err("a message from it was changed on the way".into()),
                    Err(_) => Err(format!("nothing came from it for {} s", SILENCE.as_secs())),
                };
                let is_last = said.is_err();
                if inbox.send(Heard { rank, at, said }).is_err() || is_last {
                    return;
                }
            }
        };
        let carry = async {
            tokio::select! {
                () = write => {}
                () = read => {}
            }
        };
        Self { outbox, carrier: tokio::spawn(carry) }
    }

    /// That the link has broken is heard in the inbox.
    pub fn send(&self, message: Out) {
        let _ = self.outbox.send(message);
    }

    /// Waits a little for what was sent to arrive.
    pub async fn close(self) {
        drop(self.outbox);
        let _ = timeout(PING, self.carrier).await;
    }
}

fn encoded(message: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    ciborium::into_writer(message, &mut bytes).expect("memory can be written to");
    bytes
}
