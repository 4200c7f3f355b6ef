//! The classes of a run that has several.

use leptos::prelude::*;
use loadline_view::table::Table;

use super::state::ResultState;
use crate::browser;
use crate::components::{Select, Steps};

/// The names of the classes in the order of the plan. A run with only one class has none to choose from.
fn names(state: ResultState) -> Vec<String> {
    let classes = &state.run.read_value().plan.classes;
    classes.iter().filter(|_| classes.len() > 1).map(|class| class.name.clone()).collect()
}

#[component]
pub fn ClassChoice(state: ResultState) -> impl IntoView {
    let options: Vec<(String, String)> =
        names(state).into_iter().map(|name| (name.clone(), format!("Class {name}"))).collect();
    (!options.is_empty()).then(|| view! { <Select label="Class" options value=state.class choose=move |name: String| state.choose_class(name) /> })
}

#[component]
pub fn ClassTables(state: ResultState) -> impl IntoView {
    let table = move |name: String| {
        let (title, name) = (format!("Class {name}"), StoredValue::new(name));
        let table = Memo::new(move |_| Table::of_class(&state.report.read(), &name.read_value()));
        let current =
            Signal::derive(move || state.step.get().filter(|_| *state.class.read() == *name.read_value()));
        let choose = Callback::new(move |step: usize| {
            state.choose_class(name.get_value());
            state.choose_step(step);
            browser::focus("#step");
        });
        view! {
            <h3 class="class">{title.clone()}</h3>
            <div class="scroll" tabindex="0" role="group" aria-label=title><Steps table current choose /></div>
        }
    };
    names(state).into_iter().map(table).collect_view()
}
