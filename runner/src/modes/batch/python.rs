//! The Python process of an in-process engine. It reads and writes one JSON value on each line.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use loadline_shared::base::text::excerpt;
use loadline_shared::plan::Library;
use loadline_view::protocol::KEY_VARIABLE;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tempfile::TempDir;

use crate::error::{Error, Result};
use crate::store::ENGINE_LOG;

const MAX_QUOTED_CHARS: usize = 200;
const DRIVER: &str = include_str!("driver.py");
/// The driver is saved as a file, because the workers of vLLM and miniVLLM import the main module again.
const DRIVER_FILE: &str = "loadline_driver.py";
/// How long to wait for the process before killing it. The driver ends itself sooner, and a folder without a tick for
/// 10 s would look like that of a killed run.
const EXIT_TIMEOUT: Duration = Duration::from_secs(7);

/// A Python interpreter that has an engine's packages.
pub struct Python {
    program: PathBuf,
    folder: TempDir,
}

/// A running driver. Dropping it ends the process and all its children.
pub struct Process {
    child: Child,
    lines: mpsc::Receiver<(Instant, String)>,
    _python: Python,
}

impl Python {
    /// Checks that `program` has the library's packages. They are not imported, because that is slow.
    pub fn with(library: Library, program: Option<&PathBuf>) -> Result<Self> {
        let folder = tempfile::tempdir().map_err(Error::out_of_resources)?;
        std::fs::write(folder.path().join(DRIVER_FILE), DRIVER).map_err(Error::out_of_resources)?;
        let python = Self { program: program.cloned().unwrap_or("python3".into()), folder };
        let name = python.program.display();
        let unusable = |reason: String| {
            Error::could_not_measure(
                format!("cannot run {name}: {reason}"),
                "Name a Python 3.10 or newer that has the engine, with --python",
            )
        };
        let output = python
            .command()
            .arg(library.to_string())
            .output()
            .map_err(|error| unusable(error.to_string()))?;
        let missing: Vec<String> = serde_json::from_slice(&output.stdout).map_err(|_| {
            let stderr = String::from_utf8_lossy(&output.stderr);
            unusable(excerpt(
                stderr.lines().last().unwrap_or("it does not answer as Python does"),
                MAX_QUOTED_CHARS,
            ))
        })?;
        if missing.is_empty() {
            return Ok(python);
        }
        let install = match library {
            Library::Transformers => "Install it with `pip install transformers torch`",
            Library::Vllm => "Install it with `pip install vllm`",
            Library::Minivllm => {
                "Check out commit ee950af of github.com/KevinWu8192/MinivLLM-Fixed, and install it in Python 3.11 \
                 with `pip install -e . --ignore-requires-python`"
            }
        };
        let remedy = format!("{install}, or name a Python that has it with --python");
        Err(Error::could_not_measure(format!("{name} has no package {}", missing.join(" or ")), &remedy))
    }

    fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.arg(self.folder.path().join(DRIVER_FILE)).env_remove(KEY_VARIABLE);
        command
    }

    /// Starts the driver. Whatever the engine prints is appended to a log in `run_folder`.
    pub fn spawn(self, run_folder: &Path) -> io::Result<Process> {
        let log = File::options().create(true).append(true).open(run_folder.join(ENGINE_LOG))?;
        let mut command = self.command();
        // In its own process group the driver gets no Ctrl-C, and can end all its workers with one signal.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log).spawn()?;
        let (output, (sender, lines)) = (child.stdout.take().expect("it is piped"), mpsc::channel());
        let process = Process { child, lines, _python: self };
        let read = move || {
            BufReader::new(output)
                .lines()
                .map_while(io::Result::ok)
                .try_for_each(|line| sender.send((Instant::now(), line)))
        };
        std::thread::Builder::new().name("engine".into()).spawn(read)?;
        Ok(process)
    }
}

impl Process {
    /// Sends one message. If the process has ended, [`answer`](Self::answer) reports that.
    pub fn ask(&mut self, message: &Value) {
        if let Some(input) = &mut self.child.stdin {
            let _ = input.write_all(format!("{message}\n").as_bytes());
        }
    }

    /// The next message and its arrival time, or `None` if there is none yet. It is an error if the process has ended
    /// or has sent an invalid message.
    pub fn answer<T: DeserializeOwned>(&mut self) -> Option<Result<(Instant, T), String>> {
        let ended = self.child.try_wait().ok().flatten();
        // The last message of a process that has ended may still be in the pipe.
        let timeout = if ended.is_some() { Duration::from_millis(200) } else { Duration::ZERO };
        Some(match self.lines.recv_timeout(timeout) {
            Ok((at, line)) => serde_json::from_str(&line).map(|answer| (at, answer)).map_err(|_| {
                format!(
                    "its Python said something else than the driver does: {}",
                    excerpt(&line, MAX_QUOTED_CHARS)
                )
            }),
            Err(_) => Err(format!("its Python process ended ({})", ended?)),
        })
    }
}

impl Drop for Process {
    /// Waits for the process to end, so that the next engine finds the GPU's memory free.
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        let began = Instant::now();
        while self.child.try_wait().is_ok_and(|ended| ended.is_none()) && began.elapsed() < EXIT_TIMEOUT {
            std::thread::sleep(Duration::from_millis(20));
        }
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
