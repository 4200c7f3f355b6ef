//! Replies as servers and proxies send them, and the records that they must give.

mod audio;
mod bounds;
mod captures;
mod chat;
mod items;
mod metrics;
mod other_apis;
mod retry_after;
mod simulated;
mod templates;
mod transcripts;

use std::time::Duration;

use loadline_shared::log::record::Record;
use loadline_shared::log::timing::Ending;
use loadline_shared::plan::endpoint::Api;
use loadline_wire::{Bounds, Reply};
use serde_json::{Value, json};

/// Pieces of a body, each with the millisecond at which it arrives.
type Script = Vec<(u64, Vec<u8>)>;

#[derive(Clone)]
struct Case {
    api: Api,
    status: u16,
    script: Script,
    /// Whether the connection fails at the end.
    breaks: bool,
    /// The body of the request, if that matters.
    request: Option<Value>,
    /// The number of texts in the request, if that matters.
    items: Option<u32>,
    headers: Vec<(&'static str, &'static str)>,
}

/// A reply whose pieces arrive 10 ms apart.
fn reply(api: Api, pieces: &[&str]) -> Case {
    let script = pieces.iter().zip(1..).map(|(piece, n)| (10 * n, piece.as_bytes().into())).collect();
    Case { api, status: 200, script, breaks: false, request: None, items: None, headers: Vec::new() }
}

fn data(value: Value) -> String {
    format!("data: {value}\n\n")
}

impl Case {
    /// Decodes the reply, with each piece cut into parts of `size` bytes.
    fn record(&self, size: usize) -> Record {
        let mut reply = Reply::new(self.api);
        if let Some(request) = &self.request {
            reply.bounds = Bounds::of_request(request.to_string()).with_items(self.items);
        }
        let head = http::Response::builder().status(self.status);
        let head = self.headers.iter().fold(head, |head, &(name, value)| head.header(name, value));
        reply.begin(&head.body(()).unwrap().into_parts().0).unwrap();
        let mut parts = self.script.iter().flat_map(|(at, piece)| piece.chunks(size).map(|part| (*at, part)));
        let result = parts
            .try_for_each(|(at, part)| reply.feed(part, Duration::from_millis(at)))
            .and_then(|()| reply.end(self.breaks.then_some("reset")));
        let record = Record {
            sent: Some(Duration::ZERO),
            finish_reason: reply.finish_reason,
            server_ms: reply.stages,
            ..Record::default()
        };
        reply.timing.finish(
            record,
            Duration::ZERO,
            result.map_or_else(Ending::Failed, |()| Ending::Completed),
        )
    }

    /// Checks keys of the record, however the bytes are split. The key `error` is the failure's kind, and `says` is a
    /// part of its message.
    #[track_caller]
    fn gives(&self, expected: Value) {
        let record = self.record(usize::MAX);
        let mut actual = json!(record);
        actual["error"] = json!(record.error.as_ref().map(|error| error.kind));
        assert_eq!(actual["error"], expected["error"], "{record:?}");
        for (key, wanted) in expected.as_object().unwrap() {
            let is_right = match key.as_str() {
                "says" => record.error.as_ref().unwrap().message.contains(wanted.as_str().unwrap()),
                _ if wanted.is_number() => actual[key].as_f64() == wanted.as_f64(),
                _ => actual.get(key) == Some(wanted),
            };
            assert!(is_right, "{key} is not {wanted} in {record:?}");
        }
        for size in [1, 2, 7] {
            assert_eq!(self.record(size), record, "in parts of {size} bytes");
        }
    }

    #[track_caller]
    fn fails(&self, kind: &str, says: &str) {
        self.gives(json!({"error": kind, "says": says}));
    }

    fn answering(self, request: Value) -> Self {
        Self { request: Some(request), ..self }
    }

    fn with_header(mut self, name: &'static str, value: &'static str) -> Self {
        self.headers.push((name, value));
        self
    }

    fn broken(self) -> Self {
        Self { breaks: true, ..self }
    }

    fn with_status(self, status: u16) -> Self {
        Self { status, ..self }
    }
}
