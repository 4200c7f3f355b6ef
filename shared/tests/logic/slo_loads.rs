//! The SLO load that a sweep finds, and its interval.

use loadline_shared::analysis::slo_load::Estimate;
use loadline_shared::log::event::Cause;
use loadline_shared::log::step::StepKind;
use loadline_shared::plan::{By, PlanFile};
use loadline_shared::report::{Conclusion, Report};
use loadline_sim::engine::{Model, Quirks};
use loadline_sim::rig::{assert_near, batch, ms, plan, play, slots, sweep, sweep_by_steps};
use loadline_view::words;

use crate::Worded;

fn load(report: &Report) -> Estimate {
    report.slo_load.as_ref().unwrap().load
}

fn line(report: &Report, label: &str) -> String {
    words::answer(report).into_iter().find(|line| line.0 == label).unwrap().1
}

#[test]
fn the_slo_load_is_near_the_truth_of_a_long_run() {
    for (server, class, truth) in [
        (slots(16, 50.0, 10.0), "output_tokens = 16; slo = 'ttft.p95=100ms'", 61.9),
        (batch(256, 8.0, 0.08, 3.0), "output_tokens = '32..96'; slo = 'tpot.p95=25ms'", 76.1),
    ] {
        for seed in 0..3 {
            let run = sweep_by_steps(server, &format!("seed = {seed}"), class);
            assert_near(load(&run.report).value, truth, 0.07);
            assert!(run.report.slo_load.as_ref().unwrap().confident && run.time.as_secs() < 600);
            assert_eq!(run.report.conclusion(), Conclusion::Done);
        }
    }
}

#[test]
fn an_slo_load_far_below_capacity_is_closed_in_on() {
    // Each running request adds 0.2 ms to a pass, so 11 ms a token holds for five at once, a ninth of capacity.
    let class = "output_tokens = 16; slo = 'tpot.p50=11ms'";
    let run = sweep(batch(160, 10.0, 0.2, 0.0), "load.steps = 0; load.arrival = 'constant'", class);
    assert_near(load(&run.report).value, 5.0 / (16.0 * 0.011), 0.05);
}

#[test]
fn counted_steps_give_the_same_load_as_timed_ones() {
    let keys = "load.requests = 1500; load.warmup = '1s'";
    let run = sweep(slots(16, 50.0, 10.0), keys, "output_tokens = 16; slo = 'ttft.p95=100ms'");
    assert_near(load(&run.report).value, 61.9, 0.05);
    assert!(run.steps(StepKind::Rate).iter().all(|step| step.figures.requests.total() == 1500));
}

#[test]
fn the_number_of_users_is_exact_even_beyond_those_that_fill_the_server() {
    for (server, class, users) in [
        (batch(256, 5.0, 0.1, 0.0), "output_tokens = 32; slo = 'tpot.p50=15.05ms'", 103.0),
        (slots(4, 50.0, 10.0), "output_tokens = 16; slo = 'ttft=60ms'", 4.0),
        (slots(4, 50.0, 10.0), "output_tokens = 16; slo = 'ttft=1060ms'", 24.0),
    ] {
        for steps in [0, 8] {
            let run = sweep(server, &format!("load.by = 'concurrency'; load.steps = {steps}"), class);
            assert_eq!(load(&run.report), Estimate { value: users, low: users, high: Some(users + 1.0) });
            let found = run.report.slo_load.as_ref().unwrap();
            assert!(found.confident && found.by == By::Concurrency && run.steps(StepKind::Rate).is_empty());
        }
    }
}

#[test]
fn users_cannot_be_counted_under_max_rate() {
    let text = "target.url = 'sim'\nload = { kind = 'sweep', by = 'concurrency' }\nlimits.max_rate = 5";
    assert!(PlanFile::from_toml(text).unwrap().resolve().unwrap_err().remedy.contains("--max-concurrency"));
}

