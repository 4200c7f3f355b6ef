//! The chunk times of a few requests, which a page replays.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Columns, Sample, SampleOutcome};
use crate::base::stats::one_percentile;
use crate::base::units::to_ms;
use crate::log::record::Record;
use crate::plan::metric::Metric;

/// One request is kept for each range of E2EL that is this wide, as a logarithm.
const RANGE_WIDTH: f64 = 0.04;
/// A longer reply is kept with several of its chunks joined.
const MAX_CHUNKS: usize = 2048;

keywords! {
    /// Which of a step's requests is replayed.
    pub enum Typical: "a request to replay" {
        /// The request with about the median E2EL.
        Median = "median",
        /// The request with about the 99th percentile of E2EL.
        Slow = "slow",
    }
}

/// When the chunks of one reply arrived. It has none of the reply's text.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Recording {
    /// The id of the request.
    pub id: u64,
    /// The tokens of the reply.
    pub output_tokens: u32,
    /// The milliseconds from the sending of the request to each chunk. There is at least one.
    pub chunks_ms: Vec<f32>,
}

/// A recording for each narrow range of E2EL. The median is not known until all the requests have ended.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct Recordings(BTreeMap<i32, Recording>);

fn range_of(e2el_ms: f64) -> i32 {
    (e2el_ms.ln() / RANGE_WIDTH).floor() as i32
}

impl Recordings {
    pub(super) fn add(&mut self, record: &Record, sample: &Sample) {
        let (Some(sent), Some(e2el)) = (record.sent, sample.figure(Metric::E2el)) else { return };
        self.0.entry(range_of(to_ms(e2el))).or_insert_with(|| {
            let all: Vec<f32> =
                record.chunk_times().map(|at| to_ms(at.saturating_sub(sent)) as f32).collect();
            let joined = all[1..].chunks(all.len().div_ceil(MAX_CHUNKS)).filter_map(|part| part.last());
            let chunks_ms = all[..1].iter().chain(joined).copied().collect();
            Recording { id: record.id, output_tokens: record.useful_tokens(), chunks_ms }
        });
    }

    /// The recording that is `typical` of `requests`, which must be those that were added.
    pub(super) fn get(&self, requests: &Columns, typical: Typical) -> Option<&Recording> {
        self.0.get(&self.range_nearest(requests, typical)?)
    }

    fn range_nearest(&self, requests: &Columns, typical: Typical) -> Option<i32> {
        let successes = requests.iter().filter(|sample| sample.outcome == SampleOutcome::Ok);
        let quantile = if typical == Typical::Median { 0.5 } else { 0.99 };
        let wanted =
            range_of(one_percentile(successes.filter_map(|sample| sample.figure(Metric::E2el)), quantile)?);
        self.0.keys().copied().min_by_key(|range| range.abs_diff(wanted))
    }

    /// Drops the recordings that [`get`](Self::get) does not give.
    pub(crate) fn keep_typical(&mut self, requests: &Columns) {
        let kept: Vec<i32> =
            Typical::ALL.iter().filter_map(|&typical| self.range_nearest(requests, typical)).collect();
        self.0.retain(|range, _| kept.contains(range));
    }
}
