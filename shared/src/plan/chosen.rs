//! Objectives or ceilings that replace those of a plan. They come from flags, a page's address or a saved page.

use std::fmt::{self, Display};
use std::str::FromStr;

use super::budget::Ceilings;
use super::class::Class;
use super::metric::Metric;
use super::parsed::Plan;
use super::slo::Slo;
use crate::base::text::Invalid;

/// Objectives that replace those of a plan, as `--slo` gives them.
pub type ChosenSlo = Chosen<Slo>;
/// Ceilings that replace those of a plan, as `--budget` gives them.
pub type ChosenCeilings = Chosen<Ceilings>;

/// A setting of which each class has its own value.
pub trait PerClass: Clone + FromStr<Err = Invalid> {
    /// The value that `class` has.
    fn of(class: &Class) -> Option<Self>;

    /// Gives `class` a value, or removes its value.
    fn set(class: &mut Class, value: Option<Self>);

    /// Whether a value that names no class is meant for `class`. A value that suits no class goes to all of them.
    fn suits(_class: &Class) -> bool {
        true
    }

    /// The value as a person would type it.
    fn typed(&self) -> String;
}

impl PerClass for Slo {
    fn of(class: &Class) -> Option<Self> {
        class.slo.clone()
    }

    fn set(class: &mut Class, slo: Option<Self>) {
        class.slo = slo;
    }

    fn typed(&self) -> String {
        self.brief()
    }
}

impl PerClass for Ceilings {
    fn of(class: &Class) -> Option<Self> {
        Some(class.budget.ceilings()).filter(|ceilings| !ceilings.is_empty())
    }

    fn set(class: &mut Class, ceilings: Option<Self>) {
        class.budget.set_ceilings(ceilings.unwrap_or_default());
    }

    fn suits(class: &Class) -> bool {
        class.slo.as_ref().is_some_and(|slo| slo.limit_on(Metric::Ttft).is_some())
    }

    fn typed(&self) -> String {
        self.to_string()
    }
}

/// Choices that are joined by `|`. Each is a value or `none`, for every class or, after `CLASS:`, for one class.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Chosen<T>(Vec<Choice<T>>);

#[derive(Debug, Clone, PartialEq, Eq)]
struct Choice<T> {
    class: Option<String>,
    value: Option<T>,
}

impl<T> Default for Chosen<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: PerClass> Chosen<T> {
    /// The values that the classes of `plan` have.
    pub fn of(plan: &Plan) -> Self {
        let choices = plan.classes.iter().map(|class| Choice {
            class: Some(class.name.clone()).filter(|_| plan.classes.len() > 1),
            value: T::of(class),
        });
        Self(choices.collect())
    }

    /// Joins the choices of a repeated flag. Returns `None` if the flag was not given.
    pub fn together(flags: &[Self]) -> Option<Self> {
        (!flags.is_empty()).then(|| Self(flags.iter().flat_map(|flag| flag.0.clone()).collect()))
    }

    /// Refuses a choice for a class that `plan` does not have.
    pub fn check(&self, plan: &Plan) -> Result<(), Invalid> {
        self.check_names(&plan.classes)
    }

    /// A copy of `plan` that has these choices.
    pub fn applied_to(&self, plan: &Plan) -> Plan {
        let mut plan = plan.clone();
        self.apply(&mut plan.classes);
        plan
    }

    pub(super) fn check_names(&self, classes: &[Class]) -> Result<(), Invalid> {
        let names: Vec<&str> = classes.iter().map(|class| class.name.as_str()).collect();
        match self.0.iter().filter_map(|choice| choice.class.as_deref()).find(|name| !names.contains(name)) {
            Some(name) => Err(Invalid::value(name, "a class", format!("Use one of: {}", names.join(", ")))),
            None => Ok(()),
        }
    }

    /// A choice that names a class wins over one that does not. Otherwise the last choice wins.
    pub(super) fn apply(&self, classes: &mut [Class]) {
        let suits_none = !classes.iter().any(T::suits);
        let last_for = |name: Option<&String>| self.0.iter().rfind(|choice| choice.class.as_ref() == name);
        for class in classes {
            let for_all =
                last_for(None).filter(|choice| choice.value.is_none() || suits_none || T::suits(class));
            if let Some(choice) = last_for(Some(&class.name)).or(for_all) {
                T::set(class, choice.value.clone());
            }
        }
    }
}

impl<T: PerClass> FromStr for Chosen<T> {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let choice = |text: &str| {
            // The name of an MLPerf preset also has a colon, and may follow an objective.
            let is_class =
                |name: &str| !name.contains(['=', ',']) && !name.trim().eq_ignore_ascii_case("mlperf");
            let (class, value) = match text.split_once(':') {
                Some((name, value)) if is_class(name) => (Some(name.trim().into()), value),
                _ => (None, text),
            };
            Ok(Choice { class, value: (value.trim() != "none").then(|| value.parse()).transpose()? })
        };
        text.split('|').map(choice).collect::<Result<_, _>>().map(Self)
    }
}

impl<T: PerClass> Display for Chosen<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let choice = |Choice { class, value }: &Choice<T>| {
            let class = class.as_ref().map(|name| format!("{name}:")).unwrap_or_default();
            class + &value.as_ref().map_or("none".into(), T::typed)
        };
        f.write_str(&self.0.iter().map(choice).collect::<Vec<_>>().join("|"))
    }
}
