//! Checks that any reply gives a record that makes sense, and the same record however its bytes are split. The
//! variable `API` names the API.

#![no_main]

use std::sync::LazyLock;
use std::time::Duration;

use loadline_shared::log::record::Record;
use loadline_shared::log::timing::Ending;
use loadline_shared::plan::endpoint::Api;
use loadline_wire::{Reply, ReplyText, Transcript};

static API: LazyLock<Api> =
    LazyLock::new(|| std::env::var("API").map_or(Ok(Api::Chat), |api| api.parse()).expect("API names one"));

/// Decodes `bytes` in parts of `size`. Each line arrives a millisecond after the one before. The number of bytes picks
/// the status, and whether the connection fails.
fn record(bytes: &[u8], size: usize) -> (Record, Option<ReplyText>) {
    let status = if bytes.len().is_multiple_of(16) { 400 } else { 200 };
    let response = http::Response::builder().status(status).body(()).expect("the status is valid");
    let mut reply = Reply::new(*API);
    reply.transcript = Some(Transcript::new(*API));
    reply.begin(&response.into_parts().0).expect("the head is plain");
    let lines = bytes.split_inclusive(|&byte| byte == b'\n').zip((0..).map(Duration::from_millis));
    let result = lines
        .flat_map(|(line, at)| line.chunks(size).map(move |part| (part, at)))
        .try_for_each(|(part, at)| reply.feed(part, at))
        .and_then(|()| reply.end(bytes.len().is_multiple_of(7).then_some("reset")));
    let record =
        Record { sent: Some(Duration::ZERO), finish_reason: reply.finish_reason, ..Record::default() };
    let ending = result.map_or_else(Ending::Failed, |()| Ending::Completed);
    (reply.timing.finish(record, Duration::MAX, ending), reply.transcript.as_ref().map(Transcript::read))
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (whole, text) = record(bytes, usize::MAX);
    assert!(whole.answer.is_none() || whole.ttft <= whole.answer);
    assert!(whole.tpot.is_none() || (whole.ttft.is_some() && whole.output_tokens > Some(1)));
    assert_eq!(record(bytes, 1 + bytes.len() % 13), (whole, text));
});
