//! Datasets, conversations, classes, images and traces, as a server receives them.

mod bounds;

use std::collections::HashSet;

use base64::Engine;
use serde_json::{Value, json};

use crate::support::mock::{Mock, listing, whole};
use crate::support::{Desk, number, sim};

fn text(body: &Value) -> &str {
    body["messages"][0]["content"].as_str().unwrap()
}

fn common_words(a: &Value, b: &Value) -> usize {
    text(a).split(' ').zip(text(b).split(' ')).take_while(|(a, b)| a == b).count()
}

/// Each reply names the number of messages that it answers.
fn counting() -> Mock {
    Mock::start(listing(|request| {
        let reply = format!("reply to {}", request.body["messages"].as_array().unwrap().len());
        whole(200, &json!({"choices": [{"message": {"reasoning": "hm", "content": reply}}]}))
    }))
}

#[test]
fn each_turn_carries_the_real_replies_and_the_prefix_once() {
    let (desk, server) = (Desk::new(), counting());
    let flags = "--concurrency 1 --requests 6 --turns 3 --think 100ms --prefix-tokens 20 --input-tokens 5";
    desk.run(&format!("run {} --no-probe {flags} --out run", server.url())).exits(0);
    let bodies: Vec<Value> = server.posts().into_iter().map(|post| post.body).collect();
    let last = bodies[2]["messages"].as_array().unwrap();
    let words = |nth: usize| last[nth]["content"].as_str().unwrap().split(' ').count();
    assert_eq!([words(0), words(2), words(4)], [25, 5, 5]);
    assert_eq!(
        [&last[1], &last[3]],
        [1, 3].map(|n| json!({"role": "assistant", "content": format!("reply to {n}")})).each_ref()
    );
    assert_eq!(bodies[1]["messages"].as_array().unwrap()[..], last[..3]);
    assert_eq!(common_words(&bodies[0], &bodies[3]), 20);
    let records = desk.records();
    assert!((number(&records[1]["due_ms"]) - number(&records[0]["ended_ms"]) - 100.0).abs() < 0.01);
}

#[test]
fn a_conversation_works_in_each_api_and_grows_as_planned() {
    let (_server, url) = sim("--ttft-ms 1 --itl-ms 1");
    for api in ["chat", "completions", "responses", "messages"] {
        let desk = Desk::new();
        let flags = "--concurrency 1 --requests 3 --turns 3 --input-tokens 10 --output-tokens 4";
        desk.run(&format!("run {url} --api {api} {flags} --out run")).exits(0);
        assert_eq!(
            desk.records().iter().map(|record| number(&record["input_tokens"])).collect::<Vec<_>>(),
            [10.0, 24.0, 38.0],
            "{api}"
        );
    }
}

#[test]
fn rows_wrap_round_with_a_new_salt_and_keep_their_own_lengths() {
    let desk = Desk::new();
    desk.write("rows.csv", "prompt,output_tokens\nfirst,7\nsecond,\n");
    let flags = "--data rows.csv --concurrency 1 --requests 3 --output-tokens 9";
    let bodies = desk.bodies(flags);
    let parts: Vec<(&str, &str)> = bodies.iter().map(|body| text(body).split_once("\n\n").unwrap()).collect();
    assert_eq!(parts.iter().map(|part| part.1).collect::<Vec<_>>(), ["first", "second", "first"]);
    assert!(parts[0].0 == parts[1].0 && parts[0].0 != parts[2].0);
    assert_eq!(bodies.iter().map(|body| number(&body["max_tokens"])).collect::<Vec<_>>(), [7.0, 9.0, 7.0]);
    assert_eq!(text(&desk.bodies(&format!("{flags} --salt none"))[0]), "first");
}

