//! The checks of the replies' text, against servers that get it wrong in known ways.

mod grading;

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::mock::{Mock, Request, stream_of, with_model_list};
use crate::support::ui::{Ui, bearer};
use crate::support::{TestDir, json_lines, sim, warning_codes};

const SENTENCE: &str = "This is an ordinary reply of eight words.";

fn prompt(request: &Request) -> &str {
    request.body["messages"].as_array().unwrap().last().unwrap()["content"].as_str().unwrap()
}

/// A server whose reply is `answer` of the prompt, and ends by itself. Each word takes `wait` milliseconds.
pub fn answering(wait: u64, answer: impl Fn(&str) -> String + Send + Sync + 'static) -> Mock {
    let end = json!({"choices": [{"finish_reason": "stop"}]});
    Mock::start(with_model_list(move |request| stream_of(&answer(prompt(request)), wait, &end)))
}

/// What a model that reads all of `prompt` replies.
pub fn right_reply(prompt: &str) -> String {
    let code = prompt.split_once("The secret code is ").and_then(|(_, rest)| rest.get(..12));
    code.map_or(SENTENCE.into(), |code| format!("It is {code}."))
}

#[test]
fn a_faster_server_that_repeats_one_character_fails_the_gate() {
    let dir = TestDir::new();
    let run = |name: &str, mock: Mock| {
        dir.run(&format!("run {} --concurrency 4 --requests 24 --out {name}", mock.url())).exits(0)
    };
    run("base", answering(5, |_| SENTENCE.into()));
    run("run", answering(1, |_| "! ".repeat(8))).prints("nothing but one");
    dir.run("compare base run --max-regression 5%").exits(3).prints("degenerate replies");
    assert_eq!(
        dir.report()["steps"][0]["quality"],
        json!({"checked": 24, "degenerate": 24, "graded": 0, "correct": 0, "out_of_tokens": 0, "leaked": 0, "spoken_words": 0, "word_errors": 0})
    );
}

#[test]
fn broken_replies_of_another_length_are_a_regression_and_not_another_workload() {
    let dir = TestDir::new();
    for (name, text) in [("base", SENTENCE), ("run", "!!!!")] {
        let mock = answering(1, |_| text.into());
        dir.run(&format!("run {} --concurrency 4 --requests 24 --out {name}", mock.url())).exits(0);
    }
    dir.run("compare base run --max-regression 5%").exits(3);
}

#[test]
fn the_simulated_server_writes_no_degenerate_text_in_any_api() {
    for flags in ["--api chat", "--api completions --no-stream", "--api messages", "--api responses"] {
        let dir = TestDir::new();
        dir.run(&format!("run sim --concurrency 2 --requests 2 --output-tokens 60 --out run {flags}"))
            .exits(0);
        let quality = &dir.report()["quality"];
        assert_eq!((&quality["checked"], &quality["degenerate"]), (&json!(2), &json!(0)), "{flags}");
    }
}

#[test]
fn the_simulated_server_answers_canaries_unless_it_is_told_not_to() {
    let (dir, (_server, url)) = (TestDir::new(), sim("--wrong-above 0"));
    let flags = "--concurrency 2 --requests 4 --canaries 100% --slo correct=100%";
    dir.run(&format!("run sim {flags}")).exits(0);
    dir.run(&format!("run {url} {flags}")).exits(3);
}

#[test]
fn a_canary_keeps_the_prompts_length_and_ends_by_itself() {
    let dir = TestDir::new();
    let extra = r#"{"response_format":{"type":"json_object"},"top_p":0.5}"#;
    let bodies =
        dir.bodies(&format!("--rate 9 --requests 10 --input-tokens 200 --canaries 50% --extra-body {extra}"));
    let text = |body: &Value| body["messages"][0]["content"].as_str().unwrap().to_owned();
    let (canaries, others): (Vec<Value>, Vec<Value>) =
        bodies.into_iter().partition(|body| text(body).contains("secret code"));
    assert!(canaries.len() >= 4 && others.iter().all(|body| body["ignore_eos"] == true));
    for body in canaries {
        assert!((180..=200).contains(&text(&body).split_whitespace().count()), "{body}");
        assert_eq!(
            [&body["ignore_eos"], &body["response_format"], &body["top_p"]],
            [&Value::Null, &Value::Null, &json!(0.5)]
        );
    }
}

