//! An encrypted and authenticated channel between a task and rank 0, using the Noise protocol.
//!
//! The handshake's key is derived from the job's secret. Each connection also has ephemeral keys, so a recording
//! cannot be decrypted later, even with the secret. The wire carries only frames: two bytes of length, and one Noise
//! message.

use std::io;
use std::num::NonZeroU32;
use std::sync::Arc;

use ring::pbkdf2;
use snow::{Builder, HandshakeState, StatelessTransportState};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};

const PROTOCOL: &str = "Noise_NNpsk0_25519_ChaChaPoly_SHA256";
/// The salt and the prologue, which separate this use of a secret from any other.
const CONTEXT: &[u8] = b"loadline job link 1";
/// The rounds of PBKDF2, which make each guess at a secret slow.
const PBKDF2_ROUNDS: NonZeroU32 = NonZeroU32::new(100_000).unwrap();
/// A shorter secret could be guessed from a recorded handshake.
pub const MIN_SECRET_LENGTH: usize = 16;

/// The length of an authentication tag.
const TAG_BYTES: usize = 16;
/// The length of each of the two handshake messages: a public key and a tag.
const HANDSHAKE_BYTES: usize = 32 + TAG_BYTES;
/// The payload of one frame. The frame also holds a tag, and a byte that marks the last part of a message.
const MAX_PART_BYTES: usize = u16::MAX as usize - TAG_BYTES - 1;
const MAX_MESSAGE_BYTES: usize = 256 << 20;

/// The key that is derived from the job's secret.
#[derive(Clone)]
pub struct Secret {
    key: [u8; 32],
    pub is_short: bool,
}

impl Secret {
    pub fn new(text: &str) -> Self {
        let mut key = [0; 32];
        pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, PBKDF2_ROUNDS, CONTEXT, text.as_bytes(), &mut key);
        Self { key, is_short: text.len() < MIN_SECRET_LENGTH }
    }

    fn builder(&self) -> Result<Builder<'_>, snow::Error> {
        Builder::new(PROTOCOL.parse()?).prologue(CONTEXT)?.psk(0, &self.key)
    }
}

/// Why a channel could not be opened, or has stopped working.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ChannelError {
    /// The connection ended, or the other end does not speak this protocol.
    Closed,
    /// The other end has a different secret, or its bytes were changed in transit.
    AuthenticationFailed,
}

impl From<io::Error> for ChannelError {
    fn from(_: io::Error) -> Self {
        Self::Closed
    }
}

impl From<snow::Error> for ChannelError {
    fn from(_: snow::Error) -> Self {
        Self::AuthenticationFailed
    }
}

pub struct Channel {
    pub sender: Sender,
    pub receiver: Receiver,
}

/// The sending half. Frames are numbered in each direction, so a repeated, dropped or reordered frame fails to
/// decrypt.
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
    pub async fn initiate(mut stream: TcpStream, secret: &Secret) -> Result<Self, ChannelError> {
        stream.set_nodelay(true)?;
        let mut handshake = secret.builder()?.build_initiator()?;
        write_handshake(&mut stream, &mut handshake).await?;
        read_handshake(&mut stream, &mut handshake).await?;
        Self::new(stream, handshake)
    }

    /// Rank 0's side of the handshake. A handshake can be replayed, so only the first message after it proves that the
    /// task has the secret.
    pub async fn respond(mut stream: TcpStream, secret: &Secret) -> Result<Self, ChannelError> {
        stream.set_nodelay(true)?;
        let mut handshake = secret.builder()?.build_responder()?;
        if let Err(error) = read_handshake(&mut stream, &mut handshake).await {
            if error == ChannelError::AuthenticationFailed {
                // Sending an answer that cannot be decrypted tells the task that the secrets differ.
                stream.write_all(&framed(&[0; HANDSHAKE_BYTES])).await?;
            }
            return Err(error);
        }
        write_handshake(&mut stream, &mut handshake).await?;
        Self::new(stream, handshake)
    }

    fn new(stream: TcpStream, handshake: HandshakeState) -> Result<Self, ChannelError> {
        let (keys, (from, to)) = (Arc::new(handshake.into_stateless_transport_mode()?), stream.into_split());
        Ok(Self {
            sender: Sender { stream: to, keys: keys.clone(), frames: 0 },
            receiver: Receiver { stream: BufReader::new(from), keys, frames: 0 },
        })
    }
}

