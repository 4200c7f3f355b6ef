//! The wording of overload, recovery, outages and retries.

use loadline_shared::analysis::overload::{Burst, Outage, OutageKind, Policy, Recovery};
use loadline_shared::analysis::{Figures, StepReport};
use loadline_shared::base::format::{clock, count, milliseconds, number, percent};
use loadline_shared::log::event::Status;
use loadline_shared::plan::metric::Metric;
use loadline_shared::report::Report;
use loadline_shared::verdict::Verdict;

use super::disturbance::disturbances;
use super::{Fact, load, seconds};

/// The most outages that are listed. A flapping server could fill the screen.
const MAX_OUTAGES: usize = 3;

/// A line for each recovery, overload, disturbance and outage of the run, and one for its retries.
pub fn overload(report: &Report) -> Vec<Fact> {
    let mut lines: Vec<Fact> = Vec::new();
    lines.extend(report.burst.map(|burst| ("Recovery", recovery(report, burst))));
    if let Some(step) = report.steps.most_overloaded() {
        lines.push(("Overload", format!("at {}, {}", load(step), policy(step))));
        let starved = &step.pressure.starved;
        let unfair =
            format!("{} had a success rate of less than half that of another class", starved.join(", "));
        lines.extend((!starved.is_empty()).then_some(("Starved", unfair)));
    }
    lines.extend(disturbances(report));
    let unlisted = report.outages.iter().filter(|outage| !overlaps_a_disturbance(report, outage));
    let outages: Vec<&Outage> = unlisted.collect();
    lines.extend(outages.iter().take(MAX_OUTAGES).map(|outage| ("Outage", outage_line(report, outage))));
    if let more @ 1.. = outages.len().saturating_sub(MAX_OUTAGES) {
        lines.push(("Outage", format!("{more} more, listed in report.json")));
    }
    lines.extend(retries(report).map(|text| ("Retries", text)));
    lines
}

/// Whether a line on a disturbance already covers the time of `outage`.
fn overlaps_a_disturbance(report: &Report, outage: &Outage) -> bool {
    report.disturbances.iter().any(|disturbance| {
        disturbance.at_s <= outage.at_s + outage.seconds
            && outage.at_s <= disturbance.at_s + disturbance.seconds
    })
}

/// The attempts per request over the whole run, and in the worst step if that is visibly higher.
fn retries(report: &Report) -> Option<String> {
    let attempts = report.attempts;
    let overall = attempts.amplification.filter(|_| attempts.retries > 0)?;
    let by_step = report.steps.sound().filter_map(|step| Some((step.figures.attempts.amplification?, step)));
    let worst = match by_step.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((worst, step)) if worst > overall && number(worst) != number(overall) => {
            format!(", and {} at {}", number(worst), load(step))
        }
        _ => String::new(),
    };
    let (retries, first) = (number(attempts.retries as f64), count(attempts.first, "first attempt"));
    Some(format!("{retries} in addition to {first}, so {} attempts for each request{worst}", number(overall)))
}

/// Writes a recovery time. If an idle segment follows the burst, the time is only an upper bound, because no request
/// shows when the server recovered.
pub(super) fn after_burst(report: &Report, time: f64) -> String {
    let next = report.burst.and_then(|burst| report.steps.get(burst.step + 1));
    let is_idle = next.is_some_and(|next| next.figures.requests.total() == 0);
    format!("{}{}", if is_idle { "at most " } else { "" }, seconds(time))
}

/// A clause on any outage or new rise in load within `time` seconds after the burst. Empty if there was none.
fn other_trouble(report: &Report, burst: Burst, time: f64) -> String {
    let mut elapsed = 0.0;
    let later = report.steps[burst.step + 1..].iter().take_while(|step| {
        elapsed += step.seconds;
        elapsed - step.seconds < time
    });
    let rates: Vec<f64> =
        later.filter_map(|step| step.figures.offered_rps).filter(|&rate| rate > 0.0).collect();
    let is_within =
        |outage: &Outage| outage.at_s < burst.ended_s + time && outage.at_s + outage.seconds > burst.ended_s;
    match rates.array_windows().find(|[before, after]| after > before) {
        _ if report.outages.iter().any(is_within) => ", with an outage in that time".into(),
        Some([_, rate]) => format!(", with a new rise to {} req/s in that time", number(*rate)),
        None => String::new(),
    }
}

