//! The requests of a step depend on the seed alone, however they are split among threads and machines.

use std::sync::Arc;

use loadline_shared::base::units::Time;
use loadline_shared::control::conductor::Conductor;
use loadline_shared::load::limiter::Limiter;
use loadline_shared::load::schedule::{Completion, Schedule, Start, Timetable};
use loadline_shared::load::shard::Shard;
use loadline_shared::load::workload::{ReplySize, Script, Turn, Workload};
use loadline_shared::log::record::{Outcome, Record};
use loadline_shared::plan::Plan;
use loadline_sim::rig::{ms, plan};

/// The requests of the plan's first step, split among `shards` and `threads`, to a server that answers at once.
fn sent(plan: &Plan, shards: u64, threads: u64) -> Vec<(u64, Time, Turn, usize)> {
    let workload = Arc::new(Workload::synthetic(plan));
    let script = Script::new(
        &workload,
        Conductor::new(plan, &workload, &[], &Default::default()).next_traffic().unwrap(),
    );
    let (mut sent, load) = (Vec::new(), script.traffic.step.load);
    for shard in (0..shards).map(|rank| Shard { rank, count: shards }) {
        let limiter = Arc::new(Limiter::new(plan));
        limiter.allow(limiter.left().part(shard, load));
        let timetable = Arc::new(Timetable::new(&script, limiter, shard));
        let mut source = script.conversations(shard.in_load(load));
        let mut schedules: Vec<_> =
            (0..threads).map(|n| Schedule::new(timetable.clone(), shard.thread(n, threads))).collect();
        while let Some(schedule) =
            schedules.iter_mut().filter(|s| s.next_due().is_some()).min_by_key(|s| s.next_due())
        {
            if let Some(Start { user, due, conversation, .. }) =
                schedule.poll(schedule.next_due().unwrap(), || source.next())
            {
                let record = Record { outcome: Outcome::Ok, ended: due + ms(1.0), ..Record::default() };
                let mut completion = Completion::new(user, &conversation, &record);
                completion.next = conversation
                    .after(ReplySize { tokens: conversation.asked.output_tokens, ..ReplySize::default() });
                schedule.release(completion);
                sent.push((conversation.index, due, conversation.asked, conversation.class));
            }
        }
    }
    sent.sort_by_key(|request| (request.0, request.1));
    sent
}

const LENGTHS: &str = "input_tokens = '100~30'; output_tokens = '1..99'";

#[test]
fn the_requests_do_not_depend_on_the_number_of_threads_or_machines() {
    for load in ["rate = 50", "concurrency = 6"] {
        let plan = plan(&format!("load.{load}; load.requests = 101"), LENGTHS);
        let alone = sent(&plan, 1, 1);
        assert_eq!(alone.len(), 101);
        for (shards, threads) in [(1, 4), (3, 1), (2, 3)] {
            assert_eq!(sent(&plan, shards, threads), alone, "{load} on {shards} × {threads}");
        }
    }
}

#[test]
fn classes_and_later_turns_do_not_depend_on_the_number_of_threads() {
    let classes = format!("{LENGTHS}; turns = '1..5'; think = '1s..2s'; [[class]]; name = 'b'; weight = 0.5");
    let plan = plan("load.rate = 50; load.requests = 300", &classes);
    let alone = sent(&plan, 1, 1);
    assert_eq!((alone.len(), &alone), (300, &sent(&plan, 1, 4)));
}

#[test]
fn a_limit_is_shared_among_shards_and_threads() {
    let plan = plan("load.rate = 50; limits.max_requests = 37", LENGTHS);
    assert_eq!(sent(&plan, 4, 3).len(), 37);
}

#[test]
fn fewer_users_than_shards_or_a_warm_up_change_no_request() {
    for load in ["concurrency = 2", "rate = 50; load.warmup = '1s'", "concurrency = 2; limits.max_rate = 10"]
    {
        let plan = plan(&format!("load.{load}; load.requests = 102"), LENGTHS);
        let alone = sent(&plan, 1, 1);
        for shards in [4, 7] {
            let split = sent(&plan, shards, 1);
            assert!(
                split.iter().map(|request| request.2).eq(alone.iter().map(|request| request.2)),
                "{load} on {shards}"
            );
            assert_eq!(
                split.iter().map(|request| request.1).max(),
                alone.iter().map(|request| request.1).max(),
                "{load}"
            );
        }
    }
}

#[test]
fn the_seed_fixes_arrivals_and_lengths() {
    let with =
        |seed| sent(&plan(&format!("seed = {seed}; load.rate = 50; load.requests = 9"), LENGTHS), 1, 1);
    assert_eq!(with(1), with(1));
    assert!(with(1).iter().zip(with(2)).skip(1).all(|(a, b)| a.1 != b.1 && a.2 != b.2));
}
