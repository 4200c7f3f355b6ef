//! Comparisons of the text of replies.

use loadline_shared::log::check::{Check, Defect, Digests, Grade};
use loadline_shared::log::record::Record;
use loadline_shared::report::compare::{Change, Comparison, Finding, Outcome, Profile, Rules};
use loadline_shared::report::snapshot::Snapshot;
use loadline_sim::rig::{plan, play, slots};
use loadline_view::words;
use rand::{Rng, SeedableRng};

use super::{gated, row};

/// A run of so many questions on a server that takes `token_ms` for a token, with its records changed by `edit`.
fn questions(requests: u32, token_ms: f64, edit: impl FnMut(&mut Record)) -> Profile {
    let plan = plan(
        &format!("load.concurrency = 4; load.requests = {requests}"),
        "grader = 'json'; output_tokens = 8",
    );
    let run = play(&plan, slots(4, 50.0, token_ms)).edited(&plan, edit);
    words::compare::profile("run".into(), &Snapshot::new(plan, run.summary), None)
}

fn graded(requests: u32, mut is_right: impl FnMut(u64) -> bool) -> Profile {
    questions(requests, 10.0, |record| {
        let grade = if is_right(record.conversation) { Grade::Correct } else { Grade::Wrong };
        record.check = Some(Check { grade: Some(grade), ..Check::default() });
    })
}

fn with_defect(degenerate: Option<Defect>) -> impl FnMut(&mut Record) {
    move |record| record.check = Some(Check { degenerate, ..Check::default() })
}

#[test]
fn faster_nonsense_is_a_regression_whatever_else_is_gated() {
    let base = [questions(20, 10.0, with_defect(None))];
    let run = questions(20, 2.0, with_defect(Some(Defect::Repeated)));
    for gates in [&[][..], &["tpot"]] {
        assert_eq!(gated(&base, run.clone(), gates).finding, Finding::Regression);
    }
    assert_eq!(Comparison::new(&base, &[run], &Rules::default()).unwrap().outcome, Outcome::Regression);
}

#[test]
fn nonsense_is_a_regression_in_runs_too_short_to_compare_speed() {
    let run = questions(6, 2.0, with_defect(Some(Defect::Repeated)));
    assert_eq!(gated(&[questions(6, 10.0, with_defect(None))], run, &[]).finding, Finding::Regression);
}

#[test]
fn a_base_without_checks_leaves_them_out_of_the_gate_unless_the_gate_names_them() {
    let (base, run) =
        ([questions(20, 10.0, |_| {})], questions(20, 10.0, with_defect(Some(Defect::Repeated))));
    assert_eq!(gated(&base, run.clone(), &[]).finding, Finding::NoRegression);
    assert_eq!(gated(&base, run, &["degenerate"]).finding, Finding::CouldNotJudge);
}

#[test]
fn pairs_show_a_drop_that_the_two_shares_alone_would_not() {
    let base = [graded(80, |question| question % 8 < 5)];
    let on_the_same_questions = gated(&base, graded(80, |question| question % 8 < 3), &[]);
    let reading = row(&on_the_same_questions, "correct").runs[0].unwrap();
    assert_eq!((reading.value, reading.difference, reading.change), (0.375, Some(-0.25), Change::Worse));
    let on_other_questions = gated(&base, graded(80, |question| question % 8 >= 5), &[]);
    assert_eq!(row(&on_other_questions, "correct").runs[0].unwrap().change, Change::Unsettled);
}

#[test]
fn equally_good_models_seldom_raise_an_alarm() {
    let mut rng = rand_pcg::Pcg64Mcg::seed_from_u64(1);
    let mut run = || graded(40, |question| rng.random_bool(if question % 2 == 0 { 0.9 } else { 0.4 }));
    let alarms = (0..300).filter(|_| gated(&[run()], run(), &[]).has_worse_replies()).count();
    assert!(alarms <= 3, "{alarms}");
}

#[test]
fn agreement_is_given_and_is_gated_only_by_name() {
    let replying = |reply: fn(u64) -> u64| {
        questions(40, 10.0, move |record| {
            record.check = Some(Check::default());
            record.digests = Some(Digests { prompt: record.conversation, reply: reply(record.conversation) });
        })
    };
    let (base, run) = ([replying(|_| 0)], replying(|prompt| prompt % 2));
    let comparison = gated(&base, run.clone(), &[]);
    let agreement = comparison.runs[0].agreement.unwrap();
    assert_eq!((agreement.same, agreement.compared, comparison.finding), (20, 40, Finding::NoRegression));
    assert_eq!(gated(&base, run, &["agreement"]).finding, Finding::Regression);
}

#[test]
fn a_drop_shows_in_a_short_file_whose_questions_are_asked_many_times() {
    let with_right_rows = |right: u32| {
        questions(300, 10.0, move |record| {
            record.row = Some(record.conversation as u32 % 3);
            let grade = if record.row < Some(right) { Grade::Correct } else { Grade::Wrong };
            record.check = Some(Check { grade: Some(grade), ..Check::default() });
        })
    };
    assert!(gated(&[with_right_rows(3)], with_right_rows(2), &[]).has_worse_replies());
    assert!(!gated(&[with_right_rows(2)], with_right_rows(2), &[]).has_worse_replies());
}

#[test]
fn a_model_that_often_loops_may_loop_somewhat_more_with_another_salt() {
    let looping = |percent: u64| {
        questions(1000, 10.0, move |record| {
            with_defect((record.conversation * 37 % 100 < percent).then_some(Defect::Looping))(record);
        })
    };
    let is_worse = |base, run| gated(&[looping(base)], looping(run), &[]).has_worse_replies();
    assert_eq!([is_worse(40, 55), is_worse(40, 75), is_worse(0, 5)], [false, true, true]);
}
