//! The layout of a report in the terminal.

use crate::formats::saved_sweep;
use crate::support::finish;

#[test]
fn a_sweep_lists_all_its_steps_only_on_request() {
    let dir = saved_sweep();
    let report = dir.run("report run --json").json();
    let names: Vec<&str> =
        report["steps"].as_array().unwrap().iter().map(|step| step["name"].as_str().unwrap()).collect();
    let listed = |flags: &str| {
        let text = dir.run(&format!("report run {flags}")).stdout;
        let has_row =
            |name: &str| text.lines().any(|line| line.trim_start().starts_with(&format!("{name} ")));
        names.iter().filter(|name| has_row(name)).count()
    };
    assert!((3..names.len()).contains(&listed("")));
    assert_eq!(listed("--all-steps"), names.len());
}

#[test]
fn the_answer_is_wrapped_to_the_width_of_the_terminal_and_whole_in_a_log() {
    let dir = saved_sweep();
    let answer = |text: String| text.split("\n\n").take(2).collect::<Vec<_>>().join("\n");
    let whole = answer(dir.run("report run").stdout);
    let wrapped = answer(finish(dir.command("report run").env("COLUMNS", "50")).stdout);
    let widest = |text: &str| text.lines().map(|line| line.chars().count()).max().unwrap();
    assert!(widest(&wrapped) <= 50 && widest(&whole) > 50, "{wrapped}");
    assert!(whole.split_whitespace().eq(wrapped.split_whitespace()));
}
