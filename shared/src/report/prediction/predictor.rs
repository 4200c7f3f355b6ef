//! Takes the model out of one or more sweeps, and turns changes to their workload into questions.

use std::sync::Arc;

use super::Answer;
use super::lengths::{LengthProfile, SeenLengths};
use super::question::Question;
use crate::analysis::slo_load::Review;
use crate::analysis::slo_load::modelled::{self, CheckedModel};
use crate::base::text::Invalid;
use crate::base::units::Factor;
use crate::load::workload::{DatasetLengths, ReplyLength, RowTurn, Workload};
use crate::log::model::{Ensemble, Fallback, Fit, ModelState};
use crate::model::{self, ClassChange, Forecast};
use crate::plan::length::{Length, Weighted};
use crate::plan::{Class, Plan, WhatIf};
use crate::report::Report;
use crate::summary::{Observation, Summary};
use crate::verdict::judgement::Judgement;

/// Replies end early if they have less than this share of the tokens that were asked for.
const WHOLE_REPLIES: f64 = 0.98;
/// Runs are of one server if their joint fit is at most this many times as bad as their own, plus `JOINT_MARGIN`.
const JOINT_FACTOR: f64 = 2.0;
const JOINT_MARGIN: f64 = 0.04;

/// Why runs give no prediction.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Untrusted {
    /// The run's folder has other records than the run wrote.
    Damaged,
    /// The run is not a sweep.
    NotASweep,
    /// The sweep did not try to fit a model.
    NoModel,
    /// The sweep's answer does not rest on a model, for this reason.
    Fallback(Fallback),
    /// The sweep spread its load over several replicas, and a question is about one.
    SeveralReplicas,
    /// No one model explains all the runs, so they are not of one server.
    DifferentServers,
}

/// A sweep whose answer rests on a model.
#[derive(Debug, Clone)]
pub struct MeasuredRun {
    pub(super) plan: Plan,
    pub(super) summary: Summary,
    pub(super) answer: Answer,
    pub(super) fit: Fit,
    /// The indexes of the judged steps that the model explains.
    steps: Vec<usize>,
}

impl MeasuredRun {
    /// Refuses a run that has no model to trust.
    pub fn new(plan: Plan, summary: Summary) -> Result<Self, Untrusted> {
        if summary.is_damaged() {
            return Err(Untrusted::Damaged);
        }
        let objectives = plan.objectives();
        let report = Report::new(&summary, &objectives);
        let no_model = if report.meta.sweep { Untrusted::NoModel } else { Untrusted::NotASweep };
        if let Some(fallback) = report.model.as_ref().ok_or(no_model)?.fallback {
            return Err(Untrusted::Fallback(fallback));
        }
        if !report.meta.replicas.is_empty() {
            return Err(Untrusted::SeveralReplicas);
        }
        let (Some(ModelState::Fitted(fit)), Some(capacity)) = (&summary.model, report.capacity) else {
            return Err(Untrusted::NoModel);
        };
        let judgements: Vec<Judgement> =
            (0..summary.steps.len()).map(|index| Judgement::of_step(&summary, index, &objectives)).collect();
        let steps =
            modelled::steps_to_explain(&summary, &Review::new(&summary, &judgements), judgements.len());
        let bottleneck = report.diagnosis.map(|diagnosis| diagnosis.bottleneck());
        let (answer, fit) = (Answer { capacity, slo_load: report.slo_load, bottleneck }, Fit::clone(fit));
        Ok(Self { plan, summary, answer, fit, steps: steps.map_err(Untrusted::Fallback)? })
    }

