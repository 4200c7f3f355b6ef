//! Warnings that the verdicts or figures of steps show less than they seem to.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::analysis::{Analysis, StepReport, Steps};
use crate::base::units::Share;
use crate::log::step::StepKind;
use crate::plan::metric::Metric;
use crate::plan::slo::{DEFAULT_PERCENTILE, Objective};
use crate::summary::Summary;
use crate::verdict::Verdict;

/// With conversations, the rate of requests may differ from the planned one by this share without a warning.
const RATE_TOLERANCE: f64 = 0.1;

/// A warning about steps. A list of numbers holds the indexes of the steps that it is about.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the comment of each variant describes its fields")]
pub enum StepWarning {
    /// Latency was still climbing when these steps ended.
    Unsettled(Vec<usize>),
    /// No request fell due in these steps.
    Empty(Vec<usize>),
    /// In these steps a class with objectives had no request.
    EmptyClass(Vec<usize>),
    /// In these steps the conversations made requests at another rate than was planned.
    OtherRate(Vec<usize>),
    /// These steps pass, though the server had an outage in them.
    PassedOutage(Vec<usize>),
    /// A burst of conversations made fewer requests a second than planned, because later turns came after it.
    SpreadBurst { planned_rps: f64, actual_rps: f64 },
    /// Most replies of a step lack a metric that has an objective.
    NotMeasured(Metric),
    /// The largest step, or the largest that passed, had too few `requests` to show `percentile`. They are
    /// sessions if the objective `is_on_sessions`.
    FewSamples { requests: u64, is_on_sessions: bool, percentile: Share, has_passed: bool },
    /// The interval of a sweep's SLO load, from `low` to `high`, is too wide to be confident.
    WideInterval { low: f64, high: Option<f64>, cause: WideIntervalCause },
    /// The verdicts of `steps` are not confident. Steps of the length `needed` would probably settle them.
    NotConfident { steps: Vec<usize>, needed: Option<Duration> },
}

/// Why the interval of an SLO load is wide.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum WideIntervalCause {
    /// An objective allows no miss at all, which no number of requests can prove.
    NoMissAllowed,
    /// No load that was tried missed the SLO.
    NoLoadFailed,
    /// Too few requests were sent near the limit.
    FewRequests,
    /// The sweep chose its steps for other objectives than it is now judged by.
    OtherObjectives,
}

pub(super) fn find(summary: &Summary, analysis: Analysis<'_>) -> impl Iterator<Item = StepWarning> {
    let steps = analysis.steps;
    let sound_where =
        |test: &dyn Fn(&StepReport) -> bool| steps.indexes_where(|step| step.is_sound() && test(step));
    let lacks_a_class = |step: &StepReport| {
        let is_empty =
            |name: &String| step.classes.get(name).is_some_and(|class| class.requests.total() == 0);
        step.figures.requests.total() > 0 && analysis.objectives.keys().any(is_empty)
    };
    let with_outage = analysis.outages.iter().map(|outage| outage.step);
    let about_load = [
        sound_where(&|step| step.settled == Some(false)).map(StepWarning::Unsettled),
        sound_where(&|step| step.figures.requests.total() == 0).map(StepWarning::Empty),
        sound_where(&lacks_a_class).map(StepWarning::EmptyClass),
        non_empty((0..steps.len()).filter(|&index| has_other_rate(summary, steps, index)))
            .map(StepWarning::OtherRate),
        non_empty(with_outage.filter(|&index| steps[index].has(Verdict::Pass)))
            .map(StepWarning::PassedOutage),
        spread_burst(summary, analysis),
    ];
    let has_every_request = summary.steps.iter().all(|step| step.given.is_none());
    let unmeasured = unmeasured_metrics(steps).into_iter().filter(move |_| has_every_request);
    let about_confidence = [
        // A model's interval already allows for short steps.
        few_samples(analysis).filter(|_| !analysis.rests_on_a_model()),
        // A sweep runs steps at the very limit on purpose, so only its answer has to be confident.
        if analysis.is_sweep { wide_interval(summary, analysis) } else { not_confident(steps) },
    ];
    let warnings = about_load.into_iter().flatten().chain(unmeasured.map(StepWarning::NotMeasured));
    warnings.chain(about_confidence.into_iter().flatten())
}

fn non_empty(indexes: impl Iterator<Item = usize>) -> Option<Vec<usize>> {
    Some(indexes.collect::<Vec<_>>()).filter(|indexes| !indexes.is_empty())
}

