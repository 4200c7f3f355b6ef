//! The outcome of a comparison, by which its headline is chosen.

use super::{Change, Comparison, Finding, Member, Obstacle, Reading, Row, Subject};

/// Two figures are tied only if the interval of their difference stays within this share, or within the threshold.
const MAX_TIE_WIDTH: f64 = 0.25;

keywords! {
    /// What a comparison comes to, in finer classes than [`Finding`].
    pub enum Outcome: "an outcome" {
        /// The runs did different work.
        DifferentWorkloads = "different_workloads",
        /// A run did not end well, lacks a figure, or could not be judged against the SLO.
        NoVerdict = "no_verdict",
        /// The noise could hide a change that matters.
        TooShort = "too_short",
        /// Some figure has regressed.
        Regression = "regression",
        /// The gate has passed, and nothing in it reads worse.
        NoRegression = "no_regression",
        /// Neither the base nor the run meets the SLO at any load.
        NeitherMeetsSlo = "neither_meets_slo",
        /// The run is worse than the base.
        Worse = "worse",
        /// The run is better in some figures and worse in others.
        Trade = "trade",
        /// The run is better than the base.
        Better = "better",
        /// The runs cannot be told apart, and are measured well enough to say so.
        Tied = "tied",
    }
}

/// One figure of one run.
#[derive(Debug, Clone, Copy)]
pub struct Cell<'a> {
    /// The row of the figure.
    pub row: &'a Row,
    /// The index of the run among those that are compared with the base.
    pub run: usize,
    /// The run's value and its change.
    pub reading: Reading,
}

impl Cell<'_> {
    /// Whether the figure shows this change.
    pub fn is(&self, change: Change) -> bool {
        self.reading.change == change
    }

    /// Whether the figure reads better or worse by more than the threshold, which may be noise.
    pub fn is_unsettled(&self) -> bool {
        self.is(Change::Unsettled) || self.is(Change::UnsettledGain)
    }

    /// Whether the figure reads the same as the base's, and is measured well enough to say so.
    pub fn is_tied(&self, threshold: f64) -> bool {
        let is_near = |edge: Option<f64>| edge.is_some_and(|edge| edge.abs() <= MAX_TIE_WIDTH.max(threshold));
        self.is(Change::Within) && is_near(self.reading.low) && is_near(self.reading.high)
    }
}

