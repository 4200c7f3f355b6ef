//! Before the run: waiting for the server, and learning its model and what it takes.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::mock::{Mock, listing, stream, whole, with_header};
use crate::support::{Desk, free_port, warning_codes};

#[test]
fn the_model_is_discovered_unless_there_are_several() {
    let with_models = |ids: &'static [&str]| {
        Mock::start(move |request| match request.head.starts_with("GET /llm/v1/models ") {
            true => whole(200, &json!({"data": ids.iter().map(|id| json!({"id": id})).collect::<Vec<_>>()})),
            false => stream(&[0]),
        })
    };
    let run = |mock: &Mock| Desk::new().run(&format!("run {}/llm --concurrency 1 --requests 1", mock.url()));
    let one = with_models(&["only"]);
    run(&one).exits(0);
    assert_eq!(one.posts().last().unwrap().body["model"], "only");
    run(&with_models(&["first", "second"])).exits(2).says("first, second").says("--model");
    run(&with_models(&[])).exits(1).says("no model");
}

#[test]
fn a_failed_trial_request_ends_the_run_with_the_servers_words_and_leaves_no_folder() {
    let (desk, mock) =
        (Desk::new(), Mock::start(|_| whole(400, &json!({"error": {"message": "prompt too long"}}))));
    desk.run(&format!("sweep {} --model m --out run", mock.url()))
        .exits(1)
        .says("400")
        .says("prompt too long");
    assert_eq!(mock.posts().len(), 1);
    assert!(!desk.path("run").exists());
}

