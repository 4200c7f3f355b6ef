//! Sweeps that fit a model to the server: their answers, what they say of the server, and when they fall back.

use std::sync::LazyLock;
use std::time::Duration;

use loadline_shared::analysis::diagnosis::Bottleneck;
use loadline_shared::analysis::slo_load::{LoadBasis, SloLoad};
use loadline_shared::log::event::Event;
use loadline_shared::log::model::{Fallback, Findings, Fit, ModelState, Routing};
use loadline_shared::log::step::StepKind;
use loadline_shared::plan::Plan;
use loadline_shared::plan::length::Length;
use loadline_shared::report::snapshot::Snapshot;
use loadline_shared::report::{Conclusion, Report};
use loadline_shared::summary::Summary;
use loadline_shared::verdict::Verdict;
use loadline_sim::engine::{Bucket, Gpu, Model, Quirks};
use loadline_sim::rig::cases::Case;
use loadline_sim::rig::{
    Periods, Run, Server, assert_near, batch, cases, gpu, ms, plan, play, play_without_records, slots,
};
use loadline_view::chart::{self, Shape};
use loadline_view::sheet;

use crate::Worded;

/// Four slots with replies of 8 to 120 tokens. Their capacity is 5.88 req/s, and they meet this SLO up to 3.4 req/s.
const FOUR_SLOTS: &str = "output_tokens = '8..120'; slo = 'ttft.p95=500ms'";
const SHORT_REQUESTS: &str = "input_tokens = '256..1500'; output_tokens = '32..96'";

fn model_plan(keys: &str, class: &str) -> Plan {
    plan(&format!("load.kind = 'sweep'; load.steps = 0; {keys}"), class)
}

fn four_slots() -> Server {
    slots(4, 50.0, 10.0).into()
}

/// One sweep of the four slots, which several tests read.
static FOUR_SLOTS_RUN: LazyLock<Run> = LazyLock::new(|| play(&model_plan("", FOUR_SLOTS), four_slots()));

/// Sweeps `case` under its own objectives, with no evenly spaced steps.
fn sweep_of(case: &Case, seed: u32) -> Run {
    let keys = format!("seed = {seed}; load.kind = 'sweep'; load.steps = 0");
    play_without_records(&case.plan(&keys, Some(&case.slo)), case.server)
}

fn judged_by(run: &Run, slo: &str) -> Report {
    Report::new(&run.summary, &model_plan("", &format!("slo = '{slo}'")).objectives())
}

fn fallback(report: &Report) -> Option<Fallback> {
    report.model.as_ref().unwrap().fallback
}

fn findings(run: &Run) -> Findings {
    run.report.model.as_ref().unwrap().findings.unwrap()
}

#[track_caller]
fn by_model(report: &Report) -> &SloLoad {
    assert_eq!(fallback(report), None);
    report.slo_load.as_ref().filter(|slo_load| slo_load.basis == LoadBasis::Model).unwrap()
}

/// For each objective on latency, its misses in a long run at `rps`, as a multiple of the allowed misses.
fn long_run_misses(server: impl Into<Server>, class: &str, rps: f64, seconds: u32) -> Vec<f64> {
    let run = play(&plan(&format!("load.rate = {rps}; load.duration = '{seconds}s'"), class), server);
    let objectives =
        run.report.steps[0].figures.objectives.iter().filter(|result| result.objective.metric().is_some());
    objectives.map(|result| result.missed_share().unwrap() / result.objective.allowed().fraction()).collect()
}

/// Asserts that a long run passes at 90% of the SLO load, and fails at 110%.
#[track_caller]
fn assert_long_runs_agree(run: &Run, server: impl Into<Server> + Copy, class: &str) {
    let rps = by_model(&run.report).load.value;
    let [below, above] =
        [0.9, 1.1].map(|share| long_run_misses(server, class, rps * share, (5000.0 / rps) as u32));
    assert!(
        below.iter().all(|&misses| misses < 1.0) && above.iter().any(|&misses| misses > 1.0),
        "{below:?}, {above:?}"
    );
}

