//! The settings of one candidate.

use std::fmt::{self, Display};
use std::str::FromStr;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::template;
use crate::base::text::{Invalid, excerpt};
use crate::plan::values::Text;

const MAX_VALUE_BYTES: usize = 4096;
const MAX_SETTINGS: usize = 32;
/// A longer value is cut where a candidate is named.
const MAX_SHOWN_CHARS: usize = 80;

/// The value of each setting of one candidate, in the order in which they were given.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(inline)]
pub struct Settings(IndexMap<String, Text>);

impl Settings {
    /// The value of the setting `name`.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|value| value.0.as_str())
    }

    /// Each name with its value.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.0.as_str()))
    }

    /// The same settings, in which `name` has this value.
    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.0.insert(name.into(), Text(value.into()));
        self
    }

    /// The same settings, with each value passed through `change`.
    pub fn map_values(&self, change: impl Fn(&str) -> String) -> Self {
        Self(self.iter().map(|(name, value)| (name.into(), Text(change(value)))).collect())
    }

    /// Puts the values in place of their placeholders in `text`.
    pub fn fill(&self, text: &str) -> String {
        template::fill(text, |name| self.get(name))
    }
}

/// A setting's value as it is shown in the name of a candidate.
pub fn shown_value(value: &str) -> String {
    if value.is_empty() { "(empty)".into() } else { excerpt(value, MAX_SHOWN_CHARS) }
}

/// Writes `tp=1, seqs=128`.
impl Display for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let each = self.iter().map(|(name, value)| format!("{name}={}", shown_value(value)));
        f.write_str(&each.collect::<Vec<_>>().join(", "))
    }
}

/// Reads `tp=1,seqs=128`, as `--candidate` takes it.
impl FromStr for Settings {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let remedy = r"Name each setting once, as in tp=2,price=6. Write \, for a comma within a value";
        split_at_commas(text).iter().try_fold(Self::default(), |settings, pair| {
            let new = pair.split_once('=').filter(|(name, _)| settings.get(name.trim()).is_none());
            let (name, value) = new.ok_or_else(|| Invalid::value(text, "a candidate", remedy))?;
            Ok(settings.with(name.trim(), value.trim()))
        })
    }
}

/// Splits a list at each comma that has no backslash before it, and trims the parts.
pub(super) fn split_at_commas(text: &str) -> Vec<String> {
    let mut parts: Vec<String> = Vec::new();
    for piece in text.split(',') {
        match parts.last_mut().filter(|last| last.ends_with('\\')) {
            Some(last) => last.replace_range(last.len() - 1.., &format!(",{piece}")),
            None => parts.push(piece.into()),
        }
    }
    parts.iter().map(|part| part.trim().into()).collect()
}

/// Refuses `candidates` unless they have the same settings, with names and values that can be used, and all differ.
pub(super) fn check(candidates: &[Settings]) -> Result<(), Invalid> {
    let Some(first) = candidates.first().filter(|first| (1..=MAX_SETTINGS).contains(&first.0.len())) else {
        let remedy = format!("Give the values of 1 to {MAX_SETTINGS} settings, as in --vary seqs=64,128,256");
        return Err(Invalid::new("there are no settings to try, or too many", remedy));
    };
    if let Some(name) = first.0.keys().find(|name| !template::is_name(name) || template::is_reserved(name)) {
        let remedy = "Begin with a letter, and use only letters, digits, - and _. loadline keeps port, conversation and request for itself";
        return Err(Invalid::value(name, "an allowed name for a setting", remedy));
    }
    for (index, settings) in candidates.iter().enumerate() {
        let number = index + 1;
        if settings.0.len() != first.0.len() || first.0.keys().any(|name| settings.get(name).is_none()) {
            let cause = format!("candidate {number} does not name the same settings as candidate 1");
            return Err(Invalid::new(
                cause,
                "Give each candidate a value for every setting. A value may be empty",
            ));
        }
        let is_unusable = |value: &str| value.len() > MAX_VALUE_BYTES || value.contains(char::is_control);
        if let Some((name, _)) = settings.iter().find(|(_, value)| is_unusable(value)) {
            let remedy = format!("Write it on one line of at most {MAX_VALUE_BYTES} bytes");
            return Err(Invalid::new(
                format!("a value of {name} is too long, or has a control character"),
                remedy,
            ));
        }
        if let Some(earlier) = candidates[..index].iter().position(|other| other == settings) {
            let cause = format!("candidates {} and {number} have the same settings", earlier + 1);
            return Err(Invalid::new(cause, "List each value only once"));
        }
    }
    Ok(())
}
