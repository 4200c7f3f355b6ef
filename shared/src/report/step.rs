//! One step of the report.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;
use statrs::statistics::Statistics;

use super::{Reserved, date};
use crate::event::Cause;
use crate::slo::{Metric, Objective, Objectives, Slo};
use crate::stats::{Distribution, Gaps, percentile, ratio, sorted_ms};
use crate::step::StepKind;
use crate::summary::{ClassSummary, Fate, Sample, StepSummary, Summary};
use crate::verdict::{Judge, Tally, Verdict, classes_verdict};

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct StepReport {
    pub kind: StepKind,
    pub concurrency: Option<u64>,
    /// When its window opened, and for how long.
    pub started_at: String,
    pub seconds: f64,
    /// Why it ended, if it did.
    pub ended: Option<Cause>,
    /// For a rate step with enough requests: false if latency was still climbing at its end.
    pub settled: Option<bool>,
    #[serde(flatten)]
    pub figures: Figures,
    pub classes: BTreeMap<String, Figures>,
    pub recovery_s: Option<Reserved>,
}

/// The figures of one class, or of all of a step's.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Figures {
    pub offered_rps: Option<f64>,
    pub achieved_rps: Option<f64>,
    pub output_tps: Option<f64>,
    pub requests: Requests,
    pub ttft_ms: Option<Distribution>,
    pub answer_ms: Option<Distribution>,
    pub tpot_ms: Option<Distribution>,
    pub itl_ms: Option<Distribution>,
    pub stall_ms: Option<Distribution>,
    pub e2el_ms: Option<Distribution>,
    pub delay_ms: Option<Distribution>,
    pub lag_ms: Option<Distribution>,
    pub cache_hit_rate: Option<f64>,
    pub goodput_rps: Option<f64>,
    pub attainment: Option<f64>,
    pub verdict: Option<Verdict>,
    pub confident: Option<Reserved>,
    pub objectives: Vec<ObjectiveReport>,
    pub budget: Vec<Reserved>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Requests {
    pub ok: u64,
    pub error: u64,
    pub cancelled: u64,
}

impl Requests {
    pub fn total(self) -> u64 {
        self.ok + self.error + self.cancelled
    }
}

/// How one class stood against one objective.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct ObjectiveReport {
    pub class: String,
    pub objective: Objective,
    /// The successes' figure at the objective's percentile, with `delay` where it is judged.
    pub observed_ms: Option<f64>,
    pub missed: u64,
    pub determined: u64,
    pub met: Option<bool>,
}

type NamedClass<'a> = (&'a String, &'a ClassSummary);

