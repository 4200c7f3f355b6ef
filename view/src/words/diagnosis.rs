//! The diagnosis in words.

use loadline_shared::analysis::diagnosis::{
    Bottleneck, CommonHeader, DecodeCause, DelayCause, Diagnosis, Evidence, FirstOutputCause, Pauses,
    Slowdown,
};
use loadline_shared::analysis::{CacheLossCause, Figures, StepReport};
use loadline_shared::base::format::{count, figure, milliseconds, ms, number, percent};
use loadline_shared::plan::endpoint::Api;
use loadline_shared::plan::metric::Metric;
use loadline_shared::plan::stage::{EXECUTION, PREFILL};
use loadline_shared::report::Report;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::model::about_tokens;
use super::overload::{outage_clause, rate_limiting, shedding};
use super::{cache_loss, capitalised, load, load_of_class};

const STAGE_TIMES: &str = "To find the cause, point --metrics-url at the engine’s metrics, or have the server report its \
                           stage times (a Server-Timing header, or vLLM’s --enable-per-request-metrics).";

/// What limits the server first, and the evidence for that.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Diagnosis")]
pub struct DiagnosisText {
    /// The bottleneck.
    pub cause: Bottleneck,
    /// The bottleneck in a word or two.
    pub title: String,
    /// The index of the step that shows the bottleneck.
    pub step: usize,
    /// The class that shows the bottleneck, unless the evidence is of the whole step.
    pub class: Option<String>,
    /// The figures that show the bottleneck, in sentences.
    pub evidence: String,
    /// What would tell the possible causes apart, if the figures do not.
    pub to_decide: Option<String>,
}

/// Words the diagnosis of a report, if it has one.
pub fn diagnosis(report: &Report) -> Option<DiagnosisText> {
    let Diagnosis { step: index, class, evidence, common_header } = report.diagnosis.as_ref()?;
    let step = &report.steps[*index];
    let place = class.as_ref().map_or_else(|| load(step), |class| load_of_class(step, class));
    let figures = class.as_ref().map_or(&step.figures, |class| &step.classes[class]);
    let header = common_header.as_ref().map(header_sentence).unwrap_or_default();
    Some(DiagnosisText {
        cause: evidence.bottleneck(),
        title: title(evidence),
        step: *index,
        class: class.clone(),
        evidence: format!("At {place}, {}{header}.", clause(evidence, step, figures, report.meta.api)),
        to_decide: to_decide(evidence, step, report.meta.api).map(Into::into),
    })
}

fn title(evidence: &Evidence) -> String {
    let title = match (evidence, evidence.bottleneck()) {
        (
            Evidence::SlowFirstOutput { cause: FirstOutputCause::Stage { name, .. }, .. },
            Bottleneck::Stage,
        ) => {
            return format!("The {name} stage");
        }
        (Evidence::SlowDecode { cause: DecodeCause::AtAnyLoad, .. }, _) => "Decode is too slow",
        (Evidence::SlowAudio { .. }, _) => "Replies are slow once they have begun",
        (Evidence::LongWaits { .. }, _) => "Tools and think time, not the server",
        (Evidence::SentLate { cause: DelayCause::ConcurrencyCap, .. }, _) => {
            "The run’s own limit on requests in flight"
        }
        (_, bottleneck) => bottleneck_title(bottleneck),
    };
    title.into()
}

/// A bottleneck in a few words.
pub(super) fn bottleneck_title(bottleneck: Bottleneck) -> &'static str {
    match bottleneck {
        Bottleneck::Queueing => "Requests wait in a queue",
        Bottleneck::Prefill => "Prefill (processing the prompts)",
        Bottleneck::Decode => "Decode slows down under load",
        Bottleneck::KvPressure => "The KV cache is full",
        Bottleneck::CacheEviction => "The prefix cache evicts sessions",
        Bottleneck::Routing => "The router scatters sessions",
        Bottleneck::CacheMisses => "Later turns miss the prefix cache",
        Bottleneck::Shedding => "The server refuses requests",
        Bottleneck::RateLimit => "A rate limit",
        Bottleneck::Buffering => "Replies are buffered on the way",
        Bottleneck::Generator => "loadline itself, not the server",
        Bottleneck::Stage => "A stage of the server",
        Bottleneck::Replica => "One replica is slow",
        Bottleneck::Outage => "An outage",
        Bottleneck::Errors => "Failed requests",
        Bottleneck::Quality => "Wrong replies",
        Bottleneck::Undecided => "Not identified",
        Bottleneck::Nothing => "None found",
    }
}

