//! What a class's replies take on the idle server, as well as the run can tell.

use std::ops::RangeInclusive;

use crate::analysis::StepReport;
use crate::base::stats::select;
use crate::base::units::to_ms;
use crate::log::step::StepKind;
use crate::report::Report;
use crate::summary::{Columns, Fate, First, Sample, Summary};

/// Without so many lighter replies like it, a reply is set against the quickest tenth in its own step too.
const FEWEST: usize = 3;
const QUICKEST: f64 = 0.1;
/// A prompt's cost grows no faster than this power of its length.
const STEEPEST: f64 = 1.5;

pub struct Unloaded<'a> {
    /// The index of the lightest step, and its requests.
    pub step: Option<usize>,
    requests: Option<&'a Columns>,
    is_sync: bool,
    first: Option<First>,
}

impl<'a> Unloaded<'a> {
    /// To set against the step at `index`.
    pub fn new(summary: &'a Summary, report: &Report, index: usize, class: &str) -> Self {
        let rank = |step: &StepReport| if step.kind == StepKind::Sync { 0.0 } else { step.level() };
        let is_lighter = |&(nth, step): &(usize, &StepReport)| {
            // A light segment after a burst still carries its backlog.
            let is_fit = step.kind == StepKind::Sync
                || (step.is_judged() && (step.kind != StepKind::Pattern || nth < index));
            is_fit && rank(step) < rank(&report.steps[index]) && step.classes[class].requests.ok > 0
        };
        let lightest =
            report.steps.iter().enumerate().filter(is_lighter).min_by(|a, b| rank(a.1).total_cmp(&rank(b.1)));
        Self {
            step: lightest.map(|own| own.0),
            requests: lightest.map(|(nth, _)| &summary.steps[nth].classes[class].requests),
            is_sync: lightest.is_some_and(|own| own.1.kind == StepKind::Sync || own.1.concurrency == Some(1)),
            first: summary
                .setup
                .place_of(class)
                .ok()
                .and_then(|place| summary.course.firsts.get(&place))
                .copied(),
        }
    }

    fn successes(&self) -> impl Iterator<Item = Sample> {
        self.requests.into_iter().flat_map(Columns::iter).filter(|sample| sample.fate == Fate::Ok)
    }

    /// Whether some request had the server to itself.
    pub fn is_anchored(&self) -> bool {
        self.is_sync || self.first.is_some_and(|first| first.id.is_none())
    }

    /// For prompts of these lengths. `own` are the step's.
    pub fn first_output(&self, lengths: &RangeInclusive<u32>, own: impl FnOnce() -> Vec<f64>) -> Option<f64> {
        let at_most = |tokens: u32, time: f64| {
            time * (f64::from(*lengths.end()) / f64::from(tokens.max(1))).max(1.0).powf(STEEPEST)
        };
        let all = || {
            self.successes()
                .filter_map(|sample| Some((sample.input_tokens.unwrap_or(0), to_ms(sample.first_output()?))))
        };
        let alike = all().filter(|own| lengths.contains(&own.0)).map(|own| own.1).collect();
        let first =
            self.first.and_then(|first| Some(at_most(first.input_tokens, to_ms(first.ttft.or(first.e2el)?))));
        let unlike =
            || select(&mut all().map(|(tokens, time)| at_most(tokens, time)).collect::<Vec<_>>(), 0.5);
        self.least(alike, first, || [unlike(), select(&mut own(), QUICKEST)])
    }

    pub fn tpot(&self, own: impl FnOnce() -> Vec<f64>) -> Option<f64> {
        let alike = self.successes().filter_map(|sample| sample.tpot.map(to_ms)).collect();
        self.least(alike, self.first.and_then(|first| first.tpot.map(to_ms)), || {
            [None, select(&mut own(), QUICKEST)]
        })
    }

    /// Load and a cold start only ever add time, so where no one figure can be trusted, the least is.
    fn least(
        &self,
        mut alike: Vec<f64>,
        first: Option<f64>,
        guesses: impl FnOnce() -> [Option<f64>; 2],
    ) -> Option<f64> {
        let are_enough = alike.len() >= FEWEST;
        let guesses = if are_enough { [None; 2] } else { guesses() };
        let first = first.filter(|_| !(are_enough && self.is_sync));
        [select(&mut alike, 0.5), first].into_iter().chain(guesses).flatten().reduce(f64::min)
    }
}
