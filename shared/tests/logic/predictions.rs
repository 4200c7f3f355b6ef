//! Predictions from a sweep's model, against the truth of the simulated server and against runs of it.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use loadline_shared::analysis::diagnosis::Bottleneck;
use loadline_shared::analysis::slo_load::Estimate;
use loadline_shared::load::workload::{Trace, TraceEntry, Turn, Workload};
use loadline_shared::log::model::Fallback;
use loadline_shared::plan::{Plan, WhatIf};
use loadline_shared::report::prediction::{
    CheckedFigure, Extrapolation, HourlyDemand, MeasuredRun, Prediction, Predictor, Question, Untrusted,
};
use loadline_shared::report::snapshot::Snapshot;
use loadline_shared::verdict::Verdict;
use loadline_sim::engine::{Gpu, Model};
use loadline_sim::rig::cases::{self, Case};
use loadline_sim::rig::what_if::{self, Change};
use loadline_sim::rig::{Server, assert_near, gpu, plan, play_without_records, slots, truth};
use loadline_view::edit::Check;

/// Four slots with replies of 8 to 120 tokens. Their capacity is 5.88 req/s, and they meet this SLO up to 3.4 req/s.
const CLASS: &str = "output_tokens = '8..120'; slo = 'ttft.p95=500ms'";
const SWEEP: &str = "load.kind = 'sweep'; load.steps = 0";

fn four_slots() -> Model {
    slots(4, 50.0, 10.0)
}

fn measured(server: impl Into<Server>, keys: &str, class: &str) -> Result<MeasuredRun, Untrusted> {
    let plan = plan(keys, class);
    MeasuredRun::new(plan.clone(), play_without_records(&plan, server).summary)
}

fn predictor(server: impl Into<Server>, keys: &str, class: &str) -> Predictor {
    Predictor::new(measured(server, &format!("{SWEEP}; {keys}"), class).unwrap(), &[]).unwrap()
}

static SLOTS: LazyLock<Predictor> = LazyLock::new(|| predictor(four_slots(), "", CLASS));

/// The question about `plan`. `parts` are written as in a page's address.
fn question(predictor: &Predictor, plan: Plan, parts: &str) -> Question {
    let text_of = |name: &str| {
        parts.split('&').find_map(|part| part.strip_prefix(name)?.strip_prefix('=').map(String::from))
    };
    predictor.question(plan, &WhatIf::from_parts(text_of).unwrap()).unwrap()
}

fn predicted(predictor: &Predictor, parts: &str) -> Prediction {
    predictor.predict(&question(predictor, predictor.plan().clone(), parts)).unwrap()
}

/// The prediction for the four slots under a plan with these `keys`.
fn of_slots(keys: &str, parts: &str) -> Prediction {
    SLOTS.predict(&question(&SLOTS, plan(keys, CLASS), parts)).unwrap()
}

fn slo_load(prediction: &Prediction) -> Estimate {
    prediction.answer.slo_load.as_ref().unwrap().load
}

#[track_caller]
fn assert_holds(estimate: Estimate, truth: f64) {
    assert!(estimate.low <= truth && Some(truth) <= estimate.high, "{estimate:?} does not hold {truth}");
}

#[test]
fn a_question_that_changes_nothing_gets_the_measured_answer() {
    let prediction = predicted(&SLOTS, "");
    assert_eq!(prediction.answer.capacity, prediction.measured.capacity);
    assert_eq!(slo_load(&prediction), prediction.measured.slo_load.as_ref().unwrap().load);
    assert_eq!(prediction.extrapolations, []);
}

#[test]
fn the_capacity_with_longer_replies_follows_from_the_time_of_a_slot() {
    let prediction = predicted(&SLOTS, "output-scale=2");
    assert_near(prediction.answer.capacity.rps, 4.0 / (0.05 + 127.0 * 0.01), 0.02);
    assert!(matches!(prediction.extrapolations[..], [Extrapolation::Replies { factor: 1.9..2.1, .. }]));
}

#[test]
fn intervals_hold_the_truth_for_arrivals_and_replicas() {
    let case = cases::named("4 slots, mixed lengths");
    for name in ["Arrivals gamma:0.25", "4 replicas in turn", "4 replicas, least loaded"] {
        let change = Change::named(name);
        assert_holds(slo_load(&change.predicted(&case, &SLOTS)), change.truths(&case)[1]);
    }
}

