//! What the app's server refuses.

use std::fs;
use std::io::Write;

use serde_json::json;

use crate::support::fixture::dir_with_short_runs;
use crate::support::mock::{Mock, stream};
use crate::support::ui::{LONG_PLAN, Reply, Ui, bearer, next_message, token};
use crate::support::{TestDir, wait_for};
use crate::wording;

const VIEWING: [&str; 8] = [
    "GET /api/access",
    "GET /api/view-token",
    "GET /api/runs",
    "GET /api/starting",
    "GET /api/tunes",
    "GET /api/runs/old",
    "GET /api/runs/old/page",
    "GET /api/runs/old/parquet",
];
const CONTROLLING: [&str; 13] = [
    "POST /api/files/rows.txt",
    "POST /api/inspect",
    "POST /api/runs",
    "POST /api/check",
    "GET /api/tune-command",
    "POST /api/tunes",
    "POST /api/tunes/old/stop",
    "DELETE /api/starting",
    "DELETE /api/starting/0123",
    "POST /api/runs/old/stop",
    "DELETE /api/runs/old",
    "GET /api/runs/old/plan",
    "GET /api/runs/old/withheld",
];

fn with_a_run() -> (TestDir, Ui) {
    let dir = dir_with_short_runs(&["results/old"]);
    let ui = Ui::start(&dir);
    (dir, ui)
}

#[test]
fn the_apps_own_files_need_no_token() {
    let (_dir, ui) = with_a_run();
    for path in ["/", "/new", "/runs", "/runs/old", "/app.js", "/app.css", "/app.wasm"] {
        let reply = ui.send(&format!("GET {path}"), &[], "");
        assert!(reply.status == 200 && !reply.body.contains(token(&ui.link)), "{path}");
        assert!(
            reply.head.contains(
                "content-security-policy: default-src 'none'; script-src 'self' 'wasm-unsafe-eval';"
            )
        );
    }
}

#[test]
fn data_and_control_need_the_right_token() {
    let (dir, ui) = with_a_run();
    let (right, body) = (bearer(&ui.link), json!({"plan": LONG_PLAN}).to_string());
    let wrong = [
        "X-None: 1",
        "Authorization: Bearer ",
        &right[..right.len() - 1],
        &format!("{right}0"),
        &bearer(&Ui::start(&dir).link),
    ];
    for (line, header) in
        VIEWING.iter().chain(&CONTROLLING).flat_map(|line| wrong.map(|header| (line, header)))
    {
        assert_eq!(ui.send(line, &[header], &body).status, 401, "{line} with {header}");
    }
    assert_eq!(ui.request("GET /api/runs").json().as_array().unwrap().len(), 1);
}

#[test]
fn a_token_is_not_a_ticket() {
    let (_dir, ui) = with_a_run();
    assert_eq!(ui.send("POST /api/redeem", &[&bearer(&ui.view_link)], "").status, 401);
}

#[test]
fn a_websocket_takes_only_the_view_token() {
    let (_dir, ui) = with_a_run();
    let tokens = ["", "wrong", token(&ui.link), token(&ui.view_link)];
    assert_eq!(tokens.map(|token| ui.socket("old", token, &[]).0), [401, 401, 401, 101]);
}

#[test]
fn the_view_only_token_can_start_stop_and_delete_nothing() {
    let (dir, ui) = with_a_run();
    let (view, body) = (bearer(&ui.view_link), json!({"plan": LONG_PLAN}).to_string());
    assert_eq!(VIEWING.map(|line| ui.send(line, &[&view], "").status), [200; VIEWING.len()]);
    assert_eq!(CONTROLLING.map(|line| ui.send(line, &[&view], &body).status), [403; CONTROLLING.len()]);
    assert_eq!(ui.socket("old", token(&ui.view_link), &[]).0, 101);
    assert!(
        dir.path("results/old/requests.jsonl").exists()
            && fs::read_dir(dir.path("results")).unwrap().count() == 1
    );
}

/// The status of a request that has the right token and these further headers.
fn status(ui: &Ui, line: &str, headers: &[&str]) -> u16 {
    ui.send(line, &[&[&*bearer(&ui.link)], headers].concat(), "").status
}

#[test]
fn a_foreign_host_is_refused_even_with_the_token() {
    let (_dir, ui) = with_a_run();
    for host in
        ["example.test", "127.0.0.1.example.test:80", "localhost.example.test", "example.test@localhost", ""]
    {
        assert_eq!(
            ["GET /", "GET /api/runs"].map(|line| status(&ui, line, &[&format!("Host: {host}")])),
            [403; 2],
            "{host}"
        );
    }
}

