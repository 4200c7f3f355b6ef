//! Warnings: each gives what was seen, and then its likely cause or its remedy.

mod batch;
mod failures;
mod generator;
mod job;
mod replies;
mod server;

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::failures::remedy;
pub(crate) use self::generator::LEAST_LAG_MS;
use crate::event::{Bound, Cause};
use crate::plan::{Class, Plan};
use crate::record::ErrorKind;
use crate::report::{Report, StepReport};
use crate::sizing::Supply;
use crate::slo::{DEFAULT_PERCENTILE, Metric, Objective};
use crate::step::StepKind;
use crate::summary::Summary;
use crate::units::Share;
use crate::verdict::Verdict;
use crate::words::{about, count, each_load, interval, load, number, sentence};

/// The share by which a rate of conversations may miss its plan.
const TOLERANCE: f64 = 0.1;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Warning {
    pub code: String,
    /// Two lines: the observation, and what to make of it.
    pub message: String,
}

impl Warning {
    pub fn new(code: &'static str, seen: &str, remedy: &str) -> Self {
        Self { code: code.into(), message: format!("{seen}\n{remedy}") }
    }

    /// The observation, and what to make of it.
    pub fn parts(&self) -> (&str, &str) {
        self.message.rsplit_once('\n').unwrap_or((&self.message, ""))
    }
}

pub(crate) fn all(summary: &Summary, report: &Report) -> Vec<Warning> {
    let bound = summary.capacity.and_then(|capacity| capacity.bound);
    let mut warnings: Vec<Warning> =
        early_end(summary.ended).into_iter().chain(bound.map(lower_bound)).collect();
    warnings.extend(summary.is_hurried.then(|| {
        let seen = "The sweep shortened its phases to end within --max-time.";
        Warning::new("hurried", seen, "Its intervals are wider for that. Raise the limit to narrow them.")
    }));
    warnings.extend(summary.setup.briefing.warnings.iter().cloned());
    warnings.extend(batch::all(summary, report));
    warnings.extend(other_peaks(summary, report));
    warnings.extend(failures::all(summary));
    // These go by what was asked for and by the generator's own clock, which another tool's file lacks.
    if summary.setup.imported.is_none() {
        warnings.extend(job::all(summary, report));
        warnings.extend(generator::all(summary, report));
        warnings.extend(replies::all(summary));
        warnings.extend(server::all(summary, report));
    }
    warnings.extend(about_steps(report));
    warnings.extend(other_rate(summary, report));
    warnings.extend(passed_outage(report));
    warnings.extend(spread_burst(summary, report));
    warnings.extend(unmeasured(report).filter(|_| summary.steps.iter().all(|step| step.given.is_none())));
    warnings.extend(few_samples(report));
    warnings.extend(not_confident(summary, report));
    warnings.extend(no_sizing(report));
    warnings
}

/// If the `longest` prompt and reply of a class are more than the model's `context`.
pub fn beyond_context(plan: &Plan, class: &Class, longest: u64, context: u64) -> Option<Warning> {
    // An embedding stands as one token of output, which takes no room.
    let longest = longest - u64::from(!plan.api().generates()).min(longest);
    let seen = format!(
        "a prompt and its reply may take {}{} tokens, and the model’s context is {}.",
        if class.data.is_some() { "about " } else { "" },
        number(longest as f64),
        number(context as f64),
    );
    let seen =
        if plan.classes.len() > 1 { format!("In class {}, {seen}", class.name) } else { sentence(&seen) };
    let remedy = "Those requests will fail or be cut short. Shorten them, or enlarge the context.";
    (longest > context).then(|| Warning::new("beyond_context", &seen, remedy))
}

