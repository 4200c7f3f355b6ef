//! The latencies that a model predicts for a long run at one rate.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::plan::metric::Metric;

/// For each of these shares, a curve holds the latency that this share of the served requests exceeds.
pub const MISS_SHARES: [f64; 22] = [
    0.999, 0.99, 0.9, 0.75, 0.6, 0.5, 0.4, 0.3, 0.2, 0.15, 0.1, 0.07, 0.05, 0.03, 0.02, 0.014, 0.01, 0.007,
    0.004, 0.002, 0.001, 0.0003,
];

/// The result of simulating one rate.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CurvePoint {
    /// The requests a second, of all classes together.
    pub rps: f64,
    /// The latencies of each class, in the order of the plan.
    pub classes: Vec<ClassLatencies>,
}

/// The simulated latencies of one class at one rate.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ClassLatencies {
    /// The number of requests that were simulated.
    pub requests: u32,
    /// The share of them that were refused.
    pub refused: f64,
    /// For each metric, the latency in milliseconds at each of [`MISS_SHARES`]. It is empty if no request was served.
    pub ms: BTreeMap<Metric, [f32; MISS_SHARES.len()]>,
}

impl CurvePoint {
    pub(super) fn is_possible(&self, classes: usize) -> bool {
        let is_possible = |class: &ClassLatencies| {
            (0.0..=1.0).contains(&class.refused)
                && class.ms.values().all(|ms| ms.is_sorted() && ms.iter().all(|ms| (0.0..1e15).contains(ms)))
        };
        (1e-12..1e15).contains(&self.rps)
            && self.classes.len() == classes
            && self.classes.iter().all(is_possible)
    }
}
