//! The run folder, and `loadline report`.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use crate::support::fixture::{SHORT, SHORT_RUN};
use crate::support::{Outcome, Process, TestDir, wait_for};
use crate::wording;

#[test]
fn the_report_is_rebuilt_the_same() {
    let dir = SHORT.dir();
    let saved = dir.read("run/report.json");
    fs::remove_file(dir.path("run/report.json")).unwrap();
    assert_eq!(dir.run("report run").exits(0).stdout, SHORT.value.stdout);
    assert_eq!(dir.read("run/report.json"), saved);
}

#[test]
fn another_slo_gives_another_verdict_and_leaves_the_saved_report() {
    let dir = SHORT.dir();
    let saved = dir.read("run/report.json");
    assert_eq!(dir.run("report run --slo e2el=0.01ms --json").exits(3).json()["steps"][0]["verdict"], "fail");
    assert_eq!(dir.read("run/report.json"), saved);
}

#[test]
fn the_saved_plan_repeats_the_run() {
    let dir = TestDir::new();
    dir.run(&format!("{SHORT_RUN} --seed 5 --out run")).exits(0);
    dir.run("run --plan run/plan.toml --out again").exits(0);
    assert_eq!(dir.read("again/plan.toml"), dir.read("run/plan.toml"));
    assert!(!dir.read("run/plan.toml").contains("salt"));
}

#[test]
fn flags_override_the_saved_plan() {
    let dir = SHORT.dir();
    let report = dir.run("run --plan run/plan.toml --concurrency 2 --requests 3 --json").exits(0).json();
    assert!(report["steps"][0]["kind"] == "concurrency" && report["steps"][0]["requests"]["ok"] == 3);
}

#[test]
fn a_plan_reads_the_same_however_an_editor_saved_it() {
    let text = "salt = 'é'\r\n\r\n[target]\r\nurl = 'SIM'\r\n[load]\r\nrate = '1, 2'\r\nrequests = 1\r\n";
    let utf16: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let bodies =
        [text.replace('\r', "").into_bytes(), format!("\u{feff}{text}").into_bytes(), utf16].map(|bytes| {
            let dir = TestDir::new();
            fs::write(dir.path("plan.toml"), bytes).unwrap();
            dir.run("run --plan plan.toml --dry-run").exits(0).stdout
        });
    assert!(bodies[0].lines().count() == 2 && bodies.iter().all(|printed| *printed == bodies[0]));
}

#[test]
fn a_folder_that_holds_anything_is_never_overwritten() {
    let dir = TestDir::new();
    dir.run(SHORT_RUN).exits(0);
    dir.run(SHORT_RUN).exits(0);
    assert_eq!(fs::read_dir(dir.path("results")).unwrap().count(), 2);
    dir.run(&format!("{SHORT_RUN} --out results")).exits(2).prints(wording::FOLDER_NOT_EMPTY);
}

/// Runs `report` on the short run, once `damage` has changed one of its files.
fn report_after(file: &str, damage: impl Fn(&str) -> String, flags: &str) -> Outcome {
    let (dir, path) = (SHORT.dir(), format!("run/{file}"));
    dir.write(&path, &damage(&dir.read(&path)));
    dir.run(&format!("report run {flags}"))
}

fn first_three_lines(text: &str) -> String {
    text.split_inclusive('\n').take(3).collect()
}

#[test]
fn a_torn_last_line_is_left_out() {
    let successes = |outcome: Outcome| outcome.exits(0).json()["steps"][0]["requests"]["ok"].take();
    assert_eq!(successes(report_after("requests.jsonl", |text| text[..text.len() - 40].into(), "--json")), 7);
    assert_eq!(successes(report_after("requests.jsonl", |text| format!("{text}{{\"id\0\0\0"), "--json")), 8);
}

#[test]
fn a_damaged_record_is_named_by_its_line() {
    for damaged in ["{\n", "\"step\":9,", "\"step\":0,\"ttft_ms\":-1,"] {
        report_after("requests.jsonl", |text| text.replacen("\"step\":0,", damaged, 1), "--json")
            .exits(2)
            .prints("requests.jsonl, line 1");
    }
}

#[test]
fn a_missing_folder_is_named() {
    TestDir::new().run("report nowhere").exits(2).prints("nowhere");
}

#[test]
fn limits_hold_while_the_progress_cannot_be_written() {
    let (dir, (reader, mut writer)) = (TestDir::new(), std::io::pipe().unwrap());
    let mut command = dir.command("run sim --concurrency 2 --duration 5m --max-time 4s --out run");
    let _run = Process(command.stdout(Stdio::null()).stderr(writer.try_clone().unwrap()).spawn().unwrap());
    let mut reader = BufReader::new(reader);
    reader.read_line(&mut String::new()).unwrap();
    std::thread::spawn(move || writer.write_all(&[b' '; 4 << 20]));
    wait_for(60, || {
        fs::read_to_string(dir.path("run/events.jsonl")).is_ok_and(|text| text.contains("\"end\""))
    });
}

#[test]
fn a_folder_that_has_lost_or_gained_records_never_passes() {
    report_after("requests.jsonl", first_three_lines, "").exits(1).prints(wording::THREE_OF_EIGHT_RECORDS);
    report_after("requests.jsonl", |text| text.repeat(2), "").exits(1).prints(wording::SIXTEEN_RECORDS);
    report_after("requests.jsonl", |text| text.split_once('\n').unwrap().1.into(), "")
        .exits(1)
        .prints(wording::SEVEN_RECORDS);
}

#[test]
fn a_plan_that_was_cut_short_is_refused() {
    report_after("plan.toml", first_three_lines, "").exits(2).prints(wording::CUT_SHORT);
}

#[test]
fn an_event_with_an_impossible_figure_is_refused() {
    for event in [
        r#"{"event":"capacity","rps":-1}"#,
        r#"{"event":"capacity","rps":1e308}"#,
        r#"{"event":"capacity","rps":5,"low":6,"high":4}"#,
        r#"{"event":"step_end","step":0,"from_ms":9,"until_ms":1,"cause":"done"}"#,
    ] {
        report_after("events.jsonl", |text| format!("{text}{event}\n"), "")
            .exits(2)
            .prints(wording::IMPOSSIBLE_FIGURE);
    }
}

#[test]
fn a_negative_step_is_refused() {
    SHORT.dir().run("report run --step=-1").exits(2).prints(wording::NOT_A_STEP);
}

#[test]
fn a_run_whose_folder_is_removed_fails_and_still_prints_what_it_measured() {
    let dir = TestDir::new();
    let folder = dir.path("run");
    let remover = std::thread::spawn(move || {
        wait_for(30, || {
            fs::read_to_string(folder.join("requests.jsonl")).is_ok_and(|text| text.lines().count() > 8)
        });
        fs::remove_dir_all(folder).unwrap();
    });
    let outcome = dir
        .run("run sim --concurrency 2 --duration 1m --warmup 0s --output-tokens 4 --out run --json")
        .exits(1);
    remover.join().unwrap();
    assert_eq!(outcome.json()["ended_by"], "disk");
    assert!(outcome.json()["steps"][0]["requests"]["ok"].as_u64() > Some(8));
}
