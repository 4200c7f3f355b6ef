//! A modelled server's true answers. They use the engine alone, and none of the schedules,
//! verdicts or fits that they are to check.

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

/// A long run makes about this many tokens, in at most this many requests.
const TOKENS: f64 = 32e6;
const MOST_REQUESTS: f64 = 2e6;
/// The share of a long run that warms the server up.
const WARMUP: usize = 50;

fn draw(case: &Case, rng: &mut Pcg64Mcg) -> Turn {
    let asked =
        Turn { input_tokens: case.input.at(rng.random()), output_tokens: case.output.at(rng.random()) };
    case.server.answer(asked, rng)
}

/// The most requests a second that it can keep up, by arithmetic.
pub fn capacity(case: &Case) -> f64 {
    const DRAWS: u32 = 1_000_000;
    let Model { slots, speed, per_prompt_token, quirks, .. } = case.server.model;
    let (input, mut rng) = (case.input.mean(), Pcg64Mcg::seed_from_u64(0));
    let output = match case.server.own_length {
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
    quirks.bucket.map_or(engine, |bucket| engine.min(bucket.tokens_a_second / (input + output)))
}

/// The rate at which a long run of Poisson arrivals just meets `objective`, which is one of latency.
pub fn slo_load(case: &Case, objective: Objective) -> f64 {
    let (mut low, mut high) = (0.0, capacity(case));
    let tokens = case.server.own_length.map_or(case.output.mean(), |(median, _)| median);
    let requests = (TOKENS / tokens).min(MOST_REQUESTS) as usize;
    let allowed = objective.allowed().fraction();
    // Shorter runs find the neighbourhood, and two long ones beside it give the slope.
    for _ in 0..7 {
        let rate = f64::midpoint(low, high);
        *if missed_share(case, objective, rate, requests / 16) > allowed { &mut high } else { &mut low } =
            rate;
    }
    let rates = [low * 0.99, (high * 1.01).min(capacity(case))];
    let [below, above] =
        rates.map(|rate| (missed_share(case, objective, rate, requests).max(1e-6) / allowed).ln());
    if above <= 0.0 && rates[1] == capacity(case) {
        return rates[1];
    }
    (rates[0] + (rates[1] - rates[0]) * below / (below - above)).min(capacity(case))
}

fn missed_share(case: &Case, objective: Objective, rate: f64, requests: usize) -> f64 {
    let Objective::Latency { metric, limit, .. } = objective else { panic!("{objective} is not of latency") };
    let (mut engine, mut rng) = (Engine::new(case.server.model), Pcg64Mcg::seed_from_u64(1));
    // For each request: when it came, its first token, and its length.
    let mut sent: Vec<(Time, Option<Time>, u32)> = Vec::with_capacity(requests);
    let (mut now, mut made) = (case.server.model.quirks.cold * 2, Vec::new());
    let (mut judged, mut missed) = (0, 0);
    let mut judge = |request: usize, is_miss: bool| {
        if request >= requests / WARMUP {
            (judged, missed) = (judged + 1, missed + u32::from(is_miss));
        }
    };
    // The cold start is over before the load begins.
    let _ = engine.submit(Time::ZERO, 0, Turn { input_tokens: 1, output_tokens: 1 });
    sent.push((Time::ZERO, None, 1));
    for request in 1..requests {
        now += Duration::from_secs_f64(rng.sample::<f64, _>(Exp1) / rate);
        engine.advance(now, &mut made);
        for Token { request, at, last, .. } in made.drain(..) {
            let (came, first, tokens) = &mut sent[request as usize];
            let first = *first.get_or_insert(at);
            if last {
                let value = match metric {
                    Metric::Ttft | Metric::Answer => first - *came,
                    Metric::Tpot => (at - first) / (*tokens - 1).max(1),
                    Metric::E2el => at - *came,
                    Metric::Itl | Metric::Stall => unimplemented!("no case has an objective on gaps"),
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
