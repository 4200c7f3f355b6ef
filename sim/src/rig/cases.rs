//! The servers of the accuracy table.

use std::time::Duration;

use loadline_shared::plan::Plan;
use loadline_shared::plan::length::Length;
use loadline_shared::plan::slo::Objective;

use super::{Server, batch, ms, plan, slots};
use crate::engine::{Bucket, Model, Quirks};

/// A server and a workload whose true capacity and SLO load can be computed.
#[derive(Debug, Clone, Copy)]
pub struct Case {
    /// The name of the case's row in the table.
    pub name: &'static str,
    /// The simulated server.
    pub server: Server,
    /// The prompt length, in tokens.
    pub input: Length,
    /// The requested reply length, in tokens.
    pub output: Length,
    /// The objective whose SLO load the sweep searches for.
    pub objective: Objective,
    /// A second objective, against which the same steps are judged afterwards.
    pub other: Objective,
}

impl Case {
    /// A plan with the case's lengths, the further TOML `keys`, and `objective` as its SLO.
    pub fn plan(&self, keys: &str, objective: Option<Objective>) -> Plan {
        let slo = objective.map(|objective| format!("slo = '{objective}'")).unwrap_or_default();
        plan(keys, &format!("input_tokens = '{}'; output_tokens = '{}'; {slo}", self.input, self.output))
    }
}

fn case(name: &'static str, server: impl Into<Server>, output: &str, objective: &str, other: &str) -> Case {
    let (output, objective, other) =
        (output.parse().unwrap(), objective.parse().unwrap(), other.parse().unwrap());
    Case { name, server: server.into(), input: Length::Fixed(256), output, objective, other }
}

/// Every case, in the order of the table.
pub fn all() -> Vec<Case> {
    let with = |model: Model, quirks: Quirks| Model { quirks, ..model };
    let jitter = |jitter: f64| Quirks { jitter, ..Quirks::NONE };
    let drift = Quirks { drift: 0.05, ..Quirks::NONE };
    let crowded = Quirks { crowding: 0.5, ..Quirks::NONE };
    let metered = |model: Model, tokens_per_second: f64, seconds: u64| {
        let bucket = Bucket { tokens_per_second, burst: Duration::from_secs(seconds) };
        with(model, Quirks { bucket: Some(bucket), ..Quirks::NONE })
    };
    let unstreamed = |model: Model| Server { streams: false, ..model.into() };
    let natural_lengths = |model: Model| Server { natural_length: Some((24.0, 0.7)), ..model.into() };
    let prompts = |case: Case| Case { input: Length::Uniform { low: 128, high: 896 }, ..case };
    let prefill = |model: Model, each: f64| Model { per_prompt_token: ms(each), ..model };
    let (four, medium) = (slots(4, 50.0, 10.0), batch(64, 16.0, 0.4, 3.0));
    let noisy = with(batch(64, 10.0, 0.2, 5.0), Quirks { cold: ms(5000.0), ..jitter(0.5) });
    vec![
        case("1 slot, 10 s a reply", slots(1, 2500.0, 500.0), "16", "ttft.p90=15s", "ttft.p50=5s"),
        case("4 slots", four, "64", "ttft.p90=300ms", "ttft.p50=100ms"),
        case("4 slots, mixed lengths", four, "8..120", "ttft.p95=500ms", "ttft.p90=100ms"),
        case("16 slots", slots(16, 50.0, 10.0), "16", "ttft.p95=100ms", "ttft.p99=60ms"),
        case(
            "64 slots, sheds",
            Model { max_queue: Some(8), ..slots(64, 80.0, 40.0) },
            "8..24",
            "ttft.p99=200ms",
            "ttft.p90=90ms",
        ),
        case("500 slots", slots(500, 400.0, 200.0), "4", "ttft.p99=450ms", "ttft.p90=410ms"),
        case("Fleet of 1,000 slots", slots(1000, 200.0, 0.0), "1", "ttft.p99=210ms", "ttft.p90=201ms"),
        case("Batch of 256", batch(256, 8.0, 0.08, 3.0), "32..96", "tpot.p95=25ms", "tpot.p99=16ms"),
        case("Batch, jitter, 5 s cold", noisy, "32..96", "tpot.p99=25ms", "tpot.p50=15ms"),
        case(
            "Batch, 20 s cold",
            with(medium, Quirks { cold: ms(20_000.0), ..Quirks::NONE }),
            "8..24",
            "tpot.p90=40ms",
            "ttft.p95=55ms",
        ),
        case("Batch, drift", with(medium, drift), "8..24", "tpot.p95=40ms", "tpot.p50=25ms"),
        case(
            "8 slots, jitter",
            with(slots(8, 100.0, 20.0), jitter(0.5)),
            "8..24",
            "e2el.p99=1s",
            "ttft.p90=200ms",
        ),
        case(
            "8 slots, drift",
            with(slots(8, 100.0, 20.0), drift),
            "8..24",
            "ttft.p95=300ms",
            "ttft.p50=120ms",
        ),
        case(
            "16 slots, own lengths",
            natural_lengths(slots(16, 50.0, 15.0)),
            "256",
            "ttft.p95=200ms",
            "ttft.p99=60ms",
        ),
        case("Batch, own lengths", natural_lengths(medium), "256", "tpot.p95=35ms", "tpot.p50=22ms"),
        case("4 slots, unstreamed", unstreamed(four), "8..120", "e2el.p95=2s", "e2el.p50=800ms"),
        case("Batch, unstreamed", unstreamed(medium), "8..24", "e2el.p95=800ms", "e2el.p50=400ms"),
        prompts(case(
            "8 slots, prefill only",
            prefill(slots(8, 10.0, 0.0), 0.2),
            "1",
            "ttft.p99=300ms",
            "ttft.p90=200ms",
        )),
        prompts(case(
            "Batch, prefill only",
            prefill(batch(32, 20.0, 0.0, 0.0), 0.02),
            "1",
            "ttft.p95=300ms",
            "ttft.p50=80ms",
        )),
        case(
            "Token bucket of 1 s",
            metered(slots(1000, 100.0, 20.0), 3000.0, 1),
            "8..56",
            "ttft.p99=200ms",
            "ttft.p99.9=200ms",
        ),
        case(
            "Token bucket of 60 s",
            metered(batch(256, 16.0, 0.2, 2.0), 15_000.0, 60),
            "8..24",
            "tpot.p95=24ms",
            "ttft.p99=2s",
        ),
        case(
            "32 slots, falls past the knee",
            with(slots(32, 100.0, 25.0), crowded),
            "8..24",
            "ttft.p99=110ms",
            "ttft.p99.9=101ms",
        ),
        case("Batch, falls past the knee", with(medium, crowded), "8..24", "tpot.p95=32ms", "tpot.p50=22ms"),
    ]
}

/// The case called `name`. Panics if there is none.
pub fn named(name: &str) -> Case {
    all().into_iter().find(|case| case.name == name).expect("a case is named in code")
}
