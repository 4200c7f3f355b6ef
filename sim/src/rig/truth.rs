//! The true capacity and SLO load of a simulated server. They are computed from the engine alone, with none of the
//! schedules, verdicts or fits that they serve to check.

use std::time::Duration;

use loadline_shared::base::units::Time;
use loadline_shared::load::workload::Turn;
use loadline_shared::plan::metric::Metric;
use loadline_shared::plan::slo::Objective;
use rand::{Rng, SeedableRng};
use rand_distr::Exp1;
use rand_pcg::Pcg64Mcg;

use super::cases::Case;
use crate::engine::{Engine, Model, Speed, Token};

/// A long run produces about this many tokens, in at most `MAX_REQUESTS` requests.
const LONG_RUN_TOKENS: f64 = 32e6;
const MAX_REQUESTS: f64 = 2e6;
/// The first `requests / WARMUP_DIVISOR` requests of a run are a warm-up, and are not judged.
const WARMUP_DIVISOR: usize = 50;
/// The number of short runs that bracket the SLO load.
const BISECTIONS: usize = 7;
/// A short run has the requests of a long run divided by this.
const SHORT_RUN_DIVISOR: usize = 16;

/// Draws the lengths of a random request.
fn draw(case: &Case, rng: &mut Pcg64Mcg) -> Turn {
    let asked =
        Turn { input_tokens: case.input.at(rng.random()), output_tokens: case.output.at(rng.random()) };
    case.server.answer(asked, rng)
}

/// The highest rate that the server can sustain, in requests a second, by formula.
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
    };
    quirks.bucket.map_or(engine, |bucket| engine.min(bucket.tokens_per_second / (input + output)))
}

/// The rate at which a long run of Poisson arrivals just meets `objective`, which must limit TTFT, TPOT or E2EL.
pub fn slo_load(case: &Case, objective: Objective) -> f64 {
    let (mut low, mut high) = (0.0, capacity(case));
    let tokens = case.server.natural_length.map_or(case.output.mean(), |(median, _)| median);
    let requests = (LONG_RUN_TOKENS / tokens).min(MAX_REQUESTS) as usize;
    let allowed = objective.allowed().fraction();
    // Bisect with short runs. Then interpolate ln(missed / allowed) between two long runs around the result.
    for _ in 0..BISECTIONS {
        let rate = f64::midpoint(low, high);
        if missed_share(case, objective, rate, requests / SHORT_RUN_DIVISOR) > allowed {
            high = rate;
        } else {
            low = rate;
        }
    }
    let rates = [low * 0.99, (high * 1.01).min(capacity(case))];
    let [below, above] =
        rates.map(|rate| (missed_share(case, objective, rate, requests).max(1e-6) / allowed).ln());
    if above <= 0.0 && rates[1] == capacity(case) {
        return rates[1];
    }
    (rates[0] + (rates[1] - rates[0]) * below / (below - above)).min(capacity(case))
}

/// The share of requests that miss `objective` or are refused, under Poisson arrivals at `rate`.
fn missed_share(case: &Case, objective: Objective, rate: f64, requests: usize) -> f64 {
    let Objective::Latency { metric, limit, .. } = objective else { panic!("{objective} is not of latency") };
    let (mut engine, mut rng) = (Engine::new(case.server.model), Pcg64Mcg::seed_from_u64(1));
    // For each request: its arrival, the time of its first token, and its output length.
    let mut sent: Vec<(Time, Option<Time>, u32)> = Vec::with_capacity(requests);
    let (mut now, mut emitted) = (case.server.model.quirks.cold * 2, Vec::new());
    let (mut judged, mut missed) = (0, 0);
    let mut judge = |request: usize, is_miss: bool| {
        if request >= requests / WARMUP_DIVISOR {
            (judged, missed) = (judged + 1, missed + u32::from(is_miss));
        }
    };
    // The cold start is over before the load begins.
    let _ = engine.submit(Time::ZERO, 0, Turn { input_tokens: 1, output_tokens: 1 });
    sent.push((Time::ZERO, None, 1));
    for request in 1..requests {
        now += Duration::from_secs_f64(rng.sample::<f64, _>(Exp1) / rate);
        engine.advance(now, &mut emitted);
        for Token { request, at, last, .. } in emitted.drain(..) {
            let (arrived, first, tokens) = &mut sent[request as usize];
            let first = *first.get_or_insert(at);
            if last {
                let value = match metric {
                    Metric::Ttft | Metric::Answer => first - *arrived,
                    Metric::Tpot => (at - first) / (*tokens - 1).max(1),
                    Metric::E2el => at - *arrived,
                    _ => unimplemented!("no case has an objective on {metric}"),
                };
                judge(request as usize, value > limit);
            }
        }
        let turn = draw(case, &mut rng);
        sent.push((now, None, turn.output_tokens));
        if engine.submit(now, request as u64, turn).is_err() {
            judge(request, true);
        }
    }
    f64::from(missed) / f64::from(judged)
}
