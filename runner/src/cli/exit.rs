//! Exit statuses. No module below the command line chooses one.

use loadline_shared::report::Conclusion;

use crate::error::{Category, Error, Result};
use crate::os::signal::Interrupts;

/// The exit status of the process.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    CouldNotMeasure = 1,
    BadInput = 2,
    MissedObjectives = 3,
    Interrupted = 130,
}

impl From<Conclusion> for Exit {
    fn from(conclusion: Conclusion) -> Self {
        match conclusion {
            Conclusion::Done => Self::Done,
            Conclusion::CouldNotMeasure => Self::CouldNotMeasure,
            Conclusion::MissedObjectives => Self::MissedObjectives,
        }
    }
}

impl From<Category> for Exit {
    fn from(category: Category) -> Self {
        match category {
            Category::BadInput => Self::BadInput,
            Category::CouldNotMeasure => Self::CouldNotMeasure,
        }
    }
}

/// Catches signals from now on. The first signal is an interrupt, and a second ends the process at once.
pub fn catch_interrupts() -> Result<Interrupts> {
    Interrupts::catch(|| std::process::exit(Exit::Interrupted as i32)).map_err(Error::out_of_resources)
}
