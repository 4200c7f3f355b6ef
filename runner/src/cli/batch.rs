//! `loadline batch`.

use clap::Args;
use loadline_shared::base::units::Count;

use super::exit::Exit;
use super::flags::Flags;
use super::typed::ALL_STEPS;
use crate::error::Result;

const EXAMPLES: &str = "\
Examples:
  loadline batch old=localhost:8000 new=localhost:8001 --batch-size 1,4,16
  loadline batch vllm:Qwen/Qwen3-0.6B --engine-option vllm.max_num_seqs=16,64";

/// Compare the throughput of engines, by sending each the same batches of prompts
#[derive(Debug, Args)]
#[command(after_help = EXAMPLES, mut_arg(ALL_STEPS, |flag| flag.hide(true)))]
pub struct Batch {
    /// Each engine: a URL, transformers:MODEL, vllm:MODEL or minivllm:MODEL. The first is the baseline
    #[arg(value_name = "NAME=TARGET")]
    engines: Vec<String>,
    #[command(flatten)]
    flags: Flags,
}

impl Batch {
    pub fn execute(self) -> Result<Exit> {
        self.flags.execute(|plan| {
            if !self.engines.is_empty() {
                plan.engines = self.engines.iter().map(|engine| engine.parse()).collect::<Result<_, _>>()?;
                (plan.target.url, plan.target.other_replicas) = (None, Vec::new());
            }
            let load = &mut plan.load;
            (load.kind, load.rate, load.concurrency, load.pattern, load.trace) = Default::default();
            // This key makes the plan a batch, so that a plan without engines is told that it lacks them.
            load.repeats = Count::new(load.repeats());
            Ok(())
        })
    }
}
