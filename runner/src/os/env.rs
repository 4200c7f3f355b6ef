//! Environment variables. One that is blank counts as unset, as it is in a CI job that lacks a secret.

use loadline_view::protocol::KEY_VARIABLE;

/// A function that looks up a variable as [`var`] does. Tests pass one in place of the real environment.
pub type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

pub fn var(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

pub fn api_key() -> Option<String> {
    var(KEY_VARIABLE)
}
