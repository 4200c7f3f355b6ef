//! `loadline tune`: whole tunes, the life of their servers, and their folders.

use std::fs;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use walkdir::WalkDir;

use crate::support::ui::{Ui, bearer};
use crate::support::{Outcome, Process, TestDir, finish, free_port, number, sim, wait_for};

const LOADLINE: &str = env!("CARGO_BIN_EXE_loadline");
/// The flags of the shortest sweeps that give an SLO load.
const BRIEF: &str =
    "--effort quick --steps 1 --duration 1s --skip-other-lengths --output-tokens 4 --slo ttft.p90=300ms";

/// A server that never answers. It leaves a daemon that has its own session, and writes the ids of both processes.
const HANGING: &str = r#"
if command -v setsid >/dev/null; then setsid sleep 300 & else sleep 300 & fi
echo $$ $! >pids.part && mv pids.part pids
exec sleep 300"#;

/// A tune with this `serve` command, and with further `flags`.
fn tune(dir: &TestDir, serve: &str, flags: &str) -> Command {
    let mut command = dir.command(&format!("tune {flags}"));
    command.args(["--serve", serve]);
    command
}

/// A tune of the shell `script`, which gets the port and the value of `x`.
fn tune_script(dir: &TestDir, script: &str, flags: &str) -> Command {
    dir.write("serve.sh", script);
    tune(dir, "sh serve.sh {port} {x}", &format!("--out tune {flags}"))
}

