//! The sheets of a step's slowest requests, and of its requests grouped by replica, by a response header or by model.

use loadline_shared::analysis::{Split, StepReport};
use loadline_shared::base::format::{DASH, milliseconds, number, percent};
use loadline_shared::base::stats::ratio;
use loadline_shared::plan::metric::Metric;
use loadline_shared::plan::stage;
use loadline_shared::report::Report;
use loadline_shared::summary::{Quality, SlowRequest};

use super::{Entry, Head, Line, Sheet, title};
use crate::words;

/// The slowest requests of one class in `step`, with the ids to look up in the server's logs.
pub(super) fn slowest(report: &Report, step: &StepReport, class: &str) -> Sheet {
    let line = |slow: &SlowRequest| {
        let stages = slow.server_ms.iter().filter(|(name, _)| stage::precedes_first_token(name));
        let longest = stages
            .max_by(|a, b| a.1.total_cmp(b.1))
            .map(|(name, &ms)| format!("{name} {}", milliseconds(Some(ms))));
        let failure = slow
            .error
            .map(|kind| kind.to_string())
            .or(Some(slow.outcome.to_string()))
            .filter(|text| text != "ok");
        let mut cells = vec![Entry::Words(slow.request_id.clone().unwrap_or_default())];
        cells.extend([slow.delay_ms, slow.ttft_ms, slow.stall_ms, Some(slow.total_ms)].map(Entry::figure));
        cells.extend([
            Entry::Figure(if slow.attempt > 0 { slow.attempt.to_string() } else { DASH.into() }),
            Entry::Words(failure.unwrap_or_default()),
            Entry::Aside(longest.unwrap_or_default()),
            Entry::Aside(slow.headers.values().cloned().collect::<Vec<_>>().join(", ")),
        ]);
        Line { name: slow.id.to_string(), is_total: false, cells }
    };
    let mut columns = vec![Head::words("Request"), Head::words("Request id and trace id")];
    columns.extend(["Delay", "TTFT", "Stall", "Total"].map(|name| Head::figures(name, "ms")));
    columns.extend([
        Head::figures("Retries", "count"),
        Head::words("Ended"),
        Head::words("Longest stage"),
        Head::words("Headers"),
    ]);
    let note = match report.meta.api.metrics().contains(&Metric::Ttft) {
        true => {
            "The requests with the longest TTFT, the longest total time and the longest pause between chunks."
        }
        false => "The requests that waited longest for their first output, and for their end.",
    };
    Sheet::new(
        title("Slowest requests", report, step, class),
        note,
        columns,
        step.classes[class].slowest.iter().map(line).collect(),
    )
}

/// One sheet for each recorded response header, with a row for each value of the header. If there were several replicas
/// or several models that answered, they get a sheet too.
pub fn splits(report: &Report, step: &StepReport, class: &str) -> Vec<Sheet> {
    let figures = &step.classes[class];
    let line = |split: &Split, unnamed: &str| {
        let all = split.requests.total() as f64;
        let mut cells = vec![
            Entry::Figure(number(all)),
            Entry::Figure(percent(all / figures.requests.total() as f64)),
            Entry::Figure(number(split.requests.error as f64)),
        ];
        let spreads = [
            split.latencies.ttft_ms,
            split.latencies.tpot_ms,
            split.latencies.ttfa_ms,
            split.latencies.e2el_ms,
        ];
        for spread in spreads {
            cells.extend(
                [spread.map(|spread| spread.p50), spread.and_then(|spread| spread.p99)].map(Entry::figure),
            );
        }
        cells.push(Entry::Figure(split.latencies.cache_hit_rate.map_or(DASH.into(), percent)));
        let of_quality = |share: fn(Quality) -> Option<f64>| {
            Entry::Figure(split.quality.and_then(share).map_or(DASH.into(), percent))
        };
        let has_defects = figures.quality.is_some_and(|quality| quality.degenerate > 0);
        let cost = split.cost.and_then(|cost| ratio(cost * 1e3, split.requests.ok as f64));
        cells.extend([
            if has_defects { of_quality(Quality::degenerate_share) } else { Entry::figure(None) },
            of_quality(Quality::correct_share),
            Entry::Figure(cost.map_or(DASH.into(), |cost| words::token_money(report, cost))),
        ]);
        Line { name: split.value.clone().unwrap_or(unnamed.into()), is_total: false, cells }
    };
    let sheet = |name: &str, splits: &[Split], unnamed: &str, note: &str| {
        let mut columns = vec![
            Head::words(name),
            Head::figures("Requests", "measured"),
            Head::figures("Share", ""),
            Head::figures("Errors", "count"),
        ];
        for metric in ["TTFT", "TPOT", "TTFA", "E2EL"] {
            columns.extend(["p50, ms", "p99, ms"].map(|unit| Head::figures(metric, unit)));
        }
        columns.extend([
            Head::figures("Cached", "of prompts"),
            Head::figures("Degenerate", "of checked"),
            Head::figures("Correct", "of graded"),
            Head::figures("Cost", "per 1,000"),
        ]);
        Sheet::new(
            title(&format!("By {name}"), report, step, class),
            note,
            columns,
            splits.iter().map(|split| line(split, unnamed)).collect(),
        )
    };
    let note =
        if report.total_cost.is_some() { "The costs take the same prices for every model." } else { "" };
    let by_model =
        (!figures.by_model.is_empty()).then(|| sheet("model", &figures.by_model, "(not named)", note));
    let by_replica =
        (!figures.by_replica.is_empty()).then(|| sheet("replica", &figures.by_replica, "(not sent)", ""));
    let by_header = figures.by_header.iter().map(|(name, splits)| sheet(name, splits, "(no header)", ""));
    by_replica.into_iter().chain(by_header).chain(by_model).collect()
}
