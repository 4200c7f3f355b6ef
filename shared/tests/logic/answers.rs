//! What the top of a report says: each user's speed, the next step, the key steps and the load line as text.

use loadline_shared::base::format::number;
use loadline_shared::report::{PerUser, Report};
use loadline_shared::verdict::Verdict;
use loadline_sim::engine::Model;
use loadline_sim::rig::{assert_near, plan, play, slots};
use loadline_view::table::Table;
use loadline_view::{chart, words};

const SLO: &str = "slo = 'ttft=450ms,tpot=30ms'";

fn sweep(class: &str) -> Report {
    let plan = plan("load.kind = 'sweep'; load.effort = 'quick'", &format!("output_tokens = 16; {class}"));
    play(&plan, Model::DEMO).report
}

fn rates(rates: &str, class: &str) -> Report {
    let keys = format!("load.rate = {rates}; load.duration = '20s'");
    play(&plan(&keys, &format!("output_tokens = 16; {class}")), Model::DEMO).report
}

fn next_step(report: &Report) -> String {
    words::answer(report).into_iter().find(|(label, _)| *label == "Next step").unwrap().1
}

#[test]
fn a_users_speed_leaves_out_the_wait_for_the_first_token() {
    let plan = plan("load.concurrency = 4; load.duration = '20s'", "output_tokens = 16");
    let report = play(&plan, slots(2, 500.0, 20.0)).report;
    assert_near(report.per_user.unwrap().output_tps, 50.0, 1e-3);
    assert_near(report.steps[0].figures.output_tps_per_user.unwrap(), 50.0, 1e-3);
}

#[test]
fn a_users_speed_is_that_of_the_highest_passing_step_within_the_slo_load() {
    let report = sweep(SLO);
    let (speed, slo_level) = (report.per_user.unwrap(), report.analysis().slo_level().unwrap());
    let passing = report.steps.judged().filter(|step| step.has(Verdict::Pass) && step.level() <= slo_level);
    assert_eq!(report.steps[speed.step].level(), passing.map(|step| step.level()).fold(0.0, f64::max));
    let idle = PerUser::at_lowest_load(&report.steps).unwrap();
    assert!(report.steps[idle.step].name == "Sync" && idle.output_tps > speed.output_tps);
}

#[test]
fn without_a_passing_step_a_users_speed_is_that_of_the_highest_load() {
    for class in ["", "slo = 'tpot=1ms'"] {
        assert_eq!(rates("[5, 30, 10]", class).per_user.unwrap().step, 1);
    }
}

#[test]
fn below_every_passing_step_a_users_speed_is_that_of_the_step_nearest_to_the_slo_load() {
    let plan_with =
        |slo: &str| plan("load.kind = 'sweep'; load.steps = 0", &format!("output_tokens = 16; {slo}"));
    let run = play(&plan_with(SLO), Model::DEMO);
    let report = Report::new(&run.summary, &plan_with("slo = 'tpot=22ms'").objectives());
    let (speed, slo_level) = (report.per_user.unwrap(), report.analysis().slo_level().unwrap());
    let loads = || report.steps.judged().map(|step| step.level());
    assert!(loads().all(|load| load > slo_level) && loads().count() > 1);
    assert_eq!(Some(report.steps[speed.step].level()), loads().reduce(f64::min));
}

#[test]
fn replies_of_one_token_have_no_speed() {
    assert_eq!(play(&plan("load.rate = 5", "output_tokens = 1"), Model::DEMO).report.per_user, None);
}

#[test]
fn the_next_step_plans_for_the_low_end_of_the_interval() {
    let report = sweep(SLO);
    let load = report.slo_load.as_ref().unwrap().load;
    let advice = next_step(&report);
    assert!(advice.contains(&number(load.low)) && !advice.contains(&number(load.value)), "{advice}");
}

#[test]
fn an_interval_that_reaches_zero_is_not_announced_as_a_pass() {
    let mut report = sweep(SLO);
    report.slo_load.as_mut().unwrap().load.low = 0.0;
    assert_ne!(words::headline(&report).tone, words::Tone::Pass);
    assert!(next_step(&report).starts_with("Do not size"));
}

#[test]
fn more_replicas_are_not_advised_for_a_limit_that_the_idle_server_misses() {
    assert!(next_step(&rates("[5, 60]", SLO)).contains("add replicas"));
    assert!(!next_step(&sweep("slo = 'tpot=1ms'")).contains("add replicas"));
}

#[test]
fn the_key_steps_of_a_sweep_are_few_and_include_those_that_the_answer_names() {
    let report = sweep(SLO);
    let listed: Vec<usize> = Table::key_steps(&report).rows.iter().map(|row| row.step).collect();
    assert!(listed.len() <= 8 && report.steps.len() > 12, "{listed:?}");
    let named = [
        report.per_user.unwrap().step,
        report.analysis().key_step().unwrap(),
        report.diagnosis.as_ref().unwrap().step,
    ];
    assert!(named.iter().all(|step| listed.contains(step)), "{listed:?}");
    assert!(
        report.steps[listed[0]].name == "Sync"
            && report.steps[listed[listed.len() - 1]].name.starts_with("Hold")
    );
}

#[test]
fn every_step_of_chosen_loads_is_a_key_step() {
    let report = rates("[5, 10, 15, 20, 25, 30]", SLO);
    assert_eq!(Table::key_steps(&report), Table::steps(&report));
}

#[test]
fn the_load_line_as_text_has_misses_above_the_limit_and_passes_below() {
    let text = chart::load_line_text(&sweep(SLO)).unwrap();
    let rows: Vec<&str> = text.lines().filter_map(|line| Some(line.split_once('│')?.1)).collect();
    let limit = rows.iter().position(|row| row.ends_with("limit")).unwrap();
    let (above, below) = (rows[..limit].concat(), rows[limit + 1..].concat());
    assert!(
        above.contains('x') && !above.contains('o') && below.contains('o') && !below.contains('x'),
        "{text}"
    );
    assert!(text.lines().all(|line| line.chars().count() <= 80), "{text}");
}

#[test]
fn two_loads_get_no_load_line_as_text() {
    assert_eq!(chart::load_line_text(&rates("[5, 10]", SLO)), None);
}
