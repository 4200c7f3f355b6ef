//! A pass needs evidence: steps that were cut short, classes without objectives, and queues that had not filled.

use std::time::Duration;

use loadline_shared::log::event::Cause;
use loadline_shared::log::record::{ErrorKind, Failure, Outcome};
use loadline_shared::plan::Plan;
use loadline_shared::report::Conclusion;
use loadline_shared::verdict::Verdict;
use loadline_sim::rig::{Run, Server, batch, plan, play, play_without_records, slots, sweep};
use loadline_view::words;

use crate::Worded;

/// A server that completes 20 requests of 16 tokens a second.
fn four_slots() -> Server {
    slots(4, 50.0, 10.0).into()
}

fn stopped(keys: &str, slo: &str, seconds: u64, cause: Option<Cause>) -> Run {
    let server = Server { stop: Some((Duration::from_secs(seconds), cause)), ..four_slots() };
    play(&plan(keys, &format!("output_tokens = 16; slo = '{slo}'")), server)
}

fn verdict(run: &Run) -> (Option<Verdict>, Conclusion) {
    (run.report.steps.last().unwrap().figures.verdict, run.report.conclusion())
}

const ENDINGS: [Option<Cause>; 4] = [Some(Cause::Interrupted), Some(Cause::MaxTime), Some(Cause::Disk), None];

#[test]
fn a_step_that_a_limit_ends_after_a_few_requests_has_no_verdict() {
    for limit in ["max_requests = 4", "max_total_tokens = 2000", "max_time = '2s'"] {
        let keys = format!("load.rate = 5; load.duration = '1m'; limits.{limit}");
        let run = play(&plan(&keys, "output_tokens = 16; slo = 'ttft=5s'"), four_slots());
        assert_eq!(verdict(&run), (None, Conclusion::CouldNotMeasure), "{limit}");
        assert_eq!(run.report.steps[0].figures.attainment, None);
    }
}

#[test]
fn an_overloaded_server_that_is_stopped_before_any_request_is_late_has_no_verdict() {
    for cause in ENDINGS {
        let run = stopped("load.rate = 60; load.duration = '1m'", "ttft.p50=1m", 20, cause);
        assert_eq!(verdict(&run), (None, Conclusion::CouldNotMeasure), "{cause:?}");
    }
}

#[test]
fn a_step_that_was_cut_short_passes_once_it_has_proved_the_pass() {
    for cause in ENDINGS {
        let run = stopped("load.rate = 5; load.duration = '1h'", "ttft=5s", 600, cause);
        let step = &run.report.steps[0];
        assert_eq!(
            (step.whole, step.figures.verdict, step.figures.confident),
            (false, Some(Verdict::Pass), Some(true))
        );
    }
}

#[test]
fn a_p99_is_not_proved_by_fewer_than_507_requests() {
    let with = |requests: u64| {
        let keys = format!(
            "load.rate = 5; load.duration = '1h'; load.warmup = '0s'; limits.max_requests = {requests}"
        );
        verdict(&play(&plan(&keys, "output_tokens = 16; slo = 'ttft=5s'"), four_slots())).0
    };
    assert_eq!([with(506), with(507)], [None, Some(Verdict::Pass)]);
}

#[test]
fn a_step_that_was_cut_short_still_fails_by_what_it_saw() {
    let run = stopped("load.rate = 60; load.duration = '1m'", "ttft=1s", 20, Some(Cause::MaxTime));
    assert_eq!(verdict(&run), (Some(Verdict::Fail), Conclusion::MissedObjectives));
}

#[test]
fn a_run_that_is_killed_after_its_window_has_closed_lacks_the_backlog() {
    let run = stopped("load.rate = 60; load.duration = '5s'", "ttft=1m", 8, None);
    assert_eq!((run.report.steps[0].ended_by, run.report.steps[0].whole), (Some(Cause::Done), false));
    assert_eq!(verdict(&run).0, None);
}

