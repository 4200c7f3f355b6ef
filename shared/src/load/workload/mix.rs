//! A workload in a few figures: all that a search may know of it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Replay;
use crate::plan::Think;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Mix {
    pub classes: Vec<ClassMix>,
    /// The steps of a trace.
    pub replays: Vec<Replay>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct ClassMix {
    /// Of the requests.
    pub share: f64,
    /// The mean of a conversation.
    pub turns: f64,
    /// The turns of its longest conversation. In a dataset, the last hundredth of the requests may lie deeper.
    pub depth: u32,
    /// The means of a request. The input's is rough, and includes what earlier turns add.
    pub input_tokens: f64,
    pub output_tokens: f64,
    /// The most that a prompt and its reply take together.
    pub longest: u64,
    pub think: Think,
}

impl ClassMix {
    /// Conversations for each request of the whole mix.
    pub fn starts(&self) -> f64 {
        self.share / self.turns
    }
}

impl Mix {
    /// The mean over the requests.
    fn mean(&self, of: impl Fn(&ClassMix) -> f64) -> f64 {
        self.classes.iter().map(|class| class.share * of(class)).sum()
    }

    pub fn has_conversations(&self) -> bool {
        self.classes.iter().any(|class| class.turns > 1.0)
    }

    /// The mean of a conversation.
    pub fn turns(&self) -> f64 {
        if self.has_conversations() {
            1.0 / self.classes.iter().map(ClassMix::starts).sum::<f64>()
        } else {
            1.0
        }
    }

    pub(crate) fn depth(&self) -> u32 {
        self.classes.iter().map(|class| class.depth).max().unwrap_or(1)
    }

    pub fn input_tokens(&self) -> f64 {
        self.mean(|class| class.input_tokens)
    }

    pub fn output_tokens(&self) -> f64 {
        self.mean(|class| class.output_tokens)
    }

    /// The mean wait of a user after a reply.
    pub fn think(&self) -> Duration {
        Duration::from_secs_f64(self.mean(|class| class.think.at(0.5).as_secs_f64()))
    }

    /// How long after its start the longest conversation sends its last turn, if a class's replies
    /// take twice their unloaded `latency`. Until then a step lacks its share of later turns.
    pub(crate) fn lead_in(&self, latency: impl Fn(usize) -> Duration) -> Duration {
        let each = self.classes.iter().enumerate();
        each.map(|(nth, class)| (class.think.high + latency(nth) * 2) * (class.depth - 1))
            .max()
            .unwrap_or_default()
    }
}
