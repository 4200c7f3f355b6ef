//! One step of the report.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::BudgetRow;
use super::slice::{Slice, SliceBy, cache_hit_rate};
use super::split::{Split, by_header};
use crate::analysis::overload::OverloadFigures;
use crate::base::format::date;
use crate::base::stats::{Distribution, Gaps, ratio};
use crate::base::units::Span;
use crate::log::event::Cause;
use crate::log::import::{Given, Source};
use crate::log::outcomes::Requests;
use crate::log::record::per_token;
use crate::log::step::StepKind;
use crate::plan::metric::{Metric, PerMetric};
use crate::plan::slo::{Objective, Objectives};
use crate::plan::stage::DECODE;
use crate::summary::server_metrics::ServerFigures;
use crate::summary::{
    Attempts, ClassSummary, Columns, NamedClass, SampleOutcome, Setup, SlowRequest, Slowest, StepSummary,
    Summary, by_due, samples, samples_of, spoils,
};
use crate::verdict::Verdict;
use crate::verdict::confidence::has_settled;
use crate::verdict::judgement::{Judgement, ObjectiveReport};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StepReport {
    pub name: String,
    pub kind: StepKind,
    pub concurrency: Option<u64>,
    /// A sweep chose its load to narrow the SLO load.
    pub refines: bool,
    /// When its window opened, and for how long.
    pub started_at: String,
    pub seconds: f64,
    /// Why it ended, if it did.
    pub ended_by: Option<Cause>,
    /// Whether nothing cut its window short, and every measured request was seen to its end.
    pub whole: bool,
    /// The server died before it was over, so its failures say nothing of its load.
    pub server_died: bool,
    /// A task of the job was lost, so it is invalid.
    pub lost_task: bool,
    /// For how long loadline itself did not run while the step went on.
    pub paused_s: f64,
    /// It took more than the server's stated rate limit allows for long, and was too short to spend that limit's burst.
    pub above_rate_limit: bool,
    /// It was disturbed, or passed on the burst of a rate limit, and later steps of the sweep stand in for it.
    pub replaced: bool,
    /// For a rate step with enough requests: false if latency was still climbing at its end.
    pub settled: Option<bool>,
    #[serde(flatten)]
    pub figures: Figures,
    pub classes: BTreeMap<String, Figures>,
    #[serde(flatten)]
    pub pressure: OverloadFigures,
    /// On a pattern's last step: from the end of its highest segment until requests conformed again.
    pub recovery_s: Option<f64>,
    /// From the server's metrics.
    pub server: ServerFigures,
    /// The rate of all classes together, if the figures are those of one class among several.
    #[serde(skip)]
    pub rate_of_mix: Option<f64>,
}

/// The figures of one class, or of all of a step's.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Figures {
    /// The rate at which requests were to fall due.
    pub offered_rps: Option<f64>,
    /// Successes a second.
    pub achieved_rps: Option<f64>,
    /// Output tokens that arrived in the window, a second.
    pub output_tps: Option<f64>,
    pub requests: Requests,
    pub attempts: Attempts,
    /// How long the server took to refuse an attempt.
    pub shed_ms: Option<Distribution>,
    /// The latencies of the successes.
    #[serde(flatten)]
    pub latency: PerMetric<Option<Distribution>>,
    /// From when a request was due to when it was written.
    pub delay_ms: Option<Distribution>,
    /// The generator’s own lateness.
    pub lag_ms: Option<Distribution>,
    /// The times that the server gave. Its `prefill` is `execution`.
    pub server_ms: BTreeMap<String, Distribution>,
    /// The server's own cadence, from its `decode`.
    pub server_tpot_ms: Option<Distribution>,
    /// The share of streams whose chunks arrived together.
    pub buffered_share: Option<f64>,
    pub input_tokens: Option<Distribution>,
    pub output_tokens: Option<Distribution>,
    /// The share of prompt tokens that the server says it had cached.
    pub cache_hit_rate: Option<f64>,
    /// What a cache that forgets nothing would give.
    pub best_cache_hit_rate: Option<f64>,
    /// Requests a second that met every limit.
    pub goodput_rps: Option<f64>,
    /// The share of determined requests that did.
    pub attainment: Option<f64>,
    pub verdict: Option<Verdict>,
    /// Whether the requests settle a pass or a fail at 95%.
    pub confident: Option<bool>,
    /// If not, how much longer the step would have to run, should its share of misses stay as it is.
    pub more_seconds: Option<f64>,
    pub objectives: Vec<ObjectiveReport>,
    pub budget: Vec<BudgetRow>,
    /// Empty unless some success was a later turn.
    pub by_turn: Vec<Slice>,
    pub by_input_tokens: Vec<Slice>,
    pub by_output_tokens: Vec<Slice>,
    pub by_header: BTreeMap<String, Vec<Split>>,
    pub slowest: Vec<SlowRequest>,
}

