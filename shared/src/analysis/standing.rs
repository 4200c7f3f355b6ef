//! Where the SLO gives way, and how far each of its objectives holds.

use super::StepReport;
use crate::analysis::slo_load::{BY_CHANCE, ObjectiveLoad};
use crate::log::step::StepKind;
use crate::plan::By;
use crate::plan::slo::{DEFAULT_ERRORS, Objective};
use crate::report::Report;
use crate::verdict::Verdict;

/// What the steps showed of one objective of one class.
#[derive(Debug, Clone, Copy)]
pub struct Standing<'a> {
    pub class: &'a str,
    pub objective: Objective,
    /// How far a sweep finds it to hold.
    pub load: Option<(By, &'a ObjectiveLoad)>,
    /// The highest load that met it, below `missed`.
    pub met: Option<&'a StepReport>,
    /// The lowest load that missed it, of those that fail at or above the SLO load.
    pub missed: Option<&'a StepReport>,
}

impl Report {
    /// The steps that fail at or above the SLO load, by rising load.
    fn failures(&self) -> impl Iterator<Item = &StepReport> {
        let floor = self.slo_level().unwrap_or(0.0);
        self.failing_steps().filter(move |step| step.level() >= floor)
    }

    fn failing_steps(&self) -> impl Iterator<Item = &StepReport> {
        let steps = self.steps_by_load().into_iter().map(|(_, step)| step);
        steps.filter(|step| step.verdict_counts() && step.has(Verdict::Fail))
    }

    /// The confident failures so far below the SLO load that chance does not explain them.
    pub fn stray_failures(&self) -> Vec<&StepReport> {
        let low =
            self.slo_load.as_ref().map_or(0.0, |found| found.load.low.max(found.load.value * BY_CHANCE));
        self.failing_steps()
            .filter(|step| step.level() < low && step.figures.confident == Some(true))
            .collect()
    }

    /// Beside an SLO load, verdicts go either way, so there a confident one goes first.
    pub fn first_failure(&self) -> Option<&StepReport> {
        let is_plain = |step: &&StepReport| self.slo_load.is_some() && step.figures.confident == Some(true);
        self.failures().find(is_plain).or_else(|| self.failures().next())
    }

    pub fn standing<'a>(&'a self, class: &'a str, objective: Objective) -> Standing<'a> {
        let is = |step: &StepReport, met: bool| {
            step.classes
                .get(class)
                .and_then(|own| own.against(objective))
                .is_some_and(|found| found.met == Some(met))
        };
        let missed = self.failures().find(|step| is(step, false));
        let below = |step: &StepReport| missed.is_none_or(|missed| step.level() < missed.level());
        let meeting =
            self.judged_steps().filter(|step| step.verdict_counts() && is(step, true) && below(step));
        let load = self.slo_load.as_ref().and_then(|found| {
            Some((
                found.by,
                found.objectives.iter().find(|own| own.class == class && own.objective == objective)?,
            ))
        });
        Standing {
            class,
            objective,
            load,
            met: meeting.max_by(|a, b| a.level().total_cmp(&b.level())),
            missed,
        }
    }

    /// Every objective, in the order in which they give way.
    pub fn standings(&self) -> Vec<Standing<'_>> {
        let mut standings: Vec<Standing<'_>> = Vec::new();
        for (class, slo) in &self.meta.slo {
            standings.extend(slo.objectives().iter().map(|&objective| self.standing(class, objective)));
        }
        // The limit on errors of a class without objectives is shown only if it is missed.
        let implied =
            self.classes_without_slo().map(|class| self.standing(class, Objective::Errors(DEFAULT_ERRORS)));
        standings.extend(implied.filter(Standing::gives_way));
        standings.sort_by(|a, b| a.order().partial_cmp(&b.order()).unwrap_or(std::cmp::Ordering::Equal));
        if let Some(found) = &self.slo_load {
            let place =
                |load: &ObjectiveLoad| found.objectives.iter().position(|own| std::ptr::eq(own, load));
            standings.sort_by_key(|standing| {
                standing.load.and_then(|(_, load)| place(load)).unwrap_or(usize::MAX)
            });
        }
        standings
    }

    /// The class whose objective gives way first, if one does.
    pub fn weakest_class(&self) -> Option<&str> {
        self.standings().first().filter(|first| first.gives_way()).map(|first| first.class)
    }

    /// The step that completed the most requests a second, with that rate. A step that was cut short or disturbed,
    /// or a brief segment, may not show a rate, so any other goes first.
    pub fn busiest_step(&self) -> Option<(f64, &StepReport)> {
        let is_fair = |step: &StepReport| {
            step.whole && step.shows_its_load() && (step.kind != StepKind::Pattern || step.seconds >= 1.0)
        };
        let measured = self.steps.iter().filter(|step| step.figures.requests.ok > 0 && !step.lost_task);
        measured
            .filter_map(|step| Some((step.figures.achieved_rps?, step)))
            .max_by(|a, b| is_fair(a.1).cmp(&is_fair(b.1)).then(a.0.total_cmp(&b.0)))
    }

    /// The step to look at first: where the SLO gives way, or a burst, or else the highest load at which requests ended.
    pub fn telling_step(&self) -> Option<usize> {
        let steps = self.steps_by_load();
        let failure =
            self.first_failure().and_then(|failure| steps.iter().find(|step| std::ptr::eq(step.1, failure)));
        let tells = |step: &StepReport| {
            step.figures.requests.ok + step.figures.requests.error > 0 && step.shows_its_load()
        };
        let highest = steps.iter().rfind(|(_, step)| tells(step));
        let burst = self.burst.map(|burst| burst.step).filter(|&index| !self.steps[index].lost_task);
        failure.map(|step| step.0).or(burst).or(highest.map(|step| step.0))
    }
}

impl Standing<'_> {
    pub fn gives_way(&self) -> bool {
        self.load.map_or(self.missed.is_some(), |(_, own)| own.gives_way)
    }

    /// By the load that misses it, and then by how widely. A failed request misses every
    /// objective, so where there are too many, they come first.
    fn order(&self) -> (bool, f64, f64) {
        let Some(step) = self.missed else { return (true, 0.0, 0.0) };
        let found = step.classes.get(self.class).and_then(|own| own.against(self.objective));
        let share = found.and_then(|found| found.missed_share()).unwrap_or(0.0);
        let excess = match self.objective {
            Objective::Errors(_) => f64::INFINITY,
            Objective::Latency { .. } => share / self.objective.allowed().fraction(),
        };
        (false, step.level(), -excess)
    }
}
