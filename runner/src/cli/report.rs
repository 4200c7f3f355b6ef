//! `loadline report`: rebuilds, judges or exports a saved run.

use std::path::PathBuf;

use clap::Args;
use loadline_shared::base::text::Invalid;
use loadline_shared::base::units::Margin;
use loadline_shared::plan::budget::Ceilings;
use loadline_shared::plan::{ChosenCeilings, PerClass, Plan};
use loadline_shared::report;
use loadline_shared::report::snapshot::Snapshot;
use loadline_shared::summary::Summary;
use loadline_view::export::{self, Format};
use loadline_view::words;

use super::exit::Exit;
use super::flags::{Objectives, Sizing};
use super::tune;
use super::typed::{ALL_STEPS_HELP, Typed};
use crate::error::{Error, Result};
use crate::store::{self, TuneFolder, page};
use crate::terminal::{self, Layout};

const EXAMPLES: &str = "\
Examples:
  loadline report results/RUN --slo ttft=1s
  loadline report results/RUN --demand 300 --gpus 4 --cost-per-hour 12 --export html > sizing.html
  loadline report results/RUN --export junit > junit.xml
  loadline report results/RUN --export parquet > requests.parquet";

/// Show a saved run again, check it against other objectives, size a deployment from it, or export it
///
/// No requests are sent. With --slo, --budget or the sizing flags, the files in the run's folder are not changed; use
/// --export html to save the new result.
#[derive(Debug, Args)]
#[command(after_help = EXAMPLES, allow_negative_numbers = true)]
pub struct Report {
    #[command(flatten)]
    typed: Typed,
    /// The folder of a run, or of a tune
    run: PathBuf,
    #[command(flatten)]
    objectives: Objectives,
    #[arg(long, help = ALL_STEPS_HELP)]
    all_steps: bool,
    /// Print all the detail tables of one step, such as 2 or 'Refine 1'
    #[arg(long, value_name = "STEP")]
    step: Option<String>,
    /// Set each stage's ceiling to its time in --step plus this margin, such as 20%
    #[arg(long, value_name = "PERCENT", requires = "step", conflicts_with = "budget")]
    budget_margin: Option<Margin>,
    /// Print the report as JSON, and nothing else on stdout
    #[arg(long)]
    json: bool,
    /// Print the report as html, csv, markdown, junit, vllm or parquet. Parquet has a row for each request. The vllm format holds one step; choose it with --step
    #[arg(long, value_name = "FORMAT", conflicts_with = "json")]
    export: Option<Format>,
    #[command(flatten)]
    sizing: Sizing,
}

/// The flags that only sizing uses. `--price` also gives the cost of any run.
const SIZING: [&str; 4] = ["gpus", "cost-per-hour", "demand", "spare"];
const BUDGETS: [&str; 3] = ["budget", "budget-note", "budget-margin"];

impl Report {
    /// Refuses flags that would have no effect. `saved` is the plan that the run saved.
    fn refuse_unused_flags(&self, saved: &Plan) -> Result<(), Invalid> {
        let (typed, has_slo) = (&self.typed, !self.objectives.over(saved)?.objectives().is_empty());
        typed.refuse_if(!saved.is_sweep(), &SIZING, "outside a sweep")?;
        typed.refuse_if(
            !has_slo,
            &SIZING,
            "without --slo, because sizing needs the highest load that meets the objectives",
        )?;
        typed.refuse_if(saved.is_batch(), &BUDGETS, "in a batch")?;
        typed.refuse_unused_all_steps(saved, self.json || self.export.is_some())?;
        let has_only_steps = matches!(self.export, Some(Format::Csv | Format::Vllm | Format::Parquet));
        typed.refuse_if(has_only_steps, &SIZING, "in this export, which has no sizing")?;
        typed.refuse_if(
            matches!(self.export, Some(Format::Vllm | Format::Parquet)),
            &["price"],
            "in this export, which has no costs",
        )?;
        typed.refuse_if(has_only_steps, &BUDGETS, "in this export, which has no worksheets")?;
        let shows_a_step = !self.json && self.export.is_none_or(|format| format == Format::Vllm);
        let why = "in this format, which covers the whole run";
        typed.refuse_if(!shows_a_step && self.budget_margin.is_none(), &["step"], why)
    }

