//! Predicts the latencies and the verdicts of a given load: steady rates, a pattern, or a trace.

use std::time::Duration;

use rand::Rng;
use serde::{Deserialize, Serialize};

use super::simulator::{RatedEngine, Simulator};
use super::steady::SteadyAnswer;
use crate::analysis::overload::{Met, met_again};
use crate::base::draw::{Key, Purpose};
use crate::base::stats::{ratio, select};
use crate::base::text::Invalid;
use crate::base::units::{Share, to_ms};
use crate::load::arrivals::Pace;
use crate::load::step::{Load, Step, Traffic, Window};
use crate::log::model::{ClassLatencies, EngineModel};
use crate::log::step::StepKind;
use crate::model::{Latency, METRICS, Request, curve, replay_fleet};
use crate::plan::metric::Metric;
use crate::plan::pattern::{Pattern, Segment};
use crate::plan::slo::{DEFAULT_PERCENTILE, Objective};
use crate::verdict::Verdict;

/// The most requests that a pattern or a trace may have.
const MAX_REQUESTS: f64 = 5e6;
/// A pattern is played with other draws until it has had about this many requests, but at most `MAX_REPEATS` times.
const PATTERN_REQUESTS: f64 = 100_000.0;
const MAX_REPEATS: f64 = 200.0;
/// A pattern that names no warm-up has one of this many unloaded latencies.
const WARMUP_LATENCIES: u32 = 5;
/// The quantiles of the repeats' recoveries that give the low end, the estimate and the high end.
const RECOVERY_QUANTILES: [f64; 3] = [0.025, 0.5, 0.975];
/// A request of a scaled trace is copied to a time within this many requests of its own, so that bursts are kept.
const COPY_REACH: f64 = 16.0;
/// Every metric is given at these percentiles, besides those of its objectives.
const USUAL_PERCENTILES: [Share; 2] = [Share::percent(50), DEFAULT_PERCENTILE];

/// One steady rate, one segment of a pattern, or one replay of a trace.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PredictedLoad {
    /// The mean requests a second, of all replicas together. It is `None` if the requests all come at once.
    pub rps: Option<f64>,
    /// How long the load lasts. It is `None` for a steady rate, which is taken to last for long.
    pub seconds: Option<f64>,
    /// The most likely verdict. It is `None` without objectives, or without requests.
    pub verdict: Option<Verdict>,
    /// Whether the verdict is the same at both ends of the intervals.
    pub confident: Option<bool>,
    /// The share of the requests that the server refuses.
    pub refused: f64,
    /// The latencies. There are none for a steady rate above the capacity, at which the queue grows without end.
    pub latencies: Vec<LatencyInterval>,
}

/// One percentile of one metric, with its interval.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LatencyInterval {
    /// The name of the class.
    pub class: String,
    /// The metric.
    pub metric: Metric,
    /// The percentile, from 0 to 100.
    pub percentile: f64,
    /// The most likely latency.
    pub ms: f64,
    /// The lower end of the interval.
    pub low_ms: f64,
    /// The upper end of the interval. It is `None` if the server may be overloaded, or if nothing bounds it.
    pub high_ms: Option<f64>,
}

/// The seconds from the end of a burst until the objectives are met again. A time is `None` if the pattern ends first.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct PredictedRecovery {
    /// Whether most runs of the pattern would recover.
    pub recovered: bool,
    /// The median over many runs.
    pub recovery_s: Option<f64>,
    /// The lower end of the interval for one run.
    pub low_s: Option<f64>,
    /// The upper end of the interval for one run.
    pub high_s: Option<f64>,
}

/// One value for each of the fastest server that is plausible, the most likely one, and the slowest.
pub(super) type ByScenario<T> = [T; 3];

type Served = Vec<(Request, Latency)>;

fn too_many(what: &str) -> Invalid {
    Invalid::new(
        format!("the {what} has over 5,000,000 requests"),
        "Predict a shorter part of it, or a lower rate",
    )
}

