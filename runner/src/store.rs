//! Run folders, the folder that holds them, and plan files.

pub mod page;
mod plan;
mod read;
mod results;
mod write;

use std::path::Path;

pub use self::plan::{anchor, read_plan};
pub use self::read::{RunReader, read_run};
pub use self::results::{Results, RunFolder};
pub use self::write::{Place, RunWriter, write_reports};

/// Whether a folder is a run's. A plan alone may lie in a folder of runs too.
pub fn is_run(folder: &Path) -> bool {
    [EVENTS, REQUESTS].iter().any(|file| folder.join(file).exists())
}

/// Where runs are saved unless the user says otherwise.
pub const RESULTS: &str = "results";
/// The folder in there for files that the app has taken in.
pub const UPLOADS: &str = "uploads";

const PLAN: &str = "plan.toml";
const REQUESTS: &str = "requests.jsonl";
const EVENTS: &str = "events.jsonl";
const REPORT: &str = "report.json";
pub const PAGE: &str = "report.html";
/// What the in-process engines of a batch printed.
pub const ENGINE_LOG: &str = "engines.log";
/// A run ends in good order once a file of this name is in its folder, whichever process put it there.
const STOP: &str = "stop";
