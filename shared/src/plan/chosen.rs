//! Objectives or ceilings in place of a plan's own, as flags, a page's address and a saved page give them.

use std::fmt::{self, Display};
use std::str::FromStr;

use super::{Class, Plan};
use crate::base::text::Invalid;

/// Something that each class may have its own of.
pub trait OfAClass: Clone + FromStr<Err = Invalid> {
    fn of(class: &Class) -> Option<Self>;

    fn set(class: &mut Class, value: Option<Self>);

    /// Whether a choice that names no class is for this one. If it suits none, it is for all.
    fn suits(_: &Class) -> bool {
        true
    }

    /// As a person would type it.
    fn typed(&self) -> String;
}

/// A value or `none`, for every class or after `CLASS:` for one. Several are joined by `|`.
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

impl<T: OfAClass> Chosen<T> {
    /// Those that `plan` has.
    pub fn of(plan: &Plan) -> Self {
        let each = plan.classes.iter().map(|class| Choice {
            class: Some(class.name.clone()).filter(|_| plan.classes.len() > 1),
            value: T::of(class),
        });
        Self(each.collect())
    }

    /// Refuses a class that `plan` does not have.
    pub fn check(&self, plan: &Plan) -> Result<(), Invalid> {
        self.0
            .iter()
            .filter_map(|choice| choice.class.as_deref())
            .try_for_each(|name| plan.class(name).map(drop))
    }

    /// `plan`, with these in place of its own. What names a class goes before what does not.
    pub fn applied_to(&self, plan: &Plan) -> Plan {
        let (mut plan, suits_none) = (plan.clone(), !plan.classes.iter().any(T::suits));
        for class in &mut plan.classes {
            let last_for =
                |name: Option<&String>| self.0.iter().rfind(|choice| choice.class.as_ref() == name);
            let for_all =
                last_for(None).filter(|choice| choice.value.is_none() || suits_none || T::suits(class));
            if let Some(choice) = last_for(Some(&class.name)).or(for_all) {
                T::set(class, choice.value.clone());
            }
        }
        plan
    }

    /// The choices of a repeated flag; `None` if it was not given.
    pub fn together(flags: &[Self]) -> Option<Self> {
        (!flags.is_empty()).then(|| Self(flags.iter().flat_map(|flag| flag.0.clone()).collect()))
    }
}

impl<T: OfAClass> FromStr for Chosen<T> {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let choice = |text: &str| {
            // A preset has a colon too, and may follow an objective.
            let named = text.split_once(':').filter(|(name, _)| {
                !name.contains(['=', ',']) && !name.trim().eq_ignore_ascii_case("mlperf")
            });
            let value = named.map_or(text, |named| named.1);
            let value = (value.trim() != "none").then(|| value.parse()).transpose()?;
            Ok(Choice { class: named.map(|named| named.0.trim().into()), value })
        };
        text.split('|').map(choice).collect::<Result<_, _>>().map(Self)
    }
}

impl<T: OfAClass> Display for Chosen<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let choice = |Choice { class, value }: &Choice<T>| {
            let class = class.as_ref().map(|name| format!("{name}:")).unwrap_or_default();
            class + &value.as_ref().map_or("none".into(), T::typed)
        };
        f.write_str(&self.0.iter().map(choice).collect::<Vec<_>>().join("|"))
    }
}
