//! The runs of the end-to-end tests, in virtual time. On the real clock, a busy machine would move their figures.

use loadline_shared::log::step::StepKind;
use loadline_sim::rig::{Run, assert_near, plan, play, slots, sweep};

/// A quick sweep of a server that completes 2 / (100 ms + 5 × 20 ms) = 10 req/s.
fn quick_sweep() -> Run {
    let keys = "load.effort = 'quick'; load.steps = 2; load.duration = '1s'; limits.max_time = '100s'";
    sweep(slots(2, 100.0, 20.0), keys, "output_tokens = 6; slo = 'e2el=20s'")
}

#[test]
fn a_quick_sweep_finds_the_capacity() {
    assert_near(quick_sweep().report.capacity.unwrap().rps, 10.0, 0.05);
}

#[test]
fn a_quick_sweep_goes_through_its_phases_in_order() {
    let mut kinds: Vec<StepKind> = quick_sweep().report.steps.iter().map(|step| step.kind).collect();
    kinds.dedup();
    use StepKind::{Hold, LongPrompts, Ramp, Rate, ShortPrompts, Sync};
    assert_eq!(kinds, [Sync, Ramp, Hold, Rate, ShortPrompts, LongPrompts]);
}

#[test]
fn a_loose_slo_is_met_at_over_half_of_the_capacity() {
    let slo_load = serde_json::json!(quick_sweep().report.slo_load);
    assert!(slo_load["value"].as_f64() > Some(5.0), "{slo_load}");
}

#[test]
fn a_sweep_of_15_seconds_comes_near_the_capacity() {
    // The server completes 8 / (20 ms + 7 × 10 ms) = 88.9 req/s.
    let run =
        sweep(slots(8, 20.0, 10.0), "load.effort = 'quick'; limits.max_time = '15s'", "output_tokens = 8");
    assert_near(run.report.capacity.unwrap().rps, 88.9, 0.1);
}

#[test]
fn a_burst_is_over_once_its_backlog_fits_the_slo() {
    // The backlog of 40 falls by 16 a second, to the 18 that the limit allows.
    let keys = "load.pattern = '4:1s,60:1s,4:8s'; load.arrival = 'constant'; load.warmup = '0s'";
    let run = play(&plan(keys, "output_tokens = 1; slo = 'ttft=1s'"), slots(2, 100.0, 10.0));
    let recovery = run.report.steps[2].recovery_s.unwrap();
    assert!((1.0..4.0).contains(&recovery), "{recovery}");
}
