//! The tables of a comparison.

use loadline_shared::base::format::{DASH, minute, number, price};
use loadline_shared::report::compare::{Change, Comparison, Member, Reading, Row, Setting, Subject};

use super::{Entry, Head, Line, Sheet, Standing};
use crate::words::compare::{self as words, base_name};

/// The settings, labels and servers that differ between the runs. `None` if nothing differs.
pub fn settings(comparison: &Comparison) -> Option<Sheet> {
    let line = |setting: &Setting| {
        let cell =
            |value: &String| Entry::Words(if value.is_empty() { "not set".into() } else { value.clone() });
        let flag = if setting.is_workload {
            Entry::Mark("Workload".into(), Standing::Over)
        } else {
            Entry::Words(String::new())
        };
        Line {
            name: setting.key.clone(),
            is_total: false,
            cells: setting.values.iter().map(cell).chain([flag]).collect(),
        }
    };
    let names = comparison.members().map(|member| Head::words(&member.name));
    let columns = [Head::words("Setting")].into_iter().chain(names).chain([Head::words("Changes")]).collect();
    let rows: Vec<Line> = comparison.settings.iter().map(line).collect();
    (!rows.is_empty()).then(|| Sheet::new("What differs".into(), "", columns, rows))
}

/// The replicas, GPUs and cost that each server needs for the demand. `None` unless a sweep has a demand.
pub fn sizing(comparison: &Comparison) -> Option<Sheet> {
    let line = |name: &str, text: &dyn Fn(&Member) -> Option<String>| {
        let cell = |member: &Member| Entry::Figure(text(member).unwrap_or(DASH.into()));
        let is_known = comparison.members().any(|member| text(member).is_some());
        is_known.then(|| Line {
            name: name.into(),
            is_total: false,
            cells: comparison.members().map(cell).collect(),
        })
    };
    let whole = |count: u64| number(count as f64);
    let rows = [
        line("Demand, req/s", &|member| Some(number(member.cost.demand?.get()))),
        line("Each replica serves, req/s", &|member| member.replica_rps.map(number)),
        line("Each replica’s GPUs", &|member| Some(whole(member.cost.gpus?.get()))),
        line("Each replica’s cost an hour", &|member| Some(price(member.cost.cost_per_hour?.get()))),
        line("Replicas", &|member| member.sizing?.replicas.map(whole)),
        line("GPUs in all", &|member| member.sizing?.total_gpus.map(whole)),
        line("Cost an hour in all", &|member| member.sizing?.total_cost_per_hour.map(price)),
        line("Replicas, with no margin", &|member| member.likely_sizing?.replicas.map(whole)),
        line("Cost an hour, with no margin", &|member| member.likely_sizing?.total_cost_per_hour.map(price)),
    ];
    let names = comparison.members().map(|member| Head::figures(&member.name, ""));
    let columns = [Head::words("Figure")].into_iter().chain(names).collect();
    let note = "Replicas go by the low end of the SLO load’s interval, so a short sweep needs more. The rows with no margin, and the cost of tokens, go by the SLO load itself; if they favour another server, sweep for longer before you choose. A dash means that no load is sure to meet the SLO, or that a price is not given.";
    let is_asked =
        comparison.members().any(|member| member.cost.demand.is_some() && member.capacity_rps.is_some());
    is_asked.then(|| Sheet::new("Sizing".into(), note, columns, rows.into_iter().flatten().collect()))
}

/// Whether a figure gets a row. Medians, p99s and the objectives' percentiles always do. Another percentile does only
/// if it alone shows a regression, and the error rate only if there are errors.
fn is_shown(row: &Row, comparison: &Comparison) -> bool {
    let shows_regression = |other: &Row| {
        (&other.at, other.figure.subject) == (&row.at, row.figure.subject)
            && other.figure.is_usual()
            && other.is_regression()
    };
    let has_errors = || {
        row.base
            .into_iter()
            .chain(row.runs.iter().flatten().map(|reading| reading.value))
            .any(|share| share > 0.0)
    };
    match row.figure.subject {
        Subject::Errors => has_errors(),
        _ if row.figure.is_usual() || comparison.has_objective_on(row.figure) => true,
        _ => row.is_regression() && !comparison.figures.iter().any(shows_regression),
    }
}

