//! Warnings about the text of the replies, and about the models that wrote it.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::analysis::{Analysis, StepReport, Steps};
use crate::base::stats::{difference_of_shares, normal, ratio};
use crate::log::check::RequestKind;
use crate::log::step::StepKind;
use crate::plan::file_name;
use crate::summary::{GradedCanary, Quality, StepSummary, Summary};

/// The chance of a false warning, for each of the rules that test for a pattern.
const RISK: f64 = 0.001;
/// A share that rises with load by less than this is not worth a warning.
const MIN_RISE: f64 = 0.02;
/// Replies that ran out of tokens matter from this share of those that were to be graded.
const MIN_OUT_OF_TOKENS: f64 = 0.02;

/// A warning about the text of the replies.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the comment of each variant describes its fields")]
pub enum QualityWarning {
    /// More replies are degenerate under load.
    DegenerateUnderLoad(Rise),
    /// More graded replies are wrong under load.
    WrongUnderLoad(Rise),
    /// None of the `lost` canaries whose code had more than about `tokens` after it was answered, and `found` of the
    /// `others` were.
    EarlyCodesLost { tokens: u32, lost: u64, found: u64, others: u64 },
    /// This `share` of the replies that were to be graded ran out of tokens.
    OutOfTokens { share: f64 },
    /// The replies of one `class` named these different `models`.
    SeveralModels { class: String, models: Vec<String> },
    /// All the replies of one `class` named the model `answered`, although it `asked` for one of an unrelated name.
    OtherModel { class: String, asked: String, answered: String },
}

/// A share of bad replies that is higher from some load on.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Rise {
    /// The index of the lightest of the steps with the higher share.
    pub step: usize,
    /// The share in the lighter steps.
    pub below: f64,
    /// The share in that step and the heavier ones.
    pub above: f64,
}

pub(super) fn find(summary: &Summary, analysis: Analysis<'_>) -> impl Iterator<Item = QualityWarning> {
    // Canaries fail at another rate than the workload's own requests, and only some steps have them.
    let by_kind = [false, true].map(|is_canary| quality_of_steps(summary, is_canary));
    let rise_in = |counts| by_kind.iter().find_map(|qualities| rise(analysis.steps, qualities, counts));
    let degenerate = rise_in(|quality| (quality.degenerate, quality.checked));
    let wrong = rise_in(|quality| (quality.wrong(), quality.graded));
    let about_text = [
        degenerate.map(QualityWarning::DegenerateUnderLoad),
        wrong.map(QualityWarning::WrongUnderLoad),
        early_codes_lost(&summary.checks.canaries),
        out_of_tokens(summary, analysis),
    ];
    about_text.into_iter().flatten().chain(unexpected_models(summary))
}

/// The counts of each step, for its canaries or for its other requests.
fn quality_of_steps(summary: &Summary, is_canary: bool) -> Vec<Option<Quality>> {
    let of_step = |step: &StepSummary| {
        let wanted = step.samples().filter(|sample| (sample.kind == RequestKind::Canary) == is_canary);
        Quality::of(wanted.filter_map(|sample| sample.check))
    };
    summary.steps.iter().map(of_step).collect()
}