/// How long the server took to recover from the burst, or why that is not known.
fn recovery(report: &Report, burst: Burst) -> String {
    let after = format!("the burst of {}", load(&report.steps[burst.step]));
    let backlog = report.steps.iter().filter_map(|step| step.pressure.backlog).max();
    let backlog =
        backlog.map(|max| format!("; at most {} waited at once", count(max, "request"))).unwrap_or_default();
    let text = match burst.recovery {
        Recovery { recovery_s: Some(0.0), .. } => {
            format!("immediate: the objectives are met as soon as {after} ends")
        }
        Recovery { recovery_s: Some(time), .. } => {
            format!("{} after {after}{}", after_burst(report, time), other_trouble(report, burst, time))
        }
        Recovery { recovered: Some(false), .. } => {
            format!(
                "never recovered: the objectives were still missed when the run ended, {} after {after}",
                seconds(burst.watched_s)
            )
        }
        _ if report.meta.slo.is_empty() => {
            "not measured, because the run has no objectives to recover to".into()
        }
        _ if report.status != Status::Complete || report.steps.last().is_some_and(|last| !last.whole) => {
            format!("not seen: the run was cut short {} after {after}", seconds(burst.watched_s))
        }
        _ if report.steps[burst.step..].iter().any(|step| step.paused_s > 0.0) => {
            "not measured, because loadline itself paused".into()
        }
        _ if report.meta.slo.values().any(|slo| slo.limit_on(Metric::Itl).is_some()) => {
            "not measured, because ITL is judged over a whole step. Set limits on TPOT or stall instead"
                .into()
        }
        _ if report.steps[..burst.step].iter().any(|step| step.has(Verdict::Fail)) => {
            format!("not measured, because the objectives were missed before {after} too")
        }
        _ if report.outages.iter().any(|outage| outage.at_s + outage.seconds > burst.ended_s) => {
            format!("not seen, because an outage followed {after}")
        }
        _ if report.steps[burst.step + 1..].iter().any(|step| step.figures.requests.total() > 0) => {
            format!("not seen: the objectives were missed after {after}, but perhaps for another reason")
        }
        _ => format!("not measured, because no request that could be judged followed {after}"),
    };
    text + &backlog
}

/// What the server did with the requests that it could not keep up with.
fn policy(step: &StepReport) -> String {
    let (figures, backlog) = (&step.figures, count(step.pressure.backlog.unwrap_or(0), "request"));
    match step.pressure.policy {
        None => "the server kept up".into(),
        Some(Policy::Queues) => {
            format!("the server’s queue keeps growing: it reached {backlog}")
        }
        Some(Policy::Sheds) => format!("{}; the queue reached {backlog}", shedding(figures)),
        Some(Policy::RateLimits) => rate_limiting(figures),
        Some(Policy::TimesOut) => format!(
            "{} of {} timed out, and the queue reached {backlog}",
            percent(figures.attempts.share(figures.attempts.timed_out)),
            count(figures.attempts.total(), "attempt"),
        ),
    }
}

/// Says that the server sheds load, and how many attempts it refused.
pub(super) fn shedding(figures: &Figures) -> String {
    format!("the server sheds load: {}", refusals(figures))
}

/// Says that the server's rate limit is reached, and how many attempts it refused.
pub(super) fn rate_limiting(figures: &Figures) -> String {
    format!("the server’s rate limit is reached: {}", refusals(figures))
}

fn refusals(figures: &Figures) -> String {
    let attempts = figures.attempts;
    let quickly =
        figures.shed_ms.map(|spread| format!(", half of them within {}", milliseconds(Some(spread.p50))));
    format!(
        "it refused {} of {} ({}){}",
        number(attempts.shed as f64),
        count(attempts.total(), "attempt"),
        percent(attempts.share(attempts.shed)),
        quickly.unwrap_or_default(),
    )
}

/// What the server did in an outage, when, and for how long.
pub(super) fn outage_clause(outage: &Outage) -> String {
    let how = match outage.kind {
        OutageKind::Failing => "failed every request",
        OutageKind::Silent => "sent nothing",
    };
    let failed = if outage.failed > 0 {
        format!(" ({} failed)", count(outage.failed, "attempt"))
    } else {
        String::new()
    };
    format!(
        "the server {how} for {}, starting {} into the run{failed}",
        seconds(outage.seconds),
        clock(outage.at_s)
    )
}

/// An outage, with the load at the time and the recovery afterwards.
fn outage_line(report: &Report, outage: &Outage) -> String {
    let what = if report.meta.slo.is_empty() { "succeeded" } else { "met the objectives" };
    let after = match outage.recovery {
        _ if !outage.ended => "; it was not back when the step ended".into(),
        Recovery { recovery_s: Some(time), .. } => {
            format!("; {} after it came back, new requests {what} again", seconds(time))
        }
        Recovery { recovered: Some(false), .. } => {
            "; it came back, but did not recover within the step".into()
        }
        _ => "; then it came back".into(),
    };
    format!("at {}, {}{after}", load(&report.steps[outage.step]), outage_clause(outage))
}
