//! Runs that end badly, and what is said of them.

use std::time::Duration;

use loadline_shared::analysis::diagnosis::Bottleneck;
use loadline_shared::base::format::number;
use loadline_shared::base::units::Time;
use loadline_shared::log::event::{Cause, Status};
use loadline_shared::log::record::ErrorKind;
use loadline_shared::plan::settings;
use loadline_shared::plan::{Plan, PlanFile};
use loadline_shared::report::snapshot::Snapshot;
use loadline_shared::report::{Conclusion, Outcome, Report};
use loadline_shared::verdict::Verdict;
use loadline_sim::rig::{Periods, Run, Server, plan, play, slots};
use loadline_view::export::{self, Format};
use loadline_view::words::{self, Tone};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// A server that completes 20 requests of 16 tokens a second.
fn four_slots() -> Server {
    slots(4, 50.0, 10.0).into()
}

/// Every kind of run of one server, with about how many seconds it takes.
const LOADS: [(&str, f64); 11] = [
    ("load.rate = 8; load.duration = '20s'", 22.0),
    ("load.rate = [8, 8, 60]; load.duration = '5s'", 30.0),
    ("load.rate = 10; load.requests = 100", 11.0),
    ("load.concurrency = [2, 30]; load.duration = '10s'", 24.0),
    ("load.pattern = '8:10s,60:3s,8:20s'", 35.0),
    ("load.pattern = '30:5s,60:3s,30:5s'", 25.0),
    ("load.pattern = '8:5s,0:2s,8:5s'", 13.0),
    ("load.kind = 'sweep'; load.effort = 'quick'; load.steps = 3; load.method = 'steps'", 70.0),
    ("load.kind = 'sweep'; load.effort = 'quick'; load.steps = 3; load.by = 'concurrency'", 90.0),
    ("load.kind = 'sweep'; load.effort = 'quick'; load.steps = 3", 40.0),
    ("a batch", 6.0),
];
/// The sweep with a model takes longest to play, so it is drawn less often than the other loads.
const WITH_MODEL: usize = LOADS.len() - 2;
const BATCH: usize = LOADS.len() - 1;
const CLASSES: [&str; 5] = [
    "output_tokens = 16",
    "output_tokens = 16; slo = 'ttft=500ms'",
    "output_tokens = 16; slo = 'ttft=1ms'",
    "output_tokens = 16; slo = 'e2el.p50=1m'",
    "name = 'chat'; output_tokens = 16; slo = 'ttft.p90=500ms'; [[class]]; name = 'docs'; output_tokens = 16",
];

#[derive(Debug, Clone, Copy)]
enum Ending {
    Undisturbed,
    Stop(Option<Cause>),
    Breaks(ErrorKind),
    Hangs,
    Restarts,
    GeneratorPauses,
    MaxTime,
    MaxRequests,
    MaxTokens,
}

const ENDINGS: [Ending; 13] = [
    Ending::Undisturbed,
    Ending::Stop(Some(Cause::Interrupted)),
    Ending::Stop(Some(Cause::Disk)),
    Ending::Stop(None),
    Ending::Breaks(ErrorKind::Connect),
    Ending::Breaks(ErrorKind::Http),
    Ending::Breaks(ErrorKind::Overload),
    Ending::Hangs,
    Ending::Restarts,
    Ending::GeneratorPauses,
    Ending::MaxTime,
    Ending::MaxRequests,
    Ending::MaxTokens,
];

fn ended(load: usize, class: usize, ending: Ending, share: f64) -> (Plan, Run) {
    let (at, server) = (Time::from_secs_f64(LOADS[load].1 * share), four_slots());
    let spell = Some(Periods::once(at, Duration::from_secs(3)));
    let requests = 1 + at.as_millis() / 100;
    let (server, limit) = match ending {
        Ending::Undisturbed => (server, String::new()),
        Ending::Stop(cause) => (Server { stop: Some((at, cause)), ..server }, String::new()),
        Ending::Breaks(kind) => (Server { breaks: Some((at, kind)), ..server }, String::new()),
        Ending::Hangs => (Server { freezes: Some(at), ..server }, "target.timeout = '2m'".into()),
        Ending::Restarts => (Server { restarts: spell, ..server }, String::new()),
        Ending::GeneratorPauses => (Server { generator_pauses: spell, ..server }, String::new()),
        Ending::MaxTime => (server, format!("limits.max_time = '{}ms'", at.as_millis() + 1)),
        Ending::MaxRequests => (server, format!("limits.max_requests = {requests}")),
        Ending::MaxTokens => (server, format!("limits.max_total_tokens = {}", requests * 300)),
    };
    let plan = if load == BATCH {
        let text =
            format!("{limit}\n[[engine]]\nname = 'one'\ntarget = 'test:1'\n[[class]]\noutput_tokens = 16");
        PlanFile::from_toml(&text).unwrap().resolve().unwrap()
    } else {
        plan(&format!("{}; {limit}", LOADS[load].0), CLASSES[class])
    };
    let run = play(&plan, server);
    (plan, run)
}