/// The load that most clearly divides the steps into those with few bad replies and those with more. `counts` gives the
/// bad replies of a step, and all that could have been.
fn rise(steps: &Steps, qualities: &[Option<Quality>], counts: fn(Quality) -> (u64, u64)) -> Option<Rise> {
    // A sweep's lightest load is its sync step, and the steps that hold the server full are its heaviest.
    let load = |step: &StepReport| match step.kind {
        StepKind::Sync => Some(0.0),
        StepKind::Hold | StepKind::Throughput => Some(f64::INFINITY),
        _ => step.is_judged().then(|| step.level()),
    };
    let of_step =
        |(index, step): (usize, &StepReport)| Some((index, load(step)?, counts((*qualities.get(index)?)?)));
    let all: Vec<(usize, f64, (u64, u64))> = steps.iter().enumerate().filter_map(of_step).collect();
    let share_where = |is_wanted: &dyn Fn(f64) -> bool| {
        let wanted = all.iter().filter(|&&(_, load, _)| is_wanted(load));
        let (bad, total) = wanted.fold((0, 0), |sums, &(.., (bad, total))| (sums.0 + bad, sums.1 + total));
        Some((ratio(bad as f64, total as f64)?, total as f64))
    };
    let z = normal(1.0 - RISK / all.len().max(1) as f64);
    let divided_at = |&(step, from, _): &(usize, f64, (u64, u64))| {
        let (below, above) = (share_where(&|load| load < from)?, share_where(&|load| load >= from)?);
        let [least_rise, ..] = difference_of_shares(below, above, z);
        (least_rise > MIN_RISE).then_some((least_rise, Rise { step, below: below.0, above: above.0 }))
    };
    all.iter().filter_map(divided_at).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, rise)| rise)
}

/// A server that keeps only the end of a prompt loses every code that stands further from the end than some length.
fn early_codes_lost(canaries: &[GradedCanary]) -> Option<QualityWarning> {
    let mut canaries = canaries.to_vec();
    canaries.sort_by_key(|canary| Reverse((canary.tokens_after, canary.is_found)));
    let lost = canaries.iter().position(|canary| canary.is_found)?;
    let found = canaries.iter().filter(|canary| canary.is_found).count();
    // If wrong replies had nothing to do with depth, this is the chance that the `lost` furthest codes were all wrong.
    let chance: f64 = (0..lost).map(|nth| 1.0 - found as f64 / (canaries.len() - nth) as f64).product();
    (chance < RISK).then(|| QualityWarning::EarlyCodesLost {
        tokens: canaries[lost].tokens_after,
        lost: lost as u64,
        found: found as u64,
        others: (canaries.len() - lost) as u64,
    })
}

fn out_of_tokens(summary: &Summary, analysis: Analysis<'_>) -> Option<QualityWarning> {
    let Quality { graded, out_of_tokens, .. } = summary.checks.quality;
    // A reply to a schema is graded unasked, and `ignore_eos` then drives it to its limit.
    let is_asked_for = summary.setup.classes.iter().any(|class| class.is_graded)
        || summary.setup.has_canaries
        || analysis.objectives.values().any(|slo| slo.on_correctness().is_some());
    let share = ratio(out_of_tokens as f64, (graded + out_of_tokens) as f64)?;
    (is_asked_for && share >= MIN_OUT_OF_TOKENS).then_some(QualityWarning::OutOfTokens { share })
}

fn unexpected_models(summary: &Summary) -> impl Iterator<Item = QualityWarning> {
    // The engines of a batch are expected to name different models.
    let classes = summary.setup.classes.iter().filter(|_| !summary.setup.is_batch());
    classes.filter_map(|class| {
        let named = summary.steps.iter().flat_map(|step| step.classes[&class.name].requests.model_names());
        let models: BTreeSet<&String> = named.collect();
        let models: Vec<String> = models.into_iter().cloned().collect();
        let asked = class.model.as_ref().or(summary.setup.model.as_ref());
        let class = class.name.clone();
        match (&models[..], asked) {
            ([_, _, ..], _) => Some(QualityWarning::SeveralModels { class, models }),
            ([answered], Some(asked)) if !are_related(asked, answered) => {
                Some(QualityWarning::OtherModel { class, asked: asked.clone(), answered: answered.clone() })
            }
            _ => None,
        }
    })
}

/// Whether two names are plainly of one model. A server may add a date or a tag, and may leave out the owner.
fn are_related(a: &str, b: &str) -> bool {
    let [a, b] = [a, b].map(|name| file_name(name).to_lowercase().trim_end_matches("-latest").to_owned());
    a.contains(&b) || b.contains(&a)
}
