//! The wording of the SLO load: up to which load the SLO is met, how certain that is, and which objective fails first.

use loadline_shared::analysis::slo_load::{Estimate, LoadBasis, SloLoad};
use loadline_shared::analysis::{Standing, StepReport};
use loadline_shared::base::format::{about, count, interval, number};
use loadline_shared::base::units::to_ms;
use loadline_shared::plan::By;
use loadline_shared::plan::slo::Objective;
use loadline_shared::report::Report;
use loadline_shared::verdict::Verdict;
use loadline_shared::verdict::judgement::ObjectiveReport;

use super::{
    at_load, capitalised, in_class, list_loads, load, load_by, load_noting_cut, quality, step_with_load,
    subject, with_class,
};

/// The most steps or classes that a sentence names. More are given as a count.
const MAX_NAMED: usize = 3;

const AND_BEYOND: &str = ", and perhaps beyond";

fn with_interval(by: By, load: Estimate) -> String {
    format!("{} ({})", load_by(by, load.value), interval(load.low, load.high))
}

/// The words before and after the SLO load: `up to`, qualified if the load is uncertain or only a lower bound.
pub(super) fn bound_phrases(report: &Report, slo_load: &SloLoad) -> (&'static str, &'static str) {
    let is_pass_within = |step: &StepReport| step.has(Verdict::Pass) && step.level() <= slo_load.load.value;
    let all_pass = report.steps.judged().filter(|step| step.figures.requests.total() > 0).all(is_pass_within);
    match slo_load.first_to_give_way() {
        // A model's curve reaches the capacity, so no higher load is left open.
        None if slo_load.basis == LoadBasis::Model => ("up to", ""),
        Some(_) if slo_load.confident => ("up to", ""),
        Some(_) => ("up to about", ""),
        None if all_pass => ("at every tested load, up to", ""),
        None => ("up to", AND_BEYOND),
    }
}

/// The SLO load with its confidence interval, as a phrase that begins with `up to` or the like.
pub(super) fn slo_load(report: &Report, slo_load: &SloLoad) -> String {
    let (before, after) = bound_phrases(report, slo_load);
    let is_higher_pass = |step: &&StepReport| step.level() > slo_load.load.value;
    let has_higher_pass = steps_with_verdict(report, Verdict::Pass).iter().any(is_higher_pass);
    let after = match after {
        AND_BEYOND if has_higher_pass => {
            ". Higher loads passed too, but their steps were too short to be sure"
        }
        _ => after,
    };
    format!("{before} {}{after}", with_interval(slo_load.by, slo_load.load))
}

/// Whether a sweep has steps that pass but no SLO load, which means that the passes were probably chance.
pub(super) fn has_only_chance_passes(report: &Report) -> bool {
    report.meta.sweep
        && report.slo_load.is_none()
        && report.leaks() == 0
        && !steps_with_verdict(report, Verdict::Pass).is_empty()
}

/// In a sweep, the objective that fails first as the load rises, at the lowest load that misses it. In any other run,
/// all that is missed at the lowest load that fails.
pub(super) fn first_to_fail(report: &Report) -> Option<String> {
    let standings = report.analysis().standings();
    let Some(first) = standings.first().filter(|first| first.gives_way() && report.slo_load.is_some()) else {
        let step = report.analysis().first_failure()?;
        return Some(format!("{}, {}", at_load(step), misses(step).join("; ")));
    };
    let figure = first.missed.and_then(|step| {
        let judged = step.classes.get(first.class)?.result_for(first.objective)?;
        Some(format!("{}, {}", at_load(step), with_class(report, miss(judged), first.class)))
    });
    figure.or_else(|| Some(objective_name(report, first)))
}

/// Up to which load each objective is met, except the one that fails first. Only a sweep estimates that.
pub(super) fn other_objectives(report: &Report) -> Vec<String> {
    if report.slo_load.as_ref().and_then(SloLoad::first_to_give_way).is_none() {
        return Vec::new();
    }
    let others = report.analysis().standings().into_iter().skip(1).filter(|other| other.load.is_some());
    others.map(|other| format!("{} is {}", objective_name(report, &other), holds(&other))).collect()
}

