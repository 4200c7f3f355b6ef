//! What keeps a run from starting, and what could change that.

use loadline_shared::analysis::warning::remedy;
use loadline_shared::log::record::{ErrorKind, Failure};

use crate::error::Error;

#[derive(Debug)]
pub struct Obstacle {
    pub error: Error,
    pub nature: Nature,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Nature {
    /// A server that is starting, or the gateway in front of one, does this.
    NotReady,
    WantsKey,
    Lasting,
}

impl Obstacle {
    /// `cause` holds the failure's message.
    pub fn new(cause: String, failure: &Failure) -> Self {
        let nature = match (failure.kind, failure.status) {
            (_, Some(401 | 403)) => Nature::WantsKey,
            (ErrorKind::Connect | ErrorKind::Timeout | ErrorKind::Overload, _)
            | (_, Some(500 | 502 | 504)) => Nature::NotReady,
            _ => Nature::Lasting,
        };
        Self { error: Error::could_not_measure(cause, remedy(failure)), nature }
    }

    pub fn not_ready(cause: String, remedy: &str) -> Self {
        Self { error: Error::could_not_measure(cause, remedy), nature: Nature::NotReady }
    }
}

impl From<Error> for Obstacle {
    fn from(error: Error) -> Self {
        Self { error, nature: Nature::Lasting }
    }
}
