//! Compares runs with a base, and decides whether any is worse. `docs/methods/comparisons.md` has the method.

mod absence;
mod cache_use;
mod costs;
mod estimates;
mod figure;
mod history;
mod lineup;
mod member;
mod noise;
mod obstacle;
mod outcome;
mod profile;
mod quality;
mod rows;
mod settings;
mod warning;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

pub use self::absence::Absence;
pub use self::cache_use::CacheUse;
pub use self::costs::Costs;
pub use self::figure::{Figure, Statistic, Subject};
pub use self::lineup::Lineup;
pub use self::member::{ClassObjective, CurvePoint, Member};
pub use self::noise::{Change, Reading};
pub use self::obstacle::Obstacle;
pub use self::outcome::{Cell, Outcome};
pub use self::profile::{Caption, Fault, Profile, RecordedLoad};
pub use self::quality::Agreement;
pub use self::settings::Setting;
pub use self::warning::{ComparisonWarning, Exclusion};
use super::ranking::{Entrant, Ranking};
use crate::FORMAT;
use crate::base::text::Invalid;
use crate::base::units::{Currency, Margin};
use crate::plan::tune::Settings;

/// The most runs that can be compared with a base.
const MAX_RUNS: usize = 11;
/// The most earlier runs that a base can be made of.
pub const MAX_HISTORY: usize = 30;
/// The most figures whose history is charted.
const MAX_TRENDS: usize = 4;
/// Without `--max-regression`, a change smaller than this share is not called better or worse.
const DEFAULT_THRESHOLD: f64 = 0.05;
/// The loads at which two sweeps' curves are compared, as shares of the highest load that both reached.
const CURVE_SHARES: [f64; 2] = [0.5, 0.75];

/// What a comparison is gated on.
#[derive(Debug, Clone, PartialEq, Default)]
pub struct Rules {
    /// The change that counts as a regression. Without it the comparison is no gate.
    pub max_regression: Option<Margin>,
    /// The figures to gate on, besides errors and the checks of the replies, which always count. If it is empty, all
    /// count except the cost, the agreement and the tails of a sweep's curve.
    pub gates: Vec<Figure>,
}

keywords! {
    /// The result of a comparison, which decides the exit status of a gate.
    pub enum Finding: "a finding" {
        /// No gated figure is worse by more than the threshold and the noise.
        NoRegression = "no_regression",
        /// Some gated figure is worse by more than the threshold and the noise.
        Regression = "regression",
        /// A run did not end well, or lacks a figure that the gate needs.
        CouldNotJudge = "could_not_judge",
        /// The runs did different work, so their figures cannot be compared.
        DifferentWorkloads = "different_workloads",
    }
}

/// Some runs compared with a base. In the JSON document, `W` and `O` are the warnings and the obstacle in words.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Comparison<W = ComparisonWarning, O = Obstacle> {
    /// The version of the document's format.
    pub format: u32,
    /// The result, which decides the exit status of a gate.
    pub finding: Finding,
    /// The result in finer classes, which the headline is chosen by.
    pub outcome: Outcome,
    /// Why the runs could not be judged, if that is so.
    pub obstacle: Option<O>,
    /// Whether the finding decides the exit status.
    pub is_gate: bool,
    /// The change that counts as a regression, as a share.
    pub threshold: f64,
    /// The base: one run, or a history with the oldest run first.
    pub base: Vec<Member>,
    /// The runs that are compared with the base.
    pub runs: Vec<Member>,
    /// The settings that differ between the runs. Those of the workload come first.
    pub settings: Vec<Setting>,
    /// Each figure at each load.
    pub figures: Vec<Row>,
    /// The servers in order of their load for their cost. It is null unless the runs are single sweeps of one workload.
    pub ranking: Option<Ranking>,
    /// Reasons to doubt the comparison.
    pub warnings: Vec<W>,
}

