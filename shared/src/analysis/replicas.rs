//! Finds the replicas that are slower than the others, or fail more often.

use serde::{Deserialize, Serialize};

use super::Steps;
use crate::base::stats::{percentile, ratio, sorted_ms};
use crate::plan::metric::Metric;
use crate::summary::{Row, StepSummary, Summary};

/// A replica is slow from this many times the median E2EL of the others.
const MIN_SLOWDOWN: f64 = 1.25;
/// A difference must be this many standard errors. Chance gives that once in about 700 comparisons.
const MIN_Z: f64 = 3.0;
/// The fewest successes on each side. Two smaller groups of equal size cannot reach `MIN_Z`.
const MIN_SUCCESSES: usize = 7;
/// A replica is failing from this many times the others' share of failed requests.
const MIN_FAILURE_FACTOR: f64 = 3.0;

/// A warning about the replica with this `name`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the comment of each variant describes its fields")]
pub enum ReplicaWarning {
    /// The replica was slower in most steps. The medians of E2EL are those of `step`, the lightest of these.
    Slow { name: String, step: usize, median_ms: f64, others_ms: f64 },
    /// The replica failed `share` of its measured requests, and the other replicas `others_share` of theirs.
    Failing { name: String, share: f64, others_share: f64 },
}

pub(super) fn find(summary: &Summary, steps: &Steps) -> Vec<ReplicaWarning> {
    let sound: Vec<usize> =
        steps.by_load().into_iter().filter(|(_, step)| step.is_sound()).map(|(index, _)| index).collect();
    let each =
        summary.setup.replicas.iter().flat_map(|name| [slow(summary, &sound, name), failing(summary, name)]);
    each.flatten().collect()
}

/// The measured requests that were sent to the replica `name`, and those that were sent to the others.
fn split_by_replica<'a>(steps: &'a [StepSummary], name: &str) -> [Vec<Row<'a>>; 2] {
    let tables = steps.iter().flat_map(|step| step.classes.values()).map(|class| &class.requests);
    let mut sides = [Vec::new(), Vec::new()];
    for (replica, row) in tables.flat_map(|table| table.replicas().zip(table.rows())) {
        sides[usize::from(replica != Some(name))].push(row);
    }
    sides
}

/// Near capacity, chance gives one of several equal replicas a longer queue. So one step among several is not enough.
fn slow(summary: &Summary, steps: &[usize], name: &str) -> Option<ReplicaWarning> {
    let (mut compared, mut slow_in) = (0, Vec::new());
    for &step in steps {
        let [own, others] = split_by_replica(&summary.steps[step..=step], name)
            .map(|rows| sorted_ms(rows.into_iter().filter_map(|row| row.sample().figure(Metric::E2el))));
        if own.len().min(others.len()) < MIN_SUCCESSES {
            continue;
        }
        compared += 1;
        let (median_ms, others_ms) = (percentile(&own, 0.5)?, percentile(&others, 0.5)?);
        if median_ms >= others_ms * MIN_SLOWDOWN && mann_whitney_z(&own, &others) >= MIN_Z {
            slow_in.push(ReplicaWarning::Slow { name: name.into(), step, median_ms, others_ms });
        }
    }
    (slow_in.len() * 2 > compared).then(|| slow_in.swap_remove(0))
}

/// By how many standard errors `values` tend to be higher than the sorted `others`.
fn mann_whitney_z(values: &[f64], others: &[f64]) -> f64 {
    let higher_pairs: usize = values.iter().map(|value| others.partition_point(|other| other < value)).sum();
    let (n, m) = (values.len() as f64, others.len() as f64);
    (higher_pairs as f64 - n * m / 2.0) / (n * m * (n + m + 1.0) / 12.0).sqrt()
}

fn failing(summary: &Summary, name: &str) -> Option<ReplicaWarning> {
    let [(failed, total), (others_failed, others_total)] =
        split_by_replica(&summary.steps, name).map(|rows| {
            (rows.iter().filter(|row| row.outcome().is_unserved()).count() as f64, rows.len() as f64)
        });
    let (share, others_share) = (ratio(failed, total)?, ratio(others_failed, others_total)?);
    let pooled = (failed + others_failed) / (total + others_total);
    let z =
        ratio(share - others_share, (pooled * (1.0 - pooled) * (1.0 / total + 1.0 / others_total)).sqrt())?;
    (z >= MIN_Z && share >= others_share * MIN_FAILURE_FACTOR).then(|| ReplicaWarning::Failing {
        name: name.into(),
        share,
        others_share,
    })
}
