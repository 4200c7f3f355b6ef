//! The run that keeps a new run from starting.

use loadline_shared::base::text::Invalid;
use loadline_view::protocol::{State, WaitingStart};

use crate::connection::Runner;

/// Another run. Only one run may go at a time.
#[derive(Clone, PartialEq)]
pub enum Blocker {
    Waiting(WaitingStart),
    Running { name: String, title: String },
}

impl Blocker {
    /// Asks the runner for a run that is going or waiting for its server.
    pub async fn find(runner: Runner) -> Result<Option<Self>, Invalid> {
        if let Some(start) = runner.waiting_starts().await?.pop() {
            return Ok(Some(Self::Waiting(start)));
        }
        let running = runner.runs().await?.into_iter().find(|run| run.state == State::Running);
        Ok(running.map(|run| Self::Running { name: run.name, title: run.title }))
    }
}
