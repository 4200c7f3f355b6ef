//! Tunes in virtual time: which candidate wins, where the time goes, and how a tune is planned.

use std::time::Duration;

use loadline_shared::analysis::slo_load::Estimate;
use loadline_shared::control::cutoff::Cutoff;
use loadline_shared::log::event::Cause;
use loadline_shared::plan::tune::Settings;
use loadline_shared::plan::{By, Cost, Limits, PlanFile};
use loadline_shared::report::Conclusion;
use loadline_shared::report::ranking::{CostBasis, Entrant, OperatingPoint, Place, Ranking, SweepResult};
use loadline_shared::tune::{Allowance, Ending, Failure, Purpose, Stage, Tune, race};
use loadline_sim::rig::tune::{self, number};
use loadline_sim::rig::{self, Periods, Server, assert_near, slots};
use loadline_view::words;
use proptest::prelude::*;

const QUICK: &str = "load.effort = 'quick'";
const CLASS: &str = "output_tokens = 16; slo = 'ttft.p95=150ms'";

fn with_slots(settings: &Settings, _: &Tune) -> Server {
    slots(number(settings, "slots") as usize, 50.0, 10.0).into()
}

fn places(tune: &Tune) -> Vec<Place> {
    let mut standings = tune.ranking().standings;
    standings.sort_by_key(|standing| standing.index);
    standings.iter().map(|standing| standing.status).collect()
}

fn purposes(tune: &Tune, candidate: usize) -> Vec<Purpose> {
    tune.candidates[candidate].sweeps.iter().map(|sweep| sweep.purpose).collect()
}

#[test]
fn a_clear_winner_is_measured_again_and_the_others_only_once() {
    let tune = tune::play(&tune::tuning("slots = [8, 16, 4]", QUICK, CLASS), with_slots);
    assert_eq!(places(&tune), [Place::Worse, Place::Best, Place::Worse]);
    assert_eq!([0, 1, 2].map(|each| purposes(&tune, each).len()), [1, 2, 1]);
    assert_eq!(purposes(&tune, 1), [Purpose::Screen, Purpose::Confirm]);
    assert!(tune.candidates[2].sweeps[0].time * 2 < tune.candidates[1].sweeps[1].time);
    assert_eq!(tune.conclusion(), Conclusion::Done);
}

#[test]
fn the_best_server_is_found_in_each_api_that_generates_no_tokens() {
    for api in ["embeddings", "rerank", "transcriptions", "speech"] {
        let tuning =
            tune::tuning("slots = [4, 16]", &format!("{QUICK}; target.api = '{api}'"), "slo = 'e2el.p95=1s'");
        assert_eq!(places(&tune::play(&tuning, with_slots)), [Place::Worse, Place::Best], "{api}");
    }
}

#[test]
fn equal_servers_are_tied() {
    for seed in 0..3 {
        let tuning = tune::tuning("slots = 8; copy = [1, 2, 3]", &format!("{QUICK}; seed = {seed}"), CLASS);
        let tune = tune::play(&tuning, |settings, tune| {
            let mut server = with_slots(settings, tune);
            server.model.quirks.jitter = 0.2;
            server
        });
        assert_eq!(tune.ranking().with(Place::Tied).count(), 2, "seed {seed}");
        assert!(tune.candidates.iter().all(|candidate| candidate.sweeps.len() > 1));
    }
}

#[test]
fn a_leader_that_was_fast_only_at_first_does_not_win() {
    let tune = tune::play(&tune::tuning("slots = [7, 8]", QUICK, CLASS), |settings, tune| {
        let speed = if tune.sweeps().next().is_none() { 0.6 } else { 1.0 };
        slots(number(settings, "slots") as usize, 50.0 * speed, 10.0 * speed).into()
    });
    assert!(tune.candidates[0].has_had(Purpose::Confirm));
    assert_ne!(places(&tune)[1], Place::Worse);
}

#[test]
fn the_gpus_decide_unless_there_are_prices() {
    let best = |flags: &str| {
        let tuning = tune::tuning(
            "",
            &format!(
                "{QUICK}; tune.candidates = [{{ slots = 6, gpus = 1, price = 9 }}, {{ slots = 8, gpus = 2, price = 3 }}]; {flags}"
            ),
            CLASS,
        );
        tune::play(&tuning, with_slots).ranking().best().unwrap().index
    };
    assert_eq!(best("tune.flags.gpus = '{gpus}'"), 0);
    assert_eq!(best("tune.flags = { gpus = '{gpus}', cost-per-hour = '{price}' }"), 1);
}

#[test]
fn without_objectives_the_highest_capacity_wins() {
    let ranking =
        tune::play(&tune::tuning("slots = [4, 8]", QUICK, "output_tokens = 16"), with_slots).ranking();
    let best = ranking.best().unwrap();
    assert_eq!((best.index, ranking.has_slo), (1, false));
    assert_near(best.load.unwrap().value, 40.0, 0.05);
}

