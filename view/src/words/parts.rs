//! The pieces that a report is made of: labelled lines, the headline and the cards.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

/// One line of a report: a label, such as `Capacity`, and its text.
pub type Fact = (&'static str, String);

/// The width of the column of labels, where facts are laid out as plain text.
pub const LABEL_WIDTH: usize = 15;

/// Whether a headline is good news or bad, which decides its colour.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
pub enum Tone {
    /// Neither good nor bad.
    #[default]
    Plain,
    /// Good news, such as an SLO that is met.
    Pass,
    /// Bad news, such as a missed SLO or a failed run.
    Fail,
}

/// A result in a sentence or two, split around the words to emphasise.
#[derive(Debug, Clone, PartialEq, Eq, Default, Serialize, Deserialize)]
pub struct Headline {
    /// The text before the emphasised words.
    pub before: String,
    /// The emphasised words.
    pub stress: String,
    /// The colour of the emphasised words.
    pub tone: Tone,
    /// The text after the emphasised words, with the full stop.
    pub after: String,
}

impl Display for Headline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}{}", self.before, self.stress, self.after)
    }
}

/// One key figure, as a page shows it in a box.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Card {
    /// The name of the figure, such as `Capacity`.
    pub label: String,
    /// The value with its unit.
    pub figure: String,
    /// A few words beside the value, such as its confidence interval.
    pub aside: String,
    /// A sentence or two of explanation.
    pub detail: String,
}

impl Card {
    pub(super) fn new(
        label: &str,
        figure: impl Into<String>,
        aside: impl Into<String>,
        detail: impl Into<String>,
    ) -> Self {
        Self { label: label.into(), figure: figure.into(), aside: aside.into(), detail: detail.into() }
    }
}
