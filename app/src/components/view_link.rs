use leptos::html::Code;
use leptos::prelude::*;
use leptos::task::spawn_local;

use crate::browser;
use crate::connection::Runner;

/// It is folded away, so that a screenshot gives no token away.
#[component]
pub fn ViewLink(runner: Runner) -> impl IntoView {
    let (link, label, text) = (RwSignal::new(None::<String>), RwSignal::new("Copy"), NodeRef::<Code>::new());
    let fetch = move |_| spawn_local(async move { drop(link.try_set(runner.view_link().await)) });
    let copy = move |_| label.set(text.get().map_or("Copy", |text| browser::copy(&text)));
    view! {
        <details class="more view-link" on:toggle=fetch>
            <summary>"View-only link"</summary>
            <p><code id="view-link" node_ref=text>{link}</code>" "<button type="button" class="plain" on:click=copy>{label}</button></p>
            <p class="note">"Whoever can reach this address sees every run with it, until loadline ends. They cannot start, stop or delete one."</p>
        </details>
    }
}
