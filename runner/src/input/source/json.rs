//! Reads JSON Lines, a JSON list of rows, or a JSON object that holds such a list. Rows are parsed one at a time.

use std::collections::BTreeMap;

use loadline_shared::analysis::warning::files::FieldScope;
use loadline_shared::base::text::{Invalid, excerpt};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Deserializer;
use serde_json::value::RawValue;

use super::row::{Position, Row, matches_any};
use super::{Notes, Portions, Result, RowHandler, check_size};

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

/// How far a JSON text has been read.
#[derive(Default)]
struct Reader {
    has_values: bool,
    /// The number of items that have been read of a list that is too long for one portion, while that list is open.
    items_of_open_list: Option<u32>,
}

/// Passes each row of a JSON text to `take`.
pub fn each_row(mut portions: Portions, notes: &mut Notes, take: RowHandler<'_>) -> Result<()> {
    let mut reader = Reader::default();
    loop {
        let used = reader.read(&portions, notes, take)?;
        if portions.is_last() {
            return Ok(());
        }
        portions.advance(used)?;
    }
}

impl Reader {
    /// Reads the values that are complete in a portion. Returns the number of bytes that they take.
    fn read(&mut self, portion: &Portions, notes: &mut Notes, take: RowHandler<'_>) -> Result<usize> {
        // A portion may end inside a number, as in `1.` or `2e-`. The parser calls that an invalid number and not an
        // early end, so such characters are left for the next portion.
        let cut_number: &[char] = if portion.is_last() { &[] } else { &['.', 'e', 'E', '+', '-'] };
        let (text, mut used) = (portion.text().trim_end_matches(cut_number), 0);
        let mut lines = portion.lines(text);
        let mut read_row = |json: &str, item: Option<u32>, notes: &mut Notes| {
            let line = lines.of(json);
            let position = item.map_or(Position::Line(line), |item| Position::Item { line, item });
            check_size(json.len(), position)?;
            let value = serde_json::from_str(json).map_err(|error| unreadable(&error, "").at(position))?;
            take(Row::of(position, value).map_err(|invalid| invalid.at(position))?, notes)
        };
        loop {
            let mut rest = text[used..].trim_start();
            match (self.items_of_open_list, rest.as_bytes().first()) {
                (Some(_), Some(b']')) => {
                    (self.items_of_open_list, used) = (None, text.len() - rest.len() + 1);
                    continue;
                }
                (Some(1..), Some(b',')) => rest = rest[1..].trim_start(),
                (None, None) => return Ok(used),
                _ => {}
            }
            let mut values = Deserializer::from_str(rest);
            let json = match <&RawValue>::deserialize(&mut values) {
                Ok(value) => value.get(),
                Err(error) if error.is_eof() && !portion.is_last() => {
                    if self.has_values || !rest.starts_with('[') || starts_with_a_message(&rest[1..]) {
                        return Ok(used);
                    }
                    (self.has_values, self.items_of_open_list) = (true, Some(0));
                    used = text.len() - rest.len() + 1;
                    continue;
                }
                Err(error) => {
                    // A line that is cut short makes the parser fail on the next line, so the start of the value is
                    // reported.
                    let later_lines = if rest.starts_with('[') { error.line() as u64 - 1 } else { 0 };
                    let line = portion.lines(text).of(rest) + later_lines;
                    return Err(unreadable(&error, rest).at(Position::Line(line)));
                }
            };
            used = text.len() - rest.len() + json.len();
            let is_whole_file =
                !std::mem::replace(&mut self.has_values, true) && text[used..].trim().is_empty();
            if let Some(items) = &mut self.items_of_open_list {
                *items += 1;
                read_row(json, Some(*items), notes)?;
                continue;
            }
            let wrapper = is_whole_file.then(|| unwrapped(json)).flatten();
            match rows_in(wrapper.as_ref().map_or(json, |(list, _)| list), is_whole_file) {
                Some(rows) => {
                    rows.iter()
                        .zip(1..)
                        .try_for_each(|(row, item)| read_row(row.get(), Some(item), notes))?;
                    let other_fields = wrapper.iter().flat_map(|(_, others)| others);
                    other_fields.for_each(|name| notes.add_unused(FieldScope::OuterObject, name));
                }
                None => read_row(json, None, notes)?,
            }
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

/// The rows in `json`, or `None` if `json` is itself one row: an object, a list of messages, or a list of texts in a file
/// with further values.
fn rows_in(json: &str, is_whole_file: bool) -> Option<Vec<&RawValue>> {
    let items = json.strip_prefix('[')?.trim_start();
    let is_list_of_texts = items.starts_with('"');
    if starts_with_a_message(items) || (is_list_of_texts && !is_whole_file) {
        return None;
    }
    serde_json::from_str(json).ok()
}

/// Whether the first of a list's `items` is a chat message.
fn starts_with_a_message(items: &str) -> bool {
    let first =
        BTreeMap::<String, IgnoredAny>::deserialize(&mut Deserializer::from_str(items)).unwrap_or_default();
    let has = |wanted: &[&str]| first.keys().any(|name| matches_any(name, wanted));
    has(&["role", "from"]) && has(&["content", "value"])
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
