//! An encrypted and authenticated channel between a task and rank 0, by the Noise protocol.
//!
//! The key of the handshake comes from the job's secret. Each connection also has keys of its own, so a
//! recording cannot be read later even with the secret. On the wire there are only frames: two bytes of
//! length, and one Noise message.

use std::io;
use std::num::NonZeroU32;
use std::sync::Arc;

use ring::pbkdf2;
use snow::{Builder, HandshakeState, StatelessTransportState};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};

const PROTOCOL: &str = "Noise_NNpsk0_25519_ChaChaPoly_SHA256";
/// Sets this use of a secret apart from any other.
const CONTEXT: &[u8] = b"loadline job link 1";
/// Each guess at a secret costs as many rounds of PBKDF2.
const ROUNDS: NonZeroU32 = NonZeroU32::new(100_000).unwrap();
/// A shorter secret could be guessed from a handshake that was overheard.
pub const SHORTEST_SAFE: usize = 16;

const TAG: usize = 16;
/// Each of the two handshake messages is a public key and a tag.
const HANDSHAKE: usize = 32 + TAG;
/// A frame holds a tag, a part of a message, and a byte that says whether the part is the last.
const LARGEST_PART: usize = u16::MAX as usize - TAG - 1;
const LARGEST_MESSAGE: usize = 256 << 20;

#[derive(Clone)]
pub struct Secret {
    key: [u8; 32],
    pub is_short: bool,
}

impl Secret {
    pub fn new(text: &str) -> Self {
        let mut key = [0; 32];
        pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, ROUNDS, CONTEXT, text.as_bytes(), &mut key);
        Self { key, is_short: text.len() < SHORTEST_SAFE }
    }

    fn builder(&self) -> Result<Builder<'_>, snow::Error> {
        Builder::new(PROTOCOL.parse()?).prologue(CONTEXT)?.psk(0, &self.key)
    }
}

/// Why a channel was not opened, or carries no more.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// The connection ended, or the other end does not speak this protocol.
    Closed,
    /// The other end has another secret, or its bytes were changed on the way.
    Unauthentic,
}

impl From<io::Error> for Fault {
    fn from(_: io::Error) -> Self {
        Self::Closed
    }
}

impl From<snow::Error> for Fault {
    fn from(_: snow::Error) -> Self {
        Self::Unauthentic
    }
}

pub struct Channel {
    pub sender: Sender,
    pub receiver: Receiver,
}

/// Frames are numbered in each direction, so one that is repeated, dropped or moved does not decrypt.
pub struct Sender {
    stream: OwnedWriteHalf,
    keys: Arc<StatelessTransportState>,
    frames: u64,
}

pub struct Receiver {
    stream: BufReader<OwnedReadHalf>,
    keys: Arc<StatelessTransportState>,
    frames: u64,
}

impl Channel {
    /// A task's side of the handshake.
    pub async fn initiate(mut stream: TcpStream, secret: &Secret) -> Result<Self, Fault> {
        stream.set_nodelay(true)?;
        let mut handshake = secret.builder()?.build_initiator()?;
        write_handshake(&mut stream, &mut handshake).await?;
        read_handshake(&mut stream, &mut handshake).await?;
        Self::new(stream, handshake)
    }

    /// Rank 0's side. A handshake can be replayed, so only the first message shows that the task has the secret.
    pub async fn respond(mut stream: TcpStream, secret: &Secret) -> Result<Self, Fault> {
        stream.set_nodelay(true)?;
        let mut handshake = secret.builder()?.build_responder()?;
        if let Err(fault) = read_handshake(&mut stream, &mut handshake).await {
            if fault == Fault::Unauthentic {
                // An answer that cannot decrypt tells the task that the secrets differ.
                stream.write_all(&framed(&[0; HANDSHAKE])).await?;
            }
            return Err(fault);
        }
        write_handshake(&mut stream, &mut handshake).await?;
        Self::new(stream, handshake)
    }

    fn new(stream: TcpStream, handshake: HandshakeState) -> Result<Self, Fault> {
        let (keys, (from, to)) = (Arc::new(handshake.into_stateless_transport_mode()?), stream.into_split());
        Ok(Self {
            sender: Sender { stream: to, keys: keys.clone(), frames: 0 },
            receiver: Receiver { stream: BufReader::new(from), keys, frames: 0 },
        })
    }
}

