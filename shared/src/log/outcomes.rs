//! Counts of requests by how they ended.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The number of requests that ended in each way.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize, JsonSchema)]
pub struct Requests {
    /// The requests that succeeded.
    pub ok: u64,
    /// The requests that failed.
    pub error: u64,
    /// The requests that loadline gave up before they ended.
    pub cancelled: u64,
    /// The requests whose users hung up, by `--cancel` or `--patience`.
    #[serde(default)]
    pub abandoned: u64,
}

impl Requests {
    /// The number of all the requests.
    pub fn total(self) -> u64 {
        self.ok.saturating_add(self.error).saturating_add(self.cancelled).saturating_add(self.abandoned)
    }
}