/// Why the run did not go as planned, if it did not.
pub fn early_end(cause: Option<Cause>) -> Option<Warning> {
    let limit = |flag: &str| {
        let remedy =
            "The last step may be cut short, and later ones did not run. Raise the limit to see the rest.";
        Warning::new("limit_reached", &format!("{flag} ended the run."), remedy)
    };
    let failed =
        |why: &str, remedy: &str| Warning::new("run_failed", &format!("The run failed: {why}."), remedy);
    Some(match cause {
        Some(Cause::Done | Cause::PlainlyFailed) => return None,
        Some(Cause::MaxTime) => limit("--max-time"),
        Some(Cause::MaxRequests) => limit("--max-requests"),
        Some(Cause::MaxTotalTokens) => limit("--max-total-tokens"),
        Some(Cause::MaxErrors) => {
            failed("more requests failed than --max-errors allows", "Mend the failures or raise the limit.")
        }
        Some(Cause::Unreachable) => failed("the server could not be reached", failures::CONNECT),
        Some(Cause::Silent) => failed(
            "the server stopped sending anything",
            "It has hung, or the network to it is down; look at its log.",
        ),
        Some(Cause::NothingSucceeds) => failed("request after request failed", "The failures say why."),
        Some(Cause::Generator) => failed(
            "the generator fell 10 s behind, or had a million requests in flight",
            "Lower the rate, or give loadline more cores.",
        ),
        Some(Cause::PaidApi) => paid_api(),
        Some(Cause::TaskLost) => {
            failed("a task of the job died or was cut off", "Look at that task’s output, and at its machine.")
        }
        Some(Cause::Disk) => {
            failed("its folder could not be written", "Free some space, or choose another --out.")
        }
        Some(Cause::Interrupted) => Warning::new(
            "interrupted",
            "The run was interrupted.",
            "The figures are for what had been measured by then.",
        ),
        None => Warning::new(
            "interrupted",
            "The run has no end: it was killed, filled its disk, or is still going.",
            "The last step lacks the requests that were in flight, which tend to be its slowest.",
        ),
    })
}

pub fn paid_api() -> Warning {
    Warning::new(
        "paid_api",
        "The server sends rate-limit headers, so it is probably paid for, and a sweep has no bound on what it spends.",
        "A sweep of it needs a limit, such as --max-total-tokens, --max-requests or --max-rate.",
    )
}

pub fn own_servers() -> Warning {
    Warning::new(
        "own_servers",
        "The target is on loopback and the tasks are on several hosts, so each measures the server on its own.",
        "The figures are of them all together. For one server, name it as the other machines know it.",
    )
}

fn lower_bound(bound: Bound) -> Warning {
    let (why, remedy) = match bound {
        Bound::Unfinished => ("the run ended before the search did", "Let the sweep run to its end."),
        Bound::MaxTime => {
            ("throughput still rose when its share of --max-time was spent", "Raise the limit.")
        }
        Bound::MaxRate => {
            ("the server kept up with --max-rate", "Raise the limit to find where it saturates.")
        }
        Bound::MaxConcurrency => (
            "throughput still rose at --max-concurrency",
            "Raise the limit to find where the server saturates.",
        ),
        Bound::Generator => ("the generator could not keep up", generator::REMEDY),
        Bound::Died => {
            ("the server stopped serving during the search", "Look at its log; the load may have crashed it.")
        }
        Bound::Latency => (
            "throughput still rose when replies took 16 times as long as unloaded",
            "The server seems to have no cap on its batch; more load would gain little.",
        ),
        Bound::FixedConcurrency => (
            "the fixed concurrency did not fill the server",
            "Use --peak hold, or a higher --max-concurrency.",
        ),
    };
    Warning::new("capacity_lower_bound", &format!("Capacity is only a lower bound: {why}."), remedy)
}

/// The blind spots of `--peak ramp` and `--peak fixed`, which their intervals do not allow for.
fn other_peaks(summary: &Summary, report: &Report) -> Option<Warning> {
    let figures =
        |kind: StepKind| report.steps.iter().find(|step| step.kind == kind).map(|step| &step.figures);
    if !report.capacity?.saturated || figures(StepKind::Hold).is_some() {
        return None;
    }
    let tpot = |kind: StepKind| figures(kind)?.tpot_ms?.p90;
    let (code, seen) = if summary.failures.contains_key(&ErrorKind::Overload) {
        (
            "peak_on_refusals",
            "Requests were refused, and this --peak takes a rate limit's burst for capacity.",
        )
    } else if figures(StepKind::Throughput).is_some() {
        (
            "peak_under_flood",
            "--peak fixed flooded the server. One that slows under a flood takes far more than this.",
        )
    } else if tpot(StepKind::Ramp)? > 1.5 * tpot(StepKind::Sync)? {
        // A batch speeds up as it empties, which the ramp reads as a higher completion rate.
        ("ramp_on_batching", "Decoding slowed under load, and on such a server --peak ramp can be 20% off.")
    } else {
        return None;
    };
    Some(Warning::new(code, seen, "Use --peak hold for a figure to rely on."))
}