#[test]
fn the_model_finds_the_slo_load_and_the_capacity_of_four_slots_in_a_few_steps() {
    let run = &*FOUR_SLOTS_RUN;
    let load = by_model(&run.report).load;
    assert_near(load.value, 3.4, 0.04);
    assert_near(run.report.capacity.unwrap().rps, 5.882, 0.02);
    assert!(load.width() <= 0.15 && run.time < Duration::from_secs(120), "{load:?} in {:?}", run.time);
    assert_eq!(findings(run).max_sequences, Some(4));
}

#[test]
fn the_checks_lie_on_both_sides_of_the_limit_and_the_model_replays_them() {
    let run = &*FOUR_SLOTS_RUN;
    let verdicts: Vec<_> = run.steps(StepKind::Rate).iter().map(|step| step.figures.verdict).collect();
    assert_eq!(verdicts[..2], [Some(Verdict::Fail), Some(Verdict::Pass)]);
    let checks = &run.report.model.as_ref().unwrap().checks;
    assert_eq!(
        (checks.len(), sheet::checks(&run.report).unwrap().rows.len()),
        (verdicts.len(), verdicts.len())
    );
    checks.iter().for_each(|check| assert_near(check.predicted_ms, check.measured_ms, 0.03));
}

#[test]
fn the_curve_meets_the_limit_at_the_slo_load_and_is_drawn_with_its_band() {
    let report = &FOUR_SLOTS_RUN.report;
    let curve = &report.model.as_ref().unwrap().curves[0];
    let first_over = curve.points.iter().position(|point| point.ms > 500.0).unwrap();
    assert!(
        (curve.points[first_over - 1].rps..curve.points[first_over].rps)
            .contains(&by_model(report).load.value)
    );
    assert!(curve.points.iter().all(|point| point.low_ms < point.ms && point.ms < point.high_ms));
    let shapes = &chart::load_line(report)[0].shapes;
    assert!(shapes.iter().any(|shape| matches!(shape, Shape::Path { class: "interval", .. })));
}

#[test]
fn other_objectives_get_a_narrow_interval_from_the_same_run() {
    let report = judged_by(&FOUR_SLOTS_RUN, "e2el.p90=2500ms");
    let load = by_model(&report).load;
    let misses =
        long_run_misses(four_slots(), "output_tokens = '8..120'; slo = 'e2el.p90=2500ms'", load.value, 4000);
    assert_near(misses[0], 1.0, 0.3);
    assert!(load.width() <= 0.2, "{load:?}");
}

#[test]
fn a_load_that_only_the_model_has_does_not_make_the_run_pass() {
    let report = judged_by(&FOUR_SLOTS_RUN, "ttft=60ms");
    assert!(by_model(&report).load.value < 1.5);
    assert_eq!(report.conclusion(), Conclusion::MissedObjectives);
    assert_eq!(FOUR_SLOTS_RUN.report.conclusion(), Conclusion::Done);
}

#[test]
fn an_objective_that_the_model_lacks_is_judged_by_the_steps() {
    let report = judged_by(&FOUR_SLOTS_RUN, "itl=50ms");
    assert_eq!(
        (fallback(&report), report.slo_load.unwrap().basis),
        (Some(Fallback::Objective), LoadBasis::Steps)
    );
}

#[test]
fn the_saved_fit_gives_the_same_report_from_the_folder_and_on_the_page() {
    let (run, plan) = (&*FOUR_SLOTS_RUN, model_plan("", FOUR_SLOTS));
    let mut summary = Summary::new(&plan);
    for event in &run.events {
        summary.add_event(&serde_json::from_str(&serde_json::to_string(event).unwrap()).unwrap()).unwrap();
    }
    assert_eq!(summary.model, run.summary.model);
    let page = Snapshot::unpack(&Snapshot::new(plan, run.summary.clone()).pack().unwrap()).unwrap();
    assert_eq!(page.report().slo_load, run.report.slo_load);
}

