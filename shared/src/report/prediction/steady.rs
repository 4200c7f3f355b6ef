//! Predicts the capacity and the SLO load of one replica under steady traffic, with their intervals.

use super::simulator::{Goal, RatedEngine, Simulator};
use crate::analysis::Throughput;
use crate::analysis::model_report::{Curve, PredictedLatency, latency_on};
use crate::analysis::slo_load::{Estimate, LoadBasis, ObjectiveLoad, SloLoad, modelled};
use crate::log::model::CurvePoint;
use crate::model::LongRun;
use crate::model::curve::{Crossing, crossing};
use crate::plan::By;
use crate::plan::metric::Metric;
use crate::plan::slo::{DEFAULT_PERCENTILE, Objective};
use crate::report::CapacityReport;

/// The highest share of an engine's capacity that is simulated.
pub(super) const TOP_SHARE: f64 = 0.98;
/// The shares of an engine's capacity at which its curve is simulated.
const CURVE_SHARES: [f64; 12] = [0.01, 0.06, 0.14, 0.24, 0.35, 0.46, 0.57, 0.67, 0.77, 0.86, 0.93, TOP_SHARE];
/// The search for the SLO load first moves by this factor, and ends between two rates that differ by `FINE_ENOUGH`.
const FIRST_STRIDE: f64 = 1.05;
const FINE_ENOUGH: f64 = 1.06;
const MAX_FINE_RATES: usize = 5;
/// The curve's coarse points within this factor of a fine one are left out, since their noise could contradict it.
const FINE_REACH: f64 = 1.12;
/// The error of a load for each factor of e in the number of replicas.
const REPLICAS_ERROR: f64 = 0.015;
/// The relative error of a predicted latency that remains at any load.
const LATENCY_ERROR: f64 = 0.03;
/// Without objectives, these metrics get a curve.
const USUAL_METRICS: [Metric; 2] = [Metric::Ttft, Metric::Tpot];

/// What one replica of a fleet delivers under steady traffic.
pub(super) struct SteadyAnswer {
    pub run: LongRun,
    /// The SLO load of each replica. It is `None` without objectives, or if no load can meet them.
    pub slo_load: Option<SloLoad>,
    /// The goal that fails first as the load rises, and the rate at which it does so on the likely engine.
    pub first_to_fail: Option<(Goal, Crossing)>,
    pub curves: Vec<Curve>,
    /// The engines that take the least and the most load.
    pub extremes: [RatedEngine; 2],
}

/// The coarse curve of one engine.
struct EngineCurve {
    rated: RatedEngine,
    points: Vec<CurvePoint>,
}

impl Goal {
    fn crossing(&self, curve: &[CurvePoint]) -> Crossing {
        crossing(curve, self.class, self.objective, self.slowdown.value)
    }

    fn is_missed_at(&self, point: &CurvePoint) -> bool {
        point.classes[self.class].miss_share(self.objective, self.slowdown.value)
            > self.objective.allowed().fraction()
    }
}

