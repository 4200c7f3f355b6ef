//! The hidden command by which a tune runs each of its servers.

use std::io::{self, BufReader};

use super::exit::Exit;
use crate::error::{Error, Result};
use crate::modes::tune::supervisor;

pub fn execute() -> Result<Exit> {
    let supervised = supervisor::supervise(BufReader::new(io::stdin()), io::stdout());
    supervised.map(|()| Exit::Done).map_err(|error| Error::could_not_measure(error, "Use `loadline tune`"))
}
