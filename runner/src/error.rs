//! The error type of the whole runner.

use std::fmt::Display;

use loadline_shared::base::text::Invalid;

/// Whose fault an error is. The command line turns this into an exit status.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Category {
    /// The user has to change a flag, a plan or a file.
    BadInput,
    /// The input was valid, but the server or this machine prevented the measurement.
    CouldNotMeasure,
}

/// Why a command failed, and what the user can do about it.
#[derive(Debug)]
pub struct Error {
    pub category: Category,
    pub problem: Invalid,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    fn new(category: Category, cause: impl Display, remedy: &str) -> Self {
        let cause = cause.to_string();
        Self { category, problem: Invalid::new(cause.trim_end_matches('.'), remedy.trim_end_matches('.')) }
    }

    pub fn bad_input(cause: impl Display, remedy: &str) -> Self {
        Self::new(Category::BadInput, cause, remedy)
    }

    pub fn could_not_measure(cause: impl Display, remedy: &str) -> Self {
        Self::new(Category::CouldNotMeasure, cause, remedy)
    }

    /// The operating system refused a thread, a socket or a similar resource.
    pub fn out_of_resources(error: std::io::Error) -> Self {
        Self::could_not_measure(
            format!("cannot start: {error}"),
            "Try fewer --threads, or raise this machine's limits",
        )
    }

    /// Prefixes the cause with `place`, such as a file name or a line number.
    pub fn at(self, place: impl Display) -> Self {
        Self { problem: self.problem.at(place), ..self }
    }
}

impl From<Invalid> for Error {
    fn from(invalid: Invalid) -> Self {
        Self::bad_input(invalid.cause, &invalid.remedy)
    }
}