fn has(report: &Report, verdict: Verdict) -> bool {
    report.steps.judged().any(|step| step.figures.verdict == Some(verdict))
}

/// Asserts that no figure is missing from the text.
fn assert_complete(text: &str) {
    for hole in [" .", " ,", "  ", "()", "at :", "NaN", "inf ", "at –", "(–)"] {
        assert!(!text.contains(hole), "{hole:?} in {text:?}");
    }
}

fn assert_headline_holds(report: &Report) {
    let (headline, conclusion) = (words::headline(report), report.conclusion());
    let text = headline.to_string();
    let is_measured = report.outcome() == Outcome::Measured;
    assert_eq!(
        is_measured,
        report.status == Status::Complete && conclusion != Conclusion::CouldNotMeasure,
        "{text}"
    );
    assert!(is_measured || headline.tone != Tone::Pass || report.is_batch(), "{text}");
    assert!(is_measured || !text.contains("This server"), "{text}");
    if text.contains("meets the objectives") || text.contains("were met") {
        assert!(has(report, Verdict::Pass), "{text}");
    }
    if text.contains("misses") || text.contains("missed") && !text.contains("loadline’s own") {
        assert!(has(report, Verdict::Fail), "{text}");
    }
    if let Some((met, missed)) = text.split_once(", but misses them at ") {
        assert!(!met.ends_with(&format!(" {}", missed.trim_end_matches('.'))), "{text}");
    }
    if text.starts_with("The server") {
        assert!(
            report.status == Status::Failed && report.steps.iter().any(|step| step.figures.requests.ok > 0)
        );
    }
}

fn assert_burst_holds(report: &Report, highest_rate: f64) {
    let Some(burst) = report.burst else { return };
    let step = &report.steps[burst.step];
    assert!(step.figures.requests.total() > 0);
    assert_eq!(step.figures.offered_rps, Some(highest_rate));
    if burst.recovery.recovered == Some(false) {
        let met_before = report.steps[..burst.step].iter().any(|step| step.figures.attainment > Some(0.0));
        // A server that fails requests to the end has not recovered, even if its latency was never good enough.
        let still_fails = report.steps.last().unwrap().figures.requests.error > 0;
        assert!(
            (met_before || still_fails) && report.status == Status::Complete && report.outages.is_empty(),
            "{burst:?}"
        );
    }
}

fn assert_cards_hold(report: &Report) {
    let failed: u64 = report.steps.iter().map(|step| step.figures.requests.error).sum();
    let all: u64 = report.steps.iter().map(|step| step.figures.requests.total()).sum();
    for card in [words::cards(report), words::conclusions(report)].concat() {
        assert_complete(&card.detail);
        if card.detail.contains("completed in any step") {
            let most = report.steps.iter().filter_map(|step| step.figures.achieved_rps).fold(0.0, f64::max);
            assert_eq!(card.figure, format!("{} req/s", number(most)));
        }
        if card.figure == "None found." {
            assert!(report.status == Status::Complete && failed * 50 <= all, "{failed} of {all} failed");
        }
    }
}

