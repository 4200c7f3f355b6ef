//! The supervisor: a second process of loadline, which runs one server and saves its output.
//!
//! It stops the server when its own input is closed. The system closes that input however loadline ends, so not even
//! `kill -9` of loadline leaves a server running.

use std::fs::File;
use std::io::{self, BufRead, BufReader, PipeReader, PipeWriter, Read, Seek, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use loadline_shared::plan::tune::ServerCommand;
use serde::{Deserialize, Serialize};

use crate::net::Secrets;
use crate::os::process_tree::{Force, ProcessTree};
use crate::os::signal;

/// The hidden subcommand that runs a supervisor.
pub const SUBCOMMAND: &str = "supervise";

const POLL: Duration = Duration::from_millis(50);
/// How long the command that starts a server gets to end, before the command that stops it is run.
const BEFORE_STOP_COMMAND: Duration = Duration::from_secs(1);
const STOP_COMMAND_TIMEOUT: Duration = Duration::from_secs(300);
/// How long the processes get to end after SIGTERM, and then after SIGKILL. A GPU's driver can hold a killed process.
const GRACE: Duration = Duration::from_secs(10);
const AFTER_KILL: Duration = Duration::from_secs(60);
/// How long the last output may take to arrive, once the processes have ended.
const LAST_OUTPUT: Duration = Duration::from_secs(1);
/// A longer line of output is cut. A log that reaches its limit begins again, so that it always has the latest lines.
const MAX_LINE_BYTES: u64 = 16 << 10;
const MAX_LOG_BYTES: u64 = 64 << 20;

/// What a supervisor is to do. It arrives on the input, since a command line would show the keys to other users.
#[derive(Serialize, Deserialize)]
pub struct Orders {
    pub serve: ServerCommand,
    pub stop: Option<ServerCommand>,
    /// The file for the output of both commands.
    pub log: PathBuf,
    /// The texts to keep out of the log.
    pub secrets: Vec<String>,
}

/// A line on the supervisor's output. Each text is a clause.
#[derive(Debug, Serialize, Deserialize)]
pub enum Message {
    /// The server could not be started, or has ended without being asked to.
    Ended(String),
    /// The server may not have been stopped.
    NotStopped(String),
}

/// Reads the orders from the first line of `input`, and carries them out. Returns once the server has been stopped.
pub fn supervise(mut input: impl BufRead + Send + 'static, mut output: impl Write) -> io::Result<()> {
    let is_over = Arc::new(AtomicBool::new(false));
    signal::set_at_any_interrupt(&is_over)?;
    let mut line = String::new();
    input.read_line(&mut line)?;
    let Orders { serve, stop, log, secrets } = serde_json::from_str(&line)?;
    let (log, secrets) = (File::create(log)?, Secrets::new(secrets.iter().map(String::as_str)));
    let (printed, printer) = io::pipe()?;
    let copier = thread::Builder::new().spawn(move || copy_to_log(printed, log, &secrets))?;
    let at_end_of_input = is_over.clone();
    thread::Builder::new().spawn(move || {
        let _ = io::copy(&mut input, &mut io::sink());
        at_end_of_input.store(true, Relaxed);
    })?;

    // From here on nothing may return early, and it is no error if loadline has stopped listening.
    let mut tell = |message: Message| drop(writeln!(output, "{}", serde_json::json!(message)));
    let mut tree = ProcessTree::new();
    match start(&mut tree, &serve, &printer) {
        Err(error) => tell(Message::Ended(error)),
        Ok(server) => {
            let mut ending = None;
            wait_until(Duration::MAX, || {
                ending = how_it_ended(&mut tree, server, stop.is_some());
                ending.is_some() || is_over.load(Relaxed)
            });
            ending.into_iter().map(Message::Ended).for_each(&mut tell);
            let problem = stop.and_then(|stop| run_stop_command(&mut tree, server, &stop, &printer).err());
            problem.into_iter().map(Message::NotStopped).for_each(&mut tell);
        }
    }
    let mut ends_by = |force: Force, patience: Duration| {
        wait_until(patience, || {
            tree.end(force);
            tree.is_empty()
        })
    };
    if !ends_by(Force::Terminate, GRACE) && !ends_by(Force::Kill, AFTER_KILL) {
        tell(Message::NotStopped("some processes of the server outlived SIGKILL".into()));
    }
    drop(printer);
    wait_until(LAST_OUTPUT, || copier.is_finished());
    Ok(())
}

/// Starts a command whose output goes to `printer`.
fn start(tree: &mut ProcessTree, command: &ServerCommand, printer: &PipeWriter) -> Result<usize, String> {
    let mut spawn = || {
        let mut process = Command::new(&command.program);
        process.args(&command.arguments).envs(command.environment.iter().cloned()).stdin(Stdio::null());
        tree.spawn(process.stdout(printer.try_clone()?).stderr(printer.try_clone()?))
    };
    spawn().map_err(|error: io::Error| format!("cannot run {}: {error}", command.program))
}

/// How the server has ended, if it has. A command that succeeds may have left the server running, here or elsewhere.
fn how_it_ended(tree: &mut ProcessTree, server: usize, has_stop_command: bool) -> Option<String> {
    let status = tree.status(server)?;
    match status.success() {
        false => Some(format!("the server ended with {}", status.to_string().replacen(':', "", 1))),
        true => (!has_stop_command && tree.is_empty()).then(|| {
            "the command ended with exit status 0. If it leaves a server running elsewhere, stop that one and give --stop".into()
        }),
    }
}

fn run_stop_command(
    tree: &mut ProcessTree,
    server: usize,
    stop: &ServerCommand,
    printer: &PipeWriter,
) -> Result<(), String> {
    // A command that is still starting the server could otherwise finish doing so after the stop.
    if tree.status(server).is_none() {
        tree.end(Force::Terminate);
        wait_until(BEFORE_STOP_COMMAND, || tree.status(server).is_some());
    }
    let stopper = start(tree, stop, printer)?;
    wait_until(STOP_COMMAND_TIMEOUT, || tree.status(stopper).is_some());
    match tree.status(stopper) {
        Some(status) if status.success() => Ok(()),
        Some(status) => {
            Err(format!("the --stop command ended with {}", status.to_string().replacen(':', "", 1)))
        }
        None => Err(format!("the --stop command did not end within {} s", STOP_COMMAND_TIMEOUT.as_secs())),
    }
}

/// Returns whether `condition` came to hold within `patience`.
pub(super) fn wait_until(patience: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let began = Instant::now();
    while !condition() {
        if began.elapsed() >= patience {
            return false;
        }
        thread::sleep(POLL);
    }
    true
}

/// Copies each line without the `secrets`. The pipe is read even if the disk is full, so that the server never blocks.
fn copy_to_log(printed: PipeReader, mut log: File, secrets: &Secrets) {
    let (mut printed, mut line) = (BufReader::new(printed), Vec::new());
    while printed.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line).is_ok_and(|length| length > 0) {
        if !line.ends_with(b"\n") {
            let _ = printed.skip_until(b'\n');
            line.push(b'\n');
        }
        if log.stream_position().is_ok_and(|length| length > MAX_LOG_BYTES) {
            let _ = log.set_len(0).and_then(|()| log.rewind());
        }
        let _ = log.write_all(secrets.blank(&String::from_utf8_lossy(&line)).as_bytes());
        line.clear();
    }
}
