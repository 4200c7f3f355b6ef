//! The table of a run's steps, which the terminal, the pages and Markdown share.

mod key_steps;

use loadline_shared::analysis::slo_load::LoadBasis;
use loadline_shared::analysis::{Figures, StepReport, Throughput};
use loadline_shared::base::format::{self, DASH, column_number, number};
use loadline_shared::base::stats::Distribution;
use loadline_shared::base::units::{Share, to_ms};
use loadline_shared::log::step::StepKind;
use loadline_shared::plan::endpoint::{Api, ApiOutput};
use loadline_shared::plan::metric::Metric;
use loadline_shared::plan::slo::{DEFAULT_PERCENTILE, Objective, Slo};
use loadline_shared::report::Report;
use loadline_shared::summary::Quality;
use loadline_shared::verdict::Verdict;
use serde::{Deserialize, Serialize};

use self::key_steps::key_steps;
use crate::words;

/// A table with a row for each step.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct Table {
    /// The name and unit of each column after the step's name and verdict.
    pub columns: Vec<(String, String)>,
    /// Whether the run has an SLO, and so needs a column of verdicts.
    pub has_verdicts: bool,
    /// The steps, in display order.
    pub rows: Vec<Row>,
}

/// One step's row.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Row {
    /// The step's index in the report.
    pub step: usize,
    /// The step's name, with a note such as `cut short` if one applies.
    pub name: String,
    /// The verdict, if the step was judged.
    pub verdict: Option<Verdict>,
    /// Whether the verdict is not confident.
    pub is_doubtful: bool,
    /// Whether this is the last row at or below the SLO load.
    pub is_boundary: bool,
    /// Whether this is a level of the hold other than the one closest to the capacity.
    pub is_minor: bool,
    /// One cell for each column.
    pub cells: Vec<Cell>,
}

/// One figure of a step.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cell {
    /// The figure, formatted.
    pub text: String,
    /// Whether the figure belongs to an objective that the step misses.
    pub is_miss: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Column {
    Confidence,
    /// The classes that miss their objectives.
    Classes,
    Load,
    Achieved,
    Output,
    PerUser,
    /// The texts or the seconds of audio a second, in the unit of this API.
    Work(Api),
    Input,
    RealTimeSpeed,
    /// The share of the replies of speech that had a gap.
    Underruns,
    WordErrors,
    Goodput,
    Attainment,
    /// A percentile of a metric over the successful requests, without `delay`.
    Latency(Metric, Share),
    /// A figure as its objective judges it: with `delay`, and at the objective's percentile.
    Judged(Objective),
    Cached,
    BestCached,
    Requests,
    Errors,
    Abandoned,
    /// The sessions that finished, of those that began.
    Sessions,
    Degenerate,
    Correct,
    Cost,
    CostPerConforming,
    Backlog,
    Retries,
    Shed,
}

/// A column's name mentions `delay` only if the delay is at least this long, and at least `MIN_VISIBLE_DELAY_SHARE` of
/// the metric's median.
const MIN_VISIBLE_DELAY_MS: f64 = 10.0;
const MIN_VISIBLE_DELAY_SHARE: f64 = 0.1;
const MEDIAN: Share = Share::percent(50);

impl Table {
    /// The table of all steps, by rising load. The segments of a pattern stay in the order in which they ran.
    pub fn steps(report: &Report) -> Self {
        Self::new(report, &Self::all_columns(report), report.steps.by_load())
    }

    /// The steps that a sweep's answer rests on, with fewer columns. For any other run, this is the whole table.
    pub fn key_steps(report: &Report) -> Self {
        if !report.meta.sweep {
            return Self::steps(report);
        }
        let mut columns = Self::all_columns(report);
        let has_limits = columns.iter().any(|column| matches!(column, Column::Judged(_)));
        columns.retain(|column| match column {
            Column::Latency(_, percentile) => !has_limits && *percentile != MEDIAN,
            Column::Goodput | Column::Attainment | Column::BestCached => false,
            _ => true,
        });
        Self::new(report, &columns, key_steps(report))
    }

