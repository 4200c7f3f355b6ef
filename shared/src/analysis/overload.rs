//! What a server does with more load than it can take: its backlog, its policy, and the classes that it starves.

mod burst;
mod outage;
mod recovery;
mod silence;

use std::ops::Range;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::burst::Burst;
pub(crate) use self::burst::after_burst;
pub use self::outage::{Outage, OutageKind};
pub(crate) use self::outage::{outages, time_recoveries, touching};
pub use self::recovery::Recovery;
pub(crate) use self::recovery::{Met, met_again};
use crate::base::stats::{average, ratio};
use crate::base::units::{ROUNDING_MARGIN, Time, to_nanos};
use crate::summary::{Attempts, Row, Sample, SampleOutcome, StepSummary, Summary, by_due, samples};
use crate::verdict::confidence::is_climbing;

/// A queue counts as growing only if its wait rises by more than this share of the time that passes.
const MIN_GROWTH: f64 = 0.03;
/// A backlog is beyond chance from this many standard deviations of the number of arrivals.
const BACKLOG_DEVIATIONS: f64 = 2.0;
/// Refusals or time-outs count as the server's policy from this share of the attempts.
const MIN_POLICY_SHARE: f64 = 0.01;
/// A class starves if its served share is below this fraction of the best-served class's share.
const STARVED_FRACTION: f64 = 0.5;
/// If even the best-served class has a lower share than this, all classes suffer alike and none is named.
const MIN_BEST_SHARE: f64 = 0.2;
/// A class needs this many requests to be compared with the others.
const MIN_REQUESTS: usize = 10;
/// A class without streams is compared only if the window lasts this many of its shortest latencies.
const MIN_LATENCIES_IN_WINDOW: u32 = 4;

keywords! {
    /// How a server handles more load than it can take.
    pub enum Policy: "a policy" {
        /// The wait keeps growing, and hardly anything is refused.
        Queues = "queues",
        /// The server refuses requests when it is full.
        Sheds = "sheds",
        /// The server refuses what is beyond a rate limit, however idle it is.
        RateLimits = "rate_limits",
        /// Requests wait until they time out.
        TimesOut = "times_out",
    }
}

/// How one judged step shows overload.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize, JsonSchema)]
pub struct OverloadFigures {
    /// The most requests that had fallen due and had no output yet, at any one time.
    pub backlog: Option<u64>,
    /// How the server handled the overload, or `None` if it kept up.
    pub policy: Option<Policy>,
    /// The classes that the server served far less than some other class.
    pub starved: Vec<String>,
}

/// The overload figures of each step in `stretch`. These steps had no drain between them, so they share a backlog.
pub(crate) fn overload_figures(
    summary: &Summary,
    stretch: Range<usize>,
    outages: &[Outage],
) -> Vec<OverloadFigures> {
    let steps = &summary.steps[stretch];
    let times = steps
        .iter()
        .flat_map(StepSummary::samples)
        .map(|sample| (to_nanos(sample.due), to_nanos(sample.due + sample.wait())));
    let (mut dues, mut first_outputs): (Vec<u64>, Vec<u64>) = times.unzip();
    dues.sort_unstable();
    first_outputs.sort_unstable();
    let served: Vec<Served<'_>> = summary
        .setup
        .classes
        .iter()
        .filter(|_| summary.setup.classes.len() > 1)
        .map(|class| Served::new(steps, &class.name))
        .collect();
    let mut before = 0;
    let each = steps.iter().map(|step| {
        let indexes = before..before + step.requests();
        before = indexes.end;
        let waiting = |nth: usize| {
            let now = dues[nth].saturating_add(to_nanos(ROUNDING_MARGIN));
            (nth + 1).saturating_sub(first_outputs.partition_point(|&at| at <= now)) as u64
        };
        // Even below capacity, the length of a queue varies by about the square root of the number of arrivals.
        let by_chance = (indexes.len() as f64 * summary.setup.arrival.variance()).sqrt() * BACKLOG_DEVIATIONS;
        let is_below_capacity =
            step.rate.zip(summary.capacity).is_some_and(|(rate, capacity)| Some(rate) < capacity.low);
        let backlog = indexes.map(waiting).max();
        let is_beyond_chance = !is_below_capacity && backlog.is_some_and(|most| most as f64 >= by_chance);
        let policy = policy(summary, step, outages, is_beyond_chance).filter(|_| !step.lost_task);
        let starved = policy.map(|_| starved(&served, step, summary.bounds(step))).unwrap_or_default();
        OverloadFigures { backlog, policy, starved }
    });
    each.collect()
}

