//! Why the first output is late. The rules use means, because means over the same requests add up.

use std::time::Duration;

use super::decode;
use super::evidence::{Bottleneck, DelayCause, Evidence, FirstOutputCause};
use super::strain::{Reply, Strain, mean};
use super::unloaded::FASTEST_QUANTILE;
use crate::analysis::StepReport;
use crate::base::stats::{ratio, select};
use crate::base::units::to_ms;
use crate::model::Wait;
use crate::plan::metric::Metric;
use crate::plan::stage::{self, DECODE, QUEUE};
use crate::summary::SampleOutcome;

/// A cause must account for at least this share of the time that is to be explained.
const MIN_EXPLAINED: f64 = 0.5;
/// In a batch, a request waits for one decode step to end, and gets its first token from the next.
const STEPS_TO_FIRST_TOKEN: f64 = 2.0;
/// The number of slots is taken to be this quantile of the requests in service at each first token.
const SLOTS_QUANTILE: f64 = 0.95;
/// A server is full when this share of its slots is in use.
const FULL_SHARE: f64 = 0.93;
/// Long prompts are the cause if they take this many times as long as the shortest.
const LONG_PROMPT_FACTOR: f64 = 1.5;

/// Explains the first output of the `slow` replies. `limit` is the objective's that they miss, if there is one.
pub fn explain(strain: &Strain<'_>, slow: &[&Reply<'_>], limit: Option<(Metric, Duration)>) -> Evidence {
    let delay_ms = mean(slow, |reply| reply.delay_ms);
    let first_ms = mean(slow, |reply| reply.first_output_ms);
    let unloaded_ms = mean(slow, |reply| reply.unloaded_ms);
    // The limited metric may go on after the first output, as E2EL does.
    let after_first_ms = limit.map_or(0.0, |(metric, _)| {
        mean(slow, |reply| {
            reply.row.sample().latency[metric].map_or(0.0, |whole| to_ms(whole) - reply.first_output_ms)
        })
    });
    let at_any_load = !strain.is_queue_growing()
        && limit.is_some_and(|(_, limit)| unloaded_ms + after_first_ms > to_ms(limit));
    let slow_first_output = |cause| Evidence::SlowFirstOutput {
        slowdown: strain.slowdown(slow, first_ms, unloaded_ms),
        metric: strain.first_output,
        at_any_load,
        cause,
    };
    if !at_any_load && delay_ms > first_ms - unloaded_ms {
        let cause = cause_of_delay(strain, slow, delay_ms);
        Evidence::SentLate { delay_ms, over_limit: strain.count_unless_all(slow), cause }
    } else if let Some(evidence) = strain.buffering() {
        evidence
    } else if at_any_load && after_first_ms > unloaded_ms {
        decode::explain(strain, slow, limit)
    } else if at_any_load {
        slow_first_output(cause_unloaded(strain, slow))
    } else if is_explained_by_slower_steps(strain, slow) {
        decode::explain(strain, slow, None)
    } else {
        let evidence = slow_first_output(cause_under_load(strain, slow));
        if evidence.bottleneck() == Bottleneck::Queueing {
            strain.with_kv_pressure(evidence)
        } else {
            evidence
        }
    }
}

/// The mean time that the load has added to the first output of `replies`, at the server.
fn added_ms(replies: &[&Reply<'_>]) -> f64 {
    mean(replies, Reply::added_ms)
}

fn is_explained_by_slower_steps(strain: &Strain<'_>, slow: &[&Reply<'_>]) -> bool {
    let tpots = strain.figures.latency.tpot.zip(strain.unloaded_tpot_ms);
    let added_to_a_step = tpots.map_or(0.0, |(tpot, unloaded)| tpot.mean - unloaded);
    added_to_a_step * STEPS_TO_FIRST_TOKEN >= added_ms(slow) * MIN_EXPLAINED
}

/// The server's stage times are trusted first, then its metrics, then what the client can see, and then the model.
fn cause_under_load(strain: &Strain<'_>, slow: &[&Reply<'_>]) -> FirstOutputCause {
    let most_grown = stage_times(strain, slow).into_iter().max_by(|a, b| a.added_ms.total_cmp(&b.added_ms));
    let by_stage = most_grown
        .filter(|stage| stage.added_ms >= added_ms(slow) * MIN_EXPLAINED)
        .map(StageTime::into_cause);
    let cause = by_stage.or_else(|| cause_by_metrics(strain)).or_else(|| cause_seen_by_client(strain, slow));
    // A queue shows that requests wait, and the model may know that they wait for memory.
    match (cause, cause_by_model(strain)) {
        (Some(cause), Some(memory @ FirstOutputCause::ModelledMemory(_)))
            if cause.bottleneck() != Bottleneck::Stage =>
        {
            memory
        }
        (cause, by_model) => cause.or(by_model).unwrap_or(FirstOutputCause::Unknown),
    }
}