impl Comparison {
    /// Every figure of every run.
    pub fn cells(&self) -> impl Iterator<Item = Cell<'_>> {
        self.figures.iter().flat_map(|row| {
            let readings = row.runs.iter().enumerate();
            readings.filter_map(move |(run, reading)| Some(Cell { row, run, reading: (*reading)? }))
        })
    }

    /// The SLO load and then the cost of the best run. The best run is the cheapest if all have a price, or else the
    /// one with the highest SLO load. The list is empty unless sweeps are compared under an SLO.
    pub fn leading_cells(&self) -> Vec<Cell<'_>> {
        let of = |subject: Subject| self.cells().filter(move |cell| cell.row.figure.subject == subject);
        let by_value = |a: &Cell<'_>, b: &Cell<'_>| a.reading.value.total_cmp(&b.reading.value);
        let passing = of(Subject::SloLoad).filter(|cell| cell.reading.value > 0.0).count();
        let cheapest = of(Subject::Cost).min_by(by_value).filter(|_| of(Subject::Cost).count() == passing);
        let Some(best) = cheapest.or_else(|| of(Subject::SloLoad).max_by(by_value)) else {
            return Vec::new();
        };
        let cost = of(Subject::Cost).filter(|cell| cell.reading.difference.is_some());
        of(Subject::SloLoad).chain(cost).filter(|cell| cell.run == best.run).collect()
    }

    /// The figure whose uncertainty matters most: the largest unsettled change, or else a tie whose interval is too
    /// wide.
    pub fn most_doubtful(&self) -> Option<Cell<'_>> {
        let size = |cell: &Cell<'_>| cell.reading.difference.unwrap_or(0.0).abs();
        let is_answer = |cell: &Cell<'_>| cell.row.at.is_empty() && !cell.row.figure.subject.is_share();
        let unsettled = self.cells().filter(|cell| match self.is_gate {
            true => cell.row.gated && cell.is(Change::Unsettled),
            false => cell.row.figure.is_usual() && cell.is_unsettled(),
        });
        let largest =
            unsettled.max_by(|a, b| is_answer(a).cmp(&is_answer(b)).then(size(a).total_cmp(&size(b))));
        // A tail's interval is nearly always wide, so only a sweep's main results and the robust figures must be tied.
        let is_vague = |cell: &Cell<'_>| {
            let is_central = cell.row.figure.is_usual() && cell.row.figure.is_central();
            (is_answer(cell) || is_central) && cell.is(Change::Within) && !cell.is_tied(self.threshold)
        };
        largest.or_else(|| self.cells().find(is_vague).filter(|_| !self.is_gate))
    }

    /// A run that misses the SLO at one of its listed loads, with that load and whether the base meets the SLO there.
    /// A load at which the base does is preferred.
    pub fn miss(&self) -> Option<(&Member, &str, bool)> {
        let base = self.base.last()?;
        let misses = self.runs.iter().flat_map(|run| run.misses_slo_at.iter().map(move |load| (run, load)));
        let misses = misses.map(|(run, load)| (run, load.as_str(), !base.misses_slo_at.contains(load)));
        misses.min_by_key(|&(.., base_meets)| !base_meets)
    }

    /// A run that has an SLO and no verdict at one of its listed loads, with that load.
    pub fn unjudged(&self) -> Option<(&Member, &str)> {
        self.members().find_map(|member| Some((member, member.no_verdict_at.first()?.as_str())))
    }

    /// Whether the text of some run's replies has regressed. No gain in speed makes up for that.
    pub fn has_worse_replies(&self) -> bool {
        self.figures.iter().any(Row::is_regression_of_replies)
    }

    pub(super) fn decide(&self) -> Outcome {
        let lacks_intervals = matches!(self.obstacle, Some(Obstacle::NoInterval { is_too_short: true, .. }));
        let leading = self.leading_cells();
        match self.finding {
            Finding::DifferentWorkloads => Outcome::DifferentWorkloads,
            Finding::CouldNotJudge if lacks_intervals => Outcome::TooShort,
            Finding::CouldNotJudge => Outcome::NoVerdict,
            Finding::Regression if self.is_gate || leading.is_empty() || self.has_worse_replies() => {
                Outcome::Regression
            }
            _ if self.is_gate && self.most_doubtful().is_some() => Outcome::TooShort,
            _ if self.is_gate => Outcome::NoRegression,
            _ if self.unjudged().is_some() => Outcome::NoVerdict,
            _ if leading.is_empty() => self.by_all_figures(),
            _ => self.by_slo_load_and_cost(&leading),
        }
    }

    fn by_slo_load_and_cost(&self, leading: &[Cell<'_>]) -> Outcome {
        let any = |change: Change| leading.iter().any(|cell| cell.is(change));
        let slo_load = leading[0];
        let has_more_errors = self.cells().any(|cell| {
            cell.run == slo_load.run && cell.row.figure.subject == Subject::Errors && cell.is(Change::Worse)
        });
        let is_worse = any(Change::Worse) || has_more_errors;
        match () {
            () if slo_load.row.base == Some(0.0) && slo_load.reading.value == 0.0 => Outcome::NeitherMeetsSlo,
            () if any(Change::Better) && (is_worse || any(Change::Unsettled)) => Outcome::Trade,
            () if any(Change::Better) => Outcome::Better,
            () if is_worse && any(Change::UnsettledGain) => Outcome::Trade,
            () if slo_load.is(Change::Worse) || has_more_errors => Outcome::Regression,
            () if is_worse => Outcome::Worse,
            () if leading.iter().all(|cell| cell.is_tied(self.threshold)) => Outcome::Tied,
            () => Outcome::TooShort,
        }
    }

    fn by_all_figures(&self) -> Outcome {
        let any = |change: Change| self.figures.iter().any(|row| row.has(change));
        let base_meets = self.miss().map(|(.., base_meets)| base_meets);
        let meets_nowhere =
            |member: &Member| member.meets_slo_at.is_empty() && !member.misses_slo_at.is_empty();
        match (any(Change::Better), any(Change::Worse)) {
            _ if base_meets == Some(true) => Outcome::Worse,
            _ if self.members().all(meets_nowhere) => Outcome::NeitherMeetsSlo,
            (true, true) => Outcome::Trade,
            (true, false) => Outcome::Better,
            (false, true) => Outcome::Worse,
            (false, false) if self.most_doubtful().is_some() => Outcome::TooShort,
            (false, false) => Outcome::Tied,
        }
    }
}
