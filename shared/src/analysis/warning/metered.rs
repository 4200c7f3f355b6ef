//! Servers that state a rate limit, as paid APIs do.

use crate::base::format::per_second;
pub use crate::load::rate_limit::RateLimits;
use crate::load::rate_limit::RequestSize;
use crate::log::warning::Warning;
use crate::plan::Plan;

/// For a sweep that learnt only from a reply, after it had started, that its server may bill.
pub fn paid_api() -> Warning {
    Warning::new(
        "paid_api",
        "The sweep was stopped: it has no limit, and a reply’s headers showed that the server may bill for tokens.",
        "Give a limit, such as --max-total-tokens 2M, or allow any amount with --max-total-tokens none.",
    )
}

/// Names each stated limit that allows a lower sustained rate than the plan may offer.
pub fn rate_limit(plan: &Plan, size: RequestSize, RateLimits(limits): &RateLimits) -> Option<Warning> {
    let highest = plan.kind.highest_rate().unwrap_or(f64::INFINITY).min(plan.limits.rate_cap());
    let mut exceeded: Vec<_> = limits
        .iter()
        .filter_map(|limit| Some((limit, limit.in_requests(size)?.sustained_rps())))
        .filter(|&(_, rps)| rps < highest)
        .collect();
    exceeded.sort_by(|a, b| a.1.total_cmp(&b.1));
    let each: Vec<String> =
        exceeded.iter().map(|&(limit, rps)| format!("{limit}, or at most {}", per_second(rps))).collect();
    (!each.is_empty() && !plan.is_batch()).then(|| {
        let seen = format!("The server’s rate limit allows {} of this workload.", each.join("; and "));
        let remedy =
            "Such a limit lets a burst through, so a short run can show more. Measure at a rate below it.";
        Warning::new("rate_limit", &seen, remedy)
    })
}
