//! The editors of a comparison: each run's GPUs and price, the objectives, the demand and the gate.

use leptos::prelude::*;
use loadline_shared::base::format::minute;
use loadline_shared::base::text::Invalid;
use loadline_shared::report::compare::{Lineup, Profile};
use loadline_view::edit::{self, DEMAND};
use loadline_view::protocol::{Pairing, ServerCost};
use loadline_view::words::GATE_LABEL;

use super::charts::LineKey;
use super::state::{ComparisonState, JUDGE_ALL, Loaded};
use crate::components::{Judged, NOT_GIVEN, ObjectivesPanel, ServerCostFields, ValueField};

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
    let (key, saved) = (StoredValue::new(name.clone()), profile.member.cost);
    let typed = Signal::derive(move || pairing.read().server(&key.read_value()));
    let change = move |server: ServerCost| pairing.write().set_server(key.get_value(), server);
    view! { <ServerCostFields nth name saved typed change /> }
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
    view! {
        <aside class="stack">
            {(!lineup.all().all(Profile::is_batch)).then(|| objectives(state))}
            {sizing}
            <section class="panel stack" aria-labelledby="gating">
                <div><h2 id="gating">"Regression gate"</h2><p class="note">"The gate fails if a figure is clearly worse than you allow, if errors rise, or if the replies get worse."</p></div>
                {field("max-regression", "Allowed regression, %", "No gate".into(), |pairing| &mut pairing.max_regression, |text| edit::max_regression(text).err())}
                {field("gate", GATE_LABEL, "All, or a list: capacity, ttft.p95".into(), |pairing| &mut pairing.gate, |text| edit::gates(text).err())}
            </section>
        </aside>
    }
}

fn objectives(state: ComparisonState) -> impl IntoView {
    let judged = Memo::new(move |_| {
        let Loaded { selection, lineup } = state.loaded.get()?;
        Some(Judged {
            api: lineup.runs[0].member.api,
            classes: lineup.runs[0].classes.clone(),
            is_original: selection.slo.is_empty(),
        })
    });
    view! {
        <ObjectivesPanel
            judged
            slo=Signal::derive(move || state.pairing.read().slo.clone())
            choose=move |slo: String| state.pairing.write().slo = slo
            note="All runs are judged by these limits. Change one, and the comparison is updated."
            refusal={(!state.can_judge_again()).then_some(JUDGE_ALL)}
        />
    }
}
