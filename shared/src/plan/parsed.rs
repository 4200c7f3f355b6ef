//! The plan that a run works with.

use std::collections::BTreeMap;
use std::time::Duration;

use super::audio::AudioSeconds;
use super::budget::Budgets;
use super::class::{self, Class};
use super::cost::Cost;
use super::endpoint::{Api, Endpoint};
use super::engines::{self, Engine, Variant};
use super::file::PlanFile;
use super::inferred::Inferred;
use super::kind::RunKind;
use super::length::Length;
use super::limits::Limits;
use super::listen::ListenAddress;
use super::slo::Objectives;
use super::target::Target;
use super::tune::TunePlan;
use super::values::{Salt, Text};
use crate::FORMAT;
use crate::base::text::Invalid;
use crate::base::units::{Count, Span};

/// The lengths of a request that only tries a server. They are short, because the server may charge by the token.
const SHORT_INPUT: Length = Length::Fixed(32);
const SHORT_OUTPUT: Length = Length::Fixed(16);
const SHORT_AUDIO: AudioSeconds = AudioSeconds::fixed(Duration::from_secs(1));

/// The settings that are in effect in a run. [`PlanFile::resolve`] makes one.
#[derive(Debug, Clone, PartialEq)]
pub struct Plan {
    /// The kind of run, with the settings that only this kind has.
    pub kind: RunKind,
    /// The server, and how to speak to it. A batch has no URL here until it is [aimed](Self::aimed_at).
    pub target: Target,
    /// The kinds of conversation to send.
    pub classes: Vec<Class>,
    /// Safety limits on the whole run.
    pub limits: Limits,
    /// The figures that sizing needs.
    pub cost: Cost,
    /// The seed of the random arrivals, lengths and text.
    pub seed: u64,
    /// The salt that opens each prompt, or `None` for a new one in each run.
    pub salt: Option<Salt>,
    /// The number of threads that make load, or `None` for one for each core.
    pub threads: Option<Count>,
    /// Whether the tasks of a job make the load together.
    pub distributed: bool,
    /// How long the tasks of a job wait for each other.
    pub join_timeout: Option<Span>,
    /// Whether the text of every reply is saved.
    pub save_replies: bool,
    /// Where the run serves live metrics for Prometheus.
    pub prometheus: Option<ListenAddress>,
    /// Notes on what was measured.
    pub labels: BTreeMap<String, Text>,
    /// Which of the values above the user did not choose.
    pub inferred: Inferred,
}

impl Default for Plan {
    fn default() -> Self {
        Self::unchecked(PlanFile::default())
    }
}

impl Plan {
    /// Takes a file's values as they are. This is for the plan of a run that has already happened, which need not
    /// pass today's checks: an import may name no server, and a snapshot has lost its paths.
    pub fn unchecked(file: PlanFile) -> Self {
        Self {
            kind: RunKind::of(&file),
            target: file.target,
            classes: file.classes,
            limits: file.limits,
            cost: file.cost,
            seed: file.seed,
            salt: file.salt,
            threads: file.threads,
            distributed: file.distributed,
            join_timeout: file.join_timeout,
            save_replies: file.save_replies,
            prometheus: file.prometheus,
            labels: file.labels,
            inferred: file.inferred,
        }
    }

    /// The file that a run saves: the values in effect, and the record of the inferred ones.
    pub fn to_file(&self) -> PlanFile {
        PlanFile {
            format: FORMAT,
            seed: self.seed,
            salt: self.salt.clone(),
            threads: self.threads,
            distributed: self.distributed,
            join_timeout: self.join_timeout,
            save_replies: self.save_replies,
            prometheus: self.prometheus,
            labels: self.labels.clone(),
            target: self.target.clone(),
            load: self.kind.to_table(),
            limits: self.limits.clone(),
            cost: self.cost,
            classes: self.classes.clone(),
            engines: self.engines().to_vec(),
            tune: TunePlan::default(),
            inferred: self.inferred.clone(),
        }
    }

    /// The text of the file that a run saves.
    pub fn to_toml(&self) -> Result<String, Invalid> {
        self.to_file().to_toml()
    }

    /// Changes the plan through its file form, without checking it again.
    pub fn edit<R>(&mut self, change: impl FnOnce(&mut PlanFile) -> R) -> R {
        let mut file = self.to_file();
        let result = change(&mut file);
        *self = Self::unchecked(file);
        result
    }

