//! The classes of a run that has several.

use leptos::prelude::*;
use loadline_view::table::Table;

use super::judging::Judging;
use crate::browser;
use crate::components::{Select, Steps};

/// The names of the classes in the order of the plan. A run with only one class has none to choose from.
fn names(judging: Judging) -> Vec<String> {
    let classes = &judging.run.read_value().plan.classes;
    classes.iter().filter(|_| classes.len() > 1).map(|class| class.name.clone()).collect()
}

#[component]
pub fn ClassChoice(judging: Judging) -> impl IntoView {
    let options: Vec<(String, String)> =
        names(judging).into_iter().map(|name| (name.clone(), format!("Class {name}"))).collect();
    (!options.is_empty()).then(|| view! { <Select label="Class" options value=judging.class choose=move |name: String| judging.choose_class(name) /> })
}

#[component]
pub fn ClassTables(judging: Judging) -> impl IntoView {
    let table = move |name: String| {
        let (title, name) = (format!("Class {name}"), StoredValue::new(name));
        let table = Memo::new(move |_| Table::of_class(&judging.report.read(), &name.read_value()));
        let current = Signal::derive(move || {
            judging.step.get().filter(|_| *judging.class.read() == *name.read_value())
        });
        let choose = Callback::new(move |step: usize| {
            judging.choose_class(name.get_value());
            judging.choose_step(step);
            browser::focus("#step");
        });
        view! {
            <h3 class="class">{title.clone()}</h3>
            <div class="scroll" tabindex="0" role="group" aria-label=title><Steps table current choose /></div>
        }
    };
    names(judging).into_iter().map(table).collect_view()
}