#[test]
fn intervals_widen_with_the_distance_from_what_was_measured() {
    let widths = ["output-scale=1.2", "output-scale=2", "output-scale=4"]
        .map(|parts| predicted(&SLOTS, parts).answer.capacity.estimate().width());
    assert!(widths[0] < widths[1] && widths[1] < widths[2], "{widths:?}");
}

#[test]
fn a_question_far_beyond_the_measurements_is_open_below_and_has_no_safe_size() {
    let prediction = of_slots(&format!("{SWEEP}; cost.demand = 10"), "output-scale=8");
    assert!(prediction.extrapolations[0].open_side().is_some());
    assert_eq!((prediction.answer.capacity.low, slo_load(&prediction).low), (Some(0.0), 0.0));
    assert!(matches!(
        prediction.sizing.map(|sizing| (sizing.replicas, sizing.likely_replicas)),
        Some((None, Some(_)))
    ));
}

#[test]
fn requests_beyond_the_context_window_leave_the_interval_open() {
    let plan = plan(SWEEP, CLASS);
    let mut run = play_without_records(&plan, Server { context_window: Some(512), ..four_slots().into() });
    run.summary.setup.workload_info.context_window = Some(512);
    let predictor = Predictor::new(MeasuredRun::new(plan, run.summary).unwrap(), &[]).unwrap();
    let prediction = predicted(&predictor, "input-scale=2");
    assert!(
        prediction
            .extrapolations
            .iter()
            .any(|each| matches!(each, Extrapolation::ContextWindow { window: 512, .. }))
    );
    assert_eq!(slo_load(&prediction).low, 0.0);
}

/// A server whose KV cache is nearly full at its cap on sequences.
fn hidden_memory() -> Case {
    let server = gpu(16, Gpu { kv_tokens: Some(8500), ..Gpu::LARGE }).into();
    let (input, output) = ("200..600".parse().unwrap(), "32..96".parse().unwrap());
    Case { server, input, output, ..cases::named("KV memory near the cap") }
}

#[test]
fn doubled_prompts_meet_a_hidden_memory_limit() {
    let (case, change) = (hidden_memory(), Change::named("Prompts × 2"));
    let prediction = change.predicted(&case, &what_if::predictor(&case, 1).unwrap());
    for (estimate, truth) in what_if::estimates(&prediction).into_iter().zip(change.truths(&case)) {
        assert_holds(estimate, truth);
        assert!(estimate.width() < 0.3, "{estimate:?}");
    }
    assert_eq!(prediction.answer.bottleneck, Some(Bottleneck::KvPressure));
}

#[test]
fn without_other_lengths_the_interval_covers_both_kinds_of_limit() {
    // The workload never fills this KV cache, so the sweep is the same as that of a server with a far larger one.
    let case =
        Case { server: gpu(16, Gpu { kv_tokens: Some(10_500), ..Gpu::LARGE }).into(), ..hidden_memory() };
    let class = format!("input_tokens = '{}'; output_tokens = '{}'", case.input, case.output);
    let prediction = predicted(
        &predictor(case.server, "load.skip_other_lengths = true", &format!("{class}; slo = 'ttft=1s'")),
        "input-scale=2",
    );
    let doubled = Case { input: case.input.scaled(2.0), ..case };
    for server in [doubled.server, gpu(16, Gpu::LARGE).into()] {
        assert_holds(
            prediction.answer.capacity.estimate(),
            truth::capacity(&Case { server, ..doubled.clone() }),
        );
    }
}

#[test]
fn a_second_sweep_narrows_the_interval_near_its_own_lengths() {
    let [first, second] = ["8..120", "32..480"].map(|lengths| {
        measured(four_slots(), SWEEP, &format!("output_tokens = '{lengths}'; slo = 'ttft.p95=500ms'"))
            .unwrap()
    });
    let [alone, together] = [&*SLOTS, &Predictor::new(first, &[second]).unwrap()]
        .map(|predictor| predicted(predictor, "output-scale=4"));
    assert!(slo_load(&together).width() < slo_load(&alone).width());
    assert_eq!(together.extrapolations, []);
}

#[test]
fn sweeps_of_different_servers_are_not_fitted_together() {
    let [first, second] =
        [four_slots(), slots(4, 50.0, 14.0)].map(|server| measured(server, SWEEP, CLASS).unwrap());
    assert_eq!(Predictor::new(first, &[second]).err(), Some(Untrusted::DifferentServers));
}

