//! Stretches in which requests waited and no token came.

use std::time::Duration;

use super::outage::Span;
use crate::base::stats::{one_percentile, select};
use crate::base::units::{Time, to_ms};
use crate::summary::{Row, Sample, SampleOutcome, StepSummary, Summary, TickCounts, samples};

/// Two ticks' time, and this many times the pauses that the quicker replies have anyway.
const SHORTEST: Duration = Duration::from_millis(1800);
const USUAL_PAUSES: f64 = 5.0;
/// Ticks that are further apart show a pause of the generator's own.
const LONGEST_BEAT: Duration = Duration::from_millis(1500);
/// A prompt this many times its class's usual length may hold up a whole engine by itself.
const LONG_PROMPT: f64 = 4.0;

/// One class's attempts, with the pause that its quicker replies have and the usual length of its prompts.
struct Class<'a> {
    attempts: Vec<Row<'a>>,
    pause_ms: Option<f64>,
    prompt: Option<f64>,
}

impl<'a> Class<'a> {
    fn new(attempts: Vec<Row<'a>>) -> Self {
        let successes = || samples(&attempts).filter(|sample| sample.outcome == SampleOutcome::Ok);
        let pauses = successes().filter_map(|sample| sample.first_output().max(sample.latency.stall));
        let mut prompts: Vec<f64> =
            successes().filter_map(|sample| sample.input_tokens.map(f64::from)).collect();
        Self { pause_ms: one_percentile(pauses, 0.1), prompt: select(&mut prompts, 0.5), attempts }
    }

    /// Whether the prefill of a request that was waiting at `from` may have taken until `until`.
    fn explains(&self, from: Time, until: Time) -> bool {
        let is_slow = self.pause_ms >= Some(to_ms(until - from) / 2.0);
        let is_long = |sample: &Sample| {
            sample
                .input_tokens
                .zip(self.prompt)
                .is_some_and(|(own, usual)| f64::from(own) >= usual * LONG_PROMPT)
        };
        let mut waiting = samples(&self.attempts)
            .filter(|sample| sample.tried() <= from && sample.due + sample.wait() >= until);
        waiting.any(|sample| sample.outcome == SampleOutcome::Ok && (is_slow || is_long(&sample)))
    }
}

/// Ticks show that no token came. They are a second apart, so the replies around them give the edges.
pub fn silences(summary: &Summary, steps: &[StepSummary]) -> Vec<Span> {
    let (ticks, from, until) =
        (&summary.history.ticks, summary.bounds(&steps[0]).0, summary.bounds(&steps[steps.len() - 1]).1);
    // The counter also falls, when a stream fails.
    let is_still = |a: &TickCounts, b: &TickCounts| {
        b.tokens == a.tokens && a.in_flight.min(b.in_flight) > 1 && b.at <= a.at + LONGEST_BEAT
    };
    let runs = ticks[ticks.partition_point(|beat| beat.at < from)..]
        .chunk_by(is_still)
        .take_while(|run| run[0].at < until);
    let stills: Vec<(Time, Time)> =
        runs.map(|run| (run[0].at, run[run.len() - 1].at)).filter(|run| run.1 >= run.0 + SHORTEST).collect();
    let names = summary.setup.classes.iter().filter(|_| !stills.is_empty()).map(|class| &class.name);
    let classes: Vec<Class<'_>> = names
        .map(|name| Class::new(steps.iter().flat_map(|step| step.classes[name].attempts()).collect()))
        .collect();
    let Some(usual) = classes.iter().filter_map(|class| class.pause_ms).reduce(f64::min) else {
        return Vec::new();
    };

    let attempts = || classes.iter().flat_map(|class| samples(&class.attempts));
    let outputs = attempts().flat_map(|own| {
        [
            own.latency.ttft.map(|_| own.due + own.wait()),
            (own.outcome == SampleOutcome::Ok).then(|| own.ended()),
        ]
    });
    let mut outputs: Vec<Time> = outputs.flatten().collect();
    outputs.sort_unstable();
    let span = |(first, last): (Time, Time)| {
        let next = outputs.partition_point(|&at| at <= first);
        let (began, resumed) = (outputs[next.checked_sub(1)?], outputs.get(next).copied());
        // Requests that wait to be retried are in flight too, and a server that refuses some is there.
        let is_answering = || {
            attempts().any(|own| own.is_shed() && own.tried() < last && own.ended() + LONGEST_BEAT > first)
        };
        let is_waited_for = || {
            attempts().any(|own| {
                own.delay.is_some()
                    && own.tried() <= first + LONGEST_BEAT
                    && own.ended() > first.max(own.tried()) + SHORTEST / 2
            })
        };
        let is_silent = resumed.is_none_or(|at| at + SHORTEST / 10 >= last)
            && is_waited_for()
            && !is_answering()
            && !classes.iter().any(|class| class.explains(first, last));
        let until = resumed.map_or(last, |at| at.clamp(last, last + LONGEST_BEAT));
        is_silent.then_some((began.max(first.saturating_sub(LONGEST_BEAT)), until, resumed.is_some()))
    };
    stills
        .into_iter()
        .filter(|(first, last)| to_ms(*last - *first) >= usual * USUAL_PAUSES)
        .filter_map(span)
        .collect()
}
