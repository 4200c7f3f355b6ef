//! The words for warnings about the text of the replies.

use loadline_shared::analysis::warning::quality::{QualityWarning, Rise};
use loadline_shared::base::format::{count, number, percent};
use loadline_shared::log::warning::WarningText;
use loadline_shared::report::Report;

use crate::words::quality::from_load;
use crate::words::{listed, with_class};

/// A warning names at most this many models.
const MAX_NAMED: usize = 4;
const UNDER_LOAD: &str = "That points to a fault in the server’s batching or caches, or to a weaker model that takes over. --save-replies keeps the text.";

pub(super) fn text(warning: &QualityWarning, report: &Report) -> WarningText {
    let (code, observation, remedy) = match *warning {
        QualityWarning::DegenerateUnderLoad(rise) => {
            ("degenerate_under_load", rising("empty, repeated or broken", rise, report), UNDER_LOAD)
        }
        QualityWarning::WrongUnderLoad(rise) => {
            ("wrong_under_load", rising("wrong", rise, report), UNDER_LOAD)
        }
        QualityWarning::EarlyCodesLost { tokens, lost, found, others } => (
            "early_codes_lost",
            format!(
                "The server seems to drop the start of long prompts. It found none of the {} that stood more than about {} from the end of their prompts, and {} of the other {}.",
                count(lost, "code"),
                count(tokens.into(), "token"),
                number(found as f64),
                number(others as f64),
            ),
            "Raise the server’s context length, or send shorter prompts. If the context is long enough, the model cannot use all of it.",
        ),
        QualityWarning::OutOfTokens { share } => (
            "out_of_tokens",
            format!(
                "{} of the replies to grade ran out of tokens before their answers, and count as neither right nor wrong.",
                percent(share)
            ),
            "Raise --output-tokens. For replies to a schema, also set --grader to json, which lets them end by themselves.",
        ),
        QualityWarning::SeveralModels { ref class, ref models } => {
            let mut named = models[..models.len().min(MAX_NAMED)].to_vec();
            named.extend((models.len() > MAX_NAMED).then(|| "others".into()));
            (
                "several_models",
                format!(
                    "{} came from several models: {}.",
                    with_class(report, "The replies".into(), class),
                    listed(&named)
                ),
                "A gateway may be falling back to another model, so the figures are of a mix. Each step’s table by model shows them apart.",
            )
        }
        QualityWarning::OtherModel { ref class, ref asked, ref answered } => (
            "other_model",
            format!(
                "{} name the model {answered}, but the requests asked for {asked}.",
                with_class(report, "The replies".into(), class)
            ),
            "Unless these are two names of one model, a gateway has fallen back to another model, and the figures are of that one.",
        ),
    };
    WarningText::new(code, &observation, remedy)
}

fn rising(adjective: &str, rise: Rise, report: &Report) -> String {
    let [below, above] = [rise.below, rise.above].map(percent);
    format!(
        "More replies are {adjective} under load: {above} {}, against {below} at lighter loads.",
        from_load(report, rise)
    )
}
