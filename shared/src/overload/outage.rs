//! Stretches of a step in which the server served nothing: it failed every request, or fell silent.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Recovery;
use crate::slo::{Objectives, Slo};
use crate::stats::{one_percentile, ratio};
use crate::summary::{Beat, Fate, Sample, StepSummary, Summary, Trouble};
use crate::units::{Time, to_ms, to_nanos};

const SHORTEST_FAILING: Duration = Duration::from_secs(1);
const FEWEST_FAILURES: usize = 4;
/// A run of failures that the step's other ones make less likely than this is no chance.
const BY_CHANCE: f64 = 1e-4;
/// A silence lasts this long, and this many times the pauses that the quicker replies have anyway.
const SHORTEST_SILENCE: Duration = Duration::from_secs(2);
const PAUSES_IN_A_SILENCE: f64 = 5.0;
/// Ticks that are further apart show a pause of the generator's own.
const LONGEST_BEAT: Duration = Duration::from_millis(1500);

keywords! {
    pub enum OutageKind: "a kind of outage" {
        Failing = "failing",
        Silent = "silent",
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Outage {
    /// The index of the step in which it began.
    pub step: usize,
    pub kind: OutageKind,
    /// In seconds of the run.
    pub at_s: f64,
    pub seconds: f64,
    /// Whether the server was seen to serve again.
    pub ended: bool,
    /// Attempts, at measured requests.
    pub failed: u64,
    #[serde(flatten)]
    pub recovery: Recovery,
}

impl Outage {
    pub fn bounds(&self) -> (Time, Time) {
        (Time::from_secs_f64(self.at_s), Time::from_secs_f64(self.at_s + self.seconds))
    }

    pub fn touches(&self, sample: &Sample) -> bool {
        let (from, until) = self.bounds();
        sample.due <= until && sample.ended() >= from
    }
}

/// In order of time, and with no recovery yet.
pub fn outages(summary: &Summary) -> Vec<Outage> {
    let mut all = Vec::new();
    for stretch in summary.stretches() {
        let steps = &summary.steps[stretch.clone()];
        let window = (summary.bounds(&steps[0]).0, summary.bounds(&steps[steps.len() - 1]).1);
        let attempts = || steps.iter().flat_map(StepSummary::attempts);
        let has_failures = attempts().any(|sample| is_down(&sample));
        let failing = if has_failures { failing(attempts().collect()) } else { Vec::new() };
        let is_apart =
            |&(from, until, _): &Span| failing.iter().all(|other| other.1 < from || other.0 > until);
        let silent: Vec<Span> = silent(summary, steps, window).into_iter().filter(is_apart).collect();
        let kinds = [(OutageKind::Failing, &failing), (OutageKind::Silent, &silent)];
        for (kind, &(from, until, ended)) in
            kinds.iter().flat_map(|(kind, spans)| spans.iter().map(|span| (*kind, span)))
        {
            let step = stretch.start + steps.iter().rposition(|step| step.began <= from).unwrap_or(0);
            let (at_s, seconds) = (from.as_secs_f64(), until.saturating_sub(from).as_secs_f64());
            let outage =
                Outage { step, kind, at_s, seconds, ended, failed: 0, recovery: Recovery::default() };
            let failed =
                attempts().filter(|sample| sample.trouble.is_some() && outage.touches(sample)).count();
            all.push(Outage { failed: failed as u64, ..outage });
        }
    }
    all.sort_by(|a, b| a.at_s.total_cmp(&b.at_s));
    all
}

/// Without an SLO, the server has recovered from failing when requests succeed.
pub fn time_recoveries(outages: &mut [Outage], summary: &Summary, objectives: &Objectives) {
    let successes: Objectives =
        summary.setup.classes.iter().map(|class| (class.name.clone(), Slo::lenient())).collect();
    let (stretches, mut next) = (summary.stretches(), Time::MAX);
    for outage in outages.iter_mut().rev() {
        let end = stretches
            .iter()
            .find(|stretch| stretch.contains(&outage.step))
            .map_or(outage.step + 1, |own| own.end);
        let objectives =
            if objectives.is_empty() && outage.kind == OutageKind::Failing { &successes } else { objectives };
        let (from, until) = outage.bounds();
        outage.recovery = match outage.ended {
            true => Recovery::new(&summary.steps[outage.step..end], objectives, [from, until, next]),
            false => Recovery { recovered: Some(false), recovery_s: None },
        };
        // What was in flight as the next one began is that one's.
        let touched = summary.steps[outage.step].samples().filter(|sample| outage.touches(sample));
        next = touched.map(|sample| sample.due).fold(from, Time::min);
    }
}

/// From when to when, and whether service followed.
type Span = (Time, Time, bool);

fn is_down(sample: &Sample) -> bool {
    matches!(sample.trouble, Some(Trouble::Broken | Trouble::Unavailable))
}

fn failing(mut attempts: Vec<Sample>) -> Vec<Span> {
    attempts.retain(|sample| sample.fate == Fate::Ok || is_down(sample));
    attempts.sort_by_cached_key(|sample| to_nanos(sample.tried()));
    let runs: Vec<&[Sample]> = attempts.chunk_by(|a, b| is_down(a) == is_down(b)).collect();
    let is_long = |run: &[Sample]| {
        is_down(&run[0])
            && run.len() >= FEWEST_FAILURES
            && run[run.len() - 1].tried() >= run[0].tried() + SHORTEST_FAILING
    };
    let count = |is_so: &dyn Fn(&[Sample]) -> bool| {
        runs.iter().filter(|run| is_so(run)).map(|run| run.len()).sum::<usize>()
    };
    let (successes, strays) =
        (count(&|run| !is_down(&run[0])), count(&|run| is_down(&run[0]) && !is_long(run)));
    let usual = ratio(strays as f64 + 1.0, (strays + successes) as f64 + 2.0).unwrap_or(1.0);
    let (mut spans, mut busy_until) = (Vec::new(), Time::ZERO);
    for (nth, run) in runs.iter().enumerate() {
        if !is_down(&run[0]) {
            busy_until = run.iter().map(Sample::ended).fold(busy_until, Time::max);
        } else if is_long(run) && successes > 0 && usual.powf(run.len() as f64) < BY_CHANCE {
            let (from, next) = (run.iter().map(Sample::ended).fold(Time::MAX, Time::min), runs.get(nth + 1));
            let until = next.map_or(run[run.len() - 1].ended(), |next| next[0].tried());
            // A server that sheds with 503 is busy with others meanwhile.
            if !run.iter().all(Sample::is_shed) || busy_until + SHORTEST_FAILING <= run[run.len() - 1].tried()
            {
                spans.push((from, until.max(from), next.is_some()));
            }
        }
    }
    spans
}

/// Ticks show that no token came. They are a second apart, so the replies around them give the edges.
fn silent(summary: &Summary, steps: &[StepSummary], (from, until): (Time, Time)) -> Vec<Span> {
    let beats = &summary.course.beats;
    let is_still = |a: &Beat, b: &Beat| {
        b.tokens <= a.tokens && a.in_flight.min(b.in_flight) > 1 && b.at <= a.at + LONGEST_BEAT
    };
    let within = &beats[beats.partition_point(|beat| beat.at < from).min(beats.len())..];
    let stills = within.chunk_by(is_still).take_while(|run| run[0].at < until);
    let stills: Vec<(Time, Time)> = stills
        .map(|run| (run[0].at, run[run.len() - 1].at))
        .filter(|run| run.1 >= run.0 + SHORTEST_SILENCE.mul_f64(0.9))
        .collect();
    let successes = || steps.iter().flat_map(StepSummary::samples).filter(|sample| sample.fate == Fate::Ok);
    let span =
        |(first, last): (Time, Time)| {
            let pauses = successes()
                .map(|sample| sample.ttft.or(sample.served()).max(sample.stall).unwrap_or_default());
            let usual = one_percentile(pauses, 0.1)?;
            let signs = || successes().flat_map(|sample| [sample.due + sample.wait(), sample.ended()]);
            let began = signs().filter(|&at| at <= first).max()?.max(first.saturating_sub(LONGEST_BEAT));
            let resumed = signs().filter(|&at| at >= last).min().map(|at| at.min(last + LONGEST_BEAT));
            // Requests that wait to be retried, or time out in a queue, are in flight too.
            let attempts = || steps.iter().flat_map(StepSummary::attempts);
            let is_answering = attempts().any(|sample| {
                sample.is_shed() && sample.tried() < last && sample.ended() + LONGEST_BEAT > first
            });
            let is_waited_for = attempts().any(|sample| {
                sample.delay.is_some()
                    && sample.tried() <= first + LONGEST_BEAT
                    && sample.ended() > first.max(sample.tried()) + SHORTEST_FAILING
            });
            (to_ms(last - first) >= usual * PAUSES_IN_A_SILENCE && is_waited_for && !is_answering)
                .then_some((began, resumed.unwrap_or(last), resumed.is_some()))
        };
    stills.into_iter().filter_map(span).collect()
}
