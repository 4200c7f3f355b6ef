//! What a run folder says of a batch run, which sends the same prompts at once to each engine, round by round.

mod timed;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::timed::Timed;
use crate::base::draw::Key;

/// One batch sent to one engine.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Round {
    /// The index of the engine among the plan's variants.
    pub engine: usize,
    /// The index of the class in the plan.
    pub class: usize,
    /// The number of prompts in the batch.
    pub size: u64,
    /// The number of the repeat, from 1. The warm-up is 0.
    pub repeat: u64,
}

impl Round {
    pub(crate) fn is_warm_up(self) -> bool {
        self.repeat == 0
    }

    /// The key of the round's lengths and text, which are the same for every engine and every repeat.
    pub fn work(self, key: Key) -> Key {
        key.with(self.class as u64).with(self.size)
    }

    /// The key of the round's salt. It differs for each repeat, so that no repeat finds its prompts in the cache.
    pub fn salt(self, key: Key) -> Key {
        self.work(key).with(self.repeat)
    }
}

/// What became known about an engine when it was started.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct EngineState {
    /// The engine's version and device, such as `vllm 0.32.0, torch 2.13.0, on cpu`.
    pub description: Option<String>,
    /// The model that the engine served.
    pub model: Option<String>,
    /// The settings that an in-process engine ran with, including its defaults.
    pub settings: BTreeMap<String, Value>,
    /// Why the engine could not start, or could not go on.
    pub problem: Option<String>,
}
