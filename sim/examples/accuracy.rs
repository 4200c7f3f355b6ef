//! Prints the tables of `docs/methods/accuracy-table.md`: `cargo run --release --example accuracy`. The program
//! fails if the intervals of `--method steps` or its verdicts fall short of what that page promises.

use std::ops::Range;
use std::process::ExitCode;

use loadline_shared::base::format::{clock, number};
use loadline_shared::plan::Peak;
use loadline_shared::plan::slo::Slo;
use loadline_sim::rig::accuracy::{self, Answers, Sweeps, quantile};
use loadline_sim::rig::cases::{self, Case};
use loadline_view::words::subject;

const SEEDS: Range<u64> = 0..100;
/// On every server, at least this many of the 100 intervals must contain the truth.
const MIN_COVERED_EACH: usize = 85;
/// Averaged over the servers, at least this many of the 100 intervals must contain the truth.
const MIN_COVERED_MEAN: usize = 93;
/// On every server, at most this many of the 100 steps at the true SLO load may be confident passes.
const MAX_CONFIDENT_PASSES: usize = 10;

struct Row {
    case: Case,
    hold: Sweeps,
    ramp: Answers,
    fixed: Answers,
}

fn with_time(answers: &Answers) -> String {
    format!("{} | {}", answers.quality(), clock(quantile(answers.seconds.iter().copied(), 0.5)))
}

/// The first objective of `slo`, in words.
fn named(slo: &Slo) -> String {
    let objective = slo.objectives()[0];
    let limit = objective.to_string();
    format!("{} ≤ {}", subject(objective), limit.split('=').next_back().unwrap_or_default())
}

fn table(title: &str, heads: &str, rows: &[Row], cells: impl Fn(&Row) -> String) {
    println!("\n## {title}\n\n| Server | {heads} |\n|---|{}", "--:|".repeat(heads.split('|').count()));
    rows.iter().for_each(|row| println!("| {} | {} |", row.case.name, cells(row)));
}

fn main() -> ExitCode {
    let measure = |case: Case| {
        eprintln!("{}", case.name);
        let [ramp, fixed] = [Peak::Ramp, Peak::Fixed].map(|peak| accuracy::capacity(&case, peak, SEEDS));
        Row { hold: accuracy::sweeps(&case, SEEDS), case, ramp, fixed }
    };
    let rows: Vec<Row> = cases::simple().into_iter().map(measure).collect();
    print!("{}", include_str!("accuracy.md"));

    const QUALITY: &str = "Error | Covers | Width";
    table("Capacity", &format!("Reply, tokens | Truth, req/s | {QUALITY} | Time"), &rows, |row| {
        let capacity = &row.hold.capacity;
        format!("`{}` | {} | {}", row.case.output, number(capacity.truth), with_time(capacity))
    });
    let heads = format!("Objective | Truth, req/s | {QUALITY} | Time | Confident passes");
    table("SLO load", &heads, &rows, |Row { case, hold, .. }| {
        let (truth, estimate) = (number(hold.slo_load.truth), with_time(&hold.slo_load));
        format!("{} | {truth} | {estimate} | {}", named(&case.slo), hold.confident_passes)
    });
    table(
        "Another SLO, from the same steps",
        &format!("Objective | Truth, req/s | {QUALITY}"),
        &rows,
        |row| {
            let other = &row.hold.other_load;
            format!("{} | {} | {}", named(&row.case.other), number(other.truth), other.quality())
        },
    );
    let heads = "`ramp`: error | Covers | Width | Time | `fixed`: error | Covers | Width | Time";
    table("Capacity by the other methods", heads, &rows, |row| {
        format!("{} | {}", with_time(&row.ramp), with_time(&row.fixed))
    });

    let holds = |pick: fn(&Sweeps) -> &Answers| {
        let covered = || rows.iter().map(|row| pick(&row.hold).covered());
        covered().all(|each| each >= MIN_COVERED_EACH)
            && covered().sum::<usize>() >= MIN_COVERED_MEAN * rows.len()
    };
    let is_cautious = rows.iter().all(|row| row.hold.confident_passes <= MAX_CONFIDENT_PASSES);
    if holds(|hold| &hold.capacity) && holds(|hold| &hold.slo_load) && is_cautious {
        return ExitCode::SUCCESS;
    }
    eprintln!("The sweep falls short of its targets.");
    ExitCode::FAILURE
}
