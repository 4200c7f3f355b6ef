//! The flags that size a deployment, which a run and `report` share.

use clap::Args;
use loadline_shared::base::units::{Count, Demand, Price};
use loadline_shared::plan::Cost;

#[derive(Debug, Args)]
pub struct Sizing {
    /// The GPUs of the measured server, for tokens a second for each at the SLO load
    #[arg(long, value_name = "N", help_heading = "Sizing")]
    gpus: Option<Count>,
    /// What the whole server costs an hour, for the cost of a million output tokens
    #[arg(long, value_name = "PRICE", help_heading = "Sizing")]
    cost_per_hour: Option<Price>,
    /// Requests a second to serve within the SLO, for the number of replicas
    #[arg(long, value_name = "RATE", help_heading = "Sizing")]
    demand: Option<Demand>,
}

impl Sizing {
    /// `cost`, with what these flags say in place of its own.
    pub fn over(&self, cost: Cost) -> Cost {
        Cost { gpus: self.gpus, cost_per_hour: self.cost_per_hour, demand: self.demand }.or(cost)
    }
}
