//! `--prometheus`: the page, its counts, and the Grafana dashboard's queries.

use std::fs::File;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::support::mock::{Mock, json_reply, stream, with_model_list};
use crate::support::{Process, TestDir, finish, free_port, number, sim, wait_for};

/// The body of a page on loopback. The request has the header by which a scraper is known.
fn get(port: u16, path: &str) -> Option<String> {
    let (mut socket, mut reply) = (TcpStream::connect(("127.0.0.1", port)).ok()?, String::new());
    write!(socket, "GET {path} HTTP/1.0\r\nx-prometheus-scrape-timeout-seconds: 1\r\n\r\n").ok()?;
    socket.read_to_string(&mut reply).ok()?;
    Some(reply.split_once("\r\n\r\n")?.1.into())
}

/// The sum of the series in `page` that have this `name` and whose labels contain `label`.
fn total(page: &str, name: &str, label: &str) -> f64 {
    let lines = page.lines().filter(|line| line.starts_with(&format!("{name}{{")) && line.contains(label));
    lines.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
}

/// Runs a load with these `flags` into the folder `run`, and returns the last page that could be scraped.
fn last_scrape(dir: &TestDir, flags: &str) -> String {
    let (port, mut page) = (free_port(), String::new());
    let mut run = dir.start(&format!("run {flags} --out run --prometheus {port}"));
    wait_for(60, || {
        page = get(port, "/metrics").unwrap_or(page.clone());
        run.0.try_wait().unwrap().is_some()
    });
    page
}

#[test]
fn canaries_are_left_out_of_the_histogram_of_durations_as_they_are_in_a_report() {
    let dir = TestDir::new();
    let page = last_scrape(&dir, "sim --concurrency 8 --requests 40 --output-tokens 2 --canaries 25%");
    let counted = number(&dir.report()["steps"][0]["e2el_ms"]["n"]);
    assert!((1.0..40.0).contains(&counted), "{counted}");
    assert_eq!(total(&page, "gen_ai_client_operation_duration_seconds_count", ""), counted);
}

#[test]
fn the_last_scrape_has_the_counts_of_the_report() {
    let mock = Mock::start(with_model_list(|request| match request.body.to_string().len() % 3 {
        0 => json_reply(500, &Value::Null),
        _ => stream(&[20, 5, 5]),
    }));
    let flags = "--no-probe --concurrency 2 --requests 40 --input-tokens 8..40 --label tp=\"4\"";
    let dir = TestDir::new();
    let page = last_scrape(&dir, &format!("{} {flags}", mock.url()));
    let requests = &dir.report()["steps"][0]["requests"];
    let (ok, errors) = (number(&requests["ok"]), number(&requests["error"]));
    assert!(ok > 0.0 && errors > 0.0 && page.contains(r#"label_tp="\"4\"""#), "{page}");
    for (name, label, expected) in [
        ("loadline_requests_total", "outcome=\"ok\"", ok),
        ("loadline_requests_total", "outcome=\"error\"", errors),
        ("gen_ai_client_operation_duration_seconds_count", "error_type=\"http\"", errors),
        ("gen_ai_client_operation_time_to_first_chunk_seconds_count", "", ok),
        ("gen_ai_client_token_usage_sum", "type=\"output\"", 3.0 * ok),
    ] {
        assert_eq!(total(&page, name, label), expected, "{name} {label}");
    }
}

#[test]
fn a_port_that_is_taken_is_refused_before_any_request() {
    let (taken, mock) = (TcpListener::bind("127.0.0.1:0").unwrap(), Mock::start(|_| stream(&[0])));
    let flags = format!("--concurrency 1 --prometheus {}", taken.local_addr().unwrap());
    TestDir::new().run(&format!("run {} {flags}", mock.url())).exits(2).prints("another port");
    assert!(mock.requests().is_empty());
}

/// A Prometheus that scrapes the `targets` every second, and its port.
fn prometheus(dir: &TestDir, targets: &[u16]) -> (Process, u16) {
    let (port, targets) =
        (free_port(), Vec::from_iter(targets.iter().map(|port| format!("127.0.0.1:{port}"))));
    let config = format!(
        "{{global: {{scrape_interval: 1s}}, scrape_configs: [{{job_name: a, static_configs: [{{targets: {targets:?}}}]}}]}}"
    );
    dir.write("prometheus.yml", &config);
    let mut command = Command::new("prometheus");
    command.current_dir(dir.path("")).arg(format!("--web.listen-address=127.0.0.1:{port}"));
    command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]).stderr(Stdio::null());
    let process = Process(command.spawn().unwrap());
    wait_for(60, || !query(port, "up").is_empty());
    (process, port)
}

