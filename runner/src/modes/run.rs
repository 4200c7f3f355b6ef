//! A run from end to end: connect to the server, send the load, and write the report.

use std::path::Path;

use loadline_shared::control::cutoff::Cutoff;
use loadline_shared::control::spending::Spending;
use loadline_shared::load::billing::Reason;
use loadline_shared::load::limiter::Allowance;
use loadline_shared::log::event::Cause;
use loadline_shared::plan::{Limits, Plan};
use loadline_view::words;

use super::batch;
use super::cluster::{Followers, JobSender};
use crate::drive::Driver;
use crate::error::{Error, Result};
use crate::exporter;
use crate::input::prompt::PromptSources;
use crate::net::scrape::Scraper;
use crate::os::runtime::block_on;
use crate::os::signal::Interrupts;
use crate::session::connect::Connector;
use crate::session::grants::Grants;
use crate::session::lifecycle::{Pending, RunOutcome};
use crate::session::waiting::Waiting;
use crate::session::{self, Caller};
use crate::store::{self, Place};

/// A plan whose files have been read, and whose folder is free. Nothing has been sent or written yet.
pub struct PreparedRun {
    plan: Plan,
    sources: PromptSources,
    place: Place,
    waiting: Option<Waiting>,
    cutoff: Option<Cutoff>,
}

impl PreparedRun {
    pub fn new(mut plan: Plan, place: Place) -> Result<Self> {
        place.check_unused()?;
        let sources = PromptSources::load(&plan)?;
        // The plan will be saved in another folder, and must still find its files from there.
        plan.edit(|file| store::anchor(file, Path::new("")));
        Ok(Self { plan, sources, place, waiting: None, cutoff: None })
    }

    /// Like [`new`](Self::new), but the run is listed as waiting even while its files are read. That needs a caller
    /// which catches signals already, or Ctrl-C would leave the run's mark behind.
    pub fn listed(plan: Plan, place: Place, grants: &Grants) -> Result<Self> {
        let waiting = Some(Waiting::announce(&plan, grants, &place));
        Ok(Self { waiting, ..Self::new(plan, place)? })
    }

    /// The same run, which is a sweep that ends early at `cutoff`.
    pub fn cut_off_at(self, cutoff: Option<Cutoff>) -> Self {
        Self { cutoff, ..self }
    }

    pub fn limits_mut(&mut self) -> &mut Limits {
        &mut self.plan.limits
    }

    /// Blocks until the run has ended. `followers` are the other tasks, if this process is rank 0 of a job.
    pub fn execute(
        self,
        grants: &Grants,
        interrupts: Interrupts,
        followers: Option<Followers>,
        caller: &Caller,
    ) -> Result<RunOutcome> {
        let Self { plan, sources, place, waiting, cutoff } = self;
        // The port is opened and closed again, so that a port in use fails the run before it waits for the server or
        // sends a request that is paid for.
        plan.prometheus.map(exporter::listen).transpose()?;
        let waiting = waiting.unwrap_or_else(|| Waiting::announce(&plan, grants, &place));
        let pending = Pending { place, waiting, interrupts, observer: &*caller.observer };
        if plan.is_batch() {
            return block_on(batch::measure(plan, sources, grants, pending, caller));
        }
        let connector = Connector {
            plan: &plan,
            sources: &sources,
            endpoint: &session::endpoint(&plan, caller.start_sim)?,
            api_key: grants.api_key.all.as_deref(),
            allowance: Allowance::whole(&plan),
            observer: &*caller.observer,
        };
        block_on(measure(connector, pending, followers, cutoff))
    }
}

/// Measures one server, from this process alone or together with `followers`.
async fn measure(
    connector: Connector<'_>,
    mut pending: Pending<'_>,
    mut followers: Option<Followers>,
    cutoff: Option<Cutoff>,
) -> Result<RunOutcome> {
    let Connector { endpoint, api_key, .. } = connector;
    let connecting = async {
        match &mut followers {
            None => connector.connect().await,
            Some(followers) => followers.connect(connector).await,
        }
    };
    let Some((context, probe_report)) = pending.unless_interrupted(connecting).await? else {
        return Ok(RunOutcome::InterruptedBeforeLoad);
    };
    // Only the load threads keep the plan with its secrets.
    let (plan, withheld) = context.plan.without_secrets_or(api_key);
    let (sources, clock) = (context.sources.clone(), context.clock);
    let spending = Spending::new(&plan, &sources.workload.mix, &sources.workload_info, None);
    let scraper = Scraper::start(&context.plan, endpoint, api_key, clock).map_err(Error::out_of_resources)?;
    let mut driver = Driver::start(context, Some(scraper))?;
    let mut run = pending.begin((plan, withheld), &sources, probe_report, clock)?;
    if let Some(cutoff) = cutoff {
        run.ticker.conductor.cut_off_at(cutoff, connector.plan.objectives());
    }
    let last = match followers {
        None => {
            while let Some(traffic) = run.ticker.conductor.next_traffic() {
                driver.begin(&mut run.ticker.conductor, &traffic)?;
                run.ticker.play(&mut driver).await;
            }
            driver.stop()
        }
        Some(followers) => JobSender::new(followers, driver, clock).play(&mut run.ticker).await?,
    };
    let finished = run.end(last)?;
    if finished.report.ended_by == Some(Cause::PaidApi) {
        return Err(words::billing::refusal(&spending, Reason::Reply, connector.plan.api()).into());
    }
    Ok(RunOutcome::Finished(finished))
}
