//! Reads a tool's JSON, with errors that tell a truncated file from a file of another kind.

use std::collections::BTreeMap;

use loadline_shared::base::text::{Invalid, excerpt};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Deserializer;
use serde_json::error::Category;

use super::imported::altered;

const MAX_ERROR_CHARS: usize = 200;

/// Replaces `NaN` and `Infinity`, which Python's `json` writes although they are not valid JSON.
pub fn without_python_numbers(text: String) -> String {
    let numbers = [(": NaN", ": null"), (": Infinity", ": 1e308")];
    numbers.into_iter().fold(
        text,
        |text, (python, plain)| if text.contains(python) { text.replace(python, plain) } else { text },
    )
}

/// The keys of the file's first object.
pub fn keys(text: &str, wanted: &str) -> Result<BTreeMap<String, IgnoredAny>, Invalid> {
    match Deserializer::from_str(text).into_iter().next() {
        None => Err(Invalid::new("it is empty", wanted)),
        Some(_) if !text.trim_start().starts_with('{') => {
            Err(Invalid::new("it is not a JSON object", wanted))
        }
        Some(first) => first.map_err(|error| unreadable(&error, "")),
    }
}

/// Each value in a file, which holds either one value or one on each line.
pub fn values<T: DeserializeOwned>(text: &str, tool: &str) -> impl Iterator<Item = Result<T, Invalid>> {
    Deserializer::from_str(text).into_iter().map(move |value| value.map_err(|error| unreadable(&error, tool)))
}

fn unreadable(error: &serde_json::Error, tool: &str) -> Invalid {
    let message = excerpt(&error.to_string(), MAX_ERROR_CHARS);
    match error.classify() {
        Category::Eof => Invalid::new(
            format!("it is cut short, at line {}", error.line()),
            "Copy the whole file, once the tool has finished writing it",
        ),
        Category::Data => Invalid::new(
            format!("it does not have the format that {tool} writes: {message}"),
            "Use the file as it was written; docs/reference/other-tools.md lists the versions that are known",
        ),
        Category::Syntax | Category::Io => altered(format!("its JSON is damaged: {message}")),
    }
}
