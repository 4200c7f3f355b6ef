//! A run from end to end: reach the server, drive the load, and report from the folder.

use std::path::{Path, PathBuf};
use std::time::Duration;

use loadline_shared::FORMAT;
use loadline_shared::conductor::Conductor;
use loadline_shared::endpoint::{Address, Endpoint};
use loadline_shared::event::Event;
use loadline_shared::plan::{Class, Plan};
use loadline_shared::record::Record;
use loadline_shared::report::Report;
use loadline_shared::snapshot::Snapshot;
use tokio::sync::oneshot;

use crate::client::scrape::Scraper;
use crate::clock::{TimeOfDay, block_on, since_epoch};
use crate::drive::Driver;
use crate::exit::{Error, Result};
use crate::material::Material;
use crate::reach::reach;
use crate::signal::Interrupts;
use crate::sim;
use crate::store::{self, Place, RunWriter};
use crate::terminal::Progress;

/// What a run needs that a plan may not say.
pub struct Options {
    pub api_key: Option<String>,
    pub place: Place,
    pub overseer: Overseer,
}

/// Who started the run.
pub enum Overseer {
    /// It sees the progress, and interrupts with a signal.
    Terminal,
    /// It is told the folder as soon as there is one, and follows that.
    App { interrupts: Interrupts, started: oneshot::Sender<PathBuf> },
}

pub struct Ended {
    pub folder: PathBuf,
    pub report: Report,
    /// Whether everything reached the folder.
    pub saved: Result<()>,
}

/// The API key in an environment variable.
pub fn key_in(variable: &str) -> Option<String> {
    std::env::var(variable).ok().map(|key| key.trim().to_owned()).filter(|key| !key.is_empty())
}

/// Where the plan's server listens. The simulated one is started if need be.
pub fn endpoint(plan: &Plan) -> Result<Endpoint> {
    Ok(match plan.address()? {
        Address::Server(endpoint) => endpoint.clone(),
        Address::Sim => sim::demo()?.to_string().parse()?,
    })
}

/// Blocks until the run has ended. `None` if it was interrupted before any load was sent.
pub fn execute(mut plan: Plan, options: Options) -> Result<Option<Ended>> {
    options.place.check_unused()?;
    let material = Material::load(&plan)?;
    // The saved plan lies in another folder, and must still find its files.
    store::anchor(&mut plan, Path::new(""));
    let endpoint = endpoint(&plan)?;
    block_on(measure(plan, &material, &endpoint, options))
}

async fn measure(
    plan: Plan,
    material: &Material,
    endpoint: &Endpoint,
    options: Options,
) -> Result<Option<Ended>> {
    let (mut interrupts, started) = match options.overseer {
        Overseer::Terminal => (Interrupts::catch().map_err(Error::out_of_resources)?, None),
        Overseer::App { interrupts, started } => (interrupts, Some(started)),
    };
    let api_key = options.api_key.as_deref();
    let (context, probed) = tokio::select! {
        reached = reach(&plan, material, endpoint, api_key) => reached?,
        () = interrupts.next() => return Ok(None),
    };
    // Only the load's threads keep the plan with its secrets.
    let ((plan, withheld), clock) = (context.plan.without_secrets_or(api_key), context.clock);
    let since_epoch = since_epoch().saturating_sub(clock.now());
    let workload = Box::new(context.material.briefing.clone());
    let scraper = Scraper::start(&context.plan, endpoint, api_key, clock).map_err(Error::out_of_resources)?;
    let driver = Driver::start(context, scraper)?;
    let mut writer = RunWriter::create(&options.place, &plan)?;
    let version = env!("CARGO_PKG_VERSION").into();
    let withheld = withheld.into_iter().map(|secret| secret.what).collect();
    let start =
        Event::Start { format: FORMAT, version, since_epoch, server: probed.server_name, withheld, workload };
    // The trial may have been long, and a folder with no recent tick reads as that of a killed run.
    writer.append(&[start.clone(), Event::first_tick(clock.now())], &[]);
    let trial = |(trial, class): (&Record, &Class)| {
        Event::Trial(Box::new(Record { class: class.name.clone(), ..trial.clone() }))
    };
    writer.append(&probed.trials.iter().zip(&plan.classes).map(trial).collect::<Vec<Event>>(), &[]);
    let progress = started.is_none().then(Progress::start).transpose().map_err(Error::out_of_resources)?;
    if let Some(started) = started {
        let _ = started.send(writer.path().into());
    }

    let latencies: Vec<Duration> = probed.trials.iter().filter_map(|trial| trial.e2el).collect();
    let mut conductor = Conductor::new(&plan, &material.workload.mix, &latencies);
    driver.run(&mut conductor, &mut writer, &mut interrupts, progress, TimeOfDay(since_epoch)).await?;

    // The report comes from the folder, so that `loadline report` gives the very same one.
    let (folder, saved) = writer.close();
    let mut summary = conductor.into_summary();
    summary.add_event(&start)?;
    if saved.is_ok() {
        drop(summary);
        (_, summary) = store::read_run(&folder)?;
    }
    let report = Report::new(&summary, &plan.objectives());
    let saved = saved.and_then(|()| store::write_reports(&folder, &report, &Snapshot::new(plan, summary)));
    Ok(Some(Ended { folder, report, saved }))
}
