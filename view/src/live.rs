//! A run that goes on, as its page shows it.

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
use loadline_shared::report::Report;
use loadline_shared::summary::{ClassSetup, StepSummary, Summary};
use serde::{Deserialize, Serialize};

pub use self::history::history;
pub use self::phases::{Phase, PhaseState};
pub use self::timeline::{MOST_SECONDS, Second, Timeline};
use crate::table::Table;
use crate::words::{self, Card};

const TABLE_ROWS: usize = 8;
const TASK_ROWS: usize = 16;
/// The generator is behind if it lagged by more than this in most of the latest seconds.
const BEHIND_MS: f64 = 20.0;
const LATEST_SECONDS: usize = 5;

#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct Live {
    pub title: String,
    pub subtitle: String,
    pub elapsed: String,
    pub left: Option<String>,
    pub phases: Vec<Phase>,
    /// The answer so far.
    pub cards: Vec<Card>,
    pub table: Table,
    /// The step that is running, which has no verdict yet.
    pub step: Option<usize>,
    pub generator: Vec<(String, String)>,
    /// Says so if the generator is behind.
    pub lag_warning: Option<String>,
    pub backdrop: Backdrop,
}

/// What a run's timeline shows beside its seconds.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct Backdrop {
    /// The name of each stretch of the run, and the second at which it began.
    pub bands: Vec<(String, f64)>,
    /// The metrics to chart, and the limits to draw on them.
    pub metrics: Vec<Metric>,
    pub limits: Vec<Objective>,
    /// In seconds of the run.
    pub outages: Vec<(f64, f64)>,
    pub recoveries: Vec<f64>,
}

impl Backdrop {
    pub fn new(summary: &Summary, report: &Report) -> Self {
        let limits_of = |class: &ClassSetup| {
            report.meta.slo.get(&class.name).map(Slo::request_limits).unwrap_or_default()
        };
        // The charts pool the classes, so they show only the limits that all of them have.
        let classes = &summary.setup.classes;
        let mut limits = classes.first().map(limits_of).unwrap_or_default();
        limits.retain(|limit| classes.iter().all(|class| limits_of(class).contains(limit)));
        let outages: Vec<(f64, f64)> =
            report.outages.iter().map(|own| (own.at_s, own.at_s + own.seconds)).collect();
        let of_outages = report.outages.iter().zip(&outages).map(|(own, span)| (span.1, own.recovery));
        let troubles =
            report.burst.map(|burst| (burst.ended_s, burst.recovery)).into_iter().chain(of_outages);
        let recoveries = troubles
            .filter_map(|(ended, own)| Some(ended + own.recovery_s.filter(|&time| time > 0.0)?))
            .collect();
        Self {
            bands: bands(summary),
            metrics: metrics(report.meta.streamed, &limits),
            limits,
            outages,
            recoveries,
        }
    }
}

impl Live {
    pub fn new(plan: &Plan, summary: &Summary, timeline: &Timeline) -> Self {
        let report = Report::so_far(summary, &plan.objectives());
        let lags: Vec<f64> =
            timeline.seconds().rev().take(LATEST_SECONDS).map(|second| second.lag_ms).collect();
        let worst_lag = milliseconds(lags.iter().copied().reduce(f64::max));
        let is_behind = lags.iter().filter(|&&lag| lag > BEHIND_MS).count() > LATEST_SECONDS / 2;
        let delay =
            report.steps.iter().rev().find_map(|step| step.figures.delay_ms).and_then(|delay| delay.p99);
        let clock =
            report.meta.clock.map_or(DASH, |clock| if clock == Clock::Kernel { "Kernel" } else { "Process" });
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
            table: Table::brief(&report, TABLE_ROWS),
            step: summary.steps.len().checked_sub(1),
            lag_warning: is_behind.then(|| {
                format!(
                    "The generator is up to {worst_lag} behind, which adds to the latencies below. \
                     Give loadline more cores, or a machine of its own."
                )
            }),
            generator: [
                (format!("Worst lag, last {LATEST_SECONDS} s"), worst_lag),
                ("Delay before sending, p99".into(), milliseconds(delay)),
                ("Timestamps".into(), clock.into()),
            ]
            .into_iter()
            .chain(report.notable_tasks(TASK_ROWS).into_iter().map(task))
            .collect(),
            backdrop: Backdrop::new(summary, &report),
        }
    }
}

fn task(own: &TaskReport) -> (String, String) {
    let state = if own.lost.is_some() { "Lost".into() } else { milliseconds(own.lag_p99()) };
    (format!("Task {} on {}: lag, p99", own.task.rank, own.task.host), state)
}

/// The levels of the hold are one band, and so are an engine's batches.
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

fn metrics(is_streamed: bool, limits: &[Objective]) -> Vec<Metric> {
    if !is_streamed {
        return vec![Metric::E2el];
    }
    let mut metrics = vec![Metric::Ttft, Metric::Tpot];
    metrics.extend(limits.iter().filter_map(|limit| limit.metric()));
    metrics.sort_unstable();
    metrics.dedup();
    metrics
}