    fn all_columns(report: &Report) -> Vec<Column> {
        let api = report.meta.api;
        let has = |figure: fn(&Figures) -> Option<f64>| {
            report.steps.iter().any(|step| figure(&step.figures).is_some())
        };
        let mut columns = vec![Column::Load, Column::Achieved];
        match api.output() {
            ApiOutput::Tokens => columns.extend([Column::Output, Column::PerUser]),
            ApiOutput::Items => {
                columns
                    .extend(has(|figures| figures.throughput.items_per_second).then_some(Column::Work(api)));
                columns.extend(has(|figures| figures.throughput.input_tps).then_some(Column::Input));
            }
            ApiOutput::Transcript => columns.extend([Column::Work(api), Column::RealTimeSpeed]),
            ApiOutput::Audio => columns.extend([Column::Work(api), Column::RealTimeSpeed, Column::Underruns]),
        }
        if !report.meta.slo.is_empty() {
            if report.steps.has_several_classes() {
                columns.insert(0, Column::Classes);
            }
            let limits_requests = |slo: &Slo| slo.stated().any(|objective| !objective.is_on_sessions());
            if report.meta.slo.values().any(limits_requests) {
                columns.extend([Column::Goodput, Column::Attainment]);
            }
        }
        for &metric in Metric::ALL {
            let tails = judged_columns(report, metric);
            let is_main = main_metrics(report).contains(&metric)
                || (api.generates() && api.main_metrics().contains(&metric));
            // The median underrun is nearly always zero.
            if (is_main && metric != Metric::Underrun) || (metric == Metric::Session && has_sessions(report))
            {
                let median = Column::Latency(metric, MEDIAN);
                columns.extend(tails.iter().all(|tail| tail.head() != median.head()).then_some(median));
            }
            if tails.is_empty() && (is_main || metric == Metric::E2el) {
                columns.push(Column::Latency(metric, DEFAULT_PERCENTILE));
            }
            columns.extend(tails);
        }
        if report.meta.shares_prompts {
            let is_reported = report.steps.iter().any(|step| step.figures.cache_hit_rate.is_some());
            columns.extend(is_reported.then_some(Column::Cached).into_iter().chain([Column::BestCached]));
        }
        columns.extend(report.steps.is_pattern().then_some(Column::Backlog));
        columns.extend(has_sessions(report).then_some(Column::Sessions));
        columns.extend([Column::Requests, Column::Errors]);
        columns.extend(
            report.steps.iter().any(|step| step.figures.requests.abandoned > 0).then_some(Column::Abandoned),
        );
        let any =
            |has: fn(Quality) -> bool| report.steps.iter().any(|step| step.figures.quality.is_some_and(has));
        columns.extend(any(|quality| quality.degenerate > 0).then_some(Column::Degenerate));
        columns.extend(any(|quality| quality.graded > 0).then_some(Column::Correct));
        columns.extend(has(|figures| figures.word_error_rate).then_some(Column::WordErrors));
        if report.total_cost.is_some() {
            columns.push(Column::Cost);
            columns.extend((!report.meta.slo.is_empty()).then_some(Column::CostPerConforming));
        }
        let hides_shedding = |step: &StepReport| step.figures.attempts.shed > step.figures.requests.error;
        if report.attempts.retries > 0 || report.steps.iter().any(hides_shedding) {
            columns.extend([Column::Retries, Column::Shed]);
        }
        columns.extend((!report.meta.slo.is_empty()).then_some(Column::Confidence));
        columns
    }

