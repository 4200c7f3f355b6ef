//! The words for warnings about steps.

use loadline_shared::analysis::warning::Warning;
use loadline_shared::analysis::warning::ending::EndingWarning;
use loadline_shared::analysis::warning::steps::{StepWarning, WideIntervalCause};
use loadline_shared::base::format::{about, count, interval, number};
use loadline_shared::log::warning::WarningText;
use loadline_shared::plan::slo::{DEFAULT_PERCENTILE, Objective};
use loadline_shared::report::Report;

use super::at_steps;

const LOWER_PERCENTILE: &str = " Or use p90 objectives, which need a tenth of the requests that p99 needs.";

pub(super) fn text(warning: &StepWarning, report: &Report) -> WarningText {
    match warning {
        StepWarning::Unsettled(steps) => WarningText::new(
            "unsettled",
            &at_steps(report, steps, "latency was still rising when the step ended"),
            "The queue was still growing, so a longer step would show worse figures.",
        ),
        StepWarning::Empty(steps) => WarningText::new(
            "empty_step",
            &at_steps(report, steps, "the step was too short to send any request"),
            more_requests(report),
        ),
        StepWarning::EmptyClass(steps) => WarningText::new(
            "empty_class",
            &at_steps(report, steps, "a class had no request in the step, so the step cannot pass"),
            "Raise --duration, --requests, or the weight of that class.",
        ),
        StepWarning::OtherRate(steps) => WarningText::new(
            "other_rate",
            &at_steps(report, steps, "the real request rate differed from the planned rate by more than 10%"),
            "The figures are for the real rate. Set --duration, make --warmup as long as a conversation, and use --shuffle with a dataset.",
        ),
        StepWarning::PassedOutage(steps) => WarningText::new(
            "passed_outage",
            &at_steps(report, steps, "the step passes although the server had an outage"),
            "Waiting users send nothing new, and retries hide failures. To catch an outage, test at a fixed rate, with an objective on E2EL or stall.",
        ),
        StepWarning::SpreadBurst { planned_rps, actual_rps } => WarningText::new(
            "other_rate",
            &format!(
                "In the burst of {} req/s, only {} req/s were sent.",
                number(*planned_rps),
                number(*actual_rps)
            ),
            "The rate sets how often conversations start, and their later turns came after the burst. Lengthen the burst, or use one turn.",
        ),
        StepWarning::NotMeasured(metric) => WarningText::new(
            "objective_not_measured",
            &format!(
                "In one step, {} could not be measured for most replies, so that step cannot pass.",
                metric.short_name()
            ),
            "TTFT and the time to the answer need a streamed reply. TPOT, ITL and stall need at least two chunks that were not buffered or read late.",
        ),
        StepWarning::FewSamples { requests, is_on_sessions, percentile, has_passed } => {
            let noun = if *is_on_sessions { "session" } else { "request" };
            let (step, consequence) = match has_passed {
                true => ("load that passed", "The step may have passed by luck".into()),
                false => ("tested load", format!("The figure shown is close to the slowest {noun}")),
            };
            let (requests, percentile) = (count(*requests, noun), percentile.as_percent());
            WarningText::new(
                "few_samples",
                &format!(
                    "No {step} had more than {requests}, which is too few for a reliable p{percentile}."
                ),
                &format!("{consequence}. {}", more_requests(report)),
            )
        }
        StepWarning::WideInterval { low, high, .. } => WarningText::new(
            "wide_interval",
            &format!("The load within the objectives is only roughly known ({}).", interval(*low, *high)),
            &how_to_narrow(report),
        ),
        StepWarning::NotConfident { steps, needed } => {
            let remedy = match *needed {
                Some(time) => format!("For 95% confidence, set --duration to {}.", about(time)),
                None => {
                    "The step was cut short, its latency was still rising, or it is very close to the limit."
                        .into()
                }
            };
            WarningText::new(
                "not_confident",
                &at_steps(
                    report,
                    steps,
                    "the verdict has less than 95% confidence, so another run may give the opposite one",
                ),
                &remedy,
            )
        }
    }
}

/// How to get more requests into a step. A sweep chooses the length of its steps itself.
fn more_requests(report: &Report) -> &'static str {
    if report.meta.sweep {
        "A longer sweep measures more requests."
    } else {
        "Raise --duration or --requests."
    }
}

/// What would narrow the interval of a sweep's SLO load. Every message about that interval gives this same advice.
pub(in crate::words) fn how_to_narrow(report: &Report) -> String {
    let cause = report.warnings.iter().find_map(|warning| match warning {
        Warning::Steps(StepWarning::WideInterval { cause, .. }) => Some(*cause),
        _ => None,
    });
    let limits = report.warnings.iter().find_map(|warning| match warning {
        Warning::Ending(EndingWarning::Hurried { limits }) => Some(limits),
        _ => None,
    });
    let is_tail = |objective: &Objective| matches!(objective, Objective::Latency { percentile, .. } if *percentile >= DEFAULT_PERCENTILE);
    let has_tail = report.meta.slo.values().flat_map(|slo| slo.objectives()).any(is_tail);
    let alternative = if has_tail { LOWER_PERCENTILE } else { "" };
    match (cause, limits) {
        (Some(WideIntervalCause::NoMissAllowed), _) => {
            "No test can prove that 0% of requests fail. Allow a small share of errors, such as 0.1%.".into()
        }
        (Some(WideIntervalCause::NoLoadFailed), _) => {
            "Every tested load met the objectives, so the real limit may be higher.".into()
        }
        (Some(WideIntervalCause::OtherObjectives), _) => {
            "For a more exact result, run a new sweep with the new objectives.".into()
        }
        (_, Some(limits)) => {
            format!(
                "For a more exact result, run it again with a higher {}.{alternative}",
                limits.join(" and ")
            )
        }
        (_, None) => {
            format!("For a more exact result, run it again with --effort set to thorough.{alternative}")
        }
    }
}
