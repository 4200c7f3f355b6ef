//! Starts a run from the app. The run has its own thread, and goes on without any viewer.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::http::StatusCode;
use loadline_shared::base::text::Invalid;
use loadline_shared::plan::{self, Engine, Plan, PlanFile};
use loadline_view::protocol::{ApiKey, KEY_VARIABLE, Launch};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use super::{ApiError, ApiResult, App, blocking, files, internal_error, list, lock};
use crate::drive::TickObserver;
use crate::error::Error;
use crate::modes::run::PreparedRun;
use crate::os::env;
use crate::os::signal::Interrupts;
use crate::session::grants::{ByEngine, Grants};
use crate::session::lifecycle::RunOutcome;
use crate::session::{Caller, Notice, Observer};
use crate::sim;
use crate::store::Place;
use crate::terminal::{self, TerminalObserver};

/// How long to wait for the previous run, which may still be writing its report after its page shows it as ended.
const PREVIOUS_RUN_TIMEOUT: Duration = Duration::from_secs(3);

/// Starts and interrupts the app's runs.
pub(super) struct Launcher {
    /// The permit to run. There is only one, because two runs at once would distort each other.
    slot: Arc<Semaphore>,
    latest: Mutex<Option<Latest>>,
    /// The number of cancellations so far. A start that waits for the slot uses it to notice that it was cancelled.
    cancels: AtomicU64,
}

/// The run that the app started last.
struct Latest {
    interrupt: UnboundedSender<()>,
    /// The run's folder, which is `None` while the run is still connecting to its server.
    folder: Option<PathBuf>,
}

impl Default for Launcher {
    fn default() -> Self {
        Self { slot: Arc::new(Semaphore::new(1)), latest: Mutex::default(), cancels: AtomicU64::new(0) }
    }
}

impl Launcher {
    /// Interrupts the latest run. Returns whether it was still going.
    pub fn interrupt(&self) -> bool {
        lock(&self.latest).as_ref().is_some_and(|latest| latest.interrupt.send(()).is_ok())
    }

    /// Cancels a run that is still waiting for its server.
    pub fn cancel_start(&self) {
        self.cancels.fetch_add(1, Ordering::Relaxed);
        if let Some(Latest { interrupt, folder: None }) = &*lock(&self.latest) {
            let _ = interrupt.send(());
        }
    }

    /// Waits for any run to end, and lets no other run start.
    pub async fn close(&self) {
        let _idle = self.slot.acquire().await;
        self.slot.close();
    }

    /// Whether this process will write nothing more to `folder`.
    pub async fn has_done_with(&self, folder: &Path) -> bool {
        let is_latest =
            lock(&self.latest).as_ref().is_some_and(|latest| latest.folder.as_deref() == Some(folder));
        !is_latest || self.take_slot().await.is_some()
    }

    async fn take_slot(&self) -> Option<OwnedSemaphorePermit> {
        tokio::time::timeout(PREVIOUS_RUN_TIMEOUT, self.slot.clone().acquire_owned()).await.ok()?.ok()
    }
}

/// Takes the folder of a run or a tune, once that exists.
pub(super) type Started = UnboundedSender<PathBuf>;

/// The observer of a run that the app started. Notices go to the app's terminal, and viewers follow the folder.
struct AppObserver {
    started: Started,
}

impl Observer for AppObserver {
    fn notify(&self, notice: Notice<'_>) {
        TerminalObserver.notify(notice);
    }

    fn run_started(&self, folder: &Path) -> io::Result<Option<Box<dyn TickObserver>>> {
        let _ = self.started.send(folder.into());
        Ok(None)
    }
}

/// Reads the form's plan, and the key to send. The key from the environment is sent only if the form asks for it.
pub(super) fn read_launch(launch: Launch) -> Result<(Plan, Option<String>), Invalid> {
    let (mut plan, key) = read_file(launch)?;
    plan.drop_unused();
    Ok((plan.resolve()?, key))
}

/// Like [`read_launch`], but leaves the plan unchecked.
pub(super) fn read_file(launch: Launch) -> Result<(PlanFile, Option<String>), Invalid> {
    plan::check_size(launch.plan.len() as u64)?;
    let key = match launch.key {
        ApiKey::None | ApiKey::Typed(_) => launch.key.typed().map(Into::into),
        ApiKey::Environment => Some(env::api_key().ok_or_else(|| {
            Invalid::new(
                format!("{KEY_VARIABLE} is not set where loadline runs"),
                "Type the key, or set that variable and start loadline again",
            )
        })?),
    };
    let mut plan = PlanFile::from_toml(&launch.plan)?;
    plan.remove_inferred();
    Ok((plan, key))
}

