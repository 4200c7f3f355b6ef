//! Bursts, outages and recovery, and what a server does with more load than it can serve.

use loadline_shared::analysis::overload::{OutageKind, Policy};
use loadline_shared::log::event::Event;
use loadline_shared::log::record::{ErrorKind, Failure, Outcome};
use loadline_shared::log::step::StepKind;
use loadline_shared::plan::pattern::Pattern;
use loadline_shared::report::Conclusion;
use loadline_sim::engine::Model;
use loadline_sim::rig::{Run, Server, assert_near, batch, ms, plan, play, slots};
use loadline_view::words::headline;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::Worded;

const CLASS: &str = "output_tokens = 16; slo = 'ttft=100ms'";
const BURST: &str = "load.pattern = '40:5s,160:3s,40:15s'; load.arrival = 'constant'";

/// A server of 16 slots, which completes 80 requests a second.
fn sixteen() -> Model {
    slots(16, 50.0, 10.0)
}

fn recovery(run: &Run) -> Option<f64> {
    run.report.steps.last().unwrap().recovery_s
}

#[test]
fn the_rounding_of_times_does_not_raise_the_backlog_above_the_number_of_users() {
    let plan = plan("target.api = 'embeddings'; load.concurrency = [2]", "inputs = '4'");
    // Each reply has no stream, and its E2EL is rounded up by a microsecond.
    let run = play(&plan, sixteen()).edited(&plan, |record| {
        (record.ttft, record.e2el) = (None, record.e2el.map(|e2el| e2el + ms(0.001)));
    });
    assert_eq!(run.report.steps[0].pressure.backlog, Some(2));
}

#[test]
fn a_backlog_of_240_drains_in_six_seconds_at_40_a_second() {
    let run = play(&plan(BURST, CLASS), sixteen());
    let steps = run.steps(StepKind::Pattern);
    assert_eq!(steps.iter().map(|step| step.figures.requests.ok).collect::<Vec<_>>(), [200, 480, 600]);
    assert_eq!(
        steps.iter().map(|step| step.pressure.policy).collect::<Vec<_>>(),
        [None, Some(Policy::Queues), None]
    );
    assert_near(recovery(&run).unwrap(), 6.0, 0.05);
    assert_near(steps[1].pressure.backlog.unwrap() as f64, 240.0, 0.03);
    assert_eq!((steps[0].recovery_s, steps[1].recovery_s), (None, None));
    assert!(headline(&run.report).to_string().ends_with(" s after a burst of 160 req/s."));
    assert!(run.answer().contains("queue keeps growing"), "{}", run.answer());
}

#[test]
fn a_server_that_stays_overloaded_never_recovers() {
    for model in [sixteen(), Model { max_queue: Some(4), ..sixteen() }] {
        for seed in 0..20 {
            let run =
                play(&plan(&format!("seed = {seed}; load.pattern = '40:2s,160:3s,95:10s'"), CLASS), model);
            assert_eq!(
                (run.report.burst.unwrap().recovery.recovered, recovery(&run)),
                (Some(false), None),
                "seed {seed}"
            );
            assert!(run.answer().contains("never recovered"));
        }
    }
}

#[test]
fn a_stray_miss_does_not_delay_a_recovery_but_a_relapse_does() {
    let plan = plan(BURST, CLASS);
    let with_slow = |seconds: std::ops::Range<f64>| {
        let run = play(&plan, sixteen()).edited(&plan, |record| {
            if seconds.contains(&record.due.as_secs_f64()) {
                record.ttft = Some(ms(150.0));
            }
        });
        recovery(&run).unwrap()
    };
    assert_near(with_slow(19.99..20.01), 6.0, 0.05);
    assert_near(with_slow(19.0..20.0), 12.0, 0.01);
}

#[test]
fn there_is_no_recovery_without_an_slo_or_without_anything_after_the_burst() {
    for (load, class) in [(BURST, "output_tokens = 16"), ("load.pattern = '40:2s,160:3s'", CLASS)] {
        let run = play(&plan(load, class), sixteen());
        assert_eq!((run.report.burst.unwrap().recovery.recovered, recovery(&run)), (None, None));
        assert!(run.answer().contains("Recovery: not measured"));
    }
}

#[test]
fn a_pause_sends_nothing_and_is_no_step_to_pass() {
    let run = play(
        &plan("load.pattern = '0:1s,20:2s,0:40s,20:2s,0:1s'; load.arrival = 'constant'", CLASS),
        sixteen(),
    );
    assert_eq!(
        run.report.steps.iter().map(|step| step.figures.requests.total()).collect::<Vec<_>>(),
        [0, 40, 0, 40, 0]
    );
    assert!(run.report.conclusion() == Conclusion::Done && !run.warns("empty_step"));
}

