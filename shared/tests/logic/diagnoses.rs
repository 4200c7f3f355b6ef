//! The diagnosis of the bottleneck, on simulated servers whose true bottleneck is known.

use loadline_shared::analysis::diagnosis::Bottleneck::{self, *};
use loadline_shared::log::record::{ErrorKind, Failure, Outcome};
use loadline_sim::engine::Model;
use loadline_sim::rig::{Run, Server, batch, ms, plan, play, slots, sweep};
use loadline_view::words;

use crate::Worded;

#[track_caller]
fn assert_blames(run: &Run, cause: Bottleneck, case: &str) {
    assert_eq!(
        run.report.diagnosis.as_ref().map(|found| found.bottleneck()),
        Some(cause),
        "{case}\n{}",
        run.answer()
    );
}

/// The server twice: once without stage times in its replies, and once with them.
fn both(server: impl Into<Server>) -> [Server; 2] {
    let server = server.into();
    [false, true].map(|times_stages| Server { times_stages, gets_trial_requests: true, ..server })
}

fn long_prefills() -> Model {
    Model { per_prompt_token: ms(0.1), ..batch(256, 10.0, 0.01, 0.0) }
}

#[test]
fn a_sweep_tells_queueing_shedding_and_slowing_decode_apart() {
    let sheds = Model { max_queue: Some(8), ..slots(64, 50.0, 10.0) };
    for (model, output, slo, cause) in [
        (slots(4, 50.0, 10.0), "64", "ttft.p90=300ms", Queueing),
        (slots(4, 50.0, 10.0), "8..120", "e2el.p90=2s", Queueing),
        (sheds, "32..96", "ttft=450ms,tpot=40ms", Shedding),
        (batch(256, 8.0, 0.08, 3.0), "32..96", "ttft=450ms,tpot=20ms", Decode),
        (batch(256, 8.0, 0.08, 3.0), "32..96", "ttft=40ms", Decode),
    ] {
        for (server, seed) in both(model).into_iter().zip(1..) {
            let slo = format!("slo = '{slo}'");
            for (method, slo) in
                [("steps", ""), ("steps", &slo), ("model", if seed == 1 { &slo } else { "" })]
            {
                let run = sweep(
                    server,
                    &format!("seed = {seed}; load.effort = 'quick'; load.method = '{method}'"),
                    &format!("output_tokens = '{output}'; {slo}"),
                );
                assert_blames(&run, cause, &format!("{model:?} {slo} {}", server.times_stages));
            }
        }
    }
}

#[test]
fn a_single_step_is_enough_for_a_diagnosis() {
    for (model, load, cause) in [
        (slots(4, 50.0, 10.0), "rate = 7", Queueing),
        (slots(4, 50.0, 10.0), "concurrency = 8", Queueing),
        (slots(4, 50.0, 10.0), "rate = 1", Nothing),
        (Model { max_queue: Some(8), ..slots(64, 50.0, 10.0) }, "rate = 110", Shedding),
        (batch(256, 8.0, 0.08, 3.0), "rate = 80", Decode),
        (batch(256, 8.0, 0.08, 3.0), "concurrency = 128", Decode),
    ] {
        for server in both(model) {
            assert_blames(
                &play(&plan(&format!("load.{load}; load.duration = '15s'"), "output_tokens = 64"), server),
                cause,
                load,
            );
        }
    }
}

#[test]
fn prompts_that_are_too_long_for_the_limit_are_prefill() {
    for server in both(Model { per_prompt_token: ms(0.1), ..slots(1000, 20.0, 10.0) }) {
        let run = play(
            &plan("load.rate = '1,20'", "input_tokens = '100..8000'; output_tokens = 8; slo = 'ttft=500ms'"),
            server,
        );
        assert_blames(&run, Prefill, "long prompts");
    }
}

#[test]
fn prefills_that_hold_up_streams_are_prefill() {
    for (server, slo) in both(long_prefills())
        .into_iter()
        .flat_map(|server| ["tpot=15ms", "stall=100ms", "itl=50ms"].map(|slo| (server, slo)))
    {
        let class = format!("input_tokens = 2000; output_tokens = 128; slo = '{slo}'");
        assert_blames(
            &play(&plan("load.rate = '0.05,2.5'; load.requests = 60", &class), server),
            Prefill,
            slo,
        );
    }
}

#[test]
fn a_queue_behind_a_full_cache_is_kv_pressure_and_behind_an_empty_one_is_not() {
    for (room, cause) in [(16, KvPressure), (64, Queueing)] {
        for server in both(Server { kv_cache_requests: Some(room), ..slots(16, 50.0, 10.0).into() }) {
            assert_blames(
                &play(&plan("load.rate = '10,90'", "output_tokens = 16; slo = 'ttft=200ms'"), server),
                cause,
                "cache",
            );
        }
    }
}

#[test]
fn a_proxy_that_holds_chunks_back_is_buffering() {
    for server in both(Server { is_buffered: true, ..slots(100, 50.0, 10.0).into() }) {
        for slo in ["", "slo = 'ttft=200ms'"] {
            assert_blames(
                &play(&plan("load.rate = 10", &format!("output_tokens = 64; {slo}")), server),
                Buffering,
                slo,
            );
        }
    }
}