/// What to measure in order to identify the bottleneck, if the evidence of `step` fits several.
pub(super) fn to_decide(evidence: &Evidence, step: &StepReport, api: Api) -> Option<&'static str> {
    let has_engine_metrics = step.server.waiting.is_some();
    Some(match evidence {
        Evidence::ThroughputFlat => "To find the bottleneck, run at a fixed rate above the capacity.",
        Evidence::CacheMisses { loss, .. } if loss.cause == CacheLossCause::Undecided => {
            "To tell eviction from routing, point --metrics-url at the engine’s metrics, or run against a single replica."
        }
        Evidence::NothingEnded => "Run it again, and let the step finish.",
        Evidence::OutOfPatience(_) => "Leave out --patience to see how long those replies take.",
        Evidence::TimedOut(_) => "Raise --timeout to see how long those replies take.",
        Evidence::Pauses { .. } => {
            "To check for preemptions, point --metrics-url at the engine’s metrics. To rule out the network, run loadline next to the server."
        }
        Evidence::SentLate { cause: DelayCause::Connecting, .. } => {
            "To rule out the network, run loadline next to the server."
        }
        Evidence::SlowFirstOutput {
            cause: FirstOutputCause::Unknown,
            metric: Metric::E2el,
            at_any_load: false,
            ..
        } if api.generates() => {
            "To find the cause, stream the replies, or have the server send a Server-Timing header."
        }
        Evidence::SlowFirstOutput { cause: FirstOutputCause::Unknown, .. } if has_engine_metrics => {
            "The engine’s metrics do not show the cause. Have the server report its stage times in a Server-Timing header, or measure the engine without its gateway, if it has one."
        }
        Evidence::SlowFirstOutput { cause: FirstOutputCause::Unknown, .. } => STAGE_TIMES,
        _ => return None,
    })
}

