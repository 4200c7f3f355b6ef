//! Embeddings, reranking and audio, whose work is not counted in output tokens.

use loadline_shared::log::record::Record;
use loadline_shared::plan::PlanFile;
use loadline_sim::rig::{Server, assert_near, ms, plan, play, slots, sweep};

use crate::Worded;

#[test]
fn the_items_a_second_are_the_rate_times_the_inputs() {
    for (api, unit) in [("embeddings", "texts/s"), ("rerank", "documents/s")] {
        let plan = plan(&format!("target.api = '{api}'; load.concurrency = [2]"), "inputs = '32'");
        let run = play(&plan, slots(8, 50.0, 10.0));
        let figures = &run.report.steps[0].figures;
        assert_near(figures.throughput.items_per_second.unwrap(), 32.0 * figures.achieved_rps.unwrap(), 1e-9);
        assert!(run.answer().contains(unit) && !run.answer().contains("output tokens"), "{}", run.answer());
    }
}

#[test]
fn a_sweep_gives_its_capacity_in_the_apis_own_unit() {
    let run = sweep(slots(2, 100.0, 10.0), "target.api = 'embeddings'", "inputs = '10'; slo = 'e2el=500ms'");
    let capacity = run.report.capacity.as_ref().unwrap();
    assert_near(capacity.rps, 20.0, 0.05);
    assert_near(capacity.throughput.items_per_second.unwrap(), 10.0 * capacity.rps, 1e-6);
}

#[test]
fn the_seconds_of_audio_a_second_are_the_rate_times_their_length() {
    let plan = plan("target.api = 'transcriptions'; load.rate = 5", "audio_seconds = 12.5");
    let run = play(&plan, slots(8, 50.0, 10.0));
    let figures = &run.report.steps[0].figures;
    assert_near(
        figures.throughput.audio_seconds_per_second.unwrap(),
        12.5 * figures.achieved_rps.unwrap(),
        1e-9,
    );
}

#[test]
fn a_plan_that_asks_for_what_its_api_lacks_is_refused() {
    for (api, class, cause) in [
        ("embeddings", "slo = 'ttft=1s'", "have no ttft"),
        ("speech", "slo = 'tpot=1s'", "have no tpot"),
        ("chat", "slo = 'ttfa=1s'", "have no ttfa"),
        ("transcriptions", "slo = 'correct=90%'", "not graded"),
        ("transcriptions", "[limits]\nmax_total_tokens = 9", "--max-requests"),
        ("rerank", "turns = '2'", "no conversations"),
        ("embeddings", "inputs = '10001'", "at most 10000"),
        ("embeddings", "inputs = '10000'\ninput_tokens = '2000'", "10,000,000"),
    ] {
        let text = format!("target = {{url = 'a:1', api = '{api}'}}\nload.rate = 1\n[[class]]\n{class}");
        let refusal = PlanFile::from_toml(&text).and_then(PlanFile::resolve).unwrap_err().to_string();
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[test]
fn the_bottleneck_of_speech_is_told_in_the_metric_that_misses_its_limit() {
    let spoken = |record: &mut Record| {
        record.ttft = None;
        (record.ttfa, record.underrun, record.audio) = (Some(ms(40.0)), Some(ms(30.0)), Some(ms(20.0)));
    };
    for (slo, words) in [
        ("ttfa=20ms", "TTFA averages 40 ms"),
        ("underrun=10ms", "for 20 ms of audio"),
        ("e2el=45ms", "E2EL averages"),
    ] {
        let plan = plan("target.api = 'speech'; load.rate = 5", &format!("slo = '{slo}'"));
        let answer = play(&plan, slots(8, 90.0, 10.0)).edited(&plan, spoken).answer();
        assert!(answer.contains(words) && !answer.contains("TPOT") && !answer.contains("token"), "{answer}");
    }
}

#[test]
fn long_recordings_among_short_ones_are_not_taken_for_a_strained_server() {
    let plan = plan("target.api = 'transcriptions'; load.rate = 5", "audio_seconds = '2..30'");
    let by_length = |record: &mut Record| record.e2el = record.audio.map(|audio| audio / 10);
    let run = play(&plan, Server { gets_trial_requests: true, ..slots(64, 5000.0, 10.0).into() })
        .edited(&plan, by_length);
    assert!(run.answer().contains("Bottleneck: None found"), "{}", run.answer());
    assert!(run.report.steps[0].figures.by_input_tokens.is_empty());
}
