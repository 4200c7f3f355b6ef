//! The table of a batch.

use loadline_shared::analysis::BatchRow;
use loadline_shared::base::format::{DASH, number, percent};
use loadline_shared::report::Report;

use super::{Entry, Head, Line, Sheet};
use crate::words::{self, in_class};

/// The throughput of each engine at each batch size, in one sheet for each class.
pub fn batch(report: &Report) -> Vec<Sheet> {
    let first = report.meta.engines.first().map_or("", |engine| &engine.variant.label);
    let sheet = |rows: &[BatchRow]| {
        let columns = vec![
            Head::words("Engine"),
            Head::figures("Batch", "size"),
            Head::figures("TPS", "tokens/s"),
            Head::figures("Ratio", format!("to {first}")),
            Head::figures("Spread", "of repeats"),
            Head::figures("Prefill", "tokens/s"),
            Head::figures("Decode", "tokens/s"),
            Head::figures("Prompts", "tokens"),
            Head::figures("Output", "tokens"),
            Head::figures("Time", "s"),
            Head::figures("Errors", "count"),
        ];
        let title = in_class(
            "Throughput".into(),
            &rows[0].class,
            report.batch[0].class != report.batch[report.batch.len() - 1].class,
        );
        let lines = rows.iter().map(|row| line(row, report.meta.engines.len() > 1)).collect();
        Sheet::new(title, "", columns, lines)
    };
    let mut sheets: Vec<Sheet> = report.batch.chunk_by(|a, b| a.class == b.class).map(sheet).collect();
    if let Some(last) = sheets.last_mut() {
        last.note = words::batch::NOT_LATENCY.into();
    }
    sheets
}

fn line(row: &BatchRow, has_several_engines: bool) -> Line {
    let text = |text: Option<String>| Entry::Figure(text.unwrap_or(DASH.into()));
    let cells = vec![
        Entry::Figure(number(row.batch_size as f64)),
        Entry::figure(row.tps),
        text(row.ratio.filter(|_| has_several_engines).map(words::batch::times)),
        text(row.spread.map(|spread| percent((spread * 1e3).round() / 1e3))),
        Entry::figure(row.prefill_tps),
        Entry::figure(row.decode_tps),
        text(row.input_tokens.map(number)),
        text(row.tokens.map(number)),
        Entry::figure(row.seconds),
        if row.errors > 0 { Entry::Miss(number(row.errors as f64)) } else { text(None) },
    ];
    Line { name: row.engine.clone(), is_total: false, cells }
}