#[test]
fn a_sweep_by_concurrency_ranks_by_users() {
    let keys = format!("{QUICK}; load.by = 'concurrency'");
    let ranking = tune::play(&tune::tuning("slots = [8, 4]", &keys, CLASS), with_slots).ranking();
    assert_eq!((ranking.by, ranking.best().unwrap().index), (By::Concurrency, 0));
}

#[test]
fn no_candidate_is_best_if_none_meets_the_objectives() {
    let tune = tune::play(
        &tune::tuning("slots = [2, 4]", QUICK, "output_tokens = 16; slo = 'ttft=20ms'"),
        with_slots,
    );
    assert_eq!(places(&tune), [Place::Worse; 2]);
    assert_eq!(tune.conclusion(), Conclusion::MissedObjectives);
}

#[test]
fn a_sweep_below_the_floor_ends_early_and_one_above_it_does_not() {
    let ended_by = |floor: f64| {
        let server = Server { cutoff: Some(Cutoff { floor, width: 0.0 }), ..slots(8, 50.0, 10.0).into() };
        rig::sweep(server, QUICK, CLASS).report.ended_by
    };
    assert_eq!([60.0, 20.0].map(ended_by), [Some(Cause::Decided), Some(Cause::Done)]);
}

#[test]
fn a_pause_does_not_drop_a_candidate() {
    let undisturbed = rig::sweep(slots(8, 50.0, 10.0), QUICK, CLASS);
    let first_step = undisturbed.summary.steps.iter().find(|step| step.kind.is_judged()).unwrap().began;
    let server = Server {
        cutoff: Some(Cutoff { floor: 20.0, width: 0.0 }),
        pauses: Some(Periods::once(first_step + Duration::from_secs(1), Duration::from_secs(3))),
        ..slots(8, 50.0, 10.0).into()
    };
    assert_eq!(rig::sweep(server, QUICK, CLASS).report.ended_by, Some(Cause::Done));
}

fn failure(was_hurried: bool) -> Option<Failure> {
    Some(Failure {
        stage: Stage::Sweeping,
        cause: "it said PROMPT".into(),
        log: vec!["PROMPT".into()],
        log_file: None,
        run: None,
        was_hurried,
    })
}

#[test]
fn a_leader_that_fails_later_is_out_and_the_next_is_confirmed() {
    let mut tune = tune::play(&tune::tuning("slots = [4, 8]", QUICK, CLASS), with_slots);
    tune.candidates[1].failure = failure(false);
    assert_eq!(places(&tune), [Place::Best, Place::Failed]);
    let next = race::next(&tune).unwrap();
    assert_eq!((next.candidate, next.purpose), (0, Purpose::Confirm));
}

#[test]
fn a_candidate_whose_first_sweep_had_no_verdict_gets_a_second() {
    let mut tune = tune::play(&tune::tuning("slots = [4, 8]", QUICK, CLASS), with_slots);
    let result = &mut tune.candidates[0].sweeps[0].result;
    (result.load, result.lowest_miss) = (None, None);
    let next = race::next(&tune).unwrap();
    assert_eq!((next.candidate, next.purpose), (0, Purpose::Refine));
}

#[test]
fn a_resumed_tune_tries_again_only_a_server_that_the_time_limit_cut_short() {
    let mut tune =
        Tune::new(&tune::tuning("slots = [4, 8, 16]", QUICK, CLASS), Duration::ZERO, Vec::new()).unwrap();
    (tune.candidates[0].failure, tune.candidates[1].failure) = (failure(false), failure(true));
    assert_eq!(race::next(&tune.clone().resumed().unwrap()).unwrap().candidate, 1);
    assert_eq!(Tune { ending: Some(Ending::Done), ..tune }.resumed(), None);
}

#[test]
fn a_shared_tune_has_no_words_of_a_server_that_saw_the_users_prompts() {
    let tuning = tune::tuning("slots = 4", QUICK, "data = 'prompts.jsonl'");
    let mut tune = Tune::new(&tuning, Duration::ZERO, Vec::new()).unwrap();
    tune.candidates[0].failure = failure(false);
    assert!(!format!("{:?}", tune.shareable()).contains("PROMPT"));
}

#[test]
fn the_time_limit_is_shared_and_leaves_room_to_start_and_stop_each_server() {
    let seconds = Duration::from_secs;
    let mut limits =
        PlanFile::from_toml("limits = { max_time = '10m', max_requests = 1000 }").unwrap().limits;
    let mut allowance = Allowance::new(&limits);
    (allowance.start_time, allowance.stop_time) = (seconds(50), seconds(10));
    allowance.limit(&mut limits, seconds(50), 0.25);
    let Limits { max_time, max_requests, .. } = limits;
    assert_eq!((max_time.unwrap().0, max_requests.unwrap().get()), (seconds(90), 250));
    assert_eq!([500, 540].map(|now| allowance.is_spent(seconds(now))), [false, true]);
}

fn result(value: f64, margin: f64) -> SweepResult {
    let load = Some(Estimate { value, low: value / margin, high: Some(value * margin) });
    let points =
        vec![OperatingPoint { output_tps: value * 10.0, per_user: 1000.0 * margin / value, meets_slo: true }];
    SweepResult { by: By::Rate, has_slo: true, load, lowest_miss: None, points }
}

