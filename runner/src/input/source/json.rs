//! JSON Lines, and JSON: a list of rows, or an object that holds one. Only one row is parsed at a time.

use std::collections::BTreeMap;

use loadline_shared::base::text::{Invalid, excerpt};
use serde::de::IgnoredAny;
use serde_json::Deserializer;
use serde_json::value::RawValue;

use super::row::{Position, Row, is_any};
use super::{Notes, Result, Take, check_size};
use crate::os::text_file::Lines;

/// The names under which an object may hold all the rows.
const WRAPPERS: [&str; 8] =
    ["data", "rows", "prompts", "examples", "instances", "items", "requests", "records"];

/// Whether a file is JSON, though its name does not say so.
pub fn opens(text: &str) -> bool {
    let text = text.trim_start();
    let mut values = Deserializer::from_str(text).into_iter::<IgnoredAny>();
    // A damaged first row must not make prompts of all the others.
    text.trim_start_matches(['[', ' ', '\t', '\r', '\n']).starts_with("{\"")
        || (text.starts_with(['{', '['])
            && values.next().is_some_and(|first| first.is_ok())
            && text[values.byte_offset()..]
                .split(['\n', '\r'])
                .next()
                .is_some_and(|rest| rest.trim().is_empty()))
}

pub fn each_row(text: &str, notes: &mut Notes, take: Take<'_>) -> Result<()> {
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
                // A line that lacks its end is found out only on the next.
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
                let beside = wrapper.iter().flat_map(|(_, others)| others);
                beside.for_each(|name| notes.add_unused("the outer object", name));
            }
            None => read(json, None, notes)?,
        }
    }
}

/// Empty unless `json` is an object.
fn fields(json: &str) -> BTreeMap<String, &RawValue> {
    serde_json::from_str(json).unwrap_or_default()
}

/// If `json` is an object that holds the list of rows, that list and the names of the other fields.
fn unwrapped(json: &str) -> Option<(&str, Vec<String>)> {
    let (lists, others): (Vec<_>, Vec<_>) = fields(json)
        .into_iter()
        .partition(|(name, list)| is_any(name, &WRAPPERS) && list.get().starts_with('['));
    let [(_, list)] = lists[..] else { return None };
    Some((list.get(), others.into_iter().map(|(name, _)| name).collect()))
}

/// `None` if `json` is itself a row, as an object or a list of messages is.
fn rows_in(json: &str) -> Option<Vec<&RawValue>> {
    if !json.starts_with('[') {
        return None;
    }
    let rows: Vec<&RawValue> = serde_json::from_str(json).ok()?;
    let first = rows.first().map(|first| fields(first.get())).unwrap_or_default();
    let has = |wanted: &[&str]| first.keys().any(|name| is_any(name, wanted));
    (!(has(&["role", "from"]) && has(&["content", "value"]))).then_some(rows)
}

/// `rest` is the text from the start of what could not be read.
fn unreadable(error: &serde_json::Error, rest: &str) -> Invalid {
    let message = error.to_string();
    let what = message.rsplit_once(" at line ").map_or(&*message, |(what, _)| what);
    if what.contains("recursion limit") {
        return Invalid::new("the row is nested over 127 levels deep", "Flatten it, or remove it");
    }
    let cause = match rest.lines().next().filter(|line| !line.starts_with(['{', '['])) {
        Some(line) => format!("\"{}\" is not JSON", excerpt(line, 40)),
        None => format!("it is not valid JSON: {what}"),
    };
    Invalid::new(
        cause,
        "Write a whole JSON object on each line, or one list of them, without comments or spare commas",
    )
}
