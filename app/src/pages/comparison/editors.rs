//! The editors of a comparison: each run's GPUs and price, the objectives, the demand and the gate.

use leptos::prelude::*;
use loadline_shared::base::format::minute;
use loadline_shared::base::text::Invalid;
use loadline_shared::report::compare::{Lineup, Profile};
use loadline_view::edit::{self, Classes, DEMAND, GPUS, PRICE};
use loadline_view::form::Rules;
use loadline_view::protocol::{Pairing, ServerCost};
use loadline_view::words::GATE_LABEL;

use super::charts::LineKey;
use super::state::{ComparisonState, JUDGE_ALL};
use crate::browser;
use crate::components::{Objectives, Select, ValueField};

const NOT_GIVEN: &str = "Not given";

/// The base and each run, with the GPUs and the price of its server if it is a sweep.
pub fn members(state: ComparisonState, lineup: &Lineup) -> impl IntoView + use<> {
    let profiles = lineup.latest_base().map(|index| &lineup.base[index]).into_iter().chain(&lineup.runs);
    let names = state.pairing.read_untracked().shown(lineup);
    let member = |(nth, (profile, name)): (usize, (&Profile, String))| {
        let role = match (nth, lineup.base.len()) {
            (0, 1) => " (base)".into(),
            (0, runs) => format!(" (the latest of {runs} base runs)"),
            _ => String::new(),
        };
        let member = &profile.member;
        view! {
            <li>
                <div>
                    <LineKey nth />
                    <b>{member.name.clone()}</b>{role}
                    <p class="note">{member.title.clone()}<br />{minute(&member.started_at)}</p>
                </div>
                {profile.is_sweep().then(|| server_fields(state.pairing, nth, name, profile))}
            </li>
        }
    };
    view! { <ul class="members">{profiles.zip(names).enumerate().map(member).collect_view()}</ul> }
}

/// The fields for the server of the run `name`. A blank field shows the value that the run saved.
fn server_fields(
    pairing: RwSignal<Pairing>,
    nth: usize,
    name: String,
    profile: &Profile,
) -> impl IntoView + use<> {
    let (name, saved) = (StoredValue::new(name), profile.member.cost);
    let field = move |setting: &'static str,
                      label: &'static str,
                      saved: Option<String>,
                      part: fn(&mut ServerCost) -> &mut String| {
        let server = move |pairing: &Pairing| pairing.server(&name.read_value());
        let apply = move |text: String| {
            let mut changed = server(&pairing.read_untracked());
            *part(&mut changed) = text;
            pairing.write().set_server(name.get_value(), changed);
        };
        view! {
            <ValueField
                id=format!("{setting}-{nth}")
                label
                name=format!("{label} of {}", name.get_value())
                hint=saved.unwrap_or(NOT_GIVEN.into())
                value=Signal::derive(move || part(&mut server(&pairing.read())).clone())
                check=move |text: &str| edit::cost([(setting, text)]).err()
                apply
            />
        }
    };
    view! {
        <div class="fields">
            {field(GPUS, "GPUs", saved.gpus.map(|gpus| gpus.to_string()), |server| &mut server.gpus)}
            {field(PRICE, "Price per hour", saved.cost_per_hour.map(|price| price.to_string()), |server| &mut server.cost_per_hour)}
        </div>
    }
}