fn cause_by_model(strain: &Strain<'_>) -> Option<FirstOutputCause> {
    Some(match strain.modelled_wait(Metric::Ttft)? {
        Wait::Memory(tokens) => FirstOutputCause::ModelledMemory(tokens),
        Wait::Sequences(count) => FirstOutputCause::ModelledSequences(count),
        Wait::Prefill => FirstOutputCause::ModelledPrefill,
    })
}

/// The server's metrics are means over all requests, so they are compared with the mean added to all replies.
fn cause_by_metrics(strain: &Strain<'_>) -> Option<FirstOutputCause> {
    let (server, added) = (strain.step.server, added_ms(&strain.all()));
    let explains = |time: f64| time > 0.0 && time >= added * MIN_EXPLAINED;
    // Little's law: mean wait = requests waiting / rate.
    let wait_in = |step: &StepReport| ratio(step.server.waiting? * 1e3, step.figures.achieved_rps?);
    // Some servers count a request as waiting until its first token, so the wait at a light load is no queue.
    let unloaded_wait = strain.lighter.and_then(wait_in).unwrap_or(0.0);
    let wait = server.queue_ms.or_else(|| Some(wait_in(strain.step)? - unloaded_wait));
    if wait.is_some_and(explains) {
        return Some(server.queue_ms.map_or(FirstOutputCause::Waiting, FirstOutputCause::QueueTime));
    }
    let (now_ms, before_ms) = (server.prefill_ms?, strain.lighter?.server.prefill_ms?);
    explains(now_ms - before_ms).then_some(FirstOutputCause::PrefillRose { before_ms, now_ms })
}

fn cause_seen_by_client(strain: &Strain<'_>, slow: &[&Reply<'_>]) -> Option<FirstOutputCause> {
    if !strain.is_streamed() {
        None
    } else if let Some(slots) = full_slots(strain, slow) {
        Some(FirstOutputCause::SlotsFull(slots))
    } else if strain.is_queue_growing() {
        Some(FirstOutputCause::Backlog(strain.step.pressure.backlog.unwrap_or(0)))
    } else {
        let (pauses, prefill_ms) = decode::prefill_pauses(strain, &strain.all())?;
        Some(FirstOutputCause::PrefillPauses { pauses, prefill_ms })
    }
}

/// Why the `slow` requests waited `delay_ms` before they were sent.
fn cause_of_delay(strain: &Strain<'_>, slow: &[&Reply<'_>], delay_ms: f64) -> DelayCause {
    let by_retries = mean(slow, |reply| if reply.row.sample().attempt > 0 { reply.delay_ms } else { 0.0 });
    let by_lag = mean(slow, |reply| to_ms(reply.row.sample().lag));
    let attempts = strain.figures.attempts;
    if by_retries >= delay_ms * MIN_EXPLAINED {
        if attempts.shed * 2 >= attempts.retries {
            DelayCause::RetriedRefusals
        } else {
            DelayCause::RetriedFailures
        }
    } else if by_lag >= delay_ms * MIN_EXPLAINED {
        DelayCause::GeneratorLag
    } else if strain.summary.setup.has_cap {
        DelayCause::ConcurrencyCap
    } else {
        DelayCause::Connecting
    }
}

/// Why the `slow` requests would miss their limit even on the idle server.
fn cause_unloaded(strain: &Strain<'_>, slow: &[&Reply<'_>]) -> FirstOutputCause {
    let unloaded_ms = mean(slow, |reply| reply.unloaded_ms);
    let explains = |time: f64| time >= unloaded_ms * MIN_EXPLAINED;
    let shortest_ms = strain.replies.iter().map(|reply| reply.unloaded_ms).fold(f64::MAX, f64::min);
    let longest_stage =
        stage_times(strain, slow).into_iter().max_by(|a, b| a.unloaded_ms().total_cmp(&b.unloaded_ms()));
    if let Some(stage) = longest_stage.filter(|stage| explains(stage.unloaded_ms())) {
        stage.into_cause()
    } else if let Some(prefill_ms) = strain.step.server.prefill_ms.filter(|&prefill| explains(prefill)) {
        FirstOutputCause::PrefillTime(prefill_ms)
    } else if unloaded_ms >= shortest_ms * LONG_PROMPT_FACTOR {
        let tokens = mean(slow, |reply| reply.row.sample().input_tokens.unwrap_or(0).into()).round();
        FirstOutputCause::LongPrompts { tokens, shortest_ms }
    } else {
        FirstOutputCause::Unknown
    }
}

