//! How a setting's key is read, written and reset.

use std::fmt::Display;

use crate::base::text::Invalid;
use crate::plan::file::PlanFile;

/// Parses the values of a setting and stores them. A setting that is not repeated has one value.
pub(super) type Write = fn(&mut PlanFile, &[&str]) -> Result<(), Invalid>;

/// How a setting is typed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Control {
    /// One line of text.
    Text,
    /// One of these words.
    Choice(&'static [&'static str]),
    /// A flag without a value. In the form, it is on unless its text is blank.
    Switch,
    /// A flag that may be repeated. In the form, each line is one value.
    Lines,
    /// A path on the runner's machine. The form can upload a file for it.
    File,
}

/// A key of the plan file. A key of a class is read from the first class, and written to all classes.
#[derive(Debug, Clone, Copy)]
pub(super) struct Key {
    /// The key's name in a plan file, such as `load.duration`.
    pub path: &'static str,
    pub control: Control,
    pub read: fn(&PlanFile) -> String,
    pub write: Write,
    pub reset: fn(&mut PlanFile),
}

/// A key with functions of its own to read and write it: `key!(labels, read, write)`.
macro_rules! key {
    (class.$field:ident, $read:expr, $write:expr) => {
        Key {
            path: concat!("class.", stringify!($field)),
            control: Control::Text,
            read: $read,
            write: $write,
            reset: |plan| plan.classes.iter_mut().for_each(|class| class.$field = Class::default().$field),
        }
    };
    ($($field:ident).+, $read:expr, $write:expr) => {
        Key {
            path: stringify!($($field).+),
            control: Control::Text,
            read: $read,
            write: $write,
            reset: |plan| plan.$($field).+ = PlanFile::default().$($field).+,
        }
    };
}

/// A key that holds `$wrap($parse(text))`, and whose text is `$show(&value)`.
macro_rules! value {
    (class.$field:ident, $show:expr, $parse:expr, $wrap:expr) => {
        key!(class.$field, |plan| $show(&plan.classes[0].$field), |plan, values| {
            let value = $parse(&values.join(",")).map($wrap)?;
            plan.classes.iter_mut().for_each(|class| class.$field = Clone::clone(&value));
            Ok(())
        })
    };
    ($($field:ident).+, $show:expr, $parse:expr, $wrap:expr) => {
        key!($($field).+, |plan| $show(&plan.$($field).+), |plan, values| {
            plan.$($field).+ = $parse(&values.join(",")).map($wrap)?;
            Ok(())
        })
    };
}

/// A key that is an `Option`. It is parsed with `FromStr`, unless a parser follows: `optional!(load.steps, whole)`.
macro_rules! optional {
    ($($field:ident).+) => { optional!($($field).+, str::parse) };
    ($($field:ident).+, $parse:expr) => { value!($($field).+, key::show_optional, $parse, Some) };
}

/// A key that always has a value: `defaulted!(seed, whole)`.
macro_rules! defaulted {
    ($($field:ident).+, $parse:expr) => {
        value!($($field).+, ToString::to_string, $parse, std::convert::identity)
    };
}

/// A Boolean key, with the value that the flag gives it: `switch!(target.stream = false)`.
macro_rules! switch {
    ($($field:ident).+ = $on:literal) => {
        Key { control: Control::Switch, ..value!($($field).+, key::show_switch::<$on>, key::text, |_| $on) }
    };
}

pub(super) fn show_optional(value: &Option<impl Display>) -> String {
    value.as_ref().map(ToString::to_string).unwrap_or_default()
}

pub(super) fn show_switch<const ON: bool>(value: &bool) -> String {
    if *value == ON { "on" } else { "" }.into()
}

/// The parser of a key that takes any text.
pub(super) fn text(text: &str) -> Result<String, Invalid> {
    Ok(text.into())
}
