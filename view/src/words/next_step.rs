//! What to do after a run: the load to plan for, and what would raise that load.

use loadline_shared::analysis::diagnosis::{Bottleneck, DecodeCause, DelayCause, Diagnosis, Evidence};
use loadline_shared::analysis::warning::Warning;
use loadline_shared::plan::endpoint::Api;
use loadline_shared::report::{Outcome, Report};

use super::diagnosis::to_decide;
use super::load_by;
use super::warning::{self, GENERATOR_REMEDY};

/// One to three sentences of advice. `None` if the run gives no reason for any.
pub(super) fn next_step(report: &Report) -> Option<String> {
    if !matches!(report.outcome(), Outcome::Measured) {
        return after_bad_ending(report);
    }
    let improvement = report.diagnosis.as_ref().and_then(|Diagnosis { evidence, step, .. }| {
        to_decide(evidence, &report.steps[*step], report.meta.api).or(improvement(evidence, report.meta.api))
    });
    let sentences: Vec<String> =
        [load_to_plan_for(report), improvement.map(Into::into), further_run(report).map(Into::into)]
            .into_iter()
            .flatten()
            .collect();
    (!sentences.is_empty()).then(|| sentences.join(" "))
}

/// The remedy of the warning that says why a run has no result.
fn after_bad_ending(report: &Report) -> Option<String> {
    let find = |is_wanted: fn(&Warning) -> bool| report.warnings.iter().find(|warning| is_wanted(warning));
    let cause = match report.outcome() {
        Outcome::EveryRequestFailed => find(|warning| matches!(warning, Warning::Failures(_))),
        Outcome::Leaked => return Some(super::quality::AFTER_A_LEAK.into()),
        Outcome::NoVerdict(_)
            if report
                .quality
                .as_ref()
                .is_none_or(|quality| quality.counts.graded + quality.counts.out_of_tokens == 0)
                && report.steps.iter().any(super::headline::has_no_grade) =>
        {
            return Some(super::quality::TO_GRADE.into());
        }
        Outcome::Interrupted => return Some("Run it again, and let it finish.".into()),
        _ => find(|warning| matches!(warning, Warning::Ending(_))),
    };
    cause.or(report.warnings.first()).map(|warning| warning::text(warning, report).parts().1.to_owned())
}

/// Sizing goes by the low end of the SLO load's interval, so the advice does too.
fn load_to_plan_for(report: &Report) -> Option<String> {
    let slo_load = report.slo_load.as_ref()?;
    Some(match slo_load.load.low {
        0.0 => format!("Do not size a deployment from this run. {}", warning::how_to_narrow(report)),
        low if !report.has_a_passing_load() => format!(
            "Only the model says that {} passes. Run a new sweep with these objectives to confirm that.",
            load_by(slo_load.by, low)
        ),
        low => format!(
            "Plan for at most {} on this server, which is the low end of the interval.",
            load_by(slo_load.by, low)
        ),
    })
}

/// The run that would answer what this run leaves open.
fn further_run(report: &Report) -> Option<&'static str> {
    let is_unstrained = report
        .diagnosis
        .as_ref()
        .is_some_and(|diagnosis| diagnosis.evidence.bottleneck() == Bottleneck::Nothing);
    match report.meta.sweep {
        true if report.meta.slo.is_empty() => {
            Some("Add --slo to find the highest load that is still fast enough for your users.")
        }
        false if is_unstrained => {
            Some("If you may overload this server, run a sweep to find the highest load that it takes.")
        }
        _ => None,
    }
}

/// What would remove the bottleneck.
fn improvement(evidence: &Evidence, api: Api) -> Option<&'static str> {
    Some(match (evidence, evidence.bottleneck()) {
        (Evidence::SlowAudio { .. }, _) => {
            "Use a faster GPU or a smaller model. More replicas help only if a lighter load meets the objectives."
        }
        (Evidence::SlowFirstOutput { at_any_load: true, .. }, Bottleneck::Prefill) if !api.generates() => {
            "More replicas will not help. Send less in each request, use a faster GPU, or raise the limit."
        }
        (_, Bottleneck::Prefill) if !api.generates() => {
            "To serve more, add replicas, or use a faster GPU or a smaller model."
        }
        (Evidence::SlowDecode { cause: DecodeCause::AtAnyLoad, .. }, _) => {
            "Use a faster GPU or a smaller model, or raise the TPOT limit."
        }
        (Evidence::SlowFirstOutput { at_any_load: true, .. }, Bottleneck::Prefill) => {
            "More replicas will not help. Shorten or cache the prompts, use a faster GPU, or raise the TTFT limit."
        }
        (Evidence::SentLate { cause: DelayCause::ConcurrencyCap, .. }, _) => {
            "Raise --max-concurrency, and run again."
        }
        (Evidence::LongWaits { .. }, _) => {
            "More replicas will not help. Shorten the waits between turns, or raise the limit on sessions."
        }
        (_, Bottleneck::CacheEviction) => {
            "Give the KV cache more memory, offload it to the CPU, or add replicas."
        }
        (_, Bottleneck::Routing) => {
            "Route by the cache or by session, so that the turns of a session reach one replica."
        }
        (_, Bottleneck::CacheMisses) => {
            "Turn on prefix caching, and check that the cache has room for whole sessions."
        }
        (_, Bottleneck::Queueing) => {
            "To serve more, add replicas, or let the server run more requests at once if it has the memory."
        }
        (_, Bottleneck::Prefill) => {
            "To serve more, add replicas, shorten the prompts, or try prefix caching and chunked prefill."
        }
        (_, Bottleneck::Decode) => "To serve more, add replicas, or use a faster GPU or a smaller model.",
        (_, Bottleneck::KvPressure) => {
            "To serve more, give the KV cache more memory, shorten the requests, or add replicas."
        }
        (_, Bottleneck::Shedding) => {
            "To serve more, add replicas. If the server refuses requests too early, allow it a longer queue."
        }
        (_, Bottleneck::RateLimit) => "To serve more, ask for a higher rate limit.",
        (_, Bottleneck::Buffering) => "Turn off response buffering in the proxy or gateway, and run again.",
        (_, Bottleneck::Generator) => GENERATOR_REMEDY,
        (_, Bottleneck::Stage) => "Speed up that stage before you add GPUs.",
        (_, Bottleneck::Replica) => "Repair that replica, or leave it out, and run again.",
        (_, Bottleneck::Outage) => "Find the cause of the outage in the server’s log, and run again.",
        (_, Bottleneck::Errors) => "Fix the failures, and run again. The warnings quote the errors.",
        (_, Bottleneck::Quality) => {
            "If replies are right at a lighter load, look at the server’s batching and caches. Otherwise look at the model and its quantisation. --save-replies keeps the wrong ones."
        }
        (_, Bottleneck::Undecided | Bottleneck::Nothing) => return None,
    })
}
