//! The tasks of a job, started with the variables that an engine would set.

use std::fs::File;
use std::process::Command;

use super::{Outcome, Process, TestDir, free_port};

pub const SECRET: &str = "sesame-opens-the-cluster";

pub struct Job<'a> {
    pub dir: &'a TestDir,
    pub port: u16,
    count: usize,
    arguments: String,
}

impl<'a> Job<'a> {
    /// A job of `count` tasks, whose run is saved to `run`.
    pub fn new(dir: &'a TestDir, count: usize, arguments: &str) -> Self {
        Self {
            dir,
            port: free_port(),
            count,
            arguments: format!("{arguments} --distributed --threads 1 --out run"),
        }
    }

    pub fn command(&self, rank: usize) -> Command {
        let mut command = self.dir.command(&self.arguments);
        command.env("SLURM_PROCID", rank.to_string()).env("SLURM_NTASKS", self.count.to_string());
        command.env("MASTER_ADDR", "127.0.0.1").env("MASTER_PORT", self.port.to_string());
        command.env("SLURMD_NODENAME", "node").env("LOADLINE_CLUSTER_SECRET", SECRET);
        command
    }

    pub fn spawn(&self, rank: usize, command: &mut Command) -> Process {
        let file = |kind: &str| File::create(self.dir.path(&format!("{rank}.{kind}"))).unwrap();
        Process(command.stdout(file("out")).stderr(file("err")).spawn().unwrap())
    }

    /// Starts every task, after `change` has adjusted its command.
    pub fn start_with(&self, change: impl Fn(usize, &mut Command)) -> Vec<Process> {
        let start = |rank: usize| {
            let mut command = self.command(rank);
            change(rank, &mut command);
            self.spawn(rank, &mut command)
        };
        (0..self.count).map(start).collect()
    }

    pub fn start(&self) -> Vec<Process> {
        self.start_with(|_, _| {})
    }

    #[track_caller]
    pub fn outcome(&self, rank: usize, task: &mut Process) -> Outcome {
        let status = task.status_within(120).unwrap_or(-1);
        let read = |kind: &str| self.dir.read(&format!("{rank}.{kind}"));
        Outcome { status, stdout: read("out"), stderr: read("err") }
    }

    /// Waits for all tasks, checks that the others succeeded quietly, and returns the outcome of rank 0.
    #[track_caller]
    pub fn finish(&self, mut tasks: Vec<Process>) -> Outcome {
        let first = self.outcome(0, &mut tasks[0]);
        for (rank, task) in tasks.iter_mut().enumerate().skip(1) {
            let other = self.outcome(rank, task);
            assert!(other.status == 0 && other.stdout.is_empty(), "{}\n{}", first.stderr, other.stderr);
        }
        first
    }
}
