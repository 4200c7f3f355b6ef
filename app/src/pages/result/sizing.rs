//! The editor of a result's cost, and the sizing that follows from the cost.

use leptos::prelude::*;
use loadline_shared::plan::settings::{Group, Setting, fields};
use loadline_view::{form, words};

use super::state::ResultState;
use crate::address;
use crate::components::facts;

/// The page's address keeps the typed values, under the names of their flags.
#[component]
pub fn Sizing(state: ResultState) -> impl IntoView {
    let in_plan =
        move |field: &Setting| field.read(&state.run.read_value().plan.to_file()).unwrap_or_default();
    let in_address = move |field: &Setting| address::get(field.name).unwrap_or_else(|| in_plan(field));
    let fields = fields().filter(|field| field.group == Group::Sizing);
    let typed: Vec<(&Setting, RwSignal<String>)> =
        fields.map(|field| (field, RwSignal::new(in_address(field)))).collect();
    let typed = StoredValue::new(typed);
    let cost =
        Memo::new(move |_| form::cost(typed.read_value().iter().map(|&(field, text)| (field, text.get()))));
    Effect::new(move || cost.get().into_iter().for_each(|cost| state.set_cost(cost)));
    window_event_listener(leptos::ev::hashchange, move |_| {
        typed.read_value().iter().for_each(|&(field, text)| text.set(in_address(field)));
    });
    let input = move |(field, text): (&'static Setting, RwSignal<String>)| {
        let error = move || cost.get().err().and_then(|mut errors| errors.remove(field.name));
        let edit = move |new: String| {
            address::set(field.name, (new != in_plan(field)).then(|| new.clone()));
            text.set(new);
        };
        view! {
            <label class="field">
                <span>{field.label}</span>
                <input
                    id=field.name
                    inputmode="decimal"
                    autocomplete="off"
                    aria-invalid=move || error().is_some().to_string()
                    prop:value=text
                    on:input:target=move |event| edit(event.target().value())
                />
            </label>
            <p class="error" role="alert">{move || error().map(|error| words::problem(&error))}</p>
        }
    };
    view! {
        <section class="panel stack sizing" aria-labelledby="sizing">
            <div><h2 id="sizing">"Sizing"</h2><p class="note">"All at the SLO load. Replicas go by the low end of its interval."</p></div>
            <div class="fields">{typed.get_value().into_iter().map(input).collect_view()}</div>
            <dl class="facts words" aria-live="polite">{move || facts(words::sizing(&state.report.read()))}</dl>
        </section>
    }
}
