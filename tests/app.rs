//! The app's server, without a browser.

use std::fs;
use std::net::TcpListener;
use std::process::{Command, Stdio};

use loadline_shared::plan::settings::{Control, Group, fields};
use loadline_shared::plan::{Mode, Plan, PlanFile};
use loadline_view::form::{self, Form};
use serde_json::{Value, json};

use crate::support::mock::{Act, Mock, stream, whole};
use crate::support::ui::{Ui, next_message, token};
use crate::support::{Desk, Running, finish, free_port, wait_for};

pub const SHORT_RUN: &str = "run sim --rate 40 --requests 8 --output-tokens 4";
pub const LONG_PLAN: &str = "target.url = 'sim'\nload = { concurrency = 2, duration = '3m' }";

#[test]
fn a_taken_default_port_is_replaced_and_a_taken_chosen_one_is_an_error() {
    let desk = Desk::new();
    let (first, second) = (Ui::of(&mut desk.command("--no-open")), Ui::of(&mut desk.command("--no-open")));
    assert!(first.port != second.port && second.link.starts_with("http://127.0.0.1:"));
    assert_eq!(second.ask("GET /api/runs").json(), json!([]));
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    desk.run(&format!("ui --no-open --port {}", taken.local_addr().unwrap().port()))
        .exits(2)
        .says("another --port");
}

