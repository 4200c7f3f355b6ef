//! The simulated server: the engine model on the real clock, behind each API that loadline speaks.

mod http;

use std::collections::HashMap;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Mutex, PoisonError};
use std::thread::JoinHandle;

use axum::serve::ListenerExt;
use loadline_shared::base::units::Time;
use loadline_shared::load::workload::Turn;
use loadline_sim::engine::{Engine, Model, Refusal, Token};
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::{mpsc, oneshot};

use crate::error::{Error, Result};
use crate::os::clock::RunClock;
use crate::os::runtime;

pub const MODEL_NAME: &str = "sim";

/// It serves until the process ends.
pub struct Running {
    pub address: SocketAddr,
    pub thread: JoinHandle<()>,
}

/// The server that the target `sim` stands for. It is started on first use.
pub fn demo() -> Result<SocketAddr> {
    static ADDRESS: Mutex<Option<SocketAddr>> = Mutex::new(None);
    let mut address = ADDRESS.lock().unwrap_or_else(PoisonError::into_inner);
    match *address {
        Some(address) => Ok(address),
        None => Ok(*address.insert(start(Model::DEMO, 0)?.address)),
    }
}

pub fn start(model: Model, port: u16) -> Result<Running> {
    let runtime = runtime::one_thread().map_err(Error::out_of_resources)?;
    let (listener, address) = {
        let _context = runtime.enter();
        listen(port).map_err(|error| {
            Error::bad_input(
                format!("cannot listen on port {port}: {error}"),
                "Choose another --port, or leave it out",
            )
        })?
    };
    let serve = async move {
        let (engine_handle, jobs) = mpsc::unbounded_channel();
        tokio::spawn(run(Engine::new(model), jobs));
        // Otherwise a token would wait for the acknowledgement of the one before it.
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let _ = axum::serve(listener, http::routes(EngineHandle(engine_handle))).await;
    };
    let thread = std::thread::Builder::new().name("sim".into()).spawn(move || runtime.block_on(serve));
    Ok(Running { address, thread: thread.map_err(Error::out_of_resources)? })
}

fn listen(port: u16) -> io::Result<(TcpListener, SocketAddr)> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind((Ipv4Addr::LOCALHOST, port).into())?;
    let address = socket.local_addr()?;
    Ok((socket.listen(65_535)?, address))
}

enum Job {
    Submit {
        turn: Turn,
        stream: mpsc::UnboundedSender<Token>,
        answer: oneshot::Sender<std::result::Result<(u64, Time), Refusal>>,
    },
    HangUp(u64),
    /// Asks how many requests run, and how many wait.
    Count(oneshot::Sender<[usize; 2]>),
}

/// Where requests are handed to the engine.
#[derive(Clone)]
struct EngineHandle(mpsc::UnboundedSender<Job>);

/// A request in the engine. Dropping it hangs up.
struct Generation {
    id: u64,
    arrived: Time,
    tokens: mpsc::UnboundedReceiver<Token>,
    engine_handle: EngineHandle,
}

impl EngineHandle {
    async fn submit(self, turn: Turn) -> std::result::Result<Generation, Refusal> {
        let ((stream, receiver), (answer, id)) = (mpsc::unbounded_channel(), oneshot::channel());
        let _ = self.0.send(Job::Submit { turn, stream, answer });
        let (id, arrived) = id.await.map_err(|_| Refusal::QueueFull)??;
        Ok(Generation { id, arrived, tokens: receiver, engine_handle: self })
    }

    async fn count(self) -> [usize; 2] {
        let (answer, counts) = oneshot::channel();
        let _ = self.0.send(Job::Count(answer));
        counts.await.unwrap_or_default()
    }
}

impl Drop for Generation {
    fn drop(&mut self) {
        let _ = self.engine_handle.0.send(Job::HangUp(self.id));
    }
}

/// Turns the engine as the clock goes. Its own times are exact, so a late wake-up costs no capacity.
async fn run(mut engine: Engine, mut jobs: mpsc::UnboundedReceiver<Job>) {
    let clock = RunClock::start();
    let mut streams: HashMap<u64, mpsc::UnboundedSender<Token>> = HashMap::new();
    let mut made = Vec::new();
    for id in 0.. {
        let job = tokio::select! {
            Some(job) = jobs.recv() => Some(job),
            () = clock.sleep_until(engine.next_at()) => None,
        };
        let now = clock.now();
        engine.advance(now, &mut made);
        for token in made.drain(..) {
            let _ = streams.get(&token.request).map(|stream| stream.send(token));
            if token.last {
                streams.remove(&token.request);
            }
        }
        match job {
            Some(Job::Submit { turn, stream, answer }) => {
                let admitted = engine.submit(now, id, turn);
                streams.extend(admitted.is_ok().then_some((id, stream)));
                let _ = answer.send(admitted.map(|()| (id, now)));
            }
            Some(Job::HangUp(id)) if streams.remove(&id).is_some() => engine.cancel(now, id),
            Some(Job::Count(answer)) => drop(answer.send([engine.running(), engine.waiting()])),
            _ => {}
        }
    }
}
