//! The CSV export, with the report's keys as column names and figures at full precision.
//!
//! Each step has a row, in the order of the run. With several classes, a row for each class follows the step's row. A
//! batch has a row for each engine, class and size.

use csv::{QuoteStyle, WriterBuilder};
use loadline_shared::analysis::{BatchRow, Figures, StepReport};
use loadline_shared::base::stats::Distribution;
use loadline_shared::base::text::harmless;
use loadline_shared::plan::metric::Metric;
use loadline_shared::report::Report;
use loadline_shared::summary::Quality;

/// The metrics whose columns stand at the end, so that the other columns keep the positions that users rely on.
const LAST_METRICS: [Metric; 3] = [Metric::Session, Metric::Ttfa, Metric::Underrun];

pub(super) fn write(report: &Report) -> String {
    if report.is_batch() {
        let rows: Vec<Cells> = report.batch.iter().map(batch_cells).collect();
        return table(&rows.first().cloned().unwrap_or_default(), rows.into_iter());
    }
    let rows = report.steps.iter().flat_map(|step| {
        let classes = [None]
            .into_iter()
            .chain(report.steps.class_names().filter(|_| report.steps.has_several_classes()).map(Some));
        classes.map(move |class| cells(report, Some(step), class))
    });
    table(&cells(report, None, None), rows)
}

/// Each column's name and value.
type Cells = Vec<(String, String)>;

fn table(heads: &Cells, rows: impl Iterator<Item = Cells>) -> String {
    // Text is quoted, so that a spreadsheet that splits at semicolons does not split inside a text.
    let mut writer = WriterBuilder::new().quote_style(QuoteStyle::NonNumeric).from_writer(Vec::new());
    let heads: Vec<String> = heads.iter().map(|(name, _)| defuse_formula(name)).collect();
    for row in [heads].into_iter().chain(rows.map(|cells| cells.into_iter().map(|cell| cell.1).collect())) {
        writer.write_record(row).expect("the rows are of one length");
    }
    String::from_utf8(writer.into_inner().unwrap_or_default()).unwrap_or_default()
}

fn batch_cells(row: &BatchRow) -> Cells {
    let cells = [
        ("engine", defuse_formula(&row.engine)),
        ("class", defuse_formula(&row.class)),
        ("batch_size", row.batch_size.to_string()),
        ("tps", cell(row.tps)),
        ("ratio", cell(row.ratio)),
        ("spread", cell(row.spread)),
        ("prefill_tps", cell(row.prefill_tps)),
        ("decode_tps", cell(row.decode_tps)),
        ("input_tokens", cell(row.input_tokens)),
        ("tokens", cell(row.tokens)),
        ("seconds", cell(row.seconds)),
        ("repeats", row.repeats.to_string()),
        ("errors", row.errors.to_string()),
        ("options", cell(serde_json::to_string(&row.options).ok())),
    ];
    cells.map(|(name, value)| (name.into(), value)).into()
}

/// Puts `text` on one line, with a leading apostrophe if a spreadsheet would run it as a formula.
fn defuse_formula(text: &str) -> String {
    let text = harmless(text).replace('\n', " ");
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    if is_formula { format!("'{text}") } else { text }
}

fn cell(value: Option<impl ToString>) -> String {
    value.map(|value| defuse_formula(&value.to_string())).unwrap_or_default()
}

