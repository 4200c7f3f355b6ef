//! The table of a batch run, with a row for each engine, class and batch size.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::stats::{average, ratio};
use crate::log::batch::Round;
use crate::summary::{BatchTotals, StepSummary, Summary};

/// One engine at one batch size. Tokens and seconds are the means over the repeats in which every request succeeded
/// and loadline did not pause.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BatchRow {
    /// The label of the engine.
    pub engine: String,
    /// The name of the class.
    pub class: String,
    /// The number of prompts that were sent at once.
    pub batch_size: u64,
    /// The number of repeats that the means are over.
    pub repeats: u64,
    /// The prompt tokens of one batch.
    pub input_tokens: Option<f64>,
    /// The output tokens of one batch.
    pub tokens: Option<f64>,
    /// The time from submitting a batch to its last token.
    pub seconds: Option<f64>,
    /// The output tokens a second: tokens / seconds.
    pub tps: Option<f64>,
    /// The prompt tokens a second, until every reply had its first token.
    pub prefill_tps: Option<f64>,
    /// The output tokens a second after each reply's first, from the earliest first token on.
    pub decode_tps: Option<f64>,
    /// The output tokens a second of each repeat.
    pub each_tps: Vec<f64>,
    /// (highest − lowest) of `each_tps`, as a share of `tps`.
    pub spread: Option<f64>,
    /// `tps` divided by the first engine's `tps`.
    pub ratio: Option<f64>,
    /// The number of requests that ended, including the warm-up.
    pub requests: u64,
    /// The number of requests that failed, including the warm-up.
    pub errors: u64,
    /// The options that the engine was started with.
    pub options: BTreeMap<String, Value>,
}

impl BatchRow {
    /// The lowest and the highest output tokens a second among the repeats.
    pub fn range(&self) -> Option<(f64, f64)> {
        let each = || self.each_tps.iter().copied();
        each().reduce(f64::min).zip(each().reduce(f64::max))
    }
}

/// The steps that have the same engine, class and size as `like`, including the warm-up.
pub(crate) fn steps_like(summary: &Summary, like: Round) -> impl Iterator<Item = (Round, &StepSummary)> {
    let rounds = summary.steps.iter().filter_map(|step| Some((step.round?, step)));
    rounds.filter(move |&(round, _)| Round { repeat: like.repeat, ..round } == like)
}

/// A row for each planned batch, ordered by class, then by size, and then by engine.
pub(crate) fn rows(summary: &Summary) -> Vec<BatchRow> {
    let (setup, mut rows) = (&summary.setup, Vec::new());
    for class in 0..setup.classes.len() {
        for &size in &setup.batch_sizes {
            let each =
                (0..setup.engines.len()).map(|engine| row(summary, Round { engine, class, size, repeat: 0 }));
            let each: Vec<BatchRow> = each.collect();
            let first = each.first().and_then(|first| first.tps);
            let with_ratio = |row: BatchRow| BatchRow {
                ratio: row.tps.zip(first).and_then(|(tps, first)| ratio(tps, first)),
                ..row
            };
            rows.extend(each.into_iter().map(with_ratio));
        }
    }
    rows
}

fn row(summary: &Summary, like: Round) -> BatchRow {
    let steps = || steps_like(summary, like);
    let was_timed = |step: &StepSummary| summary.pauses_in(step, &summary.generator_pauses).is_empty();
    let whole = steps()
        .filter(|(round, step)| !round.is_warm_up() && step.totals.served == like.size && was_timed(step));
    let repeats: Vec<&BatchTotals> = whole.map(|(_, step)| &step.totals).collect();
    // If one repeat lacks a figure, that figure has no mean. Otherwise it would be over other repeats than the rest of
    // the row.
    let mean = |of: &dyn Fn(&BatchTotals) -> Option<f64>| {
        average(repeats.iter().map(|totals| of(totals)).collect::<Option<Vec<f64>>>()?)
    };
    let rate = |of: fn(&BatchTotals) -> Option<(f64, f64)>| {
        ratio(mean(&|totals| Some(of(totals)?.0))?, mean(&|totals| Some(of(totals)?.1))?)
    };
    let variant = &summary.setup.engines[like.engine];
    let mut row = BatchRow {
        engine: variant.label.clone(),
        class: summary.setup.classes[like.class].name.clone(),
        batch_size: like.size,
        repeats: repeats.len() as u64,
        input_tokens: mean(&BatchTotals::input_tokens),
        tokens: mean(&|totals| Some(totals.whole()?.0)),
        seconds: mean(&|totals| Some(totals.whole()?.1)),
        tps: rate(BatchTotals::whole),
        prefill_tps: rate(BatchTotals::prefill),
        decode_tps: rate(BatchTotals::decode),
        each_tps: repeats
            .iter()
            .filter_map(|totals| totals.whole())
            .filter_map(|(tokens, seconds)| ratio(tokens, seconds))
            .collect(),
        spread: None,
        ratio: None,
        requests: steps().map(|(_, step)| step.totals.served + step.totals.failed).sum(),
        errors: steps().map(|(_, step)| step.totals.failed).sum(),
        options: variant.options.clone(),
    };
    let range = row.range().filter(|_| row.each_tps.len() > 1);
    row.spread = range.zip(row.tps).and_then(|((low, high), tps)| ratio(high - low, tps));
    row
}
