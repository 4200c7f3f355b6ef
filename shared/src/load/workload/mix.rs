//! A workload described by a few means and shares. A search knows no more of it than this.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Replay, SessionLink, Trace, Turn};
use crate::base::units;
use crate::plan::{Plan, WaitTime};

/// The means and shares of a workload.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Mix {
    /// The figures of each class, in the order of the plan.
    pub classes: Vec<ClassMix>,
    /// The steps of a trace, one for each speed.
    pub replays: Vec<Replay>,
}

/// The means of one class.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct ClassMix {
    /// The class's share of the requests.
    pub share: f64,
    /// The mean number of turns in a conversation.
    pub turns: f64,
    /// The number of turns in the longest conversation. For a dataset, the deepest 1% of the requests are left out.
    /// For agents it is the mean, because the longest of their sessions would make a warm-up last for hours.
    pub depth: u32,
    /// A rough mean of the prompt tokens of a request, including what earlier turns add.
    pub input_tokens: f64,
    /// The mean output tokens of a request.
    pub output_tokens: f64,
    /// The most tokens that a prompt and its reply take together.
    pub longest: u64,
    /// The wait after each reply.
    pub think: WaitTime,
}

impl ClassMix {
    /// The number of conversations that this class starts for each request of the whole workload.
    pub fn starts(&self) -> f64 {
        self.share / self.turns
    }
}

impl Mix {
    /// Takes the lengths, the turns and the waits from `trace`.
    pub(super) fn take_from(&mut self, trace: &Trace, plan: &Plan) {
        let lengths = trace.whole_lengths();
        let mean_of =
            |of: fn(&Turn) -> u32| lengths.iter().map(of).map(f64::from).sum::<f64>() / lengths.len() as f64;
        let (input, output) = (mean_of(|turn| turn.input_tokens), mean_of(|turn| turn.output_tokens));
        let later_turns = trace.entries().iter().filter_map(|entry| entry.link.as_deref());
        let later_turns = later_turns.filter(|link| !link.dependencies.is_empty());
        for ((of_mix, class), nth) in self.classes.iter_mut().zip(&plan.classes).zip(0..) {
            let of_class = trace
                .entries()
                .iter()
                .zip(&lengths)
                .filter(|(entry, _)| entry.class.is_none_or(|named| named == nth));
            of_mix.longest = of_class.map(|(_, length)| length.tokens()).max().unwrap_or(0);
            (of_mix.input_tokens, of_mix.output_tokens) = (input, output);
            let wait =
                |link: &SessionLink| link.chosen_wait(class).map_or(link.recorded_wait(), WaitTime::mean);
            if let Some(wait) = units::mean(later_turns.clone().map(wait)) {
                of_mix.turns = trace.entries().len() as f64 / trace.session_count() as f64;
                (of_mix.depth, of_mix.think) = (of_mix.turns.ceil() as u32, WaitTime::fixed(wait));
            }
        }
    }

    /// The mean of a figure over all requests.
    fn mean(&self, of: impl Fn(&ClassMix) -> f64) -> f64 {
        self.classes.iter().map(|class| class.share * of(class)).sum()
    }

    /// Whether any class has conversations of more than one turn.
    pub fn has_conversations(&self) -> bool {
        self.classes.iter().any(|class| class.turns > 1.0)
    }

    /// The mean number of turns in a conversation.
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

    /// The mean prompt tokens of a request.
    pub fn input_tokens(&self) -> f64 {
        self.mean(|class| class.input_tokens)
    }

    /// The mean output tokens of a request.
    pub fn output_tokens(&self) -> f64 {
        self.mean(|class| class.output_tokens)
    }

    /// The mean think time after a reply.
    pub fn think(&self) -> Duration {
        Duration::from_secs_f64(self.mean(|class| class.think.mean().as_secs_f64()))
    }

    /// The time from the start of the longest conversation to its last turn, if each reply takes twice its class's
    /// unloaded `latency`. Until that time has passed, a step has too few later turns.
    pub(crate) fn lead_in(&self, latency: impl Fn(usize) -> Duration) -> Duration {
        let each = self.classes.iter().enumerate();
        each.map(|(nth, class)| (class.think.longest_mean() + latency(nth) * 2) * (class.depth - 1))
            .max()
            .unwrap_or_default()
    }
}