fn assert_the_app_names_no_flag(report: &Report) {
    let warnings = words::warnings(report).into_iter().map(|warning| {
        let (observation, remedy) = warning.parts();
        format!("{observation} {}", words::naming_fields(remedy))
    });
    for text in warnings.chain(words::conclusions(report).into_iter().map(|card| card.detail)) {
        assert!(settings::fields().all(|field| !text.contains(&format!("--{}", field.name))), "{text}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn however_and_whenever_a_run_ends_its_words_agree_with_its_figures(
        load in prop_oneof![18 => 0..WITH_MODEL, 1 => Just(WITH_MODEL), 2 => Just(BATCH)],
        class in 0..CLASSES.len(),
        ending in prop::sample::select(&ENDINGS[..]),
        share in 0.0..1.0,
    ) {
        let (plan, run) = ended(load, class, ending, share);
        let report = &run.report;
        assert_complete(&words::headline(report).to_string());
        [words::answer(report), words::details(report)].concat().iter().for_each(|(_, text)| assert_complete(text));
        assert_headline_holds(report);
        assert_burst_holds(report, if LOADS[load].0.contains("60:") { 60.0 } else { 8.0 });
        assert_cards_hold(report);
        assert_the_app_names_no_flag(report);
        for step in report.steps.judged().filter(|step| step.figures.verdict == Some(Verdict::Pass)) {
            prop_assert!(!step.server_died && (step.whole || step.figures.confident == Some(true)));
        }
        let junit = export::text(Format::Junit, &Snapshot::new(plan, run.summary.clone()), report, None).unwrap();
        let is_green = !junit.contains("<failure") && !junit.contains("<error");
        prop_assert_eq!(is_green, report.conclusion() == Conclusion::Done);
    }
}

const BURST: &str = "load.pattern = '8:10s,60:3s,8:20s'";

#[test]
fn the_death_of_the_server_comes_before_the_steps_that_passed() {
    let (_, run) = ended(3, 3, Ending::Breaks(ErrorKind::Connect), 0.6);
    assert_eq!(run.report.outcome(), Outcome::ServerDied(Cause::Unreachable));
    let expected = "The server could no longer be reached in Step 2 (30 users). Until then, the objectives were met at 2 users.";
    assert_eq!(words::headline(&run.report).to_string(), expected);
}

#[test]
fn a_burst_that_never_ran_is_not_reported() {
    let plan = plan(&format!("{BURST}; limits.max_time = '5s'"), CLASSES[1]);
    assert_eq!(play(&plan, four_slots()).report.burst, None);
}

#[test]
fn a_server_that_never_met_the_slo_has_no_recovery_to_miss() {
    let report = play(&plan(BURST, CLASSES[2]), four_slots()).report;
    assert_eq!(
        (report.burst.unwrap().recovery.recovered, report.conclusion()),
        (None, Conclusion::MissedObjectives)
    );
}

#[test]
fn a_server_that_is_killed_long_after_a_burst_had_recovered_from_it() {
    let server = Server { breaks: Some((Time::from_secs(31), ErrorKind::Connect)), ..four_slots() };
    assert_eq!(play(&plan(BURST, CLASSES[1]), server).report.burst.unwrap().recovery.recovered, Some(true));
}

#[test]
fn long_replies_that_time_out_while_their_tokens_come_on_time_are_errors() {
    let plan =
        plan("load.concurrency = 4; target.timeout = '300ms'", "output_tokens = '4..40'; slo = 'ttft=1s'");
    assert_eq!(play(&plan, four_slots()).report.diagnosis.unwrap().bottleneck(), Bottleneck::Errors);
}

#[test]
fn failures_that_the_slo_allows_are_still_what_gives_way() {
    let server =
        Server { restarts: Some(Periods::once(Time::from_secs(5), Duration::from_secs(3))), ..four_slots() };
    let report = play(&plan("load.rate = 8", "output_tokens = 16; slo = 'errors=50%'"), server).report;
    assert_eq!(
        (report.conclusion(), report.diagnosis.unwrap().bottleneck()),
        (Conclusion::Done, Bottleneck::Errors)
    );
}

#[test]
fn a_server_that_hangs_shortly_before_the_run_ends_has_died() {
    for keys in [
        "load.concurrency = 4; load.duration = '18s'; target.timeout = '9s'",
        "load.rate = 4; load.duration = '14s'; target.timeout = '2s'",
        "load.rate = 4; limits.max_time = '20s'",
        "load.kind = 'sweep'; limits.max_time = '20s'",
    ] {
        let server = Server { freezes: Some(Time::from_secs(10)), ..four_slots() };
        for class in &CLASSES[..2] {
            let report = play(&plan(keys, class), server).report;
            assert!(matches!(report.outcome(), Outcome::ServerDied(_)), "{keys}: {:?}", report.outcome());
        }
    }
}
