//! Objectives on the gaps between tokens, and the other details of streamed replies.

use loadline_shared::log::record::Record;
use loadline_shared::verdict::Verdict::{self, Fail, Invalid, Pass};
use loadline_sim::rig::{Run, batch, ms, plan, play, slots, sweep};
use loadline_view::sheet;
use loadline_view::words::conditions;

use crate::Worded;

/// A run of 100 replies, each with 100 gaps of 10 ms before `edit` changes its record.
fn judged(slo: &str, edit: impl FnMut(&mut Record)) -> Run {
    let plan = plan(
        "load.rate = 10; load.requests = 100; target.record_header = 'x-replica'",
        &format!("output_tokens = 101; slo = '{slo}'"),
    );
    play(&plan, slots(99, 50.0, 10.0)).edited(&plan, edit)
}

/// The verdict when each reply has so many `long` gaps, of 80 ms.
fn verdict(slo: &str, long: usize) -> Option<Verdict> {
    judged(slo, |record| record.gaps[..long].fill(ms(80.0))).report.steps[0].figures.verdict
}

#[test]
fn itl_is_judged_over_the_pooled_gaps() {
    assert_eq!(
        [verdict("itl=50ms", 1), verdict("itl=50ms", 2), verdict("itl=80ms", 2)],
        [Pass, Fail, Pass].map(Some)
    );
}

#[test]
fn a_stall_is_judged_over_requests() {
    assert_eq!(
        [verdict("stall=50ms", 0), verdict("stall=50ms", 1), verdict("stall=80ms", 1)],
        [Pass, Fail, Pass].map(Some)
    );
}

#[test]
fn a_limit_on_pooled_gaps_says_nothing_of_goodput() {
    let attainment =
        |slo: &str| judged(slo, |record| record.gaps.fill(ms(80.0))).report.steps[0].figures.attainment;
    assert_eq!(
        [attainment("itl=50ms"), attainment("itl=50ms,ttft=1s"), attainment("stall=50ms")],
        [None, Some(1.0), Some(0.0)]
    );
}

#[test]
fn gaps_that_a_late_read_made_are_no_failure_of_the_server() {
    for slo in ["itl=50ms", "stall=50ms"] {
        let verdict = |lag: f64| {
            let run = judged(slo, |record| {
                record.gaps[..5].fill(ms(80.0));
                record.read_lag = ms(lag);
            });
            run.report.steps[0].figures.verdict
        };
        assert_eq!([verdict(70.0), verdict(5.0)], [Some(Invalid), Some(Fail)]);
    }
}

#[test]
fn a_sweep_finds_the_load_at_which_gaps_give_way() {
    let load = |slo: &str| {
        let run = sweep(
            batch(64, 10.0, 0.5, 0.0),
            "load.effort = 'quick'",
            &format!("output_tokens = 32; slo = '{slo}'"),
        );
        run.report.slo_load.unwrap().load.value
    };
    // A forward pass takes 20 ms with 20 requests in the batch, which is the mean at 31 requests a second.
    let (median, tail, stall) = (load("itl.p50=20ms"), load("itl=20ms"), load("stall=20ms"));
    assert!(
        (27.0..35.0).contains(&median) && tail < median * 0.9 && stall < median * 0.9,
        "{median} {tail} {stall}"
    );
}

#[test]
fn the_servers_cadence_stands_beside_the_one_that_arrived() {
    let run =
        judged("ttft=100ms,tpot=20ms,e2el=2s", |record| record.server_ms.extend([("decode".into(), 800.0)]));
    let sheet = sheet::streaming(&run.report, &run.report.steps[0], "default", None);
    let rows: Vec<String> =
        sheet.text().1.iter().map(|row| format!("{} {} {}", row[0], row[2], row[3])).collect();
    assert_eq!(rows[..2], ["Server TPOT Server 8.00", "TPOT Client 10.0"]);
    assert!(
        sheet.note.contains("such a reply takes 2,100 ms, and the E2EL limit is 2,000 ms"),
        "{}",
        sheet.note
    );
}

