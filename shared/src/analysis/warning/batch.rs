//! What keeps a batch's engines from being compared fairly.

use crate::analysis::{BatchRow, steps_like};
use crate::base::format::{count, number, percent};
use crate::base::stats::{average, ratio};
use crate::log::batch::Round;
use crate::log::warning::Warning;
use crate::report::Report;
use crate::summary::Summary;
use crate::wording as words;

/// Engines are told of whose replies, or whose prompts, differ in length by more than this share.
const LENGTH_TOLERANCE: f64 = 0.05;
const LEAST_SPREAD: f64 = 0.1;
/// The share of a batch's time that sending it may take.
const LONGEST_SUBMISSION: f64 = 0.03;

pub(super) fn all(summary: &Summary, report: &Report) -> Vec<Warning> {
    let failed = report.meta.engines.iter().filter_map(|engine| {
        let seen = format!(
            "{} could not be measured in full: {}",
            engine.variant.label,
            engine.state.problem.as_ref()?
        );
        Some(Warning::new("engine_failed", &seen, "What it printed is in engines.log, in the run’s folder."))
    });
    let others = [
        lost_repeats(report),
        unequal(
            report,
            "output",
            |row| row.tokens,
            "Longer replies spread the prefill thinner, so the ratios mislead. Ask for a length that every engine fills.",
        ),
        unequal(
            report,
            "prompt",
            |row| row.input_tokens,
            "Their tokenizers or chat templates differ, so their work does too. --api completions leaves the templates out.",
        ),
        wide_spread(report),
        slow_submission(summary),
    ];
    failed.chain(others.into_iter().flatten()).collect()
}

fn lost_repeats(report: &Report) -> Option<Warning> {
    let rows = || report.batch.iter().filter(|row| row.errors > 0);
    let seen = format!(
        "{} failed, first for {}.",
        count(rows().map(|row| row.errors).sum(), "request"),
        words::batch::row_name(report, rows().next()?)
    );
    let remedy =
        "A repeat with a failure is left out, and an engine that served none of a batch gets no larger one.";
    Some(Warning::new("batch_failures", &seen, remedy))
}

fn unequal(report: &Report, what: &str, of: fn(&BatchRow) -> Option<f64>, remedy: &str) -> Option<Warning> {
    words::batch::groups(report).find_map(|rows| {
        let counted = || rows.iter().filter_map(|row| Some((of(row)?, row)));
        let (least, most) =
            (counted().min_by(|a, b| a.0.total_cmp(&b.0))?, counted().max_by(|a, b| a.0.total_cmp(&b.0))?);
        (most.0 > least.0 * (1.0 + LENGTH_TOLERANCE)).then(|| {
            let (name, [few, many]) = (words::batch::row_name(report, most.1), [least.0, most.0].map(number));
            let seen =
                format!("There were {many} {what} tokens for {name}, and {few} for {}.", least.1.engine);
            Warning::new("unequal_work", &seen, remedy)
        })
    })
}

fn wide_spread(report: &Report) -> Option<Warning> {
    let spreads = report.batch.iter().filter_map(|row| Some((row.spread?, row)));
    let (spread, row) =
        spreads.max_by(|a, b| a.0.total_cmp(&b.0)).filter(|widest| widest.0 > LEAST_SPREAD)?;
    let seen = format!(
        "The repeats differ by up to {}, for {}.",
        percent(spread),
        words::batch::row_name(report, row)
    );
    let remedy =
        "A smaller difference between engines may be chance. Quieten the machine, or raise --repeats.";
    Some(Warning::new("wide_spread", &seen, remedy))
}

fn slow_submission(summary: &Summary) -> Option<Warning> {
    let warm_ups = summary.steps.iter().filter_map(|step| step.round.filter(|round| round.is_warm_up()));
    let share_of = |like: Round| {
        let repeats =
            steps_like(summary, like).filter(|(round, _)| !round.is_warm_up()).map(|(_, step)| &step.totals);
        average(repeats.filter_map(|totals| ratio(totals.submission().as_secs_f64(), totals.whole()?.1)))
    };
    let share = warm_ups.filter_map(share_of).reduce(f64::max).filter(|&share| share > LONGEST_SUBMISSION)?;
    let seen =
        format!("Sending a batch took up to {} of its time, so it did not arrive at once.", percent(share));
    let remedy = "Its TPS may read low by that much. Ask for longer replies, or give loadline more cores.";
    Some(Warning::new("slow_submission", &seen, remedy))
}
