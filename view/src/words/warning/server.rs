//! The words for warnings about the server's metrics, stage times and headers.

use loadline_shared::analysis::warning::server::ServerWarning;
use loadline_shared::base::format::{count, ms};
use loadline_shared::log::warning::WarningText;
use loadline_shared::report::Report;

use crate::words::{in_class, sentence};

const LEFT_OUT: &str = "The server metrics in this report leave it out, so totals over replicas are too low. Latencies are not affected.";

pub(super) fn text(warning: &ServerWarning, report: &Report) -> WarningText {
    let name = |host: &Option<String>| host.clone().unwrap_or_else(|| "the target".into());
    match warning {
        ServerWarning::MetricsUnanswered { host } => WarningText::new(
            "metrics_failed",
            &format!("The metrics of {host} had not arrived when the run ended."),
            LEFT_OUT,
        ),
        ServerWarning::MetricsFailed { host, failed, succeeded, reason } => {
            let scrapes = count(failed + succeeded, "scrape");
            let observation =
                format!("{failed} of {scrapes} of the metrics of {} failed: {reason}.", name(host));
            let remedy = match succeeded {
                0 => LEFT_OUT,
                _ => "The server metrics in this report have gaps. Latencies are not affected.",
            };
            WarningText::new("metrics_failed", &observation, remedy)
        }
        ServerWarning::MetricsErratic { host } => WarningText::new(
            "metrics_erratic",
            &format!("The counters in the metrics of {} kept falling, so they are left out.", name(host)),
            "A load balancer probably answers from a different replica each time. List each replica’s own address with --metrics-url.",
        ),
        ServerWarning::BudgetSpent { class, problem: invalid } => WarningText::new(
            "budget_spent",
            &format!(
                "{}: {}.",
                in_class(
                    "The execution stage has no ceiling".into(),
                    class,
                    report.steps.has_several_classes()
                ),
                invalid.cause
            ),
            &sentence(&invalid.remedy),
        ),
        ServerWarning::StagesNotTimed { stages } => WarningText::new(
            "stage_not_told",
            &format!(
                "No reply gave a time for {}, so that time is shown as “unexplained”.",
                stages.join(", ")
            ),
            "Have the server report the stages in a Server-Timing header, where execution is called prefill. In vLLM, use --enable-per-request-metrics.",
        ),
        ServerWarning::StagesOverlap { stages_ms, ttft_ms } => WarningText::new(
            "stages_overlap",
            &format!(
                "The server’s stages add up to {} on average, more than the TTFT of {}.",
                ms(*stages_ms),
                ms(*ttft_ms)
            ),
            "Some stages overlap, so the “unexplained” time is negative. The time of each stage is still right.",
        ),
        ServerWarning::HeaderNotSeen { name } => WarningText::new(
            "header_not_seen",
            &format!("No reply had the header {name}."),
            "Check its spelling, and that no proxy removes it.",
        ),
    }
}
