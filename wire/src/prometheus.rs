//! The lines of a page of Prometheus metrics.

use crate::stages::split_unquoted;

/// Larger values are ignored. No real count or time is so large, and sums of smaller ones stay finite.
const MAX_VALUE: f64 = 1e18;

/// A line of the form `name{labels} value`.
pub(crate) struct Line<'a> {
    pub name: &'a str,
    labels: &'a str,
    pub value: f64,
}

impl<'a> Line<'a> {
    /// Returns `None` for a comment, a malformed line, or a value that is negative or too large.
    pub fn parse(line: &'a str) -> Option<Self> {
        let line = line.trim_start();
        let (name, rest) = line.split_at(line.find(['{', ' ', '\t'])?);
        let (labels, rest) = match rest.trim_start().strip_prefix('{') {
            Some(rest) => rest.split_at(split_unquoted(rest, '}').next()?.len()),
            None => ("", rest),
        };
        let value = rest.trim_start_matches('}').split_whitespace().next()?;
        Some(Self {
            name,
            labels,
            value: value.parse().ok().filter(|value| (0.0..=MAX_VALUE).contains(value))?,
        })
    }

    /// Each label as it is written, such as `engine="0"`.
    pub fn labels(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        split_unquoted(self.labels, ',').map(str::trim)
    }
}

/// Whether a line's name is `name`. An exporter in between may write a colon as an underscore.
pub(crate) fn is_named(written: &str, name: &str) -> bool {
    written.len() == name.len()
        && written.bytes().zip(name.bytes()).all(|(a, b)| a == b || (a, b) == (b'_', b':'))
}