#[test]
fn a_damaged_fit_is_refused() {
    let Some(ModelState::Fitted(fit)) = &FOUR_SLOTS_RUN.summary.model else { panic!("no fit") };
    let damages: [fn(&mut Fit); 4] = [
        |fit| fit.engine.replicas = 0,
        |fit| fit.engine.costs.pass_ms = -1.0,
        |fit| fit.curve.clear(),
        |fit| fit.curve[3].classes.clear(),
    ];
    for damage in damages {
        let mut fit = fit.clone();
        damage(&mut fit);
        let event = Event::Model { state: ModelState::Fitted(fit) };
        assert!(Summary::new(&model_plan("", FOUR_SLOTS)).add_event(&event).is_err());
    }
}

#[test]
fn a_full_kv_cache_is_found_without_metrics_and_is_the_bottleneck() {
    let server = gpu(128, Gpu { kv_tokens: Some(12_000), ..Gpu::LARGE });
    let class = format!("{SHORT_REQUESTS}; slo = 'ttft.p95=400ms'");
    let run = play(&model_plan("load.effort = 'quick'", &class), server);
    assert_near(findings(&run).kv_tokens.unwrap() as f64, 12_000.0, 0.05);
    assert_eq!(run.report.diagnosis.as_ref().unwrap().bottleneck(), Bottleneck::KvPressure);
    assert_long_runs_agree(&run, server, &class);
}

#[test]
fn requests_of_one_size_do_not_show_a_full_kv_cache() {
    let server = gpu(128, Gpu { kv_tokens: Some(12_000), ..Gpu::LARGE });
    let run =
        play(&model_plan("", "input_tokens = 512; output_tokens = 128; slo = 'ttft.p95=400ms'"), server);
    let Some(ModelState::Fitted(fit)) = &run.summary.model else { panic!("{:?}", run.summary.model) };
    assert!(fit.engine.kv_tokens.is_some() && findings(&run).kv_tokens.is_none(), "{:?}", fit.engine);
}

#[test]
fn replicas_and_their_cap_are_found_behind_one_address() {
    let server = gpu(8, Gpu { replicas: 2, ..Gpu::LARGE });
    let run = play(
        &model_plan("load.effort = 'quick'", &format!("{SHORT_REQUESTS}; slo = 'ttft.p95=400ms'")),
        server,
    );
    let Findings { replicas, routing, max_sequences, .. } = findings(&run);
    assert_eq!((replicas, routing, max_sequences), (Some(2), Some(Routing::RoundRobin), Some(16)));
    assert!(run.answer().contains("2 replicas of 8 sequences"));
}

#[test]
fn one_large_batch_with_short_prompts_of_one_length_is_not_taken_for_replicas() {
    let class = "input_tokens = 32; output_tokens = '32..96'; slo = 'tpot.p95=25ms'";
    let run = play(&model_plan("load.effort = 'quick'", class), batch(256, 8.0, 0.08, 3.0));
    assert_eq!((findings(&run).replicas, findings(&run).max_sequences), (Some(1), Some(256)));
}

#[test]
fn prompts_that_take_almost_no_time_say_nothing_of_how_they_are_scheduled() {
    let class = "input_tokens = 16; output_tokens = '32..96'; slo = 'ttft.p95=100ms'";
    let run = play(&model_plan("load.effort = 'quick'", class), gpu(16, Gpu::LARGE));
    assert_eq!((findings(&run).scheduling, findings(&run).max_sequences), (None, Some(16)));
}

#[test]
fn a_check_whose_long_stalls_the_model_has_too_is_not_run_again() {
    let run = sweep_of(&cases::named("Prefill first"), 0);
    assert_eq!((fallback(&run.report), run.steps(StepKind::Rate).len()), (None, 2));
}

