//! Watching and stopping a run, and the links that lead to it.

use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::{fs, io, thread};

use serde_json::json;

use super::{RESULT_ROWS, live_points, start};
use crate::support::browser::Browser;
use crate::support::mock::{Mock, json_reply, stream, with_model_list};
use crate::support::ui::{Ui, token};
use crate::support::{TestDir, wait_for};
use crate::wording;

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn a_run_is_stopped_repeated_and_deleted() {
    let dir = TestDir::new();
    let (ui, browser) = start(&dir);
    browser.go(&ui.link);
    browser.click("label", "Concurrency");
    browser.fill("#concurrency", "3");
    browser.fill("#duration", "5m");
    browser.click("button", "Start");
    wait_for(60, || live_points(&browser) >= 3);
    browser.click("button", "Stop");
    browser.wait_for_text(".notice", wording::INTERRUPTED);
    browser.wait_for_text(RESULT_ROWS, "3 users");

    browser.click("a", "Run again");
    browser.wait_for_text(".launch .command", "--concurrency 3");
    browser.click("nav a", "Runs");
    browser.wait_for_text(".runs li", "Interrupted");
    for is_confirmed in [false, true] {
        assert_eq!(fs::read_dir(dir.path("results")).unwrap().count(), 1);
        browser.click("button", "Delete");
        browser.answer_dialog(is_confirmed);
    }
    browser.wait_for_text(".empty", "no runs");
    assert_eq!(fs::read_dir(dir.path("results")).unwrap().count(), 0);
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn failing_requests_are_a_notice_with_their_cause_and_a_line_on_the_chart() {
    let (dir, requests) = (TestDir::new(), AtomicUsize::new(0));
    let mock = Mock::start(with_model_list(move |_| match requests.fetch_add(1, Ordering::Relaxed) {
        nth if nth < 5 || nth % 3 == 0 => stream(&[1, 1]),
        _ => json_reply(500, &json!({"error": {"message": "engine <b id=hit>dead"}})),
    }));
    let _run =
        dir.start(&format!("run {} --rate 20 --duration 2m --output-tokens 2 --out results/run", mock.url()));
    let (ui, browser) = start(&dir);
    wait_for(60, || ui.state_of("run") == "running");
    browser.go(&ui.view_link.replace("/runs#", "/runs/run#"));
    browser.wait_for_text("#failures .notice.is-fail", "engine <b id=hit>dead");
    browser.wait_for_text(".live .legend", "Failed");
    assert_eq!(browser.texts(".live .chart .series.fail").len(), 1);
}

/// Forwards a new port to `port`. It returns the new port, and the connections so that a test can cut them.
fn tunnel(port: u16) -> (u16, Arc<Mutex<Vec<TcpStream>>>) {
    let (listener, open) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<Vec<TcpStream>>>::default());
    let (tunnel_port, kept) = (listener.local_addr().unwrap().port(), open.clone());
    thread::spawn(move || {
        for near in listener.incoming().flatten() {
            let Ok(far) = TcpStream::connect(("127.0.0.1", port)) else { return };
            for (from, to) in [(&near, &far), (&far, &near)] {
                let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                thread::spawn(move || {
                    io::copy(&mut from, &mut to).and_then(|_| to.shutdown(Shutdown::Write))
                });
            }
            kept.lock().unwrap().push(near);
        }
    });
    (tunnel_port, open)
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn a_colleague_watches_a_headless_run_through_a_tunnel_that_drops() {
    let dir = TestDir::new();
    let (ui, browser) = start(&dir);
    let (port, connections) = tunnel(ui.port);
    browser.go(&format!("http://127.0.0.1:{port}/runs"));
    browser.wait_for_text(".notice", "no valid token");
    browser.go(&format!("http://127.0.0.1:{port}/runs#token={}", token(&ui.view_link)));
    browser.wait_for_text("nav", "View only");
    let _run = dir.start("run sim --rate 10 --duration 5m --out results/night/one");
    browser.wait_for_text(".runs li", "Running");
    browser.click(".runs a", "The simulated server");
    wait_for(60, || live_points(&browser) >= 3);
    assert_eq!(browser.texts("button"), ["Copy"]);
    browser.click("summary", "View-only link");
    browser.wait_for_text(
        "#view-link",
        &format!("http://127.0.0.1:{port}/runs/night%2Fone#token={}", token(&ui.view_link)),
    );

    let before = live_points(&browser);
    connections.lock().unwrap().drain(..).for_each(|socket| drop(socket.shutdown(Shutdown::Both)));
    wait_for(60, || live_points(&browser) >= before + 4 && browser.texts(".notice.is-fail").is_empty());
    ui.request("POST /api/runs/night%2Fone/stop").json();
    browser.wait_for_text(".notice", wording::INTERRUPTED);
    assert!(!browser.texts("a").contains(&"Run again".into()));
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs Chromium and chromedriver"]
fn the_link_that_is_opened_works_once_and_is_not_the_token() {
    use std::os::unix::fs::PermissionsExt;

    let dir = TestDir::new();
    fs::write(dir.path("xdg-open"), "#!/bin/sh\nprintf '%s\\n' \"$1\" >opened").unwrap();
    fs::set_permissions(dir.path("xdg-open"), fs::Permissions::from_mode(0o755)).unwrap();
    let ui = Ui::spawn(dir.command("--port 0").env("PATH", dir.path("")).env("DISPLAY", ":0"));
    wait_for(60, || fs::read_to_string(dir.path("opened")).is_ok_and(|link| link.ends_with('\n')));
    let link = dir.read("opened").trim().to_owned();
    let bearer = format!("Authorization: Bearer {}", link.split_once("#ticket=").unwrap().1);
    assert!(!link.contains(token(&ui.link)) && ui.send("GET /api/runs", &[&bearer], "").status == 401);

    let browser = Browser::start(&dir.path("downloads"));
    browser.go(&link);
    browser.wait_for_text("#connection", "Connected");
    browser.reload();
    browser.wait_for_text("#connection", "Connected");
    assert_eq!(ui.send("POST /api/redeem", &[&bearer], "").status, 401);
}
