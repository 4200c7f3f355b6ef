//! TTFT budgets: the stages that a server times, their ceilings, and what is left unexplained.

use loadline_shared::analysis::BudgetRow;
use loadline_shared::plan::stage::Side;
use loadline_shared::plan::{ChosenCeilings, Plan, PlanFile};
use loadline_shared::report::snapshot::Snapshot;
use loadline_shared::report::{Measurements, Report};
use loadline_sim::rig::{Run, Server, ms, plan, play, slots};
use loadline_view::form::{Form, TypedCeilings, command};
use loadline_view::{sheet, words};

use crate::Worded;

const CLASS: &str = "output_tokens = 16; slo = 'ttft=1200ms'; budget = 'auth=100ms,route=100ms,queue=200ms'";

/// A server of 80 requests a second, behind a gateway that takes these times for the `nth` request.
fn behind_gateway(plan: &Plan, times: fn(u64) -> [f64; 2]) -> Run {
    play(plan, Server { times_stages: true, ..slots(16, 50.0, 10.0).into() }).edited(plan, |record| {
        let [auth, route] = times(record.id);
        record.server_ms.extend([("auth".into(), auth), ("route".into(), route)]);
        record.ttft = record.ttft.map(|ttft| ttft + ms(auth + route + 2.0));
    })
}

fn row<'a>(rows: &'a [BudgetRow], stage: &str) -> &'a BudgetRow {
    rows.iter().find(|row| row.stage == stage).unwrap()
}

fn figures(rows: &[BudgetRow]) -> Vec<(&str, [Option<f64>; 3])> {
    let round = |value: Option<f64>| value.map(f64::round);
    rows.iter()
        .map(|row| (row.stage.as_str(), [row.ceiling_ms, row.observed_ms, row.headroom_ms].map(round)))
        .collect()
}

#[test]
fn a_stage_that_is_timed_under_two_names_counts_once_as_the_engine_gave_it() {
    let plan = plan("load.rate = 10", CLASS);
    let run = behind_gateway(&plan, |_| [20.0, 30.0]).edited(&plan, |record| {
        record.server_ms.insert("execution".into(), 700.0);
    });
    let rows = &run.report.steps[0].figures.budget;
    let observed = |stage| row(rows, stage).observed_ms.map(f64::round);
    assert_eq!([observed("execution"), observed("unexplained")], [Some(50.0), Some(2.0)]);
}

#[test]
fn execution_gets_what_the_other_ceilings_leave() {
    let run = behind_gateway(&plan("load.rate = 10", CLASS), |_| [20.0, 30.0]);
    let rows = &run.report.steps[0].figures.budget;
    let expected = [
        ("auth", [100.0, 20.0, 80.0].map(Some)),
        ("route", [100.0, 30.0, 70.0].map(Some)),
        ("queue", [200.0, 0.0, 200.0].map(Some)),
        ("execution", [800.0, 50.0, 750.0].map(Some)),
        ("unexplained", [None, Some(2.0), None]),
    ];
    assert_eq!(figures(rows), expected);
    assert_eq!([row(rows, "auth").side, row(rows, "unexplained").side], [Side::Server, Side::Client]);
}

#[test]
fn unexplained_is_worked_out_for_each_request_since_percentiles_do_not_add() {
    let run =
        behind_gateway(
            &plan("load.rate = 10", CLASS),
            |nth| if nth % 2 == 0 { [90.0, 1.0] } else { [1.0, 90.0] },
        );
    let observed = |stage| row(&run.report.steps[0].figures.budget, stage).observed_ms.map(f64::round);
    assert_eq!(["auth", "route", "unexplained"].map(observed), [90.0, 90.0, 2.0].map(Some));
}

#[test]
fn what_the_server_does_not_time_is_null_and_lies_in_unexplained() {
    let run = play(
        &plan("load.rate = 10", "slo = 'ttft.p90=1s'; budget = 'network=50ms,queue=200ms'"),
        slots(99, 50.0, 1.0),
    );
    let expected = [("network", 50.0), ("queue", 200.0), ("execution", 750.0)]
        .map(|(stage, ceiling)| (stage, [Some(ceiling), None, None]));
    assert_eq!(
        figures(&run.report.steps[0].figures.budget),
        [&expected[..], &[("unexplained", [None, Some(50.0), None])]].concat()
    );
    assert!(
        words::warnings(&run.report)
            .iter()
            .any(|warning| warning.message.starts_with("No reply gave a time for execution, queue,"))
    );
}

