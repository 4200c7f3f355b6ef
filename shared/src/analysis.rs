//! What the steps of a run show together: the SLO load, overload, the bottleneck and warnings.
//!
//! Everything here is a value. `loadline_view` puts it into words.

mod abandonment;
pub(crate) mod batch;
mod budget_row;
mod cache_loss;
pub mod diagnosis;
mod figures;
pub mod model_report;
pub mod overload;
mod quality;
pub mod replicas;
mod sessions;
mod slice;
pub mod slo_load;
pub mod speculation;
mod split;
mod standing;
mod step;
mod steps;
mod task;
mod throughput;
pub(crate) mod token_cost;
pub mod warning;
pub(crate) mod worksheet;

pub use self::abandonment::{Abandonment, AbandonmentSource};
pub use self::batch::BatchRow;
pub use self::budget_row::BudgetRow;
pub use self::cache_loss::{CacheLoss, CacheLossCause};
pub use self::figures::{Figures, tokens_per_second};
use self::model_report::ModelReport;
use self::overload::{Burst, Outage};
pub use self::quality::{DepthRange, RunQuality};
pub use self::sessions::SessionFigures;
pub(crate) use self::sessions::session_times;
pub use self::slice::{Latencies, Slice, SliceBy, best_cache_hit_rate, cache_hit_rate};
use self::slo_load::SloLoad;
pub use self::speculation::{Speculation, SpeculationSource};
pub use self::split::Split;
pub use self::standing::Standing;
pub use self::step::{StepCost, StepReport};
pub use self::steps::Steps;
pub use self::task::{Health, TaskReport};
pub use self::throughput::Throughput;
pub use self::worksheet::{StageStanding, percentile_of};
use crate::plan::budget::Budgets;
use crate::plan::slo::Objectives;

/// The judged steps of a run and the results that span them, borrowed from its report.
/// The diagnosis, the warnings and the standing of each objective follow from these.
#[derive(Debug, Clone, Copy)]
pub struct Analysis<'a> {
    pub(crate) is_sweep: bool,
    pub(crate) objectives: &'a Objectives,
    pub(crate) budgets: &'a Budgets,
    pub(crate) steps: &'a Steps,
    pub(crate) slo_load: Option<&'a SloLoad>,
    pub(crate) model: Option<&'a ModelReport>,
    pub(crate) outages: &'a [Outage],
    pub(crate) burst: Option<Burst>,
    pub(crate) stages: &'a [StageStanding],
    pub(crate) batch: &'a [BatchRow],
    pub(crate) tasks: &'a [TaskReport],
}
