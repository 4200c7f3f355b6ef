//! Reads the runs of a comparison, one at a time to bound the memory.

use std::cell::LazyCell;
use std::cmp::Reverse;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

use loadline_shared::base::text::Invalid;
use loadline_shared::plan::{ChosenSlo, no_effect};
use loadline_shared::report::compare::{Costs, Exclusion, Lineup, MAX_HISTORY, Profile, check_counts};
use loadline_shared::report::snapshot::Snapshot;
use loadline_view::words;

use super::predict;
use crate::error::{Error, Result};
use crate::store::{self, Results, RunReader, page};

/// The limit on how many runs of a history are searched for the same workload.
const MAX_RUNS_SEARCHED: usize = 200;

/// The runs that a history leaves out, by name.
type LeftOut = Vec<(String, Exclusion)>;

/// What the runs are compared with.
pub enum Base {
    /// Runs that the user chose.
    Runs(Vec<PathBuf>),
    /// A folder of earlier runs, of which those with the same workload are used.
    History(PathBuf),
}

impl Base {
    /// A run if `path` is a run's folder, and a history if it is any other folder.
    pub fn at(path: PathBuf) -> Self {
        if path.is_dir() && !store::is_run(&path) { Self::History(path) } else { Self::Runs(vec![path]) }
    }
}

/// The runs of a comparison, and the folders that they were read from.
pub struct Compared {
    pub lineup: Lineup,
    /// The folder of each run, in the order of [`Lineup::all`].
    folders: Vec<PathBuf>,
}

impl Compared {
    /// The packed snapshot of each run, by which a saved page judges the runs under other objectives. There are none
    /// if the runs are batches, or if together they are too large for a page.
    pub fn snapshots(&self) -> Result<Vec<String>> {
        if self.lineup.all().all(Profile::is_batch) { Ok(Vec::new()) } else { page::snapshots(&self.folders) }
    }
}

/// Reads `runs` and `base`. Without `slo`, every run is judged by the objectives of the first run that has any, looking
/// at a chosen base first. The runs of a chosen base keep their order.
pub fn read(base: Base, runs: &[PathBuf], slo: Option<ChosenSlo>) -> Result<Compared> {
    let named = match &base {
        Base::Runs(paths) => &paths[..],
        Base::History(_) => &[],
    };
    if let Some(file) = named.iter().chain(runs).find(|path| path.is_file()) {
        let remedy = "Name a run’s folder. `loadline import` makes one of another tool’s result";
        return Err(Error::bad_input(format!("{} is a file", file.display()), remedy));
    }
    let (earlier, is_chosen) = match base {
        Base::Runs(paths) => (paths, true),
        Base::History(folder) => (newest_first(&folder, runs)?, false),
    };
    check_counts(if is_chosen { earlier.len() } else { 1 }, runs.len())?;
    let all: Vec<&PathBuf> = runs.iter().chain(&earlier).collect();
    // A history's newest run may have another workload, so a history never supplies the objectives.
    let by_priority = earlier.iter().filter(|_| is_chosen).chain(runs);
    let mut plans = by_priority.filter_map(|path| Some(RunReader::open(path).ok()?.plan));
    let is_slo_given = slo.is_some();
    if let Some(slo) = &slo {
        slo.check(&RunReader::open(&runs[0])?.plan)?;
    }
    let slo =
        slo.or_else(|| plans.find(|plan| !plan.objectives().is_empty()).map(|plan| ChosenSlo::of(&plan)));
    let names = names(&all);
    let mut profiles = all.iter().zip(names.clone()).map(|(path, name)| {
        let (plan, summary) = store::read_run(path)?;
        Ok(words::compare::profile(name, &Snapshot::new(plan, summary), slo.as_ref()))
    });
    let runs: Vec<Profile> = profiles.by_ref().take(runs.len()).collect::<Result<_>>()?;
    let (base, left_out) = if is_chosen {
        (profiles.collect::<Result<_>>()?, Vec::new())
    } else {
        history(profiles.zip(&names[runs.len()..]), &runs[0])?
    };
    let mut lineup = Lineup { base, runs, left_out };
    if is_slo_given && lineup.all().all(Profile::is_batch) {
        return Err(no_effect("slo", "on batches, which have no verdicts").into());
    }
    let folder_of: HashMap<&String, &PathBuf> = names.iter().zip(all).collect();
    let folders: Vec<PathBuf> = lineup.all().map(|profile| folder_of[&profile.member.name].clone()).collect();
    add_predictions(&mut lineup, &folders, slo.as_ref())?;
    Ok(Compared { lineup, folders })
}

