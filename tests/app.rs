//! The app's server, without a browser.

use std::fs;
use std::net::TcpListener;
use std::process::{Command, Stdio};

use loadline_shared::plan::settings::{Control, Group, fields};
use loadline_shared::plan::{Mode, Plan, PlanFile};
use loadline_view::form::{self, Form};
use serde_json::{Value, json};

use crate::support::fixture::dir_with_short_runs;
use crate::support::mock::{Action, Mock, json_reply, stream};
use crate::support::ui::{LONG_PLAN, Ui, next_message, token};
use crate::support::{Process, TestDir, finish, free_port, wait_for};
use crate::wording;

#[test]
fn a_taken_default_port_is_replaced() {
    let dir = TestDir::new();
    let (first, second) =
        (Ui::spawn(&mut dir.command("--no-open")), Ui::spawn(&mut dir.command("--no-open")));
    assert!(first.port != second.port && second.link.starts_with("http://127.0.0.1:"));
    assert_eq!(second.request("GET /api/runs").json(), json!([]));
}

#[test]
fn a_taken_chosen_port_is_an_error() {
    let dir = TestDir::new();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    dir.run(&format!("ui --no-open --port {}", taken.local_addr().unwrap().port()))
        .exits(2)
        .prints(wording::PORT_TAKEN);
}

#[test]
fn a_headless_run_is_listed_followed_and_stopped() {
    let dir = TestDir::new();
    let ui = Ui::start(&dir);
    let mut run = dir.start("run sim --concurrency 2 --duration 3m --label tp=4 --out results/night/one");
    wait_for(60, || ui.state_of("night/one") == "running");
    assert_eq!(ui.request("GET /api/runs/night%2Fone").json(), Value::Null);
    assert_eq!(ui.post("/api/runs", LONG_PLAN, json!("none")).status, 409);

    // However late a viewer connects, it gets every second of the run once, starting with the first.
    let mut sockets = [3, 5].map(|wanted| {
        let (_, mut socket) = ui.socket("night%2Fone", token(&ui.view_link), &[]);
        let updates = std::iter::from_fn(|| next_message(&mut socket));
        let seconds: Vec<Value> =
            updates.flat_map(|update| update["live"][1].as_array().unwrap().clone()).take(wanted).collect();
        assert!(seconds.iter().map(|second| second["nth"].as_u64().unwrap()).eq(0..wanted as u64));
        socket
    });
    ui.request("POST /api/runs/night%2Fone/stop").json();
    assert_eq!(run.0.wait().unwrap().code(), Some(130));
    for socket in &mut sockets {
        assert_eq!(std::iter::from_fn(|| next_message(socket)).last().unwrap(), "over");
    }
    let listed = ui.request("GET /api/runs").json();
    assert!(listed[0]["labels"] == json!(["tp=4"]) && listed[0]["state"]["over"][0] == "interrupted");
    assert!(
        ui.request("GET /api/runs/night%2Fone").json().is_string()
            && !dir.path("results/night/one/stop").exists()
    );
}

#[test]
fn a_killed_run_is_listed_as_interrupted_and_can_be_deleted() {
    let dir = dir_with_short_runs(&["results/killed"]);
    let events = dir.read("results/killed/events.jsonl").replace("\"unix_ms\":1", "\"unix_ms\":");
    let events: Vec<&str> = events.lines().filter(|line| !line.contains("\"end\"")).collect();
    dir.write("results/killed/events.jsonl", &events.join("\n"));
    let ui = Ui::start(&dir);
    assert_eq!(ui.state_of("killed")["over"][0], "interrupted");
    ui.request("DELETE /api/runs/killed").json();
    assert_eq!(ui.request("GET /api/runs").json(), json!([]));
    assert!(!dir.path("results/killed").exists());
}

fn with_a_damaged_run() -> (TestDir, Ui) {
    let dir = dir_with_short_runs(&["results/damaged"]);
    dir.write("results/damaged/plan.toml", "nonsense");
    let ui = Ui::start(&dir);
    (dir, ui)
}

