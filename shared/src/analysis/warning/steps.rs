//! Steps whose verdicts or figures say less than they seem to.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::analysis::StepReport;
use crate::base::format::{about, count, interval, number};
use crate::base::units::Share;
use crate::log::step::StepKind;
use crate::log::warning::Warning;
use crate::plan::slo::{DEFAULT_PERCENTILE, Metric, Objective};
use crate::report::Report;
use crate::summary::Summary;
use crate::verdict::Verdict;
use crate::wording::{each_load, load};

/// The share by which a rate of conversations may miss its plan.
const TOLERANCE: f64 = 0.1;

/// Begins `At 5 req/s, 10 req/s, `.
pub(super) fn at_steps<'a>(
    steps: impl Iterator<Item = &'a StepReport>,
    code: &'static str,
    seen: &str,
    remedy: &str,
) -> Option<Warning> {
    let loads = each_load(steps, load);
    (!loads.is_empty()).then(|| Warning::new(code, &format!("At {loads}, {seen}."), remedy))
}

pub(super) fn about_steps(report: &Report) -> impl Iterator<Item = Warning> {
    let lacks_a_class = |step: &StepReport| {
        let is_empty = |name: &String| step.classes.get(name).is_some_and(|own| own.requests.total() == 0);
        step.figures.requests.total() > 0 && report.meta.slo.keys().any(is_empty)
    };
    let found = [
        at_steps(
            report.sound_steps().filter(|step| step.settled == Some(false)),
            "unsettled",
            "latency was still climbing when the step ended",
            "The queue had not settled, so a longer step would show worse figures.",
        ),
        at_steps(
            report.sound_steps().filter(|step| step.figures.requests.total() == 0),
            "empty_step",
            "no request fell due in the window",
            "Lengthen the step with --duration, or size it with --requests.",
        ),
        at_steps(
            report.sound_steps().filter(|step| lacks_a_class(step)),
            "empty_class",
            "a class had no request in the window, so the step cannot pass",
            "Lengthen the step with --duration or --requests, or raise that class's weight.",
        ),
    ];
    found.into_iter().flatten()
}

/// A rate of conversations is reached only once the first of them have come to their last turn.
pub(super) fn other_rate(summary: &Summary, report: &Report) -> Option<Warning> {
    let steps = report.steps.iter().zip(&summary.steps).filter(|(step, measured)| {
        // On an overloaded server later turns come late, and that is no fault of the step.
        let is_overloaded = step.figures.verdict == Some(Verdict::Fail) || step.settled == Some(false);
        let share = summary.arrivals(measured).zip(measured.rate).map(|((_, real), planned)| real / planned);
        step.kind == StepKind::Rate
            && !step.figures.by_turn.is_empty()
            && !is_overloaded
            && share.is_some_and(|share| (share - 1.0).abs() > TOLERANCE)
    });
    at_steps(
        steps.map(|(step, _)| step),
        "other_rate",
        "the conversations made over a tenth more or fewer requests a second than planned",
        "The figures are for the rate that was achieved. Use --duration, with a warm-up as long as a conversation, and --shuffle for a file.",
    )
}

pub(super) fn passed_outage(report: &Report) -> Option<Warning> {
    let steps = report.outages.iter().map(|outage| &report.steps[outage.step]);
    at_steps(
        steps.filter(|step| step.figures.verdict == Some(Verdict::Pass)),
        "passed_outage",
        "the step passes though the server had an outage",
        "Users who wait send nothing new, and retries hide failures. Test at a rate, with limits on e2el or stall.",
    )
}

/// Later turns come after their think time, so a burst of conversations is a lower and longer one of requests.
pub(super) fn spread_burst(summary: &Summary, report: &Report) -> Option<Warning> {
    let step = &summary.steps[report.burst?.step];
    let ((_, real), planned) = summary.arrivals(step).zip(step.rate)?;
    let has_turns = summary.steps.iter().any(|step| step.later_turns() > 0);
    (has_turns && real < planned * (1.0 - TOLERANCE)).then(|| {
        let seen = format!("In the burst of {} req/s, only {} fell due each second.", number(planned), number(real));
        Warning::new("other_rate", &seen, "The rate sets how often conversations start, and their later turns came after it. Lengthen it, or use one turn.")
    })
}

