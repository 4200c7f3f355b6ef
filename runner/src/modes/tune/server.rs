//! The server of one candidate, as the tune sees it: it is started through a supervisor, and has gone once it is stopped.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::ops::Range;
use std::path::Path;
use std::process::{Child, Stdio};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use loadline_shared::base::text::harmless;
use loadline_shared::plan::Plan;

use super::supervisor::{Message, Orders, SUBCOMMAND};
use crate::error::{Error, Result};
use crate::net::{self, ServerInfo, models};
use crate::os::process_tree;
use crate::os::runtime::block_on;

/// The name of a supervisor's process. It lacks the word "loadline", so that `pkill -9 loadline` leaves it to clean up.
const SUPERVISOR_NAME: &str = "server-supervisor";
/// These ports lie below those that the system gives to outgoing connections, one of which could otherwise take the port
/// while the server loads its model.
const PORTS: Range<u16> = 20_000..30_000;
const PORT_TRIES: usize = 100;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
/// How much of the end of a log is kept with a failure.
const TAIL_LINES: usize = 20;
const TAIL_LINE_CHARS: usize = 400;
const TAIL_BYTES: u64 = 64 << 10;

/// A server that has been started.
pub struct ManagedServer {
    supervisor: Child,
    ending: Arc<OnceLock<String>>,
    /// Reads the supervisor's messages, and returns why the server may not have been stopped.
    listener: JoinHandle<Option<String>>,
}

/// What is known of a server once it has been stopped. Each text is a clause.
pub struct Stopped {
    /// How the server ended, if it did so by itself.
    pub ending: Option<String>,
    pub problem: Option<String>,
}

impl ManagedServer {
    pub fn start(orders: &Orders) -> Result<Self> {
        let start = || -> io::Result<Self> {
            let mut command = process_tree::this_program(SUPERVISOR_NAME)?;
            // With loadline's stderr, the supervisor would keep whoever reads that waiting after loadline has ended.
            command.arg(SUBCOMMAND).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
            let mut supervisor = process_tree::in_own_group(&mut command).spawn()?;
            let (input, output) =
                supervisor.stdin.as_mut().zip(supervisor.stdout.take()).expect("both are piped");
            writeln!(input, "{}", serde_json::to_string(orders)?)?;
            let ending = Arc::new(OnceLock::new());
            let heard = ending.clone();
            let listener =
                thread::Builder::new().name("supervisor".into()).spawn(move || listen(output, &heard))?;
            Ok(Self { supervisor, ending, listener })
        };
        start().map_err(Error::out_of_resources)
    }

    pub fn has_ended(&self) -> bool {
        self.ending.get().is_some() || self.listener.is_finished()
    }

    /// Stops the server, and waits until all its processes have ended.
    pub fn stop(mut self) -> Stopped {
        // Waiting closes the supervisor's input, which is its order to stop.
        let has_succeeded = self.supervisor.wait().is_ok_and(|status| status.success());
        let problem = self.listener.join().ok().flatten();
        let lost = (!has_succeeded)
            .then(|| "the process that supervises the server failed, or was killed".to_owned());
        Stopped { ending: self.ending.get().cloned().or(lost.clone()), problem: problem.or(lost) }
    }
}

fn listen(output: impl Read, ending: &OnceLock<String>) -> Option<String> {
    let mut problem = None;
    for line in BufReader::new(output).lines().map_while(io::Result::ok) {
        match serde_json::from_str(&line) {
            Ok(Message::Ended(how)) => drop(ending.set(how)),
            Ok(Message::NotStopped(why)) => problem = Some(why),
            Err(_) => {}
        }
    }
    problem
}

/// A port on loopback that nothing uses.
pub fn free_port() -> Result<u16> {
    let mut tries = (0..PORT_TRIES).map(|_| rand::random_range(PORTS));
    tries.find(|&port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok()).ok_or_else(|| {
        let cause = format!("no port from {} to {} is free", PORTS.start, PORTS.end - 1);
        Error::could_not_measure(cause, "Check that this machine lets programs listen on loopback")
    })
}

/// How much of a server there is at a URL.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Presence {
    Nothing,
    /// Something accepts connections, such as a gateway with no server behind it.
    OpenPort,
    /// A server lists its models.
    Server,
}

impl Presence {
    pub fn at(plan: &Plan, api_key: Option<&str>) -> Self {
        let Some(endpoint) = plan.target.endpoint() else { return Self::Nothing };
        let lists_models = block_on(async {
            let server = net::Server::new(plan, endpoint, api_key).await;
            let Ok(server) = server else { return Ok(false) };
            Ok(models::list(&server, &mut ServerInfo::default()).await.is_ok())
        });
        if lists_models.unwrap_or(false) {
            return Self::Server;
        }
        let addresses = endpoint.models_url().socket_addrs(|| None).unwrap_or_default();
        let is_open =
            addresses.iter().any(|address| TcpStream::connect_timeout(address, CONNECT_TIMEOUT).is_ok());
        if is_open { Self::OpenPort } else { Self::Nothing }
    }
}

/// The last lines of a server's log, without the colours and other escapes of a terminal.
pub fn last_lines(log: &Path) -> Vec<String> {
    let mut bytes = Vec::new();
    let _ = File::open(log).and_then(|mut file| {
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
        file.read_to_end(&mut bytes)
    });
    let text = String::from_utf8_lossy(&bytes);
    let text = console::strip_ansi_codes(&text).replace('\t', "    ");
    let lines: Vec<&str> = text.split(['\n', '\r']).filter(|line| !line.trim().is_empty()).collect();
    let last = &lines[lines.len().saturating_sub(TAIL_LINES)..];
    last.iter().map(|line| harmless(&line.chars().take(TAIL_LINE_CHARS).collect::<String>())).collect()
}
