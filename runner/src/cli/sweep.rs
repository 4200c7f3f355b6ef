use clap::Args;
use loadline_shared::plan::{By, Effort, LoadKind, Peak};
use loadline_shared::units::{Share, Span};

use super::flags::{Flags, Target, set};
use crate::exit::{Exit, Result};

/// Find a server's capacity, and the highest load that meets your objectives
#[derive(Debug, Args)]
#[command(mut_arg("python", |flag| flag.hide(true)))]
pub struct Sweep {
    #[command(flatten)]
    target: Target,
    /// Loads to measure up to capacity; 0 leaves them out [default: 8]
    #[arg(long, value_name = "N")]
    steps: Option<u32>,
    /// What the steps vary, and so the unit of the SLO load: rate or concurrency [default: rate]
    #[arg(long, value_name = "LOAD")]
    by: Option<By>,
    /// How capacity is found: hold, ramp or fixed [default: hold]
    #[arg(long, value_name = "METHOD")]
    peak: Option<Peak>,
    /// quick, normal or thorough [default: normal, or quick on sim]
    #[arg(long, value_name = "LEVEL")]
    effort: Option<Effort>,
    /// How often the ramp doubles its rate [default: 4 latencies, and at least 2s]
    #[arg(long, value_name = "TIME")]
    doubling: Option<Span>,
    /// How far completions must fall short to end --peak ramp [default: 25%]
    #[arg(long, value_name = "SHARE")]
    shortfall: Option<Share>,
    #[command(flatten)]
    flags: Flags,
}

impl Sweep {
    pub fn execute(self) -> Result<Exit> {
        self.flags.execute(|plan| {
            plan.forget_batch();
            let load = &mut plan.load;
            (load.kind, load.rate, load.concurrency, load.speed) = (Some(LoadKind::Sweep), None, None, None);
            load.pattern = None;
            set(&mut load.steps, self.steps);
            set(&mut load.by, self.by);
            set(&mut load.peak, self.peak);
            set(&mut load.effort, self.effort);
            set(&mut load.doubling, self.doubling);
            set(&mut load.shortfall, self.shortfall);
            self.target.apply(plan)
        })
    }
}