fn start(command: &mut Command) -> Process {
    Process(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
}

/// Whether any process whose id is in the file `pids` still exists.
fn has_survivor(dir: &TestDir) -> bool {
    let exists =
        |id: &str| Command::new("kill").args(["-0", id]).stderr(Stdio::null()).status().unwrap().success();
    dir.read("pids").split_whitespace().any(exists)
}

fn statuses(result: &Value) -> Vec<&str> {
    result["candidates"].as_array().unwrap().iter().map(|each| each["status"].as_str().unwrap()).collect()
}

/// A directory with a tune of llama-server's `--parallel`, in `results/tune`.
pub fn saved_tune() -> TestDir {
    let (dir, source) = (TestDir::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/data/llama-tune"));
    for file in WalkDir::new(source).into_iter().map(Result::unwrap).filter(|file| file.path().is_file()) {
        let name = file.path().strip_prefix(source).unwrap().display();
        dir.write(&format!("results/tune/{name}"), &fs::read_to_string(file.path()).unwrap());
    }
    dir
}

#[test]
fn a_killed_tune_is_resumed_and_finds_the_best_candidate() {
    let dir = TestDir::new();
    let script =
        format!("echo $2 >>starts; echo $$ >>pids; exec '{LOADLINE}' sim --port $1 --slots $2 --ttft-ms 60");
    let flags = format!("--vary x=oops,4,1 {BRIEF} --json");
    let mut first = start(&mut tune_script(&dir, &script, &flags));
    wait_for(60, || dir.path("tune/02-x=4/events.jsonl").exists());
    first.signal("-KILL");
    first.status_within(10);

    let result = finish(&mut tune_script(&dir, &script, &flags)).exits(0).prints("Expected time").json();
    assert_eq!((&result["best"], statuses(&result)), (&json!({"x": "4"}), vec!["failed", "best", "worse"]));
    assert!(result["candidates"][0]["log"].as_str().unwrap().contains("--slots"));
    assert!(dir.read("starts").starts_with("oops\n4\n4\n1\n") && !has_survivor(&dir));
    let run = dir.run(&format!("report {} --json", result["candidates"][1]["run"].as_str().unwrap())).json();
    assert_eq!(run["meta"]["labels"], json!({"x": "4"}));

    let starts = dir.read("starts");
    assert_eq!(finish(&mut tune_script(&dir, &script, &flags)).exits(0).json(), result);
    finish(&mut tune_script(&dir, &script, &format!("{flags} --seed 1"))).exits(2).prints("other settings");
    assert_eq!(dir.read("starts"), starts);
}

#[test]
#[cfg(target_os = "linux")]
fn no_process_outlives_an_interrupt_or_a_kill() {
    for (signal, status) in [("-INT", Some(130)), ("-TERM", Some(130)), ("-KILL", None)] {
        let dir = TestDir::new();
        let mut tune = start(&mut tune_script(&dir, HANGING, "--vary x=1"));
        wait_for(60, || dir.path("pids").exists());
        finish(&mut tune_script(&dir, HANGING, "--vary x=1")).exits(2).prints("another process");
        tune.signal(signal);
        assert_eq!(tune.status_within(30), status);
        wait_for(if status.is_some() { 1 } else { 30 }, || !has_survivor(&dir));
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_server_that_never_answers_fails_and_is_stopped() {
    let dir = TestDir::new();
    let result = finish(&mut tune_script(&dir, HANGING, "--vary x=1 --wait 1s --json")).exits(1).json();
    assert_eq!((&result["best"], statuses(&result)), (&Value::Null, vec!["failed"]));
    assert!(!has_survivor(&dir));
}

#[test]
fn a_program_that_cannot_be_run_fails_each_candidate() {
    let outcome = finish(&mut tune(&TestDir::new(), "./no-such-{x} {port}", "--vary x=a,b --json")).exits(1);
    assert!(outcome.json()["candidates"][1]["error"].as_str().unwrap().contains("no-such-b"));
}

#[test]
fn a_command_that_returns_at_once_is_stopped_by_its_stop_command_even_after_a_kill() {
    let dir = TestDir::new();
    let mut tune =
        start(tune_script(&dir, "touch started", "--vary x=a").args(["--stop", "touch stopped-{x}"]));
    wait_for(60, || dir.path("started").exists());
    assert!(!dir.path("stopped-a").exists());
    tune.signal("-KILL");
    tune.status_within(10);
    wait_for(30, || dir.path("stopped-a").exists());
}

#[test]
fn a_server_that_answers_before_it_is_started_is_not_measured() {
    let (dir, (_sim, url)) = (TestDir::new(), sim(""));
    let mut command = tune(&dir, "touch {x}", &format!("--vary x=started --url {url} --max-time 5s"));
    finish(&mut command).exits(1).prints("already answers");
    assert!(!dir.path("started").exists());
}

#[test]
fn a_value_reaches_the_server_as_text_and_keys_reach_no_file() {
    let dir = TestDir::new();
    dir.write("serve.sh", r#"printf '%s\n' "$@" "$VALUE" "$HF_TOKEN" "$LOADLINE_API_KEY"; exit 3"#);
    let mut command =
        tune(&dir, "VALUE={x} sh serve.sh {port} {x} --api-key opensesame", "--out tune --json");
    command.args(["--vary", "x=a b; touch $(echo pwned)"]);
    let outcome =
        finish(command.env("HF_TOKEN", "from-the-environment").env("LOADLINE_API_KEY", "loadlines-own-key"));
    let Outcome { stdout, stderr, .. } = outcome.clone().exits(1);
    let log = outcome.json()["candidates"][0]["log"].as_str().unwrap().to_owned();
    assert_eq!(log.lines().filter(|line| *line == "a b; touch $(echo pwned)").count(), 2, "{log}");
    let files = WalkDir::new(dir.path("tune"))
        .into_iter()
        .filter_map(|file| fs::read_to_string(file.unwrap().path()).ok());
    for text in files.chain([stdout, stderr]) {
        assert!(
            ["opensesame", "from-the-environment", "loadlines-own-key"].iter().all(|key| !text.contains(key))
        );
    }
    assert!(!dir.path("pwned").exists());
}

#[test]
fn a_plan_starts_a_program_only_if_that_is_allowed() {
    let dir = TestDir::new();
    dir.write(
        "plan.toml",
        "[tune]\nserve = 'touch {x} {port}'\nstop = 'true'\ncandidates = [{ x = 'started' }]",
    );
    dir.run("tune --plan plan.toml").exits(2).prints("--allow-plan-commands");
    finish(&mut tune(&dir, "touch {x} {port}", "--plan plan.toml")).exits(2);
    dir.run("sweep sim --plan plan.toml").exits(2).prints("loadline tune");
    dir.run("tune --plan plan.toml --dry-run").exits(0).prints("touch started 8000");
    assert!(!dir.path("started").exists());
    dir.run("tune --plan plan.toml --allow-plan-commands --wait 1s").exits(1);
    assert!(dir.path("started").exists());
}

#[test]
fn a_saved_tune_is_ranked_anew_by_other_objectives() {
    let dir = saved_tune();
    let best_load = |flags: &str| {
        let result = dir.run(&format!("report results/tune --json {flags}")).exits(0).json();
        let candidates = result["candidates"].as_array().unwrap();
        number(&candidates.iter().find(|each| each["status"] == "best").unwrap()["slo_load"]["value"])
    };
    assert!(best_load("--slo ttft.p50=1m") > best_load(""));
    assert_eq!(dir.run("report results/tune --slo ttft=1ms --json").exits(3).json()["best"], Value::Null);
}

#[test]
fn a_comparison_of_sweeps_recommends_the_best_for_its_price() {
    let dir = crate::formats::saved_sweep();
    let compare = "compare run run --cost-per-hour 4 --cost-per-hour 1";
    let ranking = dir.run(&format!("{compare} --json")).exits(0).json()["ranking"].clone();
    assert_eq!((&ranking["basis"], &ranking["standings"][0]["index"]), (&json!("cost_per_hour"), &json!(1)));
    dir.run(compare).exits(0).prints("Use run (1): ");
}

#[test]
fn the_app_tunes_only_with_its_own_command() {
    let dir = TestDir::new();
    let plan = format!("[tune]\nserve = 'touch pwned {{port}}'\nurl = '127.0.0.1:{}'", free_port());
    let body = json!({"plan": plan, "tune": {"vary": "x=started"}}).to_string();
    let start = |ui: &Ui| ui.send("POST /api/tunes", &[&bearer(&ui.link)], &body);
    assert_eq!(start(&Ui::start(&dir)).status, 422);
    finish(dir.command("ui").args(["--serve", "{x} {port}"])).exits(2);

    let ui = Ui::spawn(dir.command("ui --no-open --port 0").args([
        "--serve",
        "touch {x} {port}",
        "--stop",
        "true",
    ]));
    let name = start(&ui).json().as_str().unwrap().to_owned();
    wait_for(60, || dir.path("started").exists());
    assert_eq!(
        (start(&ui).status, &ui.request("GET /api/tunes").json()[0]["state"]),
        (409, &json!("running"))
    );
    ui.request(&format!("POST /api/tunes/{name}/stop")).json();
    wait_for(60, || ui.request(&format!("GET /api/tunes/{name}")).json()["tune"]["ending"] == "interrupted");
    assert!(!dir.path("pwned").exists());
}
