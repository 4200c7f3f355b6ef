//! The values in a resolved plan that nobody chose. A repeat of a saved plan works them out again.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::endpoint::{Address, Api};
use super::length::Length;
use super::{Effort, Plan};

/// The values that loadline filled in by itself. A key that still has such a value is taken as not set.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Inferred {
    pub api: Option<Api>,
    pub stream: Option<bool>,
    pub effort: Option<Effort>,
    /// The scheme, host and port of the server that the next four were learnt from. They hold for no other.
    pub server: Option<String>,
    pub model: Option<String>,
    pub ignore_eos: Option<bool>,
    pub stream_options: Option<bool>,
    pub use_max_completion_tokens: Option<bool>,
    /// By the name of the class.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub output_tokens: BTreeMap<String, Length>,
    /// By the name of the class.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub turns: BTreeMap<String, Length>,
}

/// Two plans with the same values make the same run, whoever chose the values.
impl PartialEq for Inferred {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Inferred {
    pub(super) fn is_empty(&self) -> bool {
        let switches = [self.stream, self.ignore_eos, self.stream_options, self.use_max_completion_tokens];
        (self.api, self.effort, switches) == (None, None, [None; 4])
            && self.model.is_none()
            && self.output_tokens.is_empty()
            && self.turns.is_empty()
    }
}

/// Records the value of a key if it is not the one that was asked for.
fn note<T: PartialEq + Clone>(inferred: &mut Option<T>, asked: Option<T>, now: Option<T>) {
    if asked != now {
        *inferred = now;
    }
}

/// Unsets a key that still has its inferred value.
fn unset<T: PartialEq>(key: &mut Option<T>, inferred: Option<T>) {
    if *key == inferred {
        *key = None;
    }
}

/// Turns back a switch that still has its inferred value, which is never its default.
fn turn_back(switch: &mut bool, inferred: Option<bool>) {
    *switch ^= inferred == Some(*switch);
}

impl Plan {
    /// Records the defaults that `resolve` has added to `asked`.
    pub(super) fn note_defaults(&mut self, asked: &Self) {
        let inferred = &mut self.inferred;
        note(&mut inferred.api, asked.target.api, self.target.api);
        note(&mut inferred.stream, Some(asked.target.stream), Some(self.target.stream));
        note(&mut inferred.effort, asked.load.effort, self.load.effort);
        for (class, asked) in self.classes.iter().zip(&asked.classes) {
            // A preset's lengths were chosen with it.
            let mut asked = asked.clone();
            asked.spell_out();
            let added =
                |now: Option<Length>, asked| Some((class.name.clone(), now.filter(|_| now != asked)?));
            inferred.output_tokens.extend(added(class.output_tokens, asked.output_tokens));
            inferred.turns.extend(added(class.turns, asked.turns));
        }
    }

    /// Records what the server's list of models and the probe have changed in `asked`.
    pub fn note_learnt(&mut self, asked: &Self) {
        self.inferred.server = self.server();
        let (inferred, asked, now) = (&mut self.inferred, &asked.target, &self.target);
        note(&mut inferred.model, asked.model.clone(), now.model.clone());
        note(&mut inferred.ignore_eos, Some(asked.ignore_eos), Some(now.ignore_eos));
        note(&mut inferred.stream_options, Some(asked.stream_options), Some(now.stream_options));
        note(
            &mut inferred.use_max_completion_tokens,
            Some(asked.use_max_completion_tokens),
            Some(now.use_max_completion_tokens),
        );
    }

    /// Unsets the inferred defaults, and what was learnt from a server other than the present target.
    pub fn forget_inferred(&mut self) {
        unset(&mut self.target.api, self.inferred.api.take());
        turn_back(&mut self.target.stream, self.inferred.stream.take());
        unset(&mut self.load.effort, self.inferred.effort.take());
        let output_tokens = std::mem::take(&mut self.inferred.output_tokens);
        let turns = std::mem::take(&mut self.inferred.turns);
        for class in &mut self.classes {
            unset(&mut class.output_tokens, output_tokens.get(&class.name).copied());
            unset(&mut class.turns, turns.get(&class.name).copied());
        }
        if self.inferred.server != self.server() {
            self.forget_learnt();
        }
    }

    /// Unsets what was learnt from the server.
    pub fn forget_learnt(&mut self) {
        let (inferred, target) = (&mut self.inferred, &mut self.target);
        inferred.server = None;
        unset(&mut target.model, inferred.model.take());
        turn_back(&mut target.ignore_eos, inferred.ignore_eos.take());
        turn_back(&mut target.stream_options, inferred.stream_options.take());
        turn_back(&mut target.use_max_completion_tokens, inferred.use_max_completion_tokens.take());
    }

    fn server(&self) -> Option<String> {
        self.target.url.as_ref().map(|address| address.origin().unwrap_or_else(|| Address::Sim.to_string()))
    }
}