#[test]
fn there_are_no_default_ceilings_but_a_measured_step_suggests_some() {
    let run =
        behind_gateway(&plan("load.rate = 10", "output_tokens = 16; slo = 'ttft=1200ms'"), |_| [20.0, 30.5]);
    let figures = &run.report.steps[0].figures;
    assert!(figures.budget.len() == 5 && figures.budget.iter().all(|row| row.ceiling_ms.is_none()));
    assert_eq!(
        figures.ceilings_with("20%".parse().unwrap()).unwrap().to_string(),
        "auth=24ms,route=37ms,queue=1ms"
    );
}

#[test]
fn a_run_without_a_ttft_objective_has_no_budget() {
    assert!(
        play(&plan("load.rate = 10", ""), slots(99, 50.0, 1.0)).report.steps[0].figures.budget.is_empty()
    );
}

#[test]
fn a_queue_widens_inside_its_ceiling_before_it_breaks_it() {
    let run = behind_gateway(&plan("load.rate = '90,10,65,100'", CLASS), |_| [20.0, 30.0]);
    let standings: Vec<_> =
        run.report.stages.iter().map(|row| (row.stage.as_str(), row.widens_at, row.breaks_at)).collect();
    assert_eq!(
        standings,
        [
            ("auth", None, None),
            ("route", None, None),
            ("queue", Some(65.0), Some(90.0)),
            ("execution", None, None)
        ]
    );
    assert!(run.answer().contains(
        "Budget: the stage queue goes over its ceiling at 90 req/s, and has a growing tail latency from 65 req/s"
    ));
    let (_, rows) = sheet::first_token(&run.report, &run.report.steps[2], "default", &[], None).text();
    assert!(rows[2].iter().any(|cell| cell.starts_with("Tail growing")), "{rows:?}");
}

#[test]
fn classes_have_their_own_worksheets_and_are_never_pooled() {
    let plan = plan(
        "load.rate = 20",
        "name = 'chat'; slo = 'ttft=500ms'; [[class]]; name = 'batch'; slo = 'e2el=9s'",
    );
    let plan = "auth=100ms".parse::<ChosenCeilings>().unwrap().applied_to(&plan).to_file().resolve().unwrap();
    let step = &behind_gateway(&plan, |_| [20.0, 30.0]).report.steps[0];
    let ceiling = |class: &str| row(&step.classes[class].budget, "execution").ceiling_ms;
    assert_eq!((ceiling("chat"), ceiling("batch"), step.figures.budget.len()), (Some(400.0), None, 0));
}

#[test]
fn a_page_changes_ceilings_as_a_new_report_would() {
    let plan = plan("load.rate = '10,70'", CLASS);
    let Run { summary, mut report, .. } = behind_gateway(&plan, |_| [20.0, 30.0]);
    let mut run = Snapshot::unpack(&Snapshot::new(plan, summary).pack().unwrap()).unwrap();
    run.set_ceilings(&"route=25ms".parse().unwrap());
    report = Report::from_measurements(
        &run.summary,
        Measurements::new(&run.summary),
        &report.meta.slo,
        &run.plan.budgets(),
    );
    assert_eq!(figures(&report.steps[0].figures.budget), figures(&run.report().steps[0].figures.budget));
    assert_eq!(row(&report.steps[0].figures.budget, "route").headroom_ms, Some(-5.0));

    let spent = run.report_under(Some(&"ttft=25ms".parse().unwrap()));
    assert_eq!(row(&spent.steps[0].figures.budget, "execution").ceiling_ms, None);
    assert!(words::warnings(&spent).iter().any(|warning| warning.code == "budget_spent"));
}

#[test]
fn overlapping_stages_get_a_warning_and_totals_are_not_stages() {
    let plan = plan("load.rate = 10", CLASS);
    let with = |name: &'static str| {
        behind_gateway(&plan, |_| [20.0, 30.0])
            .edited(&plan, |record| record.server_ms.extend([(name.into(), 100.0)]))
    };
    assert_eq!(
        ["upstream", "total", "decode"].map(|name| with(name).warns("stages_overlap")),
        [true, false, false]
    );
}

