//! What a run needs from whoever started it. A run prints nothing: it tells an [`Observer`].

use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use loadline_shared::base::text::Invalid;
use loadline_shared::base::units::Span;
use loadline_shared::log::warning::WarningText;
use loadline_shared::log::workload_info::WorkloadInfo;
use loadline_shared::plan::Plan;
use loadline_shared::plan::endpoint::{Address, Endpoint};

use crate::drive::TickObserver;
use crate::error::Result;

/// The command line or the app, as a run sees it. One caller can start any number of runs.
pub struct Caller {
    pub observer: Arc<dyn Observer>,
    /// Starts the server that the target `sim` stands for, and returns its address.
    pub start_sim: fn() -> Result<SocketAddr>,
}

/// Where the plan's server listens. `start_sim` is called if the target is `sim`.
pub fn endpoint(plan: &Plan, start_sim: fn() -> Result<SocketAddr>) -> Result<Endpoint> {
    Ok(match plan.target.address()? {
        Address::Server(endpoint) => endpoint.clone(),
        Address::Sim => start_sim()?.to_string().parse()?,
    })
}

/// Hears how a run is going. No load thread ever calls it.
pub trait Observer: Send + Sync {
    /// Called for each thing that the user should know before the load starts.
    fn notify(&self, notice: Notice<'_>);

    /// Called once the run's folder exists. Returns whatever wants to see each tick of the run.
    fn run_started(&self, folder: &Path) -> io::Result<Option<Box<dyn TickObserver>>>;
}

/// Something that the user should know before the load starts, or while the run waits.
pub enum Notice<'a> {
    /// The server is not ready, for the reason `cause`, and is tried again for up to `wait`.
    WaitingForServer { wait: Span, cause: &'a str },
    /// A user of the app cancelled the run while it waited for its server.
    StartCancelled,
    /// The server has answered, and this plan is about to be measured. The plan is without its secrets.
    Measuring(&'a Plan),
    /// The workload's files have been read.
    WorkloadLoaded(&'a WorkloadInfo),
    /// A problem that the report will also mention.
    Warning(&'a WarningText),
    /// A sentence about the route to the server, what the server accepts, or what it may charge.
    ServerNote(&'a str),
    /// The run is over, and waits up to this long for Prometheus to fetch its last counts.
    WaitingForScrape(Duration),
    /// A dry run does not ask the server for its model, so the bodies hold a placeholder.
    DryRunPlaceholderModel,
    /// The number of requests depends on the server, so a dry run shows only this many of each step.
    DryRunSampled { requests: usize },
    /// A dry run has no replies, so it fills conversations with random words.
    DryRunFakeReplies,
    /// The secret of a distributed job, in this environment variable, is short enough to be guessed.
    ShortClusterSecret { variable: &'a str, min_length: usize },
    /// Rank 0 is listening for the other tasks of its job.
    WaitingForTasks { tasks: u64, port: u16 },
    /// A process that does not belong to the job tried to join it.
    ProcessRefused(&'a Invalid),
}
