//! Sweeps under a limit on requests or tokens, and of servers that state a rate limit.

use std::time::Duration;

use loadline_shared::analysis::diagnosis::Bottleneck;
use loadline_shared::analysis::overload::Policy;
use loadline_shared::analysis::slo_load::LoadBasis;
use loadline_shared::log::event::{Bound, Cause};
use loadline_shared::log::workload_info::StatedLimit;
use loadline_shared::report::Conclusion;
use loadline_sim::engine::{Bucket, Model, Quirks};
use loadline_sim::rig::{Run, Server, assert_near, slots, sweep};

use crate::Worded;

/// A request has 100 tokens in all.
const CLASS: &str = "input_tokens = 84; output_tokens = 16";
const CAPACITY: f64 = 8.0 / 0.6;

fn eight_slots() -> Model {
    slots(8, 150.0, 30.0)
}

fn with_slo() -> String {
    format!("{CLASS}; slo = 'ttft.p90=500ms'")
}

#[test]
fn a_sweep_fits_its_phases_to_a_limit_on_requests_or_tokens() {
    for limit in ["max_requests = 1000", "max_total_tokens = 100000", "max_requests = 2500"] {
        for seed in 0..5 {
            let run = sweep(eight_slots(), &format!("seed = {seed}; limits.{limit}"), &with_slo());
            assert_eq!(run.report.ended_by, Some(Cause::Done), "{limit}, {seed}");
            assert_near(run.report.capacity.unwrap().rps, CAPACITY, 0.05);
            assert!(run.report.analysis().slo_level() > Some(CAPACITY / 2.0), "{}", run.answer());
            let rests_on_a_model = run.report.slo_load.as_ref().unwrap().basis == LoadBasis::Model;
            assert!(rests_on_a_model || run.warns("hurried"), "{}", run.answer());
        }
    }
}

#[test]
fn a_limit_that_is_ample_changes_nothing() {
    let [free, limited] =
        ["", "limits.max_total_tokens = 100000000"].map(|keys| sweep(eight_slots(), keys, &with_slo()));
    assert_eq!((free.time, free.report.slo_load), (limited.time, limited.report.slo_load));
}

#[test]
fn a_server_too_large_for_the_limit_gets_a_lower_bound_and_steps_that_the_limit_allows() {
    for (keys, class) in [("", with_slo()), ("load.by = 'concurrency'", with_slo()), ("", CLASS.into())] {
        let run = sweep(slots(100_000, 150.0, 30.0), &format!("limits.max_requests = 3000; {keys}"), &class);
        assert_eq!(
            (run.report.ended_by, run.report.conclusion()),
            (Some(Cause::Done), Conclusion::Done),
            "{keys}"
        );
        assert_eq!(run.summary.capacity.unwrap().bound, Some(Bound::Allowance));
        assert!(class == CLASS || run.report.slo_load.is_some(), "{keys}");
    }
}

/// A server of eight slots behind a bucket that holds a minute's refill, and states `stated_rps`.
fn limited(enforced_rps: Option<f64>, stated_rps: f64, keys: &str) -> Run {
    let bucket = enforced_rps.map(|rps| Bucket::new(rps * 100.0, Duration::from_secs(60)));
    let model = Model { quirks: Quirks { bucket, ..Quirks::NONE }, ..eight_slots() };
    let stated_limit = Some(StatedLimit { requests: stated_rps * 60.0, period_s: 60.0 });
    sweep(Server { stated_limit, ..model.into() }, &format!("load.steps = 0; {keys}"), CLASS)
}

#[test]
fn a_sweep_goes_on_until_the_burst_of_a_stated_limit_is_spent() {
    for rps in [5.0, 10.0, 12.0] {
        let capacity = limited(Some(rps), rps, "").report.capacity.unwrap();
        assert!(capacity.saturated, "{rps}");
        assert_near(capacity.rps, rps, 0.03);
    }
}

#[test]
fn capacity_is_not_known_if_the_burst_cannot_be_spent() {
    for keys in ["limits.max_time = '1m'", "limits.max_requests = 800", "load.peak = 'ramp'"] {
        let capacity = limited(Some(10.0), 10.0, keys).summary.capacity.unwrap();
        assert_eq!((capacity.rps, capacity.bound), (10.0, Some(Bound::RateLimit)), "{keys}");
    }
}

