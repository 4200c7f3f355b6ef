//! The words for a comparison's warnings, for what keeps it from being judged, and for each of its runs.

use loadline_shared::base::format::{count, percent};
use loadline_shared::base::text::Invalid;
use loadline_shared::log::warning::WarningText;
use loadline_shared::plan::ChosenSlo;
use loadline_shared::plan::slo::Slo;
use loadline_shared::report::compare::{
    Caption, Comparison, ComparisonWarning, Exclusion, Fault, Obstacle, Profile, Subject,
};
use loadline_shared::report::snapshot::Snapshot;

use super::{figure_name, row_name, value};
use crate::words;

/// The codes of a run's warnings that bear on whether its figures are the server's. A comparison repeats them.
const REPEATED_WARNINGS: [&str; 8] = [
    "damaged",
    "cut_short",
    "generator_lag",
    "busy_reader",
    "cache_hits",
    "limit_reached",
    "no_requests",
    "capacity_lower_bound",
];
/// A warning names at most this many of the runs that a history leaves out.
const MAX_NAMED: usize = 5;

/// Prepares a run for a comparison, with its caption. `slo`, if given, replaces the run's objectives.
pub fn profile(name: String, run: &Snapshot, slo: Option<&ChosenSlo>) -> Profile {
    let report = run.report_under(slo);
    let mut warnings = words::warnings(&report);
    warnings.retain(|warning| REPEATED_WARNINGS.contains(&warning.code.as_str()));
    let caption = Caption {
        name,
        title: words::title(&run.summary.setup),
        workload: words::workload(&run.plan),
        slo: words::slos(&report, Slo::brief).collect(),
        warnings,
    };
    Profile::new(caption, run, &report)
}

/// Words all the warnings of a comparison, in order.
pub fn warnings(comparison: &Comparison) -> Vec<WarningText> {
    comparison.warnings.iter().map(|warning| text(warning, comparison)).collect()
}

fn text(warning: &ComparisonWarning, comparison: &Comparison) -> WarningText {
    match *warning {
        ComparisonWarning::Unsettled { row, others, lacks_interval } => {
            let others =
                (others > 0).then(|| format!(", and so may {}", count(others as u64, "other figure")));
            let observation = format!(
                "{} may be over {} worse{}; these runs are too short to tell.",
                row_name(&comparison.figures[row]),
                percent(comparison.threshold),
                others.unwrap_or_default(),
            );
            let remedy = match lacks_interval {
                true => {
                    "Without an interval, a change of any size counts as noise. Longer steps would give one."
                }
                false => "Longer steps narrow the intervals, and would settle it.",
            };
            WarningText::new("unsettled_change", &observation, remedy)
        }
        ComparisonWarning::OtherSlo => WarningText::new(
            "other_slo",
            "The runs had different objectives.",
            "All are judged under the same ones here: those of --slo, or else the first that a run has.",
        ),
        ComparisonWarning::OddRun { run, row } => {
            let row = &comparison.figures[row];
            let observation = format!(
                "{} is the odd one in the history: its {} is {} {}, and the others’ is {}.",
                comparison.base[run].name,
                row_name(row),
                value(row, row.history[run]),
                row.unit,
                value(row, row.base),
            );
            WarningText::new(
                "odd_run",
                &observation,
                "A figure so far from the others is left out of the base.",
            )
        }
        ComparisonWarning::OfRun { ref name, ref warning } => {
            WarningText { code: warning.code.clone(), message: format!("{name}: {}", warning.message) }
        }
        ComparisonWarning::LeftOut(ref runs) => left_out(runs),
    }
}

fn left_out(runs: &[(String, Exclusion)]) -> WarningText {
    let reason = |(name, exclusion): &(String, Exclusion)| match exclusion {
        Exclusion::Unreadable => format!("{name} cannot be read"),
        Exclusion::Fault(cause) => format!("{name} {}", fault(*cause)),
        Exclusion::OtherWorkload(key) => format!("{name} has another workload ({key})"),
    };
    let reasons: Vec<String> = runs.iter().take(MAX_NAMED).map(reason).collect();
    let more = if runs.len() > MAX_NAMED { "; and more" } else { "" };
    WarningText::new(
        "left_out",
        &format!("The history leaves out {}: {}{more}.", count(runs.len() as u64, "run"), reasons.join("; ")),
        "Only those count that can be read, are complete and have the same workload.",
    )
}

/// Says why a comparison cannot be judged, and what to do, if that is so.
pub fn obstacle(comparison: &Comparison) -> Option<Invalid> {
    let lacks = |run: &str, figure: &str| {
        let remedy = "Choose with --gate a figure that all have. Capacity needs sweeps, cost a price and an SLO, and engines are matched by name";
        Invalid::new(format!("{run} has no {figure}"), remedy)
    };
    Some(match comparison.obstacle.as_ref()? {
        Obstacle::Fault { run, fault: cause } => {
            Invalid::new(format!("{run} {}", fault(*cause)), "Its own report says why; run it again")
        }
        Obstacle::NoSuchFigure(gate) => lacks("the base", &figure_name(*gate)),
        Obstacle::NoSloLoad => Invalid::new(
            "no step of the sweeps has a verdict, so they have no SLO load",
            "Their own reports say why; or choose another figure with --gate",
        ),
        Obstacle::Missing { run, row } => {
            let (run, row) = (run.as_deref().unwrap_or("the base"), &comparison.figures[*row]);
            if row.figure.subject == Subject::Errors && row.at.is_empty() {
                let cause = format!("{run} has no step light enough to judge its errors by");
                Invalid::new(cause, "Sweep it again with more --steps, or more time")
            } else {
                lacks(run, &row_name(row))
            }
        }
        Obstacle::NoInterval { run, row, .. } => Invalid::new(
            format!("{} has no interval, in the base or in {run}", row_name(&comparison.figures[*row])),
            "Both need ten successes at each load, two repeats of a batch, a sweep that saturates, or an import with its requests",
        ),
        Obstacle::NothingToJudge { run } => lacks(run, "figure to judge"),
    })
}

/// What was wrong with a run, as words that follow its name.
fn fault(fault: Fault) -> &'static str {
    match fault {
        Fault::Failed => "failed",
        Fault::Interrupted => "was interrupted",
        Fault::EngineNotMeasured => "has an engine that could not be measured",
        Fault::ClientFailures => "had failures that were the generator’s own",
        Fault::GeneratorBehind => "has a step in which the generator was paused or fell behind",
        Fault::CutShort => "was cut short by a limit",
    }
}