#[test]
fn a_damaged_run_is_listed_with_the_place_of_the_damage() {
    let (_dir, ui) = with_a_damaged_run();
    assert!(ui.state_of("damaged")["unreadable"]["cause"].as_str().unwrap().contains("plan.toml: line 1"));
}

#[test]
fn deleting_a_run_spares_other_files_in_its_folder() {
    let (dir, ui) = with_a_damaged_run();
    dir.write("results/damaged/notes.txt", "mine");
    ui.request("DELETE /api/runs/damaged").json();
    assert_eq!(ui.request("GET /api/runs").json(), json!([]));
    assert_eq!(dir.read("results/damaged/notes.txt"), "mine");
}

#[test]
fn a_viewer_is_told_why_a_run_cannot_be_followed() {
    let dir = dir_with_short_runs(&["results/run"]);
    fs::write(dir.path("results/run/requests.jsonl"), "nonsense\n").unwrap();
    let ui = Ui::start(&dir);
    let update = next_message(&mut ui.socket("run", token(&ui.view_link), &[]).1).unwrap();
    assert!(update["unreadable"]["cause"].as_str().unwrap().contains("requests.jsonl, line 1"));
}

#[cfg(unix)]
#[test]
fn ending_the_app_ends_its_run_in_good_order() {
    let dir = TestDir::new();
    let mut ui = Ui::start(&dir);
    let name = ui.post("/api/runs", LONG_PLAN, json!("none")).json().as_str().unwrap().to_owned();
    wait_for(60, || !dir.read(&format!("results/{name}/requests.jsonl")).is_empty());
    assert!(Command::new("kill").arg(ui.process.0.id().to_string()).status().unwrap().success());
    assert_eq!(ui.process.0.wait().unwrap().code(), Some(130));
    assert!(dir.read(&format!("results/{name}/report.json")).contains(wording::INTERRUPTED));
}

#[test]
fn a_start_that_waits_for_its_server_can_be_cancelled() {
    let (dir, mock) = (TestDir::new(), Mock::start(|_| vec![Action::Wait(120_000)]));
    let (ui, plan) =
        (Ui::start(&dir), format!("target = {{ url = '{}', model = 'm' }}\nload.rate = 1", mock.url()));
    std::thread::scope(|scope| {
        let start = scope.spawn(|| ui.post("/api/runs", &plan, json!("none")));
        wait_for(60, || !mock.requests().is_empty());
        ui.request("DELETE /api/starting").json();
        assert!(start.join().unwrap().body.contains("cancelled"));
    });
    assert_eq!(ui.post("/api/runs", LONG_PLAN, json!("none")).status, 200);
}

/// Starts a command that waits for a server which is still loading, and returns its entry in the app's list.
fn wait_in_a_terminal(ui: &Ui, command: &mut Command) -> (Process, Value) {
    let process = Process(command.stderr(Stdio::null()).spawn().unwrap());
    let listed = || ui.request("GET /api/starting").json()[0].clone();
    wait_for(60, || listed().is_object());
    (process, listed())
}

fn loading_server() -> Mock {
    Mock::start(|_| json_reply(503, &json!({})))
}

#[test]
fn a_waiting_start_of_any_kind_is_cancelled_and_leaves_no_folder() {
    let (dir, server) = (TestDir::new(), loading_server());
    let ui = Ui::start(&dir);
    for verb in ["sweep", "batch", "run --rate 1 --out results/a/b/c/d"] {
        let (mut run, start) =
            wait_in_a_terminal(&ui, &mut dir.command(&format!("{verb} {} --wait 5m", server.url())));
        let cancel = format!("DELETE /api/starting/{}", start["id"].as_str().unwrap());
        ui.request(&cancel).json();
        assert_eq!(run.status_within(60), Some(130));
        assert!(ui.request(&cancel).status == 404 && !dir.path("results").exists(), "{verb}");
    }
}