fn ranking<'a>(servers: impl IntoIterator<Item = (&'a str, Vec<&'a SweepResult>)>) -> Ranking {
    let entrant = |(name, results): (&str, _)| Entrant {
        name: name.into(),
        settings: name.parse().unwrap(),
        cost: Cost::default(),
        results,
    };
    Ranking::new(servers.into_iter().map(entrant).collect())
}

#[test]
fn sweeps_that_disagree_widen_the_interval_to_cover_both() {
    let load = ranking([("a=1", vec![&result(10.0, 1.03), &result(13.0, 1.03)])]).standings[0].load.unwrap();
    assert!(load.low < 10.0 && load.high.unwrap() > 13.0, "{load:?}");
}

#[test]
fn the_effect_of_a_setting_compares_candidates_that_differ_only_in_it() {
    let results = [10.0, 20.0, 5.0, 40.0].map(|value| result(value, 1.03));
    let ranking = ranking(
        ["a=1,b=1", "a=1,b=2", "a=2,b=1", "a=2,b=2"].into_iter().zip(results.iter().map(|each| vec![each])),
    );
    let effects = ranking.effects();
    assert_near(effects[1].factor.unwrap(), 1.0, 1e-9);
    assert_near(effects[3].factor.unwrap(), 4.0, 1e-9);
    assert_near(effects[0].best_share.unwrap(), 0.5, 1e-9);
    let answer = words::ranking::recommendation(&ranking, true).unwrap().to_string();
    assert_eq!(answer, "Use a=2,b=2: 40 req/s within the SLO, 100% more than the next.");
}

#[test]
fn a_vague_load_is_not_compared_with_the_best() {
    let (best, vague) = (result(20.0, 1.03), result(4.0, 3.0));
    let ranking = ranking([("a=1", vec![&best]), ("a=2", vec![&vague])]);
    assert_eq!(ranking.share_of_best(&ranking.standings[1]), None);
}

#[test]
fn a_candidate_that_was_dropped_before_a_pass_is_not_said_to_miss_at_every_load() {
    let (best, dropped) =
        (result(20.0, 1.03), SweepResult { load: None, lowest_miss: Some(9.0), ..result(1.0, 1.0) });
    let answer =
        words::ranking::recommendation(&ranking([("a=1", vec![&best]), ("a=2", vec![&dropped])]), true);
    assert_eq!(answer.unwrap().to_string(), "Use a=1: 20 req/s within the SLO, clearly more than the next.");
}

#[test]
fn a_vague_leader_is_not_recommended_over_a_tied_server() {
    let (vague, exact) = (result(12.0, 3.0), result(6.0, 1.03));
    let ranking = ranking([("a=1", vec![&vague]), ("a=2", vec![&exact])]);
    assert_eq!(words::ranking::recommendation(&ranking, true).unwrap().tone, words::Tone::Plain);
    assert!(ranking.effects().is_empty());
}

#[test]
fn a_short_time_limit_goes_to_the_leader_and_not_to_hurried_refinements() {
    let mut tune = tune::play(&tune::tuning("slots = 8; copy = [1, 2]", QUICK, CLASS), with_slots);
    tune.candidates.iter_mut().for_each(|candidate| candidate.sweeps.truncate(1));
    let purpose = |screens: f64| {
        race::next_within(&tune, Some(tune.candidates[0].sweeps[0].time.mul_f64(screens))).unwrap().purpose
    };
    assert_eq!([1.5, 5.0].map(purpose), [Purpose::Confirm, Purpose::Refine]);
}

#[test]
fn a_confirmed_leader_that_is_too_vague_to_choose_gets_a_closer_look() {
    let mut tune = tune::play(&tune::tuning("slots = [4, 8]", QUICK, CLASS), with_slots);
    tune.candidates[1].sweeps.iter_mut().for_each(|sweep| sweep.result = result(30.0, 5.0));
    let next = race::next(&tune).unwrap();
    assert_eq!((next.candidate, next.purpose), (1, Purpose::Refine));
}

#[test]
fn prices_in_two_currencies_are_not_compared() {
    let measured = result(10.0, 1.03);
    let entrant = |price: &str| Entrant {
        name: price.into(),
        settings: Settings::default(),
        cost: Cost { cost_per_hour: price.parse().ok(), ..Cost::default() },
        results: vec![&measured],
    };
    assert_eq!(Ranking::new(["$2", "€2"].map(entrant).into()).basis, CostBasis::None);
}

proptest! {
    #[test]
    fn no_measured_load_beats_the_frontier(servers in prop::collection::vec((1.0..100.0, 1.0..3.0), 1..8)) {
        let results: Vec<SweepResult> = servers.iter().map(|&(value, margin)| result(value, margin)).collect();
        let frontier = ranking(results.iter().map(|each| ("a=1", vec![each]))).frontier();
        for point in results.iter().flat_map(|each| &each.points) {
            prop_assert!(frontier.iter().any(|each| each.per_user >= point.per_user && each.throughput >= point.output_tps));
        }
        prop_assert!(frontier.is_sorted_by(|a, b| a.per_user > b.per_user && a.throughput < b.throughput));
    }
}
