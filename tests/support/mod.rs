//! What the tests share: a directory to run the binary in, scripted servers, and a browser.

pub mod browser;
pub mod fixture;
pub mod job;
pub mod mock;
pub mod ui;

use std::io::{BufRead, BufReader};
use std::panic::{self, AssertUnwindSafe};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

/// A temporary working directory for the binary. Most tests save their run to `run` in it.
pub struct TestDir(TempDir);

/// How a command ended, and what it printed.
#[derive(Clone)]
pub struct Outcome {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl TestDir {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// The binary with `arguments`, which are split at spaces, and with no key or proxy from the environment.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_loadline"));
        command
            .current_dir(self.0.path())
            .env_remove("LOADLINE_API_KEY")
            .env_remove("COLUMNS")
            .args(arguments.split_whitespace());
        for proxy in ["all_proxy", "http_proxy", "https_proxy", "no_proxy"] {
            command.env_remove(proxy).env_remove(proxy.to_uppercase());
        }
        command
    }

    pub fn run(&self, arguments: &str) -> Outcome {
        finish(&mut self.command(arguments))
    }

    /// Starts a command whose output is of no interest.
    pub fn start(&self, arguments: &str) -> Process {
        Process(self.command(arguments).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
    }

    /// Runs the binary under a shell's `ulimit`, such as `-n 48`.
    pub fn run_within(&self, limit: &str, arguments: &str) -> Outcome {
        let shell = ["sh", "-c", &format!("ulimit {limit} && exec \"$@\""), "sh"];
        finish(&mut wrapped(&shell, &self.command(arguments)))
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn write(&self, name: &str, text: &str) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), text).unwrap();
    }

    /// The bodies that a dry run against the simulated server prints.
    #[track_caller]
    pub fn bodies(&self, arguments: &str) -> Vec<Value> {
        json_lines(&self.run(&format!("run sim --dry-run {arguments}")).exits(0).stdout)
    }

    /// The records of the run in `run`.
    pub fn records(&self) -> Vec<Value> {
        json_lines(&self.read("run/requests.jsonl"))
    }

    /// The report of the run in `run`.
    pub fn report(&self) -> Value {
        serde_json::from_str(&self.read("run/report.json")).unwrap()
    }
}

/// A command that runs `inner` through another, such as `nohup`.
pub fn wrapped(outer: &[&str], inner: &Command) -> Command {
    let mut command = Command::new(outer[0]);
    command.args(&outer[1..]).arg(inner.get_program()).args(inner.get_args());
    for (name, value) in inner.get_envs() {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    command.current_dir(inner.get_current_dir().unwrap());
    command
}

/// Runs a command to its end.
pub fn finish(command: &mut Command) -> Outcome {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Outcome {
        status: output.status.code().unwrap(),
        stdout: text(output.stdout),
        stderr: text(output.stderr),
    }
}

impl Outcome {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, status, "{}\n{}", self.stdout, self.stderr);
        self
    }

    /// Checks that `text` is in the standard output or the standard error.
    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "no {text:?} in\n{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}

/// A process that is killed when the test ends.
pub struct Process(pub Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Process {
    /// Sends a signal, such as `-INT`.
    pub fn signal(&self, signal: &str) {
        assert!(Command::new("kill").args([signal, &self.0.id().to_string()]).status().unwrap().success());
    }

    /// Waits up to `seconds` for the process to end, and returns its exit status.
    #[track_caller]
    pub fn status_within(&mut self, seconds: u64) -> Option<i32> {
        wait_for(seconds, || self.0.try_wait().unwrap().is_some());
        self.0.wait().unwrap().code()
    }
}

pub fn warning_codes(report: &Value) -> Vec<&str> {
    report["warnings"].as_array().unwrap().iter().map(|warning| warning["code"].as_str().unwrap()).collect()
}

/// Starts `loadline sim`, and returns its URL.
pub fn sim(flags: &str) -> (Process, String) {
    let mut child = Command::new(env!("CARGO_BIN_EXE_loadline"));
    let mut child =
        Process(child.arg("sim").args(flags.split_whitespace()).stdout(Stdio::piped()).spawn().unwrap());
    let url = BufReader::new(child.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    (child, url)
}

/// Waits up to `seconds` for a condition to hold.
#[track_caller]
pub fn wait_for(seconds: u64, mut condition: impl FnMut() -> bool) {
    for _ in 0..seconds * 20 {
        if condition() {
            return;
        }
        std::thread::sleep(std::time::Duration::from_millis(50));
    }
    panic!("it did not happen within {seconds} s");
}

/// Runs a test that a stall of the machine can fail, and that cannot be played in virtual time. A fault in
/// loadline fails every attempt, and a stall only one.
pub fn retry_after_a_stall(test: impl Fn()) {
    const RETRIES: usize = 2;
    if (0..RETRIES).all(|_| panic::catch_unwind(AssertUnwindSafe(&test)).is_err()) {
        test();
    }
}

/// A port on loopback that nothing listens on.
pub fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}
