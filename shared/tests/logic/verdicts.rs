//! The rules by which single requests and whole steps meet or miss their objectives.

use loadline_shared::log::step::StepKind;
use loadline_shared::plan::metric::PerMetric;
use loadline_shared::plan::slo::Slo;
use loadline_shared::summary::{Coverage, Sample, SampleOutcome, StepSummary};
use loadline_shared::verdict::Conformance::{self, Conforms, Undetermined, Violates};
use loadline_shared::verdict::Judge;
use loadline_shared::verdict::Verdict::{self, Fail, Invalid, Pass};
use loadline_shared::verdict::judgement::Judgement;
use loadline_sim::rig::{ms, plan, play, slots};

fn reply(ttft: f64) -> Sample {
    Sample {
        delay: Some(ms(0.0)),
        latency: PerMetric {
            ttft: Some(ms(ttft)),
            tpot: Some(ms(10.0)),
            e2el: Some(ms(ttft + 100.0)),
            ..PerMetric::default()
        },
        age: ms(ttft + 100.0),
        ..Sample::default()
    }
}

/// A request that ended after `age` without a timed token.
fn ended(outcome: SampleOutcome, age: f64) -> Sample {
    let latency = PerMetric { e2el: (outcome == SampleOutcome::Ok).then(|| ms(age)), ..PerMetric::default() };
    Sample { outcome, latency, delay: Some(ms(0.0)), age: ms(age), ..Sample::default() }
}

fn conformance(sample: Sample, slo: &str) -> Conformance {
    Judge::new(StepKind::Rate).conformance(&sample, &slo.parse::<Slo>().unwrap().request_limits())
}

fn verdict(kind: StepKind, groups: &[(usize, Sample)], slo: &str) -> Option<Verdict> {
    let samples: Vec<Sample> = groups.iter().flat_map(|&(count, sample)| vec![sample; count]).collect();
    let (began, classes) = (ms(0.0), Default::default());
    let step = StepSummary {
        billed: Default::default(),
        observations: Default::default(),
        lost_task: false,
        extremes: Default::default(),
        kind,
        rate: None,
        concurrency: None,
        refines: false,
        round: None,
        totals: Default::default(),
        given: None,
        began,
        from: None,
        end: None,
        classes,
    };
    let coverage = Coverage { is_whole: true, ..Coverage::default() };
    Judgement::of_class(&step, &coverage, "default", samples.into_iter(), Some(&slo.parse().unwrap())).verdict
}

fn at_a_rate(groups: &[(usize, Sample)], slo: &str) -> Option<Verdict> {
    verdict(StepKind::Rate, groups, slo)
}

#[test]
fn a_one_token_reply_is_undetermined_even_though_it_breaches_another_limit() {
    let run = play(
        &plan("load.rate = 1; load.requests = 5", "output_tokens = 1; slo = 'ttft=1ms,tpot=50ms'"),
        slots(4, 50.0, 10.0),
    );
    assert_eq!(conformance(Sample::from(&run.records[0]), "ttft=1ms,tpot=50ms"), Undetermined);
    let figures = &run.report.steps[0].figures;
    assert_eq!((figures.goodput_rps, figures.attainment, figures.verdict), (None, None, Some(Fail)));
}

#[test]
fn a_latency_equal_to_the_limit_conforms() {
    assert_eq!(conformance(reply(450.0), "ttft=450ms,tpot=10ms"), Conforms);
    assert_eq!(conformance(reply(450.001), "ttft=450ms,tpot=10ms"), Violates);
}

#[test]
fn a_failed_request_violates_every_objective() {
    assert_eq!(conformance(ended(SampleOutcome::Failed, 1.0), "ttft=450ms,tpot=10ms"), Violates);
    assert_eq!(conformance(ended(SampleOutcome::Failed, 1.0), "errors=5%"), Violates);
}

#[test]
fn a_request_is_held_to_the_limit_of_the_highest_percentile() {
    assert_eq!(conformance(reply(300.0), "ttft.p50=100ms,ttft.p99=400ms"), Conforms);
    assert_eq!(at_a_rate(&[(10, reply(300.0))], "ttft.p50=100ms,ttft.p99=400ms"), Some(Fail));
}

#[test]
fn goodput_counts_conforming_requests_a_second() {
    // One slot serves four requests in 0.8 s; the first two start within the limit.
    let run = play(
        &plan("load.rate = inf; load.requests = 4", "output_tokens = 16; slo = 'ttft=250ms'"),
        slots(1, 50.0, 10.0),
    );
    let figures = &run.report.steps[0].figures;
    assert_eq!((figures.goodput_rps, figures.attainment), (Some(2.5), Some(0.5)));
}

