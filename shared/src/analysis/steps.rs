//! The steps of a run, and the ways to select among them.

use std::ops::{Deref, DerefMut};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::step::StepReport;
use super::throughput::Throughput;
use crate::base::stats::ratio;
use crate::log::step::StepKind;

/// A pattern's segment that is shorter than this, in seconds, may not show a rate.
const MIN_SEGMENT_S: f64 = 1.0;

/// The steps of a run, in the order in which they ran.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Steps(pub Vec<StepReport>);

impl Deref for Steps {
    type Target = [StepReport];

    fn deref(&self) -> &[StepReport] {
        &self.0
    }
}

impl DerefMut for Steps {
    fn deref_mut(&mut self) -> &mut [StepReport] {
        &mut self.0
    }
}

impl<'a> IntoIterator for &'a Steps {
    type Item = &'a StepReport;
    type IntoIter = std::slice::Iter<'a, StepReport>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl Steps {
    /// The throughput in other units than output tokens at `rps` requests a second, if each is the run's mean request.
    pub fn throughput_at(&self, rps: f64) -> Throughput {
        let scaled = |figure: fn(Throughput) -> Option<f64>| {
            let each = self.iter().filter(|step| !step.kind.has_other_lengths()).filter_map(|step| {
                Some((
                    figure(step.figures.throughput)? * step.seconds,
                    step.figures.achieved_rps? * step.seconds,
                ))
            });
            let (work, requests) = each.fold((0.0, 0.0), |sums, step| (sums.0 + step.0, sums.1 + step.1));
            ratio(rps * work, requests)
        };
        Throughput {
            items_per_second: scaled(|of| of.items_per_second),
            audio_seconds_per_second: scaled(|of| of.audio_seconds_per_second),
            input_tps: scaled(|of| of.input_tps),
        }
    }

    /// The names of the run's classes, in alphabetical order.
    pub fn class_names(&self) -> impl Iterator<Item = &str> {
        self.iter().take(1).flat_map(|step| step.classes.keys().map(String::as_str))
    }

    /// Whether the run has more than one class.
    pub fn has_several_classes(&self) -> bool {
        self.class_names().count() > 1
    }

    /// Whether the steps are the segments of a pattern.
    pub fn is_pattern(&self) -> bool {
        self.iter().any(|step| step.kind == StepKind::Pattern)
    }

    /// The steps at a load that the user or the sweep chose to judge.
    pub fn judged(&self) -> impl Iterator<Item = &StepReport> + Clone {
        self.iter().filter(|step| step.is_judged())
    }

    /// The judged steps that no disturbance or fault of the generator has spoiled.
    pub fn sound(&self) -> impl Iterator<Item = &StepReport> + Clone {
        self.iter().filter(|step| step.is_sound())
    }

    /// The steps with their indexes, in an order that reads as a curve. Steps that are not judged, and the segments
    /// of a pattern, come first, as they ran. The others follow by rising load.
    pub fn by_load(&self) -> Vec<(usize, &StepReport)> {
        let mut steps: Vec<(usize, &StepReport)> = self.iter().enumerate().collect();
        let load = |step: &StepReport| {
            if step.kind.is_judged() && step.kind != StepKind::Pattern { step.level() } else { 0.0 }
        };
        steps.sort_by(|a, b| load(a.1).total_cmp(&load(b.1)));
        steps
    }

    /// The step with the highest load among those in which the server showed how it handles overload.
    pub fn most_overloaded(&self) -> Option<&StepReport> {
        let overloaded = self.sound().filter(|step| step.pressure.policy.is_some());
        overloaded.max_by(|a, b| a.level().total_cmp(&b.level()))
    }

    /// The step that completed the most requests a second, with that rate. A step that was cut short or disturbed,
    /// or a brief segment, is chosen only if there is no other.
    pub fn busiest(&self) -> Option<(f64, &StepReport)> {
        let shows_a_rate = |step: &StepReport| {
            step.whole
                && step.shows_its_load()
                && (step.kind != StepKind::Pattern || step.seconds >= MIN_SEGMENT_S)
        };
        let measured = self.iter().filter(|step| step.figures.requests.ok > 0 && !step.lost_task);
        let rates = measured.filter_map(|step| Some((step.figures.achieved_rps?, step)));
        rates.max_by(|a, b| shows_a_rate(a.1).cmp(&shows_a_rate(b.1)).then(a.0.total_cmp(&b.0)))
    }

    /// The index of `step`, which must be borrowed from this list.
    pub(crate) fn index_of(&self, step: &StepReport) -> Option<usize> {
        self.iter().position(|other| std::ptr::eq(other, step))
    }

    /// The indexes of the steps that pass `test`, or `None` if there are none.
    pub(crate) fn indexes_where(&self, test: impl Fn(&StepReport) -> bool) -> Option<Vec<usize>> {
        let indexes: Vec<usize> = (0..self.len()).filter(|&index| test(&self[index])).collect();
        (!indexes.is_empty()).then_some(indexes)
    }
}