#[test]
fn a_server_that_is_wrong_above_8_requests_passes_at_2_users_and_fails_at_16() {
    let in_flight = AtomicU64::new(0);
    let mock = answering(0, move |prompt| {
        let is_overloaded = in_flight.fetch_add(1, Ordering::SeqCst) >= 8;
        std::thread::sleep(Duration::from_millis(60));
        in_flight.fetch_sub(1, Ordering::SeqCst);
        if is_overloaded { SENTENCE.into() } else { right_reply(prompt) }
    });
    let dir = TestDir::new();
    let flags = "--concurrency 2,16 --requests 64 --canaries 50% --slo correct=90% --out run";
    dir.run(&format!("run {} {flags}", mock.url())).exits(3);
    let steps = &dir.report()["steps"];
    assert_eq!([&steps[0]["verdict"], &steps[1]["verdict"]], ["pass", "fail"]);
}

/// A server that now and then gives a request the reply that belongs to the one before.
pub fn swapping() -> Mock {
    let earlier = Mutex::new(Vec::new());
    answering(0, move |prompt| {
        let mut earlier = earlier.lock().unwrap();
        earlier.push(right_reply(prompt));
        earlier[earlier.len() - if earlier.len() % 7 == 0 { 2 } else { 1 }].clone()
    })
}