/// If the base is one sweep with a model, gives each run of another workload what that model predicts for it.
fn add_predictions(lineup: &mut Lineup, folders: &[PathBuf], slo: Option<&ChosenSlo>) -> Result<()> {
    let [base] = &lineup.base[..] else { return Ok(()) };
    let predictor =
        LazyCell::new(|| base.is_sweep().then(|| predict::predictor(&folders[0], &[]).ok()).flatten());
    for (run, folder) in lineup.runs.iter_mut().zip(&folders[1..]) {
        if run.workload_difference(base).is_some()
            && let Some(predictor) = &*predictor
        {
            run.member.predicted = predict::checked_by(predictor, folder, slo)?;
        }
    }
    Ok(())
}

/// Refuses sizing flags if no run of `lineup` can be sized.
pub fn refuse_unused_costs(lineup: &Lineup, costs: &Costs) -> Result<(), Invalid> {
    let sizing = [
        ("demand", costs.demand.is_some()),
        ("gpus", !costs.gpus.is_empty()),
        ("cost-per-hour", !costs.cost_per_hour.is_empty()),
    ];
    let can_size = lineup.all().any(|profile| profile.is_sweep() && !profile.member.slo.is_empty());
    match sizing.into_iter().find(|&(_, is_given)| is_given && !can_size) {
        Some((flag, _)) => Err(no_effect(flag, "unless the runs are sweeps with objectives")),
        None => Ok(()),
    }
}

/// The runs in `folder` that began before all of `runs`, newest first.
fn newest_first(folder: &Path, runs: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let began = |path: &Path| RunReader::with_events(path).map(|run| run.summary.setup.since_epoch);
    let starts = runs.iter().map(|run| began(run)).collect::<Result<Vec<_>>>()?;
    let mut earlier_runs: Vec<_> = Results(folder.into())
        .runs()
        .map(|run| (began(&run.path).unwrap_or_default(), run.path))
        .filter(|(began, _)| starts.iter().all(|start| began < start))
        .collect();
    earlier_runs.sort_by_key(|(began, _)| Reverse(*began));
    if earlier_runs.is_empty() {
        let remedy = "Name a run’s folder, or a folder of runs that began before the ones to compare";
        return Err(Error::bad_input(format!("{} holds no earlier run", folder.display()), remedy));
    }
    Ok(earlier_runs.into_iter().take(MAX_RUNS_SEARCHED).map(|(_, path)| path).collect())
}

/// The latest complete runs with the same workload as `like`. If there is none, the latest run of any kind is
/// returned, so that the comparison can show what differs.
fn history<'a>(
    newest_first: impl Iterator<Item = (Result<Profile>, &'a String)>,
    like: &Profile,
) -> Result<(Vec<Profile>, LeftOut)> {
    let (mut kept, mut others) = (Vec::new(), Vec::new());
    for (profile, name) in newest_first {
        let reason = match &profile {
            Err(_) => Some(Exclusion::Unreadable),
            Ok(Profile { fault: Some(fault), .. }) => Some(Exclusion::Fault(*fault)),
            Ok(profile) => profile.workload_difference(like).map(Exclusion::OtherWorkload),
        };
        match reason {
            Some(reason) => others.push((profile, (name.clone(), reason))),
            None => kept.push(profile?),
        }
        if kept.len() == MAX_HISTORY {
            break;
        }
    }
    if kept.is_empty() {
        kept.push(others.remove(others.iter().position(|(profile, _)| profile.is_ok()).unwrap_or(0)).0?);
    }
    Ok((kept, others.into_iter().map(|(_, exclusion)| exclusion).collect()))
}

/// A short name for each run. A page may be shared, so a name has only as much of the path as it needs to be unique.
fn names(paths: &[&PathBuf]) -> Vec<String> {
    let whole: Vec<PathBuf> =
        paths.iter().map(|path| path.canonicalize().unwrap_or(path.to_path_buf())).collect();
    let tail = |path: &PathBuf, parts: usize| {
        let all: Vec<_> = path.iter().map(|part| part.to_string_lossy()).collect();
        all[all.len().saturating_sub(parts)..].join("/")
    };
    let name = |(index, path): (usize, &PathBuf)| {
        let is_unique = |&parts: &usize| {
            whole.iter().filter(|other| tail(other, parts) == tail(path, parts)).count() == 1
        };
        (1..=2)
            .find(is_unique)
            .map_or_else(|| format!("{} ({})", tail(path, 1), index + 1), |parts| tail(path, parts))
    };
    whole.iter().enumerate().map(name).collect()
}