#[test]
fn an_objective_is_met_when_at_most_its_share_miss() {
    assert_eq!(at_a_rate(&[(99, reply(1.0)), (1, reply(900.0))], "ttft=450ms"), Some(Pass));
    assert_eq!(at_a_rate(&[(98, reply(1.0)), (1, reply(900.0))], "ttft=450ms"), Some(Fail));
}

#[test]
fn one_percent_may_fail_unless_the_slo_says_otherwise() {
    let groups = [(98, reply(1.0)), (2, ended(SampleOutcome::Failed, 1.0))];
    assert_eq!(at_a_rate(&groups, "ttft.p50=450ms"), Some(Fail));
    assert_eq!(at_a_rate(&groups, "ttft.p50=450ms,errors=2%"), Some(Pass));
    assert_eq!(at_a_rate(&groups, "ttft.p99=450ms,errors=2%"), Some(Fail));
}

#[test]
fn a_cancelled_request_misses_only_if_it_was_already_past_the_limit() {
    assert_eq!(
        at_a_rate(&[(5, reply(1.0)), (5, ended(SampleOutcome::Cancelled, 400.0))], "ttft=450ms"),
        Some(Pass)
    );
    assert_eq!(
        at_a_rate(&[(5, reply(1.0)), (1, ended(SampleOutcome::Cancelled, 500.0))], "ttft=450ms"),
        Some(Fail)
    );
    let never_sent = Sample { delay: None, ..ended(SampleOutcome::Cancelled, 500.0) };
    assert_eq!(at_a_rate(&[(1, never_sent)], "e2el=450ms"), Some(Fail));
    assert_eq!(at_a_rate(&[(5, ended(SampleOutcome::Cancelled, 400.0))], "ttft=450ms"), None);
}

#[test]
fn delay_counts_unless_the_concurrency_is_fixed() {
    let waited = [(10, Sample { delay: Some(ms(400.0)), age: ms(600.0), ..reply(100.0) })];
    for slo in ["ttft=450ms", "e2el=450ms"] {
        assert_eq!(verdict(StepKind::Rate, &waited, slo), Some(Fail));
        assert_eq!(verdict(StepKind::Concurrency, &waited, slo), Some(Pass));
    }
}

#[test]
fn a_step_that_fails_only_through_the_generator_is_invalid() {
    let lagged = |ttft| Sample { lag: ms(100.0), ..reply(ttft) };
    assert_eq!(at_a_rate(&[(10, lagged(500.0))], "ttft=450ms"), Some(Invalid));
    assert_eq!(at_a_rate(&[(10, lagged(600.0))], "ttft=450ms"), Some(Fail));
    assert_eq!(
        at_a_rate(&[(10, reply(1.0)), (5, ended(SampleOutcome::ClientFault, 1.0))], "ttft=450ms"),
        Some(Invalid)
    );
}

#[test]
fn an_objective_without_a_measurement_cannot_pass_and_a_stray_failure_does_not_decide_it() {
    let groups = [(999, ended(SampleOutcome::Ok, 200.0)), (1, ended(SampleOutcome::Failed, 1.0))];
    assert_eq!(at_a_rate(&groups, "ttft=450ms,e2el=1s"), None);
    assert_eq!(at_a_rate(&groups, "ttft=450ms,e2el=100ms"), Some(Fail));
}

#[test]
fn at_a_fixed_concurrency_a_late_send_excuses_nothing() {
    let late = |lag| [(10, Sample { delay: Some(ms(150.0)), lag: ms(lag), ..reply(300.0) })];
    assert_eq!(verdict(StepKind::Concurrency, &late(150.0), "ttft=200ms"), Some(Fail));
    assert_eq!(verdict(StepKind::Concurrency, &late(260.0), "ttft=200ms"), Some(Invalid));
}

#[test]
fn a_step_that_misses_one_objective_by_lag_still_fails_if_the_server_misses_another() {
    let lagged = [(10, Sample { lag: ms(100.0), ..reply(500.0) })];
    assert_eq!(at_a_rate(&lagged, "ttft=450ms,tpot=5ms"), Some(Fail));
    assert_eq!(at_a_rate(&lagged, "ttft=450ms,tpot=10ms"), Some(Invalid));
}

#[test]
fn a_late_read_does_not_excuse_a_slow_tpot() {
    let late = Sample { read_lag: ms(8.0), ..reply(100.0) };
    assert_eq!(at_a_rate(&[(10, late)], "tpot=5ms"), Some(Fail));
}
