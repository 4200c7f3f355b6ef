//! What the run will do, how long it will take, and the button that starts it.

use leptos::prelude::*;
use leptos::task::spawn_local;
use loadline_view::trial::Trial;
use loadline_view::words;

use super::draft::{Check, Draft};
use crate::components::{Command, Problem};

#[component]
pub fn LaunchPanel(draft: Draft) -> impl IntoView {
    let plan = Memo::new(move |_| draft.plan.get().ok());
    let trial = move || -> Option<Trial> {
        let Check::Done(connection) = draft.check.get() else { return None };
        connection.trial
    };
    let estimate = Memo::new(move |_| {
        let plan = plan.get()?;
        let mix = draft.form.read().mix(&plan, &draft.files.mixes()?)?;
        Some(words::estimate(&plan, &mix, trial()))
    });
    let purpose = move || {
        plan.read()
            .as_ref()
            .map_or("Some fields have errors. Fix them to start the run.".into(), words::purpose)
    };
    let cancel = move |_| {
        spawn_local(async move {
            if let Err(problem) = draft.runner.cancel_start().await {
                draft.refuse(problem);
            }
        })
    };
    view! {
        <aside class="panel stack launch" aria-label="This run">
            <h2>"This run"</h2>
            <p>{purpose}</p>
            <hr />
            {move || estimate.get().map(|card| view! {
                <dl id="estimate"><dt class="note">{card.label}</dt><dd class="figure">{card.figure}</dd><dd class="note">{card.detail}</dd></dl>
                <hr />
            })}
            <Command title="From a terminal" plan />
            <Problem problem=Signal::derive(move || draft.refusal()) />
            <button type="button" id="start" class="primary large" on:click=move |_| draft.start() aria-disabled=move || (plan.read().is_none() || draft.is_starting.get()).to_string()>
                {move || if draft.is_starting.get() { "Waiting for the server…" } else { "Start" }}
            </button>
            <Show when=move || draft.is_starting.get()><button type="button" on:click=cancel>"Cancel"</button></Show>
        </aside>
    }
}
