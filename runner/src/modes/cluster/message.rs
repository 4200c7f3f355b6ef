//! The messages between rank 0 and a task after the greeting. Every time in them is on the task's own clock.

use std::time::Duration;

use loadline_shared::base::units::Time;
use loadline_shared::control::conductor::Order;
use loadline_shared::control::job::TaskStatus;
use loadline_shared::load::limiter::Allowance;
use loadline_shared::load::step::Traffic;
use loadline_shared::log::check::Texts;
use loadline_shared::log::event::Cause;
use loadline_shared::log::record::Record;
use serde::{Deserialize, Serialize};

use super::probe_results::ProbeResults;

/// A message from rank 0 to a task.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum LeaderMessage {
    /// What rank 0 has learnt about the server. The task answers with `Ready`.
    Brief(ProbeResults),
    /// Asks for the task's state, and is answered with `TaskStatus`. `spent` is a limit that another task has reached.
    Ask { spent: Option<Cause> },
    /// Tells the task to prepare a traffic, with its share of the limits.
    Prepare { traffic: Traffic, allowance: Allowance },
    /// Tells the task when to start the prepared traffic.
    Begin { start: Time },
    /// Passes on an order of the conductor.
    Obey(Order),
    /// The run is over.
    End,
}

/// A message from a task to rank 0.
#[derive(Debug, Serialize, Deserialize)]
pub enum TaskMessage {
    /// The task can send load. `since_epoch` is the Unix time at which its clock read zero.
    Ready { threads: u64, since_epoch: Duration },
    /// The task's state, after which `records` records follow. It is sent before them, because its round trip is used
    /// to compare the clocks.
    TaskStatus { account: TaskStatus, records: usize },
    /// Records, each with its exact due time. That time decides the record's step, and a record itself keeps only
    /// microseconds. A record's texts are not serialized with it, and so travel beside it.
    Records(Vec<(Time, Option<Box<Texts>>, Record)>),
    /// The task's last message, with its reason for leaving.
    Leaving(String),
}
