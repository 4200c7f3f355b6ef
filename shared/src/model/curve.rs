//! Simulates long runs on a model, and reads from them the rate at which an objective is just met.

use super::replay::{Refusals, replay, replay_pool};
use super::request::{Latency, METRICS, Request};
use crate::base::stats::ratio;
use crate::base::units::to_ms;
use crate::log::model::{ClassLatencies, CurvePoint, EngineModel, MISS_SHARES, Routing};
use crate::plan::metric::Metric;
use crate::plan::slo::Objective;

/// The smallest share of misses that a curve has enough requests for.
const MIN_ALLOWED: f64 = 0.001;
/// The first 1 / `WARMUP_DIVISOR` of a long run's requests are not counted, since they meet an empty server.
const WARMUP_DIVISOR: usize = 20;
/// Misses come in clusters, so this many of them are taken to be as informative as one independent miss.
const CLUMPING: f64 = 5.0;
/// Near capacity, misses come from a few busy spells. A load then has an error of this divided by √requests.
const BUSY_SPELL_ERROR: f64 = 5.0;
/// Interpolating between two rates may be off by this share of the distance between them.
const INTERPOLATION_ERROR: f64 = 0.1;
/// A share of misses counts as at least this part of the allowed share, so that its logarithm is finite.
const SHARE_FLOOR: f64 = 0.02;
/// Between two rates whose shares of misses differ by more than this logarithm, the share is a poor guide.
const STEEP_RISE: f64 = 2.0;

/// Whether a curve can give the load of `objective`.
pub(crate) fn supports(objective: Objective) -> bool {
    objective.allowed().fraction() >= MIN_ALLOWED
        && objective.metric().is_none_or(Metric::is_per_request)
        && !objective.is_on_correctness()
}

/// The metric of a curve that stands for `metric`. Without reasoning, the answer begins with the first token.
pub(crate) fn modelled(metric: Metric) -> Metric {
    if metric == Metric::Answer { Metric::Ttft } else { metric }
}

/// The requests a second that `engine` completes if `requests` are all there from the start.
pub(crate) fn capacity(engine: &EngineModel, requests: &[Request]) -> f64 {
    let in_turn = EngineModel { routing: Routing::RoundRobin, ..*engine };
    let mut ends: Vec<f32> =
        replay(&in_turn, requests, 0.0, Refusals::AsMeasured).iter().map(|each| each.e2el).collect();
    ends.sort_unstable_by(f32::total_cmp);
    // The first requests meet an empty server, and the last ones an emptying one.
    let (from, until) = (ends.len() * 3 / 20, ends.len() * 17 / 20);
    (until - from) as f64 * 1e3 / f64::from(ends[until] - ends[from])
}

/// Simulates `requests` at `rps`, whatever their own rate is.
pub(super) fn simulate(engine: &EngineModel, requests: &[Request], classes: usize, rps: f64) -> CurvePoint {
    simulate_pool(engine, 1, requests, classes, rps)
}

/// Like [`simulate`], on so many `servers` behind a least-loaded balancer. `rps` is the rate for each server.
pub(super) fn simulate_pool(
    engine: &EngineModel,
    servers: usize,
    requests: &[Request],
    classes: usize,
    rps: f64,
) -> CurvePoint {
    let length_ms = requests.last().map_or(0.0, |last| last.at_ms);
    let stretch = ratio(requests.len() as f64 * 1e3 / (rps * servers as f64), length_ms).unwrap_or(1.0);
    let latencies = replay_pool(engine, servers, requests, stretch, Refusals::ByModel);
    let counted = requests.iter().zip(latencies).skip(requests.len() / WARMUP_DIVISOR);
    CurvePoint { rps, classes: by_class(counted, classes) }
}

/// The distributions of the latencies of each of so many `classes`.
pub(crate) fn by_class<'a>(
    requests: impl Iterator<Item = (&'a Request, Latency)>,
    classes: usize,
) -> Vec<ClassLatencies> {
    let mut latencies = vec![Vec::new(); classes];
    requests.for_each(|(request, latency)| latencies[usize::from(request.class)].push(latency));
    latencies.into_iter().map(class_latencies).collect()
}

