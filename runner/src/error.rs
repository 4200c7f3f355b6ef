//! Exit statuses, and the errors that lead to them.

use std::fmt::Display;

use loadline_shared::report::Conclusion;
use loadline_shared::text::Invalid;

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

/// The one message that a failed command prints: its cause, and on the next line its remedy.
#[derive(Debug)]
pub struct Error {
    pub exit: Exit,
    pub problem: Invalid,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn new(exit: Exit, cause: impl Display, remedy: &str) -> Self {
        let cause = cause.to_string();
        Self { exit, problem: Invalid::new(cause.trim_end_matches('.'), remedy.trim_end_matches('.')) }
    }

    pub fn bad_input(cause: impl Display, remedy: &str) -> Self {
        Self::new(Exit::BadInput, cause, remedy)
    }

    pub fn could_not_measure(cause: impl Display, remedy: &str) -> Self {
        Self::new(Exit::CouldNotMeasure, cause, remedy)
    }

    /// The operating system would not give us a thread, a socket or the like.
    pub fn out_of_resources(error: std::io::Error) -> Self {
        Self::could_not_measure(
            format!("cannot start: {error}"),
            "Try fewer --threads, or raise this machine's limits",
        )
    }

    /// Says in which file, or where in it, the fault lies.
    pub fn at(self, place: impl Display) -> Self {
        Self { problem: self.problem.at(place), ..self }
    }
}

impl From<Invalid> for Error {
    fn from(invalid: Invalid) -> Self {
        Self::bad_input(invalid.cause, &invalid.remedy)
    }
}
