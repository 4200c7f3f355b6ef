//! Finds the replicas that are slower than the others, or have more failed or bad replies.

use serde::{Deserialize, Serialize};

use super::Steps;
use crate::base::stats::{percentile, ratio, sorted_ms};
use crate::plan::metric::Metric;
use crate::summary::{Quality, Row, StepSummary, Summary, samples};

/// A replica is slow from this many times the median E2EL of the others.
const MIN_SLOWDOWN: f64 = 1.25;
/// A difference must be this many standard errors. Chance gives that once in about 700 comparisons.
const MIN_Z: f64 = 3.0;
/// The fewest successes on each side. Two smaller groups of equal size cannot reach `MIN_Z`.
const MIN_SUCCESSES: usize = 7;
/// A replica is faulty if its share of bad requests is this many times the others', or if their share of good ones is this
/// many times its own. The second rule covers a dataset on which the others are often wrong too.
const MIN_FAULT_FACTOR: f64 = 3.0;

/// A warning about the replica with this `name`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the comment of each variant describes its fields")]
pub enum ReplicaWarning {
    /// The replica was slower in most steps. The medians of E2EL are those of `step`, the lightest of these.
    Slow { name: String, step: usize, median_ms: f64, others_ms: f64 },
    /// The replica had the `fault` in `share` of its measured requests, and the other replicas in `others_share` of theirs.
    Faulty { name: String, fault: Fault, share: f64, others_share: f64 },
}

/// What can be wrong with a request, other than its latency.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fault {
    /// The request failed, or its user ran out of patience.
    Failed,
    /// The reply was checked, and was empty, repeated or broken.
    Degenerate,
    /// The reply was graded, and was wrong.
    Wrong,
}

impl Fault {
    const ALL: [Self; 3] = [Self::Failed, Self::Degenerate, Self::Wrong];

    /// The number of `rows` with this fault, and the number in which it would have been seen.
    fn count(self, rows: &[Row<'_>]) -> (u64, u64) {
        let quality = || Quality::of(samples(rows).filter_map(|sample| sample.check)).unwrap_or_default();
        match self {
            Self::Failed => {
                (rows.iter().filter(|row| row.outcome().is_unserved()).count() as u64, rows.len() as u64)
            }
            Self::Degenerate => {
                let quality = quality();
                (quality.degenerate, quality.checked)
            }
            Self::Wrong => {
                let quality = quality();
                (quality.wrong(), quality.graded)
            }
        }
    }
}

/// At most two warnings for each replica: that it is slow, and the first of its faults.
pub(super) fn find(summary: &Summary, steps: &Steps) -> Vec<ReplicaWarning> {
    let sound: Vec<usize> =
        steps.by_load().into_iter().filter(|(_, step)| step.is_sound()).map(|(index, _)| index).collect();
    let of_replica = |name: &String| {
        [slow(summary, &sound, name), Fault::ALL.into_iter().find_map(|fault| faulty(summary, name, fault))]
    };
    summary.setup.replicas.iter().flat_map(of_replica).flatten().collect()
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

fn faulty(summary: &Summary, name: &str, fault: Fault) -> Option<ReplicaWarning> {
    let [(bad, total), (others_bad, others_total)] = split_by_replica(&summary.steps, name).map(|rows| {
        let (bad, total) = fault.count(&rows);
        (bad as f64, total as f64)
    });
    let (share, others_share) = (ratio(bad, total)?, ratio(others_bad, others_total)?);
    let pooled = (bad + others_bad) / (total + others_total);
    let z =
        ratio(share - others_share, (pooled * (1.0 - pooled) * (1.0 / total + 1.0 / others_total)).sqrt())?;
    let is_far_more =
        share >= others_share * MIN_FAULT_FACTOR || (1.0 - share) * MIN_FAULT_FACTOR <= 1.0 - others_share;
    (z >= MIN_Z && is_far_more).then(|| ReplicaWarning::Faulty {
        name: name.into(),
        fault,
        share,
        others_share,
    })
}
