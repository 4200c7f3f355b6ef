//! Lines up the figures of the base and of the runs, and reads each run's change.

use std::collections::{BTreeMap, BTreeSet};

use super::estimates::Entry;
use super::noise::{Estimate, Family};
use super::quality::{self, Agreement, QualityFamily, Questions};
use super::{Absence, CURVE_SHARES, Change, Profile, Reading, Row, Rules, Subject, history};
use crate::base::units::Currency;

/// The loads at which a sweep's curve is read. They are the loads of a run that lists its own, or else loads that all
/// the sweeps reached.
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

/// How many of the run's replies at temperature 0 are the same as those of the latest run of the base.
pub(super) fn agreement(base: &[Profile], run: &Profile) -> Option<Agreement> {
    Agreement::of(&run.digests, &base.last()?.digests)
}

/// The row of the agreement, which only a gate that names it has. Two healthy servers seldom agree on every reply.
fn agreement_row(base: &[Profile], runs: &[Profile], family: QualityFamily) -> Row {
    let readings: Vec<Option<Reading>> =
        runs.iter().map(|run| Some(family.read_agreement(agreement(base, run)?))).collect();
    let absences = readings.iter().map(|reading| reading.is_none().then_some(Absence::NoCommonPrompt));
    Row {
        at: String::new(),
        figure: Subject::Agreement.into(),
        unit: "%".into(),
        gated: true,
        base: Some(1.0),
        history: vec![None; base.len()],
        outliers: Vec::new(),
        missing: [None].into_iter().chain(absences).collect(),
        runs: readings,
        currency: None,
    }
}

/// A row for each figure at each load.
pub(super) fn all(
    base: &[Profile],
    runs: &[Profile],
    rules: &Rules,
    threshold: f64,
    currencies: &[Currency],
) -> Vec<Row> {
    let all: Vec<&Profile> = base.iter().chain(runs).collect();
    let levels = levels(&all);
    let tables: Vec<_> = all.iter().map(|profile| profile.figures(&levels)).collect();
    let (mut keys, mut seen) = (Vec::new(), BTreeSet::new());
    // A figure that only the older runs of a history had is no longer of interest.
    for entry in tables[base.len() - 1..].iter().flatten() {
        keys.extend(seen.insert((&entry.at, entry.figure)).then_some(entry));
    }
    // loadline knows no exchange rates.
    keys.retain(|entry| entry.figure.subject != Subject::Cost || currencies.len() <= 1);
    let is_gated = |entry: &Entry| match rules.gates.is_empty() {
        _ if entry.figure.subject.is_share() => true,
        true => entry.is_gated_by_default,
        false => rules.gates.iter().any(|gate| gate.covers(entry.figure)),
    };
    let gated = |is_of_family: fn(Subject) -> bool| {
        (keys.iter().filter(|entry| is_gated(entry) && is_of_family(entry.figure.subject)).count()
            * runs.len())
        .max(1)
    };
    let family = Family {
        figures: gated(|subject| !subject.is_share()),
        error_rates: gated(|subject| subject == Subject::Errors),
        threshold,
    };
    let quality_family = QualityFamily::new(gated(Subject::is_quality), threshold);
    let tables: Vec<BTreeMap<_, &Entry>> = tables
        .iter()
        .map(|table| table.iter().map(|entry| ((&entry.at, entry.figure), entry)).collect())
        .collect();
    let row = |entry: &&Entry| {
        let subject = entry.figure.subject;
        let each: Vec<Option<&Entry>> =
            tables.iter().map(|table| table.get(&(&entry.at, entry.figure)).copied()).collect();
        let (of_base, of_runs) = each.split_at(base.len());
        let earlier: Vec<Option<Estimate>> =
            of_base.iter().map(|entry| entry.map(|entry| entry.estimate)).collect();
        let base_questions = Questions::merged(of_base.iter().flatten().map(|entry| &entry.questions));
        let shown = |estimate: Estimate| quality::shown(subject, estimate.value());
        let pooled = history::pool(&earlier.iter().flatten().copied().collect::<Vec<_>>());
        let read = |(&of_run, run): (&Option<&Entry>, &Profile)| {
            let Entry { estimate, questions, .. } = of_run?;
            let base_is_zero =
                earlier.iter().all(|estimate| estimate.is_some_and(|estimate| estimate.value() == 0.0));
            let reading = match subject.is_quality() {
                true => quality_family.read(subject, pooled, *estimate, [&base_questions, questions]),
                false => family.read(pooled, *estimate, entry.figure),
            };
            let change = match subject {
                // If a run did not end well, nothing can be said about its change.
                _ if run.fault.is_some() || base.iter().any(|profile| profile.fault.is_some()) => {
                    Change::Unknown
                }
                Subject::SloLoad if base_is_zero && reading.value > 0.0 => Change::Better,
                _ => reading.change,
            };
            Some(Reading { change, ..reading })
        };
        let absence = |nth: usize| {
            let is_missing =
                if nth < base.len() { earlier.iter().all(Option::is_none) } else { each[nth].is_none() };
            let has_load = || tables[nth].keys().any(|&(at, _)| *at == entry.at);
            is_missing.then(|| Absence::of(all[nth], entry.figure, &entry.at, has_load()))
        };
        Row {
            missing: (base.len() - 1..all.len()).map(absence).collect(),
            currency: currencies.first().copied().filter(|_| entry.figure.subject == Subject::Cost),
            at: entry.at.clone(),
            figure: entry.figure,
            unit: entry.unit.clone(),
            gated: is_gated(entry),
            // An SLO load of zero has no logarithm, and so cannot be pooled.
            base: pooled
                .map(|pooled| pooled.estimate)
                .or(earlier.iter().flatten().next().copied())
                .map(shown),
            history: earlier.iter().map(|estimate| estimate.map(shown)).collect(),
            outliers: history::outliers(&earlier),
            runs: of_runs.iter().zip(runs).map(read).collect(),
        }
    };
    let is_agreement_gated = rules.gates.contains(&Subject::Agreement.into());
    keys.iter()
        .map(row)
        .chain(is_agreement_gated.then(|| agreement_row(base, runs, quality_family)))
        .collect()
}
