//! The answer, the steps, the worksheets, the warnings and the set-up, for a pull request or a CI summary.

use crate::report::Report;
use crate::sheet;
use crate::slo::Slo;
use crate::snapshot::Snapshot;
use crate::table::Table;
use crate::text::harmless;
use crate::words;

pub fn write(run: &Snapshot, report: &Report) -> String {
    let list = |lines: Vec<(&str, String)>| {
        let items = lines.into_iter().map(|(label, text)| format!("- **{label}:** {}", plain(&text)));
        items.collect::<Vec<_>>().join("\n")
    };
    let mut answer = words::answer(report);
    answer.extend(words::slos(report, Slo::to_string).map(|slo| ("SLO", slo)));
    let mut parts = vec![
        format!("## {}", plain(&words::title(&run.summary.setup))),
        format!("**{}**", plain(&words::headline(report).to_string())),
        list(answer),
        table(Table::steps(report).text()),
    ];
    parts.extend(
        Table::of_classes(report)
            .flat_map(|(name, own)| [format!("### Class {}", plain(name)), table(own.text())]),
    );
    if let Some(index) = report.telling_step() {
        for class in report.class_names() {
            parts.extend(
                Some(list(words::conditions(report, &report.steps[index], class)))
                    .filter(|text| !text.is_empty()),
            );
            for sheet in sheet::all(report, index, class) {
                parts
                    .push(format!("### {}\n\n{}", plain(&sheet.title), plain(&sheet.note)).trim_end().into());
                parts.push(table(sheet.text()));
            }
        }
    }
    if !report.warnings.is_empty() {
        parts
            .push(list(report.warnings.iter().map(|warning| ("Warning", warning.message.clone())).collect()));
    }
    parts.extend(["### Set-up".into(), list(words::run_facts(&run.plan, &run.summary, report))]);
    parts.join("\n\n") + "\n"
}

fn table((heads, rows): (Vec<(String, String)>, Vec<Vec<String>>)) -> String {
    let rows = rows.iter().map(|cells| cells.iter().map(|cell| plain(cell)).collect());
    let rule = (0..heads.len()).map(|nth| if nth == 0 { ":--" } else { "--:" }.to_owned()).collect();
    let heads = heads.into_iter().map(|(name, unit)| plain(format!("{name} {unit}").trim_end())).collect();
    let lines =
        [heads, rule].into_iter().chain(rows).map(|cells: Vec<String>| format!("| {} |", cells.join(" | ")));
    lines.collect::<Vec<_>>().join("\n")
}

/// Text on one line, in which no character is markup.
fn plain(text: &str) -> String {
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