/// The policy that a step shows. Requests that were in flight during an outage are left out, since they show no
/// policy.
fn policy(summary: &Summary, step: &StepSummary, outages: &[Outage], has_backlog: bool) -> Option<Policy> {
    let is_outside_outages = |row: &Row<'_>| touching(outages, &row.sample()).is_none();
    let mut attempts = Attempts::default();
    if step.has_failed_attempt() {
        step.attempts().filter(is_outside_outages).for_each(|row| attempts.add(&row.sample()));
    }
    if attempts.share(attempts.shed.max(attempts.timed_out)) >= MIN_POLICY_SHARE {
        let refusals = if summary.is_rate_limited() { Policy::RateLimits } else { Policy::Sheds };
        Some(if attempts.timed_out > attempts.shed { Policy::TimesOut } else { refusals })
    } else {
        (step.kind.is_open() && has_backlog && queue_grows(&by_due(step.rows().filter(is_outside_outages))))
            .then_some(Policy::Queues)
    }
}

/// Whether the wait at the server rises through the step. `rows` must be in the order of falling due.
fn queue_grows(rows: &[Row<'_>]) -> bool {
    let third = rows.len() / 3;
    let mean = |part: &[Row<'_>], time: fn(&Sample) -> Time| {
        average(samples(part).map(|sample| time(&sample).as_secs_f64())).unwrap_or(0.0)
    };
    let rise = |time: fn(&Sample) -> Time| mean(&rows[2 * third..], time) - mean(&rows[..third], time);
    // A request that `max_concurrency` holds back is not in the server's queue, so only the time after sending counts.
    let at_server = |sample: &Sample| sample.first_output().unwrap_or_default();
    is_climbing(samples(rows), at_server) == Some(true)
        && rise(at_server) > MIN_GROWTH * rise(|sample| sample.due)
}

/// The times at which the successes of one class got their first output, in rising order.
struct Served<'a> {
    name: &'a String,
    times: Vec<Time>,
    /// The shortest latency of the class, if none of its replies was streamed.
    quickest_whole: Option<Duration>,
}

impl<'a> Served<'a> {
    fn new(steps: &[StepSummary], name: &'a String) -> Self {
        let successes = || {
            steps
                .iter()
                .flat_map(|step| step.classes[name].requests.iter())
                .filter(|sample| sample.outcome == SampleOutcome::Ok)
        };
        let mut times: Vec<Time> = successes().map(|sample| sample.due + sample.wait()).collect();
        times.sort_unstable();
        let is_whole = successes().all(|sample| sample.streamed_first().is_none());
        Self {
            name,
            times,
            quickest_whole: is_whole.then(|| successes().map(|sample| sample.wait()).min()).flatten(),
        }
    }
}

/// The classes that starve in a window, by the share of each class's requests that got their first output within it.
fn starved(classes: &[Served<'_>], step: &StepSummary, (from, until): (Time, Time)) -> Vec<String> {
    let share = |class: &Served<'_>| {
        let requests =
            Some(step.classes[class.name].requests.outcomes().len()).filter(|&n| n >= MIN_REQUESTS)?;
        let [before, by_its_end] = [from, until].map(|time| class.times.partition_point(|&at| at < time));
        // Without a stream, a class that gets little in the window may simply have long replies.
        let is_slow =
            class.quickest_whole.is_some_and(|quickest| quickest * MIN_LATENCIES_IN_WINDOW > until - from);
        ratio((by_its_end - before) as f64, requests as f64).filter(|_| !is_slow)
    };
    let shares: Vec<(&String, f64)> =
        classes.iter().filter_map(|class| Some((class.name, share(class)?))).collect();
    let best = shares.iter().map(|class| class.1).fold(0.0, f64::max).min(1.0);
    let is_starved = |share: f64| best >= MIN_BEST_SHARE && share < best * STARVED_FRACTION;
    shares.into_iter().filter(|class| is_starved(class.1)).map(|class| class.0.clone()).collect()
}
