//! Datasets, conversations, classes, images and traces, as a server receives them.

mod bounds;

use std::collections::HashSet;

use base64::Engine;
use serde_json::{Value, json};

use crate::support::fixture::{Fixture, Shared};
use crate::support::mock::{Mock, Request, json_reply, with_model_list};
use crate::support::{Outcome, TestDir, number, sim};
use crate::wording;

fn text(body: &Value) -> &str {
    body["messages"][0]["content"].as_str().unwrap()
}

fn common_words(a: &Value, b: &Value) -> usize {
    text(a).split(' ').zip(text(b).split(' ')).take_while(|(a, b)| a == b).count()
}

/// A server whose replies name the number of messages that they answer.
fn counting_server() -> Mock {
    Mock::start(with_model_list(|request| {
        let reply = format!("reply to {}", request.body["messages"].as_array().unwrap().len());
        json_reply(200, &json!({"choices": [{"message": {"reasoning": "hm", "content": reply}}]}))
    }))
}

/// The bodies of two conversations of three turns.
static CONVERSATIONS: Shared<Vec<Value>> = Shared::new(|| {
    Fixture::new(|dir| {
        let server = counting_server();
        let flags =
            "--concurrency 1 --requests 6 --turns 3 --think 100ms --prefix-tokens 20 --input-tokens 5";
        dir.run(&format!("run {} --no-probe {flags} --out run", server.url())).exits(0);
        server.posts().into_iter().map(|post| post.body).collect()
    })
});

#[test]
fn a_turn_repeats_the_earlier_turns_with_their_real_replies() {
    let [second, third] = [1, 2].map(|turn| CONVERSATIONS.value[turn]["messages"].as_array().unwrap());
    for nth in [1, 3] {
        assert_eq!(third[nth], json!({"role": "assistant", "content": format!("reply to {nth}")}));
    }
    assert_eq!(second[..], third[..3]);
}

#[test]
fn only_the_first_message_has_the_prefix() {
    let messages = &CONVERSATIONS.value[2]["messages"];
    let words = |nth: usize| messages[nth]["content"].as_str().unwrap().split(' ').count();
    assert_eq!([0, 2, 4].map(words), [25, 5, 5]);
}

#[test]
fn conversations_share_the_prefix_and_no_more() {
    assert_eq!(common_words(&CONVERSATIONS.value[0], &CONVERSATIONS.value[3]), 20);
}

#[test]
fn a_turn_is_due_one_think_time_after_the_last_ended() {
    let records = CONVERSATIONS.dir().records();
    assert!((number(&records[1]["due_ms"]) - number(&records[0]["ended_ms"]) - 100.0).abs() < 0.01);
}

#[test]
fn a_conversation_works_in_each_api_and_grows_as_planned() {
    let (_server, url) = sim("--ttft-ms 1 --itl-ms 1");
    for api in ["chat", "completions", "responses", "messages"] {
        let dir = TestDir::new();
        let flags = "--concurrency 1 --requests 3 --turns 3 --input-tokens 10 --output-tokens 4";
        dir.run(&format!("run {url} --api {api} {flags} --out run")).exits(0);
        assert_eq!(
            dir.records().iter().map(|record| number(&record["input_tokens"])).collect::<Vec<_>>(),
            [10.0, 24.0, 38.0],
            "{api}"
        );
    }
}

/// The bodies of three requests from a file of two rows.
fn three_of_two_rows(flags: &str) -> Vec<Value> {
    let dir = TestDir::new();
    dir.write("rows.csv", "prompt,output_tokens\nfirst,7\nsecond,\n");
    dir.bodies(&format!("--data rows.csv --concurrency 1 --requests 3 --output-tokens 9 {flags}"))
}

#[test]
fn rows_are_used_again_with_a_new_salt() {
    let bodies = three_of_two_rows("");
    let parts: Vec<(&str, &str)> = bodies.iter().map(|body| text(body).split_once("\n\n").unwrap()).collect();
    assert_eq!(parts.iter().map(|part| part.1).collect::<Vec<_>>(), ["first", "second", "first"]);
    assert!(parts[0].0 == parts[1].0 && parts[0].0 != parts[2].0);
}

#[test]
fn a_rows_output_length_overrides_the_flag() {
    let bodies = three_of_two_rows("");
    assert_eq!(bodies.iter().map(|body| number(&body["max_tokens"])).collect::<Vec<_>>(), [7.0, 9.0, 7.0]);
}

#[test]
fn a_row_without_a_salt_is_sent_as_it_is() {
    assert_eq!(text(&three_of_two_rows("--salt none")[0]), "first");
}

