//! Reading a tool's JSON, with errors that say whether it was cut or is something else.

use std::collections::BTreeMap;

use loadline_shared::base::text::{Invalid, excerpt};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Deserializer;
use serde_json::error::Category;

/// Python's `json` writes these, though JSON has no such numbers.
pub fn without_python_numbers(text: String) -> String {
    let numbers = [(": NaN", ": null"), (": Infinity", ": 1e308")];
    numbers
        .into_iter()
        .fold(text, |text, (own, plain)| if text.contains(own) { text.replace(own, plain) } else { text })
}

/// Those of the file's first object.
pub fn keys(text: &str, wanted: &str) -> Result<BTreeMap<String, IgnoredAny>, Invalid> {
    match Deserializer::from_str(text).into_iter().next() {
        None => Err(Invalid::new("it is empty", wanted)),
        Some(_) if !text.trim_start().starts_with('{') => {
            Err(Invalid::new("it is not a JSON object", wanted))
        }
        Some(first) => first.map_err(|error| unreadable(&error, "")),
    }
}

/// Each value of a file that has one, or one a line.
pub fn values<T: DeserializeOwned>(text: &str, tool: &str) -> impl Iterator<Item = Result<T, Invalid>> {
    Deserializer::from_str(text).into_iter().map(move |value| value.map_err(|error| unreadable(&error, tool)))
}

fn unreadable(error: &serde_json::Error, tool: &str) -> Invalid {
    let said = excerpt(&error.to_string(), 200);
    match error.classify() {
        Category::Eof => Invalid::new(
            format!("it is cut short, at line {}", error.line()),
            "Copy the whole file, once the tool has finished writing it",
        ),
        Category::Data => Invalid::new(
            format!("it is not as {tool} writes it: {said}"),
            "Use the file as it was written; docs/migrating.md lists the versions that are known",
        ),
        Category::Syntax | Category::Io => {
            Invalid::new(format!("its JSON is damaged: {said}"), "Use the file as it was written")
        }
    }
}
