//! A row of any format: fields that are found by name, whatever its letter case, spaces and signs.

use std::fmt::{self, Display};
use std::rc::Rc;

use loadline_shared::base::text::{Invalid, excerpt};
use loadline_shared::plan::length::Length;
use serde_json::Value;

use super::Result;
use super::number::with_mark;

const MOST_LISTED: usize = 12;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Position {
    Line(u64),
    /// An item of a JSON list, all of which may be on one line.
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

#[derive(Debug)]
pub struct Row {
    pub position: Position,
    pub fields: Vec<(Rc<str>, Value)>,
}

/// The letters and digits of a name, in lower case.
pub fn letters(name: &str) -> impl Iterator<Item = char> {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase)
}

/// Whether two names are the same but for letter case, spaces and signs.
pub fn is_named(name: &str, wanted: &str) -> bool {
    // Each field of each row is held against dozens of names, and most differ in their first letter.
    let first = |name: &str| {
        name.bytes().next().filter(u8::is_ascii_alphanumeric).map(|byte| byte.to_ascii_lowercase())
    };
    first(name).zip(first(wanted)).is_none_or(|(own, other)| own == other)
        && letters(name).eq(letters(wanted))
}

pub fn is_any(name: &str, wanted: &[&str]) -> bool {
    wanted.iter().any(|wanted| is_named(name, wanted))
}

/// `"id", "question"`.
pub fn listed<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let quoted: Vec<String> =
        names.take(MOST_LISTED).map(|name| format!("\"{}\"", excerpt(name, 40))).collect();
    if quoted.is_empty() { "no field".into() } else { quoted.join(", ") }
}

/// A value as it was written, for a message.
pub fn shown(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

pub fn is_blank(value: &Value) -> bool {
    value.is_null() || value.as_str().is_some_and(|text| text.trim().is_empty())
}

/// A number of tokens, from zero up.
pub fn token_count(value: &Value) -> Result<u32> {
    let number = match value.as_str().map(str::trim) {
        Some(text) => match [with_mark(text, '.'), with_mark(text, ',')] {
            // Nobody gives tokens three decimals after a comma, but programs do after a point.
            [Some(plain), Some(other)] if plain < other => {
                let cause = format!("\"{text}\" may be {plain} or {other}");
                return Err(Invalid::new(cause, "Write whole numbers without a point between thousands"));
            }
            [plain, other] => plain.or(other),
        },
        None => value.as_f64(),
    };
    let whole = number.filter(|number| number.fract() == 0.0 && (0.0..=Length::MOST.into()).contains(number));
    whole.map(|number| number as u32).ok_or_else(|| {
        Invalid::value(
            &shown(value),
            "a number of tokens",
            "Write a whole number of up to 10,000,000, in plain digits",
        )
    })
}

impl Row {
    /// A bare text is a prompt, and a bare list is of messages.
    pub fn of(position: Position, value: Value) -> Result<Self> {
        let fields = match value {
            Value::Object(fields) => fields.into_iter().map(|(name, value)| (name.into(), value)).collect(),
            Value::String(_) => vec![("prompt".into(), value)],
            Value::Array(_) => vec![("messages".into(), value)],
            _ => return Err(Invalid::value(&shown(&value), "a row", "Write each as a JSON object")),
        };
        Ok(Self { position, fields })
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.fields.iter().map(|(name, _)| &**name)
    }

    pub fn has(&self, wanted: &[&str]) -> bool {
        self.names().any(|name| is_any(name, wanted))
    }

    /// Takes out the first of the `wanted` fields that is not blank, with its name as it is wanted.
    pub fn take<'a>(&mut self, wanted: &[&'a str]) -> Result<Option<(&'a str, Value)>> {
        for &name in wanted {
            let mut found =
                self.fields.iter_mut().filter(|field| is_named(&field.0, name) && !is_blank(&field.1));
            let Some((_, value)) = found.next() else { continue };
            if found.any(|(_, other)| other != value) {
                return Err(Invalid::new(format!("two fields are named \"{name}\""), "Rename or remove one"));
            }
            return Ok(Some((name, value.take())));
        }
        Ok(None)
    }

    /// Takes out the first of the `wanted` fields whose value `fits`.
    pub fn take_if(&mut self, wanted: &[&str], fits: impl Fn(&Value) -> bool) -> Result<Option<Value>> {
        let holds =
            |wanted: &&str| self.fields.iter().any(|(name, value)| is_named(name, wanted) && fits(value));
        let fitting: Vec<&str> = wanted.iter().copied().filter(holds).collect();
        Ok(self.take(&fitting)?.map(|(_, value)| value))
    }

    /// Takes out the first of the `wanted` fields that is not blank, as a number of tokens.
    pub fn take_tokens(&mut self, wanted: &[&str]) -> Result<Option<u32>> {
        let tokens = |(name, value): (&str, Value)| token_count(&value).map_err(|invalid| invalid.at(name));
        self.take(wanted)?.map(tokens).transpose()
    }
}
