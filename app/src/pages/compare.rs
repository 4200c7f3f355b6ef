//! The Compare page, on which the user chooses runs of the results folder and sees their comparison.

mod picker;

use leptos::prelude::*;

use self::picker::Picker;
use super::comparison::{ComparisonState, ComparisonView};
use crate::browser;
use crate::connection::Runner;

#[component]
pub fn Compare(runner: Runner) -> impl IntoView {
    browser::set_title("Compare");
    let state = ComparisonState::served(runner);
    view! {
        <header class="head"><h1>"Compare"</h1></header>
        <Picker runner pairing=state.pairing problem=state.problem />
        <ComparisonView state />
        <Show when=move || !state.has_both_sides()>
            <p class="empty">
                "Tick a base, and one or more runs to compare with it. Tick several runs as the base to allow for the variation between runs."
            </p>
        </Show>
    }
}
