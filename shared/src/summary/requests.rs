//! How some requests ended.

use super::{Row, SampleOutcome};
use crate::log::outcomes::Requests;

impl Requests {
    pub fn of<'a>(rows: impl Iterator<Item = Row<'a>> + Clone) -> Self {
        let count = |outcomes: &[SampleOutcome]| {
            rows.clone().filter(|row| outcomes.contains(&row.outcome())).count() as u64
        };
        Self {
            ok: count(&[SampleOutcome::Ok]),
            error: count(&[SampleOutcome::Failed, SampleOutcome::ClientFault]),
            cancelled: count(&[SampleOutcome::Cancelled]),
        }
    }
}
