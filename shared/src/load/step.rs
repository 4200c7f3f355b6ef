//! A step: one load, and the window in which it is measured.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::arrivals::Pace;
use crate::base::draw::Key;
use crate::log::batch::Round;
use crate::log::step::StepKind;

/// The load that a step offers.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Load {
    /// Requests fall due at a rate, whatever the server does.
    Open(Pace),
    /// Each of a fixed number of users waits for its reply before it sends again.
    Closed(Users),
}

impl Load {
    /// The planned rate in requests a second, if it is constant and finite.
    pub fn rate(self) -> Option<f64> {
        match self {
            Self::Open(Pace::Steady { rate, .. } | Pace::Replay { rate, .. }) if rate.is_finite() => {
                Some(rate)
            }
            _ => None,
        }
    }

    /// The number of users, in a closed load.
    pub fn concurrency(self) -> Option<u64> {
        match self {
            Self::Closed(users) => Some(users.count),
            Self::Open(_) => None,
        }
    }
}

/// A fixed concurrency. Each user sends again once its reply has ended and its think time has passed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
pub struct Users {
    /// The number of users.
    pub count: u64,
    /// New users start evenly over this time, so that they do not move in waves.
    pub spread: Duration,
    /// The least wait after a failure, so that a refusing server is not flooded with requests.
    pub pause: Duration,
}

/// Which of a step's requests are measured.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the comment of each variant describes its fields")]
pub enum Window {
    /// The requests that fall due for `length` after the warm-up are measured.
    Timed { warmup: Duration, length: Duration },
    /// Exactly `requests` are measured after the warm-up, and none follow them.
    Counted { warmup: Duration, requests: u64 },
    /// A trace's first `entries` are sent, and those after the warm-up are measured. The window closes when the
    /// `sessions` that they belong to have ended.
    Sessions { warmup: Duration, entries: u64, sessions: u64 },
    /// The search opens and closes the window itself.
    Steered,
}

impl Window {
    /// The length of the warm-up, or `None` if the search decides it.
    pub fn warmup(self) -> Option<Duration> {
        match self {
            Self::Timed { warmup, .. } | Self::Counted { warmup, .. } | Self::Sessions { warmup, .. } => {
                Some(warmup)
            }
            Self::Steered => None,
        }
    }
}

/// How a step changes the lengths of the workload's synthetic prompts.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct PromptScale {
    /// Each prompt is this many times as long.
    pub factor: f64,
    /// The tokens that no prompt and its reply may exceed together, without any shared prefix.
    pub max_tokens: u32,
}

impl PromptScale {
    /// The new length of a prompt of `input` tokens, whose reply has `output` tokens.
    pub(crate) fn apply(self, input: u32, output: u32) -> u32 {
        ((f64::from(input) * self.factor).round() as u32).min(self.max_tokens.saturating_sub(output)).max(1)
    }
}

/// A load, and the window in which it is measured.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Step {
    /// What the step is for.
    pub kind: StepKind,
    /// The load that is offered.
    pub load: Load,
    /// Which requests are measured.
    pub window: Window,
    /// A sweep chose this load to narrow the interval of the SLO load.
    pub refines: bool,
    /// The round of a batch that this step is, if it is one.
    pub round: Option<Round>,
    /// How the step's prompts differ from the workload's, if they do.
    pub prompt_scale: Option<PromptScale>,
}

impl Step {
    /// The step that sends one request at a time, to measure the unloaded latency.
    pub const SYNC: Self = Self::steered(
        StepKind::Sync,
        Load::Closed(Users { count: 1, spread: Duration::ZERO, pause: Duration::from_millis(200) }),
    );

    /// A step whose window the search opens and closes.
    pub const fn steered(kind: StepKind, load: Load) -> Self {
        Self::new(kind, load, Window::Steered)
    }

    /// A step of the workload as it is, which neither refines an answer nor is a round of a batch.
    pub const fn new(kind: StepKind, load: Load, window: Window) -> Self {
        Self { kind, load, window, refines: false, round: None, prompt_scale: None }
    }

    /// The number of requests that may fall due at the very start of the step.
    pub fn opening_burst(&self) -> u64 {
        match (self.load, self.window) {
            (Load::Closed(users), _) => users.count,
            (Load::Open(pace), Window::Counted { requests, .. })
                if pace.rate_at(Duration::ZERO).is_infinite() =>
            {
                requests
            }
            // A trace often opens with several requests at the same time.
            (Load::Open(Pace::Replay { .. }), _) => 64,
            (Load::Open(_), _) => 1,
        }
    }
}

/// A stretch of load that runs without a drain, under one salt and one sequence of indexes. It is a step, with any
/// levels or segments that follow it directly.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Traffic {
    /// The number of the traffic's first step, which keys its salt.
    pub number: u32,
    /// The number that keys the lengths, arrivals and text. It is `number`, unless a search repeats another traffic's
    /// draws.
    pub draws: u32,
    /// The first step.
    pub step: Step,
}

impl Traffic {
    /// The traffic of the trial request. No step has its draws or its salt.
    pub const TRIAL: Self = Self::new(u32::MAX, Step::SYNC);

    /// The traffic that begins with `step`, which has this `number` in the run.
    pub const fn new(number: u32, step: Step) -> Self {
        Self { number, draws: number, step }
    }

    /// Derives from the run's `key` the key of the lengths, the arrivals and the text.
    pub fn work(&self, key: Key) -> Key {
        self.step.round.map_or(key.with(self.draws.into()), |round| round.work(key))
    }

    /// Derives from the run's `key` the key of the words that open each prompt.
    pub fn salt(&self, key: Key) -> Key {
        self.step.round.map_or(key.with(self.number.into()), |round| round.salt(key))
    }
}
