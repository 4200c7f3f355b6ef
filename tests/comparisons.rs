//! `loadline compare`, on run folders whose latencies the test chooses.

use std::fs;

use loadline_shared::report::compare::Lineup;
use loadline_shared::report::snapshot::Snapshot;
use serde_json::{Value, json};

use crate::formats::saved_sweep;
use crate::support::fixture::{Fixture, Shared};
use crate::support::ui::{Ui, bearer};
use crate::support::{TestDir, json_lines, number, warning_codes};
use crate::wording;

static MODEL_RUN: Shared<()> = Shared::new(|| {
    Fixture::new(|dir| {
        dir.run("run sim --concurrency 2,4 --requests 20 --output-tokens 4 --out model").exits(0);
    })
});

/// A directory with a run for each name and TPOT in milliseconds. Each run is dated a day after the one before.
pub fn nightly_runs(runs: &[(&str, f64)]) -> TestDir {
    let dir = MODEL_RUN.dir();
    let lines = |file: &str, edit: &dyn Fn(&mut Value)| {
        let edited = json_lines(&dir.read(&format!("model/{file}"))).into_iter().map(|mut line| {
            edit(&mut line);
            format!("{line}\n")
        });
        edited.collect::<String>()
    };
    for (&(name, tpot), day) in runs.iter().zip(1..) {
        let date = |event: &mut Value| {
            event.get_mut("unix_ms").into_iter().for_each(|date| *date = json!(day as f64 * 864e5))
        };
        dir.write(
            &format!("{name}/plan.toml"),
            &format!("labels.build = '<b id=hit>{day}'\n{}", dir.read("model/plan.toml")),
        );
        dir.write(&format!("{name}/events.jsonl"), &lines("events.jsonl", &date));
        dir.write(
            &format!("{name}/requests.jsonl"),
            &lines("requests.jsonl", &|record| record["tpot_ms"] = json!(tpot)),
        );
    }
    dir
}

/// The TPOT of `same` is 2% above that of `old`, and the TPOT of `slow` is 20% above.
const THREE_RUNS: [(&str, f64); 3] = [("old", 10.0), ("same", 10.2), ("slow", 12.0)];

#[test]
fn a_change_within_the_gate_exits_0() {
    let dir = nightly_runs(&THREE_RUNS);
    dir.run("compare old same --max-regression 5%")
        .exits(0)
        .prints(wording::NO_REGRESSION)
        .prints(wording::LABELS_DIFFER);
}

#[test]
fn a_regression_exits_0_without_a_gate() {
    let dir = nightly_runs(&THREE_RUNS);
    dir.run("compare old slow").exits(0).prints("+20.0%");
}

#[test]
fn a_regression_that_the_gate_does_not_cover_exits_0() {
    let dir = nightly_runs(&THREE_RUNS);
    dir.run("compare old slow --max-regression 25%").exits(0);
    dir.run("compare old slow --max-regression 5% --gate ttft,e2el.p95").exits(0);
}

#[test]
fn a_gated_regression_exits_3_in_every_format() {
    let dir = nightly_runs(&THREE_RUNS);
    let gate = |rest: &str| dir.run(&format!("compare old same slow --max-regression 5% {rest}")).exits(3);
    gate("").prints(wording::REGRESSION);
    assert_eq!(gate("--json").json()["finding"], "regression");
    for (format, start) in [("markdown", wording::COMPARISON_TITLE), ("HTML", "<!doctype html>")] {
        let text = gate(&format!("--export {format}")).stdout;
        assert!(
            text.starts_with(start)
                && !text.contains("<b id=hit>")
                && !text.contains(dir.path("").to_str().unwrap())
        );
    }
}

#[test]
fn different_workloads_are_shown_but_not_gated() {
    let dir = nightly_runs(&[("old", 10.0), ("new", 10.0)]);
    dir.write(
        "new/plan.toml",
        &dir.read("new/plan.toml").replace("input_tokens = \"256\"", "input_tokens = \"512\""),
    );
    assert!(dir.run("compare old new").exits(0).stdout.starts_with(wording::INPUT_LENGTHS_DIFFER));
    dir.run("compare old new --max-regression 5%").exits(2).prints(wording::CANNOT_BE_GATED);
}

#[test]
fn a_gate_on_a_figure_that_the_base_lacks_cannot_decide() {
    let dir = nightly_runs(&THREE_RUNS);
    dir.run("compare old old --max-regression 5% --gate capacity")
        .exits(1)
        .prints(wording::NO_CAPACITY_IN_BASE);
}

