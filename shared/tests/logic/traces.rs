//! Recorded traffic, replayed.

use loadline_shared::base::text::Invalid;
use loadline_shared::load::workload::{Trace, TraceEntry, Turn, Workload};
use loadline_shared::plan::Plan;
use loadline_sim::rig::{assert_near, ms, plan, play_with, slots};

fn workload(plan: &Plan, entries: &[(f64, u32, &[u64])]) -> Result<Workload, Invalid> {
    let entry = |&(at, input_tokens, blocks): &(f64, u32, &[u64])| TraceEntry {
        link: None,
        at: ms(at),
        asked: Turn { input_tokens, output_tokens: 3 },
        class: None,
        blocks: blocks.into(),
    };
    Workload::new(plan, Vec::new(), Trace::new(entries.iter().map(entry).collect()))
}

const ENTRIES: [(f64, u32, &[u64]); 4] =
    [(5000.0, 600, &[1, 2]), (5000.0, 1100, &[1, 3, 4]), (9000.0, 1200, &[1, 3, 4]), (6000.0, 9, &[])];

#[test]
fn each_speed_is_a_step_that_sends_every_entry_at_its_time() {
    let plan = plan("load.trace = 't'; load.speed = [1, 4]", "");
    let run = play_with(&plan, workload(&plan, &ENTRIES).unwrap(), slots(8, 10.0, 1.0));
    for (step, speed) in [(0, 1.0), (1, 4.0)] {
        let mut records: Vec<_> =
            run.records.iter().filter(|record| record.step == step && record.measured).collect();
        records.sort_by_key(|record| record.conversation);
        let sent = records
            .iter()
            .map(|record| (record.due - records[0].due, record.planned_input_tokens, record.reusable_tokens));
        let wanted = [(0.0, 600, 0), (0.0, 1100, 512), (1000.0, 9, 0), (4000.0, 1200, 1100)];
        assert_eq!(
            sent.collect::<Vec<_>>(),
            wanted.map(|(at, input, reusable)| (ms(at / speed), input, reusable))
        );
    }
    assert_eq!(run.records.len(), 8);
}

#[test]
fn a_duration_a_count_or_a_warm_up_takes_a_part_of_a_trace() {
    for (keys, measured) in [
        ("load.duration = '2s'", 3),
        ("load.requests = 2", 2),
        ("load.requests = 99", 4),
        ("load.warmup = '500ms'", 2),
    ] {
        let plan = plan(&format!("load.trace = 't'; {keys}"), "");
        let run = play_with(&plan, workload(&plan, &ENTRIES).unwrap(), slots(8, 10.0, 1.0));
        assert_eq!(run.report.steps[0].figures.requests.ok, measured, "{keys}");
    }
}

#[test]
fn a_warm_up_that_takes_the_whole_trace_is_refused() {
    let refusal = workload(&plan("load.trace = 't'; load.warmup = '1m'", ""), &ENTRIES).unwrap_err();
    assert!(refusal.cause.contains("no request"));
}

#[test]
fn a_sweep_sends_the_lengths_of_a_trace_at_its_own_rates() {
    let plan = plan("load.kind = 'sweep'; load.trace = 't'; load.steps = 2", "");
    let run = play_with(&plan, workload(&plan, &ENTRIES).unwrap(), slots(8, 80.0, 10.0));
    assert_near(run.report.capacity.unwrap().rps, 80.0, 0.05);
    assert!(run.records.iter().all(|record| [9, 600, 1100, 1200].contains(&record.planned_input_tokens)));
}

#[test]
fn a_capacity_is_of_the_rows_that_were_sent_and_not_of_the_mean_of_the_file() {
    // A request takes this server the same time whatever its length, and the sweep never reaches the long ones.
    let entry = |nth: u32| TraceEntry {
        link: None,
        at: ms(nth.into()),
        asked: Turn { input_tokens: 9, output_tokens: if nth < 20_000 { 2 + nth % 5 } else { 40 } },
        class: None,
        blocks: [].into(),
    };
    let plan = plan("load.kind = 'sweep'; load.trace = 't'; load.steps = 0", "");
    let workload = Workload::new(&plan, Vec::new(), Trace::new((0..40_000).map(entry).collect())).unwrap();
    assert_near(play_with(&plan, workload, slots(8, 200.0, 0.01)).report.capacity.unwrap().rps, 40.0, 0.05);
}

#[test]
fn a_gap_at_the_end_of_the_duration_counts_in_the_window() {
    let plan = plan("load.trace = 't'; load.duration = '5s'", "");
    let entries: Vec<(f64, u32, &[u64])> =
        (0..20).map(|nth| 50.0 * f64::from(nth)).chain([60e3]).map(|at| (at, 8, &[][..])).collect();
    let run = play_with(&plan, workload(&plan, &entries).unwrap(), slots(8, 10.0, 1.0));
    assert_near(run.report.steps[0].figures.achieved_rps.unwrap(), 4.0, 1e-6);
}
