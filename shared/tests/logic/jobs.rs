//! What rank 0 makes of the tasks' clocks, reports and losses.

use std::sync::Arc;

use loadline_shared::analysis::Health;
use loadline_shared::base::units::Time;
use loadline_shared::control::conductor::{Conductor, Counters, Order, TICK};
use loadline_shared::control::job::{Offset, TaskStatus, TaskSync};
use loadline_shared::control::search::ReadAt;
use loadline_shared::load::limiter::Limiter;
use loadline_shared::load::shard::Shard;
use loadline_shared::load::step::{Load, Step, Traffic, Users};
use loadline_shared::load::workload::{Script, Workload};
use loadline_shared::log::event::{Cause, Event};
use loadline_shared::log::job::Loss;
use loadline_shared::log::record::{ErrorKind, Failure, Outcome, Record};
use loadline_shared::log::session::SessionTurn;
use loadline_shared::log::step::StepKind;
use loadline_shared::report::Conclusion;
use loadline_shared::verdict::Verdict;
use loadline_sim::rig::{Run, ms, plan, play, slots};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::Worded;

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_clock_5_s_off_is_found_within_the_stated_uncertainty_whatever_the_delays(
        ahead in prop_oneof![Just(5000.0), Just(-5000.0)],
        drift in -9e-5..9e-5,
        delays in prop::collection::vec((0.01..40.0, 0.01..40.0), 10..200),
    ) {
        let (mut offset, theirs) = (Offset::default(), |at: f64| ms(at * (1.0 + drift) + ahead));
        for (nth, &(out, back)) in delays.iter().enumerate() {
            let at = 10_000.0 + 1000.0 * nth as f64;
            offset.add(ms(at), theirs(at + out), ms(at + out + back));
            if nth == 3 {
                offset.adopt();
                let quickest = delays[..4].iter().map(|(out, back)| out + back).fold(f64::MAX, f64::min);
                prop_assert!(offset.uncertainty() <= ms(quickest / 2.0 + 0.31));
            }
            if nth >= 3 {
                prop_assert!(offset.here(theirs(at + out)).abs_diff(ms(at + out)) <= offset.uncertainty() + ms(0.005));
                prop_assert_eq!(offset.here(offset.there(ms(at))), ms(at));
            }
        }
    }
}

fn status(at: f64, started: u64) -> TaskStatus {
    TaskStatus { at: ms(at), counters: Counters { started, ..Counters::default() }, ..TaskStatus::default() }
}

/// Task 1's clock is 5 s ahead.
fn task_sync() -> TaskSync {
    let mut task_sync = TaskSync::new(2);
    task_sync.offset(1).add(ms(0.0), ms(5001.0), ms(2.0));
    task_sync.offset(1).adopt();
    task_sync
}

#[test]
fn an_order_gets_the_times_of_the_tasks_clock() {
    let task_sync = task_sync();
    assert_eq!(task_sync.order_for(1, Order::Stop { at: ms(7.0) }), Order::Stop { at: ms(5007.0) });
}

#[test]
fn records_get_the_runs_times_and_ids_and_keep_their_latencies() {
    let mut task_sync = task_sync();
    for (rank, at, started) in [(0, 100.0, 2), (1, 5120.0, 2), (0, 200.0, 3), (1, 5220.0, 3)] {
        task_sync.add_status(rank, status(at, started));
    }
    let read = Some(ReadAt { first: ms(200.0), mean: ms(210.0) });
    assert_eq!((task_sync.counters().started, task_sync.counters().read), (6, read));
    let (ttft, sent) = (Some(ms(30.0)), Some(ms(5011.0)));
    let begun_at = |at: f64| Some(SessionTurn { due: ms(at), ..SessionTurn::default() });
    let session = begun_at(5005.0);
    let record =
        Record { id: 1, due: ms(5010.0), sent, ended: ms(5090.0), ttft, session, ..Record::default() };
    let retried = task_sync.add_record(1, Record { retry_in: ttft, ..record.clone() }).unwrap();
    let moved = Record {
        id: 3,
        task: Some(1),
        due: ms(10.0),
        sent: Some(ms(11.0)),
        ended: ms(90.0),
        session: begun_at(5.0),
        ..record.clone()
    };
    assert_eq!((retried.id, task_sync.add_record(1, record)), (3, Some(moved)));
    let ids = [(1, 2), (0, 2), (0, 0), (1, 3), (1, 2)].map(|(rank, id)| {
        task_sync.add_record(rank, Record { id, ..Record::default() }).map(|record| record.id)
    });
    assert_eq!(ids, [Some(5), Some(4), Some(0), None, None]);
}

#[test]
fn a_lost_task_is_not_waited_for_and_the_loss_dates_from_its_oldest_request() {
    let mut task_sync = task_sync();
    [(5100.0, 1), (5200.0, 3), (5300.0, 4)]
        .into_iter()
        .for_each(|(at, started)| task_sync.add_status(1, status(at, started)));
    task_sync.add_record(1, Record::default()).unwrap();
    let Loss { since, unrecorded, .. } = task_sync.lose(1, String::new());
    assert_eq!((since, unrecorded, task_sync.counters().started), (ms(100.0), 3, 1));
}

#[test]
fn what_is_left_of_a_limit_goes_to_the_tasks_that_will_send() {
    let prices = "cost.price = 'input=1,output=1'";
    let (mut task_sync, limited) = (TaskSync::new(3), |most: u64| {
        Limiter::new(&plan(
            &format!("load.rate = 1; limits = {{ max_requests = {most}, max_total_tokens = {most}, max_cost = {most} }}; {prices}"),
            "",
        ))
        .left()
    });
    for (rank, left) in [(0, 2), (2, 10)] {
        task_sync.add_status(rank, TaskStatus { left: limited(left), ..TaskStatus::default() });
    }
    assert_eq!(task_sync.allowances(Step::SYNC.load).next(), Some(limited(12)));
    let four = Load::Closed(Users { count: 4, ..Users::default() });
    assert!(task_sync.allowances(four).eq([6, 3, 3].map(limited)));
    assert_eq!(Shard { rank: 1, count: 8 }.in_load(four), Shard { rank: 1, count: 4 });
}

