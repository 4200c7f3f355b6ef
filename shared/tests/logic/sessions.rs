//! Whole sessions: their times, their objectives, compaction, and the order of a recorded one.

use std::time::Duration;

use loadline_shared::analysis::diagnosis::Evidence;
use loadline_shared::load::workload::{
    Dependency, History, SessionLink, Trace, TraceEntry, Trigger, Turn, Workload,
};
use loadline_shared::log::record::{ErrorKind, Failure, Outcome};
use loadline_shared::plan::Plan;
use loadline_shared::verdict::Verdict;
use loadline_sim::rig::{Run, Server, assert_near, ms, plan, play, play_with, slots, sweep};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;

/// Four replies of 200 ms, with three waits of 100 ms.
const FOUR_TURNS: &str = "output_tokens = 16; turns = 4; think = '100ms'";

#[test]
fn a_session_lasts_from_its_first_request_to_its_last_reply() {
    for load in ["concurrency = 2", "rate = 10"] {
        let run = play(&plan(&format!("load.{load}"), FOUR_TURNS), slots(64, 50.0, 10.0));
        let figures = &run.report.steps[0].figures;
        let sessions = figures.sessions.unwrap();
        assert_near(figures.latency.session.unwrap().p50, 1100.0, 1e-6);
        assert_near(sessions.server_ms.unwrap().p50, 800.0, 1e-6);
        assert_near(sessions.per_second.unwrap(), figures.achieved_rps.unwrap() / 4.0, 0.03);
        assert_eq!((sessions.finished_share, sessions.output_tokens.unwrap().mean), (1.0, 64.0));
    }
}

#[test]
fn sessions_that_outlast_their_window_are_seen_to_their_end() {
    for load in ["concurrency = 20", "rate = 50"] {
        let keys = format!("load.{load}; load.duration = '2s'; load.warmup = '0s'");
        let run = play(&plan(&keys, "output_tokens = 16; turns = '2:1,40:1'"), slots(999, 50.0, 10.0));
        let figures = &run.report.steps[0].figures;
        assert_eq!(figures.sessions.unwrap().finished_share, 1.0, "{load}");
        assert_near(figures.latency.session.unwrap().max.unwrap(), 8000.0, 1e-6);
    }
}

#[test]
fn an_overloaded_open_load_does_not_wait_for_its_sessions_without_end() {
    let class = "output_tokens = 16; turns = 20; slo = 'session.p50=1h'";
    let run = play(
        &plan("load.rate = 200; load.warmup = '0s'; load.duration = '20s'", class),
        slots(2, 50.0, 10.0),
    );
    let figures = &run.report.steps[0].figures;
    assert!(run.time.as_secs() < 300, "{:?}", run.time);
    let sessions = figures.sessions.unwrap();
    assert!(sessions.cut_short > 0 && sessions.turns.is_none() && sessions.server_share.is_none());
    assert_eq!((figures.latency.session, figures.verdict), (None, None));
}

#[test]
fn a_step_does_not_wait_for_hours_for_a_session_whose_user_has_walked_away() {
    let keys = "load.concurrency = 2; load.duration = '20s'; load.warmup = '0s'";
    let run = play(&plan(keys, "output_tokens = 16; turns = 3; think = '1h'"), slots(8, 50.0, 10.0));
    assert!(run.time.as_secs() < 300, "{:?}", run.time);
    assert_eq!(run.report.steps[0].figures.sessions.unwrap().cut_short, 2);
}

#[test]
fn a_sweep_without_an_objective_on_sessions_sees_long_ones_to_their_end() {
    let class = "output_tokens = 16; turns = 30; think = '2s'; slo = 'ttft.p90=1s'";
    let run = sweep(slots(4, 50.0, 10.0), "load.by = 'concurrency'", class);
    let passing: Vec<_> = run.report.steps.iter().filter(|step| step.has(Verdict::Pass)).collect();
    assert!(passing.len() > 2);
    assert!(passing.iter().filter_map(|step| step.figures.sessions).all(|sessions| sessions.cut_short == 0));
}

