//! Counts rows by how their requests ended.

use super::{Row, SampleOutcome};
use crate::log::outcomes::Requests;

impl Requests {
    /// Counts `rows` by outcome. A failure of the generator's own counts as an error.
    pub fn of<'a>(rows: impl Iterator<Item = Row<'a>> + Clone) -> Self {
        let count = |outcomes: &[SampleOutcome]| {
            rows.clone().filter(|row| outcomes.contains(&row.outcome())).count() as u64
        };
        Self {
            ok: count(&[SampleOutcome::Ok]),
            error: count(&[SampleOutcome::Failed, SampleOutcome::ClientFault]),
            cancelled: count(&[SampleOutcome::Cancelled]),
            abandoned: count(&[SampleOutcome::HungUp, SampleOutcome::OutOfPatience]),
        }
    }
}
