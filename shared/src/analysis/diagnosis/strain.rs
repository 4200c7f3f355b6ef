//! One class in one step, set against the same server unloaded.

use std::time::Duration;

use super::unloaded::Unloaded;
use super::{Culprit, Finding};
use crate::analysis::overload::Policy;
use crate::analysis::{Figures, StepReport};
use crate::base::format::{count, milliseconds, percent};
use crate::base::stats::average;
use crate::base::units::to_ms;
use crate::plan::slo::Metric;
use crate::plan::stage::EXECUTION;
use crate::report::Report;
use crate::summary::{ClassSummary, Fate, Row, Summary};
use crate::verdict::Judge;

/// Fewer replies than this show no strain.
pub const FEWEST: usize = 5;
/// A step is strained when replies take this much longer than unloaded, or this share of attempts fails.
const SLOWER: f64 = 0.5;
pub const FAILING: f64 = 0.01;
const MOSTLY: f64 = 0.5;
/// A header marks the slow replies if this share of them have it, and it is this much rarer among all.
const NEARLY_ALL: f64 = 0.9;
const RARER: f64 = 0.67;
/// The cache is under pressure from this mean use, or this many preemptions for each request.
const FULL_CACHE: f64 = 0.9;
const PREEMPTED: f64 = 0.01;

/// A success. Times are in milliseconds.
#[derive(Debug, Clone, Copy)]
pub struct Reply<'a> {
    pub row: Row<'a>,
    /// The wait before sending, where that is judged.
    pub delay: f64,
    /// To its first output, or without a stream to its end; and what that takes unloaded, for such a prompt.
    pub first: f64,
    pub idle: f64,
}

pub struct Strain<'a> {
    pub summary: &'a Summary,
    pub report: &'a Report,
    pub index: usize,
    pub class: &'a str,
    pub step: &'a StepReport,
    pub figures: &'a Figures,
    pub measured: &'a ClassSummary,
    /// The lightest other step.
    pub lighter: Option<&'a StepReport>,
    /// Some request was seen alone on the server. If not, what is called idle may be under load too.
    pub is_anchored: bool,
    pub replies: Vec<Reply<'a>>,
    pub idle_tpot: Option<f64>,
}

pub fn ms(value: f64) -> String {
    milliseconds(Some(value))
}

pub fn mean(replies: &[&Reply<'_>], of: impl Fn(&Reply<'_>) -> f64) -> f64 {
    average(replies.iter().copied().map(of)).unwrap_or(0.0)
}