#[test]
fn the_conditions_of_a_step_state_its_objectives_and_workload() {
    let run =
        judged("ttft=100ms,tpot=20ms,e2el=2s", |record| record.server_ms.extend([("decode".into(), 800.0)]));
    let said: String =
        conditions(&run.report, &run.report.steps[0], "default").into_iter().map(|line| line.1).collect();
    for part in [
        "TPOT p99 within 20 ms",
        "poisson",
        "256 tokens",
        "101 tokens",
        "streamed",
        "should have been sent",
        "until the reply reaches this machine",
    ] {
        assert!(said.contains(part), "{said}");
    }
}

/// A run whose requests 40, 0 and 7 are the slowest, in that order. Each request has an id from the server.
fn with_three_slow_requests() -> Run {
    judged("ttft=1s", |record| {
        record.request_id = Some(format!("id-{}", record.id));
        record.ttft = Some(ms(match record.id {
            0 => 900.0,
            40 => 950.0,
            7 => 300.0,
            _ => 50.0,
        }));
    })
}

#[test]
fn the_first_request_is_reported_as_the_cold_start() {
    let run = with_three_slow_requests();
    assert_eq!(run.report.cold_start.map(|first| (first.ttft_ms, first.measured)), Some((Some(900.0), true)));
}

#[test]
fn the_slowest_requests_are_listed_with_their_ids() {
    let run = with_three_slow_requests();
    let ids: Vec<_> =
        run.report.steps[0].figures.slowest.iter().map(|slow| slow.request_id.as_deref().unwrap()).collect();
    assert_eq!(ids[..3], ["id-40", "id-0", "id-7"]);
}

#[test]
fn a_header_splits_the_figures_by_its_values() {
    let run = judged("ttft=1s", |record| {
        let (name, ttft) =
            [("a", 50.0), ("b", 70.0), ("", 90.0)][(record.id % 10).saturating_sub(7) as usize];
        record.headers.extend((!name.is_empty()).then(|| ("x-replica".into(), name.into())));
        record.ttft = Some(ms(ttft));
    });
    let splits = run.report.steps[0].figures.by_header["x-replica"].iter();
    let splits: Vec<_> = splits
        .map(|entry| (entry.value.as_deref(), entry.requests.ok, entry.latencies.ttft_ms.unwrap().p50))
        .collect();
    assert_eq!(splits, [(None, 10, 90.0), (Some("a"), 80, 50.0), (Some("b"), 10, 70.0)]);
}

#[test]
fn a_header_with_many_values_gives_a_bounded_number_of_parts() {
    let each =
        judged("ttft=1s", |record| drop(record.headers.insert("x-replica".into(), record.id.to_string())));
    let splits = &each.report.steps[0].figures.by_header["x-replica"];
    assert_eq!((splits.len(), splits.iter().map(|entry| entry.requests.ok).sum::<u64>()), (65, 100));
}

#[test]
fn a_header_that_no_reply_has_gets_a_warning() {
    let each =
        judged("ttft=1s", |record| drop(record.headers.insert("x-replica".into(), record.id.to_string())));
    assert!(judged("ttft=1s", |_| {}).warns("header_not_seen") && !each.warns("header_not_seen"));
}

#[test]
fn a_buffered_stream_passes_no_objective_on_tpot_or_stalls() {
    for slo in ["tpot=20ms", "stall=20ms"] {
        let run = judged(slo, |record| {
            (record.ttft, record.tpot) = (record.e2el, Some(ms(0.05)));
            record.gaps.fill(ms(0.05));
        });
        assert_eq!(run.report.steps[0].figures.verdict, None, "{slo}");
    }
}

#[test]
fn a_saved_count_of_more_cached_tokens_than_the_prompt_has_gives_no_hit_rate() {
    let run =
        judged("ttft=1s", |record| (record.input_tokens, record.cached_tokens) = (Some(256), Some(1024)));
    assert_eq!(run.report.steps[0].figures.cache_hit_rate, None);
}

#[test]
fn reasoning_that_leaves_no_room_for_an_answer_is_warned_of() {
    let streamed = |record: &mut Record| record.answer = None;
    let hidden = |record: &mut Record| {
        (record.ttft, record.answer, record.tpot, record.chunks) = (None, None, None, 0);
        (record.reasoning_tokens, record.gaps) = (record.output_tokens, Vec::new());
    };
    assert!(judged("e2el=9s", streamed).warns("no_answer") && judged("e2el=9s", hidden).warns("no_answer"));
    assert!(!judged("e2el=9s", |_| {}).warns("no_answer"));
}