#[test]
fn an_unknown_gate_is_refused() {
    let dir = nightly_runs(&THREE_RUNS);
    dir.run("compare old old --max-regression 5% --gate speed").exits(2).prints(wording::USE_ONE_OF);
}

#[test]
fn a_missing_run_is_refused() {
    let dir = nightly_runs(&THREE_RUNS);
    dir.run("compare old none").exits(2).prints(wording::NOT_A_RUN);
}

/// A history in `h`: four good runs, one of another workload, a damaged one, then `new`, and a later one.
fn history() -> TestDir {
    let earlier =
        [("h/1", 9.0), ("h/2", 11.0), ("h/3", 10.5), ("h/deep/4", 9.5), ("h/other", 1.0), ("h/torn", 1.0)];
    let dir = nightly_runs(&[&earlier[..], &[("h/new", 11.0), ("h/later", 1.0)]].concat());
    dir.write(
        "h/other/plan.toml",
        &dir.read("h/other/plan.toml").replace("output_tokens = \"4\"", "output_tokens = \"5\""),
    );
    dir.write("h/torn/requests.jsonl", "{\n");
    dir
}

#[test]
fn a_history_is_the_earlier_runs_of_the_same_workload() {
    let dir = history();
    dir.run("compare h/deep/4 h/new --max-regression 5%").exits(3);
    let comparison = dir.run("compare h h/new --max-regression 5% --json").exits(0).json();
    let names: Vec<&Value> = comparison["base"].as_array().unwrap().iter().map(|run| &run["name"]).collect();
    assert_eq!(json!(names), json!(["1", "2", "3", "4"]));
}

#[test]
fn a_history_says_which_runs_it_leaves_out() {
    let dir = history();
    dir.run("compare h h/new")
        .prints(wording::HISTORY)
        .prints(wording::HISTORY_LEAVES_OUT)
        .prints(wording::HISTORY_OTHER_WORKLOAD)
        .prints(wording::HISTORY_UNREADABLE);
}

#[test]
fn an_empty_history_is_refused() {
    let dir = history();
    fs::create_dir(dir.path("empty")).unwrap();
    dir.run("compare empty h/new").exits(2).prints(wording::HISTORY_EMPTY);
}

#[test]
fn a_viewer_may_compare_runs_in_the_results_folder_and_no_others() {
    let dir = nightly_runs(&[("results/old", 10.0), ("results/new", 12.0), ("outside", 10.0)]);
    let ui = Ui::start(&dir);
    let ask = |path: &str, base: &str, token: &str| {
        let body = json!({"base": [base], "runs": ["new"]}).to_string();
        ui.send(&format!("POST {path}"), &[token, "Content-Type: application/json"], &body)
    };
    for path in ["/api/compare", "/api/compare/page"] {
        assert_eq!(ask(path, "old", &bearer(&ui.view_link)).status, 200);
        assert_eq!(ask(path, "old", "X-No: token").status, 401);
        assert!(ask(path, "../outside", &bearer(&ui.view_link)).body.contains(wording::OUTSIDE_RESULTS));
    }
}

const PRICED: &str = "compare run run --demand 1000 --gpus 2 --cost-per-hour 6 --cost-per-hour 9";

#[test]
fn sweeps_are_sized_at_the_low_end_of_their_slo_load() {
    let dir = saved_sweep();
    let replicas = (1000.0 / number(&dir.run("report run --json").json()["slo_load"]["low"])).ceil();
    let comparison = dir.run(&format!("{PRICED} --json")).exits(0).json();
    let totals = ["base", "runs"].map(|side| number(&comparison[side][0]["sizing"]["total_cost_per_hour"]));
    assert_eq!(totals, [6.0 * replicas, 9.0 * replicas]);
    assert_eq!(number(&comparison["runs"][0]["sizing"]["total_gpus"]), 2.0 * replicas);
}

#[test]
fn the_likely_sizing_has_no_margin() {
    let dir = saved_sweep();
    let slo_load = dir.run("report run --json").json()["slo_load"].take();
    let [likely, with_margin] = ["value", "low"].map(|key| (1000.0 / number(&slo_load[key])).ceil());
    let comparison = dir.run(&format!("{PRICED} --json")).exits(0).json();
    assert!(likely < with_margin);
    assert_eq!(number(&comparison["runs"][0]["likely_sizing"]["replicas"]), likely);
}