/// The editors of what applies to all runs.
pub fn settings(state: ComparisonState, lineup: &Lineup) -> impl IntoView + use<> {
    let pairing = state.pairing;
    let field = move |id: &'static str,
                      label: &'static str,
                      hint: String,
                      part: fn(&mut Pairing) -> &mut String,
                      check: fn(&str) -> Option<Invalid>| {
        let value = Signal::derive(move || part(&mut pairing.get()).clone());
        let apply = move |text: String| *part(&mut pairing.write()) = text;
        view! { <ValueField id label hint value check apply /> }
    };
    let demands: Vec<_> = lineup.all().map(|run| run.member.cost.demand).collect();
    let saved_demand = match demands.iter().all(|demand| *demand == demands[0]) {
        true => demands[0].map_or(NOT_GIVEN.into(), |demand| demand.to_string()),
        false => "As saved with each run".into(),
    };
    let sizing = lineup.all().any(Profile::is_sweep).then(|| {
        let check = |text: &str| edit::cost([(DEMAND, text)]).err();
        view! {
            <section class="panel stack" aria-labelledby="sizing">
                <h2 id="sizing">"Demand"</h2>
                {field(DEMAND, "Requests per second to serve", saved_demand, |pairing| &mut pairing.demand, check)}
            </section>
        }
    });
    let classes = lineup.runs[0].classes.clone();
    view! {
        <aside class="stack">
            {(!lineup.all().all(Profile::is_batch)).then(|| view! { <ObjectivesPanel state classes /> })}
            {sizing}
            <section class="panel stack" aria-labelledby="gating">
                <div><h2 id="gating">"Regression gate"</h2><p class="note">"The gate fails if a figure is clearly worse than you allow, or if errors rise."</p></div>
                {field("max-regression", "Allowed regression, %", "No gate".into(), |pairing| &mut pairing.max_regression, |text| edit::max_regression(text).err())}
                {field("gate", GATE_LABEL, "All, or a list: capacity, ttft.p95".into(), |pairing| &mut pairing.gate, |text| edit::gates(text).err())}
            </section>
        </aside>
    }
}

/// The editor of the objectives that all runs are judged by. `classes` has those in force when it is drawn.
#[component]
fn ObjectivesPanel(state: ComparisonState, classes: Classes) -> impl IntoView {
    let options: Vec<(String, String)> =
        classes.iter().map(|(name, _)| (name.clone(), format!("Class {name}"))).collect();
    let class = RwSignal::new(classes.first().map(|(name, _)| name.clone()).unwrap_or_default());
    let (in_force, rules) = (StoredValue::new(classes), RwSignal::new(Rules::default()));
    // The objectives that apply while none are chosen, once they are known.
    let original = StoredValue::new(None::<Classes>);
    let show_class = move || {
        let all = in_force.read_value();
        let shown = all.iter().find(|(name, _)| *name == class.get_untracked());
        rules.set(Rules::of(shown.and_then(|(_, slo)| slo.as_ref())));
    };
    show_class();
    // The objectives also change by a reset, or by a new address.
    Effect::new(move || {
        let Some(loaded) = state.loaded.get() else { return };
        let judged_by = &loaded.lineup.runs[0].classes;
        if loaded.selection.slo.is_empty() {
            original.set_value(Some(judged_by.clone()));
        }
        if *judged_by != *in_force.read_value() {
            in_force.set_value(judged_by.clone());
            show_class();
        }
    });
    Effect::new(move || {
        let (typed, mut all) = (rules.read().in_force(), in_force.get_value());
        all.iter_mut()
            .filter(|(name, _)| *name == class.get_untracked())
            .for_each(|(_, slo)| slo.clone_from(&typed));
        if all != *in_force.read_value() {
            let is_original = original.read_value().as_ref() == Some(&all);
            state.pairing.write().slo = if is_original { String::new() } else { edit::chosen_slo(&all) };
            in_force.set_value(all);
        }
    });
    let choose = move |name: String| {
        class.set(name);
        show_class();
    };
    let reset = move |_| {
        browser::focus("#add-objective");
        show_class();
        state.pairing.write().slo.clear();
    };
    let note = match state.can_judge_again() {
        true => "All runs are judged by these limits. Change one, and the comparison is updated.".into(),
        false => format!("These runs are too large for the page to judge them again. {JUDGE_ALL}.")
            .replace('`', ""),
    };
    view! {
        <section class="panel stack" aria-labelledby="slo">
            <div><h2 id="slo">"Objectives (SLO)"</h2><p class="note">{note}</p></div>
            {(options.len() > 1).then(|| view! { <Select label="Class" options value=class choose /> })}
            <fieldset class="stack" disabled=!state.can_judge_again()><Objectives rules applies_at_once=true /></fieldset>
            <Show when=move || !state.pairing.read().slo.is_empty()>
                <button type="button" on:click=reset>"Reset the objectives"</button>
            </Show>
        </section>
    }
}
