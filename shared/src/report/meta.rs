//! What a report says about the run itself: its target, its settings and its engines.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::format::date;
use crate::base::units::{Count, Price};
use crate::log::batch::EngineState;
use crate::log::import::Source;
use crate::log::record::Clock;
use crate::log::workload_info::Lengths;
use crate::plan::arrival::Arrival;
use crate::plan::budget::Budgets;
use crate::plan::endpoint::{Address, Api};
use crate::plan::slo::Objectives;
use crate::plan::{Cost, Text, Variant};
use crate::summary::Summary;

/// What was measured, and with which settings.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Meta {
    /// The version of loadline that made the run.
    pub version: String,
    /// When the run began, in RFC 3339.
    pub started_at: String,
    /// The server's address. A batch has none.
    pub target: Option<Address>,
    /// The host and port of each replica. It is empty if the target is a single server.
    pub replicas: Vec<String>,
    /// The API of the requests.
    pub api: Api,
    /// The model that was asked for.
    pub model: Option<String>,
    /// What the server seems to be, such as `vLLM 0.32.0`.
    pub server: Option<String>,
    /// The user's notes on what was measured.
    pub labels: BTreeMap<String, Text>,
    /// The clock that timed most replies.
    pub clock: Option<Clock>,
    /// Whether the run was a sweep.
    pub sweep: bool,
    /// Whether the requests asked for streamed replies.
    pub streamed: bool,
    /// The distribution of the gaps between requests.
    pub arrival: Arrival,
    /// The objectives of each class that has any.
    pub slo: Objectives,
    /// The latency budget of each class that has one.
    pub budget: Budgets,
    /// The figures that the run is sized by.
    pub cost: Cost,
    /// The run's limit on tokens.
    pub max_total_tokens: Option<Count>,
    /// The run's limit on cost.
    pub max_cost: Option<Price>,
    /// How the lengths of prompts were counted.
    pub lengths: Lengths,
    /// Whether prompts shared their beginnings on purpose, so that a cache had something to find.
    pub shares_prompts: bool,
    /// The engines of a batch. It is empty for other runs.
    pub engines: Vec<EngineReport>,
    /// The tool that made the run, if it was imported.
    pub imported: Option<Source>,
}

/// One engine of a batch.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct EngineReport {
    /// The engine and the options that it was started with.
    #[serde(flatten)]
    pub variant: Variant,
    /// What became known about the engine when it was started.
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
            replicas: setup.replicas,
            api: setup.api,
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
            max_cost: setup.max_cost,
            lengths: setup.workload_info.lengths,
            shares_prompts: summary.replies.shares_prompts,
            engines: setup.engines.into_iter().enumerate().map(engine).collect(),
            imported: setup.imported,
        }
    }
}
