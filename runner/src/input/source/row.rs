//! A row of any file format. Its fields are found by name, ignoring letter case, spaces and punctuation.

use std::fmt::{self, Display};
use std::rc::Rc;

use loadline_shared::base::text::{Invalid, excerpt};
use loadline_shared::plan::length::Length;
use serde_json::Value;

use super::Result;
use super::number::parse_number;

const MAX_NAME_CHARS: usize = 40;
const MAX_LISTED_NAMES: usize = 12;

/// Where a row is in its file, for messages.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Position {
    Line(u64),
    /// An item of a JSON list. The item's number is needed because a whole list may be on one line.
    Item {
        line: u64,
        item: u32,
    },
    /// A record of a file that has no lines, counted from 1.
    Record(u64),
}

impl Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(line) => write!(f, "line {line}"),
            Self::Item { line, item } => write!(f, "line {line}, item {item}"),
            Self::Record(number) => write!(f, "row {number}"),
        }
    }
}

/// The named fields of one row. Readers take fields out, and whatever remains is reported as unused.
#[derive(Debug)]
pub struct Row {
    pub position: Position,
    pub fields: Vec<(Rc<str>, Value)>,
}

/// The letters and digits of a name, in lower case.
pub fn letters(name: &str) -> impl Iterator<Item = char> {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase)
}

/// Whether two names are equal, ignoring letter case, spaces and punctuation.
pub fn names_match(name: &str, wanted: &str) -> bool {
    // The first letters are compared first, for speed: each field of each row is checked against dozens of names.
    let first = |name: &str| {
        name.bytes().next().filter(u8::is_ascii_alphanumeric).map(|byte| byte.to_ascii_lowercase())
    };
    first(name).zip(first(wanted)).is_none_or(|(left, right)| left == right)
        && letters(name).eq(letters(wanted))
}

/// Whether `name` matches one of the `wanted` names.
pub fn matches_any(name: &str, wanted: &[&str]) -> bool {
    wanted.iter().any(|wanted| names_match(name, wanted))
}

/// The names in quotes for a message, such as `"id", "question"`.
pub fn quoted_names<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let quoted: Vec<String> =
        names.take(MAX_LISTED_NAMES).map(|name| format!("\"{}\"", excerpt(name, MAX_NAME_CHARS))).collect();
    if quoted.is_empty() { "no field".into() } else { quoted.join(", ") }
}

/// A value as the user wrote it, for a message.
pub fn as_written(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

pub fn is_blank(value: &Value) -> bool {
    value.is_null() || value.as_str().is_some_and(|text| text.trim().is_empty())
}

/// Whether a value is blank, or is an empty list.
pub fn holds_nothing(value: &Value) -> bool {
    is_blank(value) || value.as_array().is_some_and(Vec::is_empty)
}

/// Reads a whole number of tokens, which may be zero.
pub fn token_count(value: &Value) -> Result<u32> {
    let number = match value.as_str().map(str::trim) {
        Some(text) => match [parse_number(text, '.'), parse_number(text, ',')] {
            // "1,000" is a thousand, but "1.000" is ambiguous, because programs do write 1 in that way.
            [Some(with_point), Some(other)] if with_point < other => {
                let cause = format!("\"{text}\" may be {with_point} or {other}");
                return Err(Invalid::new(cause, "Write whole numbers without a point between thousands"));
            }
            [with_point, other] => with_point.or(other),
        },
        None => value.as_f64(),
    };
    let whole = number.filter(|number| number.fract() == 0.0 && (0.0..=Length::MAX.into()).contains(number));
    whole.map(|number| number as u32).ok_or_else(|| {
        Invalid::value(
            &as_written(value),
            "a number of tokens",
            "Write a whole number of up to 10,000,000, in plain digits",
        )
    })
}

impl Row {
    /// Makes a row of a JSON value. A bare list of objects is a list of messages. A bare string, or any other bare
    /// list, is what a field `prompt` would hold.
    pub fn of(position: Position, value: Value) -> Result<Self> {
        let fields = match value {
            Value::Object(fields) => fields.into_iter().map(|(name, value)| (name.into(), value)).collect(),
            Value::Array(_) if value[0].is_object() => vec![("messages".into(), value)],
            Value::String(_) | Value::Array(_) => vec![("prompt".into(), value)],
            _ => return Err(Invalid::value(&as_written(&value), "a row", "Write each as a JSON object")),
        };
        Ok(Self { position, fields })
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.fields.iter().map(|(name, _)| &**name)
    }

    pub fn has(&self, wanted: &[&str]) -> bool {
        self.names().any(|name| matches_any(name, wanted))
    }

    /// Takes out the first of the `wanted` fields that is not blank. The returned name has the spelling in `wanted`.
    pub fn take<'a>(&mut self, wanted: &[&'a str]) -> Result<Option<(&'a str, Value)>> {
        for &name in wanted {
            let mut matching =
                self.fields.iter_mut().filter(|field| names_match(&field.0, name) && !is_blank(&field.1));
            let Some((_, value)) = matching.next() else { continue };
            if matching.any(|(_, other)| other != value) {
                return Err(Invalid::new(format!("two fields are named \"{name}\""), "Rename or remove one"));
            }
            return Ok(Some((name, value.take())));
        }
        Ok(None)
    }

    /// Takes out the first of the `wanted` fields whose value satisfies `fits`.
    pub fn take_if(&mut self, wanted: &[&str], fits: impl Fn(&Value) -> bool) -> Result<Option<Value>> {
        let holds =
            |wanted: &&str| self.fields.iter().any(|(name, value)| names_match(name, wanted) && fits(value));
        let fitting: Vec<&str> = wanted.iter().copied().filter(holds).collect();
        Ok(self.take(&fitting)?.map(|(_, value)| value))
    }

    /// Takes out the first of the `wanted` fields that is not blank, as a number of tokens.
    pub fn take_tokens(&mut self, wanted: &[&str]) -> Result<Option<u32>> {
        let tokens = |(name, value): (&str, Value)| token_count(&value).map_err(|invalid| invalid.at(name));
        self.take(wanted)?.map(tokens).transpose()
    }
}

/// The one field that the user `named`, or else the `usual` fields.
pub fn named_or<'a>(named: &'a Option<&'a str>, usual: &'a [&'a str]) -> &'a [&'a str] {
    named.as_ref().map_or(usual, std::slice::from_ref)
}
