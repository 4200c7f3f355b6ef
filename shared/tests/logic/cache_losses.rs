//! Caches that lose sessions between their turns. The records' cache hits are set as each kind of server would set them.

use std::collections::HashMap;

use loadline_shared::analysis::CacheLossCause;
use loadline_shared::analysis::diagnosis::Bottleneck;
use loadline_shared::log::record::Record;
use loadline_sim::rig::{Run, ms, plan, play, slots};

/// A run of agents on `replicas` that take requests in turn, and forget a session after a pause of `keeps_ms`.
fn run(replicas: u64, keeps_ms: f64) -> Run {
    let class = "input_tokens = 4000; output_tokens = 16; turns = 10; tool_tokens = 1000; tool_time = '0s..4s'; slo = 'ttft=200ms'";
    let plan = plan("load.concurrency = 13", class);
    let mut held = HashMap::new();
    play(&plan, slots(2, 100.0, 10.0)).edited(&plan, |record: &mut Record| {
        let cached = held.insert((record.conversation, record.id % replicas), record.planned_input_tokens);
        let is_kept = record.session.unwrap().pause < Some(ms(keeps_ms));
        record.input_tokens = Some(record.planned_input_tokens);
        record.cached_tokens = Some(cached.filter(|_| is_kept).unwrap_or(0));
    })
}

fn finding(run: &Run) -> (Option<CacheLossCause>, Bottleneck) {
    let loss = run.report.steps[0].figures.cache_loss;
    (loss.map(|loss| loss.cause), run.report.diagnosis.as_ref().unwrap().bottleneck())
}

#[test]
fn a_cache_that_keeps_every_session_is_not_blamed() {
    assert_eq!(finding(&run(1, 1e6)), (None, Bottleneck::Queueing));
}

#[test]
fn misses_after_long_pauses_are_eviction() {
    let run = run(1, 3000.0);
    assert_eq!(finding(&run), (Some(CacheLossCause::Eviction), Bottleneck::CacheEviction));
    let by_pause = &run.report.steps[0].figures.by_pause_ms;
    let [.., short, long] = &by_pause[..] else { panic!("{by_pause:?}") };
    assert!(short.latencies.cache_hit_rate > Some(0.85) && long.latencies.cache_hit_rate == Some(0.0));
    assert!(long.latencies.best_cache_hit_rate > Some(0.85));
}

#[test]
fn misses_that_find_older_turns_are_a_router_s() {
    for replicas in [2, 4, 8] {
        assert_eq!(
            finding(&run(replicas, 1e6)),
            (Some(CacheLossCause::Scattering), Bottleneck::Routing),
            "{replicas}"
        );
    }
}

#[test]
fn a_hit_on_the_shared_prefix_alone_is_no_sign_of_a_router() {
    let class =
        "prefix_tokens = 4000; input_tokens = 128; output_tokens = 16; turns = 10; tool_tokens = 1000";
    let plan = plan("load.concurrency = 13", class);
    let run = play(&plan, slots(2, 100.0, 10.0)).edited(&plan, |record: &mut Record| {
        (record.input_tokens, record.cached_tokens) = (Some(record.planned_input_tokens), Some(4000));
    });
    assert_ne!(run.report.steps[0].figures.cache_loss.unwrap().cause, CacheLossCause::Scattering);
}

#[test]
fn a_server_that_never_finds_a_turn_has_no_cache() {
    assert_eq!(finding(&run(1, 0.0)), (Some(CacheLossCause::NoCache), Bottleneck::CacheMisses));
}
