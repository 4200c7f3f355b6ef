//! What the headline of a comparison claims, and which runs count as the same work.

use loadline_shared::log::record::ErrorKind;
use loadline_shared::report::compare::{Change, Comparison, Finding, Outcome, Profile, Rules};
use loadline_shared::report::snapshot::Snapshot;
use loadline_sim::rig::{Server, ms, plan, play, play_without_records, slots};
use loadline_view::chart::{self, Shape};
use loadline_view::words;

use super::{USERS, gated, profile, row, steady};

fn ungated(base: Profile, run: Profile) -> Comparison {
    Comparison::new(&[base], &[run], &Rules::default()).unwrap()
}

fn headline(comparison: &Comparison) -> String {
    words::compare::headline(comparison).to_string()
}

/// A sweep of a server whose replies are one token, under an objective of 150 ms.
fn sweep(slot_count: usize, ttft: f64, price: f64) -> Profile {
    let keys = format!("load.kind = 'sweep'; cost.cost_per_hour = {price}");
    profile(slots(slot_count, ttft, 0.0), &keys, "output_tokens = 1; slo = 'ttft.p90=150ms'")
}

fn named(name: &str, mut profile: Profile) -> Profile {
    profile.member.name = name.into();
    profile
}

#[test]
fn more_capacity_is_not_better_where_no_load_meets_the_slo() {
    let comparison = ungated(sweep(8, 100.0, 1.0), sweep(28, 200.0, 1.0));
    assert!(row(&comparison, "capacity").has(Change::Better));
    assert_eq!(comparison.outcome, Outcome::Regression);
    assert!(headline(&comparison).starts_with("Regression: no load meets"), "{}", headline(&comparison));
}

#[test]
fn two_servers_that_never_meet_the_slo_have_no_winner() {
    assert_eq!(ungated(sweep(16, 200.0, 1.0), sweep(28, 200.0, 1.0)).outcome, Outcome::NeitherMeetsSlo);
}

#[test]
fn any_slo_load_is_better_than_none() {
    assert_eq!(ungated(sweep(28, 200.0, 1.0), sweep(8, 100.0, 1.0)).outcome, Outcome::Better);
}

#[test]
fn a_higher_slo_load_at_a_higher_cost_is_a_trade() {
    let outcome = |price: f64| ungated(sweep(8, 100.0, 1.0), sweep(16, 100.0, price)).outcome;
    assert_eq!([1.0, 4.0].map(outcome), [Outcome::Better, Outcome::Trade]);
}

#[test]
fn two_sweeps_of_one_server_are_tied() {
    assert_eq!(ungated(sweep(16, 100.0, 1.0), sweep(16, 100.0, 1.0)).outcome, Outcome::Tied);
}

/// Twenty requests, whose TPOT is `scale` times 10 ms and varies widely from one block to the next.
fn noisy(scale: f64) -> Profile {
    let plan = plan("load.concurrency = 1; load.requests = 20", "output_tokens = 4");
    let run = play(&plan, slots(1, 50.0, 10.0)).edited(&plan, |record| {
        record.tpot = Some(ms(10.0 * scale * [0.4, 2.0, 1.0, 0.6, 2.5][(record.id as usize / 4) % 5]));
    });
    words::compare::profile("run".into(), &Snapshot::new(plan, run.summary), None)
}

#[test]
fn a_large_change_within_the_noise_is_too_short_to_tell_either_way() {
    for (scale, said) in [(1.63, "63.0% higher"), (0.37, "63.0% lower")] {
        let comparison = ungated(noisy(1.0), noisy(scale));
        assert_eq!(comparison.outcome, Outcome::TooShort);
        assert!(headline(&comparison).contains(said), "{}", headline(&comparison));
    }
}

#[test]
fn equal_figures_with_wide_intervals_are_not_tied() {
    assert_eq!(ungated(noisy(1.0), noisy(1.0)).outcome, Outcome::TooShort);
}

#[test]
fn a_gate_that_passes_over_an_unsettled_change_says_so() {
    let comparison = gated(&[noisy(1.0)], noisy(1.63), &[]);
    assert_eq!((comparison.finding, comparison.outcome), (Finding::NoRegression, Outcome::TooShort));
}

