//! The words for warnings about the server's metrics, stage times and headers.

use loadline_shared::analysis::warning::server::ServerWarning;
use loadline_shared::base::format::{count, ms};
use loadline_shared::log::warning::WarningText;
use loadline_shared::report::Report;

use crate::words::{in_class, problem};

const LEFT_OUT: &str =
    "The server’s figures leave it out, so any sum over replicas is too low. Latencies do not depend on it.";

pub(super) fn text(warning: &ServerWarning, report: &Report) -> WarningText {
    let name = |host: &Option<String>| host.clone().unwrap_or_else(|| "the target".into());
    match warning {
        ServerWarning::MetricsUnanswered { host } => WarningText::new(
            "metrics_failed",
            &format!("The metrics of {host} had not come when the run ended."),
            LEFT_OUT,
        ),
        ServerWarning::MetricsFailed { host, failed, succeeded, reason } => {
            let scrapes = count(failed + succeeded, "scrape");
            let observation =
                format!("{failed} of {scrapes} of the metrics of {} failed: {reason}.", name(host));
            let remedy = match succeeded {
                0 => LEFT_OUT,
                _ => "The server’s figures lack those times. Latencies do not depend on them.",
            };
            WarningText::new("metrics_failed", &observation, remedy)
        }
        ServerWarning::MetricsErratic { host } => WarningText::new(
            "metrics_erratic",
            &format!("The counters in the metrics of {} kept falling, so they are left out.", name(host)),
            "A load balancer probably answers from one replica after another. Give each its own --metrics-url.",
        ),
        ServerWarning::BudgetSpent { class, problem: invalid } => WarningText::new(
            "budget_spent",
            &(in_class("Execution has no ceiling".into(), class, report.steps.has_several_classes()) + "."),
            &problem(invalid),
        ),
        ServerWarning::StagesNotTimed { stages } => WarningText::new(
            "stage_not_told",
            &format!("No reply gave a time for {}, so that time lies in unexplained.", stages.join(", ")),
            "Have the server name the stages in Server-Timing, with prefill for execution; vLLM has --enable-per-request-metrics.",
        ),
        ServerWarning::StagesOverlap { stages_ms, ttft_ms } => WarningText::new(
            "stages_overlap",
            &format!(
                "The server’s stages add up to {} on average, more than the TTFT of {}.",
                ms(*stages_ms),
                ms(*ttft_ms)
            ),
            "Some run side by side or hold others, so unexplained is negative. Each is still right by itself.",
        ),
        ServerWarning::HeaderNotSeen { name } => WarningText::new(
            "header_not_seen",
            &format!("No reply had the header {name}."),
            "Check its spelling, and that no proxy removes it.",
        ),
    }
}