#[test]
fn a_run_without_a_trusted_model_is_refused_with_the_reason() {
    let unstreamed = Server { streams: false, ..four_slots().into() };
    let refusals = [
        measured(four_slots(), "load.rate = 1; load.requests = 5", CLASS),
        measured(four_slots(), "load.kind = 'sweep'; load.steps = 0", "output_tokens = 8"),
        measured(
            unstreamed,
            &format!("{SWEEP}; target.stream = false; limits.max_time = '1m'"),
            "output_tokens = 8; slo = 'e2el=1s'",
        ),
    ];
    let reasons = [Untrusted::NotASweep, Untrusted::NoModel, Untrusted::Fallback(Fallback::NotStreamed)];
    assert_eq!(refusals.map(Result::err), reasons.map(Some));
}

#[test]
fn a_run_that_has_lost_records_is_refused() {
    let plan = plan(SWEEP, CLASS);
    let mut summary = play_without_records(&plan, four_slots()).summary;
    summary.records -= 1;
    assert_eq!(MeasuredRun::new(plan, summary).err(), Some(Untrusted::Damaged));
}

#[test]
fn a_snapshot_gives_the_same_prediction_as_its_run() {
    let plan = plan(SWEEP, CLASS);
    let packed =
        Snapshot::new(plan.clone(), play_without_records(&plan, four_slots()).summary).pack().unwrap();
    let Snapshot { plan, summary, .. } = Snapshot::unpack(&packed).unwrap();
    let of_page = Predictor::new(MeasuredRun::new(plan, summary).unwrap(), &[]).unwrap();
    assert_eq!(
        predicted(&of_page, "input-scale=2&replicas=3"),
        predicted(&SLOTS, "input-scale=2&replicas=3")
    );
}

#[test]
fn another_mix_of_classes_changes_the_capacity() {
    let classes = "name = 'short'; output_tokens = 16; slo = 'ttft.p90=1s'; [[class]]; name = 'long'; output_tokens = 96";
    let prediction = predicted(&predictor(four_slots(), "", classes), "mix=long=3");
    assert_near(prediction.answer.capacity.rps, 4.0 / (0.25 * 0.2 + 0.75 * 1.0), 0.03);
}

#[test]
fn replies_that_ended_early_are_scaled_from_their_real_lengths() {
    let server = Server { natural_length: Some((24.0, 0.5)), ..slots(16, 10.0, 10.0).into() };
    let prediction =
        predicted(&predictor(server, "", "output_tokens = 512; slo = 'ttft.p90=200ms'"), "output-scale=2");
    assert_near(prediction.answer.capacity.rps, prediction.measured.capacity.rps / 2.0, 0.05);
    assert!(prediction.extrapolations.contains(&Extrapolation::WholeReplies));
}

#[test]
fn rates_pass_below_the_slo_load_and_have_no_latencies_above_the_capacity() {
    let loads = of_slots("load.rate = [2, 4.5, 7]", "").loads;
    let outcomes: Vec<_> =
        loads.iter().map(|load| (load.verdict, load.confident, load.latencies.is_empty())).collect();
    let (pass, fail) = (Some(Verdict::Pass), Some(Verdict::Fail));
    assert_eq!(outcomes, [(pass, Some(true), false), (fail, Some(true), false), (fail, Some(true), true)]);
}

#[test]
fn a_run_of_a_pattern_recovers_within_the_predicted_interval() {
    let keys = "load.pattern = '1:20s,12:10s,1:90s'";
    let (prediction, run) = (of_slots(keys, ""), play_without_records(&plan(keys, CLASS), four_slots()));
    let (predicted, measured_s) =
        (prediction.recovery.unwrap(), run.report.burst.unwrap().recovery.recovery_s);
    assert!(
        predicted.low_s <= measured_s && measured_s <= predicted.high_s,
        "{predicted:?} and {measured_s:?}"
    );
    // The burst leaves (12 − 5.88) × 10 requests waiting, and 5.88 − 1 of them go each second.
    assert_near(predicted.recovery_s.unwrap(), 12.5, 0.2);
    assert_eq!(prediction.loads[1].verdict, Some(Verdict::Fail));
}

#[test]
fn the_sized_fleet_is_the_smallest_whose_low_end_reaches_the_demand() {
    for (demand, balancer) in [(10.0, "round-robin"), (25.0, "least-loaded"), (500.0, "round-robin")] {
        let parts = |replicas: u64| format!("balancer={balancer}&replicas={replicas}");
        let sizing =
            of_slots(&format!("{SWEEP}; cost.demand = {demand}; cost.spare = 2"), &parts(1)).sizing.unwrap();
        let needed = sizing.replicas.unwrap() - 2;
        let [fewer, enough] =
            [needed - 1, needed].map(|replicas| slo_load(&predicted(&SLOTS, &parts(replicas))).low);
        assert!(fewer < demand && demand <= enough, "{needed} replicas for {demand}: {fewer} and {enough}");
    }
}

