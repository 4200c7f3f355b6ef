//! How replies are graded: the graders, and the share of requests that are canaries.

use std::fmt::{self, Display};
use std::str::FromStr;

use crate::base::text::Invalid;
use crate::base::units::Share;

keywords! {
    /// How a reply is compared with the answer that is expected of it.
    pub enum Grader: "a grader" {
        /// The reply is the answer, apart from letter case, spacing and a full stop.
        Exact = "exact",
        /// The reply has the answer in it, as whole words.
        Contains = "contains",
        /// The number that the reply marks as its result, or else its last number, equals the answer.
        Number = "number",
        /// The reply picks the right one of the row's choices.
        Choice = "choice",
        /// The answer is a regular expression, which matches somewhere in the reply.
        Regex = "regex",
        /// The reply is JSON, and equals the answer if there is one.
        Json = "json",
    }
}

/// The share of a class's requests that are canaries, above 0% and up to 100%.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct CanaryShare(pub Share);

impl FromStr for CanaryShare {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        Share::up_to_all(text).map(Self)
    }
}

impl Display for CanaryShare {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

stored_as_text!(CanaryShare);
