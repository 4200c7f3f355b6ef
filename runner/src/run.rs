//! A run from end to end: reach the server, drive the load, and report from the folder.

use std::path::{Path, PathBuf};
use std::time::Duration;

use loadline_shared::FORMAT;
use loadline_shared::conductor::{Conductor, Counters};
use loadline_shared::endpoint::{Address, Endpoint};
use loadline_shared::event::Event;
use loadline_shared::plan::{Class, Plan, Withheld};
use loadline_shared::record::Record;
use loadline_shared::report::Report;
use loadline_shared::snapshot::Snapshot;
use tokio::sync::oneshot;

use crate::batch;
use crate::client::probe::Probed;
use crate::client::scrape::Scraper;
use crate::clock::{RunClock, TimeOfDay, block_on};
use crate::cluster::{Crew, Fleet};
use crate::drive::{Driver, Ticker};
use crate::exit::{Error, Result};
use crate::material::Material;
use crate::means::Means;
use crate::reach::reach;
use crate::signal::Interrupts;
use crate::sim;
use crate::store::{self, Place, RunWriter};
use crate::terminal::Progress;

/// What a run needs that a plan may not say.
pub struct Options {
    pub means: Means,
    pub place: Place,
    pub overseer: Overseer,
    /// The other tasks, if this is rank 0 of a job.
    pub crew: Option<Crew>,
}

/// Who started the run.
pub enum Overseer {
    /// It sees the progress, and interrupts with a signal. Those may be caught already.
    Terminal(Option<Interrupts>),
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
    let Options { means, place, overseer, crew } = options;
    place.check_unused()?;
    let material = Material::load(&plan)?;
    // The saved plan lies in another folder, and must still find its files.
    store::anchor(&mut plan, Path::new(""));
    let (interrupts, started) = match overseer {
        Overseer::Terminal(caught) => {
            (caught.map_or_else(Interrupts::catch, Ok).map_err(Error::out_of_resources)?, None)
        }
        Overseer::App { interrupts, started } => (interrupts, Some(started)),
    };
    let pending = Pending { place, interrupts, started };
    if plan.is_batch() {
        return block_on(batch::measure(plan, material, &means, pending));
    }
    let endpoint = endpoint(&plan)?;
    block_on(measure(plan, &material, &endpoint, means.api_key.all.as_deref(), pending, crew))
}

async fn measure(
    plan: Plan,
    material: &Material,
    endpoint: &Endpoint,
    api_key: Option<&str>,
    mut pending: Pending,
    mut crew: Option<Crew>,
) -> Result<Option<Ended>> {
    let reached = async {
        match &mut crew {
            None => reach(&plan, material, endpoint, api_key).await,
            Some(crew) => crew.reach(&plan, material, endpoint, api_key).await,
        }
    };
    let (context, probed) = tokio::select! {
        reached = reached => reached?,
        () = pending.interrupts.next() => return Ok(None),
    };
    // Only the load's threads keep the plan with its secrets.
    let ((plan, withheld), clock) = (context.plan.without_secrets_or(api_key), context.clock);
    let material = context.material.clone();
    let scraper = Scraper::start(&context.plan, endpoint, api_key, clock).map_err(Error::out_of_resources)?;
    let mut driver = Driver::start(context, Some(scraper))?;
    let mut run = pending.begin((plan, withheld), &material, probed, clock)?;
    let last = match crew {
        None => {
            while let Some(traffic) = run.ticker.conductor.next_traffic() {
                driver.begin(&mut run.ticker.conductor, &traffic)?;
                run.ticker.play(&mut driver).await;
            }
            driver.stop()
        }
        Some(crew) => Fleet::new(crew, driver, clock).play(&mut run.ticker).await?,
    };
    run.end(last).map(Some)
}

/// A run that has no folder yet.
pub struct Pending {
    place: Place,
    pub interrupts: Interrupts,
    started: Option<oneshot::Sender<PathBuf>>,
}

pub struct Running {
    pub ticker: Ticker,
    plan: Plan,
    start: Event,
}

impl Pending {
    /// The plan is without its secrets.
    pub fn begin(
        self,
        (plan, withheld): (Plan, Vec<Withheld>),
        material: &Material,
        probed: Probed,
        clock: RunClock,
    ) -> Result<Running> {
        let since_epoch = clock.since_epoch();
        let mut folder = RunWriter::create(&self.place, &plan, plan.verb())?;
        let start = Event::Start {
            format: FORMAT,
            version: env!("CARGO_PKG_VERSION").into(),
            since_epoch,
            server: probed.server_name,
            withheld: withheld.into_iter().map(|secret| secret.what).collect(),
            workload: Box::new(material.briefing.clone()),
        };
        // The trial may have been long, and a folder with no recent tick reads as that of a killed run.
        folder.append(&[start.clone(), Event::first_tick(clock.now())], &[]);
        let trial = |(trial, class): (&Record, &Class)| {
            Event::Trial(Box::new(Record { class: class.name.clone(), ..trial.clone() }))
        };
        folder.append(&probed.trials.iter().zip(&plan.classes).map(trial).collect::<Vec<Event>>(), &[]);
        let progress =
            self.started.is_none().then(Progress::start).transpose().map_err(Error::out_of_resources)?;
        if let Some(started) = self.started {
            let _ = started.send(folder.path().into());
        }
        let latencies: Vec<Duration> = probed.trials.iter().filter_map(|trial| trial.e2el).collect();
        let ticker = Ticker {
            conductor: Conductor::new(&plan, &material.workload.mix, &latencies),
            folder,
            clock,
            time_of_day: TimeOfDay(since_epoch),
            interrupts: self.interrupts,
            progress,
            earlier: Counters::default(),
        };
        Ok(Running { ticker, plan, start })
    }
}

impl Running {
    /// The report comes from the folder, so that `loadline report` gives the very same one.
    pub fn end(self, last: Vec<Record>) -> Result<Ended> {
        let (conductor, writer) = self.ticker.finish(last);
        let (folder, saved) = writer.close();
        let mut summary = conductor.into_summary();
        summary.add_event(&self.start)?;
        if saved.is_ok() {
            drop(summary);
            (_, summary) = store::read_run(&folder)?;
        }
        let report = Report::new(&summary, &self.plan.objectives());
        let saved =
            saved.and_then(|()| store::write_reports(&folder, &report, &Snapshot::new(self.plan, summary)));
        Ok(Ended { folder, report, saved })
    }
}
