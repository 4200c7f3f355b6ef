//! Comparisons of runs in virtual time. `docs/methods/comparisons.md` quotes what the first tests print.
#![expect(clippy::disallowed_macros, reason = "the figures are printed for the manual")]

mod outcomes;
mod replies;

use loadline_shared::log::record::{ErrorKind, Failure, Outcome};
use loadline_shared::plan::{Cost, PlanFile};
use loadline_shared::report::compare::{
    Absence, Change, Comparison, Finding, Lineup, Obstacle, Profile, Row, Rules,
};
use loadline_shared::report::snapshot::Snapshot;
use loadline_sim::engine::Model;
use loadline_sim::rig::{Server, batch, ms, plan, play, play_without_records, slots};
use loadline_view::{chart, export, sheet, words};
use rand::{Rng, SeedableRng};
use rand_distr::StandardNormal;

fn profile(server: impl Into<Server>, keys: &str, class: &str) -> Profile {
    let plan = plan(keys, class);
    words::compare::profile(
        "run".into(),
        &Snapshot::new(plan.clone(), play_without_records(&plan, server).summary),
        None,
    )
}

fn gated(base: &[Profile], run: Profile, gates: &[&str]) -> Comparison {
    let gates = gates.iter().map(|gate| gate.parse().unwrap()).collect();
    Comparison::new(base, &[run], &Rules { max_regression: "5%".parse().ok(), gates }).unwrap()
}

fn row<'a>(comparison: &'a Comparison, figure: &str) -> &'a Row {
    comparison.figures.iter().find(|row| row.figure.to_string() == figure).unwrap()
}

/// A batching server whose every stage takes `slower` times as long.
fn batching(slower: f64, drift: f64) -> Model {
    let mut model = batch(32, 10.0 * slower, 0.5 * slower, 2.0 * slower);
    (model.quirks.jitter, model.quirks.drift) = (0.2, drift);
    model
}

fn jittery(slower: f64) -> Model {
    let mut model = slots(16, 50.0 * slower, 10.0 * slower);
    model.quirks.jitter = 0.2;
    model
}

/// How many of `times` comparisons find a regression. Each run has its own seed.
fn alarms(times: u64, load: &str, server: impl Fn(f64) -> Model, slower: f64) -> u64 {
    let run = |seed: u64, slower: f64| {
        profile(server(slower), &format!("seed = {seed}; {load}"), "output_tokens = '8..24'")
    };
    (0..times)
        .filter(|nth| {
            gated(&[run(2 * nth, 1.0)], run(2 * nth + 1, slower), &[]).finding == Finding::Regression
        })
        .count() as u64
}

