//! The wording of a run's set-up: its title, its purpose, its expected time and its settings.

use std::collections::BTreeMap;
use std::time::Duration;

use loadline_shared::base::format::{DASH, about, clock, count, date, milliseconds, minute};
use loadline_shared::base::text::excerpt;
use loadline_shared::base::units::{Span, to_ms};
use loadline_shared::control::search::expected_run_time;
use loadline_shared::load::workload::Mix;
use loadline_shared::log::outcomes::Requests;
use loadline_shared::log::record::Clock;
use loadline_shared::plan::endpoint::Address;
use loadline_shared::plan::pattern::Segment;
use loadline_shared::plan::slo::Objective;
use loadline_shared::plan::{Plan, RunKind, SweepOptions, Text};
use loadline_shared::report::Report;
use loadline_shared::summary::{Setup, Summary};

use super::{Card, Fact, MAX_NAME_CHARS, batch, lengths, within, workload};
use crate::trial::Trial;

/// The length at which the title of a batch is cut.
const MAX_TITLE_CHARS: usize = 200;

/// The title of a run: `example/chat-32b on gpu-07:8000`.
pub fn title(setup: &Setup) -> String {
    if setup.is_batch() {
        let mut names: Vec<&str> = setup.engines.iter().map(|engine| engine.name.as_str()).collect();
        names.dedup();
        return excerpt(&format!("Batch throughput of {}", names.join(", ")), MAX_TITLE_CHARS);
    }
    let model = excerpt(setup.model.as_deref().unwrap_or("A model"), MAX_NAME_CHARS);
    match &setup.target {
        Some(_) if !setup.replicas.is_empty() => format!("{model} on {} replicas", setup.replicas.len()),
        Some(Address::Server(endpoint)) => format!("{model} on {}", endpoint.authority()),
        Some(Address::Sim) if model == "sim" => "The simulated server".into(),
        Some(Address::Sim) => format!("{model} on the simulated server"),
        None => model,
    }
}

/// The kind of run, its workload, and how many requests it has made.
pub fn subtitle(plan: &Plan, summary: &Summary) -> String {
    let given = || summary.steps.iter().filter_map(|step| Some(step.given.as_ref()?.requests));
    let requests = count(given().map(Requests::total).fold(summary.requests, u64::saturating_add), "request");
    let failed = summary
        .failures
        .values()
        .map(|failures| failures.count)
        .chain(given().map(|requests| requests.error));
    let errors = match failed.fold(0, u64::saturating_add) {
        0 => "no errors".into(),
        errors => count(errors, "error"),
    };
    format!("{} · {requests}, {errors}", kind_and_workload(plan, &summary.setup))
}

/// The kind of run and its workload, or the tool that an imported run comes from.
pub fn kind_and_workload(plan: &Plan, setup: &Setup) -> String {
    if let Some(source) = &setup.imported {
        return format!("Imported from {}", source.tool);
    }
    let sent = match plan.classes.len() {
        1 => workload(plan).concat(),
        classes => format!("{classes} classes"),
    };
    format!("{} · {sent}", kind(&plan.kind))
}

/// When the run began: `2026-03-01 14:12 UTC`.
pub fn when(setup: &Setup) -> String {
    minute(&date(setup.since_epoch))
}

fn kind(kind: &RunKind) -> &'static str {
    match kind {
        RunKind::Sweep(_) => "Sweep",
        RunKind::Rates { .. } => "Fixed rate",
        RunKind::Users { .. } => "Concurrent users",
        RunKind::Pattern { .. } => "Pattern",
        RunKind::Trace { .. } => "Trace",
        RunKind::Batch(_) => "Batch",
    }
}

/// The loads that a plan lists, as a phrase.
fn listed_loads(kind: &RunKind) -> String {
    let segment = |segment: &Segment| format!("{} req/s for {}", segment.rate, Span(segment.length));
    match kind {
        RunKind::Pattern { pattern, .. } => {
            pattern.segments().iter().map(segment).collect::<Vec<_>>().join(",then ")
        }
        RunKind::Users { counts, .. } => format!("a concurrency of {counts}"),
        RunKind::Rates { rates, .. } => format!("{rates} req/s"),
        RunKind::Trace { speeds: Some(speeds), .. } => format!("{speeds} times the trace’s own pace"),
        _ => "the trace’s own pace".into(),
    }
    .replace(',', ", ")
}

