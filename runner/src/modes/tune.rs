//! A tune from end to end: open or resume its folder, sweep its candidates, and write its page.

mod notice;
mod runs;
mod server;
pub mod supervisor;
mod tuner;

use std::path::PathBuf;

use loadline_shared::plan::{ChosenSlo, SHOWN_PORT, Tuning};
use loadline_shared::report::Report;
use loadline_shared::tune::{Allowance, Ending, Tune};
use loadline_view::protocol::TuneChoices;
use loadline_view::words;

pub use self::notice::{TuneNotice, TuneObserver};
use self::runs::Runs;
use self::tuner::Tuner;
use crate::error::Result;
use crate::input::prompt::PromptSources;
use crate::os::clock::{RunClock, since_epoch};
use crate::os::signal::Interrupts;
use crate::session::Caller;
use crate::session::grants::Grants;
use crate::store::{self, Place, TuneFolder, TuneWriter, page};

/// A tune that has ended.
pub struct FinishedTune {
    pub folder: TuneFolder,
    pub tune: Tune,
    /// The error that ended the tune, if one did.
    pub result: Result<()>,
}

/// Blocks until the tune has ended. An error means that no server was started.
pub fn execute(
    tuning: &Tuning,
    place: &Place,
    grants: &Grants,
    interrupts: Interrupts,
    caller: &Caller,
    observer: TuneObserver<'_>,
) -> Result<FinishedTune> {
    let clock = RunClock::start();
    let first = tuning.plan(0, SHOWN_PORT)?;
    PromptSources::load(&first)?;
    let fresh = Tune::new(tuning, since_epoch(), words::workload(&first))?;
    let (writer, tune) = TuneWriter::open(place, &tuning.without_secrets(), fresh)?;
    let folder = TuneFolder(writer.path().into());
    observer(TuneNotice::Began { tune: &tune, folder: writer.path() });
    let mut tuner = Tuner {
        tuning,
        tune,
        writer: &writer,
        runs: Runs::new(grants, caller, folder.clone(), interrupts),
        api_key: grants.api_key.all.as_deref(),
        observer,
        allowance: Allowance::new(&first.limits),
        clock,
    };
    let ending = tuner.race();
    let tune = Tune {
        activity: None,
        time_left: None,
        ending: Some(*ending.as_ref().unwrap_or(&Ending::Error)),
        ..tuner.tune
    };
    let saved = writer.save(&tune);
    Ok(FinishedTune { folder, tune, result: ending.and(saved) })
}

/// `tune`, which is that of `folder`, judged by `slo` if there is one. The runs are read one at a time.
pub fn judged(folder: &TuneFolder, tune: Tune, slo: Option<&ChosenSlo>) -> Result<Tune> {
    let Some(slo) = slo else { return Ok(tune) };
    tune.judged_again(|run| {
        let (plan, summary) = store::read_run(&folder.run(run)?)?;
        slo.check(&plan)?;
        Ok(Report::new(&summary, &slo.applied_to(&plan).objectives()))
    })
}

/// The page of the tune in `folder`, which opens with these `choices`. `write` makes the text that is shown where scripts
/// cannot run.
pub fn saved_page(folder: &TuneFolder, choices: &TuneChoices, write: fn(&Tune) -> String) -> Result<String> {
    let tune = folder.read()?.shareable();
    let shown = choices.priced(judged(folder, tune.clone(), choices.chosen_slo()?.as_ref())?)?;
    // Without its runs, as after one was deleted, the page still has the ranking, but cannot change its objectives.
    let runs: Result<Vec<PathBuf>> = tune.sweeps().map(|sweep| folder.run(&sweep.run)).collect();
    let snapshots = runs.and_then(|runs| page::snapshots(&runs)).unwrap_or_default();
    Ok(match snapshots.is_empty() {
        true => page::tune(&shown, &TuneChoices::default(), &snapshots, &write(&shown)),
        false => page::tune(&tune, choices, &snapshots, &write(&shown)),
    })
}

/// Saves the page of the tune in its own `folder`. `write` is as for [`saved_page`].
pub fn write_page(folder: &TuneFolder, write: fn(&Tune) -> String) -> Result<()> {
    folder.write_page(&saved_page(folder, &TuneChoices::default(), write)?)
}
