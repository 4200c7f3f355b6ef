//! The figures of one run that are compared, each with an estimate of its noise.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::noise::{BLOCKS, Estimate};
use super::quality::{self, Questions};
use super::{Figure, Statistic, Subject};
use crate::analysis::{Figures, session_times};
use crate::base::stats::{Distribution, ratio};
use crate::plan::By;
use crate::report::label::in_class;
use crate::report::sizing::Sizing;
use crate::report::{Conclusion, Report};
use crate::summary::{Row, Sample, SampleOutcome, Sessions, samples};
use crate::verdict::confidence::clumping;

/// A block needs this many requests to say anything about the noise.
const MIN_IN_A_BLOCK: usize = 2;

const LATENCIES: [Subject; 5] =
    [Subject::Ttft, Subject::Tpot, Subject::Ttfa, Subject::E2el, Subject::Session];

/// One figure of one run at one load.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Entry {
    pub at: String,
    pub figure: Figure,
    pub unit: String,
    pub estimate: Estimate,
    /// Whether the figure varies little enough to be gated by default.
    pub is_gated_by_default: bool,
    /// The grades of the single questions, for the share of correct replies.
    pub questions: Questions,
}

impl Entry {
    /// An entry that is gated by default.
    pub fn new(at: &str, figure: impl Into<Figure>, unit: &str, estimate: Estimate) -> Self {
        let (at, figure, unit) = (at.into(), figure.into(), unit.into());
        Self { at, figure, unit, estimate, is_gated_by_default: true, questions: Questions::default() }
    }
}

