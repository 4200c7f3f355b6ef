//! What a report says of the run itself: its target, its settings and its engines.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::format::date;
use crate::base::units::Count;
use crate::log::batch::EngineState;
use crate::log::import::Source;
use crate::log::record::Clock;
use crate::log::workload_info::Lengths;
use crate::plan::arrival::Arrival;
use crate::plan::budget::Budgets;
use crate::plan::endpoint::Address;
use crate::plan::slo::Objectives;
use crate::plan::{Cost, Text, Variant};
use crate::summary::Summary;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Meta {
    /// Of the loadline that made the run.
    pub version: String,
    pub started_at: String,
    pub target: Option<Address>,
    pub model: Option<String>,
    /// What the server says it is.
    pub server: Option<String>,
    pub labels: BTreeMap<String, Text>,
    /// The clock that timed most replies.
    pub clock: Option<Clock>,
    pub sweep: bool,
    pub streamed: bool,
    pub arrival: Arrival,
    /// The objectives of each class that has any.
    pub slo: Objectives,
    pub budget: Budgets,
    pub cost: Cost,
    pub max_total_tokens: Option<Count>,
    pub lengths: Lengths,
    /// Whether prompts began alike on purpose, so that a cache had something to find.
    pub shares_prompts: bool,
    /// Of a batch.
    pub engines: Vec<EngineReport>,
    pub imported: Option<Source>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct EngineReport {
    #[serde(flatten)]
    pub variant: Variant,
    #[serde(flatten)]
    pub state: EngineState,
}

impl Meta {
    /// The facts of a run, with the objectives, budgets and cost that it ran with.
    pub(super) fn new(summary: &Summary) -> Self {
        let setup = summary.setup.clone();
        let engine = |(index, variant): (usize, Variant)| EngineReport {
            variant,
            state: summary.engines.get(&index).cloned().unwrap_or_default(),
        };
        Self {
            version: setup.version,
            started_at: date(setup.since_epoch),
            target: setup.target,
            model: setup.model,
            server: setup.server,
            labels: setup.labels,
            clock: summary.clocks.iter().max_by_key(|&(_, count)| count).map(|(&clock, _)| clock),
            sweep: setup.is_sweep,
            streamed: setup.streams,
            arrival: setup.arrival,
            slo: setup.slo,
            budget: setup.budgets,
            cost: setup.cost,
            max_total_tokens: setup.max_total_tokens,
            lengths: setup.workload_info.lengths,
            shares_prompts: summary.replies.shares_prompts,
            engines: setup.engines.into_iter().enumerate().map(engine).collect(),
            imported: setup.imported,
        }
    }
}
