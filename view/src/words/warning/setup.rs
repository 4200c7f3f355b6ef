//! The words for warnings that are given before a run begins.

use loadline_shared::analysis::warning::setup::SetupWarning;
use loadline_shared::base::format::{number, per_second};
use loadline_shared::log::warning::WarningText;

use crate::words::sentence;

/// Words a warning from before a run, as the run folder saves it.
pub fn text(warning: SetupWarning) -> WarningText {
    match warning {
        SetupWarning::BeyondContext { class, tokens, context, is_estimate } => {
            let lengths = format!(
                "a prompt and its reply may take {}{} tokens, and the model’s context is {}.",
                if is_estimate { "about " } else { "" },
                number(tokens as f64),
                number(context as f64),
            );
            let observation =
                class.map_or_else(|| sentence(&lengths), |class| format!("In class {class}, {lengths}"));
            let remedy = "Those requests will fail or be cut short. Shorten them, or enlarge the context.";
            WarningText::new("beyond_context", &observation, remedy)
        }
        SetupWarning::RateLimits(exceeded) => {
            let limits: Vec<String> = exceeded
                .iter()
                .map(|&(limit, rps)| format!("{limit}, or at most {}", per_second(rps)))
                .collect();
            WarningText::new(
                "rate_limit",
                &format!("The server’s rate limit allows {} of this workload.", limits.join("; and ")),
                "Such a limit lets a burst through, so a short run can show more. Measure at a rate below it.",
            )
        }
        SetupWarning::ServerOnEachHost => WarningText::new(
            "own_servers",
            "The target is on loopback and the tasks are on several hosts, so each measures the server on its own.",
            "The figures are of them all together. For one server, name it as the other machines know it.",
        ),
    }
}
