//! A run as a viewer sees it while it goes on.

use std::time::Duration;

use loadline_shared::control::search::expected_run_time;
use loadline_shared::load::workload::Workload;
use loadline_shared::log::event::Event;
use loadline_shared::log::record::{ErrorKind, Failure, Outcome};
use loadline_shared::plan::Plan;
use loadline_shared::plan::metric::Metric;
use loadline_shared::summary::Summary;
use loadline_sim::engine::Model;
use loadline_sim::rig::{Run, Server, assert_near, ms, plan, play, slots};
use loadline_view::chart;
use loadline_view::live::{Live, PhaseState, Second, Timeline};

/// Follows a run, looking in at every `stride`th tick.
fn follow(plan: &Plan, run: &Run, stride: usize, mut look: impl FnMut(&Summary, &Timeline)) -> Vec<Second> {
    let (mut summary, mut timeline) = (Summary::new(plan), Timeline::default());
    let (mut records, mut ticks) = (run.records.iter().peekable(), 0);
    let last_tick = run.events.iter().filter(|event| matches!(event, Event::Tick { .. })).count();
    for event in &run.events {
        summary.add_event(event).unwrap();
        timeline.add_event(event);
        let Event::Tick { at, .. } = *event else { continue };
        ticks += 1;
        if ticks % stride == 0 || ticks == last_tick {
            while let Some(record) = records.next_if(|record| record.ended <= at) {
                summary.add_record(record).unwrap();
                timeline.add_record(record);
            }
            timeline.catch_up();
            look(&summary, &timeline);
        }
    }
    timeline.seconds().cloned().collect()
}

#[test]
fn a_late_viewer_gets_the_same_seconds_as_one_who_saw_it_all() {
    let plan = plan("load.rate = 40; load.arrival = 'constant'; load.duration = '20s'", "output_tokens = 11");
    let run = play(&plan, slots(64, 50.0, 10.0));
    let seconds = follow(&plan, &run, 1, |_, _| {});
    assert_eq!(seconds, follow(&plan, &run, 1000, |_, _| {}));
    assert!(seconds.len() >= 19);
    for second in &seconds[2..18] {
        assert_near(second.sent, 40.0, 0.03);
        assert_near(second.completed, 40.0, 0.03);
        assert_eq!([second.latency[&Metric::Ttft], second.latency[&Metric::Tpot]], [[50.0; 2], [10.0; 2]]);
    }
}

#[test]
fn a_sweep_goes_through_its_phases_and_never_judges_the_running_step() {
    let plan = plan("load.kind = 'sweep'; load.effort = 'quick'", "output_tokens = 16; slo = 'tpot=30ms'");
    let run = play(&plan, Model::DEMO);
    let mut seen: Vec<String> = Vec::new();
    follow(&plan, &run, 1, |summary, timeline| {
        let live = Live::new(&plan, summary, timeline);
        let now: Vec<_> =
            live.phases.iter().filter(|phase| matches!(phase.state, PhaseState::Now(_))).collect();
        assert_eq!(now.len(), 1);
        seen.push(now[0].name.split(':').next().unwrap().into());
        for row in &live.table.rows {
            let truth = run.report.steps[row.step].figures.verdict;
            assert_eq!(row.verdict, truth.filter(|_| Some(row.step) != live.step));
        }
        let seconds: Vec<Second> = timeline.seconds().cloned().collect();
        assert!(!format!("{:?}", chart::live(&live, &seconds)).contains("NaN"));
        assert_eq!(live.lag_warning, None);
    });
    seen.dedup();
    assert_eq!(seen, ["Sync", "Ramp", "Hold", "Steps", "Refine", "Lengths"]);
}

#[test]
fn a_generator_that_lags_is_warned_of() {
    let plan = plan("load.rate = 20; load.duration = '10s'", "output_tokens = 4");
    let mut warning = None;
    let run = play(&plan, Server { lag: ms(80.0), ..Model::DEMO.into() });
    follow(&plan, &run, 1, |summary, timeline| warning = Live::new(&plan, summary, timeline).lag_warning);
    assert!(warning.unwrap().contains("80 ms behind"));
}

