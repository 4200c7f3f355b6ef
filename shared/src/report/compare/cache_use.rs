//! How a run's prefix cache did, which often explains a difference between two runs of sessions.

use serde::{Deserialize, Serialize};

use crate::analysis::{CacheLoss, StepReport};
use crate::report::label;

/// The prefix cache at one load.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CacheUse {
    /// The name of the load.
    pub at: String,
    /// The share of prompt tokens that the server had cached.
    pub hit_rate: f64,
    /// The hit rate of a cache that forgets nothing.
    pub best_hit_rate: Option<f64>,
    /// How many times as many prompt tokens the server processed as it had to.
    pub prefill_factor: Option<f64>,
    /// The later turns that did not find their session in the cache, if many did not.
    pub loss: Option<CacheLoss>,
}

impl CacheUse {
    /// Returns `None` if the step has no later turns, or the server does not report its cache hits.
    pub(super) fn of(step: &StepReport) -> Option<Self> {
        let figures = Some(&step.figures).filter(|figures| !figures.by_turn.is_empty())?;
        Some(Self {
            at: label::load(step),
            hit_rate: figures.cache_hit_rate?,
            best_hit_rate: figures.best_cache_hit_rate,
            prefill_factor: figures.prefill_factor(),
            loss: figures.cache_loss,
        })
    }
}
