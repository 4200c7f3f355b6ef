//! The run folder, and plan files.

mod read;
mod write;

pub use self::read::{read_plan, read_run};
pub use self::write::{RunWriter, check_unused, write_report};

const PLAN: &str = "plan.toml";
const REQUESTS: &str = "requests.jsonl";
const EVENTS: &str = "events.jsonl";
const REPORT: &str = "report.json";
