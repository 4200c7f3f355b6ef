//! Warnings: each gives what was seen, and then its likely cause or its remedy.

mod batch;
mod ending;
mod failures;
mod generator;
mod job;
mod metered;
mod replies;
mod server;
mod steps;

pub use self::ending::early_end;
use self::ending::{damaged, lower_bound, other_peaks};
pub use self::failures::remedy;
pub(crate) use self::generator::LEAST_LAG_MS;
pub use self::metered::{RateLimits, paid_api, rate_limit};
use self::steps::{
    about_steps, few_samples, not_confident, other_rate, passed_outage, spread_burst, unmeasured,
};
use crate::base::format::number;
use crate::log::warning::Warning;
use crate::plan::{Class, Plan};
use crate::report::Report;
use crate::report::sizing::Supply;
use crate::summary::Summary;
use crate::wording::sentence;

pub fn all(summary: &Summary, report: &Report) -> Vec<Warning> {
    let bound = summary.capacity.and_then(|capacity| capacity.bound);
    let mut warnings: Vec<Warning> =
        damaged(summary).into_iter().chain(early_end(summary.ended)).chain(bound.map(lower_bound)).collect();
    warnings.extend(summary.is_hurried.then(|| {
        let seen = format!(
            "The sweep shortened its phases to stay within {}.",
            summary.setup.spending_limits.join(" and ")
        );
        Warning::new("hurried", &seen, "Its intervals are wider for that. Raise the limit to narrow them.")
    }));
    warnings.extend(summary.setup.briefing.warnings.iter().cloned());
    warnings.extend(batch::all(summary, report));
    warnings.extend(other_peaks(summary, report));
    warnings.extend(failures::all(summary));
    // These go by what was asked for and by the generator's own clock, which another tool's file lacks.
    if summary.setup.imported.is_none() {
        warnings.extend(job::all(summary, report));
        warnings.extend(generator::all(summary, report));
        warnings.extend(replies::all(summary));
        warnings.extend(server::all(summary, report));
    }
    warnings.extend(about_steps(report));
    warnings.extend(other_rate(summary, report));
    warnings.extend(passed_outage(report));
    warnings.extend(spread_burst(summary, report));
    warnings.extend(unmeasured(report).filter(|_| summary.steps.iter().all(|step| step.given.is_none())));
    warnings.extend(few_samples(report));
    warnings.extend(not_confident(summary, report));
    warnings.extend(no_sizing(report));
    warnings
}

/// If the `longest` prompt and reply of a class are more than the model's `context`.
pub fn beyond_context(plan: &Plan, class: &Class, longest: u64, context: u64) -> Option<Warning> {
    // An embedding stands as one token of output, which takes no room.
    let longest = longest - u64::from(!plan.api().generates()).min(longest);
    let seen = format!(
        "a prompt and its reply may take {}{} tokens, and the model’s context is {}.",
        if class.data.is_some() { "about " } else { "" },
        number(longest as f64),
        number(context as f64),
    );
    let seen =
        if plan.classes.len() > 1 { format!("In class {}, {seen}", class.name) } else { sentence(&seen) };
    let remedy = "Those requests will fail or be cut short. Shorten them, or enlarge the context.";
    (longest > context).then(|| Warning::new("beyond_context", &seen, remedy))
}

pub fn own_servers() -> Warning {
    Warning::new(
        "own_servers",
        "The target is on loopback and the tasks are on several hosts, so each measures the server on its own.",
        "The figures are of them all together. For one server, name it as the other machines know it.",
    )
}

pub const LIMIT_REACHED: &str = "limit_reached";
pub(crate) const NO_SIZING: &str = "no_sizing";

pub(crate) fn no_sizing(report: &Report) -> Option<Warning> {
    let cost = Some(report.meta.cost).filter(|cost| !cost.is_empty())?;
    let (seen, remedy) = match (report.sizing, report.supply()) {
        (None, _) => {
            ("There is no SLO load to size by.", "Sizing needs a sweep, with an --slo that some load meets.")
        }
        (Some(sizing), _) if cost.demand.is_some() && sizing.replicas.is_none() => (
            "The SLO load's interval reaches down to zero, so no number of replicas is safe.",
            "Sweep with these objectives, for longer if need be.",
        ),
        (_, Some(Supply { output_tps: None, .. })) if cost.gpus.is_some() || cost.cost_per_hour.is_some() => {
            (
                "The server did not count its output tokens, so there is no figure for each GPU or token.",
                "Stream the replies, or have the server report usage.",
            )
        }
        _ => return None,
    };
    Some(Warning::new(NO_SIZING, seen, remedy))
}
