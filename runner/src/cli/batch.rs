use clap::{Arg, Args};
use loadline_shared::base::text::List;
use loadline_shared::base::units::Count;
use loadline_shared::plan::Plan;

use super::exit::Exit;
use super::flags::{Flags, set};
use super::typed::Typed;
use crate::error::Result;

/// The shared flags that a batch refuses.
const UNUSED: &str = "slo budget budget_note trace turns think arrival duration requests warmup max_rate retries \
    backoff no_retry_jitter metrics_url no_metrics gpus cost_per_hour demand distributed join_timeout";

const EXAMPLES: &str = "\
Examples:
  loadline batch old=localhost:8000 new=localhost:8001 --batch-size 1,4,16
  loadline batch vllm:Qwen/Qwen3-0.6B --engine-option vllm.max_num_seqs=16,64";

/// Compare engines by throughput: the same prompts at once, to each in turn
#[derive(Debug, Args)]
#[command(after_help = EXAMPLES, mut_args(hide_unused))]
pub struct Batch {
    #[command(flatten)]
    typed: Typed,
    /// Each engine: a URL, transformers:MODEL, vllm:MODEL or minivllm:MODEL. Ratios are to the first
    #[arg(value_name = "NAME=TARGET")]
    engines: Vec<String>,
    /// Prompts that are sent at once [default: 1,4,16]
    #[arg(long, value_name = "SIZES", help_heading = "Batches")]
    batch_size: Option<List<Count>>,
    /// How often each batch is measured, after one warm-up [default: 3]
    #[arg(long, value_name = "N", help_heading = "Batches")]
    repeats: Option<Count>,
    /// An engine's own setting, measured at each value: vllm.max_num_seqs=16,64; may be repeated
    #[arg(long, value_name = "NAME.KEY=VALUES", help_heading = "Batches")]
    engine_option: Vec<String>,
    #[command(flatten)]
    flags: Flags,
}

fn hide_unused(flag: Arg) -> Arg {
    let is_unused = UNUSED.split_whitespace().any(|id| flag.get_id() == id);
    flag.hide(is_unused)
}

impl Batch {
    pub fn execute(self) -> Result<Exit> {
        self.flags.execute(&self.typed, |plan: &mut Plan| {
            if !self.engines.is_empty() {
                plan.engines = self
                    .engines
                    .iter()
                    .map(|engine| engine.parse())
                    .collect::<std::result::Result<_, _>>()?;
                plan.target.url = None;
            }
            let load = &mut plan.load;
            (load.kind, load.rate, load.concurrency, load.pattern, load.trace) = Default::default();
            set(&mut load.batch_size, self.batch_size);
            set(&mut load.repeats, self.repeats);
            // With that set, a plan without engines is told that it lacks them.
            plan.load.repeats = Count::new(plan.load.repeats());
            Ok(self.engine_option.iter().try_for_each(|option| plan.add_engine_option(option))?)
        })
    }
}
