//! The memory and the time that a workload may take: long queues, endless files and long dry runs.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::sync::Mutex;

use serde_json::{Value, json};

use crate::support::mock::{Mock, json_reply, stream};
use crate::support::{Process, TestDir};
use crate::wording;

/// 64 rows of this size hold several times the memory that waiting requests may keep.
const ROW_BYTES: usize = 400_000;
const LARGE: &str = "--model m --no-probe --data large.txt --salt x --output-tokens 1";

fn dir_with_a_large_row() -> TestDir {
    let dir = TestDir::new();
    dir.write("large.txt", &"x".repeat(ROW_BYTES));
    dir
}

fn first_message(body: &Value) -> String {
    body["messages"][0]["content"].as_str().unwrap().into()
}

/// The peak memory in MiB of a whole run against a server that never answers.
#[cfg(target_os = "linux")]
fn peak_mebibytes(dir: &TestDir, flags: &str) -> u64 {
    let server = Mock::start(|_| vec![crate::support::mock::Action::Wait(60_000)]);
    let mut run = dir.start(&format!("run {} {flags} --out run", server.url()));
    let mut peak = 0;
    crate::support::wait_for(120, || {
        let status = std::fs::read_to_string(format!("/proc/{}/status", run.0.id())).unwrap_or_default();
        let kibibytes =
            status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
        peak = kibibytes.map_or(peak, |text| text.parse::<u64>().unwrap() >> 10);
        run.0.try_wait().unwrap().is_some()
    });
    peak
}

#[test]
#[cfg(target_os = "linux")]
fn requests_that_wait_for_max_concurrency_hold_no_bodies() {
    // The bodies of all these requests would take 2 GB.
    let dir = TestDir::new();
    let load = "--rate inf --requests 5000 --max-concurrency 2 --input-tokens 80000 --max-time 10s";
    let peak = peak_mebibytes(&dir, &format!("--model m --no-probe --threads 2 {load}"));
    assert_eq!(dir.records().len(), 5000);
    assert!((1..250).contains(&peak), "{peak} MiB");
}

#[test]
fn a_request_that_waited_is_sent_as_the_dry_run_shows_it() {
    let (dir, server) = (TestDir::new(), Mock::start(|_| stream(&[0])));
    let flags = "--model m --no-probe --rate inf --requests 400 --max-concurrency 2 --salt x --input-tokens 5..50 --output-tokens 1";
    dir.run(&format!("run {} {flags}", server.url())).exits(0);
    let sorted = |bodies: Vec<Value>| {
        let mut texts: Vec<String> = bodies.iter().map(Value::to_string).collect();
        texts.sort();
        texts
    };
    assert_eq!(sorted(server.posts().into_iter().map(|post| post.body).collect()), sorted(dir.bodies(flags)));
}

#[test]
fn a_retry_sends_the_same_body_after_a_long_backoff() {
    let attempts = Mutex::new(HashMap::<String, u32>::new());
    let server = Mock::start(move |request| {
        match *attempts.lock().unwrap().entry(request.body.to_string()).and_modify(|n| *n += 1).or_insert(1) {
            // A run waits longer for a success after 429s than after 503s, and a busy machine needs that time.
            1 => json_reply(429, &json!({})),
            _ => stream(&[0]),
        }
    });
    let (dir, load) = (dir_with_a_large_row(), "--rate inf --requests 64 --retries 1 --backoff 3s");
    dir.run(&format!("run {} {LARGE} {load} --out run", server.url()));
    assert_eq!(dir.report()["steps"][0]["requests"]["ok"], 64);
}

#[test]
fn a_turn_repeats_the_earlier_ones_after_a_long_think() {
    let server = Mock::start(|request| {
        let reply = format!("about {}", &first_message(&request.body)[..40]);
        json_reply(200, &json!({"choices": [{"message": {"content": reply}}]}))
    });
    let (dir, load) = (dir_with_a_large_row(), "--rate inf --requests 64 --turns 2 --think 3s");
    dir.run(&format!("run {} {LARGE} {load}", server.url()));
    let bodies = server.posts().into_iter().map(|post| post.body);
    let (second, first): (Vec<Value>, Vec<Value>) = bodies.partition(|body| body["messages"][2].is_object());
    assert_eq!((first.len(), second.len()), (32, 32));
    for body in second {
        assert!(first.iter().any(|earlier| earlier["messages"][0] == body["messages"][0]));
        assert_eq!(body["messages"][1]["content"], format!("about {}", &first_message(&body)[..40]));
    }
}

#[test]
#[cfg(unix)]
fn a_pipe_that_never_ends_is_refused() {
    use std::io::Write;
    let long_row = format!("{{\"prompt\": \"{}\"}}\n", "a".repeat(1000));
    for (flag, unit, message) in [
        ("--trace", "\0", wording::NOT_UNICODE),
        ("--concurrency 1 --data", "a", wording::ROW_TOO_LARGE),
        ("--concurrency 1 --data", &long_row, wording::ENDLESS_FILE),
    ] {
        let dir = TestDir::new();
        let mut command = dir.command(&format!("run sim --dry-run {flag} /dev/stdin"));
        let mut child = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (mut pipe, chunk) = (child.stdin.take().unwrap(), unit.repeat(65_536 / unit.len()));
        while pipe.write_all(chunk.as_bytes()).is_ok() {}
        let output = child.wait_with_output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && stderr.contains(message), "{stderr}");
    }
}

#[test]
fn a_dry_run_prints_before_it_has_counted_its_requests() {
    // Counting the requests of a month would take hours.
    for load in [
        "--rate 100000 --duration 720h",
        "--pattern 100000:360h,5:360h",
        "--rate 100000 --warmup 700h --requests 1",
    ] {
        let dir = TestDir::new();
        let mut run = Process(
            dir.command(&format!("run sim --dry-run {load}")).stdout(Stdio::piped()).spawn().unwrap(),
        );
        let mut stdout = BufReader::new(run.0.stdout.take().unwrap());
        let reader = std::thread::spawn(move || {
            let mut line = String::new();
            stdout.read_line(&mut line).map(|_| line)
        });
        assert_eq!(run.status_within(60), Some(0));
        assert!(reader.join().unwrap().unwrap().contains("\"messages\""));
    }
}