#[test]
fn a_step_in_which_the_server_hangs_for_good_does_not_pass_however_long_it_had_run() {
    let server = Server { freezes: Some(Duration::from_secs(900)), ..four_slots() };
    let plan = plan("load.concurrency = 2; load.duration = '1h'", "output_tokens = 16; slo = 'tpot=1s'");
    assert_eq!(verdict(&play(&plan, server)), (None, Conclusion::CouldNotMeasure));
}

#[test]
fn gaps_do_not_prove_a_pass_for_requests_that_were_cancelled() {
    let run =
        stopped("load.rate = 60; load.duration = '1h'", "itl.p50=1s,errors=90%", 120, Some(Cause::MaxTime));
    assert_eq!(verdict(&run).0, None);
}

#[test]
fn a_figure_that_most_replies_lack_is_no_pass() {
    let plan = plan("load.rate = 5; load.requests = 80", "output_tokens = 16; slo = 'tpot=1s'");
    let run = play(&plan, four_slots())
        .edited(&plan, |record| record.tpot = record.tpot.filter(|_| record.id % 8 == 0));
    assert_eq!(verdict(&run), (None, Conclusion::CouldNotMeasure));
}

fn with_a_class_without_objectives() -> Plan {
    let classes =
        "name = 'chat'; output_tokens = 16; slo = 'ttft=5s'; [[class]]; name = 'docs'; output_tokens = 9";
    plan("load.rate = 10; load.duration = '10s'", classes)
}

#[test]
fn a_class_without_objectives_is_held_to_the_limit_on_errors() {
    let plan = with_a_class_without_objectives();
    let run = play(&plan, four_slots()).edited(&plan, |record| {
        if record.class == "docs" {
            (record.outcome, record.error) = (Outcome::Error, Some(Failure::new(ErrorKind::Http, "no")));
        }
    });
    assert_eq!(verdict(&run), (Some(Verdict::Fail), Conclusion::MissedObjectives));
    assert_eq!(run.report.analysis().weakest_class(), Some("docs"));
    assert!(run.report.steps[0].figures.attainment < Some(0.6));
}

#[test]
fn a_class_without_objectives_has_no_pass_of_its_own_and_is_named() {
    let run = play(&with_a_class_without_objectives(), four_slots());
    assert_eq!(verdict(&run), (Some(Verdict::Pass), Conclusion::Done));
    assert_eq!(run.report.steps[0].classes["docs"].verdict, None);
    assert!(words::headline(&run.report).to_string().contains("docs") && run.answer().contains("docs"));
}

#[test]
fn a_class_is_shown_with_its_own_offered_load() {
    let step = play(&with_a_class_without_objectives(), four_slots()).report.steps[0].of_class("chat");
    assert_eq!((step.figures.offered_rps, step.level()), (Some(5.0), 10.0));
}

#[test]
fn an_objective_that_no_short_step_missed_is_not_claimed_beyond_its_true_load() {
    // A reply takes 0.5 s alone and 5.6 s in a full batch, so the batch needs a minute to fill near capacity.
    let (server, class) = (batch(128, 6.0, 0.5, 3.0), "output_tokens = '32..128'");
    let long_run = |rate: f64| {
        let plan = plan(
            &format!("load.rate = {rate}; load.duration = '20m'"),
            &format!("{class}; slo = 'ttft=300ms'"),
        );
        play_without_records(&plan, server).report.steps[0].figures.verdict
    };
    assert_eq!(long_run(21.0), Some(Verdict::Fail));
    for slo in ["ttft=300ms,tpot=15ms", "ttft=300ms"] {
        let found = sweep(server, "", &format!("{class}; slo = '{slo}'")).report.slo_load.unwrap();
        let ttft =
            found.objectives.iter().find(|found| found.objective.to_string().starts_with("ttft")).unwrap();
        let claimed = if ttft.gives_way { ttft.load.low } else { ttft.load.value };
        assert!(claimed > 12.0 && long_run(claimed) == Some(Verdict::Pass), "{ttft:?}");
    }
}
