//! The true capacity and SLO load of a simulated server. They are computed from the engine alone, with none of the
//! schedules, verdicts or fits that they serve to check.

use std::time::Duration;

use loadline_shared::base::units::Time;
use loadline_shared::load::workload::Turn;
use loadline_shared::plan::metric::Metric;
use loadline_shared::plan::slo::{Objective, Slo};
use rand::{Rng, SeedableRng};
use rand_distr::Gamma;
use rand_pcg::Pcg64Mcg;

use super::cases::Case;
use crate::engine::{Balancer, Engine, Model, Speed, Token};

/// A long run produces about this many tokens, in at most `MAX_REQUESTS` requests. Most tokens of steady slots are skipped.
const LONG_RUN_TOKENS: f64 = 32e6;
const MAX_REQUESTS: f64 = 2e6;
/// The requests in a long run of a GPU server, which skips most tokens.
const GPU_REQUESTS: usize = 1_000_000;
/// The capacity of a GPU server comes from this many requests, with `CAPACITY_QUEUE` waiting at the start of each second.
const CAPACITY_REQUESTS: usize = 100_000;
const CAPACITY_QUEUE: usize = 500;
/// The first `requests / WARMUP_DIVISOR` requests of a run are a warm-up, and are not judged.
const WARMUP_DIVISOR: usize = 50;
/// The number of short runs that bracket the SLO load.
const BISECTIONS: usize = 7;
/// A short run has the requests of a long run divided by this.
const SHORT_RUN_DIVISOR: usize = 16;

/// How requests arrive, and the copies of a server that share them.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Deployment {
    /// The shape of the gamma distribution of the gaps between requests. 1 gives Poisson arrivals.
    pub shape: f64,
    /// The number of copies of the server.
    pub copies: usize,
    /// How requests are spread over the copies.
    pub balancer: Balancer,
}

impl Deployment {
    /// One server under Poisson arrivals.
    pub const SINGLE: Self = Self { shape: 1.0, copies: 1, balancer: Balancer::RoundRobin };

    /// The index of the engine that gets the `request` with this number.
    fn route(self, engines: &[Engine], request: usize) -> usize {
        let load = |&nth: &usize| match self.balancer {
            Balancer::RoundRobin => 0,
            Balancer::LeastLoaded => engines[nth].waiting() + engines[nth].running(),
        };
        (request..request + self.copies).map(|turn| turn % self.copies).min_by_key(load).unwrap_or(0)
    }
}

/// Draws the lengths of a random request.
fn draw(case: &Case, rng: &mut Pcg64Mcg) -> Turn {
    let asked =
        Turn { input_tokens: case.input.at(rng.random()), output_tokens: case.output.at(rng.random()) };
    case.server.answer(asked, rng)
}

/// The highest rate that the server can sustain, in requests a second.
pub fn capacity(case: &Case) -> f64 {
    const DRAWS: u32 = 1_000_000;
    let Model { slots, speed, per_prompt_token, quirks, .. } = case.server.model;
    let (input, mut rng) = (case.input.mean(), Pcg64Mcg::seed_from_u64(0));
    let output = match case.server.natural_length {
        None => case.output.mean(),
        Some(_) => {
            (0..DRAWS).map(|_| f64::from(draw(case, &mut rng).output_tokens)).sum::<f64>() / f64::from(DRAWS)
        }
    };
    let (slots, seconds) =
        (slots.map_or(f64::INFINITY, |slots| slots as f64), |time: Duration| time.as_secs_f64());
    let prompt = input * seconds(per_prompt_token);
    let engine = match speed {
        Speed::Independent { ttft, itl } => slots / (seconds(ttft) + prompt + (output - 1.0) * seconds(itl)),
        Speed::Batched { itl, per_sequence, prefill } => {
            1.0 / (output * (seconds(itl) / slots + seconds(per_sequence)) + seconds(prefill) + prompt)
        }
        Speed::Gpu(_) => return simulated_capacity(case),
    };
    quirks.bucket.map_or(engine, |bucket| engine.min(bucket.tokens_per_second / (input + output)))
}

/// The rate at which a GPU server completes requests while its queue is never empty.
fn simulated_capacity(case: &Case) -> f64 {
    let model = Model { max_queue: None, ..case.server.model };
    let (mut engine, mut rng) = (Engine::without_middle_tokens(model), Pcg64Mcg::seed_from_u64(2));
    let (mut now, mut emitted, mut ends) = (Time::ZERO, Vec::new(), Vec::new());
    let mut requests = 0..;
    while ends.len() < CAPACITY_REQUESTS {
        for request in requests.by_ref().take(CAPACITY_QUEUE.saturating_sub(engine.waiting())) {
            let _ = engine.submit(now, request, draw(case, &mut rng));
        }
        now += Duration::from_secs(1);
        engine.advance(now, &mut emitted);
        ends.extend(emitted.drain(..).filter(|token| token.last).map(|token| token.at));
    }
    let judged = &ends[ends.len() / WARMUP_DIVISOR..];
    (judged.len() - 1) as f64 / (judged[judged.len() - 1] - judged[0]).as_secs_f64()
}