pub(super) fn unmeasured(report: &Report) -> impl Iterator<Item = Warning> {
    let whole = report
        .steps
        .iter()
        .filter(|step| step.whole && !step.server_died && !step.above_rate_limit && !step.is_spoiled());
    let with_successes = whole.flat_map(|step| step.classes.values()).filter(|own| own.requests.ok > 0);
    let blank = with_successes.flat_map(|own| &own.objectives).filter(|found| found.met.is_none());
    let metrics: BTreeSet<_> = blank.filter_map(|found| found.objective.metric()).collect();
    metrics.into_iter().map(|metric| {
        Warning::new(
            "objective_not_measured",
            &format!("Most replies of a step had no {metric}, so that step cannot pass."),
            "ttft and answer need a streamed reply; tpot, itl and stall need two or more chunks, read in time and not buffered.",
        )
    })
}

/// Below 1 / (1 − q) requests, not even one is to be expected beyond the percentile.
pub(super) fn few_samples(report: &Report) -> Option<Warning> {
    let has_passed = |step: &StepReport| step.figures.verdict == Some(Verdict::Pass);
    let largest =
        report.sound_steps().max_by_key(|step| (has_passed(step), step.figures.requests.total()))?;
    let wanted = largest.figures.objectives.iter().filter_map(|found| match found.objective {
        Objective::Latency { metric: Metric::Itl, .. } | Objective::Errors(_) => None,
        Objective::Latency { percentile, .. } => Some((percentile, found.determined)),
    });
    // Without objectives, it is the percentile that the table shows.
    let shown = report.meta.slo.is_empty().then_some((DEFAULT_PERCENTILE, largest.figures.requests.ok));
    let (percentile, most) =
        wanted.chain(shown).find(|&(percentile, n)| n > 0 && !percentile.rest().covers(1, n))?;
    let (step, so) = match has_passed(largest) {
        true => ("passing step", "A pass may be luck"),
        false => ("step", "That figure is about the slowest of them"),
    };
    let seen = format!(
        "No {step} had more than {}, too few to show a p{}.",
        count(most, "request"),
        percentile.as_percent()
    );
    Some(Warning::new("few_samples", &seen, &format!("{so}. Measure more with --duration or --requests.")))
}

/// A sweep means to run steps at the very limit, so there only the answer has to be confident.
pub(super) fn not_confident(summary: &Summary, report: &Report) -> Option<Warning> {
    if report.meta.sweep {
        let found = report.slo_load.as_ref().filter(|found| !found.confident)?;
        let seen = format!("The SLO load is not confident: {}.", interval(found.load.low, found.load.high));
        let remedy = match (found.first_to_give_way(), found.load.high) {
            _ if found.objectives.iter().any(|own| own.objective.allowed() == Share::NONE) => {
                "No number of requests proves that none fails. Allow a share, such as errors=0.1%."
            }
            (None, None) => "No load that was tried missed the SLO, so its limit lies somewhere above.",
            _ if report.meta.slo == summary.setup.slo => {
                "More requests near the limit narrow it: try --effort thorough, or a longer --duration."
            }
            _ => "The steps were not chosen for these objectives. Sweep again with them to narrow it.",
        };
        return Some(Warning::new("wide_interval", &seen, remedy));
    }
    // A segment is as long as the pattern says, and no steady state to be sure of.
    let steady = || report.sound_steps().filter(|step| step.kind != StepKind::Pattern);
    let doubtful = || steady().filter(|step| step.figures.confident == Some(false));
    let loads = Some(each_load(doubtful(), load)).filter(|loads| !loads.is_empty())?;
    let needed =
        doubtful().filter_map(|step| Some(step.more_time()? + Duration::from_secs_f64(step.seconds))).max();
    let remedy = match needed {
        Some(time) => {
            format!("Steps of {} would settle it, if the share of misses stayed the same.", about(time))
        }
        None => "The step was cut short, had not settled, or lies at the very limit.".into(),
    };
    Some(Warning::new("not_confident", &format!("At {loads}, the verdict is not confident."), &remedy))
}
