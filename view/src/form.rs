//! The app's form for a new run: the text of each field as it is typed, and the plan or the errors that the text
//! gives.

mod ceilings;
mod classes;
mod command;
mod files;
mod objectives;
mod secrets;
mod server;
mod stored;

use std::collections::BTreeMap;

use loadline_shared::base::text::{Invalid, List};
use loadline_shared::plan::endpoint::Address;
use loadline_shared::plan::endpoint::Api;
use loadline_shared::plan::settings::{self, Control, Group, Setting, setting};
use loadline_shared::plan::{Cost, LoadKind, Mode, Plan, PlanFile, Preset};

pub use self::ceilings::TypedCeilings;
use self::classes::ClassForm;
pub use self::classes::Source;
pub use self::command::command;
pub(crate) use self::command::{flag, quoted};
pub use self::files::FileRequest;
pub use self::objectives::{CORRECT, ERRORS, PERCENTILES, Rule, Rules};
use self::server::{RealServer, SIM, engines_for};

/// The field beside which the errors of a hidden class are shown.
const ANOTHER_CLASS: &str = "class-name";
const INPUT_TOKENS: &str = "input-tokens";

/// The errors of a form, by the name of the field that each is shown beside.
pub type Errors = BTreeMap<&'static str, Invalid>;