    /// What the names of this table's steps and columns mean, where that is not obvious. It may be empty.
    pub fn legend(&self, report: &Report) -> String {
        let has = |test: fn(&StepReport) -> bool| self.rows.iter().any(|row| test(&report.steps[row.step]));
        let has_column = |column: Column| self.columns.contains(&column.head());
        let refine = if report.slo_load.as_ref().is_some_and(|slo_load| slo_load.basis == LoadBasis::Model) {
            "Refine steps check the model with chosen arrivals, so one may fail below the limit."
        } else {
            "Refine steps test loads near the limit."
        };
        let meanings = [
            has(|step| step.kind == StepKind::Sync).then_some("Sync sends one request at a time."),
            has(|step| step.kind == StepKind::Ramp).then_some("Ramp raises the load quickly."),
            has(|step| step.refines).then_some(refine),
            has(|step| step.kind == StepKind::Hold)
                .then_some("Hold steps keep the server full, to measure its capacity."),
            has(|step| step.kind.has_other_lengths())
                .then_some("Short and Long prompts are bursts that only predictions use."),
            has_column(Column::Goodput)
                .then_some("Goodput and Met limits count the requests that met every limit."),
            has_column(Column::RealTimeSpeed)
                .then_some("Speed is the median request’s seconds of audio, divided by the seconds that it took."),
            has_column(Column::Underruns).then_some(
                "TTFA is the time to the first audio. An underrun is the silence in a reply while a listener waits for more audio.",
            ),
            has_column(Column::Degenerate)
                .then_some("A degenerate reply is empty, one short piece repeated, or broken characters."),
            has_column(Column::CostPerConforming)
                .then_some("The second cost is for 1,000 requests that met every limit."),
        ];
        meanings.into_iter().flatten().collect::<Vec<_>>().join(" ")
    }

    /// Keeps only the rows of the steps that `other` has.
    pub fn with_steps_of(mut self, other: &Self) -> Self {
        self.rows.retain(|row| other.rows.iter().any(|kept| kept.step == row.step));
        self
    }

    /// Each class's name and table. Empty in a run of one class.
    pub fn of_classes(report: &Report) -> impl Iterator<Item = (&str, Self)> {
        let names = report.steps.class_names().filter(|_| report.steps.has_several_classes());
        names.map(|name| (name, Self::of_class(report, name)))
    }

    /// The table of one class's figures in the judged steps.
    pub fn of_class(report: &Report, name: &str) -> Self {
        let mut table = Self::steps(&report.of_class(name));
        table.rows.retain(|row| report.steps[row.step].kind.is_judged());
        table
    }

    /// A small table of the last `rows` judged steps, in the order in which they ran, with two latencies at most.
    pub(crate) fn brief(report: &Report, rows: usize) -> Self {
        let mut columns: Vec<Column> =
            Metric::ALL.iter().flat_map(|&metric| judged_columns(report, metric)).collect();
        if columns.is_empty() {
            columns.extend(
                main_metrics(report).iter().map(|&metric| Column::Latency(metric, DEFAULT_PERCENTILE)),
            );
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
        let boundary = last_within_slo(report, &steps);
        let peak = peak_level(report, &steps);
        let row = |(index, step): (usize, &StepReport)| Row {
            step: index,
            name: step.name.clone() + name_suffix(step),
            verdict: step.figures.verdict.filter(|_| step.kind.is_judged()),
            is_doubtful: step.figures.confident == Some(false),
            is_boundary: Some(index) == boundary,
            is_minor: step.kind == StepKind::Hold && Some(index) != peak,
            cells: columns.iter().map(|column| column.cell(report, step)).collect(),
        };
        Self {
            columns: columns.iter().map(|column| column.head_in(report)).collect(),
            has_verdicts: !report.meta.slo.is_empty(),
            rows: steps.into_iter().map(row).collect(),
        }
    }

    /// The table as plain text: each column's name and unit, and the rows. The step's name and verdict come first.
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

/// The index of the last of `steps` whose load is at or below the SLO load.
fn last_within_slo(report: &Report, steps: &[(usize, &StepReport)]) -> Option<usize> {
    let slo_level = report.analysis().slo_level()?;
    let is_within = |step: &StepReport| step.kind.is_judged() && !step.replaced && step.level() <= slo_level;
    steps.iter().rfind(|(_, step)| is_within(step)).map(|&(index, _)| index)
}

/// The index of the hold's level whose throughput is closest to the capacity. That need not be the last level, since
/// more may follow to confirm the peak.
fn peak_level(report: &Report, steps: &[(usize, &StepReport)]) -> Option<usize> {
    let capacity = report.capacity.and_then(|capacity| capacity.throughput.or_tokens(capacity.output_tps));
    let distance = |step: &StepReport| {
        let throughput = step.figures.throughput.or_tokens(step.figures.output_tps);
        throughput.zip(capacity).map_or(f64::MAX, |(throughput, capacity)| (throughput - capacity).abs())
    };
    let levels = steps.iter().rev().filter(|(_, step)| step.kind == StepKind::Hold);
    levels.min_by(|a, b| distance(a.1).total_cmp(&distance(b.1))).map(|&(index, _)| index)
}

/// What follows a step's name if the step was not measured as planned.
fn name_suffix(step: &StepReport) -> &'static str {
    if step.lost_task {
        ", lost a task"
    } else if step.replaced {
        ", left out"
    } else if step.is_spoiled() {
        ", loadline paused"
    } else if step.kind.is_judged() && !step.whole {
        ", cut short"
    } else {
        ""
    }
}

fn has_sessions(report: &Report) -> bool {
    report.steps.iter().any(|step| step.figures.sessions.is_some())
}

/// The main metrics of the run's API, or only E2EL if no reply was streamed.
fn main_metrics(report: &Report) -> &'static [Metric] {
    let metrics = report.meta.api.main_metrics();
    let is_streamed = report.steps.iter().any(|step| step.figures.latency[metrics[0]].is_some());
    if is_streamed { metrics } else { &[Metric::E2el] }
}

