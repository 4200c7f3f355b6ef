//! Signals, a full disk, a dead server and a starved generator: nothing measured is lost, or blamed on the server.

#![cfg(unix)]

use std::fs;
use std::io::Write;
use std::process::Stdio;
use std::thread::sleep;
use std::time::Duration;

use crate::support::mock::{Mock, stream, whole};
use crate::support::{Desk, Running, number, sim, wait_for, warning_codes};

const LONG: &str = "--concurrency 4 --duration 5m --warmup 0";

fn saved(desk: &Desk) -> usize {
    fs::read_to_string(desk.path("run/requests.jsonl")).map_or(0, |text| text.lines().count())
}

/// A run that has saved some records.
fn under_way(desk: &Desk, arguments: &str, stdout: impl Into<Stdio>) -> Running {
    let mut command = desk.command(&format!("run {arguments} --out run"));
    let run = Running(command.stdout(stdout).stderr(Stdio::null()).spawn().unwrap());
    wait_for(60, || saved(desk) > 4);
    run
}

#[test]
fn an_interrupt_stops_sending_and_keeps_what_was_measured() {
    for signal in ["-INT", "-TERM"] {
        let (desk, mock) = (Desk::new(), Mock::start(|_| stream(&[50, 50])));
        let mut run = under_way(&desk, &format!("{} --model m --no-probe {LONG}", mock.url()), Stdio::null());
        run.signal(signal);
        assert_eq!(run.status_within(30), Some(130));
        let report = desk.report();
        assert!(
            report["status"] == "interrupted" && report["steps"][0]["requests"]["ok"].as_u64() >= Some(4)
        );
        assert!(saved(&desk) >= mock.requests().len() && desk.path("run/report.html").exists());
    }
}

#[test]
fn a_second_interrupt_exits_at_once_even_if_the_run_is_stuck() {
    let (desk, (_reader, mut writer)) = (Desk::new(), std::io::pipe().unwrap());
    let mut run = under_way(&desk, &format!("sim {LONG}"), writer.try_clone().unwrap());
    // The report cannot be printed to a pipe that is full.
    std::thread::spawn(move || writer.write_all(&[b' '; 4 << 20]));
    sleep(Duration::from_millis(500));
    run.signal("-INT");
    wait_for(30, || desk.path("run/report.html").exists());
    sleep(Duration::from_millis(500));
    assert_eq!(run.0.try_wait().unwrap(), None);
    run.signal("-INT");
    assert_eq!(run.status_within(10), Some(130));
}

#[test]
fn a_kill_loses_at_most_the_last_second_and_the_report_is_rebuilt() {
    let (desk, mock) = (Desk::new(), Mock::start(|_| stream(&[50])));
    let run = under_way(&desk, &format!("{} --model m --no-probe {LONG}", mock.url()), Stdio::null());
    let answered = mock.requests().len() - 4;
    sleep(Duration::from_secs(1));
    drop(run);
    let report = desk.run("report run --json").exits(0).says("no end").json();
    assert!(
        report["status"] == "interrupted"
            && report["steps"][0]["requests"]["ok"].as_u64() >= Some(answered as u64)
    );
}

#[test]
fn a_full_disk_stops_the_run_and_what_was_measured_is_still_shown_and_read() {
    let desk = Desk::new();
    let outcome = desk.run_within("-f 20", &format!("run sim {LONG} --out run --json"));
    let report = outcome.exits(1).says("cannot write to run").says("free space").json();
    assert!(report["status"] == "failed" && number(&report["steps"][0]["requests"]["ok"]) > 10.0);
    assert!(number(&desk.run("report run --json").json()["steps"][0]["requests"]["ok"]) > 10.0);
}

#[test]
fn a_report_that_cannot_be_written_whole_leaves_the_old_one() {
    let desk = Desk::new();
    desk.run("run sim --rate 40 --requests 4 --out run").exits(0);
    let page = desk.read("run/report.html");
    desk.run_within("-f 200", "report run").says("cannot write to run");
    assert!(desk.read("run/report.html") == page && fs::read_dir(desk.path("run")).unwrap().count() == 5);
}

