//! Signals, a full disk, a dead server and a paused generator. No measurement is lost, and no fault of the client is
//! blamed on the server.

#![cfg(unix)]

use std::fs;
use std::io::Write;
use std::process::Stdio;
use std::thread::sleep;
use std::time::Duration;

use crate::support::fixture::SHORT;
use crate::support::mock::{Mock, json_reply, stream};
use crate::support::{Process, TestDir, number, retry_after_a_stall, sim, wait_for, warning_codes};
use crate::wording;

const LONG: &str = "--concurrency 4 --duration 5m --warmup 0";

fn record_count(dir: &TestDir) -> usize {
    fs::read_to_string(dir.path("run/requests.jsonl")).map_or(0, |text| text.lines().count())
}

/// Starts a run, and waits until it has saved some records.
fn start_run(dir: &TestDir, arguments: &str, stdout: impl Into<Stdio>) -> Process {
    let mut command = dir.command(&format!("run {arguments} --out run"));
    let run = Process(command.stdout(stdout).stderr(Stdio::null()).spawn().unwrap());
    wait_for(60, || record_count(dir) > 4);
    run
}

#[test]
fn an_interrupt_stops_sending_and_keeps_what_was_measured() {
    for signal in ["-INT", "-TERM"] {
        let (dir, mock) = (TestDir::new(), Mock::start(|_| stream(&[50, 50])));
        let mut run = start_run(&dir, &format!("{} --model m --no-probe {LONG}", mock.url()), Stdio::null());
        run.signal(signal);
        assert_eq!(run.status_within(30), Some(130));
        let report = dir.report();
        assert!(
            report["status"] == "interrupted" && report["steps"][0]["requests"]["ok"].as_u64() >= Some(4)
        );
        assert!(record_count(&dir) >= mock.requests().len() && dir.path("run/report.html").exists());
    }
}

#[test]
fn a_second_interrupt_exits_at_once_even_if_the_run_is_stuck() {
    let (dir, (_reader, mut writer)) = (TestDir::new(), std::io::pipe().unwrap());
    let mut run = start_run(&dir, &format!("sim {LONG}"), writer.try_clone().unwrap());
    // The report cannot be printed to a pipe that is full.
    std::thread::spawn(move || writer.write_all(&[b' '; 4 << 20]));
    sleep(Duration::from_millis(500));
    run.signal("-INT");
    wait_for(30, || dir.path("run/report.html").exists());
    sleep(Duration::from_millis(500));
    assert_eq!(run.0.try_wait().unwrap(), None);
    run.signal("-INT");
    assert_eq!(run.status_within(10), Some(130));
}

#[test]
fn a_kill_loses_at_most_the_last_second_and_the_report_is_rebuilt() {
    retry_after_a_stall(|| {
        let (dir, mock) = (TestDir::new(), Mock::start(|_| stream(&[50])));
        let run = start_run(&dir, &format!("{} --model m --no-probe {LONG}", mock.url()), Stdio::null());
        let answered = mock.requests().len() - 4;
        sleep(Duration::from_secs(1));
        drop(run);
        let report = dir.run("report run --json").exits(0).prints(wording::NO_END).json();
        assert!(
            report["status"] == "interrupted"
                && report["steps"][0]["requests"]["ok"].as_u64() >= Some(answered as u64)
        );
    });
}

#[test]
fn a_full_disk_stops_the_run_and_what_was_measured_is_still_shown_and_read() {
    let dir = TestDir::new();
    let outcome = dir.run_within("-f 20", &format!("run sim {LONG} --out run --json"));
    let report = outcome.exits(1).prints(wording::CANNOT_WRITE).prints(wording::FREE_SPACE).json();
    assert!(report["status"] == "failed" && number(&report["steps"][0]["requests"]["ok"]) > 10.0);
    assert!(number(&dir.run("report run --json").json()["steps"][0]["requests"]["ok"]) > 10.0);
}

#[test]
fn a_report_that_cannot_be_written_whole_leaves_the_old_one() {
    let dir = SHORT.dir();
    let page = dir.read("run/report.html");
    dir.run_within("-f 200", "report run").prints(wording::CANNOT_WRITE);
    assert!(dir.read("run/report.html") == page && fs::read_dir(dir.path("run")).unwrap().count() == 5);
}