#[test]
fn a_waiting_start_blocks_other_runs_until_its_process_is_killed() {
    let (dir, server) = (TestDir::new(), loading_server());
    let ui = Ui::start(&dir);
    let (run, _) = wait_in_a_terminal(&ui, &mut dir.command(&format!("sweep {} --wait 5m", server.url())));
    assert_eq!(ui.post("/api/runs", LONG_PLAN, json!("none")).status, 409);
    drop(run);
    assert_eq!(ui.request("GET /api/starting").json(), json!([]));
    assert_eq!(ui.post("/api/runs", LONG_PLAN, json!("none")).status, 200);
}

#[test]
fn a_start_that_was_killed_leaves_its_out_folder_free() {
    let (dir, server) = (TestDir::new(), loading_server());
    let command = format!("sweep {} --wait 5m --out results/one", server.url());
    drop(wait_in_a_terminal(&Ui::start(&dir), &mut dir.command(&command)));
    dir.run("run sim --concurrency 1 --requests 1 --out results/one").exits(0);
}

#[test]
fn a_waiting_start_is_listed_without_its_secrets() {
    let (dir, server) = (TestDir::new(), loading_server());
    let url = format!("http://me:PRIVATE@{}/v1?key=PRIVATE", server.url());
    let flags = "--wait 5m --header X-Api-Key:PRIVATE --model m-PRIVATE-key-1 --label key=PRIVATE-key-1";
    let mut command = dir.command(&format!("sweep {url} {flags}"));
    let (_run, start) =
        wait_in_a_terminal(&Ui::start(&dir), command.env("LOADLINE_API_KEY", "PRIVATE-key-1"));
    assert!(start["title"].as_str().unwrap().contains(&server.url()) && start["wait"] == "5m");
    assert!(!start.to_string().contains("PRIVATE"), "{start}");
}

/// A server with the models `a` and `b`, whose key is `right`.
fn server_with_a_key() -> Mock {
    Mock::start(|request| match (request.head.contains("Bearer right"), request.head.starts_with("GET")) {
        (false, _) => json_reply(401, &json!({"error": "no key"})),
        (true, true) => json_reply(200, &json!({"data": [{"id": "a"}, {"id": "b"}]})),
        (true, false) => stream(&[0, 0]),
    })
}

/// What the app finds when it checks the server at `url`, with further keys in the plan's `[target]`.
fn check(url: &str, target_keys: &str, key: &str) -> Value {
    let dir = TestDir::new();
    let plan = format!("load.rate = 1\n[target]\nurl = '{url}'\n{target_keys}");
    Ui::start(&dir).post("/api/check", &plan, json!({"typed": key})).json()
}

#[test]
fn a_check_says_when_a_key_is_needed() {
    assert_eq!(check(&server_with_a_key().url(), "", "wrong")["wants_key"], true);
}

#[test]
fn a_check_lists_several_models_and_tries_none() {
    let result = check(&server_with_a_key().url(), "", "right");
    assert_eq!(result["models"], json!(["a", "b"]));
    assert!(result["trial"].is_null() && result["problem"].is_null());
}

#[test]
fn a_check_sends_a_short_trial_to_the_chosen_model() {
    let mock = server_with_a_key();
    assert!(check(&mock.url(), "model = 'b'", "right")["trial"].is_object());
    assert_eq!(mock.posts().last().unwrap().body["max_tokens"], 16);
}

#[test]
fn a_check_says_when_the_server_is_down() {
    let result = check(&format!("127.0.0.1:{}", free_port()), "", "");
    assert_eq!(result["wants_key"], false);
    assert!(result["problem"]["cause"].as_str().unwrap().contains(wording::CANNOT_CONNECT));
}

