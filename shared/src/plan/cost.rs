//! The figures that sizing needs.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::units::{Count, Demand, Price};

/// The size and the price of the measured server, and the load to size for. These keys do not change what is sent.
#[derive(Debug, Clone, Copy, PartialEq, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Cost {
    /// The number of GPUs in the measured server.
    pub gpus: Option<Count>,
    /// What the whole server costs for an hour, with all its GPUs.
    pub cost_per_hour: Option<Price>,
    /// The requests a second that must be served within the SLO.
    pub demand: Option<Demand>,
}

impl Cost {
    /// Takes each figure that `self` lacks from `other`.
    pub fn or(self, other: Self) -> Self {
        Self {
            gpus: self.gpus.or(other.gpus),
            cost_per_hour: self.cost_per_hour.or(other.cost_per_hour),
            demand: self.demand.or(other.demand),
        }
    }

    /// Whether no figure is given.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}
