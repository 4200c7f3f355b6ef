use clap::Args;
use loadline_shared::base::text::List;
use loadline_shared::base::units::{Count, Rate, Speed};
use loadline_shared::plan::pattern::Pattern;

use super::exit::Exit;
use super::flags::{Flags, Target, set};
use super::typed::Typed;
use crate::error::Result;

const EXAMPLES: &str = "\
Examples:
  loadline run localhost:8000 --rate 5,10 --slo e2el.p95=10s
  loadline run localhost:8000 --concurrency 1,8 --requests 200
  loadline run localhost:8000 --pattern 20:10s,200:5s,20:30s --slo ttft=1s
  loadline run --plan results/RUN/plan.toml";

/// Measure at rates or concurrencies that you choose, play a burst, replay a trace, or repeat a plan
#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub struct Run {
    #[command(flatten)]
    typed: Typed,
    #[command(flatten)]
    target: Target,
    /// Requests a second, a step for each: 5,10; inf sends --requests at once
    #[arg(long, value_name = "RATES", help_heading = "Load", conflicts_with_all = ["concurrency", "pattern", "trace"])]
    rate: Option<List<Rate>>,
    /// Users who each send again when their reply ends, a step for each: 1,8
    #[arg(long, value_name = "COUNTS", help_heading = "Load", conflicts_with_all = ["pattern", "trace"])]
    concurrency: Option<List<Count>>,
    /// Rates that follow each other without a drain, to time the recovery from a burst: 20:10s,200:5s,20:30s
    #[arg(long, value_name = "RATE:TIME,...", help_heading = "Load", conflicts_with = "trace")]
    pattern: Option<Pattern>,
    /// How many times faster than recorded --trace is replayed, a step for each: 1,2,4 [default: 1]
    #[arg(long, value_name = "FACTORS", help_heading = "Load")]
    speed: Option<List<Speed>>,
    #[command(flatten)]
    flags: Flags,
}

impl Run {
    pub fn execute(self) -> Result<Exit> {
        let has_trace = self.flags.has_trace();
        self.flags.execute(&self.typed, |plan| {
            let is_listed = self.rate.is_some() || self.concurrency.is_some() || self.pattern.is_some();
            if is_listed || has_trace {
                plan.forget_batch();
            }
            let load = &mut plan.load;
            if self.pattern.is_some() {
                (load.duration, load.requests) = (None, None);
            }
            if is_listed {
                (load.trace, load.speed) = (None, None);
            }
            if is_listed || has_trace || self.speed.is_some() {
                (load.kind, load.rate, load.concurrency) = (None, self.rate, self.concurrency);
                load.pattern = self.pattern;
            }
            set(&mut load.speed, self.speed);
            self.target.apply(plan)
        })
    }
}