impl<'a> Strain<'a> {
    pub fn new(summary: &'a Summary, report: &'a Report, index: usize, class: &'a str) -> Self {
        let (step, measured) = (&report.steps[index], &summary.steps[index].classes[class]);
        let (figures, judge) = (&step.classes[class], Judge::new(step.kind));
        let rows = measured.requests.rows().filter(|row| row.fate() == Fate::Ok);
        let reply = |row: Row<'a>| {
            let sample = row.sample();
            let delay = to_ms(judge.added_delay(&sample));
            Some(Reply { row, delay, first: to_ms(sample.first_output()?), idle: 0.0 })
        };
        let mut replies: Vec<Reply<'_>> = rows.filter_map(reply).collect();
        let unloaded = Unloaded::new(summary, report, index, class);
        let slices = figures.by_input_tokens.iter().map(|slice| slice.low..=slice.high);
        for lengths in slices.chain(figures.by_input_tokens.is_empty().then_some(0..=u32::MAX)) {
            let is_its = |reply: &Reply<'_>| lengths.contains(&reply.row.sample().input_tokens.unwrap_or(0));
            let own = || replies.iter().filter(|reply| is_its(reply)).map(|reply| reply.first).collect();
            let idle = unloaded.first_output(&lengths, own).unwrap_or(0.0);
            replies.iter_mut().filter(|reply| is_its(reply)).for_each(|reply| reply.idle = idle);
        }
        let idle_tpot =
            unloaded.tpot(|| replies.iter().filter_map(|reply| reply.row.sample().tpot.map(to_ms)).collect());
        let (lighter, is_anchored) = (unloaded.step.map(|nth| &report.steps[nth]), unloaded.is_anchored());
        Self {
            summary,
            report,
            index,
            class,
            step,
            figures,
            measured,
            lighter,
            is_anchored,
            replies,
            idle_tpot,
        }
    }

    pub fn is_streamed(&self) -> bool {
        self.figures.ttft_ms.is_some()
    }

    pub fn is_piling_up(&self) -> bool {
        self.step.pressure.policy == Some(Policy::Queues)
    }

    /// How the figures that the step is set against are called.
    pub fn baseline(&self) -> &'static str {
        if self.is_anchored { "unloaded" } else { "at best" }
    }

    pub fn all(&self) -> Vec<&Reply<'a>> {
        self.replies.iter().collect()
    }

    /// The replies that are over `limit`, or else all.
    pub fn slow(&self, limit: Option<(Metric, Duration)>) -> Vec<&Reply<'a>> {
        let is_over = |reply: &&Reply<'_>| {
            limit.is_some_and(|(metric, limit)| {
                let metric = if metric == Metric::Itl { Metric::Stall } else { metric };
                Judge::new(self.step.kind).value(&reply.row.sample(), metric) > Some(limit)
            })
        };
        let over: Vec<&Reply<'_>> = self.replies.iter().filter(is_over).collect();
        if over.is_empty() { self.all() } else { over }
    }

    /// Says which replies a finding is about, unless it is all of them.
    pub fn whose(&self, replies: &[&Reply<'_>]) -> String {
        match replies.len() == self.replies.len() {
            true => String::new(),
            false => format!(" in the {} over the limit", count(replies.len() as u64, "request")),
        }
    }

    /// Says so if nearly all of `slow` have one value of a recorded header, which most other replies lack.
    pub fn common_header(&self, slow: &[&Reply<'_>]) -> Option<String> {
        self.figures.by_header.iter().filter(|_| slow.len() >= FEWEST).find_map(|(name, splits)| {
            let values: Vec<Option<&str>> = self.measured.requests.header(name).collect();
            let value = values[slow[slow.len() / 2].row.nth]?;
            let theirs = mean(slow, |reply| f64::from(u8::from(values[reply.row.nth] == Some(value))));
            let all = splits.iter().find(|split| split.value.as_deref() == Some(value))?.requests.ok as f64
                / self.replies.len() as f64;
            (theirs >= NEARLY_ALL && all <= theirs * RARER).then(|| {
                format!(
                    ". Of those, {} have {name}: {value}, against {} of all replies",
                    percent(theirs),
                    percent(all)
                )
            })
        })
    }

    pub fn added_before_decode(&self, replies: &[&Reply<'_>]) -> f64 {
        mean(replies, |reply| reply.delay + reply.first - reply.idle)
    }

    pub fn added_in_decode(&self, replies: &[&Reply<'_>]) -> f64 {
        mean(replies, |reply| {
            reply
                .row
                .sample()
                .tpot
                .zip(self.idle_tpot)
                .map_or(0.0, |(own, idle)| (to_ms(own) - idle) * later_tokens(reply))
        })
    }

    /// From 1 on, the step is strained.
    pub fn degree(&self) -> f64 {
        let has_outage = self.report.outages.iter().any(|outage| outage.step == self.index);
        self.degree_of_slowness().max(self.degree_of_failure()).max(f64::from(u8::from(has_outage)))
    }

    /// From 1 on, the successes are slow enough to be a strain by themselves.
    pub fn degree_of_slowness(&self) -> f64 {
        let all = &self.all();
        let idle = mean(all, |reply| reply.idle + self.idle_tpot.unwrap_or(0.0) * later_tokens(reply));
        let added = self.added_before_decode(all) + self.added_in_decode(all);
        if all.len() >= FEWEST && idle > 0.0 { added / idle / SLOWER } else { 0.0 }
    }

    pub fn degree_of_failure(&self) -> f64 {
        let failed = self.figures.attempts.retries + self.figures.requests.error;
        self.figures.attempts.share(failed) / FAILING
    }

    /// Where the server times its prefill, that must leave most of TTFT unexplained.
    pub fn buffering(&self) -> Option<Finding> {
        let (figures, requests) = (self.figures, &self.measured.requests);
        let (share, ttft) = (figures.buffered_share.filter(|&share| share >= MOSTLY)?, figures.ttft_ms?.mean);
        let unexplained = average(requests.of_successes(requests.unexplained()))?;
        (!figures.server_ms.contains_key(EXECUTION) || unexplained >= ttft * MOSTLY).then(|| {
            let evidence = format!(
                "the chunks of {} of streams arrived together: the first after {}, and the last after {}, on average. Something on the way holds them back",
                percent(share),
                milliseconds(Some(ttft)),
                milliseconds(figures.e2el_ms.map(|e2el| e2el.mean)),
            );
            Finding::new(Culprit::Buffering, evidence)
        })
    }

    /// `finding`, unless the server's metrics show a full KV cache behind it.
    pub fn or_kv_pressure(&self, finding: Finding) -> Finding {
        let (server, requests) = (self.step.server, self.step.figures.requests.total() as f64);
        let preempted = server.preemptions.filter(|&n| n >= (requests * PREEMPTED).max(1.0));
        if preempted.is_none() && server.kv_use.is_none_or(|used| used < FULL_CACHE) {
            return finding;
        }
        let signs = [
            server.kv_use.map(|used| format!("the KV cache was {} full", percent(used))),
            server.preemptions.map(|n| format!("the server counted {}", count(n as u64, "preemption"))),
        ];
        let signs = signs.into_iter().flatten().collect::<Vec<_>>().join(" and ");
        Finding::new(Culprit::KvPressure, format!("{signs}; {}", finding.evidence))
    }
}

fn later_tokens(reply: &Reply<'_>) -> f64 {
    reply
        .row
        .sample()
        .tpot
        .and(reply.row.sample().output_tokens)
        .map_or(0.0, |tokens| f64::from(tokens) - 1.0)
}