/// A run of two classes. The class `b` has its own file, model, body and headers, and an SLO that it misses.
fn run_two_classes(dir: &TestDir) -> (Outcome, Vec<Request>) {
    let server = counting_server();
    dir.write("plans/rows.txt", "private words\n");
    dir.write(
        "plans/mix.toml",
        "target.headers = { x-tier = 'usual' }\nload = { concurrency = 1, requests = 30 }\n[[class]]\nname = 'a'\n\
         [[class]]\nname = 'b'\ndata = 'rows.txt'\nmodel = 'lora'\nextra_body = { priority = 9 }\n\
         headers = { X-Tier = 'low', x-api-key = 'hunter2hunter2' }\nslo = 'e2el=1ns'",
    );
    (dir.run(&format!("run {} --plan plans/mix.toml --out run", server.url())), server.posts())
}

static TWO_CLASSES: Shared<(Outcome, Vec<Request>)> = Shared::new(|| Fixture::new(run_two_classes));

#[test]
fn a_class_has_its_own_model_body_file_and_headers() {
    let signs_of_class_b = TWO_CLASSES.value.1.iter().map(|post| {
        [
            post.body["model"] == "lora",
            post.body["priority"] == 9,
            text(&post.body).ends_with("private words"),
            post.head.contains("x-tier: low"),
            !post.head.contains("x-tier: usual"),
            post.head.contains("hunter2"),
        ]
    });
    assert_eq!(signs_of_class_b.collect::<HashSet<_>>(), HashSet::from([[true; 6], [false; 6]]));
}

#[test]
fn one_class_that_misses_its_slo_fails_the_run() {
    TWO_CLASSES.value.0.clone().exits(3).prints(wording::CLASS_B);
    assert_eq!(TWO_CLASSES.dir().report()["steps"][0]["classes"]["b"]["verdict"], "fail");
}

#[test]
fn the_key_and_the_prompts_of_a_class_are_not_saved() {
    let dir = TWO_CLASSES.dir();
    for file in ["plan.toml", "report.json", "requests.jsonl", "events.jsonl"] {
        let saved = dir.read(&format!("run/{file}"));
        assert!(!saved.contains("hunter2") && !saved.contains("private words"), "{file}");
    }
}

#[test]
fn report_takes_another_slo_for_one_class() {
    TWO_CLASSES.dir().run("report run --slo b:e2el=1m").exits(0);
}

#[test]
fn an_slo_for_an_unknown_class_is_refused() {
    TWO_CLASSES.dir().run("report run --slo c:e2el=1m").exits(2).prints(wording::UNKNOWN_CLASS);
}

#[test]
fn a_saved_plan_with_classes_runs_again() {
    // The saved plan names its file by an absolute path, so a copy of the fixture would not find the file.
    let dir = TestDir::new();
    run_two_classes(&dir);
    dir.run("run --plan run/plan.toml --slo e2el=1m --out again").exits(0);
}

#[test]
fn a_flag_for_one_class_is_refused_where_there_are_several() {
    TWO_CLASSES
        .dir()
        .run("run --plan plans/mix.toml sim --turns 2")
        .exits(2)
        .prints(wording::SEVERAL_CLASSES);
}

#[test]
fn images_have_their_size_and_are_never_sent_twice() {
    let (dir, flags) = (TestDir::new(), "--concurrency 1 --requests 4 --images 2 --image-size 100x37");
    let mut images = HashSet::new();
    for body in [dir.bodies(flags), dir.bodies(flags)].concat() {
        for part in &body["messages"][0]["content"].as_array().unwrap()[1..] {
            let data =
                part["image_url"]["url"].as_str().unwrap().strip_prefix("data:image/png;base64,").unwrap();
            let bytes = base64::engine::general_purpose::STANDARD.decode(data).unwrap();
            let mut reader = png::Decoder::new(std::io::Cursor::new(bytes)).read_info().unwrap();
            let mut pixels = vec![0; 100 * 37 * 3];
            let frame = reader.next_frame(&mut pixels).unwrap();
            assert!((frame.width, frame.height) == (100, 37) && images.insert(pixels));
        }
    }
    assert_eq!(images.len(), 16);
}

#[test]
fn each_api_gets_images_in_its_own_form() {
    let (dir, flags) = (TestDir::new(), "--concurrency 1 --requests 4 --images 2 --image-size 100x37");
    let first = |api: &str| dir.bodies(&format!("{flags} --api {api}")).remove(0);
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
    let dir = TestDir::new();
    let row = |length: u32, ids: &[u32]| {
        format!("{}\n", json!({"timestamp": 0, "input_length": length, "output_length": 2, "hash_ids": ids}))
    };
    dir.write("trace.jsonl", &(row(1100, &[0, 1, 2]) + &row(1030, &[0, 1, 3]) + &row(600, &[4, 5])));
    let bodies = dir.bodies("--trace trace.jsonl --salt a");
    assert_eq!(
        bodies.iter().map(|body| text(body).split(' ').count()).collect::<Vec<_>>(),
        [1100, 1030, 600]
    );
    assert_eq!([common_words(&bodies[0], &bodies[1]), common_words(&bodies[0], &bodies[2])], [1024, 4]);
}

