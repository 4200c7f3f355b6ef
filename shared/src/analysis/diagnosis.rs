//! What gives way first, from rules over one step: the lowest load that fails or, where none does, that strains.

mod decode;
mod first_token;
mod strain;
mod unloaded;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::strain::Strain;
use super::StepReport;
use super::overload::{Outage, touching};
use crate::base::format::{count, milliseconds, number, percent};
use crate::log::event::{Bound, Status};
use crate::log::step::StepKind;
use crate::plan::slo::{Metric, Objective};
use crate::report::Report;
use crate::summary::{Fate, Sample, Summary, Trouble, samples_of};
use crate::verdict::{Conformance, Judge, Verdict};
use crate::wording::{self as words, load};

/// A saturated server that never strained is judged at its worst step, if that has this much strain.
const LEAST_STRAIN: f64 = 0.2;

keywords! {
    pub enum Culprit: "a cause" {
        Queueing = "queueing",
        Prefill = "prefill",
        Decode = "decode",
        KvPressure = "kv_pressure",
        Shedding = "shedding",
        RateLimit = "rate_limit",
        Buffering = "buffering",
        Generator = "generator",
        /// Another that the server times, such as `auth`.
        Stage = "stage",
        Outage = "outage",
        Errors = "errors",
        Undecided = "undecided",
        Nothing = "nothing",
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Diagnosis {
    pub cause: Culprit,
    /// The cause in a word or two.
    pub title: String,
    /// The index of the step that shows it.
    pub step: usize,
    pub class: Option<String>,
    /// The figures that show it, in sentences.
    pub evidence: String,
    /// Where those do not decide, what would.
    pub to_decide: Option<String>,
}

/// What a rule found.
struct Finding {
    cause: Culprit,
    title: String,
    evidence: String,
    to_decide: Option<&'static str>,
}

impl Finding {
    fn new(cause: Culprit, evidence: String) -> Self {
        let title = match cause {
            Culprit::Queueing => "Queueing",
            Culprit::Prefill => "Prefill",
            Culprit::Decode => "Slowing decode",
            Culprit::KvPressure => "KV pressure",
            Culprit::Shedding => "Shedding",
            Culprit::RateLimit => "A rate limit",
            Culprit::Buffering => "Buffering",
            Culprit::Generator => "The generator",
            Culprit::Stage => "A stage",
            Culprit::Outage => "An outage",
            Culprit::Errors => "Failed requests",
            Culprit::Undecided => "Undecided",
            Culprit::Nothing => "Nothing",
        };
        Self { cause, title: title.into(), evidence, to_decide: None }
    }

    fn undecided(evidence: String, to_decide: &'static str) -> Self {
        Self { to_decide: Some(to_decide), ..Self::new(Culprit::Undecided, evidence) }
    }

    fn after(self, seen: &str) -> Self {
        Self { evidence: format!("{seen}; {}", self.evidence), ..self }
    }

    fn at(self, report: &Report, step: usize, class: Option<&str>) -> Diagnosis {
        let at = &report.steps[step];
        let place = format!("At {}", class.map_or_else(|| load(at), |class| words::load_of_class(at, class)));
        Diagnosis {
            cause: self.cause,
            title: self.title,
            step,
            class: class.map(Into::into),
            evidence: format!("{place}, {}.", self.evidence),
            to_decide: self.to_decide.map(Into::into),
        }
    }
}

/// `None` if no step has anything to go by.
pub(crate) fn diagnose(summary: &Summary, report: &Report) -> Option<Diagnosis> {
    let index = |step: &StepReport| report.steps.iter().position(|own| std::ptr::eq(own, step));
    let standings = report.standings();
    if let Some((first, step)) =
        standings.iter().filter(|own| own.gives_way()).find_map(|own| Some((own, own.missed?)))
    {
        // Beside an SLO load a miss may be chance, so a plain failure of the same objective says more.
        let misses = |step: &&StepReport| {
            step.classes[first.class].against(first.objective).is_some_and(|own| own.met == Some(false))
        };
        let step = index(report.first_failure().filter(misses).unwrap_or(step))?;
        return Some(explain(&Strain::new(summary, report, step, first.class), Some(first.objective)));
    }
    if let Some(step) = report.judged_steps().find(|step| step.fails_by_lag()) {
        let lag = milliseconds(step.figures.lag_ms.and_then(|lag| lag.p99));
        let evidence =
            format!("the SLO is missed only through loadline’s own faults, or its lag of {lag} at p99");
        return Some(Finding::new(Culprit::Generator, evidence).at(report, index(step)?, None));
    }
    by_strain(summary, report)
}

fn by_strain(summary: &Summary, report: &Report) -> Option<Diagnosis> {
    let is_telling = |step: &StepReport| step.figures.requests.total() > 0 && step.shows_its_load();
    let steps = || report.steps_by_load().into_iter().filter(|(_, step)| is_telling(step));
    let at_capacity =
        || steps().filter(|(_, step)| matches!(step.kind, StepKind::Hold | StepKind::Throughput));
    let order: Vec<(usize, &StepReport)> =
        steps().filter(|(_, step)| step.is_judged()).chain(at_capacity()).collect();
    let judged = order.iter().filter(|(_, step)| step.is_judged());
    let &(highest, top) = judged.max_by(|a, b| a.1.level().total_cmp(&b.1.level())).or(order.last())?;
    let nothing = |evidence: &str| Some(without_strain(summary, evidence)?.at(report, highest, None));
    let passes = order.iter().all(|(_, step)| step.has(Verdict::Pass));
    if passes && !report.meta.sweep {
        return nothing("the highest load that was measured, every objective is met");
    }

    let mut worst: Option<(f64, Strain<'_>)> = None;
    for &(index, _) in &order {
        for class in report.class_names() {
            let strain = Strain::new(summary, report, index, class);
            let degree = strain.degree();
            worst.take_if(|worst| worst.0 < degree);
            worst.get_or_insert((degree, strain));
        }
        worst = match worst {
            Some((1.0.., strain)) => return Some(explain(&strain, None)),
            worst => worst,
        };
    }
    let (degree, strain) = worst?;
    match summary.capacity.map(|capacity| capacity.bound) {
        Some(Some(Bound::Generator)) => {
            let evidence = "the server showed no strain, and loadline could make no more load";
            Some(Finding::new(Culprit::Generator, evidence.into()).at(report, highest, None))
        }
        Some(None) if degree >= LEAST_STRAIN => Some(explain(&strain, None)),
        Some(None) => {
            let evidence =
                "throughput stopped rising, though replies were hardly slower and none failed".into();
            Some(
                Finding::undecided(evidence, "A run at a rate above capacity would show what gives way.")
                    .at(report, highest, None),
            )
        }
        // A step that was cut short lacks its slowest requests.
        _ if !top.whole || top.figures.requests.ok < strain::FEWEST as u64 => None,
        _ => match strain.buffering() {
            Some(finding) => Some(finding.at(report, strain.index, Some(strain.class))),
            None if !strain.is_anchored => None,
            None => nothing(
                "the highest load that was measured, replies took less than half as long again as unloaded",
            ),
        },
    }
}

/// The finding of a run in which no measured step was strained. A run that did not end well shows too little for one.
fn without_strain(summary: &Summary, evidence: &str) -> Option<Finding> {
    summary.ended.filter(|cause| cause.status() == Status::Complete)?;
    let failed: u64 = summary.failures.values().map(|failures| failures.count).sum();
    if failed == 0 {
        return Some(Finding::new(Culprit::Nothing, evidence.into()));
    }
    let share = failed as f64 / summary.requests as f64;
    let failures =
        format!("{} of the run’s {} failed", number(failed as f64), count(summary.requests, "request"));
    Some(match share >= strain::FAILING {
        true => Finding::new(Culprit::Errors, format!("{evidence}, but {failures} ({})", percent(share))),
        false => {
            Finding::new(Culprit::Nothing, format!("{evidence}, though {failures} ({})", percent(share)))
        }
    })
}

fn explain(strain: &Strain<'_>, missed: Option<Objective>) -> Diagnosis {
    let limit = match missed {
        Some(Objective::Latency { metric, limit, .. }) => Some((metric, limit)),
        _ => None,
    };
    let slow = strain.slow(limit);
    let finding = failures(strain, missed, slow.len()).unwrap_or_else(|| {
        let in_decode = match limit {
            Some((Metric::Tpot | Metric::Itl | Metric::Stall, _)) => true,
            Some((Metric::Ttft, _)) => false,
            _ => strain.added_in_decode(&slow) > strain.added_before_decode(&slow).max(0.0),
        };
        if in_decode {
            decode::explain(strain, &slow, limit)
        } else {
            first_token::explain(strain, &slow, limit)
        }
    });
    let evidence = finding.evidence + &strain.common_header(&slow).unwrap_or_default();
    Finding { evidence, ..finding }.at(strain.report, strain.index, Some(strain.class))
}

/// The first outage in the step, if outages and what they left behind have most of its misses.
fn outage<'a>(strain: &Strain<'a>, missed: Option<Objective>) -> Option<&'a Outage> {
    let (outages, judge) = (&strain.report.outages, Judge::new(strain.step.kind));
    let samples = || strain.measured.requests.iter().take(if outages.is_empty() { 0 } else { usize::MAX });
    let first = &outages[samples().filter_map(|sample| touching(outages, &sample)).min()?];
    let is_caught = |sample: &Sample| {
        let before =
            outages[..outages.partition_point(|own| own.at_s <= sample.ended().as_secs_f64())].last();
        before.is_some_and(|own| {
            sample.due.as_secs_f64() <= own.at_s + own.seconds + own.recovery.recovery_s.unwrap_or(f64::MAX)
        })
    };
    let is_miss =
        |sample: &Sample| missed.is_some_and(|missed| judge.against(sample, missed) == Conformance::Violates);
    let misses = || samples().filter(is_miss);
    (misses().filter(is_caught).count() * 2 >= misses().count()).then_some(first)
}

/// `None` if the trouble is rather that `slow` replies are.
fn failures(strain: &Strain<'_>, missed: Option<Objective>, slow: usize) -> Option<Finding> {
    let figures = strain.figures;
    if let Some(outage) = outage(strain, missed) {
        return Some(Finding::new(Culprit::Outage, words::outage_seen(outage)));
    }
    let matters = match missed {
        Some(objective @ Objective::Latency { .. }) => {
            let judge = Judge::new(strain.step.kind);
            let has_failed = |sample: &Sample| {
                matches!(sample.fate, Fate::Failed | Fate::ClientFault) || sample.attempt > 0
            };
            let failed = strain.measured.requests.iter().filter(has_failed);
            let failed = judge.tally(failed, objective).missed;
            figures.against(objective).is_some_and(|own| failed > 0 && failed * 2 >= own.missed)
        }
        Some(Objective::Errors(_)) => true,
        None => strain.degree_of_failure() >= strain.degree(),
    };
    if !matters && slow > 0 {
        return None;
    }
    let how_many =
        |is_so: &dyn Fn(&Sample) -> bool| samples_of(strain.measured.attempts()).filter(is_so).count() as u64;
    let of = |trouble: Trouble| how_many(&|sample| sample.trouble == Some(trouble));
    let (broken, timed_out, own) =
        (of(Trouble::Broken), of(Trouble::TimedOut), how_many(&|sample| sample.fate == Fate::ClientFault));
    let share = |some: u64| {
        format!("{} of {}", percent(figures.attempts.share(some)), count(figures.attempts.total(), "attempt"))
    };
    Some(match figures.attempts.shed.max(broken).max(timed_out).max(own) {
        0 if slow > 0 => return None,
        0 => Finding::undecided(
            "no request ended before the step was cut short".into(),
            "Let the step run to its end.",
        ),
        most if most == figures.attempts.shed && strain.summary.is_rate_limited() => {
            Finding::new(Culprit::RateLimit, words::rate_limiting(figures))
        }
        most if most == figures.attempts.shed => Finding::new(Culprit::Shedding, words::shedding(figures)),
        most if most == broken => {
            Finding::new(Culprit::Errors, format!("{} failed, and not by being refused", share(most)))
        }
        most if most == own => {
            Finding::new(Culprit::Generator, format!("{} failed on this machine", share(most)))
        }
        // Time-outs cut off the slowest requests. If the others are slow too, they show why.
        _ if slow >= strain::FEWEST && strain.degree_of_slowness() >= 1.0 => return None,
        most => Finding {
            to_decide: Some("A longer --timeout would show how long those replies take."),
            ..Finding::new(Culprit::Errors, format!("{} timed out", share(most)))
        },
    })
}
