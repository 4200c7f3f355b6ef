//! What the run will do, how long it will take, and the button that starts it.

use leptos::prelude::*;
use leptos::task::spawn_local;
use loadline_shared::load::workload::Workload;
use loadline_view::trial::Trial;
use loadline_view::words;

use super::draft::{Check, Draft};
use super::inspection::FileCheck;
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
        let mix = match draft.files.get() {
            FileCheck::NoFiles => Workload::synthetic(&plan).mix,
            FileCheck::Read(Ok(inspection)) if inspection.mix.classes.len() == plan.classes.len() => {
                inspection.mix
            }
            FileCheck::Reading | FileCheck::Read(_) => return None,
        };
        Some(words::estimate(&plan, &mix, trial()))
    });
    let purpose =
        move || plan.read().as_ref().map_or("Mend what is marked, and it can start.".into(), words::purpose);
    let cancel =
        move |_| spawn_local(async move { draft.refusal.set(draft.runner.cancel_start().await.err()) });
    view! {
        <aside class="panel stack launch" aria-label="This run">
            <h2>"This run"</h2>
            <p>{purpose}</p>
            <hr />
            {move || estimate.get().map(|card| view! {
                <dl id="estimate"><dt class="note">{card.label}</dt><dd class="figure">{card.figure}</dd><dd class="note">{card.detail}</dd></dl>
                <hr />
            })}
            <Command title="The same as" plan />
            <Problem problem=draft.refusal />
            <button type="submit" class="primary large" aria-disabled=move || (plan.read().is_none() || draft.is_starting.get()).to_string()>
                {move || if draft.is_starting.get() { "Starting…" } else { "Start" }}
            </button>
            <Show when=move || draft.is_starting.get()><button type="button" on:click=cancel>"Cancel"</button></Show>
        </aside>
    }
}