/// The row of a step, or of one class in a step. A figure that was not measured is empty. Without a step, only the
/// column names are of use.
fn cells(report: &Report, step: Option<&StepReport>, class: Option<&str>) -> Cells {
    let figures = step.and_then(|step| class.map_or(Some(&step.figures), |name| step.classes.get(name)));
    let meta = &report.meta;
    let slo = meta.slo.iter().find(|(name, _)| !report.steps.has_several_classes() || class == Some(name));
    let figure = |pick: fn(&Figures) -> Option<f64>| cell(figures.and_then(pick));
    let of_quality = |pick: fn(Quality) -> u64| cell(figures.and_then(|figures| figures.quality).map(pick));
    let cost = step.and_then(|step| step.cost).filter(|_| class.is_none());
    let single = [
        ("step", cell(step.map(|step| &step.name))),
        ("kind", cell(step.map(|step| step.kind))),
        ("verdict", cell(figures.and_then(|figures| figures.verdict))),
        ("confident", cell(figures.and_then(|figures| figures.confident))),
        ("more_seconds", figure(|figures| figures.more_seconds)),
        ("offered_rps", figure(|figures| figures.offered_rps)),
        ("concurrency", cell(step.and_then(|step| step.concurrency))),
        ("achieved_rps", figure(|figures| figures.achieved_rps)),
        ("output_tps", figure(|figures| figures.output_tps)),
        ("goodput_rps", figure(|figures| figures.goodput_rps)),
        ("attainment", figure(|figures| figures.attainment)),
        ("ok", cell(figures.map(|figures| figures.requests.ok))),
        ("error", cell(figures.map(|figures| figures.requests.error))),
        ("cancelled", cell(figures.map(|figures| figures.requests.cancelled))),
        ("cache_hit_rate", figure(|figures| figures.cache_hit_rate)),
        ("ended_by", cell(step.and_then(|step| step.ended_by))),
        ("whole", cell(step.map(|step| step.whole))),
        ("seconds", cell(step.map(|step| step.seconds))),
        ("started_at", cell(step.map(|step| &step.started_at))),
    ];
    let latency = |metric: Metric| (metric.to_string(), figures.and_then(|figures| figures.latency[metric]));
    let of_requests =
        Metric::ALL.iter().copied().filter(|metric| !LAST_METRICS.contains(metric)).map(latency);
    let of_requests = of_requests.chain([("delay".into(), figures.and_then(|figures| figures.delay_ms))]);
    let spread_cells = |(metric, spread): (String, Option<Distribution>)| {
        let values = spread.map(|Distribution { mean, p50, p90, p95, p99, max, .. }| {
            [Some(mean), Some(p50), p90, p95, p99, max]
        });
        let names = ["mean", "p50", "p90", "p95", "p99", "max"].into_iter().enumerate();
        names.map(move |(index, name)| {
            (format!("{metric}_{name}_ms"), cell(values.and_then(|values| values[index])))
        })
    };
    let sessions = figures.and_then(|figures| figures.sessions);
    let run = [
        ("status", cell(Some(report.status))),
        ("model", cell(meta.model.as_ref())),
        ("target", cell(meta.target.as_ref())),
        ("slo", cell(slo.map(|(_, slo)| slo))),
        ("class", cell(class)),
        ("best_cache_hit_rate", figure(|figures| figures.best_cache_hit_rate)),
        ("retries", cell(figures.map(|figures| figures.attempts.retries))),
        ("shed", cell(figures.map(|figures| figures.attempts.shed))),
        ("timed_out", cell(figures.map(|figures| figures.attempts.timed_out))),
        ("backlog", cell(step.and_then(|step| step.pressure.backlog))),
        ("policy", cell(step.and_then(|step| step.pressure.policy))),
        ("recovery_s", cell(step.and_then(|step| step.recovery_s))),
        ("output_tps_per_user", figure(|figures| figures.output_tps_per_user)),
        ("checked", of_quality(|quality| quality.checked)),
        ("degenerate", of_quality(|quality| quality.degenerate)),
        ("graded", of_quality(|quality| quality.graded)),
        ("correct", of_quality(|quality| quality.correct)),
        ("out_of_tokens", of_quality(|quality| quality.out_of_tokens)),
        ("leaked", of_quality(|quality| quality.leaked)),
        ("cost", cell(cost.map(|cost| cost.step))),
        ("running_total", cell(cost.map(|cost| cost.running_total))),
        ("cost_per_conforming_request", figure(|figures| figures.cost_per_conforming_request)),
        ("abandoned", cell(figures.map(|figures| figures.requests.abandoned))),
        ("sessions_started", cell(sessions.map(|sessions| sessions.started))),
        ("sessions_finished", cell(sessions.map(|sessions| sessions.finished))),
        ("sessions_per_second", cell(sessions.and_then(|sessions| sessions.per_second))),
        ("session_server_share", cell(sessions.and_then(|sessions| sessions.server_share))),
        ("cost_per_session", cell(sessions.and_then(|sessions| sessions.cost_per_session))),
    ];
    let other_units = [
        ("items_per_second", figure(|figures| figures.throughput.items_per_second)),
        ("audio_seconds_per_second", figure(|figures| figures.throughput.audio_seconds_per_second)),
        ("input_tps", figure(|figures| figures.throughput.input_tps)),
        ("real_time_speed", figure(|figures| figures.real_time_speed)),
        ("underrun_share", figure(|figures| figures.underrun_share)),
        ("word_error_rate", figure(|figures| figures.word_error_rate)),
        ("tokens_per_pass", cell(step.and_then(|step| Some(step.speculation?.tokens_per_pass)))),
        (
            "tokens_per_pass_source",
            step.and_then(|step| Some(step.speculation?.source.to_string())).unwrap_or_default(),
        ),
    ];
    let named = |(name, value): (&str, String)| (name.to_owned(), value);
    let labels = meta.labels.iter().map(|(key, value)| (format!("label_{key}"), defuse_formula(&value.0)));
    let of_step = single.into_iter().map(named).chain(of_requests.flat_map(spread_cells));
    of_step
        .chain(run.into_iter().map(named))
        .chain(LAST_METRICS.map(latency).into_iter().flat_map(spread_cells))
        .chain(other_units.into_iter().map(named))
        .chain(labels)
        .collect()
}