/// The evidence as a clause that follows "At 5 req/s, ". `figures` are those of the class that shows it.
fn clause(evidence: &Evidence, step: &StepReport, figures: &Figures, api: Api) -> String {
    let attempts = |some: u64| {
        format!("{} of {}", percent(figures.attempts.share(some)), count(figures.attempts.total(), "attempt"))
    };
    match *evidence {
        Evidence::NoStrain { meets_objectives, failed, requests } => {
            let link = if evidence.bottleneck() == Bottleneck::Errors { "but" } else { "although" };
            no_strain(meets_objectives, link, failed, requests)
        }
        Evidence::WrongReplies => {
            let quality = figures.quality.unwrap_or_default();
            format!(
                "{} of {} got a wrong reply",
                number(quality.wrong() as f64),
                count(quality.graded, "graded request")
            )
        }
        Evidence::CacheMisses { loss, prefill_factor } => format!(
            "{}. The server processed {} times the prompt tokens that it had to",
            cache_loss(loss),
            number(prefill_factor)
        ),
        Evidence::LongWaits { server_share } => {
            format!(
                "the server was not strained, and took only {} of the sessions’ time",
                percent(server_share)
            )
        }
        Evidence::ThroughputFlat => {
            "throughput stopped rising, although latency hardly rose and no request failed".into()
        }
        Evidence::NothingEnded => "no request ended before the step was cut short or its user hung up".into(),
        Evidence::GeneratorLag => format!(
            "the objectives were missed only because loadline had errors or was late (by {} at p99)",
            milliseconds(figures.lag_ms.and_then(|lag| lag.p99))
        ),
        Evidence::GeneratorAtLimit => "the server kept up, and loadline could not send more".into(),
        Evidence::Outage(ref outage) => outage_clause(outage),
        Evidence::RateLimited => rate_limiting(figures),
        Evidence::Shedding => shedding(figures),
        Evidence::FailedAttempts(failed) => {
            format!("{} failed with errors other than refusals", attempts(failed))
        }
        Evidence::ClientFaults(failed) => format!("{} failed on loadline’s own machine", attempts(failed)),
        Evidence::OutOfPatience(left) => format!("{} had no token when their users hung up", attempts(left)),
        Evidence::TimedOut(failed) => format!("{} timed out", attempts(failed)),
        Evidence::Bursts(share) => format!(
            "{} of streamed replies arrived all at once: on average, the first token after {} and the last after {}",
            percent(share),
            milliseconds(figures.latency.ttft.map(|ttft| ttft.mean)),
            milliseconds(figures.latency.e2el.map(|e2el| e2el.mean)),
        ),
        Evidence::HeldUp { made_ms, arrived_ms } => {
            format!(
                "the server generated a token every {}, but one arrived only every {}",
                ms(made_ms),
                ms(arrived_ms)
            )
        }
        Evidence::Pauses { pauses, over_limit } => format!(
            "replies pause for {}{}, while the usual gap between tokens stays at {}",
            ms(pauses.stall_ms),
            among(over_limit),
            ms(pauses.usual_gap_ms)
        ),
        Evidence::SentLate { delay_ms, over_limit, cause } => {
            let late = format!("requests were sent {} late on average{}", ms(delay_ms), among(over_limit));
            sent_late(&late, cause, figures)
        }
        Evidence::SlowFirstOutput { slowdown, metric, at_any_load, ref cause } => {
            let slow = averages(
                metric.short_name(),
                slowdown,
                if at_any_load { "and is already" } else { "compared with" },
            );
            let candidates = match (at_any_load, metric != Metric::E2el) {
                (true, _) if !api.generates() => {
                    "the model, the network, or a gateway in front of the engine"
                }
                _ if !api.generates() => "a queue, slower batches, or a gateway in front of the engine",
                (true, _) => "prefill, the network, or a gateway in front of the engine",
                (false, true) => "a queue, prefill, or a gateway in front of the engine",
                (false, false) => "queueing, prefill or decode",
            };
            match first_output_cause(cause, step) {
                Some(cause) => format!("{slow}. {}", capitalised(&cause)),
                None => format!("{slow}. The cause may be {candidates}"),
            }
        }
        Evidence::SlowDecode { slowdown, cause } => slow_decode(slowdown, cause),
        Evidence::SlowAudio { rest_ms, audio_ms, over_limit } => {
            format!(
                "the server needs {} after its first audio{}, for {} of audio",
                ms(rest_ms),
                among(over_limit),
                ms(audio_ms)
            )
        }
        Evidence::SlowReplica { ref name, factor } => {
            format!("the replica {name} takes {} times as long as the others", number(factor))
        }
        Evidence::KvPressure(ref symptom) => {
            let signs = [
                step.server.kv_use.map(|used| format!("the KV cache was {} full", percent(used))),
                step.server
                    .preemptions
                    .map(|times| format!("the server counted {}", count(times as u64, "preemption"))),
            ];
            let signs: Vec<String> = signs.into_iter().flatten().collect();
            format!("{}. {}", signs.join(" and "), capitalised(&clause(symptom, step, figures, api)))
        }
    }
}

fn no_strain(meets_objectives: bool, link: &str, failed: u64, requests: u64) -> String {
    let result = match meets_objectives {
        true => "the highest tested load, every objective is met",
        false => "the highest tested load, latency was less than 50% above that of the idle server",
    };
    if failed == 0 {
        return result.into();
    }
    let share = percent(failed as f64 / requests as f64);
    format!(
        "{result}, {link} {} of the run’s {} failed ({share})",
        number(failed as f64),
        count(requests, "request")
    )
}

fn sent_late(late: &str, cause: DelayCause, figures: &Figures) -> String {
    match cause {
        DelayCause::RetriedRefusals => format!("{}. With the retries, {late}", shedding(figures)),
        DelayCause::RetriedFailures => format!("attempts failed or timed out, and with the retries, {late}"),
        DelayCause::GeneratorLag => format!("{late}, because loadline was short of CPU"),
        DelayCause::ConcurrencyCap => {
            format!("{late}, because the limit on requests in flight held them back")
        }
        DelayCause::Connecting => {
            format!("{late}, because the network or the server was slow to connect")
        }
    }
}

