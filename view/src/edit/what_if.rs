//! The question of a result page's "What if" section, as its controls and its address hold it.

mod slider;

use std::collections::BTreeMap;

use loadline_shared::base::text::Invalid;
use loadline_shared::plan::settings;
use loadline_shared::plan::{ChosenSlo, Plan, WhatIf};
use loadline_shared::report::prediction::{Predictor, Question};
use url::form_urlencoded;

pub use self::slider::Slider;
use crate::form::{flag, quoted};

/// The settings of a plan that a question may change.
const SETTINGS: [&str; 5] = ["slo", "demand", "spare", "cost-per-hour", "price"];

/// The text of each part of a question that is set, by the name of its flag.
#[derive(Debug, Clone, PartialEq, Eq, Default)]
pub struct TypedQuestion(BTreeMap<&'static str, String>);

impl TypedQuestion {
    /// The name of every part.
    pub fn names() -> impl Iterator<Item = &'static str> {
        WhatIf::NAMES.into_iter().chain(SETTINGS)
    }

    /// The question whose parts `text_of` gives by their names.
    pub fn from_parts(text_of: impl Fn(&str) -> Option<String>) -> Self {
        Self(Self::names().filter_map(|name| Some((name, text_of(name)?))).collect())
    }

    /// Reads the text that [`encoded`](Self::encoded) made.
    pub fn decoded(text: &str) -> Self {
        let parts: BTreeMap<_, _> = form_urlencoded::parse(text.as_bytes()).collect();
        Self::from_parts(|name| parts.get(name).map(ToString::to_string))
    }

    /// The parts as the query of a URL, which is how a saved page keeps them.
    pub fn encoded(&self) -> String {
        form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.0).finish()
    }

    /// The text of the part with this name, if it is set.
    pub fn get(&self, name: &str) -> Option<String> {
        self.0.get(name).cloned()
    }

    /// Sets a part. A blank text unsets it.
    pub fn set(&mut self, name: &'static str, text: String) {
        let _ = if text.trim().is_empty() { self.0.remove(name) } else { self.0.insert(name, text) };
    }

    /// Whether no part is set.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn what_if(&self) -> Result<WhatIf, Invalid> {
        WhatIf::from_parts(|name| self.get(name))
    }

    /// The page's `plan`, with the question's objectives and costs.
    fn applied_to(&self, plan: &Plan) -> Result<Plan, Invalid> {
        let typed = SETTINGS[1..].iter().filter_map(|&name| Some((name, self.0.get(name)?.as_str())));
        let cost = super::cost(typed)?.or(plan.cost);
        let slo: ChosenSlo = self.0.get("slo").map(|text| text.parse()).transpose()?.unwrap_or_default();
        slo.check(plan)?;
        Ok(Plan { cost, ..slo.applied_to(plan) })
    }

    /// The question about the page's `plan`, which is the measured plan with the page's objectives and costs.
    pub fn question(&self, predictor: &Predictor, plan: &Plan) -> Result<Question, Invalid> {
        predictor.question(self.applied_to(plan)?, &self.what_if()?)
    }

    /// The command that gives the same answer to `question`, about the `measured` plan in `folder`.
    pub fn command(&self, question: &Question, measured: &Plan, folder: &str) -> String {
        let is_other_slo = question.plan.objectives() != measured.objectives();
        let slo = is_other_slo.then(|| ("slo", ChosenSlo::of(&question.plan).to_string()));
        let parts = WhatIf::NAMES.into_iter().filter_map(|name| Some((name, self.get(name)?))).chain(slo);
        let parts = parts.filter_map(|(name, text)| Some(format!("--{name} {}", quoted(&text)?)));
        let (file, sizing) =
            (question.plan.to_file(), settings::fields().filter(|field| field.group.is_of_cost()));
        let costs = sizing.filter_map(|field| flag(field, &field.read(&file)?));
        [format!("loadline predict {folder}")]
            .into_iter()
            .chain(parts)
            .chain(costs)
            .collect::<Vec<_>>()
            .join(" ")
    }
}