#[test]
fn every_flag_about_a_run_has_a_field() {
    let dir = TestDir::new();
    let help =
        dir.run("sweep --help").stdout + &dir.run("run --help").stdout + &dir.run("batch --help").stdout;
    let mut flags: Vec<&str> =
        help.lines().filter_map(|line| line.strip_prefix("      --")?.split(' ').next()).collect();
    // These flags are about the command and not about the run. The form has no `workload`, since it fills in a
    // preset's lengths. It fills in those of a metrics page too.
    flags.retain(|flag| {
        !["plan", "api-key-env", "out", "json", "dry-run", "all-steps", "workload", "workload-from", "python"]
            .contains(flag)
    });
    flags.extend(["target", "other-replicas", "engine"]);
    let sorted =
        |names: Vec<&str>| names.into_iter().map(String::from).collect::<std::collections::BTreeSet<_>>();
    let fields = fields().filter(|field| field.group != Group::Class);
    assert_eq!(sorted(flags), sorted(fields.map(|field| field.name).collect()));
}

#[cfg(unix)]
#[test]
fn the_forms_command_runs_the_forms_plan_in_a_real_shell() {
    let mock = Mock::start(|_| stream(&[0]));
    let url = format!("{}/v1?a=1&b=2", mock.url());
    let values = [
        ("target", &*url),
        ("model", "-$(touch x) `touch x` 'a' \"b\" ; *"),
        ("input-tokens", "9~2"),
        ("output-tokens", "2..3"),
        ("rate", "50,60"),
        ("concurrency", "2"),
        ("steps", "1"),
        ("effort", "thorough"),
        ("slo", "e2el.p97.5=1m,ttft=9s,errors=5%"),
        ("budget", "auth=1ms,queue=2s"),
        ("budget-note", "queue=It's $(ours)|Shed; > x\ntpot=||All"),
        ("retries", "2"),
        ("backoff", "1s"),
        ("record-header", "x-a,x-b"),
        ("api", "chat"),
        ("wait", "5s"),
        ("timeout", "90s"),
        ("header", "X-A: {request} $HOME\nX-B: c"),
        ("turns", "1..3"),
        ("think", "1ms..2ms"),
        ("prefix-tokens", "8"),
        ("prefixes", "2"),
        ("images", "1"),
        ("image-size", "16x8"),
        ("seed", "4"),
        ("salt", "~/#!"),
        ("extra-body", r#"{"stop": ["\n", "it's"], "ignore_eos": null}"#),
        ("requests", "1"),
        ("warmup", "0s"),
        ("threads", "1"),
        ("peak", "ramp"),
        ("doubling", "3s"),
        ("shortfall", "30%"),
        ("max-time", "1m"),
        ("max-rate", "99"),
        ("max-concurrency", "9"),
        ("max-requests", "2"),
        ("max-total-tokens", "9999"),
        ("max-errors", "0"),
        ("join-timeout", "9s"),
        ("label", "-a=b=c\nd=é >x"),
    ];
    let mut form = Form::default();
    values.into_iter().for_each(|(name, value)| form.set(name, value));
    fields()
        .filter(|field| {
            field.control == Control::Switch
                && !["http2", "insecure", "no-stream-options", "no-cache-marks", "use-texts"]
                    .contains(&field.name)
        })
        .for_each(|field| form.set(field.name, "on"));
    for mode in [Mode::Sweep, Mode::Rate, Mode::Concurrency] {
        form.mode = mode;
        form.set("arrival", if mode == Mode::Concurrency { "" } else { "gamma:2" });
        let (dir, plan) = (TestDir::new(), form.plan().unwrap());
        let command = form::command(&plan).replacen("loadline", "\"$0\"", 1) + " --out run";
        let job = format!(
            "RANK=0 WORLD_SIZE=1 MASTER_ADDR=127.0.0.1 MASTER_PORT={} LOADLINE_CLUSTER_SECRET=s",
            free_port()
        );
        let outcome = finish(Command::new("sh").current_dir(dir.path("")).args([
            "-c",
            &format!("{job} {command}"),
            env!("CARGO_BIN_EXE_loadline"),
        ]));
        assert!(outcome.status != 2 && !dir.path("x").exists(), "{command}\n{}", outcome.stderr);
        let saved = Plan::unchecked(PlanFile::from_toml(&dir.read("run/plan.toml")).unwrap());
        assert!(saved.is_same_run(&plan), "{saved:?}\n{plan:?}");
    }
}
