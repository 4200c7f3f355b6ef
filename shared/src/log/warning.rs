//! A warning as files and pages hold it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Warning {
    pub code: String,
    /// Two lines: the observation, and what to make of it.
    pub message: String,
}

impl Warning {
    pub fn new(code: &'static str, seen: &str, remedy: &str) -> Self {
        Self { code: code.into(), message: format!("{seen}\n{remedy}") }
    }

    /// The observation, and what to make of it.
    pub fn parts(&self) -> (&str, &str) {
        self.message.rsplit_once('\n').unwrap_or((&self.message, ""))
    }
}
