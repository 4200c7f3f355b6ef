//! The state of a result page: the chosen SLO, ceilings, cost, class, step and question. The page's address keeps them.

use leptos::prelude::*;
use loadline_shared::base::stats::Distribution;
use loadline_shared::base::text::Invalid;
use loadline_shared::plan::budget::Ceilings;
use loadline_shared::plan::{ChosenCeilings, ChosenSlo, Cost, Plan};
use loadline_shared::report::snapshot::Snapshot;
use loadline_shared::report::{Measurements, Report};
use loadline_view::edit::TypedQuestion;
use loadline_view::form::Rules;

use super::Origin;
use crate::address;

pub const JUDGE_ALL: &str = "For other objectives or ceilings, run `loadline report RUN --slo OBJECTIVES --budget CEILINGS --export html`";

const SLO: &str = "slo";
const BUDGET: &str = "budget";
const CLASS: &str = "class";
const STEP: &str = "step";
/// The keys of the parts of the question begin with this.
const WHAT_IF: &str = "if-";

/// The signals that the components of a result page share.
#[derive(Clone, Copy)]
pub struct ResultState {
    pub run: StoredValue<Snapshot>,
    /// The class whose objectives and details are shown.
    pub class: RwSignal<String>,
    /// The rows of the shown class in the SLO editor, as they are typed.
    pub rules: RwSignal<Rules>,
    /// The SLO in force for each class.
    pub slo: RwSignal<ChosenSlo>,
    /// The ceilings in force for each class.
    pub ceilings: RwSignal<ChosenCeilings>,
    /// The cost in force.
    pub cost: RwSignal<Cost>,
    pub report: RwSignal<Report>,
    /// The question of the "What if" section.
    pub what_if: RwSignal<TypedQuestion>,
    /// The step that is shown in detail.
    pub step: Memo<Option<usize>>,
    pub problem: RwSignal<Option<Invalid>>,
    /// The times from a chunk to its paint in this browser, once a request has been replayed.
    pub rendering: RwSignal<Option<Distribution>>,
    chosen_step: RwSignal<Option<usize>>,
    /// The SLO that applies when the address has none.
    default_slo: StoredValue<ChosenSlo>,
    /// The figures that no objective changes. A page with only a sample of the requests has none.
    measurements: StoredValue<Option<Measurements>>,
}

fn class_in_address(plan: &Plan) -> Option<String> {
    address::get(CLASS).filter(|name| plan.classes.iter().any(|class| class.name == *name))
}

fn rules_of(plan: &Plan, class: &str) -> Rules {
    Rules::of(plan.objectives().get(class))
}

fn can_change(run: &Snapshot) -> Result<(), Invalid> {
    match run.is_sample() {
        true => Err(Invalid::new("this page has only a sample of the requests", JUDGE_ALL)),
        false => Ok(()),
    }
}

fn step_in_address() -> Option<usize> {
    address::get(STEP)?.parse().ok()
}

/// A signal of the question that the address keeps. If the address has none at first, it is the `saved` one.
fn question_in_address(saved: TypedQuestion) -> RwSignal<TypedQuestion> {
    let read = || TypedQuestion::from_parts(|name| address::get(&format!("{WHAT_IF}{name}")));
    let question = RwSignal::new(Some(read()).filter(|asked| !asked.is_empty()).unwrap_or(saved));
    Effect::new(move || {
        let (asked, kept) = (question.get(), read());
        let changed = TypedQuestion::names().filter(|name| asked.get(name) != kept.get(name));
        changed.for_each(|name| address::set(&format!("{WHAT_IF}{name}"), asked.get(name)));
    });
    window_event_listener(leptos::ev::hashchange, move |_| question.set(read()));
    question
}

impl ResultState {
    pub fn new(run: Snapshot, origin: Origin) -> Self {
        let (saved_with, saved_question) = match origin {
            Origin::Saved(page) => (page.read_value().slo(), page.read_value().what_if()),
            Origin::Served(..) => (None, TypedQuestion::default()),
        };
        let (run, problem) = (StoredValue::new(run), RwSignal::new(None));
        let for_each_class = move |slo: ChosenSlo| ChosenSlo::of(&slo.applied_to(&run.read_value().plan));
        let default_slo = StoredValue::new(for_each_class(saved_with.unwrap_or_default()));
        let slo_in_address = move || {
            let read = |text: String| {
                can_change(&run.read_value())?;
                text.parse().and_then(|slo: ChosenSlo| slo.check(&run.read_value().plan).map(|()| slo))
            };
            let given = address::get(SLO).map(read).transpose();
            problem.set(
                given.clone().err().map(|invalid| invalid.at("the objectives in the address are ignored")),
            );
            given.ok().flatten().map_or_else(|| default_slo.get_value(), for_each_class)
        };
        let slo = slo_in_address();
        let plan = slo.applied_to(&run.read_value().plan);
        let measurements = run.with_value(|run| (!run.is_sample()).then(|| Measurements::new(&run.summary)));
        let report = report_under(&run.read_value(), measurements.clone(), &plan);
        let class = class_in_address(&plan).or(report.analysis().weakest_class().map(Into::into));
        let class = class.or(plan.classes.first().map(|class| class.name.clone())).unwrap_or_default();
        let (report, chosen_step) = (RwSignal::new(report), RwSignal::new(step_in_address()));
        let state = Self {
            ceilings: RwSignal::new(ChosenCeilings::of(&plan)),
            cost: RwSignal::new(plan.cost),
            run,
            rules: RwSignal::new(rules_of(&plan, &class)),
            class: RwSignal::new(class),
            slo: RwSignal::new(slo),
            report,
            rendering: RwSignal::new(None),
            what_if: question_in_address(saved_question),
            step: Memo::new(move |_| {
                let report = report.read();
                chosen_step
                    .get()
                    .filter(|&step| step < report.steps.len())
                    .or_else(|| report.analysis().key_step())
            }),
            problem,
            chosen_step,
            default_slo,
            measurements: StoredValue::new(measurements),
        };
        state.take_ceilings_in_address();
        Effect::new(move || {
            let typed = state.rules.read().in_force();
            let (mut plan, name) = untrack(|| (state.plan(), state.class.get()));
            plan.classes
                .iter_mut()
                .filter(|class| class.name == name)
                .for_each(|class| class.slo.clone_from(&typed));
            state.set_slo(ChosenSlo::of(&plan));
        });
        window_event_listener(leptos::ev::hashchange, move |_| {
            state.set_slo(slo_in_address());
            state.take_ceilings_in_address();
            state.show(class_in_address(&plan).unwrap_or_else(|| state.class.get_untracked()));
            chosen_step.set(step_in_address());
        });
        state
    }

