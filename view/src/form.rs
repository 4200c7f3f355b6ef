//! The app's form for a new run: the text of each field as it is typed, and the plan or the errors that the text
//! gives.

mod ceilings;
mod classes;
mod command;
mod objectives;

use std::collections::BTreeMap;

use loadline_shared::base::text::Invalid;
use loadline_shared::plan::endpoint::Address;
use loadline_shared::plan::settings::{self, Control, Group, Setting, setting};
use loadline_shared::plan::{
    Cost, Engine, EngineTarget, LoadKind, Mode, Plan, PlanFile, Preset, is_secret_header,
};

pub use self::ceilings::TypedCeilings;
use self::classes::ClassForm;
pub use self::classes::Source;
pub use self::command::command;
pub use self::objectives::{ERRORS, PERCENTILES, Rule, Rules};

/// The field beside which the errors of a hidden class are shown.
const ANOTHER_CLASS: &str = "class-name";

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
        if let Err(invalid) = field.write(plan, &values) {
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
}

impl Default for Form {
    /// A first run that works: a short sweep of the simulated server.
    fn default() -> Self {
        let mut form = Self {
            mode: Mode::Sweep,
            values: Values::new(),
            classes: vec![ClassForm::default()],
            current: 0,
        };
        let values = [
            ("target", "sim"),
            ("engine", "a=sim"),
            ("rate", "5,10"),
            ("concurrency", "1,8"),
            ("pattern", "20:10s,200:5s,20:30s"),
            ("slo", "ttft=450ms,tpot=40ms"),
        ];
        values.into_iter().for_each(|(name, value)| form.set(name, value));
        form.set_source(Source::QuickLook);
        form
    }
}

/// The text of the fields that `plan` sets: either those of its first class, or those that belong to no class.
fn values_of(plan: &PlanFile, is_per_class: bool) -> Values {
    let fields = settings::fields().filter(|field| field.group.is_per_class() == is_per_class);
    fields.filter_map(|field| Some((field.name, field.read(plan)?))).collect()
}

impl Form {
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
            classes: plan.classes.iter().map(ClassForm::of).collect(),
            current: 0,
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
        let class_values = self.classes.get_mut(class).map(|class| &mut class.values);
        let values = if setting(name).group.is_per_class() { class_values } else { Some(&mut self.values) };
        values.map(|values| values.insert(name, value.into()));
    }

    /// Whether the target is the simulated server.
    pub fn is_sim(&self) -> bool {
        self.get("target").parse() == Ok(Address::Sim)
    }

    /// The scheme, host and port of the target, if it is a real server. For a batch, those of all its servers.
    pub fn origin(&self) -> Option<String> {
        if self.mode == Mode::Batch {
            let origin = |line: &str| match line.parse::<Engine>().ok()?.target {
                EngineTarget::Server(address) => address.origin(),
                EngineTarget::InProcess(..) => None,
            };
            return self.get("engine").lines().filter_map(origin).reduce(|all, next| format!("{all} {next}"));
        }
        self.get("target").parse::<Address>().ok()?.origin()
    }

    /// Removes the headers that look like credentials, and returns whether there were any.
    pub fn drop_secret_headers(&mut self) -> bool {
        let is_public = |line: &&str| {
            let (name, value) = line.split_once([':', '=']).unwrap_or((line, ""));
            !is_secret_header(name, value)
        };
        let class_headers = self.classes.iter_mut().filter_map(|class| class.values.get_mut("class-header"));
        let mut had_any = false;
        for headers in class_headers.chain(self.values.get_mut("header")) {
            let (open, secret): (Vec<&str>, Vec<&str>) = headers.lines().partition(is_public);
            if !secret.is_empty() {
                (*headers, had_any) = (open.join("\n"), true);
            }
        }
        had_any
    }

    /// Sets the target, and clears the model. A workload that the user has not changed follows the target: a quick
    /// look for the simulated server, and chat for a real one.
    pub fn aim(&mut self, target: String) {
        let default_source =
            |form: &Self| if form.is_sim() { Source::QuickLook } else { Source::Preset(Preset::Chat) };
        let has_default_source = self.source() == Some(default_source(self));
        self.set("target", target);
        self.set("model", "");
        if has_default_source {
            self.set_source(default_source(self));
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

    fn applies(&self, class: usize, group: Group) -> bool {
        let is_traced =
            self.mode == Mode::Trace || (self.mode == Mode::Sweep && !self.get("trace").trim().is_empty());
        match group {
            Group::Lengths | Group::Data | Group::Workload | Group::Conversations if is_traced => false,
            Group::Lengths => !self.classes[class].has_data,
            Group::Data => self.classes[class].has_data,
            _ => group.is_used_in(self.mode),
        }
    }

    /// The objectives of the shown class, as the rows of an editor.
    pub fn rules(&self) -> Rules {
        Rules::of(self.get("slo").parse().ok().as_ref())
    }

    /// The checked plan, in which the shown class has the objectives of `rules`.
    pub fn plan_with(&self, rules: &Rules) -> Result<Plan, Errors> {
        let (mut form, slo) = (self.clone(), rules.slo());
        let slo = if self.shows(Group::Objectives) { slo } else { Ok(None) };
        if let Ok(slo) = &slo {
            form.set("slo", slo.as_ref().map(ToString::to_string).unwrap_or_default());
        }
        match (form.plan(), slo) {
            (Ok(plan), Ok(_)) => Ok(plan),
            (plan, slo) => {
                Err(plan.err().into_iter().flatten().chain(slo.err().map(|error| ("slo", error))).collect())
            }
        }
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
        let classes = vec![ClassForm { values: class, has_data: false }];
        Self { mode: Mode::Sweep, values, classes, current: 0 }.plan().ok()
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
        let mut errors =
            fill(&mut plan, self.filled(class).filter(|(field, _)| Some(field.name) != left_out));
        // An embedding has no reply, so a reply length that came from a preset is dropped.
        if !plan.target.api().generates() && (class != self.current || self.source().is_some()) {
            plan.classes[0].output_tokens = None;
        }
        let needed = [
            ("target", "there is no server", "Paste its URL, such as localhost:8000"),
            ("engine", "there is no engine", "Give one a line, such as a=localhost:8000"),
            ("rate", "there is no rate", "Give one or several, such as 5,10"),
            ("concurrency", "there is no concurrency", "Give one or several, such as 1,8"),
            ("pattern", "there is no pattern", "Give rates and times, such as 20:10s,200:5s,20:30s"),
            ("data", "there is no file", "Upload one"),
        ];
        let trace = (self.mode == Mode::Trace).then_some(("trace", "there is no trace", "Upload one"));
        let is_missing =
            |field: &Setting| self.applies(class, field.group) && self.get_in(class, field).trim().is_empty();
        let missing = needed.into_iter().chain(trace).filter(|need| is_missing(setting(need.0)));
        errors.extend(missing.map(|(name, cause, remedy)| (name, Invalid::new(cause, remedy))));
        (plan, errors)
    }
}
