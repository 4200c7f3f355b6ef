//! Environment variables. A blank variable counts as unset, because a CI job sets a missing secret to a blank.

use loadline_view::protocol::KEY_VARIABLE;

/// A function that looks up a variable as [`var`] does. Tests pass one in place of the real environment.
pub type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

/// The trimmed value of a variable, unless it is unset or blank.
pub fn var(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// The default API key.
pub fn api_key() -> Option<String> {
    var(KEY_VARIABLE)
}
