//! A stretch of measured traffic that began on an empty server, and so can be replayed.

use super::replay::{Refusals, replay};
use super::request::{Latency, Request};
use crate::base::stats::{average, ratio, select};
use crate::log::model::EngineModel;
use crate::plan::metric::Metric;
use crate::summary::{Observation, Served, StepSummary};

/// The weight of TPOT against TTFT. TPOT is a mean over many passes, so it is far less noisy.
const TPOT_WEIGHT: f32 = 3.0;
/// These times are added before a logarithm is taken, so that the noise of very short times does not count.
const TTFT_FLOOR_MS: f32 = 5.0;
const TPOT_FLOOR_MS: f32 = 0.01;

/// A pause of the whole server shows in most of this many neighbouring requests.
const PAUSE_BLOCK: usize = 8;
/// A latency is unexplained if it is over this many times the model's. A stall must also be `MIN_PAUSE_MS` longer.
const UNEXPLAINED_FACTOR: f64 = 1.5;
const MIN_PAUSE_MS: f64 = 30.0;

/// How much longer than on the model some neighbouring requests stood still. Both figures are usually zero.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct UnexplainedStall {
    pub ms: f64,
    /// `ms` as a share of the time for which the requests streamed.
    pub share: f64,
}

/// The served replies' output tokens and chunks, for each token that was asked for.
#[derive(Debug, Clone, Copy)]
struct TypicalReply {
    tokens: f64,
    chunks: f64,
}

impl TypicalReply {
    fn of<'a>(attempts: impl Iterator<Item = &'a Observation> + Clone) -> Self {
        let served = attempts.filter(|attempt| attempt.served != Served::Refused);
        let total = |count: fn(&Observation) -> u32| served.clone().map(count).map(f64::from).sum();
        let share = |count| ratio(total(count), total(|reply| reply.max_tokens)).unwrap_or(1.0);
        Self { tokens: share(|reply| reply.output_tokens), chunks: share(|reply| reply.chunks) }
    }

    /// Gives a refused `attempt` a typical reply, since a model may serve what the server refused.
    fn if_refused(self, mut attempt: Observation) -> Observation {
        if attempt.served == Served::Refused {
            [attempt.output_tokens, attempt.chunks] = [self.tokens, self.chunks]
                .map(|share| (f64::from(attempt.max_tokens) * share).round() as u32);
        }
        attempt
    }
}

/// Measured requests in the order of sending.
#[derive(Debug, Clone)]
pub(crate) struct Segment {
    /// All the requests that take part in a replay.
    pub requests: Vec<Request>,
    /// The attempts of the first requests. If the traffic was cut off, those that ended after the cut are left out,
    /// because their replay lacks the requests that followed.
    pub attempts: Vec<Observation>,
    /// The latencies of `attempts`.
    pub measured: Vec<Latency>,
}

impl Segment {
    /// Makes a segment of at most `most` requests, from steps that followed each other without a drain.
    pub fn new(steps: &[&StepSummary], most: usize) -> Self {
        let each = steps.iter().flat_map(|step| {
            step.observations
                .attempts
                .iter()
                .map(|attempt| (*attempt, Latency::of(attempt, step.kind.is_open())))
        });
        let mut all: Vec<(Observation, Latency)> = each.collect();
        all.sort_by(|a, b| a.0.sent_ms.total_cmp(&b.0.sent_ms));
        let unkept = steps.iter().filter_map(|step| step.observations.incomplete_from_ms);
        let unreplayable =
            all.iter().find(|(attempt, _)| matches!(attempt.served, Served::Failed | Served::Cancelled));
        let cuts = unreplayable.into_iter().chain(all.get(most)).map(|(attempt, _)| attempt.sent_ms);
        let cut_ms = cuts.chain(unkept).fold(f64::INFINITY, f64::min);
        all.retain(|(attempt, _)| attempt.sent_ms < cut_ms);
        let start_ms = all.first().map_or(0.0, |(attempt, _)| attempt.sent_ms);
        let typical = TypicalReply::of(all.iter().map(|(attempt, _)| attempt));
        let requests =
            all.iter().map(|(attempt, _)| Request::of(&typical.if_refused(*attempt), start_ms)).collect();
        let (attempts, measured) =
            all.into_iter().take_while(|(attempt, _)| attempt.last_ms() <= cut_ms).unzip();
        Self { requests, attempts, measured }
    }

    /// Leaves out the first request, which a cold server may have been slow with.
    pub fn without_first(mut self) -> Self {
        if !self.attempts.is_empty() {
            let _ = (self.requests.remove(0), self.attempts.remove(0), self.measured.remove(0));
        }
        self
    }

    /// The attempts that got a reply.
    pub fn served(&self) -> impl Iterator<Item = &Observation> + Clone {
        self.attempts.iter().filter(|attempt| attempt.served != Served::Refused)
    }

