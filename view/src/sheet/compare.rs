//! The tables of a comparison.

mod figures;

use loadline_shared::base::format::{minute, number, percent};
use loadline_shared::report::compare::{CacheUse, Comparison, Member, Setting, Subject};

pub use self::figures::{Figures, figures};
use self::figures::{MISSING, has_many_runs};
use super::{Entry, Head, Line, Sheet};
use crate::words::{cache_loss, compare as words};

const MARGIN_NOTE: &str = "The safe load is the low end of the 95% interval of the load within the objectives, so a short \
    sweep asks for more replicas. If the rows with no safety margin favour another server, run longer sweeps before you choose.";

/// For each run with another workload than the base's, what the base predicts for it and what it measured.
pub fn predictions(comparison: &Comparison) -> Vec<Sheet> {
    comparison.runs.iter().filter_map(|run| super::prediction::check(comparison.base.last()?, run)).collect()
}

/// The settings, labels and servers that differ between the runs. `None` if nothing differs.
pub fn settings(comparison: &Comparison) -> Option<Sheet> {
    let cell = |value: &String| Entry::Words(if value.is_empty() { "not set".into() } else { value.clone() });
    let line = |setting: &Setting| Line {
        name: setting.key.clone(),
        is_total: setting.is_workload,
        cells: setting.values.iter().map(cell).collect(),
    };
    let of_workload = comparison.settings.iter().filter(|setting| setting.is_workload);
    let of_workload: Vec<&str> = of_workload.map(|setting| setting.key.as_str()).collect();
    let note = match of_workload.is_empty() {
        true => String::new(),
        false => format!("These settings change the workload: {}.", of_workload.join("; ")),
    };
    let lines: Vec<Line> = comparison.settings.iter().map(line).collect();
    (!lines.is_empty()).then(|| by_member(comparison, ("What differs", "Setting"), note, lines, Head::words))
}

/// A sheet of `lines` that have a cell for each member of the comparison. With many runs, rows and columns are
/// swapped. `subject` says what the lines are, and `head` makes the heading of a column of their cells.
fn by_member(
    comparison: &Comparison,
    (title, subject): (&str, &str),
    note: String,
    lines: Vec<Line>,
    head: fn(&str) -> Head,
) -> Sheet {
    if !has_many_runs(comparison) {
        let names = comparison.members().map(|member| head(&member.name));
        return Sheet::new(
            title.into(),
            note,
            [Head::words(subject)].into_iter().chain(names).collect(),
            lines,
        );
    }
    let columns = [Head::words("Run")].into_iter().chain(lines.iter().map(|line| head(&line.name)));
    let row = |(nth, member): (usize, &Member)| Line {
        name: member.name.clone(),
        is_total: nth == 0,
        cells: lines.iter().map(|line| line.cells[nth].clone()).collect(),
    };
    Sheet::new(title.into(), note, columns.collect(), comparison.members().enumerate().map(row).collect())
}

/// The replicas, GPUs and cost that each server needs for the demand. `None` unless a sweep has a demand, or has a
/// cost that no other table shows.
pub fn sizing(comparison: &Comparison) -> Option<Sheet> {
    let line = |name: &str, text: &dyn Fn(&Member) -> Option<String>| {
        let cell = |member: &Member| Entry::Figure(text(member).unwrap_or(MISSING.into()));
        let is_known = comparison.members().any(|member| text(member).is_some());
        is_known.then(|| Line {
            name: name.into(),
            is_total: false,
            cells: comparison.members().map(cell).collect(),
        })
    };
    let whole = |count: u64| number(count as f64);
    let has_cost_row = comparison.figures.iter().any(|row| row.figure.subject == Subject::Cost);
    let token_cost = line("Cost per million output tokens", &|member| {
        Some(member.cost.money(member.sizing?.cost_per_million_output_tokens?)).filter(|_| !has_cost_row)
    });
    let has_demand =
        comparison.members().any(|member| member.cost.demand.is_some() && member.capacity_rps.is_some());
    if !has_demand && token_cost.is_none() {
        return None;
    }
    let rows = [
        line("Demand, req/s", &|member| Some(number(member.cost.demand?.get()))),
        line("Safe load per replica, req/s", &|member| member.replica_rps.map(number)),
        line("GPUs per replica", &|member| Some(whole(member.cost.gpus?.get()))),
        line("Cost per replica per hour", &|member| {
            Some(member.cost.money(member.cost.cost_per_hour?.get()))
        }),
        line("Replicas needed", &|member| member.sizing?.replicas.map(whole)),
        line("Total GPUs", &|member| member.sizing?.total_gpus.map(whole)),
        line("Total cost per hour", &|member| Some(member.cost.money(member.sizing?.total_cost_per_hour?))),
        line("Replicas with no safety margin", &|member| member.likely_sizing?.replicas.map(whole)),
        line("Cost per hour with no safety margin", &|member| {
            Some(member.cost.money(member.likely_sizing?.total_cost_per_hour?))
        }),
        token_cost,
    ];
    let mut notes = words::missing_sizing(comparison);
    notes.extend(has_demand.then(|| MARGIN_NOTE.to_owned()));
    let lines = rows.into_iter().flatten().collect();
    Some(by_member(comparison, ("Sizing", "Figure"), notes.join(" "), lines, |name| Head::figures(name, "")))
}

