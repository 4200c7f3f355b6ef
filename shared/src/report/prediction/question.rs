//! What a prediction is asked.

use std::sync::Arc;

use crate::load::workload::Workload;
use crate::plan::{Balancer, Plan, Replicas};

/// A workload, its objectives and its load, on some replicas of the measured server.
/// [`Predictor::question`](super::Predictor::question) makes one.
#[derive(Debug, Clone)]
pub struct Question {
    /// The run that the question imagines. A sweep asks only for the capacity and the SLO load.
    pub plan: Plan,
    /// The number of copies of the measured server.
    pub replicas: Replicas,
    /// How requests are spread over the copies.
    pub balancer: Balancer,
    /// The workload of `plan`, if that names a file which the measured run did not have.
    pub workload: Option<Arc<Workload>>,
    /// The trace has this many times its requests, in the same time.
    pub trace_scale: f64,
    /// The demand in each hour that is to be sized. It may be empty.
    pub hours: Vec<HourlyDemand>,
}

/// One row of a table of demand.
#[derive(Debug, Clone, PartialEq)]
pub struct HourlyDemand {
    /// What the table calls the hour.
    pub name: String,
    /// The requests a second.
    pub rps: f64,
}

/// How many requests a prediction simulates.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Precision {
    /// Few enough to follow a slider. The intervals allow for that.
    Draft,
    /// Enough that more would hardly narrow the intervals.
    Final,
}
