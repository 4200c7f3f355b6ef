//! What the steps of a run show together: the SLO load, overload, the bottleneck and warnings.

pub(crate) mod batch;
pub mod diagnosis;
mod imported;
pub mod overload;
mod slice;
pub mod slo_load;
mod split;
mod standing;
mod step;
mod task;
pub mod warning;
mod worksheet;

pub use self::batch::BatchRow;
pub(crate) use self::batch::steps_like;
pub use self::slice::cache_hit_rate;
pub use self::slice::{Cut, Latencies, Slice};
pub use self::split::Split;
pub use self::standing::Standing;
pub use self::step::{Figures, StepReport};
pub use self::task::{Health, TaskReport};
pub use self::worksheet::{BudgetRow, StageStanding, percentile_of};