#[test]
fn an_slo_load_near_capacity_is_not_read_too_low() {
    // This server's SLO load is 93% of its capacity.
    let run = sweep_of(&cases::named("Prefill apart"), 120);
    assert_near(by_model(&run.report).load.value, 20.84, 0.02);
}

#[test]
fn no_third_check_is_run_if_the_model_expects_every_check_to_pass() {
    let run = sweep_of(&cases::named("Prefill apart"), 111);
    let verdicts: Vec<_> = run.steps(StepKind::Rate).iter().map(|step| step.figures.verdict).collect();
    assert_eq!(verdicts, [Some(Verdict::Pass); 2]);
}

#[test]
fn the_capacity_of_a_server_with_jitter_stays_near_the_counted_tokens() {
    let case = Case { input: Length::Fixed(32), ..cases::named("Batch, jitter, 5 s cold") };
    for seed in 0..3 {
        let run = sweep_of(&case, seed);
        assert_eq!(fallback(&run.report), None);
        assert_near(run.report.capacity.unwrap().rps, 35.97, 0.015);
    }
}

#[test]
fn each_class_of_a_mix_is_held_to_its_own_objective() {
    let server = gpu(16, Gpu::LARGE);
    let classes = "name = 'chat'; weight = 4; input_tokens = '100..400'; output_tokens = '32..64'; slo = 'stall.p50=60ms'; \
                   [[class]]; name = 'documents'; input_tokens = '2000..4000'; output_tokens = 16; slo = 'ttft.p90=200ms'";
    assert_long_runs_agree(&play(&model_plan("load.effort = 'quick'", classes), server), server, classes);
}

#[test]
fn a_queue_that_sheds_and_replies_that_end_early_are_modelled() {
    let model = Model { max_queue: Some(2), ..slots(8, 50.0, 10.0) };
    let server = Server { natural_length: Some((24.0, 0.5)), ..model.into() };
    let class = "output_tokens = 256; slo = 'errors=5%'";
    let run = play(&model_plan("", class), server);
    assert_eq!(findings(&run).refuses_at_in_flight, Some(10));
    let rps = by_model(&run.report).load.value;
    let long = play(&plan(&format!("load.rate = {rps}; load.duration = '600s'"), class), server);
    assert_near(long.report.steps[0].figures.objectives[0].missed_share().unwrap(), 0.05, 0.3);
}

#[test]
fn a_refused_request_is_replayed_with_a_reply_of_the_usual_length() {
    let model = Model { max_queue: Some(2), ..slots(8, 50.0, 10.0) };
    let server = Server { natural_length: Some((24.0, 0.5)), ..model.into() };
    for seed in 0..3 {
        let keys = format!("seed = {seed}; load.effort = 'quick'");
        let run = play(&model_plan(&keys, "output_tokens = 256; slo = 'errors=5%'"), server);
        assert_near(by_model(&run.report).load.value, 19.2, 0.05);
    }
}

#[test]
fn a_server_of_one_slow_slot_is_modelled_though_its_queue_outlasts_the_holds() {
    let case = cases::named("1 slot, 10 s a reply");
    let run = play(&case.plan("load.kind = 'sweep'; load.steps = 0", Some(&case.slo)), case.server);
    assert_near(by_model(&run.report).load.value, 0.0443, 0.04);
}

#[test]
fn a_rate_limit_that_begins_to_refuse_late_in_the_holds_is_not_taken_for_a_larger_server() {
    let case = cases::named("Token bucket of 60 s");
    let run = play(&case.plan("load.kind = 'sweep'; load.steps = 0", Some(&case.slo)), case.server);
    assert_eq!(fallback(&run.report), Some(Fallback::RateLimit));
    assert_near(run.report.capacity.unwrap().rps, 55.1, 0.03);
}

