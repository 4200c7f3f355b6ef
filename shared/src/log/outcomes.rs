//! Counts of requests by how they ended.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize, JsonSchema)]
pub struct Requests {
    pub ok: u64,
    pub error: u64,
    pub cancelled: u64,
}

impl Requests {
    pub fn total(self) -> u64 {
        self.ok.saturating_add(self.error).saturating_add(self.cancelled)
    }
}