#[test]
fn the_users_of_each_task_get_every_row_of_a_file_and_no_conversation_twice() {
    let workload = Arc::new(Workload::synthetic(&plan("load.concurrency = 8", "")));
    let step = Step::steered(StepKind::Hold, Load::Closed(Users { count: 8, ..Users::default() }));
    let script = Script::new(&workload, Traffic::new(1, step));
    let mut all = Vec::new();
    for rank in 0..4 {
        let indexes: Vec<u64> = script
            .conversations(Shard { rank, count: 4 })
            .take(400)
            .map(|conversation| conversation.index)
            .collect();
        assert!(
            (0..4).all(|row| (70..130).contains(&indexes.iter().filter(|&index| index % 4 == row).count()))
        );
        all.extend(indexes);
    }
    all.sort();
    assert!(all.into_iter().eq(0..1600));
}

#[test]
fn a_task_that_fails_alone_or_stops_sending_early_gets_a_warning() {
    let plan = plan("load.concurrency = 4; load.requests = 400", "output_tokens = 8");
    let run = || play(&plan, slots(64, 50.0, 10.0));
    let fail = |record: &mut Record| {
        (record.outcome, record.error) = (Outcome::Error, Some(Failure::new(ErrorKind::Connect, "no")));
    };
    let even = run().edited(&plan, |record| {
        record.task = Some(record.id as u32 % 2);
        if record.id % 7 == 0 {
            fail(record);
        }
    });
    assert!(!even.warns("task_errors") && !even.warns("idle_tasks"));
    let uneven = run().edited(&plan, |record| {
        record.task = Some(if record.id < 360 { record.id as u32 % 2 } else { 0 });
        if record.id % 6 == 1 && record.id < 360 {
            fail(record);
        }
    });
    assert!(uneven.warns("task_errors") && uneven.warns("idle_tasks"));
}

#[test]
fn a_task_whose_user_is_thinking_is_not_idle() {
    let plan = plan("load.concurrency = 1; load.requests = 8", "output_tokens = 8; think = '2s'");
    let run =
        play(&plan, slots(64, 50.0, 10.0)).edited(&plan, |record| record.task = Some(record.id as u32 % 2));
    assert!(run.report.tasks.len() == 2 && !run.warns("idle_tasks"));
}

#[test]
fn an_overloaded_step_that_lost_a_task_is_no_evidence() {
    let plan = plan("load.rate = [5, 100]; load.duration = '20s'", "output_tokens = 8; slo = 'ttft=1s'");
    let mut run = play(&plan, slots(4, 50.0, 10.0));
    assert!(
        run.report.analysis().key_step() == Some(1)
            && run.report.steps.most_overloaded().is_some()
            && run.warns("unsettled")
    );
    run.events.push(Event::TaskLost(loss(run.time)));
    let run = run.edited(&plan, |_| {});
    assert!(
        run.report.analysis().key_step() == Some(0)
            && run.report.steps.most_overloaded().is_none()
            && !run.warns("unsettled")
    );
}

fn loss(since: Time) -> Loss {
    Loss { rank: 1, why: "it went".into(), since, unrecorded: 2 }
}

#[test]
fn a_loss_closes_the_window_at_the_last_tick_that_saw_the_whole_load() {
    let plan = plan("load.rate = 10", "");
    let mut conductor = Conductor::new(&plan, &Workload::synthetic(&plan).into(), &[], &Default::default());
    let traffic = conductor.next_traffic().unwrap();
    conductor.begin(&traffic, Time::ZERO);
    conductor.tick(TICK, Counters { next_due: Some(TICK), ..Counters::default() }, &mut []);
    assert_eq!(conductor.lose(loss(TICK)), Some(Order::Cancel));
    conductor.tick(TICK * 51, Counters::default(), &mut []);
    assert!(conductor.is_drained() && conductor.next_traffic().is_none());
    assert_eq!(conductor.into_summary().steps[0].end, Some((TICK, Cause::TaskLost)));
}

#[test]
fn every_step_that_may_lack_a_lost_tasks_records_is_invalid_and_blames_no_server() {
    for slo in ["", "slo = 'ttft=1s'"] {
        let plan = plan(
            "load.pattern = '20:5s,20:5s,20:5s'; load.warmup = '0s'",
            &format!("output_tokens = 8; {slo}"),
        );
        let mut run: Run = play(&plan, slots(64, 50.0, 10.0));
        run.events.extend([
            Event::TaskLost(loss(ms(9900.0))),
            Event::End { at: run.time, cause: Cause::TaskLost, records: None },
        ]);
        let run = run.edited(&plan, |record| {
            record.task = Some(record.id as u32 % 3);
            record.lag = ms(if record.task == Some(2) { 11.0 } else { 0.1 });
        });
        let verdicts: Vec<_> =
            run.report.steps.iter().map(|step| step.figures.verdict == Some(Verdict::Invalid)).collect();
        assert_eq!(verdicts, [false, true, true]);
        assert!(run.report.tasks.iter().map(|task| task.health).eq([
            Health::KeptUp,
            Health::Lost,
            Health::Behind
        ]));
        assert_eq!(run.report.conclusion(), Conclusion::CouldNotMeasure);
        assert!(
            run.warns("task_lost") && !run.answer().contains("because loadline had errors"),
            "{}",
            run.answer()
        );
    }
}
