//! A load that is spread over several servers.

use std::collections::{BTreeMap, BTreeSet};

use loadline_shared::analysis::diagnosis::Evidence;
use loadline_shared::log::check::{Check, Defect, Grade};
use loadline_shared::log::record::{ErrorKind, Failure, Outcome, Record};
use loadline_sim::rig::{Run, ms, plan, play, slots, sweep};
use loadline_view::words;

use crate::Worded;

const SECOND: &str = "b:2";

/// A run on three replicas whose replies vary in length. `edit` changes the records of the second.
fn on_three(keys: &str, class: &str, edit: impl Fn(&mut Record)) -> Run {
    let keys = format!("target.other_replicas = ['b:2', 'c:3']; load.rate = 10; {keys}");
    let plan = plan(&keys, &format!("output_tokens = '20..60'; {class}"));
    let of_second = |record: &mut Record| {
        if record.replica.as_deref() == Some(SECOND) {
            edit(record)
        }
    };
    play(&plan, slots(64, 50.0, 10.0)).edited(&plan, of_second)
}

/// The messages of the warnings with this `code`.
fn messages(run: &Run, code: &str) -> Vec<String> {
    words::warnings(&run.report)
        .into_iter()
        .filter(|warning| warning.code == code)
        .map(|warning| warning.message)
        .collect()
}

#[test]
fn each_replica_gets_an_equal_share() {
    let run = on_three("load.requests = 90", "", |_| {});
    let mut counts = BTreeMap::<_, u32>::new();
    run.records.iter().for_each(|record| *counts.entry(record.replica.as_deref().unwrap()).or_default() += 1);
    assert_eq!(counts, [("test:1", 30), (SECOND, 30), ("c:3", 30)].into());
}

#[test]
fn a_conversation_stays_on_one_replica() {
    let run = on_three("load.duration = '20s'", "turns = '3'", |_| {});
    let conversations = BTreeSet::from_iter(run.records.iter().map(|record| record.conversation));
    let pairs = BTreeSet::from_iter(
        run.records.iter().map(|record| (record.conversation, record.replica.as_ref().unwrap())),
    );
    assert!(run.records.len() > 2 * conversations.len());
    assert_eq!(pairs.len(), conversations.len());
}

#[test]
fn a_replica_that_is_twice_as_slow_is_named_alone() {
    let run = on_three("load.requests = 90", "", |record| record.e2el = record.e2el.map(|e2el| e2el * 2));
    let messages = messages(&run, "slow_replica");
    assert!(messages.len() == 1 && messages[0].contains(SECOND), "{messages:?}");
}

#[test]
fn a_slow_replica_that_misses_the_objective_is_the_bottleneck() {
    let run = on_three("load.requests = 90", "slo = 'e2el=700ms'", |record| {
        record.e2el = record.e2el.map(|e2el| e2el * 2)
    });
    assert!(run.answer().contains("One replica is slow"), "{}", run.answer());
}

#[test]
fn a_slow_replica_does_not_hide_that_requests_were_sent_late() {
    let run = on_three("load.requests = 90", "slo = 'ttft=700ms'", |record| {
        record.e2el = record.e2el.map(|e2el| e2el * 2);
        (record.sent, record.ended) = (record.sent.map(|sent| sent + ms(2e3)), record.ended + ms(2e3));
    });
    assert!(run.warns("slow_replica") && run.answer().contains("ms late"), "{}", run.answer());
}

#[test]
fn chance_names_none_of_three_equal_replicas() {
    for seed in 0..40 {
        let run = on_three(&format!("seed = {seed}; load.requests = 45"), "", |_| {});
        assert!(!run.warns("slow_replica") && !run.warns("failing_replica"), "seed {seed}");
    }
}

#[test]
fn a_replica_that_fails_is_named() {
    let run = on_three("load.requests = 90", "", |record| {
        (record.outcome, record.error) = (Outcome::Error, Some(Failure::new(ErrorKind::Http, "down")));
    });
    let messages = messages(&run, "failing_replica");
    assert!(messages.len() == 1 && messages[0].contains(SECOND), "{messages:?}");
}

