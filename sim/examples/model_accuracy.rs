//! Prints the tables of `docs/methods/model-accuracy.md`: `cargo run --release --example model_accuracy`. The program
//! fails if the sweep falls short of the targets below.

use std::ops::Range;
use std::process::ExitCode;

use loadline_shared::base::format::number;
use loadline_shared::plan::Method;
use loadline_sim::rig::accuracy::{self, Modelled, Truths, quantile};
use loadline_sim::rig::cases::{self, Case};

const SEEDS: Range<u64> = 3000..3100;
/// On a steady server that the model suits, the p95 of the SLO load's error and the median time are at most these.
const MAX_ERROR: f64 = 0.04;
const MAX_LATENCIES: f64 = 150.0;
/// On every server that the model suits, at least this many of the 100 intervals contain the truth.
const MIN_COVERED: usize = 93;
/// On a server that the model does not suit, at most this many of the 100 answers rest on the model.
const MAX_UNSUITED_BY_MODEL: usize = 5;

fn table(title: &str, heads: &str, rows: impl Iterator<Item = String>) {
    println!("\n## {title}\n\n| Server | {heads} |\n|---|{}", "--:|".repeat(heads.split('|').count()));
    rows.for_each(|row| println!("| {row} |"));
}

fn median_time(found: &Modelled) -> f64 {
    quantile(found.slo_load.seconds.iter().copied(), 0.5) / found.unloaded_s
}

fn main() -> ExitCode {
    let measure = |case: Case, methods: &[Method]| {
        let truths = Truths::of(&case);
        let found: Vec<Modelled> =
            methods.iter().map(|&method| accuracy::modelled(&case, truths, method, SEEDS)).collect();
        eprintln!("{}: {} | {}", case.name, found[0].slo_load.quality(), found[0].by_model);
        (case, found)
    };
    let suited: Vec<_> = cases::on_gpus().into_iter().map(|case| measure(case, &[Method::Model])).collect();
    let unsuited: Vec<_> = cases::unsuited().into_iter().map(|case| measure(case, Method::ALL)).collect();

    print!("{}", include_str!("model_accuracy.md"));
    let slo_load = |found: &Modelled| {
        let (truth, quality) = (number(found.slo_load.truth), found.slo_load.quality());
        format!("{truth} | {quality} | {:.0} L | {}", median_time(found), found.by_model)
    };
    const SLO_LOAD: &str = "Truth, req/s | Error | Covers | Width | Time | By model";
    let rows = suited
        .iter()
        .map(|(case, found)| format!("{} | `{}` | {}", case.name, case.slo.brief(), slo_load(&found[0])));
    table("SLO load", &format!("Objectives | {SLO_LOAD}"), rows);
    let rows = suited.iter().map(|(case, found)| {
        let other = &found[0].other_load;
        format!("{} | `{}` | {} | {}", case.name, case.other.brief(), number(other.truth), other.quality())
    });
    table("Other objectives, from the same run", "Objectives | Truth, req/s | Error | Covers | Width", rows);
    let rows = suited.iter().map(|(case, found)| {
        format!("{} | {} | {}", case.name, number(found[0].capacity.truth), found[0].capacity.quality())
    });
    table("Capacity", "Truth, req/s | Error | Covers | Width", rows);
    let rows = unsuited.iter().flat_map(|(case, found)| {
        Method::ALL
            .iter()
            .zip(found)
            .map(|(method, found)| format!("{} | `{method}` | {}", case.name, slo_load(found)))
    });
    table("Servers that the model does not suit", &format!("`--method` | {SLO_LOAD}"), rows);

    let meets_targets = |(case, found): &(Case, Vec<Modelled>)| {
        let is_exact = found[0].slo_load.error() <= MAX_ERROR && median_time(&found[0]) <= MAX_LATENCIES;
        found[0].slo_load.covered() >= MIN_COVERED && (is_exact || !case.server.model.quirks.is_steady())
    };
    if suited.iter().all(meets_targets)
        && unsuited.iter().all(|(_, found)| found[0].by_model <= MAX_UNSUITED_BY_MODEL)
    {
        return ExitCode::SUCCESS;
    }
    eprintln!("The sweep falls short of its targets.");
    ExitCode::FAILURE
}