#[test]
fn a_fleet_that_takes_more_than_its_replicas_would_alone_says_why() {
    let explains = |demand: u32| {
        let prediction = of_slots(&format!("{SWEEP}; cost.demand = {demand}"), "");
        loadline_view::words::prediction::deployment(&prediction)[0].1.contains("evens out")
    };
    assert_eq!([1, 100].map(explains), [false, true]);
}

#[test]
fn scaling_by_the_hour_costs_less_than_staying_at_the_peak() {
    let hours = [0.0, 2.0, 40.0].map(|rps| HourlyDemand { name: String::new(), rps }).into();
    let asked =
        question(&SLOTS, plan(&format!("{SWEEP}; cost.cost_per_hour = 2; cost.spare = 1"), CLASS), "");
    let hours = SLOTS.predict(&Question { hours, ..asked }).unwrap().hours.unwrap();
    let peak = hours.peak_replicas.unwrap();
    assert_eq!(
        hours.each.iter().map(|hour| hour.replicas).collect::<Vec<_>>(),
        [Some(2), Some(2), Some(peak)]
    );
    assert_eq!((hours.cost, hours.cost_at_peak), (Some(2.0 * (4 + peak) as f64), Some(6.0 * peak as f64)));
}

#[test]
fn a_scaled_trace_is_sized_hour_by_hour() {
    let entry = |seconds: u64| TraceEntry {
        link: None,
        at: Duration::from_secs(seconds),
        asked: Turn { input_tokens: 256, output_tokens: 64 },
        class: None,
        blocks: Box::default(),
    };
    let entries = (0..3600).step_by(10).chain(3600..7200).map(entry).collect();
    let plan = plan("load.trace = 'day.csv'", "slo = 'ttft.p95=500ms'");
    let workload = Some(Arc::new(Workload::new(&plan, Vec::new(), Trace::new(entries)).unwrap()));
    let prediction =
        SLOTS.predict(&Question { workload, trace_scale: 20.0, ..question(&SLOTS, plan, "") }).unwrap();
    let hours = prediction.hours.unwrap().each;
    assert_near(hours[1].rps, 20.0, 0.02);
    // Each replica completes 5.88 req/s, so 20 req/s need four, and 2 req/s one.
    assert_eq!(hours.iter().map(|hour| hour.replicas).collect::<Vec<_>>(), [Some(1), Some(4)]);
    assert_eq!(prediction.sizing.unwrap().replicas, Some(4));
}

#[test]
fn what_the_model_does_not_cover_is_refused() {
    for class in ["turns = 3", "images = 1", "slo = 'itl=50ms'"] {
        assert!(SLOTS.predict(&question(&SLOTS, plan(SWEEP, class), "")).is_err(), "{class}");
    }
}

#[test]
fn the_check_of_several_replicas_measures_what_one_of_them_gets() {
    let asked = question(&SLOTS, SLOTS.plan().clone(), "replicas=4&output-scale=2");
    let check = Check::new(&asked, SLOTS.plan(), "my run", None);
    let flags = "--output-tokens 16..240 --arrival gamma:4";
    assert_eq!(
        check.command,
        format!("loadline sweep --plan 'my run/plan.toml' {flags} --out 'my run-check'")
    );
    let report = play_without_records(&check.plan, four_slots()).report;
    assert_near(
        report.slo_load.as_ref().unwrap().load.value * 4.0,
        slo_load(&SLOTS.predict(&asked).unwrap()).value,
        0.05,
    );
    assert_eq!(
        SLOTS.check(check.plan, None, &report).iter().map(CheckedFigure::agrees).collect::<Vec<_>>(),
        [Some(true); 2]
    );
}

#[test]
fn a_check_on_a_slower_server_differs_from_the_prediction() {
    let plan = plan(SWEEP, "output_tokens = '16..240'; slo = 'ttft.p95=500ms'");
    let figures = SLOTS.check(plan.clone(), None, &play_without_records(&plan, slots(4, 50.0, 13.0)).report);
    assert_eq!(figures.iter().map(CheckedFigure::agrees).collect::<Vec<_>>(), [Some(false); 2]);
}
