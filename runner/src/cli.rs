//! The command line: a file a verb.

mod flags;
mod report;
mod run;
mod sim;
mod sizing;
mod sweep;
mod ui;

use clap::{Parser, Subcommand};

use crate::descriptors;
use crate::exit::{Exit, Result};

const EXAMPLES: &str = "\
Examples:
  loadline                     opens the app in a browser
  loadline sweep sim --slo ttft=450ms,tpot=40ms
  loadline sweep localhost:8000 --input-tokens 512 --output-tokens 64..256
  loadline run localhost:8000 --rate 5,10 --slo e2el.p95=10s

Exit status: 0 done, 1 could not measure, 2 bad input, 3 objectives missed, 130 interrupted.";

/// Measures how much load an LLM server takes, and how much of it meets your latency objectives.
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
    Ui(ui::Ui),
    Sweep(sweep::Sweep),
    Run(run::Run),
    Report(report::Report),
    Sim(sim::Sim),
}

impl Cli {
    pub fn execute(self) -> Result<Exit> {
        descriptors::make_room();
        match self.verb {
            Some(Verb::Sweep(sweep)) => sweep.execute(),
            Some(Verb::Run(run)) => run.execute(),
            Some(Verb::Report(report)) => report.execute(),
            Some(Verb::Sim(sim)) => sim.execute(),
            Some(Verb::Ui(ui)) => ui.execute(),
            None => self.ui.execute(),
        }
    }
}