#[test]
fn a_server_that_refuses_the_excess_is_said_to_shed() {
    let shed = play(&plan(BURST, CLASS), Model { max_queue: Some(8), ..sixteen() });
    let burst = &shed.report.steps[1];
    assert_eq!(burst.pressure.policy, Some(Policy::Sheds));
    assert_near(burst.figures.attempts.shed as f64, 232.0, 0.03);
    assert!(recovery(&shed).unwrap() < 0.5 && shed.report.outages.is_empty());
}

#[test]
fn a_server_that_lets_the_excess_time_out_is_said_to_time_out() {
    let late = play(&plan(&format!("{BURST}; target.timeout = '1s'"), CLASS), sixteen());
    assert_eq!(
        (late.report.steps[1].pressure.policy, late.report.outages.len()),
        (Some(Policy::TimesOut), 0)
    );
}

#[test]
fn a_class_starves_only_if_it_is_served_far_less_than_another() {
    let plan =
        plan(BURST, "name = 'chat'; output_tokens = 16; [[class]]; name = 'batch'; output_tokens = 16");
    let fair = play(&plan, sixteen());
    assert!(fair.report.steps[1].pressure.starved.is_empty());
    let unfair = fair.edited(&plan, |record| {
        if record.class == "batch" && record.step == 1 && record.id % 10 > 0 {
            (record.outcome, record.error) =
                (Outcome::Error, Some(Failure::new(ErrorKind::Overload, "later")));
        }
    });
    assert_eq!(unfair.report.steps[1].pressure.starved, ["batch"]);
    assert!(unfair.answer().contains("Starved: batch"));
}

#[test]
fn five_seconds_of_failures_are_an_outage_however_they_fail_and_retries_do_not_hide_it() {
    let faults = [(ErrorKind::Http, Some(500)), (ErrorKind::Connect, None), (ErrorKind::Overload, Some(503))];
    for ((kind, status_when_broken), retries) in faults.into_iter().flat_map(|fault| [(fault, 0), (fault, 5)])
    {
        let server = Server {
            breaks: Some((ms(10e3), kind)),
            status_when_broken,
            recovers_at: ms(15e3),
            ..sixteen().into()
        };
        let run = play(
            &plan(
                &format!("load.rate = 20; target.retries = {retries}"),
                "output_tokens = 16; slo = 'ttft=400ms'",
            ),
            server,
        );
        let [outage] = run.report.outages[..] else { panic!("{kind}: {:?}", run.report.outages) };
        assert_eq!(
            (outage.kind, outage.ended, run.report.steps[0].pressure.policy),
            (OutageKind::Failing, true, None)
        );
        assert!((outage.at_s - 10.0).abs() < 0.3 && (outage.seconds - 5.0).abs() < 0.4, "{outage:?}");
        assert!(outage.recovery.recovery_s.unwrap() < 0.5, "{outage:?}");
        assert!(run.answer().contains("Bottleneck: An outage"), "{}", run.answer());
    }
}

#[test]
fn five_seconds_of_silence_are_an_outage_whose_backlog_takes_time_to_drain() {
    let server = Server { freezes: Some(ms(10e3)), recovers_at: ms(15e3), ..sixteen().into() };
    let run = play(&plan("load.rate = 40; load.arrival = 'constant'", CLASS), server);
    let [outage] = run.report.outages[..] else { panic!("{:?}", run.report.outages) };
    assert_eq!((outage.kind, outage.failed), (OutageKind::Silent, 0));
    assert_near(outage.seconds, 5.0, 0.03);
    assert_near(outage.recovery.recovery_s.unwrap(), 5.0, 0.1);
}

#[test]
fn a_full_or_slow_server_is_no_outage() {
    let full = Model { max_queue: Some(0), ..slots(2, 2000.0, 300.0) };
    for (model, load) in [
        (full, "rate = 10"),
        (slots(4, 6000.0, 10.0), "concurrency = 4"),
        (slots(1, 3000.0, 5.0), "rate = 0.4"),
    ] {
        let run = play(&plan(&format!("load.{load}; load.duration = '90s'"), CLASS), model);
        assert_eq!(run.report.outages, [], "{load}");
    }
}

/// The pattern in its saved form, or why it was refused.
fn read(text: &str) -> Result<String, String> {
    text.parse::<Pattern>().map(|pattern| pattern.to_string()).map_err(|invalid| invalid.cause)
}

#[test]
fn patterns_are_read_as_people_write_them() {
    assert_eq!(read(" 20/s : 10S; 0.5:1m, 0:500ms,").unwrap(), "20:10s,0.5:1m,0:500ms");
}