/// Begins `At 5 req/s, 10 req/s, `.
fn at_steps<'a>(
    steps: impl Iterator<Item = &'a StepReport>,
    code: &'static str,
    seen: &str,
    remedy: &str,
) -> Option<Warning> {
    let loads = each_load(steps, load);
    (!loads.is_empty()).then(|| Warning::new(code, &format!("At {loads}, {seen}."), remedy))
}

fn about_steps(report: &Report) -> impl Iterator<Item = Warning> {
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
fn other_rate(summary: &Summary, report: &Report) -> Option<Warning> {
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

fn passed_outage(report: &Report) -> Option<Warning> {
    let steps = report.outages.iter().map(|outage| &report.steps[outage.step]);
    at_steps(
        steps.filter(|step| step.figures.verdict == Some(Verdict::Pass)),
        "passed_outage",
        "the step passes though the server had an outage",
        "Users who wait send nothing new, and retries hide failures. Test at a rate, with limits on e2el or stall.",
    )
}

/// Later turns come after their think time, so a burst of conversations is a lower and longer one of requests.
fn spread_burst(summary: &Summary, report: &Report) -> Option<Warning> {
    let step = &summary.steps[report.burst?.step];
    let ((_, real), planned) = summary.arrivals(step).zip(step.rate)?;
    let has_turns = summary.steps.iter().any(|step| step.later_turns() > 0);
    (has_turns && real < planned * (1.0 - TOLERANCE)).then(|| {
        let seen = format!("In the burst of {} req/s, only {} fell due each second.", number(planned), number(real));
        Warning::new("other_rate", &seen, "The rate sets how often conversations start, and their later turns came after it. Lengthen it, or use one turn.")
    })
}

fn unmeasured(report: &Report) -> impl Iterator<Item = Warning> {
    let with_successes =
        report.steps.iter().flat_map(|step| step.classes.values()).filter(|own| own.requests.ok > 0);
    let blank = with_successes.flat_map(|own| &own.objectives).filter(|found| found.met.is_none());
    let metrics: BTreeSet<_> = blank.filter_map(|found| found.objective.metric()).collect();
    metrics.into_iter().map(|metric| {
        Warning::new(
            "objective_not_measured",
            &format!("No reply of a step had any {metric}, so that step cannot pass."),
            "ttft and answer need a streamed reply; tpot, itl and stall need two or more chunks, read in time.",
        )
    })
}

/// Below 1 / (1 − q) requests, not even one is to be expected beyond the percentile.
fn few_samples(report: &Report) -> Option<Warning> {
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
fn not_confident(summary: &Summary, report: &Report) -> Option<Warning> {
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

pub(crate) const NO_SIZING: &str = "no_sizing";

pub(crate) fn no_sizing(report: &Report) -> Option<Warning> {
    let cost = Some(report.meta.cost).filter(|cost| !cost.is_empty())?;
    let (seen, remedy) = match (report.sizing, report.supply()) {
        (None, _) => {
            ("There is no SLO load to size by.", "Sizing needs a sweep, with an --slo that some load meets.")
        }
        (Some(sizing), _) if cost.demand.is_some() && sizing.replicas.is_none() => (
            "The SLO load's interval reaches down to zero, so no number of replicas is safe.",
            "Sweep with these objectives, for longer if need be.",
        ),
        (_, Some(Supply { output_tps: None, .. })) if cost.gpus.is_some() || cost.cost_per_hour.is_some() => {
            (
                "The server did not count its output tokens, so there is no figure for each GPU or token.",
                "Stream the replies, or have the server report usage.",
            )
        }
        _ => return None,
    };
    Some(Warning::new(NO_SIZING, seen, remedy))
}