#[test]
fn a_headless_run_is_listed_followed_and_stopped() {
    let desk = Desk::new();
    let ui = Ui::start(&desk);
    let mut command =
        desk.command("run sim --concurrency 2 --duration 3m --label tp=4 --out results/night/one");
    let mut run = Running(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
    wait_for(60, || ui.state_of("night/one") == "running");
    assert_eq!(ui.ask("GET /api/runs/night%2Fone").json(), Value::Null);
    assert_eq!(ui.post("/api/runs", LONG_PLAN, json!("none")).status, 409);

    // However late a viewer comes, it gets every second once, from the first.
    let mut sockets = [3, 5].map(|wanted| {
        let (_, mut socket) = ui.socket("night%2Fone", token(&ui.view_link), &[]);
        let updates = std::iter::from_fn(|| next_message(&mut socket));
        let seconds: Vec<Value> =
            updates.flat_map(|update| update["live"][1].as_array().unwrap().clone()).take(wanted).collect();
        assert!(seconds.iter().map(|second| second["nth"].as_u64().unwrap()).eq(0..wanted as u64));
        socket
    });
    ui.ask("POST /api/runs/night%2Fone/stop").json();
    assert_eq!(run.0.wait().unwrap().code(), Some(130));
    for socket in &mut sockets {
        assert_eq!(std::iter::from_fn(|| next_message(socket)).last().unwrap(), "over");
    }
    let listed = ui.ask("GET /api/runs").json();
    assert!(listed[0]["labels"] == json!(["tp=4"]) && listed[0]["state"]["over"][0] == "interrupted");
    assert!(
        ui.ask("GET /api/runs/night%2Fone").json().is_string()
            && !desk.path("results/night/one/stop").exists()
    );
}

#[test]
fn a_killed_or_damaged_run_is_listed_as_such_and_deleting_spares_other_files() {
    let desk = Desk::new();
    for name in ["killed", "damaged"] {
        desk.run(&format!("{SHORT_RUN} --out results/{name}")).exits(0);
    }
    let events = desk.read("results/killed/events.jsonl").replace("\"unix_ms\":1", "\"unix_ms\":");
    let events: Vec<&str> = events.lines().filter(|line| !line.contains("\"end\"")).collect();
    fs::write(desk.path("results/killed/events.jsonl"), events.join("\n")).unwrap();
    fs::write(desk.path("results/damaged/plan.toml"), "nonsense").unwrap();
    fs::write(desk.path("results/damaged/notes.txt"), "mine").unwrap();
    let ui = Ui::start(&desk);
    assert_eq!(ui.state_of("killed")["over"][0], "interrupted");
    assert!(ui.state_of("damaged")["unreadable"]["cause"].as_str().unwrap().contains("plan.toml: line 1"));
    for name in ["killed", "damaged"] {
        ui.ask(&format!("DELETE /api/runs/{name}")).json();
    }
    assert_eq!(ui.ask("GET /api/runs").json(), json!([]));
    assert!(!desk.path("results/killed").exists() && desk.read("results/damaged/notes.txt") == "mine");
}

#[test]
fn a_viewer_is_told_why_a_run_cannot_be_followed() {
    let desk = Desk::new();
    desk.run(&format!("{SHORT_RUN} --out results/run")).exits(0);
    fs::write(desk.path("results/run/requests.jsonl"), "nonsense\n").unwrap();
    let ui = Ui::start(&desk);
    let update = next_message(&mut ui.socket("run", token(&ui.view_link), &[]).1).unwrap();
    assert!(update["unreadable"]["cause"].as_str().unwrap().contains("requests.jsonl, line 1"));
}

#[cfg(unix)]
#[test]
fn ending_the_app_ends_its_run_in_good_order() {
    let desk = Desk::new();
    let mut ui = Ui::start(&desk);
    let name = ui.post("/api/runs", LONG_PLAN, json!("none")).json().as_str().unwrap().to_owned();
    wait_for(60, || !desk.read(&format!("results/{name}/requests.jsonl")).is_empty());
    assert!(Command::new("kill").arg(ui.process.0.id().to_string()).status().unwrap().success());
    assert_eq!(ui.process.0.wait().unwrap().code(), Some(130));
    assert!(desk.read(&format!("results/{name}/report.json")).contains("The run was interrupted"));
}

#[test]
fn a_start_that_waits_for_its_server_can_be_cancelled() {
    let (desk, mock) = (Desk::new(), Mock::start(|_| vec![Act::Wait(120_000)]));
    let (ui, plan) =
        (Ui::start(&desk), format!("target = {{ url = '{}', model = 'm' }}\nload.rate = 1", mock.url()));
    std::thread::scope(|scope| {
        let start = scope.spawn(|| ui.post("/api/runs", &plan, json!("none")));
        wait_for(60, || !mock.requests().is_empty());
        ui.ask("DELETE /api/starting").json();
        assert!(start.join().unwrap().body.contains("cancelled"));
    });
    assert_eq!(ui.post("/api/runs", LONG_PLAN, json!("none")).status, 200);
}

#[test]
fn a_check_lists_the_models_and_says_what_is_wrong() {
    let mock = Mock::start(|request| {
        match (request.head.contains("Bearer right"), request.head.starts_with("GET")) {
            (false, _) => whole(401, &json!({"error": "no key"})),
            (true, true) => whole(200, &json!({"data": [{"id": "a"}, {"id": "b"}]})),
            (true, false) => stream(&[0, 0]),
        }
    });
    let desk = Desk::new();
    let ui = Ui::start(&desk);
    let check = |url: &str, more: &str, key: &str| {
        ui.post(
            "/api/check",
            &format!("load.rate = 1\n[target]\nurl = '{url}'\n{more}"),
            json!({"typed": key}),
        )
        .json()
    };
    assert_eq!(check(&mock.url(), "", "wrong")["wants_key"], true);
    let several = check(&mock.url(), "", "right");
    assert!(
        several["models"] == json!(["a", "b"]) && several["trial"].is_null() && several["problem"].is_null()
    );
    assert!(check(&mock.url(), "model = 'b'", "right")["trial"].is_object());
    assert_eq!(mock.posts().last().unwrap().body["max_tokens"], 16);
    let down = check(&format!("127.0.0.1:{}", free_port()), "", "");
    assert!(
        down["wants_key"] == false && down["problem"]["cause"].as_str().unwrap().contains("cannot connect")
    );
}

#[test]
fn every_flag_about_a_run_has_a_field() {
    let desk = Desk::new();
    let help =
        desk.run("sweep --help").stdout + &desk.run("run --help").stdout + &desk.run("batch --help").stdout;
    let mut flags: Vec<&str> =
        help.lines().filter_map(|line| line.strip_prefix("      --")?.split(' ').next()).collect();
    // The form fills a preset's lengths in.
    flags.retain(|flag| {
        !["plan", "api-key-env", "out", "json", "dry-run", "workload", "python"].contains(flag)
    });
    flags.extend(["target", "engine"]);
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
                && !["http2", "insecure", "no-stream-options"].contains(&field.name)
        })
        .for_each(|field| form.set(field.name, "on"));
    for mode in [Mode::Sweep, Mode::Rate, Mode::Concurrency] {
        form.mode = mode;
        form.set("arrival", if mode == Mode::Concurrency { "" } else { "gamma:2" });
        let (desk, plan) = (Desk::new(), form.plan().unwrap());
        let command = form::command(&plan).replacen("loadline", "\"$0\"", 1) + " --out run";
        let job = format!(
            "RANK=0 WORLD_SIZE=1 MASTER_ADDR=127.0.0.1 MASTER_PORT={} LOADLINE_CLUSTER_SECRET=s",
            free_port()
        );
        let outcome = finish(Command::new("sh").current_dir(desk.path("")).args([
            "-c",
            &format!("{job} {command}"),
            env!("CARGO_BIN_EXE_loadline"),
        ]));
        assert!(outcome.status != 2 && !desk.path("x").exists(), "{command}\n{}", outcome.stderr);
        let saved = Plan::unchecked(PlanFile::from_toml(&desk.read("run/plan.toml")).unwrap());
        assert!(saved.is_same_run(&plan), "{saved:?}\n{plan:?}");
    }
}
