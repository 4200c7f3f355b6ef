//! The outcome of a run, from which both its headline and its exit status follow.

use super::Report;
use crate::analysis::StepReport;
use crate::log::event::{Cause, Status};
use crate::verdict::Verdict;

/// The outcome of a run. It is the first of these variants that applies.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Outcome<'a> {
    /// Some reply held another request's code.
    Leaked,
    /// Requests were sent, and none succeeded.
    EveryRequestFailed,
    /// The server stopped serving, as this cause says.
    ServerDied(Cause),
    /// A fault other than the server's death ended the run. There is no cause if the run's folder is damaged.
    Failed(Option<Cause>),
    /// The run was interrupted, or has no recorded end.
    Interrupted,
    /// The run ended as planned, but gives no verdict.
    NoVerdict(NoVerdict<'a>),
    /// The run measured what it was asked to.
    Measured,
}

/// Why a run says nothing certain about its objectives, or if it has none, about the server.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum NoVerdict<'a> {
    /// No measured request succeeded or was abandoned.
    NoSuccess,
    /// A batch has no figure for some engine or size.
    MissingBatch,
    /// The generator paused, lagged or lost a task in this step.
    Generator(&'a StepReport),
    /// This step was cut short before it could prove a pass.
    CutShort(&'a StepReport),
    /// This step could pass only on the burst of a rate limit.
    AboveRateLimit(&'a StepReport),
    /// This step had no requests of some class, or its replies lack the figure of some objective.
    Unmeasured(&'a StepReport),
    /// This many of the listed loads were never begun.
    StepsNotRun(usize),
    /// A sweep ended before any step could show a load that passes or fails.
    NoStepJudged,
}

/// What a run means for a script, and so its exit status.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Conclusion {
    /// The run measured what it was asked to, and met any objectives.
    Done,
    /// The run failed, or gives no verdict.
    CouldNotMeasure,
    /// The run missed its objectives, or a reply leaked.
    MissedObjectives,
}

impl Report {
    /// The outcome of the run, for its headline.
    pub fn outcome(&self) -> Outcome<'_> {
        let requests = || self.steps.iter().map(|step| step.figures.requests);
        let has_only_failures =
            requests().all(|counts| counts.ok == 0) && requests().any(|counts| counts.error > 0);
        match (self.status, self.ended_by) {
            _ if self.leaks() > 0 => Outcome::Leaked,
            _ if has_only_failures => Outcome::EveryRequestFailed,
            (Status::Failed, Some(cause)) if cause.is_death() => Outcome::ServerDied(cause),
            (Status::Failed, cause) => {
                Outcome::Failed(cause.filter(|cause| cause.status() == Status::Failed))
            }
            (Status::Interrupted, _) => Outcome::Interrupted,
            (Status::Complete, _) => self.lack_of_verdict().map_or(Outcome::Measured, Outcome::NoVerdict),
        }
    }

    /// What the run means for a script. An interrupted run is judged by what it had measured.
    pub fn conclusion(&self) -> Conclusion {
        if self.leaks() > 0 {
            Conclusion::MissedObjectives
        } else if self.status == Status::Failed || self.lack_of_verdict().is_some() {
            Conclusion::CouldNotMeasure
        } else if !self.has_a_passing_load() && self.deciding_steps().any(|step| step.has(Verdict::Fail)) {
            Conclusion::MissedObjectives
        } else {
            Conclusion::Done
        }
    }

    /// Why the steps so far give no verdict, however the run ended.
    pub fn lack_of_verdict(&self) -> Option<NoVerdict<'_>> {
        let lacks_a_batch = self.batch.iter().any(|row| row.tps.is_none())
            || self.meta.engines.iter().any(|engine| engine.state.problem.is_some());
        if lacks_a_batch {
            return Some(NoVerdict::MissingBatch);
        }
        if self.steps.iter().all(|step| step.figures.requests.ok + step.figures.requests.abandoned == 0) {
            return Some(NoVerdict::NoSuccess);
        }
        if self.meta.slo.is_empty() {
            // A sweep's result is then its capacity, and the search has already kept that clear of the generator's
            // pauses.
            let spoiled = self.deciding_steps().find(|step| step.is_spoiled() && !self.meta.sweep);
            return spoiled.map(NoVerdict::Generator);
        }
        if self.has_a_passing_load() {
            return None;
        }
        let unjudged = self.deciding_steps().find_map(|step| match step.figures.verdict {
            Some(Verdict::Pass | Verdict::Fail) => None,
            Some(Verdict::Invalid) => Some(NoVerdict::Generator(step)),
            None if step.is_spoiled() => Some(NoVerdict::Generator(step)),
            None if step.above_rate_limit => Some(NoVerdict::AboveRateLimit(step)),
            None if step.whole => Some(NoVerdict::Unmeasured(step)),
            None => Some(NoVerdict::CutShort(step)),
        });
        let has_failure = self.deciding_steps().any(|step| step.has(Verdict::Fail));
        let not_run = (self.steps_not_run > 0).then_some(NoVerdict::StepsNotRun(self.steps_not_run));
        let none_judged = (self.meta.sweep && !has_failure).then_some(NoVerdict::NoStepJudged);
        unjudged.or(not_run).or(none_judged)
    }

    /// Whether a sweep has an SLO load, and a measured step that passes. A model alone may give a load without one.
    pub fn has_a_passing_load(&self) -> bool {
        self.slo_load.is_some() && self.deciding_steps().any(|step| step.has(Verdict::Pass))
    }

    /// The steps on whose verdicts the conclusion depends.
    fn deciding_steps(&self) -> impl Iterator<Item = &StepReport> {
        // A sweep may try a rate so low that no request falls due. Such a step needs no verdict.
        let is_empty = |step: &StepReport| self.meta.sweep && step.figures.requests.total() == 0;
        self.steps.judged().filter(move |step| !step.replaced && !is_empty(step))
    }
}
