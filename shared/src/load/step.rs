//! A step: one load, and the window in which it is measured.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::arrivals::Pace;
use crate::base::draw::Key;
use crate::log::batch::Round;
use crate::log::step::StepKind;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Load {
    Open(Pace),
    Closed(Users),
}

impl Load {
    /// The planned rate, where it is one finite number.
    pub fn rate(self) -> Option<f64> {
        match self {
            Self::Open(Pace::Steady { rate, .. } | Pace::Replay { rate, .. }) if rate.is_finite() => {
                Some(rate)
            }
            _ => None,
        }
    }

    pub fn concurrency(self) -> Option<u64> {
        match self {
            Self::Closed(users) => Some(users.count),
            Self::Open(_) => None,
        }
    }
}

/// A fixed concurrency: each user sends again when its reply has ended and it has thought.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
pub struct Users {
    pub count: u64,
    /// New users start evenly over this time, so that they do not move in waves.
    pub spread: Duration,
    /// The wait after a failure, so that a refusing server is not hammered.
    pub pause: Duration,
}

/// Which of a step's requests are measured.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Window {
    /// Those that fall due for `length` after the warm-up.
    Timed { warmup: Duration, length: Duration },
    /// Exactly `requests` after the warm-up. None follow them.
    Counted { warmup: Duration, requests: u64 },
    /// The search opens and closes the window as it sees fit.
    Steered,
}

impl Window {
    /// `None` where the search decides.
    pub fn warmup(self) -> Option<Duration> {
        match self {
            Self::Timed { warmup, .. } | Self::Counted { warmup, .. } => Some(warmup),
            Self::Steered => None,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub kind: StepKind,
    pub load: Load,
    pub window: Window,
    /// A sweep chose its load to narrow the SLO load.
    pub refines: bool,
    /// Which batch it is, if it is one.
    pub round: Option<Round>,
}

impl Step {
    /// One request at a time, for as long as the search wants.
    pub const SYNC: Self = Self::steered(
        StepKind::Sync,
        Load::Closed(Users { count: 1, spread: Duration::ZERO, pause: Duration::from_millis(200) }),
    );

    pub const fn steered(kind: StepKind, load: Load) -> Self {
        Self { kind, load, window: Window::Steered, refines: false, round: None }
    }

    /// How many requests may fall due at its very start.
    pub fn opening_burst(&self) -> u64 {
        match (self.load, self.window) {
            (Load::Closed(users), _) => users.count,
            (Load::Open(pace), Window::Counted { requests, .. })
                if pace.rate_at(Duration::ZERO).is_infinite() =>
            {
                requests
            }
            // A trace often opens with several at one time.
            (Load::Open(Pace::Replay { .. }), _) => 64,
            (Load::Open(_), _) => 1,
        }
    }
}

/// Load that runs without a drain, under one salt and one sequence of indexes: a step, and any
/// levels or segments that follow it directly.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Traffic {
    /// The number of its first step, which keys its salt.
    pub number: u32,
    /// Keys its lengths, its arrivals and its text. It is `number`, unless a search chooses another.
    pub draws: u32,
    pub step: Step,
}

impl Traffic {
    /// The trial request, whose draws and salt are no step's.
    pub const TRIAL: Self = Self::new(u32::MAX, Step::SYNC);

    pub const fn new(number: u32, step: Step) -> Self {
        Self { number, draws: number, step }
    }

    /// Keys its lengths, its arrivals and its text.
    pub fn work(&self, key: Key) -> Key {
        self.step.round.map_or(key.with(self.draws.into()), |round| round.work(key))
    }

    /// Keys the words that open its prompts.
    pub fn salt(&self, key: Key) -> Key {
        self.step.round.map_or(key.with(self.number.into()), |round| round.salt(key))
    }
}