/// Conversations reach their planned rate of requests only once the first of them have come to their last turn.
fn has_other_rate(summary: &Summary, steps: &Steps, index: usize) -> bool {
    let (step, measured) = (&steps[index], &summary.steps[index]);
    // On an overloaded server later turns come late, and that is no fault of the step.
    let is_overloaded = step.has(Verdict::Fail) || step.settled == Some(false);
    let rates = summary.arrivals(measured).zip(measured.rate);
    step.kind == StepKind::Rate
        && !step.figures.by_turn.is_empty()
        && !is_overloaded
        && rates.is_some_and(|((_, actual), planned)| (actual / planned - 1.0).abs() > RATE_TOLERANCE)
}

fn spread_burst(summary: &Summary, analysis: Analysis<'_>) -> Option<StepWarning> {
    let step = &summary.steps[analysis.burst?.step];
    let ((_, actual_rps), planned_rps) = summary.arrivals(step).zip(step.rate)?;
    let has_turns = summary.steps.iter().any(|step| step.later_turns() > 0);
    let is_spread = has_turns && actual_rps < planned_rps * (1.0 - RATE_TOLERANCE);
    is_spread.then_some(StepWarning::SpreadBurst { planned_rps, actual_rps })
}

/// The metrics whose objectives have no verdict in a step that nothing else kept from having one.
fn unmeasured_metrics(steps: &Steps) -> BTreeSet<Metric> {
    let undisturbed = steps
        .iter()
        .filter(|step| step.whole && !step.server_died && !step.above_rate_limit && !step.is_spoiled());
    let with_successes =
        undisturbed.flat_map(|step| step.classes.values()).filter(|class| class.requests.ok > 0);
    let undecided = with_successes.flat_map(|class| &class.objectives).filter(|result| result.met.is_none());
    undecided.filter_map(|result| result.objective.metric()).collect()
}

/// With fewer than 1 / (1 − q) requests, not even one is expected beyond the percentile q.
fn few_samples(analysis: Analysis<'_>) -> Option<StepWarning> {
    let largest =
        analysis.steps.sound().max_by_key(|step| (step.has(Verdict::Pass), step.figures.requests.total()))?;
    let judged = largest.figures.objectives.iter().filter_map(|result| match result.objective {
        Objective::Latency { metric, percentile, .. } if !metric.is_pooled() => {
            Some((percentile, result.determined, result.objective.is_on_sessions()))
        }
        _ => None,
    });
    // Without objectives, the table of steps still shows a percentile.
    let shown =
        analysis.objectives.is_empty().then_some((DEFAULT_PERCENTILE, largest.figures.requests.ok, false));
    let (percentile, requests, is_on_sessions) = judged
        .chain(shown)
        .find(|&(percentile, requests, _)| requests > 0 && !percentile.rest().covers(1, requests))?;
    Some(StepWarning::FewSamples {
        requests,
        is_on_sessions,
        percentile,
        has_passed: largest.has(Verdict::Pass),
    })
}

fn wide_interval(summary: &Summary, analysis: Analysis<'_>) -> Option<StepWarning> {
    let slo_load = analysis.slo_load.filter(|slo_load| !slo_load.confident)?;
    let cause = if slo_load.objectives.iter().any(|load| load.objective.allowed() == Share::NONE) {
        WideIntervalCause::NoMissAllowed
    } else if slo_load.first_to_give_way().is_none() && slo_load.load.high.is_none() {
        WideIntervalCause::NoLoadFailed
    } else if *analysis.objectives == summary.setup.slo {
        WideIntervalCause::FewRequests
    } else {
        WideIntervalCause::OtherObjectives
    };
    Some(StepWarning::WideInterval { low: slo_load.load.low, high: slo_load.load.high, cause })
}

fn not_confident(steps: &Steps) -> Option<StepWarning> {
    // A segment of a pattern is as long as the pattern says, and has no steady state to be confident of.
    let is_doubtful = |step: &StepReport| {
        step.is_sound() && step.kind != StepKind::Pattern && step.figures.confident == Some(false)
    };
    let needed_length = |step: &StepReport| Some(step.more_time()? + Duration::from_secs_f64(step.seconds));
    let needed = steps.iter().filter(|step| is_doubtful(step)).filter_map(needed_length).max();
    Some(StepWarning::NotConfident { steps: steps.indexes_where(is_doubtful)?, needed })
}
