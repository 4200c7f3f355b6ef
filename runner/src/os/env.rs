//! Environment variables. A blank variable counts as unset, because a CI job sets a missing secret to a blank.

use loadline_shared::plan::{MIN_SECRET_LENGTH, is_secret_variable};
use loadline_view::protocol::KEY_VARIABLE;

/// A function that looks up a variable as [`var`] does. Tests pass one in place of the real environment.
pub type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

/// The trimmed value of a variable, unless it is unset or blank.
pub fn var(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// The values of the variables whose names say that they hold a credential.
pub fn secrets() -> impl Iterator<Item = String> {
    let texts =
        std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let is_secret = |(name, value): &(String, String)| {
        value.len() >= MIN_SECRET_LENGTH && is_secret_variable(name, value)
    };
    texts.filter(is_secret).map(|(_, value)| value)
}

/// The default API key.
pub fn api_key() -> Option<String> {
    var(KEY_VARIABLE)
}
