//! A drop-down list.

use leptos::prelude::*;

/// A drop-down list. Each of the `options` is a value and its text.
#[component]
pub fn Select(
    #[prop(into)] label: String,
    #[prop(into)] options: Signal<Vec<(String, String)>>,
    #[prop(into)] value: Signal<String>,
    #[prop(into)] choose: Callback<(String,)>,
) -> impl IntoView {
    let option = move |(option_value, text): (String, String)| {
        let is_chosen = option_value.clone();
        view! { <option value=option_value prop:selected=move || value.get() == is_chosen>{text}</option> }
    };
    view! {
        <select aria-label=label on:change:target=move |event| choose.run((event.target().value(),))>
            <For each=move || options.get() key=Clone::clone children=option />
        </select>
    }
}