/// The mean time that the server gave for a stage in some replies, and how much of that the load has added.
struct StageTime<'a> {
    name: &'a str,
    mean_ms: f64,
    added_ms: f64,
}

impl StageTime<'_> {
    fn unloaded_ms(&self) -> f64 {
        self.mean_ms - self.added_ms
    }

    fn into_cause(self) -> FirstOutputCause {
        FirstOutputCause::Stage { name: self.name.into(), mean_ms: self.mean_ms }
    }
}

/// The times of the stages before the first output. Without a stream, decoding is one of those.
fn stage_times<'a>(strain: &Strain<'a>, slow: &[&Reply<'_>]) -> Vec<StageTime<'a>> {
    let requests = &strain.measured.requests;
    let is_before_output =
        |name: &&str| stage::precedes_first_token(name) || (!strain.is_streamed() && *name == DECODE);
    let stage_time = |name: &'a str| {
        let times: Vec<f64> = requests.stage(name).map(|time| time.map_or(0.0, to_ms)).collect();
        let in_lighter_step = strain.lighter.and_then(|step| step.classes[strain.class].server_ms.get(name));
        let fastest = || {
            let mut of_successes: Vec<f64> =
                strain.replies.iter().map(|reply| times[reply.row.nth]).collect();
            select(&mut of_successes, FASTEST_QUANTILE)
        };
        let usual_ms = in_lighter_step.map(|times| times.p50).or_else(fastest).filter(|_| name != QUEUE);
        let mean_ms = mean(slow, |reply| times[reply.row.nth]);
        // A longer prompt takes longer to prefill at any load, so a stage cannot have grown by more than the whole.
        StageTime { name, mean_ms, added_ms: (mean_ms - usual_ms.unwrap_or(0.0)).min(added_ms(slow)) }
    };
    requests.stages().filter(is_before_output).map(stage_time).collect()
}

/// The number of requests that the server takes at once, if the `slow` requests arrived when it had that many.
fn full_slots(strain: &Strain<'_>, slow: &[&Reply<'_>]) -> Option<f64> {
    let steps = &strain.summary.steps;
    let (window_start, _) = strain.summary.bounds(&steps[strain.index]);
    let prefill_ms = mean(&strain.all(), |reply| reply.unloaded_ms);
    // The step before may still have requests in service, if no drain lay between the two.
    let samples = steps[..=strain.index].iter().rev().take(2).flat_map(|step| step.samples());
    let (mut starts, mut ends, mut first_tokens) = (Vec::new(), Vec::new(), Vec::new());
    for sample in
        samples.filter(|sample| sample.outcome == SampleOutcome::Ok && sample.ended() >= window_start)
    {
        let first_token = to_ms(sample.due + sample.wait());
        starts.push((first_token - prefill_ms).max(to_ms(sample.tried())));
        first_tokens.push(first_token);
        ends.push(to_ms(sample.ended()));
    }
    starts.sort_unstable_by(f64::total_cmp);
    ends.sort_unstable_by(f64::total_cmp);
    let in_service = |at: f64| {
        starts.partition_point(|&start| start < at).saturating_sub(ends.partition_point(|&end| end < at))
            as f64
    };
    let slots = select(&mut first_tokens.into_iter().map(in_service).collect::<Vec<_>>(), SLOTS_QUANTILE)?;
    let least_wait = added_ms(slow) * MIN_EXPLAINED;
    let waited = slow.iter().filter(|reply| reply.added_ms() >= least_wait);
    // A user sends just as its last reply has freed a slot, so the count is taken halfway through the wait.
    let while_waiting =
        waited.map(|reply| in_service(to_ms(reply.row.sample().tried()) + reply.added_ms() / 2.0));
    let median = select(&mut while_waiting.collect::<Vec<_>>(), 0.5)?;
    (median > 0.0 && median >= slots * FULL_SHARE).then(|| median.round())
}
