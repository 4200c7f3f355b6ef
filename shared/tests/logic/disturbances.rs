//! One disturbance does not set a sweep's answer, and time that the generator lost is not the server's.

use std::sync::LazyLock;
use std::time::Duration;

use loadline_shared::analysis::slo_load::DisturbanceKind;
use loadline_shared::base::units::Time;
use loadline_shared::log::step::StepKind;
use loadline_shared::report::Conclusion;
use loadline_shared::verdict::Verdict;
use loadline_sim::rig::{Periods, Run, Server, assert_near, plan, play, slots, sweep, sweep_by_steps};

use crate::Worded;

const THREE_SECONDS: Duration = Duration::from_secs(3);
const CLASS: &str = "output_tokens = 16; slo = 'ttft=1s'";
/// The server has eight slots, and takes 0.6 s for a reply.
const CAPACITY: f64 = 8.0 / 0.6;

fn steady() -> Server {
    slots(8, 150.0, 30.0).into()
}

/// The sweeps of the undisturbed server, with a model and by steps.
static CALM: LazyLock<Run> = LazyLock::new(|| sweep(steady(), "", CLASS));
static CALM_BY_STEPS: LazyLock<Run> = LazyLock::new(|| sweep_by_steps(steady(), "", CLASS));

fn once(at: Time) -> Option<Periods> {
    Some(Periods::once(at, THREE_SECONDS))
}

fn slo_load(run: &Run) -> f64 {
    run.report.analysis().slo_level().unwrap_or(0.0)
}

/// A second into the window of the `nth` step at a rate, in the sweep of an undisturbed server.
fn in_step(nth: usize) -> Time {
    in_step_of(&CALM, nth)
}

fn in_step_of(run: &Run, nth: usize) -> Time {
    let step = run.summary.steps.iter().filter(|step| step.kind == StepKind::Rate).nth(nth).unwrap();
    step.from.unwrap() + Duration::from_secs(1)
}

/// Disturbs a sweep at moments in each of its phases.
fn holds_its_answer(disturbed: impl Fn(Option<Periods>) -> Server) {
    let with_model = [2, 6, 17, 38, 70, 135].map(|second| ("model", second));
    let by_steps =
        [2, 6, 11, 17, 26, 38, 52, 61, 70, 85, 110, 135, 160, 200, 260].map(|second| ("steps", second));
    for (method, second) in with_model.into_iter().chain(by_steps) {
        let calm = if method == "model" { &CALM } else { &CALM_BY_STEPS };
        let run =
            sweep(disturbed(once(Time::from_secs(second))), &format!("load.method = '{method}'"), CLASS);
        assert!((slo_load(&run) / slo_load(calm) - 1.0).abs() <= 0.15, "at {second} s: {}", run.answer());
        let capacity = run.report.capacity.unwrap();
        assert!(
            capacity.saturated && (capacity.rps / CAPACITY - 1.0).abs() < 0.03,
            "at {second} s: {capacity:?}"
        );
    }
}

#[test]
fn one_pause_of_the_server_in_any_phase_does_not_set_the_answer() {
    holds_its_answer(|pauses| Server { pauses, ..steady() });
}

#[test]
fn one_restart_of_the_server_in_any_phase_does_not_set_the_answer() {
    holds_its_answer(|restarts| Server { restarts, ..steady() });
}

#[test]
fn one_pause_of_the_generator_in_any_phase_does_not_set_the_answer() {
    holds_its_answer(|generator_pauses| Server { generator_pauses, ..steady() });
}

#[test]
fn a_pause_is_reported_with_its_time_and_length_and_its_step_is_run_again() {
    let at = in_step(3);
    let report = sweep(Server { pauses: once(at), ..steady() }, "", CLASS).report;
    let [found] = report.disturbances[..] else { panic!("{:?}", report.disturbances) };
    assert_eq!((found.kind, found.excused), (DisturbanceKind::ServerPause, true));
    assert!((found.at_s - at.as_secs_f64()).abs() < 0.3 && (found.seconds - 3.0).abs() < 0.3, "{found:?}");
    let (first, again) = (&report.steps[found.step], &report.steps[found.step + 1]);
    assert!(first.replaced && first.level() == again.level() && again.figures.verdict == Some(Verdict::Pass));
}

#[test]
fn a_step_that_higher_ones_contradict_is_run_again_though_the_server_never_fell_silent() {
    let slowdowns = Some(Periods::once(in_step(2), Duration::from_secs(4)));
    let run = sweep(Server { slowdowns, ..steady() }, "", CLASS);
    let [found] = run.report.disturbances[..] else { panic!("{}", run.answer()) };
    assert_eq!((found.kind, found.excused), (DisturbanceKind::Unrepeated, true));
    assert_near(slo_load(&run), slo_load(&CALM), 0.15);
}

#[test]
fn one_slowdown_beside_the_slo_load_does_not_set_the_answer() {
    let slowed = |calm: &Run, nth: usize| Server { slowdowns: once(in_step_of(calm, nth)), ..steady() };
    for nth in [11, 12, 14] {
        let run = sweep_by_steps(slowed(&CALM_BY_STEPS, nth), "", CLASS);
        assert_near(slo_load(&run), slo_load(&CALM_BY_STEPS), 0.15);
    }
    for nth in [8, 9] {
        assert_near(slo_load(&sweep(slowed(&CALM, nth), "", CLASS)), slo_load(&CALM), 0.15);
    }
}

