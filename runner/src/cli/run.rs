//! `loadline run`.

use clap::Args;
use loadline_shared::plan::PlanFile;

use super::exit::Exit;
use super::flags::Flags;
use super::planning::Target;
use super::typed::Typed;
use crate::error::Result;

const EXAMPLES: &str = "\
Examples:
  loadline run localhost:8000 --rate 5,10 --slo e2el.p95=10s
  loadline run localhost:8000 --concurrency 1,8 --requests 200
  loadline run localhost:8000 --pattern 20:10s,200:5s,20:30s --slo ttft=1s
  loadline run --plan results/RUN/plan.toml";

/// Measure at a load that you choose: fixed rates, concurrent users, a burst, a trace or a saved plan
#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub struct Run {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    flags: Flags,
}

impl Run {
    pub fn execute(self) -> Result<Exit> {
        self.flags.execute(|plan| {
            clear_replaced_load(plan, &self.flags.typed);
            self.target.apply(plan)
        })
    }
}

/// Unsets the plan's load if a flag gives another. Without such a flag, the plan runs as it is.
fn clear_replaced_load(plan: &mut PlanFile, typed: &Typed) {
    let lists_loads = ["rate", "concurrency", "pattern"].into_iter().any(|flag| typed.has(flag));
    if lists_loads || typed.has("trace") {
        plan.clear_batch();
    }
    let load = &mut plan.load;
    // Users take their sessions from a trace if that is how the plan had them.
    if lists_loads && !(typed.has("concurrency") && load.concurrency.is_some()) {
        (load.trace, load.speed) = (None, None);
    }
    if lists_loads || typed.has("trace") || typed.has("speed") {
        (load.kind, load.rate, load.concurrency, load.pattern) = (None, None, None, None);
    }
}
