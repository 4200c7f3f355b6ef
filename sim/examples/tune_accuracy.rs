//! Prints the table in `docs/methods/tuning.md`: `cargo run --release --example tune_accuracy`. The program fails if the
//! tunes fall short of the targets below. An argument sets the number of seeds.

use std::process::ExitCode;

use loadline_shared::base::stats::average;
use loadline_shared::plan::SHOWN_PORT;
use loadline_shared::report::ranking::Place;
use loadline_shared::tune::Tune;
use loadline_sim::rig::accuracy::quantile;
use loadline_sim::rig::{play_without_records, slots, truth, tune};
use rayon::prelude::*;

const FIRST_SEED: u64 = 5000;
const SEEDS: u64 = 100;
/// The time of whole sweeps hardly depends on the seed, so it is the mean of only this many seeds.
const BASELINE_SEEDS: u64 = 2;
/// In at least `MIN_GOOD` of the tunes, the choice scores within `TOLERANCE` of the true best, and equal servers are tied.
const TOLERANCE: f64 = 0.03;
const MIN_GOOD: f64 = 0.95;
/// On average, a tune takes at most this share of the time of a default sweep of each candidate.
const MAX_TIME_SHARE: f64 = 0.5;

/// The true SLO load for each GPU, of each candidate.
fn true_scores() -> Vec<f64> {
    let score = |settings| {
        let case = tune::grid_case(settings);
        truth::slo_load(&case, &case.slo) / tune::number(settings, "tp")
    };
    tune::grid(0).candidates.par_iter().map(score).collect()
}

/// The seconds that a default sweep of every candidate takes.
fn whole_sweeps(seed: u64) -> f64 {
    let grid = tune::grid(seed);
    let seconds = |(index, settings)| {
        let plan = grid.plan(index, SHOWN_PORT).unwrap();
        play_without_records(&plan, tune::grid_case(settings).server).time.as_secs_f64()
    };
    grid.candidates.par_iter().enumerate().map(seconds).sum()
}

/// Tunes two copies of a server with 8 slots, whose times vary by 20%.
fn play_equal_servers(seed: u64) -> Tune {
    let mut server = slots(8, 50.0, 10.0);
    server.quirks.jitter = 0.2;
    let class = "output_tokens = 16; slo = 'ttft.p95=150ms'";
    tune::play(&tune::tuning("copy = [1, 2]", &format!("seed = {seed}"), class), |_, _| server.into())
}

fn main() -> ExitCode {
    let count = std::env::args().nth(1).map_or(SEEDS, |count| count.parse().expect("a number of seeds"));
    let truths = true_scores();
    let best = truths.iter().copied().fold(0.0, f64::max);
    let baseline = average((0..BASELINE_SEEDS).map(|nth| whole_sweeps(FIRST_SEED + nth))).unwrap();
    let play = |seed: u64| tune::play(&tune::grid(seed), |settings, _| tune::grid_case(settings).server);
    let tunes: Vec<Tune> = (FIRST_SEED..FIRST_SEED + count).into_par_iter().map(play).collect();

    let loss = |tune: &Tune| tune.ranking().best().map_or(1.0, |chosen| 1.0 - truths[chosen.index] / best);
    let time_share =
        |tune: &Tune| tune.sweeps().map(|sweep| sweep.time.as_secs_f64()).sum::<f64>() / baseline;
    let drops_the_best =
        |tune: &&Tune| tune.ranking().with(Place::Worse).any(|each| truths[each.index] == best);
    let good = tunes.iter().filter(|tune| loss(tune) <= TOLERANCE).count();
    let mean_time = average(tunes.iter().map(time_share)).unwrap();
    let longest = quantile(tunes.iter().map(time_share), 1.0);
    let within = |share: f64| truths.iter().filter(|&&score| score >= best * (1.0 - share)).count();
    let percent = |share: f64| format!("{:.1}%", share * 100.0);
    println!("| Figure | Result |\n|---|--:|");
    println!(
        "| Candidates truly within 3%, 10% and 20% of the best | {}, {} and {} |",
        within(0.03),
        within(0.1),
        within(0.2)
    );
    println!("| Tunes whose choice is within 3% of the true best | {good} of {count} |");
    println!(
        "| The largest loss against the true best | {} |",
        percent(quantile(tunes.iter().map(loss), 1.0))
    );
    println!(
        "| Tunes that call the true best worse | {} of {count} |",
        tunes.iter().filter(drops_the_best).count()
    );
    println!(
        "| The time, as a share of 24 default sweeps: mean and longest | {} and {} |",
        percent(mean_time),
        percent(longest)
    );
    println!(
        "| Servers started, median | {} |",
        quantile(tunes.iter().map(|tune| tune.sweeps().count() as f64), 0.5)
    );
    let equal: Vec<Tune> = (FIRST_SEED..FIRST_SEED + count).into_par_iter().map(play_equal_servers).collect();
    let tied = equal.iter().filter(|tune| tune.ranking().with(Place::Tied).count() == 1).count();
    println!("| Tunes of two equal servers that call them tied | {tied} of {count} |");
    if good.min(tied) as f64 >= count as f64 * MIN_GOOD && mean_time <= MAX_TIME_SHARE {
        return ExitCode::SUCCESS;
    }
    eprintln!("The tunes fall short of their targets.");
    ExitCode::FAILURE
}