#[test]
fn identical_engines_raise_a_false_alarm_in_at_most_one_comparison_of_twenty() {
    let shedding = |slower| Model { max_queue: Some(1), ..jittery(slower) };
    type Slowed<'a> = &'a dyn Fn(f64) -> Model;
    let cases: [(&str, &str, Slowed<'_>); 5] = [
        ("16 slots at 70%", "load.rate = 56", &jittery),
        ("16 slots that shed, at 70%", "load.rate = 56", &shedding),
        ("batching at 70%", "load.rate = 47", &|slower| batching(slower, 0.0)),
        ("batching with drift, at 70%", "load.rate = 47", &|slower| batching(slower, 0.05)),
        ("batching, 16 users", "load.concurrency = 16; load.requests = 400", &|slower| batching(slower, 0.0)),
    ];
    for (name, load, server) in cases {
        let [same, slow, slower] =
            [(200, 1.0), (20, 1.1), (20, 1.2)].map(|(times, slower)| alarms(times, load, server, slower));
        println!("{name}: {same} of 200 unchanged, {slow} of 20 at 10% slower, {slower} of 20 at 20% slower");
        assert!(same <= 10 && slower >= 16, "{name}");
    }
}

#[test]
fn a_history_takes_the_spread_between_nights_for_noise() {
    let mut rng = rand_pcg::Pcg64Mcg::seed_from_u64(1);
    let mut night = |slower: f64| {
        let speed = slower * (0.04 * rng.sample::<f64, _>(StandardNormal)).exp();
        let keys = format!("seed = {}; load.concurrency = 8; load.requests = 200", rng.random::<u32>());
        profile(batching(speed, 0.0), &keys, "output_tokens = 8")
    };
    let (mut alone, mut with_history, mut caught) = (0, 0, 0);
    for _ in 0..200 {
        let history: Vec<Profile> = (0..10).map(|_| night(1.0)).collect();
        let is_flagged = |base: &[Profile], run: &Profile| {
            u32::from(gated(base, run.clone(), &[]).finding == Finding::Regression)
        };
        let (same, slow) = (night(1.0), night(1.25));
        alone += is_flagged(&history[9..], &same);
        with_history += is_flagged(&history, &same);
        caught += is_flagged(&history, &slow);
    }
    println!(
        "of 200: {alone} false alarms against one run, {with_history} against ten; {caught} caught at 25% slower"
    );
    assert!(alone > 10 && with_history <= 10 && caught >= 170);
}

const USERS: &str = "load.concurrency = 16; load.requests = 400";

fn steady(itl: f64) -> Profile {
    profile(slots(16, 50.0, itl), USERS, "output_tokens = 16")
}

#[test]
fn only_a_change_beyond_the_threshold_in_a_gated_figure_is_a_regression() {
    let finding = |itl, gates| gated(&[steady(10.0)], steady(itl), gates).finding;
    assert_eq!([10.0, 10.4, 8.0].map(|itl| finding(itl, &[])), [Finding::NoRegression; 3]);
    assert_eq!(
        [finding(12.0, &[]), finding(12.0, &["TPOT_ms.p95"]), finding(12.0, &["tps"])],
        [Finding::Regression; 3]
    );
    assert_eq!(finding(12.0, &["ttft"]), Finding::NoRegression);
    assert_eq!(finding(10.0, &["capacity"]), Finding::CouldNotJudge);
}

#[test]
fn a_regression_is_reported_with_its_size() {
    let comparison = gated(&[steady(10.0)], steady(12.0), &[]);
    assert!((row(&comparison, "tpot.p50").runs[0].unwrap().difference.unwrap() - 0.2).abs() < 1e-6);
    assert!(words::compare::headline(&comparison).to_string().contains("rose by 20.0%"));
}

#[test]
fn packed_runs_unpack_unchanged() {
    let lineup =
        Lineup { base: vec![steady(10.0)], runs: vec![swept(1.0, 1, "tpot=30ms")], left_out: Vec::new() };
    assert_eq!(Lineup::unpack(&lineup.pack()), Ok(lineup));
}

#[test]
fn a_price_given_later_compares_as_one_that_the_run_saved() {
    let sweep = |cost: &str| {
        let keys = format!("load.kind = 'sweep'; load.effort = 'quick'; {cost}");
        profile(slots(8, 100.0, 0.0), &keys, "output_tokens = 1; slo = 'ttft.p90=150ms'")
    };
    let saved = sweep("cost = { gpus = 2, cost_per_hour = '$9', demand = 500 }");
    let (base, rules) = (vec![sweep("cost.cost_per_hour = 4")], Rules::default());
    let lineup = Lineup { base: base.clone(), runs: vec![sweep("cost.gpus = 8")], left_out: Vec::new() };
    let later = lineup.compare(&[Cost::default(), saved.member.cost], &rules);
    assert_eq!(later, Comparison::new(&base, &[saved], &rules));
}

#[test]
fn a_row_says_why_a_run_has_no_value_in_it() {
    let at = |users: u32| {
        profile(slots(16, 50.0, 10.0), &format!("load.concurrency = {users}; load.requests = 20"), "")
    };
    assert_eq!(row(&gated(&[at(1)], at(2), &[]), "ttft.p50").missing, [None, Some(Absence::LoadNotMeasured)]);
    let against_a_sweep = gated(&[at(1)], swept(1.0, 1, "tpot=30ms"), &[]);
    assert_eq!(row(&against_a_sweep, "capacity").missing, [Some(Absence::NotASweep), None]);
}

#[test]
fn a_sweep_without_light_steps_is_compared_but_passes_no_gate() {
    let swept = |steps: u32| {
        let keys = format!("load.kind = 'sweep'; load.effort = 'quick'; load.steps = {steps}");
        profile(slots(8, 50.0, 10.0), &keys, "output_tokens = 16; slo = 'ttft.p90=300ms'")
    };
    let (base, run) = ([swept(3)], [swept(0)]);
    let comparison = Comparison::new(&base, &run, &Rules::default()).unwrap();
    assert_eq!(row(&comparison, "errors").missing, [None, Some(Absence::NoLightStep)]);
    assert_eq!(comparison.obstacle, None);
    let [run] = run;
    assert_eq!(gated(&base, run, &[]).finding, Finding::CouldNotJudge);
}

#[test]
fn a_rise_in_errors_is_a_regression_whatever_is_gated() {
    let run = |server: Server| profile(server, "load.rate = 40", "output_tokens = 16");
    let sound = Server::from(slots(16, 50.0, 10.0));
    let sheds = Server::from(Model { max_queue: Some(0), ..slots(12, 50.0, 10.0) });
    let breaks = Server { breaks: Some((ms(9000.0), ErrorKind::Http)), recovers_at: ms(12_000.0), ..sound };
    for worse in [sheds, breaks] {
        let comparison = gated(&[run(sound)], run(worse), &["tpot"]);
        assert!(comparison.finding == Finding::Regression && row(&comparison, "errors").is_regression());
    }
    assert_eq!(gated(&[run(sheds)], run(sound), &[]).finding, Finding::NoRegression);
}

#[test]
fn users_who_run_out_of_patience_are_a_regression_although_the_other_replies_are_as_fast() {
    let plan = plan("load.rate = 20; load.requests = 150", "output_tokens = 8; patience = '300ms'");
    let profile = |has_leavers: bool| {
        let run = play(&plan, slots(64, 20.0, 5.0)).edited(&plan, |record| {
            if has_leavers && record.id % 3 == 0 {
                crate::run_out_of_patience(record);
            }
        });
        words::compare::profile("run".into(), &Snapshot::new(plan.clone(), run.summary), None)
    };
    let comparison = gated(&[profile(false)], profile(true), &[]);
    assert!(comparison.finding == Finding::Regression && row(&comparison, "errors").is_regression());
}

#[test]
fn a_few_scattered_failures_are_chance_and_more_are_a_regression() {
    let plan = plan(USERS, "output_tokens = 16");
    let failing = |failures: u64| {
        let run = play(&plan, slots(16, 50.0, 10.0)).edited(&plan, |record| {
            if (0..failures).any(|nth| record.id == (2 * nth + 1) * 200 / failures) {
                (record.outcome, record.error) =
                    (Outcome::Error, Some(Failure::new(ErrorKind::Stream, "cut")));
            }
        });
        let run = words::compare::profile("run".into(), &Snapshot::new(plan.clone(), run.summary), None);
        row(&gated(&[steady(10.0)], run, &[]), "errors").is_regression()
    };
    assert_eq!((0..=12).find(|&failures| failing(failures)), Some(5));
}

/// Compares a run of these settings with the usual one, on the same server.
fn other(keys: &str, class: &str) -> Comparison {
    gated(&[steady(10.0)], profile(slots(16, 50.0, 10.0), keys, class), &[])
}

/// The key of each setting that differs, and whether it is part of the workload.
fn differences(comparison: &Comparison) -> Vec<(String, bool)> {
    comparison.settings.iter().map(|setting| (setting.key.clone(), setting.is_workload)).collect()
}

#[test]
fn another_workload_is_listed_first_and_is_no_regression() {
    let longer = other(&format!("{USERS}; labels.tp = 8"), "output_tokens = 17");
    assert_eq!(
        (longer.finding, differences(&longer)),
        (Finding::DifferentWorkloads, vec![("output-tokens".into(), true), ("label tp".into(), false)])
    );
    assert!(!longer.figures.iter().any(Row::is_regression));
    assert_eq!(sheet::compare::all(&longer)[0].title, "What differs");
    assert_eq!(
        other("load.concurrency = 8; load.requests = 400", "output_tokens = 16").finding,
        Finding::DifferentWorkloads
    );
}

#[test]
fn another_seed_or_model_is_listed_and_is_the_same_workload() {
    let renamed = other(&format!("{USERS}; seed = 9; target.model = 'fp8'"), "output_tokens = 16");
    assert_eq!((renamed.finding, renamed.settings.len()), (Finding::NoRegression, 2));
}

#[test]
fn replies_of_another_length_are_another_workload() {
    let stops_early = Server { natural_length: Some((8.0, 0.2)), ..slots(16, 50.0, 10.0).into() };
    let shorter = gated(&[steady(10.0)], profile(stops_early, USERS, "output_tokens = 16"), &[]);
    assert_eq!(differences(&shorter), [("mean reply, tokens".into(), true)]);
}

#[test]
fn a_run_that_died_or_was_cut_short_passes_no_gate() {
    let dies = Server { breaks: Some((ms(2000.0), ErrorKind::Connect)), ..slots(16, 50.0, 10.0).into() };
    let cut =
        profile(slots(16, 50.0, 10.0), &format!("{USERS}; limits.max_time = '2s'"), "output_tokens = 16");
    for run in [profile(dies, USERS, "output_tokens = 16"), cut] {
        assert_eq!(gated(&[steady(10.0)], run.clone(), &[]).finding, Finding::CouldNotJudge);
        assert_eq!(gated(&[run], steady(10.0), &[]).finding, Finding::CouldNotJudge);
    }
}

#[test]
fn a_tiny_run_passes_no_gate() {
    let tiny = |itl| profile(slots(16, 50.0, itl), "load.concurrency = 1; load.requests = 9", "");
    let comparison = gated(&[tiny(10.0)], tiny(20.0), &[]);
    assert_eq!(comparison.finding, Finding::CouldNotJudge);
    assert!(words::compare::warnings(&comparison)[0].message.contains("too few requests"));
}

fn swept(slower: f64, seed: u64, slo: &str) -> Profile {
    swept_by("model", slower, seed, slo)
}

fn swept_by(method: &str, slower: f64, seed: u64, slo: &str) -> Profile {
    let keys = format!(
        "seed = {seed}; load.kind = 'sweep'; load.method = '{method}'; cost = {{ gpus = 2, cost_per_hour = 4 }}"
    );
    profile(batching(slower, 0.0), &keys, &format!("output_tokens = '8..24'; slo = '{slo}'"))
}

#[test]
fn identical_engines_swept_raise_a_false_alarm_in_at_most_one_comparison_of_twenty() {
    for (method, comparisons) in [("steps", 200), ("model", 20)] {
        let sweeps: Vec<Profile> =
            (0..=comparisons).map(|seed| swept_by(method, 1.0, seed, "tpot.p90=30ms")).collect();
        let findings = sweeps.windows(2).map(|pair| gated(&pair[..1], pair[1].clone(), &[]).finding);
        let alarms = findings.filter(|&finding| finding != Finding::NoRegression).count() as u64;
        println!("sweeps by {method}: {alarms} of {comparisons} unchanged");
        assert!(alarms <= comparisons / 20, "{method}");
    }
}

#[test]
fn sweeps_are_compared_by_their_answers_and_along_their_curves() {
    let base = [swept(1.0, 1, "tpot.p90=30ms")];
    let slower = gated(&base, swept(1.25, 2, "tpot.p90=30ms"), &[]);
    let capacity = row(&slower, "capacity").runs[0].unwrap();
    assert!(capacity.change == Change::Worse && capacity.low < Some(-0.2) && Some(-0.2) < capacity.high);
    assert!(row(&slower, "slo_load").is_regression() && row(&slower, "cost").has(Change::Worse));
    assert!(row(&slower, "tpot.p50").is_regression() && !row(&slower, "tpot.p99").gated);
    assert_eq!((chart::overlays(&slower).len(), sheet::compare::figures(&slower).rest.len()), (4, 2));
}

#[test]
fn two_sweeps_that_never_meet_the_slo_are_no_regression() {
    let never = [swept(4.0, 1, "tpot.p90=30ms")];
    let still = gated(&never, swept(4.0, 2, "tpot.p90=30ms"), &["slo_load"]);
    assert_eq!((still.finding, row(&still, "slo_load").base), (Finding::NoRegression, Some(0.0)));
}

#[test]
fn a_sweep_that_no_longer_meets_the_slo_at_any_load_is_a_regression() {
    let base = [swept(1.0, 1, "tpot.p90=30ms")];
    let hopeless = gated(&base, swept(4.0, 2, "tpot.p90=30ms"), &["slo_load"]);
    assert_eq!(
        (hopeless.finding, row(&hopeless, "slo_load").runs[0].unwrap().difference),
        (Finding::Regression, Some(-1.0))
    );
}

#[test]
fn markdown_fits_a_pull_request_and_opens_with_what_regressed() {
    let loads = format!("load.concurrency = {:?}; load.requests = 20", (1..=200).collect::<Vec<_>>());
    let run = |itl| profile(slots(256, 5.0, itl), &loads, "output_tokens = 3");
    let history = [run(1.0), run(1.0)];
    let (same, slower) = (gated(&history, run(1.0), &[]), gated(&history, run(2.0), &[]));
    let text = export::comparison_markdown(&slower);
    assert!(
        text.chars().count() < 65_536
            && text.contains("more tables")
            && text.contains("**Regression: TPOT p")
    );
    assert_eq!(
        export::comparison_markdown(&same).split("<details>").next().unwrap().matches("### ").count(),
        2
    );
    assert_eq!((chart::trends(&slower).len(), sheet::compare::history(&slower).unwrap().rows.len()), (4, 3));
}

#[test]
fn a_server_that_slows_in_the_middle_of_a_step_is_not_taken_for_a_noisy_one() {
    let plan = plan(USERS, "output_tokens = 16");
    let slowed = |requests: std::ops::Range<u64>| {
        let run = play(&plan, slots(16, 50.0, 10.0)).edited(&plan, |record| {
            record.tpot = record.tpot.map(|tpot| tpot * if requests.contains(&record.id) { 10 } else { 1 });
        });
        gated(
            &[steady(10.0)],
            words::compare::profile("run".into(), &Snapshot::new(plan.clone(), run.summary), None),
            &[],
        )
        .finding
    };
    assert_eq!(
        [170..400, 300..400, 200..216].map(slowed),
        [Finding::Regression, Finding::Regression, Finding::NoRegression]
    );
}

#[test]
fn a_slow_or_tiny_run_in_the_history_does_not_hide_a_regression() {
    let tiny =
        profile(slots(16, 50.0, 10.0), "load.concurrency = 16; load.requests = 8", "output_tokens = 16");
    let history = [steady(10.0), steady(20.0), steady(10.1), tiny, steady(9.9), steady(10.0)];
    assert_eq!(
        [18.0, 11.5, 10.1].map(|itl| gated(&history, steady(itl), &[]).finding),
        [Finding::Regression, Finding::Regression, Finding::NoRegression]
    );
}

#[test]
fn a_run_with_errors_in_the_history_does_not_hide_a_rise_in_errors() {
    let shedding = |slots: usize| {
        profile(
            Model { max_queue: Some(0), ..loadline_sim::rig::slots(slots, 50.0, 10.0) },
            "load.rate = 40",
            "output_tokens = 16",
        )
    };
    let history = [64, 64, 4, 64, 64].map(shedding);
    assert!(row(&gated(&history, shedding(7), &[]), "errors").is_regression());
}

#[test]
fn a_sweep_whose_latency_rises_at_the_same_capacity_has_regressed() {
    let sweep = |slots: usize, ttft: f64| {
        profile(loadline_sim::rig::slots(slots, ttft, 0.0), "load.kind = 'sweep'", "output_tokens = 1")
    };
    let comparison = gated(&[sweep(16, 100.0)], sweep(32, 200.0), &[]);
    assert!(comparison.finding == Finding::Regression && !row(&comparison, "capacity").is_regression());
    let outside = gated(&[sweep(16, 100.0)], sweep(32, 200.0), &["capacity"]);
    assert!(words::compare::headline(&outside).to_string().contains("not checked by the gate: "));
}

#[test]
fn without_a_gate_the_headline_says_which_is_better() {
    let headline = |itl: f64| {
        let comparison = Comparison::new(&[steady(10.0)], &[steady(itl)], &Rules::default()).unwrap();
        words::compare::headline(&comparison).stress
    };
    assert_eq!([5.0, 10.1, 20.0].map(headline), ["Better", "About the same", "Regression"]);
}

#[test]
fn a_load_with_too_few_requests_does_not_pass_on_the_strength_of_another() {
    let run = |itl| profile(slots(16, 50.0, itl), "load.rate = [0.1, 20]", "output_tokens = 16");
    let comparison = gated(&[run(10.0)], run(10.0), &[]);
    assert!(
        matches!(comparison.obstacle, Some(Obstacle::NoInterval { row, .. }) if comparison.figures[row].at == "0.1 req/s")
    );
}

#[test]
fn two_batches_of_one_engine_each_are_compared_whatever_their_names() {
    let run = |name: &str, slower| {
        let plan = PlanFile::from_toml(&format!("engine = [{{name = '{name}', target = 'h:1'}}]"))
            .unwrap()
            .resolve()
            .unwrap();
        words::compare::profile(
            name.into(),
            &Snapshot::new(plan.clone(), play(&plan, jittery(slower)).summary),
            None,
        )
    };
    let findings = [1.0, 1.2].map(|slower| gated(&[run("old", 1.0)], run("new", slower), &[]).finding);
    assert_eq!(findings, [Finding::NoRegression, Finding::Regression]);
}

#[test]
fn the_flat_export_of_a_sweep_is_of_a_load_within_its_slo_load() {
    for seed in 0..10 {
        let method = if seed < 3 { "model" } else { "steps" };
        let keys =
            format!("seed = {seed}; load.kind = 'sweep'; load.effort = 'quick'; load.method = '{method}'");
        let report =
            play_without_records(&plan(&keys, "output_tokens = 16; slo = 'ttft=100ms'"), jittery(1.0)).report;
        let step = &report.steps[export::vllm::chosen_step(&report).unwrap()];
        assert!(step.level() <= report.analysis().slo_level().unwrap());
    }
}

#[test]
fn the_generators_own_failures_are_no_regression_of_the_server() {
    let plan = plan(USERS, "output_tokens = 16");
    let failing = |kind: ErrorKind| {
        let run = play(&plan, slots(16, 50.0, 10.0)).edited(&plan, |record| {
            if record.id % 10 == 0 {
                (record.outcome, record.error) = (Outcome::Error, Some(Failure::new(kind, "no")));
            }
        });
        let run = words::compare::profile("run".into(), &Snapshot::new(plan.clone(), run.summary), None);
        let comparison = gated(&[steady(10.0)], run, &[]);
        (comparison.finding, row(&comparison, "errors").is_regression())
    };
    assert_eq!(failing(ErrorKind::Http), (Finding::Regression, true));
    assert_eq!(failing(ErrorKind::Client), (Finding::CouldNotJudge, false));
}

#[test]
fn the_slo_load_of_sweeps_by_users_is_in_users_even_where_none_passes() {
    let keys = "load.kind = 'sweep'; load.effort = 'quick'; load.by = 'concurrency'";
    let sweep = |ttft: f64| profile(slots(4, ttft, 10.0), keys, "output_tokens = 8; slo = 'ttft=100ms'");
    let comparison = gated(&[sweep(200.0)], sweep(50.0), &[]);
    assert_eq!(
        (row(&comparison, "slo_load").base, &*row(&comparison, "slo_load").unit),
        (Some(0.0), "users")
    );
}
