//! A latency budget: ceilings for the stages before the first token, and who answers for each.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::str::FromStr;
use std::time::Duration;

use schemars::JsonSchema;
use serde::de::{self, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::metric::Metric;
use super::slo::Slo;
use super::stage::{self, EXECUTION};
use crate::base::text::Invalid;
use crate::base::units::{Span, to_ms};

const EXAMPLE: &str = "Write ceilings such as auth=100ms,route=100ms,queue=200ms";
const NOTE_EXAMPLE: &str = "Write STAGE=OWNER|ACTION, such as 'queue=Serving|Shed load with 429'";
const MAX_NOTE_CHARS: usize = 200;

/// The budget of each class that has one, by the class's name.
pub type Budgets = BTreeMap<String, Budget>;

/// One `[[class.budget]]` table. Without a ceiling, it only says who is responsible for the stage.
#[derive(Debug, Clone, PartialEq, Eq, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StageBudget {
    /// The stage's name, as the server reports it.
    pub stage: String,
    /// The most time that the stage may take.
    pub ceiling: Option<Span>,
    /// Who is responsible for the stage.
    pub owner: Option<String>,
    /// What to do if the stage comes near its ceiling.
    pub action: Option<String>,
    /// Where the stage begins and ends.
    pub covers: Option<String>,
}

/// The latency budget of a class. No stage is listed twice, and the stages that have ceilings come first.
#[derive(Debug, Clone, PartialEq, Eq, Default, Serialize, JsonSchema)]
pub struct Budget(Vec<StageBudget>);

/// The ceilings of a budget without its notes: `auth=100ms,queue=200ms`.
#[derive(Debug, Clone, PartialEq, Eq, Default)]
pub struct Ceilings(Vec<(String, Span)>);

impl StageBudget {
    fn notes(&self) -> [Option<&str>; 3] {
        [&self.owner, &self.action, &self.covers].map(Option::as_deref)
    }

    /// Normalises the name and the notes, and refuses a ceiling on a stage that cannot have one.
    fn checked(mut self) -> Result<Self, Invalid> {
        let remedy = format!(
            "Use the server’s name for it: up to {} letters, digits and hyphens",
            stage::MAX_NAME_BYTES
        );
        let name = stage::name(&self.stage).ok_or_else(|| Invalid::value(&self.stage, "a stage", remedy))?;
        self.stage = stage::in_budget(&name).into();
        for note in [&mut self.owner, &mut self.action, &mut self.covers] {
            *note = note.take().map(|text| text.trim().to_owned()).filter(|text| !text.is_empty());
        }
        let cannot_be_shown = |text: &str| {
            text.chars().count() > MAX_NOTE_CHARS || text.contains(|c: char| c.is_control() || c == '|')
        };
        let (cause, remedy) = match self.ceiling {
            _ if self.notes().into_iter().flatten().any(cannot_be_shown) => (
                format!("a note on {name} cannot be shown"),
                format!("Keep it to one line of {MAX_NOTE_CHARS} characters, without |"),
            ),
            Some(_) if self.stage == EXECUTION => (
                format!("{name} takes no ceiling, because it gets the rest of the TTFT limit"),
                "Leave its ceiling out".into(),
            ),
            Some(_) if !stage::precedes_first_token(&name) => (
                format!("{name} is not a stage before the first token"),
                "Leave it out. Limits on TTFT, TPOT and E2EL go in --slo".into(),
            ),
            Some(Span(Duration::ZERO)) => {
                (format!("the ceiling of {name} is zero"), "Give one above zero".into())
            }
            _ => return Ok(self),
        };
        Err(Invalid::new(cause, remedy))
    }
}

impl Budget {
    fn new(stage_budgets: impl IntoIterator<Item = StageBudget>) -> Result<Self, Invalid> {
        let mut all: Vec<StageBudget> = Vec::new();
        for stage_budget in stage_budgets {
            let stage_budget = stage_budget.checked()?;
            if all.iter().any(|earlier| earlier.stage == stage_budget.stage) {
                return Err(Invalid::new(
                    format!("the budget has {} twice", stage_budget.stage),
                    "Keep one of the two",
                ));
            } else if all.len() == stage::MAX_STAGES {
                return Err(Invalid::new(
                    "the budget has too many stages",
                    format!("Keep at most {}", stage::MAX_STAGES),
                ));
            }
            all.push(stage_budget);
        }
        Ok(Self::tidy(all))
    }

    /// Drops the stages that say nothing, and puts those with ceilings first.
    fn tidy(mut all: Vec<StageBudget>) -> Self {
        all.retain(|stage_budget| stage_budget.ceiling.is_some() || stage_budget.notes() != [None; 3]);
        all.sort_by_key(|stage_budget| stage_budget.ceiling.is_none());
        Self(all)
    }

    /// Whether the budget has no stage.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The entry of one stage.
    pub fn of(&self, stage: &str) -> Option<&StageBudget> {
        self.0.iter().find(|stage_budget| stage_budget.stage == stage)
    }

    /// The stages that have a ceiling, each with its ceiling.
    pub fn ceilings(&self) -> Ceilings {
        Ceilings(self.0.iter().filter_map(|entry| Some((entry.stage.clone(), entry.ceiling?))).collect())
    }

