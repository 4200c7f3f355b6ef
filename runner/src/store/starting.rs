//! The mark that a run leaves on disk while it waits for its server, and so has no folder yet. Any process can list
//! such a start, and cancel it.
//!
//! A mark is a hidden folder. The waiting process holds a lock on a file in it, and the system releases that lock
//! however the process ends. So a mark whose lock is free belongs to a killed process.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use loadline_view::protocol::WaitingStart;
use walkdir::WalkDir;

use super::results::{MAX_DEPTH, Results};
use super::{STARTING_PREFIX, STOP, create_stop_file};
use crate::error::{Error, Result};

const LOCK: &str = "lock";
/// The description of the start. It is written once the lock is held, so a mark without it is not yet complete.
const DESCRIPTION: &str = "start.json";

/// The mark of a start of this process. Dropping it removes the mark.
pub struct StartMark {
    path: PathBuf,
    lock: Option<File>,
    /// The folders that were created to hold the mark, innermost first.
    created: Vec<PathBuf>,
}

impl StartMark {
    /// Leaves a mark in `folder`. The description must hold no secret.
    pub fn create(folder: &Path, start: &WaitingStart) -> io::Result<Self> {
        let created = folder.ancestors().take_while(|folder| !folder.exists()).map(Into::into).collect();
        let path = folder.join(format!("{STARTING_PREFIX}{}", start.id));
        let mut mark = Self { path, lock: None, created };
        fs::create_dir_all(&mark.path)?;
        mark.lock.insert(File::create_new(mark.path.join(LOCK))?).try_lock()?;
        fs::write(mark.path.join(DESCRIPTION), serde_json::to_vec(start)?)?;
        Ok(mark)
    }

    /// Whether any process has cancelled this start.
    pub fn is_cancelled(&self) -> bool {
        self.path.join(STOP).exists()
    }
}

impl Drop for StartMark {
    fn drop(&mut self) {
        // Windows and NFS cannot remove a folder that holds an open file.
        self.lock = None;
        let _ = fs::remove_dir_all(&self.path);
        // This fails, as it should, on a folder that holds a run by now.
        let _ = self.created.iter().try_for_each(fs::remove_dir);
    }
}

/// A start, by any process, that is waiting for its server.
pub struct FoundStart {
    pub start: WaitingStart,
    path: PathBuf,
}

impl FoundStart {
    /// Reads a mark. The mark of a killed process is removed.
    fn read(path: PathBuf) -> Option<Self> {
        let is_file = |name| path.join(name).symlink_metadata().is_ok_and(|file| file.is_file());
        if ![LOCK, DESCRIPTION].into_iter().all(is_file) {
            return None;
        }
        let attempt = File::open(path.join(LOCK)).ok()?.try_lock_shared();
        match attempt {
            Err(TryLockError::WouldBlock) => {
                let start = serde_json::from_slice(&fs::read(path.join(DESCRIPTION)).ok()?).ok()?;
                Some(Self { start, path })
            }
            Err(TryLockError::Error(_)) => None,
            Ok(()) => {
                let _ = fs::remove_dir_all(&path);
                None
            }
        }
    }

    /// Asks the waiting process to give up.
    pub fn cancel(&self) -> Result<()> {
        create_stop_file(&self.path).map_err(|error| {
            Error::could_not_measure(
                format!("cannot cancel the run: {error}"),
                "Press Ctrl-C in the terminal that started it",
            )
        })
    }
}

impl Results {
    /// The starts that are waiting to save a run in this folder, newest first.
    pub fn waiting_starts(&self) -> Vec<FoundStart> {
        // The mark of a run with `--out` is inside that folder, and so one level below the deepest run.
        let entries = WalkDir::new(&self.0).min_depth(1).max_depth(MAX_DEPTH + 1).into_iter();
        let folders = entries.filter_entry(|entry| entry.file_type().is_dir()).flatten();
        let marks = folders.filter(|folder| super::is_start_mark(folder.file_name()));
        let mut starts: Vec<_> = marks.filter_map(|mark| FoundStart::read(mark.into_path())).collect();
        starts.sort_by_key(|found| std::cmp::Reverse(found.start.since_epoch));
        starts
    }
}
