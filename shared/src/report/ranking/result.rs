//! What a ranking needs of one sweep, and how several sweeps of one server are combined.

use serde::{Deserialize, Serialize};

use crate::analysis::StepReport;
use crate::analysis::slo_load::Estimate;
use crate::log::step::StepKind;
use crate::plan::By;
use crate::report::{PerUser, Report};
use crate::verdict::Verdict;

/// Sweeps that disagree widen the interval by this many of their standard deviations.
const SCATTER_DEVIATIONS: f64 = 2.0;
/// For its weight, an interval counts as at least and at most this wide, as a share of its load.
const WEIGHTED_WIDTHS: (f64, f64) = (0.01, 2.0);

/// What one sweep showed of its server.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SweepResult {
    /// Whether the loads are rates or numbers of users.
    pub by: By,
    /// Whether the sweep was judged by objectives.
    pub has_slo: bool,
    /// The SLO load, or without objectives the capacity.
    pub load: Option<Estimate>,
    /// The lowest load that missed the objectives.
    pub lowest_miss: Option<f64>,
    /// The throughput and the speed at each measured load.
    pub points: Vec<OperatingPoint>,
}

/// The throughput of a server, and the speed that one user gets, at one load.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct OperatingPoint {
    /// The output tokens a second of the whole server.
    pub output_tps: f64,
    /// The output tokens a second of the median request, after its first token.
    pub per_user: f64,
    /// Whether the load is within the SLO load. It is true if there are no objectives.
    pub meets_slo: bool,
}

impl SweepResult {
    /// Reads the `report` of a sweep.
    pub fn of(report: &Report) -> Self {
        let has_slo = !report.meta.slo.is_empty();
        let load = match has_slo {
            true => report.slo_load.as_ref().map(|slo_load| slo_load.load),
            false => report.capacity.map(|capacity| capacity.estimate()),
        };
        let load = load.filter(|load| load.value > 0.0 && report.leaks() == 0);
        let is_within = |step: &StepReport| match step.kind {
            StepKind::Sync => load.is_some(),
            _ => step.is_judged() && load.is_some_and(|load| step.level() <= load.value),
        };
        let point = |(step, speed): (&StepReport, PerUser)| {
            let output_tps = step.figures.output_tps?;
            Some(OperatingPoint {
                output_tps,
                per_user: speed.output_tps,
                meets_slo: !has_slo || is_within(step),
            })
        };
        let misses = report
            .steps
            .judged()
            .filter(|step| report.leaks() > 0 || (step.verdict_counts() && step.has(Verdict::Fail)));
        let has_users = has_slo && report.steps.judged().any(|step| step.kind == StepKind::Concurrency);
        Self {
            by: if has_users { By::Concurrency } else { By::Rate },
            has_slo,
            load,
            lowest_miss: misses.map(StepReport::level).reduce(f64::min),
            points: PerUser::at_each_load(&report.steps).filter_map(point).collect(),
        }
    }

    /// Whether the sweep found a load, or a load that is too high.
    pub fn is_informative(&self) -> bool {
        self.load.is_some() || self.lowest_miss.is_some()
    }
}

/// The load by all the `results` together. A narrower interval has more weight.
///
/// The sweeps share their seed and their model's errors, so the interval is never narrower than the narrowest of theirs.
/// There is no load if a sweep in which nothing passed contradicts the others.
pub(super) fn pooled(results: &[&SweepResult]) -> Option<Estimate> {
    let loads: Vec<Estimate> = results.iter().filter_map(|result| result.load).collect();
    let narrowest = *loads.iter().rev().min_by(|a, b| a.width().total_cmp(&b.width()))?;
    let weight = |load: &Estimate| load.width().clamp(WEIGHTED_WIDTHS.0, WEIGHTED_WIDTHS.1).powi(-2);
    let weighted_mean = |of: &dyn Fn(f64) -> f64| {
        let sum: f64 = loads.iter().map(|load| of(load.value.ln()) * weight(load)).sum();
        sum / loads.iter().map(weight).sum::<f64>()
    };
    let centre = weighted_mean(&|log| log);
    let scatter = weighted_mean(&|log| (log - centre).powi(2)).sqrt() * SCATTER_DEVIATIONS;
    let margin = |end: f64| (end / narrowest.value).ln().hypot(scatter);
    let load = Estimate {
        value: centre.exp(),
        low: (centre - margin(narrowest.low)).exp(),
        high: narrowest.high.map(|high| (centre + margin(high)).exp()),
    };
    let contradicts = |result: &&SweepResult| {
        result.load.is_none() && result.lowest_miss.is_some_and(|miss| miss < load.low)
    };
    (!results.iter().any(contradicts)).then_some(load)
}
