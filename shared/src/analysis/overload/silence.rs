//! Finds the stretches in which requests waited and no token came.

use std::time::Duration;

use crate::base::stats::{one_percentile, select};
use crate::base::units::{Time, to_ms};
use crate::summary::{Row, Sample, SampleOutcome, StepSummary, Summary, TickCounts, samples};

/// A silence must last this long, which is about two ticks.
const MIN_LENGTH: Duration = Duration::from_millis(1800);
/// A silence must also last this many times the longest pause that the faster replies have anyway.
const USUAL_PAUSES: f64 = 5.0;
/// Ticks that lie further apart than this show a pause of the generator, and not of the server.
const MAX_TICK_GAP: Duration = Duration::from_millis(1500);
/// A prompt this many times its class's usual length may hold up a whole engine by itself.
const LONG_PROMPT: f64 = 4.0;

/// The start and the end of a time without service, and whether service followed.
pub(super) type Downtime = (Time, Time, bool);

/// The attempts of one class, with the longest pause that its faster replies have and the median length of its
/// prompts.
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
                .is_some_and(|(tokens, usual)| f64::from(tokens) >= usual * LONG_PROMPT)
        };
        let mut waiting = samples(&self.attempts)
            .filter(|sample| sample.tried() <= from && sample.due + sample.wait() >= until);
        waiting.any(|sample| sample.outcome == SampleOutcome::Ok && (is_slow || is_long(&sample)))
    }
}

/// The silences in `steps`. Ticks show that no token came. They are a second apart, so the exact start and end come
/// from the replies around them.
pub fn silences(summary: &Summary, steps: &[StepSummary]) -> Vec<Downtime> {
    let (ticks, from, until) =
        (&summary.history.ticks, summary.bounds(&steps[0]).0, summary.bounds(&steps[steps.len() - 1]).1);
    // The token counter also falls when a stream fails, so only an unchanged counter is still.
    let is_still = |a: &TickCounts, b: &TickCounts| {
        b.tokens == a.tokens && a.in_flight.min(b.in_flight) > 1 && b.at <= a.at + MAX_TICK_GAP
    };
    let runs = ticks[ticks.partition_point(|tick| tick.at < from)..]
        .chunk_by(is_still)
        .take_while(|run| run[0].at < until);
    let stills: Vec<(Time, Time)> = runs
        .map(|run| (run[0].at, run[run.len() - 1].at))
        .filter(|run| run.1 >= run.0 + MIN_LENGTH)
        .collect();
    let names = summary.setup.classes.iter().filter(|_| !stills.is_empty()).map(|class| &class.name);
    let classes: Vec<Class<'_>> = names
        .map(|name| Class::new(steps.iter().flat_map(|step| step.classes[name].attempts()).collect()))
        .collect();
    let Some(usual) = classes.iter().filter_map(|class| class.pause_ms).reduce(f64::min) else {
        return Vec::new();
    };

    let attempts = || classes.iter().flat_map(|class| samples(&class.attempts));
    let outputs = attempts().flat_map(|sample| {
        [
            sample.streamed_first().map(|_| sample.due + sample.wait()),
            (sample.outcome == SampleOutcome::Ok).then(|| sample.ended()),
        ]
    });
    let mut outputs: Vec<Time> = outputs.flatten().collect();
    outputs.sort_unstable();
    let span = |(first, last): (Time, Time)| {
        let next = outputs.partition_point(|&at| at <= first);
        let (began, resumed) = (outputs[next.checked_sub(1)?], outputs.get(next).copied());
        // Requests that wait to be retried are in flight too, and a server that refuses some requests is not silent.
        let is_answering = || {
            attempts().any(|sample| {
                sample.is_shed() && sample.tried() < last && sample.ended() + MAX_TICK_GAP > first
            })
        };
        let is_waited_for = || {
            attempts().any(|sample| {
                sample.delay.is_some()
                    && sample.tried() <= first + MAX_TICK_GAP
                    && sample.ended() > first.max(sample.tried()) + MIN_LENGTH / 2
            })
        };
        let is_silent = resumed.is_none_or(|at| at + MIN_LENGTH / 10 >= last)
            && is_waited_for()
            && !is_answering()
            && !classes.iter().any(|class| class.explains(first, last));
        let until = resumed.map_or(last, |at| at.clamp(last, last + MAX_TICK_GAP));
        is_silent.then_some((began.max(first.saturating_sub(MAX_TICK_GAP)), until, resumed.is_some()))
    };
    stills
        .into_iter()
        .filter(|(first, last)| to_ms(*last - *first) >= usual * USUAL_PAUSES)
        .filter_map(span)
        .collect()
}
