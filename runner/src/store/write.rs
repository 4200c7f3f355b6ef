//! Writing a run folder as the run goes.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use loadline_shared::event::Event;
use loadline_shared::plan::Plan;
use loadline_shared::record::Record;
use loadline_shared::report::Report;
use serde::Serialize;

use super::{EVENTS, PLAN, REPORT, REQUESTS};
use crate::exit::{Error, Result};

const RESULTS: &str = "results";
const ANOTHER: &str = "Name a new or empty folder with --out";

/// Refuses a folder that holds anything.
pub fn check_unused(folder: &Path) -> Result<()> {
    match fs::read_dir(folder).map(|mut entries| entries.next().is_some()) {
        Ok(true) => Err(Error::bad_input(format!("{} is not empty", folder.display()), ANOTHER)),
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            Err(Error::bad_input(error, ANOTHER).at(folder.display()))
        }
        _ => Ok(()),
    }
}

pub struct RunWriter {
    path: PathBuf,
    events: File,
    requests: File,
    /// After one failed write no more are tried, so that only a file's last line can be torn.
    failure: Option<io::Error>,
}

impl RunWriter {
    /// Uses `out`, or a new folder under `results/`.
    pub fn create(out: Option<&Path>, plan: &Plan) -> Result<Self> {
        let create = || -> io::Result<Self> {
            let path = match out {
                Some(out) => fs::create_dir_all(out).map(|()| out.to_owned())?,
                None => new_folder(if plan.load.is_sweep() { "sweep" } else { "run" })?,
            };
            let text = plan.without_secrets().0.to_toml().map_err(io::Error::other)?;
            let new = |name: &str| File::create_new(path.join(name));
            new(PLAN)?.write_all(text.as_bytes())?;
            Ok(Self { events: new(EVENTS)?, requests: new(REQUESTS)?, path, failure: None })
        };
        create().map_err(|error| {
            let cause = format!(
                "cannot make a run folder in {}: {error}",
                out.unwrap_or(Path::new(RESULTS)).display()
            );
            match error.kind() {
                io::ErrorKind::StorageFull => Error::could_not_measure(cause, ANOTHER),
                _ => Error::bad_input(cause, ANOTHER),
            }
        })
    }

    /// Events go first, so that a reader never meets a record of an unknown step.
    pub fn append(&mut self, events: &[Event], records: &[Record]) {
        if self.failure.is_none() {
            self.failure =
                append(&mut self.events, events).and_then(|()| append(&mut self.requests, records)).err();
        }
    }

    pub fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    /// The folder, and whether everything reached it.
    pub fn close(self) -> (PathBuf, Result<()>) {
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

fn new_folder(verb: &str) -> io::Result<PathBuf> {
    fs::create_dir_all(RESULTS)?;
    let name = format!("{}-{verb}", jiff::Zoned::now().strftime("%Y-%m-%d-%H%M"));
    let mut path = Path::new(RESULTS).join(&name);
    for nth in 2u32.. {
        match fs::create_dir(&path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                path.set_file_name(format!("{name}-{nth}"))
            }
            result => return result.map(|()| path),
        }
    }
    Err(io::ErrorKind::AlreadyExists.into())
}

/// A reader sees the old report or the new one, never a part.
pub fn write_report(folder: &Path, report: &Report) -> Result<()> {
    let write = || -> io::Result<()> {
        let draft = folder.join(format!(".{REPORT}.{}", std::process::id()));
        let written = fs::write(&draft, serde_json::to_string_pretty(report)? + "\n");
        written
            .and_then(|()| fs::rename(&draft, folder.join(REPORT)))
            .inspect_err(|_| drop(fs::remove_file(&draft)))
    };
    write().map_err(|error| unwritable(folder, &error))
}

fn unwritable(folder: &Path, error: &io::Error) -> Error {
    let remedy = "Check the free space and the permissions; `loadline report` reads what was saved";
    Error::could_not_measure(format!("cannot write to {}: {error}", folder.display()), remedy)
}