    pub(super) fn checked_model(&self) -> Result<CheckedModel<'_>, Fallback> {
        CheckedModel::new(&self.fit, &self.summary, &self.steps)
    }

    /// The ensemble that the sweep saved, or else one that is fitted now.
    fn ensemble(&self) -> Result<Ensemble, Fallback> {
        self.fit
            .ensemble
            .clone()
            .map_or_else(|| model::ensemble(&[self.fit.engine], &[(&self.summary, &self.steps)]), Ok)
    }

    fn replies_of(&self, class: usize) -> impl Iterator<Item = &Observation> + Clone {
        self.summary.observed_replies().filter(move |reply| usize::from(reply.class) == class)
    }

    /// Whether the server ended the replies of a class before the length that they asked for.
    pub(super) fn ends_replies_early(&self, class: usize) -> bool {
        let total =
            |tokens: fn(&Observation) -> u32| self.replies_of(class).map(tokens).map(f64::from).sum::<f64>();
        total(|reply| reply.output_tokens) < total(|reply| reply.max_tokens) * WHOLE_REPLIES
    }

    fn template_tokens(&self) -> u32 {
        self.summary.setup.workload_info.lengths.template_tokens.unwrap_or(0)
    }

    /// The workload of `plan`, in which the requests that were sent stand in for the rows of each dataset.
    fn workload_of(&self, plan: &Plan) -> Result<Arc<Workload>, Invalid> {
        let rows = |(index, class): (usize, &Class)| -> Option<DatasetLengths> {
            let measured = &self.plan.classes[index];
            let row = |reply: &Observation| {
                let input_tokens = reply.planned_input_tokens.saturating_sub(measured.prefix_length());
                let is_same = class.output_tokens == measured.output_tokens;
                let output =
                    if is_same { ReplyLength::Given(reply.max_tokens) } else { ReplyLength::Unknown };
                vec![RowTurn::new(input_tokens, output)]
            };
            class
                .data
                .as_ref()
                .map(|_| self.replies_of(index).map(row).collect())
                .filter(|rows: &Vec<_>| !rows.is_empty())
        };
        Workload::new(plan, plan.classes.iter().enumerate().map(rows).collect(), None).map(Arc::new)
    }

    fn forecast(&self) -> Result<Forecast, Fallback> {
        let workload = self.workload_of(&self.plan).map_err(|_| Fallback::Unchecked)?;
        Forecast::new(&workload, &self.summary).ok_or(Fallback::Unchecked)
    }

    /// The distribution of some `tokens` among the measured replies of a class.
    fn lengths_of(&self, class: usize, tokens: impl Fn(&Observation) -> u32) -> Option<Length> {
        Weighted::of_sample(self.replies_of(class).map(tokens).collect()).map(Length::Weighted)
    }

    /// Makes the prompts and the replies of `class`, which has this `index`, so many times as long. Where the plan does not
    /// say how long they are, they get the lengths that were measured.
    fn scale(
        &self,
        index: usize,
        class: &mut Class,
        [input, output]: [Option<Factor>; 2],
    ) -> Result<(), Invalid> {
        let measured = &self.plan.classes[index];
        if class.data.is_some() && class.data != measured.data {
            let cause = "the lengths of a dataset that was not measured cannot be scaled";
            return Err(Invalid::new(cause, "Give the lengths with --input-tokens and --output-tokens"));
        }
        let is_unplanned = class.data.is_some() || (output.is_some() && self.ends_replies_early(index));
        if is_unplanned && class.output_tokens == measured.output_tokens {
            class.output_tokens = self.lengths_of(index, |reply| reply.output_tokens);
        }
        if class.data.take().is_some() {
            let added = self.template_tokens() + measured.prefix_length();
            class.input_tokens = self.lengths_of(index, |reply| reply.input_tokens.saturating_sub(added));
            (class.prompt_field, class.shuffle) = (None, false);
        }
        let scaled =
            |length: Length, factor: Option<Factor>| Some(length.scaled(factor.map_or(1.0, Factor::get)));
        (class.input_tokens, class.output_tokens) =
            (scaled(class.input_length(), input), scaled(class.output_length(), output));
        Ok(())
    }
}

/// The model of a server, from one or more sweeps of it.
#[derive(Debug)]
pub struct Predictor {
    /// The run whose workload a question changes, and whose steps correct the model.
    pub(super) run: MeasuredRun,
    pub(super) ensemble: Ensemble,
    /// The forecast of that run's own workload.
    pub(super) forecast: Forecast,
    /// The lengths of each run's workload.
    pub(super) profiles: Vec<LengthProfile>,
    pub(super) seen: SeenLengths,
}

