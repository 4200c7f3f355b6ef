//! What a run costs at the prices of tokens, and the limit on that.

use loadline_shared::log::event::Cause;
use loadline_shared::plan::PlanFile;
use loadline_sim::rig::{assert_near, plan, play, slots, sweep};

use crate::Worded;

/// At these prices a request of 1,000 tokens in and 100 out costs 0.003.
const PRICE: &str = "cost.price = 'input=2,output=10'";
const LENGTHS: &str = "input_tokens = 1000; output_tokens = 100";

#[test]
fn each_step_has_its_cost_and_a_running_total() {
    let run = play(
        &plan(&format!("load.concurrency = '1,4'; load.requests = 20; {PRICE}"), LENGTHS),
        slots(4, 50.0, 1.0),
    );
    for (step, running_total) in run.report.steps.iter().zip([0.06, 0.12]) {
        assert_near(step.cost.unwrap().step, 0.06, 1e-9);
        assert_near(step.cost.unwrap().running_total, running_total, 1e-9);
    }
    assert_near(run.report.total_cost.unwrap(), 0.12, 1e-9);
    assert!(!run.warns("no_sizing"));
}

#[test]
fn a_conforming_request_also_pays_for_those_that_missed() {
    let plan = plan(
        &format!("load.rate = inf; load.requests = 8; {PRICE}"),
        &format!("{LENGTHS}; slo = 'ttft=100ms'"),
    );
    let figures = &play(&plan, slots(2, 50.0, 1.0)).report.steps[0].figures;
    assert_near(figures.cost_per_request.unwrap(), 0.003, 1e-9);
    assert_near(figures.cost_per_conforming_request.unwrap(), 0.012, 1e-9);
}

#[test]
fn a_run_stops_just_within_its_limit_on_cost() {
    let run = play(
        &plan(&format!("load.rate = 50; limits.max_cost = 0.1; {PRICE}"), LENGTHS),
        slots(64, 50.0, 1.0),
    );
    assert_eq!((run.report.ended_by, run.records.len()), (Some(Cause::MaxCost), 33));
}

#[test]
fn a_sweep_plans_as_well_within_a_cost_as_within_the_same_tokens() {
    let slo_load = |limit: &str| {
        let run = sweep(
            slots(8, 50.0, 1.0),
            &format!("{PRICE}; {limit}"),
            &format!("{LENGTHS}; slo = 'ttft=200ms'"),
        );
        assert!(run.report.total_cost <= Some(6.0));
        run.report.slo_load.unwrap().load.value
    };
    assert_near(slo_load("limits.max_cost = 6"), slo_load("limits.max_total_tokens = 2200000"), 0.01);
}

#[test]
fn a_limit_on_cost_needs_prices_in_its_own_currency() {
    let resolve = |keys: &str| {
        PlanFile::from_toml(&format!("target.url = 'a:1'\nload.rate = 1\n{keys}")).unwrap().resolve()
    };
    assert!(resolve("limits.max_cost = '$1'\ncost.price = 'input=$1,output=$2'").is_ok());
    for price in ["", "cost.price = 'input=0,output=0'", "cost.price = 'input=€1,output=€2'"] {
        assert!(resolve(&format!("limits.max_cost = '$1'\n{price}")).is_err(), "{price}");
    }
}