/// A column for each objective on `metric`. A table of several classes has none, since each class is judged alone.
fn judged_columns(report: &Report, metric: Metric) -> Vec<Column> {
    if report.steps.has_several_classes() {
        return Vec::new();
    }
    let objectives = report.meta.slo.values().flat_map(|slo| slo.objectives().iter().copied());
    objectives.filter(|objective| objective.metric() == Some(metric)).map(Column::Judged).collect()
}

impl Column {
    /// The column's name and unit. A judged latency includes the delay before sending, which other columns leave out,
    /// so the name gets `+ delay` where the difference is visible.
    fn head_in(self, report: &Report) -> (String, String) {
        let (name, unit) = self.head();
        let Self::Judged(Objective::Latency { metric, .. }) = self else { return (name, unit) };
        let has_waited = |step: &StepReport| {
            let (delay, median) = (step.figures.delay_ms?.p99?, step.figures.latency[metric]?.p50);
            let is_added = step.kind.is_open() || step.figures.attempts.retries > 0;
            Some(is_added && delay >= MIN_VISIBLE_DELAY_MS.max(median * MIN_VISIBLE_DELAY_SHARE))
        };
        let shows =
            metric.starts_at_send() && report.steps.judged().any(|step| has_waited(step) == Some(true));
        (if shows { name + " + delay" } else { name }, unit)
    }

    fn head(self) -> (String, String) {
        let (name, unit) = match self {
            Self::Confidence => ("Confidence", ""),
            Self::Classes => ("Missed in", "class"),
            Self::Cached => ("Cached", "of prompts"),
            Self::BestCached => ("Perfect cache", "of prompts"),
            Self::Load => ("Load", ""),
            Self::Achieved => ("Completed", "req/s"),
            Self::Output => ("Output", "tokens/s"),
            Self::PerUser => ("Per user", "tokens/s"),
            Self::Work(api) => ("Throughput", Throughput::unit(api)),
            Self::Input => ("Input", "tokens/s"),
            Self::RealTimeSpeed => ("Speed", "× real time"),
            Self::Underruns => ("With gaps", "of replies"),
            Self::WordErrors => ("Word errors", "of words"),
            Self::Goodput => ("Goodput", "req/s"),
            Self::Attainment => ("Met limits", ""),
            Self::Backlog => ("Queue", "at most"),
            Self::Retries => ("Retries", ""),
            Self::Shed => ("Refused", "attempts"),
            Self::Requests => ("Requests", ""),
            Self::Errors | Self::Judged(Objective::Errors(_)) => ("Errors", ""),
            Self::Abandoned => ("Abandoned", ""),
            Self::Sessions => ("Sessions", "finished"),
            Self::Degenerate => ("Degenerate", "of checked"),
            Self::Correct | Self::Judged(Objective::Correct(_)) => ("Correct", "of graded"),
            Self::Cost => ("Cost", "of the step"),
            Self::CostPerConforming => ("Cost", "per 1,000 met"),
            Self::Latency(metric, percentile)
            | Self::Judged(Objective::Latency { metric, percentile, .. }) => {
                return (metric.short_name().into(), format!("p{}, ms", percentile.as_percent()));
            }
        };
        (name.into(), unit.into())
    }

