//! The few requests of a step that are worth looking up in the server's traces.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Sample;
use crate::base::units::to_ms;
use crate::log::record::{ErrorKind, Outcome, Record};

/// The number of requests that are kept for each way of being slow.
const KEPT: usize = 3;

/// A slow request, with what is needed to find it in the server's logs and traces.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SlowRequest {
    /// The request's number in the run.
    pub id: u64,
    /// The id that was sent as `x-request-id`.
    pub request_id: Option<String>,
    /// The name of the request's class.
    pub class: String,
    /// How the request ended.
    pub outcome: Outcome,
    /// How the request failed, if it did.
    pub error: Option<ErrorKind>,
    /// The number of the last attempt, from zero.
    pub attempt: u32,
    /// The time from falling due to being written.
    pub delay_ms: Option<f64>,
    /// The time to the first token.
    pub ttft_ms: Option<f64>,
    /// The longest gap between two chunks.
    pub stall_ms: Option<f64>,
    /// The time from falling due to the end, whatever the outcome.
    pub total_ms: f64,
    /// The time of each stage that the server reported.
    pub server_ms: BTreeMap<String, f64>,
    /// The reply headers that were recorded.
    pub headers: BTreeMap<String, String>,
}

/// Three lists of the slowest requests: by the time to the first output, by the time to the end, and by the longest
/// gap. Each list has the slowest first.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct Slowest([Vec<(Duration, SlowRequest)>; 3]);

impl Slowest {
    pub(super) fn add(&mut self, record: &Record, sample: &Sample) {
        let times = [Some(sample.wait()), Some(sample.age), sample.latency.stall];
        // A server knows nothing of a request that was never written.
        for (list, time) in self.0.iter_mut().zip(times).filter(|_| record.sent.is_some()) {
            let place = list.partition_point(|slower| Some(slower.0) >= time);
            if let Some(time) = time.filter(|_| place < KEPT) {
                list.insert(place, (time, SlowRequest::new(record, sample)));
                list.truncate(KEPT);
            }
        }
    }

    /// The slowest requests of several classes together, with no request twice.
    pub(crate) fn of_all<'a>(classes: impl Iterator<Item = &'a Self> + Clone) -> Vec<SlowRequest> {
        let mut all: Vec<SlowRequest> = Vec::new();
        for way in 0..3 {
            let mut list: Vec<_> = classes.clone().flat_map(|class| &class.0[way]).collect();
            list.sort_by_key(|slow| std::cmp::Reverse(slow.0));
            for (_, slow) in list.into_iter().take(KEPT) {
                all.extend(all.iter().all(|known| known.id != slow.id).then(|| slow.clone()));
            }
        }
        all
    }
}

impl SlowRequest {
    fn new(record: &Record, sample: &Sample) -> Self {
        Self {
            id: record.id,
            request_id: record.request_id.clone(),
            class: record.class.clone(),
            outcome: record.outcome,
            error: record.error.as_ref().map(|failure| failure.kind),
            attempt: record.attempt,
            delay_ms: sample.delay.map(to_ms),
            ttft_ms: sample.latency.ttft.map(to_ms),
            stall_ms: sample.latency.stall.map(to_ms),
            total_ms: to_ms(sample.age),
            server_ms: record.server_ms.clone(),
            headers: record.headers.clone(),
        }
    }
}
