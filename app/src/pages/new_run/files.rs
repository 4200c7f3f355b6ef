//! The controls for a plan's files: the upload button, and what the runner found in the files.

use leptos::prelude::*;
use leptos::task::spawn_local;
use loadline_shared::base::text::Invalid;
use loadline_shared::plan::settings::Setting;
use loadline_view::words;

use super::draft::Draft;
use super::inspection::FileCheck;
use crate::browser;

#[component]
pub fn FileNotes(draft: Draft) -> impl IntoView {
    let lines = move || match draft.files.get() {
        FileCheck::NoFiles => ().into_any(),
        FileCheck::Reading => view! { <p class="note">"Reading…"</p> }.into_any(),
        FileCheck::Read(Err(problem)) => view! { <p class="error">{words::problem(&problem)}</p> }.into_any(),
        FileCheck::Read(Ok(inspection)) => inspection
            .lines
            .into_iter()
            .map(|line| view! { <p class="note">{line}</p> })
            .collect_view()
            .into_any(),
    };
    view! { <div id="findings" role="status">{lines}</div> }
}

/// A button that uploads a file, and puts the file's path on the runner's machine into `field`.
#[component]
pub fn Upload(draft: Draft, field: &'static Setting) -> impl IntoView {
    let (is_sending, problem) = (RwSignal::new(false), RwSignal::new(None::<Invalid>));
    let send = move |input: web_sys::HtmlInputElement| {
        let Some(file) = browser::chosen_file(&input) else { return };
        let class = draft.form.read_untracked().current_class();
        is_sending.set(true);
        spawn_local(async move {
            let sent = draft.runner.upload(&file).await;
            problem
                .set(sent.map(|path| draft.form.update(|form| form.set_in(class, field.name, path))).err());
            is_sending.set(false);
        });
    };
    view! {
        <label class="button upload">
            {move || if is_sending.get() { "Uploading…" } else { "Upload…" }}
            <input
                type="file"
                id=format!("{}-upload", field.name)
                class="unseen"
                aria-label=format!("{}: upload a file", field.label)
                on:change:target=move |event| send(event.target())
            />
        </label>
        <p class="error" role="alert">{move || problem.get().map(|problem| words::problem(&problem))}</p>
    }
}
