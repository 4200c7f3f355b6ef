//! The run folder, and `loadline report`.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use crate::support::{Desk, Running, wait_for};

const SHORT_RUN: &str = "run sim --rate 40 --requests 8 --output-tokens 4 --slo ttft=1m";

#[test]
fn the_report_is_rebuilt_the_same_and_can_be_judged_anew() {
    let desk = Desk::new();
    let shown = desk.run(&format!("{SHORT_RUN} --out run")).exits(0).stdout;
    let saved = desk.read("run/report.json");
    fs::remove_file(desk.path("run/report.json")).unwrap();
    assert_eq!(desk.run("report run").exits(0).stdout, shown);
    assert_eq!(
        desk.run("report run --slo e2el=0.01ms --json").exits(3).json()["steps"][0]["verdict"],
        "fail"
    );
    assert_eq!(desk.read("run/report.json"), saved);
}

#[test]
fn the_saved_plan_repeats_the_run_and_flags_override_it() {
    let desk = Desk::new();
    desk.run(&format!("{SHORT_RUN} --seed 5 --out run")).exits(0);
    desk.run("run --plan run/plan.toml --out again").exits(0);
    assert_eq!(desk.read("again/plan.toml"), desk.read("run/plan.toml"));
    assert!(!desk.read("run/plan.toml").contains("salt"));
    let report = desk.run("run --plan run/plan.toml --concurrency 2 --requests 3 --json").exits(0).json();
    assert!(report["steps"][0]["kind"] == "concurrency" && report["steps"][0]["requests"]["ok"] == 3);
}

#[test]
fn a_plan_reads_the_same_however_an_editor_saved_it() {
    let text = "salt = 'é'\r\n\r\n[target]\r\nurl = 'SIM'\r\n[load]\r\nrate = '1, 2'\r\nrequests = 1\r\n";
    let utf16: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let bodies =
        [text.replace('\r', "").into_bytes(), format!("\u{feff}{text}").into_bytes(), utf16].map(|bytes| {
            let desk = Desk::new();
            fs::write(desk.path("plan.toml"), bytes).unwrap();
            desk.run("run --plan plan.toml --dry-run").exits(0).stdout
        });
    assert!(bodies[0].lines().count() == 2 && bodies.iter().all(|printed| *printed == bodies[0]));
}

#[test]
fn a_folder_that_holds_anything_is_never_overwritten() {
    let desk = Desk::new();
    desk.run(SHORT_RUN).exits(0);
    desk.run(SHORT_RUN).exits(0);
    assert_eq!(fs::read_dir(desk.path("results")).unwrap().count(), 2);
    desk.run(&format!("{SHORT_RUN} --out results")).exits(2).says("not empty");
}

#[test]
fn a_torn_last_line_is_left_out_and_other_damage_is_named() {
    let desk = Desk::new();
    desk.run(&format!("{SHORT_RUN} --out run")).exits(0);
    let records = desk.read("run/requests.jsonl");
    let report_on = |text: &str| {
        fs::write(desk.path("run/requests.jsonl"), text).unwrap();
        desk.run("report run --json")
    };
    assert_eq!(report_on(&records[..records.len() - 40]).exits(0).json()["steps"][0]["requests"]["ok"], 7);
    assert_eq!(report_on(&format!("{records}{{\"id\0\0\0")).exits(0).json()["steps"][0]["requests"]["ok"], 8);
    for damaged in ["{\n", "\"step\":9,", "\"step\":0,\"ttft_ms\":-1,"] {
        report_on(&records.replacen("\"step\":0,", damaged, 1)).exits(2).says("requests.jsonl, line 1");
    }
    desk.run("report nowhere").exits(2).says("nowhere");
}

#[test]
fn limits_hold_while_the_progress_cannot_be_written() {
    let (desk, (reader, mut writer)) = (Desk::new(), std::io::pipe().unwrap());
    let mut command = desk.command("run sim --concurrency 2 --duration 5m --max-time 4s --out run");
    let _run = Running(command.stdout(Stdio::null()).stderr(writer.try_clone().unwrap()).spawn().unwrap());
    let mut reader = BufReader::new(reader);
    reader.read_line(&mut String::new()).unwrap();
    std::thread::spawn(move || writer.write_all(&[b' '; 4 << 20]));
    wait_for(60, || {
        fs::read_to_string(desk.path("run/events.jsonl")).is_ok_and(|text| text.contains("\"end\""))
    });
}

#[test]
fn a_folder_that_has_lost_or_gained_lines_never_passes() {
    let desk = Desk::new();
    desk.run(&format!("{SHORT_RUN} --out run")).exits(0);
    let damaged = |file: &str, damage: &dyn Fn(&str) -> String| {
        let (path, whole) = (format!("run/{file}"), desk.read(&format!("run/{file}")));
        desk.write(&path, &damage(&whole));
        let outcome = desk.run("report run");
        desk.write(&path, &whole);
        outcome
    };
    let first_three = |text: &str| text.split_inclusive('\n').take(3).collect();
    damaged("requests.jsonl", &first_three).exits(1).says("has 3 records, and the run wrote 8");
    damaged("requests.jsonl", &|text| text.repeat(2)).exits(1).says("has 16 records");
    damaged("requests.jsonl", &|text| text.split_once('\n').unwrap().1.into()).exits(1).says("has 7 records");
    damaged("plan.toml", &first_three).exits(2).says("cut short");
    for event in [
        r#"{"event":"capacity","rps":-1}"#,
        r#"{"event":"capacity","rps":1e308}"#,
        r#"{"event":"capacity","rps":5,"low":6,"high":4}"#,
        r#"{"event":"step_end","step":0,"from_ms":9,"until_ms":1,"cause":"done"}"#,
    ] {
        damaged("events.jsonl", &|text| format!("{text}{event}\n")).exits(2).says("impossible figure");
    }
    desk.run("report run --step=-1").exits(2).says("not a step");
    desk.run("report run").exits(0);
}

#[test]
fn a_run_whose_folder_is_removed_fails_and_still_prints_what_it_measured() {
    let desk = Desk::new();
    let folder = desk.path("run");
    let remover = std::thread::spawn(move || {
        wait_for(30, || {
            fs::read_to_string(folder.join("requests.jsonl")).is_ok_and(|text| text.lines().count() > 8)
        });
        fs::remove_dir_all(folder).unwrap();
    });
    let outcome = desk
        .run("run sim --concurrency 2 --duration 1m --warmup 0s --output-tokens 4 --out run --json")
        .exits(1);
    remover.join().unwrap();
    assert_eq!(outcome.json()["ended_by"], "disk");
    assert!(outcome.json()["steps"][0]["requests"]["ok"].as_u64() > Some(8));
}