#[test]
fn a_restart_at_the_end_of_one_step_that_lasts_into_the_next_is_one_disturbance() {
    for (seed, second) in [(5, 59), (4, 214), (3, 252)] {
        let run = sweep_by_steps(
            Server { restarts: once(Time::from_secs(second)), ..steady() },
            &format!("seed = {seed}"),
            CLASS,
        );
        assert_eq!(
            run.report.disturbances.iter().map(|found| found.excused).collect::<Vec<_>>(),
            [true],
            "{seed}"
        );
    }
}

#[test]
fn after_a_second_disturbance_both_count() {
    // The first falls in the search for capacity, where no verdict is at stake.
    let first = Time::from_secs(20);
    let twice =
        Server { pauses: once(first), restarts: once(in_step(5) + Duration::from_secs(10)), ..steady() };
    let report = sweep(twice, "", CLASS).report;
    assert_eq!(report.disturbances.iter().map(|found| found.excused).collect::<Vec<_>>(), [false, false]);
    assert!(report.steps.iter().all(|step| !step.replaced));
}

#[test]
fn a_server_that_pauses_for_three_seconds_every_minute_fails_a_p99_objective() {
    for seed in 0..12 {
        let every = Duration::from_secs(60);
        let pauses = Some(Periods { first: Time::from_secs(3 + 5 * seed), length: THREE_SECONDS, every });
        let run = sweep(Server { pauses, ..steady() }, &format!("seed = {seed}"), CLASS);
        assert_eq!(run.report.conclusion(), Conclusion::MissedObjectives, "{seed}: {}", run.answer());
    }
}

#[test]
fn a_generator_that_pauses_again_and_again_is_never_held_against_the_server() {
    let every = Duration::from_secs(60);
    let generator_pauses = Some(Periods { first: Time::from_secs(30), length: THREE_SECONDS, every });
    let run = sweep(Server { generator_pauses, ..steady() }, "", CLASS);
    assert_near(slo_load(&run), slo_load(&CALM), 0.15);
}

#[test]
fn the_other_ways_to_find_the_peak_start_anew_after_a_pause() {
    for (peak, second) in [("ramp", 10), ("fixed", 12)] {
        let keys = format!("load.steps = 0; load.peak = '{peak}'");
        let run =
            sweep(Server { pauses: once(Time::from_secs(second)), ..steady() }, &keys, "output_tokens = 16");
        assert_near(run.report.capacity.unwrap().rps, CAPACITY, 0.08);
    }
}

fn with_suspended_generator(load: &str, class: &str, seconds: u64) -> Run {
    let generator_pauses = Some(Periods::once(Time::from_secs(5), Duration::from_secs(seconds)));
    play(
        &plan(&format!("load.{load}; load.duration = '20s'"), class),
        Server { generator_pauses, ..steady() },
    )
}

#[test]
fn users_who_wait_for_a_suspended_generator_do_not_lower_the_throughput() {
    let step = &with_suspended_generator("concurrency = 4", "output_tokens = 16", 8).report.steps[0];
    // The users start again together, which may cost each of them one of its twenty replies.
    assert_near(step.figures.achieved_rps.unwrap(), 4.0 / 0.6, 0.051);
    assert_near(step.paused_s, 8.0, 0.03);
}

#[test]
fn a_run_without_objectives_that_the_generator_spoiled_could_not_measure() {
    let run = with_suspended_generator("rate = 10", "output_tokens = 16", 3);
    assert_eq!(run.report.conclusion(), Conclusion::CouldNotMeasure);
}

#[test]
fn the_backlog_that_a_suspended_generator_sends_at_once_does_not_fail_the_server() {
    let run = with_suspended_generator("rate = 9", CLASS, 4);
    assert_eq!(run.report.steps[0].figures.verdict, Some(Verdict::Invalid));
}

#[test]
fn a_server_that_missed_its_objective_before_the_generator_paused_still_fails() {
    let run = with_suspended_generator("rate = 9", "output_tokens = 16; slo = 'ttft=100ms'", 4);
    assert_eq!(run.report.steps[0].figures.verdict, Some(Verdict::Fail));
}

#[test]
fn a_few_requests_from_before_the_generator_paused_are_no_pass_at_a_fixed_concurrency() {
    let run = with_suspended_generator("concurrency = 4", CLASS, 18);
    assert_eq!(
        (run.report.steps[0].figures.verdict, run.report.conclusion()),
        (None, Conclusion::CouldNotMeasure)
    );
}

#[test]
fn a_pause_of_the_generator_is_not_the_servers_time_to_recover() {
    let generator_pauses = Some(Periods::once(Time::from_secs(6), Duration::from_secs(4)));
    let run = play(&plan("load.pattern = '3:4s,6:3s,3:20s'", CLASS), Server { generator_pauses, ..steady() });
    assert_eq!(run.report.burst.unwrap().recovery.recovered, None);
}