    pub fn execute(self) -> Result<Exit> {
        if let Some(folder) = TuneFolder::at(&self.run) {
            let for_a_run = [&SIZING[..], &BUDGETS, &["price", "step", "all-steps"]].concat();
            self.typed.refuse_if(true, &for_a_run, "on a tune; name the folder of one of its runs")?;
            let why = "on a tune, except as html";
            self.typed.refuse_if(self.export != Some(Format::Html), &["export"], why)?;
            return tune::report(&folder, self.objectives.slo(), self.json, self.export.is_some());
        }
        let (saved, mut summary) = store::read_run(&self.run)?;
        if saved.is_batch() && self.objectives.slo().is_some() {
            return Err(Error::bad_input(
                "a batch has no verdicts, because it measures only throughput",
                "Leave out --slo, or test the objectives with `loadline run` or `loadline sweep`",
            ));
        }
        self.refuse_unused_flags(&saved)?;
        let step = self.step.as_deref().map(|name| summary.step_named(name)).transpose()?;
        let mut plan = self.sizing.over(&self.objectives.over(&saved)?)?;
        if let Some((step, margin)) = step.zip(self.budget_margin) {
            take_ceilings(&mut plan, &summary, step, margin)?;
        }
        (summary.setup.cost, summary.setup.budgets) = (plan.cost, plan.budgets());
        let slo = self.objectives.slo();
        if let Some(format) = self.export {
            // An export is shared with others, so its report is made from the snapshot, which keeps the run's own SLO.
            plan.classes.iter_mut().zip(saved.classes).for_each(|(class, saved)| class.slo = saved.slo);
            let run = Snapshot::new(plan, summary);
            let report = run.report_under(slo.as_ref());
            if format == Format::Parquet {
                store::write_parquet(&self.run, &run.summary, terminal::binary_output("requests.parquet")?)?;
                return Ok(report.conclusion().into());
            }
            let page = || page::saved(&run, slo.as_ref(), "", &report);
            if format == Format::Vllm && step.is_none() {
                say_which_step(&report)?;
            }
            let text = export::text(format, &run, &report, step).unwrap_or_else(page);
            terminal::print(text.trim_end_matches('\n'))?;
            return Ok(report.conclusion().into());
        }
        let report = report::Report::new(&summary, &plan.objectives());
        // A read-only folder only gives a warning, because the report can still be printed.
        let has_page = slo.is_none()
            && plan == saved
            && store::write_reports(&self.run, &report, &Snapshot::new(plan, summary))
                .inspect_err(|error| terminal::warn(&error.problem.to_string()))
                .is_ok();
        terminal::show(
            &report,
            &self.run,
            has_page,
            Layout { as_json: self.json, all_steps: self.all_steps, step },
        )?;
        Ok(report.conclusion().into())
    }
}

/// Says which step vLLM's file will hold, when the user has named none. A batch has no such default, so it is refused.
fn say_which_step(report: &report::Report) -> Result<()> {
    if report.is_batch() {
        let remedy = format!(
            "Use --export csv, or name one batch, as in --step '{}'",
            report.steps.last().map_or("", |step| &step.name)
        );
        return Err(Error::bad_input(
            "vLLM’s file holds one load of one server, and this run is a batch",
            &remedy,
        ));
    }
    if let (Some(chosen), 2..) = (export::vllm::chosen_step(report), report.steps.len()) {
        let (name, load) = (&report.steps[chosen].name, words::load(&report.steps[chosen]));
        terminal::note(&format!(
            "vLLM’s file holds one load. This is {name}, at {load}; choose another with --step."
        ));
    }
    Ok(())
}

/// Sets ceilings from a step's stage times for each class that has a TTFT objective, and prints them.
fn take_ceilings(plan: &mut Plan, summary: &Summary, step: usize, margin: Margin) -> Result<(), Invalid> {
    let report = report::Report::new(summary, &plan.objectives());
    let suits_none = !plan.classes.iter().any(Ceilings::suits);
    for class in plan.classes.iter_mut().filter(|class| suits_none || Ceilings::suits(class)) {
        class.budget.set_ceilings(report.steps[step].classes[&class.name].ceilings_with(margin)?);
    }
    plan.check_budgets().map_err(|invalid| {
        Invalid::new(
            invalid.cause,
            "Choose a --step with a lower load, a smaller margin, or a higher TTFT limit",
        )
    })?;
    terminal::note(&format!("To keep these ceilings, give --budget '{}'", ChosenCeilings::of(plan)));
    Ok(())
}
