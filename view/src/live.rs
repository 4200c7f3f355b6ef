//! What the page of a run in progress shows, and the timeline of a run that has ended.

mod failures;
mod history;
mod phases;
mod timeline;

use loadline_shared::analysis::TaskReport;
use loadline_shared::base::format::{self, DASH, milliseconds};
use loadline_shared::log::record::Clock;
use loadline_shared::log::step::StepKind;
use loadline_shared::plan::Plan;
use loadline_shared::plan::metric::Metric;
use loadline_shared::plan::slo::{Objective, Slo};
use loadline_shared::report::{Meta, Report};
use loadline_shared::summary::{ClassSetup, StepSummary, Summary};
use serde::{Deserialize, Serialize};

pub use self::failures::FailureNotice;
pub use self::history::history;
pub use self::phases::{Phase, PhaseState};
pub use self::timeline::{MAX_SECONDS, Second, Timeline};
use crate::table::Table;
use crate::words::{self, Card};

const MAX_TABLE_ROWS: usize = 8;
const MAX_TASK_ROWS: usize = 16;
/// The generator is behind if its lag exceeds this in more than half of the last `LAG_WINDOW_SECONDS`.
const MAX_LAG_MS: f64 = 20.0;
const LAG_WINDOW_SECONDS: usize = 5;

/// The current state of a run in progress, ready to display.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct Live {
    /// The model and the server.
    pub title: String,
    /// The kind of run, its workload and its request counts.
    pub subtitle: String,
    /// How long the run has gone on, as text.
    pub elapsed: String,
    /// The expected time until the end, as text.
    pub left: Option<String>,
    /// The phases of the run, in order.
    pub phases: Vec<Phase>,
    /// The key figures so far.
    pub cards: Vec<Card>,
    /// The latest judged steps.
    pub table: Table,
    /// The index of the running step, which has no verdict yet.
    pub step: Option<usize>,
    /// The load generator's health, as labelled values.
    pub generator: Vec<(String, String)>,
    /// A warning, if the generator is behind its schedule.
    pub lag_warning: Option<String>,
    /// A notice for each kind of error that recent requests failed with.
    pub failures: Vec<FailureNotice>,
    /// What the charts show behind their lines.
    pub backdrop: Backdrop,
}

/// What a run's timeline charts show besides the measured seconds.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct Backdrop {
    /// The name of each period of the run, and the second at which the period began.
    pub bands: Vec<(String, f64)>,
    /// The latency metrics that get a chart.
    pub metrics: Vec<Metric>,
    /// The limits to draw on the latency charts.
    pub limits: Vec<Objective>,
    /// The start and end of each outage, in seconds of the run.
    pub outages: Vec<(f64, f64)>,
    /// When the server recovered from a burst or an outage, in seconds of the run.
    pub recoveries: Vec<f64>,
}

impl Backdrop {
    /// Collects the steps, limits, outages and recoveries of a run.
    pub fn new(summary: &Summary, report: &Report) -> Self {
        let limits_of = |class: &ClassSetup| {
            report.meta.slo.get(&class.name).map(Slo::request_limits).unwrap_or_default()
        };
        // The charts pool all classes, so they show only the limits that every class has.
        let classes = &summary.setup.classes;
        let mut limits = classes.first().map(limits_of).unwrap_or_default();
        limits.retain(|limit| classes.iter().all(|class| limits_of(class).contains(limit)));
        let outages =
            report.outages.iter().map(|outage| (outage.at_s, outage.at_s + outage.seconds)).collect();
        let burst_end = report.burst.map(|burst| (burst.ended_s, burst.recovery));
        let outage_ends = report.outages.iter().map(|outage| (outage.at_s + outage.seconds, outage.recovery));
        let recoveries = burst_end
            .into_iter()
            .chain(outage_ends)
            .filter_map(|(ended, recovery)| Some(ended + recovery.recovery_s.filter(|&time| time > 0.0)?))
            .collect();
        Self { bands: bands(summary), metrics: metrics(&report.meta, &limits), limits, outages, recoveries }
    }
}

