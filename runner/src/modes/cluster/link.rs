//! Carries the messages between rank 0 and a task. Links run on a separate thread, so that they keep pinging and
//! notice a silence whatever the main thread is doing.

use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::runtime::Handle;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::channel::{Channel, ChannelError};

/// Each end sends an empty message this often.
const PING_INTERVAL: Duration = Duration::from_secs(1);
/// An end that has been silent for this long is given up.
pub const SILENCE_TIMEOUT: Duration = Duration::from_secs(5);

/// Starts the links' thread, which runs until the process ends.
pub fn thread() -> std::io::Result<Handle> {
    let runtime = crate::os::runtime::one_thread()?;
    let handle = runtime.handle().clone();
    std::thread::Builder::new()
        .name("links".into())
        .spawn(move || runtime.block_on(std::future::pending::<()>()))?;
    Ok(handle)
}

/// A message from a link, or the reason that no more will come.
pub struct Received<In> {
    /// The rank of the sender.
    pub rank: usize,
    pub at: Instant,
    pub message: Result<In, String>,
}

/// The sending side of a connection to another task. Incoming messages go to an inbox.
pub struct Link<Out> {
    outbox: UnboundedSender<Out>,
    task: JoinHandle<()>,
}

impl<Out: Serialize + Send + 'static> Link<Out> {
    /// Starts carrying messages. Call this on the links' thread, after the greeting.
    pub fn open<In: DeserializeOwned + Send + 'static>(
        Channel { mut sender, mut receiver }: Channel,
        rank: usize,
        inbox: UnboundedSender<Received<In>>,
    ) -> Self {
        let (outbox, mut pending) = unbounded_channel::<Out>();
        let write = async move {
            let mut pings = tokio::time::interval(PING_INTERVAL);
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
            // Dropping the sender closes only this direction. The other end's last messages can still be read.
            drop(sender);
            std::future::pending::<()>().await;
        };
        let read = async move {
            loop {
                let (next, at) = (timeout(SILENCE_TIMEOUT, receiver.receive()).await, Instant::now());
                let message = match next {
                    Ok(Ok(ping)) if ping.is_empty() => continue,
                    Ok(Ok(bytes)) => ciborium::from_reader(&*bytes).map_err(|_| {
                        "its message cannot be read, so it may be another build of loadline".into()
                    }),
                    Ok(Err(ChannelError::Closed)) => Err("its connection closed".into()),
                    Ok(Err(ChannelError::AuthenticationFailed)) => {
                        Err("a message from it was changed on the way".into())
                    }
                    Err(_) => Err(format!("nothing came from it for {} s", SILENCE_TIMEOUT.as_secs())),
                };
                let is_last = message.is_err();
                if inbox.send(Received { rank, at, message }).is_err() || is_last {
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
        Self { outbox, task: tokio::spawn(carry) }
    }

    /// Queues a message. If the link is broken, that is reported through the inbox.
    pub fn send(&self, message: Out) {
        let _ = self.outbox.send(message);
    }

    /// Closes the link, after a short wait for queued messages to arrive.
    pub async fn close(self) {
        drop(self.outbox);
        let _ = timeout(PING_INTERVAL, self.task).await;
    }
}

fn encoded(message: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    ciborium::into_writer(message, &mut bytes).expect("memory can be written to");
    bytes
}
