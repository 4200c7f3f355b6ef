//! Finds the bottleneck, by rules over one step: the lowest load that fails, or if none does, the lowest that
//! strains the server. `docs/methods/diagnosis.md` describes the rules.

mod decode;
mod evidence;
mod failures;
mod first_token;
mod strain;
mod unloaded;

use serde::{Deserialize, Serialize};

pub use self::evidence::{
    Bottleneck, CommonHeader, DecodeCause, DelayCause, Evidence, FirstOutputCause, Pauses, Slowdown,
};
use self::strain::{MIN_REPLIES, Strain};
use super::replicas::ReplicaWarning;
use super::warning::Warning;
use super::{Analysis, StepReport};
use crate::log::event::{Bound, Status};
use crate::log::step::StepKind;
use crate::plan::metric::Metric;
use crate::plan::slo::Objective;
use crate::summary::Summary;
use crate::verdict::Verdict;

/// A saturated server with no strained step is diagnosed at its worst step, if that has this degree of strain.
const MIN_DEGREE_AT_SATURATION: f64 = 0.2;
/// Slow sessions are put down to their own waits if an unstrained server takes less than this share of their time.
const MAX_SHARE_WITH_LONG_WAITS: f64 = 0.5;

/// The bottleneck of a run, and where it shows.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Diagnosis {
    /// The index of the step that shows the bottleneck.
    pub step: usize,
    /// The class that shows the bottleneck, unless the evidence is of the whole step.
    pub class: Option<String>,
    /// The figures that show the bottleneck.
    pub evidence: Evidence,
    /// A recorded header that marks the slow replies, if there is one.
    pub common_header: Option<CommonHeader>,
}

impl Diagnosis {
    /// What limits the server first.
    pub fn bottleneck(&self) -> Bottleneck {
        self.evidence.bottleneck()
    }

    fn of_step(step: usize, evidence: Evidence) -> Self {
        Self { step, class: None, evidence, common_header: None }
    }

    fn of_class(strain: &Strain<'_>, evidence: Evidence) -> Self {
        Self { class: Some(strain.class.into()), ..Self::of_step(strain.index, evidence) }
    }
}

/// Returns `None` if no step shows enough for a diagnosis. `warnings` are those of the same run.
pub(crate) fn diagnose(summary: &Summary, analysis: Analysis<'_>, warnings: &[Warning]) -> Option<Diagnosis> {
    let diagnosis = diagnose_as_one_server(summary, analysis)?;
    // A replica that is slow in most steps explains slow replies. The other rules would compare its replies with those
    // of another replica when idle.
    let is_slowness = matches!(
        diagnosis.evidence,
        Evidence::SlowFirstOutput { .. }
            | Evidence::SlowDecode { .. }
            | Evidence::SlowAudio { .. }
            | Evidence::Pauses { .. }
    );
    let evidence = slow_replica(warnings).filter(|_| is_slowness).unwrap_or(diagnosis.evidence);
    Some(Diagnosis { evidence, ..diagnosis })
}

fn slow_replica(warnings: &[Warning]) -> Option<Evidence> {
    warnings.iter().find_map(|warning| match warning {
        Warning::Replica(ReplicaWarning::Slow { name, median_ms, others_ms, .. }) => {
            Some(Evidence::SlowReplica { name: name.clone(), factor: median_ms / others_ms })
        }
        _ => None,
    })
}

fn diagnose_as_one_server(summary: &Summary, analysis: Analysis<'_>) -> Option<Diagnosis> {
    let steps = analysis.steps;
    let mut failing = analysis.standings().into_iter().filter(|standing| standing.gives_way());
    if let Some((first, lowest_miss)) = failing.find_map(|standing| Some((standing, standing.missed?))) {
        // Near the SLO load a miss may be chance, so a confident failure of the same objective shows more.
        let misses_it = |step: &&StepReport| {
            step.classes[first.class]
                .result_for(first.objective)
                .is_some_and(|result| result.met == Some(false))
        };
        let index = steps.index_of(analysis.first_failure().filter(misses_it).unwrap_or(lowest_miss))?;
        let strain = Strain::new(summary, analysis, index, first.class, first.objective.metric());
        return Some(explain(&strain, Some(first.objective)));
    }
    match steps.iter().position(|step| step.is_judged() && step.fails_by_lag()) {
        Some(index) => Some(Diagnosis::of_step(index, Evidence::GeneratorLag)),
        None => diagnose_by_strain(summary, analysis),
    }
}

