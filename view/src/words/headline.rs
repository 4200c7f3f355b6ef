//! The headline of a run, chosen by its [`Outcome`]. If a run ended badly, the headline says so before any figure.

use loadline_shared::analysis::StepReport;
use loadline_shared::analysis::overload::{Burst, Recovery};
use loadline_shared::analysis::warning::Warning;
use loadline_shared::analysis::warning::ending::EndingWarning;
use loadline_shared::base::format::{count, number};
use loadline_shared::log::event::Cause;
use loadline_shared::plan::By;
use loadline_shared::report::{NoVerdict, Outcome, Report};
use loadline_shared::verdict::Verdict;

use super::limit::{self, steps_with_verdict};
use super::overload::after_burst;
use super::{Headline, Tone, load, load_by, quality, seconds, step_with_load, warning};

/// Makes a headline from its parts, and adds the full stop.
fn compose(before: &str, stress: impl Into<String>, tone: Tone, after: &str) -> Headline {
    Headline { before: before.into(), stress: stress.into(), tone, after: format!("{after}.") }
}

/// The result of a run, in a sentence or two.
pub fn headline(report: &Report) -> Headline {
    match bad_ending(report) {
        Some(leak) if report.leaks() > 0 => leak,
        Some(ending) => Headline { after: ending.after + &measured_so_far(report), ..ending },
        None if report.is_batch() => super::batch::headline(report),
        None => {
            let result = result(report);
            Headline { after: result.after + quality::caveat(report) + &about_replicas(report), ..result }
        }
    }
}

/// A sentence, with a leading space, on the replicas that stand out from the others. Empty if none does.
fn about_replicas(report: &Report) -> String {
    match &warning::replicas::findings(report)[..] {
        [] => String::new(),
        [finding] => format!(" The replica {finding}."),
        [finding, ..] => format!(" The replica {finding}, and there are further warnings about replicas."),
    }
}

/// The headline of a run that leaked, failed, was interrupted or has no verdict. `None` for any other run.
fn bad_ending(report: &Report) -> Option<Headline> {
    let last = report.steps.last().filter(|_| !report.is_batch());
    let place = last.map(|step| format!(" in {}", step_with_load(step))).unwrap_or_default();
    Some(match report.outcome() {
        // The headline of a batch already names the figures that are missing.
        Outcome::Measured | Outcome::NoVerdict(NoVerdict::MissingBatch) => return None,
        Outcome::Leaked => compose(
            "This server ",
            "leaks between requests",
            Tone::Fail,
            &format!(": {}", quality::leaked(report.leaks())),
        ),
        Outcome::EveryRequestFailed => {
            compose("Nothing could be measured: ", "every request failed", Tone::Fail, "")
        }
        Outcome::ServerDied(cause) => {
            let how = match cause {
                _ if report.warnings.contains(&Warning::Ending(EndingWarning::EndedInRefusals)) => {
                    "began to refuse every request"
                }
                Cause::Unreachable => "could no longer be reached",
                Cause::Silent => "stopped responding",
                _ => "stopped serving requests",
            };
            // A pattern moves on to later segments while the server is down, so name the first step affected.
            let first = report.steps.iter().find(|step| step.server_died);
            let place = first.map_or(place, |step| format!(" in {}", step_with_load(step)));
            compose("The server ", how, Tone::Fail, &place)
        }
        Outcome::Failed(None) => compose("The saved records of this run ", "are damaged", Tone::Fail, ""),
        Outcome::Failed(Some(cause)) => {
            compose("The run ", "failed", Tone::Fail, &format!("{place}: {}", ended_by(cause)))
        }
        Outcome::Interrupted => {
            let how = if report.ended_by.is_some() { "was interrupted" } else { "did not finish" };
            let lacks_verdict = !report.meta.slo.is_empty() && report.lack_of_verdict().is_some();
            let no_verdict = if lacks_verdict { ", and has no verdict" } else { "" };
            compose("The run ", how, Tone::Plain, &format!("{place}{no_verdict}"))
        }
        Outcome::NoVerdict(reason) => {
            let what = if report.meta.slo.is_empty() { "No result" } else { "No verdict" };
            compose("", what, Tone::Plain, &format!(": {}", why_no_verdict(report, reason)))
        }
    })
}

