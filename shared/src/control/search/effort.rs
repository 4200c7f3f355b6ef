//! How long each phase of a sweep lasts, from the effort and the unloaded latency.

use std::time::Duration;

use super::sync::Latencies;
use crate::base::units::Time;
use crate::load::workload::Mix;
use crate::plan::Effort;

/// A search never stops raising the load because of replies that are faster than this.
const MIN_SLOW_REPLY: Duration = Duration::from_secs(8);

/// The durations of a sweep's phases. `docs/methods/search.md` lists them for each effort.
#[derive(Debug, Clone, Copy)]
pub struct PhaseTimes {
    /// The unloaded latency, L.
    pub latency: Duration,
    /// The time in which the ramp doubles its rate.
    pub doubling: Duration,
    /// How long a level of the hold is measured, unless it is clearly better than the level before.
    pub level: Duration,
    /// How many rounds of a level are measured, unless it is clearly better than the level before.
    pub level_rounds: usize,
    pub stay: Stay,
    /// When capacity should be known, so that the later phases get their share of `max_time`.
    pub capacity_due: Time,
    /// The warm-up of an evenly spaced step.
    pub step_warmup: Duration,
    /// The window of an evenly spaced step.
    pub step: Duration,
    pub refining: Refining,
    pub modelling: Modelling,
    pub mix: MixTiming,
}

/// What conversations and a mix of classes add to the time of a step.
#[derive(Debug, Clone, Copy)]
pub struct MixTiming {
    /// The mean number of turns in a conversation.
    pub turns: f64,
    /// The number of turns in the longest conversation.
    pub depth: u32,
    /// A user's mean wait after a reply.
    pub think: Duration,
    /// The extra warm-up that the slowest class and the longest conversation need.
    pub lead_in: Duration,
    /// The conversations of the rarest class that start for each request. It is 1 for one class of single requests.
    pub rarest: f64,
}

/// The final measurement at the best level of the hold. It lasts at least `rounds` and `shortest`. It then ends when
/// its throughput is known within `precision`, or at `longest`.
#[derive(Debug, Clone, Copy)]
pub struct Stay {
    pub rounds: usize,
    pub shortest: Duration,
    pub longest: Duration,
    pub precision: f64,
}

/// When to stop the steps that refine the SLO load. Refining ends once `min_steps` have narrowed the interval to
/// `width`. Otherwise it takes `enough_steps`, and goes on until `enough_time` has passed and the answer is confident,
/// but starts no step after `deadline` on the run's clock.
#[derive(Debug, Clone, Copy)]
pub struct Refining {
    pub warmup: Duration,
    pub step: Duration,
    pub min_steps: usize,
    pub width: f64,
    pub enough_steps: usize,
    pub enough_time: Duration,
    pub deadline: Time,
}

/// The times of a sweep that fits a model. It runs `min_checks` checks, and up to `max_checks` while the interval is
/// wider than `width`.
#[derive(Debug, Clone, Copy)]
pub struct Modelling {
    /// The time in which the load doubles while the server fills.
    pub doubling: Duration,
    /// The shortest length of each of the two holds. Together they must also use up the burst of most rate limits.
    pub hold: Duration,
    pub check_warmup: Duration,
    pub check: Duration,
    pub min_checks: usize,
    pub max_checks: usize,
    pub width: f64,
}

