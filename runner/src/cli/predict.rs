//! `loadline predict`: answers a question about other traffic from the model that a sweep fitted.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use clap::Args;
use loadline_shared::base::text::Invalid;
use loadline_shared::base::units::Factor;
use loadline_shared::plan::settings::setting;
use loadline_shared::plan::{Balancer, ClassWeights, Limits, LoadPlan, Plan, Replicas, WhatIf};
use loadline_shared::report::prediction::Question;
use loadline_view::edit::Check;
use loadline_view::json;

use super::exit::Exit;
use super::flags::QuestionFlags;
use super::typed::Typed;
use crate::error::{Error, Result};
use crate::input::source;
use crate::modes::predict;
use crate::terminal;

const EXAMPLES: &str = "\
Examples:
  loadline predict results/RUN --input-scale 2 --arrival gamma:0.5
  loadline predict results/RUN --demand 300 --spare 1 --cost-per-hour 12 --price input=0.5,output=1.5
  loadline predict results/RUN --replicas 4 --pattern 20:10s,200:5s,20:30s
  loadline predict results/RUN --trace day.csv --trace-scale 100";

const LOADS: [&str; 4] = ["rate", "concurrency", "pattern", "trace"];
const SIZING: [&str; 6] = ["gpus", "cost-per-hour", "demand", "hourly-demand", "spare", "price"];

/// Predict what a swept server would do with other traffic, or as several replicas
///
/// No requests are sent. The answer comes from the model that the sweep fitted, and whatever a flag does not change stays
/// as it was measured. The exit status is 0 whatever the answer is, and 1 if a run has no model to trust.
#[derive(Debug, Args)]
#[command(after_help = EXAMPLES, allow_negative_numbers = true)]
pub struct Predict {
    #[command(flatten)]
    typed: Typed,
    /// The folder of a sweep
    run: PathBuf,
    /// More sweeps of the same server, to fit together with the first
    #[arg(value_name = "OTHER_RUN")]
    others: Vec<PathBuf>,
    /// Make every prompt this many times as long
    #[arg(long, value_name = "FACTOR", conflicts_with = "trace", help_heading = "What if")]
    input_scale: Option<Factor>,
    /// Make every reply this many times as long
    #[arg(long, value_name = "FACTOR", conflicts_with = "trace", help_heading = "What if")]
    output_scale: Option<Factor>,
    /// Give traffic classes other weights, such as chat=3,documents=1
    #[arg(long, value_name = "WEIGHTS", help_heading = "What if")]
    mix: Option<ClassWeights>,
    /// The number of copies of the measured server that share the traffic [default: 1]
    #[arg(long, value_name = "N", help_heading = "What if")]
    replicas: Option<Replicas>,
    /// How requests are spread over replicas: round-robin or least-loaded [default: round-robin]
    #[arg(long, value_name = "KIND", help_heading = "What if")]
    balancer: Option<Balancer>,
    /// Give --trace this many times its requests, in the same time
    #[arg(long, value_name = "FACTOR", requires = "trace", help_heading = "What if")]
    trace_scale: Option<Factor>,
    #[command(flatten)]
    flags: QuestionFlags,
    /// A table with a row for each hour, and the columns hour and rps. Adds the replicas for each hour
    #[arg(long, value_name = "FILE", conflicts_with_all = ["demand", "trace"], help_heading = "Sizing")]
    hourly_demand: Option<String>,
    /// Print the prediction as JSON, and nothing else on stdout
    #[arg(long, help_heading = "Output")]
    json: bool,
    /// Write the plan that checks the prediction on the real server to this new file
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    save_plan: Option<PathBuf>,
}

impl Predict {
    pub fn execute(self) -> Result<Exit> {
        let predictor = predict::predictor(&self.run, &self.others)?;
        let Self { input_scale, output_scale, replicas, balancer, .. } = self;
        let what_if =
            WhatIf { input_scale, output_scale, mix: self.mix.clone(), arrival: None, replicas, balancer };
        let question = predictor.question(self.plan(predictor.plan())?, &what_if)?;
        let (workload, files) = predict::files_of(&predictor, &question.plan)?.unzip();
        files.iter().flat_map(|info| &info.warnings).for_each(|warning| terminal::warn(&warning.message));
        let question = Question {
            workload,
            trace_scale: self.trace_scale.map_or(1.0, Factor::get),
            hours: self.hourly_demand.as_deref().map(source::read_demand).transpose()?.unwrap_or_default(),
            ..question
        };
        let prediction = predictor.predict(&question)?;
        let plan_file = self.save_plan.as_ref().map(|path| path.display().to_string());
        let check =
            Check::new(&question, predictor.plan(), &self.run.display().to_string(), plan_file.as_deref());
        if let Some(path) = &self.save_plan {
            save(&check.plan, path)?;
        }
        terminal::print(&match self.json {
            true => json::prediction(&prediction, &check),
            false => terminal::prediction(&prediction, &question.plan, &check, plan_file.is_some()),
        })?;
        Ok(Exit::Done)
    }

    /// The `measured` plan with the flags laid over it. It has no limits, since nothing is sent.
    fn plan(&self, measured: &Plan) -> Result<Plan> {
        let (typed, mut file) = (&self.typed, measured.to_file());
        typed.refuse_if(true, &["salt", "extra-body"], "on a prediction")?;
        typed.refuse_if(typed.has("trace"), &["demand"], "with --trace, which gives the demand")?;
        file.remove_inferred();
        file.limits = Limits::default();
        if LOADS.into_iter().any(|flag| typed.has(flag)) {
            file.load = LoadPlan { arrival: file.load.arrival, ..LoadPlan::default() };
        }
        self.flags.apply(&mut file)?;
        // A plan has costs only in a sweep, but any prediction can be sized.
        let (cost, unused) = (file.cost, file.drop_unused());
        if let Some(unused) =
            unused.iter().find(|unused| typed.has(unused.flag) && !setting(unused.flag).group.is_of_cost())
        {
            return Err(unused.refusal().into());
        }
        let mut plan = file.resolve()?;
        plan.files_mut().for_each(|path| {
            *path = std::path::absolute(&*path).map_or(path.clone(), |whole| whole.display().to_string())
        });
        let why = "without --slo, because sizing needs the highest load that meets the objectives";
        typed.refuse_if(plan.objectives().is_empty(), &SIZING, why)?;
        Ok(Plan { cost, ..plan })
    }
}

fn save(plan: &Plan, path: &Path) -> Result<()> {
    let text = plan.without_secrets().0.to_toml()?;
    File::create_new(path).and_then(|mut file| file.write_all(text.as_bytes())).map_err(|error| {
        Error::from(
            Invalid::new(
                format!("cannot write the plan: {error}"),
                "Name a new file in a folder that exists",
            )
            .at(path.display()),
        )
    })
}