impl Simulator<'_> {
    /// The fastest, the most likely and the slowest server.
    pub fn scenarios(&self, steady: &SteadyAnswer) -> ByScenario<RatedEngine> {
        let of_capacity = (1.0 / self.capacity_correction, self.speed_error);
        let (slowdown, error) = steady.first_to_fail.map_or(of_capacity, |(goal, _)| {
            (goal.slowdown.value, (goal.slowdown.high / goal.slowdown.low).ln() / 2.0)
        });
        let margin = error.hypot(self.load_error).exp();
        let [least, most] = steady.extremes;
        [(most, slowdown / margin), (self.likely, slowdown), (least, slowdown * margin)].map(
            |(rated, slowdown)| RatedEngine {
                engine: rated.engine.slowed(slowdown),
                capacity: rated.capacity / slowdown,
            },
        )
    }

    /// Whether requests with these latencies meet every objective.
    pub fn meets_goals(&self, classes: &[ClassLatencies]) -> bool {
        self.goals.iter().all(|goal| {
            classes[goal.class].miss_share(goal.objective, 1.0) <= goal.objective.allowed().fraction()
        })
    }

    /// The latencies of each class among some `served` requests.
    pub fn latencies<'s>(&self, served: impl Iterator<Item = &'s (Request, Latency)>) -> Vec<ClassLatencies> {
        curve::by_class(served.map(|(request, latency)| (request, *latency)), self.classes())
    }

    fn serve(&self, engine: &EngineModel, requests: &[Request]) -> Served {
        replay_fleet(engine, (self.question.replicas.get(), self.question.balancer), requests)
    }

    /// A load whose classes have these latencies. A scenario has none if the load is above its capacity.
    fn load(
        &self,
        rps: Option<f64>,
        seconds: Option<f64>,
        by_scenario: ByScenario<Option<Vec<ClassLatencies>>>,
    ) -> PredictedLoad {
        let is_open = self.is_open_below();
        let [fast, likely, slow] = by_scenario.each_ref().map(|classes| classes.as_deref());
        let slow = slow.filter(|_| !is_open);
        let passes =
            [fast, likely, slow].map(|classes| classes.is_some_and(|classes| self.meets_goals(classes)));
        let total =
            |figure: fn(&ClassLatencies) -> f64| likely.into_iter().flatten().map(figure).sum::<f64>();
        let requests = total(|class| class.requests.into());
        let is_judged = !self.goals.is_empty() && (requests > 0.0 || likely.is_none());
        let interval = |(class, metric, percentile): (usize, Metric, Share)| {
            let latency = |classes: Option<&[ClassLatencies]>| {
                classes?[class].exceeded_by(metric, percentile.rest().fraction())
            };
            let ms = latency(likely)?;
            Some(LatencyInterval {
                class: self.question.plan.classes[class].name.clone(),
                metric,
                percentile: percentile.as_percent(),
                ms,
                low_ms: latency(fast).map_or(ms, |low| low.min(ms)),
                high_ms: latency(slow).map(|high| high.max(ms)),
            })
        };
        PredictedLoad {
            rps,
            seconds,
            verdict: is_judged.then_some(if passes[1] { Verdict::Pass } else { Verdict::Fail }),
            confident: is_judged.then_some(passes == [passes[1]; 3]),
            refused: ratio(total(|class| f64::from(class.requests) * class.refused), requests).unwrap_or(0.0),
            latencies: self.subjects().into_iter().filter_map(interval).collect(),
        }
    }

    /// The class, the metric and the percentile of each latency that a load gives.
    fn subjects(&self) -> Vec<(usize, Metric, Share)> {
        let usual = (0..self.classes()).flat_map(|class| {
            METRICS
                .into_iter()
                .flat_map(move |metric| USUAL_PERCENTILES.map(|percentile| (class, metric, percentile)))
        });
        let of_goals = self.goals.iter().filter_map(|goal| match goal.objective {
            Objective::Latency { metric, percentile, .. } => Some((goal.class, metric, percentile)),
            Objective::Errors(_) | Objective::Correct(_) => None,
        });
        let mut subjects: Vec<_> = usual.chain(of_goals).collect();
        subjects.sort();
        subjects.dedup();
        subjects
    }

    /// A long run at `rps`, which all the replicas share. Its verdict agrees with the SLO load.
    pub fn at_rate(&self, steady: &SteadyAnswer, rps: f64) -> PredictedLoad {
        let each = rps / f64::from(self.question.replicas.get());
        let by_scenario = self.scenarios(steady).map(|RatedEngine { engine, capacity }| {
            let is_stable = each < capacity || engine.queue_limit.is_some();
            is_stable.then(|| steady.run.at(&engine, self.sizes.fine, each).classes)
        });
        let load = self.load(Some(rps), None, by_scenario);
        let Some(slo_load) = steady.slo_load.as_ref().map(|slo_load| slo_load.load) else { return load };
        PredictedLoad {
            verdict: Some(if each <= slo_load.value { Verdict::Pass } else { Verdict::Fail }),
            confident: Some(each <= slo_load.low || slo_load.high.is_some_and(|high| each > high)),
            ..load
        }
    }

    /// Each segment of `pattern`, over many runs of it, and the recovery from its burst.
    pub fn in_pattern(
        &self,
        steady: &SteadyAnswer,
        pattern: &Pattern,
    ) -> Result<(Vec<PredictedLoad>, Option<PredictedRecovery>), Invalid> {
        let (kind, segments) = (&self.question.plan.kind, pattern.segments());
        let unloaded = self.predictor.run.summary.unloaded_latency().unwrap_or_default();
        let warmup = kind.timing().warmup.unwrap_or(unloaded * WARMUP_LATENCIES);
        let expected =
            segments.iter().map(|segment| segment.rate * segment.length.as_secs_f64()).sum::<f64>()
                + segments[0].rate * warmup.as_secs_f64();
        if expected > MAX_REQUESTS {
            return Err(too_many("pattern"));
        }
        let ends = segments.iter().scan(warmup, |end, segment| {
            *end += segment.length;
            Some(*end)
        });
        let bounds_ms: Vec<f64> = [warmup].into_iter().chain(ends).map(to_ms).collect();
        let load = Load::Open(Pace::Steady { rate: 1.0, arrival: kind.arrival() });
        let step = Step::new(StepKind::Pattern, load, Window::Timed { warmup, length: pattern.length() });
        let repeat = |draws: u32| -> Vec<Request> {
            let requests = self.forecast.requests(Traffic { number: 0, draws, step });
            requests.take_while(|request| request.at_ms < bounds_ms[segments.len()]).collect()
        };
        let repeats: Vec<Vec<Request>> =
            (0..(PATTERN_REQUESTS / expected).clamp(1.0, MAX_REPEATS) as u32).map(repeat).collect();
        let served: ByScenario<Vec<Served>> = self.scenarios(steady).map(|RatedEngine { engine, .. }| {
            let in_order = |requests: &Vec<Request>| {
                let mut served = self.serve(&engine, requests);
                served.sort_by(|a, b| a.0.at_ms.total_cmp(&b.0.at_ms));
                served
            };
            repeats.iter().map(in_order).collect()
        });
        let segment_load = |(nth, segment): (usize, &Segment)| {
            let by_scenario = served.each_ref().map(|repeats| {
                Some(self.latencies(
                    repeats.iter().flat_map(|served| between(served, bounds_ms[nth], bounds_ms[nth + 1])),
                ))
            });
            self.load(Some(segment.rate), Some(segment.length.as_secs_f64()), by_scenario)
        };
        let loads: Vec<PredictedLoad> = segments.iter().enumerate().map(segment_load).collect();
        let burst = segments.iter().rposition(|segment| Some(segment.rate) == kind.highest_rate());
        let has_recovery = |&burst: &usize| loads[burst + 1..].iter().any(|load| load.verdict.is_some());
        let recovery = burst.filter(has_recovery).map(|burst| self.recovery(&served, bounds_ms[burst + 1]));
        Ok((loads, recovery))
    }

    /// The recovery from a burst that ends at `ended_ms`, from the requests that each scenario `served` in each repeat.
    fn recovery(&self, served: &ByScenario<Vec<Served>>, ended_ms: f64) -> PredictedRecovery {
        let seconds = |served: &Served| {
            let (during, after) =
                served.split_at(served.partition_point(|(request, _)| request.at_ms < ended_ms));
            let each = self.goals.iter().map(|goal| {
                let mark = |(request, latency): &(Request, Latency)| {
                    let since = Duration::from_secs_f64((request.at_ms - ended_ms).max(0.0) / 1e3);
                    (usize::from(request.class) == goal.class)
                        .then(|| (since, latency.misses(goal.objective)))
                };
                let ended_in_a_miss = during.iter().rev().find_map(mark).is_some_and(|(_, is_miss)| is_miss);
                match met_again(
                    &after.iter().filter_map(mark).collect::<Vec<_>>(),
                    ended_in_a_miss,
                    goal.objective,
                ) {
                    Met::From(since) => since.as_secs_f64(),
                    Met::Never => f64::MAX,
                    Met::Unknown => 0.0,
                }
            });
            each.fold(0.0, f64::max)
        };
        let [low_s, recovery_s, high_s] = std::array::from_fn(|nth| {
            let mut all: Vec<f64> = served[nth].iter().map(seconds).collect();
            select(&mut all, RECOVERY_QUANTILES[nth]).filter(|&seconds| seconds < f64::MAX.sqrt())
        });
        let high_s = high_s.filter(|_| !self.is_open_below());
        PredictedRecovery { recovered: recovery_s.is_some(), recovery_s, low_s, high_s }
    }

    /// The requests of the question's trace, so many times faster than recorded, and with the question's scale.
    pub fn trace_requests(&self, speed: f64) -> Result<Vec<Request>, Invalid> {
        let (count, scale) =
            (self.workload.trace().map_or(0, |trace| trace.entries().len()), self.question.trace_scale);
        if count as f64 * scale.max(1.0) > MAX_REQUESTS {
            return Err(too_many("trace"));
        }
        let step = Step::steered(StepKind::Trace, Load::Open(Pace::Replay { speed, rate: 1.0 }));
        let recorded: Vec<Request> = self.forecast.requests(Traffic::new(0, step)).take(count).collect();
        Ok(if scale == 1.0 { recorded } else { scaled(&recorded, scale) })
    }

    /// One replay of a trace that has these `requests`.
    pub fn in_trace(&self, steady: &SteadyAnswer, requests: &[Request]) -> PredictedLoad {
        let seconds = requests.last().map_or(0.0, |last| last.at_ms / 1e3);
        let by_scenario = self
            .scenarios(steady)
            .map(|rated| Some(self.latencies(self.serve(&rated.engine, requests).iter())));
        self.load(ratio(requests.len() as f64, seconds), Some(seconds), by_scenario)
    }
}