impl PhaseTimes {
    pub fn new(effort: Effort, latency: Duration) -> Self {
        let longer = |seconds: u64, latencies: u32| Duration::from_secs(seconds).max(latency * latencies);
        let normal = Self {
            latency,
            doubling: longer(2, 4),
            level: longer(4, 0),
            level_rounds: 3,
            stay: Stay { rounds: 5, shortest: longer(20, 0), longest: longer(60, 30), precision: 0.02 },
            capacity_due: Time::MAX,
            step_warmup: latency * 3,
            step: longer(5, 8),
            refining: Refining {
                warmup: latency * 5,
                step: longer(15, 30),
                min_steps: 8,
                width: 0.1,
                enough_steps: 10,
                enough_time: longer(300, 0),
                deadline: longer(540, 0),
            },
            modelling: Modelling {
                doubling: longer(1, 2),
                hold: longer(20, 3),
                check_warmup: latency * 2,
                check: longer(15, 24),
                min_checks: 2,
                max_checks: 3,
                width: 0.1,
            },
            mix: MixTiming {
                turns: 1.0,
                depth: 1,
                think: Duration::ZERO,
                lead_in: Duration::ZERO,
                rarest: 1.0,
            },
        };
        match effort {
            Effort::Normal => normal,
            Effort::Quick => Self {
                level: longer(2, 0),
                level_rounds: 2,
                stay: Stay { rounds: 3, shortest: longer(5, 0), longest: longer(5, 0), ..normal.stay },
                step: longer(2, 8),
                refining: Refining {
                    warmup: latency * 3,
                    step: longer(4, 12),
                    min_steps: 5,
                    enough_steps: 5,
                    enough_time: Duration::ZERO,
                    deadline: Time::ZERO,
                    ..normal.refining
                },
                modelling: Modelling {
                    hold: longer(3, 3),
                    check: longer(4, 12),
                    width: 0.2,
                    ..normal.modelling
                },
                ..normal
            },
            Effort::Thorough => Self {
                doubling: longer(4, 8),
                level: longer(10, 0),
                level_rounds: 5,
                stay: Stay { rounds: 10, shortest: longer(60, 0), longest: longer(120, 90), precision: 0.01 },
                step_warmup: latency * 5,
                step: longer(15, 30),
                refining: Refining {
                    step: longer(45, 90),
                    width: 0.05,
                    enough_steps: 20,
                    enough_time: longer(1200, 0),
                    deadline: longer(3600, 0),
                    ..normal.refining
                },
                modelling: Modelling {
                    doubling: longer(2, 4),
                    hold: longer(45, 10),
                    check: longer(45, 90),
                    min_checks: 3,
                    max_checks: 6,
                    width: 0.06,
                    ..normal.modelling
                },
                ..normal
            },
        }
    }

    pub fn of_mix(effort: Effort, mix: &Mix, latencies: &Latencies) -> Self {
        let mut times = Self::new(effort, latencies.mean);
        let slowest = latencies.classes.iter().max().copied().unwrap_or_default();
        times.mix = MixTiming {
            turns: mix.turns(),
            depth: mix.depth(),
            think: mix.think(),
            lead_in: mix.lead_in(|class| latencies.classes[class])
                + slowest.saturating_sub(latencies.mean) * 2,
            rarest: mix.classes.iter().map(|class| class.starts()).fold(1.0, f64::min),
        };
        if mix.has_conversations() {
            // With conversations, a round is a whole conversation for each user, so fewer rounds are enough.
            times.level_rounds = times.level_rounds.min(2);
            times.stay.rounds = times.stay.rounds.div_ceil(2).max(3);
        }
        times
    }

    /// The times for a search for capacity that must run between `now` and `due`.
    pub fn within(self, now: Time, due: Time) -> Self {
        // Ten doublings reach a thousand requests in flight, and may take half of the time. A ramp that doubled faster
        // than every two latencies would be far past capacity before a queue could show.
        let doubling = (due.saturating_sub(now) / 20).max(self.latency * 2).max(Duration::from_secs(1));
        Self { doubling: doubling.min(self.doubling), capacity_due: due, ..self }
    }

    /// The latency of a reply that takes `slowdown` times the unloaded latency, and at least `MIN_SLOW_REPLY`.
    pub fn slow_reply(&self, slowdown: u32) -> Duration {
        (self.latency * slowdown).max(MIN_SLOW_REPLY)
    }

    /// The rate of one request at a time.
    pub fn sync_rate(&self) -> f64 {
        1.0 / self.latency.as_secs_f64()
    }
}