fn first_output_cause(cause: &FirstOutputCause, step: &StepReport) -> Option<String> {
    Some(match *cause {
        FirstOutputCause::Stage { ref name, mean_ms } => {
            let name = if name == EXECUTION { PREFILL } else { name };
            format!("the server reports {} in its {name} stage", ms(mean_ms))
        }
        FirstOutputCause::QueueTime(wait) => {
            format!("the server’s metrics show an average wait of {} in its queue", ms(wait))
        }
        FirstOutputCause::Waiting => {
            format!("the server’s metrics show {} requests waiting, on average", figure(step.server.waiting))
        }
        FirstOutputCause::SlotsFull(slots) => {
            format!(
                "the server never ran more than {} at once, and the slow requests arrived when it was full",
                number(slots)
            )
        }
        FirstOutputCause::Backlog(backlog) => {
            format!("the queue kept growing, to {}", count(backlog, "request"))
        }
        FirstOutputCause::PrefillRose { before_ms, now_ms } => {
            format!("the server’s metrics show that prefill rose from {} to {}", ms(before_ms), ms(now_ms))
        }
        FirstOutputCause::PrefillTime(time) => {
            format!("the server’s metrics show an average of {} for prefill", ms(time))
        }
        FirstOutputCause::PrefillPauses { pauses, prefill_ms } => prefill_pauses(pauses, prefill_ms),
        FirstOutputCause::LongPrompts { tokens, shortest_ms } => {
            format!(
                "the slow requests have prompts of {} tokens, while the shortest prompts take {}",
                number(tokens),
                ms(shortest_ms)
            )
        }
        FirstOutputCause::ModelledMemory(tokens) => {
            format!("by the fitted model, they wait for KV memory, which fills at {}", about_tokens(tokens))
        }
        FirstOutputCause::ModelledSequences(most) => {
            format!(
                "by the fitted model, they wait because the server runs at most {} at once",
                count(most.into(), "request")
            )
        }
        FirstOutputCause::ModelledPrefill => {
            "by the fitted model, they wait while other prompts are prefilled".into()
        }
        FirstOutputCause::Unknown => return None,
    })
}

fn slow_decode(slowdown: Slowdown, cause: DecodeCause) -> String {
    let slow = averages("TPOT", slowdown, "compared with");
    match cause {
        DecodeCause::PrefillPauses { pauses, prefill_ms } => {
            format!("{slow}. {}", capitalised(&prefill_pauses(pauses, prefill_ms)))
        }
        DecodeCause::ModelledMemory(tokens) => {
            format!(
                "{slow}. By the fitted model, replies are preempted when KV memory fills, at {}",
                about_tokens(tokens)
            )
        }
        DecodeCause::ModelledPrefill => {
            format!("{slow}. By the fitted model, replies pause while other prompts are prefilled")
        }
        DecodeCause::AtAnyLoad if slowdown.is_anchored => {
            format!("{slow}. That is over the limit at any load")
        }
        DecodeCause::AtAnyLoad => slow,
        DecodeCause::Load { added_ms, first_token_added_ms } => format!(
            "{slow}. That adds {} to each reply, and the first token comes {} later",
            ms(added_ms),
            ms(first_token_added_ms)
        ),
    }
}

fn prefill_pauses(Pauses { stall_ms, usual_gap_ms }: Pauses, prefill_ms: f64) -> String {
    let [gap, stall, prefill] = [usual_gap_ms, stall_ms, prefill_ms].map(ms);
    format!(
        "tokens usually come every {gap}, but replies pause for {stall} while other prompts are prefilled ({prefill} each)"
    )
}

/// For example: `TTFT averages 900 ms, compared with 50 ms on the idle server`, where `link` is "compared with".
fn averages(metric: &str, slowdown: Slowdown, link: &str) -> String {
    let baseline = if slowdown.is_anchored { "on the idle server" } else { "at best" };
    let (mean, unloaded) = (ms(slowdown.mean_ms), ms(slowdown.unloaded_ms));
    format!("{metric} averages {mean}{}, {link} {unloaded} {baseline}", among(slowdown.over_limit))
}

/// Says which replies a figure is of, unless it is of all of them.
fn among(over_limit: Option<u64>) -> String {
    over_limit
        .map(|replies| format!(" for the {} over the limit", count(replies, "request")))
        .unwrap_or_default()
}

fn header_sentence(CommonHeader { name, value, share_of_slow, share_of_all }: &CommonHeader) -> String {
    let (slow, all) = (percent(*share_of_slow), percent(*share_of_all));
    format!(
        ". {slow} of the slow replies have the header {name}: {value}, compared with {all} of all replies"
    )
}
