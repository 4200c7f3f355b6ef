use std::path::PathBuf;

use clap::Args;
use loadline_shared::report;
use loadline_shared::slo::Slo;

use super::flags::set;
use crate::exit::{Exit, Result};
use crate::{store, terminal};

/// Rebuild a run's report from its folder, or judge it against other objectives
#[derive(Debug, Args)]
pub struct Report {
    /// The run's folder
    run: PathBuf,
    /// Objectives in place of the run's own; report.json is then left as it is
    #[arg(long, value_name = "OBJECTIVES")]
    slo: Option<Slo>,
    /// Print the report as JSON, alone on stdout
    #[arg(long)]
    json: bool,
}

impl Report {
    pub fn execute(self) -> Result<Exit> {
        let (mut plan, summary) = store::read_run(&self.run)?;
        plan.classes.iter_mut().for_each(|class| set(&mut class.slo, self.slo.clone()));
        let report = report::Report::new(&summary, &plan.objectives());
        // A folder that is only to be read still has a report to show.
        if self.slo.is_none()
            && let Err(error) = store::write_report(&self.run, &report)
        {
            terminal::note("warning", &error.message);
        }
        terminal::show(&report, &self.run, self.json)?;
        Ok(report.conclusion().into())
    }
}
