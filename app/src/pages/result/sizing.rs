//! The editor of a result's cost, and the sizing that follows from the cost.

use leptos::prelude::*;
use loadline_shared::plan::settings::{Setting, fields};
use loadline_view::{edit, words};

use super::state::ResultState;
use crate::address;
use crate::components::{ValueField, facts};

/// The page's address keeps the values in force, under the names of their flags.
#[component]
pub fn Sizing(state: ResultState) -> impl IntoView {
    let in_plan =
        move |field: &Setting| field.read(&state.run.read_value().plan.to_file()).unwrap_or_default();
    let check = |field: &Setting, text: &str| edit::cost([(field.name, text)]).err();
    let in_address = move |field: &Setting| {
        let text = address::get(field.name).unwrap_or_else(|| in_plan(field));
        let Some(invalid) = check(field, &text) else { return text };
        state.problem.set(Some(invalid.at(format!("the {} in the address is ignored", field.name))));
        in_plan(field)
    };
    let fields = fields().filter(|field| field.group.is_of_cost());
    let values: Vec<(&Setting, RwSignal<String>)> =
        fields.map(|field| (field, RwSignal::new(in_address(field)))).collect();
    let values = StoredValue::new(values);
    Effect::new(move || {
        let texts: Vec<_> =
            values.read_value().iter().map(|(field, text)| (field.name, text.get())).collect();
        if let Ok(cost) = edit::cost(texts.iter().map(|(name, text)| (*name, text.as_str()))) {
            state.set_cost(cost);
        }
    });
    window_event_listener(leptos::ev::hashchange, move |_| {
        values.read_value().iter().for_each(|&(field, text)| text.set(in_address(field)));
    });
    let input = move |(field, value): (&'static Setting, RwSignal<String>)| {
        let apply = move |text: String| {
            address::set(field.name, (text != in_plan(field)).then(|| text.clone()));
            value.set(text);
        };
        view! { <ValueField id=field.name label=field.label hint=field.hint value=value.into() check=move |text: &str| check(field, text) apply /> }
    };
    view! {
        <section class="panel stack sizing" aria-labelledby="sizing">
            <div>
                <h2 id="sizing">"Sizing"</h2>
                <p class="note">
                    "How many replicas of this server you need, and what they cost. To be safe, this assumes that each replica handles only the lowest likely load."
                </p>
            </div>
            <div class="fields">{values.get_value().into_iter().map(input).collect_view()}</div>
            <dl class="facts words" aria-live="polite">{move || facts(words::sizing(&state.report.read()))}</dl>
        </section>
    }
}
