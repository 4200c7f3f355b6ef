//! The words for warnings about a batch.

use loadline_shared::analysis::BatchRow;
use loadline_shared::analysis::warning::batch::BatchWarning;
use loadline_shared::base::format::{count, figure, percent};
use loadline_shared::log::warning::WarningText;
use loadline_shared::report::Report;

use crate::words::batch::row_name;

pub(super) fn text(warning: &BatchWarning, report: &Report) -> WarningText {
    let name = |row: usize| row_name(report, &report.batch[row]);
    let unequal = |kind: &str, tokens: fn(&BatchRow) -> Option<f64>, most: usize, fewest: usize| {
        let [many, few] = [most, fewest].map(|row| figure(tokens(&report.batch[row])));
        format!(
            "There were {many} {kind} tokens for {}, and {few} for {}.",
            name(most),
            report.batch[fewest].engine
        )
    };
    match *warning {
        BatchWarning::EngineFailed { ref label, ref problem } => WarningText::new(
            "engine_failed",
            &format!("{label} could not be measured in full: {problem}"),
            "See engines.log in the run’s folder for its output.",
        ),
        BatchWarning::Failures { errors, row } => WarningText::new(
            "batch_failures",
            &format!("{} failed, first for {}.", count(errors, "request"), name(row)),
            "Repeats with a failure are left out. If an engine fails a whole batch, larger batches are skipped for it.",
        ),
        BatchWarning::UnequalReplies { most, fewest } => WarningText::new(
            "unequal_work",
            &unequal("output", |row| row.tokens, most, fewest),
            "The ratios are not fair, because longer replies spend a smaller share of their time in prefill. Lower --output-tokens to a length that every engine reaches.",
        ),
        BatchWarning::UnequalPrompts { most, fewest } => WarningText::new(
            "unequal_work",
            &unequal("prompt", |row| row.input_tokens, most, fewest),
            "The engines do different work, because their tokenizers or chat templates differ. Set --api to completions to leave the templates out.",
        ),
        BatchWarning::WideSpread { spread, row } => WarningText::new(
            "wide_spread",
            &format!("The repeats differ by up to {}, for {}.", percent(spread), name(row)),
            "A smaller difference between engines may be chance. Stop other work on the machine, or raise --repeats.",
        ),
        BatchWarning::SlowSubmission { share } => WarningText::new(
            "slow_submission",
            &format!(
                "Sending a batch took up to {} of its time, so it did not arrive at once.",
                percent(share)
            ),
            "Its TPS may be too low by that much. Raise --output-tokens, or give loadline more cores.",
        ),
    }
}