/// The rate at which a long run of Poisson arrivals just meets `slo`, which may limit TTFT, TPOT, E2EL and errors.
pub fn slo_load(case: &Case, slo: &Slo) -> f64 {
    slo_load_in(case, slo, Deployment::SINGLE, 1)
}

/// Like [`slo_load`], for all the copies of a `deployment` together. It is zero if no rate that is tried meets `slo`.
/// The requests of each run are divided by `divisor`, which saves time at the cost of precision.
pub fn slo_load_in(case: &Case, slo: &Slo, deployment: Deployment, divisor: usize) -> f64 {
    let capacity = capacity(case) * deployment.copies as f64;
    let tokens = case.server.natural_length.map_or(case.output.mean(), |(median, _)| median);
    let requests = match case.server.model.speed {
        Speed::Gpu(_) => GPU_REQUESTS,
        Speed::Independent { .. } if case.server.model.quirks.is_steady() => MAX_REQUESTS as usize,
        _ => (LONG_RUN_TOKENS / tokens).min(MAX_REQUESTS) as usize,
    } / divisor;
    // Bisect with short runs. Then interpolate ln(missed / allowed) between two long runs around the result.
    let (mut low, mut high) = (0.0, capacity);
    for _ in 0..BISECTIONS {
        let rate = f64::midpoint(low, high);
        if excess(case, slo, deployment, rate, requests / SHORT_RUN_DIVISOR) > 0.0 {
            high = rate;
        } else {
            low = rate;
        }
    }
    if low == 0.0 {
        return 0.0;
    }
    let rates = [low * 0.99, (high * 1.01).min(capacity)];
    let [below, above] = rates.map(|rate| excess(case, slo, deployment, rate, requests));
    if above <= 0.0 && rates[1] == capacity {
        return capacity;
    }
    (rates[0] + (rates[1] - rates[0]) * below / (below - above)).min(capacity)
}

/// The largest ln(share that missed / share that may miss) among the objectives, when requests arrive at `rate`. A
/// refused request misses every objective.
fn excess(case: &Case, slo: &Slo, deployment: Deployment, rate: f64, requests: usize) -> f64 {
    let mut engines: Vec<Engine> =
        (0..deployment.copies).map(|_| Engine::without_middle_tokens(case.server.model)).collect();
    let mut rng = Pcg64Mcg::seed_from_u64(1);
    let gaps = Gamma::new(deployment.shape, 1.0 / deployment.shape).expect("a shape is above zero");
    // For each request: its arrival, the time of its first token, and its output length.
    let mut sent: Vec<(Time, Option<Time>, u32)> = Vec::with_capacity(requests);
    let (mut now, mut emitted) = (case.server.model.quirks.cold * 2, Vec::new());
    let (mut judged, mut missed) = (0, vec![0; slo.objectives().len()]);
    let mut judge = |request: usize, misses: &dyn Fn(Objective) -> bool| {
        if request >= requests / WARMUP_DIVISOR {
            judged += 1;
            for (missed, &objective) in missed.iter_mut().zip(slo.objectives()) {
                *missed += u32::from(misses(objective));
            }
        }
    };
    // The cold start is over before the load begins.
    let _ = engines[0].submit(Time::ZERO, 0, Turn { input_tokens: 1, output_tokens: 1 });
    sent.push((Time::ZERO, None, 1));
    for request in 1..requests {
        now += Duration::from_secs_f64(rng.sample(gaps) / rate);
        engines.iter_mut().for_each(|engine| engine.advance(now, &mut emitted));
        for Token { request, at, last, .. } in emitted.drain(..) {
            let (arrived, first, tokens) = &mut sent[request as usize];
            let first = *first.get_or_insert(at);
            let value = |metric: Metric| match metric {
                Metric::Ttft | Metric::Answer => first - *arrived,
                Metric::Tpot => (at - first) / (*tokens - 1).max(1),
                Metric::E2el => at - *arrived,
                _ => unimplemented!("no case has an objective on {metric}"),
            };
            if last {
                judge(
                    request as usize,
                    &|objective| matches!(objective, Objective::Latency { metric, limit, .. } if value(metric) > limit),
                );
            }
        }
        let turn = draw(case, &mut rng);
        sent.push((now, None, turn.output_tokens));
        let chosen = deployment.route(&engines, request);
        if engines[chosen].submit(now, request as u64, turn).is_err() {
            judge(request, &|_| true);
        }
    }
    let shares = missed.into_iter().map(|missed| (f64::from(missed) / f64::from(judged)).max(1e-6));
    let each =
        shares.zip(slo.objectives()).map(|(share, objective)| (share / objective.allowed().fraction()).ln());
    each.fold(f64::NEG_INFINITY, f64::max)
}