#[test]
fn an_unstated_limit_whose_burst_outlasts_the_hold_is_found_when_a_step_is_refused() {
    let bucket = Some(Bucket::new(1000.0, Duration::from_secs(15)));
    let model = Model { quirks: Quirks { bucket, ..Quirks::NONE }, ..eight_slots() };
    let report = sweep(model, "", &format!("{CLASS}; slo = 'ttft=5s'")).report;
    assert_eq!(report.steps.iter().filter(|step| step.name == "Ramp").count(), 2);
    assert_near(report.capacity.unwrap().rps, 10.0, 0.05);
    assert!(report.analysis().slo_level() <= report.capacity.unwrap().high, "{:?}", report.slo_load);
}

#[test]
fn a_stated_limit_that_is_not_enforced_does_not_lower_the_capacity() {
    let capacity = limited(None, 5.0, "").report.capacity.unwrap();
    assert!(capacity.saturated);
    assert_near(capacity.rps, CAPACITY, 0.03);
}

#[test]
fn a_stated_limit_above_capacity_costs_no_time() {
    assert_eq!(limited(Some(50.0), 50.0, "").time, sweep(eight_slots(), "load.steps = 0", CLASS).time);
}

fn above_a_stated_limit(duration: &str) -> Run {
    let bucket = Some(Bucket::new(500.0, Duration::from_secs(60)));
    let model = Model { quirks: Quirks { bucket, ..Quirks::NONE }, ..slots(100, 150.0, 30.0) };
    let stated_limit = Some(StatedLimit { requests: 300.0, period_s: 60.0 });
    let plan = loadline_sim::rig::plan(&format!("load.rate = 8; load.duration = '{duration}'"), &with_slo());
    loadline_sim::rig::play(&plan, Server { stated_limit, ..model.into() })
}

#[test]
fn a_step_that_is_served_from_the_burst_of_a_stated_limit_has_no_verdict() {
    let figures = &above_a_stated_limit("1m").report.steps[0].figures;
    assert_eq!((figures.requests.error, figures.verdict), (0, None));
}

#[test]
fn refusals_by_a_stated_limit_are_not_called_shedding() {
    let report = above_a_stated_limit("5m").report;
    assert_eq!(report.steps[0].pressure.policy, Some(Policy::RateLimits));
    assert_eq!(report.diagnosis.unwrap().bottleneck(), Bottleneck::RateLimit);
}

#[test]
fn a_limit_with_a_fixed_window_is_waited_for_so_that_it_fails_no_lower_load() {
    for (rps, seed) in [(2.0, 0), (5.0, 1), (10.0, 2)] {
        let bucket = Bucket { is_fixed_window: true, ..Bucket::new(rps * 100.0, Duration::from_secs(60)) };
        let model = Model { quirks: Quirks { bucket: Some(bucket), ..Quirks::NONE }, ..eight_slots() };
        let stated_limit = Some(StatedLimit { requests: rps * 60.0, period_s: 60.0 });
        let keys = format!("load.steps = 0; seed = {seed}");
        let report = sweep(Server { stated_limit, ..model.into() }, &keys, &with_slo()).report;
        assert_near(report.capacity.unwrap().rps, rps, 0.03);
        let load = report.slo_load.unwrap().load;
        assert!(load.low <= rps && load.high.is_none_or(|high| high >= 0.9 * rps), "{rps}: {load:?}");
    }
}

#[test]
fn the_burst_of_a_limit_that_no_header_states_is_not_given_as_a_capacity() {
    for rps in [0.5, 2.0, 5.0] {
        let bucket = Bucket { is_fixed_window: true, ..Bucket::new(rps * 100.0, Duration::from_secs(60)) };
        let model = Model { quirks: Quirks { bucket: Some(bucket), ..Quirks::NONE }, ..eight_slots() };
        let run = sweep(model, "load.steps = 0", &with_slo());
        assert_eq!(run.report.capacity, None, "{rps}");
        assert!(
            !run.warns("capacity_lower_bound") && run.answer().contains("refuse every request"),
            "{}",
            run.answer()
        );
    }
}

#[test]
fn a_sweep_below_a_limit_that_no_header_states_is_completed() {
    let bucket = Bucket { is_fixed_window: true, ..Bucket::new(500.0, Duration::from_secs(60)) };
    let model = Model { quirks: Quirks { bucket: Some(bucket), ..Quirks::NONE }, ..eight_slots() };
    let report = sweep(model, "load.steps = 0; limits.max_rate = 4.5", &with_slo()).report;
    assert_eq!(report.ended_by, Some(Cause::Done));
    assert_near(report.capacity.unwrap().rps, 4.5, 0.05);
}