#[test]
fn a_demand_is_sized_by_one_replicas_share_of_the_load() {
    let sizing = |keys: &str| {
        let keys = format!("cost = {{demand = 200, gpus = 8, cost_per_hour = 20}}; load.steps = 0; {keys}");
        sweep(slots(8, 100.0, 10.0), &keys, "output_tokens = '11'; slo = 'e2el=1s'").report.sizing.unwrap()
    };
    let (of_one, of_four) = (sizing(""), sizing("target.other_replicas = ['b:2', 'c:3', 'd:4']"));
    let [one, four] = [of_one, of_four].map(|sizing| sizing.replicas.unwrap());
    assert!((4 * one - 3..=4 * one).contains(&four), "{one} and {four}");
    assert_eq!((of_four.total_gpus, of_four.total_cost_per_hour), (Some(2 * four), Some(5.0 * four as f64)));
    assert_eq!(of_four.cost_per_thousand_requests, of_one.cost_per_thousand_requests);
}

#[test]
fn the_costs_of_the_replicas_add_up_to_that_of_the_measured_requests() {
    let run = on_three("load.requests = 90; cost.price = 'input=1,output=2'", "", |_| {});
    let figures = &run.report.steps[0].figures;
    let of_replicas: f64 = figures.by_replica.iter().map(|split| split.cost.unwrap()).sum();
    let of_all = figures.cost_per_request.unwrap() * figures.requests.ok as f64;
    assert!(of_all > 0.0 && (of_replicas / of_all - 1.0).abs() < 1e-9, "{of_replicas} and {of_all}");
}

#[test]
fn a_replica_whose_users_run_out_of_patience_is_named_and_the_diagnosis_counts_them() {
    let run = on_three("load.requests = 90", "patience = '300ms'", crate::run_out_of_patience);
    assert!(messages(&run, "failing_replica")[0].contains(SECOND));
    assert!(matches!(run.report.diagnosis.unwrap().evidence, Evidence::OutOfPatience(25..=35)));
}

/// A run in which every reply is graded. The second replica gets `of_second` of ten right, and the others `of_others`.
fn graded(of_second: u64, of_others: u64) -> Run {
    let plan = plan("target.other_replicas = ['b:2', 'c:3']; load.rate = 10; load.requests = 300", "");
    play(&plan, slots(64, 50.0, 10.0)).edited(&plan, |record| {
        let right = if record.replica.as_deref() == Some(SECOND) { of_second } else { of_others };
        let grade = if record.conversation % 10 < right { Grade::Correct } else { Grade::Wrong };
        record.check = Some(Check { grade: Some(grade), ..Check::default() });
    })
}

#[test]
fn a_replica_whose_replies_are_wrong_is_named_even_if_the_others_are_often_wrong() {
    for (of_second, of_others) in [(0, 10), (5, 10), (0, 5)] {
        let messages = messages(&graded(of_second, of_others), "wrong_replica");
        assert!(messages.len() == 1 && messages[0].contains(SECOND), "{messages:?}");
    }
}

#[test]
fn replicas_that_are_wrong_equally_often_are_not_named() {
    assert!((0..=10).all(|right| !graded(right, right).warns("wrong_replica")));
}

#[test]
fn a_replica_whose_replies_are_degenerate_is_named() {
    let plan = plan("target.other_replicas = ['b:2', 'c:3']; load.rate = 10; load.requests = 90", "");
    let run = play(&plan, slots(64, 50.0, 10.0)).edited(&plan, |record| {
        let degenerate = (record.replica.as_deref() == Some(SECOND)).then_some(Defect::Empty);
        record.check = Some(Check { degenerate, ..Check::default() });
    });
    let messages = messages(&run, "wrong_replica");
    assert!(messages.len() == 1 && messages[0].contains(SECOND), "{messages:?}");
}

#[test]
fn the_headline_names_the_replica_that_makes_every_load_miss() {
    let run = on_three("load.requests = 90", "slo = 'e2el=5s'", |record| {
        (record.outcome, record.error) = (Outcome::Error, Some(Failure::new(ErrorKind::Http, "down")));
    });
    let headline = words::headline(&run.report).to_string();
    assert!(headline.contains("misses") && headline.contains(SECOND), "{headline}");
}
