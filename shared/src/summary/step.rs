//! One step of a summary, and each class in it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    BatchTotals, Columns, Extremes, Row, Sample, SampleOutcome, Samples, Slowest, Sums, samples_of,
    unknown_class,
};
use crate::base::stats::Gaps;
use crate::base::text::Invalid;
use crate::base::units::Time;
use crate::log::batch::Round;
use crate::log::event::{Cause, Pause};
use crate::log::import::Given;
use crate::log::record::Record;
use crate::log::step::StepKind;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StepSummary {
    pub kind: StepKind,
    pub rate: Option<f64>,
    pub concurrency: Option<u64>,
    pub refines: bool,
    pub began: Time,
    pub from: Option<Time>,
    /// The end of its window, with the cause.
    pub end: Option<(Time, Cause)>,
    /// A task was lost, and with it a part of the load and of the records.
    pub lost_task: bool,
    pub extremes: Extremes,
    pub classes: BTreeMap<String, ClassSummary>,
    pub round: Option<Round>,
    /// Empty unless it is a batch.
    pub totals: BatchTotals,
    pub given: Option<Box<Given>>,
}

/// One class in one step.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct ClassSummary {
    /// The requests that fell due in the window.
    pub requests: Columns,
    /// Their attempts before the last.
    pub retried: Columns,
    pub slowest: Slowest,
    /// The chunk gaps of those that succeeded.
    pub gaps: Gaps,
    /// The same less the generator's lateness in reading, once there has been any.
    pub excused_gaps: Option<Gaps>,
    /// The streams that were long enough to show buffering, and those that did.
    pub long_streams: u64,
    pub buffered: u64,
    /// Prompt tokens of the successes, and of those the ones that no cache could have held.
    pub prompts: Sums,
    /// Successes that ended in the window, whenever they fell due.
    pub completions: u64,
    /// How many of those gave no count of their tokens.
    pub uncounted: u64,
    /// Output tokens that arrived in the window.
    pub tokens: f64,
}

pub(crate) type NamedClass<'a> = (&'a String, &'a ClassSummary);

impl StepSummary {
    pub(super) fn class(&mut self, name: &str) -> Result<&mut ClassSummary, Invalid> {
        self.classes.get_mut(name).ok_or_else(|| unknown_class(name))
    }

    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> + Clone {
        self.classes.values().flat_map(|class| class.requests.rows())
    }

    pub fn samples(&self) -> impl Samples {
        samples_of(self.rows())
    }

    /// Whether any attempt failed.
    pub(crate) fn has_failed_attempt(&self) -> bool {
        let all = self.classes.values().flat_map(|class| [&class.requests, &class.retried]);
        all.flat_map(Columns::outcomes).any(|&outcome| outcome == SampleOutcome::Failed)
    }

    /// Every attempt at its measured requests.
    pub fn attempts(&self) -> impl Iterator<Item = Row<'_>> + Clone {
        self.classes.values().flat_map(ClassSummary::attempts)
    }

    /// How many of its measured requests did not open a conversation.
    pub(crate) fn later_turns(&self) -> usize {
        self.classes.values().map(|class| class.requests.later_turns()).sum()
    }

    /// Its users, or its rate if that is one finite number.
    pub fn level(&self) -> Option<f64> {
        self.concurrency.map(|users| users as f64).or(self.rate)
    }

    /// Those of the generator's `pauses` that its throughput leaves out. Users who wait for a paused generator send
    /// nothing, while at a rate the requests are only late.
    pub(super) fn idle_in<'a>(&self, pauses: &'a [Pause]) -> &'a [Pause] {
        if self.concurrency.is_some() { pauses } else { &[] }
    }

    /// How many requests it has measured.
    pub fn requests(&self) -> usize {
        self.classes.values().map(|class| class.requests.outcomes().len()).sum()
    }

    /// Whether no limit cut its window short, and every measured request was seen to its end.
    pub(crate) fn is_whole(&self) -> bool {
        matches!(self.end, Some((_, Cause::Done | Cause::PlainlyFailed)))
            && !self.lost_task
            && self
                .classes
                .values()
                .all(|class| !class.requests.outcomes().contains(&SampleOutcome::Cancelled))
    }
}

impl ClassSummary {
    pub fn attempts(&self) -> impl Iterator<Item = Row<'_>> + Clone {
        self.retried.rows().chain(self.requests.rows())
    }

    pub(super) fn add_measured(&mut self, record: &Record, sample: &Sample, prompt: Option<(u32, u32)>) {
        self.requests.push(record, sample);
        self.slowest.add(record, sample);
        if record.is_ok() {
            if self.excused_gaps.is_some() || !record.read_lag.is_zero() {
                let excused = self.excused_gaps.get_or_insert_with(|| self.gaps.clone());
                record.token_gaps().for_each(|gap| excused.add(gap.saturating_sub(record.read_lag)));
            }
            if let Some(is_buffered) = record.is_buffered() {
                self.long_streams += 1;
                self.buffered += u64::from(is_buffered);
            }
            record.token_gaps().for_each(|gap| self.gaps.add(gap));
            if let Some((tokens, new)) = prompt {
                self.prompts.add(tokens, new);
            }
        }
    }

    /// What arrived during `left_out` does not count.
    pub(super) fn add_throughput(
        &mut self,
        record: &Record,
        (from, until): (Time, Time),
        left_out: &[Pause],
    ) {
        let left_out = || left_out.iter().filter_map(|pause| pause.within(from, until));
        let tokens_left_out: f64 =
            left_out().map(|pause| record.tokens_within(pause.from, pause.until)).sum();
        self.tokens += record.tokens_within(from, until) - tokens_left_out;
        // A window that opens as a reply ends does not hold that reply.
        let is_within = from < record.ended && record.ended <= until;
        if record.is_ok() && is_within && !left_out().any(|pause| pause.overlaps(record.ended, record.ended))
        {
            self.completions += 1;
            self.uncounted += u64::from(record.output_tokens.is_none());
        }
    }
}
