//! How a sweep spends its time.

use loadline_shared::log::event::Cause;
use loadline_shared::log::step::StepKind;
use loadline_shared::verdict::Verdict;
use loadline_sim::rig::{Run, assert_near, batch, plan, play, slots};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::Worded;

fn sweep(keys: &str) -> Run {
    let plan = plan(&format!("load.kind = 'sweep'; {keys}"), "output_tokens = 16; slo = 'ttft.p95=100ms'");
    play(&plan, slots(16, 50.0, 10.0))
}

#[test]
fn less_time_gives_both_answers_with_wider_intervals() {
    let widths = [45, 240, 3600].map(|seconds| {
        let run = sweep(&format!("load.method = 'steps'; limits.max_time = '{seconds}s'"));
        let (capacity, load) = (run.report.capacity.unwrap(), run.report.slo_load.as_ref().unwrap().load);
        assert!(capacity.low.unwrap() < 80.0 && capacity.high.unwrap() > 80.0, "{capacity:?}");
        assert!(load.low < 61.6 && load.high.unwrap() > 61.6, "{load:?}");
        assert!(run.time.as_secs() <= seconds && !run.warns("limit_reached"));
        assert_eq!(run.warns("hurried"), seconds < 3600);
        load.width()
    });
    assert!(widths.is_sorted_by(|a, b| a > b), "{widths:?}");
}

#[test]
fn counted_steps_a_long_warm_up_and_a_flood_fit_the_time_too() {
    for keys in ["load.requests = 10000", "load.warmup = '5m'", "load.peak = 'fixed'"] {
        let run = sweep(&format!("limits.max_time = '2m'; {keys}"));
        assert_near(run.report.capacity.unwrap().rps, 80.0, 0.02);
        assert_near(run.report.analysis().slo_level().unwrap(), 61.6, 0.2);
    }
}

#[test]
fn a_load_that_passes_at_max_rate_is_not_repeated_for_nothing() {
    let run = sweep("limits.max_rate = 20");
    assert!(run.time.as_secs() < 150, "{:?}", run.time);
    assert_eq!(run.report.slo_load.unwrap().load.high, None);
}

#[test]
fn a_hurried_ramp_does_not_flood_the_server() {
    let plan = plan("load.kind = 'sweep'; limits.max_time = '2m'", "output_tokens = 8");
    let run = play(&plan, slots(200, 600.0, 200.0));
    assert!(run.report.capacity.unwrap().saturated && run.max_in_flight < 1000, "{}", run.max_in_flight);
}

#[test]
fn a_step_that_has_plainly_failed_is_stopped_and_still_counts() {
    let run = sweep("load.steps = 4; load.duration = '60s'");
    let steps = run.steps(StepKind::Rate);
    let (stopped, full): (Vec<_>, Vec<_>) =
        steps.into_iter().partition(|step| step.ended_by == Some(Cause::PlainlyFailed));
    assert!(!stopped.is_empty() && full.iter().all(|step| step.seconds == 60.0));
    for step in stopped {
        assert!(step.whole && (5.0..60.0).contains(&step.seconds));
        assert_eq!(step.figures.verdict, Some(Verdict::Fail));
    }
}

#[test]
fn a_listed_step_runs_to_its_end_however_it_fails() {
    let run = play(&plan("load.rate = 5", "slo = 'ttft=1ms'"), slots(16, 50.0, 10.0));
    assert_eq!((run.report.steps[0].ended_by, run.report.steps[0].seconds), (Some(Cause::Done), 30.0));
}

#[test]
fn duration_and_requests_never_shorten_the_search_for_capacity() {
    let search = |keys: &str| {
        let run = sweep(&format!("load.steps = 1; {keys}"));
        let steps = run.report.steps.into_iter().filter(|step| !step.kind.is_judged());
        (steps.map(|step| step.seconds).collect::<Vec<_>>(), run.report.capacity)
    };
    assert_eq!([search("load.duration = '100ms'"), search("load.requests = 3")], [search(""), search("")]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn whatever_the_time_no_capacity_is_claimed_that_the_server_lacks(
        size in 1..64usize,
        seconds in 5..200u64,
        peak in prop::sample::select(vec!["hold", "fixed"]),
        by in prop::sample::select(vec!["rate", "concurrency"]),
    ) {
        let keys = format!("load.kind = 'sweep'; load.peak = '{peak}'; load.by = '{by}'; limits.max_time = '{seconds}s'");
        let run = play(&plan(&keys, "output_tokens = '8..24'; slo = 'tpot.p90=20ms'"), batch(size, 10.0, 0.5, 2.0));
        let (capacity, truth) = (run.report.capacity.unwrap(), 1000.0 / (16.0 * (10.0 / size as f64 + 0.5) + 2.0));
        prop_assert!(run.time.as_secs() <= seconds);
        prop_assert!(capacity.low.unwrap() <= truth && capacity.high.is_none_or(|high| high >= truth), "{capacity:?} against {truth}");
    }
}
