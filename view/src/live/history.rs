//! The timeline of a run that has ended, made from its summary.

use loadline_shared::summary::{Sample, SampleOutcome, Summary, TickCounts};
use loadline_shared::verdict::Judge;

use super::timeline::{MIN_TICK_SECONDS, Second, latencies};

/// The most points in a timeline. In a longer run, each point covers several seconds.
const MAX_POINTS: usize = 300;

/// Successful requests, each with the judge of its step.
type Judged = Vec<(Judge, Sample)>;

/// The points of a finished run's timeline.
///
/// A latency is taken as it is judged, and placed at the time when its request was due. The lines therefore show a
/// recovery, and have gaps where nothing was measured.
pub fn history(summary: &Summary) -> Vec<Second> {
    let all = &summary.history.ticks;
    let stride = all.len().div_ceil(MAX_POINTS).max(1);
    // Keep one tick a second. The first ticks come at irregular times, and the rest just after each whole second.
    let mut ticks: Vec<TickCounts> = all.clone();
    ticks.dedup_by_key(|tick| tick.at.as_secs());
    let spans: Vec<&[TickCounts]> =
        (1..ticks.len()).step_by(stride).map(|nth| &ticks[nth - 1..ticks.len().min(nth + stride)]).collect();

    let mut due_in: Vec<Judged> = vec![Vec::new(); spans.len()];
    for step in &summary.steps {
        for sample in step.samples().filter(|sample| sample.outcome == SampleOutcome::Ok) {
            let nth = spans.partition_point(|span| span[span.len() - 1].at < sample.due);
            if let Some(samples) = due_in.get_mut(nth) {
                samples.push((Judge::new(step.kind), sample));
            }
        }
    }
    let second = |(nth, (span, samples)): (usize, (&[TickCounts], Judged))| {
        let (first, last) = (span[0], span[span.len() - 1]);
        let seconds = first.at.as_secs()..last.at.as_secs().max(first.at.as_secs() + 1);
        let endings = || summary.history.endings.range(seconds.clone()).map(|(_, endings)| endings);
        let per_second = |count: u64| count as f64 / (seconds.end - seconds.start) as f64;
        Second {
            nth: nth as u64,
            at: (first.at + last.at).as_secs_f64() / 2.0,
            sent: last.sent.saturating_sub(first.sent) as f64
                / last.at.saturating_sub(first.at).as_secs_f64().max(MIN_TICK_SECONDS),
            completed: per_second(endings().map(|counts| counts.ok).sum()),
            failed: per_second(endings().map(|counts| counts.failed).sum()),
            in_flight: span[1..].iter().map(|tick| tick.in_flight).max().unwrap_or(0),
            lag_ms: 0.0,
            latency: latencies(|metric| {
                samples.iter().filter_map(move |(judge, sample)| judge.value(sample, metric))
            }),
            server: summary.metrics.over(first.at, last.at),
        }
    };
    spans.iter().copied().zip(due_in).enumerate().map(second).collect()
}