/// The causes in the notices at each second of a run whose requests fail from its fifth second to its tenth.
fn causes_of_failures(plan: &Plan, message: &str) -> (Vec<Vec<String>>, Vec<Second>) {
    let run = play(plan, slots(64, 50.0, 10.0)).edited(plan, |record| {
        if (5..10).contains(&record.ended.as_secs()) {
            (record.outcome, record.error) = (Outcome::Error, Some(Failure::new(ErrorKind::Http, message)));
        }
    });
    let mut causes = Vec::new();
    let seconds = follow(plan, &run, 1, |summary, timeline| {
        causes.push(
            Live::new(plan, summary, timeline).failures.into_iter().map(|notice| notice.cause).collect(),
        );
    });
    (causes, seconds)
}

const STEADY_RATE: &str = "load.rate = 20; load.arrival = 'constant'; load.duration = '25s'";

#[test]
fn failures_are_a_notice_until_ten_seconds_after_the_last() {
    let (causes, seconds) = causes_of_failures(&plan(STEADY_RATE, "output_tokens = 4"), "boom");
    assert_eq!(
        [3, 7, 17, 22].map(|second| causes[second].concat().contains("boom")),
        [false, true, true, false]
    );
    assert_near(seconds[7].failed, 20.0, 0.06);
}

#[test]
fn a_notice_of_failures_holds_no_header_value() {
    let plan = plan(&format!("{STEADY_RATE}; target.headers.X-Team = 'private'"), "output_tokens = 4");
    let cause = causes_of_failures(&plan, "no team private").0[7].concat();
    assert!(cause.contains("no team") && !cause.contains("private"), "{cause}");
}

#[test]
fn a_run_without_an_end_is_running_until_ten_seconds_after_its_last_tick() {
    let plan = plan("load.rate = 5; load.requests = 2", "");
    let (mut summary, seconds) = (Summary::new(&plan), Duration::from_secs);
    summary.setup.since_epoch = seconds(1000);
    summary.add_event(&Event::first_tick(seconds(60))).unwrap();
    assert_eq!([1000, 1069, 1070].map(|now| summary.is_running(seconds(now))), [false, true, false]);
    // The machine has slept for an hour.
    summary.add_event(&Event::Clock { since_epoch: seconds(4600) }).unwrap();
    assert!(summary.is_running(seconds(4661)));
    let events = play(&plan, Model::DEMO).events;
    summary.add_event(events.iter().find(|event| matches!(event, Event::End { .. })).unwrap()).unwrap();
    assert!(!summary.is_running(seconds(4661)));
}

#[test]
fn the_expected_time_is_near_the_time_taken() {
    for (keys, server, latency) in [
        ("load.kind = 'sweep'; load.effort = 'quick'", Model::DEMO, 222.0),
        ("load.kind = 'sweep'", slots(32, 250.0, 50.0), 1000.0),
        ("load.rate = [1, 2]", slots(32, 250.0, 50.0), 1000.0),
    ] {
        let plan = plan(keys, "output_tokens = 16; slo = 'ttft=450ms,tpot=55ms'");
        let taken = play(&plan, Server { trial: Some(ms(latency)), ..server.into() }).time;
        assert_near(
            expected_run_time(&plan, &Workload::synthetic(&plan).mix, ms(latency)).unwrap().as_secs_f64(),
            taken.as_secs_f64(),
            0.2,
        );
    }
}

#[test]
fn the_live_latency_has_the_wait_that_the_verdict_counts() {
    let ttft = |load: &str| {
        let plan = plan(&format!("{load}; load.duration = '5s'"), "output_tokens = 11");
        let late = Server { lag: ms(300.0), ..slots(64, 50.0, 10.0).into() };
        follow(&plan, &play(&plan, late), 1, |_, _| {})[3].latency[&Metric::Ttft][0]
    };
    assert_eq!(["load.rate = 40", "load.concurrency = 8"].map(ttft), [350.0, 50.0]);
}

#[test]
fn the_bar_of_a_run_fills_with_its_time() {
    for rates in ["20", "[10, 20, 30]"] {
        let plan = plan(&format!("load.rate = {rates}; load.duration = '20s'"), "output_tokens = 11");
        let (run, mut shares) = (play(&plan, slots(64, 50.0, 10.0)), Vec::new());
        follow(&plan, &run, 1, |summary, timeline| {
            if let PhaseState::Now(Some(share)) = Live::new(&plan, summary, timeline).phases[0].state {
                shares.push((share, summary.latest.div_duration_f64(run.time)));
            }
        });
        assert!(shares.len() >= 18, "{shares:?}");
        assert!(shares.iter().all(|(share, truth)| (share - truth).abs() < 0.05), "{shares:?}");
    }
}
