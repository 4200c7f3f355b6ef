//! The window of a step: which requests it measures, and the figures that they give.

use loadline_shared::log::event::Event;
use loadline_shared::log::record::Outcome;
use loadline_shared::report::Conclusion;
use loadline_shared::verdict::Verdict;
use loadline_sim::rig::{Server, assert_near, ms, plan, play, slots};
use loadline_view::table::Table;

use crate::Worded;

const REPLY: &str = "output_tokens = 16";

#[test]
fn a_step_measures_what_falls_due_in_its_window_and_keeps_the_load_on_until_that_ends() {
    let keys = "load.rate = 20; load.arrival = 'constant'; load.duration = '5s'; load.warmup = '1025ms'";
    let run = play(&plan(keys, REPLY), slots(100, 500.0, 10.0));
    let figures = &run.report.steps[0].figures;
    assert_eq!(figures.requests.ok, 100);
    assert_near(figures.achieved_rps.unwrap(), 20.0, 0.011);
    assert_near(figures.output_tps.unwrap(), 320.0, 0.005);
    assert!(
        run.records.iter().all(|record| record.measured == (ms(1025.0)..ms(6025.0)).contains(&record.due))
    );
    let last_measured_end =
        run.records.iter().filter(|record| record.measured).map(|record| record.ended).max().unwrap();
    assert!(run.records.iter().any(|record| record.due + ms(50.0) >= last_measured_end));
}

#[test]
fn a_count_of_requests_is_exact_and_its_window_runs_from_the_first_send_to_the_last_end() {
    for (load, seconds) in [("concurrency = 2", 2.0), ("rate = inf", 1.0), ("concurrency = 50", 1.0)] {
        let run = play(&plan(&format!("load.{load}; load.requests = 20"), REPLY), slots(4, 50.0, 10.0));
        let step = &run.report.steps[0];
        assert_eq!((run.records.len(), step.figures.requests.ok), (20, 20));
        assert_near(step.seconds, seconds, 1e-6);
        assert_near(step.figures.output_tps.unwrap(), 320.0 / seconds, 1e-6);
    }
}

#[test]
fn a_warm_up_before_a_count_is_sent_but_not_measured() {
    for load in ["concurrency = 2", "rate = 10"] {
        let run = play(
            &plan(&format!("load.{load}; load.requests = 20; load.warmup = '2s'"), REPLY),
            slots(4, 50.0, 10.0),
        );
        assert_eq!(run.report.steps[0].figures.requests.ok, 20);
        assert!(run.records.len() > 30);
        assert!(run.records.iter().all(|record| record.measured == (record.due >= ms(2000.0))));
    }
}

#[test]
fn the_default_warm_up_keeps_an_empty_start_and_waves_out_of_the_throughput() {
    let server = Server { trial: Some(ms(7000.0)), ..slots(1000, 1000.0, 400.0).into() };
    let run = play(&plan("load.concurrency = 700", REPLY), server);
    assert_near(run.report.steps[0].figures.achieved_rps.unwrap(), 100.0, 0.01);
}

#[test]
fn arrivals_never_wait_for_replies_and_an_overloaded_step_says_so() {
    let keys = "load.rate = [10, 60]; load.duration = '10s'; load.arrival = 'constant'";
    let run = play(&plan(keys, "output_tokens = 16; slo = 'ttft=100ms'"), slots(4, 50.0, 10.0));
    let [light, heavy] = &run.report.steps[..] else { panic!() };
    assert_eq!((light.settled, light.figures.verdict), (Some(true), Some(Verdict::Pass)));
    assert_eq!((heavy.settled, heavy.figures.verdict), (Some(false), Some(Verdict::Fail)));
    assert!((600..=601).contains(&heavy.figures.requests.ok) && run.max_in_flight > 1000);
    assert_near(heavy.figures.achieved_rps.unwrap(), 20.0, 0.03);
    assert!(run.warns("unsettled"));
    assert_eq!(run.report.conclusion(), Conclusion::MissedObjectives);
    // The backlog behind the measured requests is not waited for.
    assert!(run.records.iter().any(|record| record.outcome == Outcome::Cancelled && !record.measured));
}

#[test]
fn the_server_drains_between_independent_steps() {
    let run = play(&plan("load.concurrency = [12, 1]; load.duration = '2s'", REPLY), slots(4, 50.0, 10.0));
    let of_step = |step| run.records.iter().filter(move |record| record.step == step);
    assert!(of_step(0).map(|record| record.ended).max() <= of_step(1).map(|record| record.due).min());
    assert_eq!(run.report.steps[1].figures.latency.ttft.unwrap().max, Some(50.0));
}

#[test]
fn a_late_generator_makes_a_step_invalid_and_loses_no_request() {
    let server = Server { lag: ms(300.0), ..slots(100, 50.0, 10.0).into() };
    let keys = "load.rate = 10; load.arrival = 'constant'; load.duration = '2950ms'";
    let run = play(&plan(keys, "output_tokens = 2; slo = 'ttft=100ms'"), server);
    let figures = &run.report.steps[0].figures;
    assert_eq!((figures.requests.ok, figures.verdict), (30, Some(Verdict::Invalid)));
    assert_eq!((figures.latency.ttft.unwrap().p99, figures.delay_ms.unwrap().p99), (Some(50.0), Some(300.0)));
    assert_eq!(run.report.conclusion(), Conclusion::CouldNotMeasure);
}

