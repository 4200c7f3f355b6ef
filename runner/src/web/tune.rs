//! Lists the tunes of the results folder, and starts one with the command that the app was started with.

use std::sync::Arc;

use loadline_shared::base::format::{self, count};
use loadline_shared::base::text::Invalid;
use loadline_shared::log::event::Status;
use loadline_shared::plan::tune::{CommandTemplate, TunePlan, is_reserved, placeholders};
use loadline_shared::plan::{PlanFile, SHOWN_PORT, Tuning};
use loadline_shared::tune::Ending;
use loadline_view::protocol::{Entry, State, TuneChoices, TuneCommand, TuneLaunch, TuneStatus};
use loadline_view::words;

use super::launch::{self, Started};
use super::{ApiResult, App, blocking, files};
use crate::modes::tune::{self, FinishedTune, TuneNotice};
use crate::session::Caller;
use crate::session::grants::{ByEngine, Grants};
use crate::sim;
use crate::store::{Place, Results, TuneFolder};
use crate::terminal::tune::{SweepObserver, notify, text};

/// An entry for each tune, newest first.
pub(super) fn entries(results: &Results) -> Vec<Entry> {
    let mut entries: Vec<Entry> = results.tunes().map(|(name, folder)| entry(name, &folder)).collect();
    entries.sort_by(|a, b| (b.since_epoch, &b.name).cmp(&(a.since_epoch, &a.name)));
    entries
}

fn entry(name: String, folder: &TuneFolder) -> Entry {
    let is_running = folder.is_running();
    let tune = match folder.read() {
        Ok(tune) => tune.shareable(),
        Err(error) => return Entry::unreadable(name, error.problem),
    };
    let status = match tune.ending {
        Some(Ending::Done | Ending::Limit) => Status::Complete,
        Some(Ending::Error) => Status::Failed,
        Some(Ending::Interrupted) | None => Status::Interrupted,
    };
    Entry {
        name,
        title: words::tune::title(&tune),
        workload: format!(
            "{}: {}",
            count(tune.candidates.len() as u64, "candidate"),
            tune.workload.join("; ")
        ),
        when: format::minute(&format::date(tune.since_epoch)),
        since_epoch: tune.since_epoch,
        labels: Vec::new(),
        state: if is_running {
            State::Running
        } else {
            State::Over(status, words::tune::headline(&tune, &tune.ranking()))
        },
    }
}

/// The tune in `folder`, judged by the objectives of `choices` if it has any.
pub(super) fn status(folder: &TuneFolder, choices: &TuneChoices) -> ApiResult<TuneStatus> {
    // A tune is saved for the last time before it stops running, so this order never shows a finished one as killed.
    let is_running = folder.is_running();
    let tune = tune::judged(folder, folder.read()?.shareable(), choices.chosen_slo()?.as_ref())?;
    Ok(TuneStatus { tune, is_running })
}

pub(super) fn saved_page(folder: &TuneFolder, choices: &TuneChoices) -> ApiResult<String> {
    Ok(tune::saved_page(folder, choices, text)?)
}

fn serving(app: &App) -> Result<TunePlan, Invalid> {
    app.serving.clone().ok_or_else(|| {
        let remedy =
            "Restart the app with `loadline ui --serve COMMAND`, or run `loadline tune` in a terminal";
        Invalid::new("this app was given no command that starts a server", remedy)
    })
}

/// The command that the app tunes with, and the settings that it needs.
pub(super) fn command(app: &App) -> ApiResult<TuneCommand> {
    let TunePlan { serve, stop, url, .. } = serving(app)?;
    let mut settings: Vec<String> = Vec::new();
    for name in serve.iter().chain(&stop).chain(&url).flat_map(|text| placeholders(text)) {
        settings
            .extend((!is_reserved(name) && !settings.iter().any(|known| known == name)).then(|| name.into()));
    }
    Ok(TuneCommand {
        serve: serve.unwrap_or_default().parse::<CommandTemplate>()?.without_secrets(),
        settings,
    })
}

/// The tune that the form asks for, and the key to send. Its commands and its URL are the app's, whatever the plan has.
fn read_launch(app: &App, launch: TuneLaunch) -> ApiResult<(Tuning, Option<String>)> {
    let TunePlan { serve, stop, url, .. } = serving(app)?;
    let (mut file, key) = launch::read_file(launch.sweep)?;
    // The form writes a sweep's default number of steps, but the tune chooses fewer for each of its sweeps.
    (file.target.url, file.load.steps) = (None, None);
    let file = PlanFile { tune: TunePlan { serve, stop, url, ..launch.tune.plan()? }, ..file };
    let tuning = Tuning::new(file, key.iter().cloned().collect())?;
    files::check_allowed(&app.results, &mut tuning.plan(0, SHOWN_PORT)?)?;
    Ok((tuning, key))
}

/// Starts a tune, and returns its name once it has a folder.
pub(super) async fn start(app: Arc<App>, launch: TuneLaunch) -> ApiResult<String> {
    let reader = app.clone();
    let (tuning, key) = blocking(move || read_launch(&reader, launch)).await?;
    let place = Place::Under(app.results.0.clone());
    launch::in_background(app, move |interrupts, started: Started| {
        let grants = Grants { api_key: ByEngine::for_all(key), ..Grants::default() };
        let caller = Caller { observer: Arc::new(SweepObserver::default()), start_sim: sim::demo };
        let observer = |notice: TuneNotice<'_>| {
            if let TuneNotice::Began { folder, .. } = notice {
                let _ = started.send(folder.into());
            }
            notify(notice);
        };
        let FinishedTune { folder, result, .. } =
            tune::execute(&tuning, &place, &grants, interrupts, &caller, &observer)?;
        result.and(tune::write_page(&folder, text))
    })
    .await
}
