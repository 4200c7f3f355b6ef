//! Sweeps a case with many seeds, and sets the answers against the truth.

use std::ops::Range;

use loadline_shared::analysis::slo_load::Estimate;
use loadline_shared::base::stats::percentile;
use loadline_shared::plan::Peak;
use loadline_shared::plan::slo::Objective;
use loadline_shared::report::Report;
use loadline_shared::verdict::Verdict;
use rayon::prelude::*;

use super::cases::Case;
use super::{Run, play_lightly, truth};

/// The answers of many runs to one question. `None` is a run that had no answer.
#[derive(Debug, Clone)]
pub struct Answers {
    pub truth: f64,
    pub found: Vec<Option<Estimate>>,
    pub seconds: Vec<f64>,
}

pub fn quantile(values: impl Iterator<Item = f64>, quantile: f64) -> f64 {
    let mut values: Vec<f64> = values.map(|value| value.min(f64::MAX)).collect();
    values.sort_by(f64::total_cmp);
    percentile(&values, quantile).unwrap_or(f64::NAN)
}

impl Answers {
    /// How many intervals hold the truth.
    pub fn covered(&self) -> usize {
        let holds =
            |found: &&Estimate| found.low <= self.truth && found.high.is_none_or(|high| self.truth <= high);
        self.found.iter().flatten().filter(holds).count()
    }

    /// Each run's error, as a share of the truth.
    pub fn errors(&self) -> impl Iterator<Item = f64> {
        self.found.iter().map(|found| found.map_or(0.0, |found| found.value) / self.truth - 1.0)
    }

    pub fn widths(&self) -> impl Iterator<Item = f64> {
        self.found.iter().map(|found| found.map_or(f64::INFINITY, Estimate::width))
    }
}

fn capacity_of(report: &Report) -> Option<Estimate> {
    let found = report.capacity?;
    Some(Estimate { value: found.rps, low: found.low?, high: found.high })
}

fn slo_load_of(report: &Report) -> Option<Estimate> {
    report.slo_load.as_ref().map(|found| found.load)
}

fn sweep(case: &Case, seed: u64, keys: &str, objective: Option<Objective>) -> Run {
    play_lightly(&case.plan(&format!("seed = {seed}; load.kind = 'sweep'; {keys}"), objective), case.server)
}

/// Sweeps for capacity alone.
pub fn capacity(case: &Case, peak: Peak, seeds: Range<u64>) -> Answers {
    let keys = format!("load.steps = 0; load.peak = '{peak}'");
    let each = seeds.into_par_iter().map(|seed| sweep(case, seed, &keys, None));
    let (found, seconds) = each.map(|run| (capacity_of(&run.report), run.time.as_secs_f64())).unzip();
    Answers { truth: truth::capacity(case), found, seconds }
}

/// What default sweeps with an SLO found.
#[derive(Debug, Clone)]
pub struct Sweeps {
    pub capacity: Answers,
    pub slo_load: Answers,
    /// From the same steps, judged against the case's other objective.
    pub other_load: Answers,
    /// How many times a step at the true SLO load was a confident pass.
    pub confident_passes: usize,
}

pub fn sweeps(case: &Case, seeds: Range<u64>) -> Sweeps {
    let (load, other_load) =
        rayon::join(|| truth::slo_load(case, case.objective), || truth::slo_load(case, case.other));
    let others = case.plan("load.kind = 'sweep'", Some(case.other)).objectives();
    let each = seeds.into_par_iter().map(|seed| {
        let Run { summary, mut report, time, .. } = sweep(case, seed, "", Some(case.objective));
        let first_judged = summary.steps.iter().find(|step| step.kind.is_judged());
        let times = [first_judged.map_or(time, |step| step.began), time].map(|time| time.as_secs_f64());
        let (capacity, slo_load) = (capacity_of(&report), slo_load_of(&report));
        let latency = report.steps[0].figures.latency.e2el.map_or(0.0, |e2el| e2el.mean);
        report = Report::new(&summary, &others);
        let passes = is_confident_pass(case, seed, load, latency);
        ([capacity, slo_load, slo_load_of(&report)], times, passes)
    });
    let runs: Vec<([Option<Estimate>; 3], [f64; 2], bool)> = each.collect();
    let answers = |nth: usize, truth: f64| Answers {
        truth,
        found: runs.iter().map(|run| run.0[nth]).collect(),
        seconds: runs.iter().map(|run| run.1[nth.min(1)]).collect(),
    };
    Sweeps {
        capacity: answers(0, truth::capacity(case)),
        slo_load: answers(1, load),
        other_load: answers(2, other_load),
        confident_passes: runs.iter().filter(|run| run.2).count(),
    }
}

/// Of a step that is long enough to be one: 30 s, or 60 unloaded latencies.
fn is_confident_pass(case: &Case, seed: u64, rate: f64, latency_ms: f64) -> bool {
    let (warmup, duration) = (latency_ms * 10.0, (latency_ms * 60.0).max(30_000.0));
    let keys = format!(
        "seed = {seed}; load.rate = {rate}; load.warmup = '{warmup:.0}ms'; load.duration = '{duration:.0}ms'"
    );
    let mut server = case.server;
    // A run's trial request has woken the server.
    server.model.quirks.cold = std::time::Duration::ZERO;
    let step = play_lightly(&case.plan(&keys, Some(case.objective)), server).report.steps.0.remove(0);
    (step.figures.verdict, step.figures.confident) == (Some(Verdict::Pass), Some(true))
}
