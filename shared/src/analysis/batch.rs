//! A batch's table: a row for each engine, class and size.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::stats::{average, ratio};
use crate::log::batch::Round;
use crate::summary::{BatchTotals, StepSummary, Summary};

/// One engine at one batch size. Tokens and seconds are the means of the repeats in which every request succeeded
/// and loadline did not pause.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BatchRow {
    pub engine: String,
    pub class: String,
    pub batch_size: u64,
    pub repeats: u64,
    pub input_tokens: Option<f64>,
    pub tokens: Option<f64>,
    pub seconds: Option<f64>,
    pub tps: Option<f64>,
    pub prefill_tps: Option<f64>,
    pub decode_tps: Option<f64>,
    /// Of each repeat.
    pub each_tps: Vec<f64>,
    /// The highest of those less the lowest, as a share of `tps`.
    pub spread: Option<f64>,
    /// To the first engine's `tps`.
    pub ratio: Option<f64>,
    /// Those that ended, and those of them that failed, in the warm-up too.
    pub requests: u64,
    pub errors: u64,
    pub options: BTreeMap<String, Value>,
}

impl BatchRow {
    /// The lowest and the highest TPS of its repeats.
    pub fn range(&self) -> Option<(f64, f64)> {
        let each = || self.each_tps.iter().copied();
        each().reduce(f64::min).zip(each().reduce(f64::max))
    }
}

/// The steps of one engine, class and size, with the warm-up.
pub(crate) fn steps_like(summary: &Summary, like: Round) -> impl Iterator<Item = (Round, &StepSummary)> {
    let rounds = summary.steps.iter().filter_map(|step| Some((step.round?, step)));
    rounds.filter(move |&(round, _)| Round { repeat: like.repeat, ..round } == like)
}

/// A row for each that was planned: by class, then by size, then by engine.
pub(crate) fn rows(summary: &Summary) -> Vec<BatchRow> {
    let (setup, mut rows) = (&summary.setup, Vec::new());
    for class in 0..setup.classes.len() {
        for &size in &setup.batch_sizes {
            let each =
                (0..setup.engines.len()).map(|engine| row(summary, Round { engine, class, size, repeat: 0 }));
            let each: Vec<BatchRow> = each.collect();
            let first = each.first().and_then(|first| first.tps);
            let with_ratio = |row: BatchRow| BatchRow {
                ratio: row.tps.zip(first).and_then(|(own, first)| ratio(own, first)),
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
    // A figure that one repeat lacks would be of other repeats than the rest.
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
