//! Disturbances: events that make a step of a sweep fail, and have nothing to do with its load.
//!
//! A sweep runs a disturbed step again, and leaves the first run out of the SLO load. It excuses only one disturbance
//! of the server, because a server that is disturbed again and again really does miss its objectives. A pause of the
//! generator is never held against the server, however often it comes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::contradiction::{JudgedStep, OtherSteps};
use super::{SloLoad, recurrence};
use crate::base::units::Time;
use crate::log::event::Pause;
use crate::plan::slo::Objectives;
use crate::summary::Summary;
use crate::verdict::Verdict;
use crate::verdict::judgement::Judgement;

keywords! {
    /// How a disturbance showed itself.
    pub enum DisturbanceKind: "a kind of disturbance" {
        /// The server served nothing for a while.
        ServerPause = "server_pause",
        /// Higher loads contradict a step's failure, and the failure did not recur when the step was repeated.
        Unrepeated = "unrepeated",
        /// loadline itself did not run for a while.
        GeneratorPause = "generator_pause",
    }
}

/// An event that has nothing to do with the load, and made requests slow or fail.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Disturbance {
    /// How the disturbance showed itself.
    pub kind: DisturbanceKind,
    /// The index of the step in which the disturbance began.
    pub step: usize,
    /// When the disturbance began, in seconds from the start of the run.
    pub at_s: f64,
    /// How long the disturbance lasted.
    pub seconds: f64,
    /// Whether the disturbance is left out of the SLO load, and so is not held against the server.
    pub excused: bool,
}

/// What the steps so far show about disturbances.
#[derive(Debug, Default)]
pub(crate) struct Review {
    /// The disturbances, in order of time.
    pub disturbances: Vec<Disturbance>,
    /// The indexes of the disturbed steps that a later step replaces.
    pub replaced: Vec<usize>,
    /// The index of a disturbed step that a sweep should run again.
    pub to_repeat: Option<usize>,
    /// The indexes of the failed steps that higher loads contradict. A second try would show whether they were disturbed.
    pub suspects: Vec<usize>,
    /// The indexes of the steps that the generator spoiled.
    spoiled: Vec<usize>,
    /// Whether disturbances come so often, at every load, that no load meets the objectives.
    is_chronic: bool,
}

impl Review {
    /// Reviews a run from the `judgements` of the first steps of `summary`.
    pub fn new(summary: &Summary, judgements: &[Judgement]) -> Self {
        let mut review = Self::default();
        for &pause in &summary.generator_pauses {
            review.add(summary, DisturbanceKind::GeneratorPause, pause, true);
        }
        if summary.setup.is_sweep {
            let steps = summary
                .steps
                .iter()
                .zip(judgements)
                .enumerate()
                .filter(|(_, trial)| trial.0.kind.is_judged());
            let tried = steps.filter_map(|(index, (step, judgement))| {
                Some(JudgedStep { index, level: step.level()?, step, judgement })
            });
            let (spoiled, mut sound): (Vec<JudgedStep<'_>>, Vec<JudgedStep<'_>>) =
                tried.partition(|trial| summary.coverage(trial.index).is_spoiled());
            // A rate above capacity can have passed only on the burst of a rate limit, before the capacity was
            // measured again.
            let most = summary.capacity.and_then(|capacity| capacity.high).unwrap_or(f64::INFINITY);
            let is_outdated =
                |trial: &mut JudgedStep<'_>| trial.step.rate > Some(most) && trial.has(Verdict::Pass);
            review.replaced.extend(sound.extract_if(.., is_outdated).map(|trial| trial.index));
            review.of_generator(&spoiled, &sound);
            review.of_server(summary, &sound);
        }
        review.disturbances.sort_by(|a, b| a.at_s.total_cmp(&b.at_s));
        review
    }

    /// The SLO load, from the steps that count. Returns `None` if no load passed.
    pub fn slo_load(
        &self,
        judgements: &[Judgement],
        objectives: &Objectives,
        summary: &Summary,
    ) -> Option<SloLoad> {
        if self.is_chronic { None } else { super::estimate(&self.counted(judgements), objectives, summary) }
    }

