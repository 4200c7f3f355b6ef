//! Reading JSON without copying it, and without refusing a reply over the type of a side field.

use loadline_shared::log::record::{ErrorKind, Failure};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

pub fn parse<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, Failure> {
    serde_json::from_str(text)
        .map_err(|error| Failure::new(ErrorKind::Malformed, format!("unreadable reply ({error}): {text}")))
}

/// Whether `text` is valid JSON as far as it goes, but has no end.
pub fn is_cut_off(text: &str) -> bool {
    serde_json::from_str::<IgnoredAny>(text).is_err_and(|error| error.is_eof())
}

/// A field of any type, which may be missing.
#[derive(Debug, Clone, Copy, Default, Deserialize)]
#[serde(transparent)]
pub struct Any<'a>(#[serde(borrow)] Option<&'a RawValue>);

impl<'a> Any<'a> {
    pub fn json(self) -> &'a str {
        self.0.map_or("null", RawValue::get)
    }

    /// Whether the value is more than null, false, `""`, `[]` or `{}`.
    pub fn is_filled(self) -> bool {
        match self.json().as_bytes() {
            b"null" | b"false" | b"\"\"" => false,
            [b'[' | b'{', inner @ .., _] => !inner.trim_ascii().is_empty(),
            _ => true,
        }
    }

    /// Whether the value is a string that is not empty.
    pub fn is_text(self) -> bool {
        self.as_str().is_some_and(|word| !word.is_empty())
    }

    pub fn or(self, other: Self) -> Self {
        Self(self.0.or(other.0))
    }

    /// The value as a string, with any escapes left as they are.
    pub fn as_str(self) -> Option<&'a str> {
        self.json().strip_prefix('"')?.strip_suffix('"')
    }

    /// The value as a count, which gateways may write as `5.0` or `"5"`.
    pub fn count(self) -> Option<u32> {
        let count: f64 = self.as_str().unwrap_or(self.json()).parse().ok()?;
        (0.0..=u32::MAX.into()).contains(&count).then_some(count as u32)
    }

    /// The value as a `T`, if it is an object or a list of the right shape.
    pub fn read<T: Deserialize<'a>>(self) -> Option<T> {
        self.json().starts_with(['{', '[']).then(|| serde_json::from_str(self.json()).ok())?
    }
}
