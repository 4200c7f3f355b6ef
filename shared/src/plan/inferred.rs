//! The record of the values that the user did not choose: defaults, and what was learnt from the server.
//!
//! A saved plan holds the values in effect, so that it shows what was run. This record says which of them to work
//! out again when the plan is repeated. A value that the user has edited since no longer matches the record, and
//! so counts as a choice.

use std::collections::BTreeMap;
use std::mem::take;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::class::Class;
use super::endpoint::Api;
use super::length::Length;
use super::load::LoadPlan;
use super::target::Target;
use super::turns::Turns;
use super::values::Effort;

/// The values that loadline filled in by itself. A key that still has such a value is taken as not set.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Inferred {
    /// The API that the URL named, or the default API.
    pub api: Option<Api>,
    /// `false` if the API cannot stream.
    pub stream: Option<bool>,
    /// The default effort for the target.
    pub effort: Option<Effort>,
    /// The scheme, host and port of the server that the next five keys were learnt from. They hold for no other.
    pub server: Option<String>,
    /// The model that the server listed.
    pub model: Option<String>,
    /// `false` if the server refused `ignore_eos`.
    pub ignore_eos: Option<bool>,
    /// `false` if the server refused `stream_options`.
    pub stream_options: Option<bool>,
    /// `true` if the server refused `max_tokens`.
    pub use_max_completion_tokens: Option<bool>,
    /// `true` if the server wanted `texts` in place of `documents`.
    pub use_texts: Option<bool>,
    /// The default reply lengths, by class name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub output_tokens: BTreeMap<String, Length>,
    /// The default numbers of turns, by class name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub turns: BTreeMap<String, Turns>,
}

impl Inferred {
    /// Whether no value was inferred. The server's name alone is not worth saving.
    pub(super) fn is_empty(&self) -> bool {
        *self == Self { server: self.server.clone(), ..Self::default() }
    }

    /// Records the keys in which `learnt`, the target after the probe, differs from `chosen`.
    pub(super) fn record_learnt(&mut self, chosen: &Target, learnt: &Target) {
        self.server = learnt.server();
        if learnt.model != chosen.model {
            self.model.clone_from(&learnt.model);
        }
        let changed =
            |switch: fn(&Target) -> bool| (switch(learnt) != switch(chosen)).then_some(switch(learnt));
        self.ignore_eos = changed(|target| target.ignore_eos).or(self.ignore_eos);
        self.stream_options = changed(|target| target.stream_options).or(self.stream_options);
        self.use_max_completion_tokens =
            changed(|target| target.use_max_completion_tokens).or(self.use_max_completion_tokens);
        self.use_texts = changed(|target| target.use_texts).or(self.use_texts);
    }

    /// Removes the recorded defaults from this record, and from the keys that still have them.
    pub(super) fn remove_defaults(
        &mut self,
        target: &mut Target,
        load: &mut LoadPlan,
        classes: &mut [Class],
    ) {
        unset_key(&mut target.api, self.api.take());
        unset_switch(&mut target.stream, self.stream.take());
        unset_key(&mut load.effort, self.effort.take());
        let (output_tokens, turns) = (take(&mut self.output_tokens), take(&mut self.turns));
        for class in classes {
            unset_key(&mut class.output_tokens, output_tokens.get(&class.name).cloned());
            unset_key(&mut class.turns, turns.get(&class.name).cloned());
        }
    }

    /// Removes what was learnt from the server from this record, and from the keys that still have it.
    pub(super) fn remove_learnt(&mut self, target: &mut Target) {
        self.server = None;
        unset_key(&mut target.model, self.model.take());
        unset_switch(&mut target.ignore_eos, self.ignore_eos.take());
        unset_switch(&mut target.stream_options, self.stream_options.take());
        unset_switch(&mut target.use_max_completion_tokens, self.use_max_completion_tokens.take());
        unset_switch(&mut target.use_texts, self.use_texts.take());
    }
}

fn unset_key<T: PartialEq>(key: &mut Option<T>, inferred: Option<T>) {
    if *key == inferred {
        *key = None;
    }
}

/// An inferred switch is always the opposite of its default, so negating it unsets it.
fn unset_switch(switch: &mut bool, inferred: Option<bool>) {
    if inferred == Some(*switch) {
        *switch = !*switch;
    }
}
