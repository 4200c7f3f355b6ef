//! Canaries, the objective on correct replies, and the warnings about the text of replies.

use loadline_shared::analysis::diagnosis::Bottleneck;
use loadline_shared::log::check::{Check, Defect, Grade, RequestKind};
use loadline_shared::log::record::Record;
use loadline_shared::log::step::StepKind;
use loadline_shared::plan::slo::Slo;
use loadline_shared::report::ranking::SweepResult;
use loadline_shared::report::{Conclusion, Outcome};
use loadline_shared::summary::{Sample, SampleOutcome, Typical};
use loadline_shared::verdict::{Conformance, Judge, Verdict};
use loadline_sim::rig::{Run, Server, assert_near, ms, plan, play, slots, sweep};

use crate::Worded;

/// A server with room for 64 requests, whose answers are wrong above `in_flight`.
fn right_up_to(in_flight: u64) -> Server {
    Server { right_up_to: Some(in_flight), ..slots(64, 50.0, 5.0).into() }
}

/// A run of 400 requests at each load on a server that is always right, with its records changed by `edit`.
fn edited(loads: &str, class: &str, edit: impl FnMut(&mut Record)) -> Run {
    let plan = plan(&format!("load.concurrency = '{loads}'; load.requests = 400"), class);
    play(&plan, right_up_to(u64::MAX)).edited(&plan, edit)
}

fn set_grade(record: &mut Record, grade: Grade) {
    record.check = Some(Check { grade: Some(grade), ..Check::default() });
}

#[test]
fn the_objective_takes_100_percent_and_may_stand_only_once() {
    assert_eq!("correct=100%".parse::<Slo>().unwrap().to_string(), "correct=100%,errors=1%");
    for text in ["correct=0%", "correct=101%", "correct=90", "correct.p95=90%", "correct=90%,correct=80%"] {
        assert!(text.parse::<Slo>().is_err(), "{text}");
    }
}

#[test]
fn canaries_are_their_share_of_the_requests_at_all_depths() {
    let run = edited("4", "canaries = '5%'", |_| {});
    let depths: Vec<u8> = run.records.iter().filter_map(|record| record.depth).collect();
    assert_near(depths.len() as f64, 20.0, 0.1);
    assert!(depths.iter().any(|&depth| depth < 20) && depths.iter().any(|&depth| depth > 80), "{depths:?}");
}

#[test]
fn only_the_last_turn_of_a_conversation_is_a_canary() {
    let run = edited("4", "canaries = '10%'; turns = 4", |_| {});
    let turns: Vec<u32> =
        run.records.iter().filter(|record| record.depth.is_some()).map(|record| record.turn).collect();
    assert_near(turns.len() as f64, 40.0, 0.15);
    assert!(turns.iter().all(|&turn| turn == 3));
}

#[test]
fn a_canarys_short_reply_is_kept_out_of_the_figures_that_it_would_bend() {
    let run = edited("4", "canaries = '50%'; output_tokens = 100; slo = 'tpot=6ms,e2el=1s'", |record| {
        if record.kind == RequestKind::Canary {
            (record.output_tokens, record.e2el, record.tpot) = (Some(3), Some(ms(90.0)), Some(ms(20.0)));
            record.finish_reason = Some("stop".into());
        }
    });
    let figures = &run.report.steps[0].figures;
    assert_eq!(figures.output_tokens.unwrap().mean, 100.0);
    assert_near(figures.latency.e2el.unwrap().mean, 545.0, 0.01);
    assert_eq!((figures.verdict, figures.conforming), (Some(Verdict::Pass), Some(400)));
    assert!(!run.warns("short_replies"));
}

#[test]
fn wrong_answers_fail_a_step_and_lower_its_goodput_as_if_every_request_were_graded() {
    let run =
        play(&plan("load.concurrency = '2,16'", "canaries = '5%'; slo = 'correct=90%'"), right_up_to(8));
    let [light, heavy] = [0, 1].map(|step| &run.report.steps[step].figures);
    assert_eq!((light.verdict, light.attainment), (Some(Verdict::Pass), Some(1.0)));
    assert_eq!(heavy.verdict, Some(Verdict::Fail));
    assert_near(heavy.attainment.unwrap(), heavy.quality.unwrap().correct_share().unwrap(), 0.01);
    assert_eq!(run.report.diagnosis.as_ref().unwrap().bottleneck(), Bottleneck::Quality);
}

#[test]
fn a_sweep_by_users_finds_where_answers_go_wrong() {
    let run = sweep(right_up_to(8), "load.by = 'concurrency'", "canaries = '20%'; slo = 'correct=90%'");
    assert_eq!(run.report.slo_load.unwrap().load.value, 8.0);
}

