//! The words for warnings about steps.

use loadline_shared::analysis::warning::steps::{StepWarning, WideIntervalCause};
use loadline_shared::base::format::{about, count, interval, number};
use loadline_shared::log::warning::WarningText;
use loadline_shared::report::Report;

use super::at_steps;

pub(super) fn text(warning: &StepWarning, report: &Report) -> WarningText {
    match warning {
        StepWarning::Unsettled(steps) => WarningText::new(
            "unsettled",
            &at_steps(report, steps, "latency was still climbing when the step ended"),
            "The queue had not settled, so a longer step would show worse figures.",
        ),
        StepWarning::Empty(steps) => WarningText::new(
            "empty_step",
            &at_steps(report, steps, "no request fell due in the window"),
            "Lengthen the step with --duration, or size it with --requests.",
        ),
        StepWarning::EmptyClass(steps) => WarningText::new(
            "empty_class",
            &at_steps(report, steps, "a class had no request in the window, so the step cannot pass"),
            "Lengthen the step with --duration or --requests, or raise that class's weight.",
        ),
        StepWarning::OtherRate(steps) => WarningText::new(
            "other_rate",
            &at_steps(
                report,
                steps,
                "the conversations made over a tenth more or fewer requests a second than planned",
            ),
            "The figures are for the rate that was achieved. Use --duration, with a warm-up as long as a conversation, and --shuffle for a file.",
        ),
        StepWarning::PassedOutage(steps) => WarningText::new(
            "passed_outage",
            &at_steps(report, steps, "the step passes though the server had an outage"),
            "Users who wait send nothing new, and retries hide failures. Test at a rate, with limits on e2el or stall.",
        ),
        StepWarning::SpreadBurst { planned_rps, actual_rps } => WarningText::new(
            "other_rate",
            &format!(
                "In the burst of {} req/s, only {} fell due each second.",
                number(*planned_rps),
                number(*actual_rps)
            ),
            "The rate sets how often conversations start, and their later turns came after it. Lengthen it, or use one turn.",
        ),
        StepWarning::NotMeasured(metric) => WarningText::new(
            "objective_not_measured",
            &format!("Most replies of a step had no {metric}, so that step cannot pass."),
            "ttft and answer need a streamed reply; tpot, itl and stall need two or more chunks, read in time and not buffered.",
        ),
        StepWarning::FewSamples { requests, percentile, has_passed } => {
            let (step, consequence) = match has_passed {
                true => ("passing step", "A pass may be luck"),
                false => ("step", "That figure is about the slowest of them"),
            };
            let (requests, percentile) = (count(*requests, "request"), percentile.as_percent());
            WarningText::new(
                "few_samples",
                &format!("No {step} had more than {requests}, too few to show a p{percentile}."),
                &format!("{consequence}. Measure more with --duration or --requests."),
            )
        }
        StepWarning::WideInterval { low, high, cause } => WarningText::new(
            "wide_interval",
            &format!("The SLO load is not confident: {}.", interval(*low, *high)),
            wide_interval_remedy(*cause),
        ),
        StepWarning::NotConfident { steps, needed } => {
            let remedy = match *needed {
                Some(time) => format!(
                    "Steps of {} would settle it, if the share of misses stayed the same.",
                    about(time)
                ),
                None => "The step was cut short, had not settled, or lies at the very limit.".into(),
            };
            WarningText::new(
                "not_confident",
                &at_steps(report, steps, "the verdict is not confident"),
                &remedy,
            )
        }
    }
}

fn wide_interval_remedy(cause: WideIntervalCause) -> &'static str {
    match cause {
        WideIntervalCause::NoMissAllowed => {
            "No number of requests proves that none fails. Allow a share, such as errors=0.1%."
        }
        WideIntervalCause::NoLoadFailed => {
            "No load that was tried missed the SLO, so its limit lies somewhere above."
        }
        WideIntervalCause::FewRequests => {
            "More requests near the limit narrow it: try --effort thorough, or a longer --duration."
        }
        WideIntervalCause::OtherObjectives => {
            "The steps were not chosen for these objectives. Sweep again with them to narrow it."
        }
    }
}
