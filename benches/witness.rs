//! A chat server for the benchmark's cases that the referee cannot serve: TLS, chunks that all differ, and more load
//! than one core can send. It has one thread for each core that it may use. It records when each request arrived and
//! when its first token left, and shares no code with loadline. Linux only.

use std::cell::Cell;
use std::error::Error;
use std::io::{self, IoSliceMut};
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::{Arc, Barrier, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, ready};
use std::thread;
use std::time::{Duration, UNIX_EPOCH};

use clap::Parser;
use nix::sys::socket::{ControlMessageOwned, MsgFlags, recvmsg, setsockopt, sockopt};
use rustls::crypto::{CryptoProvider, ring};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, Interest, ReadBuf};
use tokio::net::TcpSocket;
use tokio::net::tcp::OwnedReadHalf;
use tokio::task::{LocalSet, spawn_local};
use tokio::time::{Instant, sleep_until};
use tokio_rustls::TlsAcceptor;

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// Prints its URL, on loopback. `GET /truth` returns, and forgets, the requests that have ended.
#[derive(Parser)]
struct Flags {
    #[arg(long, default_value_t = 50)]
    ttft_ms: u64,
    #[arg(long, default_value_t = 10)]
    itl_ms: u64,
    /// Give each chunk a field that differs, like OpenAI's `obfuscation`
    #[arg(long)]
    varied: bool,
    /// Speak HTTPS, with a new certificate, which is written here
    #[arg(long, value_name = "FILE")]
    tls: Option<PathBuf>,
}

struct Witness {
    flags: Flags,
    tls: Option<TlsAcceptor>,
    ended: Mutex<Vec<Truth>>,
}

#[derive(Serialize)]
struct Truth {
    arrived_ms: f64,
    ttft_ms: f64,
    tokens: u32,
}

#[derive(Deserialize)]
struct RequestBody {
    #[serde(alias = "max_completion_tokens")]
    max_tokens: u32,
}

/// A socket that notes when the kernel received the latest bytes, as a time since the Unix epoch.
struct TimestampedSocket {
    socket: OwnedReadHalf,
    arrived: Rc<Cell<Duration>>,
}

impl AsyncRead for TimestampedSocket {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, into: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let (socket, mut control) = (self.socket.as_ref(), vec![0; 64]);
        let mut receive = || {
            let mut slices = [IoSliceMut::new(into.initialize_unfilled())];
            let message =
                recvmsg::<()>(socket.as_raw_fd(), &mut slices, Some(&mut control), MsgFlags::empty())?;
            self.arrived.set(match message.cmsgs()?.next() {
                Some(ControlMessageOwned::ScmTimestampns(stamp)) => stamp.into(),
                _ => now(),
            });
            Ok(message.bytes)
        };
        loop {
            ready!(socket.poll_read_ready(cx))?;
            match socket.try_io(Interest::READABLE, &mut receive) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                read => return Poll::Ready(read.map(|length| into.advance(length))),
            }
        }
    }
}