/// The cost that the sizing fields give.
pub fn cost(typed: impl Iterator<Item = (&'static Setting, String)>) -> Result<Cost, Errors> {
    let mut plan = PlanFile::default();
    let errors = fill(&mut plan, typed.filter(|(_, text)| !text.trim().is_empty()));
    if errors.is_empty() { Ok(plan.cost) } else { Err(errors) }
}

/// Writes each field's text into `plan`, and returns the errors.
fn fill(plan: &mut PlanFile, typed: impl Iterator<Item = (&'static Setting, impl AsRef<str>)>) -> Errors {
    let mut errors = Errors::new();
    for (field, text) in typed {
        let values = match field.control {
            Control::Lines => text.as_ref().lines().filter(|line| !line.trim().is_empty()).collect(),
            _ => vec![text.as_ref()],
        };
        let written = match field.name {
            // The flag of this field takes more than its key does: a list of lengths, for a batch.
            INPUT_TOKENS => {
                settings::apply_flags(plan, |flag| (flag == INPUT_TOKENS).then(|| values.clone()))
            }
            _ => field.write(plan, &values),
        };
        if let Err(invalid) = written {
            errors.insert(field.name, invalid);
        }
    }
    errors
}

/// The text of each field, by the field's name. A blank field leaves its key at the default.
type Values = BTreeMap<&'static str, String>;

/// A plan as the text of its fields.
#[derive(Debug, Clone, PartialEq)]
pub struct Form {
    /// The kind of run, which decides the fields that apply.
    pub mode: Mode,
    values: Values,
    /// The fields of each class. There is always at least one class.
    classes: Vec<ClassForm>,
    /// The index of the class whose fields are shown.
    current: usize,
    real_server: RealServer,
    /// The names of the credentials that were left out of the saved plan or the stored form that this form came from.
    missing_secrets: Vec<String>,
}

impl Default for Form {
    /// A first run that works: a short sweep of the simulated server.
    fn default() -> Self {
        let mut form = Self::of(&PlanFile::default());
        form.classes = vec![ClassForm::default()];
        let values = [
            ("target", SIM),
            ("engine", &engines_for(SIM)),
            ("rate", "5,10"),
            ("concurrency", "1,8"),
            ("pattern", "20:10s,200:5s,20:30s"),
            ("slo", objectives::starting_slo(Api::default())),
        ];
        values.into_iter().for_each(|(name, value)| form.set(name, value));
        form.fill_source(0, Source::QuickLook);
        form
    }
}

/// The text of the fields that `plan` sets: either those of its first class, or those that belong to no class.
fn values_of(plan: &PlanFile, is_per_class: bool) -> Values {
    let fields = settings::fields().filter(|field| field.group.is_per_class() == is_per_class);
    fields.filter_map(|field| Some((field.name, field.read(plan)?))).collect()
}

impl Form {
    /// The sweep of a tune, with a typical workload. The simulated server stands in for each candidate's.
    pub fn for_tune() -> Self {
        let mut form = Self::default();
        form.fill_source(0, Source::Preset(Preset::Chat));
        form
    }

    /// Reads a plan file. Like a file for `--plan`, it may lack the target or the load.
    pub fn open(text: &str) -> Result<Self, Invalid> {
        let mut plan = PlanFile::from_toml(text)?;
        plan.remove_inferred();
        // The user may point the form at another server, and the probe will learn these keys again.
        if plan.target.probe {
            plan.remove_learnt();
        }
        plan.drop_unused();
        let mut completed = plan.clone();
        if completed.mode() == Some(Mode::Batch) {
            if completed.engines.is_empty() {
                completed.engines.push("sim".parse()?);
            }
        } else {
            completed.target.url.get_or_insert(Address::Sim);
            completed.load.kind =
                completed.load.kind.or((completed.load.listed_steps() == 0).then_some(LoadKind::Sweep));
        }
        completed.resolve()?;
        let mut form = Self::of(&plan);
        form.share_server();
        // A saved plan spells out its defaults. They are blanked, so that the user's own choices stand out.
        let Ok(resolved) = form.plan() else { return Ok(form) };
        for field in settings::fields().filter(|field| matches!(field.control, Control::Choice(_))) {
            let mut plainer = form.clone();
            plainer.set(field.name, "");
            if plainer.plan().is_ok_and(|plan| plan.is_same_run(&resolved)) {
                form = plainer;
            }
        }
        Ok(form)
    }

    fn of(plan: &PlanFile) -> Self {
        Self {
            mode: plan.mode().unwrap_or(Mode::Sweep),
            values: values_of(plan, false),
            classes: ClassForm::all_of(plan),
            current: 0,
            real_server: RealServer::default(),
            missing_secrets: Vec::new(),
        }
    }

    /// The text of a field. A field of a class is that of the shown class.
    pub fn get(&self, name: &str) -> &str {
        self.get_in(self.current, setting(name))
    }

    fn get_in(&self, class: usize, field: &Setting) -> &str {
        let values = if field.group.is_per_class() { &self.classes[class].values } else { &self.values };
        values.get(field.name).map_or("", String::as_str)
    }

    /// Sets the text of a field. A field of a class is that of the shown class.
    pub fn set(&mut self, name: &'static str, value: impl Into<String>) {
        self.set_in(self.current, name, value);
    }

    /// Sets the text of a field of any class. Nothing happens if that class has been removed.
    pub fn set_in(&mut self, class: usize, name: &'static str, value: impl Into<String>) {
        match name {
            "api" => self.set_with_workloads(name, value.into()),
            _ => self.store(class, name, value.into()),
        }
    }

    fn store(&mut self, class: usize, name: &'static str, value: String) {
        let field = setting(name);
        self.missing_secrets.retain(|missing| *missing != secrets::part_of(field));
        if !field.group.is_per_class() {
            self.values.insert(name, value);
        } else if let Some(class) = self.classes.get_mut(class) {
            class.values.insert(name, value);
            class.rules.take_if(|_| field.group == Group::Objectives);
        }
    }

    /// Whether any field of the group has a value.
    pub fn sets_any(&self, group: Group) -> bool {
        self.filled(self.current).any(|(field, _)| field.group == group)
    }

    /// Whether the group's fields apply to the kind of run and to the shown class.
    pub fn shows(&self, group: Group) -> bool {
        self.applies(self.current, group)
    }

    /// Whether the requests come from a trace.
    pub fn is_traced(&self) -> bool {
        self.mode == Mode::Trace
            || (Group::Trace.is_used_in(self.mode) && !self.get("trace").trim().is_empty())
    }

    fn applies(&self, class: usize, group: Group) -> bool {
        let is_traced = self.is_traced();
        match group {
            _ if !group.is_used_by(self.api()) => false,
            Group::Lengths | Group::Data | Group::Workload | Group::Conversations | Group::Items
                if is_traced =>
            {
                false
            }
            Group::Replicas if self.is_sim() => false,
            Group::Lengths | Group::Audio => !self.classes[class].has_data,
            Group::Data => self.classes[class].has_data,
            _ => group.is_used_in(self.mode),
        }
    }

    /// The checked plan, in which the shown class has the objectives of `rules`.
    pub fn plan_with(&self, rules: &Rules) -> Result<Plan, Errors> {
        let mut form = self.clone();
        form.set_rules(rules);
        form.plan()
    }

    /// The checked plan, or the errors that prevent it.
    pub fn plan(&self) -> Result<Plan, Errors> {
        let draft = self.draft(None)?;
        if let Some(unused) = draft.clone().drop_unused().iter().find(|unused| unused.key.is_some()) {
            let is_shown = self.filled(self.current).any(|(field, _)| field.name == unused.flag);
            return Err(Errors::from([(
                if is_shown { unused.flag } else { ANOTHER_CLASS },
                unused.refusal(),
            )]));
        }
        draft.resolve().map_err(|invalid| {
            // Some keys contradict each other. The error is shown beside the last field whose removal changes it.
            let is_cause = |field: &&Setting| {
                self.draft(Some(field.name))
                    .is_ok_and(|plan| plan.resolve().err().is_none_or(|other| other != invalid))
            };
            let blamed = self.filled(self.current).rev().map(|(field, _)| field).find(is_cause);
            let subject = if self.mode == Mode::Batch { "engine" } else { "target" };
            let elsewhere = if self.classes.len() > 1 { ANOTHER_CLASS } else { subject };
            Errors::from([(blamed.map_or(elsewhere, |field| field.name), invalid)])
        })
    }

    /// A plan with only the fields that say how to reach the server, so that errors in other fields do not matter.
    pub fn connection(&self) -> Option<Plan> {
        if self.mode == Mode::Batch {
            return None;
        }
        let (mut values, mut class) = (self.values.clone(), self.classes[0].values.clone());
        values.retain(|&name, _| matches!(setting(name).group, Group::Target | Group::Model | Group::Server));
        class.retain(|name, _| ["extra-body", "class-model", "class-header"].contains(name));
        let classes = vec![ClassForm { values: class, ..ClassForm::default() }];
        Self { values, classes, ..Self::of(&PlanFile::default()) }.plan().ok()
    }

    /// The fields that apply to a class and are not blank.
    fn filled(&self, class: usize) -> impl DoubleEndedIterator<Item = (&'static Setting, &str)> {
        let applying = settings::fields().filter(move |field| self.applies(class, field.group));
        applying
            .map(move |field| (field, self.get_in(class, field).trim()))
            .filter(|(_, value)| !value.is_empty())
    }

    /// The plan as it is typed, without the field `left_out`. That field is left out of the shown class only.
    fn draft(&self, left_out: Option<&str>) -> Result<PlanFile, Errors> {
        let (mut plan, mut errors) = self.draft_with(self.current, left_out);
        let mut classes = Vec::new();
        for (nth, name) in self.class_names().iter().enumerate() {
            if nth == self.current {
                classes.append(&mut plan.classes);
                continue;
            }
            let (mut other, other_errors) = self.draft_with(nth, None);
            let class_error = other_errors.into_iter().find(|(name, _)| setting(name).group.is_per_class());
            errors.extend(class_error.map(|(_, invalid)| (ANOTHER_CLASS, invalid.in_class(name))));
            classes.append(&mut other.classes);
        }
        if errors.is_empty() { Ok(PlanFile { classes, ..plan }) } else { Err(errors) }
    }

    /// The plan as it is typed, with only one class and without the field `left_out`.
    fn draft_with(&self, class: usize, left_out: Option<&str>) -> (PlanFile, Errors) {
        let mut plan = PlanFile::default();
        plan.load.kind = (self.mode == Mode::Sweep).then_some(LoadKind::Sweep);
        // An empty list of sizes marks the plan as a batch even while its engines are missing or invalid.
        plan.load.batch_size = (self.mode == Mode::Batch).then(|| List(Vec::new()));
        let mut errors =
            fill(&mut plan, self.filled(class).filter(|(field, _)| Some(field.name) != left_out));
        plan.load.batch_size.take_if(|sizes| sizes.0.is_empty());
        self.name_listed_lengths(class, &mut plan.classes);
        let rules = self.classes[class].rules.as_ref().filter(|_| self.applies(class, Group::Objectives));
        errors.extend(rules.and_then(|rules| rules.slo().err()).map(|invalid| ("slo", invalid)));
        let needed = [
            ("target", "the server’s URL is missing", "Paste it, such as localhost:8000"),
            ("engine", "there is no engine", "Type one on each line, such as a=localhost:8000"),
            ("rate", "the rate is missing", "Type one or several, such as 5,10"),
            ("concurrency", "the number of users is missing", "Type one or several, such as 1,8"),
            (
                "pattern",
                "the pattern is missing",
                "Type each rate with its time, such as 20:10s,200:5s,20:30s",
            ),
            ("data", "the dataset is missing", "Upload a file"),
        ];
        let trace = (self.mode == Mode::Trace).then_some(("trace", "the trace is missing", "Upload a file"));
        let is_missing =
            |field: &Setting| self.applies(class, field.group) && self.get_in(class, field).trim().is_empty();
        let missing = needed.into_iter().chain(trace).filter(|need| is_missing(setting(need.0)));
        errors.extend(missing.map(|(name, cause, remedy)| (name, Invalid::new(cause, remedy))));
        (plan, errors)
    }
}

#[cfg(test)]
mod tests;
