//! `loadline compare`, on run folders whose latencies the test chooses.

use std::fs;

use serde_json::{Value, json};

use crate::formats::{desk_with, in_project};
use crate::support::ui::{Ui, bearer};
use crate::support::{Desk, json_lines, number};

/// A run for each name, a day after the one before, whose replies take so many milliseconds a token.
pub fn nights(desk: &Desk, runs: &[(&str, f64)]) {
    desk.run("run sim --concurrency 2,4 --requests 20 --output-tokens 4 --out model").exits(0);
    let lines = |file: &str, edit: &dyn Fn(&mut Value)| {
        let edited = json_lines(&desk.read(&format!("model/{file}"))).into_iter().map(|mut line| {
            edit(&mut line);
            format!("{line}\n")
        });
        edited.collect::<String>()
    };
    for (&(name, tpot), day) in runs.iter().zip(1..) {
        let date = |event: &mut Value| {
            event.get_mut("unix_ms").into_iter().for_each(|date| *date = json!(day as f64 * 864e5))
        };
        desk.write(
            &format!("{name}/plan.toml"),
            &format!("labels.build = '<b id=hit>{day}'\n{}", desk.read("model/plan.toml")),
        );
        desk.write(&format!("{name}/events.jsonl"), &lines("events.jsonl", &date));
        desk.write(
            &format!("{name}/requests.jsonl"),
            &lines("requests.jsonl", &|record| record["tpot_ms"] = json!(tpot)),
        );
    }
}

#[test]
fn a_regression_exits_3_only_behind_a_gate_and_in_every_format() {
    let desk = Desk::new();
    nights(&desk, &[("old", 10.0), ("same", 10.2), ("slow", 12.0)]);
    desk.run("compare old same --max-regression 5%").exits(0).says("No regression").says("label build");
    desk.run("compare old slow").exits(0).says("+20.0%");
    desk.run("compare old slow --max-regression 25%").exits(0);
    desk.run("compare old slow --max-regression 5% --gate ttft,e2el.p95").exits(0);
    let gate = |rest: &str| desk.run(&format!("compare old same slow --max-regression 5% {rest}")).exits(3);
    gate("").says("A regression: in slow, TPOT");
    assert_eq!(gate("--json").json()["finding"], "regression");
    for (format, start) in [("markdown", "## same, slow against old"), ("HTML", "<!doctype html>")] {
        let text = gate(&format!("--export {format}")).stdout;
        assert!(
            text.starts_with(start)
                && !text.contains("<b id=hit>")
                && !text.contains(desk.path("").to_str().unwrap())
        );
    }
}

#[test]
fn other_work_is_shown_and_refused_as_a_gate() {
    let desk = Desk::new();
    nights(&desk, &[("old", 10.0), ("new", 10.0)]);
    desk.write(
        "new/plan.toml",
        &desk.read("new/plan.toml").replace("input_tokens = \"256\"", "input_tokens = \"512\""),
    );
    assert!(desk.run("compare old new").exits(0).stdout.starts_with("The workloads differ (input-tokens)"));
    desk.run("compare old new --max-regression 5%").exits(2).says("cannot be gated");
    desk.run("compare old old --max-regression 5% --gate capacity").exits(1).says("the base has no Capacity");
    desk.run("compare old old --max-regression 5% --gate speed").exits(2).says("Use one of");
    desk.run("compare old none").exits(2).says("Name a run's folder");
}

