//! Disturbances: events that make a step of a sweep fail, and have nothing to do with its load.
//!
//! A sweep runs a disturbed step again, and leaves the first one out of the SLO load. It excuses one disturbance of
//! the server, since a server that is disturbed again and again does miss its objectives. A pause of the generator is
//! never the server's, however often it comes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::contradiction::{OtherSteps, Tried};
use super::{SloLoad, recurrence};
use crate::base::units::Time;
use crate::log::event::Pause;
use crate::plan::slo::Objectives;
use crate::summary::Summary;
use crate::verdict::Verdict;
use crate::verdict::judgement::Judgement;

keywords! {
    /// What was seen of a disturbance.
    pub enum DisturbanceKind: "a kind of disturbance" {
        /// The server served nothing for a while.
        ServerPause = "server_pause",
        /// Higher loads contradict a step's failure, and it did not come again when the step was repeated.
        Unrepeated = "unrepeated",
        /// loadline itself did not run for a while.
        GeneratorPause = "generator_pause",
    }
}

/// An event that has nothing to do with the load, and made requests slow or fail.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Disturbance {
    pub kind: DisturbanceKind,
    /// The index of the step in which it began.
    pub step: usize,
    /// When it began, in seconds of the run, and how long it lasted.
    pub at_s: f64,
    pub seconds: f64,
    /// Whether it is not held against the server.
    pub excused: bool,
}

/// What the steps so far show of disturbances.
#[derive(Debug, Default)]
pub(crate) struct Review {
    /// In order of time.
    pub disturbances: Vec<Disturbance>,
    /// The indexes of the disturbed steps for which a later step stands in.
    pub replaced: Vec<usize>,
    /// The index of a step that a sweep should run again.
    pub to_repeat: Option<usize>,
    /// The indexes of the steps that the generator spoiled.
    spoiled: Vec<usize>,
    /// Whether disturbances come so often, at every load, that none meets the objectives.
    is_chronic: bool,
}

impl Review {
    /// From the judgements of the first steps of `summary`.
    pub fn new(summary: &Summary, judgements: &[Judgement]) -> Self {
        let mut review = Self::default();
        for &pause in &summary.generator_pauses {
            review.add(summary, DisturbanceKind::GeneratorPause, pause, true);
        }
        if summary.setup.is_sweep {
            let steps =
                summary.steps.iter().zip(judgements).enumerate().filter(|(_, own)| own.0.kind.is_judged());
            let tried = steps.filter_map(|(index, (step, judgement))| {
                Some(Tried { index, level: step.level()?, step, judgement })
            });
            let (spoiled, mut sound): (Vec<Tried<'_>>, Vec<Tried<'_>>) =
                tried.partition(|own| summary.coverage(own.index).is_spoiled());
            // A rate above capacity can pass only on the burst of a rate limit, before capacity was found again.
            let most = summary.capacity.and_then(|capacity| capacity.high).unwrap_or(f64::INFINITY);
            let is_outdated = |own: &mut Tried<'_>| own.step.rate > Some(most) && own.has(Verdict::Pass);
            review.replaced.extend(sound.extract_if(.., is_outdated).map(|own| own.index));
            review.of_generator(&spoiled, &sound);
            review.of_server(summary, &sound);
        }
        review.disturbances.sort_by(|a, b| a.at_s.total_cmp(&b.at_s));
        review
    }

    /// The SLO load, from the steps that count. `None` if no load is seen to pass.
    pub fn slo_load(
        &self,
        judgements: &[Judgement],
        objectives: &Objectives,
        summary: &Summary,
    ) -> Option<SloLoad> {
        if self.is_chronic { None } else { super::estimate(&self.counted(judgements), objectives, summary) }
    }

    /// The judgements without those that say nothing of their load.
    pub fn counted(&self, judgements: &[Judgement]) -> Vec<Judgement> {
        let counts = |index: usize| !self.replaced.contains(&index) && !self.spoiled.contains(&index);
        let each = judgements.iter().enumerate();
        each.map(|(index, judged)| if counts(index) { judged.clone() } else { Judgement::default() })
            .collect()
    }

    /// A load is tried twice at most, so that a generator that keeps pausing does not stall the sweep.
    fn of_generator(&mut self, spoiled: &[Tried<'_>], sound: &[Tried<'_>]) {
        for own in spoiled {
            self.spoiled.push(own.index);
            if own.repeats(sound).next().is_some() {
                self.replaced.push(own.index);
            } else if spoiled.iter().filter(|other| other.level == own.level).count() == 1 {
                self.to_repeat = Some(own.index);
            }
        }
    }

    fn of_server(&mut self, summary: &Summary, tried: &[Tried<'_>]) {
        let is_paused = |own: &&Tried<'_>| {
            let until = summary.steps.get(own.index + 1).map_or(Time::MAX, |next| next.began);
            summary.server_pauses.iter().any(|pause| pause.overlaps(own.step.began, until))
        };
        let (paused, steady): (Vec<Tried<'_>>, Vec<Tried<'_>>) = tried.iter().partition(is_paused);
        let others = OtherSteps::new(summary, &steady);
        let unrepeated: Vec<&Tried<'_>> =
            steady.iter().filter(|own| others.show_a_disturbance(own)).collect();
        let may_excuse = summary.server_pauses.len() + unrepeated.len() <= 1;

        let mut is_excused = may_excuse;
        for own in paused.iter().filter(|own| may_excuse && !own.has(Verdict::Pass)) {
            // A pause that the load caused would come again at the same load, or at a higher one.
            // The end of a pause may reach into the warm-up of the next step, and do no harm there.
            let mut sound = steady.iter().chain(paused.iter().filter(|other| other.has(Verdict::Pass)));
            if sound.any(|other| other.index > own.index && other.level >= own.level) {
                self.replaced.push(own.index);
            } else {
                is_excused = false;
            }
            if own.repeats(tried).next().is_none() {
                self.to_repeat = self.to_repeat.or(Some(own.index));
            }
        }
        for &pause in &summary.server_pauses {
            self.add(summary, DisturbanceKind::ServerPause, pause, is_excused);
        }
        let mut all = summary.server_pauses.clone();
        for own in unrepeated {
            let misses = own.stretch_of_misses(summary);
            self.add(summary, DisturbanceKind::Unrepeated, misses, may_excuse);
            self.replaced.extend(may_excuse.then_some(own.index));
            all.push(misses);
        }
        self.is_chronic = !may_excuse && recurrence::miss_at_any_load(summary, tried, &all);
        let is_suspect = |own: &&Tried<'_>| own.repeats(tried).next().is_none() && others.contradict(own);
        let suspect = steady.iter().filter(|_| may_excuse).find(is_suspect);
        self.to_repeat = self.to_repeat.or(suspect.map(|own| own.index));
    }

    fn add(&mut self, summary: &Summary, kind: DisturbanceKind, pause: Pause, excused: bool) {
        let step = summary.steps.iter().rposition(|step| step.began <= pause.from).unwrap_or(0);
        let (at_s, seconds) = (pause.from.as_secs_f64(), pause.length().as_secs_f64());
        self.disturbances.push(Disturbance { kind, step, at_s, seconds, excused });
    }
}