/// Why a run or a step ended early, as a clause.
fn ended_by(cause: Cause) -> &'static str {
    match cause {
        Cause::MaxTime => "the time limit was reached",
        Cause::MaxRequests => "the request limit was reached",
        Cause::MaxTotalTokens => "the token limit was reached",
        Cause::MaxCost => "the cost limit was reached",
        Cause::MaxErrors => "too many requests failed",
        Cause::Generator => "loadline fell too far behind its schedule",
        Cause::PaidApi => "the server may charge for tokens, and the sweep has no limit",
        Cause::TaskLost => "a task of the job was lost",
        Cause::Disk => "its folder could not be written",
        Cause::Interrupted => "the run was interrupted",
        Cause::Unreachable | Cause::Silent | Cause::NothingSucceeds => "the server stopped serving",
        Cause::Decided => "its tune knew enough about this candidate",
        Cause::Done | Cause::PlainlyFailed => "requests were cancelled",
    }
}

/// Why a run has no verdict, as a clause.
fn why_no_verdict(report: &Report, reason: NoVerdict<'_>) -> String {
    let limit = report.ended_by.filter(|&cause| cause != Cause::Done).map(ended_by);
    let because = limit.map(|limit| format!(", because {limit}")).unwrap_or_default();
    match reason {
        NoVerdict::NoSuccess | NoVerdict::MissingBatch => {
            format!("no measured request was completed{because}")
        }
        NoVerdict::Generator(step) if step.paused_s > 0.0 => {
            format!("loadline itself paused for {} in {}", seconds(step.paused_s), step_with_load(step))
        }
        NoVerdict::Generator(step) => {
            format!(
                "{} missed the objectives because of loadline’s own delays or errors, not the server’s",
                step_with_load(step)
            )
        }
        NoVerdict::CutShort(step) => {
            let completed = count(step.figures.requests.ok, "completed request");
            format!("{} was cut short after {completed}{because}", step_with_load(step))
        }
        NoVerdict::AboveRateLimit(step) => format!(
            "{} is above the server’s stated rate limit, and ended before the server began to enforce it",
            step_with_load(step)
        ),
        NoVerdict::Unmeasured(step) => {
            let is_empty =
                |name: &&String| step.classes.get(*name).is_some_and(|figures| figures.requests.total() == 0);
            let what = match report.meta.slo.keys().find(is_empty) {
                Some(class) if report.steps.has_several_classes() => {
                    format!("no request of the class {class} was scheduled")
                }
                Some(_) => "no request was scheduled".into(),
                None if step.figures.quality.is_some_and(|quality| quality.out_of_tokens > 0)
                    && has_no_grade(step) =>
                {
                    "too many replies ran out of tokens before their answers".into()
                }
                None if has_no_grade(step) => "too few replies were graded".into(),
                None => "an objective could not be measured".into(),
            };
            format!("{what} in {}", step_with_load(step))
        }
        NoVerdict::StepsNotRun(steps) => format!("{} did not run{because}", count(steps as u64, "step")),
        NoVerdict::NoStepJudged => {
            format!("the sweep ended before it had tested a load against the objectives{because}")
        }
    }
}

/// Whether the step could not decide an objective on correct replies.
pub(super) fn has_no_grade(step: &StepReport) -> bool {
    step.figures.objectives.iter().any(|result| result.objective.is_on_correctness() && result.met.is_none())
}

/// A sentence, with a leading space, on what a run had measured before it ended badly. Empty if there is nothing.
fn measured_so_far(report: &Report) -> String {
    if report.is_batch() {
        return format!(" {}", super::batch::headline(report));
    }
    let (passed, failed) =
        (steps_with_verdict(report, Verdict::Pass), steps_with_verdict(report, Verdict::Fail));
    let (met, missed) = limit::met_and_missed_at(report);
    let slo_load = report.slo_load.as_ref().filter(|_| report.has_a_passing_load());
    // The step without a verdict need not be the last.
    let when = if matches!(
        report.outcome(),
        Outcome::NoVerdict(NoVerdict::Unmeasured(_) | NoVerdict::AboveRateLimit(_))
    ) {
        "In the other steps"
    } else {
        "Until then"
    };
    match (slo_load, report.capacity.filter(|capacity| capacity.saturated)) {
        (Some(slo_load), _) => {
            format!(" {when}, the objectives were met {}.", limit::slo_load(report, slo_load))
        }
        _ if !passed.is_empty() && !failed.is_empty() => {
            format!(" {when}, the objectives were met {met}, and missed {missed}.")
        }
        _ if !passed.is_empty() => format!(" {when}, the objectives were met {met}."),
        _ if !failed.is_empty() => format!(" {when}, the objectives were missed {missed}."),
        (None, Some(capacity)) => {
            format!(" The server’s capacity is {}.", spelled_out(By::Rate, capacity.rps))
        }
        (None, None) => String::new(),
    }
}