    fn cell(self, report: &Report, step: &StepReport) -> Cell {
        let (figures, is_judged) = (&step.figures, step.kind.is_judged());
        let at = |spread: Distribution, percentile: Share| {
            if percentile == MEDIAN { Some(spread.p50) } else { spread.p99 }
        };
        let figure = |value: Option<f64>| value.map_or(DASH.into(), column_number);
        let money =
            |amount: Option<f64>| amount.map_or(DASH.into(), |amount| words::token_money(report, amount));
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
            Self::PerUser => figure(figures.output_tps_per_user),
            Self::Work(_) => figure(figures.throughput.or_tokens(None)),
            Self::Input => figure(figures.throughput.input_tps),
            Self::RealTimeSpeed => figure(figures.real_time_speed),
            Self::Underruns => figures.underrun_share.map_or(DASH.into(), format::percent),
            Self::WordErrors => figures.word_error_rate.map_or(DASH.into(), format::percent),
            Self::Goodput => figure(figures.goodput_rps.filter(|_| is_judged)),
            Self::Attainment => {
                figures.attainment.filter(|_| is_judged).map_or(DASH.into(), format::attainment)
            }
            Self::Latency(metric, percentile) => {
                figure(figures.latency[metric].and_then(|spread| at(spread, percentile)))
            }
            Self::Judged(objective) => {
                figure(step.figures.result_for(objective).and_then(|judgement| judgement.observed_ms))
            }
            Self::Degenerate => {
                figures.quality.and_then(Quality::degenerate_share).map_or(DASH.into(), format::percent)
            }
            Self::Correct => {
                figures.quality.and_then(Quality::correct_share).map_or(DASH.into(), format::attainment)
            }
            Self::Cost => money(step.cost.map(|cost| cost.step)),
            Self::CostPerConforming => {
                money(figures.cost_per_conforming_request.filter(|_| is_judged).map(|cost| cost * 1e3))
            }
            Self::Backlog => format::figure(step.pressure.backlog.map(|backlog| backlog as f64)),
            Self::Abandoned => number(figures.requests.abandoned as f64),
            Self::Sessions => figures.sessions.map_or(DASH.into(), |sessions| {
                format!("{} of {}", number(sessions.finished as f64), number(sessions.started as f64))
            }),
            Self::Retries => number(figures.attempts.retries as f64),
            Self::Shed => number(figures.attempts.shed as f64),
            Self::Requests => number(figures.requests.total() as f64),
            Self::Errors => number(figures.requests.error as f64),
        };
        Cell { text, is_miss: is_judged && self.shows_a_miss(figures) }
    }

    /// Whether this column holds the figure of an objective that is missed.
    fn shows_a_miss(self, figures: &Figures) -> bool {
        let is_about = |objective: Objective| match self {
            // A latency is not marked if it is within its limit, and only failed requests made the objective miss.
            Self::Judged(judged @ Objective::Latency { limit, .. }) if judged == objective => {
                let observed = figures.result_for(judged).and_then(|judgement| judgement.observed_ms);
                observed.is_some_and(|observed| observed > to_ms(limit) || figures.requests.error == 0)
            }
            Self::Errors => objective.is_on_errors(),
            Self::Correct => objective.is_on_correctness(),
            _ => self == Self::Classes,
        };
        figures
            .objectives
            .iter()
            .any(|judgement| judgement.met == Some(false) && is_about(judgement.objective))
    }
}