/// One figure at one load.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Row {
    /// The name of the load, such as `16 users`. It is empty for a sweep's capacity, SLO load and the like.
    pub at: String,
    /// The figure.
    pub figure: Figure,
    /// The unit of the values.
    pub unit: String,
    /// Whether the gate judges this row.
    pub gated: bool,
    /// The base's value. For a history it is the geometric mean, without outliers.
    pub base: Option<f64>,
    /// The value in each run of the base.
    pub history: Vec<Option<f64>>,
    /// The indexes in `history` of the values that are far from the others, and are left out of `base`.
    pub outliers: Vec<usize>,
    /// The value in each compared run, with its change from the base.
    pub runs: Vec<Option<Reading>>,
    /// For the base and then for each compared run, why it has no value, if it has none.
    pub missing: Vec<Option<Absence>>,
    /// The currency of the values, if they are costs and a currency was typed.
    pub currency: Option<Currency>,
}

impl Row {
    /// Whether the figure shows this change in any run.
    pub fn has(&self, change: Change) -> bool {
        self.runs.iter().flatten().any(|reading| reading.change == change)
    }

    /// The value in each run of the base, and then in each compared run.
    pub fn course(&self) -> impl Iterator<Item = Option<f64>> {
        self.history.iter().copied().chain(self.runs.iter().map(|reading| Some(reading.as_ref()?.value)))
    }

    /// Whether the figure is gated, and is worse in some run.
    pub fn is_regression(&self) -> bool {
        self.gated && self.has(Change::Worse)
    }

    fn is_regression_of_replies(&self) -> bool {
        self.is_regression() && self.figure.subject.is_quality()
    }
}

/// Refuses a comparison with too few or too many runs.
pub fn check_counts(base: usize, runs: usize) -> Result<(), Invalid> {
    match (base, runs) {
        (0, _) | (_, 0) => {
            Err(Invalid::new("a comparison needs a base and a run", "Choose at least one of each"))
        }
        (..=MAX_HISTORY, ..=MAX_RUNS) => Ok(()),
        _ => Err(Invalid::new(
            "there are too many runs",
            format!("Compare at most {MAX_RUNS} with a base of at most {MAX_HISTORY}"),
        )),
    }
}

impl Comparison {
    /// Compares `runs` with `base`, which must have its oldest run first.
    pub fn new(base: &[Profile], runs: &[Profile], rules: &Rules) -> Result<Self, Invalid> {
        check_counts(base.len(), runs.len())?;
        let threshold = rules.max_regression.map_or(DEFAULT_THRESHOLD, |margin| margin.get() / 100.0);
        let currencies = currencies(base.iter().chain(runs));
        let mut figures = rows::all(base, runs, rules, threshold, &currencies);
        let base_settings: Vec<_> =
            base.iter().map(|run| (run.member.name.as_str(), &run.settings)).collect();
        let run_settings: Vec<_> = runs.iter().map(|run| &run.settings).collect();
        let settings = settings::differences(&base_settings, &run_settings);
        // Broken replies need no figure on speed, and may well be of another length.
        let has_worse_replies = figures.iter().any(Row::is_regression_of_replies)
            && !settings.iter().any(Setting::is_planned_workload);
        let obstacle =
            obstacle::find(base, runs, &figures, rules, &currencies).filter(|_| !has_worse_replies);
        let has_other_workload = settings.iter().any(|setting| setting.is_workload);
        for row in figures.iter_mut().filter(|_| has_other_workload) {
            row.gated &= has_worse_replies && row.figure.subject.is_quality();
        }
        let finding = if has_other_workload && !has_worse_replies {
            Finding::DifferentWorkloads
        } else if obstacle.is_some() {
            Finding::CouldNotJudge
        } else if figures.iter().any(Row::is_regression) {
            Finding::Regression
        } else {
            Finding::NoRegression
        };
        let with_agreement =
            |run: &Profile| Member { agreement: rows::agreement(base, run), ..run.member.clone() };

        let comparison = Self {
            format: FORMAT,
            finding,
            outcome: Outcome::NoVerdict,
            obstacle,
            is_gate: rules.max_regression.is_some(),
            threshold,
            base: base.iter().map(|profile| profile.member.clone()).collect(),
            runs: runs.iter().map(with_agreement).collect(),
            ranking: ranking(base, runs, &figures).filter(|_| !has_other_workload),
            warnings: warning::find(base, runs, &settings, &figures, currencies),
            settings,
            figures,
        };
        Ok(Self { outcome: comparison.decide(), ..comparison })
    }

