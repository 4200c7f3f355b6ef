//! Overload, outages and retries in words.

use loadline_shared::analysis::overload::{Burst, Outage, OutageKind, Policy, Recovery};
use loadline_shared::analysis::{Figures, StepReport};
use loadline_shared::base::format::{clock, count, milliseconds, number, percent};
use loadline_shared::log::event::Status;
use loadline_shared::plan::metric::Metric;
use loadline_shared::report::Report;
use loadline_shared::verdict::Verdict;

use super::disturbance::disturbances;
use super::{load, seconds};

/// A flapping server has more outages than an answer has room for.
const MOST_OUTAGES: usize = 3;

/// A labelled line for each thing that the run showed.
pub fn overload(report: &Report) -> Vec<(&'static str, String)> {
    let mut lines: Vec<(&'static str, String)> = Vec::new();
    lines.extend(report.burst.map(|burst| ("Recovery", recovery(report, burst))));
    if let Some(step) = report.steps.most_overloaded() {
        lines.push(("Overload", format!("at {}, {}", load(step), policy(step))));
        let starved = &step.pressure.starved;
        let unfair = format!(
            "{} got less than half the share of its requests served that another class got",
            starved.join(", ")
        );
        lines.extend((!starved.is_empty()).then_some(("Starved", unfair)));
    }
    lines.extend(disturbances(report));
    let is_told = |own: &&Outage| {
        let mut told = report.disturbances.iter();
        told.any(|other| other.at_s <= own.at_s + own.seconds && own.at_s <= other.at_s + other.seconds)
    };
    let outages: Vec<&Outage> = report.outages.iter().filter(|own| !is_told(own)).collect();
    lines.extend(outages.iter().take(MOST_OUTAGES).map(|own| ("Outage", outage(report, own))));
    if let more @ 1.. = outages.len().saturating_sub(MOST_OUTAGES) {
        lines.push(("Outage", format!("{more} more, which the report lists")));
    }
    let attempts = report.attempts;
    lines.extend(attempts.amplification.filter(|_| attempts.retries > 0).map(|each| {
        let worst =
            report.steps.sound().filter_map(|step| Some((step.figures.attempts.amplification?, step)));
        let worst = worst
            .max_by(|a, b| a.0.total_cmp(&b.0))
            .filter(|worst| number(worst.0) != number(each) && worst.0 > each);
        let worst =
            worst.map(|(most, step)| format!(", and {} at {}", number(most), load(step))).unwrap_or_default();
        let (retries, first) = (number(attempts.retries as f64), count(attempts.first, "first attempt"));
        ("Retries", format!("{retries} on top of {first}: {} attempts a request{worst}", number(each)))
    }));
    lines
}

/// A pause that follows the burst shows nothing, so the server may have recovered at any time in it.
pub(super) fn after_burst(report: &Report, time: f64) -> String {
    let next = report.burst.and_then(|burst| report.steps.get(burst.step + 1));
    let is_unseen = next.is_some_and(|next| next.figures.requests.total() == 0);
    format!("{}{}", if is_unseen { "at most " } else { "" }, seconds(time))
}

/// Says so if the burst is not the only trouble in the `time` that followed it.
fn also_in(report: &Report, burst: Burst, time: f64) -> String {
    let mut passed = 0.0;
    let later = report.steps[burst.step + 1..].iter().take_while(|step| {
        passed += step.seconds;
        passed - step.seconds < time
    });
    let rates: Vec<f64> =
        later.filter_map(|step| step.figures.offered_rps).filter(|&rate| rate > 0.0).collect();
    let is_within = |own: &Outage| own.at_s < burst.ended_s + time && own.at_s + own.seconds > burst.ended_s;
    match rates.array_windows().find(|[before, after]| after > before) {
        _ if report.outages.iter().any(is_within) => ", with an outage in that time".into(),
        Some([_, rate]) => format!(", with a new rise to {} req/s in that time", number(*rate)),
        None => String::new(),
    }
}

fn recovery(report: &Report, burst: Burst) -> String {
    let after = format!("the burst of {}", load(&report.steps[burst.step]));
    let backlog = report.steps.iter().filter_map(|step| step.pressure.backlog).max();
    let backlog = backlog
        .map(|most| format!("; at most {} waited at once", count(most, "request")))
        .unwrap_or_default();
    let text = match burst.recovery {
        Recovery { recovery_s: Some(0.0), .. } => {
            format!("none needed: the SLO is met as soon as {after} ends")
        }
        Recovery { recovery_s: Some(time), .. } => {
            format!("{} after {after}{}", after_burst(report, time), also_in(report, burst, time))
        }
        Recovery { recovered: Some(false), .. } => {
            format!(
                "never recovered: the SLO was still missed when the run ended, {} after {after}",
                seconds(burst.watched_s)
            )
        }
        _ if report.meta.slo.is_empty() => "not measured, since it goes by an SLO".into(),
        _ if report.status != Status::Complete || report.steps.last().is_some_and(|last| !last.whole) => {
            format!("not seen: the run was cut short {} after {after}", seconds(burst.watched_s))
        }
        _ if report.steps[burst.step..].iter().any(|step| step.paused_s > 0.0) => {
            "not measured, since loadline itself paused".into()
        }
        _ if report.meta.slo.values().any(|slo| slo.limit_on(Metric::Itl).is_some()) => {
            "not measured, since ITL is judged over a whole step; stall and TPOT can show one".into()
        }
        _ if report.steps[..burst.step].iter().any(|step| step.has(Verdict::Fail)) => {
            format!("not measured, since the SLO was missed before {after} too")
        }
        _ if report.outages.iter().any(|own| own.at_s + own.seconds > burst.ended_s) => {
            format!("not seen, since an outage followed {after}")
        }
        _ if report.steps[burst.step + 1..].iter().any(|step| step.figures.requests.total() > 0) => {
            format!("not seen, since the run does not show that {after} is why the SLO was missed after it")
        }
        _ => format!("not measured, since no request that could be judged followed {after}"),
    };
    text + &backlog
}

pub(super) fn policy(step: &StepReport) -> String {
    let (figures, backlog) = (&step.figures, number(step.pressure.backlog.unwrap_or(0) as f64));
    match step.pressure.policy {
        None => "the server kept up".into(),
        Some(Policy::Queues) => {
            format!("the server queues without bound: the backlog grew to {backlog}")
        }
        Some(Policy::Sheds) => format!("{}; the backlog reached {backlog}", shedding(figures)),
        Some(Policy::RateLimits) => rate_limiting(figures),
        Some(Policy::TimesOut) => format!(
            "requests time out: {} of {} did, and the backlog reached {backlog}",
            percent(figures.attempts.share(figures.attempts.timed_out)),
            count(figures.attempts.total(), "attempt"),
        ),
    }
}

pub fn shedding(figures: &Figures) -> String {
    format!("the server sheds load: {}", refusals(figures))
}

pub fn rate_limiting(figures: &Figures) -> String {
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

pub fn outage_seen(outage: &Outage) -> String {
    let how = match outage.kind {
        OutageKind::Failing => "failed every request",
        OutageKind::Silent => "sent nothing",
    };
    let failed = if outage.failed > 0 {
        format!(" ({} failed)", count(outage.failed, "attempt"))
    } else {
        String::new()
    };
    format!("the server {how} for {} from {} of the run{failed}", seconds(outage.seconds), clock(outage.at_s))
}

fn outage(report: &Report, outage: &Outage) -> String {
    let what = if report.meta.slo.is_empty() { "succeeded" } else { "met the SLO" };
    let after = match outage.recovery {
        _ if !outage.ended => "; it was not back when the step ended".into(),
        Recovery { recovery_s: Some(time), .. } => {
            format!("; recovery took {}: the requests due from then on {what}", seconds(time))
        }
        Recovery { recovered: Some(false), .. } => {
            "; it came back, but did not recover within the step".into()
        }
        _ => "; then it came back".into(),
    };
    format!("at {}, {}{after}", load(&report.steps[outage.step]), outage_seen(outage))
}
