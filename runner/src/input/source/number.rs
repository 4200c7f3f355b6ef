//! Numbers as spreadsheets and people write them.

use loadline_shared::length::Length;
use loadline_shared::text::Invalid;
use serde_json::Value;

use super::Result;
use super::row::shown;

/// The signs between thousands that are never a decimal mark.
const GAPS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];

/// `text`, if it is a number with this decimal mark. The other mark may stand between thousands.
pub fn with_mark(text: &str, mark: char) -> Option<f64> {
    let (whole, fraction) = text.split_once(mark).unwrap_or((text, ""));
    let groups: Vec<&str> = whole.split(|c| GAPS.contains(&c) || c == ',' || c == '.').collect();
    let (first, later) = groups.split_first()?;
    let is_grouped = (1..=3).contains(&first.len())
        && !first.starts_with('0')
        && later.iter().all(|group| group.len() == 3 && group.bytes().all(|byte| byte.is_ascii_digit()));
    let point = if fraction.is_empty() { "" } else { "." };
    let number: f64 = format!("{}{point}{fraction}", groups.concat()).parse().ok()?;
    (number.is_finite() && (later.is_empty() || is_grouped)).then_some(number)
}

/// A number of tokens, from zero up.
pub fn tokens(value: &Value) -> Result<u32> {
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
