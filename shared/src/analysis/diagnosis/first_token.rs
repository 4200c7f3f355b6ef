//! Why first tokens are late. Means over the same requests do add up, so the rules go by those.

use std::time::Duration;

use super::strain::{Reply, Strain, mean, ms};
use super::{Culprit, Finding, decode};
use crate::analysis::StepReport;
use crate::base::format::{self, number};
use crate::base::stats::{ratio, select};
use crate::base::units::to_ms;
use crate::plan::slo::Metric;
use crate::plan::stage::{self, DECODE, EXECUTION, QUEUE};
use crate::summary::Fate;
use crate::wording as words;

/// A cause accounts for at least this share of the time in question.
const MOST: f64 = 0.5;
/// In a batch, a request waits out one pass and gets its first token from the next.
const PASSES: f64 = 2.0;
/// A server is full when this share of the most that it was seen to serve at once is at work.
const FULL: f64 = 0.93;
/// Long prompts are the cause if they take this many times as long as the shortest.
const LONGER: f64 = 1.5;

const STAGE_TIMES: &str = "Stage times would decide: a Server-Timing header, vLLM’s --enable-per-request-metrics, \
                           or the engine’s metrics through --metrics-url.";

pub fn explain(strain: &Strain<'_>, slow: &[&Reply<'_>], limit: Option<(Metric, Duration)>) -> Finding {
    let (delay, first, idle) =
        (mean(slow, |own| own.delay), mean(slow, |own| own.first), mean(slow, |own| own.idle));
    // What the limited metric has beyond the first output.
    let rest = limit.map_or(0.0, |(metric, _)| {
        mean(slow, |own| own.row.sample().get(metric).map_or(0.0, |whole| to_ms(whole) - own.first))
    });
    let is_slow_anyway = !strain.is_piling_up() && limit.is_some_and(|(_, limit)| idle + rest > to_ms(limit));
    let name = if strain.is_streamed() { "TTFT" } else { "E2EL" };
    let seen = |link: &str| {
        format!(
            "{name} averages {}{}, {link}{} {}",
            ms(first),
            strain.whose(slow),
            ms(idle),
            strain.baseline()
        )
    };
    if !is_slow_anyway && delay > first - idle {
        held_back(strain, slow, delay)
    } else if let Some(finding) = strain.buffering() {
        finding
    } else if !is_slow_anyway {
        loaded(strain, slow, &seen("against "))
    } else if rest > idle {
        decode::explain(strain, slow, limit)
    } else {
        unloaded(strain, slow, seen("and is still "))
    }
}

/// The load has added to the time at the server. Its own word goes before what can be told from outside.
fn loaded(strain: &Strain<'_>, slow: &[&Reply<'_>], seen: &str) -> Finding {
    let added = mean(slow, |own| own.first - own.idle);
    let slower_pass =
        strain.figures.tpot_ms.zip(strain.idle_tpot).map_or(0.0, |(tpot, idle)| tpot.mean - idle);
    if slower_pass * PASSES >= added * MOST {
        return decode::explain(strain, slow, None);
    }
    let grown = stages(strain, slow).into_iter().max_by(|a, b| a.added.total_cmp(&b.added));
    let by_stage = grown.filter(|own| own.added >= added * MOST).map(|own| own.finding());
    match by_stage.or_else(|| by_metrics(strain)).or_else(|| from_outside(strain, slow)) {
        Some(found) if found.cause == Culprit::Queueing => strain.or_kv_pressure(found.after(seen)),
        Some(found) => found.after(seen),
        None if strain.is_streamed() => Finding::undecided(
            format!("{seen}, which may be a queue, prefill, or something in front of the engine"),
            STAGE_TIMES,
        ),
        None => Finding::undecided(
            format!("{seen}, which may be queueing, prefill or decode"),
            "Streamed replies or stage times would tell them apart.",
        ),
    }
}

