//! `loadline predict`, the runs that check it, and `--workload-from`.

use std::fs;

use loadline_sim::engine::{Gpu, Model};
use loadline_sim::rig;
use serde::Serialize;
use serde_json::{Value, json};

use crate::support::fixture::{Fixture, SHORT, Shared};
use crate::support::mock::{Action, Mock};
use crate::support::{TestDir, number};

const SWEEP: &str = "load.kind = 'sweep'; load.steps = 0";
const SLO: &str = "slo = 'ttft.p95=500ms'";

/// Plays a plan in virtual time against `server`, and saves it as a run's folder.
fn save_run(dir: &TestDir, folder: &str, server: Model, keys: &str, class: &str) {
    fn lines(all: &[impl Serialize]) -> String {
        all.iter().map(|each| serde_json::to_string(each).unwrap() + "\n").collect()
    }
    let plan = rig::plan(keys, class);
    let run = rig::play(&plan, server);
    fs::create_dir_all(dir.path(folder)).unwrap();
    dir.write(&format!("{folder}/plan.toml"), &plan.to_toml().unwrap());
    dir.write(&format!("{folder}/events.jsonl"), &lines(&run.events));
    dir.write(&format!("{folder}/requests.jsonl"), &lines(&run.records));
}

/// Sweeps with a model: `run` of one class, `doubled` of the same with longer replies, and `mixed` of two classes.
pub static SWEEPS: Shared<()> = Shared::new(|| {
    Fixture::new(|dir| {
        let slots = rig::slots(4, 50.0, 10.0);
        save_run(dir, "run", slots, SWEEP, &format!("output_tokens = '8..120'; {SLO}"));
        save_run(dir, "doubled", slots, SWEEP, &format!("output_tokens = '16..240'; {SLO}"));
        save_run(
            dir,
            "mixed",
            slots,
            SWEEP,
            &format!("name = 'a'; output_tokens = 16; {SLO}; [[class]]; name = 'b'; output_tokens = 96"),
        );
    })
});

/// Saves the two sweeps of the guide to predictions in `folder`.
pub fn save_sweeps_of_the_guide(dir: &TestDir, folder: &str) {
    for (name, prompts, arrival) in
        [("today", "500..1500", "poisson"), ("today-check", "1000..3000", "gamma:0.5")]
    {
        let class =
            format!("input_tokens = '{prompts}'; output_tokens = '32..96'; slo = 'ttft=500ms,tpot=30ms'");
        let keys = format!("{SWEEP}; load.arrival = '{arrival}'");
        save_run(dir, &format!("{folder}/{name}"), rig::gpu(32, Gpu::LARGE), &keys, &class);
    }
}

fn predicted(dir: &TestDir, arguments: &str) -> Value {
    dir.run(&format!("predict {arguments} --json")).exits(0).json()
}

#[test]
fn the_json_has_the_figures_of_a_report_and_says_that_they_are_predicted() {
    let dir = SWEEPS.dir();
    let (prediction, report) =
        (predicted(&dir, "run --output-tokens 16..240"), dir.run("report run --json").json());
    for key in ["capacity", "slo_load"] {
        assert!(prediction[key].as_object().unwrap().keys().eq(report[key].as_object().unwrap().keys()));
        assert_eq!(prediction["measured"][key], report[key]);
    }
    assert_eq!(
        (&prediction["predicted"], &prediction["slo_load"]["basis"]),
        (&json!(true), &json!("prediction"))
    );
    assert_eq!(prediction["extrapolates"][0]["code"], "reply_lengths");
}

#[test]
fn a_prediction_that_misses_its_objectives_still_exits_with_0() {
    let dir = SWEEPS.dir();
    assert_eq!(predicted(&dir, "run --rate 50")["loads"][0]["verdict"], "fail");
    dir.run("predict run --slo ttft=1ms --demand 10").exits(0).prints("Predicted: one replica would miss");
}

#[test]
fn a_run_without_a_model_is_refused_with_status_1() {
    SHORT.dir().run("predict run").exits(1).prints("not a sweep");
}

#[test]
fn a_question_that_cannot_be_answered_is_bad_input() {
    let dir = SWEEPS.dir();
    let questions = [
        "--turns 3",
        "--concurrency 4",
        "--rate inf",
        "--slo itl=1s",
        "--slo none --demand 5",
        "--mix x=1",
        "--replicas 0",
        "--salt a",
        "--speed 2",
    ];
    for flags in questions {
        dir.run(&format!("predict run {flags}")).exits(2);
    }
}

