//! The servers of the accuracy table.

use std::time::Duration;

use loadline_shared::plan::Plan;
use loadline_shared::plan::length::Length;
use loadline_shared::plan::slo::{Objectives, Slo};

use super::{Server, batch, gpu, ms, plan, slots};
use crate::engine::{Balancer, Bucket, Gpu, Model, Prefill, Quirks, Stalls};

/// A server and a workload whose true capacity and SLO load can be computed.
#[derive(Debug, Clone)]
pub struct Case {
    /// The name of the case's row in the table.
    pub name: &'static str,
    /// The simulated server.
    pub server: Server,
    /// The prompt length, in tokens.
    pub input: Length,
    /// The requested reply length, in tokens.
    pub output: Length,
    /// The objectives whose SLO load the sweep searches for.
    pub slo: Slo,
    /// Other objectives, by which the same run is judged afterwards.
    pub other: Slo,
}

impl Case {
    /// The other objectives, as a report takes them.
    pub fn other_objectives(&self) -> Objectives {
        self.plan("load.kind = 'sweep'", Some(&self.other)).objectives()
    }

    /// A plan with the case's lengths, the further TOML `keys`, and this `slo`.
    pub fn plan(&self, keys: &str, slo: Option<&Slo>) -> Plan {
        let slo = slo.map(|slo| format!("slo = '{slo}'")).unwrap_or_default();
        plan(keys, &format!("input_tokens = '{}'; output_tokens = '{}'; {slo}", self.input, self.output))
    }
}

fn case(name: &'static str, server: impl Into<Server>, output: &str, slo: &str, other: &str) -> Case {
    let (output, slo, other) = (output.parse().unwrap(), slo.parse().unwrap(), other.parse().unwrap());
    Case { name, server: server.into(), input: Length::Fixed(256), output, slo, other }
}

