//! Warnings that the engines of a batch cannot be compared fairly.

use serde::{Deserialize, Serialize};

use crate::analysis::batch::{BatchRow, steps_like};
use crate::base::stats::{average, ratio};
use crate::log::batch::Round;
use crate::summary::Summary;

/// Engines do unequal work if their prompts, or their replies, differ in length by more than this share.
const LENGTH_TOLERANCE: f64 = 0.05;
/// The repeats of a batch may differ by this share of their mean throughput without a warning.
const MAX_SPREAD: f64 = 0.1;
/// Sending a batch may take this share of its time without a warning.
const MAX_SUBMISSION_SHARE: f64 = 0.03;

/// A warning about a batch. Rows are given by their indexes in the report's batch table.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the comment of each variant describes its fields")]
pub enum BatchWarning {
    /// The engine with this label could not start or go on, because of `problem`.
    EngineFailed { label: String, problem: String },
    /// Requests failed, `errors` in all, and first in `row`.
    Failures { errors: u64, row: usize },
    /// The engine of row `most` generated more tokens than the engine of row `fewest`.
    UnequalReplies { most: usize, fewest: usize },
    /// The engine of row `most` counted more prompt tokens than the engine of row `fewest`.
    UnequalPrompts { most: usize, fewest: usize },
    /// The repeats of `row` differ by the share `spread`.
    WideSpread { spread: f64, row: usize },
    /// Sending a batch took up to this share of its time.
    SlowSubmission { share: f64 },
}

pub(super) fn find(summary: &Summary, rows: &[BatchRow]) -> impl Iterator<Item = BatchWarning> {
    let engines = &summary.setup.engines;
    let failed_engines = engines.iter().enumerate().filter_map(|(index, engine)| {
        let problem = summary.engines.get(&index)?.problem.clone()?;
        Some(BatchWarning::EngineFailed { label: engine.label.clone(), problem })
    });
    let errors = rows.iter().map(|row| row.errors).sum();
    let others = [
        rows.iter().position(|row| row.errors > 0).map(|row| BatchWarning::Failures { errors, row }),
        unequal_lengths(rows, engines.len(), |row| row.tokens)
            .map(|(most, fewest)| BatchWarning::UnequalReplies { most, fewest }),
        unequal_lengths(rows, engines.len(), |row| row.input_tokens)
            .map(|(most, fewest)| BatchWarning::UnequalPrompts { most, fewest }),
        wide_spread(rows),
        slow_submission(summary),
    ];
    failed_engines.chain(others.into_iter().flatten())
}

/// Finds the rows with the most and the fewest tokens, in the first batch on which the engines differ.
fn unequal_lengths(
    rows: &[BatchRow],
    engines: usize,
    tokens: fn(&BatchRow) -> Option<f64>,
) -> Option<(usize, usize)> {
    (0..rows.len()).step_by(engines.max(1)).find_map(|first| {
        let counts = || (first..first + engines).filter_map(|index| Some((tokens(&rows[index])?, index)));
        let (fewest, fewest_row) = counts().min_by(|a, b| a.0.total_cmp(&b.0))?;
        let (most, most_row) = counts().max_by(|a, b| a.0.total_cmp(&b.0))?;
        (most > fewest * (1.0 + LENGTH_TOLERANCE)).then_some((most_row, fewest_row))
    })
}

fn wide_spread(rows: &[BatchRow]) -> Option<BatchWarning> {
    let spreads = rows.iter().enumerate().filter_map(|(index, row)| Some((row.spread?, index)));
    let (spread, row) = spreads.max_by(|a, b| a.0.total_cmp(&b.0))?;
    (spread > MAX_SPREAD).then_some(BatchWarning::WideSpread { spread, row })
}

fn slow_submission(summary: &Summary) -> Option<BatchWarning> {
    let warm_ups = summary.steps.iter().filter_map(|step| step.round.filter(|round| round.is_warm_up()));
    let submission_share = |warm_up: Round| {
        let repeats = steps_like(summary, warm_up).filter(|(round, _)| !round.is_warm_up());
        average(repeats.filter_map(|(_, step)| {
            let (_, seconds) = step.totals.whole()?;
            ratio(step.totals.submission().as_secs_f64(), seconds)
        }))
    };
    let share = warm_ups.filter_map(submission_share).reduce(f64::max)?;
    (share > MAX_SUBMISSION_SHARE).then_some(BatchWarning::SlowSubmission { share })
}
