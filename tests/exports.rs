//! The exports of a run: the page, CSV, Markdown and JUnit.

use std::sync::atomic::{AtomicU32, Ordering};

use loadline_shared::report::snapshot::Snapshot;
use roxmltree::Document;
use serde_json::json;

use crate::support::fixture::{Fixture, SHORT, Shared};
use crate::support::mock::{Mock, json_reply, stream, with_model_list};
use crate::support::{Outcome, TestDir, finish};
use crate::wording;

pub const MODEL: &str = "=cmd|'</title><img src=x onerror=document.title=`hit`>\u{1b}[2J";
pub const LABEL: &str = "@SUM(1)\";=1+1</script><script>document.title='hit'</script>]]>[a](b)";
pub const ERROR: &str = "</pre><b id=hit>bold</b> & \u{1b}]0;title\u{7} \u{fffe}";

/// A run in `results/run` whose model, label and server error are all markup.
pub fn hostile_run(dir: &TestDir) -> Outcome {
    let count = AtomicU32::new(0);
    let mock = Mock::start(move |_| match count.fetch_add(1, Ordering::Relaxed) % 2 {
        0 => stream(&[1, 1]),
        _ => json_reply(400, &json!({"error": ERROR})),
    });
    let mut command = dir
        .command(&format!("run {} --concurrency 1 --requests 4 --slo ttft=1m --out results/run", mock.url()));
    finish(command.args(["--model", MODEL, "--label", &format!("+k={LABEL}")])).exits(3)
}

fn export(dir: &TestDir, run: &str, rest: &str, status: i32) -> String {
    dir.run(&format!("report {run} --export {rest}")).exits(status).stdout
}

/// The data that a page has packed.
pub fn snapshot(page: &str) -> Snapshot {
    Snapshot::unpack(page.split_once("id=\"snapshot\">").unwrap().1.split_once('<').unwrap().0).unwrap()
}

static HOSTILE: Shared<Outcome> = Shared::new(|| Fixture::new(hostile_run));

fn hostile_export(format: &str) -> String {
    export(&HOSTILE.dir(), "results/run", format, 3)
}

#[test]
fn control_characters_are_spelled_out_in_the_terminal_and_in_every_export() {
    let shown =
        HOSTILE.value.clone().prints("\\u{1b}[2J").prints("<b id=hit>bold</b> & \\u{1b}]0;title\\u{7}");
    let [html, csv, markdown, junit] = ["html", "csv", "markdown", "junit"].map(hostile_export);
    for text in [&shown.stdout, &shown.stderr, &html, &csv, &markdown, &junit] {
        assert!(!text.contains(|c: char| c.is_control() && c != '\n'));
    }
}

#[test]
fn markup_stays_text_in_the_page() {
    let html = hostile_export("html");
    assert_eq!(html, HOSTILE.dir().read("results/run/report.html"));
    assert!(
        !html.contains("<img")
            && html.matches("</title>").count() == 1
            && html.matches("</script>").count() == 3
    );
}

#[test]
fn markup_stays_text_in_markdown() {
    let markdown = hostile_export("markdown");
    assert!(!markdown.contains('<') && markdown.contains("\\[a\\](b)") && markdown.contains("=cmd\\|"));
}

#[test]
fn no_cell_of_a_csv_file_is_a_formula() {
    let csv = hostile_export("csv");
    let rows: Vec<csv::StringRecord> =
        csv::Reader::from_reader(csv.as_bytes()).records().map(Result::unwrap).collect();
    assert!(rows.len() == 1 && rows[0].iter().all(|cell| !cell.starts_with(['=', '+', '-', '@'])));
    assert_eq!(rows[0].iter().next_back().unwrap(), format!("'{LABEL}"));
}

#[test]
fn markup_stays_text_in_junit() {
    let junit = hostile_export("junit");
    let document = Document::parse(&junit).unwrap();
    let tags: Vec<&str> =
        document.descendants().filter(|node| node.is_element()).map(|node| node.tag_name().name()).collect();
    assert_eq!(tags, ["testsuites", "testsuite", "testcase", "testcase", "failure", "system-out"]);
    let output = document.descendants().find(|node| node.has_tag_name("system-out")).unwrap().text().unwrap();
    assert!(
        output.contains(LABEL)
            && output.contains("</pre><b id=hit>bold</b> &")
            && output.contains("<img src=x")
    );
}

