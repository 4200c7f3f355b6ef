//! The changes that a prediction makes to a measured run, besides those that a plan's own settings can make.

use std::fmt::{self, Display};
use std::str::FromStr;

use super::arrival::Arrival;
use super::class::Class;
use super::fleet::{Balancer, Replicas};
use crate::base::text::Invalid;
use crate::base::units::Factor;

const MAX_WEIGHT: f64 = 1e9;

/// A question about a measured run. The default asks about the run as it was.
#[derive(Debug, Clone, PartialEq, Default)]
pub struct WhatIf {
    /// Every prompt is this many times as long.
    pub input_scale: Option<Factor>,
    /// Every reply is this many times as long.
    pub output_scale: Option<Factor>,
    /// Other weights for some or all of the classes.
    pub mix: Option<ClassWeights>,
    /// How the gaps between requests vary.
    pub arrival: Option<Arrival>,
    /// The number of copies of the measured server.
    pub replicas: Option<Replicas>,
    /// How requests are spread over the copies.
    pub balancer: Option<Balancer>,
}

impl WhatIf {
    /// The name of each part, which is also that of its flag.
    pub const NAMES: [&str; 6] = ["input-scale", "output-scale", "mix", "arrival", "replicas", "balancer"];

    /// Parses a question. `text_of` gives the text of the part that has a name, if that part is set.
    pub fn from_parts(text_of: impl Fn(&str) -> Option<String>) -> Result<Self, Invalid> {
        fn parse<T: FromStr<Err = Invalid>>(text: Option<String>) -> Result<Option<T>, Invalid> {
            text.map(|text| text.parse()).transpose()
        }
        let [input_scale, output_scale, mix, arrival, replicas, balancer] = Self::NAMES.map(text_of);
        Ok(Self {
            input_scale: parse(input_scale)?,
            output_scale: parse(output_scale)?,
            mix: parse(mix)?,
            arrival: parse(arrival)?,
            replicas: parse(replicas)?,
            balancer: parse(balancer)?,
        })
    }
}

/// Weights by the name of the class, as they are written: `chat=3,documents=1`.
#[derive(Debug, Clone, PartialEq)]
pub struct ClassWeights(pub Vec<(String, f64)>);

impl ClassWeights {
    /// Gives each class that is named its weight.
    pub fn apply(&self, classes: &mut [Class]) -> Result<(), Invalid> {
        for (name, weight) in &self.0 {
            let Some(index) = classes.iter().position(|class| class.name == *name) else {
                let names: Vec<&str> = classes.iter().map(|class| class.name.as_str()).collect();
                return Err(Invalid::value(name, "a class", format!("Use one of: {}", names.join(", "))));
            };
            classes[index].weight = *weight;
        }
        Ok(())
    }
}

impl FromStr for ClassWeights {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let parse = |item: &str| {
            let (name, weight) = item.rsplit_once('=')?;
            let weight = weight.trim().trim_end_matches('%').parse().ok()?;
            (weight > 0.0 && weight <= MAX_WEIGHT).then(|| (name.trim().to_owned(), weight))
        };
        let remedy = "Give each class a weight above zero, such as chat=3,documents=1";
        let weights: Option<Vec<(String, f64)>> = text.split([',', ';']).map(parse).collect();
        weights.map(Self).ok_or_else(|| Invalid::value(text, "a mix of classes", remedy))
    }
}

impl Display for ClassWeights {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let each = self.0.iter().map(|(name, weight)| format!("{name}={weight}"));
        f.write_str(&each.collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mix_needs_known_classes_and_weights_above_zero() {
        for text in ["", "chat", "chat=0", "chat=nan", "chat=-1"] {
            assert!(text.parse::<ClassWeights>().is_err(), "{text}");
        }
        assert!("chat=1".parse::<ClassWeights>().unwrap().apply(&mut [Class::default()]).is_err());
    }
}
