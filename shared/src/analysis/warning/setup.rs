//! Warnings that can be given before a run begins. They are put into words at once, and saved with its start.

use crate::load::rate_limit::{RateLimit, RateLimits, RequestSize};
use crate::plan::{Class, Plan};

/// A warning about a plan and its server.
#[derive(Debug, Clone, PartialEq)]
#[expect(missing_docs, reason = "the comment of each variant describes its fields")]
pub enum SetupWarning {
    /// A prompt and its reply may take `tokens`, which is more than the model's `context`. `class` is named if
    /// there are several. The lengths of a dataset are only estimates.
    BeyondContext { class: Option<String>, tokens: u64, context: u64, is_estimate: bool },
    /// The plan may exceed these limits of the server. Each comes with the requests a second that it allows.
    RateLimits(Vec<(RateLimit, f64)>),
    /// The target is on loopback and the tasks are on several hosts, so each task measures a different server.
    ServerOnEachHost,
    /// The audio to transcribe is synthetic, so it has no words.
    SyntheticAudio,
}

/// Warns if the `longest` prompt and reply of a class, in tokens, do not fit the model's `context`.
pub fn beyond_context(plan: &Plan, class: &Class, longest: u64, context: u64) -> Option<SetupWarning> {
    // A reply without tokens counts as one token of output, which takes no room in the context.
    let tokens = longest.saturating_sub(u64::from(!plan.api().generates()));
    (tokens > context).then(|| SetupWarning::BeyondContext {
        class: (plan.classes.len() > 1).then(|| class.name.clone()),
        tokens,
        context,
        is_estimate: class.data.is_some(),
    })
}

/// Warns of each stated limit that allows a lower sustained rate than the plan may offer.
pub fn rate_limit(plan: &Plan, size: RequestSize, RateLimits(limits): &RateLimits) -> Option<SetupWarning> {
    let highest = plan.kind.highest_rate().unwrap_or(f64::INFINITY).min(plan.limits.rate_cap());
    let allowed = limits.iter().filter_map(|&limit| Some((limit, limit.in_requests(size)?.sustained_rps())));
    let mut exceeded: Vec<(RateLimit, f64)> = allowed.filter(|&(_, rps)| rps < highest).collect();
    exceeded.sort_by(|a, b| a.1.total_cmp(&b.1));
    (!exceeded.is_empty() && !plan.is_batch()).then_some(SetupWarning::RateLimits(exceeded))
}