#[test]
fn a_sweep_of_long_sessions_finds_the_capacity_and_does_not_flood_the_server() {
    for turns in ["4", "15", "30", "'1..60'"] {
        let run =
            sweep(slots(4, 50.0, 10.0), "load.steps = 0", &format!("output_tokens = 16; turns = {turns}"));
        let cancelled: u64 = run.report.steps.iter().map(|step| step.figures.requests.cancelled).sum();
        assert!(cancelled < 50, "{turns}: {cancelled}");
        assert_near(run.report.capacity.unwrap().rps, 20.0, 0.03);
    }
}

#[test]
fn a_session_with_a_failed_turn_has_failed_and_misses_its_objective() {
    let plan = plan("load.concurrency = 4", &format!("{FOUR_TURNS}; slo = 'session.p90=2s,errors=50%'"));
    let run = play(&plan, slots(64, 50.0, 10.0));
    assert!(run.report.steps[0].has(Verdict::Pass));
    let run = run.edited(&plan, |record| {
        if record.turn == 3 && record.conversation % 4 == 0 {
            let failure = Failure::new(ErrorKind::Http, "This model's maximum context length is 8192 tokens");
            (record.outcome, record.error) = (Outcome::Error, Some(failure));
        }
    });
    let sessions = run.report.steps[0].figures.sessions.unwrap();
    assert_near(sessions.finished_share, 0.75, 0.03);
    assert_eq!([sessions.failed, sessions.beyond_context], [sessions.started - sessions.finished; 2]);
    assert!(run.report.steps[0].has(Verdict::Fail));
}

#[test]
fn a_sweep_finds_the_agents_whose_sessions_meet_the_objective() {
    // With n agents on 4 slots, a turn and its tool take n × 50 ms. So a session takes n × 200 − 100 ms.
    let class = "output_tokens = 16; turns = 4; tool_tokens = 50; tool_time = '100ms'; think = '100ms'; slo = 'session.p90=2s'";
    let run = sweep(slots(4, 50.0, 10.0), "load.by = 'concurrency'", class);
    assert_eq!(run.report.slo_load.unwrap().load.value, 10.0);
}

#[test]
fn sessions_that_are_slow_through_their_tools_are_not_blamed_on_the_server() {
    let class = "output_tokens = 16; turns = 4; tool_time = '2s'; slo = 'session=3s'";
    let run = play(&plan("load.concurrency = 2", class), slots(64, 50.0, 10.0));
    assert!(matches!(run.report.diagnosis.unwrap().evidence, Evidence::LongWaits { .. }));
}

#[test]
fn an_agent_s_context_is_compacted_before_it_outgrows_the_window() {
    let class =
        "prefix_tokens = 500; input_tokens = 100; output_tokens = 16; tool_tokens = '100..3000'; turns = 30";
    let server = Server { context_window: Some(4000), ..slots(64, 50.0, 10.0).into() };
    let run = play(&plan("load.concurrency = 2; load.requests = 300", class), server);
    assert!(run.records.iter().all(|record| record.planned_input_tokens + record.max_tokens <= 3600));
    let compacted: Vec<_> =
        run.records.iter().filter(|record| record.session.unwrap().is_compacted).collect();
    assert!(compacted.len() > 50 && compacted.iter().all(|record| record.reusable_tokens == 500));
    let sessions = run.report.steps[0].figures.sessions.unwrap();
    assert_eq!((sessions.finished, sessions.compactions), (10, compacted.len() as u64));
}

/// A trace of sessions in which each turn waits for up to three earlier ones.
fn random_trace(seed: u64) -> Vec<TraceEntry> {
    let mut rng = Pcg64Mcg::seed_from_u64(seed);
    let mut entries = Vec::new();
    for session in 0..10 {
        for turn in 0..rng.random_range(1..12) {
            let waits = if turn == 0 { 0 } else { rng.random_range(1..=3) };
            let dependency = |_| Dependency {
                turn: rng.random_range(0..turn),
                trigger: if rng.random_bool(0.2) { Trigger::Start } else { Trigger::End },
                delay: ms(rng.random_range(0..400).into()),
            };
            let dependencies = (0..waits).map(dependency).collect();
            let link = SessionLink {
                session,
                agent: turn % 3,
                dependencies,
                history: History::Included,
                ..SessionLink::default()
            };
            entries.push(TraceEntry {
                at: Duration::from_secs(session) + ms(turn.into()),
                asked: Turn { input_tokens: 100 + turn, output_tokens: rng.random_range(1..30) },
                class: None,
                blocks: Box::default(),
                link: Some(Box::new(link)),
            });
        }
    }
    entries
}

