//! Reaching a server, and keeping or replacing connections to it.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::support::mock::{Act, Mock, stream, then, whole};
use crate::support::{Desk, finish, free_port};

fn twenty_in_turn(mock: &Mock) -> usize {
    let desk = Desk::new();
    let flags = "--model m --no-probe --concurrency 1 --requests 20 --json";
    let report = desk.run(&format!("run {} {flags}", mock.url())).exits(0).json();
    assert_eq!(report["steps"][0]["requests"], json!({"ok": 20, "error": 0, "cancelled": 0}));
    assert_eq!(mock.requests().len(), 20);
    mock.requests().iter().map(|request| request.connection).collect::<BTreeSet<_>>().len()
}

#[test]
fn an_open_connection_is_used_again() {
    assert!(twenty_in_turn(&Mock::start(|_| stream(&[20]))) <= 4);
}

#[test]
fn a_server_that_closes_after_each_stream_causes_no_failure_however_late_it_closes() {
    for wait in [0, 5, 150] {
        assert_eq!(
            twenty_in_turn(&Mock::start(move |_| then(stream(&[5]), [Act::Wait(wait), Act::Close]))),
            20
        );
    }
}

#[test]
fn a_kept_connection_that_dies_long_after_the_request_is_a_failure_and_is_not_retried() {
    let served = Mutex::new(BTreeSet::new());
    let mock = Mock::start(move |request| match served.lock().unwrap().insert(request.connection) {
        true => stream(&[0]),
        false => vec![Act::Wait(2000), Act::Close],
    });
    let flags = "--model m --no-probe --rate 1 --arrival constant --requests 2 --threads 1";
    Desk::new().run(&format!("run {} {flags}", mock.url())).says("1 request failed (connect)");
    assert_eq!(mock.requests().len(), 2);
}

#[test]
fn an_unreachable_server_ends_any_run_within_seconds() {
    let url = format!("127.0.0.1:{}", free_port());
    for command in
        ["sweep", "sweep --model m", "sweep --model m --no-probe", "run --rate 1 --model m --no-probe"]
    {
        let (desk, start) = (Desk::new(), Instant::now());
        desk.run(&format!("{command} {url}")).exits(1).says(&url).says("Check that the server is up");
        assert!(start.elapsed() < Duration::from_secs(10));
    }
}

// Elsewhere, the system's verifier does not read SSL_CERT_FILE.
#[cfg(target_os = "linux")]
#[test]
fn https_works_with_a_trusted_certificate_and_only_then() {
    let (mock, certificate) = Mock::start_secure(|request| match request.head.starts_with("GET") {
        true => whole(200, &json!({"data": [{"id": "m"}]})),
        false => stream(&[100, 10]),
    });
    let desk = Desk::new();
    std::fs::write(desk.path("root.pem"), certificate).unwrap();
    let run = format!("run https://localhost:{} --concurrency 2 --requests 6 --json", mock.port);
    let report = finish(desk.command(&run).env("SSL_CERT_FILE", desk.path("root.pem"))).exits(0).json();
    assert_eq!(
        (&report["steps"][0]["requests"]["ok"], &report["meta"]["clock"]),
        (&json!(6), &json!("kernel"))
    );
    desk.run(&run).exits(1).says("certificate");
    desk.run(&format!("{run} --model m")).exits(1).says("certificate");
}

#[test]
fn the_model_is_discovered_unless_there_are_several() {
    let listing = |ids: &'static [&str]| {
        Mock::start(move |request| match request.head.starts_with("GET /llm/v1/models ") {
            true => whole(200, &json!({"data": ids.iter().map(|id| json!({"id": id})).collect::<Vec<_>>()})),
            false => stream(&[0]),
        })
    };
    let run = |mock: &Mock| Desk::new().run(&format!("run {}/llm --concurrency 1 --requests 1", mock.url()));
    let one = listing(&["only"]);
    run(&one).exits(0);
    assert_eq!(one.requests().last().unwrap().body["model"], "only");
    run(&listing(&["first", "second"])).exits(2).says("first, second").says("--model");
    run(&listing(&[])).exits(1).says("no model");
}

#[test]
fn a_failed_trial_request_ends_the_run_with_the_servers_words_and_leaves_no_folder() {
    let (desk, mock) =
        (Desk::new(), Mock::start(|_| whole(400, &json!({"error": {"message": "prompt too long"}}))));
    desk.run(&format!("sweep {} --model m --out run", mock.url()))
        .exits(1)
        .says("400")
        .says("prompt too long");
    assert_eq!(mock.requests().len(), 1);
    assert!(!desk.path("run").exists());
}

#[test]
fn ignore_eos_is_dropped_where_the_server_refuses_it() {
    let mock = Mock::start(|request| match request.body.get("ignore_eos") {
        Some(_) => whole(422, &json!({"detail": "unexpected field ignore_eos"})),
        None => stream(&[0]),
    });
    let desk = Desk::new();
    desk.run(&format!("run {} --model m --concurrency 1 --requests 2 --out run", mock.url())).exits(0);
    assert!(desk.read("run/plan.toml").contains("ignore_eos = false"));
}
