//! Measures loadline's accuracy: sweeps a case with many seeds, and compares the estimates with the truth.

use std::ops::Range;

use loadline_shared::analysis::slo_load::{Estimate, LoadBasis};
use loadline_shared::base::stats::percentile;
use loadline_shared::load::workload::Turn;
use loadline_shared::plan::slo::Slo;
use loadline_shared::plan::{Method, Peak};
use loadline_shared::report::Report;
use loadline_shared::verdict::Verdict;
use rayon::prelude::*;

use super::cases::Case;
use super::{Run, play_without_records, truth};

/// The estimates of one figure from many runs.
#[derive(Debug, Clone)]
pub struct Answers {
    /// The true value of the figure.
    pub truth: f64,
    /// Each run's estimate. `None` for a run that gave none.
    pub estimates: Vec<Option<Estimate>>,
    /// The virtual time that each run took to reach its estimate.
    pub seconds: Vec<f64>,
}

/// A quantile of `values`, in which infinity counts as the largest number. NaN if there are no values.
pub fn quantile(values: impl Iterator<Item = f64>, quantile: f64) -> f64 {
    let mut values: Vec<f64> = values.map(|value| value.min(f64::MAX)).collect();
    values.sort_by(f64::total_cmp);
    percentile(&values, quantile).unwrap_or(f64::NAN)
}

impl Answers {
    /// The number of confidence intervals that contain the truth.
    pub fn covered(&self) -> usize {
        let holds = |estimate: &&Estimate| {
            estimate.low <= self.truth && estimate.high.is_none_or(|high| self.truth <= high)
        };
        self.estimates.iter().flatten().filter(holds).count()
    }

    /// Each run's relative error, estimate / truth − 1. A run with no estimate counts as −1.
    pub fn errors(&self) -> impl Iterator<Item = f64> {
        self.estimates
            .iter()
            .map(|estimate| estimate.map_or(0.0, |estimate| estimate.value) / self.truth - 1.0)
    }

    /// The p95 of the size of the runs' errors.
    pub fn error(&self) -> f64 {
        quantile(self.errors().map(f64::abs), 0.95)
    }

    /// Three cells of a Markdown table: the p95 of the error, the number of intervals that contain the truth, and their
    /// median width.
    pub fn quality(&self) -> String {
        let percent = |share: f64| match share * 100.0 {
            percent @ ..9.95 => format!("{percent:.1}%"),
            percent @ ..1e6 => format!("{percent:.0}%"),
            _ => "open".into(),
        };
        format!("{} | {} | {}", percent(self.error()), self.covered(), percent(quantile(self.widths(), 0.5)))
    }

    /// The width of each run's interval. A run with no estimate counts as infinite.
    pub fn widths(&self) -> impl Iterator<Item = f64> {
        self.estimates.iter().map(|estimate| estimate.map_or(f64::INFINITY, Estimate::width))
    }
}

fn capacity_of(report: &Report) -> Option<Estimate> {
    let capacity = report.capacity?;
    Some(Estimate { value: capacity.rps, low: capacity.low?, high: capacity.high })
}

fn slo_load_of(report: &Report) -> Option<Estimate> {
    report.slo_load.as_ref().map(|slo_load| slo_load.load)
}

fn sweep(case: &Case, seed: u64, keys: &str, slo: Option<&Slo>) -> Run {
    play_without_records(&case.plan(&format!("seed = {seed}; load.kind = 'sweep'; {keys}"), slo), case.server)
}

/// Estimates the capacity alone, by the method `peak`, once for each seed.
pub fn capacity(case: &Case, peak: Peak, seeds: Range<u64>) -> Answers {
    let keys = format!("load.steps = 0; load.peak = '{peak}'");
    let each = seeds.into_par_iter().map(|seed| sweep(case, seed, &keys, None));
    let (estimates, seconds) = each.map(|run| (capacity_of(&run.report), run.time.as_secs_f64())).unzip();
    Answers { truth: truth::capacity(case), estimates, seconds }
}

/// The true figures of a case, in requests a second.
#[derive(Debug, Clone, Copy)]
pub struct Truths {
    /// The capacity.
    pub capacity: f64,
    /// The SLO load under the case's objectives.
    pub slo_load: f64,
    /// The SLO load under the case's other objectives.
    pub other_load: f64,
}

impl Truths {
    /// Computes the figures, which takes some seconds.
    pub fn of(case: &Case) -> Self {
        let (slo_load, other_load) =
            rayon::join(|| truth::slo_load(case, &case.slo), || truth::slo_load(case, &case.other));
        Self { capacity: truth::capacity(case), slo_load, other_load }
    }
}

/// The results of many sweeps without evenly spaced steps.
#[derive(Debug, Clone)]
pub struct Modelled {
    /// The estimates of the capacity.
    pub capacity: Answers,
    /// The estimates of the SLO load under the case's objectives.
    pub slo_load: Answers,
    /// The estimates of the SLO load under the case's other objectives, from the same runs.
    pub other_load: Answers,
    /// The number of SLO loads that rest on a model.
    pub by_model: usize,
    /// The latency of a request of mean lengths on the idle server, in seconds.
    pub unloaded_s: f64,
}