#[test]
fn loopback_at_another_port_is_allowed_for_tunnels() {
    let (_dir, ui) = with_a_run();
    for host in ["localhost:9", "127.0.0.1:9", "[::1]:9", "LOCALHOST"] {
        assert_eq!(
            status(&ui, "GET /api/runs", &[&format!("Host: {host}"), &format!("Origin: http://{host}")]),
            200
        );
    }
}

#[test]
fn a_foreign_origin_is_refused_even_with_the_token() {
    let (_dir, ui) = with_a_run();
    for origin in ["Origin: http://example.test", "Origin: null", "Origin: http://127.0.0.1:9"] {
        assert_eq!(
            [
                status(&ui, "DELETE /api/runs/old", &[origin]),
                ui.socket("old", token(&ui.view_link), &[origin]).0
            ],
            [403; 2]
        );
    }
}

#[test]
fn a_runs_name_cannot_reach_outside_the_results_folder() {
    let dir = dir_with_short_runs(&["results/old", "outside"]);
    let ui = Ui::start(&dir);
    #[cfg(unix)]
    {
        use std::os::unix::fs::symlink;
        symlink(dir.path("outside"), dir.path("results/link")).unwrap();
        fs::create_dir(dir.path("results/files")).unwrap();
        for file in ["plan.toml", "events.jsonl", "requests.jsonl"] {
            symlink(dir.path("outside").join(file), dir.path("results/files").join(file)).unwrap();
        }
    }
    let absolute = dir.path("outside").display().to_string().replace('/', "%2F");
    for name in [
        "..%2Foutside",
        "old%2F..%2F..%2Foutside",
        "%2E%2E",
        ".",
        "..%5Coutside",
        "%00",
        "%FF",
        "link",
        "files",
        &absolute,
    ] {
        for (verb, rest) in
            [("GET", ""), ("GET", "/page"), ("GET", "/plan"), ("POST", "/stop"), ("DELETE", "")]
        {
            assert_eq!(
                ui.request(&format!("{verb} /api/runs/{name}{rest}")).status,
                404,
                "{verb} {name}{rest}"
            );
        }
    }
    assert!(
        dir.path("outside/plan.toml").exists()
            && ui.request("GET /api/runs").json().as_array().unwrap().len() == 1
    );
}

#[test]
fn the_size_of_a_plan_is_bounded() {
    let dir = TestDir::new();
    let ui = Ui::start(&dir);
    let padded =
        |bytes: usize| ui.post("/api/runs", &format!("{LONG_PLAN}\n#{}", " ".repeat(bytes)), json!("none"));
    assert!(padded(1 << 20).body.contains(wording::PLAN_TOO_LARGE));
    assert_eq!(padded(2 << 20).status, 413);
}

#[test]
fn a_large_websocket_message_ends_the_socket_and_not_the_run() {
    let dir = TestDir::new();
    let ui = Ui::start(&dir);
    let name = ui.post("/api/runs", LONG_PLAN, json!("none")).json();
    let (_, mut socket) = ui.socket(name.as_str().unwrap(), token(&ui.view_link), &[]);
    assert!(next_message(&mut socket).unwrap().get("live").is_some());
    // The head of a masked text frame of 65,535 bytes.
    socket.get_mut().write_all(&[0x81, 0xfe, 0xff, 0xff, 0, 0, 0, 0]).unwrap();
    assert!(std::iter::from_fn(|| next_message(&mut socket)).take(30).count() < 30);
    assert_eq!(ui.state_of(name.as_str().unwrap()), "running");
}

#[test]
fn the_runners_key_is_sent_only_if_the_form_asks_for_it() {
    let (dir, mock) = (TestDir::new(), Mock::start(|_| stream(&[0, 0])));
    let ui = Ui::spawn(dir.command("--no-open --port 0").env("LOADLINE_API_KEY", "runner-key"));
    let plan = format!(
        "target = {{ url = '{}', model = 'm' }}\nload = {{ concurrency = 1, requests = 1 }}",
        mock.url()
    );
    for (key, header) in [
        (json!("none"), None),
        (json!({"typed": "typed-key"}), Some("typed-key")),
        (json!("environment"), Some("runner-key")),
    ] {
        let before = mock.requests().len();
        assert!(ui.post("/api/check", &plan, key.clone()).json()["trial"].is_object());
        let name = ui.post("/api/runs", &plan, key).json().as_str().unwrap().to_owned();
        wait_for(60, || dir.path(&format!("results/{name}/report.html")).exists());
        for request in &mock.requests()[before..] {
            assert_eq!(
                request.head.lines().find_map(|line| line.strip_prefix("authorization: Bearer ")),
                header
            );
        }
        for file in fs::read_dir(dir.path("results").join(name)).unwrap() {
            let text = fs::read_to_string(file.unwrap().path()).unwrap();
            assert!(!text.contains("runner-key") && !text.contains("typed-key"));
        }
    }
    assert_eq!(
        ui.request("GET /api/access").json(),
        json!({"can_control": true, "has_key": true, "can_tune": false})
    );
}

