//! What sizing needs to know.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::units::{Count, Demand, Price};

/// What the measured server is and costs, and the load to size for. None of it changes what is sent.
#[derive(Debug, Clone, Copy, PartialEq, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Cost {
    /// Those of the measured server.
    pub gpus: Option<Count>,
    /// Of the whole server, with all its GPUs.
    pub cost_per_hour: Option<Price>,
    /// Requests a second to serve within the SLO.
    pub demand: Option<Demand>,
}

impl Cost {
    /// With `other`'s where it says nothing.
    pub fn or(self, other: Self) -> Self {
        Self {
            gpus: self.gpus.or(other.gpus),
            cost_per_hour: self.cost_per_hour.or(other.cost_per_hour),
            demand: self.demand.or(other.demand),
        }
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}
