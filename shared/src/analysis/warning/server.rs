//! What the server says of itself, where that is missing or does not add up.

use crate::base::format::{count, milliseconds};
use crate::log::warning::Warning;
use crate::plan::stage::{self, EXECUTION};
use crate::report::Report;
use crate::summary::Summary;
use crate::wording::{in_class, problem};

/// Stages overlap if their means add up to more than this many times TTFT's, and a millisecond.
const OVERLAP: f64 = 1.05;
const LEFT_OUT: &str =
    "The server’s figures leave it out, so any sum over replicas is too low. Latencies do not depend on it.";

pub(super) fn all(summary: &Summary, report: &Report) -> Vec<Warning> {
    let mut warnings = metrics(summary);
    warnings.extend(
        spent_budgets(report)
            .chain(untold_stages(report))
            .chain(overlap(report))
            .chain(unseen_headers(summary, report)),
    );
    warnings
}

/// A target need not have metrics, so there only their loss is told of.
fn metrics(summary: &Summary) -> Vec<Warning> {
    let hosts = summary.setup.metrics_hosts.iter().enumerate();
    let mute = hosts
        .filter(|(nth, _)| summary.ended.is_some() && summary.metrics.sources().all(|own| own.0 != *nth));
    let unanswered = |(_, host): (usize, &String)| {
        Warning::new(
            "metrics_failed",
            &format!("The metrics of {host} had not come when the run ended."),
            LEFT_OUT,
        )
    };
    let mut warnings: Vec<Warning> = mute.map(unanswered).collect();
    for (number, source) in summary.metrics.sources() {
        let named = summary.setup.metrics_hosts.get(number);
        let host = named.map_or("the target", String::as_str);
        if let Some(why) = source.first_failure.as_ref().filter(|_| named.is_some() || source.scrapes > 0) {
            let all = count(source.failures + source.scrapes, "scrape");
            let seen = format!("{} of {all} of the metrics of {host} failed: {why}.", source.failures);
            let remedy = match source.scrapes {
                0 => LEFT_OUT,
                _ => "The server’s figures lack those times. Latencies do not depend on them.",
            };
            warnings.push(Warning::new("metrics_failed", &seen, remedy));
        }
        warnings.extend(source.is_erratic().then(|| {
            let seen = format!("The counters in the metrics of {host} kept falling, so they are left out.");
            let remedy = "A load balancer probably answers from one replica after another. Give each its own --metrics-url.";
            Warning::new("metrics_erratic", &seen, remedy)
        }));
    }
    warnings
}

/// A page or `report --slo` may change an objective from under its ceilings.
fn spent_budgets(report: &Report) -> impl Iterator<Item = Warning> {
    report.meta.budget.iter().filter_map(|(class, budget)| {
        let invalid = budget.ceilings().check(report.meta.slo.get(class)).err()?;
        let seen = in_class("Execution has no ceiling".into(), class, report.is_mixed()) + ".";
        Some(Warning::new("budget_spent", &seen, &problem(&invalid)))
    })
}

fn untold_stages(report: &Report) -> Option<Warning> {
    let is_told = |class: &str, stage: &str| {
        let rows = report.steps.iter().flat_map(|step| &step.classes[class].budget);
        rows.filter(|row| row.stage == stage).any(|row| row.observed_ms.is_some())
    };
    // These two are allowances, which hardly any server can time.
    let wanted = report.stages.iter().filter(|own| !["network", "delivery"].contains(&own.stage.as_str()));
    let mut untold: Vec<&str> =
        wanted.filter(|own| !is_told(&own.class, &own.stage)).map(|own| own.stage.as_str()).collect();
    untold.sort_unstable();
    untold.dedup();
    let has_replies = report.steps.iter().any(|step| step.figures.requests.ok > 0);
    (has_replies && !untold.is_empty()).then(|| {
        let seen = format!("No reply gave a time for {}, so that time lies in unexplained.", untold.join(", "));
        let remedy = format!("Have the server name the stages in Server-Timing, with prefill for {EXECUTION}; vLLM has --enable-per-request-metrics.");
        Warning::new("stage_not_told", &seen, &remedy)
    })
}

fn overlap(report: &Report) -> Option<Warning> {
    report.sound_steps().find_map(|step| {
        let (ttft, stages) = (step.figures.ttft_ms?, step.figures.server_ms.iter());
        let stages = stages.filter(|(name, _)| stage::precedes_first_token(name));
        let sum = stages.filter_map(|(_, own)| Some(own.mean * own.n? as f64)).sum::<f64>() / ttft.n? as f64;
        (sum > ttft.mean * OVERLAP + 1.0).then(|| {
            let seen = format!("The server’s stages add up to {} on average, more than the TTFT of {}.", milliseconds(Some(sum)), milliseconds(Some(ttft.mean)));
            Warning::new("stages_overlap", &seen, "Some run side by side or hold others, so unexplained is negative. Each is still right by itself.")
        })
    })
}

fn unseen_headers(summary: &Summary, report: &Report) -> impl Iterator<Item = Warning> {
    summary.setup.recorded_headers.iter().filter_map(|name| {
        let splits: Vec<_> = report.steps.iter().flat_map(|step| &step.figures.by_header[name]).collect();
        (!splits.is_empty() && splits.iter().all(|split| split.value.is_none())).then(|| {
            Warning::new(
                "header_not_seen",
                &format!("No reply had the header {name}."),
                "Check its spelling, and that no proxy removes it.",
            )
        })
    })
}