#[test]
fn a_server_that_dies_ends_the_run_with_the_finished_steps_reported() {
    let (dir, (server, url)) = (TestDir::new(), sim(""));
    let mut run =
        start_run(&dir, &format!("{url} --rate 1000,2,2 --requests 200 --output-tokens 2"), Stdio::null());
    wait_for(60, || record_count(&dir) > 200);
    drop(server);
    assert_eq!(run.status_within(60), Some(1));
    let report = dir.report();
    assert!(report["status"] == "failed" && report["steps"][0]["requests"]["ok"] == 200, "{report}");
}

#[test]
fn a_proxy_that_answers_for_a_dead_server_ends_the_run_too() {
    let mock = Mock::start(|_| json_reply(503, &"no healthy upstream".into()));
    TestDir::new()
        .run(&format!("run {} --model m --no-probe {LONG}", mock.url()))
        .exits(1)
        .prints(wording::ONLY_FAILURES);
}

#[test]
fn a_generator_that_is_stopped_now_and_then_is_invalid_and_does_not_fail_the_server() {
    let (dir, (_sim, url)) = (TestDir::new(), sim("--ttft-ms 10"));
    let flags = "--rate 30 --duration 8s --output-tokens 4 --slo ttft.p90=700ms";
    let mut run = start_run(&dir, &format!("{url} {flags}"), Stdio::null());
    for _ in 0..2 {
        run.signal("-STOP");
        sleep(Duration::from_secs(2));
        run.signal("-CONT");
        sleep(Duration::from_secs(1));
    }
    assert_eq!(run.status_within(60), Some(1));
    let report = dir.report();
    assert!(report["steps"][0]["verdict"] == "invalid" && warning_codes(&report).contains(&"generator_lag"));
}

#[test]
fn a_time_out_that_the_generator_slept_through_is_not_the_servers() {
    let (dir, (_sim, url)) = (TestDir::new(), sim("--ttft-ms 10 --itl-ms 100"));
    let flags = "--concurrency 8 --duration 4s --warmup 0 --output-tokens 4 --timeout 3s";
    let mut run = start_run(&dir, &format!("{url} {flags}"), Stdio::null());
    run.signal("-STOP");
    sleep(Duration::from_secs(4));
    run.signal("-CONT");
    run.status_within(60);
    assert!(dir.records().iter().all(|record| record["error"]["kind"] != "timeout"));
}

#[test]
fn a_reply_that_ended_in_time_while_the_generator_slept_is_a_success() {
    let (dir, mock) = (TestDir::new(), Mock::start(|_| stream(&[0, 1500])));
    let flags = "--model m --no-probe --concurrency 1 --requests 1 --timeout 4s --out run";
    let mut run = dir.start(&format!("run {} {flags}", mock.url()));
    wait_for(60, || !mock.requests().is_empty());
    sleep(Duration::from_millis(500));
    run.signal("-STOP");
    sleep(Duration::from_secs(5));
    run.signal("-CONT");
    run.status_within(60);
    assert_eq!(dir.records()[0]["outcome"], "ok");
}

#[test]
fn running_out_of_descriptors_is_the_clients_fault() {
    let (dir, (_sim, url)) = (TestDir::new(), sim("--ttft-ms 100"));
    let run =
        format!("run {url} --rate inf --requests 100 --output-tokens 2 --slo ttft=1m --threads 1 --json");
    let report = dir.run_within("-n 48", &run).exits(1).prints(wording::CLIENT_FAILURES).json();
    assert_eq!(report["steps"][0]["verdict"], "invalid");
}

#[test]
fn a_sweep_that_runs_out_of_descriptors_has_not_saturated_the_server() {
    let (dir, (_sim, url)) = (TestDir::new(), sim("--ttft-ms 100"));
    let sweep = format!(
        "sweep {url} --effort quick --steps 0 --doubling 500ms --output-tokens 2 --max-time 90s --threads 1 --json"
    );
    let report = dir.run_within("-n 48", &sweep).prints(wording::GENERATOR_BOUND).json();
    assert_eq!(report["capacity"]["saturated"], false);
}
