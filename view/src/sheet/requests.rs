//! The sheets of a step's slowest requests, and of its requests grouped by a response header.

use loadline_shared::analysis::{Split, StepReport};
use loadline_shared::base::format::{DASH, milliseconds, number, percent};
use loadline_shared::plan::stage;
use loadline_shared::report::Report;
use loadline_shared::summary::SlowRequest;

use super::{Entry, Head, Line, Sheet, title};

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
    let note =
        "The requests with the longest TTFT, the longest total time and the longest pause between chunks.";
    Sheet::new(
        title("Slowest requests", report, step, class),
        note,
        columns,
        step.classes[class].slowest.iter().map(line).collect(),
    )
}

/// One sheet for each recorded response header, with a row for each value of the header.
pub fn splits(report: &Report, step: &StepReport, class: &str) -> Vec<Sheet> {
    let figures = &step.classes[class];
    let line = |split: &Split| {
        let all = split.requests.total() as f64;
        let mut cells = vec![
            Entry::Figure(number(all)),
            Entry::Figure(percent(all / figures.requests.total() as f64)),
            Entry::Figure(number(split.requests.error as f64)),
        ];
        let spreads = [split.latencies.ttft_ms, split.latencies.tpot_ms, split.latencies.e2el_ms];
        for spread in spreads {
            cells.extend(
                [spread.map(|spread| spread.p50), spread.and_then(|spread| spread.p99)].map(Entry::figure),
            );
        }
        cells.push(Entry::Figure(split.latencies.cache_hit_rate.map_or(DASH.into(), percent)));
        Line { name: split.value.clone().unwrap_or("(no header)".into()), is_total: false, cells }
    };
    let sheet = |(name, splits): (&String, &Vec<Split>)| {
        let mut columns = vec![
            Head::words(name),
            Head::figures("Requests", "measured"),
            Head::figures("Share", ""),
            Head::figures("Errors", "count"),
        ];
        for metric in ["TTFT", "TPOT", "E2EL"] {
            columns.extend(["p50, ms", "p99, ms"].map(|unit| Head::figures(metric, unit)));
        }
        columns.push(Head::figures("Cached", "of prompts"));
        Sheet::new(
            title(&format!("By {name}"), report, step, class),
            "",
            columns,
            splits.iter().map(line).collect(),
        )
    };
    figures.by_header.iter().map(sheet).collect()
}
