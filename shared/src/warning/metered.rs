//! Servers that tell of a rate limit, as paid APIs do.

use super::Warning;
use crate::format::{count, per_second};
use crate::plan::Plan;
use crate::units::Count;
use crate::workload::{Briefing, Mix};

/// As a reply's headers give them. They do not say for how long a time.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RateLimits {
    pub requests: Option<Count>,
    pub tokens: Option<Count>,
}

pub fn paid_api() -> Warning {
    Warning::new(
        "paid_api",
        "The server sends rate-limit headers, so it is probably paid for, and a sweep has no bound on what it spends.",
        "A sweep of it needs a limit, such as --max-total-tokens, --max-requests or --max-rate.",
    )
}

/// If the plan may offer more than the limits allow for long.
pub fn rate_limit(plan: &Plan, mix: &Mix, briefing: &Briefing, limits: RateLimits) -> Option<Warning> {
    let tokens =
        mix.input_tokens() + mix.output_tokens() + f64::from(briefing.lengths.template_tokens.unwrap_or(0));
    let each = [(limits.requests, 1.0, "request"), (limits.tokens, tokens, "token")];
    let stated = || each.iter().filter_map(|&(limit, cost, unit)| Some((limit?.get(), cost, unit)));
    let lasting = stated().map(|(limit, cost, _)| limit as f64 / cost / 60.0).reduce(f64::min)?;
    let rates = plan.load.rates().chain(plan.load.segments().iter().map(|segment| segment.rate));
    let highest = rates.reduce(f64::max).unwrap_or(f64::INFINITY).min(plan.limits.most_rate());
    (highest > lasting && !plan.is_batch()).then(|| {
        let seen = format!(
            "The server states a limit of {}. If that is for a minute, as is usual, it takes at most {} of this workload for long.",
            stated().map(|(limit, _, unit)| count(limit, unit)).collect::<Vec<_>>().join(" and "),
            per_second(lasting),
        );
        let remedy = "Such a limit lets a burst through, so a short run can show more. Measure at a rate below it.";
        Warning::new("rate_limit", &seen, remedy)
    })
}