/// Refuses a body with any of `fields`, with what `says` makes of the first.
fn refusing(fields: &'static [&str], says: fn(&str) -> Value) -> Mock {
    Mock::start(listing(move |request| {
        match fields.iter().find(|&&field| request.body.get(field).is_some()) {
            Some(field) => whole(400, &says(field)),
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
        (refusing(&["ignore_eos"], named), [false, true, false]),
        (refusing(&["stream_options"], named), [true, false, false]),
        (refusing(&["stream_options", "max_tokens", "ignore_eos"], named), [false, false, true]),
        (refusing(&["ignore_eos"], |_| json!({"error": "Bad request"})), [false, true, false]),
        (
            refusing(&["stream_options"], |_| json!({"error": "Unsupported for this model"})),
            [true, false, false],
        ),
    ] {
        let desk = Desk::new();
        desk.run(&format!("run {} --concurrency 1 --requests 2 --output-tokens 9 --out run", mock.url()))
            .exits(0);
        for (key, value) in ["ignore_eos", "stream_options", "use_max_completion_tokens"].iter().zip(learnt) {
            assert!(desk.read("run/plan.toml").contains(&format!("{key} = {value}")), "{key}");
        }
        desk.run("run --plan run/plan.toml --no-probe").exits(0);
        let limit = if learnt[2] { "max_completion_tokens" } else { "max_tokens" };
        assert_eq!(mock.posts().last().unwrap().body[limit], 9);
    }
}

#[test]
fn a_refusal_that_does_not_come_again_changes_nothing() {
    let asked = AtomicU32::new(0);
    let mock = Mock::start(listing(move |_| match asked.fetch_add(1, Relaxed) {
        0 => whole(400, &json!({"error": "warming up"})),
        _ => stream(&[0]),
    }));
    Desk::new().run(&format!("run {} --concurrency 1 --requests 1", mock.url())).exits(0);
    assert_eq!(mock.posts().last().unwrap().body["ignore_eos"], true);
}

#[test]
fn a_server_that_refuses_whatever_is_tried_is_given_up_on() {
    let mock = Mock::start(|_| {
        whole(400, &json!({"error": "no max_completion_tokens, ignore_eos or stream_options"}))
    });
    for flags in ["", r#"--extra-body {"ignore_eos":true}"#, "--max-requests 1"] {
        Desk::new()
            .run(&format!("sweep {} --model m {flags}", mock.url()))
            .exits(1)
            .says("no max_completion");
    }
    assert!(mock.posts().len() <= 4 + 4 + 1);
}

#[test]
fn the_server_is_named_even_when_the_model_is_given() {
    let mock = Mock::start(|request| match request.head.starts_with("GET ") {
        true => whole(200, &json!({"data": [{"id": "m", "owned_by": "sglang"}]})),
        false => with_header("server: envoy", stream(&[0])),
    });
    let report =
        Desk::new().run(&format!("run {} --model m --rate 1 --requests 1 --json", mock.url())).json();
    assert_eq!(report["meta"]["server"], "SGLang behind envoy");
}

#[test]
fn a_first_row_that_is_too_long_for_the_context_is_one_error_of_the_run() {
    let mock = Mock::start(listing(|request| match request.body["messages"].to_string().len() {
        1000.. => whole(400, &json!({"error": "input exceeds what this model takes"})),
        _ => stream(&[0]),
    }));
    let desk = Desk::new();
    desk.write("prompts.txt", &format!("{0}\n{0}\nshort one\nshort two\n", "word ".repeat(500)));
    desk.run(&format!("run {} --data prompts.txt --concurrency 1 --requests 4 --out run", mock.url()))
        .exits(0);
    assert_eq!(desk.report()["steps"][0]["requests"], json!({"ok": 2, "error": 2, "cancelled": 0}));
    assert_eq!(mock.posts().last().unwrap().body["ignore_eos"], true);
}

#[test]
fn a_models_max_input_tokens_is_its_context() {
    let mock = Mock::start(|request| match request.head.starts_with("GET ") {
        true => whole(200, &json!({"data": [{"id": "m", "max_input_tokens": 1000}]})),
        false => stream(&[0]),
    });
    let run = format!("run {} --concurrency 1 --requests 1 --input-tokens 2000 --json", mock.url());
    assert!(warning_codes(&Desk::new().run(&run).json()).contains(&"beyond_context"));
}

#[test]
fn an_impossible_usage_neither_calibrates_lengths_nor_spends_the_allowance() {
    let usage = json!({"prompt_tokens": u32::MAX, "completion_tokens": u32::MAX});
    let mock = Mock::start(listing(move |_| {
        whole(200, &json!({"choices": [{"message": {"content": "a"}}], "usage": usage}))
    }));
    let flags =
        "--no-stream --concurrency 1 --requests 3 --input-tokens 50 --output-tokens 20 --max-total-tokens 1k";
    let report = Desk::new().run(&format!("run {} {flags} --json", mock.url())).exits(0).json();
    assert_eq!((mock.posts().len(), report["total_tokens"].as_u64()), (4, Some(4 * 70)));
}

#[test]
fn a_reply_that_runs_far_past_its_limit_is_cut_off() {
    let (desk, mock) = (Desk::new(), Mock::start(listing(|_| stream(&[0; 5000]))));
    let flags = "--no-probe --concurrency 1 --requests 1 --output-tokens 4 --out run";
    desk.run(&format!("run {} {flags}", mock.url())).exits(1);
    assert_eq!(desk.records()[0]["error"]["kind"], "too_large");
}

#[test]
fn wait_outlasts_a_closed_port_and_a_loading_model_and_spends_no_limit_on_them() {
    for flags in ["", "--model m", "--model m --no-probe"] {
        let (url, asked) = (format!("127.0.0.1:{}", free_port()), AtomicU32::new(0));
        let (address, ready) = (url.clone(), listing(|_| stream(&[0])));
        let server = std::thread::spawn(move || {
            std::thread::sleep(Duration::from_secs(1));
            Mock::start_at(&address, move |request| match asked.fetch_add(1, Relaxed) {
                0 => whole(503, &json!({"error": {"message": "Loading model"}})),
                _ => ready(request),
            })
        });
        let run = format!("run {url} --wait 1m --concurrency 1 --requests 2 --max-requests 3 --json {flags}");
        let report = Desk::new().run(&run).exits(0).says("Loading model").json();
        assert_eq!(report["steps"][0]["requests"], json!({"ok": 2, "error": 0, "cancelled": 0}));
        server.join().unwrap();
    }
}

#[test]
fn wait_ends_in_time_and_at_once_on_what_will_not_mend() {
    let (desk, start) = (Desk::new(), Instant::now());
    desk.run(&format!("sweep 127.0.0.1:{} --wait 1s", free_port())).exits(1).says("not ready after 1s");
    let mock = Mock::start(|_| whole(401, &json!({"error": "who are you"})));
    desk.run(&format!("sweep {} --wait 10m", mock.url())).exits(1).says("LOADLINE_API_KEY");
    assert!(start.elapsed() < Duration::from_secs(60));
}

#[test]
fn a_token_allowance_holds_as_the_server_counts_and_refusals_are_free() {
    let (billed, asked) = (Arc::new(AtomicU32::new(0)), AtomicU32::new(0));
    let bill = billed.clone();
    let mock = Mock::start(listing(move |request| {
        if request.body.get("ignore_eos").is_some() {
            return whole(400, &json!({"error": "unknown field ignore_eos"}));
        } else if asked.fetch_add(1, Relaxed) % 5 == 4 {
            return whole(429, &json!({"error": "slow down"}));
        }
        // A hidden system prompt is four times as long as what is sent.
        let input =
            request.body["messages"][0]["content"].as_str().unwrap().split_whitespace().count() as u32 + 200;
        let output = request.body["max_tokens"].as_u64().unwrap() as u32;
        bill.fetch_add(input + output, Relaxed);
        let usage = json!({"prompt_tokens": input, "completion_tokens": output});
        let reply =
            json!({"choices": [{"message": {"content": "a"}, "finish_reason": "length"}], "usage": usage});
        with_header("x-ratelimit-limit-tokens: 32400", whole(200, &reply))
    }));
    let desk = Desk::new();
    let run =
        "--no-stream --concurrency 4 --input-tokens 50 --output-tokens 20 --max-total-tokens 10k --out run";
    desk.run(&format!("run {} {run}", mock.url()))
        .exits(0)
        .says("of the 10,000 allowed")
        .says("at most 2 req/s");
    let (billed, report) = (billed.load(Relaxed), desk.report());
    assert!((10_000 - 5 * 270..=10_000).contains(&billed), "{billed}");
    assert!(report["total_tokens"] == billed && report["ended_by"] == "max_total_tokens", "{report}");
    assert_eq!(desk.bodies("--rate 9 --input-tokens 50 --output-tokens 20 --max-total-tokens 209").len(), 2);
}
