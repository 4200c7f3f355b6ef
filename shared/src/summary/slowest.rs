//! The few requests of a step that are worth looking up in the server's traces.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Sample;
use crate::base::units::to_ms;
use crate::log::record::{ErrorKind, Outcome, Record};

/// For each way of being slow.
const KEPT: usize = 3;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SlowRequest {
    pub id: u64,
    pub request_id: Option<String>,
    pub class: String,
    pub outcome: Outcome,
    pub error: Option<ErrorKind>,
    pub attempt: u32,
    pub delay_ms: Option<f64>,
    pub ttft_ms: Option<f64>,
    pub stall_ms: Option<f64>,
    /// From falling due to its end, whatever that was.
    pub total_ms: f64,
    pub server_ms: BTreeMap<String, f64>,
    pub headers: BTreeMap<String, String>,
}

/// The slowest to their first output, to their end, and between two chunks; each list from the slowest down.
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

    /// Those of several classes together, with no request twice.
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
