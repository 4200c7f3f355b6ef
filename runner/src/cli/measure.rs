//! Runs a checked plan from the terminal, prints the result, and chooses the exit status.

use std::path::PathBuf;
use std::sync::Arc;

use loadline_shared::log::event::Status;
use loadline_shared::plan::Plan;

use super::exit::{Exit, catch_interrupts};
use crate::error::Result;
use crate::modes::cluster::{self, Followers, Placement};
use crate::modes::dry_run;
use crate::modes::run::PreparedRun;
use crate::session::Caller;
use crate::session::grants::Grants;
use crate::session::lifecycle::RunOutcome;
use crate::sim;
use crate::store::Place;
use crate::terminal::{self, Layout, TerminalObserver};

/// Prints the request bodies that the plan would send. In a distributed job, only rank 0 prints them.
pub fn dry_run(plan: &Plan) -> Result<Exit> {
    if !plan.distributed || Placement::is_first() {
        terminal::print_lines(dry_run::bodies(plan, sim::MODEL_NAME, &TerminalObserver)?)?;
    }
    Ok(Exit::Done)
}

/// Runs the plan, saves it in `out` or in a new folder, and prints the report.
pub fn run(plan: Plan, grants: Grants, out: Option<PathBuf>, layout: Layout) -> Result<Exit> {
    let caller = Caller { observer: Arc::new(TerminalObserver), start_sim: sim::demo };
    let place = Place::new(out);
    let outcome = if plan.distributed {
        // Signals are caught at once, because the first process of a container ignores any that it does not catch.
        let mut interrupts = catch_interrupts()?;
        let placement = Placement::find(&plan)?;
        let api_key = grants.api_key.all.as_deref();
        if placement.shard.rank > 0 {
            // A follower that has done its part exits with 0, so that the job's status is that of rank 0.
            return cluster::follow(placement, plan, api_key, interrupts, &caller).map(|()| Exit::Done);
        }
        let Some(followers) = Followers::gather(placement, &plan, api_key, &mut interrupts, &caller)? else {
            return Ok(Exit::Interrupted);
        };
        PreparedRun::new(plan, place)?.execute(&grants, interrupts, Some(followers), &caller)?
    } else {
        // Signals are caught only after the files are read, so that Ctrl-C ends a slow read at once.
        let run = PreparedRun::new(plan, place)?;
        run.execute(&grants, catch_interrupts()?, None, &caller)?
    };
    let RunOutcome::Finished(finished) = outcome else { return Ok(Exit::Interrupted) };
    terminal::show(&finished.report, &finished.folder, finished.saved.is_ok(), layout)?;
    finished.saved?;
    Ok(match finished.report.status {
        Status::Interrupted => Exit::Interrupted,
        _ => finished.report.conclusion().into(),
    })
}
