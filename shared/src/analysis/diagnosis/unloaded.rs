//! Estimates how long the replies of a class take on the idle server, from what the run has measured.

use std::ops::RangeInclusive;
use std::time::Duration;

use crate::analysis::StepReport;
use crate::base::stats::select;
use crate::base::units::to_ms;
use crate::log::step::StepKind;
use crate::plan::metric::Metric;
use crate::summary::{Columns, FirstRequest, Sample, SampleOutcome, Summary};

/// With fewer comparable replies than this in a lighter step, rougher estimates are used too.
const MIN_COMPARABLE_REPLIES: usize = 3;
/// This quantile of a loaded step is a rough estimate of the unloaded time.
pub const FASTEST_QUANTILE: f64 = 0.1;
/// Prefill time grows no faster than this power of the prompt's length.
const MAX_PREFILL_EXPONENT: f64 = 1.5;

/// The time of a reply's first output, if `metric` counts as that. A reply that was not streamed has only its end.
pub fn first_output_ms(sample: &Sample, metric: Metric) -> Option<f64> {
    if metric == Metric::E2el { sample.served() } else { sample.first_output() }.map(to_ms)
}

/// The length by which requests are comparable: the milliseconds of any audio, or else the tokens of the prompt.
pub fn length(audio: Option<Duration>, input_tokens: Option<u32>) -> u32 {
    audio.map(|audio| audio.as_millis() as u32).or(input_tokens).unwrap_or(0)
}

/// The least loaded requests of one class.
pub struct Unloaded<'a> {
    /// The index of the lightest step.
    pub step: Option<usize>,
    /// The requests of the class in the lightest step.
    requests: Option<&'a Columns>,
    /// Whether the lightest step sent one request at a time.
    is_sync: bool,
    /// The first request of the class that the server answered.
    first: Option<FirstRequest>,
    /// The metric that counts as the first output.
    metric: Metric,
}

impl<'a> Unloaded<'a> {
    /// Finds the requests to compare with those of the step at `index`.
    pub fn new(
        summary: &'a Summary,
        steps: &[StepReport],
        index: usize,
        class: &str,
        metric: Metric,
    ) -> Self {
        let load = |step: &StepReport| if step.kind == StepKind::Sync { 0.0 } else { step.level() };
        let is_lighter = |&(other, step): &(usize, &StepReport)| {
            // A light segment of a pattern may still carry the backlog of a burst that came before it.
            let is_usable = step.kind == StepKind::Sync
                || (step.is_judged() && (step.kind != StepKind::Pattern || other < index));
            is_usable && load(step) < load(&steps[index]) && step.classes[class].requests.ok > 0
        };
        let lightest =
            steps.iter().enumerate().filter(is_lighter).min_by(|a, b| load(a.1).total_cmp(&load(b.1)));
        let class_index = summary.setup.class_index(class).ok();
        Self {
            step: lightest.map(|(index, _)| index),
            requests: lightest.map(|(index, _)| &summary.steps[index].classes[class].requests),
            is_sync: lightest
                .is_some_and(|(_, step)| step.kind == StepKind::Sync || step.concurrency == Some(1)),
            first: class_index.and_then(|index| summary.history.first_requests.get(&index)).copied(),
            metric,
        }
    }

    fn successes(&self) -> impl Iterator<Item = Sample> {
        self.requests.into_iter().flat_map(Columns::iter).filter(|sample| sample.outcome == SampleOutcome::Ok)
    }

    /// Whether some request had the server to itself, in a step or as a trial.
    pub fn is_anchored(&self) -> bool {
        self.is_sync || self.first.is_some_and(|first| first.id.is_none())
    }

    /// The unloaded time to the first output for prompts of these `lengths`, in milliseconds.
    /// `loaded` gives the times of such prompts under load.
    pub fn first_output(
        &self,
        lengths: &RangeInclusive<u32>,
        loaded: impl FnOnce() -> Vec<f64>,
    ) -> Option<f64> {
        let scaled_up = |tokens: u32, time: f64| {
            time * (f64::from(*lengths.end()) / f64::from(tokens.max(1))).max(1.0).powf(MAX_PREFILL_EXPONENT)
        };
        let times = || {
            self.successes().filter_map(|sample| {
                Some((length(sample.audio, sample.input_tokens), first_output_ms(&sample, self.metric)?))
            })
        };
        let comparable =
            times().filter(|(tokens, _)| lengths.contains(tokens)).map(|(_, time)| time).collect();
        let first = self.first.and_then(|first| {
            let streamed = first.ttft.or(first.ttfa).filter(|_| self.metric != Metric::E2el);
            Some(scaled_up(length(first.audio, Some(first.input_tokens)), to_ms(streamed.or(first.e2el)?)))
        });
        let from_other_lengths =
            || select(&mut times().map(|(tokens, time)| scaled_up(tokens, time)).collect::<Vec<_>>(), 0.5);
        self.lowest_estimate(comparable, first, || {
            [from_other_lengths(), select(&mut loaded(), FASTEST_QUANTILE)]
        })
    }

    /// The unloaded TPOT, in milliseconds. `loaded` gives the TPOTs under load.
    pub fn tpot(&self, loaded: impl FnOnce() -> Vec<f64>) -> Option<f64> {
        let comparable = self.successes().filter_map(|sample| sample.latency.tpot.map(to_ms)).collect();
        let first = self.first.and_then(|first| first.tpot.map(to_ms));
        self.lowest_estimate(comparable, first, || [None, select(&mut loaded(), FASTEST_QUANTILE)])
    }

    /// Load and a cold start can only add time, so of several doubtful estimates the lowest is the best.
    fn lowest_estimate(
        &self,
        mut comparable: Vec<f64>,
        first: Option<f64>,
        rough_estimates: impl FnOnce() -> [Option<f64>; 2],
    ) -> Option<f64> {
        let has_enough = comparable.len() >= MIN_COMPARABLE_REPLIES;
        let rough = if has_enough { [None; 2] } else { rough_estimates() };
        let first = first.filter(|_| !(has_enough && self.is_sync));
        [select(&mut comparable, 0.5), first].into_iter().chain(rough).flatten().reduce(f64::min)
    }
}
