//! A weighted mix, judged class by class.

use loadline_shared::log::step::StepKind;
use loadline_shared::plan::ChosenSlo;
use loadline_shared::report::Report;
use loadline_shared::report::snapshot::Snapshot;
use loadline_shared::verdict::Verdict;
use loadline_sim::rig::{assert_near, plan, play, slots, sweep};
use loadline_view::export::{self, Format};
use loadline_view::words;

/// A long reply takes 680 ms, and a short one 80.
fn mix(long_limit: &str) -> String {
    format!(
        "name = 'short'; weight = 9; output_tokens = 4; slo = 'e2el=2s'; \
         [[class]]; name = 'long'; output_tokens = 64; slo = 'e2el.p50={long_limit}'"
    )
}

#[test]
fn weights_are_shares_of_the_requests_however_many_turns_a_class_has() {
    let classes =
        "name = 'a'; weight = 3; turns = 6; output_tokens = 2; [[class]]; name = 'b'; output_tokens = 2";
    let run = play(&plan("load.rate = 100", classes), slots(64, 10.0, 1.0));
    let achieved = |class: &str| run.report.steps[0].classes[class].achieved_rps.unwrap();
    assert_near(achieved("a"), 75.0, 0.07);
    assert_near(achieved("b"), 25.0, 0.07);
}

#[test]
fn a_small_class_that_misses_fails_the_step_and_is_named() {
    let plan = plan("load.rate = 20", &mix("500ms"));
    let run = play(&plan, slots(64, 50.0, 10.0));
    let step = &run.report.steps[0];
    let verdicts = [&step.figures, &step.classes["short"], &step.classes["long"]]
        .map(|figures| figures.verdict.unwrap());
    assert_eq!(verdicts, [Verdict::Fail, Verdict::Pass, Verdict::Fail]);
    assert_eq!(run.report.analysis().weakest_class(), Some("long"));
    assert!(words::answer(&run.report).iter().any(|(_, line)| line.contains("long")));
    let snapshot = Snapshot::new(plan.clone(), run.summary.clone());
    for format in [Format::Csv, Format::Markdown, Format::Junit] {
        assert!(export::text(format, &snapshot, &run.report, None).unwrap().contains("long"), "{format}");
    }
}

#[test]
fn a_looser_objective_for_one_class_leaves_the_other_class_as_it_was() {
    let plan = plan("load.rate = 20", &mix("500ms"));
    let run = play(&plan, slots(64, 50.0, 10.0));
    let eased = "long:e2el=1s".parse::<ChosenSlo>().unwrap().applied_to(&plan);
    assert_eq!(eased.classes[0].slo, plan.classes[0].slo);
    assert_eq!(Report::new(&run.summary, &eased.objectives()).steps[0].figures.verdict, Some(Verdict::Pass));
}

#[test]
fn a_sweep_finds_the_capacity_of_the_mix_and_the_class_that_gives_way() {
    let run = sweep(slots(16, 50.0, 10.0), "", &mix("700ms"));
    assert_near(run.report.capacity.unwrap().rps, 16.0 / (0.9 * 0.08 + 0.1 * 0.68), 0.05);
    assert!(run.report.analysis().slo_level().is_some_and(|level| level < run.report.capacity.unwrap().rps));
    assert_eq!(run.report.analysis().weakest_class(), Some("long"));
}

#[test]
fn chosen_objectives_read_back_as_they_were_written() {
    let plan = plan("load.rate = 1", &mix("1s"));
    let chosen = ChosenSlo::of(&plan);
    assert_eq!(chosen.to_string().parse(), Ok(chosen));
}

#[test]
fn objectives_for_an_unknown_class_are_refused() {
    let plan = plan("load.rate = 1", &mix("1s"));
    assert!(
        "lung:ttft=1s".parse::<ChosenSlo>().unwrap().check(&plan).unwrap_err().remedy.contains("short, long")
    );
}

#[test]
fn a_preset_applies_to_every_class() {
    let plan = plan("load.rate = 1", &mix("1s"));
    let preset: ChosenSlo = "mlperf:llama2-70b-interactive".parse().unwrap();
    assert_eq!(preset.applied_to(&plan).objectives().len(), 2);
}

#[test]
fn each_class_is_offered_its_share_and_the_goodput_is_that_of_them_all() {
    // Every short reply conforms, and no long one.
    let run = play(&plan("load.rate = 20; load.requests = 100", &mix("500ms")), slots(64, 50.0, 10.0));
    let step = &run.report.steps[0];
    assert_near(step.classes["short"].offered_rps.unwrap(), 18.0, 1e-9);
    assert_near(step.classes["long"].offered_rps.unwrap(), 2.0, 1e-9);
    let short = step.classes["short"].requests.ok as f64;
    assert_near(step.figures.attainment.unwrap(), short / 100.0, 1e-9);
    assert_near(step.figures.goodput_rps.unwrap(), short / step.seconds, 1e-9);
}

#[test]
fn the_unloaded_latency_of_a_mix_goes_by_its_weights() {
    // The first of two steps lies halfway from the sync rate to capacity.
    let classes =
        "name = 'short'; weight = 9; output_tokens = 4; [[class]]; name = 'long'; output_tokens = 64";
    let run = sweep(slots(4, 50.0, 10.0), "load.steps = 2; load.effort = 'quick'", classes);
    let rate = |nth: usize| run.steps(StepKind::Rate)[nth].figures.offered_rps.unwrap();
    assert_near(2.0 * rate(0) - rate(1), 1.0 / (0.9 * 0.08 + 0.1 * 0.68), 1e-6);
}