/// Sweeps `case` by `method` with `--steps 0 --skip-other-lengths`, once for each seed.
pub fn modelled(case: &Case, truths: Truths, method: Method, seeds: Range<u64>) -> Modelled {
    let (keys, others) = (
        format!("load.steps = 0; load.skip_other_lengths = true; load.method = '{method}'"),
        case.other_objectives(),
    );
    let each = seeds.into_par_iter().map(|seed| {
        let Run { summary, report, time, .. } = sweep(case, seed, &keys, Some(&case.slo));
        let estimates =
            [capacity_of(&report), slo_load_of(&report), slo_load_of(&Report::new(&summary, &others))];
        (
            estimates,
            time.as_secs_f64(),
            report.slo_load.is_some_and(|slo_load| slo_load.basis == LoadBasis::Model),
        )
    });
    let runs: Vec<([Option<Estimate>; 3], f64, bool)> = each.collect();
    let answers = |nth: usize, truth: f64| {
        let (estimates, seconds) =
            runs.iter().map(|&(estimates, seconds, _)| (estimates[nth], seconds)).unzip();
        Answers { truth, estimates, seconds }
    };
    let mean_request =
        Turn { input_tokens: case.input.mean() as u32, output_tokens: case.output.mean() as u32 };
    Modelled {
        capacity: answers(0, truths.capacity),
        slo_load: answers(1, truths.slo_load),
        other_load: answers(2, truths.other_load),
        by_model: runs.iter().filter(|run| run.2).count(),
        unloaded_s: case
            .server
            .unloaded_tokens(mean_request)
            .last()
            .map_or(0.0, |last| last.at.as_secs_f64()),
    }
}

/// The results of many sweeps by steps, with an SLO.
#[derive(Debug, Clone)]
pub struct Sweeps {
    /// The estimates of the capacity.
    pub capacity: Answers,
    /// The estimates of the SLO load under the case's objective.
    pub slo_load: Answers,
    /// The estimates of the SLO load under the case's other objective, from the same steps.
    pub other_load: Answers,
    /// The number of seeds for which a step at exactly the true SLO load was a confident pass.
    pub confident_passes: usize,
}

/// An estimate, and the seconds that the run took to reach the estimate.
type TimedEstimate = (Option<Estimate>, f64);

/// What the sweep with one seed found.
struct SeedResult {
    capacity: TimedEstimate,
    slo_load: TimedEstimate,
    other_load: TimedEstimate,
    is_confident_pass: bool,
}

/// Sweeps `case` with `--method steps`, once for each seed.
pub fn sweeps(case: &Case, seeds: Range<u64>) -> Sweeps {
    let (Truths { capacity, slo_load: load, other_load }, others) =
        (Truths::of(case), case.other_objectives());
    let each = seeds.into_par_iter().map(|seed| {
        let Run { summary, report, time, .. } = sweep(case, seed, "load.method = 'steps'", Some(&case.slo));
        let first_judged = summary.steps.iter().find(|step| step.kind.is_judged());
        let unloaded_ms = report.steps[0].figures.latency.e2el.map_or(0.0, |e2el| e2el.mean);
        SeedResult {
            capacity: (capacity_of(&report), first_judged.map_or(time, |step| step.began).as_secs_f64()),
            slo_load: (slo_load_of(&report), time.as_secs_f64()),
            other_load: (slo_load_of(&Report::new(&summary, &others)), time.as_secs_f64()),
            is_confident_pass: is_confident_pass(case, seed, load, unloaded_ms),
        }
    });
    let results: Vec<SeedResult> = each.collect();
    let answers = |truth: f64, pick: fn(&SeedResult) -> TimedEstimate| {
        let (estimates, seconds) = results.iter().map(pick).unzip();
        Answers { truth, estimates, seconds }
    };
    Sweeps {
        capacity: answers(capacity, |result| result.capacity),
        slo_load: answers(load, |result| result.slo_load),
        other_load: answers(other_load, |result| result.other_load),
        confident_passes: results.iter().filter(|result| result.is_confident_pass).count(),
    }
}

/// Whether a step at `rate` passes with confidence. The step lasts 30 s or 60 unloaded latencies, whichever is longer.
fn is_confident_pass(case: &Case, seed: u64, rate: f64, latency_ms: f64) -> bool {
    let (warmup, duration) = (latency_ms * 10.0, (latency_ms * 60.0).max(30_000.0));
    let keys = format!(
        "seed = {seed}; load.rate = {rate}; load.warmup = '{warmup:.0}ms'; load.duration = '{duration:.0}ms'"
    );
    let mut server = case.server;
    // In a real run, the trial request has already taken the cold start.
    server.model.quirks.cold = std::time::Duration::ZERO;
    let step = play_without_records(&case.plan(&keys, Some(&case.slo)), server).report.steps.0.remove(0);
    (step.figures.verdict, step.figures.confident) == (Some(Verdict::Pass), Some(true))
}
