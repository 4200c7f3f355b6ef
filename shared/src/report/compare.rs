//! Runs side by side, and whether a later one is worse than its base. `docs/compare.md` has the method.

mod costs;
mod figure;
mod history;
mod noise;
mod obstacle;
mod outcome;
mod profile;
mod settings;
mod warning;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

pub use self::costs::Costs;
pub use self::figure::{Figure, Statistic, Subject};
pub use self::noise::{Change, Reading};
use self::noise::{Estimate, Family};
pub use self::obstacle::Obstacle;
pub use self::outcome::{Cell, Outcome};
use self::profile::Entry;
pub use self::profile::{Caption, ClassObjective, CurvePoint, Fault, Member, Profile};
pub use self::settings::Setting;
pub use self::warning::{ComparisonWarning, Exclusion};
use crate::FORMAT;
use crate::base::text::Invalid;
use crate::base::units::Margin;
use crate::report::snapshot;

/// Of the runs that are set beside a base, and of the earlier ones that make up a base.
const MOST_RUNS: usize = 11;
pub const MAX_HISTORY: usize = 30;
const MOST_TRENDS: usize = 4;
/// Without a gate, a smaller change is not called better or worse.
const USUAL_THRESHOLD: f64 = 0.05;
/// The places on two sweeps' curves that are compared, as shares of the highest load that both reached.
const CURVE_SHARES: [f64; 2] = [0.5, 0.75];

#[derive(Debug, Clone, PartialEq, Default)]
pub struct Rules {
    pub max_regression: Option<Margin>,
    /// With none, all but the cost and the tails of a sweep's curve. Errors always count.
    pub gates: Vec<Figure>,
}

keywords! {
    pub enum Finding: "a finding" {
        NoRegression = "no_regression",
        Regression = "regression",
        /// A run did not end well, or lacks a figure that the gate needs.
        CouldNotJudge = "could_not_judge",
        DifferentWorkloads = "different_workloads",
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Comparison<W = ComparisonWarning, O = Obstacle> {
    pub format: u32,
    pub finding: Finding,
    /// What the headline says.
    pub outcome: Outcome,
    /// Why it could not judge.
    pub obstacle: Option<O>,
    /// Whether the finding decides the exit status.
    pub is_gate: bool,
    /// As a share.
    pub threshold: f64,
    /// One run, or a history with the oldest first.
    pub base: Vec<Member>,
    pub runs: Vec<Member>,
    /// What is not the same in all, those of the workload first.
    pub settings: Vec<Setting>,
    pub figures: Vec<Row>,
    pub warnings: Vec<W>,
}

/// One figure at one load.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Row {
    /// Such as `16 users`. Empty for a sweep's answer.
    pub at: String,
    pub figure: Figure,
    pub unit: String,
    pub gated: bool,
    /// Of a history, the geometric mean without any outliers.
    pub base: Option<f64>,
    /// In each run of the base.
    pub history: Vec<Option<f64>>,
    /// The places in `history` of the runs that are far from the others, and are left out of `base`.
    pub outliers: Vec<usize>,
    pub runs: Vec<Option<Reading>>,
}

impl Row {
    pub fn has(&self, change: Change) -> bool {
        self.runs.iter().flatten().any(|reading| reading.change == change)
    }

    /// Its value in each run of the base, and then in each other.
    pub fn course(&self) -> impl Iterator<Item = Option<f64>> {
        self.history.iter().copied().chain(self.runs.iter().map(|own| Some(own.as_ref()?.value)))
    }

    pub fn is_regression(&self) -> bool {
        self.gated && self.has(Change::Worse)
    }
}

pub fn check_counts(base: usize, runs: usize) -> Result<(), Invalid> {
    match (base, runs) {
        (0, _) | (_, 0) => {
            Err(Invalid::new("a comparison needs a base and a run", "Choose at least one of each"))
        }
        (..=MAX_HISTORY, ..=MOST_RUNS) => Ok(()),
        _ => Err(Invalid::new(
            "there are too many runs",
            format!("Compare at most {MOST_RUNS} with a base of at most {MAX_HISTORY}"),
        )),
    }
}

impl Comparison {
    /// `base` has the oldest first.
    pub fn new(base: &[Profile], runs: &[Profile], rules: &Rules) -> Result<Self, Invalid> {
        check_counts(base.len(), runs.len())?;
        let threshold = rules.max_regression.map_or(USUAL_THRESHOLD, |margin| margin.get() / 100.0);
        let mut figures = rows(base, runs, rules, threshold);
        let base_settings: Vec<_> =
            base.iter().map(|run| (run.member.name.as_str(), &run.settings)).collect();
        let run_settings: Vec<_> = runs.iter().map(|run| &run.settings).collect();
        let settings = settings::differences(&base_settings, &run_settings);
        let obstacle = obstacle::find(base, runs, &figures, rules);
        let finding = if settings.iter().any(|setting| setting.is_workload) {
            figures.iter_mut().for_each(|row| row.gated = false);
            Finding::DifferentWorkloads
        } else if obstacle.is_some() {
            Finding::CouldNotJudge
        } else if figures.iter().any(Row::is_regression) {
            Finding::Regression
        } else {
            Finding::NoRegression
        };
        let members = |profiles: &[Profile]| profiles.iter().map(|profile| profile.member.clone()).collect();

        let comparison = Self {
            format: FORMAT,
            finding,
            outcome: Outcome::NoVerdict,
            obstacle,
            is_gate: rules.max_regression.is_some(),
            threshold,
            base: members(base),
            runs: members(runs),
            warnings: warning::find(base, runs, &settings, &figures),
            settings,
            figures,
        };
        Ok(Self { outcome: comparison.decide(), ..comparison })
    }

    /// The same comparison with warnings and an obstacle of other types, such as their words.
    pub fn with_findings<W, O>(self, warnings: Vec<W>, obstacle: Option<O>) -> Comparison<W, O> {
        let Self { format, finding, outcome, is_gate, threshold, base, runs, settings, figures, .. } = self;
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
            warnings,
        }
    }

    /// The figures to follow through a history: any that regressed, a sweep's answers, and the medians at the
    /// highest load.
    pub fn trends(&self) -> Vec<&Row> {
        let has_history = |row: &&Row| {
            row.history.iter().flatten().count() > 1
                && (row.figure.subject != Subject::Errors || row.is_regression())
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
        rows.truncate(MOST_TRENDS);
        rows
    }

    /// Compressed, as Base64, for a page.
    pub fn pack(&self) -> String {
        snapshot::packed(self)
    }

    pub fn unpack(text: &str) -> Option<Self> {
        snapshot::unpacked(text)
    }

    /// Whether an objective limits this very statistic of a latency.
    pub fn has_objective_on(&self, figure: Figure) -> bool {
        self.members().flat_map(|member| &member.objectives).any(|own| figure.is_limited_by(own.objective))
    }

    /// The latest run of the base, and then the others.
    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.base.last().into_iter().chain(&self.runs)
    }
}

