//! What a measured server would do with other traffic, or as several replicas. Nothing in a prediction is measured.
//!
//! A [`Predictor`] holds the model of one or more sweeps, and answers a [`Question`] with a [`Prediction`].
//! `docs/methods/predictions.md` explains the method.

mod answer;
mod bottleneck;
mod check;
mod extrapolation;
mod hours;
mod lengths;
mod predictor;
mod question;
mod simulator;
mod steady;
mod traffic;

use serde::{Deserialize, Serialize};

pub use self::check::CheckedFigure;
pub use self::extrapolation::{Extrapolation, Side};
pub use self::hours::{Hour, HourlySizing, MAX_HOURS};
pub use self::predictor::{MeasuredRun, Predictor, Untrusted};
pub use self::question::{HourlyDemand, Precision, Question};
pub use self::traffic::{LatencyInterval, PredictedLoad, PredictedRecovery};
use super::CapacityReport;
use super::sizing::{Sizing, Supply};
use crate::analysis::diagnosis::Bottleneck;
use crate::analysis::model_report::Curve;
use crate::analysis::slo_load::SloLoad;
use crate::plan::{Balancer, Cost};

/// The answer to a [`Question`]. Every figure outside `measured` is predicted.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Prediction {
    /// The number of copies of the measured server that `capacity`, `slo_load` and `loads` are for.
    pub replicas: u32,
    /// How requests are spread over the copies.
    pub balancer: Balancer,
    /// The capacity, the SLO load and the bottleneck of all the replicas together.
    #[serde(flatten)]
    pub answer: Answer,
    /// The same figures as the first run measured them, on one replica and by its own objectives.
    pub measured: Answer,
    /// The ways in which the question goes beyond what was measured.
    #[serde(skip)]
    pub extrapolations: Vec<Extrapolation>,
    /// The latencies against the rate of each replica.
    pub curves: Vec<Curve>,
    /// The latencies and the verdict of each rate, segment or replay that the question has.
    pub loads: Vec<PredictedLoad>,
    /// The recovery from the burst of a pattern.
    pub recovery: Option<PredictedRecovery>,
    /// The figures that the deployment is sized by.
    pub cost: Cost,
    /// What each replica of the sized deployment delivers.
    #[serde(skip)]
    pub supply: Option<Supply>,
    /// The replicas and the cost, if they were asked for. With `hours`, they are those of the busiest hour.
    pub sizing: Option<Sizing>,
    /// The replicas for each hour of a trace, or of a table of demand.
    pub hours: Option<HourlySizing>,
}

/// The main figures of a server, either predicted or measured.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    /// The most requests a second that are completed.
    pub capacity: CapacityReport,
    /// The highest load that meets the objectives. It is `None` without objectives, or if no load meets them.
    pub slo_load: Option<SloLoad>,
    /// What limits the server first.
    pub bottleneck: Option<Bottleneck>,
}
