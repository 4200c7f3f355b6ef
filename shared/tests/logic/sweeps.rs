//! The capacity that a sweep finds, on simulated servers whose true capacity is known.

use std::time::Duration;

use loadline_shared::log::step::StepKind;
use loadline_shared::verdict::Verdict;
use loadline_sim::engine::{Bucket, Model, Quirks};
use loadline_sim::rig::{Run, Server, assert_near, batch, cases, ms, play_without_records, slots, sweep};
use loadline_view::words;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::Worded;

#[track_caller]
fn assert_capacity(run: &Run, truth: f64, tolerance: f64) {
    let capacity = run.report.capacity.unwrap();
    assert_near(capacity.rps, truth, tolerance);
    assert!(capacity.saturated, "{:?}", run.report.warnings);
    assert!(
        (capacity.low.unwrap()..=capacity.high.unwrap()).contains(&truth),
        "{capacity:?} against {truth}"
    );
}

#[test]
fn the_hold_finds_the_capacity_of_servers_that_queue_shed_and_batch() {
    let sheds = Model { max_queue: Some(8), ..slots(64, 50.0, 10.0) };
    let quirks = Quirks { jitter: 0.5, cold: ms(5000.0), ..Quirks::NONE };
    let noisy = Model { quirks, ..batch(64, 10.0, 0.2, 5.0) };
    for (server, tokens, truth, most_seconds) in [
        (slots(4, 50.0, 10.0), "64", 5.882, 75),
        (slots(4, 50.0, 10.0), "8..120", 5.882, 75),
        (slots(1, 2000.0, 500.0), "17", 0.1, 900),
        (sheds, "32..96", 94.12, 75),
        (slots(1000, 200.0, 58.0), "32", 500.5, 210),
        (batch(256, 8.0, 0.08, 3.0), "32..96", 98.8, 150),
        (noisy, "32..96", 35.97, 210),
    ] {
        let run = sweep(server, "load.steps = 0", &format!("output_tokens = '{tokens}'"));
        assert_capacity(&run, truth, 0.02);
        let capacity = run.report.capacity.unwrap();
        assert!(capacity.high.unwrap() - capacity.low.unwrap() <= 0.1 * truth, "{capacity:?}");
        assert!(run.time.as_secs() <= most_seconds, "{server:?} took {:?}", run.time);
        assert!(run.steps(StepKind::Rate).is_empty());
    }
}

#[test]
fn every_peak_works_at_every_effort_and_more_effort_takes_longer() {
    for (peak, tolerance) in [("hold", 0.02), ("ramp", 0.1), ("fixed", 0.02)] {
        let times = ["quick", "normal", "thorough"].map(|effort| {
            let keys = format!("load.steps = 2; load.peak = '{peak}'; load.effort = '{effort}'");
            let run = sweep(slots(16, 50.0, 10.0), &keys, "output_tokens = 16");
            assert_capacity(&run, 80.0, tolerance);
            run.time
        });
        assert!(times.is_sorted_by(|a, b| a < b), "{peak}: {times:?}");
    }
}

/// A search for capacity by the ramp, with replies of so many `tokens`.
fn ramp(server: Model, tokens: u32) -> Run {
    sweep(server, "load.steps = 0; load.peak = 'ramp'", &format!("output_tokens = {tokens}"))
}

#[test]
fn the_ramp_peak_is_within_a_tenth_on_a_server_with_slots() {
    for (run, truth) in [(ramp(slots(4, 50.0, 10.0), 64), 5.882), (ramp(slots(1000, 200.0, 58.0), 32), 500.5)]
    {
        assert_capacity(&run, truth, 0.1);
        assert!(!run.warns("ramp_on_batching"));
    }
}

#[test]
fn the_ramp_peak_warns_on_a_batching_server() {
    let batching = ramp(Model::DEMO, 16);
    assert_capacity(&batching, 59.05, 0.2);
    assert!(batching.warns("ramp_on_batching"));
}

#[test]
fn the_fixed_peak_is_a_lower_bound_on_a_large_server() {
    let run = sweep(slots(1000, 200.0, 58.0), "load.steps = 0; load.peak = 'fixed'", "output_tokens = 32");
    let capacity = run.report.capacity.unwrap();
    assert_near(capacity.rps, 256.26, 0.01);
    assert!(!capacity.saturated && capacity.high.is_none() && run.warns("capacity_lower_bound"));
    assert_eq!(run.steps(StepKind::Throughput)[0].concurrency, Some(512));
}

#[test]
fn a_server_that_cuts_replies_short_is_measured_in_the_replies_it_gives() {
    let server = Server { natural_length: Some((16.0, 0.0)), ..slots(4, 50.0, 10.0).into() };
    let run = sweep(server, "load.steps = 0", "output_tokens = 64");
    assert_capacity(&run, 20.0, 0.02);
    assert_near(run.report.capacity.unwrap().output_tps.unwrap(), 320.0, 0.02);
}

