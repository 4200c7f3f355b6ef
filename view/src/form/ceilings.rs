//! A budget's ceilings as the fields of an editor.

use std::collections::BTreeMap;

use loadline_shared::base::text::Invalid;
use loadline_shared::base::units::{Span, to_ms, without_separators};
use loadline_shared::plan::budget::Ceilings;
use loadline_shared::plan::slo::Slo;

use super::objectives::TIME_REMEDY;

fn ceiling(text: &str) -> Result<Span, Invalid> {
    let unit = if text.ends_with(char::is_alphabetic) { "" } else { "ms" };
    (without_separators(text) + unit).parse().map_err(|_| Invalid::value(text, "a ceiling", TIME_REMEDY))
}

/// The text of each stage's ceiling. It is in milliseconds unless it names a unit, and blank for no ceiling.
#[derive(Debug, Clone, PartialEq, Eq, Default)]
pub struct TypedCeilings(pub BTreeMap<String, String>);

impl TypedCeilings {
    /// The text of these ceilings.
    pub fn of(ceilings: &Ceilings) -> Self {
        Self(ceilings.iter().map(|(stage, ceiling)| (stage.into(), to_ms(ceiling).to_string())).collect())
    }

    /// Parses and checks the ceilings. Stages keep their order in `earlier`, so that typing the same values again
    /// changes nothing.
    pub fn ceilings(&self, earlier: &Ceilings, slo: Option<&Slo>) -> Result<Ceilings, Invalid> {
        let mut parsed: Vec<(&String, Span)> = Vec::new();
        for (stage, text) in
            self.0.iter().map(|(stage, text)| (stage, text.trim())).filter(|(_, text)| !text.is_empty())
        {
            parsed.push((stage, ceiling(text)?));
        }
        parsed.sort_by_key(|(stage, _)| {
            earlier.iter().position(|(name, _)| name == *stage).unwrap_or(usize::MAX)
        });
        let ceilings = Ceilings::new(parsed)?;
        ceilings.check(slo).map(|()| ceilings)
    }

    /// The ceilings that are in force while some text may be invalid. A stage whose text is no time keeps its ceiling
    /// from `before` the edit, and so do all stages if the typed ceilings are refused together.
    pub fn in_force(&self, before: &Ceilings, slo: Option<&Slo>) -> Ceilings {
        let (mut readable, mut earlier) = (self.clone(), Self::of(before));
        for (stage, text) in &mut readable.0 {
            if !text.trim().is_empty() && ceiling(text.trim()).is_err() {
                *text = earlier.0.remove(stage).unwrap_or_default();
            }
        }
        readable.ceilings(before, slo).unwrap_or_else(|_| before.clone())
    }

    /// Adds a blank field for a stage, and returns the stage's name as a budget has it.
    pub fn add(&mut self, name: &str) -> Result<String, Invalid> {
        let checked = Ceilings::new([(name, Span(Span::MAX))])?;
        let stage: String = checked.iter().map(|(stage, _)| stage).collect();
        self.0.entry(stage.clone()).or_default();
        Ok(stage)
    }
}