    /// The latencies of `attempts` on `engine`, if all its work took `slowdown` times as long. The engine decides by
    /// itself which requests it refuses.
    pub fn predicted(&self, engine: &EngineModel, slowdown: f64) -> Vec<Latency> {
        let mut latencies = replay(&engine.slowed(slowdown), &self.requests, 1.0, Refusals::ByModel);
        latencies.truncate(self.attempts.len());
        latencies
    }

    /// The latencies of `attempts` on `engine`, which refuses exactly the requests that the server refused.
    pub fn replayed(&self, engine: &EngineModel) -> Vec<Latency> {
        let mut latencies = replay(engine, &self.requests, 1.0, Refusals::AsMeasured);
        latencies.truncate(self.attempts.len());
        latencies
    }

    /// The mean distance between the measured distributions of ln TTFT and ln TPOT and those on `engine`.
    pub fn misfit(&self, engine: &EngineModel) -> f64 {
        let [measured, modelled] =
            [&self.measured, &self.replayed(engine)].map(|each| features(each, usize::MAX));
        average(measured.iter().zip(modelled).map(|(a, b)| f64::from(a - b).abs())).unwrap_or(0.0)
    }

    /// Whether the replay on `engine` explains the highest TTFT, TPOT and stall that were measured.
    pub fn are_extremes_explained_by(&self, engine: &EngineModel) -> bool {
        let modelled = self.replayed(engine);
        [Metric::Ttft, Metric::Tpot, Metric::Stall].into_iter().all(|metric| {
            let highest =
                |each: &[Latency]| each.iter().map(|latency| latency.get(metric)).fold(0.0, f64::max);
            highest(&self.measured) <= highest(&modelled) * UNEXPLAINED_FACTOR
        })
    }

    /// The stalls that the replay on `engine` lacks, for each block of neighbouring requests.
    pub(super) fn unexplained_stalls(&self, engine: &EngineModel) -> Vec<UnexplainedStall> {
        let median = |block: &[Latency], value: fn(&Latency) -> f32| {
            let served = block.iter().filter(|latency| !latency.is_refused());
            select(&mut served.map(|latency| value(latency).into()).collect::<Vec<f64>>(), 0.5)
        };
        let of_block = |(measured, modelled): (&[Latency], &[Latency])| {
            let (stall_ms, modelled_ms) =
                (median(measured, |each| each.stall)?, median(modelled, |each| each.stall)?);
            let is_unexplained = stall_ms > modelled_ms * UNEXPLAINED_FACTOR + MIN_PAUSE_MS;
            let ms = if is_unexplained { stall_ms - modelled_ms } else { 0.0 };
            Some(UnexplainedStall { ms, share: ratio(ms, median(measured, |each| each.e2el - each.ttft)?)? })
        };
        self.measured
            .chunks(PAUSE_BLOCK)
            .zip(self.replayed(engine).chunks(PAUSE_BLOCK))
            .filter_map(of_block)
            .collect()
    }

    /// The mean of ln(measured TPOT / TPOT on `engine`), in each of so many consecutive `parts` of the segment.
    pub fn tpot_errors(&self, engine: &EngineModel, parts: usize) -> Vec<f64> {
        let pairs =
            self.measured.iter().zip(self.replayed(engine)).filter(|(measured, _)| !measured.is_refused());
        let errors: Vec<f64> = pairs
            .map(|(measured, modelled)| {
                f64::from((measured.tpot + TPOT_FLOOR_MS) / (modelled.tpot + TPOT_FLOOR_MS)).ln()
            })
            .collect();
        errors
            .chunks(errors.len().div_ceil(parts).max(1))
            .filter_map(|part| average(part.iter().copied()))
            .collect()
    }
}

/// The weighted logarithms of the served requests' TTFT and TPOT, sorted within blocks of `block` neighbours. Which of
/// two neighbours has to wait depends on tiny differences in timing, and the sorting lets the two swap.
pub(super) fn features(latencies: &[Latency], block: usize) -> Vec<f32> {
    let served: Vec<&Latency> = latencies.iter().filter(|latency| !latency.is_refused()).collect();
    let mut features = Vec::with_capacity(served.len() * 2);
    let mut add = |values: &mut dyn Iterator<Item = f32>, weight: f32| {
        let from = features.len();
        features.extend(values);
        // The values are positive, so their bits sort as the numbers do.
        features[from..].sort_unstable_by_key(|value: &f32| value.to_bits());
        features[from..].iter_mut().for_each(|value| *value = weight * value.ln());
    };
    for neighbours in served.chunks(block) {
        add(&mut neighbours.iter().map(|latency| latency.ttft.max(0.0) + TTFT_FLOOR_MS), 1.0);
        add(&mut neighbours.iter().map(|latency| latency.tpot.max(0.0) + TPOT_FLOOR_MS), TPOT_WEIGHT);
    }
    features
}
