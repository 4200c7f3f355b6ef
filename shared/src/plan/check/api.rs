//! The checks that a class asks only for what the plan's API can do.

use super::{at_most, refuse};
use crate::base::text::Invalid;
use crate::plan::bounds::MAX_INPUTS;
use crate::plan::class::Class;
use crate::plan::file::PlanFile;
use crate::plan::length::Length;

pub(super) fn check(plan: &PlanFile, class: &Class) -> Result<(), Invalid> {
    let api = plan.target.api();
    refuse(
        class.turn_limit().map_or(1, Length::longest) > 1 && !api.generates(),
        format!("the {api} API has no conversations, so it cannot have several turns"),
        "Leave out --turns",
    )?;
    refuse(
        class.image_count() > 0 && !api.has_messages(),
        format!("the {api} API takes no images"),
        "Use chat, responses or messages",
    )?;
    refuse(
        plan.load.trace.is_some() && (api.takes_audio() || api.has_query()),
        format!(
            "a trace gives one length of text for each request, which does not describe a request of the {api} API"
        ),
        "Use --data for the requests, and --rate or --pattern for their times",
    )?;
    // A limit that silently did nothing could cost money, so it is refused in a plan file too.
    refuse(
        (api.has_audio() && plan.cost.price.is_some())
            || (api.takes_audio() && plan.limits.max_total_tokens.is_some()),
        format!(
            "the audio of the {api} API is not counted in tokens, so neither a price of tokens nor a limit on them can cover it"
        ),
        "Leave those out, and bound the run with --max-requests",
    )?;
    let most_inputs = class.input_count(api).longest();
    at_most("inputs", Some(most_inputs.into()), MAX_INPUTS.into())?;
    let longest_text =
        class.input_tokens.as_ref().map_or(0, Length::longest).saturating_add(class.prefix_length());
    refuse(
        api.has_items() && most_inputs > 1 && most_inputs.saturating_mul(longest_text) > Length::MAX,
        "the texts of one request may have over 10,000,000 tokens together",
        "Lower --inputs or --input-tokens",
    )?;
    check_objectives(plan, class)
}

/// Refuses an objective that no reply could be judged by.
fn check_objectives(plan: &PlanFile, class: &Class) -> Result<(), Invalid> {
    let api = plan.target.api();
    refuse(
        !api.generates() && class.slo.as_ref().is_some_and(|slo| slo.on_correctness().is_some()),
        format!(
            "replies of the {api} API are not graded, so an objective on correct ones could never be judged"
        ),
        "Leave it out",
    )?;
    let mut limited =
        class.slo.iter().flat_map(|slo| slo.objectives()).filter_map(|objective| objective.metric());
    let Some(metric) = limited.find(|metric| !api.metrics().contains(metric)) else { return Ok(()) };
    let metrics: Vec<String> = api.metrics().iter().map(ToString::to_string).collect();
    Err(Invalid::new(
        format!("replies of the {api} API have no {metric}, so the objective on it could never be judged"),
        format!("Set a limit on {} instead", metrics.join(" or ")),
    ))
}
