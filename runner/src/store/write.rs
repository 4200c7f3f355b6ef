//! Writes a run folder while the run goes on.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use loadline_shared::log::check::SavedReply;
use loadline_shared::log::event::{Cause, Event};
use loadline_shared::log::record::Record;
use loadline_shared::plan::Plan;
use loadline_shared::report::Report;
use loadline_shared::report::snapshot::Snapshot;
use loadline_view::json;
use serde::Serialize;

use super::{EVENTS, PAGE, PLAN, REPLIES, REPORT, REQUESTS, RESULTS, STOP, is_start_mark, page};
use crate::error::{Error, Result};

const CHOOSE_ANOTHER_FOLDER: &str = "Name a new or empty folder with --out";

/// Where a run is saved.
pub enum Place {
    /// In this folder.
    At(PathBuf),
    /// In a new subfolder of this folder, named by the time.
    Under(PathBuf),
}

impl Place {
    /// The folder that `--out` names, or else a new folder under `results`.
    pub fn new(out: Option<PathBuf>) -> Self {
        out.map_or_else(|| Self::Under(RESULTS.into()), Self::At)
    }

    /// The folder that will hold the run's files, or the run's folder.
    pub fn folder(&self) -> &Path {
        let (Self::At(folder) | Self::Under(folder)) = self;
        folder
    }

    /// Refuses a folder that is not empty. The mark of a start does not count, since a killed process leaves it behind.
    pub fn check_unused(&self) -> Result<()> {
        let Self::At(folder) = self else { return Ok(()) };
        let is_content =
            |entry: io::Result<fs::DirEntry>| !entry.is_ok_and(|entry| is_start_mark(&entry.file_name()));
        match fs::read_dir(folder).map(|mut entries| entries.any(is_content)) {
            Ok(true) => {
                Err(Error::bad_input(format!("{} is not empty", folder.display()), CHOOSE_ANOTHER_FOLDER))
            }
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(Error::bad_input(error, CHOOSE_ANOTHER_FOLDER).at(folder.display()))
            }
            _ => Ok(()),
        }
    }
}

/// Appends events and records to a run's folder.
pub struct RunWriter {
    path: PathBuf,
    events: File,
    requests: File,
    replies: Option<File>,
    /// The first failed write. No more writes are tried after it, so that only the last line of a file can be
    /// incomplete.
    failure: Option<io::Error>,
}

impl RunWriter {
    /// Creates the folder and its files. `plan` must be without its secrets. `verb` is the end of a generated folder
    /// name.
    pub fn create(place: &Place, plan: &Plan, verb: &str) -> Result<Self> {
        let text = plan.to_toml()?;
        let create = || -> io::Result<Self> {
            let path = match place {
                Place::At(out) => fs::create_dir_all(out).map(|()| out.clone())?,
                Place::Under(results) => new_folder(results, verb)?,
            };
            let new = |name: &str| File::create_new(path.join(name));
            new(PLAN)?.write_all(text.as_bytes())?;
            let replies = plan.save_replies.then(|| new(REPLIES)).transpose()?;
            Ok(Self { replies, events: new(EVENTS)?, requests: new(REQUESTS)?, path, failure: None })
        };
        create().map_err(|error| {
            let cause = format!("cannot make a run folder in {}: {error}", place.folder().display());
            match error.kind() {
                io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded | io::ErrorKind::FileTooLarge => {
                    Error::could_not_measure(cause, "Free some space, or name another folder with --out")
                }
                _ => Error::bad_input(cause, CHOOSE_ANOTHER_FOLDER),
            }
        })
    }

    /// Appends events and records. Events go first, so that a reader never meets a record of an unknown step. The end
    /// event goes last, so that a reader that has seen it finds every record.
    pub fn append(&mut self, events: &[Event], records: &[Record]) {
        let has_end = matches!(events.last(), Some(Event::End { .. }));
        let (events, end) = events.split_at(events.len() - usize::from(has_end));
        if self.failure.is_none() {
            let written = append(&mut self.events, events).and_then(|()| append(&mut self.requests, records));
            let replies: Vec<SavedReply> = records.iter().filter_map(Record::saved_reply).collect();
            let written =
                written.and_then(|()| self.replies.iter_mut().try_for_each(|file| append(file, &replies)));
            let written = written.and_then(|()| append(&mut self.events, end));
            self.failure = written.and_then(|()| self.check_in_place()).err();
        }
    }

    /// Checks that the files are still in the folder. A write to a deleted or moved file succeeds, but nobody could
    /// read it.
    fn check_in_place(&self) -> io::Result<()> {
        [PLAN, EVENTS, REQUESTS].into_iter().try_for_each(|name| fs::metadata(self.path.join(name)).map(drop))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Why the run must stop: a write has failed, or the stop file exists.
    pub fn cause_to_halt(&self) -> Option<Cause> {
        match self.failure {
            Some(_) => Some(Cause::Disk),
            None => self.path.join(STOP).exists().then_some(Cause::Interrupted),
        }
    }

    /// Returns the folder, and whether everything was saved in it.
    pub fn close(self) -> (PathBuf, Result<()>) {
        let _ = fs::remove_file(self.path.join(STOP));
        let saved = self.failure.map_or(Ok(()), |error| Err(unwritable(&self.path, &error)));
        (self.path, saved)
    }
}

fn append(file: &mut File, lines: &[impl Serialize]) -> io::Result<()> {
    let mut bytes = Vec::new();
    for line in lines {
        serde_json::to_writer(&mut bytes, line)?;
        bytes.push(b'\n');
    }
    file.write_all(&bytes)
}

pub(super) fn new_folder(results: &Path, verb: &str) -> io::Result<PathBuf> {
    fs::create_dir_all(results)?;
    let name = format!("{}-{verb}", jiff::Zoned::now().strftime("%Y-%m-%d-%H%M"));
    let mut path = results.join(&name);
    for suffix in 2u32.. {
        match fs::create_dir(&path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                path.set_file_name(format!("{name}-{suffix}"))
            }
            result => return result.map(|()| path),
        }
    }
    Err(io::ErrorKind::AlreadyExists.into())
}

/// Writes the report as JSON and as a page. `report` must be the report of `run`.
pub fn write_reports(folder: &Path, report: &Report, run: &Snapshot) -> Result<()> {
    let write = || -> io::Result<()> {
        replace(folder, REPORT, &(json::report(report) + "\n"))?;
        replace(folder, PAGE, &page::saved(run, None, "", &run.report_like(report)))
    };
    write().map_err(|error| unwritable(folder, &error))
}

/// Replaces a file atomically, so that a reader never sees a part of it.
pub(super) fn replace(folder: &Path, name: &str, text: &str) -> io::Result<()> {
    let temporary = folder.join(format!(".{name}.{}", std::process::id()));
    // Some file systems report a full disk only when the data is synced.
    File::create(&temporary)
        .and_then(|mut file| file.write_all(text.as_bytes()).and_then(|()| file.sync_data()))
        .and_then(|()| fs::rename(&temporary, folder.join(name)))
        .inspect_err(|_| drop(fs::remove_file(&temporary)))
}

pub(super) fn unwritable(folder: &Path, error: &io::Error) -> Error {
    let remedy = "Check that the folder is still there, its free space and its permissions; `loadline report` reads what was saved";
    Error::could_not_measure(format!("cannot write to {}: {error}", folder.display()), remedy)
}