#[test]
fn each_class_has_its_own_model_headers_body_and_file_and_the_saved_plan_runs_again() {
    let (desk, server) = (Desk::new(), counting());
    desk.write("plans/rows.txt", "private words\n");
    desk.write(
        "plans/mix.toml",
        "target.headers = { x-tier = 'usual' }\nload = { concurrency = 1, requests = 30 }\n[[class]]\nname = 'a'\n\
         [[class]]\nname = 'b'\ndata = 'rows.txt'\nmodel = 'lora'\nextra_body = { priority = 9 }\n\
         headers = { X-Tier = 'low', x-api-key = 'hunter2hunter2' }\nslo = 'e2el=1ns'",
    );
    desk.run(&format!("run {} --plan plans/mix.toml --out run", server.url())).exits(3).says("Class b");
    let kinds = server.posts().into_iter().map(|post| {
        let signs = [
            post.body["model"] == "lora",
            post.body["priority"] == 9,
            text(&post.body).ends_with("private words"),
        ];
        (
            signs,
            post.head.contains("x-tier: low"),
            post.head.contains("x-tier: usual"),
            post.head.contains("hunter2"),
        )
    });
    assert_eq!(
        kinds.collect::<HashSet<_>>(),
        HashSet::from([([true; 3], true, false, true), ([false; 3], false, true, false)])
    );
    assert_eq!(desk.report()["steps"][0]["classes"]["b"]["verdict"], "fail");
    for file in ["plan.toml", "report.json", "requests.jsonl", "events.jsonl"] {
        let saved = desk.read(&format!("run/{file}"));
        assert!(!saved.contains("hunter2") && !saved.contains("private words"), "{file}");
    }
    desk.run("report run --slo b:e2el=1m").exits(0);
    desk.run("report run --slo c:e2el=1m").exits(2).says("Use one of: a, b");
    desk.run("run --plan run/plan.toml --slo e2el=1m --out again").exits(0);
    desk.run("run --plan run/plan.toml --turns 2").exits(2).says("several classes");
}

#[test]
fn images_have_their_size_and_are_never_sent_twice() {
    let (desk, flags) = (Desk::new(), "--concurrency 1 --requests 4 --images 2 --image-size 100x37");
    let mut seen = HashSet::new();
    for body in [desk.bodies(flags), desk.bodies(flags)].concat() {
        for part in &body["messages"][0]["content"].as_array().unwrap()[1..] {
            let data =
                part["image_url"]["url"].as_str().unwrap().strip_prefix("data:image/png;base64,").unwrap();
            let bytes = base64::engine::general_purpose::STANDARD.decode(data).unwrap();
            let mut reader = png::Decoder::new(std::io::Cursor::new(bytes)).read_info().unwrap();
            let mut pixels = vec![0; 100 * 37 * 3];
            let frame = reader.next_frame(&mut pixels).unwrap();
            assert!((frame.width, frame.height) == (100, 37) && seen.insert(pixels));
        }
    }
    assert_eq!(seen.len(), 16);
    let first = |api: &str| desk.bodies(&format!("{flags} --api {api}")).remove(0);
    assert_eq!(first("messages")["messages"][0]["content"][1]["source"]["media_type"], "image/png");
    let parts = &first("responses")["input"][0]["content"];
    assert!(
        parts[0]["type"] == "input_text"
            && parts[1]["type"] == "input_image"
            && parts[1]["image_url"].is_string()
    );
}

#[test]
fn equal_block_hashes_are_equal_text() {
    let desk = Desk::new();
    let row = |length: u32, ids: &[u32]| {
        format!("{}\n", json!({"timestamp": 0, "input_length": length, "output_length": 2, "hash_ids": ids}))
    };
    desk.write("trace.jsonl", &(row(1100, &[0, 1, 2]) + &row(1030, &[0, 1, 3]) + &row(600, &[4, 5])));
    let bodies = desk.bodies("--trace trace.jsonl --salt a");
    assert_eq!(
        bodies.iter().map(|body| text(body).split(' ').count()).collect::<Vec<_>>(),
        [1100, 1030, 600]
    );
    assert_eq!([common_words(&bodies[0], &bodies[1]), common_words(&bodies[0], &bodies[2])], [1024, 4]);
}

#[test]
fn a_runs_own_log_replays_as_a_trace() {
    let (desk, (_server, url)) = (Desk::new(), sim("--ttft-ms 1 --itl-ms 1"));
    desk.run(&format!(
        "run {url} --rate 40 --requests 20 --input-tokens 5..50 --output-tokens 1..9 --out first"
    ))
    .exits(0);
    desk.run(&format!("run {url} --trace first/requests.jsonl --speed 2 --out run")).exits(0);
    let in_order = |folder: &str| {
        let mut records = crate::support::json_lines(&desk.read(&format!("{folder}/requests.jsonl")));
        records.sort_by_key(|record| record["conversation"].as_u64());
        records
    };
    let (first, again) = (in_order("first"), in_order("run"));
    assert_eq!(again.len(), 20);
    let since =
        |records: &[Value], nth: usize| number(&records[nth]["due_ms"]) - number(&records[0]["due_ms"]);
    for nth in 0..20 {
        assert!(["input_tokens", "output_tokens"].iter().all(|key| first[nth][key] == again[nth][key]));
        assert!((since(&first, nth) / 2.0 - since(&again, nth)).abs() < 0.01);
    }
}

