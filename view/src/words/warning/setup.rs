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
                "a prompt and its reply may take {}{} tokens, but the model’s context is {}.",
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
                .map(|&(limit, rps)| format!("{limit}, which is at most {}", per_second(rps)))
                .collect();
            WarningText::new(
                "rate_limit",
                &format!("The server’s rate limit allows {} with this workload.", limits.join("; and ")),
                "A short run can show more, because rate limits allow a burst at first. Measure at a rate below the limit.",
            )
        }
        SetupWarning::SyntheticAudio => WarningText::new(
            "synthetic_audio",
            "The audio is synthetic and has no words, so the server writes less text than for speech, or makes some up.",
            "These figures show mainly the cost of the encoder. To size a deployment, give recordings of your own with --data.",
        ),
        SetupWarning::ServerOnEachHost => WarningText::new(
            "own_servers",
            "The server’s URL is on loopback and the tasks are on several hosts, so each host measures its own local server.",
            "The figures combine all those servers. To measure one server, use a host name that every machine can reach.",
        ),
    }
}
