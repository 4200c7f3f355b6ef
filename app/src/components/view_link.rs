//! The link that lets others watch.

use leptos::html::Code;
use leptos::prelude::*;
use leptos::task::spawn_local;

use crate::browser;
use crate::connection::Runner;

/// The view-only link. It starts folded, so that a screenshot does not show its token.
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
