//! How some requests ended.

use super::{Fate, Row};
use crate::log::outcomes::Requests;

impl Requests {
    pub fn of<'a>(rows: impl Iterator<Item = Row<'a>> + Clone) -> Self {
        let count = |fates: &[Fate]| rows.clone().filter(|row| fates.contains(&row.fate())).count() as u64;
        Self {
            ok: count(&[Fate::Ok]),
            error: count(&[Fate::Failed, Fate::ClientFault]),
            cancelled: count(&[Fate::Cancelled]),
        }
    }
}
