//! A warning in the form that files hold it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A warning that has been put into words.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Warning")]
pub struct WarningText {
    /// A stable name for the kind of warning, for scripts to test.
    pub code: String,
    /// Two lines: what was observed, and then its likely cause or its remedy.
    pub message: String,
}

impl WarningText {
    /// Makes a warning from what was observed and what to do about it.
    pub fn new(code: &'static str, observation: &str, remedy: &str) -> Self {
        Self { code: code.into(), message: format!("{observation}\n{remedy}") }
    }

    /// Splits the message into the observation and the remedy.
    pub fn parts(&self) -> (&str, &str) {
        self.message.rsplit_once('\n').unwrap_or((&self.message, ""))
    }
}