/// What a plan will do, in a sentence.
pub fn purpose(plan: &Plan) -> String {
    let objectives = plan.objectives();
    let stated_limit = |&objective: &Objective| match objective {
        Objective::Latency { limit, .. } => Some(within(objective, limit)),
        Objective::Correct(share) => Some(super::at_least_correct(share)),
        Objective::Errors(_) => None,
    };
    let limits: Vec<String> =
        objectives.values().flat_map(|slo| slo.objectives()).filter_map(stated_limit).collect();
    let limits = match plan.classes.len() {
        _ if limits.is_empty() => None,
        0 | 1 => Some(limits.join(" and ")),
        _ => Some("each class within its objectives".into()),
    };
    match (&plan.kind, limits) {
        (RunKind::Batch(batch), _) => {
            format!("Measures each engine’s throughput on {}.", batch::method(batch))
        }
        (RunKind::Sweep(_), None) => "Finds the server’s capacity, and its latency at lower loads.".into(),
        (RunKind::Sweep(_), Some(limits)) => {
            format!("Finds the server’s capacity, then the highest load that keeps {limits}.")
        }
        (_, None) => format!("Measures latency and throughput at {}.", listed_loads(&plan.kind)),
        (_, Some(limits)) => {
            format!("Tests whether the server keeps {limits} at {}.", listed_loads(&plan.kind))
        }
    }
}

/// The card for a plan's expected run time. `trial` gives the server's unloaded latency, if that was measured.
pub fn estimate(plan: &Plan, mix: &Mix, trial: Option<Trial>) -> Card {
    let latency = trial.map(|trial| trial.latency_of(mix));
    let needs_latency = match &plan.kind {
        RunKind::Sweep(_) => true,
        RunKind::Users { timing, .. } => timing.requests().is_some(),
        _ => false,
    };
    let time = latency
        .or((!needs_latency).then_some(Duration::ZERO))
        .and_then(|latency| expected_run_time(plan, mix, latency));
    let time = time.filter(|_| mix.replays.len() == plan.kind.speeds().len());
    let detail = match latency.map(|latency| milliseconds(Some(to_ms(latency)))) {
        _ if plan.is_batch() => "It depends on the engines’ speed, and on how long they take to load.".into(),
        None if needs_latency => {
            "It depends on the server’s latency. Check the connection to measure that.".into()
        }
        Some(latency) if plan.is_sweep() => {
            format!(
                "This assumes that a reply takes {latency} on the idle server. A large server or long prompts take longer."
            )
        }
        _ => "It takes longer if the server falls behind.".into(),
    };
    Card::new("Time", time.map_or(DASH.into(), about), "", detail)
}

/// The set-up of a run that has ended, as labelled lines.
pub fn run_facts(plan: &Plan, summary: &Summary, report: &Report) -> Vec<Fact> {
    let meta = &report.meta;
    let address = meta.target.as_ref().map(Address::to_string).unwrap_or_default();
    if let Some(source) = &meta.imported {
        let facts = [
            ("Measured by", source.tool.clone()),
            ("From", source.files.join(", ")),
            ("Server", address),
            ("Model", meta.model.clone().unwrap_or_default()),
            ("Time", when(&summary.setup)),
            ("Labels", labels(&meta.labels).join(", ")),
        ];
        return facts.into_iter().filter(|(_, text)| !text.is_empty()).collect();
    }
    let mut facts: Vec<Fact> = if plan.is_batch() {
        meta.engines.iter().map(|engine| ("Engine", batch::engine(engine))).collect()
    } else {
        vec![("Server", server(plan, report, &address)), ("Model", meta.model.clone().unwrap_or_default())]
    };
    facts.extend((!meta.replicas.is_empty()).then(|| ("Replicas", meta.replicas.join(", "))));
    let workload_info = &summary.setup.workload_info;
    facts.extend(workload(plan).iter().map(|class| match plan.classes.len() {
        1 => ("Workload", super::capitalised(class)),
        _ => ("Class", class.clone()),
    }));
    facts.extend(workload_info.files.iter().map(|file| ("File", file.clone())));
    facts.extend(plan.makes_text().then(|| ("Lengths", lengths(&workload_info.lengths, meta.api))));
    facts.extend([
        ("Load", method(plan) + &retries(plan).unwrap_or_default()),
        ("Metrics", metrics(plan, summary)),
        ("Time", format!("{}, for {}", when(&summary.setup), clock(summary.latest.as_secs_f64()))),
        ("Generator", generator(plan, report)),
    ]);
    facts.extend(super::used_tokens(report));
    facts.extend((!meta.labels.is_empty()).then(|| ("Labels", labels(&meta.labels).join(", "))));
    facts
}