/// How each run's prefix cache did, and why it missed. `None` unless a run has sessions and cache hits.
pub fn cache(comparison: &Comparison) -> Option<Sheet> {
    comparison.members().find(|member| member.cache.is_some())?;
    let line = |name: &str, text: fn(&CacheUse) -> Option<String>| {
        let cell =
            |member: &Member| Entry::Figure(member.cache.as_ref().and_then(text).unwrap_or(MISSING.into()));
        Line { name: name.into(), is_total: false, cells: comparison.members().map(cell).collect() }
    };
    let lines = vec![
        line("Load", |cache| Some(cache.at.clone())),
        line("Prompt tokens cached", |cache| Some(percent(cache.hit_rate))),
        line("With a perfect cache", |cache| cache.best_hit_rate.map(percent)),
        line("Prefill, against a perfect cache", |cache| {
            Some(format!("{} times", number(cache.prefill_factor?)))
        }),
    ];
    let loss =
        |member: &Member| Some(format!("In {}, {}.", member.name, cache_loss(member.cache.as_ref()?.loss?)));
    let note = comparison.members().filter_map(loss).collect::<Vec<_>>().join(" ");
    Some(by_member(comparison, ("Prefix cache", "Figure"), note, lines, |name| Head::figures(name, "")))
}

/// The key figures of each earlier run and each new run. `None` without a history.
pub fn history(comparison: &Comparison) -> Option<Sheet> {
    let trends = comparison.trends();
    let heads = trends.iter().map(|row| Head::figures(&words::row_name(row), words::unit(row)));
    let columns =
        [Head::words("Run"), Head::words("Time"), Head::words("Labels")].into_iter().chain(heads).collect();
    let line = |(index, member): (usize, &Member)| {
        let values = trends.iter().map(|row| {
            let value = words::value(row, row.course().nth(index).flatten());
            Entry::Figure(if row.outliers.contains(&index) { format!("{value} (outlier)") } else { value })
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
    let has_gap = trends.iter().any(|row| row.course().any(|value| value.is_none()));
    let has_outlier = trends.iter().any(|row| !row.outliers.is_empty());
    let notes = [
        has_gap.then_some("A dash means that the run did not measure the figure."),
        has_outlier.then_some("An outlier is left out of the base."),
    ];
    let note = notes.into_iter().flatten().collect::<Vec<_>>().join(" ");
    (!trends.is_empty()).then(|| Sheet::new("History".into(), note, columns, rows))
}

/// The sweeps from the best down. `None` unless one of them meets the objectives.
pub fn ranking(comparison: &Comparison) -> Option<Sheet> {
    let ranking = comparison.ranking.as_ref().filter(|ranking| ranking.best().is_some())?;
    Some(super::ranking::standings(ranking, None))
}

/// All sheets in reading order. The settings come first, since a different workload makes the figures meaningless.
pub fn all(comparison: &Comparison) -> Vec<Sheet> {
    let first = predictions(comparison).into_iter().chain(settings(comparison)).chain(sizing(comparison));
    let Figures { main, rest, .. } = figures(comparison);
    first
        .chain(main)
        .chain(cache(comparison))
        .chain(ranking(comparison))
        .chain(rest)
        .chain(history(comparison))
        .collect()
}
