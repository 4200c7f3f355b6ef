//! The SLO load in words: how far the SLO holds, how sure that is, and what gives way.

use loadline_shared::analysis::slo_load::{Estimate, SloLoad};
use loadline_shared::analysis::{Standing, StepReport};
use loadline_shared::base::format::{about, count, interval, number};
use loadline_shared::base::units::to_ms;
use loadline_shared::plan::By;
use loadline_shared::plan::slo::Objective;
use loadline_shared::report::Report;
use loadline_shared::verdict::Verdict;
use loadline_shared::verdict::judgement::ObjectiveReport;

use super::{each_load, in_class, load, load_by, load_met, step_with_load, subject};

/// More steps or classes than this are counted, and not named.
const MOST_NAMED: usize = 3;

fn with_interval(by: By, load: Estimate) -> String {
    format!("{} ({})", load_by(by, load.value), interval(load.low, load.high))
}

/// How the SLO load is led up to: `up to`, or more where nothing was seen to give way.
pub(super) fn reach(report: &Report, found: &SloLoad) -> &'static str {
    let vouches = |step: &StepReport| step.has(Verdict::Pass) && step.level() <= found.load.value;
    let is_spotless = report.steps.judged().filter(|step| step.figures.requests.total() > 0).all(vouches);
    match found.first_to_give_way() {
        Some(_) if found.confident => "up to",
        Some(_) => "up to roughly",
        None if is_spotless => "at every load that was tried, up to",
        None => "up to at least",
    }
}

pub(super) fn slo_load(report: &Report, found: &SloLoad) -> String {
    format!("{} {}", reach(report, found), with_interval(found.by, found.load))
}

/// Whether a sweep has passes, and yet no SLO load.
pub(super) fn has_only_lucky_passes(report: &Report) -> bool {
    report.meta.sweep && report.slo_load.is_none() && !with_verdict(report, Verdict::Pass).is_empty()
}

/// The objective that gives way first, and how far the others hold.
pub(super) fn objective_lines(report: &Report) -> Vec<(&'static str, String)> {
    let (Some(found), standings) = (&report.slo_load, report.analysis().standings()) else {
        return Vec::new();
    };
    let Some((first, others)) = found.first_to_give_way().and(standings.split_first()) else {
        return Vec::new();
    };
    let others = others.iter().filter(|other| other.load.is_some());
    let others = others.map(|other| ("Then", format!("{} {}", whose(report, other), holds(other))));
    [("Gives way", format!("{} first", whose(report, first)))].into_iter().chain(others).collect()
}

/// `TTFT p99`, or `TTFT p99 in the class chat`.
pub(super) fn whose(report: &Report, standing: &Standing<'_>) -> String {
    in_class(subject(standing.objective), standing.class, report.steps.has_several_classes())
}

/// The end of a headline that names the classes in which the SLO gives way, where a run has several.
pub(super) fn blame(report: &Report) -> Option<String> {
    if report.slo_load.is_some() {
        return report
            .analysis()
            .weakest_class()
            .filter(|_| report.steps.has_several_classes())
            .map(|name| format!("; the class {name} gives way first"));
    }
    match report
        .analysis()
        .first_failure()
        .filter(|_| report.steps.has_several_classes())?
        .failing_classes()
        .collect::<Vec<_>>()[..]
    {
        [only] => Some(format!(", in the class {only}")),
        ref several @ [_, _] | ref several @ [_, _, _] => {
            Some(format!(", in the classes {}", several.join(", ")))
        }
        ref many => Some(format!(", in {} classes", many.len())),
    }
}

/// How far one objective holds.
pub(super) fn holds(standing: &Standing<'_>) -> String {
    match (standing.load, standing.met.map(load_met), standing.missed.map(load)) {
        (Some((by, own)), ..) if own.gives_way => format!("holds up to {}", with_interval(by, own.load)),
        (Some((by, own)), ..) => {
            format!("holds up to at least {}", load_by(by, own.load.value))
        }
        (None, Some(met), Some(missed)) => format!("met at {met}, missed at {missed}"),
        (None, Some(met), None) => format!("met up to {met}"),
        (None, None, Some(missed)) => format!("missed at {missed}"),
        (None, None, None) => "no step could judge it".into(),
    }
}

pub fn standing(standing: &Standing<'_>) -> String {
    super::capitalised(&holds(standing))
}

/// What a verdict that is not confident lacks, or why a step that was cut short has none.
pub(super) fn doubt(step: &StepReport) -> Option<String> {
    if step.figures.verdict.is_none() && !step.whole && !step.figures.objectives.is_empty() {
        return Some("it was cut short before it could prove a pass".into());
    }
    (step.figures.confident == Some(false)).then(|| match step.more_time() {
        Some(more) => format!("not confident: it needs {} more", about(more)),
        None if step.settled == Some(false) => "not confident: its queue had not settled".into(),
        None if !step.whole => "not confident: it was cut short".into(),
        None => "not confident: it lies at the very limit".into(),
    })
}

