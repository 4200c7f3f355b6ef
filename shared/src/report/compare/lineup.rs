//! The runs of a comparison as a page holds them, so that it can compare them again at other prices and rules.

use serde::{Deserialize, Serialize};

use super::{Comparison, ComparisonWarning, Exclusion, Profile, Rules};
use crate::base::text::Invalid;
use crate::plan::Cost;
use crate::report::snapshot;

/// The runs to compare, each judged by the objectives of the comparison and with the cost that it saved.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Lineup {
    /// The runs of the base, in any order.
    pub base: Vec<Profile>,
    /// The runs to compare with the base.
    pub runs: Vec<Profile>,
    /// The runs that a history leaves out, by name.
    pub left_out: Vec<(String, Exclusion)>,
}

impl Lineup {
    /// The runs of the base, and then the others.
    pub fn all(&self) -> impl Iterator<Item = &Profile> {
        self.base.iter().chain(&self.runs)
    }

    /// The index in `base` of the latest run, which stands for the whole base.
    pub fn latest_base(&self) -> Option<usize> {
        (0..self.base.len()).max_by_key(|&index| self.base[index].since_epoch)
    }

    /// Compares the runs. `costs` has the base's cost and then each run's. What it leaves out is as the run saved it.
    pub fn compare(&self, costs: &[Cost], rules: &Rules) -> Result<Comparison, Invalid> {
        let priced = |profile: &Profile, nth: usize| {
            let given = costs.get(nth).copied().unwrap_or_default();
            profile.clone().with_cost(given.or(profile.member.cost))
        };
        let mut base: Vec<Profile> = self.base.iter().map(|profile| priced(profile, 0)).collect();
        base.sort_by_key(|profile| profile.since_epoch);
        let runs: Vec<Profile> = self.runs.iter().zip(1..).map(|(run, nth)| priced(run, nth)).collect();
        let mut comparison = Comparison::new(&base, &runs, rules)?;
        if !self.left_out.is_empty() {
            comparison.warnings.push(ComparisonWarning::LeftOut(self.left_out.clone()));
        }
        Ok(comparison)
    }

    /// Compresses the runs into Base64 text, for a page.
    pub fn pack(&self) -> String {
        snapshot::packed(self)
    }

    /// Reads the text that [`pack`](Self::pack) made.
    pub fn unpack(text: &str) -> Result<Self, Invalid> {
        snapshot::unpacked(text).ok_or_else(|| {
            Invalid::new(
                "the comparison’s data is damaged",
                "Reload the page, or export the comparison again",
            )
        })
    }
}