#[test]
fn a_reply_with_another_requests_code_fails_the_run() {
    let (dir, mock) = (TestDir::new(), swapping());
    dir.run(&format!("run {} --concurrency 2 --requests 100 --canaries 30% --out run", mock.url()))
        .exits(3)
        .prints("leaks");
    assert!(dir.records().iter().any(|record| record["check"]["leaked"] == true));
    dir.run("report run --export junit").prints(r#"failures="1""#);
}

#[test]
fn a_server_that_drops_the_start_of_long_prompts_is_caught() {
    let mock = answering(0, |prompt| right_reply(&prompt[prompt.len().saturating_sub(1000)..]));
    let dir = TestDir::new();
    dir.run(&format!(
        "run {} --concurrency 2 --requests 40 --input-tokens 400 --canaries 100% --out run",
        mock.url()
    ))
    .exits(0);
    let report = dir.report();
    assert!(warning_codes(&report).contains(&"early_codes_lost"), "{}", report["warnings"]);
    assert_eq!(report["quality"]["by_depth"][0]["correct"], 0);
}

#[test]
fn replies_at_temperature_0_are_compared_although_each_run_has_its_own_salt() {
    let dir = TestDir::new();
    let run = |name: &str, skipped: usize| {
        let mock = answering(0, move |prompt| prompt.split_inclusive(' ').skip(skipped).take(6).collect());
        let flags = r#"--concurrency 2 --requests 40 --extra-body {"temperature":0}"#;
        dir.run(&format!("run {} {flags} --out {name}", mock.url())).exits(0);
        mock.posts().iter().map(|request| prompt(request).to_owned()).collect::<Vec<String>>()
    };
    let (first, second) = (run("base", 0), run("run", 0));
    run("other", 1);
    assert_eq!(
        first.iter().filter(|prompt| second.contains(prompt)).count(),
        4,
        "the other prompts must miss a cache"
    );
    let runs = &dir.run("compare base run other --json").exits(0).json()["runs"];
    assert_eq!(
        [&runs[0]["agreement"], &runs[1]["agreement"]],
        [&json!({"compared": 4, "same": 4}), &json!({"compared": 4, "same": 0})]
    );
}

#[test]
fn no_text_is_stored_unless_it_is_asked_for_and_then_only_in_its_own_file() {
    let mock = answering(0, right_reply);
    for flag in ["", "--save-replies"] {
        let dir = TestDir::new();
        dir.run(&format!("run {} --concurrency 2 --requests 6 --canaries 50% --out run {flag}", mock.url()))
            .exits(0);
        let files = std::fs::read_dir(dir.path("run"))
            .unwrap()
            .map(|file| file.unwrap().file_name().into_string().unwrap());
        let with_text: Vec<String> =
            files.filter(|file| dir.read(&format!("run/{file}")).contains("ordinary reply")).collect();
        assert_eq!(with_text, Vec::from_iter((!flag.is_empty()).then_some("replies.jsonl")));
    }
}

#[test]
fn a_saved_reply_has_its_prompt_and_its_answer_and_no_key() {
    let (dir, mock) = (TestDir::new(), answering(0, |prompt| right_reply(prompt) + " sk-0123456789abcdef"));
    let mut command = dir.command(&format!(
        "run {} --concurrency 1 --requests 1 --canaries 100% --save-replies --out run",
        mock.url()
    ));
    crate::support::finish(command.env("LOADLINE_API_KEY", "sk-0123456789abcdef")).exits(0);
    let saved = &json_lines(&dir.read("run/replies.jsonl"))[0];
    let [prompt, code, reply] = ["prompt", "expected", "reply"].map(|key| saved[key].as_str().unwrap());
    assert!(prompt.contains(code) && reply.contains(code) && !reply.contains("0123456789abcdef"), "{saved}");
}

#[test]
fn a_saved_reply_has_no_login_of_any_replica() {
    let (dir, mocks) = (TestDir::new(), [(); 2].map(|()| answering(0, |_| "it is open-sesame-2".into())));
    let targets = format!("a:open-sesame-1@{} b:open-sesame-2@{}", mocks[0].url(), mocks[1].url());
    dir.run(&format!("run {targets} --concurrency 1 --requests 4 --save-replies --out run")).exits(0);
    let saved = dir.read("run/replies.jsonl");
    assert!(saved.contains("it is ") && !saved.contains("sesame"), "{saved}");
}

#[test]
fn only_the_person_who_controls_the_app_gets_failing_replies() {
    let (dir, mock) = (TestDir::new(), answering(0, |_| SENTENCE.into()));
    dir.run(&format!(
        "run {} --concurrency 2 --requests 9 --canaries 100% --save-replies --out results/a",
        mock.url()
    ))
    .exits(0);
    let (ui, route) = (Ui::start(&dir), "GET /api/runs/a/failing-replies");
    assert_eq!(ui.request(route).json()[0]["reply"], SENTENCE);
    let viewer = bearer(&format!("#token={}", ui.request("GET /api/view-token").json().as_str().unwrap()));
    assert_eq!(ui.send(route, &[&viewer], "").status, 403);
    ui.request("DELETE /api/runs/a");
    assert!(!dir.path("results/a").exists());
}

#[test]
fn the_limit_on_cost_counts_the_probe_too() {
    let dir = TestDir::new();
    dir.run("run sim --concurrency 4 --price input=$100,output=$500 --max-cost $0.5 --out run")
        .prints("--max-cost");
    let report = dir.report();
    assert!(
        report["ended_by"] == "max_cost" && (0.4..=0.5).contains(&report["total_cost"].as_f64().unwrap()),
        "{}",
        report["total_cost"]
    );
    assert!(
        report["steps"][0]["cost"]["step"].as_f64() < report["steps"][0]["cost"]["running_total"].as_f64()
    );
}

#[test]
fn a_finished_run_can_be_priced() {
    let dir = TestDir::new();
    dir.run("run sim --concurrency 2 --requests 4 --input-tokens 10 --output-tokens 5 --out run").exits(0);
    let report = dir.run("report run --price input=100000,output=200000 --json").exits(0).json();
    assert!((report["steps"][0]["cost_per_request"].as_f64().unwrap() - 2.0).abs() < 0.5, "{report}");
}
