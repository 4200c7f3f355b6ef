//! The words for a comparison's warnings, for what keeps it from being judged, and for each of its runs.

use loadline_shared::base::format::{count, percent};
use loadline_shared::base::text::Invalid;
use loadline_shared::base::units::Currency;
use loadline_shared::log::warning::WarningText;
use loadline_shared::plan::ChosenSlo;
use loadline_shared::plan::slo::Slo;
use loadline_shared::report::Report;
use loadline_shared::report::compare::{
    Absence, Caption, Comparison, ComparisonWarning, Exclusion, Fault, Obstacle, Profile,
};
use loadline_shared::report::snapshot::Snapshot;

use super::{figure_name, missing, row_name, unit, value};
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

/// The warnings of a run that bear on whether its figures are the server's.
pub fn doubts(report: &Report) -> Vec<WarningText> {
    let mut warnings = words::warnings(report);
    warnings.retain(|warning| REPEATED_WARNINGS.contains(&warning.code.as_str()));
    warnings
}

/// Prepares a run for a comparison, with its caption. `slo`, if given, replaces the run's objectives.
pub fn profile(name: String, run: &Snapshot, slo: Option<&ChosenSlo>) -> Profile {
    let report = run.report_under(slo);
    let caption = Caption {
        name,
        title: words::title(&run.summary.setup),
        workload: words::workload(&run.plan),
        slo: words::slos(&report, Slo::brief).collect(),
        warnings: doubts(&report),
    };
    Profile::new(caption, run, &report)
}

/// Words all the warnings of a comparison, in order.
pub fn warnings(comparison: &Comparison) -> Vec<WarningText> {
    let of_ranking = comparison.ranking.iter().flat_map(words::ranking::warnings);
    comparison.warnings.iter().map(|warning| text(warning, comparison)).chain(of_ranking).collect()
}

fn text(warning: &ComparisonWarning, comparison: &Comparison) -> WarningText {
    match *warning {
        ComparisonWarning::Unsettled { row, others, lacks_interval } => {
            let others = (others > 0).then(|| format!(" and {}", count(others as u64, "other figure")));
            let observation = format!(
                "{}{} may be more than {} worse, but these runs are too short to tell.",
                row_name(&comparison.figures[row]),
                others.unwrap_or_default(),
                percent(comparison.threshold),
            );
            let remedy = match lacks_interval {
                true => {
                    "There are too few requests to estimate the noise, so no change can fail the gate. Run longer steps."
                }
                false => "Run longer steps to be sure.",
            };
            WarningText::new("unsettled_change", &observation, remedy)
        }
        ComparisonWarning::OtherSlo => WarningText::new(
            "other_slo",
            "The runs were made with different objectives.",
            "Here all are judged by the same objectives: the ones that you give, or else the base’s.",
        ),
        ComparisonWarning::Currencies(ref currencies) => WarningText::new(
            "other_currency",
            &format!("The costs are not compared, because {}.", in_currencies(currencies)),
            "Give all the prices in one currency.",
        ),
        ComparisonWarning::OddRun { run, row } => {
            let row = &comparison.figures[row];
            let observation = format!(
                "{} is an outlier among the earlier runs: {} is {} {}, against {} in the others.",
                comparison.base[run].name,
                row_name(row),
                value(row, row.history[run]),
                unit(row),
                value(row, row.base),
            );
            WarningText::new("odd_run", &observation, "This figure is left out of the base.")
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
        "A history uses only complete runs that have the same workload.",
    )
}

/// Says why a comparison cannot be judged, and what to do, if that is so.
pub fn obstacle(comparison: &Comparison) -> Option<Invalid> {
    const OTHER_FIGURE: &str = "Use --gate to choose a figure that all the runs have";
    Some(match comparison.obstacle.as_ref()? {
        Obstacle::Fault { run, fault: cause } => Invalid::new(
            format!("{run} {}", fault(*cause)),
            "See that run’s report for the cause, and run it again",
        ),
        Obstacle::NoSuchFigure(gate) if gate.subject.is_quality() => Invalid::new(
            format!("the figure \"{gate}\" is missing for all the runs"),
            format!(
                "{OTHER_FIGURE}. Correct replies need --canaries or --expect-field, and agreement needs temperature 0"
            ),
        ),
        Obstacle::NoSuchFigure(gate) => Invalid::new(
            format!("{} is missing for all the runs", figure_name(*gate)),
            format!("{OTHER_FIGURE}. Capacity needs sweeps, and cost also needs objectives and a price"),
        ),
        Obstacle::Currencies(currencies) => {
            Invalid::new(in_currencies(currencies), "Give all the prices in one currency")
        }
        Obstacle::NoSloLoad => Invalid::new(
            "no step of these sweeps could be judged against the objectives",
            "See their reports for the cause, or use --gate to choose another figure",
        ),
        Obstacle::Missing { run, row } => {
            let row = &comparison.figures[*row];
            let nth = comparison.runs.iter().position(|member| Some(&member.name) == run.as_ref());
            let absence = row.missing[nth.map_or(0, |nth| nth + 1)];
            let why = absence.map(|absence| format!(", because {}", missing::reason(absence)));
            let run = run.as_deref().unwrap_or("the base");
            let remedy = match absence {
                Some(Absence::NoLightStep) => "Sweep it again with more --steps, or with more time",
                _ => OTHER_FIGURE,
            };
            Invalid::new(format!("{} is missing for {run}{}", row_name(row), why.unwrap_or_default()), remedy)
        }
        Obstacle::NoInterval { run, row, .. } => Invalid::new(
            format!(
                "there is too little data in the base or in {run} to estimate the noise of {}",
                row_name(&comparison.figures[*row])
            ),
            "Each run needs 10 successful requests at each load. A batch needs 2 repeats, a sweep must reach the server’s capacity, and an import needs its single requests",
        ),
        Obstacle::NothingToJudge { run } => {
            Invalid::new(format!("{run} has no figure to compare"), "See that run’s report for the cause")
        }
    })
}

fn in_currencies(currencies: &[Currency]) -> String {
    let signs: Vec<String> = currencies.iter().map(Currency::to_string).collect();
    format!("the prices are in different currencies ({})", signs.join(", "))
}

/// What was wrong with a run, as words that follow its name.
fn fault(fault: Fault) -> &'static str {
    match fault {
        Fault::Failed => "failed",
        Fault::Interrupted => "was interrupted",
        Fault::EngineNotMeasured => "has an engine that could not be measured",
        Fault::ClientFailures => "had requests fail on loadline’s own machine",
        Fault::GeneratorBehind => "has a step in which loadline was paused or fell behind its schedule",
        Fault::CutShort => "was stopped early by its limit on time, requests, tokens or cost",
    }
}