/// Diagnoses a run in which no objective was missed.
fn diagnose_by_strain(summary: &Summary, analysis: Analysis<'_>) -> Option<Diagnosis> {
    let mut usable = analysis.steps.by_load();
    usable.retain(|(_, step)| step.figures.requests.total() > 0 && step.shows_its_load());
    let judged = || usable.iter().copied().filter(|(_, step)| step.is_judged());
    let at_capacity =
        usable.iter().copied().filter(|(_, step)| matches!(step.kind, StepKind::Hold | StepKind::Throughput));
    let candidates: Vec<(usize, &StepReport)> = judged().chain(at_capacity).collect();
    let highest_judged = judged().max_by(|a, b| a.1.level().total_cmp(&b.1.level()));
    let (highest, highest_step) = highest_judged.or(candidates.last().copied())?;
    if !analysis.is_sweep && candidates.iter().all(|(_, step)| step.has(Verdict::Pass)) {
        return no_strain(summary, highest, true);
    }

    let mut worst: Option<(f64, Strain<'_>)> = None;
    for &(index, _) in &candidates {
        for class in analysis.steps.class_names() {
            let strain = Strain::new(summary, analysis, index, class, None);
            let degree = strain.degree();
            worst.take_if(|(worst_degree, _)| *worst_degree < degree);
            worst.get_or_insert((degree, strain));
        }
        if let Some((1.0.., strain)) = &worst {
            return Some(explain(strain, None));
        }
    }
    let (degree, strain) = worst?;
    match summary.capacity.map(|capacity| capacity.bound) {
        Some(Some(Bound::Generator)) => Some(Diagnosis::of_step(highest, Evidence::GeneratorAtLimit)),
        Some(None) if degree >= MIN_DEGREE_AT_SATURATION => Some(explain(&strain, None)),
        Some(None) => Some(Diagnosis::of_step(highest, Evidence::ThroughputFlat)),
        // A step that was cut short lacks its slowest requests, so it cannot show that nothing is strained.
        _ if !highest_step.whole || highest_step.figures.requests.ok < MIN_REPLIES as u64 => None,
        _ => match strain.buffering() {
            Some(evidence) => Some(Diagnosis::of_class(&strain, evidence)),
            None if strain.is_anchored => no_strain(summary, highest, false),
            None => None,
        },
    }
}

/// The diagnosis of a run in which no step was strained. A run that did not end well shows too little for one.
fn no_strain(summary: &Summary, step: usize, meets_objectives: bool) -> Option<Diagnosis> {
    summary.ended.filter(|cause| cause.status() == Status::Complete)?;
    let failed = summary.failures.values().map(|failures| failures.count).sum();
    Some(Diagnosis::of_step(
        step,
        Evidence::NoStrain { meets_objectives, failed, requests: summary.requests },
    ))
}

/// Explains why a class is strained in a step, or why it misses the objective `missed`.
fn explain(strain: &Strain<'_>, missed: Option<Objective>) -> Diagnosis {
    let limit = match missed {
        // A slow session is explained by all the requests, since none of them has a limit.
        Some(Objective::Latency { metric, limit, .. }) if metric != Metric::Session => Some((metric, limit)),
        _ => None,
    };
    if missed.is_some_and(Objective::is_on_correctness) {
        let wrong = strain.figures.quality.map_or(0, |quality| quality.wrong());
        let evidence = failures::explain(strain, missed, wrong as usize).unwrap_or(Evidence::WrongReplies);
        return Diagnosis::of_class(strain, evidence);
    }
    let slow = strain.over_limit(limit);
    let evidence = failures::explain(strain, missed, slow.len()).unwrap_or_else(|| {
        let is_in_decode = match limit {
            Some((metric, _)) if !metric.starts_at_send() => true,
            Some((Metric::Ttft | Metric::Ttfa, _)) => false,
            _ => strain.added_in_decode(&slow) > strain.added_before_decode(&slow).max(0.0),
        };
        let server_share = strain.figures.sessions.and_then(|sessions| sessions.server_share);
        match server_share.filter(|_| missed.is_some_and(Objective::is_on_sessions) && strain.degree() < 1.0)
        {
            Some(server_share @ ..MAX_SHARE_WITH_LONG_WAITS) => Evidence::LongWaits { server_share },
            _ if is_in_decode => strain.with_cache_loss(decode::explain(strain, &slow, limit)),
            _ => strain.with_cache_loss(first_token::explain(strain, &slow, limit)),
        }
    });
    Diagnosis { common_header: strain.common_header(&slow), ..Diagnosis::of_class(strain, evidence) }
}