#[test]
fn on_a_batch_without_a_cap_the_climb_ends_near_the_asymptote_or_at_a_latency_bound() {
    let bounded = [0.20, 0.23, 0.26, 0.30, 0.35].map(|per_sequence| {
        let run = sweep(
            batch(100_000, 160.0, per_sequence * 4.0, 0.0),
            "load.steps = 0; load.effort = 'quick'",
            "output_tokens = 4",
        );
        assert_near(run.report.capacity.unwrap().rps, 1000.0 / (16.0 * per_sequence), 0.08);
        words::warnings(&run.report).iter().any(|warning| warning.message.contains("no cap on its batch"))
    });
    assert!(bounded.contains(&true));
}

#[test]
fn a_generator_that_lags_is_not_taken_for_a_saturated_server() {
    for peak in ["hold", "ramp", "fixed"] {
        let server = Server { lag: ms(80.0), ..slots(1000, 50.0, 10.0).into() };
        let run = sweep(server, &format!("load.steps = 0; load.peak = '{peak}'"), "output_tokens = 16");
        assert!(!run.report.capacity.unwrap().saturated, "{peak}");
        assert!(
            words::warnings(&run.report)
                .iter()
                .any(|warning| warning.message.contains("could not send requests fast enough"))
        );
    }
}

#[test]
fn steps_are_evenly_spaced_above_the_sync_rate_or_from_zero() {
    for (slot_count, expected) in [(5, [10.0, 15.0, 20.0, 25.0]), (1, [1.25, 2.5, 3.75, 5.0])] {
        let run = sweep(slots(slot_count, 50.0, 10.0), "load.steps = 4", "output_tokens = 16");
        let steps = run.steps(StepKind::Rate);
        assert_eq!(steps.len(), 4);
        steps
            .iter()
            .zip(expected)
            .for_each(|(step, rate)| assert_near(step.figures.offered_rps.unwrap(), rate, 0.01));
    }
}

#[test]
fn the_fixed_peak_waits_for_whole_replies_that_come_in_waves() {
    let server = Server { streams: false, ..batch(512, 10.0, 1.0, 0.0).into() };
    let run = sweep(server, "load.steps = 0; load.peak = 'fixed'", "output_tokens = 64");
    assert_capacity(&run, 512.0 / (64.0 * 0.522), 0.05);
}

#[test]
fn a_large_batch_of_short_replies_is_climbed_to_its_cap() {
    for size in [300, 360, 430] {
        let run = sweep(batch(size, 5.0, 0.1, 3.0), "load.steps = 0", "output_tokens = 16");
        assert_capacity(&run, 1000.0 / (16.0 * (5.0 / size as f64 + 0.1) + 3.0), 0.02);
    }
}

#[test]
fn a_batch_whose_two_users_take_turns_is_not_taken_for_full() {
    let run = sweep(batch(32, 20.0, 0.0, 10.0), "load.steps = 0", "output_tokens = 1");
    assert_capacity(&run, 32.0 / 0.34, 0.02);
}

#[test]
fn a_limit_on_tokens_is_measured_with_the_planned_lengths_and_not_by_its_burst() {
    for (engine, burst) in [(slots(1000, 100.0, 20.0), 1), (batch(256, 16.0, 0.2, 2.0), 60)] {
        let bucket = Some(Bucket::new(15_000.0, Duration::from_secs(burst)));
        let metered = Model { quirks: Quirks { bucket, ..Quirks::NONE }, ..engine };
        let run = sweep(metered, "load.steps = 0", "input_tokens = '16..496'; output_tokens = '8..24'");
        assert_capacity(&run, 15_000.0 / 272.0, 0.02);
    }
}

#[test]
fn the_users_stop_doubling_once_a_limit_on_tokens_refuses_most_requests() {
    let case = cases::named("Hosted, with a token bucket");
    for (seed, method) in [(3069, "steps"), (3066, "model"), (3071, "model")] {
        let keys = format!(
            "seed = {seed}; load.kind = 'sweep'; load.steps = 0; load.method = '{method}'; limits.max_requests = 500000"
        );
        let run = play_without_records(&case.plan(&keys, Some(&case.slo)), case.server);
        assert_capacity(&run, 9.56, 0.04);
        assert!(run.steps(StepKind::Hold).iter().all(|hold| hold.concurrency < Some(250)), "{seed}");
    }
}

#[test]
fn requests_that_a_limit_never_takes_fail_the_sweep_rather_than_skew_it() {
    let bucket = Some(Bucket::new(1000.0, Duration::from_secs(1)));
    let metered = Model { quirks: Quirks { bucket, ..Quirks::NONE }, ..slots(100, 100.0, 10.0) };
    let run = sweep(metered, "load.steps = 0", "input_tokens = '1..1500'; output_tokens = 8");
    assert!(run.warns("run_failed") && run.report.capacity.is_none_or(|capacity| !capacity.saturated));
}