/// They are means over all requests, and so are set against the mean that was added.
fn by_metrics(strain: &Strain<'_>) -> Option<Finding> {
    let (server, added) = (strain.step.server, mean(&strain.all(), |own| own.first - own.idle));
    let is_most = |time: f64| time > 0.0 && time >= added * MOST;
    // By Little's law, the mean wait is the number waiting over the rate.
    let wait_in = |step: &StepReport| ratio(step.server.waiting? * 1e3, step.figures.achieved_rps?);
    // Some servers count a request as waiting until its first token, so the wait at a light load is no queue.
    let unloaded_wait = strain.lighter.and_then(wait_in).unwrap_or(0.0);
    let wait = server.queue_ms.or_else(|| Some(wait_in(strain.step)? - unloaded_wait));
    if wait.is_some_and(is_most) {
        let told = match server.queue_ms {
            Some(wait) => format!("give a mean of {} in its queue", ms(wait)),
            None => format!("show {} waiting, on average", format::figure(server.waiting)),
        };
        return Some(Finding::new(Culprit::Queueing, format!("the server’s metrics {told}")));
    }
    let (now, before) = (server.prefill_ms?, strain.lighter?.server.prefill_ms?);
    let why = format!("by the server’s metrics, prefill went from {} to {}", ms(before), ms(now));
    is_most(now - before).then(|| Finding::new(Culprit::Prefill, why))
}

fn from_outside(strain: &Strain<'_>, slow: &[&Reply<'_>]) -> Option<Finding> {
    if !strain.is_streamed() {
        None
    } else if let Some(slots) = slots(strain, slow) {
        let why = format!(
            "those that waited found {} at work, the most that the server took at once",
            number(slots)
        );
        Some(Finding::new(Culprit::Queueing, why))
    } else if strain.is_piling_up() {
        let backlog = number(strain.step.pressure.backlog.unwrap_or(0) as f64);
        Some(Finding::new(Culprit::Queueing, format!("the wait kept growing, to a backlog of {backlog}")))
    } else {
        decode::interrupted_by_prefill(strain, &strain.all()).map(|why| Finding::new(Culprit::Prefill, why))
    }
}

/// The requests waited on this side.
fn held_back(strain: &Strain<'_>, slow: &[&Reply<'_>], delay: f64) -> Finding {
    let (seen, figures) = (
        format!("requests were sent {} after they fell due, on average{}", ms(delay), strain.whose(slow)),
        strain.figures,
    );
    if mean(slow, |own| if own.row.sample().attempt > 0 { own.delay } else { 0.0 }) >= delay * MOST {
        match figures.attempts.shed * 2 >= figures.attempts.retries {
            true => Finding::new(
                Culprit::Shedding,
                format!("{}. With the retries, {seen}", words::shedding(figures)),
            ),
            false => Finding::new(
                Culprit::Errors,
                format!("attempts failed or timed out, and with the retries, {seen}"),
            ),
        }
    } else if mean(slow, |own| to_ms(own.row.sample().lag)) >= delay * MOST {
        Finding::new(Culprit::Generator, format!("{seen}: loadline was short of CPU"))
    } else if strain.summary.setup.has_cap {
        let evidence = format!("{seen}: --max-concurrency held them back");
        Finding {
            title: "The cap on requests in flight".into(),
            ..Finding::new(Culprit::Generator, evidence)
        }
    } else {
        Finding::undecided(
            format!("{seen}: connecting was slow, through the network or a server that is late to accept"),
            "A run from beside the server would tell which.",
        )
    }
}

/// The limit is missed at any load.
fn unloaded(strain: &Strain<'_>, slow: &[&Reply<'_>], seen: String) -> Finding {
    let (idle, quickest) =
        (mean(slow, |own| own.idle), strain.replies.iter().map(|own| own.idle).fold(f64::MAX, f64::min));
    let longest =
        stages(strain, slow).into_iter().max_by(|a, b| (a.mean - a.added).total_cmp(&(b.mean - b.added)));
    let by_metrics = strain.step.server.prefill_ms.filter(|&prefill| prefill >= idle * MOST);
    if let Some(own) = longest.filter(|own| own.mean - own.added >= idle * MOST) {
        own.finding().after(&seen)
    } else if let Some(prefill) = by_metrics {
        Finding::new(
            Culprit::Prefill,
            format!("{seen}; the server’s metrics give a mean of {} for prefill", ms(prefill)),
        )
    } else if idle >= quickest * LONGER {
        let tokens = number(mean(slow, |own| own.row.sample().input_tokens.unwrap_or(0).into()).round());
        Finding::new(
            Culprit::Prefill,
            format!("{seen}; those prompts have {tokens} tokens, and the shortest take {}", ms(quickest)),
        )
    } else {
        Finding::undecided(
            format!("{seen}, which may be prefill, the network, or something in front of the engine"),
            STAGE_TIMES,
        )
    }
}

