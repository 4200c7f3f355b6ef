//! What a server does with more than it can take: its backlog, its policy, and whom it leaves waiting.

mod outage;
mod recovery;
mod silence;

use std::ops::Range;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::outage::{Outage, OutageKind};
pub use self::outage::{outages, time_recoveries, touching};
pub use self::recovery::after_burst;
pub use self::recovery::{Burst, Recovery};
use crate::base::stats::{average, ratio};
use crate::base::units::{Time, to_nanos};
use crate::summary::{Attempts, Row, Sample, SampleOutcome, StepSummary, Summary, by_due, samples};
use crate::verdict::confidence::is_climbing;

/// A queue that grows by less than this share of the time that passes may be chance.
const LEAST_GROWTH: f64 = 0.03;
const DEVIATIONS: f64 = 2.0;
/// Refusals or time-outs are a policy from this share of the attempts.
const LEAST_SHARE: f64 = 0.01;
/// A class starves if it gets less than this much of the share that the best served one gets.
const STARVED: f64 = 0.5;
/// If even that one gets less than this, all of them starve alike.
const LEAST_SERVED: f64 = 0.2;
/// To be compared, a class needs this many requests, and a window of this many of its shortest waits.
const LEAST_REQUESTS: usize = 10;
const LEAST_WAITS: u32 = 4;

keywords! {
    pub enum Policy: "a policy" {
        /// The wait keeps growing, and hardly anything is refused.
        Queues = "queues",
        Sheds = "sheds",
        /// It refuses what is beyond a rate limit, however idle it is.
        RateLimits = "rate_limits",
        TimesOut = "times_out",
    }
}

/// One judged step under its load.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize, JsonSchema)]
pub struct OverloadFigures {
    /// The most requests that at one time had fallen due and had no output yet.
    pub backlog: Option<u64>,
    /// `None` if the server kept up.
    pub policy: Option<Policy>,
    /// The classes that it served far less than another.
    pub starved: Vec<String>,
}

/// For each of these steps, which had no drain between them.
pub(crate) fn pressures(
    summary: &Summary,
    stretch: Range<usize>,
    outages: &[Outage],
) -> Vec<OverloadFigures> {
    let steps = &summary.steps[stretch];
    let times = steps
        .iter()
        .flat_map(StepSummary::samples)
        .map(|own| (to_nanos(own.due), to_nanos(own.due + own.wait())));
    let (mut dues, mut reliefs): (Vec<u64>, Vec<u64>) = times.unzip();
    dues.sort_unstable();
    reliefs.sort_unstable();
    let served: Vec<Served<'_>> = summary
        .setup
        .classes
        .iter()
        .filter(|_| summary.setup.classes.len() > 1)
        .map(|class| Served::new(steps, &class.name))
        .collect();
    let mut before = 0;
    let each = steps.iter().map(|step| {
        let own = before..before + step.requests();
        before = own.end;
        let waiting =
            |nth: usize| (nth + 1).saturating_sub(reliefs.partition_point(|&at| at <= dues[nth])) as u64;
        // Even below capacity, a queue wanders by about the root of the number of arrivals.
        let by_chance = (own.len() as f64 * summary.setup.arrival.variance()).sqrt() * DEVIATIONS;
        let is_below_capacity =
            step.rate.zip(summary.capacity).is_some_and(|(rate, found)| Some(rate) < found.low);
        let backlog = own.map(waiting).max();
        let is_beyond_chance = !is_below_capacity && backlog.is_some_and(|most| most as f64 >= by_chance);
        let policy = policy(summary, step, outages, is_beyond_chance).filter(|_| !step.lost_task);
        let starved = policy.map(|_| starved(&served, step, summary.bounds(step))).unwrap_or_default();
        OverloadFigures { backlog, policy, starved }
    });
    each.collect()
}

/// What fails or waits in an outage says nothing of a policy.
fn policy(summary: &Summary, step: &StepSummary, outages: &[Outage], has_backlog: bool) -> Option<Policy> {
    let is_apart = |row: &Row<'_>| touching(outages, &row.sample()).is_none();
    let mut attempts = Attempts::default();
    if step.has_failed_attempt() {
        step.attempts().filter(is_apart).for_each(|row| attempts.add(&row.sample()));
    }
    if attempts.share(attempts.shed.max(attempts.timed_out)) >= LEAST_SHARE {
        let refusals = if summary.is_rate_limited() { Policy::RateLimits } else { Policy::Sheds };
        Some(if attempts.timed_out > attempts.shed { Policy::TimesOut } else { refusals })
    } else {
        (step.kind.is_open() && has_backlog && queue_grows(&by_due(step.rows().filter(is_apart))))
            .then_some(Policy::Queues)
    }
}

/// `rows` are in the order of falling due.
fn queue_grows(rows: &[Row<'_>]) -> bool {
    let third = rows.len() / 3;
    let mean = |part: &[Row<'_>], time: fn(&Sample) -> Time| {
        average(samples(part).map(|sample| time(&sample).as_secs_f64())).unwrap_or(0.0)
    };
    let rise = |time: fn(&Sample) -> Time| mean(&rows[2 * third..], time) - mean(&rows[..third], time);
    // What `max_concurrency` holds back is not in the server's queue.
    let at_server = |sample: &Sample| sample.first_output().unwrap_or_default();
    is_climbing(samples(rows), at_server) == Some(true)
        && rise(at_server) > LEAST_GROWTH * rise(|sample| sample.due)
}

/// When the successes of one class got their first output, in order.
struct Served<'a> {
    name: &'a String,
    times: Vec<Time>,
    /// The shortest wait, if none was streamed.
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
        let is_whole = successes().all(|sample| sample.latency.ttft.is_none());
        Self {
            name,
            times,
            quickest_whole: is_whole.then(|| successes().map(|sample| sample.wait()).min()).flatten(),
        }
    }
}

/// By the share of each class's requests that got their first output within the window.
fn starved(classes: &[Served<'_>], step: &StepSummary, (from, until): (Time, Time)) -> Vec<String> {
    let share = |class: &Served<'_>| {
        let requests =
            Some(step.classes[class.name].requests.outcomes().len()).filter(|&n| n >= LEAST_REQUESTS)?;
        let [before, by_its_end] = [from, until].map(|time| class.times.partition_point(|&at| at < time));
        // Without a stream, a class may only be one of long replies.
        let is_slow = class.quickest_whole.is_some_and(|quickest| quickest * LEAST_WAITS > until - from);
        ratio((by_its_end - before) as f64, requests as f64).filter(|_| !is_slow)
    };
    let shares: Vec<(&String, f64)> =
        classes.iter().filter_map(|class| Some((class.name, share(class)?))).collect();
    let best = shares.iter().map(|own| own.1).fold(0.0, f64::max).min(1.0);
    let is_starved = |share: f64| best >= LEAST_SERVED && share < best * STARVED;
    shares.into_iter().filter(|own| is_starved(own.1)).map(|own| own.0.clone()).collect()
}