impl StepReport {
    pub(super) fn new(summary: &Summary, step: &StepSummary, objectives: &Objectives) -> Self {
        let seconds = summary.window(step).as_secs_f64();
        let figures = |classes: &[NamedClass<'_>]| Figures::new(step, seconds, classes, objectives);
        Self {
            kind: step.kind,
            concurrency: step.concurrency,
            started_at: date(summary.setup.since_epoch + step.from.unwrap_or(step.began)),
            seconds,
            ended: step.end.map(|(_, cause)| cause),
            settled: step.rate.and_then(|_| has_settled(step)),
            figures: figures(&step.classes.iter().collect::<Vec<_>>()),
            classes: step.classes.iter().map(|class| (class.0.clone(), figures(&[class]))).collect(),
            recovery_s: None,
        }
    }
}

impl Figures {
    fn new(step: &StepSummary, seconds: f64, classes: &[NamedClass<'_>], objectives: &Objectives) -> Self {
        let samples = || classes.iter().flat_map(|(_, class)| class.requests.iter());
        let count = |fates: &[Fate]| samples().filter(|sample| fates.contains(&sample.fate)).count() as u64;
        let successes = || samples().filter(|sample| sample.fate == Fate::Ok);
        let of = |metric: Metric| Distribution::of(successes().filter_map(|sample| sample.get(metric)));
        let sum =
            |figure: fn(&ClassSummary) -> f64| classes.iter().map(|(_, class)| figure(class)).sum::<f64>();
        let requests = Requests {
            ok: count(&[Fate::Ok]),
            error: count(&[Fate::Failed, Fate::ClientFault]),
            cancelled: count(&[Fate::Cancelled]),
        };

        let judge = Judge::new(step.kind);
        let judged =
            || classes.iter().filter_map(|&(name, class)| Some((name, class, objectives.get(name)?)));
        let conforming = judged().map(|(_, class, slo)| judge.conforming(class.requests.iter(), slo));
        let conforming = conforming.fold(Tally::default(), Tally::plus);
        let attainment = ratio(conforming.within as f64, conforming.determined() as f64);

        Self {
            offered_rps: match step.kind {
                StepKind::Ramp => ratio(requests.total() as f64, seconds),
                _ => step.rate,
            },
            achieved_rps: ratio(sum(|class| class.completions as f64), seconds),
            output_tps: ratio(sum(|class| class.tokens), seconds)
                .filter(|_| sum(|class| class.uncounted as f64) == 0.0),
            requests,
            ttft_ms: of(Metric::Ttft),
            answer_ms: of(Metric::Answer),
            tpot_ms: of(Metric::Tpot),
            itl_ms: classes
                .iter()
                .map(|(_, class)| &class.gaps)
                .fold(Gaps::default(), Gaps::merge)
                .distribution(),
            stall_ms: Distribution::of(successes().filter_map(|sample| sample.stall)),
            e2el_ms: of(Metric::E2el),
            delay_ms: Distribution::of(successes().filter_map(|sample| sample.delay)),
            lag_ms: Distribution::of(successes().map(|sample| sample.lag)),
            cache_hit_rate: ratio(
                sum(|class| class.cached_tokens as f64),
                sum(|class| class.prompt_tokens as f64),
            ),
            goodput_rps: attainment.and(ratio(conforming.within as f64, seconds)),
            attainment,
            verdict: classes_verdict(step.kind, classes.iter().copied(), objectives),
            confident: None,
            objectives: judged().flat_map(|(name, class, slo)| against(judge, name, class, slo)).collect(),
            budget: Vec::new(),
        }
    }
}

fn against(judge: Judge, name: &str, class: &ClassSummary, slo: &Slo) -> Vec<ObjectiveReport> {
    let report = |&objective: &Objective| {
        let tally = judge.tally(class.requests.iter(), objective);
        let observed_ms = match objective {
            Objective::Latency { metric, percentile: at, .. } => {
                let successes = class.requests.iter().filter(|sample| sample.fate == Fate::Ok);
                percentile(
                    &sorted_ms(successes.filter_map(|sample| judge.value(&sample, metric))),
                    at.fraction(),
                )
            }
            Objective::Errors(_) => None,
        };
        let (missed, determined, met) = (tally.missed, tally.determined(), tally.meets(objective));
        ObjectiveReport { class: name.into(), objective, observed_ms, missed, determined, met }
    };
    slo.objectives().iter().map(report).collect()
}

/// A queue that grows shows as each third of the step being slower than the one before: by a
/// tenth or more, and over the whole step by more than three standard errors.
fn has_settled(step: &StepSummary) -> Option<bool> {
    const LEAST_IN_A_THIRD: usize = 4;
    let served = |sample: Sample| (sample.fate == Fate::Ok).then_some((sample.due, sample.age));
    let mut by_due: Vec<(Duration, Duration)> = step.samples().filter_map(served).collect();
    by_due.sort_unstable();
    let size = Some(by_due.len() / 3).filter(|&size| size >= LEAST_IN_A_THIRD)?;
    let third = |nth: usize| by_due[nth * size..][..size].iter().map(|(_, age)| age.as_secs_f64());
    let [first, middle, last] = [0, 1, 2].map(|nth| third(nth).mean());
    let error = ((third(0).variance() + third(2).variance()) / size as f64).sqrt();
    Some(!(middle > 1.1 * first && last > 1.1 * middle && last - first > 3.0 * error))
}