/// A stage as the server timed it in some replies, and how much of that the load has added.
struct Stage<'a> {
    name: &'a str,
    mean: f64,
    added: f64,
}

impl Stage<'_> {
    fn finding(&self) -> Finding {
        let name = if self.name == EXECUTION { stage::PREFILL } else { self.name };
        let evidence = format!("the server puts {} in its {name} stage", ms(self.mean));
        match self.name {
            QUEUE => Finding::new(Culprit::Queueing, evidence),
            EXECUTION => Finding::new(Culprit::Prefill, evidence),
            DECODE => Finding::new(Culprit::Decode, evidence),
            name => Finding { title: format!("The {name} stage"), ..Finding::new(Culprit::Stage, evidence) },
        }
    }
}

fn stages<'a>(strain: &Strain<'a>, slow: &[&Reply<'_>]) -> Vec<Stage<'a>> {
    let (requests, is_whole) = (&strain.measured.requests, strain.figures.ttft_ms.is_none());
    let names =
        requests.stages().filter(|&name| stage::precedes_first_token(name) || (is_whole && name == DECODE));
    let stage = |name: &'a str| {
        let times: Vec<f64> = requests.stage(name).map(|time| time.map_or(0.0, to_ms)).collect();
        let lighter = strain.lighter.and_then(|lighter| lighter.classes[strain.class].server_ms.get(name));
        let quickest =
            || select(&mut strain.replies.iter().map(|own| times[own.row.nth]).collect::<Vec<_>>(), 0.1);
        let usual =
            lighter.map(|spread| spread.p50).or_else(quickest).filter(|_| name != QUEUE).unwrap_or(0.0);
        let (own, added) = (mean(slow, |own| times[own.row.nth]), mean(slow, |own| own.first - own.idle));
        // A longer prompt's prefill is no doing of the load.
        Stage { name, mean: own, added: (own - usual).min(added) }
    };
    names.map(stage).collect()
}

/// How many requests the server takes at once, if the slow ones came when it had that many.
fn slots(strain: &Strain<'_>, slow: &[&Reply<'_>]) -> Option<f64> {
    let steps = &strain.summary.steps[..=strain.index];
    let (mut starts, mut ends, mut firsts) = (Vec::new(), Vec::new(), Vec::new());
    let (from, prefill) =
        (strain.summary.bounds(&steps[strain.index]).0, mean(&strain.all(), |own| own.idle));
    // Earlier levels or segments may still have requests at work.
    for sample in steps
        .iter()
        .rev()
        .take(2)
        .flat_map(|step| step.samples())
        .filter(|own| own.fate == Fate::Ok && own.ended() >= from)
    {
        let first = to_ms(sample.due + sample.wait());
        starts.push((first - prefill).max(to_ms(sample.tried())));
        firsts.push(first);
        ends.push(to_ms(sample.ended()));
    }
    starts.sort_unstable_by(f64::total_cmp);
    ends.sort_unstable_by(f64::total_cmp);
    let at_work = |at: f64| {
        starts.partition_point(|&start| start < at).saturating_sub(ends.partition_point(|&end| end < at))
            as f64
    };
    let most = select(&mut firsts.into_iter().map(at_work).collect::<Vec<_>>(), 0.95)?;
    let added = mean(slow, |own| own.first - own.idle);
    let waited = slow.iter().filter(|own| own.first - own.idle >= added * MOST);
    // Halfway through its wait, since a user sends just as a reply of its own has ended.
    let found = waited.map(|own| at_work(to_ms(own.row.sample().tried()) + (own.first - own.idle) / 2.0));
    select(&mut found.collect::<Vec<_>>(), 0.5)
        .filter(|&found| found > 0.0 && found >= most * FULL)
        .map(f64::round)
}
