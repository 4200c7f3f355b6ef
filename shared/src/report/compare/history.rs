//! The runs of a base together, with what differs from one to the next.

use statrs::statistics::Statistics;

use super::noise::Estimate;
use crate::base::stats::{average, ratio, select, student};

/// A night's drift moves all its figures together, so they need not share its risk.
const DRIFT_QUANTILE: f64 = 0.975;
/// One bad night would widen the noise enough to hide the next. A figure is left out if its logarithm
/// is further from the median than so many median distances, and than this.
const OUTLYING: (f64, f64) = (8.0, 0.2);
/// A share of errors is, if it is above so many times the median's, and this much more.
const OUTLYING_ERRORS: (f64, f64) = (3.0, 0.02);
const FEWEST_FOR_A_MEDIAN: usize = 3;

#[derive(Debug, Clone, Copy)]
pub struct Pooled {
    pub estimate: Estimate,
    /// What differs from run to run beyond the noise within one: the reach of a logarithm, or the clumping of errors.
    pub drift: f64,
    /// The standard error within a single run.
    pub typical_error: f64,
}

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

pub fn pool(runs: &[Estimate]) -> Option<Pooled> {
    let outliers = outliers(&runs.iter().copied().map(Some).collect::<Vec<_>>());
    let kept =
        || runs.iter().enumerate().filter(|(nth, _)| !outliers.contains(nth)).map(|(_, &run)| Some(run));
    let errors = errors_in(kept()).into_iter().map(|(_, errors)| errors).collect();
    pool_errors(errors)
        .or_else(|| pool_levels(levels_in(kept()).into_iter().map(|(_, level)| level).collect()))
}

/// The places of the runs whose figure is far from the others'.
pub fn outliers(runs: &[Option<Estimate>]) -> Vec<usize> {
    let (levels, errors) = (levels_in(runs.iter().copied()), errors_in(runs.iter().copied()));
    let mut found = Vec::new();
    if let Some(middle) = median(levels.iter().map(|(_, level)| level.log)) {
        let distance = |level: &Level| (level.log - middle).abs();
        let typical = median(levels.iter().map(|(_, level)| distance(level))).unwrap_or(0.0);
        let reach = (OUTLYING.0 * typical).max(OUTLYING.1);
        found.extend(levels.iter().filter(|(_, level)| distance(level) > reach).map(|(nth, _)| nth));
    }
    let share = |errors: &Errors| errors.failed / errors.total;
    if let Some(middle) = median(errors.iter().map(|(_, errors)| share(errors))) {
        let most = OUTLYING_ERRORS.0 * middle + OUTLYING_ERRORS.1;
        found.extend(errors.iter().filter(|(_, errors)| share(errors) > most).map(|(nth, _)| nth));
    }
    found
}

/// The positive figures that can be pooled, each with its run's place.
fn levels_in(runs: impl Iterator<Item = Option<Estimate>>) -> Vec<(usize, Level)> {
    let level = |(nth, run)| match run {
        Some(Estimate::Level { value, below, above, freedom }) if value > 0.0 => {
            Some((nth, Level { log: value.ln(), below, above, freedom }))
        }
        _ => None,
    };
    let mut levels: Vec<(usize, Level)> = runs.enumerate().filter_map(level).collect();
    // A run too short to show its noise, or with only a bound, would leave the whole base without an interval.
    let is_bounded = |(_, level): &(usize, Level)| level.below.is_finite() && level.above.is_finite();
    if levels.iter().any(is_bounded) {
        levels.retain(is_bounded);
    }
    levels
}

/// The counts of errors, each with its run's place.
fn errors_in(runs: impl Iterator<Item = Option<Estimate>>) -> Vec<(usize, Errors)> {
    let errors = |(nth, run)| match run {
        Some(Estimate::Errors { failed, total, clumping }) => Some((nth, Errors { failed, total, clumping })),
        _ => None,
    };
    runs.enumerate().filter_map(errors).collect()
}

fn median(values: impl ExactSizeIterator<Item = f64>) -> Option<f64> {
    (values.len() >= FEWEST_FOR_A_MEDIAN).then(|| select(&mut values.collect::<Vec<f64>>(), 0.5))?
}

fn pool_levels(levels: Vec<Level>) -> Option<Pooled> {
    let (k, logs) = (levels.len() as f64, || levels.iter().map(|own| own.log));
    let variance = |of: fn(&Level) -> f64| average(levels.iter().map(|own| of(own).powi(2)));
    let (below, above) = (variance(|own| own.below)?, variance(|own| own.above)?);
    let freedom = levels.iter().map(|own| own.freedom).min()?;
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
    let (failed, total) = runs.iter().fold((0.0, 0.0), |sum, own| (sum.0 + own.failed, sum.1 + own.total));
    let share = ratio(failed, total)?;
    // Pearson's statistic for each degree of freedom is how many times the binomial variance there is.
    let excess =
        |own: &Errors| ratio((own.failed - share * own.total).powi(2), own.total * share * (1.0 - share));
    let drift = ratio(runs.iter().filter_map(excess).sum(), runs.len() as f64 - 1.0).unwrap_or(1.0);
    let clumping = average(runs.iter().map(|own| own.clumping))?.max(drift);
    Some(Pooled { estimate: Estimate::Errors { failed, total, clumping }, drift, typical_error: 0.0 })
}
