//! One step of a summary, and each class in it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    BatchTotals, Columns, Completed, DecodePasses, Extremes, Observations, Recording, Recordings, Row,
    Sample, SampleOutcome, Samples, Sessions, Slowest, Typical, samples_of, unknown_class,
};
use crate::base::stats::Gaps;
use crate::base::text::Invalid;
use crate::base::units::Time;
use crate::log::batch::Round;
use crate::log::event::{Cause, Pause};
use crate::log::import::Given;
use crate::log::record::Record;
use crate::log::step::StepKind;
use crate::log::tokens::Tokens;

/// Everything that is known about one step, without any objective.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StepSummary {
    /// What the step was for.
    pub kind: StepKind,
    /// The planned requests a second, if the rate was constant and finite.
    pub rate: Option<f64>,
    /// The number of users, in a closed load.
    pub concurrency: Option<u64>,
    /// A sweep chose this load to narrow the interval of the SLO load.
    pub refines: bool,
    /// When the load was set.
    pub began: Time,
    /// When the window opened, if it has.
    pub from: Option<Time>,
    /// When the window closed and why, if it has.
    pub end: Option<(Time, Cause)>,
    /// A task was lost, and with it a part of the load and of the records.
    pub lost_task: bool,
    /// The worst values among the step's requests, including its warm-up.
    pub extremes: Extremes,
    /// The requests of each class, by name.
    pub classes: BTreeMap<String, ClassSummary>,
    /// The tokens of all the step's attempts, including its warm-up.
    pub billed: Tokens,
    /// The round of a batch that this step is.
    pub round: Option<Round>,
    /// The totals of that round. They are empty for other steps.
    pub totals: BatchTotals,
    /// The figures that another tool gave, for an imported step without records.
    pub given: Option<Box<Given>>,
    /// The attempts that a model of the server replays. It is empty unless the sweep has a model, or is about to.
    pub observations: Observations,
}

/// The requests of one class in one step.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct ClassSummary {
    /// The last attempt at each request that fell due in the window.
    pub requests: Columns,
    /// The earlier attempts at those requests.
    pub retried: Columns,
    /// The slowest of the measured requests.
    pub slowest: Slowest,
    /// The chunk times of some of the measured requests.
    pub recordings: Recordings,
    /// The tokens of all the attempts at the measured requests.
    pub billed: Tokens,
    /// The chunk gaps of the measured successes.
    pub gaps: Gaps,
    /// The chunk gaps minus the generator's lateness in reading. It is `None` until some read was late.
    pub excused_gaps: Option<Gaps>,
    /// The number of streams that were long enough to show buffering.
    pub long_streams: u64,
    /// The number of streams that showed buffering.
    pub buffered: u64,
    /// The number of successes that ended in the window, whenever they fell due.
    pub completions: u64,
    /// The number of `completions` that had no count of their tokens.
    pub uncounted: u64,
    /// The other work in `completions`.
    pub completed: Completed,
    /// The forward passes that made the measured successes.
    pub passes: DecodePasses,
    /// The output tokens that arrived in the window.
    pub tokens: f64,
    /// The sessions that began in the step.
    pub sessions: Sessions,
    /// The measured requests whose users hung up.
    pub abandoned: Vec<AbandonedReply>,
}

/// A reply whose user hung up.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct AbandonedReply {
    /// When the user hung up.
    pub at: Time,
    /// The output tokens that had not come by then.
    pub tokens_left: u32,
    /// Whether any token had come.
    pub had_begun: bool,
}

pub(crate) type NamedClass<'a> = (&'a String, &'a ClassSummary);

impl StepSummary {
    pub(super) fn class(&mut self, name: &str) -> Result<&mut ClassSummary, Invalid> {
        self.classes.get_mut(name).ok_or_else(|| unknown_class(name))
    }

    /// The measured requests of all classes.
    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> + Clone {
        self.classes.values().flat_map(|class| class.requests.rows())
    }

    /// The sample of each measured request.
    pub fn samples(&self) -> impl Samples {
        samples_of(self.rows())
    }

    /// Whether any attempt failed.
    pub(crate) fn has_failed_attempt(&self) -> bool {
        let all = self.classes.values().flat_map(|class| [&class.requests, &class.retried]);
        all.flat_map(Columns::outcomes).any(|&outcome| outcome == SampleOutcome::Failed)
    }

    /// Every attempt at the measured requests.
    pub fn attempts(&self) -> impl Iterator<Item = Row<'_>> + Clone {
        self.classes.values().flat_map(ClassSummary::attempts)
    }

    /// The number of measured requests that were not the first turn of a conversation.
    pub(crate) fn later_turns(&self) -> usize {
        self.classes.values().map(|class| class.requests.later_turns()).sum()
    }

    /// Whether any session began in the step.
    pub fn has_sessions(&self) -> bool {
        self.classes.values().any(|class| !class.sessions.is_empty())
    }

    /// The step's load as one number: its users, or its rate if that is constant and finite.
    pub fn level(&self) -> Option<f64> {
        self.concurrency.map(|users| users as f64).or(self.rate)
    }

    /// The generator's `pauses` that the step's throughput leaves out. In a closed load, users send nothing while the
    /// generator is paused. At a rate, the requests are only late, so nothing is left out.
    pub(super) fn idle_in<'a>(&self, pauses: &'a [Pause]) -> &'a [Pause] {
        if self.concurrency.is_some() { pauses } else { &[] }
    }

    /// The number of measured requests.
    pub fn requests(&self) -> usize {
        self.classes.values().map(|class| class.requests.outcomes().len()).sum()
    }

    /// Whether no limit cut the window short, and every measured request was seen to its end.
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
    /// Every attempt at the measured requests.
    pub fn attempts(&self) -> impl Iterator<Item = Row<'_>> + Clone {
        self.retried.rows().chain(self.requests.rows())
    }

    /// The chunk times of a measured request that is `typical`. Returns `None` if no request succeeded.
    pub fn recording(&self, typical: Typical) -> Option<&Recording> {
        self.recordings.get(&self.requests, typical)
    }

    pub(super) fn add_measured(&mut self, record: &Record, sample: &Sample) {
        self.requests.push(record, sample);
        self.slowest.add(record, sample);
        if record.hang_up.is_some() && record.sent.is_some() {
            let tokens_left = record.max_tokens.saturating_sub(record.chunks);
            self.abandoned.push(AbandonedReply {
                at: record.ended,
                tokens_left,
                had_begun: record.chunks > 0,
            });
        }
        if record.is_ok() {
            self.recordings.add(record, sample);
            self.passes.add(record);
            if self.excused_gaps.is_some() || !record.read_lag.is_zero() {
                let excused = self.excused_gaps.get_or_insert_with(|| self.gaps.clone());
                record.token_gaps().for_each(|gap| excused.add(gap.saturating_sub(record.read_lag)));
            }
            if let Some(is_buffered) = record.is_buffered() {
                self.long_streams += 1;
                self.buffered += u64::from(is_buffered);
            }
            record.token_gaps().for_each(|gap| self.gaps.add(gap));
        }
    }

    /// Counts the part of a reply that arrived within the window. What arrived during `left_out` does not count.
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
        // A reply that ends exactly as the window opens belongs to the window before.
        let is_within = from < record.ended && record.ended <= until;
        if record.is_ok() && is_within && !left_out().any(|pause| pause.overlaps(record.ended, record.ended))
        {
            self.completions += 1;
            self.completed.add(record);
            self.uncounted += u64::from(record.output_tokens.is_none());
        }
    }
}
