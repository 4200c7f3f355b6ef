//! A run from end to end: reach the server, drive the load, and report from the folder.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use loadline_shared::FORMAT;
use loadline_shared::conductor::Conductor;
use loadline_shared::endpoint::{Address, Endpoint};
use loadline_shared::event::{Event, Status};
use loadline_shared::gate::Gate;
use loadline_shared::plan::Plan;
use loadline_shared::report::Report;
use loadline_shared::shard::Shard;

use crate::client::probe::{Trial, probe};
use crate::client::{Server, models};
use crate::clock::{RunClock, runtime};
use crate::drive::{Context, Driver};
use crate::exit::{Error, Exit, Result};
use crate::prompt::RunSalt;
use crate::signal::Interrupts;
use crate::store::{self, RunWriter};
use crate::{sim, terminal};

/// What a run needs that a plan may not say.
pub struct Options {
    pub api_key: Option<String>,
    pub out: Option<PathBuf>,
    pub json: bool,
}

pub fn execute(plan: Plan, options: &Options) -> Result<Exit> {
    options.out.as_deref().map(store::check_unused).transpose()?;
    let endpoint = match plan.address()? {
        Address::Server(endpoint) => endpoint.clone(),
        Address::Sim => sim::start_demo()?.address.to_string().parse()?,
    };
    let runtime = runtime().map_err(Error::out_of_resources)?;
    let exit = runtime.block_on(measure(plan, &endpoint, options));
    // A name lookup that has hung must not hold up the exit.
    runtime.shutdown_background();
    exit
}

async fn measure(plan: Plan, endpoint: &Endpoint, options: &Options) -> Result<Exit> {
    let mut interrupts = Interrupts::catch().map_err(Error::out_of_resources)?;
    let (clock, since_epoch) =
        (RunClock::start(), SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default());
    let deadline = plan.limits.max_time.map(|time| time.0);
    let (context, trial) = tokio::select! {
        reached = reach(plan, endpoint, options, clock) => reached?,
        () = interrupts.next() => return Ok(Exit::Interrupted),
        () = clock.sleep_until(deadline) => {
            return Err(Error::could_not_measure("--max-time ran out before the server had answered", "Raise it"));
        }
    };
    let plan = context.plan.clone();
    let driver = Driver::start(context)?;
    let mut folder = RunWriter::create(options.out.as_deref(), &plan)?;
    let version = env!("CARGO_PKG_VERSION").into();
    let start = Event::Start { format: FORMAT, version, since_epoch, server: trial.server_name };
    folder.append(std::slice::from_ref(&start), &[]);

    let mut conductor = Conductor::new(&plan, trial.latency);
    driver.run(&mut conductor, &mut folder, &mut interrupts).await?;

    // The report comes from the folder, so that `loadline report` gives the very same one.
    let (path, saved) = folder.close();
    let mut summary = conductor.into_summary();
    summary.add_event(&start)?;
    if saved.is_ok() {
        drop(summary);
        (_, summary) = store::read_run(&path)?;
    }
    let report = Report::new(&summary, &plan.objectives());
    let saved = saved.and_then(|()| store::write_report(&path, &report));
    terminal::show(&report, &path, options.json)?;
    saved?;
    Ok(if report.status == Status::Interrupted { Exit::Interrupted } else { report.conclusion().into() })
}

/// Finds the server and its model, and tries one request.
async fn reach(
    mut plan: Plan,
    endpoint: &Endpoint,
    options: &Options,
    clock: RunClock,
) -> Result<(Context, Trial)> {
    let server = Server::new(&plan, endpoint, options.api_key.as_deref()).await?;
    if plan.target.model.is_none() {
        plan.target.model = Some(models::discover(&server).await?);
    }
    terminal::announce(&plan);
    let (shard, salt) = (Shard::WHOLE, RunSalt::new(&plan));
    let gate = Arc::new(Gate::new(&plan.limits, shard));
    let trial = if plan.target.probe {
        probe(&server, &mut plan, salt, &gate, clock).await?
    } else {
        Trial::default()
    };
    Ok((Context { plan, server, gate, salt, shard, clock }, trial))
}