fn cancelled() -> ApiError {
    ApiError::new(StatusCode::CONFLICT, "the run was cancelled", "No load was sent")
}

fn busy(what: &str) -> ApiError {
    ApiError::new(
        StatusCode::CONFLICT,
        format!("{what}, and only one run can go at a time"),
        "Wait until it ends, or stop it on the Runs page",
    )
}

/// Returns an error if any run in the results folder is going or waiting for its server, whichever process started it.
pub(super) fn check_idle(app: &App) -> ApiResult<()> {
    // A run stops waiting only after its folder exists. So the waiting starts are checked first, and no run is missed.
    if let Some(found) = app.results.waiting_starts().first() {
        return Err(busy(&format!("another run is waiting for its server ({})", found.start.title)));
    }
    if let Some((name, _)) = app.results.tunes().find(|(_, folder)| folder.is_running()) {
        return Err(busy(&format!("the tune {name} is still going")));
    }
    match app.results.runs().find(list::is_running) {
        Some(run) => Err(busy(&format!("the run {} is still going", run.name))),
        None => Ok(()),
    }
}

/// Cancels the waiting start with this id, whichever process made it.
pub(super) fn cancel_waiting(app: &App, id: &str) -> ApiResult<()> {
    let Some(found) = app.results.waiting_starts().into_iter().find(|found| found.start.id == id) else {
        let remedy = "If it has started, open it on the Runs page and stop it";
        return Err(ApiError::new(StatusCode::NOT_FOUND, "this run has stopped waiting", remedy));
    };
    Ok(found.cancel()?)
}

/// Starts a run, and returns its name once its server has answered.
pub(super) async fn start(app: Arc<App>, mut plan: Plan, api_key: Option<String>) -> ApiResult<String> {
    if app.python.is_none() && plan.engines().iter().any(Engine::is_in_process) {
        let cause =
            "this app is not allowed to load models, which transformers:, vllm: and minivllm: engines do";
        return Err(Invalid::new(
            cause,
            "Restart the app with `loadline ui --python python3`, or copy the command and run it in a terminal",
        )
        .into());
    }
    if plan.distributed {
        let remedy = "Copy the command and run it with srun, or save the plan and give it to `loadline kubernetes`. You can then watch the run here";
        return Err(Invalid::new("the app cannot start a run on many machines", remedy).into());
    }
    let results = app.results.clone();
    let plan = blocking(move || files::check_allowed(&results, &mut plan).map(|()| plan)).await?;
    let place = Place::Under(app.results.0.clone());
    let grants =
        Grants { api_key: ByEngine::for_all(api_key), python: ByEngine::for_all(app.python.clone()) };
    in_background(app, move |interrupts, started| {
        let caller = Caller { observer: Arc::new(AppObserver { started }), start_sim: sim::demo };
        match PreparedRun::listed(plan, place, &grants)?.execute(&grants, interrupts, None, &caller)? {
            RunOutcome::Finished(finished) => finished.saved,
            RunOutcome::InterruptedBeforeLoad => Ok(()),
        }
    })
    .await
}

/// Does the `work` of a run or a tune on its own thread, unless another is going. Returns the name of its folder as soon
/// as the work has sent that.
pub(super) async fn in_background(
    app: Arc<App>,
    work: impl FnOnce(Interrupts, Started) -> Result<(), Error> + Send + 'static,
) -> ApiResult<String> {
    let (checked, cancels) = (app.clone(), app.launcher.cancels.load(Ordering::Relaxed));
    blocking(move || check_idle(&checked)).await?;
    let slot = app.launcher.take_slot().await.ok_or_else(|| busy("another run is starting or ending"))?;
    if app.launcher.cancels.load(Ordering::Relaxed) != cancels {
        return Err(cancelled());
    }
    let (interrupt, interrupts) = Interrupts::channel();
    let (folder_sender, mut folders) = unbounded_channel();
    *lock(&app.launcher.latest) = Some(Latest { interrupt, folder: None });

    let (failed, failure) = oneshot::channel::<Error>();
    let work = move || {
        let _slot = slot;
        let saved = work(interrupts, folder_sender);
        // Once the run has started, no page waits for its error, so the error is printed.
        if let Err(Err(error)) = saved.map_err(|error| failed.send(error)) {
            terminal::error(&error);
        }
    };
    std::thread::Builder::new().name("run".into()).spawn(work).map_err(Error::out_of_resources)?;

    let Some(folder) = folders.recv().await else {
        return Err(failure.await.map_or_else(|_| cancelled(), ApiError::from));
    };
    let name = app.results.name_of(&folder).ok_or_else(internal_error);
    lock(&app.launcher.latest).iter_mut().for_each(|latest| latest.folder = Some(folder.clone()));
    name
}
