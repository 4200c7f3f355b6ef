//! The simulated server: the engine of `loadline_sim` on the real clock, behind each API that loadline speaks.

mod http;
mod request;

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
const LISTEN_BACKLOG: u32 = 65_535;

/// A simulated server that has started. It serves until the process ends.
pub struct SimServer {
    pub address: SocketAddr,
    pub thread: JoinHandle<()>,
}

/// The address of the server that the target `sim` stands for. The server is started on first use.
pub fn demo() -> Result<SocketAddr> {
    static ADDRESS: Mutex<Option<SocketAddr>> = Mutex::new(None);
    let mut address = ADDRESS.lock().unwrap_or_else(PoisonError::into_inner);
    match *address {
        Some(address) => Ok(address),
        None => Ok(*address.insert(start(Model::DEMO, 0, None)?.address)),
    }
}

/// Starts a server on loopback, on a separate thread. Port 0 means any free port. With more than `wrong_above`
/// requests in flight, it gets canaries wrong.
pub fn start(model: Model, port: u16, wrong_above: Option<usize>) -> Result<SimServer> {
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
        let (engine_handle, commands) = mpsc::unbounded_channel();
        tokio::spawn(run(Engine::new(model), commands));
        // Without TCP_NODELAY, a token would wait for the acknowledgement of the one before it.
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let _ = axum::serve(listener, http::routes(EngineHandle(engine_handle), wrong_above)).await;
    };
    let thread = std::thread::Builder::new().name("sim".into()).spawn(move || runtime.block_on(serve));
    Ok(SimServer { address, thread: thread.map_err(Error::out_of_resources)? })
}

fn listen(port: u16) -> io::Result<(TcpListener, SocketAddr)> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind((Ipv4Addr::LOCALHOST, port).into())?;
    let address = socket.local_addr()?;
    Ok((socket.listen(LISTEN_BACKLOG)?, address))
}

/// A message from a request's handler to the engine's task.
enum Command {
    Submit {
        turn: Turn,
        stream: mpsc::UnboundedSender<Token>,
        answer: oneshot::Sender<Result<(u64, Time), Refusal>>,
    },
    Cancel(u64),
    /// Asks for the numbers of running and of waiting requests.
    Count(oneshot::Sender<[usize; 2]>),
}

/// The channel to the engine's task.
#[derive(Clone)]
struct EngineHandle(mpsc::UnboundedSender<Command>);

/// A request in the engine. Dropping it cancels the request.
struct Generation {
    id: u64,
    arrived: Time,
    tokens: mpsc::UnboundedReceiver<Token>,
    engine_handle: EngineHandle,
}

impl EngineHandle {
    async fn submit(self, turn: Turn) -> Result<Generation, Refusal> {
        let ((stream, receiver), (answer, id)) = (mpsc::unbounded_channel(), oneshot::channel());
        let _ = self.0.send(Command::Submit { turn, stream, answer });
        let (id, arrived) = id.await.map_err(|_| Refusal::QueueFull)??;
        Ok(Generation { id, arrived, tokens: receiver, engine_handle: self })
    }

    async fn count(self) -> [usize; 2] {
        let (answer, counts) = oneshot::channel();
        let _ = self.0.send(Command::Count(answer));
        counts.await.unwrap_or_default()
    }
}

impl Drop for Generation {
    fn drop(&mut self) {
        let _ = self.engine_handle.0.send(Command::Cancel(self.id));
    }
}

/// Advances the engine with the real clock. The engine computes its own times exactly, so a late wake-up costs no
/// capacity.
async fn run(mut engine: Engine, mut commands: mpsc::UnboundedReceiver<Command>) {
    let clock = RunClock::start();
    let mut streams: HashMap<u64, mpsc::UnboundedSender<Token>> = HashMap::new();
    let mut tokens = Vec::new();
    for id in 0.. {
        let command = tokio::select! {
            Some(command) = commands.recv() => Some(command),
            () = clock.sleep_until(engine.next_at()) => None,
        };
        let now = clock.now();
        engine.advance(now, &mut tokens);
        for token in tokens.drain(..) {
            let _ = streams.get(&token.request).map(|stream| stream.send(token));
            if token.last {
                streams.remove(&token.request);
            }
        }
        match command {
            Some(Command::Submit { turn, stream, answer }) => {
                let admitted = engine.submit(now, id, turn);
                streams.extend(admitted.is_ok().then_some((id, stream)));
                let _ = answer.send(admitted.map(|()| (id, now)));
            }
            Some(Command::Cancel(id)) if streams.remove(&id).is_some() => engine.cancel(now, id),
            Some(Command::Count(answer)) => drop(answer.send([engine.running(), engine.waiting()])),
            _ => {}
        }
    }
}
