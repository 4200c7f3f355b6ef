//! The words for warnings about the load generator.

use loadline_shared::analysis::warning::generator::GeneratorWarning;
use loadline_shared::base::format::{ms, percent};
use loadline_shared::log::warning::WarningText;
use loadline_shared::report::Report;

use super::at_steps;

pub(in crate::words) const REMEDY: &str = "Give loadline more cores, or a machine of its own.";

pub(super) fn text(warning: &GeneratorWarning, report: &Report) -> WarningText {
    match warning {
        GeneratorWarning::InvalidSteps { steps } => WarningText::new(
            "generator_lag",
            &at_steps(
                report,
                steps,
                "the objectives were missed only because loadline itself was late or had errors",
            ),
            &format!("This says nothing about the server. {REMEDY}"),
        ),
        GeneratorWarning::Late { steps, lag_p99_ms } => {
            let late =
                format!("loadline was short of CPU, and sent or read up to {} late (p99)", ms(*lag_p99_ms));
            let remedy =
                format!("The load was less even than planned, and tail latencies may be too high. {REMEDY}");
            WarningText::new("generator_lag", &at_steps(report, steps, &late), &remedy)
        }
        GeneratorWarning::BusyReader { share, longest_ms, first_token_share } => {
            let observation = format!(
                "In {} of replies, loadline was busy and read some chunks up to {} late.",
                percent(*share),
                ms(*longest_ms)
            );
            let ttft = first_token_share
                .map(|share| format!(", and so is the TTFT of {} of replies", percent(share)));
            let remedy = format!(
                "ITL and stall are too high{}. Any TPOT that this affected is left out. {REMEDY}",
                ttft.unwrap_or_default()
            );
            WarningText::new("busy_reader", &observation, &remedy)
        }
    }
}
