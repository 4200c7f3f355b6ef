//! The limits on rate, concurrency, requests, tokens and time, and the lower bounds that they lead to.

use loadline_shared::load::limiter::Limiter;
use loadline_shared::load::workload::Turn;
use loadline_shared::log::event::{Cause, Status};
use loadline_shared::log::record::Outcome;
use loadline_shared::report::Conclusion;
use loadline_sim::rig::{Run, Server, assert_near, batch, ms, plan, play, slots};

use crate::Worded;

fn sweep_small(keys: &str) -> Run {
    play(
        &plan(&format!("load.kind = 'sweep'; {keys}"), "input_tokens = 36; output_tokens = 64"),
        slots(4, 50.0, 10.0),
    )
}

#[track_caller]
fn lower_bound(run: &Run) -> f64 {
    let capacity = run.report.capacity.unwrap();
    assert!(!capacity.saturated && run.warns("capacity_lower_bound"), "{capacity:?}");
    assert_eq!(run.report.status, Status::Complete);
    capacity.rps
}

#[test]
fn max_rate_gives_a_lower_bound_under_every_peak() {
    for peak in ["hold", "ramp", "fixed"] {
        let run = sweep_small(&format!("load.peak = '{peak}'; load.steps = 2; limits.max_rate = 3"));
        assert_near(lower_bound(&run), 3.0, 0.03);
    }
}

#[test]
fn max_rate_also_holds_back_a_closed_load() {
    // A batching server piles up, and so ends the ramp, far below its capacity of 99 a second.
    let keys = "load.kind = 'sweep'; load.steps = 0; limits.max_rate = 60";
    let run = play(&plan(keys, "output_tokens = 64"), batch(256, 8.0, 0.08, 3.0));
    assert_near(lower_bound(&run), 60.0, 0.02);
    let sent_in = |second| run.records.iter().filter(|record| record.due.as_secs() == second).count();
    assert!((0..run.time.as_secs()).all(|second| sent_in(second) <= 61));
}

#[test]
fn max_concurrency_gives_a_lower_bound_only_where_it_binds() {
    let capped = sweep_small("load.steps = 0; limits.max_concurrency = 3");
    assert_near(lower_bound(&capped), 3.0 / 0.68, 0.02);
    assert!(sweep_small("load.steps = 0; limits.max_concurrency = 100").report.capacity.unwrap().saturated);
}

#[test]
fn max_requests_and_max_total_tokens_are_exact_and_cancel_nothing() {
    for (limit, requests) in [("max_requests = 30", 30), ("max_total_tokens = 2599", 25)] {
        let keys = format!("load.concurrency = 8; limits.{limit}");
        let run = play(&plan(&keys, "input_tokens = 36; output_tokens = 64"), slots(4, 50.0, 10.0));
        assert_eq!(run.records.len(), requests);
        assert!(run.records.iter().all(|record| record.is_ok()) && run.warns("limit_reached"));
        let swept = sweep_small(&format!("limits.{limit}"));
        assert!(swept.records.len() <= requests && lower_bound(&swept) < 5.89);
    }
}

#[test]
fn too_little_time_to_saturate_gives_a_lower_bound() {
    for peak in ["hold", "ramp"] {
        let run = sweep_small(&format!("load.peak = '{peak}'; limits.max_time = '7s'"));
        assert!(run.time <= ms(7200.0) && run.warns("hurried"));
        assert!(lower_bound(&run) < 6.0);
    }
}

#[test]
fn max_time_cancels_what_is_in_flight() {
    let run = sweep_small("load.peak = 'fixed'; limits.max_time = '7s'");
    assert!(run.time <= ms(7200.0) && run.warns("limit_reached"));
    assert!(run.records.iter().any(|record| record.outcome == Outcome::Cancelled));
    assert!(lower_bound(&run) < 6.0);
}

#[test]
fn a_run_that_ends_during_sync_has_no_capacity() {
    assert_eq!(sweep_small("limits.max_time = '2s'").report.capacity, None);
}

#[test]
fn a_tight_limit_is_not_spent_on_the_default_warm_up() {
    let server = Server { trial: Some(ms(680.0)), ..slots(100, 50.0, 10.0).into() };
    let run = play(&plan("load.rate = 50; limits.max_requests = 20", "output_tokens = 64"), server);
    assert_eq!(run.report.steps[0].figures.requests.ok, 20);
}

#[test]
fn a_run_whose_later_steps_never_ran_does_not_pass_its_gate() {
    let cut_short = |class: &str| {
        play(&plan("load.rate = [1, 500]; limits.max_time = '20s'", class), slots(4, 50.0, 10.0))
    };
    assert_eq!(cut_short("slo = 'ttft=1s'").report.conclusion(), Conclusion::CouldNotMeasure);
    assert_eq!(cut_short("").report.conclusion(), Conclusion::Done);
}

#[test]
fn a_few_short_replies_under_max_rate_do_not_read_as_saturation() {
    for seed in 0..20 {
        let keys = format!(
            "seed = {seed}; load.kind = 'sweep'; load.steps = 0; load.effort = 'quick'; limits.max_rate = 1"
        );
        let run = play(&plan(&keys, "output_tokens = '16..256'"), slots(100, 5.0, 1.0));
        assert!(lower_bound(&run) <= 1.0);
    }
}

#[test]
fn only_a_limit_that_bounds_what_is_sent_counts_as_one() {
    let is_unbounded = |limit: &str| plan(&format!("load.kind = 'sweep'; limits.{limit}"), "").is_unbounded();
    assert!(["max_rate = inf", "max_errors = 10"].into_iter().all(is_unbounded));
    assert!(!["max_rate = 5", "max_total_tokens = 9000", "max_time = '1m'"].into_iter().any(is_unbounded));
}

#[test]
fn once_a_request_is_refused_for_its_tokens_a_shorter_one_is_too() {
    let limiter = Limiter::new(&plan("load.rate = 1; limits.max_total_tokens = 1000", ""));
    let refused = Err(Cause::MaxTotalTokens);
    assert_eq!(
        [600, 600, 10].map(|tokens| limiter.admit(Turn { input_tokens: tokens - 1, output_tokens: 1 }, 0)),
        [Ok(()), refused, refused]
    );
}