/// The figures on the text of the replies in `rows`, which must be in the order of falling due.
pub(super) fn replies(at: &str, rows: &[Row<'_>]) -> Vec<Entry> {
    let entry = |(subject, estimate): (Subject, Estimate)| Entry {
        questions: if subject == Subject::Correct { Questions::of(rows) } else { Questions::default() },
        ..Entry::new(at, subject, "%", estimate)
    };
    quality::estimates(rows).into_iter().map(entry).collect()
}

/// Applies `of` to each of `BLOCKS` consecutive blocks of `values`. The result is empty if there are too few values.
fn in_blocks<T, F>(values: &[T], of: impl Fn(&[T]) -> Option<F>) -> Vec<F> {
    let block = |nth: usize| of(&values[nth * values.len() / BLOCKS..(nth + 1) * values.len() / BLOCKS]);
    let blocks = (values.len() >= BLOCKS * MIN_IN_A_BLOCK).then(|| (0..BLOCKS).map(block).collect());
    blocks.flatten().unwrap_or_default()
}

fn served(rows: &[Row<'_>]) -> impl Iterator<Item = Sample> {
    samples(rows).filter(|sample| sample.outcome == SampleOutcome::Ok)
}

pub(super) fn latencies(figures: &Figures, rows: &[Row<'_>], sessions: &Sessions) -> Vec<(Figure, Estimate)> {
    let mut estimates = Vec::new();
    for (subject, metric) in LATENCIES.into_iter().filter_map(|subject| Some((subject, subject.metric()?))) {
        let values: Vec<Duration> = match subject {
            Subject::Session => session_times(&sessions.measured()),
            _ => served(rows).filter_map(|sample| sample.figure(metric)).collect(),
        };
        let blocks = in_blocks(&values, |block| Distribution::of(block.iter().copied()));
        estimates.extend(Statistic::ALL.iter().filter_map(|&statistic| {
            let value = statistic.of(figures.latency[metric]?).filter(|&ms| ms > 0.0)?;
            let parts: Vec<f64> = blocks.iter().filter_map(|&block| statistic.of(block)).collect();
            Some((Figure { subject, statistic: Some(statistic) }, Estimate::of_parts(value, value, &parts)))
        }));
    }
    estimates
}

/// With a fixed number of requests in flight, throughput is proportional to each request's own speed. The noise is
/// estimated from that speed, because it does not suffer when replies end in waves.
pub(super) fn throughput(figures: &Figures, rows: &[Row<'_>]) -> Option<Estimate> {
    let speed = |rows: &[Row<'_>]| {
        let work = |sample: Sample| {
            sample
                .items
                .or(sample.output_tokens)
                .map(f64::from)
                .or(sample.audio.map(|audio| audio.as_secs_f64()))
        };
        ratio(served(rows).filter_map(work).sum(), samples(rows).map(|sample| sample.age.as_secs_f64()).sum())
    };
    let value = figures.throughput.or_tokens(figures.output_tps).filter(|&value| value > 0.0)?;
    Some(Estimate::of_parts(value, speed(rows).unwrap_or(value), &in_blocks(rows, speed)))
}

pub(super) fn errors(failed: u64, total: u64, rows: &[Row<'_>]) -> Option<Estimate> {
    let series: Vec<bool> = samples(rows).map(|sample| sample.outcome.is_unserved()).collect();
    (total > 0).then(|| Estimate::Share {
        failed: failed as f64,
        total: total as f64,
        clumping: clumping(&series),
    })
}

/// A sweep's capacity and SLO load.
pub(super) fn answers(report: &Report, by: By) -> Vec<Entry> {
    let entry = |subject: Subject, unit: &str, estimate: Estimate| Entry::new("", subject, unit, estimate);
    let capacity = report.capacity.filter(|capacity| capacity.rps > 0.0);
    let mut entries = Vec::from_iter(capacity.map(|capacity| {
        entry(Subject::Capacity, "req/s", Estimate::within(capacity.rps, capacity.low, capacity.high))
    }));
    let unit = if by == By::Rate { "req/s" } else { "users" };
    let Some(slo_load) = &report.slo_load else {
        // That no load passes is a result too, and the worst one.
        let none = Estimate::Level { value: 0.0, below: 0.0, above: 0.0, freedom: 1 };
        let is_missed = report.meta.sweep && report.conclusion() == Conclusion::MissedObjectives;
        entries.extend(is_missed.then(|| entry(Subject::SloLoad, unit, none)));
        return entries;
    };
    let load = slo_load.load;
    entries.push(entry(Subject::SloLoad, unit, Estimate::within(load.value, Some(load.low), load.high)));
    entries
}

/// The cost of tokens and the output of each GPU. Both follow from the SLO load, and have its noise.
pub(super) fn sized(slo_load: Estimate, sizing: Sizing) -> impl Iterator<Item = Entry> {
    let entry = |subject: Subject, unit: &str, estimate: Estimate| Entry {
        is_gated_by_default: false,
        ..Entry::new("", subject, unit, estimate)
    };
    let cost = sizing.cost_per_million_output_tokens.filter(|&cost| cost > 0.0);
    let cost = cost
        .map(|cost| entry(Subject::Cost, "a million output tokens", slo_load.inversely_proportional(cost)));
    let per_gpu =
        sizing.output_tps_per_gpu.map(|tps| entry(Subject::PerGpu, "tokens/s", slo_load.proportional(tps)));
    cost.into_iter().chain(per_gpu)
}

pub(super) fn batches(report: &Report) -> Vec<Entry> {
    let each = report.batch.iter().flat_map(|row| {
        // If a run has only one engine, that engine is compared with the other run's, whatever their names.
        let engine =
            Some(format!(" on {}", row.engine)).filter(|_| report.meta.engines.len() > 1).unwrap_or_default();
        let at = in_class(
            format!("a batch of {}{engine}", row.batch_size),
            &row.class,
            report.steps.has_several_classes(),
        );
        let entry =
            |subject: Subject, unit: &str, estimate: Estimate| Entry::new(&at, subject, unit, estimate);
        let tps = row
            .tps
            .map(|tps| entry(Subject::Throughput, "tokens/s", Estimate::of_parts(tps, tps, &row.each_tps)));
        [tps, errors(row.errors, row.requests, &[]).map(|estimate| entry(Subject::Errors, "%", estimate))]
    });
    each.flatten().collect()
}