fn replay(plan: &Plan, entries: &[TraceEntry], server: impl Into<Server>) -> Run {
    play_with(plan, Workload::new(plan, Vec::new(), Trace::new(entries.to_vec())).unwrap(), server)
}

#[test]
fn each_recorded_turn_is_due_when_all_that_it_waits_for_has_happened() {
    for (seed, (load, speed)) in
        (0..20).zip([("speed = 1", 1), ("speed = 2", 2), ("concurrency = 3", 1)].iter().cycle())
    {
        let entries = random_trace(seed);
        let run =
            replay(&plan(&format!("load.trace = 'a'; load.{load}"), ""), &entries, slots(3, 50.0, 10.0));
        for (entry, link) in entries.iter().map(|entry| (entry, entry.link.as_ref().unwrap())) {
            let record = |turn: u32| {
                run.records
                    .iter()
                    .find(|record| (record.conversation, record.turn) == (link.session, turn))
                    .unwrap()
            };
            let due = link.dependencies.iter().map(|dependency| {
                let earlier = record(dependency.turn);
                (if dependency.trigger == Trigger::Start { earlier.due } else { earlier.ended })
                    + dependency.delay / *speed
            });
            let sent = record(entry.asked.input_tokens - 100);
            assert!(due.max().is_none_or(|due| due.abs_diff(sent.due) < ms(0.001)), "{seed}: {sent:?}");
            assert_eq!(
                (sent.planned_input_tokens, sent.max_tokens),
                (entry.asked.input_tokens, entry.asked.output_tokens)
            );
        }
        assert_eq!(run.report.steps[0].figures.sessions.unwrap().finished_share, 1.0);
    }
}

#[test]
fn a_replay_ends_although_sessions_fail_or_are_only_partly_in_it() {
    for seed in 0..10 {
        let entries = random_trace(seed);
        let breaks = Server {
            breaks: Some((ms(3e3), ErrorKind::Http)),
            recovers_at: ms(5e3),
            ..slots(3, 50.0, 10.0).into()
        };
        let sessions =
            replay(&plan("load.trace = 'a'", ""), &entries, breaks).report.steps[0].figures.sessions.unwrap();
        assert!(sessions.failed > 0 && sessions.failed + sessions.finished == 10, "{sessions:?}");
        let run = replay(&plan("load.trace = 'a'; load.requests = 20", ""), &entries, slots(3, 50.0, 10.0));
        assert_eq!(run.records.len(), 20);
        for requests in 15..30 {
            let keys = format!("load.trace = 'a'; load.concurrency = 4; load.requests = {requests}");
            let run = replay(&plan(&keys, "think = '0s'; tool_time = '0s'"), &entries, slots(9, 50.0, 0.0));
            assert_eq!(run.records.len(), requests);
        }
    }
}

#[test]
fn the_server_s_share_counts_requests_that_overlap_once() {
    let entry = |agent: u32, dependencies: Vec<Dependency>| TraceEntry {
        at: Duration::ZERO,
        asked: Turn { input_tokens: 10, output_tokens: 16 },
        class: None,
        blocks: Box::default(),
        link: Some(Box::new(SessionLink {
            agent,
            dependencies,
            history: History::Included,
            ..SessionLink::default()
        })),
    };
    let after = |turn: u32| Dependency { turn, trigger: Trigger::End, delay: ms(100.0) };
    let entries = [
        entry(0, vec![]),
        entry(1, vec![after(0)]),
        entry(2, vec![after(0)]),
        entry(0, vec![after(1), after(2)]),
    ];
    let run = replay(&plan("load.trace = 'a'", ""), &entries, slots(8, 50.0, 10.0));
    let figures = &run.report.steps[0].figures;
    assert_near(figures.latency.session.unwrap().p50, 800.0, 1e-6);
    assert_near(figures.sessions.unwrap().server_share.unwrap(), 0.75, 1e-6);
}