#[test]
fn nothing_disturbs_the_one_run_that_is_going() {
    let dir = TestDir::new();
    let ui = Ui::start(&dir);
    let start = || ui.post("/api/runs", LONG_PLAN, json!("none"));
    let replies =
        std::thread::scope(|scope| [(); 3].map(|()| scope.spawn(start)).map(|start| start.join().unwrap()));
    let (started, refused): (Vec<_>, Vec<_>) = replies.iter().partition(|reply| reply.status == 200);
    assert!(
        started.len() == 1
            && refused
                .iter()
                .all(|reply| reply.status == 409 && reply.body.contains(wording::ONE_RUN_AT_A_TIME))
    );
    let name = started[0].json().as_str().unwrap().to_owned();
    assert_eq!(ui.request(&format!("DELETE /api/runs/{name}")).status, 409);
    // A check sends no trial request, which would disturb the run.
    assert!(ui.post("/api/check", LONG_PLAN, json!("none")).json()["trial"].is_null());
}

/// A plan that sends the prompts in the file at `path`.
fn plan(path: &str) -> String {
    format!("target.url = 'sim'\nload = {{ rate = 50, requests = 1 }}\n[[class]]\ndata = {}", json!(path))
}

fn upload(ui: &Ui, name: &str, text: &str) -> Reply {
    ui.send(&format!("POST /api/files/{name}"), &[&bearer(&ui.link)], text)
}

#[test]
fn a_page_cannot_send_a_file_that_was_not_uploaded() {
    let (dir, ui) = with_a_run();
    dir.write("private.txt", "a secret\n");
    #[cfg(unix)]
    std::os::unix::fs::symlink("../private.txt", dir.path("results/link.txt")).unwrap();
    for path in ["private.txt", "results/../private.txt", "results/link.txt", "missing.txt"] {
        for route in ["/api/inspect", "/api/runs"] {
            let reply = ui.post(route, &plan(path), json!("none"));
            assert!(reply.status == 422 && reply.body.contains(wording::UPLOAD_IT), "{path}: {}", reply.body);
        }
    }
}

#[test]
fn a_page_can_send_a_file_that_a_run_has_used() {
    let (dir, ui) = with_a_run();
    dir.write("private.txt", "a secret\n");
    dir.run("run sim --rate 50 --requests 1 --data private.txt --out results/used").exits(0);
    assert_eq!(ui.post("/api/inspect", &plan("private.txt"), json!("none")).status, 200);
}

#[test]
fn an_upload_is_kept_apart_in_the_results_folder() {
    let (_dir, ui) = with_a_run();
    // The file is over the 2 MiB limit of other requests. It has few rows, since a debug build is slow for each row.
    let large = format!("{}\n", "a prompt ".repeat(25_000)).repeat(16);
    let paths = [upload(&ui, "..%2F..%2Frows.txt", &large).json(), upload(&ui, "rows.txt", "a").json()];
    assert!(
        paths[0] != paths[1]
            && paths.iter().all(|path| path.as_str().unwrap().starts_with("results/uploads/"))
    );
    let [large, small] = paths.map(|path| {
        ui.post("/api/inspect", &plan(path.as_str().unwrap()), json!("none")).json()["lines"][0].take()
    });
    assert!(large.as_str().unwrap().starts_with(wording::SIXTEEN_PROMPTS), "{large}");
    assert_eq!(small, wording::ONE_PROMPT);
}

#[test]
fn an_upload_needs_a_file_name() {
    let (_dir, ui) = with_a_run();
    assert_eq!(upload(&ui, "%2E%2E", "a").status, 422);
}

#[test]
fn an_uploaded_plan_does_not_pass_for_a_run() {
    let (dir, ui) = with_a_run();
    dir.write("other.txt", "a secret\n");
    for name in ["plan.toml", "requests.jsonl"] {
        upload(&ui, name, &plan(dir.path("other.txt").to_str().unwrap())).json();
    }
    assert_eq!(ui.post("/api/inspect", &plan("other.txt"), json!("none")).status, 422);
    assert_eq!(ui.request("GET /api/runs").json().as_array().unwrap().len(), 1);
}
