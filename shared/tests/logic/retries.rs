//! Which failures are retried, how long a retry waits, and how attempts are counted.

use std::collections::BTreeMap;

use loadline_shared::control::search::steps_known_ahead;
use loadline_shared::load::limiter::Limiter;
use loadline_shared::load::retry::Retries;
use loadline_shared::load::shard::Shard;
use loadline_shared::load::step::Traffic;
use loadline_shared::load::workload::{Script, Workload};
use loadline_shared::log::event::Status;
use loadline_shared::log::record::{ErrorKind, Failure, Outcome, Record};
use loadline_shared::verdict::Verdict;
use loadline_sim::engine::Model;
use loadline_sim::rig::{Run, Server, ms, plan, play, slots};

fn shedding() -> Model {
    Model { max_queue: Some(8), ..slots(16, 50.0, 10.0) }
}

fn burst(keys: &str) -> Run {
    play(
        &plan(
            &format!("load.pattern = '40:2s,160:3s,40:10s'; {keys}"),
            "output_tokens = 16; slo = 'ttft=200ms'",
        ),
        shedding(),
    )
}

/// The wait in milliseconds before the retry of an attempt that failed after so many `chunks`.
fn wait(keys: &str, attempt: u32, failure: Failure, chunks: u32) -> Option<u128> {
    wait_after(keys, Record { attempt, chunks, error: Some(failure), ..Record::default() })
}

fn wait_after(keys: &str, failed: Record) -> Option<u128> {
    let plan = plan(&format!("load.rate = 1; target.retries = 8; {keys}"), "");
    let workload = std::sync::Arc::new(Workload::synthetic(&plan));
    let traffic = Traffic::new(0, steps_known_ahead(&plan, &workload.mix)[0]);
    let conversation = Script::new(&workload, traffic).conversations(Shard::WHOLE).next().unwrap();
    let mut record = Record { outcome: Outcome::Error, ..failed };
    Retries::new(&plan, &traffic).schedule(&mut record, &conversation, &Limiter::new(&plan));
    record.retry_in.map(|wait| wait.as_millis())
}

/// A refusal that asks the client to wait for so many `seconds`.
fn refusal(seconds: Option<f64>) -> Failure {
    Failure { retry_after: seconds.map(|seconds| ms(seconds * 1e3)), ..Failure::new(ErrorKind::Overload, "") }
}

/// The wait in milliseconds after such a refusal, with jitter turned off.
fn wait_without_jitter(attempt: u32, seconds: Option<f64>) -> Option<u128> {
    wait("target.retry_jitter = false", attempt, refusal(seconds), 0)
}

#[test]
fn the_wait_doubles_up_to_a_limit() {
    assert_eq!(
        [0, 1, 2, 7, 8].map(|attempt| wait_without_jitter(attempt, None)),
        [Some(500), Some(1000), Some(2000), Some(8000), None]
    );
}

#[test]
fn the_wait_is_never_shorter_than_the_server_asked() {
    assert_eq!(
        [
            wait_without_jitter(0, Some(3.0)),
            wait_without_jitter(3, Some(3.0)),
            wait_without_jitter(0, Some(121.0))
        ],
        [Some(3000), Some(4000), None]
    );
}

#[test]
fn jitter_spreads_the_wait_up_to_twice_its_length() {
    let spread: Vec<u128> =
        (0..50).map(|seed| wait(&format!("seed = {seed}"), 0, refusal(Some(1.0)), 0).unwrap()).collect();
    let (least, most) = (*spread.iter().min().unwrap(), *spread.iter().max().unwrap());
    assert!((1000..1200).contains(&least) && (1800..2000).contains(&most), "{least} to {most}");
}

#[test]
fn only_a_temporary_http_failure_is_retried() {
    let http = |status| Failure { status: Some(status), ..Failure::new(ErrorKind::Http, "") };
    assert_eq!(
        [400, 401, 404, 408, 500, 502].map(|status| wait("", 0, http(status), 0).is_some()),
        [false, false, false, true, true, true]
    );
}

#[test]
fn a_lost_connection_or_time_out_is_retried_only_before_any_output() {
    let kinds =
        [(ErrorKind::Connect, 0), (ErrorKind::Timeout, 0), (ErrorKind::Timeout, 3), (ErrorKind::Client, 0)];
    assert_eq!(
        kinds.map(|(kind, chunks)| wait("", 0, Failure::new(kind, ""), chunks).is_some()),
        [true, true, false, false]
    );
}

