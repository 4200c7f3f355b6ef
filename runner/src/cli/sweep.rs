use clap::Args;
use loadline_shared::base::text::whole;
use loadline_shared::base::units::{Share, Span};
use loadline_shared::plan::{By, Effort, LoadKind, Peak};

use super::exit::Exit;
use super::flags::{Flags, Target, set};
use super::typed::Typed;
use crate::error::Result;

const EXAMPLES: &str = "\
Examples:
  loadline sweep sim --slo ttft=450ms,tpot=40ms
  loadline sweep localhost:8000 --input-tokens 512 --output-tokens 64..256 --max-time 10m
  loadline sweep localhost:8000 --slo ttft=450ms,tpot=40ms --demand 300 --gpus 4 --cost-per-hour 12
  loadline sweep localhost:8000 --data prompts.jsonl --turns 4 --think 2s";

/// Find a server's capacity, and the highest load that meets your objectives
#[derive(Debug, Args)]
#[command(after_help = EXAMPLES, mut_arg("python", |flag| flag.hide(true)))]
pub struct Sweep {
    #[command(flatten)]
    typed: Typed,
    #[command(flatten)]
    target: Target,
    /// Loads to measure up to capacity; 0 leaves them out [default: 8]
    #[arg(long, value_name = "N", help_heading = "Search", value_parser = whole::<u32>)]
    steps: Option<u32>,
    /// What the steps vary, and so the unit of the SLO load: rate or concurrency [default: rate]
    #[arg(long, value_name = "LOAD", help_heading = "Search")]
    by: Option<By>,
    /// How capacity is found: hold, ramp or fixed [default: hold]
    #[arg(long, value_name = "METHOD", help_heading = "Search")]
    peak: Option<Peak>,
    /// quick, normal or thorough [default: normal, or quick on sim]
    #[arg(long, value_name = "LEVEL", help_heading = "Search")]
    effort: Option<Effort>,
    /// How often the ramp doubles its rate [default: 4 latencies, and at least 2s]
    #[arg(long, value_name = "TIME", help_heading = "Search")]
    doubling: Option<Span>,
    /// How far completions must fall short to end --peak ramp [default: 25%]
    #[arg(long, value_name = "PERCENT", help_heading = "Search")]
    shortfall: Option<Share>,
    #[command(flatten)]
    flags: Flags,
}

impl Sweep {
    pub fn execute(self) -> Result<Exit> {
        self.flags.execute(&self.typed, |plan| {
            plan.forget_batch();
            let load = &mut plan.load;
            (load.kind, load.rate, load.concurrency, load.speed) = (Some(LoadKind::Sweep), None, None, None);
            load.pattern = None;
            set(&mut load.steps, self.steps);
            set(&mut load.by, self.by);
            set(&mut load.peak, self.peak);
            set(&mut load.effort, self.effort);
            plan.inferred.effort.take_if(|_| self.effort.is_some());
            set(&mut load.doubling, self.doubling);
            set(&mut load.shortfall, self.shortfall);
            self.target.apply(plan)
        })
    }
}
