//! Replicas and costs, worked out from the SLO load.

use loadline_shared::analysis::slo_load::Estimate;
use loadline_shared::plan::Cost;
use loadline_sim::rig::{Run, assert_near, plan, play, slots};
use loadline_view::words;

use crate::Worded;

const COST: &str = "cost.gpus = 2; cost.cost_per_hour = '$9'; cost.demand = 500";

fn run(keys: &str, slo: &str) -> Run {
    play(&plan(&format!("{COST}; {keys}"), &format!("output_tokens = 16; {slo}")), slots(16, 50.0, 10.0))
}

#[test]
fn replicas_come_from_the_low_end_and_the_rest_from_the_slo_load() {
    let report = run("load.kind = 'sweep'", "slo = 'ttft.p95=100ms'").report;
    let (load, sizing) = (report.slo_load.as_ref().unwrap().load, report.sizing.unwrap());
    assert_eq!(sizing.replicas, Some((500.0 / load.low).ceil() as u64));
    assert_near(sizing.output_tps_per_gpu.unwrap(), load.value * 8.0, 1e-9);
    assert_near(sizing.cost_per_million_output_tokens.unwrap(), 9e6 / (load.value * 16.0 * 3600.0), 1e-9);
    assert_eq!(words::sizing(&report).len(), 4);
}

#[test]
fn users_are_sized_by_the_rate_that_they_achieved() {
    let sizing =
        run("load.kind = 'sweep'; load.by = 'concurrency'", "slo = 'ttft=55ms'").report.sizing.unwrap();
    assert_eq!(sizing.replicas, Some(7));
    assert_near(sizing.output_tps_per_gpu.unwrap(), 640.0, 0.01);
}

#[test]
fn another_cost_needs_no_other_run() {
    let Run { mut report, .. } = run("load.kind = 'sweep'; load.steps = 0", "slo = 'ttft=1m'");
    let replicas = (1000.0 / report.slo_load.as_ref().unwrap().load.low).ceil() as u64;
    report = report.clone().with_cost(Cost { demand: "1000".parse().ok(), ..Cost::default() });
    assert_eq!(
        report.sizing.map(|sizing| (sizing.replicas, sizing.output_tps_per_gpu)),
        Some((Some(replicas), None))
    );
    report = report.clone().with_cost(Cost::default());
    assert_eq!(report.sizing, None);
}

#[test]
fn without_an_slo_load_there_is_no_sizing_and_a_warning_says_why() {
    for (keys, slo) in [("load.kind = 'sweep'; load.steps = 0", ""), ("load.rate = 5", "slo = 'ttft=1s'")] {
        let run = run(keys, slo);
        assert!(run.report.sizing.is_none() && run.warns("no_sizing"));
    }
}

#[test]
fn a_wide_interval_takes_more_replicas_than_the_slo_load_itself_would() {
    let Run { mut report, .. } =
        run("load.kind = 'sweep'; load.steps = 0; load.effort = 'quick'", "slo = 'ttft=1m'");
    report.slo_load.as_mut().unwrap().load = Estimate { value: 70.0, low: 45.0, high: Some(80.0) };
    report = report.clone().with_cost(report.meta.cost);
    assert_eq!(report.sizing.unwrap().replicas, Some(12));
}
