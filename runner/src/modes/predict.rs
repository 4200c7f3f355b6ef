//! Reads the runs and the files that a prediction needs.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use loadline_shared::load::workload::Workload;
use loadline_shared::log::workload_info::WorkloadInfo;
use loadline_shared::plan::{ChosenSlo, Plan};
use loadline_shared::report::Report;
use loadline_shared::report::prediction::{CheckedFigure, MeasuredRun, Predictor, Untrusted};
use loadline_view::words;

use crate::error::{Category, Error, Result};
use crate::input::prompt::PromptSources;
use crate::store;

/// The most runs that are fitted together.
const MAX_RUNS: usize = 8;

fn refusal(untrusted: Untrusted) -> Error {
    Error { category: Category::CouldNotMeasure, problem: words::prediction::untrusted(untrusted) }
}

fn measured(folder: &Path) -> Result<MeasuredRun> {
    let (plan, summary) = store::read_run(folder)?;
    MeasuredRun::new(plan, summary)
        .map_err(|untrusted| refusal(untrusted).at(format_args!("cannot predict from {}", folder.display())))
}

/// The model of the server that the `first` run and any `others` measured.
pub fn predictor(first: &Path, others: &[PathBuf]) -> Result<Predictor> {
    if others.len() >= MAX_RUNS {
        return Err(Error::bad_input("there are too many runs", &format!("Give at most {MAX_RUNS}")));
    }
    let first = measured(first)?;
    let others: Vec<MeasuredRun> = others.iter().map(|folder| measured(folder)).collect::<Result<_>>()?;
    Predictor::new(first, &others).map_err(refusal)
}

/// The workload of `plan` and what its files hold, if it names a file that the measured run did not have.
pub fn files_of(predictor: &Predictor, plan: &Plan) -> Result<Option<(Arc<Workload>, WorkloadInfo)>> {
    let sources = predictor.needs_files(plan).then(|| PromptSources::load(plan)).transpose()?;
    Ok(sources.map(|sources| (sources.workload, sources.workload_info)))
}

/// What `predictor` predicts for the run in `folder` under `slo`, beside what that run measured. There are no figures if
/// the run is of another model, or if its files cannot be read any more.
pub fn checked_by(
    predictor: &Predictor,
    folder: &Path,
    slo: Option<&ChosenSlo>,
) -> Result<Vec<CheckedFigure>> {
    let (plan, summary) = store::read_run(folder)?;
    let plan = slo.map_or_else(|| plan.clone(), |slo| slo.applied_to(&plan));
    let is_same_model = plan.target.model == predictor.plan().target.model;
    let Some(Ok(files)) = is_same_model.then(|| files_of(predictor, &plan)) else { return Ok(Vec::new()) };
    let report = Report::new(&summary, &plan.objectives());
    Ok(predictor.check(plan, files.map(|(workload, _)| workload), &report))
}
