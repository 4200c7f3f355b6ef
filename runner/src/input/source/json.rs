//! Reads JSON Lines, a JSON list of rows, or a JSON object that holds such a list. Rows are parsed one at a time.

use std::collections::BTreeMap;

use loadline_shared::analysis::warning::files::FieldScope;
use loadline_shared::base::text::{Invalid, excerpt};
use serde::de::IgnoredAny;
use serde_json::Deserializer;
use serde_json::value::RawValue;

use super::row::{Position, Row, matches_any};
use super::{Notes, Result, RowHandler, check_size};
use crate::os::text_file::Lines;

const MAX_QUOTED_CHARS: usize = 40;

/// The field names under which an outer object may hold the list of rows.
const WRAPPER_FIELDS: [&str; 8] =
    ["data", "rows", "prompts", "examples", "instances", "items", "requests", "records"];

/// Whether `text` starts like JSON. It is used when the file's name does not give the format.
pub fn looks_like_json(text: &str) -> bool {
    let text = text.trim_start();
    let mut values = Deserializer::from_str(text).into_iter::<IgnoredAny>();
    // A start of `{"` is enough, or a damaged first row would turn every line into a plain-text prompt.
    text.trim_start_matches(['[', ' ', '\t', '\r', '\n']).starts_with("{\"")
        || (text.starts_with(['{', '['])
            && values.next().is_some_and(|first| first.is_ok())
            && text[values.byte_offset()..]
                .split(['\n', '\r'])
                .next()
                .is_some_and(|rest| rest.trim().is_empty()))
}

/// Passes each row of a JSON text to `take`.
pub fn each_row(text: &str, notes: &mut Notes, take: RowHandler<'_>) -> Result<()> {
    let (mut lines, mut values) = (Lines::new(text), Deserializer::from_str(text).into_iter::<&RawValue>());
    let mut read = |json: &str, item: Option<u32>, notes: &mut Notes| {
        let line = lines.of(json);
        let position = item.map_or(Position::Line(line), |item| Position::Item { line, item });
        check_size(json.len(), position)?;
        let value = serde_json::from_str(json).map_err(|error| unreadable(&error, "").at(position))?;
        take(Row::of(position, value).map_err(|invalid| invalid.at(position))?, notes)
    };
    loop {
        let rest = text[values.byte_offset()..].trim_start();
        let json = match values.next() {
            None => return Ok(()),
            Some(Ok(value)) => value.get(),
            Some(Err(error)) => {
                // A line that is cut short makes the parser fail on the next line, so the start of the value is
                // reported.
                let line =
                    if rest.starts_with('[') { error.line() as u64 } else { Lines::new(text).of(rest) };
                return Err(unreadable(&error, rest).at(Position::Line(line)));
            }
        };
        let wrapper = (json.len() == text.trim().len()).then(|| unwrapped(json)).flatten();
        let list = wrapper.as_ref().map_or(json, |(list, _)| list);
        match rows_in(list) {
            Some(rows) => {
                rows.iter().zip(1..).try_for_each(|(row, item)| read(row.get(), Some(item), notes))?;
                let other_fields = wrapper.iter().flat_map(|(_, others)| others);
                other_fields.for_each(|name| notes.add_unused(FieldScope::OuterObject, name));
            }
            None => read(json, None, notes)?,
        }
    }
}

/// The fields of `json`, or none if it is not an object.
fn fields(json: &str) -> BTreeMap<String, &RawValue> {
    serde_json::from_str(json).unwrap_or_default()
}

/// If `json` is an object that holds the list of rows, returns that list and the names of the other fields.
fn unwrapped(json: &str) -> Option<(&str, Vec<String>)> {
    let (lists, others): (Vec<_>, Vec<_>) = fields(json)
        .into_iter()
        .partition(|(name, list)| matches_any(name, &WRAPPER_FIELDS) && list.get().starts_with('['));
    // One of WEKA's sessions has a list of requests too, but is itself a row.
    let is_session = others.iter().any(|(name, _)| name == "block_size")
        && others.iter().any(|(name, _)| name == "id" || name == "models");
    let ([(_, list)], false) = (&lists[..], is_session) else { return None };
    Some((list.get(), others.into_iter().map(|(name, _)| name).collect()))
}

/// The rows in `json`, or `None` if `json` is itself one row: an object, or a list of messages.
fn rows_in(json: &str) -> Option<Vec<&RawValue>> {
    if !json.starts_with('[') {
        return None;
    }
    let rows: Vec<&RawValue> = serde_json::from_str(json).ok()?;
    let first = rows.first().map(|first| fields(first.get())).unwrap_or_default();
    let has = |wanted: &[&str]| first.keys().any(|name| matches_any(name, wanted));
    (!(has(&["role", "from"]) && has(&["content", "value"]))).then_some(rows)
}

/// The error for invalid JSON. `rest` is the text from the start of the value that failed.
fn unreadable(error: &serde_json::Error, rest: &str) -> Invalid {
    let message = error.to_string();
    let what = message.rsplit_once(" at line ").map_or(&*message, |(what, _)| what);
    if what.contains("recursion limit") {
        return Invalid::new("the row is nested over 127 levels deep", "Flatten it, or remove it");
    }
    let cause = match rest.lines().next().filter(|line| !line.starts_with(['{', '['])) {
        Some(line) => format!("\"{}\" is not JSON", excerpt(line, MAX_QUOTED_CHARS)),
        None => format!("it is not valid JSON: {what}"),
    };
    Invalid::new(
        cause,
        "Write a whole JSON object on each line, or one list of them, without comments or spare commas",
    )
}
