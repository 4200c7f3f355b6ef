use leptos::prelude::*;

/// `options` are values with their texts.
#[component]
pub fn Select(
    #[prop(into)] label: String,
    #[prop(into)] options: Signal<Vec<(String, String)>>,
    #[prop(into)] value: Signal<String>,
    #[prop(into)] choose: Callback<(String,)>,
) -> impl IntoView {
    let option = move |(own, text): (String, String)| {
        let is_chosen = own.clone();
        view! { <option value=own prop:selected=move || value.get() == is_chosen>{text}</option> }
    };
    view! {
        <select aria-label=label on:change:target=move |event| choose.run((event.target().value(),))>
            <For each=move || options.get() key=Clone::clone children=option />
        </select>
    }
}
