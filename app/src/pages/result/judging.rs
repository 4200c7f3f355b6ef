//! The state of a result page: the SLO, the cost and the step that were chosen, which its address keeps.

use leptos::prelude::*;
use loadline_shared::form::Rules;
use loadline_shared::plan::{Cost, Plan};
use loadline_shared::protocol::ChosenSlo;
use loadline_shared::report::Report;
use loadline_shared::snapshot::Snapshot;
use loadline_shared::text::Invalid;

use super::Origin;
use crate::address;

const SLO: &str = "slo";
const STEP: &str = "step";

#[derive(Clone, Copy)]
pub struct Judging {
    pub run: StoredValue<Snapshot>,
    /// The editor's rows, as they are typed.
    pub rules: RwSignal<Rules>,
    /// The last SLO that they validly gave.
    pub slo: RwSignal<ChosenSlo>,
    /// The last cost that was validly typed.
    pub cost: RwSignal<Cost>,
    pub report: RwSignal<Report>,
    /// The step that shows in detail.
    pub step: Memo<Option<usize>>,
    pub problem: RwSignal<Option<Invalid>>,
    chosen_step: RwSignal<Option<usize>>,
}

fn own_slo(run: &Snapshot) -> ChosenSlo {
    ChosenSlo(run.plan.objectives().into_values().next())
}

fn step_in_address() -> Option<usize> {
    address::get(STEP)?.parse().ok()
}

impl Judging {
    pub fn new(run: Snapshot, origin: Origin) -> Self {
        let saved_with = match origin {
            Origin::Saved(page) => page.read_value().slo(),
            Origin::Served(..) => None,
        };
        let (usual, problem) =
            (StoredValue::new(saved_with.unwrap_or_else(|| own_slo(&run))), RwSignal::new(None));
        let slo_in_address = move || {
            let given = address::get(SLO).map(|text| text.parse::<ChosenSlo>()).transpose();
            let place = |bad: &Invalid| {
                Invalid::new(format!("the address’s SLO is not used: {}", bad.cause), &bad.remedy)
            };
            problem.set(given.as_ref().err().map(place));
            given.ok().flatten().unwrap_or_else(|| usual.get_value())
        };
        let slo = slo_in_address();
        let (report, chosen_step) =
            (RwSignal::new(run.report_under(Some(&slo))), RwSignal::new(step_in_address()));
        let judging = Self {
            cost: RwSignal::new(run.plan.cost),
            run: StoredValue::new(run),
            rules: RwSignal::new(Rules::of(slo.0.as_ref())),
            slo: RwSignal::new(slo),
            report,
            step: Memo::new(move |_| {
                let report = report.read();
                chosen_step.get().filter(|&step| step < report.steps.len()).or_else(|| report.telling_step())
            }),
            problem,
            chosen_step,
        };
        Effect::new(move || {
            let typed = judging.rules.read().slo().map(ChosenSlo);
            if let Some(slo) = typed.ok().filter(|slo| *slo != *judging.slo.read_untracked()) {
                address::set(SLO, (slo != *usual.read_value()).then(|| slo.to_string()));
                judging.slo.set(slo);
                let objectives = untrack(|| judging.plan()).objectives();
                report.update(|report| report.judge(&judging.run.read_value().summary, &objectives));
            }
        });
        window_event_listener(leptos::ev::hashchange, move |_| {
            judging.rules.set(Rules::of(slo_in_address().0.as_ref()));
            chosen_step.set(step_in_address());
        });
        judging
    }

    /// The run's plan, with the SLO and the cost of the page.
    pub fn plan(self) -> Plan {
        Plan { cost: self.cost.get(), ..self.slo.read().applied_to(&self.run.read_value().plan) }
    }

    pub fn size(self, cost: Cost) {
        if cost != self.cost.get_untracked() {
            self.cost.set(cost);
            self.report.update(|report| report.size(&self.run.read_value().summary, cost));
        }
    }

    pub fn is_edited(self) -> bool {
        self.rules.read().slo().map(ChosenSlo) != Ok(own_slo(&self.run.read_value()))
    }

    pub fn reset(self) {
        self.rules.set(Rules::of(own_slo(&self.run.read_value()).0.as_ref()));
    }

    pub fn choose(self, step: usize) {
        address::set(STEP, Some(step.to_string()));
        self.chosen_step.set(Some(step));
    }
}