impl StepReport {
    /// With no verdict yet.
    pub(crate) fn new(summary: &Summary, index: usize) -> Self {
        let step = &summary.steps[index];
        let coverage = summary.coverage(index);
        let (seconds, loaded_s) = (coverage.window.as_secs_f64(), summary.loaded_time(step).as_secs_f64());
        let (from, until) = summary.bounds(step);
        let (figures, classes) = whole_and_each(step, |classes| {
            let figures = Figures::new(&summary.setup, step, loaded_s, classes);
            match &summary.setup.imported {
                Some(source) => figures.into_imported(source, step.given.as_deref()),
                None => figures,
            }
        });
        Self {
            name: summary.step_name(index),
            kind: step.kind,
            concurrency: step.concurrency,
            refines: step.refines,
            started_at: date(summary.setup.since_epoch + from),
            seconds,
            ended_by: step.end.map(|(_, cause)| cause),
            whole: coverage.is_whole,
            server_died: coverage.server_died,
            lost_task: step.lost_task,
            paused_s: coverage.paused().as_secs_f64(),
            above_rate_limit: coverage.relies_on_burst,
            replaced: false,
            rate_of_mix: None,
            settled: step
                .rate
                .filter(|_| step.kind.has_steady_arrivals())
                .and_then(|_| has_settled(samples(&by_due(step.rows())))),
            figures,
            classes,
            pressure: OverloadFigures::default(),
            recovery_s: None,
            server: if seconds > 0.0 { summary.metrics.over(from, until) } else { ServerFigures::default() },
        }
    }

    pub(crate) fn judge(&mut self, summary: &Summary, index: usize, objectives: &Objectives) -> Judgement {
        let (step, coverage) = (&summary.steps[index], summary.coverage(index));
        let (whole, each) =
            whole_and_each(step, |classes| Judgement::of_classes(step, &coverage, classes, objectives));
        let loaded_s = summary.loaded_time(step).as_secs_f64();
        self.figures.take(whole.clone(), loaded_s, self.whole);
        for (figures, judgement) in self.classes.values_mut().zip(each.into_values()) {
            figures.take(judgement, loaded_s, self.whole);
        }
        whole
    }

    pub fn has(&self, verdict: Verdict) -> bool {
        self.figures.verdict == Some(verdict)
    }

    /// Whether the generator paused for so long that its figures are not the server's own.
    pub fn is_spoiled(&self) -> bool {
        spoils(self.paused_s, self.seconds)
    }

    /// Whether its figures show what its load does to the server, and not a disturbance or a fault of the generator.
    pub fn shows_its_load(&self) -> bool {
        !self.lost_task && !self.replaced && !self.is_spoiled()
    }

    /// Whether its verdict is one of its load, and not of the server's death or an excused disturbance.
    pub fn verdict_counts(&self) -> bool {
        self.is_judged() && !self.server_died && !self.replaced
    }

    /// Whether it has a load that was chosen to be judged. A segment in which nothing fell due has none.
    pub fn is_judged(&self) -> bool {
        self.kind.is_judged() && (self.kind != StepKind::Pattern || self.figures.requests.total() > 0)
    }

