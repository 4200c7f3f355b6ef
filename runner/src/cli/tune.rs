//! `loadline tune`.

use std::path::Path;
use std::sync::Arc;

use clap::Args;
use loadline_shared::plan::{ChosenSlo, PlanFile, SHOWN_PORT, Tuning};
use loadline_shared::tune::Ending;
use loadline_view::protocol::TuneChoices;

use super::exit::{Exit, catch_interrupts};
use super::flags::Flags;
use super::serving::Serving;
use crate::error::{Error, Result};
use crate::modes::tune::{self, FinishedTune};
use crate::session::Caller;
use crate::session::grants::Grants;
use crate::store::{self, Place, TuneFolder};
use crate::terminal::tune::{SweepObserver, notify, show, text};
use crate::{sim, terminal};

const EXAMPLES: &str = "\
Examples:
  loadline tune --serve 'loadline sim --port {port} --slots {slots}' --vary slots=4,8,16 --slo ttft=450ms
  loadline tune --serve 'vllm serve MODEL --port {port} --tensor-parallel-size {tp} --max-num-seqs {seqs}' \\
      --vary tp=1,2 --vary seqs=64,128,256 --gpus '{tp}' --slo ttft=450ms,tpot=40ms --out results/tune";

/// Find the best settings of a server: start it with each, sweep it, and rank them by load within the SLO for their cost
///
/// A setting's value can go into --serve, --stop, --url and any flag of a sweep, as in --gpus '{tp}'.
#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
#[command(mut_arg("python", |flag| flag.hide(true)), mut_arg("all-steps", |flag| flag.hide(true)))]
#[command(mut_arg("distributed", |flag| flag.hide(true)), mut_arg("join-timeout", |flag| flag.hide(true)))]
#[command(mut_arg("out", |flag| flag.help("A new or empty folder for the tune, or that of the same tune to resume it [default: a new one under results/]")))]
#[command(mut_arg("json", |flag| flag.help("Print the ranking as JSON, and nothing else on stdout")))]
#[command(mut_arg("dry-run", |flag| flag.help("Print each candidate and its command, without starting anything")))]
#[command(mut_arg("wait", |flag| flag.help("Wait this long for each server to start [default: 30m]")))]
#[command(mut_arg("max-time", |flag| flag.help("End the whole tune within this time. Each sweep gets an equal part of what is left")))]
#[command(mut_arg("steps", |flag| flag.help("The number of evenly spaced loads in each sweep [default: up to 3]")))]
pub struct Tune {
    #[command(flatten)]
    serving: Serving,
    /// A setting and the values to try, such as seqs=64,128,256. Every combination is a candidate; may be repeated
    #[arg(long, value_name = "NAME=VALUES", help_heading = "Tuning")]
    vary: Vec<String>,
    /// One candidate that is not part of a grid, such as tp=2,price=6. Each is combined with --vary; may be repeated
    #[arg(long, value_name = "NAME=VALUE,...", help_heading = "Tuning")]
    candidate: Vec<String>,
    /// Run the serve and stop commands of --plan. Without this, a plan never starts a program
    #[arg(long, help_heading = "Tuning", requires = "plan")]
    allow_plan_commands: bool,
    #[command(flatten, next_help_heading = None)]
    flags: Flags,
}

impl Tune {
    pub fn execute(mut self) -> Result<Exit> {
        self.flags.typed.refuse_if(true, &["python", "all-steps"], "in a tune")?;
        let varying = self.flags.settings.take_varying();
        let mut file = self.flags.plan_file(|file| self.prepare(file))?;
        file.tune.flags.retain(|name, _| !self.flags.typed.has(name));
        file.tune.flags.extend(varying);
        store::anchor(&mut file, Path::new(""));
        let first = self.flags.checked(Tuning::new(file.clone(), Vec::new())?.plan_file(0, SHOWN_PORT)?)?;
        let api_key = self.flags.api_keys(&first)?;
        let tuning = Tuning::new(file, api_key.values().cloned().collect())?;
        if self.flags.dry_run {
            let line = |index| {
                let command = tuning.shown_command(index).map(|command| format!("\n{command}"));
                format!("# {}{}", tuning.shown_settings(index), command.unwrap_or_default())
            };
            let lines: Vec<String> = (0..tuning.candidates.len()).map(line).collect();
            return terminal::print(&lines.join("\n")).map(|()| Exit::Done);
        }
        let (place, grants) = (Place::new(self.flags.out), Grants { api_key, ..Grants::default() });
        let caller = Caller { observer: Arc::new(SweepObserver::default()), start_sim: sim::demo };
        let FinishedTune { folder, tune, result } =
            tune::execute(&tuning, &place, &grants, catch_interrupts()?, &caller, &notify)?;
        let page = tune::write_page(&folder, text);
        show(&tune, &folder, page.is_ok(), self.flags.json)?;
        result.and(page)?;
        Ok(if tune.ending == Some(Ending::Interrupted) {
            Exit::Interrupted
        } else {
            tune.conclusion().into()
        })
    }

    /// Lays the flags of a tune over the `file` of `--plan`.
    fn prepare(&self, file: &mut PlanFile) -> Result<()> {
        let Serving { serve, stop, .. } = &self.serving;
        let runs_plan_command = [(&file.tune.serve, serve), (&file.tune.stop, stop)]
            .iter()
            .any(|(in_plan, typed)| in_plan.is_some() && typed.is_none());
        if runs_plan_command && !self.allow_plan_commands && !self.flags.dry_run {
            return Err(Error::bad_input(
                "the plan has a command, and a plan never starts a program by itself",
                "Read its [tune] table, and add --allow-plan-commands if you trust it. Or give --serve and --stop yourself",
            ));
        }
        file.tune = self.serving.over(std::mem::take(&mut file.tune));
        file.tune.set_candidates(&self.vary, &self.candidate)?;
        file.make_sweep();
        // Each candidate is another server than the one that the plan may have been saved from.
        file.remove_learnt();
        Ok(())
    }
}

/// What `loadline report` does for the folder of a tune.
pub fn report(folder: &TuneFolder, slo: Option<ChosenSlo>, as_json: bool, as_page: bool) -> Result<Exit> {
    let tune = tune::judged(folder, folder.read()?, slo.as_ref())?;
    if as_page {
        let choices =
            TuneChoices { slo: slo.map(|slo| slo.to_string()).unwrap_or_default(), ..TuneChoices::default() };
        terminal::print(tune::saved_page(folder, &choices, text)?.trim_end())?;
    } else {
        // A read-only folder only gives a warning, because the ranking can still be printed.
        let warn = |error: &Error| terminal::warn(&error.problem.to_string());
        show(
            &tune,
            folder,
            slo.is_none() && tune::write_page(folder, text).inspect_err(warn).is_ok(),
            as_json,
        )?;
    }
    Ok(tune.conclusion().into())
}
