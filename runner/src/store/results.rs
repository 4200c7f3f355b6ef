//! The results folder, which holds the runs. A run's name is its path inside this folder, and can never lead outside.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use loadline_shared::log::check::SavedReply;
use loadline_shared::plan::PlanFile;
use loadline_shared::report::Report;
use loadline_view::json;
use walkdir::WalkDir;

use super::tune::TuneFolder;
use super::{
    ENGINE_LOG, EVENTS, PAGE, PLAN, REPLIES, REPORT, REQUESTS, STOP, UPLOADS, create_stop_file, read_plan,
};
use crate::error::{Error, Result};

/// How many levels below the results folder a run may be.
pub(super) const MAX_DEPTH: usize = 4;

/// The path of the results folder.
#[derive(Debug, Clone)]
pub struct Results(pub PathBuf);

/// A run in the results folder.
#[derive(Debug, Clone)]
pub struct RunFolder {
    pub name: String,
    pub path: PathBuf,
}

impl Results {
    pub fn runs(&self) -> impl Iterator<Item = RunFolder> {
        self.names().filter_map(|name| self.find(&name))
    }

    /// The name and the folder of each tune.
    pub fn tunes(&self) -> impl Iterator<Item = (String, TuneFolder)> {
        self.names().filter_map(|name| self.find_tune(&name).map(|folder| (name, folder)))
    }

    /// The name of every folder that may be a run's or a tune's.
    fn names(&self) -> impl Iterator<Item = String> {
        let entries = WalkDir::new(&self.0).min_depth(1).max_depth(MAX_DEPTH).into_iter();
        let folders = entries.filter_entry(|entry| entry.file_type().is_dir()).flatten();
        folders.filter_map(|entry| self.name_of(entry.path()))
    }

    pub fn name_of(&self, folder: &Path) -> Option<String> {
        let parts = folder.strip_prefix(&self.0).ok()?.iter().map(|part| part.to_str());
        Some(parts.collect::<Option<Vec<_>>>()?.join("/"))
    }

    /// The folder with this name, if there is one. Symbolic links are never followed.
    fn folder(&self, name: &str) -> Option<PathBuf> {
        // The uploads are excluded, because an uploaded file may have the name of a run's file.
        let mut path = Some(self.0.clone()).filter(|_| !Path::new(name).starts_with(UPLOADS))?;
        for part in Path::new(name).components() {
            let Component::Normal(part) = part else { return None };
            path.push(part);
            path.symlink_metadata().ok().filter(fs::Metadata::is_dir)?;
        }
        (self.name_of(&path)? == name && !name.is_empty()).then_some(path)
    }

    /// The tune with this name, if there is one.
    pub fn find_tune(&self, name: &str) -> Option<TuneFolder> {
        TuneFolder::at(&self.folder(name)?)
    }

    /// The run with this name, if there is one. None of its files may be a symbolic link.
    pub fn find(&self, name: &str) -> Option<RunFolder> {
        let path = self.folder(name)?;
        let files = [PLAN, EVENTS, REQUESTS, REPLIES].map(|file| path.join(file).symlink_metadata().ok());
        let [_, events, requests, _] = &files;
        let is_run =
            (events.is_some() || requests.is_some()) && files.iter().flatten().all(fs::Metadata::is_file);
        is_run.then(|| RunFolder { name: name.into(), path })
    }
}

impl RunFolder {
    /// The lines of `replies.jsonl`. There are none unless the run saved its replies.
    pub fn saved_replies(&self) -> impl Iterator<Item = SavedReply> + use<> {
        let lines = File::open(self.path.join(REPLIES))
            .into_iter()
            .flat_map(|file| BufReader::new(file).lines().map_while(std::result::Result::ok));
        lines.filter_map(|line| serde_json::from_str(&line).ok())
    }

    pub fn plan(&self) -> Result<PlanFile> {
        read_plan(&self.path.join(PLAN))
    }

    /// The latest modification time of the run's plan, events and records.
    pub fn changed(&self) -> Option<SystemTime> {
        [PLAN, EVENTS, REQUESTS].into_iter().filter_map(|file| self.modified(file)).max()
    }

    fn modified(&self, file: &str) -> Option<SystemTime> {
        self.path.join(file).symlink_metadata().ok().filter(fs::Metadata::is_file)?.modified().ok()
    }

    /// The saved report, unless the run has changed since it was written, or another version of loadline wrote it.
    pub fn saved_report(&self) -> Option<Report> {
        self.modified(REPORT).filter(|&written| Some(written) >= self.changed())?;
        let report = json::read_figures(&fs::read(self.path.join(REPORT)).ok()?)?;
        (report.meta.version == env!("CARGO_PKG_VERSION")).then_some(report)
    }

    /// Creates the stop file, which ends the run in good order.
    pub fn ask_to_stop(&self) -> Result<()> {
        create_stop_file(&self.path).map_err(|error| self.unchangeable(&error))
    }

    /// Deletes the run's own files. The folder stays if anything else is in it.
    pub fn delete(&self) -> Result<()> {
        for file in [REPORT, PAGE, ENGINE_LOG, STOP, REPLIES, PLAN, REQUESTS, EVENTS] {
            match fs::remove_file(self.path.join(file)) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => {
                    return Err(self.unchangeable(&error));
                }
                _ => {}
            }
        }
        let _ = fs::remove_dir(&self.path);
        Ok(())
    }

    fn unchangeable(&self, error: &io::Error) -> Error {
        Error::could_not_measure(
            format!("cannot change {}: {error}", self.name),
            "Check the folder's permissions",
        )
    }
}
