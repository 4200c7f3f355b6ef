//! From a plan file to a plan: the defaults that depend on other keys.

use super::check;
use super::class::Class;
use super::endpoint::{Address, Api, ApiOutput};
use super::file::PlanFile;
use super::length::Length;
use super::parsed::Plan;
use super::turns::Turns;
use super::values::Effort;
use crate::base::text::Invalid;

/// Short replies keep a first look at the simulated server short.
const DEFAULT_SIM_OUTPUT: Length = Length::Fixed(16);
/// A voice agent speaks a sentence or two at a time.
pub const DEFAULT_SPOKEN_INPUT: Length = Length::Fixed(32);

impl PlanFile {
    /// Fills in the defaults, and checks the keys against each other.
    pub fn resolve(mut self) -> Result<Plan, Invalid> {
        if !self.tune.is_empty() {
            return Err(Invalid::new(
                "the plan has a [tune] table",
                "Run it with `loadline tune --plan FILE`",
            ));
        }
        let is_sim = !self.is_batch() && *self.target.address()? == Address::Sim;
        self.infer_target();
        self.infer_classes(is_sim);
        if self.load.is_sweep() && self.load.effort.is_none() {
            self.load.effort = Some(if is_sim { Effort::Quick } else { Effort::default() });
            self.inferred.effort = self.load.effort;
        }
        check::check(&self)?;
        Ok(Plan::unchecked(self))
    }

    fn infer_target(&mut self) {
        // A batch leaves the API open, since the URL of each engine may name a different one.
        if self.target.api.is_none() && !self.is_batch() {
            self.target.api = Some(self.target.api());
            self.inferred.api = self.target.api;
        }
        if self.target.stream && !self.target.api().can_stream() {
            self.target.stream = false;
            self.inferred.stream = Some(false);
        }
    }

    fn infer_classes(&mut self, is_sim: bool) {
        let (is_batch, api) = (self.is_batch(), self.target.api());
        for class in &mut self.classes {
            // A batch sends only the first turn of each row of a dataset.
            if is_batch && class.data.is_some() && class.turns.is_none() {
                class.turns = Some(Turns::ONE);
                self.inferred.turns.insert(class.name.clone(), Turns::ONE);
            }
            if self.load.trace.is_some() {
                continue;
            }
            // The lengths of a preset count as chosen.
            class.expand_preset();
            // Only the first turn of a preset's sessions can be sent in a batch.
            if is_batch && class.is_agent() {
                class.clear_conversations();
            }
            if class.data.is_none() {
                fill_in_input(class, api);
            }
            if let Some(length) = inferred_output(class, is_sim, api.generates()) {
                class.output_tokens = Some(length.clone());
                self.inferred.output_tokens.insert(class.name.clone(), length);
            }
        }
    }
}

/// Gives a synthetic class the default size of a request, unless it has its own.
fn fill_in_input(class: &mut Class, api: Api) {
    if api.takes_audio() {
        class.audio_seconds = Some(class.audio_length());
    } else if api.output() == ApiOutput::Audio {
        class.input_tokens.get_or_insert(DEFAULT_SPOKEN_INPUT);
    } else {
        class.input_tokens = Some(class.input_length());
    }
}

/// The reply length to use in place of the class's, if any.
fn inferred_output(class: &Class, is_sim: bool, generates: bool) -> Option<Length> {
    match &class.output_tokens {
        // A search counts work in output tokens, so a reply without tokens counts as one.
        chosen if !generates => (*chosen != Some(Length::Fixed(1))).then_some(Length::Fixed(1)),
        None if class.data.is_none() => Some(if is_sim { DEFAULT_SIM_OUTPUT } else { class.output_length() }),
        _ => None,
    }
}
