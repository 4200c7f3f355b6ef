//! The description of one run in a comparison's JSON.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::cache_use::CacheUse;
use super::quality::Agreement;
use crate::analysis::{Figures, StepReport, Throughput};
use crate::log::step::StepKind;
use crate::plan::endpoint::Api;
use crate::plan::slo::Objective;
use crate::plan::{By, Cost, Text};
use crate::report::Report;
use crate::report::prediction::CheckedFigure;
use crate::report::sizing::Sizing;

/// One run, as a comparison shows it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Member {
    /// The name of the run's folder.
    pub name: String,
    /// The run's title.
    pub title: String,
    /// When the run began, in RFC 3339.
    pub started_at: String,
    /// The user's notes on what was measured.
    pub labels: BTreeMap<String, Text>,
    /// The API of the run's requests.
    pub api: Api,
    /// Whether the run's loads are rates or numbers of users.
    pub by: By,
    /// The workload in words, a line for each class.
    pub workload: Vec<String>,
    /// The objectives by which the run was judged in this comparison.
    pub slo: Vec<String>,
    /// The objectives among those that limit a latency.
    pub objectives: Vec<ClassObjective>,
    /// The names of the listed loads that meet the SLO. A sweep lists no loads.
    pub meets_slo_at: Vec<String>,
    /// The names of the listed loads that miss the SLO.
    pub misses_slo_at: Vec<String>,
    /// The names of the listed loads that have no verdict.
    pub no_verdict_at: Vec<String>,
    /// A sweep's capacity, in requests a second.
    pub capacity_rps: Option<f64>,
    /// The figures that the run is sized by.
    pub cost: Cost,
    /// The requests a second that the sizing counts on from each replica.
    pub replica_rps: Option<f64>,
    /// The sizing by the low end of the SLO load's interval.
    pub sizing: Option<Sizing>,
    /// The sizing by the SLO load itself. Two sweeps' `sizing` may differ only because their intervals differ in
    /// width.
    pub likely_sizing: Option<Sizing>,
    /// The latencies at each load, for a chart.
    pub curve: Vec<CurvePoint>,
    /// What the base's model predicts for this run, beside what it measured. It is empty unless their workloads differ.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub predicted: Vec<CheckedFigure>,
    /// How many of the run's replies at temperature 0 are the same as the base's.
    pub agreement: Option<Agreement>,
    /// How the prefix cache did at the run's highest load, if the run has sessions and the server reports cache hits.
    pub cache: Option<CacheUse>,
}

/// One objective of one class.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ClassObjective {
    /// The name of the class.
    pub class: String,
    /// The objective.
    pub objective: Objective,
}

/// A run's throughput and latencies at one load.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CurvePoint {
    /// The rate, or the number of users.
    pub load: f64,
    /// The output tokens a second.
    pub output_tps: Option<f64>,
    /// The throughput in other units.
    pub throughput: Throughput,
    /// The p99 of the time to the first audio.
    pub ttfa_p99_ms: Option<f64>,
    /// The p99 of the time to the first token.
    pub ttft_p99_ms: Option<f64>,
    /// The p99 of the time per output token.
    pub tpot_p99_ms: Option<f64>,
    /// The p99 of the end-to-end latency.
    pub e2el_p99_ms: Option<f64>,
    /// For each of the run's `objectives`, the latency at its percentile, as it is judged.
    pub objectives_ms: Vec<Option<f64>>,
}

/// The objectives of every class that limit a latency.
pub(super) fn latency_objectives(report: &Report) -> Vec<ClassObjective> {
    let each = report.meta.slo.iter().flat_map(|(class, slo)| {
        slo.objectives().iter().map(|&objective| ClassObjective { class: class.clone(), objective })
    });
    each.filter(|entry| entry.objective.metric().is_some()).collect()
}

/// The point of a step on its run's curve. A pattern's segment is none, because it inherits the backlog of those
/// before it.
pub(super) fn curve_point(step: &StepReport, objectives: &[ClassObjective]) -> Option<CurvePoint> {
    let Figures { output_tps, throughput, latency, .. } = step.figures;
    let [ttfa_p99_ms, ttft_p99_ms, tpot_p99_ms, e2el_p99_ms] =
        [latency.ttfa, latency.ttft, latency.tpot, latency.e2el].map(|times| times?.p99);
    let load = Some(step.level()).filter(|load| load.is_finite() && step.kind != StepKind::Pattern)?;
    let observed = |wanted: &ClassObjective| {
        let mut results = step.classes.get(&wanted.class)?.objectives.iter();
        results.find(|result| result.objective == wanted.objective)?.observed_ms
    };
    let objectives_ms = objectives.iter().map(observed).collect();
    Some(CurvePoint {
        load,
        output_tps,
        throughput,
        ttfa_p99_ms,
        ttft_p99_ms,
        tpot_p99_ms,
        e2el_p99_ms,
        objectives_ms,
    })
}