#[test]
fn a_sweep_by_rate_finds_where_answers_go_wrong() {
    // A request takes 0.685 s. With a Poisson number in flight, one in ten meets 8 others at a mean of 4.66.
    let run = sweep(right_up_to(8), "", "canaries = '20%'; slo = 'correct=90%'");
    let load = run.report.slo_load.unwrap().load;
    assert!(load.low <= 4.66 / 0.685 && load.high >= Some(4.66 / 0.685), "{load:?}");
}

#[test]
fn canaries_leave_a_sweeps_capacity_and_its_model_alone() {
    let loads = |class: &str| {
        let run =
            sweep(right_up_to(u64::MAX), "", &format!("slo = 'ttft=200ms'; output_tokens = 16; {class}"));
        (run.report.capacity.unwrap().rps, run.report.slo_load.unwrap())
    };
    let (without, with) = (loads(""), loads("canaries = '5%'"));
    assert_eq!((with.0, with.1.basis), (without.0, without.1.basis));
    assert_near(with.1.load.value, without.1.load.value, 0.02);
}

#[test]
fn the_low_end_of_an_slo_load_by_steps_allows_for_the_short_replies_of_canaries() {
    let plan = plan("load.kind = 'sweep'; load.method = 'steps'", "canaries = '20%'; slo = 'ttft=200ms'");
    let low_with = |canary_tokens: u32| {
        let shorten = |record: &mut Record| {
            record.output_tokens = record.depth.map(|_| canary_tokens).or(record.output_tokens)
        };
        play(&plan, slots(8, 50.0, 1.0)).edited(&plan, shorten).report.slo_load.unwrap().load.low
    };
    assert_near(low_with(64) / low_with(128), 0.9, 0.01);
}

#[test]
fn the_share_of_correct_replies_has_an_interval() {
    let run = edited("4", "grader = 'json'; slo = 'correct=70%'", |record| {
        set_grade(record, if record.id % 5 == 0 { Grade::Wrong } else { Grade::Correct });
    });
    let share = run.report.steps[0].figures.objectives[0].observed_share.unwrap();
    assert_eq!(share.value, 0.8);
    assert!((0.74..0.76).contains(&share.low) && (0.83..0.85).contains(&share.high), "{share:?}");
}

#[test]
fn replies_that_ran_out_of_tokens_are_not_graded_and_cannot_carry_a_pass() {
    let with_one_cut_in = |requests: u64| {
        edited("4", "grader = 'json'; slo = 'correct=90%'", |record| {
            set_grade(record, if record.id % requests == 0 { Grade::OutOfTokens } else { Grade::Correct });
        })
    };
    assert_eq!(with_one_cut_in(20).report.steps[0].figures.verdict, Some(Verdict::Pass));
    let run = with_one_cut_in(2);
    let quality = run.report.steps[0].figures.quality.unwrap();
    assert_eq!((quality.graded, quality.correct, quality.out_of_tokens), (200, 200, 200));
    assert_eq!(run.report.conclusion(), Conclusion::CouldNotMeasure);
    assert!(run.warns("out_of_tokens"));
}

fn leak_once(record: &mut Record) {
    record.check.iter_mut().for_each(|check| check.leaked = record.id == 7);
}

#[test]
fn one_leak_fails_a_run_without_objectives() {
    let run = edited("4", "canaries = '5%'", leak_once);
    assert_eq!(
        (run.report.outcome(), run.report.conclusion()),
        (Outcome::Leaked, Conclusion::MissedObjectives)
    );
    assert_eq!(run.report.quality.unwrap().first_leak, Some(7));
}

#[test]
fn a_sweep_that_leaks_has_no_load_to_size_or_to_rank_by() {
    let plan = plan("load.kind = 'sweep'; load.effort = 'quick'", "canaries = '5%'; slo = 'ttft=200ms'");
    let report = play(&plan, right_up_to(u64::MAX)).edited(&plan, leak_once).report;
    assert_eq!((SweepResult::of(&report).load, report.conclusion()), (None, Conclusion::MissedObjectives));
    assert_eq!(report.slo_load, None);
}

#[test]
fn degenerate_replies_are_warned_of_only_if_they_rise_with_load() {
    let with_one_in = |requests: [u64; 2]| {
        edited("2,16", "", |record| {
            let degenerate = (record.id % requests[record.step as usize] == 0).then_some(Defect::Looping);
            record.check = Some(Check { degenerate, ..Check::default() });
        })
    };
    assert!(with_one_in([20, 3]).warns("degenerate_under_load"));
    assert!(!with_one_in([3, 3]).warns("degenerate_under_load"));
    assert!(!with_one_in([3, 20]).warns("degenerate_under_load"));
}

