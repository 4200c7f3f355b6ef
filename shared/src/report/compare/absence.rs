//! Why a run lacks a figure that another run of the comparison has.

use super::{Figure, Profile, Subject};

keywords! {
    /// Why a run has no value in a row of a comparison.
    pub enum Absence: "a reason for a missing figure" {
        /// Only a sweep has the figure, and the run is no sweep.
        NotASweep = "not_a_sweep",
        /// The sweep found no capacity.
        NoCapacity = "no_capacity",
        /// The sweep has no SLO load.
        NoSloLoad = "no_slo_load",
        /// The run has no price above zero.
        NoPrice = "no_price",
        /// The run's number of GPUs is not given.
        NoGpus = "no_gpus",
        /// The output tokens were not counted.
        NoTokenCounts = "no_token_counts",
        /// The sweep has no step light enough to count its errors in.
        NoLightStep = "no_light_step",
        /// The run has no complete, valid step at the load, or for a sweep none on each side of it.
        LoadNotMeasured = "load_not_measured",
        /// The run has the load, but its replies there do not give the figure.
        NotInReplies = "not_in_replies",
        /// No reply of the run was checked or graded for the figure.
        NotChecked = "not_checked",
        /// The run and the base have no prompt in common at temperature 0.
        NoCommonPrompt = "no_common_prompt",
    }
}

impl Absence {
    /// Why `run` lacks `figure` at the load `at`. `has_load` says that the run has other figures at that load.
    pub(super) fn of(run: &Profile, figure: Figure, at: &str, has_load: bool) -> Self {
        let cost = run.member.cost;
        match figure.subject {
            subject if subject.is_quality() && (has_load || at.is_empty()) => Self::NotChecked,
            _ if !at.is_empty() && has_load => Self::NotInReplies,
            _ if !at.is_empty() => Self::LoadNotMeasured,
            _ if !run.is_sweep => Self::NotASweep,
            Subject::Capacity => Self::NoCapacity,
            Subject::Errors => Self::NoLightStep,
            Subject::Cost if cost.cost_per_hour.is_none_or(|price| price.get() == 0.0) => Self::NoPrice,
            Subject::PerGpu if cost.gpus.is_none() => Self::NoGpus,
            Subject::Cost | Subject::PerGpu if run.supply.is_some() => Self::NoTokenCounts,
            _ => Self::NoSloLoad,
        }
    }
}
