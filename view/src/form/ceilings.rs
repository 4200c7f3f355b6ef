//! A budget's ceilings as the fields of an editor.

use std::collections::BTreeMap;

use loadline_shared::base::text::Invalid;
use loadline_shared::base::units::{Span, to_ms};
use loadline_shared::plan::budget::Ceilings;
use loadline_shared::plan::slo::Slo;

/// By stage: milliseconds unless the text names a unit. A blank is no ceiling.
#[derive(Debug, Clone, PartialEq, Eq, Default)]
pub struct TypedCeilings(pub BTreeMap<String, String>);

impl TypedCeilings {
    pub fn of(ceilings: &Ceilings) -> Self {
        Self(ceilings.iter().map(|(stage, ceiling)| (stage.into(), to_ms(ceiling).to_string())).collect())
    }

    /// They keep the order that they have in `earlier`, so that typing the same again changes nothing.
    pub fn ceilings(&self, earlier: &Ceilings, slo: Option<&Slo>) -> Result<Ceilings, Invalid> {
        let mut each: Vec<(&String, Span)> = Vec::new();
        for (stage, text) in
            self.0.iter().map(|(stage, text)| (stage, text.trim())).filter(|own| !own.1.is_empty())
        {
            let unit = if text.ends_with(char::is_alphabetic) { "" } else { "ms" };
            let remedy = "Give milliseconds above zero, such as 100";
            each.push((
                stage,
                format!("{text}{unit}").parse().map_err(|_| Invalid::value(text, "a ceiling", remedy))?,
            ));
        }
        each.sort_by_key(|(stage, _)| earlier.iter().position(|own| own.0 == *stage).unwrap_or(usize::MAX));
        let ceilings = Ceilings::new(each)?;
        ceilings.check(slo).map(|()| ceilings)
    }

    /// Adds a blank field for a stage of this name.
    pub fn add(&mut self, name: &str) -> Result<String, Invalid> {
        let checked = Ceilings::new([(name, Span(Span::LONGEST))])?;
        let stage: String = checked.iter().map(|own| own.0).collect();
        self.0.entry(stage.clone()).or_default();
        Ok(stage)
    }
}
