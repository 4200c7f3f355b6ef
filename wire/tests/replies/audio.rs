//! Transcriptions and speech.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use loadline_shared::plan::endpoint::Api::{Speech, Transcriptions};
use loadline_wire::wav;
use serde_json::json;

use crate::transcripts::transcribe;
use crate::{Case, Script, data, reply};

/// At this rate, a millisecond of 16-bit audio takes 16 bytes.
const SAMPLE_RATE: u32 = 8000;

fn silence(millis: usize) -> Vec<u8> {
    vec![0; millis * 16]
}

fn header() -> Vec<u8> {
    wav::header(SAMPLE_RATE, wav::UNKNOWN_LENGTH)
}

fn speech(content_type: &'static str, script: Script) -> Case {
    Case { script, ..reply(Speech, &[]) }.with_header("content-type", content_type)
}

#[test]
fn each_form_of_a_transcription_gives_its_text() {
    let delta = |text: &str| data(json!({"type": "transcript.text.delta", "delta": text}));
    let chunk = |text: &str| data(json!({"choices": [{"delta": {"content": text}}]}));
    for body in [
        json!({"text": "Good day"}).to_string(),
        delta("Good") + &delta(" day") + &data(json!({"type": "transcript.text.done", "text": "Good day"})),
        chunk("Good") + &chunk(" day") + "data: [DONE]\n\n",
        data(json!({"text": "Good"})) + &data(json!({"text": " day"})),
        data(json!({"text": "Good"})) + &data(json!({"text": "day"})),
        "data: Good\n\ndata:  day\n\n".into(),
    ] {
        assert_eq!(transcribe(Transcriptions, &body).answer, "Good day", "{body}");
    }
}

#[test]
fn an_empty_transcript_is_a_success_and_a_missing_one_is_not() {
    reply(Transcriptions, &[r#"{"text": ""}"#]).gives(json!({"outcome": "ok"}));
    reply(Transcriptions, &[])
        .with_header("content-type", "text/event-stream")
        .gives(json!({"error": "empty"}));
    reply(Transcriptions, &["{}"]).fails("malformed", "no field");
}

#[test]
fn a_transcription_without_its_terminator_is_truncated_even_after_a_finish_reason() {
    let piece = data(json!({"choices": [{"delta": {"content": "a"}, "finish_reason": "stop"}]}));
    reply(Transcriptions, &[&piece]).fails("truncated", "terminator");
    reply(Transcriptions, &[&data(json!({"type": "transcript.text.delta", "delta": "a"}))])
        .fails("truncated", "terminator");
    reply(Transcriptions, &["data: a\n\n"]).broken().fails("truncated", "reset");
}

#[test]
fn the_first_audio_is_the_first_sample_and_not_the_header() {
    speech("audio/wav", vec![(5, header()), (80, silence(100)), (120, silence(150))]).gives(
        json!({"ttfa_ms": 80, "audio_ms": 250, "underrun_ms": 0, "ttft_ms": null, "output_tokens": null}),
    );
}

#[test]
fn audio_that_comes_after_the_player_has_run_dry_is_an_underrun() {
    speech("audio/wav", vec![(10, [header(), silence(100)].concat()), (150, silence(100))])
        .gives(json!({"underrun_ms": 40, "audio_ms": 200}));
}

#[test]
fn a_tag_in_the_header_is_not_counted_as_audio() {
    let mut tagged = header();
    tagged.splice(36..36, *b"LIST\x05\0\0\0INFO!\0");
    speech("audio/wav", vec![(10, [tagged, silence(50)].concat())]).gives(json!({"audio_ms": 50}));
}

#[test]
fn samples_without_a_header_need_a_stated_rate() {
    let samples = || vec![(10, silence(100))];
    speech("audio/pcm; rate=8000", samples()).gives(json!({"audio_ms": 100}));
    speech("audio/pcm", samples()).with_header("x-audio-sample-rate", "16000").gives(json!({"audio_ms": 50}));
    speech("audio/pcm", samples()).fails("malformed", "length is unknown");
    speech("audio/mpeg; rate=8000", samples()).fails("malformed", "length is unknown");
}

#[test]
fn audio_in_events_is_read_like_bare_audio() {
    let delta = |bytes: Vec<u8>| data(json!({"type": "speech.audio.delta", "audio": BASE64.encode(bytes)}));
    let done = data(json!({"type": "speech.audio.done"}));
    reply(Speech, &[&delta(header()), &delta(silence(5)), &delta(silence(5)), &done])
        .with_header("content-type", "text/event-stream")
        .gives(json!({"ttfa_ms": 20, "audio_ms": 10, "underrun_ms": 5}));
}

#[test]
fn speech_without_samples_or_without_an_end_is_a_failure() {
    speech("audio/wav", vec![(10, header())]).gives(json!({"error": "empty"}));
    speech("audio/wav", vec![(10, [header(), silence(9)].concat())]).broken().fails("truncated", "reset");
    speech("application/json", vec![(10, b"{}".into())]).fails("malformed", "not audio");
}
