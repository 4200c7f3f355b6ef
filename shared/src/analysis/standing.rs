//! Where the SLO first fails, and up to what load each of its objectives holds.

use std::cmp::Ordering;

use super::slo_load::{CHANCE_FAILURE_SHARE, LoadBasis, ObjectiveLoad};
use super::{Analysis, StepReport};
use crate::plan::By;
use crate::plan::slo::{DEFAULT_ERRORS, Objective};
use crate::verdict::Verdict;

/// What the steps showed of one objective of one class.
#[derive(Debug, Clone, Copy)]
pub struct Standing<'a> {
    /// The name of the class.
    pub class: &'a str,
    /// The objective.
    pub objective: Objective,
    /// A sweep's estimate of the load up to which the objective holds, with the unit of that load.
    pub load: Option<(By, &'a ObjectiveLoad)>,
    /// The step with the highest load that met the objective, among those below `missed`.
    pub met: Option<&'a StepReport>,
    /// The step with the lowest load that missed the objective, among those that fail at or above the SLO load.
    pub missed: Option<&'a StepReport>,
}

impl<'a> Analysis<'a> {
    /// The SLO load, in the unit of the steps' loads.
    pub fn slo_level(self) -> Option<f64> {
        self.slo_load.map(|slo_load| slo_load.load.value)
    }

    pub(crate) fn rests_on_a_model(self) -> bool {
        self.slo_load.is_some_and(|slo_load| slo_load.basis == LoadBasis::Model)
    }

    /// The classes that have no objectives, in a run in which another class has some.
    pub fn classes_without_slo(self) -> impl Iterator<Item = &'a str> {
        self.steps
            .class_names()
            .filter(|name| !self.objectives.is_empty() && !self.objectives.contains_key(*name))
    }

    /// The steps that fail because of their load, by rising load.
    fn failing_steps(self) -> impl Iterator<Item = &'a StepReport> {
        let steps = self.steps.by_load().into_iter().map(|(_, step)| step);
        steps.filter(|step| step.verdict_counts() && step.has(Verdict::Fail))
    }

    fn failures_from_slo_load(self) -> impl Iterator<Item = &'a StepReport> {
        // A check of a model has arrivals that were chosen to cause misses, so it may fail a little below the SLO load.
        let share = if self.rests_on_a_model() { CHANCE_FAILURE_SHARE } else { 1.0 };
        let slo_level = self.slo_level().unwrap_or(0.0) * share;
        self.failing_steps().filter(move |step| step.level() >= slo_level)
    }

    /// The confident failures that lie so far below the SLO load that chance does not explain them. A model has none,
    /// since it gives an SLO load only if its replay explains them.
    pub fn stray_failures(self) -> Vec<&'a StepReport> {
        let low = self
            .slo_load
            .map_or(0.0, |slo_load| slo_load.load.low.max(slo_load.load.value * CHANCE_FAILURE_SHARE));
        self.failing_steps()
            .filter(|_| !self.rests_on_a_model())
            .filter(|step| step.level() < low && step.figures.confident == Some(true))
            .collect()
    }

    /// The lowest step that fails at or above the SLO load. Near an SLO load a verdict can go either way by chance,
    /// so there a confident failure is preferred.
    pub fn first_failure(self) -> Option<&'a StepReport> {
        let is_confident =
            |step: &&StepReport| self.slo_load.is_some() && step.figures.confident == Some(true);
        self.failures_from_slo_load().find(is_confident).or_else(|| self.failures_from_slo_load().next())
    }

    /// What the steps showed of one objective of one class.
    pub fn standing(self, class: &'a str, objective: Objective) -> Standing<'a> {
        let is_met = |step: &StepReport| step.classes.get(class)?.result_for(objective)?.met;
        let missed = self.failures_from_slo_load().find(|step| is_met(step) == Some(false));
        let is_below_miss = |step: &StepReport| missed.is_none_or(|missed| step.level() < missed.level());
        let meeting = self
            .steps
            .iter()
            .filter(|step| step.verdict_counts() && is_met(step) == Some(true) && is_below_miss(step));
        let load = self.slo_load.and_then(|slo_load| {
            let load =
                slo_load.objectives.iter().find(|load| load.class == class && load.objective == objective)?;
            Some((slo_load.by, load))
        });
        Standing {
            class,
            objective,
            load,
            met: meeting.max_by(|a, b| a.level().total_cmp(&b.level())),
            missed,
        }
    }

    /// The standing of every objective, in the order in which they fail as the load rises.
    pub fn standings(self) -> Vec<Standing<'a>> {
        let mut standings: Vec<Standing<'a>> = Vec::new();
        for (class, slo) in self.objectives {
            standings.extend(slo.objectives().iter().map(|&objective| self.standing(class, objective)));
        }
        // A class without objectives is held to the default limit on errors, which is shown only if it is missed.
        let implied =
            self.classes_without_slo().map(|class| self.standing(class, Objective::Errors(DEFAULT_ERRORS)));
        standings.extend(implied.filter(Standing::gives_way));
        standings.sort_by(|a, b| a.sort_key().partial_cmp(&b.sort_key()).unwrap_or(Ordering::Equal));
        if let Some(slo_load) = self.slo_load {
            let rank =
                |load: &ObjectiveLoad| slo_load.objectives.iter().position(|other| std::ptr::eq(other, load));
            standings
                .sort_by_key(|standing| standing.load.and_then(|(_, load)| rank(load)).unwrap_or(usize::MAX));
        }
        standings
    }

    /// The class whose objective fails first, if any does.
    pub fn weakest_class(self) -> Option<&'a str> {
        self.standings().first().filter(|first| first.gives_way()).map(|first| first.class)
    }

    /// The index of the step to look at first: the first failure, or else a burst, or else the highest load at
    /// which requests ended.
    pub fn key_step(self) -> Option<usize> {
        let failure = self.first_failure().and_then(|step| self.steps.index_of(step));
        let burst = self.burst.map(|burst| burst.step).filter(|&index| !self.steps[index].lost_task);
        let has_results = |step: &StepReport| {
            step.figures.requests.ok + step.figures.requests.error > 0 && step.shows_its_load()
        };
        let highest = self.steps.by_load().into_iter().rfind(|(_, step)| has_results(step));
        failure.or(burst).or(highest.map(|(index, _)| index))
    }
}

impl Standing<'_> {
    /// Whether the objective fails at some load that was tried.
    pub fn gives_way(&self) -> bool {
        self.load.map_or(self.missed.is_some(), |(_, load)| load.gives_way)
    }

    /// Orders objectives by the load that misses them, and then by how far they are missed. A failed request misses
    /// every objective, so at the same load the limit on errors comes first.
    fn sort_key(&self) -> (bool, f64, f64) {
        let Some(step) = self.missed else { return (true, 0.0, 0.0) };
        let result = step.classes.get(self.class).and_then(|figures| figures.result_for(self.objective));
        let missed_share = result.and_then(|result| result.missed_share()).unwrap_or(0.0);
        let excess = match self.objective {
            Objective::Errors(_) => f64::INFINITY,
            Objective::Latency { .. } | Objective::Correct(_) => {
                missed_share / self.objective.allowed().fraction()
            }
        };
        (false, step.level(), -excess)
    }
}
