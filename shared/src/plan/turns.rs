//! The number of requests in a conversation.

use std::fmt::{self, Display};
use std::str::FromStr;

use super::length::Length;
use crate::base::text::Invalid;

/// The turns of a conversation, written as a length such as `4` or `2..6`, or as `all`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Turns {
    /// Every turn that a row of the dataset has.
    All,
    /// This many turns, or fewer if a row of the dataset has fewer.
    UpTo(Length),
}

impl Turns {
    /// A single request.
    pub const ONE: Self = Self::UpTo(Length::Fixed(1));
}

impl FromStr for Turns {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        if text.trim().eq_ignore_ascii_case("all") { Ok(Self::All) } else { text.parse().map(Self::UpTo) }
    }
}

impl Display for Turns {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::All => f.write_str("all"),
            Self::UpTo(length) => length.fmt(f),
        }
    }
}

stored_as_text!(Turns, {"type": ["integer", "string"], "examples": [4, "2..6", "all"]});