    /// Whether the page has only a sample of the requests, so that the objectives and the ceilings cannot be changed.
    pub fn is_fixed(self) -> bool {
        self.run.read_value().is_sample()
    }

    fn remake_report(self) {
        let plan = untrack(|| self.plan());
        self.report.set(report_under(&self.run.read_value(), self.measurements.get_value(), &plan));
    }

    fn set_slo(self, slo: ChosenSlo) {
        if slo != *self.slo.read_untracked() && !self.is_fixed() {
            address::set(SLO, (slo != *self.default_slo.read_value()).then(|| slo.to_string()));
            self.slo.set(slo);
            self.remake_report();
        }
    }

    fn take_ceilings_in_address(self) {
        let plan = self.run.read_value().plan.clone();
        let read = |text: String| {
            can_change(&self.run.read_value())?;
            text.parse().and_then(|given: ChosenCeilings| given.check(&plan).map(|()| given))
        };
        match address::get(BUDGET).map(read).transpose() {
            Ok(given) => self.use_ceilings_of(&given.unwrap_or_default().applied_to(&plan)),
            Err(invalid) => self.problem.set(Some(invalid.at("the ceilings in the address are ignored"))),
        }
    }

    /// Gives the page and its report the ceilings of `plan`.
    fn use_ceilings_of(self, plan: &Plan) {
        let (ceilings, run) = (ChosenCeilings::of(plan), self.run.read_value());
        if ceilings != *self.ceilings.read_untracked() && !self.is_fixed() {
            address::set(BUDGET, (ceilings != ChosenCeilings::of(&run.plan)).then(|| ceilings.to_string()));
            self.ceilings.set(ceilings);
            self.remake_report();
        }
    }

    /// Sets the ceilings of the class that is shown.
    pub fn set_ceilings(self, ceilings: Ceilings) {
        let (mut plan, name) = untrack(|| (self.plan(), self.class.get()));
        if let Some(class) = plan.classes.iter_mut().find(|class| class.name == name) {
            class.budget.set_ceilings(ceilings);
        }
        self.use_ceilings_of(&plan);
    }

    pub fn has_other_ceilings(self) -> bool {
        *self.ceilings.read() != ChosenCeilings::of(&self.run.read_value().plan)
    }

    pub fn reset_ceilings(self) {
        self.use_ceilings_of(&self.run.read_value().plan);
    }

    fn show(self, class: String) {
        self.rules.set(rules_of(&untrack(|| self.plan()), &class));
        self.class.set(class);
    }

    pub fn choose_class(self, class: String) {
        address::set(CLASS, Some(class.clone()));
        self.show(class);
    }

    /// The run's plan, with the page's SLO, ceilings and cost.
    pub fn plan(self) -> Plan {
        let plan = self.slo.read().applied_to(&self.run.read_value().plan);
        Plan { cost: self.cost.get(), ..self.ceilings.read().applied_to(&plan) }
    }

    pub fn set_cost(self, cost: Cost) {
        if cost != self.cost.get_untracked() {
            self.cost.set(cost);
            self.report.set(self.report.get_untracked().with_cost(cost));
        }
    }

    /// Whether the SLO in the editor differs from the run's own.
    pub fn is_edited(self) -> bool {
        !self.is_fixed()
            && (self.rules.read().slo().is_err()
                || *self.slo.read() != ChosenSlo::of(&self.run.read_value().plan))
    }

    pub fn reset_slo(self) {
        let run_slo = ChosenSlo::of(&self.run.read_value().plan);
        self.set_slo(run_slo);
        self.show(self.class.get_untracked());
    }

    pub fn choose_step(self, step: usize) {
        address::set(STEP, Some(step.to_string()));
        self.chosen_step.set(Some(step));
    }
}

/// The report of `run` under the objectives, ceilings and cost of `plan`. A sample has only the report that came with it.
fn report_under(run: &Snapshot, measurements: Option<Measurements>, plan: &Plan) -> Report {
    let Some(measurements) = measurements else { return run.report() };
    Report::from_measurements(&run.summary, measurements, &plan.objectives(), &plan.budgets())
        .with_cost(plan.cost)
}