impl Predictor {
    /// Takes the model of `run`. If there are `others`, one model is fitted to all the runs.
    pub fn new(run: MeasuredRun, others: &[MeasuredRun]) -> Result<Self, Untrusted> {
        let all = || [&run].into_iter().chain(others);
        let own: Vec<Ensemble> =
            all().map(MeasuredRun::ensemble).collect::<Result<_, _>>().map_err(Untrusted::Fallback)?;
        let mut ensemble = own[0].clone();
        if !others.is_empty() {
            let alternatives = own.iter().flat_map(|ensemble| &ensemble.alternatives).copied();
            let starts: Vec<_> = own.iter().map(|ensemble| ensemble.likely).chain(alternatives).collect();
            let runs: Vec<(&Summary, &[usize])> = all().map(|run| (&run.summary, &run.steps[..])).collect();
            let worst_alone = own.iter().map(|ensemble| ensemble.worst_loss).fold(0.0, f64::max);
            let joint = model::ensemble(&starts, &runs).ok();
            let joint = joint.filter(|joint| joint.worst_loss <= worst_alone * JOINT_FACTOR + JOINT_MARGIN);
            ensemble = joint.ok_or(Untrusted::DifferentServers)?;
        }
        let forecasts: Vec<Forecast> =
            all().map(MeasuredRun::forecast).collect::<Result<_, _>>().map_err(Untrusted::Fallback)?;
        let profiles = forecasts.iter().map(LengthProfile::of).collect();
        let seen = SeenLengths::of(all().map(|run| &run.summary));
        Ok(Self { forecast: forecasts[0].clone(), run, ensemble, profiles, seen })
    }

    /// The plan of the first run.
    pub fn plan(&self) -> &Plan {
        &self.run.plan
    }

    /// The question that `what_if` asks about `plan`. That must be the measured plan, with any settings changed.
    pub fn question(&self, mut plan: Plan, what_if: &WhatIf) -> Result<Question, Invalid> {
        let names = |plan: &Plan| plan.classes.iter().map(|class| class.name.clone()).collect::<Vec<_>>();
        if names(&plan) != names(self.plan()) {
            return Err(Invalid::new(
                "the classes are not those that were measured",
                "Keep the classes of the run",
            ));
        }
        what_if.mix.iter().try_for_each(|mix| mix.apply(&mut plan.classes))?;
        let scales =
            [what_if.input_scale, what_if.output_scale].map(|scale| scale.filter(|scale| scale.get() != 1.0));
        if scales != [None; 2] {
            let mut classes = plan.classes.iter_mut().enumerate();
            classes.try_for_each(|(index, class)| self.run.scale(index, class, scales))?;
        }
        if let Some(arrival) = what_if.arrival {
            plan.edit(|file| file.load.arrival = arrival);
        }
        let (replicas, balancer) =
            (what_if.replicas.unwrap_or_default(), what_if.balancer.unwrap_or_default());
        Ok(Question { plan, replicas, balancer, workload: None, trace_scale: 1.0, hours: Vec::new() })
    }

    /// Whether `plan` names a dataset or a trace that the measured run did not have, so that its workload must be read.
    pub fn needs_files(&self, plan: &Plan) -> bool {
        let mut pairs = plan.classes.iter().zip(&self.plan().classes);
        plan.kind.trace().is_some()
            || pairs.any(|(class, measured)| class.data.is_some() && class.data != measured.data)
    }

    /// How each class of `plan` differs from the measured one.
    pub(super) fn changes(&self, plan: &Plan) -> Vec<ClassChange> {
        let is_trace = plan.kind.trace().is_some();
        let prefixes = |class: &Class| (class.prefix_length(), class.prefix_count());
        let change = |(class, measured): (&Class, &Class)| ClassChange {
            source: is_trace || class.data != measured.data,
            reply_lengths: is_trace || class.output_tokens != measured.output_tokens,
            prefixes: is_trace || prefixes(class) != prefixes(measured),
        };
        plan.classes.iter().zip(&self.plan().classes).map(change).collect()
    }

    /// The workload of `question`, with the forecast of its requests. Refuses what the model does not cover.
    pub(super) fn forecast_of(&self, question: &Question) -> Result<(Arc<Workload>, Forecast), Invalid> {
        let plan = &question.plan;
        let workload = match &question.workload {
            Some(workload) => workload.clone(),
            None if self.needs_files(plan) => {
                return Err(Invalid::new(
                    "the question’s dataset or trace has not been read",
                    "Use `loadline predict`",
                ));
            }
            None => self.run.workload_of(plan)?,
        };
        let images = |class: &Class| (class.image_count(), class.image_size);
        let has_other_images = plan.classes.iter().map(images).ne(self.plan().classes.iter().map(images));
        let uncovered =
            [(workload.mix.has_conversations(), "conversations"), (has_other_images, "other images")];
        if let Some((_, what)) = uncovered.into_iter().find(|&(applies, _)| applies) {
            return Err(Invalid::new(
                format!("the model does not cover {what}"),
                "Measure them with `loadline sweep`",
            ));
        }
        let forecast = self.forecast.of_other(&workload, &self.changes(plan), self.run.template_tokens());
        Ok((workload, forecast))
    }
}
