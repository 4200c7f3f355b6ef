//! How long each phase of a sweep takes, from the effort and the unloaded latency.

use std::time::Duration;

use crate::plan::Effort;

#[derive(Debug, Clone, Copy)]
pub struct Times {
    /// The unloaded latency, L.
    pub latency: Duration,
    pub doubling: Duration,
    /// The rounds that measure a level of the climb.
    pub level_rounds: usize,
    pub stay: Stay,
    pub step_warmup: Duration,
    pub step: Duration,
    pub refine_warmup: Duration,
    pub refine: Duration,
    pub refine_steps: usize,
}

/// The stay ends between `shortest` and `longest`, once its throughput is known within `precision`.
#[derive(Debug, Clone, Copy)]
pub struct Stay {
    pub rounds: usize,
    pub shortest: Duration,
    pub longest: Duration,
    pub precision: f64,
}

impl Times {
    pub fn new(effort: Effort, latency: Duration) -> Self {
        let longer = |seconds: u64, latencies: u32| Duration::from_secs(seconds).max(latency * latencies);
        let normal = Self {
            latency,
            doubling: longer(2, 4),
            level_rounds: 3,
            stay: Stay { rounds: 5, shortest: longer(20, 0), longest: longer(30, 30), precision: 0.02 },
            step_warmup: latency * 3,
            step: longer(5, 8),
            refine_warmup: latency * 5,
            refine: longer(15, 30),
            refine_steps: 8,
        };
        match effort {
            Effort::Normal => normal,
            Effort::Quick => Self {
                level_rounds: 2,
                stay: Stay { rounds: 2, shortest: longer(5, 0), longest: longer(5, 0), ..normal.stay },
                step: longer(2, 8),
                refine_warmup: latency * 3,
                refine: longer(4, 12),
                refine_steps: 5,
                ..normal
            },
            Effort::Thorough => Self {
                doubling: longer(4, 8),
                level_rounds: 5,
                stay: Stay { rounds: 10, shortest: longer(60, 0), longest: longer(120, 90), precision: 0.01 },
                step_warmup: latency * 5,
                step: longer(15, 30),
                refine: longer(45, 90),
                refine_steps: 12,
                ..normal
            },
        }
    }

    /// The rate of one request at a time.
    pub fn sync_rate(&self) -> f64 {
        1.0 / self.latency.as_secs_f64()
    }
}
