//! Compares the text of the replies: shares of degenerate and wrong ones, and agreement at temperature 0.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Subject;
use super::noise::{Change, Estimate, Pooled, Reading};
use crate::base::stats::{average, difference_of_shares, normal, ratio, wilson};
use crate::log::check::{Grade, RequestKind};
use crate::summary::{Quality, Row, Sample, samples};
use crate::verdict::confidence::clumping;

/// The chance of a false alarm that is divided among a gate's figures on the text of replies.
const RISK: f64 = 0.01;
/// All the prompts of a run begin with its salt, and some salts make a healthy model loop more often than others. So
/// the odds of a degenerate reply may differ by this factor between two runs on one server.
const SALT_ODDS_RATIO: f64 = 2.0;
/// The most questions that a run keeps for each load.
const MAX_QUESTIONS: usize = 20_000;

/// How often each question was answered wrongly, and how often it was graded, by a key that is the same in every run.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub(super) struct Questions(BTreeMap<u64, (u32, u32)>);

/// How many of a run's replies at temperature 0 are the same as the base's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Agreement {
    /// The prompts that both runs sent.
    pub compared: u64,
    /// The prompts that got the same reply in both runs.
    pub same: u64,
}

/// The shares of bad replies among `rows`, which must be in the order of falling due. For [`Subject::Correct`] the
/// estimate counts the wrong replies, so that a higher share is always worse.
pub(super) fn estimates(rows: &[Row<'_>]) -> Vec<(Subject, Estimate)> {
    let share = |subject: Subject, is_bad: fn(Sample) -> Option<bool>| {
        let series: Vec<bool> = samples(rows).filter_map(is_bad).collect();
        let (failed, total) = (series.iter().filter(|&&is_bad| is_bad).count() as f64, series.len() as f64);
        (total > 0.0).then(|| (subject, Estimate::Share { failed, total, clumping: clumping(&series) }))
    };
    let each = [
        share(Subject::Degenerate, |sample| Some(sample.check?.degenerate.is_some())),
        share(Subject::Correct, |sample| is_wrong(sample.grade()?)),
        share(Subject::OutOfTokens, |sample| Some(sample.grade()? == Grade::OutOfTokens)),
        share(Subject::Underruns, |sample| sample.has_audible_gap()),
        word_errors(rows).map(|estimate| (Subject::WordErrors, estimate)),
    ];
    each.into_iter().flatten().collect()
}

/// The word error rate, capped at 1. The errors of one transcript come together, and the clumping allows for that: it is
/// the scatter among the transcripts, divided by the scatter that independent words would have.
fn word_errors(rows: &[Row<'_>]) -> Option<Estimate> {
    let each = || {
        samples(rows)
            .filter_map(|sample| sample.check?.words)
            .map(|words| [words.errors, words.spoken].map(f64::from))
    };
    let total: f64 = each().map(|[_, spoken]| spoken).sum();
    let failed = each().map(|[errors, _]| errors).sum::<f64>().min(total);
    let rate = ratio(failed, total)?;
    let scatter = each().map(|[errors, spoken]| (errors - rate * spoken).powi(2)).sum();
    let clumping = ratio(scatter, total * rate * (1.0 - rate)).unwrap_or(1.0).max(1.0);
    Some(Estimate::Share { failed, total, clumping })
}

/// The share of a whole run's replies that leaked.
pub(super) fn leaks(quality: Quality) -> Estimate {
    Estimate::Share { failed: quality.leaked as f64, total: quality.checked as f64, clumping: 1.0 }
}

/// How far another salt may raise a `share` of degenerate replies.
fn rise_by_salt(share: f64) -> f64 {
    SALT_ODDS_RATIO * share / (1.0 - share + SALT_ODDS_RATIO * share) - share
}

fn is_wrong(grade: Grade) -> Option<bool> {
    (grade != Grade::OutOfTokens).then_some(grade == Grade::Wrong)
}

impl Questions {
    pub fn of(rows: &[Row<'_>]) -> Self {
        let mut questions = Self::default();
        for sample in samples(rows) {
            if let Some((question, is_wrong)) = sample.question.zip(sample.grade().and_then(is_wrong)) {
                let key = u64::from(question) * 2 + u64::from(sample.kind == RequestKind::Canary);
                questions.add(key, (is_wrong.into(), 1));
            }
        }
        questions
    }

    /// The questions of several runs together.
    pub fn merged<'a>(runs: impl Iterator<Item = &'a Self>) -> Self {
        let mut all = Self::default();
        runs.flat_map(|run| &run.0).for_each(|(&key, &counts)| all.add(key, counts));
        all
    }

    fn add(&mut self, key: u64, (wrong, graded): (u32, u32)) {
        if self.0.len() < MAX_QUESTIONS || self.0.contains_key(&key) {
            let counts = self.0.entry(key).or_default();
            *counts = (counts.0 + wrong, counts.1 + graded);
        }
    }

    /// Whether the questions were graded at least twice each, on average.
    fn are_repeated(&self) -> bool {
        self.0.values().map(|&(_, graded)| u64::from(graded)).sum::<u64>() >= 2 * self.0.len() as u64
    }

    /// The rise in the share of wrong replies from `base`, as `[low, likely, high]`, on the questions that both have.
    /// The difficulty of a question cancels out, so this is narrower than an interval from two separate shares. It is
    /// Agresti and Min's interval, which adds half a pair to each of the four outcomes.
    ///
    /// Returns `None` unless the runs share at least half of the questions of the smaller one.
    fn rise_from(&self, base: &Self, z: f64) -> Option<[f64; 3]> {
        let share = |&(wrong, graded): &(u32, u32)| f64::from(wrong) / f64::from(graded);
        let rises: Vec<f64> =
            self.0.iter().filter_map(|(key, counts)| Some(share(counts) - share(base.0.get(key)?))).collect();
        let likely =
            average(rises.iter().copied()).filter(|_| rises.len() * 2 >= self.0.len().min(base.0.len()))?;
        let n = rises.len() as f64 + 2.0;
        let mean = rises.iter().sum::<f64>() / n;
        let mean_square = (rises.iter().map(|rise| rise * rise).sum::<f64>() + 1.0) / n;
        let reach = z * ((mean_square - mean * mean) / n).sqrt();
        Some([(mean - reach).clamp(-1.0, likely), likely, (mean + reach).clamp(likely, 1.0)])
    }
}

impl Agreement {
    /// Compares two runs' digests of replies. Returns `None` if they have no prompt in common.
    pub(super) fn of(run: &BTreeMap<u64, u64>, base: &BTreeMap<u64, u64>) -> Option<Self> {
        let each: Vec<bool> =
            run.iter().filter_map(|(prompt, reply)| Some(base.get(prompt)? == reply)).collect();
        let same = each.iter().filter(|&&is_same| is_same).count() as u64;
        (!each.is_empty()).then_some(Self { compared: each.len() as u64, same })
    }
}

/// The figures on the text of replies that one gate judges together.
#[derive(Debug, Clone, Copy)]
pub(super) struct QualityFamily {
    z: f64,
    threshold: f64,
}

impl QualityFamily {
    pub fn new(figures: usize, threshold: f64) -> Self {
        Self { z: normal(1.0 - RISK / figures.max(1) as f64), threshold }
    }

    /// Compares a run's share with the base's. `questions` has the base's and then the run's.
    pub fn read(
        self,
        subject: Subject,
        base: Option<Pooled>,
        run: Estimate,
        questions: [&Questions; 2],
    ) -> Reading {
        let rise = |base: Pooled| {
            let separate = difference_of_shares(base.estimate.trials(1.0)?, run.trials(base.drift)?, self.z);
            let paired = questions[1].rise_from(questions[0], self.z * base.drift.max(1.0).sqrt());
            // Pairs count each question once, however often it was asked, so a short file would never show a change.
            let are_repeated = questions.iter().all(|questions| questions.are_repeated());
            let width = |[low, _, high]: [f64; 3]| high - low;
            Some(
                paired.filter(|&paired| !are_repeated || width(paired) < width(separate)).unwrap_or(separate),
            )
        };
        let Some((old, [least, likely, most])) =
            base.and_then(|base| Some((base.estimate.value(), rise(base)?)))
        else {
            return Reading::alone(shown(subject, run.value()));
        };
        let of_good_replies = self.threshold * (1.0 - old);
        let allowed = match subject {
            // A word error rate is small, so the threshold is a share of the errors.
            Subject::WordErrors => self.threshold * old,
            Subject::Degenerate => (self.threshold * old).max(rise_by_salt(old)),
            _ => of_good_replies,
        };
        let change = match subject {
            Subject::Leaked if run.value() > 0.0 => Change::Worse,
            _ => Change::of([least, likely, most], allowed, of_good_replies.max(allowed)),
        };
        let [low, difference, high] =
            if subject.is_better_high() { [-most, -likely, -least] } else { [least, likely, most] }.map(Some);
        Reading { value: shown(subject, run.value()), difference, low, high, change }
    }

    /// Compares a run's agreement with 100%.
    pub fn read_agreement(self, Agreement { compared, same }: Agreement) -> Reading {
        let value = ratio(same as f64, compared as f64).unwrap_or(1.0);
        let (below, above) = wilson(value, compared as f64, self.z);
        let [low, difference, high] = [value - below, value, value + above].map(|share| share - 1.0);
        let change = Change::of([-high, -difference, -low], self.threshold, self.threshold);
        Reading { value, difference: Some(difference), low: Some(low), high: Some(high), change }
    }
}

/// The value that a row shows for an estimate of `subject`.
pub(super) fn shown(subject: Subject, estimated: f64) -> f64 {
    if subject == Subject::Correct { 1.0 - estimated } else { estimated }
}
