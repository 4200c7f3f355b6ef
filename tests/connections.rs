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

use crate::support::mock::{Act, Mock, stream, then, tokens, whole};
use crate::support::{Desk, free_port};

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
fn a_server_that_closes_after_each_stream_causes_no_failure_even_if_it_closes_150_ms_late() {
    for wait in [0, 5, 150] {
        assert_eq!(
            twenty_in_turn(&Mock::start(move |_| then(stream(&[5]), [Act::Wait(wait), Act::Close]))),
            20
        );
    }
}

#[test]
fn a_kept_connection_that_dies_well_after_the_request_is_a_failure_and_is_not_retried() {
    for (good, wait) in [(1, 2500), (2, 700)] {
        let served = AtomicUsize::new(0);
        let mock = Mock::start(move |_| match served.fetch_add(1, Relaxed) < good {
            true => stream(&[0]),
            false => vec![Act::Wait(wait), Act::Close],
        });
        let flags =
            format!("--model m --no-probe --rate 1 --arrival constant --requests {} --threads 1", good + 1);
        Desk::new().run(&format!("run {} {flags}", mock.url())).says("1 request failed (connect)");
        assert_eq!(mock.requests().len(), good + 1);
    }
}

#[test]
fn a_request_that_the_server_read_and_dropped_is_a_failure_and_is_not_sent_again() {
    for wait in [0, 40] {
        let served = AtomicUsize::new(0);
        let mock = Mock::start(move |_| match served.fetch_add(1, Relaxed) % 5 {
            4 => vec![Act::Wait(wait), Act::Close],
            _ => stream(&[0]),
        });
        let flags = "--model m --no-probe --rate 10 --arrival constant --requests 15 --threads 1 --json";
        let report = Desk::new().run(&format!("run {} {flags}", mock.url())).json();
        assert_eq!(report["steps"][0]["requests"], json!({"ok": 12, "error": 3, "cancelled": 0}));
        assert_eq!(mock.requests().len(), 15);
    }
}

#[test]
fn a_server_that_drops_every_request_on_a_kept_connection_has_failures() {
    let served = Mutex::new(BTreeSet::new());
    let mock = Mock::start(move |request| match served.lock().unwrap().insert(request.connection) {
        true => stream(&[0]),
        false => vec![Act::Close],
    });
    let (desk, flags) =
        (Desk::new(), "--model m --no-probe --rate 10 --arrival constant --requests 20 --threads 1");
    desk.run(&format!("run {} {flags} --out run", mock.url()));
    assert!(desk.records().iter().any(|record| record["error"]["kind"] == "connect"));
}

#[test]
fn a_request_that_the_server_read_and_answered_with_a_reset_is_a_failure() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let flags =
        "--model m --no-probe --no-metrics --no-stream --rate 5 --arrival constant --requests 5 --threads 1";
    let command = format!("run {} {flags} --input-tokens 8 --json", listener.local_addr().unwrap());
    thread::spawn(move || {
        let Act::Write(reply) = &whole(200, &json!({"choices": [{"message": {"content": "a"}}]}))[0] else {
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
    let report = Desk::new().run(&command).json();
    assert_eq!(report["steps"][0]["requests"], json!({"ok": 4, "error": 1, "cancelled": 0}));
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

#[test]
fn a_parting_408_on_a_kept_connection_is_no_failure() {
    let served = Mutex::new(BTreeSet::new());
    let mock = Mock::start(move |request| match served.lock().unwrap().insert(request.connection) {
        true => stream(&[0]),
        false => then(whole(408, &json!({})), [Act::Close]),
    });
    let flags = "--model m --no-probe --rate 4 --arrival constant --requests 4 --threads 1 --json";
    let report = Desk::new().run(&format!("run {} {flags}", mock.url())).exits(0).json();
    assert!(report["steps"][0]["requests"]["ok"] == 4 && mock.requests().len() > 4);
}

#[test]
fn a_stream_that_is_given_up_is_hung_up_on_at_once() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let flags = "--model m --no-probe --no-metrics --concurrency 1 --requests 2 --timeout 3s --json";
    let command = format!("run {} {flags}", listener.local_addr().unwrap());
    // It serves the second request only once the first one's connection has closed.
    thread::spawn(move || {
        for (reply, socket) in [tokens(&[0]), stream(&[0])].into_iter().zip(listener.incoming()) {
            let mut socket = socket.unwrap();
            assert!(socket.read(&mut [0; 64]).unwrap() > 0);
            for act in reply {
                if let Act::Write(text) = act {
                    socket.write_all(text.as_bytes()).unwrap();
                }
            }
            let _ = io::copy(&mut socket, &mut io::sink());
        }
    });
    let report = Desk::new().run(&command).json();
    assert_eq!(report["steps"][0]["requests"], json!({"ok": 1, "error": 1, "cancelled": 0}));
}