/// The value of each series that a query gives now.
fn query(port: u16, expression: &str) -> Vec<f64> {
    let encoded: String = url::form_urlencoded::byte_serialize(expression.as_bytes()).collect();
    let reply = get(port, &format!("/api/v1/query?query={encoded}")).unwrap_or_default();
    let reply: Value = serde_json::from_str(&reply).unwrap_or_default();
    let series = reply["data"]["result"].as_array().into_iter().flatten();
    series.map(|series| series["value"][1].as_str().unwrap().parse().unwrap()).collect()
}

#[test]
#[ignore = "needs Prometheus and promtool"]
fn a_real_prometheus_gets_the_reports_counts_and_data_for_every_query_of_the_dashboard() {
    let (dir, (_sim, url)) = (TestDir::new(), sim("--slots 2 --max-queue 0"));
    let runs = [
        ("chat/completions", "--rate 20 --output-tokens 8 --retries 1 --backoff 10ms"),
        ("embeddings", "--concurrency 1 --inputs 2"),
        ("audio/speech", "--rate 2 --input-tokens 4"),
    ];
    let ports = runs.map(|_| free_port());
    let (_prometheus, port) = prometheus(&dir, &ports);
    let start = |(nth, (route, flags)): (usize, &(&str, &str))| {
        dir.start(&format!(
            "run {url}/v1/{route} {flags} --no-probe --duration 8s --out run{nth} --prometheus {}",
            ports[nth]
        ))
    };
    let mut processes: Vec<Process> = runs.iter().enumerate().map(start).collect();

    let dashboard: Value = serde_json::from_str(include_str!("../examples/grafana.json")).unwrap();
    let targets =
        dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    let filled = |target: &Value| {
        target["expr"].as_str().unwrap().replace("$instance", ".*").replace("$__rate_interval", "1m")
    };
    let mut without_data: Vec<String> = targets.map(filled).collect();
    while processes[0].0.try_wait().unwrap().is_none() {
        without_data.retain(|expression| !query(port, expression).iter().any(|&value| value > 0.0));
        get(ports[0], "/metrics").into_iter().for_each(|page| dir.write("page.txt", &page));
        // Only Prometheus is to scrape at the end, so that the run waits for it.
        if without_data.is_empty() {
            break;
        }
        std::thread::sleep(std::time::Duration::from_millis(200));
    }
    assert_eq!(without_data, Vec::<String>::new());
    finish(
        Command::new("promtool").args(["check", "metrics"]).stdin(File::open(dir.path("page.txt")).unwrap()),
    )
    .exits(0);

    for (nth, process) in processes.iter_mut().enumerate() {
        process.status_within(60);
        let report: Value = serde_json::from_str(&dir.read(&format!("run{nth}/report.json"))).unwrap();
        for outcome in ["ok", "error"] {
            let series = format!(
                r#"loadline_requests_total{{instance="127.0.0.1:{}",outcome="{outcome}",measured="true"}}"#,
                ports[nth]
            );
            let expected = [number(&report["steps"][0]["requests"][outcome])];
            wait_for(10, || query(port, &format!("max_over_time({series}[5m])")) == expected);
        }
    }
}