/// The servers whose capacity follows from a formula, in the order of the table.
pub fn simple() -> Vec<Case> {
    let with = |model: Model, quirks: Quirks| Model { quirks, ..model };
    let jitter = |jitter: f64| Quirks { jitter, ..Quirks::NONE };
    let drift = Quirks { drift: 0.05, ..Quirks::NONE };
    let crowded = Quirks { crowding: 0.5, ..Quirks::NONE };
    let metered = |model: Model, tokens_per_second: f64, seconds: u64| {
        let bucket = Bucket::new(tokens_per_second, Duration::from_secs(seconds));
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

/// The objectives of most GPU cases, and the other ones by which their runs are judged.
const INTERACTIVE: &str = "ttft=450ms,tpot=40ms";
const PATIENT: &str = "ttft=2s,tpot=25ms";

/// A case with long prompts, whose server's times vary by up to 5%.
fn documents(name: &'static str, model: Model, slo: &str, other: &str) -> Case {
    let model = Model { quirks: Quirks { jitter: 0.05, ..model.quirks }, ..model };
    Case { input: Length::Uniform { low: 256, high: 4000 }, ..case(name, model, "64..512", slo, other) }
}

/// Like [`documents`], with shorter prompts, and with lengths that are normally distributed.
fn chat(name: &'static str, model: Model, slo: &str, other: &str) -> Case {
    let case = documents(name, model, slo, other);
    let (input, output) =
        (Length::Normal { mean: 1000, deviation: 500 }, Length::Normal { mean: 250, deviation: 120 });
    Case { input, output, ..case }
}

/// The servers that are built like real ones, and that the fitted model should suit.
pub fn on_gpus() -> Vec<Case> {
    const LARGE: Gpu = Gpu::LARGE;
    let with = |quirks: Quirks| Model { quirks, ..Model::GPU };
    let small = Gpu { weights: ms(14.0), per_thousand_cached: ms(0.3), token_budget: 512, ..LARGE };
    let small = Model { per_prompt_token: ms(0.25), ..gpu(4, small) };
    let four_slots = Model { per_prompt_token: ms(0.04), ..slots(4, 30.0, 12.0) };
    let concave = Gpu {
        per_thousand_cached: ms(0.3),
        faster_reads_at: Some(150_000),
        kv_tokens: Some(130_000),
        ..LARGE
    };
    let stalls = Stalls { every: Duration::from_secs(30), length: ms(300.0) };
    let drift = Quirks { drift: 0.035, drift_time: Duration::from_secs(60), ..Quirks::NONE };
    let two = Gpu { replicas: 2, ..LARGE };
    vec![
        documents("Chunked prefill", Model::GPU, INTERACTIVE, PATIENT),
        chat(
            "Scheduled ahead",
            gpu(256, Gpu { token_budget: 8192, schedules_ahead: true, ..LARGE }),
            INTERACTIVE,
            PATIENT,
        ),
        chat(
            "Short of KV memory",
            gpu(256, Gpu { kv_tokens: Some(60_000), ..LARGE }),
            INTERACTIVE,
            "ttft=2s,tpot=80ms",
        ),
        chat(
            "Prefill first",
            gpu(256, Gpu { prefill: Prefill::First, token_budget: 8192, ..LARGE }),
            INTERACTIVE,
            PATIENT,
        ),
        Case {
            input: Length::Uniform { low: 256, high: 1024 },
            ..documents("Small GPU, 4 sequences", small, "ttft=1s,tpot=40ms", "ttft=4s,tpot=80ms")
        },
        chat("4 slots, long replies", four_slots, INTERACTIVE, "ttft=2s"),
        documents("2 replicas in turn", gpu(64, two), INTERACTIVE, PATIENT),
        documents(
            "4 replicas, least loaded",
            gpu(32, Gpu { replicas: 4, balancer: Balancer::LeastLoaded, ..LARGE }),
            INTERACTIVE,
            PATIENT,
        ),
        documents(
            "Prefill apart",
            gpu(256, Gpu { prefill: Prefill::Apart(2), ..LARGE }),
            INTERACTIVE,
            PATIENT,
        ),
        chat(
            "Speculative decoding",
            gpu(128, Gpu { drafts: 3, ..LARGE }),
            "ttft=450ms,tpot=15ms",
            "ttft=2s,tpot=10ms",
        ),
        chat(
            "Sheds its queue",
            Model { max_queue: Some(8), ..gpu(48, LARGE) },
            "ttft=1s,tpot=40ms",
            INTERACTIVE,
        ),
        documents("Tight objectives", gpu(128, LARGE), "ttft=250ms,tpot=15ms", INTERACTIVE),
        chat("Concave costs", gpu(256, concave), INTERACTIVE, PATIENT),
        chat(
            "KV memory near the cap",
            gpu(64, Gpu { kv_tokens: Some(85_000), ..LARGE }),
            "ttft=1s,tpot=40ms",
            PATIENT,
        ),
        chat("End-to-end p95", gpu(128, LARGE), "e2el.p95=8s", "e2el.p50=3s"),
        chat("Medians", gpu(128, LARGE), "ttft.p50=100ms,tpot.p50=15ms", INTERACTIVE),
        documents("Pauses", with(Quirks { stalls: Some(stalls), ..Quirks::NONE }), INTERACTIVE, PATIENT),
        chat("Slow drift", with(drift), INTERACTIVE, PATIENT),
    ]
}

/// The servers that the fitted model does not suit, on which a sweep must fall back on its search by steps.
pub fn unsuited() -> Vec<Case> {
    let bucket = Some(Bucket::new(12_000.0, Duration::from_secs(10)));
    let quirks =
        Quirks { bucket, variation: 0.25, drift: 0.1, drift_time: Duration::from_secs(20), ..Quirks::NONE };
    let hosted = Model { slots: None, per_prompt_token: ms(0.05), quirks, ..slots(1, 300.0, 14.0) };
    let odd = gpu(256, Gpu { prefill: Prefill::InBursts(16), token_budget: 8192, ..Gpu::LARGE });
    vec![
        chat("Hosted, with a token bucket", hosted, "ttft=2500ms,tpot=40ms", "ttft=5s,tpot=80ms"),
        chat("Admits in bursts, shortest first", odd, INTERACTIVE, PATIENT),
    ]
}

/// The case called `name`. Panics if there is none.
pub fn named(name: &str) -> Case {
    [simple(), on_gpus(), unsuited()]
        .into_iter()
        .flatten()
        .find(|case| case.name == name)
        .expect("a case is named in code")
}
