//! `loadline import`: turns another tool's results into a run folder.

use std::path::PathBuf;

use clap::Args;
use loadline_shared::plan::ChosenSlo;

use super::exit::Exit;
use crate::error::Result;
use crate::modes::import;
use crate::store::Place;
use crate::terminal::{self, Layout};

const EXAMPLES: &str = "\
Examples:
  loadline import result.json --out old
  loadline import profile_export.jsonl profile_export_aiperf.json --slo ttft=450ms";

/// Turn a result of vLLM's bench, GuideLLM or AIPerf into a run folder
#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub struct Import {
    /// The tool's JSON result. Several files become the steps of one run. For AIPerf, give both of its files
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// A new or empty folder for the run [default: a new one under results/]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Latency objectives to save with it, such as ttft=450ms,tpot=40ms
    #[arg(long, value_name = "OBJECTIVES")]
    slo: Option<ChosenSlo>,
    /// A label to save with the run, such as tp=4; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    label: Vec<String>,
    /// Print the report as JSON, and nothing else on stdout
    #[arg(long)]
    json: bool,
}

impl Import {
    /// The exit status is 0 once the folder is written, whatever the verdicts are.
    pub fn execute(self) -> Result<Exit> {
        let slo = self.slo.unwrap_or_default();
        let (folder, report) = import::import(&self.files, &Place::new(self.out), &slo, &self.label)?;
        terminal::show(&report, &folder, true, Layout { as_json: self.json, ..Layout::default() })?;
        Ok(Exit::Done)
    }
}