/// The `served` requests that arrived from `from_ms` until `until_ms`. They must be in the order of their arrival.
fn between(served: &Served, from_ms: f64, until_ms: f64) -> &[(Request, Latency)] {
    let [from, until] =
        [from_ms, until_ms].map(|ms| served.partition_point(|(request, _)| request.at_ms < ms));
    &served[from..until]
}

/// About `scale` copies of each of the `recorded` requests, each at a random time among the requests around it.
fn scaled(recorded: &[Request], scale: f64) -> Vec<Request> {
    let (last, mut rng) = (recorded.len().saturating_sub(1) as f64, Key::new(0).rng(Purpose::Arrival, 0));
    let copy = |nth: usize| {
        let original = ((nth as f64 / scale) as usize).min(recorded.len() - 1);
        // A place beyond either end of the trace is reflected back, so that copies do not pile up there.
        let place = (original as f64 + rng.random_range(-COPY_REACH..COPY_REACH)).abs();
        let place = (last - (last - place).abs()).max(0.0);
        let (before, after) = (recorded[place as usize].at_ms, recorded[place.ceil() as usize].at_ms);
        Request { at_ms: before + (after - before) * place.fract(), ..recorded[original] }
    };
    let mut copies: Vec<Request> = (0..(recorded.len() as f64 * scale).ceil() as usize).map(copy).collect();
    copies.sort_by(|a, b| a.at_ms.total_cmp(&b.at_ms));
    copies
}
