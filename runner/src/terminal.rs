//! Everything that loadline prints: results go to stdout, and all else to stderr.

mod observer;
mod progress;
mod table;
pub mod tune;
mod wrap;

use std::io::{self, IsTerminal, Write};
use std::path::Path;

use loadline_shared::base::text::{escape_bidi, harmless};
use loadline_shared::plan::Plan;
use loadline_shared::report::Report;
use loadline_shared::report::compare::Comparison;
use loadline_shared::report::prediction::Prediction;
use loadline_view::edit::{Check, PLAN_FILE};
use loadline_view::{chart, json, sheet, words};

pub use self::observer::TerminalObserver;
use self::wrap::{hanging, paragraph};
use crate::error::{Error, Result};
use crate::os::signal;
use crate::store;

/// Formats `label: text`, with the later lines of `text` indented to match the first.
fn labelled(label: &str, text: &str) -> String {
    hanging(&format!("{label}: "), text)
}

fn say(text: &str) {
    // If stderr fails, there is nowhere to report that.
    let _ = writeln!(io::stderr(), "{}", harmless(text));
}

/// Prints `note: text` on stderr.
pub fn note(text: &str) {
    say(&labelled("note", text));
}

/// Prints `warning: text` on stderr.
pub fn warn(text: &str) {
    say(&labelled("warning", text));
}

/// Prints the cause and the remedy of an error on stderr.
pub fn error(error: &Error) {
    say(&labelled("error", &error.problem.to_string()));
}

/// Prints text or JSON on stdout. Bidirectional controls are escaped, so that they cannot reorder what a terminal
/// shows.
pub fn print(text: &str) -> Result<()> {
    print_lines([escape_bidi(text).as_bytes()])
}

/// Prints lines on stdout. It is no error if the reader closes the pipe early, as `head` does, or if the terminal has
/// hung up.
pub fn print_lines(lines: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match lines
        .into_iter()
        .try_for_each(|line| stdout.write_all(line.as_ref()).and_then(|()| writeln!(stdout)))
    {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe && !signal::has_hung_up() => Err(
            Error::could_not_measure(format!("cannot write the output: {error}"), "Check where stdout goes"),
        ),
        _ => Ok(()),
    }
}

/// Stdout, for bytes that are not text. A terminal is refused, with `example` as the name of a file to use instead.
pub fn binary_output(example: &str) -> Result<io::Stdout> {
    if io::stdout().is_terminal() {
        return Err(Error::bad_input(
            "this format is not text, and the output goes to a terminal",
            &format!("Add > {example} to the command"),
        ));
    }
    Ok(io::stdout())
}

/// How a report is printed.
#[derive(Debug, Clone, Copy, Default)]
pub struct Layout {
    /// Print the report as JSON, and its warnings on stderr.
    pub as_json: bool,
    /// List every step of a sweep, and not only the key ones.
    pub all_steps: bool,
    /// The index of a step whose worksheets are all printed.
    pub step: Option<usize>,
}

/// Prints a report: the answer, the load line, the steps, the worksheets of one step, and the warnings.
pub fn show(report: &Report, folder: &Path, has_page: bool, layout: Layout) -> Result<()> {
    let warnings = words::warnings(report).into_iter().map(|warning| labelled("warning", &warning.message));
    if layout.as_json {
        warnings.for_each(|warning| say(&warning));
        return print(&json::report(report));
    }
    let place = if has_page { ("Full report", folder.join(store::PAGE)) } else { ("Folder", folder.into()) };
    let answer = words::answer(report).into_iter().chain([(place.0, place.1.display().to_string())]);
    let mut parts = vec![paragraph(&words::headline(report).to_string()), table::facts(answer)];
    parts.extend(chart::load_line_text(report));
    match report.is_batch() {
        true => parts.extend(sheet::batch(report).iter().map(table::text)),
        false => parts.push(table::steps(report, layout.all_steps)),
    }
    parts.extend(sheet::checks(report).filter(|_| layout.all_steps).as_ref().map(table::text));
    parts.push(table::facts(words::details(report)));
    if layout.step.is_some() || !report.is_batch() {
        parts.extend(table::worksheets(report, layout.step));
    }
    parts.extend(sheet::tasks(report).as_ref().map(table::text));
    parts.push(warnings.collect::<Vec<_>>().join("\n"));
    parts.retain(|part| !part.is_empty());
    print(&harmless(&parts.join("\n\n")))
}

/// The text of a comparison: its answer, its tables and its warnings.
pub fn comparison(comparison: &Comparison) -> String {
    let mut parts = vec![paragraph(&words::compare::headline(comparison).to_string())];
    parts.push(table::facts(
        [words::compare::members(comparison), words::compare::conditions(comparison)].concat(),
    ));
    parts.extend(sheet::compare::all(comparison).iter().map(table::text));
    parts.push(paragraph(&words::compare::method(comparison)));
    let warnings = words::compare::warnings(comparison).into_iter();
    parts.push(warnings.map(|warning| labelled("warning", &warning.message)).collect::<Vec<_>>().join("\n"));
    harmless(&parts.join("\n\n"))
}

/// The text of a prediction: its answer, its tables, what it goes beyond, and how to check it. `plan` is that of the
/// question. Commands are never wrapped, so that they can be pasted.
pub fn prediction(prediction: &Prediction, plan: &Plan, check: &Check, has_saved_plan: bool) -> String {
    let findings =
        [words::prediction::findings(prediction, plan), words::prediction::deployment(prediction)].concat();
    let beyond =
        words::prediction::extrapolations(prediction).into_iter().map(|text| ("Not measured", text.message));
    let tables =
        sheet::prediction::loads(prediction, plan).into_iter().chain(sheet::prediction::hours(prediction));
    let share = if prediction.replicas > 1 { ", with one replica’s share of the traffic" } else { "" };
    let first = match check.needs_plan_file && !has_saved_plan {
        true => format!("repeat this command with --save-plan {PLAN_FILE}, and then "),
        false => String::new(),
    };
    let how = paragraph(&format!("To check this on the real server{share}, {first}run:"));
    let mut parts = vec![
        paragraph(&words::prediction::headline(prediction, plan).to_string()),
        table::facts(words::prediction::question(plan)),
        table::text(&sheet::prediction::answer(prediction, plan)),
    ];
    parts.extend(tables.map(|sheet| table::text(&sheet)));
    parts.extend([
        table::facts(findings),
        table::facts(beyond),
        format!("{how}\n  {}\n  {}", check.command, check.compare),
    ]);
    parts.retain(|part| !part.is_empty());
    harmless(&parts.join("\n\n"))
}