#[test]
fn on_a_noisy_server_users_are_bounded_by_confident_verdicts() {
    let noisy = Model { quirks: Quirks { jitter: 0.5, ..Quirks::NONE }, ..batch(128, 10.0, 0.2, 1.0) };
    let run = sweep(noisy, "load.by = 'concurrency'", "output_tokens = '8..24'; slo = 'tpot.p95=28ms'");
    let Estimate { value, low, high } = load(&run.report);
    assert!(low > 0.7 * value && high.unwrap() < 1.3 * value, "{low} {value} {high:?}");
    for level in [low, high.unwrap()] {
        assert!(
            run.report
                .steps
                .judged()
                .any(|step| step.level() == level && step.figures.confident == Some(true))
        );
    }
}

#[test]
fn the_objective_that_gives_way_first_is_named_and_each_other_has_its_own_load() {
    let class = "output_tokens = 16; slo = 'e2el=1m,ttft.p90=70ms,tpot.p90=25ms'";
    let run = sweep(Model::DEMO, "", class);
    let found = run.report.slo_load.as_ref().unwrap();
    let order: Vec<_> =
        found.objectives.iter().map(|found| (words::subject(found.objective), found.gives_way)).collect();
    assert_eq!(order, [("TPOT p90".into(), true), ("TTFT p90".into(), true), ("E2EL p99".into(), false)]);
    assert_eq!(found.load.value, found.objectives[0].load.value);
    assert!(found.objectives[1].load.value > found.load.value * 1.1);
    let first = line(&run.report, "First to fail");
    assert!(first.contains("TPOT") && !first.contains("TTFT"), "{first}");
}

#[test]
fn refusals_are_named_as_the_cause_although_they_miss_every_limit() {
    let sheds = Model { max_queue: Some(0), ..slots(16, 50.0, 10.0) };
    let run = sweep(sheds, "", "output_tokens = 16; slo = 'ttft=1s'");
    assert!(line(&run.report, "First to fail").ends_with("failed, and the limit is 1%"));
}

#[test]
fn other_objectives_get_a_wider_interval_and_a_warning_that_says_why() {
    let class = |slo: &str| format!("output_tokens = 16; slo = '{slo}'");
    let mut run = sweep_by_steps(slots(16, 50.0, 10.0), "", &class("ttft.p95=100ms"));
    let found = load(&run.report);
    run.report = Report::new(&run.summary, &plan("load.kind = 'sweep'", &class("ttft=60ms")).objectives());
    let other = load(&run.report);
    assert!(other.low < 43.0 && other.high.unwrap() > 43.0 && other.width() > found.width(), "{other:?}");
    assert!(words::warnings(&run.report).iter().any(|warning| warning.message.contains("run a new sweep")));
}

#[test]
fn an_slo_that_nothing_meets_has_no_load_and_one_that_everything_meets_says_so() {
    for by in ["rate", "concurrency"] {
        let with = |slo: &str| {
            let keys = format!("load.steps = 0; load.by = '{by}'");
            sweep(slots(8, 50.0, 10.0), &keys, &format!("output_tokens = 16; slo = '{slo}'")).report
        };
        let none = with("ttft=49ms");
        assert_eq!((&none.slo_load, none.conclusion()), (&None, Conclusion::MissedObjectives));
        assert_eq!(line(&none, "Within SLO"), "none of the tested loads");
        let all = with("ttft=1m");
        assert_eq!(all.slo_load.as_ref().unwrap().first_to_give_way(), None);
        let capacity = all.capacity.unwrap();
        match by {
            // No step of finite length shows the steady state at capacity itself.
            "rate" => assert!(
                (0.9..1.0).contains(&(load(&all).value / capacity.rps)) && load(&all).high == capacity.high
            ),
            _ => assert_eq!(load(&all).high, None),
        }
    }
}

#[test]
fn a_lucky_pass_on_a_server_that_misses_even_when_idle_is_no_slo_load() {
    // A fifth of first tokens take over 140 ms, whatever the load.
    let erratic = Model { quirks: Quirks { jitter: 0.67, ..Quirks::NONE }, ..slots(4, 100.0, 40.0) };
    for seed in 0..10 {
        let run = sweep(erratic, &format!("seed = {seed}"), "output_tokens = 16; slo = 'ttft=140ms'");
        assert_eq!(
            (&run.report.slo_load, run.report.conclusion()),
            (&None, Conclusion::MissedObjectives),
            "{seed}"
        );
    }
}

