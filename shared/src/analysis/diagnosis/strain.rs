//! One class in one step, compared with the same server unloaded.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::time::Duration;

use super::evidence::{Bottleneck, CommonHeader, Evidence, FAILING_SHARE, Slowdown};
use super::unloaded::{Unloaded, first_output_ms, length};
use crate::analysis::overload::{Outage, Policy};
use crate::analysis::{Analysis, Figures, StepReport};
use crate::base::stats::average;
use crate::base::units::to_ms;
use crate::log::model::{Fit, ModelState};
use crate::log::step::StepKind;
use crate::model::{Segment, Wait, longest_wait};
use crate::plan::metric::Metric;
use crate::plan::stage::EXECUTION;
use crate::summary::{ClassSummary, Row, SampleOutcome, Summary};
use crate::verdict::Judge;

/// Audio is comparable with audio up to this many times as long.
const COMPARABLE_AUDIO_FACTOR: f64 = 1.2;
/// Fewer replies than this cannot show strain.
pub const MIN_REPLIES: usize = 5;
/// A step is strained when its replies take this share longer than on the idle server.
const STRAINED_SLOWDOWN: f64 = 0.5;
/// Buffering is the cause only if this share of the streams show it, and this share of TTFT is unexplained.
const MIN_BUFFERING_SHARE: f64 = 0.5;
/// A header's value marks the slow replies only if this share of them have it.
const MIN_HEADER_SHARE: f64 = 0.9;
/// Among all replies, the share with that value must be at most this many times its share among the slow ones.
const MAX_HEADER_RATIO: f64 = 0.67;
/// Cache misses are the cause only if the server processed this many times the prompt tokens that it had to.
const MIN_EXTRA_PREFILL: f64 = 1.5;

/// A successful request.
#[derive(Debug, Clone, Copy)]
pub struct Reply<'a> {
    pub row: Row<'a>,
    /// The wait before sending, where a verdict counts it.
    pub delay_ms: f64,
    /// The time from sending to the first token, or without a stream to the end of the reply.
    pub first_output_ms: f64,
    /// The time to the first output on the idle server, for a prompt of this length.
    pub unloaded_ms: f64,
}

impl Reply<'_> {
    fn length(&self) -> u32 {
        let sample = self.row.sample();
        length(sample.audio, sample.input_tokens)
    }

    /// The time that the load has added to the first output, at the server.
    pub fn added_ms(&self) -> f64 {
        self.first_output_ms - self.unloaded_ms
    }

    /// The number of tokens after the first, or zero if the reply has no TPOT.
    fn later_tokens(&self) -> f64 {
        let sample = self.row.sample();
        sample.latency.tpot.and(sample.output_tokens).map_or(0.0, |tokens| f64::from(tokens) - 1.0)
    }
}

/// The mean of a figure over `replies`, or zero if there are none.
pub fn mean<'a>(replies: &[&Reply<'a>], figure: impl Fn(&Reply<'a>) -> f64) -> f64 {
    average(replies.iter().copied().map(figure)).unwrap_or(0.0)
}

/// What the load of one step does to one class.
pub struct Strain<'a> {
    pub summary: &'a Summary,
    pub outages: &'a [Outage],
    /// The sweep's model, if the measured steps agree with it.
    fit: Option<&'a Fit>,
    /// The index of the step.
    pub index: usize,
    pub class: &'a str,
    pub step: &'a StepReport,
    /// The figures of the class in the step.
    pub figures: &'a Figures,
    /// The requests of the class in the step.
    pub measured: &'a ClassSummary,
    /// The lightest step that has a lower load.
    pub lighter: Option<&'a StepReport>,
    /// Whether some request had the server to itself. If not, the unloaded figures may be under load too.
    pub is_anchored: bool,
    pub replies: Vec<Reply<'a>>,
    /// The metric that counts as the first output of a reply.
    pub first_output: Metric,
    pub unloaded_tpot_ms: Option<f64>,
}

