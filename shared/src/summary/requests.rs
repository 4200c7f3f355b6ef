//! How some requests ended.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Fate, Row};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize, JsonSchema)]
pub struct Requests {
    pub ok: u64,
    pub error: u64,
    pub cancelled: u64,
}

impl Requests {
    pub(crate) fn of<'a>(rows: impl Iterator<Item = Row<'a>> + Clone) -> Self {
        let count = |fates: &[Fate]| rows.clone().filter(|row| fates.contains(&row.fate())).count() as u64;
        Self {
            ok: count(&[Fate::Ok]),
            error: count(&[Fate::Failed, Fate::ClientFault]),
            cancelled: count(&[Fate::Cancelled]),
        }
    }

    pub fn total(self) -> u64 {
        self.ok.saturating_add(self.error).saturating_add(self.cancelled)
    }
}