#[test]
fn a_server_that_dies_ends_the_run_with_the_finished_steps_reported() {
    let (desk, (server, url)) = (Desk::new(), sim(""));
    let mut run =
        under_way(&desk, &format!("{url} --rate 1000,2,2 --requests 200 --output-tokens 2"), Stdio::null());
    wait_for(60, || saved(&desk) > 200);
    drop(server);
    assert_eq!(run.status_within(60), Some(1));
    let report = desk.report();
    assert!(report["status"] == "failed" && report["steps"][0]["requests"]["ok"] == 200, "{report}");
}

#[test]
fn a_proxy_that_answers_for_a_dead_server_ends_the_run_too() {
    let mock = Mock::start(|_| whole(503, &"no healthy upstream".into()));
    Desk::new()
        .run(&format!("run {} --model m --no-probe {LONG}", mock.url()))
        .exits(1)
        .says("request after request");
}

#[test]
fn a_generator_that_is_stopped_now_and_then_is_invalid_and_does_not_fail_the_server() {
    let (desk, (_sim, url)) = (Desk::new(), sim("--ttft-ms 10"));
    let flags = "--rate 30 --duration 8s --output-tokens 4 --slo ttft.p90=700ms";
    let mut run = under_way(&desk, &format!("{url} {flags}"), Stdio::null());
    for _ in 0..2 {
        run.signal("-STOP");
        sleep(Duration::from_secs(2));
        run.signal("-CONT");
        sleep(Duration::from_secs(1));
    }
    assert_eq!(run.status_within(60), Some(1));
    let report = desk.report();
    assert!(report["steps"][0]["verdict"] == "invalid" && warning_codes(&report).contains(&"generator_lag"));
}

#[test]
fn a_time_out_that_the_generator_slept_through_is_not_the_servers() {
    let (desk, (_sim, url)) = (Desk::new(), sim("--ttft-ms 10 --itl-ms 100"));
    let flags = "--concurrency 8 --duration 4s --warmup 0 --output-tokens 4 --timeout 3s";
    let mut run = under_way(&desk, &format!("{url} {flags}"), Stdio::null());
    run.signal("-STOP");
    sleep(Duration::from_secs(4));
    run.signal("-CONT");
    run.status_within(60);
    assert!(desk.records().iter().all(|record| record["error"]["kind"] != "timeout"));
}

#[test]
fn a_reply_that_ended_in_time_while_the_generator_slept_is_a_success() {
    let (desk, mock) = (Desk::new(), Mock::start(|_| stream(&[0, 1500])));
    let flags = "--model m --no-probe --concurrency 1 --requests 1 --timeout 4s --out run";
    let command = desk
        .command(&format!("run {} {flags}", mock.url()))
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn();
    let mut run = Running(command.unwrap());
    wait_for(60, || !mock.requests().is_empty());
    sleep(Duration::from_millis(500));
    run.signal("-STOP");
    sleep(Duration::from_secs(5));
    run.signal("-CONT");
    run.status_within(60);
    assert_eq!(desk.records()[0]["outcome"], "ok");
}

#[test]
fn running_out_of_descriptors_is_the_clients_fault_and_bounds_capacity() {
    let (desk, (_sim, url)) = (Desk::new(), sim("--ttft-ms 100"));
    let run =
        format!("run {url} --rate inf --requests 100 --output-tokens 2 --slo ttft=1m --threads 1 --json");
    let report = desk.run_within("-n 48", &run).exits(1).says("failed (client)").json();
    assert_eq!(report["steps"][0]["verdict"], "invalid");
    let sweep = format!(
        "sweep {url} --effort quick --steps 0 --doubling 500ms --output-tokens 2 --max-time 90s --threads 1 --json"
    );
    let report = desk.run_within("-n 48", &sweep).says("the generator could not keep up").json();
    assert_eq!(report["capacity"]["saturated"], false);
}