fn class_latencies(mut latencies: Vec<Latency>) -> ClassLatencies {
    let requests = latencies.len();
    latencies.retain(|latency| !latency.is_refused());
    let quantiles = |metric: Metric| {
        // Latencies are never negative, so their bits sort as they do.
        let mut bits: Vec<u32> =
            latencies.iter().map(|latency| (latency.get(metric) as f32).to_bits()).collect();
        // A reply of one token has no time between tokens, and is not judged on that.
        bits.retain(|&bits| bits > 0);
        if bits.is_empty() {
            return [0.0; MISS_SHARES.len()];
        }
        // The ranks rise, so each selection only has to look above the one before.
        let mut below = 0;
        MISS_SHARES.map(|share| {
            let rank = ((1.0 - share) * (bits.len() - 1) as f64).round() as usize;
            let value = *bits[below..].select_nth_unstable(rank - below).1;
            below = rank;
            f32::from_bits(value)
        })
    };
    let metrics = METRICS.into_iter().filter(|_| !latencies.is_empty());
    ClassLatencies {
        requests: requests as u32,
        refused: ratio((requests - latencies.len()) as f64, requests as f64).unwrap_or(0.0),
        ms: metrics.map(|metric| (metric, quantiles(metric))).collect(),
    }
}

impl ClassLatencies {
    /// The share of requests that miss `objective`, if every latency is `slowdown` times as long.
    pub(crate) fn miss_share(&self, objective: Objective, slowdown: f64) -> f64 {
        let Objective::Latency { metric, limit, .. } = objective else { return self.refused };
        let Some(ms) = self.ms.get(&modelled(metric)) else { return self.refused };
        let limit_ms = to_ms(limit) / slowdown;
        let over_limit = match ms.partition_point(|&ms| f64::from(ms) <= limit_ms) {
            0 => 1.0,
            above if above == ms.len() => 0.0,
            above => {
                let (low_ms, high_ms) = (f64::from(ms[above - 1]), f64::from(ms[above]));
                let along = (limit_ms - low_ms) / (high_ms - low_ms);
                MISS_SHARES[above - 1] * (MISS_SHARES[above] / MISS_SHARES[above - 1]).powf(along)
            }
        };
        self.refused + (1.0 - self.refused) * over_limit
    }

    /// The latency that `share` of the served requests exceed.
    pub(crate) fn exceeded_by(&self, metric: Metric, share: f64) -> Option<f64> {
        let ms = self.ms.get(&modelled(metric))?;
        let above = MISS_SHARES.partition_point(|&other| other > share).clamp(1, ms.len() - 1);
        let along =
            (share / MISS_SHARES[above - 1]).ln() / (MISS_SHARES[above] / MISS_SHARES[above - 1]).ln();
        Some(f64::from(ms[above - 1]) + f64::from(ms[above] - ms[above - 1]) * along.clamp(0.0, 1.0))
    }
}

/// The rate at which a curve's share of misses reaches the allowed share.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Crossing {
    /// The rate. It is zero if even the curve's lowest rate misses, and the curve's highest if none does.
    pub rps: f64,
    /// Whether any rate of the curve misses the objective.
    pub gives_way: bool,
    /// The relative error of `rps` that comes from simulating only so many requests and rates, at 95%.
    pub error: f64,
}

/// How far from `below` to `above` the objective's percentile reaches its limit. Returns `None` if requests are refused.
fn along_by_latency(
    below: &ClassLatencies,
    above: &ClassLatencies,
    objective: Objective,
    slowdown: f64,
) -> Option<f64> {
    let Objective::Latency { metric, limit, .. } = objective else { return None };
    let [low, high] = [below, above].map(|class| class.exceeded_by(metric, objective.allowed().fraction()));
    let along = (to_ms(limit) / slowdown / low?).ln() / (high? / low?).ln();
    (above.refused == 0.0 && (0.0..=1.0).contains(&along)).then_some(along)
}

