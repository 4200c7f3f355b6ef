//! The table of a batch.

use loadline_shared::analysis::BatchRow;
use loadline_shared::base::format::{DASH, number, percent};
use loadline_shared::report::Report;

use super::{Entry, Head, Line, Sheet};
use crate::words::{self, in_class};

/// One for each class.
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
        Sheet::new(
            title,
            "",
            columns,
            rows.iter().map(|row| line(row, report.meta.engines.len() > 1)).collect(),
        )
    };
    let mut sheets: Vec<Sheet> = report.batch.chunk_by(|a, b| a.class == b.class).map(sheet).collect();
    sheets.last_mut().into_iter().for_each(|last| last.note = words::batch::NOT_LATENCY.into());
    sheets
}

fn line(row: &BatchRow, has_rivals: bool) -> Line {
    let text = |text: Option<String>| Entry::Figure(text.unwrap_or(DASH.into()));
    let cells = vec![
        Entry::Figure(number(row.batch_size as f64)),
        Entry::figure(row.tps),
        text(row.ratio.filter(|_| has_rivals).map(words::batch::times)),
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