/// A load without abbreviations: `35.4 requests a second`, or `8 users`.
fn spelled_out(by: By, load: f64) -> String {
    match (by, number(load).as_str()) {
        (By::Rate, "1") => "1 request a second".into(),
        (By::Rate, rate) => format!("{rate} requests a second"),
        (By::Concurrency, _) => load_by(by, load),
    }
}

/// The headline of a run that completed its measurements.
fn result(report: &Report) -> Headline {
    let capacity = report.capacity.map(|capacity| {
        let bound = if capacity.saturated { "" } else { "at least " };
        format!("{bound}{}", spelled_out(By::Rate, capacity.rps))
    });
    let and_capacity = capacity.as_ref().map(|rate| format!(". Its capacity is {rate}")).unwrap_or_default();
    let classes = limit::failing_classes_clause(report).unwrap_or_default();
    let unjudged = limit::unjudged_classes(report).map(|text| format!("; {text}")).unwrap_or_default();
    let (passed, failed) =
        (steps_with_verdict(report, Verdict::Pass), steps_with_verdict(report, Verdict::Fail));
    if let Some(recovery) = recovery(report, &format!("{classes}{unjudged}")) {
        recovery
    } else if let Some(slo_load) = &report.slo_load {
        let (bound, beyond) = limit::bound_phrases(report, slo_load);
        let (verb, tone, doubt) = match slo_load.load.low {
            0.0 => ("may meet", Tone::Plain, ", but this run cannot confirm that"),
            _ if !report.has_a_passing_load() => {
                ("may meet", Tone::Plain, ", but every measured step missed them")
            }
            _ => ("meets", Tone::Pass, beyond),
        };
        let before = format!("This server {verb} the objectives {bound} ");
        let level = spelled_out(slo_load.by, slo_load.load.value);
        compose(&before, level, tone, &format!("{doubt}{classes}{unjudged}{and_capacity}"))
    } else if limit::has_only_chance_passes(report) {
        compose(
            "This server ",
            "does not reliably meet the objectives",
            Tone::Fail,
            &format!(" at any load{and_capacity}"),
        )
    } else if !passed.is_empty() {
        let (met, missed) = limit::met_and_missed_at(report);
        let but = if failed.is_empty() { unjudged } else { format!(", but misses them {missed}{classes}") };
        let (preposition, place) = met.split_once(' ').unwrap_or_default();
        compose(&format!("This server meets the objectives {preposition} "), place, Tone::Pass, &but)
    } else if let Some(lowest) = failed.iter().min_by(|a, b| a.level().total_cmp(&b.level())) {
        let before = if failed.len() > 1 {
            "This server misses the objectives at every tested load, even at "
        } else {
            "This server misses the objectives at "
        };
        compose(before, load(lowest), Tone::Fail, &format!("{classes}{and_capacity}"))
    } else if let Some(rate) = capacity {
        compose("This server’s capacity is ", rate, Tone::Plain, "")
    } else if let Some((rps, step)) = report.steps.busiest().filter(|_| !report.meta.sweep) {
        compose(
            "This server completed ",
            spelled_out(By::Rate, rps),
            Tone::Plain,
            &format!(" (load: {})", load(step)),
        )
    } else if report.steps.iter().any(|step| step.figures.requests.abandoned > 0) && !report.meta.sweep {
        compose("Every user hung up before a reply had ended", "", Tone::Plain, "")
    } else {
        compose("The run ended before it had an answer", "", Tone::Plain, "")
    }
}

/// The headline of a pattern that met its SLO until a burst and missed the SLO afterwards. `None` for any other run.
fn recovery(report: &Report, about_classes: &str) -> Option<Headline> {
    let Burst { step, recovery: Recovery { recovered, recovery_s }, .. } = report.burst?;
    let is_missed = |step: &StepReport| step.has(Verdict::Fail);
    let (earlier, later) = report.steps.split_at(step);
    let is_the_burst = |other: &StepReport| other.level() == report.steps[step].level();
    let first_burst = earlier.iter().position(is_the_burst).unwrap_or(step);
    if recovered.is_none() || earlier[..first_burst].iter().any(is_missed) || !later.iter().any(is_missed) {
        return None;
    }
    let burst = format!("a burst of {}{about_classes}", load(&report.steps[step]));
    let again = |time: String, tone| {
        compose("This server meets the objectives again ", time, tone, &format!(" after {burst}"))
    };
    Some(match recovery_s {
        Some(0.0) => again("immediately".into(), Tone::Pass),
        Some(time) => again(after_burst(report, time), Tone::Plain),
        None => compose("This server ", "never recovered", Tone::Fail, &format!(" from {burst}")),
    })
}
