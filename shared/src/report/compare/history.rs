//! Pools the runs of a base, and estimates how much a figure varies from one run to the next.

use statrs::statistics::Statistics;

use super::noise::{Estimate, Pooled};
use crate::base::stats::{average, ratio, select, student};

/// The quantile for the variation between runs. That variation moves all the figures of a run together, so the risk of
/// a false alarm need not be divided among them.
const DRIFT_QUANTILE: f64 = 0.975;
/// One bad run would widen the noise enough to hide the next. So a figure is left out if its logarithm is further from
/// the median than this many median distances, and than `MIN_OUTLIER_DISTANCE`.
const OUTLIER_DISTANCES: f64 = 8.0;
const MIN_OUTLIER_DISTANCE: f64 = 0.2;
/// A share of errors is left out if it exceeds this many times the median share, plus `OUTLIER_ERROR_MARGIN`.
const OUTLIER_ERROR_FACTOR: f64 = 3.0;
const OUTLIER_ERROR_MARGIN: f64 = 0.02;
const MIN_RUNS_FOR_A_MEDIAN: usize = 3;

#[derive(Clone, Copy)]
struct Level {
    log: f64,
    below: f64,
    above: f64,
    freedom: usize,
}

#[derive(Clone, Copy)]
struct Errors {
    failed: f64,
    total: f64,
    clumping: f64,
}

/// Combines the estimates of one figure, leaving out outliers.
pub fn pool(runs: &[Estimate]) -> Option<Pooled> {
    let outliers = outliers(&runs.iter().copied().map(Some).collect::<Vec<_>>());
    let kept =
        || runs.iter().enumerate().filter(|(nth, _)| !outliers.contains(nth)).map(|(_, &run)| Some(run));
    let errors = errors_in(kept()).into_iter().map(|(_, errors)| errors).collect();
    pool_errors(errors)
        .or_else(|| pool_levels(levels_in(kept()).into_iter().map(|(_, level)| level).collect()))
}

/// The indexes of the runs whose figure is far from the others'.
pub fn outliers(runs: &[Option<Estimate>]) -> Vec<usize> {
    let (levels, errors) = (levels_in(runs.iter().copied()), errors_in(runs.iter().copied()));
    let mut indexes = Vec::new();
    if let Some(middle) = median(levels.iter().map(|(_, level)| level.log)) {
        let distance = |level: &Level| (level.log - middle).abs();
        let typical = median(levels.iter().map(|(_, level)| distance(level))).unwrap_or(0.0);
        let reach = (OUTLIER_DISTANCES * typical).max(MIN_OUTLIER_DISTANCE);
        indexes.extend(levels.iter().filter(|(_, level)| distance(level) > reach).map(|(nth, _)| nth));
    }
    let share = |errors: &Errors| errors.failed / errors.total;
    if let Some(middle) = median(errors.iter().map(|(_, errors)| share(errors))) {
        let most = OUTLIER_ERROR_FACTOR * middle + OUTLIER_ERROR_MARGIN;
        indexes.extend(errors.iter().filter(|(_, errors)| share(errors) > most).map(|(nth, _)| nth));
    }
    indexes
}

/// The positive figures that can be pooled, each with its run's index.
fn levels_in(runs: impl Iterator<Item = Option<Estimate>>) -> Vec<(usize, Level)> {
    let level = |(nth, run)| match run {
        Some(Estimate::Level { value, below, above, freedom }) if value > 0.0 => {
            Some((nth, Level { log: value.ln(), below, above, freedom }))
        }
        _ => None,
    };
    let mut levels: Vec<(usize, Level)> = runs.enumerate().filter_map(level).collect();
    // A run that is too short to show its noise, or has only a bound, would leave the whole base without an interval.
    let is_bounded = |(_, level): &(usize, Level)| level.below.is_finite() && level.above.is_finite();
    if levels.iter().any(is_bounded) {
        levels.retain(is_bounded);
    }
    levels
}

/// The counts of errors, each with its run's index.
fn errors_in(runs: impl Iterator<Item = Option<Estimate>>) -> Vec<(usize, Errors)> {
    let errors = |(nth, run)| match run {
        Some(Estimate::Share { failed, total, clumping }) => Some((nth, Errors { failed, total, clumping })),
        _ => None,
    };
    runs.enumerate().filter_map(errors).collect()
}

fn median(values: impl ExactSizeIterator<Item = f64>) -> Option<f64> {
    (values.len() >= MIN_RUNS_FOR_A_MEDIAN).then(|| select(&mut values.collect::<Vec<f64>>(), 0.5))?
}

fn pool_levels(levels: Vec<Level>) -> Option<Pooled> {
    let (k, logs) = (levels.len() as f64, || levels.iter().map(|level| level.log));
    let variance = |of: fn(&Level) -> f64| average(levels.iter().map(|level| of(level).powi(2)));
    let (below, above) = (variance(|level| level.below)?, variance(|level| level.above)?);
    let freedom = levels.iter().map(|level| level.freedom).min()?;
    let estimate = Estimate::Level {
        value: logs().mean().exp(),
        below: (below / k).sqrt(),
        above: (above / k).sqrt(),
        freedom,
    };
    let drift = match levels.len() {
        1 => 0.0,
        runs => {
            student(DRIFT_QUANTILE, runs - 1)
                * ((logs().variance() - below.min(above)).max(0.0) * (1.0 + 1.0 / k)).sqrt()
        }
    };
    Some(Pooled { estimate, drift, typical_error: below.max(above).sqrt() })
}

fn pool_errors(runs: Vec<Errors>) -> Option<Pooled> {
    let (failed, total) = runs.iter().fold((0.0, 0.0), |sum, run| (sum.0 + run.failed, sum.1 + run.total));
    let share = ratio(failed, total)?;
    // Pearson's statistic divided by its degrees of freedom is the ratio of the real variance to the binomial one.
    let excess =
        |run: &Errors| ratio((run.failed - share * run.total).powi(2), run.total * share * (1.0 - share));
    let drift = ratio(runs.iter().filter_map(excess).sum(), runs.len() as f64 - 1.0).unwrap_or(1.0);
    let clumping = average(runs.iter().map(|run| run.clumping))?.max(drift);
    Some(Pooled { estimate: Estimate::Share { failed, total, clumping }, drift, typical_error: 0.0 })
}
