//! Finds out whether a server stops working on a request whose user has hung up.
//!
//! Had the server gone on, each abandoned reply would have lasted for its missing tokens × the median TPOT. The number
//! of such replies varies over the step. If the server goes on, each of them adds one to the requests that its metrics
//! count beyond loadline's own, and while it is full each takes the place of one stream. If it stops, neither follows
//! that number. So the answer is the slope of a straight line: near 1 or near 0.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::stats::line_slope;
use crate::base::units::{Time, to_ms};
use crate::summary::{AbandonedReply, Sample, StepSummary, Summary};

/// Fewer abandoned replies than this show nothing.
const MIN_ABANDONED: usize = 5;
/// The number of moments in the window at which the streams are counted.
const MOMENTS: u32 = 200;
/// The slope that divides a server that stops from one that goes on.
const DIVIDING_SLOPE: f64 = 0.35;
/// The slope must be this many standard errors away from `DIVIDING_SLOPE`.
const MIN_ERRORS: f64 = 2.0;
/// A request is taken to be queued once it has waited this many times the fastest TTFT.
const QUEUED_FACTOR: u32 = 2;

keywords! {
    /// What shows whether a server stops working on abandoned requests.
    pub enum AbandonmentSource: "a source of evidence" {
        /// The server's own count of the requests that it holds.
        Metrics = "metrics",
        /// The number of streams that the server delivers while it is full.
        Throughput = "throughput",
    }
}

/// What a server does with a request whose user has hung up.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Abandonment {
    /// Whether the server stops working on it.
    pub server_stops: bool,
    /// What shows that.
    pub source: AbandonmentSource,
}

/// Stretches of time, which can be counted at any moment.
struct Stretches {
    starts: Vec<Time>,
    ends: Vec<Time>,
}

impl Stretches {
    fn new(stretches: impl Iterator<Item = (Time, Time)>) -> Self {
        let (mut starts, mut ends): (Vec<Time>, Vec<Time>) =
            stretches.filter(|(start, end)| start < end).unzip();
        starts.sort_unstable();
        ends.sort_unstable();
        Self { starts, ends }
    }

    fn count_at(&self, at: Time) -> f64 {
        (self.starts.partition_point(|&start| start <= at) - self.ends.partition_point(|&end| end <= at))
            as f64
    }
}

impl Abandonment {
    /// Returns `None` if too few users hung up, or neither the metrics nor the throughput can tell.
    pub(super) fn find(summary: &Summary, step: &StepSummary, tpot_ms: f64) -> Option<Self> {
        let abandoned: Vec<&AbandonedReply> =
            step.classes.values().flat_map(|class| &class.abandoned).collect();
        if abandoned.len() < MIN_ABANDONED {
            return None;
        }
        let remainder = |reply: &&AbandonedReply| {
            let time_left = Duration::try_from_secs_f64(f64::from(reply.tokens_left) * tpot_ms / 1e3).ok()?;
            Some((reply.at, reply.at.checked_add(time_left)?))
        };
        let sent = || step.samples().filter(|sample| sample.delay.is_some());
        // Only the measured requests are known, so the counts hold once those of the warm-up have ended.
        let (opened, until) = summary.bounds(step);
        let from = opened + sent().map(|sample| sample.age).max()?;
        let by_metrics = || {
            let (remainders, in_flight) = (
                Stretches::new(abandoned.iter().filter_map(remainder)),
                Stretches::new(sent().map(|sample| (sample.tried(), sample.ended()))),
            );
            let scrapes =
                summary.metrics.requests_held().into_iter().filter(|(at, _)| (from..until).contains(at));
            let points = scrapes.map(|(at, held)| (remainders.count_at(at), held - in_flight.count_at(at)));
            Self::of_points(&points.collect::<Vec<_>>(), AbandonmentSource::Metrics)
        };
        let by_throughput = || {
            let remainders =
                Stretches::new(abandoned.iter().filter(|reply| reply.had_begun).filter_map(remainder));
            let prefill = sent().filter_map(|sample| sample.latency.ttft).min()?;
            let first_token = |sample: &Sample| sample.due + sample.wait();
            let streamed = sent().filter(|sample| sample.latency.ttft.is_some());
            let in_service =
                Stretches::new(streamed.map(|sample| (first_token(&sample) - prefill, sample.ended())));
            let queued = Stretches::new(sent().map(|sample| {
                (sample.tried() + prefill * QUEUED_FACTOR, first_token(&sample).saturating_sub(prefill))
            }));
            let gap = until.checked_sub(from)? / MOMENTS;
            // Moments that lie closer together than a remainder lasts would repeat each other.
            let mean_remainder_ms =
                abandoned.iter().map(|reply| f64::from(reply.tokens_left) * tpot_ms).sum::<f64>()
                    / abandoned.len() as f64;
            let stride = (mean_remainder_ms / 2.0 / to_ms(gap)).ceil().clamp(1.0, MOMENTS.into()) as usize;
            let moments = (0..MOMENTS)
                .step_by(stride)
                .map(|nth| from + gap * nth)
                .filter(|&at| queued.count_at(at) > 0.0);
            let points = moments.map(|at| (remainders.count_at(at), -in_service.count_at(at)));
            Self::of_points(&points.collect::<Vec<_>>(), AbandonmentSource::Throughput)
        };
        by_metrics().or_else(by_throughput)
    }

    fn of_points(points: &[(f64, f64)], source: AbandonmentSource) -> Option<Self> {
        let (slope, error) = line_slope(points)?;
        ((slope - DIVIDING_SLOPE).abs() > MIN_ERRORS * error)
            .then_some(Self { server_stops: slope < DIVIDING_SLOPE, source })
    }
}
