//! What a server does with more than it can take: its backlog, its policy, and whom it leaves waiting.

mod outage;
mod recovery;

use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::outage::{Outage, OutageKind};
pub(crate) use self::outage::{outages, time_recoveries};
pub(crate) use self::recovery::after_burst;
pub use self::recovery::{Burst, Recovery};
use crate::confidence::is_climbing;
use crate::stats::ratio;
use crate::summary::{Fate, Sample, StepSummary, Summary, Trouble, by_due};
use crate::units::{Time, to_nanos};

/// A queue that grows by less than this share of the time that passes may be chance.
const LEAST_GROWTH: f64 = 0.03;
/// A class starves if it gets less than this much of the share that the best served one gets.
const STARVED: f64 = 0.5;
/// If even that one gets less than this, all of them starve alike.
const LEAST_SERVED: f64 = 0.2;
/// To be compared, a class needs this many requests, and a window of this many of its shortest waits.
const LEAST_REQUESTS: usize = 10;
const LEAST_WAITS: u32 = 4;

keywords! {
    pub enum Policy: "a policy" {
        /// The wait keeps growing, and nothing is refused.
        Queues = "queues",
        Sheds = "sheds",
        TimesOut = "times_out",
    }
}

/// One judged step under its load.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct Pressure {
    /// The most requests that at one time had fallen due and had no output yet.
    pub backlog: Option<u64>,
    /// `None` if the server kept up.
    pub policy: Option<Policy>,
    /// The classes that it served far less than another.
    pub starved: Vec<String>,
}

/// For each of these steps, which had no drain between them.
pub(crate) fn pressures(summary: &Summary, stretch: Range<usize>, outages: &[Outage]) -> Vec<Pressure> {
    let steps = &summary.steps[stretch];
    let sorted = |time: fn(&Sample) -> Time| {
        let mut times: Vec<u64> =
            steps.iter().flat_map(StepSummary::samples).map(|sample| to_nanos(time(&sample))).collect();
        times.sort_unstable();
        times
    };
    let (dues, reliefs) = (sorted(|sample| sample.due), sorted(|sample| sample.due + sample.wait()));
    let mut before = 0;
    let each = steps.iter().map(|step| {
        let own =
            before..before + step.classes.values().map(|class| class.requests.fates().len()).sum::<usize>();
        before = own.end;
        let waiting =
            |nth: usize| (nth + 1).saturating_sub(reliefs.partition_point(|&at| at <= dues[nth])) as u64;
        let policy = policy(step, outages);
        let starved = policy.map(|_| starved(steps, step, summary.bounds(step))).unwrap_or_default();
        Pressure { backlog: own.map(waiting).max(), policy, starved }
    });
    each.collect()
}

/// What fails or waits in an outage says nothing of a policy.
fn policy(step: &StepSummary, outages: &[Outage]) -> Option<Policy> {
    let is_apart = |sample: &Sample| !outages.iter().any(|outage| outage.touches(sample));
    let troubles: Vec<Trouble> =
        step.attempts().filter(is_apart).filter_map(|sample| sample.trouble).collect();
    let shed = troubles.iter().filter(|trouble| trouble.is_shed()).count();
    match troubles.iter().filter(|&&trouble| trouble == Trouble::TimedOut).count() {
        0 if shed == 0 => (step.kind.is_open() && queue_grows(&by_due(step.samples().filter(is_apart))))
            .then_some(Policy::Queues),
        timed_out if timed_out > shed => Some(Policy::TimesOut),
        _ => Some(Policy::Sheds),
    }
}

/// `samples` are in the order of falling due.
pub(crate) fn queue_grows(samples: &[Sample]) -> bool {
    let third = samples.len() / 3;
    let mean = |part: &[Sample], time: fn(&Sample) -> Time| {
        part.iter().map(|sample| time(sample).as_secs_f64()).sum::<f64>() / part.len() as f64
    };
    let rise = |time: fn(&Sample) -> Time| mean(&samples[2 * third..], time) - mean(&samples[..third], time);
    is_climbing(samples, Sample::wait) == Some(true)
        && rise(Sample::wait) > LEAST_GROWTH * rise(|sample| sample.due)
}

/// By the share of each class's requests that got their first output within the window.
fn starved(stretch: &[StepSummary], step: &StepSummary, (from, until): (Time, Time)) -> Vec<String> {
    let share = |name: &String| {
        let requests = Some(step.classes[name].requests.fates().len()).filter(|&n| n >= LEAST_REQUESTS)?;
        let samples = stretch.iter().flat_map(|step| step.classes[name].requests.iter());
        let successes: Vec<Sample> = samples.filter(|sample| sample.fate == Fate::Ok).collect();
        let quickest = successes.iter().map(Sample::wait).min().unwrap_or(Duration::ZERO);
        let served = successes.iter().filter(|sample| (from..until).contains(&(sample.due + sample.wait())));
        // Without a stream, a class may only be one of long replies.
        let is_slow =
            quickest * LEAST_WAITS > until - from && successes.iter().all(|sample| sample.ttft.is_none());
        ratio(served.count() as f64, requests as f64).filter(|_| !is_slow)
    };
    let shares: Vec<(&String, f64)> =
        step.classes.keys().filter_map(|name| Some((name, share(name)?))).collect();
    let best = shares.iter().map(|own| own.1).fold(0.0, f64::max).min(1.0);
    let is_starved = |share: f64| best >= LEAST_SERVED && share < best * STARVED;
    shares.into_iter().filter(|own| is_starved(own.1)).map(|own| own.0.clone()).collect()
}
