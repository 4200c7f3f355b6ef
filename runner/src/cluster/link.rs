//! A WebSocket between rank 0 and a task. Links have a thread of their own, so that they stay alive,
//! and notice a silence, whatever the main thread is doing.

use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncReadExt, Join, Take};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::runtime::Handle;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{self, Message};
use tokio_tungstenite::{WebSocketStream, accept_async_with_config, client_async_with_config};

/// Each end pings this often, and gives the other up after that long a silence.
const PING: Duration = Duration::from_secs(1);
pub const SILENCE: Duration = Duration::from_secs(5);
/// The bytes that are read from a peer that has not proved the secret.
const FROM_A_STRANGER: u64 = 64 << 10;
const LARGEST_MESSAGE: usize = 256 << 20;
/// tungstenite clears its whole buffer before each read, and most reads are small.
const READ_BUFFER: usize = 16 << 10;

type Stream = Join<Take<OwnedReadHalf>, OwnedWriteHalf>;
pub type Socket = WebSocketStream<Stream>;

/// Starts the thread, which lasts as long as the process.
pub fn thread() -> std::io::Result<Handle> {
    let runtime = crate::runtime::one_thread()?;
    let handle = runtime.handle().clone();
    std::thread::Builder::new()
        .name("links".into())
        .spawn(move || runtime.block_on(std::future::pending::<()>()))?;
    Ok(handle)
}

fn wrapped(stream: TcpStream) -> (Stream, Option<WebSocketConfig>) {
    let _ = stream.set_nodelay(true);
    let (from, to) = stream.into_split();
    let config = WebSocketConfig::default().read_buffer_size(READ_BUFFER);
    let config = config.max_message_size(Some(LARGEST_MESSAGE)).max_frame_size(Some(LARGEST_MESSAGE));
    (tokio::io::join(from.take(FROM_A_STRANGER), to), Some(config))
}

pub async fn accept(stream: TcpStream) -> tungstenite::Result<Socket> {
    let (stream, config) = wrapped(stream);
    accept_async_with_config(stream, config).await
}

pub async fn connect(host: &str, port: u16) -> tungstenite::Result<Socket> {
    let (stream, config) = wrapped(TcpStream::connect((host, port)).await?);
    Ok(client_async_with_config("ws://loadline/task", stream, config).await?.0)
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
    /// To be called on the links' thread, once the other end has proved the secret.
    pub fn open<In: DeserializeOwned + Send + 'static>(
        mut socket: Socket,
        rank: usize,
        inbox: UnboundedSender<Heard<In>>,
    ) -> Self {
        socket.get_mut().reader_mut().set_limit(u64::MAX);
        let ((mut sink, mut source), (outbox, mut pending)) = (socket.split(), unbounded_channel::<Out>());
        let write = async move {
            let mut pings = tokio::time::interval(PING);
            pings.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
            loop {
                let message = tokio::select! {
                    next = pending.recv() => next.map_or(Message::Close(None), |own| Message::Binary(encoded(&own))),
                    _ = pings.tick() => Message::Ping(Bytes::new()),
                };
                let is_last = message.is_close();
                if sink.send(message).await.is_err() || is_last {
                    // The other end's last words may still be there to read.
                    std::future::pending::<()>().await;
                }
            }
        };
        let read = async move {
            loop {
                let (next, at) = (timeout(SILENCE, source.next()).await, Instant::now());
                let said = match next {
                    Ok(Some(Ok(Message::Binary(bytes)))) => ciborium::from_reader(&*bytes).map_err(|_| {
                        "its message cannot be read, so it may be another build of loadline".into()
                    }),
                    Ok(Some(Ok(Message::Close(_)) | Err(_)) | None) => Err("its connection closed".into()),
                    Ok(Some(Ok(_))) => continue,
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
                _ = write => {}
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

fn encoded(message: &impl Serialize) -> Bytes {
    let mut bytes = Vec::new();
    ciborium::into_writer(message, &mut bytes).expect("memory can be written to");
    bytes.into()
}