#[test]
fn a_runs_own_log_replays_as_a_trace() {
    let (dir, (_server, url)) = (TestDir::new(), sim("--ttft-ms 1 --itl-ms 1"));
    dir.run(&format!(
        "run {url} --rate 40 --requests 20 --input-tokens 5..50 --output-tokens 1..9 --out first"
    ))
    .exits(0);
    dir.run(&format!("run {url} --trace first/requests.jsonl --speed 2 --out run")).exits(0);
    let in_order = |folder: &str| {
        let mut records = crate::support::json_lines(&dir.read(&format!("{folder}/requests.jsonl")));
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
    let bodies = TestDir::new().bodies("--workload code --output-tokens 3 --concurrency 1 --requests 20");
    assert!(
        bodies
            .iter()
            .all(|body| (735..=2203).contains(&text(body).split(' ').count()) && body["max_tokens"] == 3)
    );
}

/// Seven requests without a salt from a file of two rows. The server refuses the second row, and quotes it.
static UNSALTED: Shared<()> = Shared::new(|| {
    Fixture::new(|dir| {
        let server = Mock::start(with_model_list(|request| match text(&request.body) {
            "秘密の文章" => json_reply(400, &json!({"error": "bad input '秘密の文章'"})),
            _ => json_reply(200, &json!({"choices": [{"message": {"content": "a"}}]})),
        }));
        dir.write("rows.txt", "the first prompt\n秘密の文章\n");
        let flags = "--data rows.txt --salt none --concurrency 1 --requests 7 --out run";
        dir.run(&format!("run {} {flags}", server.url())).exits(0);
    })
});

#[test]
fn rows_that_repeat_without_a_salt_could_be_cached() {
    assert_eq!(UNSALTED.dir().report()["steps"][0]["best_cache_hit_rate"], 0.75);
}

#[test]
fn a_row_that_the_server_quotes_stays_out_of_the_exports() {
    let dir = UNSALTED.dir();
    let exports = dir.run("report run --export markdown").stdout + &dir.read("run/report.html");
    assert!(exports.contains("HTTP 400") && !exports.contains("秘密"));
}

#[test]
fn each_class_has_a_trial_even_if_a_trace_opens_with_another() {
    let (dir, server) = (TestDir::new(), counting_server());
    dir.write("trace.csv", "timestamp_s,input_tokens,output_tokens,class\n0,9,1,a\n0,9,1,a\n");
    dir.write("plan.toml", "load.trace = 'trace.csv'\nclass = [{name = 'a'}, {name = 'b', model = 'lora'}]");
    dir.run(&format!("run {} --plan plan.toml", server.url())).exits(0);
    assert_eq!(
        server.posts().iter().map(|post| post.body["model"].clone()).collect::<Vec<_>>(),
        ["m", "lora", "m", "m"]
    );
}

#[test]
fn a_traces_own_text_is_sent_in_order_of_time() {
    let dir = TestDir::new();
    dir.write("trace.csv", "timestamp_s,prompt,input_tokens,output_tokens\n2,Last.,,9\n1,,3,2\n0,First.,,4");
    let bodies = dir.bodies("--trace trace.csv --salt none");
    assert_eq!(
        (text(&bodies[0]), text(&bodies[1]).split(' ').count(), text(&bodies[2])),
        ("First.", 3, "Last.")
    );
    assert_eq!(bodies.iter().map(|body| number(&body["max_tokens"])).collect::<Vec<_>>(), [4.0, 2.0, 9.0]);
}

#[test]
fn the_page_quotes_no_error_about_a_traces_own_text() {
    let (dir, server) =
        (TestDir::new(), Mock::start(|_| json_reply(400, &json!({"error": "no PRIVATE here"}))));
    dir.write("trace.csv", "timestamp_s,prompt,output_tokens\n0,Keep this private.,4");
    dir.run(&format!("run {} --model m --no-probe --trace trace.csv --out run", server.url())).exits(1);
    assert!(
        dir.read("run/requests.jsonl").contains("PRIVATE")
            && !dir.read("run/report.html").contains("PRIVATE")
    );
}

#[test]
fn a_bailian_trace_shares_text_in_blocks_of_16_tokens() {
    let dir = TestDir::new();
    let row = |length: u32, ids: &[u32]| json!({"chat_id": length, "parent_chat_id": -1, "timestamp": 0, "input_length": length, "output_length": 1, "hash_ids": ids});
    dir.write("trace.jsonl", &format!("{}\n{}", row(40, &[1, 2, 3]), row(60, &[1, 2, 4, 5])));
    let bodies = dir.bodies("--trace trace.jsonl --salt none");
    assert_eq!(common_words(&bodies[0], &bodies[1]), 32);
}
