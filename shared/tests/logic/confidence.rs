use loadline_rig::{Run, plan, play, slots};
use loadline_shared::report::Figures;
use loadline_shared::verdict::Verdict;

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
fn one_plain_miss_makes_a_fail_confident() {
    let failed = run("load.rate = 10; load.duration = '2s'", "ttft=1s,tpot=5ms");
    assert_eq!((figures(&failed).verdict, figures(&failed).confident), (Some(Verdict::Fail), Some(true)));
}

#[test]
fn a_pass_that_was_cut_short_or_whose_queue_grows_is_never_confident() {
    for keys in ["load.rate = 60; limits.max_time = '25s'", "load.rate = 100; load.duration = '200s'"] {
        let found = run(keys, "tpot.p50=1s");
        let Figures { verdict, confident, more_seconds, .. } = *figures(&found);
        assert_eq!((verdict, confident, more_seconds), (Some(Verdict::Pass), Some(false), None), "{keys}");
    }
}

#[test]
fn without_a_verdict_there_is_nothing_to_be_confident_of() {
    assert_eq!(figures(&play(&plan("load.rate = 10", ""), slots(16, 50.0, 10.0))).confident, None);
}
