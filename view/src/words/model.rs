//! What a sweep's model shows of the server, or why the answer does not rest on a model.

use loadline_shared::base::format::{count, number};
use loadline_shared::log::model::{Fallback, Findings, Routing, Scheduling};
use loadline_shared::report::Report;

use super::{listed, sentence};

pub(super) const MODEL: &str = "Model";

/// What the result rests on, and what the model shows. `None` if the run did not try to fit one.
pub(super) fn model(report: &Report) -> Option<String> {
    let model = report.model.as_ref()?;
    let learnt = model.findings.map(learnt).unwrap_or_default();
    let basis = match model.fallback {
        Some(fallback) => {
            sentence(&format!("the result comes from measured steps alone, because {}", reason(fallback)))
        }
        None if report.slo_load.is_some() => {
            "The result comes from a fitted model that the measured steps agree with.".into()
        }
        None => "The measured steps agree with a fitted model, which can judge any objectives.".into(),
    };
    Some([basis].into_iter().chain(learnt).collect::<Vec<_>>().join(" "))
}

/// A number of tokens to two significant digits, which is as exactly as a model knows it.
pub(super) fn about_tokens(tokens: u64) -> String {
    let unit = 10_f64.powi(tokens.max(10).ilog10() as i32 - 1);
    format!("about {} tokens", number((tokens as f64 / unit).round() * unit))
}

/// The sentences that say what is known of the server.
fn learnt(findings: Findings) -> Vec<String> {
    let properties = Some(properties(findings)).filter(|properties| !properties.is_empty());
    let properties = properties.map(|all| format!("The server behaves as if it has {}.", listed(&all)));
    let scheduling = findings.scheduling.and_then(|scheduling| match scheduling {
        Scheduling::ChunkedPrefill => Some("New prompts are prefilled alongside the running replies."),
        Scheduling::PrefillFirst => Some("Running replies stop while new prompts are prefilled."),
        Scheduling::PrefillApart => Some("Prefill does not hold up the running replies."),
        Scheduling::Slots => None,
    });
    properties.into_iter().chain(scheduling.map(Into::into)).collect()
}

/// Each size or limit that is known, as a noun phrase.
fn properties(findings: Findings) -> Vec<String> {
    let replicas = findings.replicas.filter(|&replicas| replicas > 1);
    let has_slots = findings.scheduling == Some(Scheduling::Slots);
    let routing = findings.routing.map_or("", |routing| match routing {
        Routing::RoundRobin => ", used in turn",
        Routing::LeastLoaded => ", behind a least-loaded balancer",
    });
    let size = match (replicas, findings.max_sequences) {
        (Some(replicas), Some(all)) => {
            Some(format!("{replicas} replicas of {}{routing}", count((all / replicas).into(), "sequence")))
        }
        (Some(replicas), None) => Some(format!("{replicas} replicas{routing}")),
        (None, Some(all)) if has_slots => Some(count(all.into(), "slot")),
        (None, Some(all)) => Some(format!("a cap of {}", count(all.into(), "sequence"))),
        (None, None) => None,
    };
    let in_total = if replicas.is_some() { " in total" } else { "" };
    let properties = [
        size,
        findings.kv_tokens.map(|tokens| format!("KV memory for {}{in_total}", about_tokens(tokens))),
        findings
            .refuses_at_in_flight
            .map(|most| format!("a limit of {} in flight", count(most.into(), "request"))),
        findings.refuses_at_waiting.map(|most| format!("a queue of about {}", count(most.into(), "request"))),
        findings.tokens_per_chunk.map(|tokens| format!("{tokens:.1} tokens in a chunk")),
    ];
    properties.into_iter().flatten().collect()
}

/// Why no model was used, as a clause.
pub(super) fn reason(fallback: Fallback) -> &'static str {
    match fallback {
        Fallback::Concurrency => "the model covers request rates, and not numbers of users",
        Fallback::OtherPeak => "the model needs the default method for the capacity",
        Fallback::Conversations => "the model does not cover conversations",
        Fallback::UsersLeave => "the model does not cover users who hang up",
        Fallback::SharedPrefixes => "the model does not cover traces, or more than 16 shared prefixes",
        Fallback::Api => "the model does not cover embeddings, reranking or audio",
        Fallback::NotStreamed => "the model needs replies of several tokens that arrive as they are made",
        Fallback::Objective => "the model does not cover one of the objectives",
        Fallback::RateLimit => "the server has a rate limit",
        Fallback::Limits => "the run’s limits left too little to fit and check a model",
        Fallback::Generator => "loadline could not keep the server full",
        Fallback::Errors => "requests failed or were retried, which the model cannot explain",
        Fallback::Pauses => "the server or loadline paused more than once",
        Fallback::NeverFull => "the server admitted every request at once, so its limits did not show",
        Fallback::TooLarge => "the server takes too many requests at once to be modelled quickly",
        Fallback::SlowsWithQueue => "the server slows down as its queue grows",
        Fallback::PoorFit => "no scheduler that loadline knows explains this server’s latencies",
        Fallback::Disagrees => "the steps did not agree with the fitted model",
        Fallback::NothingPasses => "the model and its checks found no load that meets the objectives",
        Fallback::Uncertain => "the fitted model left too wide an interval",
        Fallback::Unchecked => "too few requests were measured to check a model",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_properties_that_are_known_are_named() {
        let pair = Findings { replicas: Some(2), max_sequences: Some(64), ..Findings::default() };
        let memory = Findings { replicas: Some(1), kv_tokens: Some(24_870), ..Findings::default() };
        assert_eq!(properties(pair), ["2 replicas of 32 sequences"]);
        assert_eq!(properties(memory), ["KV memory for about 25,000 tokens"]);
        assert!(properties(Findings::default()).is_empty());
    }
}
