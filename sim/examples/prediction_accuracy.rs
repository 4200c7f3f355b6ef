//! Prints the tables of `docs/methods/prediction-accuracy.md`: `cargo run --release --example prediction_accuracy`. The
//! program fails if the intervals fall short of the target below.

use std::ops::Range;
use std::process::ExitCode;

use loadline_sim::rig::accuracy::{Answers, quantile};
use loadline_sim::rig::{cases, what_if};

const SEEDS: Range<u64> = 4000..4020;
/// For each question and for each server, at least this share of the intervals contain the truth.
const MIN_COVERED: f64 = 0.9;

/// The cells of one figure over several `answers`, and the share of their intervals that contain the truth.
fn cells(answers: &[&Answers]) -> (String, f64) {
    let total = |count: fn(&Answers) -> usize| answers.iter().map(|each| count(each)).sum::<usize>() as f64;
    let covered = total(Answers::covered) / total(|each| each.estimates.len());
    let above_zero = || answers.iter().filter(|each| each.truth > 0.0);
    let error = quantile(above_zero().flat_map(|each| each.errors()).map(f64::abs), 0.95);
    let width = quantile(above_zero().flat_map(|each| each.widths()).filter(|width| !width.is_nan()), 0.5);
    (format!("{:.1}% | {:.1}% | {:.0}%", error * 100.0, covered * 100.0, width * 100.0), covered)
}

/// Prints a table with a row for each name and its answers. Returns the lowest share of intervals that contain the truth.
fn table<'a>(subject: &str, rows: impl Iterator<Item = (&'a str, Vec<&'a [Answers; 2]>)>) -> f64 {
    println!("\n## By {}\n", subject.to_lowercase());
    println!(
        "| {subject} | SLO load: error | Covers | Width | Capacity: error | Covers | Width |\n|---|{}",
        "--:|".repeat(6)
    );
    let row = |(name, answers): (&str, Vec<&[Answers; 2]>)| {
        let [capacity, slo_load] =
            [0, 1].map(|figure| cells(&answers.iter().map(|both| &both[figure]).collect::<Vec<_>>()));
        println!("| {name} | {} | {} |", slo_load.0, capacity.0);
        capacity.1.min(slo_load.1)
    };
    rows.map(row).fold(1.0, f64::min)
}

fn main() -> ExitCode {
    let by_server: Vec<(&str, Vec<[Answers; 2]>)> = cases::on_gpus()
        .iter()
        .inspect(|case| eprintln!("{}", case.name))
        .map(|case| (case.name, what_if::answers(case, SEEDS)))
        .collect();
    print!("{}", include_str!("prediction_accuracy.md"));
    let questions = what_if::CHANGES.iter().enumerate();
    let by_question = questions
        .map(|(nth, change)| (change.name, by_server.iter().map(|(_, answers)| &answers[nth]).collect()));
    let lowest = table("Question", by_question)
        .min(table("Server", by_server.iter().map(|(name, answers)| (*name, answers.iter().collect()))));
    if lowest >= MIN_COVERED {
        return ExitCode::SUCCESS;
    }
    eprintln!("The intervals fall short of their target.");
    ExitCode::FAILURE
}