#[test]
fn a_preset_gives_lengths_that_a_flag_can_replace() {
    let bodies = Desk::new().bodies("--workload code --output-tokens 3 --concurrency 1 --requests 20");
    assert!(
        bodies
            .iter()
            .all(|body| (735..=2203).contains(&text(body).split(' ').count()) && body["max_tokens"] == 3)
    );
}

#[test]
fn rows_that_come_round_without_salt_could_be_cached_and_a_quoted_row_stays_off_the_page() {
    let server = Mock::start(listing(|request| match text(&request.body) {
        "秘密の文章" => whole(400, &json!({"error": "bad input '秘密の文章'"})),
        _ => whole(200, &json!({"choices": [{"message": {"content": "a"}}]})),
    }));
    let desk = Desk::new();
    desk.write("rows.txt", "the first prompt\n秘密の文章\n");
    desk.run(&format!(
        "run {} --data rows.txt --salt none --concurrency 1 --requests 7 --out run",
        server.url()
    ))
    .exits(0);
    assert_eq!(desk.report()["steps"][0]["best_cache_hit_rate"], 0.75);
    let shared = desk.run("report run --export markdown").stdout + &desk.read("run/report.html");
    assert!(shared.contains("HTTP 400") && !shared.contains("秘密"));
}

#[test]
fn each_class_has_a_trial_even_if_a_trace_opens_with_another() {
    let (desk, server) = (Desk::new(), counting());
    desk.write("trace.csv", "timestamp_s,input_tokens,output_tokens,class\n0,9,1,a\n0,9,1,a\n");
    desk.write("plan.toml", "load.trace = 'trace.csv'\nclass = [{name = 'a'}, {name = 'b', model = 'lora'}]");
    desk.run(&format!("run {} --plan plan.toml", server.url())).exits(0);
    assert_eq!(
        server.posts().iter().map(|post| post.body["model"].clone()).collect::<Vec<_>>(),
        ["m", "lora", "m", "m"]
    );
}

#[test]
fn a_traces_own_text_is_sent_in_order_of_time() {
    let desk = Desk::new();
    desk.write("trace.csv", "timestamp_s,prompt,input_tokens,output_tokens\n2,Last.,,9\n1,,3,2\n0,First.,,4");
    let bodies = desk.bodies("--trace trace.csv --salt none");
    assert_eq!(
        (text(&bodies[0]), text(&bodies[1]).split(' ').count(), text(&bodies[2])),
        ("First.", 3, "Last.")
    );
    assert_eq!(bodies.iter().map(|body| number(&body["max_tokens"])).collect::<Vec<_>>(), [4.0, 2.0, 9.0]);
}

#[test]
fn the_page_quotes_no_error_about_a_traces_own_text() {
    let (desk, server) = (Desk::new(), Mock::start(|_| whole(400, &json!({"error": "no PRIVATE here"}))));
    desk.write("trace.csv", "timestamp_s,prompt,output_tokens\n0,Keep this private.,4");
    desk.run(&format!("run {} --model m --no-probe --trace trace.csv --out run", server.url())).exits(1);
    assert!(
        desk.read("run/requests.jsonl").contains("PRIVATE")
            && !desk.read("run/report.html").contains("PRIVATE")
    );
}

#[test]
fn a_bailian_trace_shares_text_in_blocks_of_16_tokens() {
    let desk = Desk::new();
    let row = |length: u32, ids: &[u32]| json!({"chat_id": length, "parent_chat_id": -1, "timestamp": 0, "input_length": length, "output_length": 1, "hash_ids": ids});
    desk.write("trace.jsonl", &format!("{}\n{}", row(40, &[1, 2, 3]), row(60, &[1, 2, 4, 5])));
    let bodies = desk.bodies("--trace trace.jsonl --salt none");
    assert_eq!(common_words(&bodies[0], &bodies[1]), 32);
}