#[test]
fn a_folder_of_runs_is_a_history_of_the_earlier_ones_with_the_same_work() {
    let desk = Desk::new();
    let earlier =
        [("h/1", 9.0), ("h/2", 11.0), ("h/3", 10.5), ("h/deep/4", 9.5), ("h/other", 1.0), ("h/torn", 1.0)];
    nights(&desk, &[&earlier[..], &[("h/new", 11.0), ("h/later", 1.0)]].concat());
    desk.write(
        "h/other/plan.toml",
        &desk.read("h/other/plan.toml").replace("output_tokens = \"4\"", "output_tokens = \"5\""),
    );
    desk.write("h/torn/requests.jsonl", "{\n");
    desk.run("compare h/deep/4 h/new --max-regression 5%").exits(3);
    let found = desk.run("compare h h/new --max-regression 5% --json").exits(0).json();
    let names: Vec<&Value> = found["base"].as_array().unwrap().iter().map(|run| &run["name"]).collect();
    assert_eq!(json!(names), json!(["1", "2", "3", "4"]));
    desk.run("compare h h/new")
        .says("History")
        .says("The history leaves out 2 runs")
        .says("other has another workload (output-tokens)")
        .says("torn cannot be read");
    fs::create_dir(desk.path("empty")).unwrap();
    desk.run("compare empty h/new").exits(2).says("holds no earlier run");
}

#[test]
fn a_viewer_may_compare_runs_in_the_results_folder_and_no_others() {
    let desk = Desk::new();
    nights(&desk, &[("results/old", 10.0), ("results/new", 12.0), ("outside", 10.0)]);
    let ui = Ui::start(&desk);
    let ask = |path: &str, base: &str, token: &str| {
        let body = json!({"base": [base], "runs": ["new"]}).to_string();
        ui.send(&format!("POST {path}"), &[token, "Content-Type: application/json"], &body)
    };
    for path in ["/api/compare", "/api/compare/page"] {
        assert_eq!(ask(path, "old", &bearer(&ui.view_link)).status, 200);
        assert_eq!(ask(path, "old", "X-No: token").status, 401);
        assert!(
            ask(path, "../outside", &bearer(&ui.view_link))
                .body
                .contains("is not a run in the results folder")
        );
    }
}

#[test]
fn sweeps_are_sized_side_by_side_at_prices_that_are_given_afterwards() {
    let desk = desk_with(&in_project("tests/formats/1/runs/sweep"));
    let own = desk.run("report run --json").json();
    let replicas = (1000.0 / number(&own["slo_load"]["low"])).ceil();
    let priced = "compare run run --demand 1000 --gpus 2 --cost-per-hour 6 --cost-per-hour 9";
    let found = desk.run(&format!("{priced} --json")).exits(0).json();
    let totals = ["base", "runs"].map(|side| number(&found[side][0]["sizing"]["total_cost_per_hour"]));
    assert_eq!(totals, [6.0 * replicas, 9.0 * replicas]);
    assert_eq!(number(&found["runs"][0]["sizing"]["total_gpus"]), 2.0 * replicas);
    let likely = (1000.0 / number(&own["slo_load"]["value"])).ceil();
    assert!(likely < replicas && number(&found["runs"][0]["likely_sizing"]["replicas"]) == likely);
    for export in ["", "--export markdown", "--export html"] {
        desk.run(&format!("{priced} {export}"))
            .says("Cost an hour in all")
            .says("Replicas, with no margin")
            .says("+50.0%")
            .says("ttft.p50=200ms");
    }
    desk.run(&format!("{priced} --cost-per-hour 1")).exits(2).says("3 prices for 2 servers");
}

#[test]
fn sizing_flags_are_refused_where_nothing_can_be_sized() {
    let desk = Desk::new();
    nights(&desk, &[("old", 10.0), ("new", 10.0)]);
    for flag in ["--demand", "--gpus", "--cost-per-hour"] {
        desk.run(&format!("compare old new {flag} 2")).exits(2).says(&format!("{flag} has no effect"));
    }
}

#[test]
fn a_dataset_is_the_same_work_under_another_name_and_not_with_other_prompts() {
    let desk = Desk::new();
    let files = [
        ("a", "one.txt", "red\nblue\n"),
        ("b", "two.txt", "red\r\nblue\r\n"),
        ("c", "one.txt", "red\ngrey\n"),
    ];
    for (run, file, prompts) in files {
        desk.write(file, prompts);
        desk.run(&format!("run sim --data {file} --rate inf --requests 2 --output-tokens 2 --out {run}"))
            .exits(0);
    }
    let differs =
        |run: &str| desk.run(&format!("compare a {run} --json")).json()["finding"] == "different_workloads";
    assert_eq!(["b", "c"].map(differs), [false, true]);
}