impl Simulator<'_> {
    /// The capacity of one replica.
    pub fn capacity(&self) -> CapacityReport {
        let measured = self.predictor.run.answer.capacity;
        if self.has_measured_traffic() {
            return measured;
        }
        let rps = self.likely.capacity * self.capacity_correction;
        let each = || self.alternatives.iter().map(|other| other.capacity * self.capacity_correction);
        let margin = |bound: Option<f64>| {
            Some((bound? / measured.rps).ln().hypot(self.speed_error).hypot(self.load_error).exp())
        };
        let low = margin(measured.low).map(|margin| each().fold(rps, f64::min) / margin);
        CapacityReport {
            rps,
            low: if self.is_open_below() { Some(0.0) } else { low },
            high: margin(measured.high).map(|margin| each().fold(rps, f64::max) * margin),
            output_tps: Some(rps * self.profile.output.mean),
            throughput: Throughput::default(),
            saturated: measured.saturated,
        }
    }

    /// What each of so many `servers` delivers. The number must be one that [`LongRun::simulated`] gives.
    pub async fn steady(&self, servers: u32, pause: &impl AsyncFn()) -> SteadyAnswer {
        let fleet = (servers, self.question.balancer);
        let run = LongRun::new(&self.requests, self.classes(), self.question.plan.kind.arrival(), fleet);
        let mut engines = Vec::new();
        for &rated in [&self.likely].into_iter().chain(&self.alternatives) {
            let mut points = Vec::new();
            for share in CURVE_SHARES {
                pause().await;
                points.push(run.at(&rated.engine, self.coarse_requests(&run), rated.capacity * share));
            }
            engines.push(EngineCurve { rated, points });
        }
        let as_measured =
            (servers == 1 && self.has_measured_traffic()).then(|| self.measured_slo_load()).flatten();
        let curve = match as_measured {
            Some(_) => engines[0].points.clone(),
            None => self.refined(&run, &engines[0].points, pause).await,
        };
        let load_error = self.load_error.hypot(f64::from(servers).ln() * REPLICAS_ERROR);
        let loads = self.goals.iter().map(|goal| self.load_of(goal, &curve, &engines, load_error));
        let slo_load = as_measured.or_else(|| SloLoad::of(By::Rate, LoadBasis::Prediction, loads.collect()));
        let crossings = self.goals.iter().map(|goal| (*goal, goal.crossing(&curve)));
        let merit = |each: &&EngineCurve| self.lowest_rate(&each.points).unwrap_or(each.rated.capacity);
        let by_merit = |a: &&EngineCurve, b: &&EngineCurve| merit(a).total_cmp(&merit(b));
        let extremes = [engines.iter().min_by(by_merit), engines.iter().max_by(by_merit)];
        SteadyAnswer {
            slo_load: slo_load.filter(|slo_load| slo_load.load.high != Some(0.0)),
            first_to_fail: crossings
                .filter(|(_, at)| at.gives_way)
                .min_by(|a, b| a.1.rps.total_cmp(&b.1.rps)),
            curves: self.curves(&curve, &engines, load_error),
            extremes: extremes.map(|each| each.map_or(self.likely, |each| each.rated)),
            run,
        }
    }

    /// The requests for each rate of a coarse curve. Servers that share requests need more of them to settle.
    pub fn coarse_requests(&self, run: &LongRun) -> usize {
        self.sizes.coarse * run.pool().div_ceil(3)
    }

    /// The SLO load that the run itself gives for the question's objectives, which is more exact than a prediction.
    fn measured_slo_load(&self) -> Option<SloLoad> {
        let slo_load = modelled::slo_load(&self.model.loads(&self.question.plan.objectives()).ok()?)?;
        Some(SloLoad { basis: LoadBasis::Prediction, ..slo_load })
    }

    /// The lowest rate of `curve` at which a goal is just met, before its correction.
    fn lowest_rate(&self, curve: &[CurvePoint]) -> Option<f64> {
        self.goals.iter().map(|goal| goal.crossing(curve).rps * goal.slowdown.value).reduce(f64::min)
    }

    /// The `coarse` curve of the likely engine, with longer runs on both sides of its SLO load.
    async fn refined(&self, run: &LongRun, coarse: &[CurvePoint], pause: &impl AsyncFn()) -> Vec<CurvePoint> {
        let Some(mut rps) = self.lowest_rate(coarse).filter(|&rps| rps > 0.0) else { return coarse.into() };
        let (top, mut stride) = (self.likely.capacity * TOP_SHARE, FIRST_STRIDE);
        let is_missed_at = |point: &CurvePoint| self.goals.iter().any(|goal| goal.is_missed_at(point));
        let (mut fine, mut met, mut missed) = (Vec::new(), None, None);
        for _ in 0..MAX_FINE_RATES {
            pause().await;
            let point = run.at(&self.likely.engine, self.sizes.fine, rps);
            *(if is_missed_at(&point) { &mut missed } else { &mut met }) = Some(rps);
            fine.push(point);
            rps = match (met, missed) {
                (Some(met), Some(missed)) if missed <= met * FINE_ENOUGH => break,
                (Some(met), Some(missed)) => f64::sqrt(met * missed),
                (Some(met), None) if met * FINE_ENOUGH.sqrt() >= top => break,
                (Some(met), None) => (met * stride).min(top),
                (None, _) => rps / stride,
            };
            stride *= stride;
        }
        let rates = || fine.iter().map(|point| point.rps);
        let near = rates().fold(f64::MAX, f64::min) / FINE_REACH..rates().fold(0.0, f64::max) * FINE_REACH;
        let is_contradicted = |point: &CurvePoint| Some(point.rps) < met && is_missed_at(point);
        // The highest point stays unless a fine one is about as high, so that the curve still reaches the capacity.
        let is_needed =
            |point: &CurvePoint| point.rps >= top && rates().all(|rps| rps * FINE_ENOUGH.sqrt() < top);
        let kept = coarse
            .iter()
            .filter(|point| is_needed(point) || !(near.contains(&point.rps) || is_contradicted(point)));
        let mut curve: Vec<CurvePoint> = kept.chain(&fine).cloned().collect();
        curve.sort_by(|a, b| a.rps.total_cmp(&b.rps));
        curve
    }

    /// The load of one goal. Its interval covers the load on each of the `engines`, and the errors around those.
    fn load_of(
        &self,
        goal: &Goal,
        curve: &[CurvePoint],
        engines: &[EngineCurve],
        load_error: f64,
    ) -> ObjectiveLoad {
        let (likely, capacity) = (goal.crossing(curve), self.capacity());
        let slow = crossing(curve, goal.class, goal.beside_pauses, goal.slowdown.high).rps;
        let fast = crossing(curve, goal.class, goal.objective, goal.slowdown.low).rps;
        // The coarse curves have the same requests, so the ratios between them are more exact than they are.
        let coarse: Vec<f64> = engines.iter().map(|each| goal.crossing(&each.points).rps).collect();
        let (least, most) =
            (coarse.iter().copied().fold(f64::MAX, f64::min), coarse.iter().copied().fold(0.0, f64::max));
        let error = load_error.hypot(likely.error);
        let (low, high) = if likely.rps > 0.0 && coarse[0] > 0.0 {
            let margin = |bound: f64, error: f64| (bound / likely.rps).ln().hypot(error).exp();
            let on_engine = |rps: f64| likely.rps * rps / coarse[0];
            (
                on_engine(least) / margin(slow, error.hypot(goal.unsteadiness)),
                on_engine(most) * margin(fast, error),
            )
        } else {
            (0.0, fast.max(most) * error.exp())
        };
        let load = Estimate {
            value: likely.rps.min(capacity.rps),
            low: low.min(capacity.low.unwrap_or(low)),
            high: likely.gives_way.then_some(high).into_iter().chain(capacity.high).reduce(f64::min),
        };
        let class = self.question.plan.classes[goal.class].name.clone();
        ObjectiveLoad { class, objective: goal.objective, load, gives_way: likely.gives_way }
    }

    /// The curve of each objective on a latency, or the usual curves if there is none.
    fn curves(&self, curve: &[CurvePoint], engines: &[EngineCurve], load_error: f64) -> Vec<Curve> {
        let of_goals = self.goals.iter().filter_map(|goal| match goal.objective {
            Objective::Latency { metric, percentile, .. } => {
                Some((goal.class, metric, percentile, goal.slowdown.value))
            }
            Objective::Errors(_) | Objective::Correct(_) => None,
        });
        let mut subjects: Vec<_> = of_goals.collect();
        if subjects.is_empty() {
            let usual = |class: usize| USUAL_METRICS.map(|metric| (class, metric, DEFAULT_PERCENTILE, 1.0));
            subjects.extend((0..self.classes()).flat_map(usual));
        }
        let (rate_margin, latency_margin) =
            (load_error.hypot(self.speed_error).exp(), LATENCY_ERROR.hypot(self.speed_error).exp());
        let curves = subjects.into_iter().map(|(class, metric, percentile, slowdown)| {
            let line = |points: &[CurvePoint]| -> Vec<(f64, f64)> {
                let latency = |point: &CurvePoint| {
                    point.classes[class].exceeded_by(metric, percentile.rest().fraction())
                };
                points
                    .iter()
                    .filter_map(|point| Some((point.rps / slowdown, latency(point)? * slowdown)))
                    .collect()
            };
            let others = engines[1..].iter().map(|each| line(&each.points)).filter(|line| !line.is_empty());
            let lines: Vec<Vec<(f64, f64)>> = [line(curve)].into_iter().chain(others).collect();
            let at = |rps: f64| lines.iter().map(move |line| latency_on(line, rps));
            let point = |&(rps, ms): &(f64, f64)| PredictedLatency {
                rps,
                ms,
                low_ms: at(rps / rate_margin).fold(ms / latency_margin, f64::min),
                high_ms: at(rps * rate_margin).fold(ms * latency_margin, f64::max),
            };
            let class = self.question.plan.classes[class].name.clone();
            Curve {
                class,
                metric,
                percentile: percentile.as_percent(),
                points: lines[0].iter().map(point).collect(),
            }
        });
        curves.filter(|curve| !curve.points.is_empty()).collect()
    }
}
