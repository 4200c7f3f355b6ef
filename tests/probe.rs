//! Before the run: waiting for the server, and learning its model and which fields it accepts.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::mock::{Mock, json_reply, stream, with_header, with_model_list};
use crate::support::{Outcome, TestDir, free_port, warning_codes};
use crate::wording;

/// Runs one request against a server under `/llm` that lists these models.
fn run_with_models(ids: &'static [&str]) -> (Outcome, Mock) {
    let mock = Mock::start(move |request| match request.head.starts_with("GET /llm/v1/models ") {
        true => json_reply(200, &json!({"data": ids.iter().map(|id| json!({"id": id})).collect::<Vec<_>>()})),
        false => stream(&[0]),
    });
    (TestDir::new().run(&format!("run {}/llm --concurrency 1 --requests 1", mock.url())), mock)
}

#[test]
fn the_only_model_is_used() {
    let (outcome, mock) = run_with_models(&["only"]);
    outcome.exits(0);
    assert_eq!(mock.posts().last().unwrap().body["model"], "only");
}

#[test]
fn one_of_several_models_must_be_chosen() {
    run_with_models(&["first", "second"]).0.exits(2).prints("first, second").prints("--model");
}

#[test]
fn a_server_without_a_model_fails_the_run() {
    run_with_models(&[]).0.exits(1).prints(wording::NO_MODEL);
}

#[test]
fn a_failed_trial_request_ends_the_run_with_the_servers_words_and_leaves_no_folder() {
    let (dir, mock) =
        (TestDir::new(), Mock::start(|_| json_reply(400, &json!({"error": {"message": "prompt too long"}}))));
    dir.run(&format!("sweep {} --model m --out run", mock.url()))
        .exits(1)
        .prints("400")
        .prints("prompt too long");
    assert_eq!(mock.posts().len(), 1);
    assert!(!dir.path("run").exists());
}

/// A server that refuses a body with any of `fields`. `error` makes the reply from the first such field.
fn server_refusing(fields: &'static [&str], error: fn(&str) -> Value) -> Mock {
    Mock::start(with_model_list(move |request| {
        match fields.iter().find(|&&field| request.body.get(field).is_some()) {
            Some(field) => json_reply(400, &error(field)),
            None => stream(&[0]),
        }
    }))
}

#[test]
fn what_the_server_refuses_is_left_out_and_the_saved_plan_needs_no_second_probe() {
    let named = |field: &str| match field {
        "max_tokens" => json!({"error": {"message": "Use 'max_completion_tokens' instead."}}),
        _ => json!({"detail": [{"type": "extra_forbidden", "loc": ["body", field]}]}),
    };
    for (mock, learnt) in [
        (server_refusing(&["ignore_eos"], named), [false, true, false]),
        (server_refusing(&["stream_options"], named), [true, false, false]),
        (server_refusing(&["stream_options", "max_tokens", "ignore_eos"], named), [false, false, true]),
        (server_refusing(&["ignore_eos"], |_| json!({"error": "Bad request"})), [false, true, false]),
        (
            server_refusing(&["stream_options"], |_| json!({"error": "Unsupported for this model"})),
            [true, false, false],
        ),
    ] {
        let dir = TestDir::new();
        dir.run(&format!("run {} --concurrency 1 --requests 2 --output-tokens 9 --out run", mock.url()))
            .exits(0);
        for (key, value) in ["ignore_eos", "stream_options", "use_max_completion_tokens"].iter().zip(learnt) {
            assert!(dir.read("run/plan.toml").contains(&format!("{key} = {value}")), "{key}");
        }
        dir.run("run --plan run/plan.toml --no-probe").exits(0);
        let limit = if learnt[2] { "max_completion_tokens" } else { "max_tokens" };
        assert_eq!(mock.posts().last().unwrap().body[limit], 9);
    }
}