    /// Whether it is judged, and its figures show what its load does to the server.
    pub fn is_sound(&self) -> bool {
        self.is_judged() && self.shows_its_load()
    }

    /// Whether it would pass but for the generator's lag or faults.
    pub(crate) fn fails_by_lag(&self) -> bool {
        self.figures.verdict == Some(Verdict::Invalid) && !self.lost_task && !self.replaced
    }

    /// Its place among the loads of its run: the users, or the rate, which may be infinite.
    pub fn level(&self) -> f64 {
        let rate = self.rate_of_mix.or(self.figures.offered_rps);
        self.concurrency.map(|users| users as f64).or(rate).unwrap_or(f64::INFINITY)
    }

    pub fn more_time(&self) -> Option<Duration> {
        Duration::try_from_secs_f64(self.figures.more_seconds?).ok()
    }

    /// The classes that miss their objectives.
    pub fn failing_classes(&self) -> impl Iterator<Item = &str> {
        let failing = self.classes.iter().filter(|(_, own)| own.verdict == Some(Verdict::Fail));
        failing.map(|(name, _)| name.as_str())
    }

    /// The step as if it had no class but this one. It keeps its [`level`](Self::level) among the run's loads.
    pub fn of_class(&self, name: &str) -> Self {
        let mut step = self.clone();
        step.classes.retain(|own, _| own == name);
        if let Some(own) = step.classes.get(name) {
            step.rate_of_mix = self.figures.offered_rps.filter(|_| self.classes.len() > 1);
            step.figures = own.clone();
        }
        step
    }
}

