//! Parses numbers as spreadsheets and people write them.

/// The thousands separators that are never a decimal mark.
const THOUSANDS_SEPARATORS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];

/// Parses `text` as a number whose decimal mark is `mark`. The other mark may separate thousands.
pub fn parse_number(text: &str, mark: char) -> Option<f64> {
    let (whole, fraction) = text.split_once(mark).unwrap_or((text, ""));
    let groups: Vec<&str> =
        whole.split(|c| THOUSANDS_SEPARATORS.contains(&c) || c == ',' || c == '.').collect();
    let (first, later) = groups.split_first()?;
    let is_grouped = (1..=3).contains(&first.len())
        && !first.starts_with('0')
        && later.iter().all(|group| group.len() == 3 && group.bytes().all(|byte| byte.is_ascii_digit()));
    let point = if fraction.is_empty() { "" } else { "." };
    let number: f64 = format!("{}{point}{fraction}", groups.concat()).parse().ok()?;
    (number.is_finite() && (later.is_empty() || is_grouped)).then_some(number)
}
