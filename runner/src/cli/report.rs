use std::path::PathBuf;

use clap::Args;
use loadline_shared::export::{self, Format};
use loadline_shared::protocol::ChosenSlo;
use loadline_shared::report;
use loadline_shared::slo::Slo;
use loadline_shared::snapshot::Snapshot;

use crate::exit::{Exit, Result};
use crate::{page, store, terminal};

/// Rebuild a run's report and page from its folder, judge it against other objectives, or export it
#[derive(Debug, Args)]
pub struct Report {
    /// The run's folder
    run: PathBuf,
    /// Objectives in place of the run's own; the folder is then left as it is
    #[arg(long, value_name = "OBJECTIVES")]
    slo: Option<Slo>,
    /// Print the report as JSON, alone on stdout
    #[arg(long)]
    json: bool,
    /// Print it as html, csv, markdown or junit, alone on stdout
    #[arg(long, value_name = "FORMAT", conflicts_with = "json")]
    export: Option<Format>,
}

impl Report {
    pub fn execute(self) -> Result<Exit> {
        let (plan, summary) = store::read_run(&self.run)?;
        let mut judged = plan.clone();
        self.slo.as_ref().inspect(|slo| judged.set_slo(Some(slo)));
        let report = report::Report::new(&summary, &judged.objectives());
        let run = Snapshot::new(plan, summary);
        if let Some(format) = self.export {
            // An export is passed on, so its warnings are made from the snapshot too.
            let shared = report::Report::new(&run.summary, &judged.objectives());
            let slo = self.slo.map(|slo| ChosenSlo(Some(slo)));
            let text = export::text(format, &run, &shared).unwrap_or_else(|| page::saved(&run, slo.as_ref()));
            terminal::print(text.trim_end_matches('\n'))?;
            return Ok(report.conclusion().into());
        }
        // A folder that is only to be read still has a report to show.
        let has_page = self.slo.is_none()
            && store::write_reports(&self.run, &report, &run)
                .inspect_err(|error| terminal::note("warning", &error.problem.to_string()))
                .is_ok();
        terminal::show(&report, &self.run, has_page, self.json)?;
        Ok(report.conclusion().into())
    }
}