/// The server's name and address, and how requests are sent to the server.
fn server(plan: &Plan, report: &Report, address: &str) -> String {
    let name = report.meta.server.as_ref().map(|name| format!("{name} at ")).unwrap_or_default();
    let streamed = if plan.target.stream { "streamed" } else { "not streamed" };
    let version = if plan.target.http2 { " over HTTP/2" } else { "" };
    format!("{name}{address}, {} API{version}, {streamed}, time-out {}", plan.api(), plan.target.timeout)
}

/// How the loads are chosen, and how requests arrive.
fn method(plan: &Plan) -> String {
    match &plan.kind {
        RunKind::Batch(batch) => super::capitalised(&batch::method(batch)),
        RunKind::Sweep(SweepOptions { by, method, peak, effort, arrival, .. }) => {
            let method = method.map(|method| format!("; search method: {method}")).unwrap_or_default();
            format!(
                "Sweep by {by}, with {arrival} arrivals{method}; capacity method: {peak}; effort: {effort}"
            )
        }
        kind @ (RunKind::Users { .. } | RunKind::Trace { .. }) => format!("At {}", listed_loads(kind)),
        kind => format!("At {}; {} arrivals", listed_loads(kind), kind.arrival()),
    }
}

/// A clause on the retry policy, if requests are retried.
fn retries(plan: &Plan) -> Option<String> {
    let retries = plan.target.retries.filter(|&retries| retries > 0)?;
    let jitter = if plan.target.retry_jitter { "with" } else { "without" };
    Some(format!("; each request retried up to {}, {jitter} jitter", count(retries.into(), "time")))
}

/// The load generator: its version, its tasks, its clock and its worst lag.
fn generator(plan: &Plan, report: &Report) -> String {
    let lag = report.steps.judged().filter_map(|step| step.figures.lag_ms?.p99).reduce(f64::max);
    let clock_name =
        |clock| if clock == Clock::Kernel { "kernel timestamps" } else { "its own clock" }.into();
    let parts = [
        Some(format!("loadline {}", report.meta.version)),
        plan.distributed.then(|| count(report.tasks.len() as u64, "task")),
        report.meta.clock.map(clock_name),
        lag.map(|lag| format!("its own delay was at most {} at p99", milliseconds(Some(lag)))),
    ];
    parts.into_iter().flatten().collect::<Vec<String>>().join("; ")
}

/// Where the server's metrics were read from, or why there are none.
fn metrics(plan: &Plan, summary: &Summary) -> String {
    let answering = summary.metrics.sources().filter(|(_, source)| source.scrapes > 0);
    let host = |index: usize| summary.setup.metrics_host(index).unwrap_or("the target");
    let failure = summary.metrics.sources().find_map(|(_, source)| source.first_failure.as_ref());
    match (answering.map(|(index, _)| host(index)).collect::<Vec<_>>().join(", "), failure) {
        _ if !plan.target.metrics || plan.is_batch() => "Not read".into(),
        (hosts, _) if !hosts.is_empty() => format!("Read every second from {hosts}"),
        (_, failure) => failure.map_or("Not available".into(), |why| format!("Not available: {why}")),
    }
}

/// Writes each label as `key=value`.
pub fn labels(labels: &BTreeMap<String, Text>) -> Vec<String> {
    labels.iter().map(|(key, value)| format!("{key}={}", value.0)).collect()
}