/// Names an objective: `TTFT p99`, or `TTFT p99 in the class chat`.
fn objective_name(report: &Report, standing: &Standing<'_>) -> String {
    with_class(report, subject(standing.objective), standing.class)
}

/// The end of a headline, which names the classes that fail first. `None` in a run of one class.
pub(super) fn failing_classes_clause(report: &Report) -> Option<String> {
    if !report.steps.has_several_classes() {
        return None;
    }
    if report.slo_load.is_some() {
        return report.analysis().weakest_class().map(|name| format!("; the class {name} fails first"));
    }
    let classes: Vec<_> = report.analysis().first_failure()?.failing_classes().collect();
    Some(match classes.len() {
        1 => format!(", in the class {}", classes[0]),
        2..=MAX_NAMED => format!(", in the classes {}", classes.join(", ")),
        many => format!(", in {many} classes"),
    })
}

/// Up to which load one objective is met, as a clause.
fn holds(standing: &Standing<'_>) -> String {
    match (standing.load, standing.met.map(load_noting_cut), standing.missed.map(load)) {
        (Some((by, fit)), ..) if fit.gives_way => format!("met up to {}", with_interval(by, fit.load)),
        (Some((by, fit)), ..) => format!("met up to {}{AND_BEYOND}", load_by(by, fit.load.value)),
        (None, Some(met), Some(missed)) => format!("met at {met}, missed at {missed}"),
        (None, Some(met), None) => format!("met up to {met}"),
        (None, None, Some(missed)) => format!("missed at {missed}"),
        (None, None, None) => "not tested in any step".into(),
    }
}

/// Up to which load one objective is met, with a capital letter.
pub fn standing(standing: &Standing<'_>) -> String {
    capitalised(&holds(standing))
}

/// Why a step's verdict is not confident, or why a step that was cut short has no verdict.
pub(super) fn why_not_confident(step: &StepReport) -> Option<String> {
    if step.figures.verdict.is_none() && !step.whole && !step.figures.objectives.is_empty() {
        return Some("the step was cut short, too early for a verdict".into());
    }
    (step.figures.confident == Some(false)).then(|| match step.more_time() {
        Some(more) => format!("low confidence: run this step for {} longer", about(more)),
        None if step.settled == Some(false) => "low confidence: latency was still rising at the end".into(),
        None if !step.whole => "low confidence: the step was cut short".into(),
        None => "low confidence: the result is very close to the limit".into(),
    })
}

/// The steps whose verdict counts and is `verdict`.
pub(super) fn steps_with_verdict(report: &Report, verdict: Verdict) -> Vec<&StepReport> {
    report.steps.iter().filter(|step| step.verdict_counts() && step.has(verdict)).collect()
}

/// Lists the steps' loads. Many loads are summarised by their count and the highest.
pub(super) fn loads(steps: &[&StepReport]) -> String {
    let load = |step: &StepReport| {
        if step.figures.verdict == Some(Verdict::Pass) { load_noting_cut(step) } else { load(step) }
    };
    match steps.iter().max_by(|a, b| a.level().total_cmp(&b.level())) {
        Some(highest) if steps.len() > MAX_NAMED => format!("{} loads up to {}", steps.len(), load(highest)),
        _ => list_loads(steps.iter().copied(), load),
    }
}

/// Whether a load alone is ambiguous: a pattern may repeat a load, and one load may both pass and fail.
pub(super) fn needs_step_names(report: &Report) -> bool {
    let failed: Vec<String> = steps_with_verdict(report, Verdict::Fail).into_iter().map(load).collect();
    report.steps.is_pattern()
        || steps_with_verdict(report, Verdict::Pass).into_iter().any(|step| failed.contains(&load(step)))
}

