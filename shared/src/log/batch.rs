//! Batches: the same prompts at once to each engine, round by round.

mod timed;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::timed::Timed;
use crate::base::draw::Key;

/// One batch to one engine.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Round {
    /// Places among the plan's variants, and among its classes.
    pub engine: usize,
    pub class: usize,
    pub size: u64,
    /// From 1. The warm-up is 0.
    pub repeat: u64,
}

impl Round {
    pub(crate) fn is_warm_up(self) -> bool {
        self.repeat == 0
    }

    /// Keys its lengths and its text, which are the same for every engine and every repeat.
    pub fn work(self, key: Key) -> Key {
        key.with(self.class as u64).with(self.size)
    }

    /// Keys its salt, which keeps a repeat out of the cache that the one before has filled.
    pub fn salt(self, key: Key) -> Key {
        self.work(key).with(self.repeat)
    }
}

/// What became known of an engine when its turn came.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct EngineState {
    /// Such as `vllm 0.32.0, torch 2.13.0, on cpu`.
    pub description: Option<String>,
    pub model: Option<String>,
    /// Those that an in-process engine ran with, its defaults among them.
    pub settings: BTreeMap<String, Value>,
    /// Why it could not start, or go on.
    pub problem: Option<String>,
}
