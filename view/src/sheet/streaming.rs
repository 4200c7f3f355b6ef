//! The sheet of latencies from the first token to the last.

use loadline_shared::analysis::{Figures, StepReport};
use loadline_shared::base::format::{DASH, milliseconds, number, percent};
use loadline_shared::base::stats::Distribution;
use loadline_shared::base::units::to_ms;
use loadline_shared::plan::metric::Metric;
use loadline_shared::plan::slo::{Objective, Slo};
use loadline_shared::plan::stage::{self, DECODE, INFERENCE, RENDERING};
use loadline_shared::report::Report;

use super::{Entry, Head, Line, Sheet, Standing, THIS_BROWSER, title};
use crate::words::sentence;

/// The streaming latencies of one class in `step`. The sheet has no rows if there were no replies. `rendering` is
/// what a page has measured of its browser.
pub fn streaming(report: &Report, step: &StepReport, class: &str, rendering: Option<Distribution>) -> Sheet {
    let (figures, slo) = (&step.classes[class], report.meta.slo.get(class));
    let line = |name: &str, covers: &str, spread: Option<Distribution>, metric: Option<Metric>| {
        let (spread, limit) = (spread?, metric.and_then(|metric| Some((metric, slo?.limit_on(metric)?))));
        let judged = limit.and_then(|(metric, (percentile, limit))| {
            figures.result_for(Objective::Latency { metric, percentile, limit })?.observed_ms
        });
        let [headroom, used] =
            Entry::against(judged, limit.map(|(_, (_, limit))| to_ms(limit)), Standing::Within);
        let limit = limit.map_or(DASH.into(), |(_, (percentile, limit))| {
            format!("p{} ≤ {}", percentile.as_percent(), to_ms(limit))
        });
        let side = if metric.is_some() { "Client" } else { "Server" };
        let mut cells = vec![Entry::Aside(covers.into()), Entry::Aside(side.into())];
        cells.extend([Some(spread.p50), spread.p99, spread.max].map(Entry::figure));
        cells.extend([Entry::Figure(limit), headroom, used]);
        Some(Line { name: name.into(), is_total: metric == Some(Metric::E2el), cells })
    };
    let metric_line =
        |metric: Metric| line(metric.short_name(), metric.covers(), figures.latency[metric], Some(metric));
    let has_reasoning = figures.latency.answer != figures.latency.ttft
        || slo.is_some_and(|slo| slo.limit_on(Metric::Answer).is_some());
    let mut rows =
        vec![line("Server TPOT", "Each token after the first, as generated", figures.server_tpot_ms, None)];
    rows.extend(Metric::ALL.iter().copied().filter(|metric| metric.is_within_stream()).map(metric_line));
    rows.extend([
        metric_line(Metric::Answer).filter(|_| has_reasoning),
        line("Decode", "First token to last", figures.server_ms.get(DECODE).copied(), None),
        line("Inference", "Prefill and decode together", figures.server_ms.get(INFERENCE).copied(), None),
        metric_line(Metric::Ttfa),
        metric_line(Metric::E2el),
        rendering.map(|times| rendering_line(times, figures)),
    ]);
    let mut columns = vec![Head::words("Figure"), Head::words("Covers"), Head::words("Timed by")];
    columns.extend(["p50", "p99", "Max", "Limit", "Headroom"].map(|name| Head::figures(name, "ms")));
    columns.push(Head::words("Limit used"));
    Sheet::new(
        title(if report.meta.api.can_stream() { "Streaming" } else { "Latency" }, report, step, class),
        note(figures, slo),
        columns,
        rows.into_iter().flatten().collect(),
    )
}

/// The row of the time from a chunk to its paint, against the budget's ceiling for that stage.
fn rendering_line(times: Distribution, figures: &Figures) -> Line {
    let ceiling = figures.budget.iter().find(|row| row.stage == RENDERING).and_then(|row| row.ceiling_ms);
    let mut cells = vec![Entry::Aside(stage::boundary(RENDERING).into()), Entry::Aside(THIS_BROWSER.into())];
    cells.extend([Some(times.p50), times.p99, times.max].map(Entry::figure));
    cells.push(Entry::Figure(ceiling.map_or(DASH.into(), |ms| format!("p99 ≤ {ms}"))));
    cells.extend(Entry::against(times.p99, ceiling, Standing::Within));
    Line { name: "Rendering".into(), is_total: false, cells }
}

/// A note on the mean reply length, the time that the limits allow such a reply, and buffering.
fn note(figures: &Figures, slo: Option<&Slo>) -> String {
    let limit = |metric: Metric| slo?.limit_on(metric).map(|(_, limit)| to_ms(limit));
    let length = figures.output_tokens.map(|tokens| {
        let allowed = limit(Metric::Ttft).zip(limit(Metric::Tpot)).map(|(ttft, tpot)| {
            let e2el_limit = limit(Metric::E2el)
                .map(|e2el| format!(", and the E2EL limit is {}", milliseconds(Some(e2el))));
            format!(
                ". At the TTFT and TPOT limits, such a reply takes {}{}",
                milliseconds(Some(ttft + tpot * (tokens.mean - 1.0))),
                e2el_limit.unwrap_or_default()
            )
        });
        format!("the mean reply has {} tokens{}", number(tokens.mean), allowed.unwrap_or_default())
    });
    let buffering = figures.buffered_share.map(|share| match share {
        0.0 => "no stream was buffered".into(),
        share => format!("{} of streams were buffered", percent(share)),
    });
    length.into_iter().chain(buffering).map(|text| sentence(&text)).collect::<Vec<_>>().join(" ")
}