/// Where the SLO was met, and where the SLO was missed. Each is `at 5 req/s` or `in Step 2 (5 req/s)`.
pub(super) fn met_and_missed_at(report: &Report) -> (String, String) {
    let by_name = needs_step_names(report);
    let place = |verdict: Verdict| match steps_with_verdict(report, verdict) {
        steps if !by_name => format!("at {}", loads(&steps)),
        steps if steps.len() > MAX_NAMED => {
            format!("in {} of {}", steps.len(), count(report.steps.judged().count() as u64, "step"))
        }
        steps => format!("in {}", steps.into_iter().map(step_with_load).collect::<Vec<_>>().join(", ")),
    };
    (place(Verdict::Pass), place(Verdict::Fail))
}

/// The loads that pass, for a run that has no SLO load.
pub(super) fn passes(report: &Report) -> String {
    let passed = steps_with_verdict(report, Verdict::Pass);
    match report.analysis().first_failure() {
        _ if report.leaks() > 0 => "at no load, because replies leak".into(),
        _ if has_only_chance_passes(report) => {
            format!("no reliable load: the passes at {} are probably chance", loads(&passed))
        }
        None if passed.is_empty() => "unknown: no step has a verdict".into(),
        Some(_) if passed.is_empty() => "none of the tested loads".into(),
        _ if needs_step_names(report) => met_and_missed_at(report).0,
        _ => format!("at {}", list_loads(passed, load_noting_cut)),
    }
}

/// Names the classes that have no objectives, in a run in which another class has some.
pub(super) fn unjudged_classes(report: &Report) -> Option<String> {
    let subject = match report.analysis().classes_without_slo().collect::<Vec<_>>()[..] {
        [] => return None,
        [only] => format!("the class {only} has"),
        ref names if names.len() <= MAX_NAMED => format!("the classes {} have", names.join(", ")),
        ref names => {
            format!("the classes {} and {} more have", names[..MAX_NAMED].join(", "), names.len() - MAX_NAMED)
        }
    };
    Some(format!("{subject} no latency objectives"))
}

/// The loads that fail alalthough higher loads pass.
pub(super) fn stray_failures(report: &Report) -> Option<String> {
    let stray = report.analysis().stray_failures();
    (!stray.is_empty()).then(|| format!("at {}, although higher loads pass", loads(&stray)))
}

/// A clause for each objective that a step misses.
pub(super) fn misses(step: &StepReport) -> Vec<String> {
    let missed = step.figures.objectives.iter().filter(|judged| judged.met == Some(false));
    let leaks =
        step.figures.quality.filter(|_| step.figures.has_leak()).map(|found| quality::leaked(found.leaked));
    leaks
        .into_iter()
        .chain(missed.map(|judged| in_class(miss(judged), &judged.class, step.classes.len() > 1)))
        .collect()
}

fn miss(judged: &ObjectiveReport) -> String {
    let how_many = format!(
        "{} of {}",
        number(judged.missed as f64),
        count(judged.determined, judged.objective.counts())
    );
    match judged.objective {
        Objective::Errors(allowed) => format!("{how_many} failed, and the limit is {allowed}"),
        Objective::Correct(wanted) => {
            let share = judged.observed_share.map(quality::with_interval).unwrap_or_default();
            format!(
                "{share} of {} succeeded with a correct reply, and {wanted} must",
                count(judged.determined, judged.objective.counts())
            )
        }
        Objective::Latency { metric, percentile, limit } => {
            let limit = to_ms(limit);
            match judged.observed_ms {
                Some(observed) if observed > limit && number(observed) != number(limit) => {
                    format!(
                        "{} is {} ms, over its limit of {limit} ms",
                        subject(judged.objective),
                        number(observed)
                    )
                }
                // The percentile would not show this miss: failed requests miss too, and rounding can hide a small
                // excess.
                _ => format!(
                    "{how_many} missed the {} limit of {limit} ms, and only {} may miss it",
                    metric.short_name(),
                    percentile.rest()
                ),
            }
        }
    }
}