#[test]
fn a_refusal_that_does_not_come_again_changes_nothing() {
    let asked = AtomicU32::new(0);
    let mock = Mock::start(with_model_list(move |_| match asked.fetch_add(1, Relaxed) {
        0 => json_reply(400, &json!({"error": "warming up"})),
        _ => stream(&[0]),
    }));
    TestDir::new().run(&format!("run {} --concurrency 1 --requests 1", mock.url())).exits(0);
    assert_eq!(mock.posts().last().unwrap().body["ignore_eos"], true);
}

#[test]
fn a_server_that_refuses_whatever_is_tried_is_given_up_on() {
    let mock = Mock::start(|_| {
        json_reply(400, &json!({"error": "no max_completion_tokens, ignore_eos or stream_options"}))
    });
    for flags in ["", r#"--extra-body {"ignore_eos":true}"#, "--max-requests 1"] {
        TestDir::new()
            .run(&format!("sweep {} --model m {flags}", mock.url()))
            .exits(1)
            .prints("no max_completion");
    }
    assert!(mock.posts().len() <= 4 + 4 + 1);
}

#[test]
fn the_server_is_named_even_when_the_model_is_given() {
    let mock = Mock::start(|request| match request.head.starts_with("GET ") {
        true => json_reply(200, &json!({"data": [{"id": "m", "owned_by": "sglang"}]})),
        false => with_header("server: envoy", stream(&[0])),
    });
    let report =
        TestDir::new().run(&format!("run {} --model m --rate 1 --requests 1 --json", mock.url())).json();
    assert_eq!(report["meta"]["server"], "SGLang behind envoy");
}

#[test]
fn a_first_row_that_is_too_long_for_the_context_is_one_error_of_the_run() {
    let mock = Mock::start(with_model_list(|request| match request.body["messages"].to_string().len() {
        1000.. => json_reply(400, &json!({"error": "input exceeds what this model takes"})),
        _ => stream(&[0]),
    }));
    let dir = TestDir::new();
    dir.write("prompts.txt", &format!("{0}\n{0}\nshort one\nshort two\n", "word ".repeat(500)));
    dir.run(&format!("run {} --data prompts.txt --concurrency 1 --requests 4 --out run", mock.url()))
        .exits(0);
    assert_eq!(
        dir.report()["steps"][0]["requests"],
        json!({"ok": 2, "error": 2, "cancelled": 0, "abandoned": 0})
    );
    assert_eq!(mock.posts().last().unwrap().body["ignore_eos"], true);
}

#[test]
fn a_models_max_input_tokens_is_its_context() {
    let mock = Mock::start(|request| match request.head.starts_with("GET ") {
        true => json_reply(200, &json!({"data": [{"id": "m", "max_input_tokens": 1000}]})),
        false => stream(&[0]),
    });
    let run = format!("run {} --concurrency 1 --requests 1 --input-tokens 2000 --json", mock.url());
    assert!(warning_codes(&TestDir::new().run(&run).json()).contains(&"beyond_context"));
}

#[test]
fn an_impossible_usage_neither_calibrates_lengths_nor_spends_the_allowance() {
    let usage = json!({"prompt_tokens": u32::MAX, "completion_tokens": u32::MAX});
    let mock = Mock::start(with_model_list(move |_| {
        json_reply(200, &json!({"choices": [{"message": {"content": "a"}}], "usage": usage}))
    }));
    let flags =
        "--no-stream --concurrency 1 --requests 3 --input-tokens 50 --output-tokens 20 --max-total-tokens 1k";
    let report = TestDir::new().run(&format!("run {} {flags} --json", mock.url())).exits(0).json();
    assert_eq!((mock.posts().len(), report["total_tokens"].as_u64()), (4, Some(4 * 70)));
}

#[test]
fn a_reply_that_runs_far_past_its_limit_is_cut_off() {
    let (dir, mock) = (TestDir::new(), Mock::start(with_model_list(|_| stream(&[0; 5000]))));
    let flags = "--no-probe --concurrency 1 --requests 1 --output-tokens 4 --out run";
    dir.run(&format!("run {} {flags}", mock.url())).exits(1);
    assert_eq!(dir.records()[0]["error"]["kind"], "too_large");
}