#[test]
fn costs_are_compared_in_every_format() {
    let dir = saved_sweep();
    for export in ["", "--export markdown", "--export html"] {
        dir.run(&format!("{PRICED} {export}"))
            .prints(wording::TOTAL_COST)
            .prints(wording::REPLICAS_WITHOUT_MARGIN)
            .prints("+50.0%")
            .prints("200 ms");
    }
}

#[test]
fn a_report_keeps_the_currency_beside_a_price_that_stays_a_number() {
    let dir = saved_sweep();
    let report = dir.run("report run --cost-per-hour €3 --json").exits(0).json();
    assert_eq!(
        report["meta"]["cost"],
        json!({"gpus": 1, "cost_per_hour": 3.0, "currency": "€", "demand": 50.0, "spare": null, "price": null})
    );
    for export in ["", "--export markdown", "--export html"] {
        dir.run(&format!("report run --cost-per-hour €3 {export}")).prints("€45.00");
    }
}

#[test]
fn a_price_without_a_currency_is_compared_with_one_in_any() {
    let dir = saved_sweep();
    let comparison = dir.run("compare run run --cost-per-hour 6 --cost-per-hour €9 --json").exits(0).json();
    let cost = comparison["figures"].as_array().unwrap().iter().find(|row| row["figure"] == "cost").unwrap();
    assert_eq!(cost["currency"], "€");
    assert!((number(&cost["runs"][0]["difference"]) - 0.5).abs() < 1e-9);
}

const IN_TWO_CURRENCIES: &str = "compare run run --cost-per-hour $6 --cost-per-hour €9";

#[test]
fn costs_in_different_currencies_are_shown_and_not_compared() {
    let dir = saved_sweep();
    let comparison = dir.run(&format!("{IN_TWO_CURRENCIES} --json")).exits(0).json();
    assert!(comparison["figures"].as_array().unwrap().iter().all(|row| row["figure"] != "cost"));
    assert!(warning_codes(&comparison).contains(&"other_currency"));
    dir.run(IN_TWO_CURRENCIES).prints("$90.00").prints("€135");
}

#[test]
fn a_gate_on_costs_in_different_currencies_cannot_decide() {
    let gate = format!("{IN_TWO_CURRENCIES} --max-regression 5% --gate cost");
    saved_sweep().run(&gate).exits(1).prints(wording::OTHER_CURRENCY);
}

#[test]
fn a_saved_comparison_holds_no_header_value_and_no_path() {
    let dir = saved_sweep();
    dir.write("hush/run/plan.toml", &(dir.read("run/plan.toml") + "[target.headers]\nX-Team = 'hush'"));
    for file in ["events.jsonl", "requests.jsonl"] {
        dir.write(&format!("hush/run/{file}"), &dir.read(&format!("run/{file}")));
    }
    fs::rename(dir.path("run"), dir.path("old")).unwrap();
    let page = dir.run("compare old hush/run --export html").exits(0).stdout;
    let part = |id: &str| page.split_once(&format!("id=\"{id}\">")).unwrap().1.split_once('<').unwrap().0;
    let snapshots: Vec<Snapshot> = part("runs").lines().map(|run| Snapshot::unpack(run).unwrap()).collect();
    let data = format!("{snapshots:?} {:?}", Lineup::unpack(part("comparison")).unwrap());
    assert!(snapshots.len() == 2 && data.contains("X-Team") && !data.contains("hush"));
}

#[test]
fn more_prices_than_servers_are_refused() {
    saved_sweep().run(&format!("{PRICED} --cost-per-hour 1")).exits(2).prints(wording::TOO_MANY_PRICES);
}

#[test]
fn sizing_flags_are_refused_where_nothing_can_be_sized() {
    let dir = nightly_runs(&[("old", 10.0), ("new", 10.0)]);
    for flag in ["--demand", "--gpus", "--cost-per-hour"] {
        dir.run(&format!("compare old new {flag} 2")).exits(2).prints(&wording::no_effect(flag));
    }
}

#[test]
fn a_dataset_is_the_same_work_under_another_name_and_not_with_other_prompts() {
    let dir = TestDir::new();
    let files = [
        ("a", "one.txt", "red\nblue\n"),
        ("b", "two.txt", "red\r\nblue\r\n"),
        ("c", "one.txt", "red\ngrey\n"),
    ];
    for (run, file, prompts) in files {
        dir.write(file, prompts);
        dir.run(&format!("run sim --data {file} --rate inf --requests 2 --output-tokens 2 --out {run}"))
            .exits(0);
    }
    let differs =
        |run: &str| dir.run(&format!("compare a {run} --json")).json()["finding"] == "different_workloads";
    assert_eq!(["b", "c"].map(differs), [false, true]);
}