    /// The same server, with no load and with one class of short synthetic requests, to try the server or to warm it up.
    pub fn with_short_requests(mut self) -> Self {
        let api = self.api();
        let output = api.generates().then_some(SHORT_OUTPUT);
        (self.kind, self.target.tokenizer) = (RunKind::default(), None);
        self.classes.truncate(1);
        for class in &mut self.classes {
            class.clear_source();
            class.clear_conversations();
            (class.grader, class.canaries) = (None, None);
            (class.input_tokens, class.output_tokens) =
                ((!api.takes_audio()).then_some(SHORT_INPUT), output.clone());
            (class.inputs, class.audio_seconds) = (None, api.takes_audio().then_some(SHORT_AUDIO));
        }
        self
    }

    /// Whether both plans have the same values in effect, whoever chose the values.
    pub fn is_same_run(&self, other: &Self) -> bool {
        *self == Self { inferred: self.inferred.clone(), ..other.clone() }
    }

    /// Records what the server's list of models and the probe have changed since the plan was `chosen`.
    pub fn record_learnt(&mut self, chosen: &Self) {
        self.inferred.record_learnt(&chosen.target, &self.target);
    }

    /// The command that makes this kind of run.
    pub fn verb(&self) -> &'static str {
        match self.kind {
            RunKind::Sweep(_) => "sweep",
            RunKind::Batch(_) => "batch",
            _ => "run",
        }
    }

    /// Whether the run is a sweep.
    pub fn is_sweep(&self) -> bool {
        matches!(self.kind, RunKind::Sweep(_))
    }

    /// Whether the run is a batch.
    pub fn is_batch(&self) -> bool {
        matches!(self.kind, RunKind::Batch(_))
    }

    /// The engines of a batch. Other kinds of run have none.
    pub fn engines(&self) -> &[Engine] {
        match &self.kind {
            RunKind::Batch(batch) => &batch.engines,
            _ => &[],
        }
    }

    /// The position of the engine that has this name.
    pub fn engine(&self, name: &str) -> Result<usize, Invalid> {
        engines::position(self.engines(), name)
    }

    /// Each engine of a batch with each combination of its options, in the order in which they are measured.
    pub fn variants(&self) -> Vec<Variant> {
        engines::variants(self.engines())
    }

    /// The plan by which the requests to one engine of a batch are made.
    pub fn aimed_at(&self, variant: &Variant) -> Self {
        Self { target: variant.aim(&self.target), ..self.clone() }
    }

    /// The API that the requests use.
    pub fn api(&self) -> Api {
        self.target.api()
    }

    /// Whether the run is a sweep with no limit on what it sends, and the user has not allowed that.
    pub fn is_unbounded(&self) -> bool {
        let max_rate = self.limits.max_rate.filter(|rate| rate.get().is_finite());
        self.is_sweep() && Limits { max_errors: None, max_rate, ..self.limits } == Limits::default()
    }

    /// The model that the plan names, or `None` if the server has to be asked for one.
    pub fn named_model(&self) -> Option<&str> {
        let deployment = self.target.endpoint().and_then(Endpoint::deployment);
        let all_classes_name_one = self.classes.iter().all(|class| class.model.is_some());
        let first_class = self.classes.first().filter(|_| all_classes_name_one);
        self.target.model.as_deref().or(deployment).or_else(|| first_class?.model.as_deref())
    }

    /// Whether any prompt is synthetic, in whole or in part.
    pub fn makes_text(&self) -> bool {
        let is_synthetic =
            |class: &Class| class.data.is_none() || class.prefix_length() > 0 || class.canaries.is_some();
        !self.api().takes_audio() && self.classes.iter().any(is_synthetic)
    }

    /// Names `class` in an error, if the plan has several classes.
    pub fn with_class_name(&self, class: &Class, invalid: Invalid) -> Invalid {
        class::with_class_name(&self.classes, class, invalid)
    }

    /// The paths of the datasets and of the trace. A dataset on the hub has none.
    pub fn files_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let trace = match &mut self.kind {
            RunKind::Sweep(sweep) => sweep.trace.as_mut(),
            RunKind::Trace { path, .. } => Some(path),
            _ => None,
        };
        self.classes.iter_mut().filter_map(Class::data_path_mut).chain(trace)
    }

    /// The SLO of each class that has one.
    pub fn objectives(&self) -> Objectives {
        self.classes.iter().filter_map(|class| Some((class.name.clone(), class.slo.clone()?))).collect()
    }

    /// The latency budget of each class that has one.
    pub fn budgets(&self) -> Budgets {
        let with_budget = self.classes.iter().filter(|class| !class.budget.is_empty());
        with_budget.map(|class| (class.name.clone(), class.budget.clone())).collect()
    }

    /// Refuses ceilings that leave nothing of their class's TTFT objective.
    pub fn check_budgets(&self) -> Result<(), Invalid> {
        class::check_budgets(&self.classes)
    }
}