/// A search for capacity by the method `peak`.
fn with_peak(server: Model, peak: &str) -> Run {
    sweep(server, &format!("load.steps = 0; load.peak = '{peak}'"), "output_tokens = 16")
}

#[test]
fn the_ramp_peak_warns_on_a_server_that_sheds() {
    let sheds = Model { max_queue: Some(8), ..slots(16, 50.0, 10.0) };
    assert!(
        with_peak(sheds, "ramp").warns("peak_on_refusals")
            && !with_peak(sheds, "hold").warns("peak_on_refusals")
    );
}

#[test]
fn the_fixed_peak_warns_on_a_server_that_it_overloads() {
    assert!(with_peak(slots(16, 50.0, 10.0), "fixed").warns("peak_under_flood"));
}

#[test]
fn a_server_that_collapses_under_a_step_is_not_flooded_until_it_has_finished() {
    let crowded = Model { quirks: Quirks { crowding: 2.0, ..Quirks::NONE }, ..slots(32, 100.0, 25.0) };
    for seed in 0..4 {
        let run = sweep(crowded, &format!("seed = {seed}; load.steps = 2"), "output_tokens = 16");
        assert!(
            run.max_in_flight < 1500 && run.time.as_secs() < 200,
            "{} in {:?}",
            run.max_in_flight,
            run.time
        );
    }
}

#[test]
fn the_first_look_at_the_simulated_server_shows_a_knee_in_under_two_minutes() {
    for seed in 0..4 {
        let class = "output_tokens = 16; slo = 'ttft=450ms,tpot=40ms'";
        let run = sweep(Model::DEMO, &format!("seed = {seed}; load.effort = 'quick'"), class);
        assert_capacity(&run, 1000.0 / (16.0 * (13.0 / 48.0 + 0.6) + 3.0), 0.02);
        let verdicts: Vec<_> =
            run.steps(StepKind::Rate).iter().map(|step| step.figures.verdict.unwrap()).collect();
        assert!(
            verdicts.len() >= 8 && verdicts.contains(&Verdict::Pass) && verdicts.contains(&Verdict::Fail)
        );
        assert!(run.time.as_secs() < 110, "{:?}", run.time);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_slotted_server_is_measured_without_a_hint(count in 1..48usize, ttft in 20.0..500.0, itl in 5.0..60.0, tokens in 4..40u32) {
        let truth = count as f64 * 1000.0 / (ttft + itl * f64::from(tokens - 1));
        for (peak, tolerance) in [("hold", 0.02), ("ramp", 0.1)] {
            let keys = format!("load.steps = 0; load.peak = '{peak}'");
            assert_capacity(&sweep(slots(count, ttft, itl), &keys, &format!("output_tokens = {tokens}")), truth, tolerance);
        }
    }
}

#[test]
fn where_throughput_still_creeps_up_the_interval_reaches_further_above_than_below() {
    let run = sweep(batch(512, 1.0, 1.0, 0.0), "load.steps = 0; load.effort = 'quick'", "output_tokens = 8");
    let capacity = run.report.capacity.unwrap();
    assert!(
        capacity.high.unwrap() / capacity.rps > 1.002 * capacity.rps / capacity.low.unwrap(),
        "{capacity:?}"
    );
}

#[test]
fn the_interval_of_capacity_holds_that_of_a_mean_length_which_the_server_chooses() {
    // One slot that makes tokens at a steady pace, so that only the lengths are in doubt.
    let server = Server { natural_length: Some((20.0, 0.8)), ..slots(1, 10.0, 10.0).into() };
    let run = sweep(server, "load.steps = 0; load.effort = 'quick'", "output_tokens = 1000");
    let lengths: Vec<f64> =
        run.records.iter().filter_map(|record| record.output_tokens.map(f64::from)).collect();
    let (sum, n) = (lengths.iter().sum::<f64>(), lengths.len() as f64);
    let squares: f64 = lengths.iter().map(|length| (length - sum / n).powi(2)).sum();
    let capacity = run.report.capacity.unwrap();
    assert!((capacity.rps / capacity.low.unwrap()).ln() >= 1.96 * squares.sqrt() / sum, "{capacity:?}");
}

#[test]
fn a_ramp_that_allows_a_larger_shortfall_goes_further() {
    let sent = |shortfall: &str| {
        let keys = format!("load.steps = 0; load.peak = 'ramp'; load.shortfall = '{shortfall}'");
        sweep(slots(16, 50.0, 10.0), &keys, "output_tokens = 16").records.len()
    };
    assert!(sent("50%") > sent("25%"));
}
