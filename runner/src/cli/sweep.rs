//! `loadline sweep`.

use clap::Args;

use super::exit::Exit;
use super::flags::Flags;
use super::planning::Target;
use crate::error::Result;

const EXAMPLES: &str = "\
Examples:
  loadline sweep sim --slo ttft=450ms,tpot=40ms
  loadline sweep localhost:8000 --input-tokens 512 --output-tokens 64..256 --max-time 10m
  loadline sweep localhost:8000 --slo ttft=450ms,tpot=40ms --demand 300 --gpus 4 --cost-per-hour 12
  loadline sweep localhost:8000 --data prompts.jsonl --turns 4 --think 2s";

/// Find a server's capacity, and the highest load that meets your latency objectives
///
/// A sweep raises the load until the server is saturated. Use it only on a server that you may overload.
#[derive(Debug, Args)]
#[command(after_help = EXAMPLES, mut_arg("python", |flag| flag.hide(true)))]
pub struct Sweep {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    flags: Flags,
}

impl Sweep {
    pub fn execute(self) -> Result<Exit> {
        self.flags.execute(|plan| {
            plan.make_sweep();
            self.target.apply(plan)
        })
    }
}