#[test]
fn a_budget_that_cannot_be_kept_is_refused_with_its_cause() {
    for (class, cause) in [
        (
            "slo = 'ttft=400ms'; budget = 'auth=200ms,queue=200ms'",
            "leaves nothing of the TTFT objective of 400 ms",
        ),
        ("slo = 'tpot=40ms'; budget = 'auth=200ms'", "there is none"),
        ("slo = 'ttft=1s'; budget = 'Prefill=1ms'", "takes no ceiling"),
        ("slo = 'ttft=1s'; budget = 'decode=1ms'", "not a stage before the first token"),
        ("slo = 'ttft=1s'; budget = 'a=1ms,A=2ms'", "twice"),
        ("slo = 'ttft=1s'; budget = 'a=0ms'", "zero"),
        ("slo = 'ttft=1s'; budget = 'a b=1ms'", "not a stage"),
        ("slo = 'ttft=1s'; budget = 'auth=100'", "not a duration"),
        ("slo = 'ttft=1s'; [[class.budget]]; stage = 'a'; limit = '1ms'", "unknown field"),
    ] {
        let text = format!("target.url = 'sim'; load.rate = 1; [[class]]; {class}").replace(';', "\n");
        let invalid = PlanFile::from_toml(&text).and_then(PlanFile::resolve).unwrap_err();
        assert!(invalid.cause.contains(cause), "{invalid}");
    }
}

/// A plan whose budget names owners and an action.
fn plan_with_owners() -> Plan {
    let tables = "[[class.budget]]; stage = 'tpot'; owner = 'GPU'; [[class.budget]]; stage = 'Queue'; ceiling = '200ms'; owner = 'Serving'; action = 'Shed load'";
    plan(
        "load.pattern = '1:1s,5:1s'; target.retries = 2; target.metrics_url = 'gpu:9400'; target.record_header = 'X-Replica'",
        &format!("slo = 'ttft=1s'; {tables}"),
    )
}

#[test]
fn owners_and_actions_survive_the_plan_and_the_form() {
    let plan = plan_with_owners();
    let saved = plan.to_toml().unwrap();
    assert_eq!(
        (Plan::unchecked(PlanFile::from_toml(&saved).unwrap()), Form::open(&saved).unwrap().plan().unwrap()),
        (plan.clone(), plan.clone())
    );
    for flag in [
        "--budget 'queue=200ms'",
        "--budget-note 'queue=Serving|Shed load'",
        "--pattern",
        "--metrics-url",
        "--record-header x-replica",
    ] {
        assert!(command(&plan).contains(flag), "{}", command(&plan));
    }
}

#[test]
fn owners_and_actions_survive_new_ceilings() {
    let plan = plan_with_owners();
    let other = "auth=5ms".parse::<ChosenCeilings>().unwrap().applied_to(&plan);
    assert_eq!(other.classes[0].budget.notes().collect::<Vec<_>>(), ["queue=Serving|Shed load", "tpot=GPU"]);
}

#[test]
fn typed_ceilings_are_milliseconds_and_keep_their_order() {
    let (earlier, slo) = ("route=5ms,auth=1s".parse().unwrap(), "ttft=2s".parse().unwrap());
    let mut typed = TypedCeilings::of(&earlier);
    assert!(typed.add("Network").is_ok() && typed.add("execution").is_err());
    assert_eq!(typed.ceilings(&earlier, Some(&slo)).unwrap(), earlier);
    typed.0.insert("network".into(), "995".into());
    assert!(typed.ceilings(&earlier, Some(&slo)).unwrap_err().cause.contains("leaves nothing"));
}

#[test]
fn a_burst_breaks_a_ceiling_at_its_own_rate_and_not_at_that_of_its_aftermath() {
    let run = behind_gateway(&plan("load.pattern = '40:5s,160:3s,40:15s'", CLASS), |_| [20.0, 30.0]);
    assert_eq!(run.report.stages[2].breaks_at, Some(160.0));
}

#[test]
fn a_stage_is_observed_at_the_percentile_of_the_objective_and_may_equal_its_ceiling() {
    let plan = plan(
        "load.rate = 10; load.requests = 101",
        "output_tokens = 16; slo = 'ttft.p75=1s'; budget = 'auth=75ms'",
    );
    let run = behind_gateway(&plan, |nth| [nth as f64, 1.0]);
    let auth = row(&run.report.steps[0].figures.budget, "auth");
    assert_eq!((auth.observed_ms, auth.headroom_ms, auth.is_over()), (Some(75.0), Some(0.0), false));
}

#[test]
fn times_that_follow_the_first_token_are_not_taken_off_unexplained() {
    let plan = plan("load.rate = 10; load.requests = 20", CLASS);
    let run = behind_gateway(&plan, |_| [20.0, 30.0]).edited(&plan, |record| {
        record.server_ms.extend([("decode".into(), 150.0), ("total".into(), 250.0)]);
    });
    assert_eq!(
        row(&run.report.steps[0].figures.budget, "unexplained").observed_ms.map(f64::round),
        Some(2.0)
    );
}