#[test]
fn a_late_generator_is_never_taken_for_the_server() {
    for server in both(Server { lag: ms(300.0), ..slots(100, 50.0, 10.0).into() }) {
        for slo in ["", "slo = 'ttft=200ms'"] {
            assert_blames(
                &play(&plan("load.rate = 10", &format!("output_tokens = 8; {slo}")), server),
                Generator,
                slo,
            );
        }
    }
}

#[test]
fn a_stage_of_any_name_is_blamed_if_the_server_times_it_and_otherwise_nothing_is_claimed() {
    let plan = plan("load.rate = '5,20'", "output_tokens = 8; slo = 'ttft=200ms'");
    for (server, cause) in both(slots(100, 50.0, 10.0)).into_iter().zip([Undecided, Stage]) {
        let run = play(&plan, server).edited(&plan, |record| {
            let more = if record.step == 1 && record.id % 7 == 0 { 400.0 } else { 5.0 };
            (record.ttft, record.e2el) = (
                record.ttft.map(|latency| latency + ms(more)),
                record.e2el.map(|latency| latency + ms(more)),
            );
            record.server_ms.extend(server.times_stages.then(|| ("retrieval".into(), more)));
        });
        assert_blames(&run, cause, "retrieval");
        let found = words::diagnosis(&run.report).unwrap();
        assert_eq!(
            (found.title.contains("retrieval"), found.to_decide.is_some()),
            (cause == Stage, cause == Undecided)
        );
    }
}

#[test]
fn a_first_token_that_is_late_at_any_load_is_not_put_down_to_prefill_without_evidence() {
    for (server, cause) in both(slots(100, 300.0, 10.0)).into_iter().zip([Undecided, Prefill]) {
        assert_blames(
            &play(&plan("load.rate = 5", "output_tokens = 8; slo = 'ttft=200ms'"), server),
            cause,
            "idle",
        );
    }
}

#[test]
fn whole_replies_cannot_tell_a_queue_from_decode_without_stage_times() {
    for (server, cause) in
        both(Server { streams: false, ..slots(4, 50.0, 10.0).into() }).into_iter().zip([Undecided, Queueing])
    {
        assert_blames(
            &play(
                &plan("target.stream = false; load.rate = '1,7'", "output_tokens = 64; slo = 'e2el=2s'"),
                server,
            ),
            cause,
            "whole",
        );
    }
}

#[test]
fn scattered_failures_are_errors() {
    let plan = plan("load.rate = 20", "output_tokens = 8; slo = 'ttft=200ms'");
    let run = play(&plan, slots(100, 50.0, 10.0)).edited(&plan, |record| {
        if record.id % 10 == 0 {
            record.outcome = Outcome::Error;
            record.error = Some(Failure::new(ErrorKind::Stream, "gave up"));
        }
    });
    assert_blames(&run, Errors, "one in ten");
}

#[test]
fn without_an_unloaded_reply_a_step_is_never_said_to_have_no_bottleneck() {
    let (model, class) = (batch(256, 8.0, 0.08, 3.0), "output_tokens = 64");
    assert_eq!(play(&plan("load.rate = 80; load.duration = '15s'", class), model).report.diagnosis, None);
    assert_blames(
        &play(&plan("load.rate = '78,80'; load.duration = '15s'", class), both(model)[0]),
        Decode,
        "two",
    );
}

#[test]
fn decode_is_too_slow_at_any_load_only_if_it_is_so_unloaded() {
    for (slo, is_said) in [("tpot=37ms", true), ("tpot=40ms", false), ("e2el=1s", true)] {
        let run = play(
            &plan("load.concurrency = '1,8'", &format!("output_tokens = 32; slo = '{slo}'")),
            both(batch(64, 38.0, 0.4, 0.0))[0],
        );
        assert_blames(&run, Decode, slo);
        assert_eq!(run.answer().contains("at any load"), is_said, "{}", run.answer());
    }
}

#[test]
fn requests_that_still_wait_for_a_retry_were_shed() {
    let keys = "load.rate = 40; target.retries = 3; target.backoff = '30s'; limits.max_time = '4s'";
    let run = play(
        &plan(keys, "output_tokens = 16; slo = 'ttft=450ms'"),
        Model { max_queue: Some(1), ..slots(2, 50.0, 10.0) },
    );
    assert_blames(&run, Shedding, "cancelled");
}

#[test]
fn a_header_that_the_slow_replies_share_is_named() {
    let plan =
        plan("load.rate = 10; target.record_header = 'x-replica'", "output_tokens = 8; slo = 'ttft=300ms'");
    let run = play(&plan, both(slots(100, 50.0, 10.0))[0]).edited(&plan, |record| {
        record.headers.insert("x-replica".into(), format!("r{}", record.id % 3));
        record.ttft = Some(ms(if record.id % 3 == 0 { 600.0 } else { 50.0 }));
    });
    assert!(
        run.answer().contains("100% of the slow replies have the header x-replica: r0"),
        "{}",
        run.answer()
    );
}
