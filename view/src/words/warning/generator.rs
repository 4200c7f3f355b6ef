//! The words for warnings about the load generator.

use loadline_shared::analysis::warning::generator::GeneratorWarning;
use loadline_shared::base::format::{ms, percent};
use loadline_shared::log::warning::WarningText;
use loadline_shared::report::Report;

use super::at_steps;

pub(super) const REMEDY: &str =
    "Give loadline more cores or a machine of its own, and mend any client failures.";

pub(super) fn text(warning: &GeneratorWarning, report: &Report) -> WarningText {
    match warning {
        GeneratorWarning::InvalidSteps { steps } => WarningText::new(
            "generator_lag",
            &at_steps(report, steps, "the SLO was missed only through the generator's own lag or faults"),
            &format!("That says nothing about the server. {REMEDY}"),
        ),
        GeneratorWarning::Late { steps, lag_p99_ms } => {
            let late =
                format!("the generator was late to send or to read, by up to {} at p99", ms(*lag_p99_ms));
            let remedy = format!(
                "It was short of CPU, so the load was less even than planned and the tails may read high. {REMEDY}"
            );
            WarningText::new("generator_lag", &at_steps(report, steps, &late), &remedy)
        }
        GeneratorWarning::BusyReader { share, longest_ms, first_token_share } => {
            let observation = format!(
                "In {} of replies, the generator read some chunks too late to time them, by up to {}.",
                percent(*share),
                ms(*longest_ms)
            );
            let ttft =
                first_token_share.map(|share| format!(", as does the TTFT of {} of replies", percent(share)));
            let remedy = format!(
                "It was busy, so chunk gaps and stalls read high{}, and a TPOT that it spoiled is left out. {REMEDY}",
                ttft.unwrap_or_default()
            );
            WarningText::new("busy_reader", &observation, &remedy)
        }
    }
}
