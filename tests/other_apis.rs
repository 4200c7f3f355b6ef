//! Embeddings, reranking, transcription and speech, from the command to the report.

use std::fs;

use loadline_wire::wav;
use serde_json::{Value, json};

use crate::support::mock::{Mock, json_reply, with_model_list};
use crate::support::{TestDir, number, sim, warning_codes};

/// Runs 2 users against the route of `url`, and returns the only step.
fn step(dir: &TestDir, url: &str, flags: &str) -> Value {
    let report =
        dir.run(&format!("run {url} --concurrency 2 --requests 6 --out run --json {flags}")).exits(0).json();
    assert_eq!(report["steps"][0]["requests"]["ok"], 6, "{report}");
    report["steps"][0].clone()
}

/// The `figure` of a step, divided by its requests a second.
fn per_request(step: &Value, figure: &str) -> f64 {
    (number(&step[figure]) / number(&step["achieved_rps"]) * 1e6).round() / 1e6
}

#[test]
fn the_url_chooses_the_api_and_the_items_a_second_are_the_rate_times_the_inputs() {
    let (_sim, url) = sim("");
    for (route, inputs) in [("embeddings", 32), ("rerank", 20)] {
        let step = step(
            &TestDir::new(),
            &format!("{url}/v1/{route}"),
            &format!("--inputs {inputs} --input-tokens 8"),
        );
        assert_eq!(per_request(&step, "items_per_second"), f64::from(inputs));
        assert!(
            step["output_tps"].is_null() && step["ttft_ms"].is_null() && number(&step["input_tps"]) > 0.0,
            "{step}"
        );
    }
}

#[test]
fn the_texts_of_a_request_all_differ_and_come_from_consecutive_rows() {
    let dir = TestDir::new();
    let synthetic = dir.bodies("--api embeddings --inputs 3 --input-tokens 8 --concurrency 1 --requests 2");
    let texts = synthetic.iter().flat_map(|body| body["input"].as_array().unwrap()).map(Value::to_string);
    assert_eq!(std::collections::BTreeSet::from_iter(texts).len(), 6);
    dir.write("a.txt", "a\nb\nc\n");
    let bodies =
        dir.bodies("--api embeddings --inputs 2 --data a.txt --salt none --concurrency 1 --requests 2");
    assert_eq!([&bodies[0]["input"], &bodies[1]["input"]], [&json!(["a", "b"]), &json!(["c", "a"])]);
}

#[test]
fn the_trial_request_finds_out_that_tei_wants_texts() {
    let tei = Mock::start(|request| match request.body["texts"].as_array() {
        Some(texts) => json_reply(200, &json!(vec![json!({"score": 0.5}); texts.len()])),
        None => json_reply(422, &json!({"error": "missing field `texts` at line 1 column 9"})),
    });
    let dir = TestDir::new();
    step(&dir, &format!("{}/rerank", tei.url()), "--model m --inputs 3 --input-tokens 8");
    assert!(dir.read("run/plan.toml").contains("use_texts = true"));
}

#[test]
fn a_server_that_embeds_only_the_first_text_is_refused_before_the_run() {
    let mock = Mock::start(with_model_list(|_| json_reply(200, &json!({"data": [{"embedding": [1]}]}))));
    TestDir::new()
        .run(&format!("run {}/v1/embeddings --inputs 4 --concurrency 1", mock.url()))
        .exits(1)
        .prints("1 result for 4 texts");
}

#[test]
fn synthetic_audio_is_transcribed_with_or_without_a_stream() {
    let (_sim, url) = sim("--ttft-ms 10 --itl-ms 2");
    for flags in ["", "--no-stream"] {
        let dir = TestDir::new();
        let step =
            step(&dir, &format!("{url}/v1/audio/transcriptions"), &format!("--audio-seconds 2.5 {flags}"));
        assert_eq!(per_request(&step, "audio_seconds_per_second"), 2.5);
        assert_eq!(step["ttft_ms"].is_object(), flags.is_empty());
        assert!(
            step["word_error_rate"].is_null() && warning_codes(&dir.report()).contains(&"synthetic_audio")
        );
    }
}

#[test]
fn the_word_error_rate_is_over_all_the_words_that_were_spoken() {
    let (dir, mock) =
        (TestDir::new(), Mock::start(with_model_list(|_| json_reply(200, &json!({"text": " Good day."})))));
    dir.write("calls/metadata.csv", "file_name,text\na.wav,good day\na.wav,GOOD DAY to you all again");
    fs::write(dir.path("calls/a.wav"), [wav::header(8000, 8000), vec![0; 8000]].concat()).unwrap();
    let step = step(&dir, &format!("{}/v1/audio/transcriptions", mock.url()), "--data calls");
    assert_eq!(
        (number(&step["word_error_rate"]), per_request(&step, "audio_seconds_per_second")),
        (0.5, 0.5)
    );
    assert!(mock.posts()[0].head.contains("multipart/form-data; boundary="));
}

#[test]
fn speech_that_is_made_more_slowly_than_it_plays_has_gaps() {
    // The simulated server speaks each word as 300 ms of audio.
    for (gap_ms, status, share_with_gaps) in [(5, 0, 0.0), (600, 3, 1.0)] {
        let (_sim, url) = sim(&format!("--itl-ms {gap_ms}"));
        let flags = "--input-tokens 4 --salt none --concurrency 4 --requests 4 --slo underrun=400ms --json";
        let report = TestDir::new().run(&format!("run {url}/v1/audio/speech {flags}")).exits(status).json();
        let step = &report["steps"][0];
        assert_eq!(number(&step["underrun_share"]), share_with_gaps, "{step}");
        assert_eq!(number(&step["real_time_speed"]) > 1.0, status == 0, "{step}");
        assert!(number(&step["ttfa_ms"]["p50"]) >= 50.0 && step["tpot_ms"].is_null(), "{step}");
    }
}

#[test]
fn rows_with_one_text_and_different_images_are_not_taken_for_cached_prompts() {
    let dir = TestDir::new();
    let row = |nth| {
        format!(
            "{}\n",
            json!({"prompt": "Describe this image in full.", "image": format!("https://example.com/{nth}.png")})
        )
    };
    dir.write("rows.jsonl", &(0..6).map(row).collect::<String>());
    assert!(step(&dir, "sim", "--data rows.jsonl --output-tokens 1")["best_cache_hit_rate"].is_null());
}

#[test]
fn the_gate_fails_a_slower_server_in_each_api() {
    let servers = [20, 200].map(|ttft_ms| sim(&format!("--ttft-ms {ttft_ms} --itl-ms 1")));
    for workload in [
        "embeddings --input-tokens 8",
        "rerank --input-tokens 8",
        "transcriptions --audio-seconds 1",
        "speech --input-tokens 2",
    ] {
        let dir = TestDir::new();
        for ((_, url), name) in servers.iter().zip(["fast", "slow"]) {
            dir.run(&format!("run {url} --api {workload} --concurrency 8 --requests 64 --out {name}"))
                .exits(0);
        }
        dir.run("compare fast slow --max-regression 50%").exits(3);
        dir.run("compare slow fast --max-regression 50%").exits(0);
    }
}
