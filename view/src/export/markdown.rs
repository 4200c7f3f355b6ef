//! The Markdown export of a run or a comparison, for a pull request or a CI summary.

use loadline_shared::base::format;
use loadline_shared::base::text::harmless;
use loadline_shared::log::warning::WarningText;
use loadline_shared::plan::slo::Slo;
use loadline_shared::report::Report;
use loadline_shared::report::compare::Comparison;
use loadline_shared::report::snapshot::Snapshot;

use crate::sheet::{self, Entry, Sheet, Standing};
use crate::table::Table;
use crate::words::{self, Headline};

/// The room for a comparison's tables. A comment on GitHub holds 65,536 characters, including the other text.
const MAX_TABLE_BYTES: usize = 50_000;
/// The number of leading tables that are never folded away.
const MIN_OPEN_SHEETS: usize = 2;

pub(super) fn write(run: &Snapshot, report: &Report) -> String {
    let mut parts = heading(&words::title(&run.summary.setup), &words::headline(report));
    match report.is_batch() {
        true => parts.extend(sheet::batch(report).iter().map(titled)),
        false => parts.extend(steps(report)),
    }
    parts.extend(sheet::tasks(report).as_ref().map(titled));
    parts.extend(warnings(&words::warnings(report)));
    parts.extend(["### Set-up".into(), list(words::run_facts(&run.plan, &run.summary, report))]);
    parts.join("\n\n") + "\n"
}

/// Writes a comparison to fit a comment on a pull request. Tables with a regression are open, and most others folded.
pub fn comparison(comparison: &Comparison) -> String {
    let mut parts = heading(&words::compare::title(comparison), &words::compare::headline(comparison));
    parts.push(list(words::compare::conditions(comparison)));
    let (mut room, mut left_out) = (MAX_TABLE_BYTES, 0);
    let sheets = sheet::compare::all(comparison);
    let has_regression = |sheet: &Sheet| {
        sheet
            .rows
            .iter()
            .flat_map(|row| &row.cells)
            .any(|cell| matches!(cell, Entry::Mark(_, Standing::Over)))
    };
    let (open, folded): (Vec<_>, Vec<_>) = sheets
        .iter()
        .enumerate()
        .partition(|&(index, sheet)| index < MIN_OPEN_SHEETS || has_regression(sheet));
    let mut fitting = |sheets: Vec<(usize, &Sheet)>| {
        let fits = |text: &String| {
            let has_room = text.len() <= room;
            if has_room {
                room -= text.len();
            } else {
                left_out += 1;
            }
            has_room
        };
        sheets.into_iter().map(|(_, sheet)| titled(sheet)).filter(fits).collect::<Vec<String>>()
    };
    parts.extend(fitting(open));
    if let folded @ [_, ..] = &fitting(folded)[..] {
        parts.push(format!(
            "<details><summary>More figures</summary>\n\n{}\n\n</details>",
            folded.join("\n\n")
        ));
    }
    parts.extend((left_out > 0).then(|| {
        format!(
            "There is no room here for {}. The HTML page has them all.",
            format::count(left_out, "more table")
        )
    }));
    parts.extend(warnings(&words::compare::warnings(comparison)));
    parts.extend([list(words::compare::members(comparison)), escaped(&words::compare::method(comparison))]);
    parts.join("\n\n") + "\n"
}

fn steps(report: &Report) -> Vec<String> {
    let mut answer = [words::answer(report), words::details(report)].concat();
    answer.extend(words::slos(report, Slo::to_string).map(|slo| ("SLO", slo)));
    let mut parts = vec![list(answer), table(Table::steps(report).text())];
    for (name, class_table) in Table::of_classes(report) {
        parts.extend([format!("### Class {}", escaped(name)), table(class_table.text())]);
    }
    parts.extend(sheet::checks(report).as_ref().map(titled));
    if let Some(index) = report.analysis().key_step() {
        for class in report.steps.class_names() {
            let conditions = words::conditions(report, &report.steps[index], class);
            if !conditions.is_empty() {
                parts.push(list(conditions));
            }
            parts.extend(sheet::all(report, index, class).iter().map(titled));
        }
    }
    parts
}

fn heading(title: &str, headline: &Headline) -> Vec<String> {
    vec![format!("## {}", escaped(title)), format!("**{}**", escaped(&headline.to_string()))]
}

fn list(lines: Vec<(&str, String)>) -> String {
    let items = lines.into_iter().map(|(label, text)| format!("- **{label}:** {}", escaped(&text)));
    items.collect::<Vec<_>>().join("\n")
}

fn warnings(warnings: &[WarningText]) -> Option<String> {
    (!warnings.is_empty())
        .then(|| list(warnings.iter().map(|warning| ("Warning", warning.message.clone())).collect()))
}

fn titled(sheet: &Sheet) -> String {
    let head = format!("### {}\n\n{}", escaped(&sheet.title), escaped(&sheet.note));
    format!("{}\n\n{}", head.trim_end(), table(sheet.text()))
}

fn table((heads, rows): (Vec<(String, String)>, Vec<Vec<String>>)) -> String {
    let rows = rows.iter().map(|cells| cells.iter().map(|cell| escaped(cell)).collect());
    let rule = (0..heads.len()).map(|index| if index == 0 { ":--" } else { "--:" }.to_owned()).collect();
    let heads = heads.into_iter().map(|(name, unit)| escaped(format!("{name} {unit}").trim_end())).collect();
    let lines =
        [heads, rule].into_iter().chain(rows).map(|cells: Vec<String>| format!("| {} |", cells.join(" | ")));
    lines.collect::<Vec<_>>().join("\n")
}

/// Puts `text` on one line, and escapes every character that Markdown or HTML would take for markup.
fn escaped(text: &str) -> String {
    let escape = |c: char| match c {
        '\n' => " ".into(),
        '<' => "&lt;".into(),
        '>' => "&gt;".into(),
        '&' => "&amp;".into(),
        '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '#' | '~' | '$' | '@' => format!("\\{c}"),
        c => c.to_string(),
    };
    harmless(text).chars().map(escape).collect()
}
