//! The table of steps, for the terminal, pages and Markdown alike.

use loadline_shared::analysis::StepReport;
use loadline_shared::base::format::{self, DASH, column_number, number};
use loadline_shared::base::stats::Distribution;
use loadline_shared::base::units::{Share, to_ms};
use loadline_shared::log::step::StepKind;
use loadline_shared::plan::metric::Metric;
use loadline_shared::plan::slo::{DEFAULT_PERCENTILE, Objective};
use loadline_shared::report::Report;
use loadline_shared::verdict::Verdict;
use serde::{Deserialize, Serialize};

use crate::words;

#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct Table {
    /// The name and the unit of each cell of a row.
    pub columns: Vec<(String, String)>,
    pub has_verdicts: bool,
    pub rows: Vec<Row>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Row {
    /// The step's index in the report.
    pub step: usize,
    pub name: String,
    pub verdict: Option<Verdict>,
    pub is_doubtful: bool,
    /// The last row at or below the SLO load.
    pub is_boundary: bool,
    /// A level of the hold other than the one closest to the capacity.
    pub is_minor: bool,
    pub cells: Vec<Cell>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cell {
    pub text: String,
    /// It is the figure of an objective that the step misses.
    pub is_miss: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Column {
    Confidence,
    /// Those that miss their objectives.
    Classes,
    Load,
    Achieved,
    Output,
    Goodput,
    Attainment,
    /// A percentile of the successes, as the report's distribution has it.
    Latency(Metric, Share),
    /// The figure as the objective judges it: with `delay`, and at its own percentile.
    Judged(Objective),
    Cached,
    BestCached,
    Requests,
    Errors,
    Backlog,
    Retries,
    Shed,
}

/// A shorter delay, in milliseconds or as a share of the median, does not show beside a figure.
const LEAST_DELAY_MS: f64 = 10.0;
const LEAST_DELAY_SHARE: f64 = 0.1;
const MEDIAN: Share = Share::percent(50);

impl Table {
    /// Every step, by rising load; a pattern's as they ran.
    pub fn steps(report: &Report) -> Self {
        let mut columns = vec![Column::Load, Column::Achieved, Column::Output];
        if !report.meta.slo.is_empty() {
            columns.insert(0, Column::Confidence);
            columns.splice(..0, report.steps.has_several_classes().then_some(Column::Classes));
            columns.extend([Column::Goodput, Column::Attainment]);
        }
        for &metric in Metric::ALL {
            let tails = judged_columns(report, metric);
            if matches!(metric, Metric::Ttft | Metric::Tpot)
                || (metric == Metric::E2el && !is_streamed(report))
            {
                let median = Column::Latency(metric, MEDIAN);
                columns.extend(tails.iter().all(|tail| tail.head() != median.head()).then_some(median));
            }
            if tails.is_empty() && matches!(metric, Metric::Ttft | Metric::Tpot | Metric::E2el) {
                columns.push(Column::Latency(metric, DEFAULT_PERCENTILE));
            }
            columns.extend(tails);
        }
        if report.meta.shares_prompts {
            let is_told = report.steps.iter().any(|step| step.figures.cache_hit_rate.is_some());
            columns.extend(is_told.then_some(Column::Cached).into_iter().chain([Column::BestCached]));
        }
        columns.extend(report.steps.is_pattern().then_some(Column::Backlog));
        columns.extend([Column::Requests, Column::Errors]);
        columns.extend(
            (report.attempts.retries > 0
                || report.steps.iter().any(|step| step.figures.attempts.shed > step.figures.requests.error))
            .then_some([Column::Retries, Column::Shed])
            .into_iter()
            .flatten(),
        );
        Self::new(report, &columns, report.steps.by_load())
    }

    /// The same for each class by its name, where there are several.
    pub fn of_classes(report: &Report) -> impl Iterator<Item = (&str, Self)> {
        let names = report.steps.class_names().filter(|_| report.steps.has_several_classes());
        names.map(|name| (name, Self::of_class(report, name)))
    }

    /// A class's own figures, in the steps that are judged.
    pub fn of_class(report: &Report, name: &str) -> Self {
        let mut table = Self::steps(&report.of_class(name));
        table.rows.retain(|row| report.steps[row.step].kind.is_judged());
        table
    }

    /// The latest `rows` judged steps as they ran, with two figures each.
    pub(crate) fn brief(report: &Report, rows: usize) -> Self {
        let metrics = if is_streamed(report) { vec![Metric::Ttft, Metric::Tpot] } else { vec![Metric::E2el] };
        let mut columns: Vec<Column> =
            Metric::ALL.iter().flat_map(|&metric| judged_columns(report, metric)).collect();
        if columns.is_empty() {
            columns.extend(metrics.into_iter().map(|metric| Column::Latency(metric, DEFAULT_PERCENTILE)));
        }
        columns.truncate(2);
        columns.insert(0, Column::Load);
        let mut steps: Vec<_> =
            report.steps.iter().enumerate().filter(|(_, step)| step.kind.is_judged()).collect();
        let mut table = Self::new(report, &columns, steps.split_off(steps.len().saturating_sub(rows)));
        table.rows.iter_mut().for_each(|row| row.is_boundary = false);
        table
    }

    fn new(report: &Report, columns: &[Column], steps: Vec<(usize, &StepReport)>) -> Self {
        let within = |step: &StepReport| {
            step.kind.is_judged()
                && !step.replaced
                && report.analysis().slo_level().is_some_and(|level| step.level() <= level)
        };
        let boundary = steps.iter().rfind(|(_, step)| within(step)).map(|&(index, _)| index);
        // Levels may follow the one that gave the capacity, to check that it is the peak.
        let distance =
            |step: &StepReport| Some((step.figures.output_tps? - report.capacity?.output_tps?).abs());
        let levels = steps.iter().rev().filter(|(_, step)| step.kind == StepKind::Hold);
        let peak = levels
            .min_by(|a, b| distance(a.1).unwrap_or(f64::MAX).total_cmp(&distance(b.1).unwrap_or(f64::MAX)));
        let peak = peak.map(|&(index, _)| index);
        let row = |(index, step): (usize, &StepReport)| Row {
            step: index,
            name: step.name.clone()
                + match step.kind.is_judged() && !step.whole {
                    _ if step.lost_task => ", lost a task",
                    _ if step.replaced => ", left out",
                    _ if step.is_spoiled() => ", loadline paused",
                    true => ", cut short",
                    false => "",
                },
            verdict: step.figures.verdict.filter(|_| step.kind.is_judged()),
            is_doubtful: step.figures.confident == Some(false),
            is_boundary: Some(index) == boundary,
            is_minor: step.kind == StepKind::Hold && Some(index) != peak,
            cells: columns.iter().map(|column| column.cell(step)).collect(),
        };
        Self {
            columns: columns.iter().map(|column| column.head_in(report)).collect(),
            has_verdicts: !report.meta.slo.is_empty(),
            rows: steps.into_iter().map(row).collect(),
        }
    }

    /// As plain text: the name and unit of each column, the step's and the verdict's too, and the rows.
    pub fn text(&self) -> (Vec<(String, String)>, Vec<Vec<String>>) {
        let lead = 1 + usize::from(self.has_verdicts);
        let heads = ["Step", "Verdict"].into_iter().take(lead).map(|name| (name.into(), String::new()));
        let row = |row: &Row| {
            let verdict = row.verdict.map_or(DASH, |verdict| words::verdict(Some(verdict)));
            let leading = [row.name.clone(), verdict.into()].into_iter().take(lead);
            leading.chain(row.cells.iter().map(|cell| cell.text.clone())).collect()
        };
        (heads.chain(self.columns.iter().cloned()).collect(), self.rows.iter().map(row).collect())
    }
}

fn is_streamed(report: &Report) -> bool {
    report.steps.iter().any(|step| step.figures.latency.ttft.is_some())
}

/// Several classes are never judged together, so they have none.
fn judged_columns(report: &Report, metric: Metric) -> Vec<Column> {
    let objectives = report
        .meta
        .slo
        .values()
        .filter(|_| !report.steps.has_several_classes())
        .flat_map(|slo| slo.objectives().iter().copied());
    objectives.filter(|objective| objective.metric() == Some(metric)).map(Column::Judged).collect()
}

impl Column {
    /// A judged figure may have a wait in it that its neighbours lack. Where that shows, its name says so.
    fn head_in(self, report: &Report) -> (String, String) {
        let (name, unit) = self.head();
        let Self::Judged(Objective::Latency { metric, .. }) = self else { return (name, unit) };
        let has_waited = |step: &StepReport| {
            let (delay, own) = (step.figures.delay_ms?.p99?, step.figures.latency[metric]?.p50);
            let is_added = step.kind.is_open() || step.figures.attempts.retries > 0;
            Some(is_added && delay >= LEAST_DELAY_MS.max(own * LEAST_DELAY_SHARE))
        };
        let shows =
            metric.starts_at_send() && report.steps.judged().any(|step| has_waited(step) == Some(true));
        (if shows { name + " + delay" } else { name }, unit)
    }

    fn head(self) -> (String, String) {
        let (name, unit) = match self {
            Self::Confidence => ("Confident", "or needs"),
            Self::Classes => ("Missed in", "class"),
            Self::Cached => ("Cached", "of prompts"),
            Self::BestCached => ("Cached", "at best"),
            Self::Load => ("Load", "offered"),
            Self::Achieved => ("Achieved", "req/s"),
            Self::Output => ("Output", "tokens/s"),
            Self::Goodput => ("Goodput", "req/s"),
            Self::Attainment => ("Within", "every limit"),
            Self::Backlog => ("Backlog", "at most"),
            Self::Retries => ("Retries", "count"),
            Self::Shed => ("Shed", "attempts"),
            Self::Requests => ("Requests", "measured"),
            Self::Errors | Self::Judged(Objective::Errors(_)) => ("Errors", "count"),
            Self::Latency(metric, percentile)
            | Self::Judged(Objective::Latency { metric, percentile, .. }) => {
                return (metric.short_name().into(), format!("p{}, ms", percentile.as_percent()));
            }
        };
        (name.into(), unit.into())
    }

    fn cell(self, step: &StepReport) -> Cell {
        let (figures, is_judged) = (&step.figures, step.kind.is_judged());
        let at = |spread: Distribution, percentile: Share| {
            if percentile == MEDIAN { Some(spread.p50) } else { spread.p99 }
        };
        let figure = |value: Option<f64>| value.map_or(DASH.into(), column_number);
        let text = match self {
            Self::Confidence if is_judged => words::confidence(step),
            Self::Confidence => DASH.into(),
            Self::Classes => match step.failing_classes().filter(|_| is_judged).collect::<Vec<_>>()[..] {
                [] => DASH.into(),
                [only] => only.into(),
                [first, ref others @ ..] => format!("{first} +{}", others.len()),
            },
            Self::Cached => figures.cache_hit_rate.map_or(DASH.into(), format::percent),
            Self::BestCached => figures.best_cache_hit_rate.map_or(DASH.into(), format::percent),
            Self::Load => words::load(step),
            Self::Achieved => figure(figures.achieved_rps),
            Self::Output => figure(figures.output_tps),
            Self::Goodput => figure(figures.goodput_rps.filter(|_| is_judged)),
            Self::Attainment => {
                figures.attainment.filter(|_| is_judged).map_or(DASH.into(), format::attainment)
            }
            Self::Latency(metric, percentile) => {
                figure(figures.latency[metric].and_then(|spread| at(spread, percentile)))
            }
            Self::Judged(objective) => {
                figure(step.figures.against(objective).and_then(|found| found.observed_ms))
            }
            Self::Backlog => format::figure(step.pressure.backlog.map(|most| most as f64)),
            Self::Retries => number(figures.attempts.retries as f64),
            Self::Shed => number(figures.attempts.shed as f64),
            Self::Requests => number(figures.requests.total() as f64),
            Self::Errors => number(figures.requests.error as f64),
        };
        let is_about = |objective: Objective| match self {
            // Failures miss a limit too, but that is no fault of the successes' figure.
            Self::Judged(judged @ Objective::Latency { limit, .. }) if judged == objective => {
                let observed = step.figures.against(judged).and_then(|found| found.observed_ms);
                observed.is_some_and(|observed| observed > to_ms(limit) || figures.requests.error == 0)
            }
            _ => self == Self::Classes || (self == Self::Errors && objective.metric().is_none()),
        };
        let is_miss =
            figures.objectives.iter().any(|found| found.met == Some(false) && is_about(found.objective));
        Cell { text, is_miss: is_miss && is_judged }
    }
}