#[test]
fn a_pass_on_too_few_requests_for_its_percentile_says_so() {
    let with = |slo: &str| {
        sweep_by_steps(
            slots(1, 50.0, 10.0),
            "load.effort = 'quick'",
            &format!("output_tokens = 16; slo = '{slo}'"),
        )
    };
    assert!(with("ttft=10s").warns("few_samples") && !with("ttft.p50=10s").warns("few_samples"));
}

#[test]
fn an_empty_step_does_not_hide_that_no_load_passes() {
    let keys = "load.steps = 8; load.duration = '300ms'";
    let run = sweep(slots(1, 50.0, 10.0), keys, "output_tokens = 16; slo = 'ttft=49ms'");
    assert!(run.warns("empty_step"));
    assert_eq!(run.report.conclusion(), Conclusion::MissedObjectives);
}

#[test]
fn an_slo_that_cannot_be_measured_is_not_refined() {
    let run = sweep(slots(8, 50.0, 10.0), "load.steps = 2", "output_tokens = 1; slo = 'tpot=50ms'");
    assert_eq!(run.steps(StepKind::Rate).len(), 2);
    assert_eq!(run.report.conclusion(), Conclusion::CouldNotMeasure);
    assert!(run.warns("objective_not_measured"));
}

#[test]
fn refining_steps_end_up_on_both_sides_of_the_slo_load() {
    let run = sweep(slots(16, 50.0, 10.0), "", "output_tokens = 16; slo = 'ttft.p95=100ms'");
    let steps = run.steps(StepKind::Rate);
    let last = || steps.iter().rev().take(4).map(|step| step.level() / load(&run.report).value);
    assert!(
        last().any(|share| share < 0.98) && last().any(|share| share > 1.02),
        "{:?}",
        last().collect::<Vec<_>>()
    );
}

#[test]
fn a_pass_that_a_limit_cut_short_does_not_raise_the_slo_load() {
    let (keys, class) =
        ("load.concurrency = [2, 4]; load.duration = '5s'", "output_tokens = 16; slo = 'ttft=1s'");
    let plan = plan(keys, class);
    let mut summary = play(&plan, slots(4, 50.0, 10.0)).summary;
    summary.setup.is_sweep = true;
    assert_eq!(load(&Report::new(&summary, &plan.objectives())).value, 4.0);
    summary.steps[1].end.as_mut().unwrap().1 = Cause::MaxTime;
    assert_eq!(load(&Report::new(&summary, &plan.objectives())).value, 2.0);
}

#[test]
fn the_slo_load_is_no_surer_than_capacity_at_its_low_end() {
    let class = "output_tokens = 16; slo = 'ttft.p95=100ms'";
    let mut run = sweep(slots(16, 50.0, 10.0), "load.effort = 'quick'", class);
    assert!(load(&run.report).low > 10.0);
    run.summary.capacity.as_mut().unwrap().low = Some(10.0);
    run.report = Report::new(&run.summary, &plan("load.kind = 'sweep'", class).objectives());
    assert_eq!(load(&run.report).low, 10.0);
}

#[test]
fn a_confident_pass_outweighs_a_doubtful_fail_at_fewer_users() {
    let plan = plan(
        "load.concurrency = [4, 8, 16]; load.duration = '10s'",
        "output_tokens = 16; slo = 'ttft=100ms'",
    );
    // About 200, 400 and 800 requests. Five of the second step's miss.
    let mut run = play(&plan, slots(16, 50.0, 10.0)).edited(&plan, |record| {
        if record.step == 1 && record.id % 80 == 40 {
            record.ttft = Some(ms(150.0));
        }
    });
    run.summary.setup.is_sweep = true;
    let report = Report::new(&run.summary, &plan.objectives());
    let doubtful = &report.steps[1].figures;
    assert_eq!((doubtful.objectives[0].missed, doubtful.confident), (5, Some(false)));
    assert_eq!(load(&report).value, 16.0);
}