#[test]
fn attempts_are_counted_apart_and_each_request_is_judged_once() {
    let (plain, run) = (burst(""), burst("target.retries = 2"));
    let mut requests: BTreeMap<u64, Vec<&Record>> = BTreeMap::new();
    run.records.iter().for_each(|record| requests.entry(record.id).or_default().push(record));
    for attempts in requests.values() {
        assert!(
            attempts.len() <= 3
                && attempts
                    .iter()
                    .zip(0..)
                    .all(|(record, nth)| record.attempt == nth && record.due == attempts[0].due)
        );
        assert_eq!(attempts.iter().position(|record| record.is_last()), Some(attempts.len() - 1));
    }
    let (attempts, refused) =
        (run.report.attempts, run.records.iter().filter(|record| record.failed_with(ErrorKind::Overload)));
    assert_eq!(
        (attempts.first, attempts.total(), attempts.shed),
        (requests.len() as u64, run.records.len() as u64, refused.count() as u64)
    );
    let (before, after) = (&plain.report.steps[1].figures, &run.report.steps[1].figures);
    assert!(before.requests.total() == after.requests.total() && after.requests.ok > before.requests.ok);
    assert!(after.attempts.amplification > Some(1.5) && before.attempts.amplification == Some(1.0));
}

#[test]
fn a_retried_request_is_judged_from_when_it_first_fell_due_even_at_a_fixed_concurrency() {
    let server = Server {
        breaks: Some((ms(1e3), ErrorKind::Overload)),
        recovers_at: ms(1200.0),
        ..slots(4, 50.0, 10.0).into()
    };
    let run = play(
        &plan(
            "load.concurrency = 4; load.requests = 100; target.retries = 1",
            "output_tokens = 8; slo = 'ttft=100ms'",
        ),
        server,
    );
    let figures = &run.report.steps[0].figures;
    assert_eq!((figures.requests.ok, figures.attempts.retries, figures.objectives[0].missed), (100, 4, 4));
    assert_eq!((figures.verdict, figures.latency.ttft.unwrap().max), (Some(Verdict::Fail), Some(50.0)));
}

#[test]
fn retries_count_against_max_requests() {
    assert_eq!(burst("target.retries = 5; limits.max_requests = 600").records.len(), 600);
}

#[test]
fn only_last_attempts_count_against_max_errors() {
    assert_eq!(burst("target.retries = 20; limits.max_errors = 0").report.status, Status::Complete);
}

#[test]
fn a_request_that_waits_for_its_retry_when_the_run_ends_is_cancelled() {
    let run = burst("target.retries = 2; target.backoff = '30s'; limits.max_time = '6s'");
    let waiting = run.records.iter().filter(|record| record.attempt == 1);
    assert!(
        waiting.clone().count() > 100
            && waiting.clone().all(|record| record.outcome == Outcome::Cancelled && record.sent.is_none())
    );
    assert_eq!(run.report.attempts.retries, 0);
}

#[test]
fn a_long_wait_for_retries_is_no_silence_of_the_server() {
    let server = Server {
        breaks: Some((ms(5e3), ErrorKind::Overload)),
        recovers_at: ms(6e3),
        ..slots(4, 50.0, 10.0).into()
    };
    let run = play(
        &plan(
            "load.concurrency = 4; load.duration = '150s'; target.retries = 1; target.backoff = '1m'",
            "output_tokens = 8",
        ),
        server,
    );
    assert_eq!((run.report.status, run.report.outages.len()), (Status::Complete, 0));
}

#[test]
fn retries_keep_under_max_rate() {
    for (load, least_retries) in [("rate = 100", 500), ("concurrency = 200", 500)] {
        let keys = format!("load.{load}; target.retries = 5; limits.max_rate = 120");
        let run = play(&plan(&keys, "output_tokens = 16"), shedding());
        let sent =
            run.records.iter().filter(|record| record.sent.is_some_and(|sent| sent < ms(30e3))).count();
        assert!(
            sent < 3750 && run.report.attempts.retries >= least_retries,
            "{load}: {sent}, {:?}",
            run.report.attempts
        );
    }
}

#[test]
fn speech_that_has_begun_to_play_is_not_retried() {
    let timed_out =
        |ttfa| Record { ttfa, error: Some(Failure::new(ErrorKind::Timeout, "")), ..Record::default() };
    assert!(wait_after("", timed_out(None)).is_some());
    assert_eq!(wait_after("", timed_out(Some(ms(50.0)))), None);
}
