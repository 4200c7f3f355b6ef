//! A run from end to end: reach the server, drive the load, and report from the folder.

use std::path::{Path, PathBuf};

use loadline_shared::billing::{Reason, Spending};
use loadline_shared::endpoint::Endpoint;
use loadline_shared::event::Cause;
use loadline_shared::gate::Allowance;
use loadline_shared::plan::Plan;
use tokio::sync::oneshot;

use super::batch;
use super::cluster::{Followers, JobSender};
use crate::drive::Driver;
use crate::error::{Error, Result};
use crate::input::prompt::Material;
use crate::net::scrape::Scraper;
use crate::os::runtime::block_on;
use crate::os::signal::Interrupts;
use crate::session::connect::{endpoint, reach};
use crate::session::grants::Grants;
use crate::session::lifecycle::{Finished, Pending};
use crate::store::{self, Place};

/// What a run needs that a plan may not say.
pub struct Options {
    pub grants: Grants,
    pub place: Place,
    pub started_by: StartedBy,
    /// The other tasks, if this is rank 0 of a job.
    pub followers: Option<Followers>,
}

/// Who started the run.
pub enum StartedBy {
    /// It sees the progress, and interrupts with a signal. Those may be caught already.
    Terminal(Option<Interrupts>),
    /// It is told the folder as soon as there is one, and follows that.
    App { interrupts: Interrupts, started: oneshot::Sender<PathBuf> },
}

/// Blocks until the run has ended. `None` if it was interrupted before any load was sent.
pub fn execute(mut plan: Plan, options: Options) -> Result<Option<Finished>> {
    let Options { grants, place, started_by, followers } = options;
    place.check_unused()?;
    let material = Material::load(&plan)?;
    // The saved plan lies in another folder, and must still find its files.
    store::anchor(&mut plan, Path::new(""));
    let (interrupts, started) = match started_by {
        StartedBy::Terminal(caught) => {
            (caught.map_or_else(Interrupts::catch, Ok).map_err(Error::out_of_resources)?, None)
        }
        StartedBy::App { interrupts, started } => (interrupts, Some(started)),
    };
    let pending = Pending { place, interrupts, started };
    if plan.is_batch() {
        return block_on(batch::measure(plan, material, &grants, pending));
    }
    let endpoint = endpoint(&plan)?;
    block_on(measure(plan, &material, &endpoint, grants.api_key.all.as_deref(), pending, followers))
}

async fn measure(
    plan: Plan,
    material: &Material,
    endpoint: &Endpoint,
    api_key: Option<&str>,
    mut pending: Pending,
    mut followers: Option<Followers>,
) -> Result<Option<Finished>> {
    let reached = async {
        match &mut followers {
            None => reach(&plan, material, endpoint, api_key, Allowance::whole(&plan.limits)).await,
            Some(followers) => followers.reach(&plan, material, endpoint, api_key).await,
        }
    };
    let (context, probed) = tokio::select! {
        reached = reached => reached?,
        () = pending.interrupts.next() => return Ok(None),
    };
    // Only the load's threads keep the plan with its secrets.
    let ((plan, withheld), clock) = (context.plan.without_secrets_or(api_key), context.clock);
    let material = context.material.clone();
    let spending = Spending::new(&plan, &material.workload.mix, &material.briefing, None);
    let scraper = Scraper::start(&context.plan, endpoint, api_key, clock).map_err(Error::out_of_resources)?;
    let mut driver = Driver::start(context, Some(scraper))?;
    let mut run = pending.begin((plan, withheld), &material, probed, clock)?;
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
        return Err(spending.refusal(Reason::Reply).into());
    }
    Ok(Some(finished))
}
