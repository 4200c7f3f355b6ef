//! A seeded part of the accuracy table.

use loadline_shared::plan::Peak;
use loadline_sim::rig::accuracy::{self, quantile};
use loadline_sim::rig::{assert_near, cases, truth};

#[test]
fn capacity_is_within_its_interval_on_every_kind_of_server() {
    let mut missed = 0;
    for case in cases::simple() {
        let found = accuracy::capacity(&case, Peak::Hold, 0..4);
        assert!(quantile(found.errors().map(f64::abs), 1.0) < 0.08, "{}: {found:?}", case.name);
        assert!(quantile(found.widths(), 1.0) < 0.25, "{}: {found:?}", case.name);
        missed += 4 - found.covered();
    }
    assert!(missed <= 4, "{missed}");
}

#[test]
fn both_slo_loads_are_within_their_intervals_and_the_limit_is_no_confident_pass() {
    let names = ["1 slot, 10 s a reply", "8 slots, prefill only", "Batch, drift", "Batch, unstreamed"];
    let (mut covered, mut confident_passes) = ([0, 0], 0);
    for name in names {
        let found = accuracy::sweeps(&cases::named(name), 0..10);
        covered = [covered[0] + found.slo_load.covered(), covered[1] + found.other_load.covered()];
        confident_passes += found.confident_passes;
        assert!(quantile(found.slo_load.widths(), 0.5) < 2.0, "{name}");
    }
    assert!(
        covered.iter().all(|&covered| covered >= 37) && confident_passes <= 4,
        "{covered:?}, {confident_passes}"
    );
}

#[test]
fn the_truth_agrees_with_queueing_theory() {
    // Erlang's formula for one server and a fixed service time S: P(wait ≤ t) = (1 − ρ) e^(λ t) for t < S.
    let case = cases::named("1 slot, 10 s a reply");
    let rate = truth::slo_load(&case, &"ttft.p50=7.5s".parse().unwrap());
    assert_near((1.0 - rate * 10.0) * (rate * 5.0).exp(), 0.5, 0.01);
}
