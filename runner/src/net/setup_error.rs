//! Errors that keep a run from starting, classified by whether waiting could help.

use loadline_shared::log::record::{ErrorKind, Failure};
use loadline_view::words::warning::remedy;

use crate::error::Error;

/// An error in reaching or probing the server, before any load is sent.
#[derive(Debug)]
pub struct SetupError {
    pub error: Error,
    pub kind: SetupErrorKind,
}

/// What could make a failed setup succeed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SetupErrorKind {
    /// Waiting could help. A server that is starting fails in this way, and so does a gateway in front of one.
    NotReady,
    /// The server wants an API key, or a different one.
    NeedsKey,
    /// The user has to change something else.
    Permanent,
}

impl SetupError {
    /// Names the `replica` that the error is about, if the run has several.
    pub fn in_replica(self, replica: Option<&str>) -> Self {
        match replica {
            Some(name) => Self { error: self.error.at(format_args!("replica {name}")), ..self },
            None => self,
        }
    }

    /// Classifies a failed request, and chooses its remedy. `cause` should include the failure's message.
    pub fn new(cause: String, failure: &Failure) -> Self {
        let kind = match (failure.kind, failure.status) {
            (_, Some(401 | 403)) => SetupErrorKind::NeedsKey,
            (ErrorKind::Connect | ErrorKind::Timeout | ErrorKind::Overload, _)
            | (_, Some(500 | 502 | 504)) => SetupErrorKind::NotReady,
            _ => SetupErrorKind::Permanent,
        };
        Self { error: Error::could_not_measure(cause, remedy(failure)), kind }
    }

    pub fn not_ready(cause: String, remedy: &str) -> Self {
        Self { error: Error::could_not_measure(cause, remedy), kind: SetupErrorKind::NotReady }
    }
}

impl From<Error> for SetupError {
    fn from(error: Error) -> Self {
        Self { error, kind: SetupErrorKind::Permanent }
    }
}
