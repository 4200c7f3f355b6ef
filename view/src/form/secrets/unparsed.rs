//! Takes credentials out of text that does not parse, because it is half typed or has a mistake. The parts of such a
//! text cannot be told apart for certain, so a part that could be a credential is removed.

use loadline_shared::plan::settings::Setting;
use loadline_shared::plan::{is_secret_field, is_secret_header, named};

const QUOTES: [char; 2] = ['"', '\''];
/// The longest text after a host's colon that is taken for a mistyped port, and not for a password.
const MAX_PORT_CHARS: usize = 6;

/// Whether a value parses with a credential in a place where a saved plan does not look for one: a URL's fragment, or a
/// header's name.
pub(super) fn is_misread(field: &Setting, value: &str) -> bool {
    match field.name {
        "target" | "engine" | "other-replicas" | "metrics-url" => {
            value.split_once('#').is_some_and(|(_, end)| end.contains(['=', '@']))
        }
        "header" | "class-header" => {
            value.split([':', '=']).next().is_some_and(|name| is_secret_header("", name))
        }
        _ => false,
    }
}

/// One value of a field, without what could be a credential.
pub(super) fn public(field: &Setting, value: &str) -> String {
    match field.name {
        "target" | "other-replicas" | "metrics-url" => url(value),
        "engine" => {
            let (_, target) = named(value);
            format!("{}{}", &value[..value.len() - target.len()], url(target))
        }
        "header" | "class-header" => header(value).into(),
        "extra-body" | "engine-option" => json(value),
        _ => value.into(),
    }
}

/// A URL up to the first place where a login or a query could begin.
fn url(text: &str) -> String {
    let scheme_end = text.find("://").filter(|&at| !text[..at].contains([':', '@', '?', '#']));
    let (scheme, rest) = text.split_at(scheme_end.map_or(0, |at| at + "://".len()));
    if rest.contains('@') {
        return scheme.into();
    }
    let rest = rest.split(['?', '#']).next().unwrap_or_default();
    let is_password = |&(colon, _): &(usize, &str)| {
        let port = rest[colon + 1..].split('/').next().unwrap_or_default();
        let is_mistyped = port.starts_with(|c: char| c.is_ascii_digit()) && port.len() <= MAX_PORT_CHARS;
        !is_mistyped && !port.chars().all(|c| ":]…".contains(c) || c.is_ascii_digit())
    };
    match rest.match_indices(':').find(is_password) {
        // The ellipsis keeps the URL invalid. Without it, the user's name would be taken for a host.
        Some((colon, _)) => format!("{scheme}{}:…", &rest[..colon]),
        None => format!("{scheme}{rest}"),
    }
}

/// A line that lacks its colon or its name, or nothing if the line could hold a credential.
fn header(line: &str) -> &str {
    let is_separator = |c: char| c.is_whitespace() || ":=".contains(c);
    let (name, value) = line.trim().split_once(is_separator).unwrap_or((line, ""));
    let is_secret = is_secret_header("", line) || (!value.is_empty() && is_secret_header(name, value));
    if is_secret { "" } else { line }
}

/// Broken JSON without the values of its secret fields. Its quotes may be unbalanced, so it is read word by word.
fn json(text: &str) -> String {
    let is_separator = |c: char| c.is_whitespace() || QUOTES.contains(&c) || "{}[],:=".contains(c);
    let (mut kept, mut name, mut rest) = (String::new(), "", text);
    while let Some(start) = rest.find(|c| !is_separator(c)) {
        let (before, from_word) = rest.split_at(start);
        kept.push_str(before);
        let (word, after_word) = from_word.split_at(from_word.find(is_separator).unwrap_or(from_word.len()));
        let ends_value = |c: char| QUOTES.contains(&c) || (!before.ends_with(QUOTES) && ",}".contains(c));
        let (value, after_value) = from_word.split_at(from_word.find(ends_value).unwrap_or(from_word.len()));
        let starts_field =
            before.contains(',') && after_word.trim_start_matches(QUOTES).trim_start().starts_with(':');
        if !starts_field && is_secret_field(name, value) {
            // The name stays in force, since a list of values may follow.
            rest = after_value;
        } else {
            kept.push_str(word);
            (name, rest) = (word, after_word);
        }
    }
    kept + rest
}