#[test]
fn a_faster_run_that_misses_the_slo_which_the_base_meets_is_worse() {
    let run = |ttft, itl| profile(slots(16, ttft, itl), USERS, "output_tokens = 16; slo = 'ttft=51ms'");
    assert_eq!(ungated(run(50.0, 10.0), run(52.0, 5.0)).outcome, Outcome::Worse);
}

#[test]
fn a_step_with_no_verdict_is_not_called_better() {
    let run = |itl| profile(slots(16, 50.0, itl), USERS, "output_tokens = 1; slo = 'tpot=40ms'");
    assert_eq!(ungated(run(10.0), run(5.0)).outcome, Outcome::NoVerdict);
}

#[test]
fn no_figure_of_a_run_whose_server_died_is_better_or_as_good() {
    let loads = "load.concurrency = [2, 4]; load.duration = '20s'";
    let dies = Server { breaks: Some((ms(30_000.0), ErrorKind::Connect)), ..slots(16, 25.0, 5.0).into() };
    let comparison = ungated(profile(slots(16, 50.0, 10.0), loads, ""), profile(dies, loads, ""));
    let changes: Vec<Change> =
        comparison.figures.iter().filter_map(|row| Some(row.runs[0]?.change)).collect();
    assert_eq!(comparison.outcome, Outcome::NoVerdict);
    assert!(!changes.is_empty() && changes.iter().all(|&change| change == Change::Unknown));
}

#[test]
fn the_first_chart_is_the_objectives_own_percentile_with_its_limit() {
    let charts = chart::overlays(&ungated(sweep(8, 100.0, 1.0), sweep(16, 100.0, 1.0)));
    assert!(charts[0].subtitle.starts_with("TTFT p90, ms") && !charts[0].spots.is_empty());
    assert!(
        charts[0]
            .shapes
            .iter()
            .any(|shape| matches!(shape, Shape::Text { text, .. } if text == "Limit 150 ms"))
    );
}

#[test]
fn the_outlier_of_a_history_is_named() {
    let history =
        [("a", 10.0), ("b", 20.0), ("c", 10.1), ("d", 9.9)].map(|(name, itl)| named(name, steady(itl)));
    let comparison = gated(&history, steady(10.0), &[]);
    let odd: Vec<_> = words::compare::warnings(&comparison)
        .into_iter()
        .filter(|warning| warning.code == "odd_run")
        .collect();
    assert_eq!(row(&comparison, "tpot.p50").outliers, [1]);
    assert!(odd.len() == 1 && odd[0].message.starts_with("b "), "{odd:?}");
}

#[test]
fn the_run_of_a_history_with_another_workload_is_named() {
    let longer = named("c", profile(slots(16, 50.0, 10.0), USERS, "output_tokens = 17"));
    let comparison = gated(&[steady(10.0), steady(10.0), longer], steady(10.0), &[]);
    assert_eq!(comparison.settings[0].values, ["16, but 17 in c", "16"]);
}

#[test]
fn settings_that_change_no_work_do_not_make_another_workload() {
    let keys =
        format!("{USERS}; load.by = 'rate'; load.steps = 8; load.arrival = 'constant'; target.retries = 0");
    let run =
        profile(slots(16, 50.0, 10.0), &keys, "output_tokens = 16; turns = 1; weight = 3; think = '0s'");
    assert_eq!(gated(&[steady(10.0)], run, &[]).settings, []);
}

/// A run that says it sent `file`. An older folder has no digest.
fn with_dataset(file: &str, digest: Option<&str>) -> Profile {
    let mut plan = plan(USERS, "output_tokens = 16");
    let mut summary = play_without_records(&plan, slots(16, 50.0, 10.0)).summary;
    plan.classes[0].data = Some(file.into());
    summary.setup.workload_info.files = vec![format!("{file}: 9 rows")];
    summary.setup.workload_info.data_digests.extend(digest.map(|digest| ("default".into(), digest.into())));
    words::compare::profile("run".into(), &Snapshot::new(plan, summary), None)
}

#[test]
fn datasets_match_by_content_and_in_older_folders_by_name() {
    let is_same_work = |(file, digest)| {
        ungated(with_dataset(file, digest), with_dataset("a.csv", Some("1"))).finding
            != Finding::DifferentWorkloads
    };
    let bases = [("b.csv", Some("1")), ("a.csv", Some("2")), ("a.csv", None), ("b.csv", None)];
    assert_eq!(bases.map(is_same_work), [true, false, true, false]);
}