    /// The judgements, with an empty one in place of each that says nothing about its load.
    pub fn counted(&self, judgements: &[Judgement]) -> Vec<Judgement> {
        let each = judgements.iter().enumerate();
        each.map(|(index, judged)| if self.counts(index) { judged.clone() } else { Judgement::default() })
            .collect()
    }

    /// Whether the verdict of the step with this index counts.
    pub fn counts(&self, index: usize) -> bool {
        !self.replaced.contains(&index) && !self.spoiled.contains(&index)
    }

    /// Handles the steps that the generator spoiled. A load is tried at most twice, so that a generator that keeps
    /// pausing does not stall the sweep.
    fn of_generator(&mut self, spoiled: &[JudgedStep<'_>], sound: &[JudgedStep<'_>]) {
        for trial in spoiled {
            self.spoiled.push(trial.index);
            if trial.repeats(sound).next().is_some() {
                self.replaced.push(trial.index);
            } else if spoiled.iter().filter(|other| other.level == trial.level).count() == 1 {
                self.to_repeat = Some(trial.index);
            }
        }
    }

    /// Handles the server's pauses, and failures that higher loads contradict.
    fn of_server(&mut self, summary: &Summary, tried: &[JudgedStep<'_>]) {
        let is_paused = |trial: &&JudgedStep<'_>| {
            let until = summary.steps.get(trial.index + 1).map_or(Time::MAX, |next| next.began);
            summary.server_pauses.iter().any(|pause| pause.overlaps(trial.step.began, until))
        };
        let (paused, steady): (Vec<JudgedStep<'_>>, Vec<JudgedStep<'_>>) = tried.iter().partition(is_paused);
        let others = OtherSteps::new(summary, &steady);
        let unrepeated: Vec<&JudgedStep<'_>> =
            steady.iter().filter(|trial| others.show_a_disturbance(trial)).collect();
        let may_excuse = summary.server_pauses.len() + unrepeated.len() <= 1;

        let mut is_excused = may_excuse;
        for trial in paused.iter().filter(|trial| may_excuse && !trial.has(Verdict::Pass)) {
            // If the load had caused the pause, it would recur at the same or a higher load. A later step that passes
            // counts as free of it, because the end of a pause may reach into that step's warm-up and do no harm
            // there.
            let mut sound = steady.iter().chain(paused.iter().filter(|other| other.has(Verdict::Pass)));
            if sound.any(|other| other.index > trial.index && other.level >= trial.level) {
                self.replaced.push(trial.index);
            } else {
                is_excused = false;
            }
            if trial.repeats(tried).next().is_none() {
                self.to_repeat = self.to_repeat.or(Some(trial.index));
            }
        }
        for &pause in &summary.server_pauses {
            self.add(summary, DisturbanceKind::ServerPause, pause, is_excused);
        }
        let mut all = summary.server_pauses.clone();
        for trial in unrepeated {
            let misses = trial.stretch_of_misses(summary);
            self.add(summary, DisturbanceKind::Unrepeated, misses, may_excuse);
            self.replaced.extend(may_excuse.then_some(trial.index));
            all.push(misses);
        }
        self.is_chronic = !may_excuse && recurrence::miss_at_any_load(summary, tried, &all);
        let is_suspect =
            |trial: &&JudgedStep<'_>| trial.repeats(tried).next().is_none() && others.contradict(trial);
        let suspects = steady.iter().filter(|_| may_excuse).filter(is_suspect);
        self.suspects = suspects.map(|trial| trial.index).collect();
    }

    fn add(&mut self, summary: &Summary, kind: DisturbanceKind, pause: Pause, excused: bool) {
        let step = summary.steps.iter().rposition(|step| step.began <= pause.from).unwrap_or(0);
        let (at_s, seconds) = (pause.from.as_secs_f64(), pause.length().as_secs_f64());
        self.disturbances.push(Disturbance { kind, step, at_s, seconds, excused });
    }
}
