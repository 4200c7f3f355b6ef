//! How a setting appears on the command line.

use super::key::Write;
use crate::base::text::Invalid;
use crate::plan::file::PlanFile;

/// A section of `--help`. The sections are shown in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Heading {
    /// The flags that only `loadline sweep` has.
    Search,
    /// The flags that only `loadline run` has.
    Load,
    /// The flags that only `loadline batch` has.
    Batches,
    /// The flags under no heading of their own.
    Options,
    /// The SLO and the latency budget.
    Objectives,
    /// How to speak to the server.
    Server,
    /// What is sent.
    Workload,
    /// What only the APIs without output tokens are sent.
    OtherApis,
    /// Tool results, long contexts, and users who give up.
    Agents,
    /// How the replies are checked.
    Quality,
    /// How each step is run.
    Steps,
    /// Safety limits.
    Limits,
    /// Retries of failed requests.
    Retries,
    /// Server metrics and tracing headers.
    Metrics,
    /// The figures for sizing a deployment.
    Sizing,
    /// What is printed and saved.
    Output,
    /// The load generator itself.
    Generator,
}

impl Heading {
    /// The section's title, or `None` for the general options.
    pub fn title(self) -> Option<&'static str> {
        Some(match self {
            Self::Search => "Sweep",
            Self::Load => "Load",
            Self::Batches => "Batches",
            Self::Options => return None,
            Self::Objectives => "Objectives",
            Self::Server => "Server",
            Self::Workload => "Workload",
            Self::OtherApis => "Embeddings, reranking and audio",
            Self::Agents => "Agents, and users who give up",
            Self::Quality => "Quality of the replies",
            Self::Steps => "Steps",
            Self::Limits => "Safety limits",
            Self::Retries => "Retries",
            Self::Metrics => "Metrics and tracing",
            Self::Sizing => "Sizing",
            Self::Output => "Output",
            Self::Generator => "Load generator",
        })
    }
}

type Check = fn(&str) -> Result<(), Invalid>;

/// A flag of the command line.
#[derive(Debug, Clone, Copy)]
pub struct Flag {
    /// The section of `--help` that lists the flag.
    pub heading: Heading,
    /// The flag's position in its section.
    pub position: u8,
    /// What `--help` calls the value, such as `TIME`. It is empty for a switch.
    pub value_name: &'static str,
    /// The text in `--help`.
    pub help: &'static str,
    /// Whether the flag may be given several times.
    pub is_repeated: bool,
    /// The flags that cannot be typed together with this one.
    pub conflicts: &'static [&'static str],
    pub(super) is_for_all_classes: bool,
    pub(super) check: Option<Check>,
    pub(super) write: Option<Write>,
    pub(super) clear_replaced: fn(&mut PlanFile),
}

impl Flag {
    /// A flag that is given once.
    pub const fn new(heading: Heading, position: u8, value_name: &'static str, help: &'static str) -> Self {
        Self {
            heading,
            position,
            value_name,
            help,
            is_repeated: false,
            conflicts: &[],
            is_for_all_classes: false,
            check: None,
            write: None,
            clear_replaced: |_| (),
        }
    }

    /// Allows the flag several times.
    pub const fn repeated(self) -> Self {
        Self { is_repeated: true, ..self }
    }

    /// Refuses the flag together with any of these others.
    pub const fn conflicts_with(self, conflicts: &'static [&'static str]) -> Self {
        Self { conflicts, ..self }
    }

    /// Allows a flag of a class in a plan that has several classes.
    pub(super) const fn for_all_classes(self) -> Self {
        Self { is_for_all_classes: true, ..self }
    }

    /// Leaves the value unchecked until it is written. The argument parser quotes a bad value in its error, and
    /// this value may hold a secret or depend on the plan.
    pub(super) const fn checked_late(self) -> Self {
        Self { check: Some(|_| Ok(())), ..self }
    }

    /// Gives the flag a wider syntax than the form's field has.
    pub(super) const fn parsed_by(self, check: Check, write: Write) -> Self {
        Self { check: Some(check), write: Some(write), ..self }
    }

    /// Clears the other keys of a plan file that the flag replaces.
    pub(super) const fn replacing(self, clear_replaced: fn(&mut PlanFile)) -> Self {
        Self { clear_replaced, ..self }
    }
}