pub(super) fn with_verdict(report: &Report, verdict: Verdict) -> Vec<&StepReport> {
    report.steps.iter().filter(|step| step.verdict_counts() && step.has(verdict)).collect()
}

/// A few loads by name, or many by their number and the highest.
pub(super) fn loads(steps: &[&StepReport]) -> String {
    let load = |step: &StepReport| {
        if step.figures.verdict == Some(Verdict::Pass) { load_met(step) } else { load(step) }
    };
    match steps.iter().max_by(|a, b| a.level().total_cmp(&b.level())) {
        Some(highest) if steps.len() > MOST_NAMED => format!("{} loads up to {}", steps.len(), load(highest)),
        _ => each_load(steps.iter().copied(), load),
    }
}

/// Whether a load alone does not say which step is meant: a pattern may repeat one, and a load may pass and fail.
pub(super) fn needs_step_names(report: &Report) -> bool {
    let failed: Vec<String> = with_verdict(report, Verdict::Fail).into_iter().map(load).collect();
    report.steps.is_pattern()
        || with_verdict(report, Verdict::Pass).into_iter().any(|step| failed.contains(&load(step)))
}

/// Where the SLO was met, and where it was missed: `at 5 req/s`, or `in Step 2 (5 req/s)`.
pub(super) fn places(report: &Report) -> (String, String) {
    let by_name = needs_step_names(report);
    let place = |verdict: Verdict| match with_verdict(report, verdict) {
        steps if !by_name => format!("at {}", loads(&steps)),
        steps if steps.len() > MOST_NAMED => {
            format!("in {} of {}", steps.len(), count(report.steps.judged().count() as u64, "step"))
        }
        steps => format!("in {}", steps.into_iter().map(step_with_load).collect::<Vec<_>>().join(", ")),
    };
    (place(Verdict::Pass), place(Verdict::Fail))
}

/// Where a run without an SLO load passes.
pub(super) fn passes(report: &Report) -> String {
    let passed = with_verdict(report, Verdict::Pass);
    match report.analysis().first_failure() {
        _ if has_only_lucky_passes(report) => {
            format!("at no load to rely on: the passes at {} look like luck", loads(&passed))
        }
        None if passed.is_empty() => "unknown: no step could be judged".into(),
        Some(_) if passed.is_empty() => "at no load that was tried".into(),
        _ if needs_step_names(report) => places(report).0,
        _ => format!("at {}", each_load(passed, load_met)),
    }
}

/// Names the classes that have no objectives, in a run in which another class has some.
pub(super) fn unjudged_classes(report: &Report) -> Option<String> {
    let subject = match report.analysis().classes_without_slo().collect::<Vec<_>>()[..] {
        [] => return None,
        [only] => format!("the class {only} has"),
        ref names if names.len() <= MOST_NAMED => format!("the classes {} have", names.join(", ")),
        ref names => format!(
            "the classes {} and {} more have",
            names[..MOST_NAMED].join(", "),
            names.len() - MOST_NAMED
        ),
    };
    Some(format!("{subject} no objectives but the limit on errors"))
}

/// The lowest load that fails, and the objectives that it misses.
pub(super) fn first_failure(report: &Report) -> Option<String> {
    let step = report.analysis().first_failure()?;
    Some(format!("at {}: {}", load(step), misses(step).join("; ")))
}

pub(super) fn stray_failures(report: &Report) -> Option<String> {
    let stray = report.analysis().stray_failures();
    (!stray.is_empty()).then(|| format!("at {}, though higher loads pass", loads(&stray)))
}

pub(super) fn misses(step: &StepReport) -> Vec<String> {
    let missed = step.figures.objectives.iter().filter(|found| found.met == Some(false));
    missed.map(|found| in_class(miss(found), &found.class, step.classes.len() > 1)).collect()
}

fn miss(found: &ObjectiveReport) -> String {
    let how_many =
        format!("{} of {}", number(found.missed as f64), count(found.determined, found.objective.counts()));
    match found.objective {
        Objective::Errors(allowed) => format!("{how_many} failed, where {allowed} may"),
        Objective::Latency { metric, percentile, limit } => {
            let limit = to_ms(limit);
            match found.observed_ms {
                Some(observed) if observed > limit && number(observed) != number(limit) => {
                    format!("{} is {} ms against {limit} ms", subject(found.objective), number(observed))
                }
                // Failures miss too, and interpolation or rounding can hide a miss.
                _ => format!(
                    "{how_many} missed the {} of {limit} ms, where {} may",
                    metric.short_name(),
                    percentile.rest()
                ),
            }
        }
    }
}
