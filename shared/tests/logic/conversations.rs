//! Turns, think time, shared prefixes and the rows of a dataset.

use std::collections::BTreeMap;
use std::sync::Arc;

use loadline_shared::load::shard::Shard;
use loadline_shared::load::step::Traffic;
use loadline_shared::load::workload::{Origin, ReplyLength, RowTurn, Script, Workload};
use loadline_shared::log::record::Record;
use loadline_shared::log::step::StepKind;
use loadline_sim::rig::{Run, Server, assert_near, ms, plan, play, slots, sweep};

use crate::Worded;

fn conversations(run: &Run) -> BTreeMap<(u32, u64), Vec<&Record>> {
    let mut all = BTreeMap::<_, Vec<&Record>>::new();
    run.records
        .iter()
        .for_each(|record| all.entry((record.step, record.conversation)).or_default().push(record));
    all
}

#[test]
fn a_turn_falls_due_after_the_think_time_and_carries_the_prefix_once() {
    let class = "input_tokens = 10; output_tokens = 4; prefix_tokens = 100; turns = 3; think = '2s'";
    for load in ["rate = 6", "concurrency = 4"] {
        let run = play(&plan(&format!("load.{load}; load.requests = 36"), class), slots(8, 50.0, 10.0));
        assert_eq!(run.records.len(), 36);
        for turns in conversations(&run).values() {
            let lengths: Vec<u32> = turns.iter().map(|turn| turn.planned_input_tokens).collect();
            assert_eq!(lengths, [110, 124, 138], "{load}");
            for pair in turns.windows(2) {
                assert_eq!(pair[1].due, pair[0].ended + ms(2000.0));
                assert_eq!(pair[1].reusable_tokens, pair[0].planned_input_tokens + 4);
            }
        }
    }
}

#[test]
fn a_failed_turn_ends_its_conversation_and_a_counted_step_still_has_its_count() {
    let mut model = slots(2, 200.0, 10.0);
    model.max_queue = Some(0);
    let run = play(&plan("load.rate = 10; load.requests = 200", "output_tokens = 4; turns = 4"), model);
    assert_eq!(run.records.len(), 200);
    assert!(run.records.iter().filter(|record| !record.is_ok()).count() > 10);
    assert!(
        conversations(&run).values().all(|turns| turns[..turns.len() - 1].iter().all(|turn| turn.is_ok()))
    );
}

#[test]
fn each_step_of_a_sweep_has_every_turn_in_its_share_and_gets_its_rate() {
    for seed in 0..3 {
        let server = Server { trial: Some(ms(200.0)), ..slots(16, 50.0, 10.0).into() };
        let run = sweep(
            server,
            &format!("seed = {seed}; load.effort = 'quick'"),
            "output_tokens = 16; turns = 4; think = '2s'",
        );
        assert_near(run.report.capacity.unwrap().rps, 80.0, 0.05);
        for step in run.steps(StepKind::Rate) {
            let (figures, offered) = (&step.figures, step.figures.offered_rps.unwrap());
            assert_eq!(figures.by_turn.len(), 4);
            figures
                .by_turn
                .iter()
                .for_each(|turn| assert_near(turn.requests as f64, figures.requests.ok as f64 / 4.0, 0.2));
            if offered < 72.0 {
                assert_near(figures.achieved_rps.unwrap(), offered, 0.1);
            }
        }
    }
}

#[test]
fn the_search_for_capacity_leaves_out_think_time() {
    let time = |think: &str| {
        let class = format!("output_tokens = 16; turns = 3; think = '{think}'");
        sweep(slots(16, 50.0, 10.0), "load.steps = 0", &class).time
    };
    assert_eq!(time("0s"), time("10m"));
}

#[test]
fn the_best_hit_rate_counts_a_prefix_from_its_second_use() {
    let class = "input_tokens = 100; output_tokens = 2; prefix_tokens = 300; prefixes = 2";
    let run = play(&plan("load.concurrency = 1; load.requests = 20", class), slots(1, 5.0, 5.0));
    assert_near(
        run.report.steps[0].figures.best_cache_hit_rate.unwrap(),
        18.0 * 300.0 / (20.0 * 400.0),
        1e-9,
    );
}

/// The rows of the first conversations, of a dataset whose rows have so many turns.
fn rows(class: &str, turns: &[usize], conversations: usize) -> Vec<Vec<usize>> {
    let plan = plan("load.rate = 1", &format!("data = 'rows'; {class}"));
    let outline = turns.iter().map(|&turns| vec![RowTurn::new(5, ReplyLength::Unknown); turns]);
    let workload = Arc::new(Workload::new(&plan, vec![Some(outline.collect())], None).unwrap());
    let row = |origin| if let Origin::Row { row, .. } = origin { row } else { panic!("{origin:?}") };
    let each = Script::new(&workload, Traffic::TRIAL).conversations(Shard::WHOLE).take(conversations);
    each.map(|conversation| conversation.parts.iter().map(|part| row(part.origin)).collect()).collect()
}

#[test]
fn rows_go_in_file_order_and_wrap_round() {
    assert_eq!(rows("", &[1, 1, 1], 5).concat(), [0, 1, 2, 0, 1]);
}

#[test]
fn short_rows_are_joined_and_long_ones_cut_to_the_turns_that_were_asked_for() {
    assert_eq!(rows("turns = 2", &[1, 1, 1], 2), [[0, 1], [2, 0]]);
    assert_eq!(rows("turns = 2", &[3, 1], 3), [vec![0, 0], vec![1], vec![0, 0]]);
}

#[test]
fn shuffled_rows_are_each_sent_once() {
    let mut shuffled = rows("shuffle = true", &[1; 50], 50).concat();
    assert!(!shuffled.is_sorted());
    shuffled.sort();
    assert_eq!(shuffled, (0..50).collect::<Vec<_>>());
}

#[test]
fn a_step_whose_conversations_never_reach_its_rate_says_so() {
    let warns = |keys: &str| {
        play(&plan(keys, "output_tokens = 4; turns = 4; think = '2s'"), slots(64, 50.0, 10.0))
            .warns("other_rate")
    };
    assert!(warns("load.rate = 10; load.requests = 40"));
    assert!(!warns("load.rate = 10"));
}

#[test]
fn the_fixed_peak_is_measured_over_every_turn() {
    let run = sweep(
        slots(4, 50.0, 10.0),
        "load.peak = 'fixed'; load.steps = 0; limits.max_concurrency = 200",
        "output_tokens = 16; turns = 6",
    );
    assert_eq!(run.steps(StepKind::Throughput)[0].figures.by_turn.len(), 6);
}