/// Where one class just meets `objective`, on a server that takes `slowdown` times as long as the model of `curve`.
pub(crate) fn crossing(curve: &[CurvePoint], class: usize, objective: Objective, slowdown: f64) -> Crossing {
    let allowed = objective.allowed().fraction();
    let excess = |point: &CurvePoint| {
        let share = point.classes[class].miss_share(objective, slowdown);
        ((share / allowed + SHARE_FLOOR) / (1.0 + SHARE_FLOOR)).ln()
    };
    let (below, above) = match curve.iter().position(|point| excess(point) > 0.0) {
        Some(0) => return Crossing { rps: 0.0, gives_way: true, error: 0.0 },
        Some(first_miss) => (&curve[first_miss - 1], &curve[first_miss]),
        None => {
            let highest = curve.last().map_or(0.0, |point| point.rps);
            return Crossing { rps: highest / slowdown, gives_way: false, error: 0.0 };
        }
    };
    let (distance, rise) = ((above.rps / below.rps).ln(), excess(above) - excess(below));
    let requests = f64::from(below.classes[class].requests.min(above.classes[class].requests).max(1));
    let by_count = 2.0 * (CLUMPING / (requests * allowed)).sqrt() * distance / rise;
    let by_chance = by_count.max(BUSY_SPELL_ERROR / requests.sqrt());
    let by_share = -excess(below) / rise;
    // Where the share of misses leaps from nearly none to many, the latency itself changes more evenly.
    let by_latency = along_by_latency(&below.classes[class], &above.classes[class], objective, slowdown);
    let along = by_latency
        .filter(|_| rise > STEEP_RISE)
        .map_or(by_share, |by_latency| by_latency.midpoint(by_share).min(by_latency));
    Crossing {
        // A server that is slower by some factor behaves as the model does at a rate that is higher by that factor.
        rps: below.rps * (along * distance).exp() / slowdown,
        gives_way: true,
        error: by_chance.min(distance * 4.0).hypot(distance * INTERPOLATION_ERROR),
    }
}

#[cfg(test)]
mod tests {
    use rand::Rng;
    use rand_distr::Exp1;

    use super::*;
    use crate::base::draw::{Key, Purpose};
    use crate::log::model::Scheduling;
    use crate::model::replay::tests::{engine, request};

    /// One slot that takes 10 ms for the prompt and 90 ms for the rest of a reply, with Poisson arrivals.
    fn one_slot() -> (EngineModel, Vec<Request>) {
        let mut rng = Key::new(1).rng(Purpose::Arrival, 0);
        let times =
            (0..60_000).scan(0.0, |at, _| Some(std::mem::replace(at, *at + rng.sample::<f64, _>(Exp1))));
        (
            EngineModel { max_sequences: Some(1), ..engine(Scheduling::Slots) },
            times.map(|at| request(at, 100, 10)).collect(),
        )
    }

    #[test]
    fn the_capacity_of_one_slot_is_one_over_its_service_time() {
        let (engine, requests) = one_slot();
        assert!((capacity(&engine, &requests[..1000]) - 10.0).abs() < 1e-3);
    }

    #[test]
    fn the_crossing_agrees_with_queueing_theory_at_any_speed() {
        let (engine, requests) = one_slot();
        let curve = [1.0, 2.0, 3.0, 4.0, 5.0].map(|rps| simulate(&engine, &requests, 1, rps));
        for slowdown in [1.0, 1.2] {
            let rps = crossing(&curve, 0, "ttft.p80=60ms".parse().unwrap(), slowdown).rps;
            // Erlang's formula for one server and a fixed service time S: P(wait ≤ t) = (1 − ρ) e^(λ t) for t < S.
            let within = (1.0 - rps * 0.1 * slowdown) * (rps * (0.06 - 0.01 * slowdown)).exp();
            assert!((within - 0.8).abs() < 0.01, "{within} at {rps}");
        }
    }

    #[test]
    fn an_objective_that_always_or_never_holds_has_no_crossing_within_the_curve() {
        let (engine, requests) = one_slot();
        let curve = [1.0, 5.0].map(|rps| simulate(&engine, &requests[..1000], 1, rps));
        let [always, never] =
            ["tpot=11ms", "tpot=9ms"].map(|limit| crossing(&curve, 0, limit.parse().unwrap(), 1.0));
        assert_eq!(
            [(always.rps, always.gives_way), (never.rps, never.gives_way)],
            [(5.0, false), (0.0, true)]
        );
    }
}
