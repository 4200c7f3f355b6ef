//! The server's record of what it did, which `GET /truth` returns.

use crate::request::{Nanos, Request, to_ms};

#[derive(Default)]
pub struct Truth {
    pub completed: Vec<Request>,
    /// The number of requests whose client hung up.
    pub cancelled: u64,
    /// The number of requests that got a 429.
    pub rejected: u64,
    pub peak_queue: usize,
}

impl Truth {
    /// Arrivals count from the first one, and each latency from its request's arrival.
    pub fn to_json(&self) -> String {
        let Self { completed, cancelled, rejected, peak_queue } = self;
        let origin = completed.iter().map(|request| request.arrived).min().unwrap_or(0);
        let rows: Vec<_> = completed.iter().map(|request| row(request, origin)).collect();
        let rows = rows.join(",");
        format!(
            r#"{{"cancelled":{cancelled},"rejected":{rejected},"peak_queue":{peak_queue},"requests":[{rows}]}}"#
        )
    }
}

fn row(request: &Request, origin: Nanos) -> String {
    format!(
        r#"{{"arrived_ms":{:.4},"queue_ms":{:.4},"ttft_ms":{:.4},"e2el_ms":{:.4},"tokens":{}}}"#,
        to_ms(request.arrived - origin),
        to_ms(request.queue_time()),
        to_ms(request.first_token.saturating_sub(request.arrived)),
        to_ms(request.last_token.saturating_sub(request.arrived)),
        request.sent_tokens
    )
}