impl Sender {
    pub async fn send(&mut self, mut message: &[u8]) -> Result<(), ChannelError> {
        loop {
            let (part, rest) = message.split_at(message.len().min(MAX_PART_BYTES));
            let plain = [part, &[rest.is_empty().into()]].concat();
            let mut sealed = vec![0; plain.len() + TAG_BYTES];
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
    /// Receives one message. The channel cannot be used after an error, or after this future is dropped unfinished.
    pub async fn receive(&mut self) -> Result<Vec<u8>, ChannelError> {
        let mut message = Vec::new();
        while message.len() <= MAX_MESSAGE_BYTES {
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
        Err(ChannelError::Closed)
    }
}

fn framed(message: &[u8]) -> Vec<u8> {
    [&(message.len() as u16).to_be_bytes(), message].concat()
}

async fn write_handshake(stream: &mut TcpStream, handshake: &mut HandshakeState) -> Result<(), ChannelError> {
    let mut message = [0; HANDSHAKE_BYTES];
    handshake.write_message(&[], &mut message)?;
    Ok(stream.write_all(&framed(&message)).await?)
}

async fn read_handshake(stream: &mut TcpStream, handshake: &mut HandshakeState) -> Result<(), ChannelError> {
    if usize::from(stream.read_u16().await?) != HANDSHAKE_BYTES {
        return Err(ChannelError::Closed);
    }
    let mut message = [0; HANDSHAKE_BYTES];
    stream.read_exact(&mut message).await?;
    handshake.read_message(&message, &mut [0; HANDSHAKE_BYTES])?;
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

    /// A connected channel: rank 0's end, and a task's end.
    pub async fn pair() -> (Channel, Channel) {
        let ((leader, task), secret) = (connected().await, secret(1));
        tokio::try_join!(Channel::respond(leader, &secret), Channel::initiate(task, &secret)).unwrap()
    }

    #[tokio::test]
    async fn messages_of_any_size_arrive_whole() {
        let (mut leader, mut task) = pair().await;
        for size in [0, 1, MAX_PART_BYTES, MAX_PART_BYTES + 1, 3 * MAX_PART_BYTES] {
            let message: Vec<u8> = (0..size).map(|index| index as u8).collect();
            let (sent, received) = tokio::join!(task.sender.send(&message), leader.receiver.receive());
            assert!(sent.is_ok() && received == Ok(message), "{size}");
        }
    }

    #[tokio::test]
    async fn both_ends_learn_that_their_secrets_differ() {
        let ((leader, task), secrets) = (connected().await, [secret(1), secret(2)]);
        let (leader, task) =
            tokio::join!(Channel::respond(leader, &secrets[0]), Channel::initiate(task, &secrets[1]));
        assert_eq!([leader.err(), task.err()], [Some(ChannelError::AuthenticationFailed); 2]);
    }

    #[tokio::test]
    async fn a_frame_that_is_repeated_or_follows_a_lost_one_is_refused() {
        for number in [0, 2] {
            let (mut leader, mut task) = pair().await;
            task.sender.send(b"one").await.unwrap();
            task.sender.frames = number;
            task.sender.send(b"one").await.unwrap();
            assert_eq!(leader.receiver.receive().await, Ok(b"one".into()));
            assert_eq!(leader.receiver.receive().await, Err(ChannelError::AuthenticationFailed));
        }
    }

    #[tokio::test]
    async fn a_frame_that_is_too_short_for_a_tag_is_refused() {
        let (mut leader, mut task) = pair().await;
        task.sender.stream.write_all(&framed(b"x")).await.unwrap();
        assert_eq!(leader.receiver.receive().await, Err(ChannelError::AuthenticationFailed));
    }
}
