//! The folder that holds the runs. A run's name is its path in there, and never leads outside.

use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use loadline_shared::plan::PlanFile;
use loadline_shared::report::Report;
use walkdir::WalkDir;

use super::{ENGINE_LOG, EVENTS, PAGE, PLAN, REPORT, REQUESTS, STOP, UPLOADS, read_plan};
use crate::error::{Error, Result};

/// How many folders deep a run may lie.
const DEEPEST: usize = 4;

#[derive(Debug, Clone)]
pub struct Results(pub PathBuf);

#[derive(Debug, Clone)]
pub struct RunFolder {
    pub name: String,
    pub path: PathBuf,
}

impl Results {
    pub fn runs(&self) -> impl Iterator<Item = RunFolder> {
        let entries = WalkDir::new(&self.0).min_depth(1).max_depth(DEEPEST).into_iter();
        let folders = entries.filter_entry(|entry| entry.file_type().is_dir()).flatten();
        folders.filter_map(|entry| self.find(&self.name_of(entry.path())?))
    }

    pub fn name_of(&self, folder: &Path) -> Option<String> {
        let parts = folder.strip_prefix(&self.0).ok()?.iter().map(|part| part.to_str());
        Some(parts.collect::<Option<Vec<_>>>()?.join("/"))
    }

    /// No link is followed, to a folder or to a file.
    pub fn find(&self, name: &str) -> Option<RunFolder> {
        // An upload may have the name of a run's file.
        let mut path = Some(self.0.clone()).filter(|_| !Path::new(name).starts_with(UPLOADS))?;
        for part in Path::new(name).components() {
            let Component::Normal(part) = part else { return None };
            path.push(part);
            path.symlink_metadata().ok().filter(fs::Metadata::is_dir)?;
        }
        let files = [PLAN, EVENTS, REQUESTS].map(|file| path.join(file).symlink_metadata().ok());
        let is_run =
            files[1..].iter().any(Option::is_some) && files.iter().flatten().all(fs::Metadata::is_file);
        (is_run && self.name_of(&path)? == name && !name.is_empty())
            .then(|| RunFolder { name: name.into(), path })
    }
}

impl RunFolder {
    pub fn plan(&self) -> Result<PlanFile> {
        read_plan(&self.path.join(PLAN))
    }

    /// When any of the files that make up the run last changed.
    pub fn changed(&self) -> Option<SystemTime> {
        [PLAN, EVENTS, REQUESTS].into_iter().filter_map(|file| self.modified(file)).max()
    }

    fn modified(&self, file: &str) -> Option<SystemTime> {
        self.path.join(file).symlink_metadata().ok().filter(fs::Metadata::is_file)?.modified().ok()
    }

    /// The saved report, unless the run has changed since, or another version of loadline wrote it.
    pub fn saved_report(&self) -> Option<Report> {
        self.modified(REPORT).filter(|&written| Some(written) >= self.changed())?;
        let report: Report = serde_json::from_slice(&fs::read(self.path.join(REPORT)).ok()?).ok()?;
        (report.meta.version == env!("CARGO_PKG_VERSION")).then_some(report)
    }

    pub fn ask_to_stop(&self) -> Result<()> {
        match fs::File::create_new(self.path.join(STOP)) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(self.unchangeable(&error)),
            _ => Ok(()),
        }
    }

    /// Only the run's own files go. The folder stays if someone has put anything else in it.
    pub fn delete(&self) -> Result<()> {
        for file in [REPORT, PAGE, ENGINE_LOG, STOP, PLAN, REQUESTS, EVENTS] {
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