/// A run in `results/bidi` whose model, class, label and server error each hold a right-to-left override.
pub fn bidi_run(dir: &TestDir) -> Outcome {
    let mock = Mock::start(|_| json_reply(400, &json!({"error": "error\u{202e}"})));
    dir.write("plan.toml", "[[class]]\nname = 'class\u{202e}'\n[[class]]\nname = 'other'");
    let flags = "--plan plan.toml --no-probe --model model\u{202e} --label k=label\u{202e} --slo ttft=1m";
    dir.run(&format!("run {} {flags} --concurrency 1 --requests 4 --out results/bidi", mock.url()))
}

#[test]
fn bidirectional_controls_are_spelled_out_in_the_terminal_and_in_every_export() {
    let dir = TestDir::new();
    let shown = bidi_run(&dir);
    let reports = ["--json", "--export html", "--export csv", "--export markdown", "--export junit"];
    let reports = reports.map(|flags| dir.run(&format!("report results/bidi {flags}")).stdout);
    let dry_run = dir.run("run sim --model model\u{202e} --concurrency 1 --dry-run").stdout;
    for text in [shown.stdout, shown.stderr, dry_run].iter().chain(&reports) {
        assert!(
            text.contains("\\u202e") && !text.contains('\u{202e}'),
            "{}",
            &text[..text.floor_char_boundary(3000)]
        );
    }
}

#[test]
fn the_page_holds_the_report() {
    let dir = SHORT.dir();
    SHORT.value.clone().prints("report.html");
    let page = dir.read("run/report.html");
    assert_eq!(
        loadline_view::json::report(&snapshot(&page).report()),
        dir.read("run/report.json").trim_end()
    );
}

#[test]
fn a_csv_file_has_the_reports_figures() {
    let dir = SHORT.dir();
    let csv = export(&dir, "run", "csv", 0);
    let row: std::collections::HashMap<String, String> =
        csv::Reader::from_reader(csv.as_bytes()).deserialize().next().unwrap().unwrap();
    assert_eq!(row["ttft_p99_ms"].parse::<f64>().unwrap(), dir.report()["steps"][0]["ttft_ms"]["p99"]);
    assert_eq!([&row["verdict"], &row["ok"], &row["concurrency"]], ["pass", "8", ""]);
}

#[test]
fn exports_follow_another_slo_and_leave_the_saved_page() {
    let dir = SHORT.dir();
    let page = dir.read("run/report.html");
    for (slo, status, failures) in [("ttft=1m", 0, "0"), ("e2el=1us", 3, "1")] {
        let junit = export(&dir, "run", &format!("junit --slo {slo}"), status);
        assert_eq!(Document::parse(&junit).unwrap().root_element().attribute("failures"), Some(failures));
    }
    assert!(export(&dir, "run", "markdown --slo e2el=1us", 3).contains(wording::FAILED_STEP_ROW));
    assert!(export(&dir, "run", "html --slo e2el=1us", 3).contains("data-slo=\"e2el=0.001ms\""));
    assert_eq!(dir.read("run/report.html"), page);
}

#[test]
fn an_unknown_format_is_refused() {
    let dir = SHORT.dir();
    dir.run("report run --export pdf").exits(2).prints("html, csv, markdown, junit");
}

#[test]
fn the_page_holds_no_key_header_value_prompt_or_reply() {
    let count = AtomicU32::new(0);
    let mock = Mock::start(with_model_list(move |request| match count.fetch_add(1, Ordering::Relaxed) {
        0 => stream(&[0]),
        1 => json_reply(200, &json!("PRIVATE reply")),
        2 => json_reply(429, &json!({"error": format!("echo {}", request.body["messages"])})),
        _ => json_reply(400, &json!({"error": format!("echo {}", request.head)})),
    }));
    let dir = TestDir::new();
    let flags =
        "--model m --concurrency 1 --requests 3 --input-tokens 30 --header X-Team:PRIVATE-team --out run";
    finish(
        dir.command(&format!("run {}?sig=PRIVATE-sig {flags}", mock.url()))
            .env("LOADLINE_API_KEY", "PRIVATE-key"),
    )
    .exits(1);
    let prompt = mock.posts()[2].body["messages"][0]["content"].as_str().unwrap().to_owned();
    let page = dir.read("run/report.html");
    let all = format!(
        "{page}{:?}{}",
        snapshot(&page),
        export(&dir, "run", "markdown", 1) + &export(&dir, "run", "junit", 1)
    );
    assert_eq!(snapshot(&page).withheld, ["the URL’s sig", "the header X-Team"]);
    assert!(all.contains("echo POST") && all.contains("[prompt]") && !all.contains("PRIVATE"));
    assert!(prompt.split(' ').collect::<Vec<_>>().windows(3).all(|words| !all.contains(&words.join(" "))));
}