#[test]
fn a_bad_pattern_is_refused_with_its_cause() {
    for (text, cause) in [
        ("20", "not a segment"),
        ("10s:20", "not a rate"),
        ("20:10", "not a duration"),
        ("inf:1s", "not a segment"),
        ("5:0s", "not a segment"),
        ("0:1s", "sends nothing"),
        ("1:30d,1:1s", "too long"),
    ] {
        assert!(read(text).unwrap_err().contains(cause), "{text}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn each_segment_measures_what_fell_due_in_it(segments in prop::collection::vec((0..60_u64, 1..20_u64), 1..6), warmup in 0..2_u64) {
        let text: String = segments.iter().map(|(rate, tenths)| format!("{}:{}ms,", rate * 10, tenths * 100)).collect();
        let keys = format!("load.pattern = '{text}10:1s'; load.arrival = 'constant'; load.warmup = '{warmup}s'");
        let run = play(&plan(&keys, "output_tokens = 2"), slots(1000, 50.0, 10.0));
        prop_assert_eq!(run.report.steps.len(), segments.len() + 1);
        for (step, (rate, tenths)) in run.report.steps.iter().zip(segments) {
            prop_assert!(step.figures.requests.ok.abs_diff(rate * tenths) <= 1, "{} for {rate} x {tenths}", step.figures.requests.ok);
        }
    }
}

#[test]
fn a_mild_burst_recovers() {
    let mild = plan("load.pattern = '2:10s,10:5s,2:30s'; load.arrival = 'constant'", CLASS);
    let run = play(&mild, sixteen()).edited(&mild, |record| {
        if (14.9..15.9).contains(&record.due.as_secs_f64()) {
            record.ttft = Some(ms(150.0));
        }
    });
    assert!(recovery(&run).is_some_and(|time| (0.9..1.6).contains(&time)), "{:?}", run.report.burst);
}

#[test]
fn a_slowly_growing_queue_does_not_recover() {
    for pattern in ["85:30s,84:5s", "86:1s,85:35s"] {
        let run = play(
            &plan(
                &format!("load.pattern = '{pattern}'; load.arrival = 'constant'"),
                "output_tokens = 16; slo = 'ttft.p50=1500ms'",
            ),
            sixteen(),
        );
        assert_eq!(run.report.burst.unwrap().recovery.recovered, Some(false), "{pattern}");
    }
}

#[test]
fn a_limit_on_pooled_gaps_cannot_time_a_recovery() {
    for (slo, is_timed) in [("itl=20ms", false), ("itl=5ms,ttft=100ms", false), ("itl=20ms,ttft=100ms", true)]
    {
        let run = play(&plan(BURST, &format!("output_tokens = 16; slo = '{slo}'")), sixteen());
        assert_eq!(
            (recovery(&run).is_some(), run.answer().contains("ITL is judged")),
            (is_timed, !is_timed),
            "{slo}"
        );
    }
}

#[test]
fn one_stray_refusal_is_no_policy() {
    let plan = plan(BURST, CLASS);
    let run = play(&plan, sixteen()).edited(&plan, |record| {
        if [100, 400].contains(&record.id) {
            (record.outcome, record.error) =
                (Outcome::Error, Some(Failure::new(ErrorKind::Overload, "later")));
        }
    });
    assert_eq!([0, 1].map(|step| run.report.steps[step].pressure.policy), [None, Some(Policy::Queues)]);
}

#[test]
fn streams_that_time_out_are_no_outage() {
    let slowing =
        plan("load.rate = 50; load.arrival = 'constant'; target.timeout = '3s'", "output_tokens = 200");
    assert_eq!(play(&slowing, batch(1000, 5.0, 0.5, 0.0)).report.outages, []);
}

#[test]
fn long_prefills_are_no_outage() {
    let mixed = plan(
        "load.rate = 10; load.duration = '60s'",
        "name = 'chat'; weight = 100; input_tokens = 16; output_tokens = 16; [[class]]; name = 'book'; input_tokens = 50000; output_tokens = 16",
    );
    let run = play(&mixed, Model { per_prompt_token: ms(0.1), ..batch(256, 10.0, 0.01, 0.0) });
    assert!(
        run.report.steps[0].figures.latency.ttft.unwrap().max > Some(5000.0) && run.report.outages.is_empty(),
        "{:?}",
        run.report.outages
    );
}

#[test]
fn a_full_server_that_fails_new_requests_is_no_outage() {
    let full = plan("load.rate = 10; load.warmup = '10s'", "output_tokens = 16");
    for (kind, status) in [(ErrorKind::Overload, 503), (ErrorKind::Http, 502)] {
        let run =
            play(&full, Model { max_queue: Some(0), ..slots(2, 2000.0, 300.0) }).edited(&full, |record| {
                record.error = record
                    .error
                    .take()
                    .map(|_| Failure { status: Some(status), ..Failure::new(kind, "full") });
            });
        assert_eq!(run.report.outages, [], "{status}");
    }
}

#[test]
fn a_burst_of_conversations_says_what_rate_it_had() {
    let talk = "output_tokens = 2; turns = 5; think = '10s'";
    assert!(
        play(&plan("load.pattern = '20:10s,200:5s,20:30s'", talk), slots(1000, 50.0, 10.0))
            .warns("other_rate")
    );
}

#[test]
fn a_queue_that_wanders_below_capacity_is_not_said_to_grow_without_bound() {
    let said = |rate: f64| {
        let runs = (0..40).map(|seed| {
            play(
                &plan(&format!("seed = {seed}; load.rate = {rate}"), "output_tokens = 4"),
                slots(4, 380.0, 100.0),
            )
        });
        runs.filter(|run| run.report.steps.most_overloaded().is_some()).count()
    };
    // The server completes 5.88 requests a second.
    assert!(said(5.3) <= 1 && said(9.0) == 40, "{} and {}", said(5.3), said(9.0));
}

/// A burst whose run is ended after so many `seconds`.
fn cut(seconds: f64) -> Run {
    let plan =
        plan(&format!("{BURST}; limits.max_time = '{seconds}s'"), "output_tokens = 16; slo = 'ttft=450ms'");
    play(&plan, Server { gets_trial_requests: true, ..sixteen().into() })
}

#[test]
fn a_burst_that_was_cut_short_still_has_a_bottleneck() {
    assert!(!cut(5.3).answer().contains("None found"), "{}", cut(5.3).answer());
}

#[test]
fn a_recovery_that_was_cut_short_is_not_said_to_have_failed() {
    assert!(
        cut(10.0).answer().contains("Recovery: not seen: the run was cut short 2 s after"),
        "{}",
        cut(10.0).answer()
    );
}

#[test]
fn the_steps_that_a_killed_run_did_not_finish_are_not_whole() {
    let (plan, mut killed) = (plan(BURST, CLASS), cut(60.0));
    killed.records.retain(|record| record.ended < ms(9e3));
    killed.events.truncate(
        killed
            .events
            .iter()
            .position(|event| matches!(event, Event::Tick { at, .. } if *at >= ms(9e3)))
            .unwrap(),
    );
    assert_eq!(
        killed.edited(&plan, |_| {}).report.steps.iter().map(|step| step.whole).collect::<Vec<_>>(),
        [true, false, false]
    );
}

#[test]
fn a_recovery_says_what_else_lay_in_its_time() {
    for (after, said) in [
        ("0:9s,40:4s", "Recovery: at most 9 s after"),
        ("40:8s,130:2s,40:9s", "with a new rise to 130 req/s"),
    ] {
        let run = play(
            &plan(&format!("load.pattern = '160:3s,{after}'; load.arrival = 'constant'"), CLASS),
            sixteen(),
        );
        assert!(run.answer().contains(said), "{}", run.answer());
    }
}

#[test]
fn a_wait_in_the_client_is_not_the_servers_queue() {
    let run = play(&plan(BURST, CLASS), slots(1000, 50.0, 10.0)).edited(&plan(BURST, CLASS), |record| {
        let wait = if record.step == 1 { record.due - ms(5e3) } else { ms(0.0) };
        (record.sent, record.ended) = (record.sent.map(|sent| sent + wait), record.ended + wait);
    });
    assert_eq!(run.report.steps.most_overloaded(), None);
}

#[test]
fn a_pass_in_spite_of_an_outage_is_warned_of() {
    let server = Server { freezes: Some(ms(10e3)), recovers_at: ms(15e3), ..sixteen().into() };
    assert!(play(&plan("load.concurrency = 4", CLASS), server).warns("passed_outage"));
}

#[test]
fn a_reply_counts_towards_the_throughput_of_the_segment_in_which_it_arrives() {
    // Four requests fall due in the first second, and all their tokens come in the next two.
    let plan = plan("load.pattern = '4:1s,0:2s'; load.arrival = 'constant'", CLASS);
    let run = play(&plan, slots(16, 1100.0, 10.0));
    let throughput = |nth: usize| {
        let figures = &run.report.steps[nth].figures;
        (figures.achieved_rps, figures.output_tps)
    };
    assert_eq!([0, 1].map(throughput), [(Some(0.0), Some(0.0)), (Some(2.0), Some(32.0))]);
}
