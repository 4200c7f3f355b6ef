//! Lays out labelled lines and tables as plain text.

use std::io::Write;

use loadline_shared::plan::metric::Metric;
use loadline_shared::report::Report;
use loadline_view::sheet::{self, Sheet};
use loadline_view::table::Table;
use loadline_view::words::{self, LABEL_WIDTH};
use tabwriter::{Alignment, TabWriter};

use super::wrap::{hanging, paragraph};

/// One line for each label and its text, with the texts aligned.
pub fn facts(lines: impl IntoIterator<Item = (&'static str, String)>) -> String {
    lines
        .into_iter()
        .map(|(label, text)| hanging(&format!("{label:<LABEL_WIDTH$}"), &text))
        .collect::<Vec<_>>()
        .join("\n")
}

/// The table of steps for all requests, and one for each class if there are several classes. Of a sweep, only the
/// key steps are listed unless `all_steps` is set.
pub fn steps(report: &Report, all_steps: bool) -> String {
    let right = |table: &Table| aligned(table.text(), Alignment::Right, 1);
    let listed = if all_steps { Table::steps(report) } else { Table::key_steps(report) };
    let mut note = listed.legend(report);
    if listed.rows.len() < report.steps.len() {
        note += &format!(
            " These are {} of {} steps; --all-steps lists them all.",
            listed.rows.len(),
            report.steps.len()
        );
    }
    note += " For the details of one step, run `loadline report FOLDER --step NAME`.";
    let mut parts = vec![format!("{}\n{}", right(&listed), paragraph(note.trim()))];
    let of_class =
        |(name, table): (&str, Table)| format!("Class {name}\n{}", right(&table.with_steps_of(&listed)));
    parts.extend(Table::of_classes(report).map(of_class));
    parts.join("\n\n")
}

/// The worksheets of one step. A `chosen` step gets all of them. Otherwise the most informative step gets those that
/// the plan asks for, by a ceiling, an objective or a recorded header, and those that show a cache that loses sessions.
pub fn worksheets(report: &Report, chosen: Option<usize>) -> Vec<String> {
    let Some(index) = chosen.or(report.analysis().key_step()) else { return Vec::new() };
    let (step, mut parts) = (&report.steps[index], Vec::new());
    for class in report.steps.class_names() {
        let (figures, slo) = (&step.classes[class], report.meta.slo.get(class));
        let limits_streaming = [Metric::Itl, Metric::Stall, Metric::Answer]
            .iter()
            .any(|&metric| slo.is_some_and(|slo| slo.limit_on(metric).is_some()));
        let sheets = match chosen {
            Some(_) => sheet::all(report, index, class),
            None => {
                let budget = figures
                    .budget
                    .iter()
                    .any(|row| row.ceiling_ms.is_some())
                    .then(|| sheet::first_token(report, step, class, &[], None));
                let streaming = limits_streaming.then(|| sheet::streaming(report, step, class, None));
                let cache = figures.cache_loss.into_iter().flat_map(|_| sheet::cache(report, step, class));
                budget
                    .into_iter()
                    .chain(streaming)
                    .chain(cache)
                    .chain(sheet::splits(report, step, class))
                    .collect()
            }
        };
        parts.push(facts(words::conditions(report, step, class)));
        parts.extend(sheets.iter().filter(|sheet| !sheet.rows.is_empty()).map(text));
    }
    parts.push(facts(words::server_figures(step.server)));
    parts.retain(|part| !part.is_empty());
    parts
}

pub fn text(sheet: &Sheet) -> String {
    format!("{}\n{}\n{}", sheet.title, aligned(sheet.text(), Alignment::Left, 2), paragraph(&sheet.note))
        .trim_end()
        .into()
}

fn aligned(
    (heads, rows): (Vec<(String, String)>, Vec<Vec<String>>),
    alignment: Alignment,
    padding: usize,
) -> String {
    let (names, units): (Vec<String>, Vec<String>) = heads.into_iter().unzip();
    let lines: String =
        [names, units].into_iter().chain(rows).map(|cells| cells.join("\t") + "\t\n").collect();

    let mut table = TabWriter::new(Vec::new()).alignment(alignment).minwidth(0).padding(padding);
    let written = table.write_all(lines.as_bytes()).ok().and_then(|()| table.into_inner().ok());
    let text = String::from_utf8(written.unwrap_or_default()).unwrap_or_default();
    text.lines().map(str::trim_end).collect::<Vec<_>>().join("\n")
}
