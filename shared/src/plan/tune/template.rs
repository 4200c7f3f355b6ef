//! Text with placeholders such as `{tp}`. Other braces, as in JSON or in `${HOME}`, are plain text.

use std::ops::Range;

/// The placeholder for a free port.
pub const PORT: &str = "port";

/// Whether loadline fills in this placeholder itself, so that no setting may have its name.
pub fn is_reserved(name: &str) -> bool {
    [PORT, "conversation", "request"].contains(&name)
}

/// Whether `text` can be the name of a setting.
pub(super) fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic()) && text.chars().all(is_name_character)
}

fn is_name_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-')
}

/// The name of each placeholder in `text`, and its place with the braces.
fn find(text: &str) -> impl Iterator<Item = (&str, Range<usize>)> {
    text.match_indices('{').filter_map(|(start, _)| {
        let rest = &text[start + 1..];
        let (name, after) = rest.split_at(rest.find(|character| !is_name_character(character))?);
        let is_placeholder = is_name(name) && after.starts_with('}') && !text[..start].ends_with('$');
        is_placeholder.then_some((name, start..start + name.len() + 2))
    })
}

/// The names of the placeholders in `text`.
pub fn placeholders(text: &str) -> impl Iterator<Item = &str> {
    find(text).map(|(name, _)| name)
}

/// Replaces each placeholder for which there is a value. A value is never searched for further placeholders.
pub(super) fn fill<'a>(text: &str, value_of: impl Fn(&str) -> Option<&'a str>) -> String {
    let (mut filled, mut copied) = (String::new(), 0);
    for (name, place) in find(text) {
        if let Some(value) = value_of(name) {
            filled += &text[copied..place.start];
            filled += value;
            copied = place.end;
        }
    }
    filled + &text[copied..]
}
