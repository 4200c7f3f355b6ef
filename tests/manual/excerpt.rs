//! The part of a command's output that a guide shows, and whether two outputs have the same shape.

/// The fewest columns that make a line without figures the head of a table.
const MIN_COLUMNS: usize = 3;
/// The lines that hold this character are rows of a chart, whose marks are no labels.
const CHART_AXIS: char = '│';
/// The words that a head has only for some figures, as in `TTFT + delay` and `log scale`.
const OCCASIONAL_WORDS: [&str; 3] = ["delay", "log", "scale"];

/// Selects lines of `output`. The selection `A .. B` runs from the line that holds `A` to the end of the paragraph that
/// holds `B`. `A` alone stands for `A .. A`, `..` alone for the first paragraph, and an empty selection for everything.
pub fn select(output: &str, selection: &str) -> Option<String> {
    if selection.is_empty() {
        return Some(output.into());
    }
    let (first, last) = selection.split_once("..").unwrap_or((selection, selection));
    let lines: Vec<&str> = output.lines().collect();
    let find = |text: &str, from: usize| (from..lines.len()).find(|&nth| lines[nth].contains(text.trim()));
    let start = find(first, 0)?;
    let end = (find(last, start)?..lines.len()).find(|&nth| lines[nth].is_empty()).unwrap_or(lines.len());
    Some(lines[start..end].iter().map(|line| format!("{}\n", line.trim_end())).collect())
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_')
        .filter(|word| word.starts_with(char::is_alphabetic))
}

/// Whether the text has a number, other than in a name such as `p99`.
fn has_figure(text: &str) -> bool {
    text.split(|c: char| !c.is_alphanumeric()).any(|word| word.starts_with(char::is_numeric))
}

/// The parts of a line that are the same in every run: its label, or the heads of a table's columns.
fn labels(line: &str) -> Vec<&str> {
    let cells: Vec<&str> = line.split("  ").map(str::trim).filter(|cell| !cell.is_empty()).collect();
    match cells[..] {
        _ if line.contains(CHART_AXIS) => Vec::new(),
        _ if line.starts_with("error:") => vec!["error:"],
        _ if line.starts_with("warning:") => vec!["warning:"],
        _ if cells.len() >= MIN_COLUMNS && !has_figure(line) => words(line).collect(),
        [label, _, ..] if line.starts_with(char::is_uppercase) && !has_figure(label) => vec![label],
        _ => Vec::new(),
    }
}

/// The labels of `shown` that `real` lacks. If `shown` has no labels, as in JSON, each of its words counts as one.
pub fn missing_labels<'a>(shown: &'a str, real: &str) -> Vec<&'a str> {
    let mut expected: Vec<&str> = shown.lines().flat_map(labels).collect();
    if expected.is_empty() {
        expected.extend(words(shown));
    }
    expected.retain(|label| !real.contains(label) && !OCCASIONAL_WORDS.contains(label));
    expected
}

const SAMPLE: &str = "\
Capacity  59 req/s
Page      run/report.html

  Step  Verdict  TTFT p99
Step 1     Pass      34.1
";

#[test]
fn a_selection_ends_with_its_paragraph() {
    assert_eq!(select(SAMPLE, "Page").unwrap(), "Page      run/report.html\n");
    assert_eq!(select(SAMPLE, "..").unwrap().lines().count(), 2);
    assert_eq!(select(SAMPLE, ".. Verdict").unwrap(), SAMPLE);
    assert_eq!(select(SAMPLE, "Replicas"), None);
}

#[test]
fn other_figures_and_verdicts_have_the_same_shape() {
    assert!(missing_labels(SAMPLE, &SAMPLE.replace("59", "61").replace("Pass", "Fail")).is_empty());
}

#[test]
fn the_marks_of_a_chart_are_not_labels() {
    assert!(labels("       │        oo    o    x").is_empty());
}

#[test]
fn a_renamed_label_column_or_key_is_noticed() {
    let renamed = SAMPLE.replace("Capacity", "Peak").replace("Verdict", "Result");
    assert_eq!(missing_labels(SAMPLE, &renamed), ["Capacity", "Verdict"]);
    assert_eq!(missing_labels(r#"{"max_tokens":8}"#, r#"{"length":8}"#), ["max_tokens"]);
}
