//! Prints the table in `docs/methods/tuning.md`: `cargo run --release --example tune_accuracy`. The program fails if the
//! tunes fall short of the targets below. An argument sets the number of seeds.

use std::process::ExitCode;

use loadline_shared::base::stats::average;
use loadline_shared::plan::SHOWN_PORT;
use loadline_shared::report::ranking::Place;
use loadline_shared::tune::Tune;
use loadline_sim::rig::accuracy::quantile;
use loadline_sim::rig::{play_without_records, truth, tune};
use rayon::prelude::*;

const FIRST_SEED: u64 = 5000;
const SEEDS: u64 = 100;
/// The time of whole sweeps hardly depends on the seed, so it is the mean of only this many seeds.
const BASELINE_SEEDS: u64 = 2;
/// In at least `MIN_GOOD` of the tunes, the choice scores within `TOLERANCE` of the true best.
const TOLERANCE: f64 = 0.03;
const MIN_GOOD: f64 = 0.95;
/// A tune takes at most this share of the time of a default sweep of each candidate.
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
    let longest = quantile(tunes.iter().map(time_share), 1.0);
    let within = |share: f64| truths.iter().filter(|&&score| score >= best * (1.0 - share)).count();
    let percent = |share: f64| format!("{:.1}%", share * 100.0);
    let median = |of: &dyn Fn(&Tune) -> f64| quantile(tunes.iter().map(of), 0.5);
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
        "| The time, as a share of 24 default sweeps: median and longest | {} and {} |",
        percent(median(&time_share)),
        percent(longest)
    );
    println!("| Servers started, median | {} |", median(&|tune| tune.sweeps().count() as f64));
    if std::env::var("DBG").is_ok() {
        for t in &tunes[..2] {
            for (c, truth) in t.candidates.iter().zip(&truths) {
                println!(
                    "{} {truth:.2} {:?}",
                    c.settings,
                    c.sweeps
                        .iter()
                        .map(|s| format!(
                            "{} {:.0}s {:.2?}",
                            s.purpose,
                            s.time.as_secs_f64(),
                            s.result.load.map(|l| {
                                let l = l.scaled(1.0 / tune::number(&c.settings, "tp"));
                                (l.low, l.value, l.high.unwrap_or(0.0))
                            })
                        ))
                        .collect::<Vec<_>>()
                );
            }
        }
        println!("{baseline}");
    }
    if good as f64 >= count as f64 * MIN_GOOD && longest <= MAX_TIME_SHARE {
        return ExitCode::SUCCESS;
    }
    eprintln!("The tunes fall short of their targets.");
    ExitCode::FAILURE
}