    /// The same comparison with warnings and an obstacle of other types, such as their words.
    pub fn with_findings<W, O>(self, warnings: Vec<W>, obstacle: Option<O>) -> Comparison<W, O> {
        let Self {
            format, finding, outcome, is_gate, threshold, base, runs, settings, figures, ranking, ..
        } = self;
        Comparison {
            format,
            finding,
            outcome,
            obstacle,
            is_gate,
            threshold,
            base,
            runs,
            settings,
            figures,
            ranking,
            warnings,
        }
    }

    /// The rows whose history is worth charting: any that regressed, then a sweep's main results, and then the medians
    /// at the highest load.
    pub fn trends(&self) -> Vec<&Row> {
        let has_history = |row: &&Row| {
            row.history.iter().flatten().count() > 1
                && (!row.figure.subject.is_share_of_failures() || row.is_regression())
        };
        let mut rows: Vec<&Row> = self.figures.iter().filter(has_history).collect();
        let last = rows.last().map(|row| row.at.clone()).unwrap_or_default();
        let is_middle = |row: &Row| matches!(row.figure.statistic, None | Some(Statistic::P50));
        rows.sort_by_key(|row| {
            (
                !(row.is_regression() && row.figure.is_usual()),
                !is_middle(row),
                !row.at.is_empty(),
                row.at != last,
            )
        });
        rows.truncate(MAX_TRENDS);
        rows
    }

    /// Whether some run has an objective on exactly this statistic of a latency.
    pub fn has_objective_on(&self, figure: Figure) -> bool {
        self.members()
            .flat_map(|member| &member.objectives)
            .any(|entry| figure.is_limited_by(entry.objective))
    }

    /// The latest run of the base, and then the compared runs.
    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.base.last().into_iter().chain(&self.runs)
    }
}

/// Ranks a base of one sweep together with the other sweeps. A sweep that did not end well, or whose replies
/// have regressed, counts as failed.
fn ranking(base: &[Profile], runs: &[Profile], rows: &[Row]) -> Option<Ranking> {
    let [base] = base else { return None };
    let has_worse_replies = |run: usize| {
        let mut readings =
            rows.iter().filter(|row| row.is_regression_of_replies()).filter_map(|row| row.runs[run]);
        readings.any(|reading| reading.change == Change::Worse)
    };
    let others = runs.iter().enumerate().map(|(index, run)| (run, has_worse_replies(index)));
    let entrants = [(base, false)].into_iter().chain(others).map(|(profile, is_broken)| {
        let result = profile
            .result
            .as_ref()
            .filter(|result| Some(result.has_slo) == base.result.as_ref().map(|base| base.has_slo))?;
        let Member { name, cost, .. } = &profile.member;
        let results = Vec::from_iter((profile.fault.is_none() && !is_broken).then_some(result));
        Some(Entrant { name: name.clone(), settings: Settings::default(), cost: *cost, results })
    });
    entrants.collect::<Option<Vec<_>>>().map(Ranking::new)
}

/// The different currencies that the runs are priced in. A price without a currency goes with any of them.
fn currencies<'a>(all: impl Iterator<Item = &'a Profile>) -> Vec<Currency> {
    let currencies: BTreeSet<Currency> = all.filter_map(|profile| profile.member.cost.currency()).collect();
    currencies.into_iter().collect()
}
