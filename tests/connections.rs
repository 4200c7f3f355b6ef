//! Keeping or replacing connections to a server.

use std::collections::BTreeSet;
use std::io::{self, Read, Write};
use std::net::TcpListener;
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::support::mock::{Action, Mock, followed_by, json_reply, stream, tokens};
use crate::support::{TestDir, free_port, retry_after_a_stall};
use crate::wording;

/// Sends 20 requests one after another, and returns how many connections they took.
fn twenty_in_turn(mock: &Mock) -> usize {
    let dir = TestDir::new();
    let flags = "--model m --no-probe --concurrency 1 --requests 20 --json";
    let report = dir.run(&format!("run {} {flags}", mock.url())).exits(0).json();
    assert_eq!(report["steps"][0]["requests"], json!({"ok": 20, "error": 0, "cancelled": 0, "abandoned": 0}));
    assert_eq!(mock.requests().len(), 20);
    mock.requests().iter().map(|request| request.connection).collect::<BTreeSet<_>>().len()
}

#[test]
fn an_open_connection_is_used_again() {
    assert!(twenty_in_turn(&Mock::start(|_| stream(&[20]))) <= 4);
}

#[test]
fn a_server_that_closes_up_to_150_ms_after_each_stream_causes_no_failure() {
    retry_after_a_stall(|| {
        for wait in [0, 5, 150] {
            assert_eq!(
                twenty_in_turn(&Mock::start(move |_| followed_by(
                    stream(&[5]),
                    [Action::Wait(wait), Action::Close]
                ))),
                20
            );
        }
    });
}

#[test]
fn a_kept_connection_that_dies_well_after_the_request_is_a_failure_and_is_not_retried() {
    for (good, wait) in [(1, 2500), (2, 700)] {
        let served = AtomicUsize::new(0);
        let mock = Mock::start(move |_| match served.fetch_add(1, Relaxed) < good {
            true => stream(&[0]),
            false => vec![Action::Wait(wait), Action::Close],
        });
        let flags =
            format!("--model m --no-probe --rate 1 --arrival constant --requests {} --threads 1", good + 1);
        TestDir::new().run(&format!("run {} {flags}", mock.url())).prints(&wording::failed(1, "connect"));
        assert_eq!(mock.requests().len(), good + 1);
    }
}

#[test]
fn a_request_that_the_server_read_and_dropped_is_a_failure_and_is_not_sent_again() {
    for wait in [0, 40] {
        let served = AtomicUsize::new(0);
        let mock = Mock::start(move |_| match served.fetch_add(1, Relaxed) % 5 {
            4 => vec![Action::Wait(wait), Action::Close],
            _ => stream(&[0]),
        });
        let flags = "--model m --no-probe --rate 10 --arrival constant --requests 15 --threads 1 --json";
        let report = TestDir::new().run(&format!("run {} {flags}", mock.url())).json();
        assert_eq!(
            report["steps"][0]["requests"],
            json!({"ok": 12, "error": 3, "cancelled": 0, "abandoned": 0})
        );
        assert_eq!(mock.requests().len(), 15);
    }
}

#[test]
fn a_server_that_drops_every_request_on_a_kept_connection_has_failures() {
    let served = Mutex::new(BTreeSet::new());
    let mock = Mock::start(move |request| match served.lock().unwrap().insert(request.connection) {
        true => stream(&[0]),
        false => vec![Action::Close],
    });
    let (dir, flags) =
        (TestDir::new(), "--model m --no-probe --rate 10 --arrival constant --requests 20 --threads 1");
    dir.run(&format!("run {} {flags} --out run", mock.url()));
    assert!(dir.records().iter().any(|record| record["error"]["kind"] == "connect"));
}

#[test]
fn a_request_that_the_server_read_and_answered_with_a_reset_is_a_failure() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let flags =
        "--model m --no-probe --no-metrics --no-stream --rate 5 --arrival constant --requests 5 --threads 1";
    let command = format!("run {} {flags} --input-tokens 8 --json", listener.local_addr().unwrap());
    thread::spawn(move || {
        let Action::Write(reply) = &json_reply(200, &json!({"choices": [{"message": {"content": "a"}}]}))[0]
        else {
            return;
        };
        let mut served = 0;
        for mut socket in listener.incoming().flatten() {
            socket2::SockRef::from(&socket).set_linger(Some(Duration::ZERO)).unwrap();
            while let Ok(1..) = socket.read(&mut [0; 4096]) {
                served += 1;
                if served == 5 || socket.write_all(reply.as_bytes()).is_err() {
                    break;
                }
            }
        }
    });
    let report = TestDir::new().run(&command).json();
    assert_eq!(report["steps"][0]["requests"], json!({"ok": 4, "error": 1, "cancelled": 0, "abandoned": 0}));
}

#[test]
fn an_unreachable_server_ends_any_run_within_seconds() {
    let url = format!("127.0.0.1:{}", free_port());
    for command in
        ["sweep", "sweep --model m", "sweep --model m --no-probe", "run --rate 1 --model m --no-probe"]
    {
        let (dir, start) = (TestDir::new(), Instant::now());
        dir.run(&format!("{command} {url}")).exits(1).prints(&url).prints(wording::CHECK_THE_SERVER);
        assert!(start.elapsed() < Duration::from_secs(10));
    }
}

#[test]
fn a_parting_408_on_a_kept_connection_is_no_failure() {
    let served = Mutex::new(BTreeSet::new());
    let mock = Mock::start(move |request| match served.lock().unwrap().insert(request.connection) {
        true => stream(&[0]),
        false => followed_by(json_reply(408, &json!({})), [Action::Close]),
    });
    let flags = "--model m --no-probe --rate 4 --arrival constant --requests 4 --threads 1 --json";
    let report = TestDir::new().run(&format!("run {} {flags}", mock.url())).exits(0).json();
    assert!(report["steps"][0]["requests"]["ok"] == 4 && mock.requests().len() > 4);
}

#[test]
fn a_stream_that_is_given_up_is_hung_up_on_at_once() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let flags = "--model m --no-probe --no-metrics --concurrency 1 --requests 2 --timeout 3s --json";
    let command = format!("run {} {flags}", listener.local_addr().unwrap());
    // The server takes the second request only once the connection of the first has closed.
    thread::spawn(move || {
        for (reply, socket) in [tokens(&[0]), stream(&[0])].into_iter().zip(listener.incoming()) {
            let mut socket = socket.unwrap();
            assert!(socket.read(&mut [0; 64]).unwrap() > 0);
            for action in reply {
                if let Action::Write(text) = action {
                    socket.write_all(text.as_bytes()).unwrap();
                }
            }
            let _ = io::copy(&mut socket, &mut io::sink());
        }
    });
    let report = TestDir::new().run(&command).json();
    assert_eq!(report["steps"][0]["requests"], json!({"ok": 1, "error": 1, "cancelled": 0, "abandoned": 0}));
}
