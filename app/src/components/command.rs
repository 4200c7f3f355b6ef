//! A plan as a command or as a file, to copy or save.

use leptos::html::Pre;
use leptos::prelude::*;
use loadline_shared::plan::Plan;
use loadline_view::form;

use crate::browser;

/// Shows a plan as a command or as a file, both without secrets.
#[component]
pub fn Command(title: &'static str, #[prop(into)] plan: Signal<Option<Plan>>) -> impl IntoView {
    let (shows_file, copied) = (RwSignal::new(false), RwSignal::new(None::<(String, &str)>));
    let file = move || plan.get().and_then(|plan| plan.without_secrets().0.to_toml().ok());
    let text =
        Memo::new(move |_| if shows_file.get() { file() } else { plan.get().as_ref().map(form::command) });
    let block = NodeRef::<Pre>::new();
    let copy = move |_| copied.set(text.get().zip(block.get().map(|block| browser::copy(&block))));
    let copy_label = move || match copied.get() {
        Some((copied, label)) if Some(&copied) == text.get().as_ref() => label,
        _ => "Copy",
    };
    let save = move |_| file().into_iter().for_each(|file| browser::download("plan.toml", file.as_str()));
    let tab = move |name: &'static str, is_file: bool| {
        let is_shown = move || (shows_file.get() == is_file).to_string();
        view! { <button type="button" class="plain" aria-pressed=is_shown on:click=move |_| shows_file.set(is_file)>{name}</button> }
    };
    let has_secrets = move || plan.get().is_some_and(|plan| !plan.without_secrets().1.is_empty());
    view! {
        <div class="row spread">
            <h2>{title}</h2>
            <div class="row tight">{tab("Command", false)}{tab("Plan file", true)}</div>
        </div>
        <pre class="command" tabindex="0" node_ref=block>{move || text.get().unwrap_or("…".into())}</pre>
        <div class="row tight under">
            <button type="button" class="plain" disabled=move || text.get().is_none() on:click=copy>{copy_label}</button>
            <button type="button" class="plain" disabled=move || text.get().is_none() on:click=save>"Save plan.toml"</button>
        </div>
        <Show when=has_secrets>
            <p class="note">"Headers and parameters that look like secrets are left out."</p>
        </Show>
    }
}