/// Where a sweep's curve is read: at the loads of a run that chose its own, or else within reach of all.
fn levels(all: &[&Profile]) -> Vec<f64> {
    if let Some(listed) = all
        .iter()
        .find(|profile| !profile.is_sweep && all.iter().all(|other| other.member.by == profile.member.by))
    {
        return listed.member.curve.iter().map(|point| point.load).collect();
    }
    let top = all
        .iter()
        .filter(|profile| profile.is_sweep)
        .filter_map(|profile| profile.top_level())
        .fold(f64::INFINITY, f64::min);
    CURVE_SHARES.iter().map(|share| share * top).filter(|level| level.is_finite()).collect()
}

fn rows(base: &[Profile], runs: &[Profile], rules: &Rules, threshold: f64) -> Vec<Row> {
    let all: Vec<&Profile> = base.iter().chain(runs).collect();
    let levels = levels(&all);
    let tables: Vec<_> = all.iter().map(|profile| profile.figures(&levels)).collect();
    let (mut keys, mut seen) = (Vec::new(), BTreeSet::new());
    // Figures that only the oldest runs of a history had are of no interest now.
    for entry in tables[base.len() - 1..].iter().flatten() {
        keys.extend(seen.insert((&entry.at, entry.figure)).then_some(entry));
    }
    let is_gated = |entry: &Entry| match rules.gates.is_empty() {
        _ if entry.figure.subject == Subject::Errors => true,
        true => entry.is_steady,
        false => rules.gates.iter().any(|gate| gate.covers(entry.figure)),
    };
    let gated = |is_errors: bool| {
        keys.iter()
            .filter(|entry| is_gated(entry) && (entry.figure.subject == Subject::Errors) == is_errors)
            .count()
            * runs.len()
    };
    let family = Family { figures: gated(false).max(1), error_rates: gated(true).max(1), threshold };
    let tables: Vec<BTreeMap<_, Estimate>> = tables
        .iter()
        .map(|table| table.iter().map(|own| ((&own.at, own.figure), own.estimate)).collect())
        .collect();
    let row = |entry: &&Entry| {
        let each: Vec<Option<Estimate>> =
            tables.iter().map(|table| table.get(&(&entry.at, entry.figure)).copied()).collect();
        let (earlier, later) = each.split_at(base.len());
        let pooled = history::pool(&earlier.iter().flatten().copied().collect::<Vec<_>>());
        let read = |(estimate, run): (&Option<Estimate>, &Profile)| {
            let base_is_zero = earlier.iter().all(|own| own.is_some_and(|own| own.value() == 0.0));
            let reading = family.read(pooled, (*estimate)?, entry.figure);
            let change = match entry.figure.subject {
                // A run that did not end well is neither better nor worse, nor as good.
                _ if run.fault.is_some() || base.iter().any(|own| own.fault.is_some()) => Change::Unknown,
                Subject::SloLoad if base_is_zero && reading.value > 0.0 => Change::Better,
                _ => reading.change,
            };
            Some(Reading { change, ..reading })
        };
        Row {
            at: entry.at.clone(),
            figure: entry.figure,
            unit: entry.unit.into(),
            gated: is_gated(entry),
            // An SLO load of zero has no logarithm to pool.
            base: pooled
                .map(|pooled| pooled.estimate)
                .or(earlier.iter().flatten().next().copied())
                .map(Estimate::value),
            history: earlier.iter().map(|own| own.map(Estimate::value)).collect(),
            outliers: history::outliers(earlier),
            runs: later.iter().zip(runs).map(read).collect(),
        }
    };
    keys.iter().map(row).collect()
}
