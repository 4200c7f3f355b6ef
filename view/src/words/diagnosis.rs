//! The diagnosis in words.

use loadline_shared::analysis::diagnosis::{
    Bottleneck, CommonHeader, DecodeCause, DelayCause, Diagnosis, Evidence, FirstOutputCause, Pauses,
    Slowdown,
};
use loadline_shared::analysis::{Figures, StepReport};
use loadline_shared::base::format::{count, figure, milliseconds, ms, number, percent};
use loadline_shared::plan::stage::{EXECUTION, PREFILL};
use loadline_shared::report::Report;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::overload::{outage_clause, rate_limiting, shedding};
use super::{load, load_of_class};

const STAGE_TIMES: &str = "Stage times would decide: a Server-Timing header, vLLM’s --enable-per-request-metrics, \
                           or the engine’s metrics through --metrics-url.";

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

impl DiagnosisText {
    /// The evidence, followed by what would decide it.
    pub fn explanation(&self) -> String {
        self.to_decide
            .as_ref()
            .map_or_else(|| self.evidence.clone(), |more| format!("{} {more}", self.evidence))
    }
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
        evidence: format!("At {place}, {}{header}.", clause(evidence, step, figures)),
        to_decide: to_decide(evidence).map(Into::into),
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
        (Evidence::SlowDecode { cause: DecodeCause::AtAnyLoad, .. }, _) => "Decode speed",
        (Evidence::SentLate { cause: DelayCause::ConcurrencyCap, .. }, _) => "The cap on requests in flight",
        (_, Bottleneck::Queueing) => "Queueing",
        (_, Bottleneck::Prefill) => "Prefill",
        (_, Bottleneck::Decode) => "Slowing decode",
        (_, Bottleneck::KvPressure) => "KV pressure",
        (_, Bottleneck::Shedding) => "Shedding",
        (_, Bottleneck::RateLimit) => "A rate limit",
        (_, Bottleneck::Buffering) => "Buffering",
        (_, Bottleneck::Generator) => "The generator",
        (_, Bottleneck::Stage) => "A stage",
        (_, Bottleneck::Outage) => "An outage",
        (_, Bottleneck::Errors) => "Failed requests",
        (_, Bottleneck::Undecided) => "Undecided",
        (_, Bottleneck::Nothing) => "Nothing",
    };
    title.into()
}

fn to_decide(evidence: &Evidence) -> Option<&'static str> {
    Some(match evidence {
        Evidence::ThroughputFlat => "A run at a rate above capacity would show what gives way.",
        Evidence::NothingEnded => "Let the step run to its end.",
        Evidence::TimedOut(_) => "A longer --timeout would show how long those replies take.",
        Evidence::Pauses { .. } => {
            "The engine’s metrics, through --metrics-url, would show preemptions; a run from beside it would rule out the network."
        }
        Evidence::SentLate { cause: DelayCause::Connecting, .. } => {
            "A run from beside the server would tell which."
        }
        Evidence::SlowFirstOutput {
            cause: FirstOutputCause::Unknown,
            is_streamed: false,
            at_any_load: false,
            ..
        } => "Streamed replies or stage times would tell them apart.",
        Evidence::SlowFirstOutput { cause: FirstOutputCause::Unknown, .. } => STAGE_TIMES,
        _ => return None,
    })
}

/// The evidence as a clause that follows "At 5 req/s, ". `figures` are those of the class that shows it.
fn clause(evidence: &Evidence, step: &StepReport, figures: &Figures) -> String {
    let attempts = |some: u64| {
        format!("{} of {}", percent(figures.attempts.share(some)), count(figures.attempts.total(), "attempt"))
    };
    match *evidence {
        Evidence::NoStrain { meets_objectives, failed, requests } => {
            let link = if evidence.bottleneck() == Bottleneck::Errors { "but" } else { "though" };
            no_strain(meets_objectives, link, failed, requests)
        }
        Evidence::ThroughputFlat => {
            "throughput stopped rising, though replies were hardly slower and none failed".into()
        }
        Evidence::NothingEnded => "no request ended before the step was cut short".into(),
        Evidence::GeneratorLag => format!(
            "the SLO is missed only through loadline’s own faults, or its lag of {} at p99",
            milliseconds(figures.lag_ms.and_then(|lag| lag.p99))
        ),
        Evidence::GeneratorAtLimit => {
            "the server showed no strain, and loadline could make no more load".into()
        }
        Evidence::Outage(ref outage) => outage_clause(outage),
        Evidence::RateLimited => rate_limiting(figures),
        Evidence::Shedding => shedding(figures),
        Evidence::FailedAttempts(failed) => format!("{} failed, and not by being refused", attempts(failed)),
        Evidence::ClientFaults(failed) => format!("{} failed on this machine", attempts(failed)),
        Evidence::TimedOut(failed) => format!("{} timed out", attempts(failed)),
        Evidence::Bursts(share) => format!(
            "the chunks of {} of streams arrived together: the first after {}, and the last after {}, on average. Something on the way holds them back",
            percent(share),
            milliseconds(figures.latency.ttft.map(|ttft| ttft.mean)),
            milliseconds(figures.latency.e2el.map(|e2el| e2el.mean)),
        ),
        Evidence::HeldUp { made_ms, arrived_ms } => {
            format!("the server made a token every {}, and one arrived every {}", ms(made_ms), ms(arrived_ms))
        }
        Evidence::Pauses { pauses, over_limit } => format!(
            "streams pause for {}{}, while the usual gap stays at {}",
            ms(pauses.stall_ms),
            among(over_limit),
            ms(pauses.usual_gap_ms)
        ),
        Evidence::SentLate { delay_ms, over_limit, cause } => {
            let late = format!(
                "requests were sent {} after they fell due, on average{}",
                ms(delay_ms),
                among(over_limit)
            );
            sent_late(&late, cause, figures)
        }
        Evidence::SlowFirstOutput { slowdown, is_streamed, at_any_load, ref cause } => {
            let metric = if is_streamed { "TTFT" } else { "E2EL" };
            let slow = averages(metric, slowdown, if at_any_load { "and is still" } else { "against" });
            let candidates = match (at_any_load, is_streamed) {
                (true, _) => "prefill, the network, or something in front of the engine",
                (false, true) => "a queue, prefill, or something in front of the engine",
                (false, false) => "queueing, prefill or decode",
            };
            match first_output_cause(cause, step) {
                Some(cause) => format!("{slow}; {cause}"),
                None => format!("{slow}, which may be {candidates}"),
            }
        }
        Evidence::SlowDecode { slowdown, cause } => slow_decode(slowdown, cause),
        Evidence::KvPressure(ref symptom) => {
            let signs = [
                step.server.kv_use.map(|used| format!("the KV cache was {} full", percent(used))),
                step.server
                    .preemptions
                    .map(|times| format!("the server counted {}", count(times as u64, "preemption"))),
            ];
            let signs: Vec<String> = signs.into_iter().flatten().collect();
            format!("{}; {}", signs.join(" and "), clause(symptom, step, figures))
        }
    }
}

