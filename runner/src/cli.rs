//! The command line. There is one module for each subcommand.

mod batch;
mod compare;
mod completions;
mod exit;
mod flags;
mod import;
mod kubernetes;
mod measure;
mod mistakes;
mod planning;
mod predict;
mod report;
mod run;
mod schema;
mod serving;
mod sim;
mod supervise;
mod sweep;
mod tune;
mod typed;
mod ui;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use self::exit::Exit;
use crate::error::Result;
use crate::modes::tune::supervisor;
use crate::os::{kernel, signal};
use crate::terminal;

const EXAMPLES: &str = "\
Examples:
  loadline                     opens the app in a browser
  loadline sweep sim --slo ttft=450ms,tpot=40ms
  loadline sweep localhost:8000 --input-tokens 512 --output-tokens 64..256
  loadline run localhost:8000 --rate 5,10 --slo e2el.p95=10s
  loadline sweep localhost:8000 --data prompts.jsonl --turns 4 --think 2s
  loadline batch a=localhost:8000 b=vllm:Qwen/Qwen3-0.6B --batch-size 1,4,16
  loadline tune --serve 'vllm serve MODEL --port {port} --max-num-seqs {seqs}' --vary seqs=64,256 --slo ttft=1s
  loadline predict results/RUN --input-scale 2 --demand 300
  loadline compare results/OLD results/NEW --max-regression 5%
  srun -N8 loadline sweep gpu-07:8000 --distributed

Exit status: 0 success, 1 could not measure, 2 bad input, 3 objectives missed or a regression found, 130 interrupted.";

/// Measures how much load an LLM server takes, and how much of that load meets your latency objectives (SLO).
#[derive(Debug, Parser)]
#[command(version, after_help = EXAMPLES, args_conflicts_with_subcommands = true)]
pub struct Cli {
    #[command(subcommand)]
    verb: Option<Verb>,
    #[command(flatten)]
    ui: ui::Ui,
}

#[derive(Debug, Subcommand)]
enum Verb {
    /// Open the app in a browser: set up runs, watch them and share them (the default)
    #[command(after_help = ui::EXAMPLES)]
    Ui(ui::Ui),
    Sweep(sweep::Sweep),
    Run(run::Run),
    Tune(tune::Tune),
    Batch(batch::Batch),
    Report(report::Report),
    Predict(predict::Predict),
    Compare(compare::Compare),
    Import(import::Import),
    Sim(sim::Sim),
    Kubernetes(kubernetes::Kubernetes),
    Schema(schema::Schema),
    Completions(completions::Completions),
    #[command(name = supervisor::SUBCOMMAND, hide = true)]
    Supervise,
}

/// Runs the command that the process was given, prints any error, and returns the exit status.
pub fn main() -> ExitCode {
    let cli = Cli::try_parse().unwrap_or_else(|error| mistakes::explained(error).exit());
    let exit = cli.execute().unwrap_or_else(|error| {
        terminal::error(&error);
        error.category.into()
    });
    ExitCode::from(exit as u8)
}

impl Cli {
    fn execute(self) -> Result<Exit> {
        kernel::make_room_for_sockets();
        signal::survive_size_limit();
        match self.verb.unwrap_or(Verb::Ui(self.ui)) {
            Verb::Sweep(sweep) => sweep.execute(),
            Verb::Run(run) => run.execute(),
            Verb::Tune(tune) => tune.execute(),
            Verb::Supervise => supervise::execute(),
            Verb::Batch(batch) => batch.execute(),
            Verb::Report(report) => report.execute(),
            Verb::Predict(predict) => predict.execute(),
            Verb::Compare(compare) => compare.execute(),
            Verb::Import(import) => import.execute(),
            Verb::Sim(sim) => sim.execute(),
            Verb::Kubernetes(kubernetes) => kubernetes.execute(),
            Verb::Schema(schema) => schema.execute(),
            Verb::Completions(completions) => completions.execute(),
            Verb::Ui(ui) => ui.execute(),
        }
    }
}
