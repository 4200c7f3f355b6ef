//! Whether a sweep can try a model, as far as that is known before the server is loaded.

use crate::load::workload::Mix;
use crate::log::model::Fallback;
use crate::log::workload_info::WorkloadInfo;
use crate::model::curve::supports;
use crate::plan::{By, Class, Method, Peak, Plan, SweepOptions};
use crate::summary::{Served, StepSummary, tightest_rate_limit};

/// With more shared prefixes than this, whether one is still cached depends on the server's eviction.
const MAX_PREFIXES: u64 = 16;
/// Shorter replies than this show too little of the speed of decoding.
const MIN_OUTPUT_TOKENS: f64 = 4.0;

/// Whether the sweep has any use for a model. One with no steps and no objectives only measures the capacity.
pub fn wants_a_model(plan: &Plan, options: &SweepOptions) -> bool {
    options.method.unwrap_or_default() == Method::Model
        && (options.steps > 0 || !plan.objectives().is_empty())
}

/// What in the plan, or in the server's headers, rules a model out.
pub fn of_plan(
    plan: &Plan,
    options: &SweepOptions,
    mix: &Mix,
    workload_info: &WorkloadInfo,
) -> Result<(), Fallback> {
    let has_many_prefixes =
        plan.classes.iter().any(|class| class.prefix_length() > 0 && class.prefix_count() > MAX_PREFIXES);
    let streams = plan.target.stream && mix.output_tokens() >= MIN_OUTPUT_TOKENS;
    let has_other_objective =
        plan.objectives().values().any(|slo| !slo.objectives().iter().copied().all(supports));
    let obstacles = [
        (!plan.api().generates(), Fallback::Api),
        (options.by == By::Concurrency, Fallback::Concurrency),
        (options.peak != Peak::Hold, Fallback::OtherPeak),
        (mix.has_conversations(), Fallback::Conversations),
        (plan.classes.iter().any(Class::has_users_who_leave), Fallback::UsersLeave),
        (has_many_prefixes || options.trace.is_some(), Fallback::SharedPrefixes),
        (!streams, Fallback::NotStreamed),
        (has_other_objective, Fallback::Objective),
        (tightest_rate_limit(&workload_info.rate_limits).is_some(), Fallback::RateLimit),
    ];
    obstacles.into_iter().find(|&(applies, _)| applies).map_or(Ok(()), |(_, fallback)| Err(fallback))
}

/// The time to the first token divided by the time of the later tokens, in the `sync` step.
pub fn prefill_to_decode(sync: &StepSummary) -> Result<f64, Fallback> {
    let observations = &sync.observations;
    // The first reply may have met a cold server.
    let replies =
        || observations.attempts.iter().filter(|attempt| attempt.served == Served::Streamed).skip(1);
    let prefill_ms: f64 = replies().map(|reply| f64::from(reply.ttft_ms)).sum();
    let decode_ms: f64 = replies().map(|reply| reply.decode_ms()).sum();
    let is_timed =
        observations.count(Served::Streamed) > observations.count(Served::Untimed) && decode_ms > 0.0;
    if is_timed { Ok(prefill_ms / decode_ms) } else { Err(Fallback::NotStreamed) }
}