/// Ranges of lengths that cover `replies`, within each of which the requests take about as long on the idle server.
fn comparable_lengths(figures: &Figures, replies: &[Reply<'_>]) -> Vec<RangeInclusive<u32>> {
    if replies.iter().all(|reply| reply.row.sample().audio.is_none()) {
        let slices = figures.by_input_tokens.iter().map(|slice| slice.low..=slice.high);
        return slices.chain(figures.by_input_tokens.is_empty().then_some(0..=u32::MAX)).collect();
    }
    let mut ranges: Vec<RangeInclusive<u32>> = Vec::new();
    for length in BTreeSet::from_iter(replies.iter().map(Reply::length)) {
        if ranges.last().is_none_or(|range| !range.contains(&length)) {
            ranges.push(length..=(f64::from(length) * COMPARABLE_AUDIO_FACTOR) as u32);
        }
    }
    ranges
}

impl<'a> Strain<'a> {
    /// `missed` is the metric whose limit the class misses, if there is one.
    pub fn new(
        summary: &'a Summary,
        analysis: Analysis<'a>,
        index: usize,
        class: &'a str,
        missed: Option<Metric>,
    ) -> Self {
        let (step, measured) = (&analysis.steps[index], &summary.steps[index].classes[class]);
        let (figures, judge) = (&step.classes[class], Judge::new(step.kind));
        // Audio has no time per token, so its replies are taken as a whole unless their start is what is late.
        let is_divided = |metric: Metric| {
            figures.latency[metric].is_some() && (summary.setup.api.generates() || missed == Some(metric))
        };
        let first_output = Metric::of_first_output(is_divided);
        let successes = measured.requests.rows().filter(|row| row.outcome() == SampleOutcome::Ok);
        let reply = |row: Row<'a>| {
            let sample = row.sample();
            let delay_ms = to_ms(judge.added_delay(&sample));
            Some(Reply {
                row,
                delay_ms,
                first_output_ms: first_output_ms(&sample, first_output)?,
                unloaded_ms: 0.0,
            })
        };
        let mut replies: Vec<Reply<'_>> = successes.filter_map(reply).collect();

        let unloaded = Unloaded::new(summary, analysis.steps, index, class, first_output);
        for lengths in comparable_lengths(figures, &replies) {
            let is_in_slice = |reply: &Reply<'_>| lengths.contains(&reply.length());
            let loaded = || {
                replies.iter().filter(|reply| is_in_slice(reply)).map(|reply| reply.first_output_ms).collect()
            };
            let unloaded_ms = unloaded.first_output(&lengths, loaded).unwrap_or(0.0);
            replies
                .iter_mut()
                .filter(|reply| is_in_slice(reply))
                .for_each(|reply| reply.unloaded_ms = unloaded_ms);
        }
        let loaded_tpots =
            || replies.iter().filter_map(|reply| reply.row.sample().latency.tpot.map(to_ms)).collect();
        Self {
            summary,
            outages: analysis.outages,
            fit: match (&summary.model, analysis.model.and_then(|model| model.findings)) {
                (Some(ModelState::Fitted(fit)), Some(_)) => Some(fit),
                _ => None,
            },
            index,
            class,
            step,
            figures,
            measured,
            lighter: unloaded.step.map(|lighter| &analysis.steps[lighter]),
            is_anchored: unloaded.is_anchored(),
            unloaded_tpot_ms: unloaded.tpot(loaded_tpots),
            replies,
            first_output,
        }
    }

    /// What the sweep's model says that the requests with the highest `metric` waited for.
    pub fn modelled_wait(&self, metric: Metric) -> Option<Wait> {
        let fit = self.fit.filter(|_| self.step.kind == StepKind::Rate)?;
        let step = Segment::new(&[&self.summary.steps[self.index]], usize::MAX);
        longest_wait(fit, &step, self.summary.setup.class_index(self.class).ok()?, metric)
    }

    pub fn is_streamed(&self) -> bool {
        self.first_output != Metric::E2el
    }

    pub fn is_queue_growing(&self) -> bool {
        self.step.pressure.policy == Some(Policy::Queues)
    }

    pub fn all(&self) -> Vec<&Reply<'a>> {
        self.replies.iter().collect()
    }

    /// The replies that are over `limit`. If there is no limit or none is over it, all the replies.
    pub fn over_limit(&self, limit: Option<(Metric, Duration)>) -> Vec<&Reply<'a>> {
        let judge = Judge::new(self.step.kind);
        let is_over = |reply: &&Reply<'_>| {
            limit.is_some_and(|(metric, limit)| {
                judge.value(&reply.row.sample(), metric.per_request()) > Some(limit)
            })
        };
        let over: Vec<&Reply<'_>> = self.replies.iter().filter(is_over).collect();
        if over.is_empty() { self.all() } else { over }
    }

    pub fn count_unless_all(&self, replies: &[&Reply<'_>]) -> Option<u64> {
        (replies.len() != self.replies.len()).then_some(replies.len() as u64)
    }

    pub fn slowdown(&self, replies: &[&Reply<'_>], mean_ms: f64, unloaded_ms: f64) -> Slowdown {
        Slowdown {
            mean_ms,
            unloaded_ms,
            over_limit: self.count_unless_all(replies),
            is_anchored: self.is_anchored,
        }
    }

    pub fn common_header(&self, slow: &[&Reply<'_>]) -> Option<CommonHeader> {
        self.figures.by_header.iter().filter(|_| slow.len() >= MIN_REPLIES).find_map(|(name, splits)| {
            let values: Vec<Option<&str>> = self.measured.requests.header(name).collect();
            let value = values[slow[slow.len() / 2].row.nth]?;
            let share_of_slow = mean(slow, |reply| f64::from(values[reply.row.nth] == Some(value)));
            let split = splits.iter().find(|split| split.value.as_deref() == Some(value))?;
            let share_of_all = split.requests.ok as f64 / self.replies.len() as f64;
            let is_marker =
                share_of_slow >= MIN_HEADER_SHARE && share_of_all <= share_of_slow * MAX_HEADER_RATIO;
            is_marker.then(|| CommonHeader {
                name: name.clone(),
                value: value.into(),
                share_of_slow,
                share_of_all,
            })
        })
    }

    /// The mean time that the load adds up to the first output, with the wait before sending, in milliseconds.
    pub fn added_before_decode(&self, replies: &[&Reply<'_>]) -> f64 {
        mean(replies, |reply| reply.delay_ms + reply.first_output_ms - reply.unloaded_ms)
    }

    /// The mean time that the load adds after the first token, in milliseconds.
    pub fn added_in_decode(&self, replies: &[&Reply<'_>]) -> f64 {
        mean(replies, |reply| {
            let tpots = reply.row.sample().latency.tpot.zip(self.unloaded_tpot_ms);
            tpots.map_or(0.0, |(tpot, unloaded)| (to_ms(tpot) - unloaded) * reply.later_tokens())
        })
    }

    /// How strained the class is, by slowness, failures or an outage. It counts as strained from 1.
    pub fn degree(&self) -> f64 {
        let has_outage = self.outages.iter().any(|outage| outage.step == self.index);
        self.degree_of_slowness().max(self.degree_of_failure()).max(f64::from(has_outage))
    }

    /// added latency / unloaded latency / `STRAINED_SLOWDOWN`.
    pub fn degree_of_slowness(&self) -> f64 {
        let all = &self.all();
        let unloaded = mean(all, |reply| {
            reply.unloaded_ms + self.unloaded_tpot_ms.unwrap_or(0.0) * reply.later_tokens()
        });
        let added = self.added_before_decode(all) + self.added_in_decode(all);
        if all.len() >= MIN_REPLIES && unloaded > 0.0 { added / unloaded / STRAINED_SLOWDOWN } else { 0.0 }
    }

    /// The number of requests whose users hung up because no token had come.
    pub fn out_of_patience(&self) -> u64 {
        self.measured.requests.rows().filter(|row| row.outcome() == SampleOutcome::OutOfPatience).count()
            as u64
    }

    /// (failed attempts + users out of patience) / all attempts / `FAILING_SHARE`.
    pub fn degree_of_failure(&self) -> f64 {
        let failed = self.figures.attempts.retries + self.figures.requests.error + self.out_of_patience();
        self.figures.attempts.share(failed) / FAILING_SHARE
    }

    /// Evidence that chunks arrive in bursts. If the server times its prefill, that must not explain TTFT.
    pub fn buffering(&self) -> Option<Evidence> {
        let (figures, requests) = (self.figures, &self.measured.requests);
        let share = figures.buffered_share.filter(|&share| share >= MIN_BUFFERING_SHARE)?;
        let ttft_ms = figures.latency.ttft?.mean;
        let unexplained_ms = average(requests.of_successes(requests.unexplained()))?;
        let is_unexplained =
            !figures.server_ms.contains_key(EXECUTION) || unexplained_ms >= ttft_ms * MIN_BUFFERING_SHARE;
        is_unexplained.then_some(Evidence::Bursts(share))
    }

    /// Puts `evidence` down to KV pressure if the server's metrics show a full cache or preemptions.
    pub fn with_kv_pressure(&self, evidence: Evidence) -> Evidence {
        let is_full = self.step.server.is_kv_cache_full(self.step.figures.requests.total() as f64);
        if is_full { Evidence::KvPressure(Box::new(evidence)) } else { evidence }
    }

    /// Puts a slow server down to cache misses, if those have much increased its prefill.
    pub fn with_cache_loss(&self, evidence: Evidence) -> Evidence {
        let is_slow_server = matches!(
            evidence.bottleneck(),
            Bottleneck::Prefill | Bottleneck::Queueing | Bottleneck::Undecided
        );
        match self.figures.cache_loss.zip(self.figures.prefill_factor()) {
            Some((loss, prefill_factor)) if is_slow_server && prefill_factor >= MIN_EXTRA_PREFILL => {
                Evidence::CacheMisses { loss, prefill_factor }
            }
            _ => evidence,
        }
    }
}