#[test]
fn codes_that_are_lost_only_far_from_the_end_show_a_cut_prompt() {
    let with_wrong = |is_wrong: fn(&Record) -> bool| {
        edited("4", "canaries = '100%'; input_tokens = '500..2000'", |record| {
            set_grade(record, if is_wrong(record) { Grade::Wrong } else { Grade::Correct });
        })
    };
    let is_cut =
        |record: &Record| record.planned_input_tokens * u32::from(100 - record.depth.unwrap()) > 100_000;
    assert!(with_wrong(is_cut).warns("early_codes_lost"));
    assert!(!with_wrong(|record| record.id % 2 == 0).warns("early_codes_lost"));
}

#[test]
fn replies_from_two_models_are_shown_apart() {
    let run = edited("4", "grader = 'json'", |record| {
        record.model = Some(if record.id % 4 == 0 { "small" } else { "large" }.into());
        set_grade(record, if record.id % 4 == 0 { Grade::Wrong } else { Grade::Correct });
    });
    let splits = run.report.steps[0].figures.by_model.iter();
    let splits: Vec<_> = splits
        .map(|split| (split.value.as_deref(), split.requests.ok, split.quality.unwrap().correct))
        .collect();
    assert_eq!(splits, [(Some("large"), 300, 300), (Some("small"), 100, 0)]);
    assert!(run.warns("several_models"));
}

#[test]
fn the_recordings_are_of_about_the_median_request_and_of_a_slow_one() {
    let run = edited("4", "output_tokens = '10..200'", |_| {});
    let (class, e2el) =
        (&run.summary.steps[0].classes["default"], run.report.steps[0].figures.latency.e2el.unwrap());
    for (typical, wanted) in [(Typical::Median, e2el.p50), (Typical::Slow, e2el.p99.unwrap())] {
        let recording = class.recording(typical).unwrap();
        assert_eq!(
            (recording.chunks_ms[0], recording.chunks_ms.len()),
            (50.0, recording.output_tokens as usize)
        );
        assert_near(f64::from(*recording.chunks_ms.last().unwrap()), wanted, 0.04);
    }
}

#[test]
fn a_share_of_canaries_that_differs_between_steps_is_no_rise_with_load() {
    let run = edited("2,16", "", |record| {
        let is_canary = record.step == 0 && record.id % 2 == 0;
        record.kind = if is_canary { RequestKind::Canary } else { RequestKind::Ordinary };
        record.check =
            Some(Check { degenerate: (!is_canary).then_some(Defect::Looping), ..Check::default() });
    });
    assert!(!run.warns("degenerate_under_load"));
}

#[test]
fn canaries_add_no_goodput_to_a_server_that_misses_a_limit_which_they_are_not_held_to() {
    let run = edited("4", "canaries = '50%'; slo = 'tpot=4ms'", |_| {});
    assert_eq!(run.report.steps[0].figures.conforming, Some(0));
}

#[test]
fn a_failed_canary_does_not_count_against_a_limit_that_it_is_not_held_to() {
    let canary = Sample { outcome: SampleOutcome::Failed, kind: RequestKind::Canary, ..Sample::default() };
    let against = |slo: &str| {
        Judge::new(StepKind::Concurrency).against(&canary, slo.parse::<Slo>().unwrap().request_limits()[0])
    };
    assert_eq!([against("ttft=1s"), against("tpot=1s")], [Conformance::Violates, Conformance::Undetermined]);
}

#[test]
fn a_canary_in_place_of_a_recorded_prompt_is_kept_out_of_ttft() {
    let run = edited("4", "canaries = '50%'", |record| {
        if record.kind == RequestKind::Canary {
            (record.replaces_recorded, record.ttft) = (true, Some(ms(80.0)));
        }
    });
    assert_near(run.report.steps[0].figures.latency.ttft.unwrap().mean, 50.0, 0.01);
}

#[test]
fn the_servers_count_shows_that_a_canary_was_cut() {
    let counted_as = |tokens: u32| {
        edited("4", "canaries = '100%'; input_tokens = 1000", |record| record.input_tokens = Some(tokens))
    };
    assert!(counted_as(800).warns("prompts_cut"));
    assert!(!counted_as(990).warns("prompts_cut"));
}

#[test]
fn replies_that_all_name_an_unrelated_model_get_a_warning() {
    let warns = |asked: &str, answered: &str| {
        let class = format!("model = '{asked}'");
        edited("4", &class, |record| record.model = Some(answered.into())).warns("other_model")
    };
    assert!(warns("large", "backup"));
    assert!(!warns("gpt-4o", "gpt-4o-2024-08-06") && !warns("Qwen/Qwen3-8B", "qwen3-8b"));
}