fn now() -> Duration {
    UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// The path and the body of the next request.
async fn request(stream: &mut (impl AsyncRead + Unpin)) -> Result<(String, Vec<u8>)> {
    let mut bytes = Vec::with_capacity(2048);
    while stream.read_buf(&mut bytes).await? > 0 {
        let mut headers = [httparse::EMPTY_HEADER; 32];
        let mut head = httparse::Request::new(&mut headers);
        let httparse::Status::Complete(start) = head.parse(&bytes)? else { continue };
        let length = head.headers.iter().find(|header| header.name.eq_ignore_ascii_case("content-length"));
        if bytes.len() - start >= str::from_utf8(length.map_or(b"0", |header| header.value))?.parse()? {
            return Ok((head.path.unwrap_or_default().into(), bytes.split_off(start)));
        }
    }
    Err("the client has left".into())
}

fn chunk(data: &str) -> String {
    format!("{:x}\r\ndata: {data}\n\n\r\n", data.len() + "data: \n\n".len())
}

fn event(fields: &str) -> String {
    let id = r#""id":"chatcmpl-0123456789abcdef0123456789abcdef","object":"chat.completion.chunk""#;
    chunk(&format!(r#"{{{id},"created":1700000000,"model":"witness",{fields}}}"#))
}

fn token(finish_reason: &str, extra_fields: &str) -> String {
    event(&format!(
        r#""choices":[{{"index":0,"delta":{{"content":" the"}},"logprobs":null,"finish_reason":{finish_reason}}}]{extra_fields}"#
    ))
}

impl Witness {
    fn ended(&self) -> MutexGuard<'_, Vec<Truth>> {
        self.ended.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn serve(
        &self,
        mut stream: impl AsyncRead + AsyncWrite + Unpin,
        arrived: &Cell<Duration>,
    ) -> Result<()> {
        loop {
            let (path, body) = request(&mut stream).await?;
            let (status, page) = match path.as_str() {
                "/v1/chat/completions" => {
                    self.stream(&mut stream, &body, arrived.get()).await?;
                    continue;
                }
                "/v1/models" => (200, json!({"data": [{"id": "witness"}]})),
                "/truth" => (200, json!({"requests": std::mem::take(&mut *self.ended())})),
                _ => (404, json!({})),
            };
            let page = page.to_string();
            let reply = format!("HTTP/1.1 {status} \r\ncontent-length: {}\r\n\r\n{page}", page.len());
            stream.write_all(reply.as_bytes()).await?;
            stream.flush().await?;
        }
    }

    async fn stream(
        &self,
        stream: &mut (impl AsyncWrite + Unpin),
        body: &[u8],
        arrived: Duration,
    ) -> Result<()> {
        let (tokens, words) =
            (serde_json::from_slice::<RequestBody>(body)?.max_tokens, body.split(|&byte| byte == b' '));
        let usage = json!({"prompt_tokens": words.count(), "completion_tokens": tokens});
        let (mut due, mut first) = (Instant::now() + Duration::from_millis(self.flags.ttft_ms), None);
        let mut bytes =
            "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
                .to_owned();
        let usual = token("null", "");
        for nth in 1..=tokens {
            sleep_until(due).await;
            due += Duration::from_millis(self.flags.itl_ms);
            if nth < tokens && self.flags.varied {
                bytes += &token("null", &format!(r#","obfuscation":"{nth}""#));
            } else if nth < tokens {
                bytes += &usual;
            } else {
                let usage = event(&format!(r#""choices":[],"usage":{usage}"#));
                bytes.extend([token(r#""length""#, ""), usage, chunk("[DONE]"), "0\r\n\r\n".into()]);
            }
            first.get_or_insert_with(now);
            stream.write_all(bytes.as_bytes()).await?;
            bytes.clear();
        }
        let ms = |time: Duration| time.as_secs_f64() * 1e3;
        let ttft_ms = ms(first.ok_or("no tokens were asked for")?.saturating_sub(arrived));
        self.ended().push(Truth { arrived_ms: ms(arrived), ttft_ms, tokens });
        Ok(())
    }
}

#[expect(deprecated, reason = "it takes the provider that loadline uses")]
fn acceptor(certificate: &Path) -> Result<TlsAcceptor> {
    let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
    let self_signed = rcgen::CertificateParams::new(["127.0.0.1".into()])?.self_signed(&key)?;
    std::fs::write(certificate, self_signed.pem())?;
    // nginx would choose X25519 too.
    let provider = CryptoProvider { kx_groups: vec![ring::kx_group::X25519], ..ring::default_provider() };
    let settings = rustls::ServerConfig::builder_with_provider(provider.into());
    let settings = settings.with_safe_default_protocol_versions()?.with_no_client_auth();
    Ok(Arc::new(settings.with_single_cert(vec![self_signed.der().clone()], key.into())?).into())
}

/// Binds a socket that shares its port. The kernel spreads new connections among all that listen on the port.
fn bind(address: SocketAddr) -> Result<TcpSocket> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseport(true)?;
    // Accepted sockets inherit this option.
    setsockopt(&socket, sockopt::ReceiveTimestampns, &true)?;
    socket.bind(address)?;
    Ok(socket)
}

async fn accept(witness: Arc<Witness>, socket: TcpSocket, listening: &Barrier) -> Result<()> {
    let listener = socket.listen(65_535);
    listening.wait();
    let listener = listener?;
    loop {
        let ((socket, _), witness, arrived) = (listener.accept().await?, witness.clone(), Rc::default());
        socket.set_nodelay(true)?;
        let (socket, writer) = socket.into_split();
        let stream = tokio::io::join(TimestampedSocket { socket, arrived: Rc::clone(&arrived) }, writer);
        spawn_local(async move {
            match &witness.tls {
                Some(tls) => witness.serve(tls.accept(stream).await?, &arrived).await,
                None => witness.serve(stream, &arrived).await,
            }
        });
    }
}

#[tokio::main(flavor = "current_thread")]
async fn serve_on_this_thread(witness: Arc<Witness>, socket: TcpSocket, listening: &Barrier) -> Result<()> {
    LocalSet::new().run_until(accept(witness, socket, listening)).await
}

fn main() -> Result<()> {
    let flags = Flags::parse();
    let tls = flags.tls.as_deref().map(acceptor).transpose()?;
    let witness = Arc::new(Witness { flags, tls, ended: Mutex::default() });
    let threads = thread::available_parallelism()?.get();
    let mut sockets = vec![bind((Ipv4Addr::LOCALHOST, 0).into())?];
    let address = sockets[0].local_addr()?;
    for _ in 1..threads {
        sockets.push(bind(address)?);
    }
    let listening = Barrier::new(threads + 1);
    thread::scope(|scope| {
        let start = |socket| scope.spawn(|| serve_on_this_thread(witness.clone(), socket, &listening));
        let servers: Vec<_> = sockets.into_iter().map(start).collect();
        listening.wait();
        println!("{}://{address}", if witness.tls.is_some() { "https" } else { "http" });
        servers.into_iter().try_for_each(|server| server.join().map_err(|_| "a thread panicked")?)
    })
}
