//! Batches: the same prompts at once to each engine, and the throughput that comes of it.

mod tally;
mod timed;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::tally::Tally;
pub use self::timed::Timed;
use crate::draw::Key;
use crate::plan::Plan;
use crate::stats::{average, ratio};
use crate::summary::{StepSummary, Summary};

/// One batch to one engine.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Round {
    /// Places among the plan's variants, and among its classes.
    pub engine: usize,
    pub class: usize,
    pub size: u64,
    /// From 1. The warm-up is 0.
    pub repeat: u64,
}

impl Round {
    pub fn is_warm_up(self) -> bool {
        self.repeat == 0
    }

    /// Keys its lengths and its text, which are the same for every engine and every repeat.
    pub fn work(self, key: Key) -> Key {
        key.with(self.class as u64).with(self.size)
    }

    /// Keys its salt, which keeps a repeat out of the cache that the one before has filled.
    pub fn salt(self, key: Key) -> Key {
        self.work(key).with(self.repeat)
    }
}

/// An engine's come together, since two that are in-process may not fit on one GPU.
pub fn rounds(plan: &Plan) -> impl Iterator<Item = Round> + use<> {
    let (classes, sizes, repeats) = (plan.classes.len(), plan.load.batch_sizes(), plan.load.repeats());
    let workloads =
        (0..plan.variants().len()).flat_map(move |engine| (0..classes).map(move |class| (engine, class)));
    workloads.flat_map(move |(engine, class)| {
        let sizes = sizes.clone().into_iter();
        sizes.flat_map(move |size| (0..=repeats).map(move |repeat| Round { engine, class, size, repeat }))
    })
}

/// What became known of an engine when its turn came.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct EngineState {
    /// Such as `vllm 0.32.0, torch 2.13.0, on cpu`.
    pub description: Option<String>,
    pub model: Option<String>,
    /// Those that an in-process engine ran with, its defaults among them.
    pub settings: BTreeMap<String, Value>,
    /// Why it could not start, or go on.
    pub problem: Option<String>,
}

/// One engine at one batch size. Tokens and seconds are the means of the repeats in which every request succeeded.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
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
pub fn rows(summary: &Summary) -> Vec<BatchRow> {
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
    let whole = steps().filter(|(round, step)| !round.is_warm_up() && step.tally.served == like.size);
    let tallies: Vec<&Tally> = whole.map(|(_, step)| &step.tally).collect();
    // A figure that one repeat lacks would be of other repeats than the rest.
    let mean = |of: &dyn Fn(&Tally) -> Option<f64>| {
        average(tallies.iter().map(|tally| of(tally)).collect::<Option<Vec<f64>>>()?)
    };
    let rate = |of: fn(&Tally) -> Option<(f64, f64)>| {
        ratio(mean(&|tally| Some(of(tally)?.0))?, mean(&|tally| Some(of(tally)?.1))?)
    };
    let variant = &summary.setup.engines[like.engine];
    let mut row = BatchRow {
        engine: variant.label.clone(),
        class: summary.setup.classes[like.class].name.clone(),
        batch_size: like.size,
        repeats: tallies.len() as u64,
        input_tokens: mean(&Tally::input_tokens),
        tokens: mean(&|tally| Some(tally.whole()?.0)),
        seconds: mean(&|tally| Some(tally.whole()?.1)),
        tps: rate(Tally::whole),
        prefill_tps: rate(Tally::prefill),
        decode_tps: rate(Tally::decode),
        each_tps: tallies
            .iter()
            .filter_map(|tally| tally.whole())
            .filter_map(|(tokens, seconds)| ratio(tokens, seconds))
            .collect(),
        spread: None,
        ratio: None,
        requests: steps().map(|(_, step)| step.tally.served + step.tally.failed).sum(),
        errors: steps().map(|(_, step)| step.tally.failed).sum(),
        options: variant.options.clone(),
    };
    let range = row.range().filter(|_| row.each_tps.len() > 1);
    row.spread = range.zip(row.tps).and_then(|((low, high), tps)| ratio(high - low, tps));
    row
}