fn no_strain(meets_objectives: bool, link: &str, failed: u64, requests: u64) -> String {
    let result = match meets_objectives {
        true => "the highest load that was measured, every objective is met",
        false => "the highest load that was measured, replies took less than half as long again as unloaded",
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
        DelayCause::GeneratorLag => format!("{late}: loadline was short of CPU"),
        DelayCause::ConcurrencyCap => format!("{late}: --max-concurrency held them back"),
        DelayCause::Connecting => {
            format!("{late}: connecting was slow, through the network or a server that is late to accept")
        }
    }
}

fn first_output_cause(cause: &FirstOutputCause, step: &StepReport) -> Option<String> {
    Some(match *cause {
        FirstOutputCause::Stage { ref name, mean_ms } => {
            let name = if name == EXECUTION { PREFILL } else { name };
            format!("the server puts {} in its {name} stage", ms(mean_ms))
        }
        FirstOutputCause::QueueTime(wait) => {
            format!("the server’s metrics give a mean of {} in its queue", ms(wait))
        }
        FirstOutputCause::Waiting => {
            format!("the server’s metrics show {} waiting, on average", figure(step.server.waiting))
        }
        FirstOutputCause::SlotsFull(slots) => {
            format!(
                "those that waited found {} at work, the most that the server took at once",
                number(slots)
            )
        }
        FirstOutputCause::Backlog(backlog) => {
            format!("the wait kept growing, to a backlog of {}", number(backlog as f64))
        }
        FirstOutputCause::PrefillRose { before_ms, now_ms } => {
            format!("by the server’s metrics, prefill went from {} to {}", ms(before_ms), ms(now_ms))
        }
        FirstOutputCause::PrefillTime(time) => {
            format!("the server’s metrics give a mean of {} for prefill", ms(time))
        }
        FirstOutputCause::PrefillPauses { pauses, prefill_ms } => prefill_pauses(pauses, prefill_ms),
        FirstOutputCause::LongPrompts { tokens, shortest_ms } => {
            format!("those prompts have {} tokens, and the shortest take {}", number(tokens), ms(shortest_ms))
        }
        FirstOutputCause::Unknown => return None,
    })
}

fn slow_decode(slowdown: Slowdown, cause: DecodeCause) -> String {
    let slow = averages("TPOT", slowdown, "against");
    match cause {
        DecodeCause::PrefillPauses { pauses, prefill_ms } => {
            format!("{slow}; {}", prefill_pauses(pauses, prefill_ms))
        }
        DecodeCause::AtAnyLoad if slowdown.is_anchored => {
            format!("{slow}: decode is too slow for the limit at any load")
        }
        DecodeCause::AtAnyLoad => slow,
        DecodeCause::Load { added_ms, first_token_added_ms } => format!(
            "{slow}, which adds {} to a reply; the first token is {} later",
            ms(added_ms),
            ms(first_token_added_ms)
        ),
    }
}

fn prefill_pauses(Pauses { stall_ms, usual_gap_ms }: Pauses, prefill_ms: f64) -> String {
    let [gap, stall, prefill] = [usual_gap_ms, stall_ms, prefill_ms].map(ms);
    format!(
        "the usual gap stays at {gap}, but streams pause for {stall}, and a prompt takes {prefill} to prefill"
    )
}

/// For example: `TTFT averages 900 ms, against 50 ms unloaded`, where `link` is "against".
fn averages(metric: &str, slowdown: Slowdown, link: &str) -> String {
    let baseline = if slowdown.is_anchored { "unloaded" } else { "at best" };
    let (mean, unloaded) = (ms(slowdown.mean_ms), ms(slowdown.unloaded_ms));
    format!("{metric} averages {mean}{}, {link} {unloaded} {baseline}", among(slowdown.over_limit))
}

/// Says which replies a figure is of, unless it is of all of them.
fn among(over_limit: Option<u64>) -> String {
    over_limit
        .map(|replies| format!(" in the {} over the limit", count(replies, "request")))
        .unwrap_or_default()
}

fn header_sentence(CommonHeader { name, value, share_of_slow, share_of_all }: &CommonHeader) -> String {
    let (slow, all) = (percent(*share_of_slow), percent(*share_of_all));
    format!(". Of those, {slow} have {name}: {value}, against {all} of all replies")
}