/// The compared figures: one sheet for the sweeps' results, and one for each load.
pub fn figures(comparison: &Comparison) -> Vec<Sheet> {
    let shown = || comparison.figures.iter().filter(|row| is_shown(row, comparison));
    let mut loads: Vec<&str> = Vec::new();
    for row in shown() {
        if !loads.contains(&row.at.as_str()) {
            loads.push(&row.at);
        }
    }
    let has_answer = loads.contains(&"");
    let sheet = |at: &str| {
        let mut columns = vec![Head::words("Figure"), Head::figures(&base_name(comparison), "base")];
        for run in &comparison.runs {
            columns.extend([
                Head::figures(&run.name, ""),
                Head::figures("Change", ""),
                Head::figures("Interval", ""),
                Head::words(""),
            ]);
        }
        let (title, note) = match (at, has_answer) {
            ("", _) => ("The sweeps’ answers".into(), ""),
            (_, true) => (format!("At {at}"), "A sweep’s figures are read off its curve, between its steps."),
            (_, false) => (format!("At {at}"), ""),
        };
        Sheet::new(title, note, columns, shown().filter(|row| row.at == at).map(line).collect())
    };
    loads.into_iter().map(sheet).collect()
}

fn line(row: &Row) -> Line {
    let cells = |reading: &Option<Reading>| match *reading {
        None => [DASH, DASH, DASH, ""].map(|text| Entry::Figure(text.into())),
        Some(reading) => {
            let (difference, word) =
                (words::difference(row, reading), words::change(row, reading).to_owned());
            let (difference, mark) = match reading.change {
                Change::Worse => (Entry::Miss(difference), Entry::Mark(word, Standing::Over)),
                Change::Unsettled | Change::UnsettledGain => {
                    (Entry::Figure(difference), Entry::Mark(word, Standing::Widening))
                }
                Change::Better => (Entry::Figure(difference), Entry::Mark(word, Standing::Within)),
                Change::Within | Change::Unknown => (Entry::Figure(difference), Entry::Words(word)),
            };
            [
                Entry::Figure(words::value(row, Some(reading.value))),
                difference,
                Entry::Figure(words::interval(reading)),
                mark,
            ]
        }
    };
    let cells =
        [Entry::Figure(words::value(row, row.base))].into_iter().chain(row.runs.iter().flat_map(cells));
    Line {
        name: format!("{}, {}", words::figure_name(row.figure), row.unit),
        is_total: false,
        cells: cells.collect(),
    }
}

/// The key figures of each earlier run and each new run. `None` without a history.
pub fn history(comparison: &Comparison) -> Option<Sheet> {
    let trends = comparison.trends();
    let heads = trends.iter().map(|row| Head::figures(&words::row_name(row), &row.unit));
    let columns =
        [Head::words("Run"), Head::words("Time"), Head::words("Labels")].into_iter().chain(heads).collect();
    let line = |(index, member): (usize, &Member)| {
        let values = trends.iter().map(|row| {
            let value = words::value(row, row.course().nth(index).flatten());
            Entry::Figure(if row.outliers.contains(&index) { format!("{value} (left out)") } else { value })
        });
        let cells = [
            Entry::Aside(minute(&member.started_at)),
            Entry::Aside(crate::words::labels(&member.labels).join(", ")),
        ]
        .into_iter()
        .chain(values);
        Line { name: member.name.clone(), is_total: index >= comparison.base.len(), cells: cells.collect() }
    };
    let rows = comparison.base.iter().chain(&comparison.runs).enumerate().map(line).collect();
    (!trends.is_empty()).then(|| Sheet::new("History".into(), "", columns, rows))
}

/// All sheets in reading order. The settings come first, since a different workload makes the figures meaningless.
pub fn all(comparison: &Comparison) -> Vec<Sheet> {
    let first = settings(comparison).into_iter().chain(sizing(comparison));
    first.chain(figures(comparison)).chain(history(comparison)).collect()
}
