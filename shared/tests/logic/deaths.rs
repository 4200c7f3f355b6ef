//! Servers that die, hang or fail everything, and those that are only overloaded.

use std::time::Duration;

use loadline_shared::log::event::{Cause, Status};
use loadline_shared::log::record::{ErrorKind, Outcome};
use loadline_shared::report::Conclusion;
use loadline_shared::verdict::Verdict;
use loadline_sim::rig::{Run, Server, batch, plan, play, slots};

use crate::Worded;

fn breaking(keys: &str, seconds: u64, kind: ErrorKind) -> Run {
    let server = Server { breaks: Some((Duration::from_secs(seconds), kind)), ..slots(4, 50.0, 10.0).into() };
    let run = play(&plan(keys, "output_tokens = 16"), server);
    assert_eq!((run.report.status, run.report.conclusion()), (Status::Failed, Conclusion::CouldNotMeasure));
    assert!(run.warns("run_failed") && run.warns("failures"));
    run
}

#[test]
fn max_errors_fails_the_run() {
    let run = breaking("load.rate = 5; load.arrival = 'constant'; limits.max_errors = 3", 2, ErrorKind::Http);
    assert_eq!(run.records.iter().filter(|record| record.outcome == Outcome::Error).count(), 4);
}

#[test]
fn a_server_that_is_not_there_ends_the_run_at_once() {
    assert!(breaking("load.rate = 5; load.duration = '1h'", 0, ErrorKind::Connect).time.as_secs() < 1);
}

#[test]
fn a_server_that_dies_ends_the_run_soon() {
    assert!(
        breaking("load.concurrency = 2; load.duration = '1h'", 5, ErrorKind::Connect).time.as_secs() < 17
    );
}

#[test]
fn a_sweep_on_which_nothing_succeeds_ends_in_whichever_phase() {
    for (seconds, kind) in [
        (0, ErrorKind::Client),
        (0, ErrorKind::Http),
        (4, ErrorKind::Stream),
        (12, ErrorKind::Timeout),
        (70, ErrorKind::Stream),
    ] {
        assert!(breaking("load.kind = 'sweep'", seconds, kind).time.as_secs() < seconds + 15);
    }
}

#[test]
fn a_dead_server_is_noticed_behind_a_proxy_that_still_accepts() {
    let breaks = Some((Duration::from_secs(5), ErrorKind::Connect));
    let server = Server { breaks, is_behind_proxy: true, ..slots(4, 50.0, 10.0).into() };
    let run = play(&plan("load.rate = 5; load.duration = '1h'", "output_tokens = 16"), server);
    assert!(run.report.status == Status::Failed && run.time.as_secs() < 20);
}

#[test]
fn a_run_ends_soon_however_the_server_dies_and_keeps_its_finished_steps() {
    let (alive, at) = (Server::from(slots(4, 50.0, 10.0)), Duration::from_secs(70));
    let broken = |kind| Server { breaks: Some((at, kind)), ..alive };
    for load in ["rate = [5, 5, 5]", "concurrency = [3, 3, 3]"] {
        for (server, within) in [
            (broken(ErrorKind::Connect), 12),
            (broken(ErrorKind::Http), 12),
            (broken(ErrorKind::Stream), 12),
            (Server { freezes: Some(at), ..alive }, 32),
            (Server { freezes: Some(at), streams: false, ..alive }, 32),
            (broken(ErrorKind::Overload), 92),
        ] {
            let keys = format!("load.{load}; load.duration = '1m'");
            let run = play(&plan(&keys, "output_tokens = 16; slo = 'e2el=5s'"), server);
            assert!(run.report.status == Status::Failed && run.time.as_secs() < 70 + within, "{server:?}");
            let first = &run.report.steps[0];
            assert!(first.whole && first.figures.verdict == Some(Verdict::Pass));
        }
    }
}

#[test]
fn a_death_at_any_moment_of_a_sweep_never_reads_as_a_lower_capacity() {
    let alive = Server::from(slots(4, 50.0, 10.0));
    for peak in ["hold", "ramp", "fixed"] {
        let plan =
            plan(&format!("load.kind = 'sweep'; load.steps = 0; load.peak = '{peak}'"), "output_tokens = 16");
        let whole = play(&plan, alive);
        for at in (6..whole.time.as_secs() * 2).map(|half| Duration::from_millis(500 * half)) {
            for server in [
                Server { breaks: Some((at, ErrorKind::Connect)), ..alive },
                Server { freezes: Some(at), ..alive },
            ] {
                let found = play(&plan, server).report.capacity.filter(|capacity| capacity.saturated);
                assert!(found.is_none_or(|found| found.high >= Some(20.0)), "{peak} at {at:?}: {found:?}");
            }
        }
    }
}

#[test]
fn a_server_that_is_slow_or_sheds_nearly_everything_is_not_taken_for_dead() {
    let mut sheds = slots(1, 20_000.0, 10.0);
    sheds.max_queue = Some(0);
    let flooded = Server { streams: false, ..batch(10_000, 1.0, 2.0, 0.0).into() };
    for (load, server) in [
        ("rate = 50", Server { streams: false, ..sheds.into() }),
        ("concurrency = [1, 2000]", flooded),
        ("concurrency = 2", slots(2, 45_000.0, 10.0).into()),
    ] {
        let run = play(&plan(&format!("load.{load}; load.duration = '10m'"), "output_tokens = 16"), server);
        assert_eq!(run.summary.ended, Some(Cause::Done), "{load}");
    }
}

#[test]
fn the_step_in_which_the_server_dies_does_not_lower_the_slo_load() {
    let plan = plan("load.kind = 'sweep'; load.effort = 'quick'", "output_tokens = 16; slo = 'ttft.p90=1m'");
    let alive = Server::from(slots(4, 50.0, 10.0));
    let whole = play(&plan, alive);
    let at = whole.summary.steps.iter().filter(|step| step.kind.is_judged()).nth(3).unwrap().from.unwrap();
    let run =
        play(&plan, Server { breaks: Some((at + Duration::from_secs(1), ErrorKind::Connect)), ..alive });
    let found = run.report.slo_load.unwrap();
    assert!(
        found.first_to_give_way().is_none() && found.load.high.is_none_or(|high| high > 19.0),
        "{found:?}"
    );
}

#[test]
fn a_death_in_the_last_seconds_still_fails_the_run() {
    let plan = plan("load.concurrency = [4, 8]; load.duration = '3s'", "output_tokens = 8; slo = 'ttft=5s'");
    let server =
        Server { breaks: Some((Duration::from_secs(5), ErrorKind::Connect)), ..slots(4, 50.0, 10.0).into() };
    let report = play(&plan, server).report;
    assert_eq!((report.status, report.conclusion()), (Status::Failed, Conclusion::CouldNotMeasure));
    assert!(
        !report.steps[0].server_died
            && report.steps[1].server_died
            && report.analysis().first_failure().is_none()
    );
}

#[test]
fn time_outs_from_a_gateway_are_waited_out_as_long_as_the_clients_own() {
    let lasts = |status: u16| {
        let (at, alive) = (Duration::from_secs(5), Server::from(slots(4, 50.0, 10.0)));
        let server =
            Server { breaks: Some((at, ErrorKind::Http)), status_when_broken: Some(status), ..alive };
        (play(&plan("load.rate = 5; load.duration = '1h'", "output_tokens = 16"), server).time - at).as_secs()
    };
    assert!(lasts(500) <= 12 && [408, 504].into_iter().all(|status| (88..=92).contains(&lasts(status))));
}
