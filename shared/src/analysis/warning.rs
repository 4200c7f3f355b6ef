//! Reasons to doubt a run's figures. Each warning is a value that holds the figures behind it.
//!
//! A submodule has the warnings of one topic, with the rules that raise them. The module of the same name in
//! `loadline_view::words::warning` gives each one its code and its words.

pub mod batch;
pub mod ending;
pub mod files;
pub mod generator;
pub mod import;
pub mod job;
pub mod quality;
pub mod replies;
pub mod server;
pub mod setup;
pub mod steps;

use serde::{Deserialize, Serialize};

use self::batch::BatchWarning;
use self::ending::EndingWarning;
use self::generator::GeneratorWarning;
use self::job::JobWarning;
use self::quality::QualityWarning;
use self::replies::ReplyWarning;
use self::server::ServerWarning;
use self::steps::StepWarning;
use super::Analysis;
use super::replicas::{self, ReplicaWarning};
use crate::log::warning::WarningText;
use crate::summary::{Failures, Summary};

/// A reason to doubt a run's figures.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Warning {
    /// The run, or its search for capacity, did not end as planned.
    Ending(EndingWarning),
    /// A warning from before the run, which the run folder holds in words.
    Saved(WarningText),
    /// The engines of a batch cannot be compared fairly.
    Batch(BatchWarning),
    /// Requests failed with one kind of error.
    Failures(Failures),
    /// One of several replicas is slower than the others, or has more failed or bad replies.
    Replica(ReplicaWarning),
    /// Something went wrong among the tasks of a distributed run.
    Job(JobWarning),
    /// The load generator did not keep up.
    Generator(GeneratorWarning),
    /// Successful replies were not what was asked for.
    Replies(ReplyWarning),
    /// The text of the replies is wrong in some pattern, or comes from several models.
    Quality(QualityWarning),
    /// The server's metrics, stage times or headers are missing or inconsistent.
    Server(ServerWarning),
    /// Verdicts or figures show less than they seem to.
    Steps(StepWarning),
    /// Sizing was asked for, and some or all of it is missing.
    NoSizing(NoSizing),
}

/// Why sizing figures are missing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum NoSizing {
    /// The run has no SLO load.
    NoSloLoad,
    /// The SLO load's interval reaches down to zero, so no number of replicas is safe.
    IntervalReachesZero,
    /// The server did not count its output tokens.
    TokensNotCounted,
}

/// Finds all of a run's warnings but `NoSizing`, in the order in which they are shown.
pub(crate) fn find(summary: &Summary, analysis: Analysis<'_>) -> Vec<Warning> {
    let mut warnings: Vec<Warning> = ending::find(summary).map(Warning::Ending).collect();
    warnings.extend(summary.setup.workload_info.warnings.iter().cloned().map(Warning::Saved));
    warnings.extend(batch::find(summary, analysis.batch).map(Warning::Batch));
    warnings.extend(ending::unreliable_peak(summary, analysis.steps).map(Warning::Ending));
    warnings.extend(summary.failures.values().cloned().map(Warning::Failures));
    warnings.extend(replicas::find(summary, analysis.steps).into_iter().map(Warning::Replica));
    // These rules need what was asked for and the generator's own clock, which another tool's file lacks.
    if summary.setup.imported.is_none() {
        warnings.extend(job::find(summary, analysis).map(Warning::Job));
        warnings.extend(generator::find(summary, analysis.steps).map(Warning::Generator));
        warnings.extend(replies::find(summary).map(Warning::Replies));
        warnings.extend(quality::find(summary, analysis).map(Warning::Quality));
        warnings.extend(server::find(summary, analysis).map(Warning::Server));
    }
    warnings.extend(steps::find(summary, analysis).map(Warning::Steps));
    warnings
}