impl Sender {
    pub async fn send(&mut self, mut message: &[u8]) -> Result<(), Fault> {
        loop {
            let (part, rest) = message.split_at(message.len().min(LARGEST_PART));
            let plain = [part, &[rest.is_empty().into()]].concat();
            let mut sealed = vec![0; plain.len() + TAG];
            self.keys.write_message(self.frames, &plain, &mut sealed)?;
            self.frames += 1;
            self.stream.write_all(&framed(&sealed)).await?;
            if rest.is_empty() {
                return Ok(());
            }
            message = rest;
        }
    }
}

impl Receiver {
    /// The channel is of no more use after a fault, or once this future has been dropped unfinished.
    pub async fn receive(&mut self) -> Result<Vec<u8>, Fault> {
        let mut message = Vec::new();
        while message.len() <= LARGEST_MESSAGE {
            let mut sealed = vec![0; self.stream.read_u16().await?.into()];
            self.stream.read_exact(&mut sealed).await?;
            let start = message.len();
            message.resize(start + sealed.len(), 0);
            let length = self.keys.read_message(self.frames, &sealed, &mut message[start..])?;
            self.frames += 1;
            message.truncate(start + length);
            if message.pop() == Some(true.into()) {
                return Ok(message);
            }
        }
        Err(Fault::Closed)
    }
}

fn framed(message: &[u8]) -> Vec<u8> {
    [&(message.len() as u16).to_be_bytes(), message].concat()
}

async fn write_handshake(stream: &mut TcpStream, handshake: &mut HandshakeState) -> Result<(), Fault> {
    let mut message = [0; HANDSHAKE];
    handshake.write_message(&[], &mut message)?;
    Ok(stream.write_all(&framed(&message)).await?)
}

async fn read_handshake(stream: &mut TcpStream, handshake: &mut HandshakeState) -> Result<(), Fault> {
    if usize::from(stream.read_u16().await?) != HANDSHAKE {
        return Err(Fault::Closed);
    }
    let mut message = [0; HANDSHAKE];
    stream.read_exact(&mut message).await?;
    handshake.read_message(&message, &mut [0; HANDSHAKE])?;
    Ok(())
}

#[cfg(test)]
pub mod tests {
    use tokio::net::TcpListener;

    use super::*;

    async fn connected() -> (TcpStream, TcpStream) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let task = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        (listener.accept().await.unwrap().0, task)
    }

    fn secret(byte: u8) -> Secret {
        Secret { key: [byte; 32], is_short: false }
    }

    /// Rank 0's end, and a task's.
    pub async fn pair() -> (Channel, Channel) {
        let ((first, task), secret) = (connected().await, secret(1));
        tokio::try_join!(Channel::respond(first, &secret), Channel::initiate(task, &secret)).unwrap()
    }

    #[tokio::test]
    async fn messages_of_any_size_arrive_whole() {
        let (mut first, mut task) = pair().await;
        for size in [0, 1, LARGEST_PART, LARGEST_PART + 1, 3 * LARGEST_PART] {
            let message: Vec<u8> = (0..size).map(|nth| nth as u8).collect();
            let (sent, received) = tokio::join!(task.sender.send(&message), first.receiver.receive());
            assert!(sent.is_ok() && received == Ok(message), "{size}");
        }
    }

    #[tokio::test]
    async fn both_ends_learn_that_their_secrets_differ() {
        let ((first, task), secrets) = (connected().await, [secret(1), secret(2)]);
        let (first, task) =
            tokio::join!(Channel::respond(first, &secrets[0]), Channel::initiate(task, &secrets[1]));
        assert_eq!([first.err(), task.err()], [Some(Fault::Unauthentic); 2]);
    }

    #[tokio::test]
    async fn a_frame_that_is_repeated_or_follows_a_lost_one_is_refused() {
        for number in [0, 2] {
            let (mut first, mut task) = pair().await;
            task.sender.send(b"one").await.unwrap();
            task.sender.frames = number;
            task.sender.send(b"one").await.unwrap();
            assert_eq!(first.receiver.receive().await, Ok(b"one".into()));
            assert_eq!(first.receiver.receive().await, Err(Fault::Unauthentic));
        }
    }

    #[tokio::test]
    async fn a_frame_that_is_too_short_for_a_tag_is_refused() {
        let (mut first, mut task) = pair().await;
        task.sender.stream.write_all(&framed(b"x")).await.unwrap();
        assert_eq!(first.receiver.receive().await, Err(Fault::Unauthentic));
    }
}
