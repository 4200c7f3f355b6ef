//! What is passed on: the page, CSV, Markdown and JUnit.

use std::sync::atomic::{AtomicU32, Ordering};

use loadline_shared::report::snapshot::Snapshot;
use roxmltree::Document;
use serde_json::json;

use crate::app::SHORT_RUN;
use crate::support::mock::{Mock, listing, stream, whole};
use crate::support::{Desk, Outcome, finish};

pub const MODEL: &str = "=cmd|'</title><img src=x onerror=document.title=`hit`>\u{1b}[2J";
pub const LABEL: &str = "@SUM(1)\";=1+1</script><script>document.title='hit'</script>]]>[a](b)";
pub const ERROR: &str = "</pre><b id=hit>bold</b> & \u{1b}]0;title\u{7} \u{fffe}";

/// A run in `results/run` whose model, label and server error are all markup.
pub fn hostile_run(desk: &Desk) -> Outcome {
    let count = AtomicU32::new(0);
    let mock = Mock::start(move |_| match count.fetch_add(1, Ordering::Relaxed) % 2 {
        0 => stream(&[1, 1]),
        _ => whole(400, &json!({"error": ERROR})),
    });
    let mut command = desk
        .command(&format!("run {} --concurrency 1 --requests 4 --slo ttft=1m --out results/run", mock.url()));
    finish(command.args(["--model", MODEL, "--label", &format!("+k={LABEL}")])).exits(3)
}

fn export(desk: &Desk, run: &str, rest: &str, status: i32) -> String {
    desk.run(&format!("report {run} --export {rest}")).exits(status).stdout
}

fn snapshot(page: &str) -> Snapshot {
    Snapshot::unpack(page.split_once("id=\"snapshot\">").unwrap().1.split_once('<').unwrap().0).unwrap()
}

#[test]
fn markup_stays_text_in_the_terminal_and_in_every_export() {
    let desk = Desk::new();
    let shown = hostile_run(&desk).says("\\u{1b}[2J").says("<b id=hit>bold</b> & \\u{1b}]0;title\\u{7}");
    let [html, csv, markdown, junit] =
        ["html", "csv", "markdown", "junit"].map(|format| export(&desk, "results/run", format, 3));
    for text in [&shown.stdout, &shown.stderr, &html, &csv, &markdown, &junit] {
        assert!(!text.contains(|c: char| c.is_control() && c != '\n'));
    }
    assert_eq!(html, desk.read("results/run/report.html"));
    assert!(
        !html.contains("<img")
            && html.matches("</title>").count() == 1
            && html.matches("</script>").count() == 3
    );
    assert!(!markdown.contains('<') && markdown.contains("\\[a\\](b)") && markdown.contains("=cmd\\|"));

    let rows: Vec<csv::StringRecord> =
        csv::Reader::from_reader(csv.as_bytes()).records().map(Result::unwrap).collect();
    assert!(rows.len() == 1 && rows[0].iter().all(|cell| !cell.starts_with(['=', '+', '-', '@'])));
    assert_eq!(rows[0].iter().next_back().unwrap(), format!("'{LABEL}"));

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
pub fn bidi_run(desk: &Desk) -> Outcome {
    let mock = Mock::start(|_| whole(400, &json!({"error": "error\u{202e}"})));
    desk.write("plan.toml", "[[class]]\nname = 'class\u{202e}'\n[[class]]\nname = 'other'");
    let flags = "--plan plan.toml --no-probe --model model\u{202e} --label k=label\u{202e} --slo ttft=1m";
    desk.run(&format!("run {} {flags} --concurrency 1 --requests 4 --out results/bidi", mock.url()))
}

#[test]
fn bidirectional_controls_are_spelled_out_in_the_terminal_and_in_every_export() {
    let desk = Desk::new();
    let shown = bidi_run(&desk);
    let reports = ["--json", "--export html", "--export csv", "--export markdown", "--export junit"];
    let reports = reports.map(|flags| desk.run(&format!("report results/bidi {flags}")).stdout);
    let dry_run = desk.run("run sim --model model\u{202e} --concurrency 1 --dry-run").stdout;
    for text in [shown.stdout, shown.stderr, dry_run].iter().chain(&reports) {
        assert!(
            text.contains("\\u202e") && !text.contains('\u{202e}'),
            "{}",
            &text[..text.floor_char_boundary(3000)]
        );
    }
}

#[test]
fn exports_have_the_reports_figures_and_follow_another_slo() {
    let desk = Desk::new();
    desk.run(&format!("{SHORT_RUN} --slo ttft=1m --out run")).exits(0).says("report.html");
    let page = desk.read("run/report.html");
    assert_eq!(serde_json::to_value(snapshot(&page).report()).unwrap(), desk.report());

    let csv = export(&desk, "run", "csv", 0);
    let row: std::collections::HashMap<String, String> =
        csv::Reader::from_reader(csv.as_bytes()).deserialize().next().unwrap().unwrap();
    assert_eq!(row["ttft_p99_ms"].parse::<f64>().unwrap(), desk.report()["steps"][0]["ttft_ms"]["p99"]);
    assert_eq!([&row["verdict"], &row["ok"], &row["concurrency"]], ["pass", "8", ""]);

    for (slo, status, failures) in [("ttft=1m", 0, "0"), ("e2el=1us", 3, "1")] {
        let junit = export(&desk, "run", &format!("junit --slo {slo}"), status);
        assert_eq!(Document::parse(&junit).unwrap().root_element().attribute("failures"), Some(failures));
    }
    assert!(
        export(&desk, "run", "markdown --slo e2el=1us", 3).contains("| Step 1 | Fail | yes | 40 req/s |")
    );
    assert!(export(&desk, "run", "html --slo e2el=1us", 3).contains("data-slo=\"e2el=0.001ms\""));
    assert_eq!(desk.read("run/report.html"), page);
    desk.run("report run --export pdf").exits(2).says("html, csv, markdown, junit");
}

#[test]
fn the_page_holds_no_key_header_value_prompt_or_reply() {
    let count = AtomicU32::new(0);
    let mock = Mock::start(listing(move |request| match count.fetch_add(1, Ordering::Relaxed) {
        0 => stream(&[0]),
        1 => whole(200, &json!("PRIVATE reply")),
        2 => whole(429, &json!({"error": format!("echo {}", request.body["messages"])})),
        _ => whole(400, &json!({"error": format!("echo {}", request.head)})),
    }));
    let desk = Desk::new();
    let flags =
        "--model m --concurrency 1 --requests 3 --input-tokens 30 --header X-Team:PRIVATE-team --out run";
    finish(
        desk.command(&format!("run {}?sig=PRIVATE-sig {flags}", mock.url()))
            .env("LOADLINE_API_KEY", "PRIVATE-key"),
    )
    .exits(1);
    let prompt = mock.posts()[2].body["messages"][0]["content"].as_str().unwrap().to_owned();
    let page = desk.read("run/report.html");
    let all = format!(
        "{page}{:?}{}",
        snapshot(&page),
        export(&desk, "run", "markdown", 1) + &export(&desk, "run", "junit", 1)
    );
    assert_eq!(snapshot(&page).withheld, ["the URL’s sig", "the header X-Team"]);
    assert!(all.contains("echo POST") && all.contains("[prompt]") && !all.contains("PRIVATE"));
    assert!(prompt.split(' ').collect::<Vec<_>>().windows(3).all(|words| !all.contains(&words.join(" "))));
}