    /// Replaces all ceilings, and keeps the notes.
    pub fn set_ceilings(&mut self, ceilings: Ceilings) {
        let mut earlier = std::mem::take(&mut self.0);
        let with = |(stage, ceiling): (String, Span)| {
            let entry = earlier.extract_if(.., |entry| entry.stage == stage).next().unwrap_or_default();
            StageBudget { stage, ceiling: Some(ceiling), ..entry }
        };
        let mut all: Vec<StageBudget> = ceilings.0.into_iter().map(with).collect();
        all.extend(earlier.into_iter().map(|entry| StageBudget { ceiling: None, ..entry }));
        *self = Self::tidy(all);
    }

    /// Reads `STAGE=OWNER|ACTION|COVERS`. `ACTION` and `COVERS` may be left out.
    pub fn add_note(&mut self, text: &str) -> Result<(), Invalid> {
        let (stage, notes) =
            text.split_once('=').ok_or_else(|| Invalid::value(text, "a note", NOTE_EXAMPLE))?;
        let mut notes = notes.splitn(3, '|').map(String::from);
        let [owner, action, covers] = std::array::from_fn(|_| notes.next());
        let note = StageBudget { stage: stage.into(), ceiling: None, owner, action, covers }.checked()?;
        let mut all = self.0.clone();
        match all.iter_mut().find(|entry| entry.stage == note.stage) {
            Some(entry) => *entry = StageBudget { ceiling: entry.ceiling, ..note },
            None => all.push(note),
        }
        Self::new(all).map(|budget| *self = budget)
    }

    /// The notes of each stage, in the form that [`add_note`](Self::add_note) reads.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        self.0.iter().filter(|entry| entry.notes() != [None; 3]).map(|entry| {
            let notes = entry.notes().map(Option::unwrap_or_default).join("|");
            format!("{}={}", entry.stage, notes.trim_end_matches('|'))
        })
    }
}

impl Ceilings {
    /// Checks pairs of a stage's name and its ceiling.
    pub fn new(each: impl IntoIterator<Item = (impl Into<String>, Span)>) -> Result<Self, Invalid> {
        let stage_budgets = each.into_iter().map(|(stage, ceiling)| StageBudget {
            stage: stage.into(),
            ceiling: Some(ceiling),
            ..StageBudget::default()
        });
        Budget::new(stage_budgets).map(|budget| budget.ceilings())
    }

    /// Whether no stage has a ceiling.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each stage with its ceiling.
    pub fn iter(&self) -> impl Iterator<Item = (&str, Duration)> {
        self.0.iter().map(|(stage, ceiling)| (stage.as_str(), ceiling.0))
    }

    /// The ceiling of execution: the TTFT objective − the sum of these ceilings.
    pub(crate) fn left_of(&self, slo: Option<&Slo>) -> Result<Duration, Invalid> {
        let (_, limit) = slo.and_then(|slo| slo.limit_on(Metric::Ttft)).ok_or_else(|| {
            Invalid::new(
                "stage ceilings need a TTFT objective, and there is none",
                "Add a TTFT limit to --slo",
            )
        })?;
        let taken: Duration = self.iter().map(|(_, ceiling)| ceiling).sum();
        limit.checked_sub(taken).filter(|left| !left.is_zero()).ok_or_else(|| {
            let cause = format!(
                "the ceilings add up to {} ms, which leaves nothing of the TTFT objective of {} ms for execution",
                to_ms(taken),
                to_ms(limit)
            );
            Invalid::new(cause, "Lower a ceiling, or raise the objective")
        })
    }

    /// Refuses ceilings that leave nothing of the TTFT objective for execution.
    pub fn check(&self, slo: Option<&Slo>) -> Result<(), Invalid> {
        if self.is_empty() { Ok(()) } else { self.left_of(slo).map(drop) }
    }
}

impl FromStr for Ceilings {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let each = text.split([',', ';']).filter(|part| !part.trim().is_empty()).map(|part| {
            let (stage, ceiling) =
                part.split_once('=').ok_or_else(|| Invalid::value(part, "a ceiling", EXAMPLE))?;
            Ok((stage, ceiling.parse()?))
        });
        let ceilings = Self::new(each.collect::<Result<Vec<_>, Invalid>>()?)?;
        if ceilings.is_empty() {
            Err(Invalid::new("the budget has no ceiling", EXAMPLE))
        } else {
            Ok(ceilings)
        }
    }
}

impl Display for Ceilings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let each = self.0.iter().map(|(stage, ceiling)| format!("{stage}={ceiling}"));
        f.write_str(&each.collect::<Vec<_>>().join(","))
    }
}

/// A budget is read from tables, or from a text of ceilings as `--budget` takes it.
impl<'de> Deserialize<'de> for Budget {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct TablesOrText;

        impl<'de> Visitor<'de> for TablesOrText {
            type Value = Budget;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("[[class.budget]] tables, or ceilings such as \"auth=100ms,queue=200ms\"")
            }

            fn visit_seq<A: SeqAccess<'de>>(self, tables: A) -> Result<Budget, A::Error> {
                let stage_budgets =
                    Vec::<StageBudget>::deserialize(de::value::SeqAccessDeserializer::new(tables))?;
                Budget::new(stage_budgets).map_err(de::Error::custom)
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Budget, E> {
                let mut budget = Budget::default();
                budget.set_ceilings(text.parse().map_err(E::custom)?);
                Ok(budget)
            }
        }

        input.deserialize_any(TablesOrText)
    }
}
