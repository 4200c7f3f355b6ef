//! The folder of a tune. It holds the plan, the progress, the page, and a run folder and a server's log for each sweep.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use loadline_shared::plan::tune::Settings;
use loadline_shared::plan::{Limits, PlanFile, check_format};
use loadline_shared::tune::Tune;

use super::write::{Place, new_folder, replace, unwritable};
use super::{PAGE, PLAN, STOP, TUNE, create_stop_file, read_plan};
use crate::error::{Error, Result};

/// The process that runs a tune holds a lock on this file, which the system releases however that process ends.
const LOCK: &str = ".lock";
/// A viewer holds the lock for an instant, so taking it is tried more than once.
const LOCK_TRIES: usize = 10;
const LOCK_RETRY: Duration = Duration::from_millis(20);
const MAX_TUNE_BYTES: u64 = 64 << 20;
/// The most characters of a candidate's settings in the name of a folder.
const MAX_NAME_CHARS: usize = 60;

/// The path of a tune's folder, which any process may be writing.
#[derive(Debug, Clone)]
pub struct TuneFolder(pub PathBuf);

impl TuneFolder {
    /// The folder at `path`, if it is a tune's.
    pub fn at(path: &Path) -> Option<Self> {
        path.join(TUNE).symlink_metadata().is_ok_and(|file| file.is_file()).then(|| Self(path.into()))
    }

    pub fn read(&self) -> Result<Tune> {
        let path = self.0.join(TUNE);
        let damaged = |cause: String| {
            Error::bad_input(cause, "The file is damaged; restore it, or tune into another folder")
        };
        let read = || {
            let text =
                File::open(&path).and_then(|file| io::read_to_string(io::Read::take(file, MAX_TUNE_BYTES)));
            let tune: Tune = serde_json::from_str(&text.map_err(|error| damaged(error.to_string()))?)
                .map_err(|error| damaged(error.to_string()))?;
            check_format(tune.format)?;
            let is_whole =
                tune.activity.as_ref().map_or(0, |activity| activity.candidate) < tune.candidates.len();
            if is_whole { Ok(tune) } else { Err(damaged("it lacks a candidate".into())) }
        };
        read().map_err(|error| error.at(path.display()))
    }

    /// The path of one of the tune's runs. A `name` that leads elsewhere is refused.
    pub fn run(&self, name: &str) -> Result<PathBuf> {
        let (path, mut parts) = (self.0.join(name), Path::new(name).components());
        let is_inside = matches!((parts.next(), parts.next()), (Some(Component::Normal(_)), None));
        match is_inside && path.symlink_metadata().is_ok_and(|folder| folder.is_dir()) {
            true => Ok(path),
            false => Err(Error::bad_input(
                format!("the tune’s run {name} is missing"),
                "Restore its folder, or keep the tune’s own objectives",
            )),
        }
    }

    /// Whether some process is running the tune.
    pub fn is_running(&self) -> bool {
        File::open(self.0.join(LOCK))
            .is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// Ends the tune in good order, whichever process runs it.
    pub fn ask_to_stop(&self) -> Result<()> {
        create_stop_file(&self.0).map_err(|error| unwritable(&self.0, &error))
    }

    pub fn is_asked_to_stop(&self) -> bool {
        self.0.join(STOP).exists()
    }

    pub fn write_page(&self, page: &str) -> Result<()> {
        replace(&self.0, PAGE, page).map_err(|error| unwritable(&self.0, &error))
    }
}

/// The folder of a tune that this process runs.
pub struct TuneWriter {
    path: PathBuf,
    _lock: File,
}

impl TuneWriter {
    /// Opens the folder of a tune of `plan`, which must be without its secrets. Returns what an earlier start of the same
    /// tune has measured, or else `fresh`.
    pub fn open(place: &Place, plan: &PlanFile, fresh: Tune) -> Result<(Self, Tune)> {
        let (text, folder) = (plan.to_toml()?, place.folder());
        let earlier = TuneFolder::at(folder).filter(|_| matches!(place, Place::At(_)));
        let path = match place {
            Place::At(_) if earlier.is_some() => Ok(folder.into()),
            Place::At(_) => {
                place.check_unused().map(|()| fs::create_dir_all(folder).map(|()| folder.into()))?
            }
            Place::Under(results) => new_folder(results, "tune"),
        };
        let writer = Self::lock(path.map_err(|error| unwritable(folder, &error))?)?;
        let earlier = earlier.map(|folder| folder.read()).transpose()?.and_then(Tune::resumed);
        let is_same = || {
            Ok::<_, Error>(
                decisive(read_plan(&writer.path.join(PLAN))?)? == decisive(PlanFile::from_toml(&text)?)?,
            )
        };
        if earlier.is_some() && !is_same()? {
            return Err(Error::bad_input(
                format!("{} holds a tune with other settings", folder.display()),
                "Name another folder with --out. To resume that tune, repeat its command; only its limits and --wait may differ",
            ));
        }
        let tune = earlier.unwrap_or(fresh);
        let _ = fs::remove_file(writer.path.join(STOP));
        writer.save(&tune)?;
        replace(&writer.path, PLAN, &text).map_err(|error| unwritable(&writer.path, &error))?;
        Ok((writer, tune))
    }

    fn lock(path: PathBuf) -> Result<Self> {
        let lock = File::create(path.join(LOCK)).map_err(|error| unwritable(&path, &error))?;
        for _ in 0..LOCK_TRIES {
            // A file system without locks cannot keep two tunes apart, but must not keep one from running.
            if !matches!(lock.try_lock(), Err(TryLockError::WouldBlock)) {
                return Ok(Self { path, _lock: lock });
            }
            std::thread::sleep(LOCK_RETRY);
        }
        let cause = format!("another process is running the tune in {}", path.display());
        Err(Error::bad_input(cause, "Wait until it ends, or name another folder with --out"))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn save(&self, tune: &Tune) -> Result<()> {
        let text = serde_json::to_string_pretty(tune).map_err(io::Error::from);
        text.and_then(|text| replace(&self.path, TUNE, &text)).map_err(|error| unwritable(&self.path, &error))
    }

    /// A name for the next run of the candidate at `index`, such as `02-tp=1_seqs=128`, or later `02-tp=1_seqs=128.2`.
    pub fn new_run_name(&self, index: usize, settings: &Settings) -> String {
        let plain = |c: char| if c.is_ascii_alphanumeric() || "=-".contains(c) { c } else { '_' };
        let text: String =
            settings.to_string().replace(", ", "_").chars().map(plain).take(MAX_NAME_CHARS).collect();
        let first = format!("{:02}-{text}", index + 1);
        let mut names = [first.clone()].into_iter().chain((2..).map(|nth: u64| format!("{first}.{nth}")));
        let is_free =
            |name: &String| [name, &Self::log_name(name)].iter().all(|name| !self.path.join(name).exists());
        names.find(is_free).unwrap_or(first.clone())
    }

    /// The name of the log of the server that the run `name` measures.
    pub fn log_name(name: &str) -> String {
        format!("{name}.log")
    }
}

impl Drop for TuneWriter {
    fn drop(&mut self) {
        let _ = fs::remove_file(self.path.join(STOP));
    }
}

/// The text of the keys of `plan` that must stay the same when its tune is resumed.
fn decisive(mut plan: PlanFile) -> Result<String> {
    let Limits { max_rate, max_concurrency, .. } = plan.limits;
    (plan.limits, plan.target.wait) = (Limits { max_rate, max_concurrency, ..Limits::default() }, None);
    Ok(plan.to_toml()?)
}