#[test]
fn wait_outlasts_a_closed_port_and_a_loading_model_and_spends_no_limit_on_them() {
    for flags in ["", "--model m", "--model m --no-probe"] {
        let (url, asked) = (format!("127.0.0.1:{}", free_port()), AtomicU32::new(0));
        let (address, ready) = (url.clone(), with_model_list(|_| stream(&[0])));
        let server = std::thread::spawn(move || {
            std::thread::sleep(Duration::from_secs(1));
            Mock::start_at(&address, move |request| match asked.fetch_add(1, Relaxed) {
                0 => json_reply(503, &json!({"error": {"message": "Loading model"}})),
                _ => ready(request),
            })
        });
        let run = format!("run {url} --wait 1m --concurrency 1 --requests 2 --max-requests 3 --json {flags}");
        let report = TestDir::new().run(&run).exits(0).prints("Loading model").json();
        assert_eq!(
            report["steps"][0]["requests"],
            json!({"ok": 2, "error": 0, "cancelled": 0, "abandoned": 0})
        );
        server.join().unwrap();
    }
}

#[test]
fn wait_ends_at_its_limit() {
    let start = Instant::now();
    TestDir::new()
        .run(&format!("sweep 127.0.0.1:{} --wait 1s", free_port()))
        .exits(1)
        .prints(wording::NOT_READY);
    assert!(start.elapsed() < Duration::from_secs(60));
}

#[test]
fn wait_does_not_wait_for_a_wrong_key() {
    let start = Instant::now();
    let mock = Mock::start(|_| json_reply(401, &json!({"error": "who are you"})));
    TestDir::new().run(&format!("sweep {} --wait 10m", mock.url())).exits(1).prints("LOADLINE_API_KEY");
    assert!(start.elapsed() < Duration::from_secs(60));
}

#[test]
fn the_token_limit_holds_by_the_servers_count_and_refusals_are_free() {
    let (billed, asked) = (Arc::new(AtomicU32::new(0)), AtomicU32::new(0));
    let bill = billed.clone();
    let mock = Mock::start(with_model_list(move |request| {
        if request.body.get("ignore_eos").is_some() {
            return json_reply(400, &json!({"error": "unknown field ignore_eos"}));
        } else if asked.fetch_add(1, Relaxed) % 5 == 4 {
            return json_reply(429, &json!({"error": "slow down"}));
        }
        // A hidden system prompt is four times as long as what is sent.
        let input =
            request.body["messages"][0]["content"].as_str().unwrap().split_whitespace().count() as u32 + 200;
        let output = request.body["max_tokens"].as_u64().unwrap() as u32;
        bill.fetch_add(input + output, Relaxed);
        let usage = json!({"prompt_tokens": input, "completion_tokens": output});
        let reply =
            json!({"choices": [{"message": {"content": "a"}, "finish_reason": "length"}], "usage": usage});
        with_header("x-ratelimit-limit-tokens: 32400", json_reply(200, &reply))
    }));
    let dir = TestDir::new();
    let run =
        "--no-stream --concurrency 4 --input-tokens 50 --output-tokens 20 --max-total-tokens 10k --out run";
    dir.run(&format!("run {} {run}", mock.url()))
        .exits(0)
        .prints(wording::TOKENS_USED)
        .prints(wording::STATED_RATE_LIMIT);
    let (billed, report) = (billed.load(Relaxed), dir.report());
    assert!((10_000 - 5 * 270..=10_000).contains(&billed), "{billed}");
    assert!(report["total_tokens"] == billed && report["ended_by"] == "max_total_tokens", "{report}");
}

#[test]
fn a_dry_run_stops_at_the_token_limit() {
    let dir = TestDir::new();
    assert_eq!(dir.bodies("--rate 9 --input-tokens 50 --output-tokens 20 --max-total-tokens 209").len(), 2);
}
