//! What rank 0 and a task say once they have greeted. Every time in it is by the task's own clock.

use std::time::Duration;

use loadline_shared::base::units::Time;
use loadline_shared::control::conductor::Order;
use loadline_shared::control::job::Account;
use loadline_shared::load::gate::Allowance;
use loadline_shared::load::step::Traffic;
use loadline_shared::log::event::Cause;
use loadline_shared::log::record::Record;
use serde::{Deserialize, Serialize};

use super::probe_results::Findings;

/// From rank 0.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Call {
    /// It is answered with `Ready`.
    Brief(Findings),
    /// It is answered with an `Account`. `spent` is a limit that has refused another task's request.
    Ask {
        spent: Option<Cause>,
    },
    Prepare {
        traffic: Traffic,
        allowance: Allowance,
    },
    Begin {
        start: Time,
    },
    Obey(Order),
    End,
}

/// From a task.
#[derive(Debug, Serialize, Deserialize)]
pub enum Answer {
    /// `since_epoch` is its time of day when its clock read zero.
    Ready { threads: u64, since_epoch: Duration },
    /// So many `records` follow. It goes ahead of them, since its round trip sets the clock.
    Account { account: Account, records: usize },
    /// Each with its exact due time, which decides its step: a record keeps only microseconds.
    Records(Vec<(Time, Record)>),
    /// Its last word, with the reason.
    Leaving(String),
}