#[test]
fn one_pause_of_the_server_is_excused_in_the_fill_and_in_a_check() {
    for at in [15, 45] {
        let pause = Periods::once(Duration::from_secs(at), Duration::from_secs(5));
        let run = play(&model_plan("", FOUR_SLOTS), Server { pauses: Some(pause), ..four_slots() });
        assert_near(by_model(&run.report).load.value, 3.4, 0.04);
        assert!(matches!(run.report.disturbances[..], [disturbance] if disturbance.excused), "{at}");
    }
}

#[test]
fn what_the_model_does_not_cover_is_searched_by_steps_and_the_report_says_why() {
    let quirky = |quirks: Quirks| Server::from(Model { quirks, ..slots(8, 50.0, 10.0) });
    let bucket = Some(Bucket::new(2000.0, ms(1000.0)));
    for (keys, class, server, reason) in [
        ("load.by = 'concurrency'", "", four_slots(), Fallback::Concurrency),
        ("load.peak = 'fixed'", "", four_slots(), Fallback::OtherPeak),
        ("limits.max_time = '20s'", "", four_slots(), Fallback::Limits),
        ("", "turns = 2", four_slots(), Fallback::Conversations),
        ("", "prefix_tokens = 50; prefixes = 100", four_slots(), Fallback::SharedPrefixes),
        ("", "", Server { streams: false, ..four_slots() }, Fallback::NotStreamed),
        ("", "", quirky(Quirks { bucket, ..Quirks::NONE }), Fallback::RateLimit),
        ("", "", quirky(Quirks { crowding: 0.5, ..Quirks::NONE }), Fallback::SlowsWithQueue),
        ("", "", quirky(Quirks { variation: 0.5, ..Quirks::NONE }), Fallback::PoorFit),
    ] {
        let class = format!("output_tokens = 16; slo = 'e2el.p90=600ms'; {class}");
        let run = play(&model_plan(&format!("load.effort = 'quick'; {keys}"), &class), server);
        assert_eq!(fallback(&run.report), Some(reason));
        assert_eq!(
            run.report.slo_load.as_ref().map(|slo_load| slo_load.basis),
            Some(LoadBasis::Steps),
            "{reason}"
        );
        assert!(run.answer().contains("from measured steps alone, because"), "{reason}");
    }
}

#[test]
fn a_server_that_changes_after_the_fit_is_searched_by_steps() {
    let slowdown =
        Periods { first: Duration::from_secs(42), length: ms(500.0), every: Duration::from_secs(2) };
    let run = play(&model_plan("", FOUR_SLOTS), Server { slowdowns: Some(slowdown), ..four_slots() });
    let was_fitted = |event: &Event| matches!(event, Event::Model { state: ModelState::Fitted(_) });
    assert!(run.events.iter().any(was_fitted) && fallback(&run.report).is_some());
    assert_eq!(run.report.slo_load.unwrap().basis, LoadBasis::Steps);
}

#[test]
fn a_scheduler_that_admits_in_bursts_is_not_trusted() {
    let case = cases::named("Admits in bursts, shortest first");
    let run = play(
        &case.plan("load.kind = 'sweep'; load.steps = 0; limits.max_time = '400s'", Some(&case.slo)),
        case.server,
    );
    assert_eq!(fallback(&run.report), Some(Fallback::PoorFit));
}

#[test]
fn the_method_steps_fits_nothing() {
    let run = play(&model_plan("load.method = 'steps'; load.effort = 'quick'", FOUR_SLOTS), four_slots());
    assert_eq!((&run.report.model, run.report.slo_load.as_ref().unwrap().basis), (&None, LoadBasis::Steps));
}

#[test]
fn a_sweep_without_objectives_has_a_model_that_can_judge_them_later() {
    let server = batch(16, 10.0, 0.5, 3.0);
    let run = play(
        &plan("load.kind = 'sweep'; load.steps = 4; load.effort = 'quick'", "output_tokens = '16..48'"),
        server,
    );
    let class = "output_tokens = '16..48'; slo = 'tpot.p95=17ms'";
    let report = judged_by(&run, "tpot.p95=17ms");
    assert_long_runs_agree(&Run { report, ..run }, server, class);
}
