//! A run that is over, second by second, from its summary.

use loadline_shared::summary::{Sample, SampleOutcome, Summary, TickCounts};
use loadline_shared::verdict::Judge;

use super::Second;
use super::timeline::latencies;

/// A longer run has several seconds in each point.
const MOST_POINTS: usize = 300;

/// Successes, each with the judge of its step.
type Judged = Vec<(Judge, Sample)>;

/// Latencies are as they are judged, and stand where their requests fell due. So they show a
/// recovery, and have gaps where nothing was measured.
pub fn history(summary: &Summary) -> Vec<Second> {
    let all = &summary.history.ticks;
    let stride = all.len().div_ceil(MOST_POINTS).max(1);
    // The first ticks come at odd times, and the rest just after each whole second.
    let mut ticks: Vec<TickCounts> = all.clone();
    ticks.dedup_by_key(|beat| beat.at.as_secs());
    let spans: Vec<&[TickCounts]> =
        (1..ticks.len()).step_by(stride).map(|nth| &ticks[nth - 1..ticks.len().min(nth + stride)]).collect();

    let mut due_in: Vec<Judged> = vec![Vec::new(); spans.len()];
    for step in &summary.steps {
        for sample in step.samples().filter(|sample| sample.outcome == SampleOutcome::Ok) {
            let nth = spans.partition_point(|span| span[span.len() - 1].at < sample.due);
            if let Some(own) = due_in.get_mut(nth) {
                own.push((Judge::new(step.kind), sample));
            }
        }
    }
    let second = |(nth, (span, samples)): (usize, (&[TickCounts], Judged))| {
        let (first, last) = (span[0], span[span.len() - 1]);
        let whole = first.at.as_secs()..last.at.as_secs().max(first.at.as_secs() + 1);
        let endings = || summary.history.endings.range(whole.clone()).map(|(_, endings)| endings);
        Second {
            nth: nth as u64,
            at: (first.at + last.at).as_secs_f64() / 2.0,
            sent: last.sent.saturating_sub(first.sent) as f64
                / last.at.saturating_sub(first.at).as_secs_f64().max(0.5),
            completed: endings().map(|own| own.ok).sum::<u64>() as f64 / (whole.end - whole.start) as f64,
            failed: endings().map(|own| own.failed).sum(),
            in_flight: span[1..].iter().map(|beat| beat.in_flight).max().unwrap_or(0),
            lag_ms: 0.0,
            latency: latencies(|metric| {
                samples.iter().filter_map(move |(judge, sample)| judge.value(sample, metric))
            }),
            server: summary.metrics.over(first.at, last.at),
        }
    };
    spans.iter().copied().zip(due_in).enumerate().map(second).collect()
}