#[test]
fn the_printed_check_is_a_command_that_runs() {
    let dir = SWEEPS.dir();
    dir.write("trace.csv", "timestamp_s,input_tokens,output_tokens\n0,10,10\n2,10,10\n");
    let questions = [
        "run --input-scale 2 --slo ttft=1s",
        "run --workload rag --arrival gamma:0.5",
        "run --replicas 3 --rate 6,9 --prefix-tokens 64",
        "run --replicas 2 --balancer least-loaded --pattern 1:2s,9:1s,0:1s",
        "run --trace trace.csv --speed 2",
        "mixed --mix b=3 --input-scale 2 --save-plan check.toml",
    ];
    for question in questions {
        let prediction = predicted(&dir, question);
        let command = prediction["check"]["command"]
            .as_str()
            .unwrap()
            .strip_prefix("loadline ")
            .unwrap()
            .replace('\'', "");
        dir.run(&format!("{command} --model m --dry-run")).exits(0);
    }
}

#[test]
fn a_saved_plan_never_replaces_a_file() {
    let dir = SWEEPS.dir();
    let before = dir.read("run/plan.toml");
    dir.run("predict run --input-scale 2 --save-plan run/plan.toml").exits(2);
    assert_eq!(dir.read("run/plan.toml"), before);
}

#[test]
fn a_comparison_sets_the_check_beside_the_prediction() {
    let dir = SWEEPS.dir();
    dir.run("compare run doubled").exits(0).prints("The prediction holds");
    let checked = &dir.run("compare run doubled --json").json()["runs"][0]["predicted"][0];
    assert_eq!(checked["predicted"]["value"], predicted(&dir, "run --output-scale 2")["slo_load"]["value"]);
}

#[test]
fn a_table_of_demand_gives_the_replicas_for_each_hour() {
    let dir = SWEEPS.dir();
    dir.write("day.csv", "Hour;Req/s\n08:00;2,5\n09:00;7\n");
    let hours = &predicted(&dir, "run --hourly-demand day.csv --cost-per-hour 3")["hours"];
    assert_eq!([&hours["each"][0]["replicas"], &hours["each"][1]["replicas"]], [1, 2]);
    assert_eq!([number(&hours["cost"]), number(&hours["cost_at_peak"])], [9.0, 12.0]);
}

/// A metrics page on which every prompt has 11 to 20 tokens, and every reply 3 to 5.
pub fn metrics_page() -> String {
    let histogram = |name: &str, below: u32, most: u32| {
        format!(
            "vllm:{name}_bucket{{le=\"{below}\"}} 0\nvllm:{name}_bucket{{le=\"{most}\"}} 7\nvllm:{name}_bucket{{le=\"+Inf\"}} 7\n"
        )
    };
    histogram("request_prompt_tokens", 10, 20) + &histogram("request_generation_tokens", 2, 5)
}

#[test]
fn a_run_takes_its_lengths_from_a_servers_metrics_and_saves_them() {
    let page = metrics_page();
    let head = format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", page.len());
    let (production, dir) =
        (Mock::start_with_metrics(move |_| vec![Action::Write(format!("{head}{page}"))]), TestDir::new());
    dir.run(&format!("run sim --rate 40 --requests 4 --workload-from {} --out run", production.url()))
        .exits(0);
    assert!(dir.read("run/plan.toml").contains("input_tokens = \"11..20:7\"\noutput_tokens = \"3..5:7\""));
    assert!(production.posts().is_empty());
}

#[test]
fn a_prediction_takes_its_lengths_from_another_run() {
    let dir = SWEEPS.dir();
    let capacity = |arguments: &str| number(&predicted(&dir, arguments)["capacity"]["rps"]);
    rig::assert_near(capacity("run --workload-from doubled"), capacity("doubled"), 0.03);
}

#[test]
fn a_page_without_histograms_is_refused_before_anything_is_sent() {
    let dir = TestDir::new();
    dir.write("metrics.txt", "llamacpp:requests_processing 0\n");
    dir.run("sweep sim --workload-from metrics.txt --out run").exits(2).prints("vllm:request_prompt_tokens");
    assert!(!dir.path("run").exists());
}
