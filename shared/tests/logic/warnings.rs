//! What the report says of replies that were not as asked, and of the generator.

use std::time::Duration;

use loadline_shared::log::record::{Record, TokenSource};
use loadline_shared::report::Report;
use loadline_shared::summary::Summary;
use loadline_sim::rig::{Server, ms, plan, play, slots};
use loadline_view::words;

use crate::Worded;

/// The warnings of a good run of 200 requests, after `change` was applied to each record.
fn warnings(keys: &str, change: impl Fn(&mut Record)) -> Vec<(String, String)> {
    let plan = plan(
        &format!("load.concurrency = 2; load.requests = 200; {keys}"),
        "input_tokens = 200; output_tokens = 16",
    );
    let (run, mut summary) = (play(&plan, slots(4, 50.0, 10.0)), Summary::new(&plan));
    run.events.iter().for_each(|event| summary.add_event(event).unwrap());
    for mut record in run.records {
        (record.input_tokens, record.finish_reason) = (Some(230), Some("length".into()));
        change(&mut record);
        summary.add_record(&record).unwrap();
    }
    let report = Report::new(&summary, &plan.objectives());
    words::warnings(&report).into_iter().map(|warning| (warning.code, warning.message)).collect()
}

#[track_caller]
fn warns(keys: &str, change: impl Fn(&mut Record), code: &str, says: &[&str]) {
    let found = warnings(keys, change);
    assert!(
        matches!(&found[..], [(only, text)] if only == code && says.iter().all(|part| text.contains(part))),
        "{found:?}"
    );
}

fn with_chunks(record: &mut Record, chunks: u32) {
    record.chunks = chunks;
    record.gaps.truncate(chunks.saturating_sub(1) as usize);
}

/// Makes all chunks after the second arrive together.
fn bursts(record: &mut Record) {
    record.gaps[1..].fill(Duration::ZERO);
}

fn stopping_early(reason: &'static str) -> impl Fn(&mut Record) {
    move |record| {
        if record.id % 4 == 0 {
            with_chunks(record, 8);
            (record.output_tokens, record.finish_reason) = (Some(8), Some(reason.into()));
        }
    }
}

#[test]
fn what_any_good_server_does_gets_no_warning() {
    let changes: [fn(&mut Record); 5] = [
        |_| {},
        |record| record.input_tokens = Some(199),
        // The chat template and the salt are cached in any run.
        |record| record.cached_tokens = Some(34),
        |record| with_chunks(record, 14),
        |record| {
            with_chunks(record, 2);
            record.reasoning_tokens = Some(14);
        },
    ];
    for change in changes {
        assert_eq!(warnings("", change), []);
    }
}

#[test]
fn replies_of_another_length_are_put_down_to_the_right_cause() {
    warns(
        "",
        stopping_early("stop"),
        "short_replies",
        &["25% of", "14 tokens and not 16", "ignores ignore_eos"],
    );
    warns("target.ignore_eos = false", stopping_early("stop"), "short_replies", &["Without ignore_eos"]);
    warns("", stopping_early("length"), "short_replies", &["context"]);
    warns("", |record| record.output_tokens = Some(20), "long_replies", &["100% of", "20 tokens"]);
}

#[test]
fn prompts_that_the_server_cut_get_a_warning() {
    warns("", |record| record.input_tokens = Some(128), "prompts_cut", &["128 of 200"]);
}

#[test]
fn unplanned_cache_hits_get_a_warning() {
    warns("", |record| record.cached_tokens = Some(133), "cache_hits", &["50% of", "gateway"]);
    warns("salt = 'x'", |record| record.cached_tokens = Some(229), "cache_hits", &["--salt"]);
}

#[test]
fn chunks_of_several_tokens_get_a_warning() {
    warns("", |record| with_chunks(record, 4), "multi_token_chunks", &["4 tokens"]);
    let reasons = |record: &mut Record| {
        with_chunks(record, 4);
        (record.reasoning_tokens, record.answer) = (Some(12), record.ttft.map(|ttft| ttft + ms(30.0)));
    };
    warns("", reasons, "multi_token_chunks", &["4 tokens"]);
}

#[test]
fn requests_that_were_sent_again_get_a_warning() {
    warns("", |record| record.resent = record.id % 10 == 0, "resent_requests", &["10% of"]);
}

#[test]
fn whole_replies_get_a_warning_only_if_a_stream_was_asked_for() {
    let whole = |record: &mut Record| {
        with_chunks(record, 0);
        record.ttft = None;
    };
    warns("", whole, "not_streamed", &["100% of"]);
    assert_eq!(warnings("target.stream = false", whole), []);
}

#[test]
fn chunks_that_arrive_together_are_put_down_to_a_buffer() {
    warns("", bursts, "buffered_stream", &["proxy_buffering"]);
}

#[test]
fn chunks_that_are_read_late_are_put_down_to_the_generator() {
    let read_late = |record: &mut Record| {
        bursts(record);
        record.read_lag = ms(140.0);
    };
    warns("", read_late, "busy_reader", &["140 ms"]);
    let two_first_tokens_late = |record: &mut Record| {
        if record.id < 2 {
            (record.read_lag, record.lag, record.gaps[0]) = (ms(14.0), ms(14.0), Duration::ZERO);
        }
    };
    warns("", two_first_tokens_late, "busy_reader", &["the TTFT of 1"]);
}

#[test]
fn counts_of_chunks_are_called_estimates_and_do_not_make_a_reply_short() {
    let uncounted = |record: &mut Record| {
        with_chunks(record, 4);
        (record.output_tokens, record.token_source) = (Some(4), Some(TokenSource::Chunks));
    };
    warns("", uncounted, "estimated_tokens", &["100% of"]);
}

#[test]
fn users_are_said_to_lag_if_they_do_throughout_and_not_if_they_only_start_late() {
    assert_eq!(warnings("", |record| record.lag = ms(if record.id < 10 { 40.0 } else { 0.0 })), []);
    warns("", |record| record.lag = ms(40.0), "generator_lag", &["40 ms"]);
}

#[test]
fn few_samples_get_a_warning_without_any_objective() {
    let run = |requests: u32, lag: f64| {
        let server = Server { lag: ms(lag), ..slots(4, 50.0, 10.0).into() };
        play(&plan(&format!("load.rate = 2; load.requests = {requests}"), "output_tokens = 16"), server)
    };
    assert!(run(99, 0.0).warns("few_samples") && !run(100, 0.0).warns("few_samples"));
}

#[test]
fn a_late_generator_gets_a_warning_without_any_objective() {
    let run = |requests: u32, lag: f64| {
        let server = Server { lag: ms(lag), ..slots(4, 50.0, 10.0).into() };
        play(&plan(&format!("load.rate = 2; load.requests = {requests}"), "output_tokens = 16"), server)
    };
    assert!(run(100, 30.0).warns("generator_lag") && !run(100, 3.0).warns("generator_lag"));
}