impl Live {
    /// Judges the run so far against the plan's objectives.
    pub fn new(plan: &Plan, summary: &Summary, timeline: &Timeline) -> Self {
        let report = Report::so_far(summary, &plan.objectives());
        let lags: Vec<f64> =
            timeline.seconds().rev().take(LAG_WINDOW_SECONDS).map(|second| second.lag_ms).collect();
        let worst_lag = milliseconds(lags.iter().copied().reduce(f64::max));
        let is_behind = lags.iter().filter(|&&lag| lag > MAX_LAG_MS).count() > LAG_WINDOW_SECONDS / 2;
        let delay =
            report.steps.iter().rev().find_map(|step| step.figures.delay_ms).and_then(|delay| delay.p99);
        let clock = report
            .meta
            .clock
            .map_or(DASH, |clock| if clock == Clock::Kernel { "the kernel" } else { "loadline" });
        Self {
            title: words::title(&summary.setup),
            subtitle: words::subtitle(plan, summary),
            elapsed: format!("Running for {}", format::clock(summary.latest.as_secs_f64())),
            left: timeline.time_left().map(|left| format!("{} left", format::about(left))),
            phases: phases::all(plan, summary, &report, timeline.time_left()),
            cards: words::cards(&report)
                .into_iter()
                .take(if report.meta.slo.is_empty() { 1 } else { 2 })
                .collect(),
            table: Table::brief(&report, MAX_TABLE_ROWS),
            step: summary.steps.len().checked_sub(1),
            lag_warning: is_behind.then(|| {
                format!(
                    "loadline is up to {worst_lag} behind its schedule, so the latencies below are too high. \
                     Give loadline more cores, or a machine of its own."
                )
            }),
            failures: timeline.recent.notices(plan, summary),
            generator: [
                (format!("Largest lag in the last {LAG_WINDOW_SECONDS} s"), worst_lag),
                ("Delay before sending, p99".into(), milliseconds(delay)),
                ("Timestamps taken by".into(), clock.into()),
            ]
            .into_iter()
            .chain(report.notable_tasks(MAX_TASK_ROWS).into_iter().map(task))
            .collect(),
            backdrop: Backdrop::new(summary, &report),
        }
    }
}

/// The line on one task of a distributed run.
fn task(report: &TaskReport) -> (String, String) {
    let state = if report.lost.is_some() { "Lost".into() } else { milliseconds(report.lag_p99()) };
    (format!("Task {} on {}: lag, p99", report.task.rank, report.task.host), state)
}

/// One band for each step, except that a hold's levels share a band, as do an engine's batches.
fn bands(summary: &Summary) -> Vec<(String, f64)> {
    let band = |(index, step): (usize, &StepSummary)| {
        let name = match (step.kind, step.rate) {
            (StepKind::Hold, _) => "Hold".into(),
            (StepKind::Batch, _) => {
                let engine = step.round.and_then(|round| summary.setup.engines.get(round.engine));
                engine.map(|engine| engine.label.clone()).unwrap_or_default()
            }
            (StepKind::Pattern, Some(rate)) => format!("{}/s", format::number(rate)),
            _ => summary.step_name(index),
        };
        (name, step.began.as_secs_f64())
    };
    let mut bands: Vec<(String, f64)> = summary.steps.iter().enumerate().map(band).collect();
    bands.dedup_by(|later, earlier| later.0 == earlier.0);
    bands
}

/// The metrics to chart: the API's main ones and any other that has a limit, or only E2EL if replies are not streamed.
fn metrics(meta: &Meta, limits: &[Objective]) -> Vec<Metric> {
    if !meta.streamed {
        return vec![Metric::E2el];
    }
    let mut metrics = meta.api.main_metrics().to_vec();
    metrics.extend(limits.iter().filter_map(|limit| limit.metric()));
    metrics.sort_unstable();
    metrics.dedup();
    metrics
}