/// Something of all the classes together, and of each. A class that is alone is worked out once.
fn whole_and_each<T: Clone>(
    step: &StepSummary,
    of: impl Fn(&[NamedClass<'_>]) -> T,
) -> (T, BTreeMap<String, T>) {
    let whole = of(&step.classes.iter().collect::<Vec<_>>());
    let each = |class: NamedClass<'_>| if step.classes.len() == 1 { whole.clone() } else { of(&[class]) };
    let each = step.classes.iter().map(|class| (class.0.clone(), each(class))).collect();
    (whole, each)
}

impl Figures {
    /// Leaves out what the tool that made an imported run did not measure, and takes any figures that it `given`.
    fn into_imported(mut self, source: &Source, given: Option<&Given>) -> Self {
        // A record must have a lag and a due time, so an imported one has made-up values.
        (self.lag_ms, self.delay_ms) = (None, self.delay_ms.filter(|_| source.has_delays));
        // A tool that does not time a failure saves it as ending when it began.
        self.shed_ms.take_if(|shed| shed.p50 == 0.0);
        let Some(given) = given else { return self };
        let Given { requests, achieved_rps, output_tps, input_tokens, output_tokens, .. } = *given;
        Self {
            requests,
            achieved_rps,
            output_tps,
            latency: given.latency(),
            input_tokens,
            output_tokens,
            ..self
        }
    }

    /// How a single class stood against one of its objectives.
    pub fn against(&self, objective: Objective) -> Option<&ObjectiveReport> {
        self.objectives.iter().find(|found| found.objective == objective)
    }

    fn take(&mut self, judgement: Judgement, seconds: f64, is_whole: bool) {
        self.confident = judgement.confident();
        let Judgement { conforming, verdict, length_factor, objectives, .. } = judgement;
        let more = length_factor.map(|length_factor| (length_factor - 1.0) * seconds);
        self.more_seconds = more.filter(|&more| more > 0.0 && more <= Span::LONGEST.as_secs_f64());
        // The requests that a step lost by being cut short tend to be those that would have missed.
        let is_fair = is_whole || verdict.is_some();
        self.attainment = ratio(conforming.within as f64, conforming.determined() as f64).filter(|_| is_fair);
        self.goodput_rps = self.attainment.and(ratio(conforming.within as f64, seconds));
        (self.verdict, self.objectives) = (verdict, objectives);
    }

    fn new(setup: &Setup, step: &StepSummary, seconds: f64, classes: &[NamedClass<'_>]) -> Self {
        let rows = || classes.iter().flat_map(|(_, class)| class.requests.rows());
        let served = || rows().filter(|row| row.outcome() == SampleOutcome::Ok);
        let successes = || samples_of(served());
        let latency = |metric: Metric| match metric.is_pooled() {
            true => {
                classes.iter().map(|(_, class)| &class.gaps).fold(Gaps::default(), Gaps::merge).distribution()
            }
            false => Distribution::of(successes().filter_map(|sample| sample.latency[metric])),
        };
        let sum =
            |figure: fn(&ClassSummary) -> f64| classes.iter().map(|(_, class)| figure(class)).sum::<f64>();
        let requests = Requests::of(rows());
        let tried = || samples_of(classes.iter().flat_map(|(_, class)| class.attempts()));
        let mut attempts = Attempts::default();
        tried().for_each(|sample| attempts.add(&sample));
        let columns = || classes.iter().map(|(_, class)| &class.requests);
        let stage = |name: &str| {
            Some((
                name.to_owned(),
                Distribution::of(columns().flat_map(|own| own.of_successes(own.stage(name))))?,
            ))
        };
        let cadences = columns().filter(|own| own.stages().any(|name| name == DECODE)).flat_map(|own| {
            let each = own.stage(DECODE).zip(own.iter());
            own.of_successes(each.map(|(decode, sample)| per_token(decode?, sample.output_tokens?)))
        });

        Self {
            offered_rps: match step.kind {
                StepKind::Ramp => ratio(requests.total() as f64, seconds),
                _ if classes.len() == step.classes.len() => step.rate,
                _ => {
                    let planned =
                        classes.iter().map(|(name, _)| setup.class(name)?.share).sum::<Option<f64>>();
                    let sent = || ratio(requests.total() as f64, step.rows().count() as f64);
                    step.rate.zip(planned.or_else(sent)).map(|(rate, share)| rate * share)
                }
            },
            achieved_rps: ratio(sum(|class| class.completions as f64), seconds),
            output_tps: ratio(sum(|class| class.tokens), seconds)
                .filter(|_| sum(|class| class.uncounted as f64) == 0.0),
            requests,
            attempts,
            shed_ms: Distribution::of(tried().filter(|own| own.is_shed()).filter_map(|own| own.served())),
            server_ms: columns()
                .flat_map(Columns::stages)
                .collect::<BTreeSet<_>>()
                .into_iter()
                .filter_map(stage)
                .collect(),
            server_tpot_ms: Distribution::of(cadences),
            buffered_share: ratio(sum(|class| class.buffered as f64), sum(|class| class.long_streams as f64)),
            input_tokens: Distribution::of_counts(successes().filter_map(|sample| sample.input_tokens)),
            output_tokens: Distribution::of_counts(successes().filter_map(|sample| sample.output_tokens)),
            by_header: setup
                .recorded_headers
                .iter()
                .map(|name| (name.clone(), by_header(classes, name)))
                .collect(),
            slowest: Slowest::of_all(classes.iter().map(|(_, class)| &class.slowest)),
            latency: PerMetric::from_fn(latency),
            delay_ms: Distribution::of(successes().filter_map(|sample| sample.delay)),
            lag_ms: Distribution::of(successes().map(|sample| sample.lag)),
            cache_hit_rate: cache_hit_rate(successes()),
            best_cache_hit_rate: ratio(
                sum(|class| class.prompts.found as f64),
                sum(|class| class.prompts.expected as f64),
            )
            .filter(|_| sum(|class| class.prompts.replies as f64) == requests.ok as f64)
            .map(|new| 1.0 - new),
            goodput_rps: None,
            attainment: None,
            verdict: None,
            confident: None,
            more_seconds: None,
            objectives: Vec::new(),
            budget: Vec::new(),
            by_turn: if successes().any(|sample| sample.turn > 0) {
                SliceBy::Turn.slices(served())
            } else {
                Vec::new()
            },
            by_input_tokens: SliceBy::InputTokens.slices(served()),
            by_output_tokens: SliceBy::OutputTokens.slices(served()),
        }
    }
}
