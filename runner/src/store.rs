//! Reads and writes the folders of runs and tunes, the results folder that holds them, and plan files.

pub mod page;
mod parquet;
mod plan;
mod read;
mod results;
mod starting;
mod tune;
mod write;

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::path::Path;

pub use self::parquet::write_parquet;
pub use self::plan::{anchor, read_plan};
pub use self::read::{RunReader, read_run};
pub use self::results::{Results, RunFolder};
pub use self::starting::StartMark;
pub use self::tune::{TuneFolder, TuneWriter};
pub use self::write::{Place, RunWriter, write_reports};

/// Whether a folder is a run's. A plan is not enough, because a folder of runs may hold a plan too.
pub fn is_run(folder: &Path) -> bool {
    [EVENTS, REQUESTS].iter().any(|file| folder.join(file).exists())
}

/// Whether a folder's name is that of a [`StartMark`].
fn is_start_mark(name: &OsStr) -> bool {
    name.to_str().is_some_and(|name| name.starts_with(STARTING_PREFIX))
}

/// Asks whichever process writes `folder` to stop.
fn create_stop_file(folder: &Path) -> io::Result<()> {
    match File::create_new(folder.join(STOP)) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

/// Where runs are saved unless the user says otherwise.
pub const RESULTS: &str = "results";
/// The subfolder of the results for files that were uploaded to the app.
pub const UPLOADS: &str = "uploads";

const PLAN: &str = "plan.toml";
const REQUESTS: &str = "requests.jsonl";
/// The prompts and replies, which only `--save-replies` writes.
const REPLIES: &str = "replies.jsonl";
const EVENTS: &str = "events.jsonl";
const REPORT: &str = "report.json";
/// The progress of a tune.
const TUNE: &str = "tune.json";
pub const PAGE: &str = "report.html";
/// The log of what the in-process engines of a batch printed.
pub const ENGINE_LOG: &str = "engines.log";
/// A run stops in good order once its folder has a file of this name, whichever process created it.
const STOP: &str = "stop";
/// How the name of the folder of a [`StartMark`] begins.
const STARTING_PREFIX: &str = ".loadline-starting-";
