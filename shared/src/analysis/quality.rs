//! What the checks of the replies show over a whole run: defects, leaks, and canaries by depth.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::log::check::Defect;
use crate::summary::{Checks, GradedCanary, Quality};

/// The width of a range of depths, in percent.
const DEPTH_RANGE: u8 = 20;
/// A healthy small model that continues random words may repeat one piece in half of its replies, but not in this share.
const NEARLY_ALL: f64 = 0.9;

/// What the checks found in all the replies of a run, measured or not.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RunQuality {
    /// The counts of the replies.
    #[serde(flatten)]
    pub counts: Quality,
    /// The number of degenerate replies with each defect.
    pub defects: BTreeMap<Defect, u64>,
    /// The id of the first request whose reply held another request's code.
    pub first_leak: Option<u64>,
    /// The canaries by where their codes stood. It is empty if the run had none.
    pub by_depth: Vec<DepthRange>,
}

/// The canaries whose codes stood in one part of their prompts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct DepthRange {
    /// Where the part begins, in percent of the prompt.
    pub from: u8,
    /// Where the part ends, in percent of the prompt.
    pub to: u8,
    /// The canaries that were graded.
    pub graded: u64,
    /// The canaries whose replies had the code.
    pub correct: u64,
}

impl RunQuality {
    /// Returns `None` if no reply was checked.
    pub(crate) fn new(checks: &Checks) -> Option<Self> {
        let range = |from: u8| {
            let is_within = |canary: &&GradedCanary| canary.depth.min(99) / DEPTH_RANGE == from / DEPTH_RANGE;
            let within = || checks.canaries.iter().filter(is_within);
            let correct = within().filter(|canary| canary.is_found).count() as u64;
            DepthRange { from, to: from + DEPTH_RANGE, graded: within().count() as u64, correct }
        };
        (checks.quality.checked > 0).then(|| Self {
            counts: checks.quality,
            defects: checks.defects.clone(),
            first_leak: checks.first_leak,
            by_depth: (0..100)
                .step_by(DEPTH_RANGE.into())
                .map(range)
                .filter(|range| range.graded > 0)
                .collect(),
        })
    }

    /// The number of replies with this defect.
    pub fn with(&self, defect: Defect) -> u64 {
        self.defects.get(&defect).copied().unwrap_or(0)
    }

    /// Whether nearly all replies are nothing but one repeated piece.
    pub fn is_nearly_all_repeated(&self) -> bool {
        self.with(Defect::Repeated) as f64 >= NEARLY_ALL * self.counts.checked as f64
    }
}
