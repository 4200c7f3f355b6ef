//! When a verdict is confident, and how much longer a step would need to run.

use loadline_shared::analysis::Figures;
use loadline_shared::log::record::{Outcome, Record};
use loadline_shared::verdict::Verdict;
use loadline_sim::rig::{Run, ms, plan, play, slots};

use crate::Worded;

fn run(keys: &str, slo: &str) -> Run {
    play(&plan(keys, &format!("output_tokens = 16; slo = '{slo}'")), slots(16, 50.0, 10.0))
}

fn figures(run: &Run) -> &Figures {
    &run.report.steps[0].figures
}

#[test]
fn a_short_step_says_how_much_longer_it_needs_and_that_is_enough() {
    let at = |seconds: f64| {
        run(&format!("load.rate = 10; load.arrival = 'constant'; load.duration = '{seconds}s'"), "ttft=1s")
    };
    let short = at(20.0);
    assert_eq!((figures(&short).verdict, figures(&short).confident), (Some(Verdict::Pass), Some(false)));
    assert!(short.warns("not_confident"));
    let more = figures(&short).more_seconds.unwrap().ceil();
    assert_eq!(more, 31.0);
    let long = at(20.0 + more);
    assert_eq!((figures(&long).confident, figures(&long).more_seconds), (Some(true), None));
    assert!(!long.warns("not_confident"));
}

#[test]
fn a_pass_needs_twenty_latencies_however_many_requests_it_has() {
    let confident = |duration| {
        figures(&run(&format!("load.concurrency = 16; load.duration = '{duration}'"), "ttft.p50=1s"))
            .confident
    };
    assert_eq!([confident("3s"), confident("5s")], [Some(false), Some(true)]);
}

#[test]
fn errors_hold_back_a_pass_only_if_they_were_asked_about() {
    let confident = |slo| figures(&run("load.rate = 10; load.duration = '20s'", slo)).confident;
    assert_eq!([confident("ttft.p90=1s"), confident("ttft.p90=1s,errors=0.1%")], [Some(true), Some(false)]);
}

#[test]
fn one_clear_miss_makes_a_fail_confident() {
    let failed = run("load.rate = 10; load.duration = '2s'", "ttft=1s,tpot=5ms");
    assert_eq!((figures(&failed).verdict, figures(&failed).confident), (Some(Verdict::Fail), Some(true)));
}

#[test]
fn a_pass_whose_queue_grows_is_never_confident_and_is_none_if_it_was_cut_short() {
    let whole = "load.rate = 100; load.duration = '200s'";
    let cut_short = "load.rate = 100; load.duration = '1h'; limits.max_requests = 20000";
    for (keys, expected) in
        [(whole, (Some(Verdict::Pass), Some(false), None)), (cut_short, (None, None, None))]
    {
        let found = run(keys, "tpot.p50=1s");
        let Figures { verdict, confident, more_seconds, .. } = *figures(&found);
        assert_eq!((verdict, confident, more_seconds), expected, "{keys}");
    }
}

#[test]
fn without_a_verdict_there_is_nothing_to_be_confident_of() {
    assert_eq!(figures(&play(&plan("load.rate = 10", ""), slots(16, 50.0, 10.0))).confident, None);
}

/// A run of so many `requests`, each with a TTFT of 50 ms and 15 gaps of 10 ms before `edit` changes its record.
fn edited(requests: u64, slo: &str, edit: impl FnMut(&mut Record)) -> Run {
    let keys = format!("load.rate = 10; load.arrival = 'constant'; load.requests = {requests}");
    let plan = plan(&keys, &format!("output_tokens = 16; slo = '{slo}'"));
    play(&plan, slots(16, 50.0, 10.0)).edited(&plan, edit)
}

#[test]
fn the_confidence_of_a_fail_comes_only_from_the_objectives_that_were_missed() {
    // Two misses in a hundred leave a p99 in doubt.
    let judged = |slo: &str| {
        let run = edited(100, slo, |record| {
            if record.id % 50 == 0 {
                record.ttft = Some(ms(150.0));
            }
        });
        (figures(&run).verdict, figures(&run).confident)
    };
    assert_eq!(judged("ttft=100ms,tpot.p50=1s"), (Some(Verdict::Fail), Some(false)));
    assert_eq!(judged("ttft=100ms,tpot=5ms"), (Some(Verdict::Fail), Some(true)));
}

#[test]
fn all_the_gaps_of_a_reply_count_as_one_sample() {
    // A confident pass at p99 needs 507 samples.
    let confident = |requests| figures(&edited(requests, "itl=1s", |_| {})).confident;
    assert_eq!([confident(500), confident(510)], [Some(false), Some(true)]);
}

#[test]
fn the_implied_limit_on_errors_needs_evidence_once_a_request_has_failed() {
    let run = edited(200, "ttft.p50=1s", |record| {
        if record.id == 100 {
            record.outcome = Outcome::Error;
        }
    });
    assert_eq!((figures(&run).verdict, figures(&run).confident), (Some(Verdict::Pass), Some(false)));
}
