//! Users who give up, and what the server then does.

use loadline_shared::analysis::{Abandonment, AbandonmentSource};
use loadline_shared::report::Outcome;
use loadline_shared::verdict::Verdict;
use loadline_sim::rig::{Server, assert_near, ms, plan, play, slots};

use crate::Worded;

#[test]
fn cancelled_requests_are_neither_errors_nor_misses() {
    let class = "output_tokens = 64; cancel = '10%:100ms..300ms'; slo = 'ttft=100ms,e2el=1s,errors=0.5%'";
    let run = play(&plan("load.rate = 50", class), slots(999, 50.0, 10.0));
    let step = &run.report.steps[0];
    assert_near(step.figures.requests.abandoned as f64, step.figures.requests.total() as f64 * 0.1, 0.03);
    assert!(step.has(Verdict::Pass) && step.whole);
    assert!(step.figures.objectives.iter().all(|objective| objective.missed == 0));
    let mut abandoned = run.records.iter().filter(|record| record.hang_up.is_some());
    assert!(abandoned.all(|record| (ms(100.0)..=ms(300.0)).contains(&(record.ended - record.due))));
}

#[test]
fn a_session_goes_on_after_a_cancelled_reply_so_that_long_ones_stay_in_the_figures() {
    let class = "output_tokens = 16; turns = 30; cancel = '10%:100ms'";
    let run = play(&plan("load.rate = 100", class), slots(999, 50.0, 10.0));
    let figures = &run.report.steps[0].figures;
    assert_eq!(figures.sessions.unwrap().finished_share, 1.0);
    assert_near(figures.latency.session.unwrap().mean, 27.0 * 200.0 + 3.0 * 100.0, 0.02);
    assert_near(figures.requests.total() as f64, 3000.0, 0.1);
    assert_near(figures.sessions.unwrap().output_tokens.unwrap().mean, 27.0 * 16.0 + 3.0 * 6.0, 0.02);
}

#[test]
fn a_request_that_is_past_its_limit_when_it_is_cancelled_misses_it() {
    let class = "output_tokens = 64; cancel = '50%:300ms'; slo = 'ttft=100ms'";
    let run = play(&plan("load.rate = 50", class), slots(999, 500.0, 10.0));
    let figures = &run.report.steps[0].figures;
    assert_eq!(figures.objectives[0].missed, figures.requests.total());
}

#[test]
fn a_user_who_runs_out_of_patience_is_a_miss_and_no_error() {
    let class = "output_tokens = 64; patience = '500ms'; slo = 'ttft=10s'";
    let step = |users: u32| {
        play(&plan(&format!("load.concurrency = {users}"), class), slots(4, 50.0, 10.0)).report.steps[0]
            .clone()
    };
    assert!(step(4).has(Verdict::Pass) && step(4).figures.requests.abandoned == 0);
    let crowded = step(16).figures;
    assert_eq!((crowded.verdict, crowded.requests.error), (Some(Verdict::Fail), 0));
    assert_eq!(crowded.objectives[0].missed, crowded.requests.abandoned);
}

#[test]
fn a_run_in_which_every_user_leaves_misses_its_objectives() {
    let run = play(&plan("load.concurrency = 2", "patience = '10ms'; slo = 'ttft=1s'"), slots(4, 50.0, 10.0));
    assert!(run.report.steps[0].has(Verdict::Fail) && run.report.outcome() == Outcome::Measured);
}

#[test]
fn the_report_says_whether_the_server_stops_working_on_abandoned_requests() {
    let cases = [
        ("load.rate = 8", Some(100), AbandonmentSource::Metrics),
        ("load.concurrency = 32", None, AbandonmentSource::Throughput),
    ];
    for (load, kv_cache_requests, source) in cases {
        for (seed, ignores_hang_ups) in (0..10).zip([false, true].into_iter().cycle()) {
            let plan = plan(
                &format!("seed = {seed}; {load}; load.duration = '2m'"),
                "output_tokens = '100..200'; cancel = '20%:200ms..2500ms'",
            );
            let run =
                play(&plan, Server { kv_cache_requests, ignores_hang_ups, ..slots(20, 50.0, 10.0).into() });
            let expected = Abandonment { server_stops: !ignores_hang_ups, source };
            assert_eq!(run.report.steps[0].abandonment, Some(expected), "{load}, seed {seed}");
        }
    }
}

#[test]
fn a_server_without_metrics_that_is_never_full_gets_no_finding() {
    let server = Server { ignores_hang_ups: true, ..slots(999, 50.0, 10.0).into() };
    let run = play(&plan("load.rate = 20", "output_tokens = 100; cancel = '20%:200ms'"), server);
    assert_eq!(run.report.steps[0].abandonment, None);
}

#[test]
fn a_run_in_which_every_user_hung_up_says_so() {
    let run = play(&plan("load.rate = 10; load.requests = 20", "patience = '10ms'"), slots(8, 50.0, 10.0));
    assert!(run.answer().contains("hung up"), "{}", run.answer());
}