#[test]
fn there_is_a_tick_each_second() {
    let run = play(
        &plan("load.rate = 10; load.arrival = 'constant'; load.duration = '5s'", REPLY),
        slots(4, 50.0, 10.0),
    );
    assert_eq!(
        run.events.iter().filter(|event| matches!(event, Event::Tick { .. })).count() as u64,
        run.time.as_secs() + 1
    );
}

#[test]
fn events_and_records_read_back_from_json_unchanged() {
    let run = play(
        &plan("load.rate = 10; load.arrival = 'constant'; load.duration = '5s'", REPLY),
        slots(4, 50.0, 10.0),
    );
    let json = serde_json::to_string(&(&run.events, &run.records[..3])).unwrap();
    assert_eq!(
        serde_json::from_str::<(Vec<_>, Vec<_>)>(&json).unwrap(),
        (run.events, run.records[..3].to_vec())
    );
}

#[test]
fn a_column_that_has_a_wait_in_it_says_so() {
    let heads = |late_ms: f64| {
        let plan = plan("load.rate = 20; load.requests = 60", "output_tokens = 11; slo = 'ttft=1s'");
        let table =
            Table::steps(&play(&plan, Server { lag: ms(late_ms), ..slots(64, 50.0, 10.0).into() }).report);
        table
            .columns
            .into_iter()
            .map(|(name, _)| name)
            .filter(|name| name.starts_with("TTFT"))
            .collect::<Vec<_>>()
    };
    assert_eq!(heads(1.0), ["TTFT", "TTFT"]);
    assert_eq!(heads(300.0), ["TTFT", "TTFT + delay"]);
}

#[test]
fn failures_are_neither_completions_nor_part_of_a_distribution() {
    let plan = plan("load.concurrency = 1; load.requests = 20", REPLY);
    let run = play(&plan, slots(4, 50.0, 10.0)).edited(&plan, |record| {
        if record.id % 4 == 0 {
            (record.outcome, record.ttft) = (Outcome::Error, Some(ms(1.0)));
        }
    });
    let figures = &run.report.steps[0].figures;
    assert_eq!(figures.latency.ttft.map(|ttft| (ttft.n, ttft.mean)), Some((Some(15), 50.0)));
    assert_near(figures.achieved_rps.unwrap(), 15.0 / 4.0, 1e-6);
}

#[test]
fn one_reply_without_a_count_leaves_the_token_throughput_unmeasured() {
    let plan = plan("load.concurrency = 1; load.requests = 20", REPLY);
    let run = play(&plan, slots(4, 50.0, 10.0)).edited(&plan, |record| {
        if record.id == 7 {
            record.output_tokens = None;
        }
    });
    assert_eq!(run.report.steps[0].figures.output_tps, None);
}

#[test]
fn a_count_of_even_arrivals_falls_due_at_the_planned_rate() {
    let run = play(
        &plan("load.rate = 4; load.arrival = 'constant'; load.requests = 10", REPLY),
        slots(4, 50.0, 10.0),
    );
    assert_eq!(run.summary.arrivals(&run.summary.steps[0]), Some((10.0, 4.0)));
}

#[test]
fn the_wait_for_a_late_first_send_is_no_part_of_a_counted_window() {
    let server = Server { lag: ms(300.0), ..slots(4, 50.0, 10.0).into() };
    let run = play(&plan("load.rate = inf; load.requests = 4", REPLY), server);
    assert_near(run.report.steps[0].seconds, 0.2, 1e-6);
}

#[test]
fn a_run_with_an_invalid_step_could_not_measure_even_if_another_fails() {
    let plan = plan("load.rate = [1, 2]; load.requests = 5", "output_tokens = 16; slo = 'ttft=40ms'");
    let run = play(&plan, slots(16, 50.0, 10.0)).edited(&plan, |record| {
        if record.step == 0 {
            record.lag = ms(20.0);
        }
    });
    let verdicts = [0, 1].map(|nth| run.report.steps[nth].figures.verdict);
    assert_eq!(verdicts, [Some(Verdict::Invalid), Some(Verdict::Fail)]);
    assert_eq!(run.report.conclusion(), Conclusion::CouldNotMeasure);
}

#[test]
fn a_count_of_requests_falls_due_at_exactly_its_rate_and_still_in_bursts() {
    for seed in 0..8 {
        let keys = format!("seed = {seed}; load.rate = 10; load.requests = 100");
        let mut due: Vec<f64> = play(&plan(&keys, REPLY), slots(100, 50.0, 10.0))
            .records
            .iter()
            .map(|record| record.due.as_secs_f64())
            .collect();
        due.sort_by(f64::total_cmp);
        // The last of the hundred gaps follows the last request.
        assert!((9.4..=10.0).contains(&(due[99] - due[0])), "seed {seed}: {}", due[99] - due[0]);
        let short = due.windows(2).filter(|pair| pair[1] - pair[0] < 0.05).count();
        assert!((25..=55).contains(&short), "seed {seed}: {short} gaps under half the mean");
    }
}
