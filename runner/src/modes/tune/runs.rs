//! Carries out the runs of a tune, and passes the tune's interrupts on to each.

use std::io;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;

use loadline_shared::base::units::Time;
use loadline_shared::control::conductor::Conductor;
use loadline_shared::log::event::Status;
use loadline_shared::log::record::Record;

use super::supervisor::wait_until;
use crate::drive::TickObserver;
use crate::error::Result;
use crate::modes::run::PreparedRun;
use crate::os::signal::Interrupts;
use crate::session::grants::Grants;
use crate::session::lifecycle::{Finished, RunOutcome};
use crate::session::{Caller, Notice, Observer};
use crate::store::TuneFolder;

/// What all the runs of a tune share.
pub struct Runs<'a> {
    grants: &'a Grants,
    caller: &'a Caller,
    folder: TuneFolder,
    interrupts: Interrupts,
    is_interrupted: bool,
}

impl<'a> Runs<'a> {
    pub fn new(grants: &'a Grants, caller: &'a Caller, folder: TuneFolder, interrupts: Interrupts) -> Self {
        Self { grants, caller, folder, interrupts, is_interrupted: false }
    }

    /// Whether the user has interrupted the tune or one of its runs.
    pub fn is_interrupted(&mut self) -> bool {
        self.is_interrupted |= self.interrupts.has_come() || self.folder.is_asked_to_stop();
        self.is_interrupted
    }

    /// Carries out a run without a word. Returns `None` if it is interrupted, or is ended because `is_futile` holds.
    pub fn quietly(
        &mut self,
        run: PreparedRun,
        is_futile: impl FnMut() -> bool + Send,
    ) -> Result<Option<Box<Finished>>> {
        self.execute(run, Arc::new(Silent), is_futile)
    }

    /// Carries out a sweep. `on_estimate` is called once, with the sweep's expected time. Returns `None` if the sweep is
    /// interrupted.
    pub fn sweep(
        &mut self,
        run: PreparedRun,
        on_estimate: impl FnOnce(Duration) + Send,
    ) -> Result<Option<Box<Finished>>> {
        let (expected, mut on_estimate) = (Arc::new(OnceLock::new()), Some(on_estimate));
        let observer = Estimating { inner: self.caller.observer.clone(), expected: expected.clone() };
        self.execute(run, Arc::new(observer), || {
            if let Some(&expected) = expected.get() {
                on_estimate.take().into_iter().for_each(|on_estimate| on_estimate(expected));
            }
            false
        })
    }

    fn execute(
        &mut self,
        run: PreparedRun,
        observer: Arc<dyn Observer>,
        mut is_futile: impl FnMut() -> bool + Send,
    ) -> Result<Option<Box<Finished>>> {
        let (grants, caller) = (self.grants, Caller { observer, start_sim: self.caller.start_sim });
        let ((interrupt, interrupts), has_ended) = (Interrupts::channel(), AtomicBool::new(false));
        let mut was_futile = false;
        let outcome = thread::scope(|scope| {
            scope.spawn(|| {
                wait_until(Duration::MAX, || {
                    was_futile = is_futile();
                    has_ended.load(Relaxed) || was_futile || self.is_interrupted()
                });
                let _ = interrupt.send(());
            });
            let _ends = SetOnDrop(&has_ended);
            run.execute(grants, interrupts, None, &caller)
        });
        let finished = match outcome? {
            RunOutcome::Finished(finished) => {
                Some(finished).filter(|run| run.report.status != Status::Interrupted)
            }
            RunOutcome::InterruptedBeforeLoad => None,
        };
        self.is_interrupted |= finished.is_none() && !was_futile;
        Ok(finished)
    }
}

/// Sets a flag even after a panic, so that the thread which waits for the flag ends too.
struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

struct Silent;

impl Observer for Silent {
    fn notify(&self, _notice: Notice<'_>) {}

    fn run_started(&self, _folder: &Path) -> io::Result<Option<Box<dyn TickObserver>>> {
        Ok(None)
    }
}

/// Passes everything on to `inner`, and notes the first estimate of the run's whole time.
struct Estimating<T> {
    inner: T,
    expected: Arc<OnceLock<Duration>>,
}

impl Observer for Estimating<Arc<dyn Observer>> {
    fn notify(&self, notice: Notice<'_>) {
        self.inner.notify(notice);
    }

    fn run_started(&self, folder: &Path) -> io::Result<Option<Box<dyn TickObserver>>> {
        Ok(Some(Box::new(Estimating {
            inner: self.inner.run_started(folder)?,
            expected: self.expected.clone(),
        })))
    }
}

impl TickObserver for Estimating<Option<Box<dyn TickObserver>>> {
    fn update(&mut self, now: Time, conductor: &Conductor, ended: &[Record]) {
        if self.expected.get().is_none()
            && let Some(left) = conductor.progress(now).and_then(|progress| progress.time_left)
        {
            let _ = self.expected.set(now + left);
        }
        self.inner.iter_mut().for_each(|inner| inner.update(now, conductor, ended));
    }

    fn set_loading(&mut self, engine: Option<&str>) {
        self.inner.iter_mut().for_each(|inner| inner.set_loading(engine));
    }

    fn finish(self: Box<Self>) {
        self.inner.into_iter().for_each(TickObserver::finish);
    }
}
