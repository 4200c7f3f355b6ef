//! One row of the worksheet of a latency budget.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::units::to_ms;
use crate::plan::budget::Budget;
use crate::plan::stage::{self, DELAY, RENDERING, Side, UNEXPLAINED};

/// One stage before the first token, against its ceiling.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BudgetRow {
    /// The name of the stage.
    pub stage: String,
    /// Whose clock timed the stage.
    pub side: Side,
    /// Where the stage begins and ends.
    pub covers: Option<String>,
    /// The time that the budget allows the stage.
    pub ceiling_ms: Option<f64>,
    /// The stage's time at the percentile of the TTFT objective.
    pub observed_ms: Option<f64>,
    /// The ceiling minus the observed time.
    pub headroom_ms: Option<f64>,
    /// The stage's mean time by the server's metrics, over all the server's clients.
    pub metrics_mean_ms: Option<f64>,
    /// The stage is within its ceiling, but its tail is much wider than at the lightest load.
    pub widens: bool,
    /// Who is responsible for the stage.
    pub owner: Option<String>,
    /// What to do if the stage nears its ceiling.
    pub action: Option<String>,
}

impl BudgetRow {
    /// Whether the stage is over its ceiling.
    pub fn is_over(&self) -> bool {
        self.headroom_ms.is_some_and(|headroom| headroom < 0.0)
    }

    /// A row with what the budget says about a stage, and no measurement.
    pub fn blank(stage: &str, budget: &Budget) -> Self {
        let planned = budget.of(stage).cloned().unwrap_or_default();
        Self {
            stage: stage.into(),
            side: match stage {
                DELAY | UNEXPLAINED => Side::Client,
                RENDERING => Side::Browser,
                _ => Side::Server,
            },
            covers: planned.covers.or(Some(stage::boundary(stage).into())).filter(|text| !text.is_empty()),
            ceiling_ms: planned.ceiling.map(|span| to_ms(span.0)),
            observed_ms: None,
            headroom_ms: None,
            metrics_mean_ms: None,
            widens: false,
            owner: planned.owner,
            action: planned.action,
        }
    }
}
